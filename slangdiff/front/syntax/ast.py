"""The syntax tree: what was written, with a span on every node.

Types are expressions, since only names tell `a[3]` from `float[3]`. Chains of operators and of `else if` are flat, so
the depth of a tree is the depth of its brackets.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from slangdiff.diagnostics import Span

THROWN = "throws"  # the name of the parameter in which a function leaves what it throws


@dataclass(eq=False, repr=False)
class Node:
    """Anything written."""

    span: Span


class Expr(Node):
    """An expression or a type."""


class Stmt(Node):
    """A statement."""


@dataclass(eq=False, repr=False)
class Name(Expr):
    """`name`, or `::name` if it `is_global`."""

    name: str
    is_global: bool = False


@dataclass(eq=False, repr=False)
class Number(Expr):
    """A number, with the name of the type that its form gives it."""

    value: int | float
    type_name: str


@dataclass(eq=False, repr=False)
class String(Expr):
    """`"text"`."""

    text: str


@dataclass(eq=False, repr=False)
class Member(Expr):
    """`base.name` or `base::name`."""

    base: Expr
    name: str
    name_span: Span


@dataclass(eq=False, repr=False)
class Application(Expr):
    """Something followed by arguments in brackets."""

    base: Expr
    arguments: list[Expr]


class Call(Application):
    """`base(arguments)`."""


class Index(Application):
    """`base[arguments]`."""


class Generic(Application):
    """`base<arguments>`."""


@dataclass(eq=False, repr=False)
class Prefix(Expr):
    """`-x`, `++x`, `no_diff x` and the like."""

    operator: str
    operand: Expr


@dataclass(eq=False, repr=False)
class Postfix(Expr):
    """`x++` or `x--`."""

    operator: str
    operand: Expr


@dataclass(eq=False, repr=False)
class Link(Node):
    """An operator of a chain and the operand to its right."""

    operator: str
    operand: Expr


@dataclass(eq=False, repr=False)
class Chain(Expr):
    """Binary operators of one precedence, applied from left to right."""

    first: Expr
    links: list[Link]


@dataclass(eq=False, repr=False)
class Assign(Expr):
    """`target = value`, or with an `operator` such as "+", `target += value`."""

    target: Expr
    operator: str
    value: Expr


@dataclass(eq=False, repr=False)
class Conditional(Expr):
    """`a ? b : c ? d : otherwise`."""

    arms: list[tuple[Expr, Expr]]
    otherwise: Expr


@dataclass(eq=False, repr=False)
class LaidOut(Expr):
    """A type after `row_major` or `column_major`, where there is no declaration to take that as a modifier."""

    type: Expr
    layout: str


@dataclass(eq=False, repr=False)
class Pointer(Expr):
    """`element*`."""

    element: Expr


@dataclass(eq=False, repr=False)
class Cast(Expr):
    """`(type) value`."""

    type: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class List(Expr):
    """`{a, b}`, or with no braces, `a, b`."""

    items: list[Expr]
    brackets: Literal["{}", "()", ""]


@dataclass(eq=False, repr=False)
class Lambda(Expr):
    """`(parameters) => body`."""

    parameters: list[Variable]
    body: Block


@dataclass(eq=False, repr=False)
class Callable(Expr):
    """`functype (parameters) -> result`."""

    parameters: list[Expr]
    result: Expr


@dataclass(eq=False, repr=False)
class Thrown(Expr):
    """The type of the parameter that `throws error` adds."""

    error: Expr


@dataclass(eq=False, repr=False)
class Unsupported(Expr):
    """Valid syntax for a feature that we lack."""

    feature: str


@dataclass(eq=False, repr=False)
class Each(Unsupported):
    """`each pack`. Like `expand`, it is unsupported wherever it has not been written out."""

    operand: Expr


@dataclass(eq=False, repr=False)
class Expand(Unsupported):
    """`expand operand`."""

    operand: Expr


@dataclass(eq=False, repr=False)
class Attribute(Node):
    """`[name(arguments)]`, or a modifier such as `static`."""

    name: str
    arguments: list[Expr] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Modifiers:
    """The attributes and modifiers before a declaration or a loop. Their case does not matter."""

    items: list[Attribute] = field(default_factory=list)

    def get(self, *names: str) -> Attribute | None:
        if not self.items:
            return None
        wanted = [name.lower() for name in names]
        return next((item for item in self.items if item.name.lower() in wanted), None)

    def has(self, *names: str) -> bool:
        return self.get(*names) is not None


@dataclass(eq=False, repr=False)
class GenericParameter(Node):
    """`T`, or with a `type`, `let N : int`."""

    name: str
    type: Expr | None
    default: Expr | None
    is_pack: bool


@dataclass(eq=False, repr=False)
class Constraint(Node):
    """`subject : bound` or `subject == bound`."""

    subject: Expr
    bound: Expr
    is_equality: bool = False
    is_optional: bool = False


@dataclass(eq=False, repr=False)
class Declaration(Stmt):
    """Anything that introduces a name. Its span is that of the name."""

    name: str
    modifiers: Modifiers
    generics: list[GenericParameter] = field(default_factory=list, kw_only=True)
    constraints: list[Constraint] = field(default_factory=list, kw_only=True)


@dataclass(eq=False, repr=False)
class Variable(Declaration):
    """A variable, field, parameter or enum case. `let` is recorded as a modifier."""

    type: Expr | None
    value: Expr | None = None
    semantic: str = ""
    bits: int | None = None  # of a bit field


@dataclass(eq=False, repr=False)
class Function(Declaration):
    """A function. Special ones are named `__init`, `operator+`, `get` or `set`."""

    parameters: list[Variable]
    result: Expr | None
    body: Block | None


@dataclass(eq=False, repr=False)
class Property(Declaration):
    """A property, or if named `__subscript`, a subscript."""

    parameters: list[Variable]
    type: Expr
    accessors: list[Function]


@dataclass(eq=False, repr=False)
class Aggregate(Declaration):
    """A declaration with members. An extension extends its `target`."""

    kind: Literal["struct", "interface", "enum", "extension", "namespace"]
    bases: list[Expr]
    members: list[Declaration]
    target: Expr | None = None


@dataclass(eq=False, repr=False)
class Alias(Declaration):
    """`typedef`, `typealias`, or with no type, `associatedtype`."""

    type: Expr | None


@dataclass(eq=False, repr=False)
class Using(Declaration):
    """`using namespace;`."""

    namespace: Expr


@dataclass(eq=False, repr=False)
class Import(Declaration):
    """A statement that names a module. `name` is a path with slashes."""

    kind: str  # "module", "implementing", "import" or "__include"


@dataclass(eq=False, repr=False)
class Block(Stmt):
    """`{ statements }`."""

    statements: list[Stmt]


@dataclass(eq=False, repr=False)
class Evaluate(Stmt):
    """`value;`."""

    value: Expr


@dataclass(eq=False, repr=False)
class If(Stmt):
    """An `if` and all its `else if`s. A condition that is a variable is an `if (let x = ...)`."""

    arms: list[tuple[Expr | Variable, Block]]
    otherwise: Block | None


@dataclass(eq=False, repr=False)
class Loop(Stmt):
    """`for`, `while` or `do`."""

    modifiers: Modifiers
    start: list[Stmt]
    condition: Expr | None
    step: Expr | None
    body: Block
    tests_first: bool = True


@dataclass(eq=False, repr=False)
class Case(Node):
    """A run of labels, None standing for `default`, and the statements after them."""

    labels: list[Expr | None]
    statements: list[Stmt]


@dataclass(eq=False, repr=False)
class Switch(Stmt):
    """`switch (selector) { cases }`."""

    selector: Expr
    cases: list[Case]


@dataclass(eq=False, repr=False)
class Labelled(Stmt):
    """`label: body`."""

    label: str
    body: Block


@dataclass(eq=False, repr=False)
class Defer(Stmt):
    """`defer body`."""

    body: Block


@dataclass(eq=False, repr=False)
class Catching(Stmt):
    """`do body catch (variable) handler ...`."""

    body: Block
    handlers: list[tuple[Variable | None, Block]]


@dataclass(eq=False, repr=False)
class Throw(Stmt):
    """`throw value;`."""

    value: Expr


@dataclass(eq=False, repr=False)
class Jump(Stmt):
    """`break`, `break label` or `continue`."""

    keyword: str
    label: str | None


@dataclass(eq=False, repr=False)
class Assembly(Stmt):
    """`__intrinsic_asm "text";`, which returns what the text gives in the target's language."""

    text: str


@dataclass(eq=False, repr=False)
class Return(Stmt):
    """`return value;`."""

    value: Expr | None

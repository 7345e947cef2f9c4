"""The typed tree: function bodies with nothing left implicit.

Conversions, constructors, initialiser lists, default arguments, accessors, compound assignments and overloads are all
spelled out. Operands are evaluated from left to right. Types and references may mention the function's generic
parameters. Long chains are flat or cut into temporaries, so depth is bounded by the nesting of the source.

A *place* is a `Local` or a `GlobalUse`, or a `Member`, `Index` or `Swizzle` of a place, or an `Index` into any buffer
or pointer.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slangdiff.diagnostics import Span
    from slangdiff.front.sema.model.symbols import Field, FunctionRef, GlobalRef, Variable
    from slangdiff.front.sema.model.types import Type, TypeParameter, Value
    from slangdiff.levels import Mode


@dataclass(eq=False, repr=False)
class Node:
    """An expression, a statement or a part of one."""

    span: Span


@dataclass(eq=False, repr=False)
class Expr(Node):
    """An expression."""

    type: Type


@dataclass(eq=False, repr=False)
class Literal(Expr):
    """A scalar or an enum. An integer is in its type's range; a float may need rounding to its type."""

    value: bool | int | float
    unrounded: float = 0.0  # of a float that has been rounded, for when it is computed as a `double`


@dataclass(eq=False, repr=False)
class GenericValue(Expr):
    """An integer, boolean or enum that is known once the generic arguments are."""

    value: Value


class Zero(Expr):
    """Any type with every scalar zero. A buffer in it is unbound, and a dynamic value holds nothing."""


@dataclass(eq=False, repr=False)
class Local(Expr):
    """A parameter or a local variable."""

    variable: Variable


@dataclass(eq=False, repr=False)
class GlobalUse(Expr):
    """A global variable."""

    ref: GlobalRef


@dataclass(eq=False, repr=False)
class Member(Expr):
    """A field of a struct."""

    base: Expr
    field: Field


@dataclass(eq=False, repr=False)
class Index(Expr):
    """An element of an array, vector or buffer, or a row of a matrix. The index is an integer of any type."""

    base: Expr
    index: Expr


@dataclass(eq=False, repr=False)
class Swizzle(Expr):
    """Scalars of a vector, or of a matrix counted row by row. One component gives a scalar."""

    base: Expr
    components: tuple[int, ...]


@dataclass(eq=False, repr=False)
class AddressOf(Expr):
    """A pointer to a place."""

    place: Expr


@dataclass(eq=False, repr=False)
class Construct(Expr):
    """A struct from its fields, an array from its elements, or a vector or matrix from all the scalars of the parts.

    The parts have the right scalar or element type already. Those missing at the end are zero.
    """

    parts: list[Expr]


@dataclass(eq=False, repr=False)
class Repeat(Expr):
    """An array whose every element is one value."""

    element: Expr


@dataclass(eq=False, repr=False)
class Convert(Expr):
    """A conversion among scalars, enums, vectors and matrices; the two types may turn out equal.

    Each scalar is cast. A single scalar is broadcast, a vector or matrix is cut to its first elements or its top left
    corner, and between a vector and a matrix of as many scalars the order is by row.
    """

    value: Expr


@dataclass(eq=False, repr=False)
class Op(Expr):
    """A primitive of the IR, applied element by element to operands of one shape. `detach` takes any type."""

    name: str
    operands: list[Expr]


@dataclass(eq=False, repr=False)
class BuiltinCall(Expr):
    """An operation that depends on how values are laid out.

    `buffer_length(buffer)` is its count of elements. `reinterpret(x)` reads the bytes of `x`, packed in C layout and
    padded with zeros, as the result type. `dynamic_object(id, data)` is the variant with that id, reinterpreted from
    `data`. Any row of `ir/intrinsics.py` is one too.
    """

    name: str
    operands: list[Expr]
    text: str = ""  # the format of a `printf`

    @property
    def atomic(self) -> str | None:
        """The operation, if this one changes its first operand atomically."""
        kind, _, operation = self.name.partition("_")
        return operation if kind == "atomic" else None


@dataclass(eq=False, repr=False)
class Call(Expr):
    """A call, with one argument of exactly the right type for each parameter; a place for `out` and `inout`.

    `modes` lists the derivatives taken, innermost first: `fwd_diff(bwd_diff(f))` has ("bwd", "fwd").
    """

    callee: FunctionRef
    arguments: list[Expr]
    modes: tuple[Mode, ...] = ()
    no_diff: bool = False  # no derivative passes in or out, and no custom derivative runs


@dataclass(eq=False, repr=False)
class Assign(Expr):
    """Find the place `target`, evaluate `value`, store it, and give it as the result."""

    target: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Logical(Expr):
    """`&&` or `||` of two or more scalar booleans, evaluated only as far as needed."""

    is_and: bool
    operands: list[Expr]


@dataclass(eq=False, repr=False)
class Conditional(Expr):
    """The value of the first arm whose scalar condition holds. No other value is evaluated."""

    arms: list[tuple[Expr, Expr]]
    otherwise: Expr


@dataclass(eq=False, repr=False)
class Sequence(Expr):
    """Run the steps, then give the result. What they declare lives until the enclosing statement ends."""

    steps: list[Declare | Evaluate]
    result: Expr


@dataclass(eq=False, repr=False)
class Pack(Expr):
    """A value as a dynamic type. If the value is dynamic itself, the result holds what it holds."""

    value: Expr


@dataclass(eq=False, repr=False)
class Open(Expr):
    """Dynamic dispatch: evaluate `body` with `parameter` bound to the type that `value` holds, and `variable` to it.

    If `value` turns out not to be dynamic, it holds itself. The type of `body` does not mention `parameter`. With
    `writes_back`, `value` is a place, and the variable is packed into it afterwards. A value that holds nothing gives
    zero.
    """

    value: Expr
    parameter: TypeParameter
    variable: Variable
    body: Expr
    writes_back: bool = False


@dataclass(eq=False, repr=False)
class TypeTest(Expr):
    """Whether `subject` is `target` or conforms to it: a boolean known once the generic arguments are."""

    subject: Type
    target: Type


@dataclass(eq=False, repr=False)
class Assume(Expr):
    """`value` if its type turns out to be this one. Otherwise zero."""

    value: Expr


@dataclass(eq=False, repr=False)
class Unsupported(Expr):
    """Valid Slang that we lack. It is an error only for a function that reaches it."""

    feature: str


class Stmt(Node):
    """A statement."""


@dataclass(eq=False, repr=False)
class Declare(Stmt):
    """A local variable and its first value."""

    variable: Variable
    value: Expr


@dataclass(eq=False, repr=False)
class Evaluate(Stmt):
    """An expression whose value is dropped."""

    value: Expr


@dataclass(eq=False, repr=False)
class Block(Stmt):
    """Statements in order. If it is `labelled`, a `Break` may leave it."""

    statements: list[Stmt]
    labelled: bool = False


@dataclass(eq=False, repr=False)
class If(Stmt):
    """A whole `if` / `else if` / `else` chain."""

    arms: list[tuple[Expr, Block]]
    otherwise: Block | None


@dataclass(eq=False, repr=False)
class Loop(Stmt):
    """Any loop: test, body, step, and again. `Continue` goes to the step. A `do` loop skips the first test."""

    condition: Expr | None
    body: Block
    step: Expr | None
    tests_first: bool = True
    max_iters: Value | None = None
    unroll: bool = False  # [ForceUnroll], or any loop of the prelude


@dataclass(eq=False, repr=False)
class SwitchCase(Node):
    """Labels and the statements after them. Control falls through to the next case."""

    labels: list[Value]
    is_default: bool
    body: Block


@dataclass(eq=False, repr=False)
class Switch(Stmt):
    """A `switch` on an integer."""

    selector: Expr
    cases: list[SwitchCase]


@dataclass(eq=False, repr=False)
class Break(Stmt):
    """Leave `target`, which encloses this statement."""

    target: Loop | Switch | Block


@dataclass(eq=False, repr=False)
class Continue(Stmt):
    """Go to the step of `target`, the innermost loop."""

    target: Loop


@dataclass(eq=False, repr=False)
class Return(Stmt):
    """Leave the function."""

    value: Expr | None


@dataclass(eq=False, repr=False)
class Body(Node):
    """A function's code, with a variable for each parameter. Running off its end returns zero."""

    parameters: list[Variable]
    block: Block


def children(node: Node) -> list[Node]:
    """The nodes directly inside `node`."""
    if isinstance(node, Break | Continue):
        return []
    found: list[Node] = []
    for held in vars(node).values():
        if isinstance(held, Node):
            found.append(held)
        elif isinstance(held, list):
            for item in held:
                found += item if isinstance(item, tuple) else [item] if isinstance(item, Node) else []
    return found


def walk(node: Node) -> Iterator[Node]:
    """`node` and every node inside it, parents first."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(children(current))


def falls_through(node: Stmt) -> bool:
    """Whether control may run off its end."""

    def is_left() -> bool:
        return any(isinstance(inner, Break) and inner.target is node for inner in walk(node))

    match node:
        case Block():
            return all(map(falls_through, node.statements)) or (node.labelled and is_left())
        case If():
            return node.otherwise is None or any(map(falls_through, [*(arm for _, arm in node.arms), node.otherwise]))
        case Loop():
            is_endless = node.condition is None or (isinstance(node.condition, Literal) and bool(node.condition.value))
            return is_left() or (not is_endless and (node.tests_first or falls_through(node.body)))
        case Switch():
            return not any(case.is_default for case in node.cases) or falls_through(node.cases[-1].body) or is_left()
    return not isinstance(node, Return | Break | Continue)

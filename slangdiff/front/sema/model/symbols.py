"""Declarations: the things that names refer to. Each compares by identity.

A symbol holds what its syntax says outright. Whatever needs other names to be resolved first, such as a field's type,
is worked out on demand and is asked of the `Program`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from slangdiff.front.sema.model.types import INT, Argument, Parameter, ScalarType, Type, TypeParameter
from slangdiff.front.syntax.traits import Traits

if TYPE_CHECKING:
    from slangdiff.diagnostics import Span
    from slangdiff.front.sema.model.scopes import Scope
    from slangdiff.front.syntax import ast

Direction: TypeAlias = Literal["in", "out", "inout"]
StorageClass: TypeAlias = Literal["uniform", "static", "const", "groupshared"]
Differentiability: TypeAlias = Literal["value", "pointer"] | None


class Symbol:
    """A declaration outside a function's body, or a type inside one."""

    def __init__(self, name: str, syntax: ast.Declaration, scope: Scope, owner: Symbol | None) -> None:
        self.name = name
        self.syntax = syntax
        self.traits = Traits.of(syntax.modifiers)
        self.span: Span = syntax.span
        self.scope = scope  # where the names in its declaration are looked up
        self.owner = owner  # the namespace, type, extension or property around it
        self.position = 0  # among the declarations of the program, where their order matters
        self.own_generics: tuple[Parameter, ...] = ()
        self.generics: tuple[Parameter, ...] = scope.generics  # all those in scope, outermost first

    @property
    def is_prelude(self) -> bool:
        return self.span.source.is_prelude

    @property
    def qualified_name(self) -> str:
        """Such as `shapes.Sphere.distance`."""
        return f"{self.owner.qualified_name}.{self.name}" if self.owner else self.name

    @property
    def holder(self) -> Symbol | None:
        """Its owner, or for an accessor, the owner of the property."""
        return self.owner.owner if isinstance(self.owner, Property) else self.owner

    def has(self, *words: str) -> bool:
        """Whether it is declared with any of these modifiers or attributes: `has("static")`, `has("ForceInline")`."""
        return self.syntax.modifiers.has(*words)

    def spelling(self, arguments: tuple[Argument, ...]) -> str:
        """Its qualified name with generic arguments, such as `Layer<4>.eval`."""
        prefix = f"{self.owner.spelling(arguments)}." if self.owner else ""
        own = [str(x) for parameter, x in zip(self.generics, arguments, strict=False) if parameter in self.own_generics]
        return prefix + self.name + (f"<{', '.join(own)}>" if own else "")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.qualified_name}>"


class Container(Symbol):
    """A declaration with members."""

    inner: Scope  # where the names in its members are looked up

    def __init__(self, name: str, syntax: ast.Declaration, scope: Scope, owner: Symbol | None) -> None:
        super().__init__(name, syntax, scope, owner)
        self.members: dict[str, list[Symbol]] = {}
        self.declared: list[Symbol] = []  # in order
        self.field_notes: list[ast.Declaration] = []  # the `extern` fields of an extension


class Namespace(Container):
    """One `namespace` block. Blocks with the same qualified name share their members."""


class Nominal(Container):
    """A declaration that makes a new type."""


class Struct(Nominal):
    """A struct."""


class Enum(Nominal):
    """An enum."""

    tag: ScalarType = INT


class Interface(Nominal):
    """An interface. Its members are generic over `this_type` as well, which follows its own parameters."""

    this_type: TypeParameter


class Extension(Container):
    """Members and conformances added to a type declared elsewhere. It is named after that type."""


class Alias(Symbol):
    """A `typedef` or `typealias`."""


class Associated(Symbol):
    """An `associatedtype` of an interface."""


class Case(Symbol):
    """One value of an enum."""


class Field(Symbol):
    """A field of a struct. A struct's base, if it has one, is its first field."""

    syntax: ast.Variable
    index: int = 0


class Global(Symbol):
    """A variable that outlives calls: at file scope, or `static` in a type or a function. Buffers are `uniform`."""

    syntax: ast.Variable
    storage: StorageClass = "uniform"


class Function(Symbol):
    """A function, method, constructor or accessor, or an interface's requirement of one.

    An instance method takes `this` as its first parameter. A constructor is a static function that returns the value.
    """

    syntax: ast.Function

    @property
    def is_requirement(self) -> bool:
        return isinstance(self.holder, Interface)

    @property
    def is_constructor(self) -> bool:
        return self.name == "__init"

    @property
    def takes_this(self) -> bool:
        is_member = isinstance(self.holder, Nominal | Extension)
        return is_member and not self.is_constructor and not self.has("static")


class Adapter(Function):
    """A function that the checker made up, to give another the exact signature that its callers expect."""


class Property(Container):
    """A property or a subscript. Its members are the functions `get` and `set`."""


@dataclass(eq=False)
class Variable:
    """A parameter or a local variable. A temporary that the checker made has no name."""

    name: str
    type: Type
    span: Span
    mutable: bool = True
    no_diff: bool = False  # what is stored in it loses its derivative
    is_copied_back: bool = False  # it is an `out` or `inout` parameter
    is_addressed: bool = False  # a pointer may reach it


@dataclass(frozen=True)
class FunctionRef:
    """A function with an argument for each of its `generics`."""

    function: Function
    arguments: tuple[Argument, ...] = ()

    @property
    def bindings(self) -> dict[Parameter, Argument]:
        return dict(zip(self.function.generics, self.arguments, strict=True))

    def __str__(self) -> str:
        return self.function.spelling(self.arguments)


@dataclass(frozen=True)
class GlobalRef:
    """A global with an argument for each of its `generics`, which it has if it is a member of a generic type."""

    variable: Global
    arguments: tuple[Argument, ...] = ()

    @property
    def bindings(self) -> dict[Parameter, Argument]:
        return dict(zip(self.variable.generics, self.arguments, strict=True))

    def __str__(self) -> str:
        return self.variable.spelling(self.arguments)


@dataclass(frozen=True)
class Formal:
    """A parameter or a result, as a caller sees it."""

    name: str
    type: Type
    direction: Direction = "in"
    differentiability: Differentiability = None  # as declared, whatever the generic arguments
    no_diff: bool = field(default=False, compare=False)  # whether it says outright that it is not differentiable
    semantic: str = field(default="", compare=False)  # in upper case, such as SV_DISPATCHTHREADID


@dataclass(frozen=True)
class Signature:
    """What a function takes and gives."""

    parameters: tuple[Formal, ...]
    result: Formal


@dataclass(frozen=True)
class Variant:
    """A concrete type that a dynamic value may hold, and the tag that stands for it."""

    id: int
    type: Type

"""What a piece of syntax can stand for, beside a type or a value, on its way to becoming one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from slangdiff.diagnostics import Span
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.scopes import NamespacePath
from slangdiff.front.sema.model.symbols import Function, Symbol
from slangdiff.front.sema.model.types import Bindings, SpecialType, Type
from slangdiff.front.syntax import ast
from slangdiff.levels import Mode

LIST = SpecialType("{...}")


@dataclass(eq=False, repr=False)
class InitializerList(tree.Expr):
    """`{a, b}` while the type that it makes is not known. None is left in a checked body."""

    items: list[tree.Expr]


@dataclass(frozen=True)
class Projection:
    """How an expression that is no place, such as a bit field, is read from a value and written to it."""

    base: tree.Expr
    get: Callable[[tree.Expr], tree.Expr]
    put: Callable[[tree.Expr, tree.Expr], list[tree.Declare | tree.Evaluate]]


@dataclass(eq=False, repr=False)
class Found:
    """A symbol, with arguments for the generic parameters of the declarations around it."""

    symbol: Symbol
    bindings: Bindings
    rank: int = 0  # among overloads that fit equally well, the lower wins

    @property
    def function(self) -> Function:
        assert isinstance(self.symbol, Function)
        return self.symbol

    @property
    def can_overload(self) -> bool:
        return isinstance(self.symbol, Function) or self.symbol.name == "__subscript"


@dataclass(eq=False, repr=False)
class Known(ast.Expr):
    """A type in a declaration that the checker made up."""

    type: Type


@dataclass(eq=False, repr=False)
class Overloads:
    """Functions that a call will choose among, and the value before the dot if there is one."""

    name: str
    span: Span
    candidates: list[Found]
    receiver: tree.Expr | None = None
    generic_arguments: list[tuple[Meaning, Span]] | None = None
    modes: tuple[Mode, ...] = ()
    launch: tuple[tree.Expr, ...] = ()  # if it is launched from the host: the numbers of groups, and of threads in each


@dataclass(eq=False, repr=False)
class Builtin:
    """A generic type or a function that the checker knows by heart, such as `vector` or `sizeof`."""

    name: str
    generic_arguments: list[tuple[Meaning, Span]] | None = None


@dataclass(eq=False, repr=False)
class NamespaceName:
    """A namespace, in all the modules that add to it."""

    path: NamespacePath


# A `Found` here is a generic type that has not been given its arguments.
Meaning: TypeAlias = tree.Expr | Type | Overloads | Builtin | NamespaceName | Found

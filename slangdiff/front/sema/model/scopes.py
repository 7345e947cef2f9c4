"""Where a piece of source stands: its module, the declarations around it, and the function it is in."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from slangdiff.front.dialects import SLANG, Dialect
from slangdiff.front.sema.model.symbols import Container, Function, Symbol, Variable
from slangdiff.front.sema.model.types import Argument, Parameter, Type

if TYPE_CHECKING:
    from slangdiff.front.sema.model import tree
    from slangdiff.front.sema.model.world import World
    from slangdiff.front.syntax import ast

NamespacePath: TypeAlias = tuple[str, ...]  # of a namespace; the global one is ()


class Module:
    """The files that one `import` brings in."""

    def __init__(self, world: World, name: str, dialect: Dialect = SLANG) -> None:
        self.name = name
        self.dialect = dialect
        self.is_legacy = True  # everything in it is public
        self.language_version = 0
        self.imports: list[Module] = []  # those whose names it sees
        self.exports: list[Module] = []  # those whose names its importers see
        self.tables: defaultdict[NamespacePath, dict[str, list[Symbol]]] = defaultdict(dict)
        self.usings: defaultdict[NamespacePath, list[tuple[ast.Expr, Scope]]] = defaultdict(list)
        self.scope = Scope(world, self, None)
        self.scope.namespace = ()


@dataclass(frozen=True)
class Fact:
    """A constraint, resolved: `subject` conforms to `bound`, or equals it."""

    subject: Type
    bound: Type
    is_equality: bool = False
    is_optional: bool = False


@dataclass(eq=False, repr=False)
class Exit:
    """A statement that `break` or `continue` can name, and how many deferred blocks were waiting outside it."""

    target: tree.Loop | tree.Switch | tree.Block
    label: str | None
    deferred: int


@dataclass(eq=False, repr=False)
class Handler:
    """A `catch`, which follows `target`, and how many deferred blocks were waiting outside its `do`."""

    variable: Variable | None  # if there is none, it catches every type
    target: tree.Block
    deferred: int


@dataclass(eq=False, repr=False)
class Frame:
    """The function being checked. A field's initialiser and a lambda have a frame, but no function."""

    function: Function | None
    result: Type
    this: Variable | None
    exits: list[Exit] = field(default_factory=list)
    deferred: list[tree.Block] = field(default_factory=list)
    in_defer: bool = False
    is_lambda: bool = False
    thrown: Variable | None = None  # the parameter for what it throws
    handlers: list[Handler] = field(default_factory=list)  # the nearest last
    attempts: dict[tree.Node, tree.Stmt] = field(default_factory=dict)  # each `try`, and the test that must follow it


class Scope:
    """One level of names. Beside its own `names`, it may show those of a namespace or the members of a type."""

    def __init__(self, world: World, module: Module, parent: Scope | None) -> None:
        self.world = world
        self.module = module
        self.parent = parent
        self.names: dict[str, list[Symbol]] = {}
        self.locals: dict[str, Variable | Argument] = {}  # variables and generic parameters
        self.usings: list[tuple[ast.Expr, Scope]] = []
        self.namespace: NamespacePath | None = None
        self.container: Container | None = None
        self.constraints: list[ast.Constraint] = []
        self.facts: list[Fact] = []  # known to hold, beside the constraints
        self.unsound: Exception | None = None  # how one of its constraints or bases failed
        self.generics: tuple[Parameter, ...] = parent.generics if parent else ()
        self.frame: Frame | None = parent.frame if parent else None
        self.horizon: float = parent.horizon if parent else math.inf  # the `position` of the first symbol to follow
        self.sees_all: bool = parent.sees_all if parent else False  # private and internal names too
        self.premises: tuple[Scope, ...] = parent.premises if parent else ()  # the scopes with constraints or facts

    def child(self) -> Scope:
        return Scope(self.world, self.module, self)

    def assuming(self, facts: list[Fact]) -> Scope:
        scope = self.child()
        scope.facts = facts
        scope.premises += (scope,)
        return scope

    def outwards(self) -> list[Scope]:
        """This scope and those around it."""
        scopes = [self]
        while parent := scopes[-1].parent:
            scopes.append(parent)
        return scopes

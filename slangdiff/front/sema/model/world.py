"""The state of one compilation, and how the checker fails.

The checker is a set of functions over scopes and symbols. What one declaration needs to know of another is a *query*:
worked out when first asked, remembered, and refused if it depends on itself. So order of declaration never matters, and
the prelude costs only what is used of it.

A mistake raises `Fault`, which is caught at the enclosing statement or query and reported once. Whatever depends on the
failed thing then fails silently, so there are no cascades. `Lacking` travels the same way but reports nothing: it
leaves an `Unsupported` node, which is an error only for functions that reach it.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from slangdiff.diagnostics import Diagnostic, Note, Span, error, warning
from slangdiff.errors import CompileError
from slangdiff.front.syntax import limits

if TYPE_CHECKING:
    from slangdiff.front.sema.checker.derivatives import Custom
    from slangdiff.front.sema.loading.library import Builtins
    from slangdiff.front.sema.model.meanings import Projection
    from slangdiff.front.sema.model.scopes import Module, Scope
    from slangdiff.front.sema.model.symbols import Extension, Function, Global, Interface, Symbol, Variable
    from slangdiff.front.sema.model.tree import Expr
    from slangdiff.front.sema.model.types import Parameter, Type, TypeParameter, Value
    from slangdiff.front.syntax import ast
    from slangdiff.levels import Level

S = TypeVar("S", bound="Symbol")
T = TypeVar("T")


class Fault(Exception):
    """A mistake in the source. With no message, it is the consequence of one that has been reported."""

    def __init__(
        self, message: str = "", span: Span | None = None, cause: str = "", fix: str = "", notes: Iterable[Note] = ()
    ) -> None:
        self.diagnostic = error(message, span, cause, fix, notes) if span else None


class Lacking(Exception):
    """The source uses valid Slang that we lack."""

    def __init__(self, feature: str, span: Span) -> None:
        self.feature = feature
        self.span = span


class World:
    """Everything known about a program."""

    library: Builtins

    def __init__(self) -> None:
        self.diagnostics: dict[tuple[Span, str], Diagnostic] = {}
        self.error_count = 0
        self.modules: list[Module] = []  # the user's, the main one first
        self.symbols: list[Symbol] = []  # the user's, in the order declared
        self.providers: defaultdict[str, list[Extension | Interface]] = defaultdict(list)  # by the name of a member
        self.extensions: list[Extension] = []  # those that add conformances
        self.stands_for: dict[TypeParameter, Type] = {}  # `This` and opened types, with the dynamic type of each
        self.operators: set[str] = set()  # those that the user overloads
        self.written: dict[Parameter, tuple[ast.GenericParameter, Scope]] = {}
        self.differentiable_witnesses: set[Function] = set()
        self.inferred: dict[Function, Level] = {}  # of the functions whose bodies decide it
        self.losses: dict[Function, list[Diagnostic]] = {}  # why one of those has no higher level
        self.varied: set[Global] = set()
        self.constants: dict[Variable, Expr] = {}  # the values of immutable locals
        self.projections: dict[Expr, Projection] = {}
        self.customs: defaultdict[tuple[Function, str], list[Custom]] = defaultdict(list)
        self.assertions: defaultdict[Function, list[tuple[Value, str, Span]]] = defaultdict(list)  # on generic values
        self.pending: deque[Callable[[], object]] = deque()  # checks put off to avoid false cycles
        self.memo: dict[Hashable, Any] = {}
        self.running: set[Hashable] = set()
        self.cuts = 0  # how often a search was cut short by meeting itself; what it found meanwhile is not remembered

    def report(self, diagnostic: Diagnostic) -> None:
        self.diagnostics.setdefault((diagnostic.span, diagnostic.message), diagnostic)
        self.error_count += diagnostic.severity == "error"
        if self.error_count >= limits.ERRORS:
            self.raise_errors()

    def warn(self, message: str, span: Span, cause: str = "", fix: str = "") -> None:
        if not span.source.is_prelude:
            self.report(warning(message, span, cause, fix))

    def record(self, failure: Fault | Lacking) -> None:
        if isinstance(failure, Fault) and failure.diagnostic:
            self.report(failure.diagnostic)

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """Report a fault in the block, and carry on after it."""
        try:
            yield
        except (Fault, Lacking) as failure:
            self.record(failure)

    @contextmanager
    def working_on(self, key: Hashable) -> Iterator[None]:
        """Meanwhile `key` is in `running`, so that a question which leads back to itself can tell."""
        self.running.add(key)
        try:
            yield
        finally:
            self.running.remove(key)

    def run_pending(self) -> None:
        while self.pending:
            with self.recovering():
                self.pending.popleft()()

    def sorted_diagnostics(self) -> list[Diagnostic]:
        files = list(dict.fromkeys(diagnostic.file for diagnostic in self.diagnostics.values()))
        return sorted(self.diagnostics.values(), key=lambda d: (files.index(d.file), d.line, d.column))

    def raise_errors(self) -> None:
        if self.error_count:
            raise CompileError(self.sorted_diagnostics())


def query(compute: Callable[[S], T]) -> Callable[[S], T]:
    """Remember what `compute` gives for each symbol, or how it fails."""

    @functools.wraps(compute)
    def ask(symbol: S) -> T:
        world, key = symbol.scope.world, (compute.__name__, symbol)
        if key not in world.memo:
            world.memo[key] = _answer(world, key, compute, symbol)
        answer: T | Fault | Lacking = world.memo[key]
        if isinstance(answer, Fault | Lacking):
            raise answer.with_traceback(None)
        return answer

    return ask


def preset(question: Callable[[S], T], symbol: S, answer: T) -> None:
    """Give a query its answer for a symbol that the checker made up."""
    symbol.scope.world.memo[question.__name__, symbol] = answer


def _answer(world: World, key: Hashable, compute: Callable[[S], T], symbol: S) -> T | Fault | Lacking:
    if key in world.running:
        raise Fault(f"`{symbol.name}` is defined in terms of itself", symbol.span)
    if len(world.running) > limits.NESTING:
        cause, fix = f"the limit is {limits.NESTING}", "put each declaration after those that it uses"
        raise Fault("too many declarations depend on one another here", symbol.span, cause, fix)
    try:
        with world.working_on(key):
            return compute(symbol)
    except Fault as fault:
        world.record(fault)
        return Fault()
    except Lacking as lack:
        return lack

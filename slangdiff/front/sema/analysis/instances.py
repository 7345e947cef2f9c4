"""Following calls through generic arguments: to refuse recursion, and to learn which types dynamic values can hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from slangdiff.diagnostics import Note, Span
from slangdiff.front.sema.checker import conformance, derivatives, generics, headers, statements, witnesses
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Enum, Function, FunctionRef, GlobalRef, Struct, Variant
from slangdiff.front.sema.model.types import (
    AssociatedType,
    Bindings,
    InterfaceType,
    Type,
    TypeParameter,
    is_concrete,
    is_dynamic,
)
from slangdiff.front.sema.model.world import Fault, Lacking, World
from slangdiff.front.syntax import limits

N = TypeVar("N", bound=Hashable)

_STEPS_SHOWN = 8


def recursion(cycle: list[tuple[str, Span]]) -> Fault:
    """The fault for calls, each given as the callee's name and its place, of which the last returns to the start."""
    names = [cycle[-1][0], *(name for name, _ in cycle)]
    shown = names if len(names) <= _STEPS_SHOWN else [*names[: _STEPS_SHOWN - 2], "...", names[-1]]
    notes = [
        Note(f"`{caller}` calls `{callee}` here", span)
        for caller, (callee, span) in zip(names, cycle[:-1], strict=False)
    ]
    return Fault(
        f"`{names[0]}` is recursive",
        cycle[-1][1],
        " -> ".join(shown),
        "write it as a loop: shaders have no call stack",
        notes[:_STEPS_SHOWN],
    )


def depth_first(
    world: World,
    root: N,
    done: dict[N, None],
    edges: Callable[[N, list[tuple[N, Span]]], Iterable[tuple[N, Span]]],
    name: Callable[[N], str],
) -> None:
    """Add to `done` all that `root` leads to, callees first, and report each cycle. `edges` is told the route."""
    if root in done:
        return
    route: list[tuple[N, Span]] = []
    depths = {root: 0}
    stack: list[tuple[N, Iterator[tuple[N, Span]]]] = [(root, iter(edges(root, route)))]
    while stack:
        node, rest = stack[-1]
        edge = next(rest, None)
        if edge is None:
            done[stack.pop()[0]] = None
            del depths[node], route[len(stack) - 1 :]
        elif edge[0] in depths:
            world.record(recursion([(name(callee), span) for callee, span in (*route[depths[edge[0]] :], edge)]))
        elif edge[0] not in done:
            route.append(edge)
            depths[edge[0]] = len(stack)
            stack.append((edge[0], iter(edges(edge[0], route))))


def callees_first(world: World, functions: list[Function]) -> list[Function]:
    """Functions in an order in which each comes after those it names.

    Whether a generic one that names itself is recursive shows only in its instances, if it has any.
    """

    def edges(function: Function, route: object) -> Iterator[tuple[Function, Span]]:
        for node in statements.nodes(function):
            if (
                isinstance(node, tree.Call)
                and node.callee.function in known
                and not node.callee.function.is_requirement
                and not (node.callee.function is function and function.generics)
            ):
                yield node.callee.function, node.span

    known, done = set(functions), dict[Function, None]()
    for function in functions:
        depth_first(world, function, done, edges, lambda each: each.qualified_name)
    return list(done)


class Instances:
    """The specialised functions that the program's plain ones lead to."""

    def __init__(self, world: World, stated: list[tuple[InterfaceType, Type, int]]) -> None:
        self._world, self._scope, self._stated = world, world.modules[0].scope, stated
        self._done: dict[FunctionRef, None] = {}
        self._globals: set[GlobalRef] = set()
        self._roots: list[FunctionRef] = []
        self._opens: list[tuple[tree.Open, Bindings, set[Type]]] = []
        self._packed: dict[Type, None] = {}
        self._variants: dict[Type, list[Variant]] = {}
        self._settled = 0

    def visit(self, ref: FunctionRef) -> None:
        self._roots.append(ref)
        self._drain()

    def _drain(self) -> None:
        while self._roots:
            depth_first(self._world, self._roots.pop(), self._done, self._edges, str)

    def _edges(self, ref: FunctionRef, route: list[tuple[FunctionRef, Span]]) -> list[tuple[FunctionRef, Span]]:
        try:
            self._check_limits(route)
            self.check_assertions(ref)
            roles = (*derivatives.LEVELS, derivatives.SUBSTITUTE)
            self._roots += filter(None, (derivatives.custom(self._scope, ref, role) for role in roles))
            return (
                [] if headers.is_transparent(ref.function) else self._calls(statements.body(ref.function), ref.bindings)
            )
        except Lacking:
            return []
        except Fault as fault:
            self._world.record(_with_route(fault, route))
            self._world.raise_errors()
            return []

    def check_assertions(self, ref: FunctionRef) -> None:
        if ref.function.syntax.body:
            statements.body(ref.function)  # which collects them
        for value, message, span in self._world.assertions.get(ref.function, []):
            if not generics.apply_value(self._scope, value, ref.bindings):
                raise Fault(message, span)

    def _check_limits(self, route: list[tuple[FunctionRef, Span]]) -> None:
        if not route or not route[-1][0].arguments:
            return
        ref, span = route[-1]
        generics.limit_size(ref.arguments, span)
        if sum(each.function is ref.function for each, _ in route) > limits.INSTANTIATION_DEPTH:
            raise Fault(
                f"`{ref.function.name}` is instantiated without end",
                span,
                f"the limit is {limits.INSTANTIATION_DEPTH} deep",
            )
        if len(self._done) > limits.INSTANTIATIONS:
            raise Fault(
                "there are too many instances of generic functions", span, f"the limit is {limits.INSTANTIATIONS:,}"
            )

    def _calls(self, root: tree.Node, bindings: Bindings) -> list[tuple[FunctionRef, Span]]:
        scope, pending = self._scope, [root]
        found: list[tuple[FunctionRef, Span]] = []
        while pending:
            node = pending.pop()
            pending += [node.value] if isinstance(node, tree.Open) else self._live_children(node, bindings)[::-1]
            if isinstance(node, tree.Open):
                self._opens.append((node, bindings, set()))
            elif isinstance(node, tree.Pack) and not is_dynamic(
                held := generics.apply(scope, node.value.type, bindings)
            ):
                generics.limit_size((held,), node.span)
                self._packed[held] = None
            elif isinstance(node, tree.GlobalUse):
                self._use_global(GlobalRef(node.ref.variable, generics.apply_all(scope, node.ref.arguments, bindings)))
            elif isinstance(node, tree.Call) and self._is_followed(node.callee.function):
                ref = FunctionRef(node.callee.function, generics.apply_all(scope, node.callee.arguments, bindings))
                found.append((witnesses.resolve(scope, ref, node.span), node.span))
        return found

    def _is_followed(self, function: Function) -> bool:
        return not headers.is_transparent(function) or derivatives.may_be_customised(self._scope, function)

    def _live_children(self, node: tree.Node, bindings: Bindings) -> list[tree.Node]:
        """Those of `node`, but for arms under a `T is IFoo` that is false."""
        children = tree.children(node)
        if isinstance(node, tree.If | tree.Conditional):
            for test, arm in node.arms:
                if isinstance(test, tree.TypeTest) and not self.holds(test, bindings):
                    children.remove(arm)
        return children

    def holds(self, test: tree.TypeTest, bindings: Bindings) -> bool:
        subject, target = (generics.apply(self._scope, type_, bindings) for type_ in (test.subject, test.target))
        return subject == target or (
            isinstance(target, InterfaceType) and conformance.conforms(self._scope, subject, target)
        )

    def _use_global(self, ref: GlobalRef) -> None:
        if ref not in self._globals:
            self._globals.add(ref)
            ref = witnesses.resolve_global(self._scope, ref)
            if initial := headers.initializer(ref.variable):
                self._roots += [callee for callee, _ in self._calls(initial[0], ref.bindings)]

    def variants(self, dynamic: Type) -> list[Variant]:
        while self._settled != len(self._opens) + len(self._packed):
            self._settled = len(self._opens) + len(self._packed)
            for node, bindings, tried in self._opens.copy():
                self._enter(node, bindings, tried)
        return self._known_variants(dynamic).copy()

    def _enter(self, node: tree.Open, bindings: Bindings, tried: set[Type]) -> None:
        """Follow the body of an `Open` for each type that it has not been followed for."""
        type_ = generics.apply(self._scope, node.value.type, bindings)
        for held in [each.type for each in self._known_variants(type_)] if is_dynamic(type_) else [type_]:
            if held not in tried:
                tried.add(held)
                self._roots += [callee for callee, _ in self._calls(node.body, {**bindings, node.parameter: held})]
                self._drain()

    def _known_variants(self, dynamic: Type) -> list[Variant]:
        stated = [Variant(id_, type_) for interface, type_, id_ in self._stated if interface == dynamic]
        variants = self._variants.setdefault(dynamic, stated)
        for type_ in self._candidates(dynamic):
            if all(each.type != type_ for each in variants):
                variants.append(Variant(max((each.id for each in variants), default=-1) + 1, type_))
        return variants

    def _candidates(self, dynamic: Type) -> list[Type]:
        scope = self._scope
        if isinstance(dynamic, AssociatedType):
            base = TypeParameter("base")
            pattern = AssociatedType(base, dynamic.interface, dynamic.decl)
            types = [generics.apply(scope, pattern, {base: each.type}) for each in self._known_variants(dynamic.base)]
            return [each for type_ in types for each in ([type_] if not is_dynamic(type_) else self._candidates(type_))]
        assert isinstance(dynamic, InterfaceType)
        declared = [headers.self_type(each) for each in self._world.symbols if isinstance(each, Struct | Enum)]
        types = [*declared, *(type_ for _, type_, _ in self._stated), *self._packed]
        return [type_ for type_ in types if is_concrete(type_) and conformance.conforms(scope, type_, dynamic)]


def _with_route(fault: Fault, route: list[tuple[FunctionRef, Span]]) -> Fault:
    if not (found := fault.diagnostic):
        return fault
    generic = [(ref, span) for ref, span in route if ref.arguments][:_STEPS_SHOWN]
    notes = [*found.notes, *(Note(f"in `{ref}`, which is called here", span) for ref, span in reversed(generic))]
    return Fault(found.message, found.span, found.cause, found.fix, notes)

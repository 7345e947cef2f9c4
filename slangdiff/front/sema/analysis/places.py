"""Which places a piece of the typed tree writes, and which buffers those may be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from slangdiff.front.sema.analysis.marks import MemberChain, overlap
from slangdiff.front.sema.checker import generics, headers, statements
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Direction, Field, Function, Global, Symbol, Variable
from slangdiff.front.sema.model.types import (
    INT,
    BufferType,
    MatrixType,
    PointerType,
    ScalarType,
    StructType,
    Type,
    VectorType,
)
from slangdiff.front.sema.model.world import Fault, Lacking, World

POINTED = "what pointers reach"  # they are not told apart


def root_of(place: tree.Expr) -> Hashable:
    """The variable or global that holds a place. A buffer that is passed around goes by its type."""
    whole = place
    while isinstance(place, tree.Member | tree.Index | tree.Swizzle) and not isinstance(place.type, BufferType):
        place = place.base
    is_followed = isinstance(place.type, PointerType) and place is not whole
    if is_followed or (isinstance(place, tree.Local) and place.variable.is_addressed):
        return POINTED
    if isinstance(place, tree.GlobalUse):
        return place.ref.variable
    return place.variable if isinstance(place, tree.Local) and not isinstance(place.type, BufferType) else place.type


def reached_by_pointers(world: World) -> frozenset[Hashable]:
    """The roots of all that a pointer may point to. If that is any buffer, it is taken to be every buffer."""
    if POINTED not in world.memo:
        nodes = [node for symbol in world.symbols for node in _nodes_of(symbol)]
        roots = {root_of(node.place) for node in nodes if isinstance(node, tree.AddressOf)}
        buffers = {root_of(x) for x in nodes if isinstance(x, tree.Expr) and type(x.type) is BufferType}
        world.memo[POINTED] = frozenset({POINTED, *roots, *(() if roots.isdisjoint(buffers) else buffers)})
    found: frozenset[Hashable] = world.memo[POINTED]
    return found


def _nodes_of(symbol: Symbol) -> Iterable[tree.Node]:
    with suppress(Fault, Lacking):  # which is reported where the symbol is checked
        if isinstance(symbol, Function) and symbol.syntax.body:
            return statements.nodes(symbol)
        if isinstance(symbol, Field | Global) and (initial := headers.initializer(symbol)):
            return tree.walk(initial[0])
    return ()


def followed(node: tree.Node) -> list[tree.Expr]:
    """What a call of the prelude may reach through its pointers. It has no summary to say so."""
    arguments = node.arguments if isinstance(node, tree.Call) and node.callee.function.is_prelude else []
    zero = tree.Literal(node.span, INT, 0)
    return [tree.Index(x.span, x.type.element, x, zero) for x in arguments if isinstance(x.type, PointerType)]


def written(node: tree.Node) -> list[tuple[tree.Expr, Direction]]:
    """The operands that `node` itself writes. Those that it also reads are `inout`."""
    match node:
        case tree.Assign():
            return [(node.target, "out")]
        case tree.BuiltinCall() if node.atomic:
            return [(node.operands[0], "inout")]
        case tree.Call() if node.callee.function.has("__stores"):
            return [(x, "inout") for x in (*followed(node), *(x for x in node.arguments if type(x.type) is BufferType))]
        case tree.Call() if not node.modes:
            passed = zip(node.arguments, headers.signature(node.callee.function).parameters, strict=True)
            return [(argument, formal.direction) for argument, formal in passed if formal.direction != "in"]
    return []


@dataclass(frozen=True)
class Passed:
    """The buffers of one type that a parameter holds."""

    position: int
    path: MemberChain  # within the parameter; if it ends short of a buffer, they are all that lie below it
    type: Type


class Aliases:
    """Which global buffers, and which of those that were passed in, a value in a function's body may hold."""

    def __init__(self, function: Function, named_by: Callable[[Function], Iterable[Hashable]]) -> None:
        self._function = function
        self._named_by = named_by  # the globals that a callee could hand back

    @cached_property
    def _sources(self) -> dict[Variable, list[tuple[MemberChain, tree.Expr]]]:
        """What each variable is ever given, and in which of its members."""
        found: dict[Variable, list[tuple[MemberChain, tree.Expr]]] = defaultdict(list)
        for node in statements.nodes(self._function):
            if isinstance(node, tree.Declare | tree.Open):
                found[node.variable].append(((), node.value))
            for place, _ in written(node):
                path: MemberChain = ()
                while isinstance(place, tree.Member | tree.Index) and not isinstance(place.base.type, BufferType):
                    path, place = (place.field, *path) if isinstance(place, tree.Member) else path, place.base
                if isinstance(place, tree.Local) and isinstance(node, tree.Expr):
                    found[place.variable].append((path, node.value if isinstance(node, tree.Assign) else node))
        return found

    def keys(self, place: tree.Expr) -> set[Hashable]:
        """Its root and, if that is a buffer that is passed around, all that the buffer may be."""
        root = root_of(place)
        if root is POINTED:
            return set(reached_by_pointers(self._function.scope.world))
        if not isinstance(root, BufferType):
            return {root}
        while isinstance(place, tree.Member | tree.Index | tree.Swizzle) and place.type != root:
            place = place.base
        return {root, *self._held(place, root, ())}

    def in_caller(self, key: Hashable, call: tree.Call) -> set[Hashable]:
        """What a callee's key stands for here."""
        if not isinstance(key, Passed):
            return {key}
        buffer = generics.apply(self._function.scope, key.type, call.callee.bindings)
        arguments = call.arguments if call.modes else [call.arguments[key.position]]
        return set().union(*(self._held(argument, buffer, () if call.modes else key.path) for argument in arguments))

    def _held(self, value: tree.Expr, buffer: Type, path: MemberChain) -> set[Hashable]:
        """The buffers of one type that may be at `path` in a value, or below it."""
        parameters, found = statements.body(self._function).parameters, set[Hashable]()
        pending: list[tuple[tree.Node, MemberChain]] = [(value, path)]
        seen = set[tuple[tree.Node, MemberChain]]()
        while pending:
            node, path = step = pending.pop()
            if step in seen or (isinstance(node, tree.Expr) and not (_may_hold(node.type, buffer) or written(node))):
                continue
            seen.add(step)
            match node:
                case tree.GlobalUse() if node.type == buffer:
                    found.add(node.ref.variable)
                case tree.Local():
                    found |= {Passed(i, path, buffer) for i, each in enumerate(parameters) if each is node.variable}
                    sources = self._sources[node.variable]
                    pending += [(source, path[len(at) :]) for at, source in sources if overlap(at, path)]
                case tree.Member():
                    pending.append((node.base, (node.field, *path)))
                case tree.Construct(type=StructType() as struct) if path:
                    parts = zip(node.parts, headers.fields(struct.decl), strict=False)
                    pending += [(part, path[1:]) for part, member in parts if member is path[0]]
                case _:
                    named = self._named_by(node.callee.function) if isinstance(node, tree.Call) else ()
                    found.update(key for key in named if _is_buffer(key, buffer))
                    pending += [(child, ()) for child in tree.children(node)]
        return found


def _may_hold(type_: Type, buffer: Type) -> bool:
    return type_ == buffer or not isinstance(type_, ScalarType | VectorType | MatrixType | BufferType)


def _is_buffer(key: Hashable, buffer: Type) -> bool:
    return isinstance(key, Global) and headers.variable_type(key) == buffer

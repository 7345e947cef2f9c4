"""Which places a piece of the typed tree writes, and which buffers those may be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from slangdiff.front.sema.checker import headers, statements
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Direction, Function, Global, Variable
from slangdiff.front.sema.model.types import BufferType, MatrixType, ScalarType, Type, VectorType


def root_of(place: tree.Expr) -> Hashable:
    """The variable or global that holds a place. A buffer that is passed around goes by its type."""
    while isinstance(place, tree.Member | tree.Index | tree.Swizzle) and not isinstance(place.type, BufferType):
        place = place.base
    if isinstance(place, tree.GlobalUse):
        return place.ref.variable
    return place.variable if isinstance(place, tree.Local) and not isinstance(place.type, BufferType) else place.type


def written(node: tree.Node) -> list[tuple[tree.Expr, Direction]]:
    """The operands that `node` itself writes. Those that it also reads are `inout`."""
    match node:
        case tree.Assign():
            return [(node.target, "out")]
        case tree.BuiltinCall() if node.atomic:
            return [(node.operands[0], "inout")]
        case tree.Call() if not node.modes:
            passed = zip(node.arguments, headers.signature(node.callee.function).parameters, strict=True)
            return [(argument, formal.direction) for argument, formal in passed if formal.direction != "in"]
    return []


@dataclass(frozen=True)
class Passed:
    """The buffers of one type that a parameter holds."""

    position: int
    type: Type


class Aliases:
    """Which global buffers, and which of those that were passed in, a value in a function's body may hold."""

    def __init__(self, function: Function, named_by: Callable[[Function], Iterable[Hashable]]) -> None:
        self._function = function
        self._named_by = named_by  # the globals that a callee could hand back

    @cached_property
    def _sources(self) -> dict[Hashable, list[tree.Node]]:
        """What each variable is ever given, in any of its parts."""
        found: dict[Hashable, list[tree.Node]] = defaultdict(list)
        for node in statements.nodes(self._function):
            if isinstance(node, tree.Declare | tree.Open):
                found[node.variable].append(node.value)
            for place, _ in written(node):
                while isinstance(place, tree.Member):
                    place = place.base
                if isinstance(place, tree.Local):
                    found[place.variable].append(node)
        return found

    def keys(self, place: tree.Expr) -> set[Hashable]:
        """Its root and, if that is a buffer that is passed around, all that the buffer may be."""
        root = root_of(place)
        if not isinstance(root, BufferType):
            return {root}
        while isinstance(place, tree.Member | tree.Index | tree.Swizzle) and place.type != root:
            place = place.base
        return {root, *self._held(place, root)}

    def in_caller(self, key: Hashable, call: tree.Call) -> set[Hashable]:
        """What a callee's key stands for here."""
        if not isinstance(key, Passed):
            return {key}
        arguments = call.arguments if call.modes else [call.arguments[key.position]]
        return set().union(*(self._held(argument, key.type) for argument in arguments))

    def _held(self, value: tree.Expr, buffer: Type) -> set[Hashable]:
        parameters, found = statements.body(self._function).parameters, set[Hashable]()
        pending, seen = list[tree.Node]([value]), set[Variable]()
        while pending:
            node = pending.pop()
            if isinstance(node, tree.Expr) and not _may_hold(node.type, buffer) and not written(node):
                continue
            if isinstance(node, tree.GlobalUse) and node.type == buffer:
                found.add(node.ref.variable)
            elif isinstance(node, tree.Local) and node.variable not in seen:
                seen.add(node.variable)
                pending += self._sources[node.variable]
                found |= {Passed(i, buffer) for i, each in enumerate(parameters) if each is node.variable}
            elif isinstance(node, tree.Call):
                found.update(key for key in self._named_by(node.callee.function) if _is_buffer(key, buffer))
            pending += tree.children(node)
        return found


def _may_hold(type_: Type, buffer: Type) -> bool:
    return type_ == buffer or not isinstance(type_, ScalarType | VectorType | MatrixType | BufferType)


def _is_buffer(key: Hashable, buffer: Type) -> bool:
    return isinstance(key, Global) and headers.variable_type(key) == buffer

"""Which places a piece of the typed tree writes, and which globals it reads."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from slangdiff.front.sema.checker import headers, statements
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Direction, Function, Global
from slangdiff.front.sema.model.types import BufferType


def root_of(place: tree.Expr) -> Hashable:
    """The variable or global that holds a place. Buffers that are passed around are told apart only by their type."""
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


def reads(function: Function) -> Iterator[tuple[Global, bool]]:
    """Each read of a global in a body, and whether the value only goes back there, as it does in `total += x;`."""
    pending: list[tuple[tree.Node, set[Hashable]]] = [(statements.body(function).block, set())]
    while pending:
        node, targets = pending.pop()
        if isinstance(node, tree.GlobalUse) and node.ref.variable.storage != "const":
            yield node.ref.variable, targets == {node.ref.variable}
        elif isinstance(node, tree.Evaluate):
            targets = {root_of(place) for inner in tree.walk(node) for place, _ in written(inner)}
        elif isinstance(node, tree.Call) and not node.callee.function.is_prelude:
            targets = set()  # it may keep its arguments anywhere
        operands = tree.children(node)
        for place, direction in written(node):
            if direction == "out":
                operands.remove(place)
                operands += _finding(place)
        pending += [(operand, targets) for operand in operands]


def _finding(place: tree.Expr) -> Iterator[tree.Expr]:
    """What is evaluated to find a place."""
    while isinstance(place, tree.Member | tree.Index | tree.Swizzle):
        if isinstance(place, tree.Index):
            yield place.index
        place = place.base
    if not isinstance(place, tree.GlobalUse):
        yield place

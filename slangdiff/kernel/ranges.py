"""Bounds on integer values, which spare an access its range check and a sum its wrap-around."""

from __future__ import annotations

from collections.abc import Callable

from slangdiff.ir.intrinsics import Range
from slangdiff.ir.nodes import Access, Apply, Block, Const, If, Intrinsic, Length, Loop, Node, Value
from slangdiff.ir.types import I32

_EXACT: dict[str, Callable[[int, int], int]] = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "neg": lambda x, _: -x,
    "cast": lambda x, _: x,
    "min": min,
    "max": max,
}


class Ranges:
    def __init__(self, body: Block) -> None:
        self.known: dict[Value, Range] = {}
        self.fitting: set[Node] = set()  # the ops whose true result is sure to fit its type
        self.visit(body)

    def of(self, value: Value) -> Range:
        if isinstance(value, Const):
            return int(value.value), int(value.value)
        return self.known.get(value, (value.type.lowest, value.type.highest))

    def covers(self, index: Value, length: int) -> bool:
        low, high = self.of(index)
        return low >= 0 and high < length

    def needs_check(self, node: Access) -> bool:
        return node.checked and not all(map(self.covers, node.indices, node.slot.shape))

    def visit(self, block: Block) -> None:
        for node in block.nodes:
            if isinstance(node, Loop):
                self.known[node.body.params[0]] = (0, max(self.of(node.args[0])[1] - 1, 0))
            for inner in node.blocks:
                self.visit(inner)
            for k, result in enumerate(node.results):
                bounds = self.bounds(node, k) if result.type.is_integer else None
                if bounds and result.type.lowest <= bounds[0] <= bounds[1] <= result.type.highest:
                    self.known[result] = bounds
                    self.fitting.add(node)

    def hull(self, *values: Value) -> Range:
        return min(self.of(x)[0] for x in values), max(self.of(x)[1] for x in values)

    def bounds(self, node: Node, position: int) -> Range | None:
        match node:
            case If():
                return self.hull(*(arm.yields[position] for arm in node.blocks))
            case Loop():
                return self.hull(node.args[position + 1], node.body.yields[position + 1])
            case Length():
                return 0, I32.highest
            case Intrinsic() if node.op.bounds:
                return node.op.bounds(*map(self.of, node.args))
            case Apply(op=op) if not node.args[-1].type.is_float:
                return self.hull(*node.args[1:]) if op.name == "select" else self.of_op(op.name, node.args)
        return None

    def of_op(self, name: str, args: tuple[Value, ...]) -> Range | None:
        (low, high), (least, most) = self.of(args[0]), self.of(args[-1])
        if name in _EXACT:
            corners = [_EXACT[name](x, y) for x in (low, high) for y in (least, most)]
            return min(corners), max(corners)
        match name:
            case "and" if low >= 0 or least >= 0:
                return 0, min(top for bottom, top in ((low, high), (least, most)) if bottom >= 0)
            case "rem" if least > 0:
                return 0 if low >= 0 else 1 - most, most - 1
            case "div" if least > 0:
                return min(0, low // least), max(0, high // least)
            case "shr" if low >= 0:
                return 0, high >> least if most < args[0].type.bits and least >= 0 else high
            case "popcount" | "clz":
                return 0, args[0].type.bits
        return None

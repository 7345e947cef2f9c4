"""Bounds on integer values, which spare an access its range check and a sum its wrap-around."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from slangdiff.ir.intrinsics import Range
from slangdiff.ir.nodes import Access, Apply, Block, Const, If, Intrinsic, Length, Loop, Node, Value
from slangdiff.ir.types import I32

_LARGE = 1e15  # no product of two such floats overflows
_ROUNDING = 1e-6  # more than that of any one op

_EXACT: dict[str, Callable[[Any, Any], Any]] = {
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
            case "clamp":
                floor, ceiling = self.of(args[1])
                return min(max(low, floor), least), min(max(high, ceiling), most)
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


class FloatRanges(Ranges):
    """Also follows an integer back through floats. A float with bounds lies within them, or else is NaN."""

    def __init__(self, body: Block) -> None:
        self.floats: dict[Value, tuple[float, float]] = {}
        super().__init__(body)

    def visit(self, block: Block) -> None:
        for node in block.nodes:
            super().visit(Block(nodes=[node]))
            if isinstance(node, Apply) and node.results[0].type.is_float and (bounds := self.of_float_op(node)):
                self.floats[node.results[0]] = bounds

    def of_float(self, value: Value) -> tuple[float, float]:
        if isinstance(value, Const) and not math.isnan(value.value):
            return value.value, value.value
        return self.floats.get(value, (-math.inf, math.inf)) if value.type.is_float else self.of(value)

    def of_float_op(self, node: Apply) -> tuple[float, float] | None:
        name, (low, high), (least, most) = node.op.name, self.of_float(node.args[0]), self.of_float(node.args[-1])
        limits = [x.value for x in node.args[1:] if isinstance(x, Const) and not math.isnan(x.value)]
        match name:
            case "min" if limits:  # which ignores a NaN
                return min(low, most), most
            case "max" if limits:
                return least, max(high, least)
            case "clamp" if len(limits) == 2:
                return min(limits), limits[1]
            case _ if not all(abs(x) < _LARGE for x in (low, high, least, most)):
                return None
            case "floor" | "ceil" | "trunc" | "round":
                return math.floor(low), math.ceil(high)
            case "add" | "sub" | "mul" | "neg" | "cast":
                corners = [_EXACT[name](x, y) for x in (low, high) for y in (least, most)]
                return min(x - abs(x) * _ROUNDING for x in corners), max(x + abs(x) * _ROUNDING for x in corners)
        return None

    def bounds(self, node: Node, position: int) -> Range | None:
        if isinstance(node, Apply) and node.op.name == "cast" and node.args[0].type.is_float:
            low, high = self.of_float(node.args[0])
            return (min(int(low), 0), max(int(high), 0)) if high - low < _LARGE else None  # a NaN becomes 0
        return super().bounds(node, position)

"""Where in its array an access lands, as a sum of terms, and on what condition it is in range.

Accesses whose sums differ only in the constant are neighbours. They can share the rest, and be packed together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce

from slangdiff.abi.kernels import Placement
from slangdiff.ir.builder import Builder, Formula
from slangdiff.ir.nodes import DYNAMIC, TRUE, Access, Const, Slot, Value, Var, const, operands
from slangdiff.ir.types import I32, U32
from slangdiff.kernel.ranges import Ranges

Lookup = Callable[[Value], Value]  # from the values of the function that was analysed to those of the one being built

_OUTSIDE = const(I32, -1)  # the offset that a tensor gives an index out of range
_DEEPEST = 24  # ops behind an index that are worth looking through


@dataclass(frozen=True)
class Linear:
    """Each term times its factor, and the constant, added up as 32-bit integers that wrap."""

    terms: Mapping[Value, int] = field(default_factory=dict)
    constant: int = 0

    def __add__(self, other: Linear) -> Linear:
        terms = {x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in (*self.terms, *other.terms)}
        return Linear({x: factor for x, factor in terms.items() if factor}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Linear:
        return Linear({x: own * factor for x, own in self.terms.items() if factor}, self.constant * factor)

    def without(self, *values: Value) -> Linear:
        return Linear({x: factor for x, factor in self.terms.items() if x not in values}, self.constant)

    def build(self, b: Builder, lookup: Lookup) -> Value:
        terms = sorted(self.terms.items(), key=lambda term: -abs(term[1]))
        products = [b.apply("mul", b.cast(lookup(x), I32), factor) for x, factor in terms]
        parts = products + [const(I32, self.constant)] * (self.constant != 0 or not products)
        return reduce(lambda x, y: b.apply("add", x, y), parts)


def linear(value: Value, depth: int = _DEEPEST) -> Linear:
    if isinstance(value, Const):
        return Linear({}, int(I32.convert(value.value)))
    origin = value.origin if isinstance(value, Var) and depth else None
    if origin and all(x.type in (I32, U32) for x in origin.args):
        match origin.op.name, origin.args:
            case "cast", (x,):
                return linear(x, depth - 1)
            case (("add" | "sub") as name, (x, y)):
                return linear(x, depth // 2) + linear(y, depth // 2) * (1 if name == "add" else -1)
            case ("mul", (x, Const() as factor)) | ("mul", (Const() as factor, x)):
                return linear(x, depth - 1) * linear(factor).constant
    return Linear({value: 1})


@dataclass(frozen=True)
class Address:
    position: Linear  # in scalars from the start of the array
    conditions: tuple[Value, ...] = ()
    doubts: tuple[tuple[Value, int], ...] = ()  # indices that may be out of range, each with the length of its axis

    @property
    def is_sure(self) -> bool:
        return not (self.conditions or self.doubts)

    def build(self, b: Builder, lookup: Lookup, length: Value, size: int) -> tuple[Value, Value, int]:
        """Whether it is in range, a position and a constant. Their sum is below `size` either way."""
        tests = [lookup(x) for x in self.conditions]
        for index, limit in self.doubts:
            bound = b.cast(length if limit == DYNAMIC else const(I32, limit), U32)
            tests.append((Formula(b, b.cast(lookup(index), U32)) < Formula(b, bound)).value)
        valid = reduce(lambda x, y: b.apply("and", x, y), tests or [TRUE])
        offset = self.position.constant if 0 <= self.position.constant < size else 0
        rest = Linear(self.position.terms, self.position.constant - offset)
        return valid, b.apply("select", valid, rest.build(b, lookup), 0), offset


def address_of(node: Access, place: Placement, lengths: Mapping[Slot, int], ranges: Ranges) -> Address:
    """`lengths` has those of the buffers that are known."""
    position, conditions, doubts = Linear({}, place.offset), list[Value](), []
    for index, length, stride in zip(node.indices, node.slot.shape, place.strides, strict=True):
        length = lengths.get(node.slot, DYNAMIC) if length == DYNAMIC else length
        choice = operands(index, "select")
        tests, chosen = (list(_conjuncts(choice[0])), choice[1]) if choice[2:] == (_OUTSIDE,) else ([], index)
        if not node.checked or ranges.covers(index, length):
            position += linear(index) * stride
        elif _highest(chosen, tests, ranges) < length:
            position += linear(chosen) * stride
            conditions += choice[:1] if tests else ()
        else:
            position += Linear({index: stride})
            doubts.append((index, length))
    return Address(position, tuple(conditions), tuple(doubts))


def _conjuncts(condition: Value) -> Iterator[Value]:
    parts = operands(condition, "and")
    yield from (x for part in parts for x in _conjuncts(part)) if parts else [condition]


def _highest(value: Value, tests: list[Value], ranges: Ranges, depth: int = _DEEPEST // 2) -> float:
    """A bound on a value where the tests hold, which is infinite unless the value is also sure not to be negative."""
    compared = [operands(test, "lt") for test in tests if value.type is U32]
    limits = [y.value for x, y in filter(None, compared) if x is value and isinstance(y, Const) and y.value > 0]
    low, high = ranges.of(value)
    if limits or not depth:
        return min(limits, default=float("inf")) - 1
    own = high if low >= 0 else float("inf")
    origin = value.origin if isinstance(value, Var) else None
    if tests and origin and origin.op.name in ("add", "mul", "cast") and all(x.type in (I32, U32) for x in origin.args):
        parts = [_highest(x, tests, ranges, depth - 1) for x in origin.args]
        if max(parts) <= I32.highest:
            return min(own, parts[0] * parts[1] if origin.op.name == "mul" else sum(parts))
    return own

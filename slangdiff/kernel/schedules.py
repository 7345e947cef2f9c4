"""How the threads of a group share out the batch. Either way a kernel is written for one thread."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from slangdiff.abi.signature import Field
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.intrinsics import WORDS
from slangdiff.ir.nodes import TRUE, Block, Slot, Space, Value, Var, const
from slangdiff.ir.types import F32, I32, Scalar
from slangdiff.kernel import group_sums

_MOST_WRITTEN_OUT = 64  # scalars

Visit = Callable[[], None]


class Offset(NamedTuple):
    """Where a thread's element lies in an array that has several axes of the batch."""

    start: Value
    stride: Value | None = None  # None for 1


class Items:
    """One element per work-item. Threads past the end of the batch do nothing."""

    most_private_sums = 512  # scalars of shared gradients that a thread adds up by itself
    tile_room = 64  # likewise, for those along a tile
    has_board = True  # its groups have shared memory to spare

    def __init__(self, builder: Builder, size: int, count: Value) -> None:
        self.b = builder
        self.size = size
        self.count = count
        self.group = named(builder.intrinsic("group", const(I32, size))[0], "group")
        self.lane = named(builder.intrinsic("lane")[0], "lane")

    def for_each_element(self, rounds: Value | None, visit: Visit, flush: Visit | None = None, every: int = 1) -> None:
        """`flush` comes after the last element, and in a schedule with few groups after `every` so many too."""
        if rounds is None:
            self.enter_run(self.group, visit)
            return
        b, turn = self.b, Var(I32, "turn")
        before = Formula(b, self.group) * Formula(b, rounds)
        left = (Formula(b, self.count) + (self.size - 1)) / self.size - before
        with b.inside(Block((turn,), yields=(TRUE,))) as body:
            self.enter_run(b.apply("add", before.value, turn), visit)
        self.repeat(named(left.min(Formula(b, rounds)).value, "turns"), body, flush, every)

    def repeat(self, turns: Value, body: Block, flush: Visit | None, every: int) -> None:
        self.b.loop(turns, (), body)
        if flush:
            flush()

    def enter_run(self, run: Value, visit: Visit) -> None:
        self.first = self.b.apply("mul", run, self.size)
        self.element = named(self.b.apply("add", self.first, self.lane), "element")
        self.exists = self.b.apply("lt", self.element, self.count)
        self.process(visit)

    def process(self, visit: Visit) -> None:
        self.source = self.element
        with self.b.only_if(self.exists):
            visit()

    def position(self, index: Value, offset: Offset | None) -> Value:
        if offset is None:
            return index
        return self.b.apply("add", offset.start, self.b.apply("mul", index, offset.stride) if offset.stride else index)

    def read(self, slots: Sequence[Slot], at: Values = (), offset: Offset | None = None) -> Values:
        position = self.position(self.source, offset)
        return tuple(self.b.load(slot, (position, *at), checked=False) for slot in slots)

    def write(self, slots: Sequence[Slot], values: Values, at: Values = (), offset: Offset | None = None) -> None:
        position = self.position(self.source, offset)
        for slot, value in zip(slots, values, strict=True):
            self.b.store(slot, (position, *at), value, checked=False)

    @staticmethod
    def add_up(b: Builder, slot: Slot, indices: Sequence[Value], value: Value) -> None:
        """Adds the values of all threads to a cell that only their group writes. All must come here together."""
        (total,) = b.intrinsic("sum", value)
        with b.only_if(b.apply("eq", b.intrinsic("lane")[0], 0)):
            b.accumulate(slot, indices, total, checked=False)

    @classmethod
    def sums_together(cls, size: int, slots: Sequence[Slot]) -> bool:
        """Whether to give these private sums to `group_sums`, rather than one by one to `add_up`."""
        return cls.has_board and group_sums.pays(size, slots)

    def each_index(self, field: Field, visit: Callable[[Values], object]) -> None:
        """Go through the arrays of one element."""
        self.b.each(field.axes, visit)

    def if_exists(self, value: Value) -> Value:
        """`value`, or zero in a thread past the end."""
        return value

    def where_exists(self, work: Callable[[], Values], types: Sequence[Scalar]) -> Values:
        """For work with side effects, which a thread past the end must not do."""
        return work()


class Groups(Items):
    """Whole work-groups whose threads wait for each other. No thread is past the end."""

    has_board = False

    def for_each_element(self, rounds: Value | None, visit: Visit, flush: Visit | None = None, every: int = 1) -> None:
        self.element = self.b.apply("add", self.b.apply("mul", self.group, self.size), self.lane)
        visit()
        if flush:
            flush()


class Lanes(Items):
    """Lanes past the end of the batch repeat its last element, so that the usual path needs no mask."""

    most_private_sums = 4096
    tile_room = 512
    has_board = False

    def repeat(self, turns: Value, body: Block, flush: Visit | None, every: int) -> None:
        b = self.b
        if flush:
            with b.inside(body):
                done = Formula(b, body.params[0]) + 1
                with b.only_if((done.rem(every).eq(0) | done.eq(Formula(b, turns))).value):
                    flush()
        b.loop(turns, (), body)

    def process(self, visit: Visit) -> None:
        b = self.b
        self.source = b.apply("min", self.element, b.apply("sub", self.count, 1))
        self.is_full = named(b.apply("le", b.apply("add", self.first, self.size), self.count), "is_full")
        visit()

    def is_transposed(self, slots: Sequence[Slot], at: Values, offset: Offset | None) -> bool:
        types = WORDS if slots[0].space is Space.UNIFORM else (F32,)
        return not at and len(slots) <= 4 and slots[0].type in types and not (offset and offset.stride)

    def read(self, slots: Sequence[Slot], at: Values = (), offset: Offset | None = None) -> Values:
        if not self.is_transposed(slots, at, offset):
            return super().read(slots, at, offset)
        with self.b.inside(Block()) as whole:
            whole.yields = self.b.intrinsic("read_rows", *slots, self.position(self.first, offset))
        with self.b.inside(Block()) as part:
            part.yields = super().read(slots, at, offset)
        return self.b.branch(self.is_full, whole, part)

    def write(self, slots: Sequence[Slot], values: Values, at: Values = (), offset: Offset | None = None) -> None:
        """Lanes past the end write the last element too. Its own lane is the lowest of them, and so writes last."""
        if not self.is_transposed(slots, at, offset):
            super().write(slots, values, at, offset)
            return
        with self.b.inside(Block()) as whole:
            self.b.intrinsic("write_rows", *slots, self.position(self.first, offset), *values)
        with self.b.inside(Block()) as part:
            super().write(slots, values, at, offset)
        self.b.branch(self.is_full, whole, part)

    def each_index(self, field: Field, visit: Callable[[Values], object]) -> None:
        """Written out, the accesses to a small array are packed, and it may become variables."""
        if math.prod(field.shape) > _MOST_WRITTEN_OUT or field.scalar is not F32:
            super().each_index(field, visit)
            return
        for index in itertools.product(*map(range, field.axes)):
            visit(tuple(const(I32, k) for k in index))

    @staticmethod
    def add_up(b: Builder, slot: Slot, indices: Sequence[Value], value: Value) -> None:
        b.accumulate(slot, indices, value, checked=False)

    def if_exists(self, value: Value) -> Value:
        return self.b.apply("select", self.exists, value, 0)

    def where_exists(self, work: Callable[[], Values], types: Sequence[Scalar]) -> Values:
        return self.b.when(self.exists, work, [const(type, 0) for type in types])

"""How the threads of a group share out the batch. Either way a kernel is written for one thread."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from slangdiff.abi.signature import Field
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.nodes import TRUE, Block, Slot, Value, Var, const
from slangdiff.ir.types import F32, I32, Scalar

_MOST_WRITTEN_OUT = 64  # scalars


class Items:
    """One element per work-item. Threads past the end of the batch do nothing."""

    most_private_sums = 512  # scalars of shared gradients that a thread adds up by itself
    sums_atomically = True  # those that it does not

    def __init__(self, builder: Builder, size: int, count: Value) -> None:
        self.b = builder
        self.size = size
        self.count = count
        self.group = named(builder.intrinsic("group", const(I32, size))[0], "group")
        self.lane = named(builder.intrinsic("lane")[0], "lane")

    def for_each_element(self, rounds: Value | None, visit: Callable[[], None]) -> None:
        if rounds is None:
            self.enter_run(self.group, visit)
            return
        b, turn = self.b, Var(I32, "turn")
        before = Formula(b, self.group) * Formula(b, rounds)
        left = (Formula(b, self.count) + (self.size - 1)) / self.size - before
        with b.inside(Block((turn,), yields=(TRUE,))) as body:
            self.enter_run(b.apply("add", before.value, turn), visit)
        b.loop(named(left.min(Formula(b, rounds)).value, "turns"), (), body)

    def enter_run(self, run: Value, visit: Callable[[], None]) -> None:
        self.first = self.b.apply("mul", run, self.size)
        self.element = named(self.b.apply("add", self.first, self.lane), "element")
        self.exists = self.b.apply("lt", self.element, self.count)
        self.process(visit)

    def process(self, visit: Callable[[], None]) -> None:
        self.source = self.element
        with self.b.only_if(self.exists):
            visit()

    def read(self, slots: Sequence[Slot], at: Values = ()) -> Values:
        return tuple(self.b.load(slot, (self.source, *at), checked=False) for slot in slots)

    def write(self, slots: Sequence[Slot], values: Sequence[Value], at: Values = ()) -> None:
        for slot, value in zip(slots, values, strict=True):
            self.b.store(slot, (self.source, *at), value, checked=False)

    def each_index(self, field: Field, visit: Callable[[Values], object]) -> None:
        """Go through the arrays of one element."""
        self.b.each(field.axes, visit)

    def is_leader(self) -> Value:
        """Whether this thread writes for its group."""
        return self.b.apply("eq", self.lane, 0)

    def if_exists(self, value: Value) -> Value:
        """`value`, or zero in a thread past the end."""
        return value

    def where_exists(self, work: Callable[[], Values], types: Sequence[Scalar]) -> Values:
        """For work with side effects, which a thread past the end must not do."""
        return work()


class Groups(Items):
    """Whole work-groups whose threads wait for each other. No thread is past the end."""

    def for_each_element(self, rounds: Value | None, visit: Callable[[], None]) -> None:
        visit()


class Lanes(Items):
    """Lanes past the end of the batch repeat its last element, so that the usual path needs no mask."""

    most_private_sums = 4096
    sums_atomically = False

    def process(self, visit: Callable[[], None]) -> None:
        b = self.b
        self.source = b.apply("min", self.element, b.apply("sub", self.count, 1))
        self.is_full = named(b.apply("le", b.apply("add", self.first, self.size), self.count), "is_full")
        visit()

    def is_transposed(self, slots: Sequence[Slot], at: Values) -> bool:
        return not at and len(slots) <= 4 and slots[0].type is F32

    def read(self, slots: Sequence[Slot], at: Values = ()) -> Values:
        if not self.is_transposed(slots, at):
            return super().read(slots, at)
        with self.b.inside(Block()) as whole:
            whole.yields = self.b.intrinsic("read_rows", *slots, self.first)
        with self.b.inside(Block()) as part:
            part.yields = super().read(slots)
        return self.b.branch(self.is_full, whole, part)

    def write(self, slots: Sequence[Slot], values: Sequence[Value], at: Values = ()) -> None:
        """Lanes past the end write the last element too. Its own lane is the lowest of them, and so writes last."""
        if not self.is_transposed(slots, at):
            super().write(slots, values, at)
            return
        with self.b.inside(Block()) as whole:
            self.b.intrinsic("write_rows", *slots, self.first, *values)
        with self.b.inside(Block()) as part:
            super().write(slots, values, at)
        self.b.branch(self.is_full, whole, part)

    def each_index(self, field: Field, visit: Callable[[Values], object]) -> None:
        """Written out, the accesses to a small array are packed, and it may become variables."""
        if math.prod(field.shape) > _MOST_WRITTEN_OUT or field.scalar is not F32:
            super().each_index(field, visit)
            return
        for index in itertools.product(*map(range, field.axes)):
            visit(tuple(const(I32, k) for k in index))

    def is_leader(self) -> Value:
        return TRUE

    def if_exists(self, value: Value) -> Value:
        return self.b.apply("select", self.exists, value, 0)

    def where_exists(self, work: Callable[[], Values], types: Sequence[Scalar]) -> Values:
        return self.b.when(self.exists, work, [const(type, 0) for type in types])

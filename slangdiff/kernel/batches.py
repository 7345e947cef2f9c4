"""How a thread walks through its part of the batch, and where it finds each element in the arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

from slangdiff.abi.kernels import Argument, Axes, Copies, Key, Reduction, Request, Role, Tiling
from slangdiff.abi.signature import Field
from slangdiff.ir.builder import Formula, Values, named
from slangdiff.ir.nodes import TRUE, Block, Slot, Value, Var, const
from slangdiff.ir.types import I32
from slangdiff.kernel import group_sums
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.group_sums import Terms
from slangdiff.kernel.schedules import Items, Offset, Visit

TERMS = 256  # that a thread adds up in single precision, before it hands them in
_LONGEST_TILE = 64

Reader = Callable[[Values], Values]  # each takes indices into the arrays of one element
Writer = Callable[[Values, Values], None]


class Batch:
    """One axis, which each array has or lacks."""

    longest_tile = 1

    def __init__(self, request: Request, schedule: Items, arguments: Arguments) -> None:
        self.request, self.schedule, self.arguments, self.b = request, schedule, arguments, schedule.b

    def is_shared(self, key: Key) -> bool:
        return self.request.is_dispatch or key in self.request.shared

    def is_steady(self, key: Key) -> bool:
        """Whether it can be read before the inner loop."""
        return False

    def expect(self, role: Role, part: Field) -> None:
        """Is told beforehand of each result that is not shared."""

    def walk(self, rounds: Value | None, prepare: Visit, element: Visit, flush: Visit | None) -> None:
        self.schedule.for_each_element(rounds, element, flush, TERMS)

    def element(self) -> Value:
        """The number of this one, with the axes of the batch flattened."""
        return self.schedule.element

    def position(self, key: Key) -> Value:
        """That of this element in an array, counted in elements."""
        return const(I32, 0) if self.is_shared(key) else self.schedule.source

    def reader(self, role: Role, part: Field) -> Reader:
        return partial(
            self.schedule.read, self.arguments.array(Argument(role, part.path, part.scalar, part.shape), part)
        )

    def writer(self, role: Role, part: Field) -> Writer:
        slots = self.arguments.array(Argument(role, part.path, part.scalar, part.shape, written=True), part)
        return partial(self.schedule.write, slots)


@dataclass
class _PartialSum:
    """The gradient of an array that lacks some axes."""

    part: Field
    axes: Axes
    copies: Copies
    slots: list[Slot]
    private: list[Slot] = field(default_factory=list)


class Tiles(Batch):
    """Several axes: see `Tiling`. A gradient is summed in private along each loop whose axis its array lacks."""

    def __init__(self, request: Request, schedule: Items, arguments: Arguments, tiling: Tiling) -> None:
        super().__init__(request, schedule, arguments)
        self.tiling, self.masks, self.whole = tiling, dict(tiling.masks), tuple(range(tiling.rank))
        self.sizes = [
            Formula(self.b, arguments.count if axis == tiling.across else self.number("size", str(axis)))
            for axis in self.whole
        ]
        self.tile, self.span = (Formula(self.b, self.number(role)) for role in ("tile", "span"))
        self.indices: dict[int, Formula] = {}  # along each axis but the threads'
        self.sums: dict[Key, _PartialSum] = {}

    def number(self, role: Role, *path: str) -> Value:
        return self.arguments.number(Argument(role, path, I32))

    def axes(self, role: Role, part: Field) -> Axes:
        return self.masks.get(("input" if role == "gradient" else role, part.path), self.whole)

    def is_steady(self, key: Key) -> bool:
        return self.tiling.along not in self.masks.get(key, ())

    def array(self, role: Role, part: Field, **facts: Any) -> list[Slot]:
        argument = Argument(role, part.path, part.scalar, part.shape, shared=True, axes=self.axes(role, part))
        return self.arguments.array(replace(argument, **facts), part)

    def expect(self, role: Role, part: Field) -> None:
        axes, across = self.axes(role, part), self.tiling.across
        if axes != self.whole:
            has_columns = len(axes) == self.tiling.rank - 1
            copies: Copies = "column_groups" if across in axes else "row_groups" if has_columns else "groups"
            slots = self.array(role, part, written=True, copies=copies, reduction=Reduction.PRIVATE)
            self.sums[role, part.path] = _PartialSum(part, axes, copies, slots)

    def offset(self, axes: Axes, copy: Formula | None = None) -> Offset:
        across, start = self.tiling.across, copy or self.tile.like(0)
        for axis in axes:
            start = start * self.sizes[axis] + self.indices.get(axis, 0)
        later = [self.sizes[axis] for axis in axes if axis > across and across in axes]
        return Offset(start.value, reduce(lambda x, y: x * y, later).value if later else None)

    def element(self) -> Value:
        return self.schedule.position(self.schedule.source, self.offset(self.whole))

    def position(self, key: Key) -> Value:
        axes = self.masks.get(key, ())
        offset = self.offset(axes)
        return self.schedule.position(self.schedule.source, offset) if self.tiling.across in axes else offset.start

    def reader(self, role: Role, part: Field) -> Reader:
        slots, axes = self.array(role, part), self.axes(role, part)
        offset = self.offset(axes)
        if self.tiling.across in axes:
            return partial(self.schedule.read, slots, offset=offset)
        return lambda at: tuple(self.b.load(slot, (offset.start, *at), checked=False) for slot in slots)

    def writer(self, role: Role, part: Field) -> Writer:
        each = self.sums.get((role, part.path))
        if each is None:
            return partial(self.schedule.write, self.array(role, part, written=True), offset=self.offset(self.whole))

        def add(values: Values, at: Values) -> None:
            if not each.private:
                self.add_to_row(each, values, at)
            for slot, value in zip(each.private, values, strict=False):
                column = (self.column,) * (self.tiling.along in each.axes)
                self.b.accumulate(slot, (*column, *at), self.schedule.if_exists(value), checked=False)

        return add

    def add_to_row(self, each: _PartialSum, values: Sequence[Value], at: Values) -> None:
        position = self.schedule.position(self.schedule.source, self.offset(each.axes, self.copies[each.copies]))
        for slot, value in zip(each.slots, values, strict=True):
            self.b.accumulate(slot, (position, *at), self.schedule.if_exists(value), checked=False)

    def walk(self, rounds: Value | None, prepare: Visit, element: Visit, flush: Visit | None) -> None:
        assert rounds is not None
        b, schedule, (across, along) = self.b, self.schedule, (self.tiling.across, self.tiling.along)
        by_column = [each for each in self.sums.values() if across not in each.axes]
        by_row = [each for each in self.sums.values() if across in each.axes and along not in each.axes]
        scalars = sum(math.prod(each.part.shape) for each in by_column)
        self.longest_tile = min(max(schedule.tile_room // max(scalars, 1), 1), _LONGEST_TILE)

        group, row_groups = (
            Formula(b, schedule.group),
            (self.sizes[across] - 1) / (Formula(b, rounds) * schedule.size) + 1,
        )
        self.copies: dict[Copies, Formula] = {
            "groups": group,
            "row_groups": group.rem(row_groups),
            "column_groups": group / row_groups,
        }
        schedule.group = named(self.copies["row_groups"].value, "row_group")
        outer = [axis for axis in self.whole if axis not in (across, along)]
        tiles_in_line = (self.sizes[along] - 1) / self.tile + 1
        first_tile = self.copies["column_groups"] * self.span
        tiles = reduce(lambda count, axis: count * self.sizes[axis], outer, tiles_in_line)

        def visit_tile(step: Value) -> None:
            number = first_tile + Formula(b, step)
            start, line = number.rem(tiles_in_line) * self.tile, number / tiles_in_line
            for axis in reversed(outer):
                self.indices[axis], line = line.rem(self.sizes[axis]), line / self.sizes[axis]
            width = named((self.sizes[along] - start).min(self.tile).value, "columns")

            def each_column(visit: Visit) -> None:
                def enter(column: Value) -> None:
                    self.column, self.indices[along] = column, start + Formula(b, column)
                    visit()

                self.loop(width, "column", enter)

            def visit_row() -> None:
                self.open(by_row)
                prepare()
                each_column(element)
                for each in by_row:
                    schedule.each_index(each.part, partial(self.hand_in_row, each))

            self.open(by_column)
            schedule.for_each_element(rounds, visit_row, flush, max(TERMS // self.longest_tile, 1))
            if schedule.sums_together(schedule.size, [slot for each in by_column for slot in each.private]):
                self.hand_in_together(by_column, start, width)
                return
            each_column(lambda: self.hand_in_columns([each for each in by_column if along in each.axes]))
            self.hand_in_columns([each for each in by_column if along not in each.axes])

        self.loop(named((tiles - first_tile).min(self.span).value, "tiles"), "tile", visit_tile)

    def loop(self, count: Value, name: str, visit: Callable[[Value], None]) -> None:
        with self.b.inside(Block((Var(I32, name),), yields=(TRUE,))) as body:
            visit(body.params[0])
        self.b.loop(count, (), body)

    def open(self, sums: list[_PartialSum]) -> None:
        for each in sums:
            shape = (self.longest_tile,) * (self.tiling.along in each.axes) + each.part.axes
            each.private = [self.b.alloc(x.type, shape, "_".join([*each.part.path, "sum"])) for x in each.slots]

    def hand_in_row(self, each: _PartialSum, at: Values) -> None:
        self.add_to_row(each, [self.b.load(slot, at, checked=False) for slot in each.private], at)

    def hand_in_columns(self, sums: list[_PartialSum]) -> None:
        def hand_in(each: _PartialSum, at: Values) -> None:
            column = (self.column,) * (self.tiling.along in each.axes)
            position = self.offset(each.axes, self.copies[each.copies]).start
            for slot, private in zip(each.slots, each.private, strict=True):
                self.schedule.add_up(self.b, slot, (position, *at), self.b.load(private, (*column, *at), checked=False))

        for each in sums:
            self.b.each(each.part.axes, partial(hand_in, each))

    def hand_in_together(self, sums: list[_PartialSum], start: Formula, width: Value) -> None:
        def deliver(each: _PartialSum, slot: Slot, at: Values, total: Value) -> None:
            exists: Value = TRUE
            if self.tiling.along in each.axes:
                exists = self.b.apply("lt", at[0], width)
                self.indices[self.tiling.along], at = start + Formula(self.b, at[0]), at[1:]
            with self.b.only_if(exists):
                position = self.offset(each.axes, self.copies[each.copies]).start
                self.b.accumulate(slot, (position, *at), total, checked=False)

        pairs = [(each, *pair) for each in sums for pair in zip(each.slots, each.private, strict=True)]
        terms = [Terms(private, partial(deliver, each, slot)) for each, slot, private in pairs]
        group_sums.add_up(self.b, self.request, terms)

"""Collects a kernel's arguments, and gives the IR a slot for each leaf that lies in one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set

from slangdiff.abi.kernels import Argument, Placement
from slangdiff.abi.signature import BufferType, Field, Global, fields, size_of
from slangdiff.ir import effects
from slangdiff.ir.nodes import DYNAMIC, Slot, Space, Value, Var
from slangdiff.ir.types import I32, Number, Scalar, dense_strides

_LONGEST_TABLE = 256  # in the code itself: a driver builds a longer one slowly
_MOST_TABLE_BYTES = 16 << 10  # of all those together, well within OpenCL's constant memory


class Arguments:
    def __init__(self) -> None:
        self.all: list[Argument] = []
        self.placements: dict[Slot, Placement] = {}
        self.numbers: dict[Argument, Value] = {}  # the ints that the kernel's function takes
        self._aliases: dict[tuple[Argument, int, int, Scalar], Slot] = {}
        self.count_argument = Argument("count", (), I32)
        self.count = self.number(self.count_argument)

    def number(self, argument: Argument) -> Value:
        self.all.append(argument)
        return self.numbers.setdefault(argument, Var(I32, argument.role))

    def array(self, argument: Argument, field: Field) -> list[Slot]:
        """The slots of a new array. Unless the whole batch shares it, their first axis is a position in the batch."""
        shape = field.axes if argument.shared and not argument.axes else (DYNAMIC, *field.axes)
        slots = [
            Slot(field.scalar, "", shape, Space.BUFFER if argument.written else Space.UNIFORM) for _ in field.leaves
        ]
        self.place(argument, field, slots)
        return slots

    def place(self, argument: Argument, field: Field, slots: Iterable[Slot]) -> None:
        self.all.append(argument)
        first = int(argument.shared and not argument.axes)
        strides = tuple(math.prod(field.shape[k:]) for k in range(first, len(field.axes) + 1))
        length = None if argument.shared else self.count_argument
        for component, slot in enumerate(slots):
            self.placements[slot] = Placement(argument, component, strides, length, len(field.axes) > field.arrays)

    def alias(self, argument: Argument, offset: int = 0, rank: int = 1, type: Scalar | None = None) -> Slot:
        """A slot for an array, whose indices add up to a signed step from `offset`. It is never checked."""
        key = (argument, offset, rank, type or argument.scalar)
        if key not in self._aliases:
            space = Space.BUFFER if argument.written else Space.UNIFORM
            self._aliases[key] = Slot(key[-1], "", (DYNAMIC,) * rank, space)
            self.placements[self._aliases[key]] = Placement(argument, offset, (1,) * rank)
        return self._aliases[key]

    def exchange(self, old: Argument, new: Argument) -> None:
        self.all[self.all.index(old)] = new
        self.placements = {slot: place for slot, place in self.placements.items() if place.argument is not old}

    def add_globals(self, variables: Iterable[Global], used: Set[Slot], summed: Set[Slot]) -> None:
        for variable in variables:
            if isinstance(variable.type, BufferType):
                if not used.isdisjoint(variable.slots):
                    self.add_buffer(variable, variable.type, not summed.isdisjoint(variable.slots))
                continue
            for field in fields(variable.type, variable.path):
                slots = [variable.slots[k] for k in field.leaves]
                if not used.isdisjoint(slots):
                    self.place(Argument("input", field.path, field.scalar, field.shape, shared=True), field, slots)

    def add_buffer(self, variable: Global, type: BufferType, is_summed: bool) -> None:
        parts = fields(type.element)
        buffer = Argument(
            "buffer", variable.path, parts[0].scalar, (), True, True, element=type.element, written=type.writable
        )
        length = None if is_summed else Argument("length", variable.path, I32)
        if length:
            self.number(length)
        self.all.append(buffer)
        for field in parts:
            strides = tuple(n // field.scalar.size for n in (size_of(type.element), *field.strides))
            for leaf, start in zip(field.leaves, field.leaf_offsets, strict=True):
                self.placements[variable.slots[leaf]] = Placement(buffer, start // field.scalar.size, strides, length)

    def add_status(self, slot: Slot) -> Slot:
        """Ints that start as zeros, and that the host reads afterwards."""
        path = (slot.name,) if slot.name else ()
        self._add_whole(Argument("status", path, I32, slot.shape or (1,), True, True, written=True), slot)
        return slot

    def add_tables(self, used: Set[Slot]) -> dict[Argument, tuple[Number, ...]]:
        """The constant tables that had better be arguments, with their contents."""
        tables: dict[Argument, tuple[Number, ...]] = {}
        room = _MOST_TABLE_BYTES
        for slot in (x for x in effects.ordered(used) if x.space is Space.CONSTANT):
            if slot.size <= _LONGEST_TABLE and slot.bytes <= room:
                room -= slot.bytes
                continue
            argument = Argument("table", (slot.name, f"table{len(tables)}"), slot.type, slot.shape, shared=True)
            self._add_whole(argument, slot)
            tables[argument] = slot.data
        return tables

    def _add_whole(self, argument: Argument, slot: Slot) -> None:
        self.all.append(argument)
        self.placements[slot] = Placement(argument, 0, dense_strides(slot.shape))

"""Collects a kernel's arguments, and gives the IR a slot for each leaf that lies in one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from slangdiff.abi.kernels import Argument, Placement, Role
from slangdiff.abi.signature import BufferType, Field, FieldPath, Global, fields, size_of
from slangdiff.ir.nodes import DYNAMIC, Slot, Space, Value, Var
from slangdiff.ir.types import I32


@dataclass(frozen=True)
class PartialSums:
    """A buffer that is only added to, of which each group has a copy."""

    capacity: int  # in scalars
    atomic: bool  # the threads of a group run side by side


class Arguments:
    def __init__(self) -> None:
        self.all: list[Argument] = []
        self.placements: dict[Slot, Placement] = {}
        self.numbers: dict[Argument, Value] = {}  # the ints that the kernel's function takes
        self.count_argument = Argument("count", (), I32)
        self.count = self.number(self.count_argument)

    def number(self, argument: Argument) -> Value:
        self.all.append(argument)
        return self.numbers.setdefault(argument, Var(I32, argument.role))

    def array(self, role: Role, field: Field, shared: bool, written: bool = False, atomic: bool = False) -> list[Slot]:
        """The slots of a new array. Unless it is shared, their first axis is the batch."""
        shape = field.axes if shared else (DYNAMIC, *field.axes)
        slots = [Slot(field.scalar, "", shape, Space.BUFFER if written else Space.UNIFORM) for _ in field.leaves]
        self.place(Argument(role, field.path, field.scalar, field.shape, shared, atomic, written=written), field, slots)
        return slots

    def place(self, argument: Argument, field: Field, slots: Iterable[Slot]) -> None:
        self.all.append(argument)
        strides = tuple(math.prod(field.shape[k:]) for k in range(argument.shared, len(field.axes) + 1))
        length = None if argument.shared else self.count_argument
        per_group = argument.shared and argument.written and not argument.atomic
        for component, slot in enumerate(slots):
            self.placements[slot] = Placement(argument, component, strides, length, per_group)

    def add_globals(
        self, variables: Iterable[Global], used: frozenset[Slot], sums: Mapping[FieldPath, PartialSums]
    ) -> None:
        for variable in variables:
            if isinstance(variable.type, BufferType):
                if not used.isdisjoint(variable.slots):
                    self.add_buffer(variable, variable.type, sums.get(variable.path))
                continue
            for field in fields(variable.type, variable.path):
                slots = [variable.slots[k] for k in field.leaves]
                if not used.isdisjoint(slots):
                    self.place(Argument("input", field.path, field.scalar, field.shape, shared=True), field, slots)

    def add_buffer(self, variable: Global, type: BufferType, sums: PartialSums | None) -> None:
        parts = fields(type.element)
        buffer = Argument(
            "buffer",
            variable.path,
            parts[0].scalar,
            (sums.capacity,) if sums else (),
            shared=True,
            atomic=not sums or sums.atomic,
            element=type.element,
            written=type.writable,
        )
        length = Argument("length", variable.path, I32)
        self.number(length)
        self.all.append(buffer)
        for field in parts:
            strides = tuple(n // field.scalar.size for n in (size_of(type.element), *field.strides))
            for leaf, start in zip(field.leaves, field.leaf_offsets, strict=True):
                offset = start // field.scalar.size
                self.placements[variable.slots[leaf]] = Placement(buffer, offset, strides, length, bool(sums))

    def add_status(self) -> Slot:
        argument, slot = Argument("status", (), I32, (1,), True, True, written=True), Slot(I32, "", (), Space.BUFFER)
        self.all.append(argument)
        self.placements[slot] = Placement(argument, 0, ())
        return slot

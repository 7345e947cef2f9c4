"""Runs a kernel on the IR interpreter, with groups of one thread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from slangdiff.codegen.abi import Argument, Kernel
from slangdiff.ir.interpreter import Interpreter, Memory
from slangdiff.ir.nodes import DYNAMIC, Intrinsic, Slot
from slangdiff.syntax.limits import deep_recursion


class _Thread(Interpreter):
    def __init__(self, kernel: Kernel, given: dict[Argument, Any], group: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.given = given
        self.group = group

    def memory_of(self, slot: Slot) -> Memory:
        place = self.kernel.placements.get(slot)
        if place is None or slot in self.memory:
            return super().memory_of(slot)
        view = memoryview(self.given[place.argument])
        code: Any = slot.type.code
        cells: Any = view.cast("B").cast(code) if view.nbytes else []
        shape = tuple(self.given[place.length] if place.length and n == DYNAMIC else n for n in slot.shape)
        start = self.group * math.prod(place.argument.shape) * place.per_group
        return self.memory.setdefault(slot, Memory(cells, shape, place.strides, start + place.offset))

    def intrinsic(self, node: Intrinsic, args: list[Any]) -> Sequence[Any]:
        return {"group": [self.group], "lane": [0], "sum": args}[node.name]


def simulate(kernel: Kernel, values: Sequence[Any]) -> None:
    """`values` has a dense array or an int for each argument."""
    assert kernel.schedule == "items" and kernel.group_size == 1
    given = dict(zip(kernel.arguments, values, strict=True))
    numbers = {argument.role: value for argument, value in given.items() if not argument.is_array}
    args = [value for argument, value in given.items() if not argument.is_array]
    with deep_recursion():
        for group in range(-(-numbers["count"] // numbers.get("rounds", 1))):
            thread = _Thread(kernel, given, group)
            thread.call(kernel.function, args)
            if thread.traps and kernel.status:
                thread.memory_of(kernel.status).cells[0] = kernel.traps.index(thread.traps[0]) + 1

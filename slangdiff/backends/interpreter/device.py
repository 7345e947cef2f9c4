"""The IR interpreter as a device, which is slow but needs no driver.

A group has one thread, unless its threads wait for each other.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Sequence
from typing import Any

from slangdiff.abi.kernels import Argument, CompiledKernel, Kernel
from slangdiff.ir.interpreter import Interpreter, SlotContents
from slangdiff.ir.nodes import DYNAMIC, Slot, Space
from slangdiff.ir.types import I32
from slangdiff.recursion import deep_recursion
from slangdiff.runtime.device import Device, GroupShape, Launcher, Preference

_Shared = dict[Slot, SlotContents]
_POSTED = Slot(I32, "posted", space=Space.GROUP)  # stands for the values that threads exchange


class InterpreterDevice(Device):
    name = "interpreter"
    groups = 16
    has_few_groups = True
    is_cached = False

    def group_shapes(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        return [("items", 1)]

    def compile(self, kernel: Kernel) -> CompiledKernel:
        return kernel.compiled("", kernel)

    def launcher(self, kernel: CompiledKernel) -> Launcher:
        return lambda values, groups, _: _simulate(kernel.bindings, values, groups)


class _Thread(Interpreter):
    def __init__(self, kernel: Kernel, given: dict[Argument, Any], group: int, lane: int, shared: _Shared) -> None:
        super().__init__()
        self.lane = lane
        self.threads = kernel.group_size
        self.shared = shared
        self.barriers = queue.SimpleQueue[bool]()  # it reports whether it waits at one, rather than having finished
        self.turn = threading.Semaphore(0)
        self.kernel = kernel
        self.given = given
        self.group = group

    def memory_of(self, slot: Slot) -> SlotContents:
        if slot.space is Space.GROUP:
            return self.shared.setdefault(slot, super().memory_of(slot))
        place = self.kernel.placements.get(slot)
        if place is None or slot in self.memory:
            return super().memory_of(slot)
        view = memoryview(self.given[place.argument])
        code: Any = slot.type.code
        cells: Any = view.cast("B")[: view.nbytes - view.nbytes % slot.type.size].cast(code) if view.nbytes else []
        length = self.given[place.length] if place.length else len(cells)
        shape = tuple(length if n == DYNAMIC else n for n in slot.shape)
        return self.memory.setdefault(slot, SlotContents(cells, shape, place.strides, place.offset))

    def exchange(self, value: Any) -> list[Any]:
        posted = self.shared.setdefault(_POSTED, SlotContents.dense([0] * self.kernel.group_size, ())).cells
        posted[self.lane] = value
        self.barrier()
        values = list(posted)
        self.barrier()
        return values

    def barrier(self) -> None:
        if self.kernel.group_size > 1:
            self.barriers.put(True)
            self.turn.acquire()

    def run(self, args: Sequence[Any]) -> None:
        self.call(self.kernel.function, args)
        if self.traps and self.kernel.status:
            self.memory_of(self.kernel.status).cells[0] = self.kernel.traps.index(self.traps[0]) + 1

    def run_in_turns(self, args: Sequence[Any], failures: list[Exception]) -> None:
        self.turn.acquire()
        try:
            self.run(args)
        except Exception as failure:
            failures.append(failure)
        self.barriers.put(False)

    def step(self) -> bool:
        """Let it run up to its next barrier. Returns whether there was one."""
        self.turn.release()
        return self.barriers.get()


def _run_together(threads: list[_Thread], args: Sequence[Any]) -> None:
    """One at a time, from barrier to barrier. Each has a Python thread only so that it can be suspended."""
    failures: list[Exception] = []
    for thread in threads:
        threading.Thread(target=thread.run_in_turns, args=(args, failures), daemon=True).start()
    while threads:
        threads = [thread for thread in threads if thread.step()]
    if failures:
        raise failures[0]


def _simulate(kernel: Kernel, values: Sequence[Any], groups: int) -> None:
    """`values` has a dense array or an int for each argument."""
    assert kernel.schedule == "items"
    given = dict(zip(kernel.arguments, values, strict=True))
    args = [value for argument, value in given.items() if not argument.is_array]
    with deep_recursion():
        for group in range(groups):
            shared: _Shared = {}
            threads = [_Thread(kernel, given, group, lane, shared) for lane in range(kernel.group_size)]
            if len(threads) > 1:
                _run_together(threads, args)
            else:
                threads[0].run(args)

"""What the runtime needs of a device: how to arrange threads, and a way to run a kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

from slangdiff.abi.kernels import Argument, Kernel, Schedule
from slangdiff.ir import effects

Preference = Literal["auto", "items", "lanes"]
GroupShape = tuple[Schedule, int]  # a schedule and a group size

# Takes a value for each of a kernel's arguments and the number of groups, and returns when the kernel has finished.
# Arrays are dense, and are written in place.
Launcher = Callable[[Sequence[Any], int], None]


def written_arguments(kernel: Kernel) -> set[Argument]:
    """A writable buffer is among them only if the kernel has a store to it."""
    if kernel.source is not None:
        return {x for x in kernel.arguments if x.written}
    slots = effects.of_function(kernel.function).writes & kernel.placements.keys()
    stored = {kernel.placements[slot].argument for slot in slots}
    return {x for x in kernel.arguments if x.written and (x.role != "buffer" or x in stored)}


class Device(ABC):
    name: str
    groups: int  # how many keep it busy
    stack_bytes: int | None = None  # for the private arrays of a whole group, where overrunning it would crash
    most_threads: int | None = None  # in a group
    most_group_bytes: int | None = None  # of `groupshared` memory
    register_lanes = 1  # floats in a vector register
    renders = False  # whether `launcher` can do with the text from `render` and no IR, which lets kernels be cached
    sums_in_copies = False  # its groups are so few that each can have a copy of a tensor's gradient

    @abstractmethod
    def layouts(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        """The best first, then ever smaller groups. A `tiny` kernel runs too briefly to repay a longer build."""

    def render(self, kernel: Kernel) -> str:
        raise NotImplementedError

    @abstractmethod
    def launcher(self, kernel: Kernel) -> Launcher:
        """Builds `kernel`."""

"""What the runtime needs of a device: how to arrange threads, and a way to run a kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

from slangdiff.codegen.abi import Kernel, Schedule

Preference = Literal["auto", "items", "lanes"]
Layout = tuple[Schedule, int]  # a schedule and a group size

# Takes a value for each of a kernel's arguments and the number of groups, and returns when the kernel has finished.
# Arrays are dense, and are written in place.
Launcher = Callable[[Sequence[Any], int], None]


class Device(ABC):
    name: str
    groups: int  # how many keep it busy
    stack_bytes: int | None = None  # for the private arrays of a whole group, where overrunning it would crash

    @abstractmethod
    def layouts(self, preference: Preference, tiny: bool) -> list[Layout]:
        """The best first, then ever smaller groups. A `tiny` kernel runs too briefly to repay a longer build."""

    @abstractmethod
    def launcher(self, kernel: Kernel) -> Launcher:
        """Builds `kernel`."""

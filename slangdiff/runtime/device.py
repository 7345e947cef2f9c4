"""What the runtime needs of a device: how to arrange threads, and a way to compile and run a kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from slangdiff.abi.kernels import CompiledKernel, Kernel, Schedule

if TYPE_CHECKING:
    from slangdiff.runtime.memory import Memory

_OPS_IN_LAUNCH = 1 << 22  # for each thread of a full GPU: some tens of milliseconds, where a watchdog allows 2 s

Preference = Literal["auto", "items", "lanes"]
GroupShape = tuple[Schedule, int]  # a schedule and a group size

# Takes a dense array or an int for each of a kernel's arguments, the number of groups, and the memory of the call.
# The launch is queued behind all earlier work on that memory. It is waited for only if it writes to a NumPy array, as
# one that can trap does. For `scratch` it is given a `Description`, and finds the memory itself.
Launcher = Callable[[Sequence[Any], int, "Memory"], None]


def each_launch(values: Sequence[Any], groups: int) -> Iterator[tuple[Sequence[Any], int]]:
    """The values and the groups of each launch. For `first_group`, a launcher is given the range of all its values."""
    k = next((k for k, value in enumerate(values) if isinstance(value, range)), None)
    if k is None:
        yield values, groups
        return
    for first in values[k]:
        yield [*values[:k], first, *values[k + 1 :]], min(values[k].step, groups - first)


class Device(ABC):
    name: str
    groups: int  # how many keep it busy
    stack_bytes: int | None = None  # for the private arrays of a whole group, where overrunning it would crash
    most_threads: int | None = None  # in a group
    most_group_bytes: int | None = None  # of `groupshared` memory
    register_lanes = 1  # floats in a vector register
    is_cached = True  # what `compile` gives is worth keeping on disk
    cores = 1  # how many groups it runs at a time, if they are few
    has_shuffles = False  # the lanes of a wave can read each other's values
    has_few_groups = False  # so few that each can have its own copy of a large sum
    most_passes: int | None = None  # that a thread may make through all of its loops
    traps_on_cap = False  # its launcher would not notice a thread that makes more, so its kernels must
    most_buffer_bytes = 1 << 62
    is_gpu = False
    divides_launches = False  # its launcher numbers the groups and places large arrays itself, with no `each_launch`
    scratch_bytes = 0  # that it can spare for the private arrays of one launch, and again for finer partial sums

    def most_elements(self, kernel: CompiledKernel) -> int:
        """For a thread of a GPU in one launch, or 0 on any other device."""
        return max(_OPS_IN_LAUNCH // kernel.work, 1) * self.is_gpu

    def timely_groups(self, kernel: CompiledKernel, elements: int) -> int:
        """As many as end well before a display's watchdog would stop them, if each thread takes that many elements."""
        return self.groups * max(self.most_elements(kernel) // elements, 1)

    @abstractmethod
    def group_shapes(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        """The best first, then ever smaller groups. A `tiny` kernel runs too briefly to repay a longer build."""

    def expect_build(self) -> None:  # noqa: B027
        """A kernel that is new on this machine is being compiled. Its driver may get ready meanwhile."""

    @abstractmethod
    def compile(self, kernel: Kernel) -> CompiledKernel:
        """Generates its code, or refuses it. Nothing reaches the device yet."""

    @abstractmethod
    def launcher(self, kernel: CompiledKernel) -> Launcher:
        """Has the driver build `kernel`."""


class Offer(NamedTuple):
    """A device that could be opened."""

    name: str
    details: str
    open: Callable[[], Device]

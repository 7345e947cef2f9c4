"""What a launch needs of a graphics API, whose driver runs on a thread of its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from slangdiff.abi.kernels import CompiledKernel
from slangdiff.backends import driver_guards
from slangdiff.backends.waiting import DriverThread
from slangdiff.errors import DeviceError
from slangdiff.runtime.memory import Array

T = TypeVar("T")
Part = tuple[int, Array]  # an offset in a buffer, and the bytes that lie there

MOST_KEPT_BYTES = 32 << 20  # of a buffer that is kept for the next call


class Context(ABC):
    """Only `call`, `release_later` and the attributes are for other threads."""

    def __init__(self, thread_name: str) -> None:
        self._thread = DriverThread(thread_name)

    def call(self, work: Callable[[], T]) -> T:
        driver_guards.claim_drivers()
        self._thread.require_idle()
        try:
            return self._thread.call(work)
        except KeyboardInterrupt:
            self._thread.abandon(lambda: None)  # it comes after `work`
            raise

    def release_later(self, shader: Any) -> None:  # noqa: B027
        """For a driver that does not free a shader along with its object."""

    @abstractmethod
    def build(self, kernel: CompiledKernel) -> Any: ...

    @abstractmethod
    def bind(self, binding: int, size: int, parts: Sequence[Part], is_uniform: bool = False) -> None:
        """Outside `parts`, the buffer holds anything."""

    @abstractmethod
    def dispatch(self, shader: Any, groups: int, numbers: Mapping[str, int]) -> None: ...

    @abstractmethod
    def read(self, binding: int, offset: int, target: Array) -> None: ...

    @abstractmethod
    def finish(self) -> str | None:
        """Frees large buffers. Returns any error that the driver has met and not raised."""


def too_much_shared(kernel: CompiledKernel, device: str, most: int) -> DeviceError:
    return DeviceError(
        f"`{kernel.name}` has {kernel.bindings.group_bytes:,} bytes of `groupshared` memory, more than "
        f"{device} allows: keep to {most:,}"
    )


def cannot_build(kernel: CompiledKernel, device: str, error: Exception) -> DeviceError:
    return DeviceError(f"{device} cannot build `{kernel.name}`. The fault is slangdiff's or the driver's.\n{error}")

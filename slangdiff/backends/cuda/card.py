"""What the back end needs of a card. NVIDIA's driver provides it, and so does an emulator on the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from slangdiff.errors import DeviceError

LEGACY_STREAM = 1  # the handle of the default stream, in the driver's interface and in DLPack's

# Takes the number of groups, the address of an array that points to each argument, and a stream.
Entry = Callable[[int, int, int], None]


class Card(ABC):
    """Addresses and streams are ints. Work on a stream is queued, and only `wait` and `download` wait for it."""

    name: str
    ordinal = 0  # as frameworks count devices
    processors: int
    memory_bytes: int

    def current(self) -> AbstractContextManager[object]:
        """`load`, entries and the methods that take a stream are called inside this, but for the last three."""
        return nullcontext()

    @abstractmethod
    def build(self, source: str, name: str) -> bytes:
        """The image of a file that has the kernel `name`."""

    @abstractmethod
    def load(self, image: bytes, name: str, threads: int, private_bytes: int = 0) -> Entry:
        """The kernel `name`, for groups of that many threads."""

    @abstractmethod
    def allocate(self, size: int, stream: int) -> int: ...

    @abstractmethod
    def free(self, address: int, stream: int) -> None: ...

    @abstractmethod
    def clear(self, address: int, size: int, stream: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        """`source` is dense, and may change as soon as this returns."""

    @abstractmethod
    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        """Comes after `wait`, since Ctrl-C cannot end it."""

    @abstractmethod
    def wait(self, stream: int) -> None: ...

    def launch(self, entry: Entry, groups: int, words: Sequence[int], stream: int) -> None:
        """`words` are the arguments, each an address or an int. Or they are the members of a sole struct."""
        values = np.array(words, np.int64)
        pointers = values.ctypes.data + values.itemsize * np.arange(len(values), dtype=np.int64)
        entry(groups, pointers.ctypes.data, stream)

    def release(self, address: int, stream: int) -> None:
        """`free`, for a finaliser, which has nobody to tell of a failure."""
        with suppress(DeviceError), self.current():
            self.free(address, stream)

    @abstractmethod
    def order(self, first: int, second: int) -> None:
        """Puts later work on the stream `second` behind what is now on `first`."""

    @abstractmethod
    def hold(self, owners: object, stream: int) -> None:
        """Keeps `owners` alive until the work that is now on `stream` has ended."""

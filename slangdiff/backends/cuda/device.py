"""CUDA devices. NumPy's arrays are copied to the card and back."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from slangdiff.abi.kernels import Argument, CompiledKernel, Kernel
from slangdiff.backends.cuda.card import LEGACY_STREAM, Card, Entry
from slangdiff.errors import DeviceError
from slangdiff.ir.types import round_up
from slangdiff.runtime.device import Device, GroupShape, Launcher, Offer, Preference
from slangdiff.runtime.memory import HOST

_GROUP_SIZE = 64
_GROUPS_PER_PROCESSOR = 32  # as many as one can hold
_ALIGNMENT = 256
_SMALL_BYTES = 16 << 10  # arrays up to this size go to the card together
_NO_BINDINGS = 'the target `cuda` needs NVIDIA\'s bindings: in a clone of slangdiff, `pip install ".[cuda]"`'


def _nvidia() -> ModuleType:
    try:
        from slangdiff.backends.cuda import nvidia
    except ImportError:
        raise DeviceError(_NO_BINDINGS) from None
    return nvidia


def offers() -> list[Offer]:
    def offer(ordinal: int) -> Offer:
        card: Any = numbered(ordinal).card
        details = f"CUDA, {card.processors} multiprocessors, {card.memory_bytes / 2**30:.1f} GiB"
        return Offer(card.name, details, functools.partial(numbered, ordinal))

    return list(map(offer, range(_nvidia().count())))


@functools.cache
def numbered(ordinal: int) -> CudaDevice:
    _nvidia().count()
    return CudaDevice(_nvidia().NvidiaCard(ordinal))


@functools.cache
def stand_in() -> CudaDevice:
    from slangdiff.backends.cuda.emulator import Emulator

    return CudaDevice(Emulator())


class CudaDevice(Device):
    has_shuffles = True
    most_threads = 1024
    most_group_bytes = 48 << 10

    def __init__(self, card: Card) -> None:
        self.card = card
        self.name = card.name
        self.groups = _GROUPS_PER_PROCESSOR * card.processors

    def group_shapes(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        return [("items", _GROUP_SIZE)]

    def compile(self, kernel: Kernel) -> CompiledKernel:
        """It builds the image too, so that the disk cache keeps that."""
        from slangdiff.backends.cuda.target import CUDA
        from slangdiff.emit.render import render_kernel

        source = render_kernel(kernel, CUDA)
        return kernel.compiled(source, self.card.build(source, kernel.name))

    def launcher(self, kernel: CompiledKernel) -> Launcher:
        with self.card.current():
            return functools.partial(self._launch, kernel, self.card.load(kernel))

    def _launch(self, kernel: CompiledKernel, entry: Entry, values: Sequence[Any], groups: int, memory: Any) -> None:
        card, stream = self.card, LEGACY_STREAM if memory is HOST else memory.stream
        words = [0 if isinstance(x, np.ndarray) else getattr(x, "address", x) for x in values]
        on_host = [k for k, x in enumerate(values) if isinstance(x, np.ndarray) and x.size]
        on_host.sort(key=lambda k: (not _is_read(kernel.arguments[k]), values[k].nbytes))
        *starts, size = itertools.accumulate((round_up(values[k].nbytes, _ALIGNMENT) for k in on_host), initial=0)
        with card.current():
            block = card.allocate(size, stream) if size else 0
            try:
                for k, start in zip(on_host, starts, strict=True):
                    words[k] = block + start
                self._upload([(words[k], values[k]) for k in on_host if _is_read(kernel.arguments[k])], stream)
                card.launch(entry, groups, words, stream)
                written = [k for k in on_host if kernel.arguments[k] in kernel.written]
                if written or memory is HOST:
                    card.wait(stream)
                for k in written:
                    card.download(values[k], words[k], stream)
            finally:
                if block:
                    card.free(block, stream)

    def _upload(self, arrays: list[tuple[int, np.ndarray[Any, Any]]], stream: int) -> None:
        """Each has its address. They lie one after another, the smallest first."""
        small = [(address, array) for address, array in arrays if array.nbytes <= _SMALL_BYTES]
        if small:
            first = small[0][0]
            packed = np.empty(small[-1][0] + small[-1][1].nbytes - first, np.uint8)
            for address, array in small:
                packed[address - first :][: array.nbytes] = array.reshape(-1).view(np.uint8)
            self.card.upload(first, packed, stream)
        for address, array in arrays[len(small) :]:
            self.card.upload(address, array, stream)


def _is_read(argument: Argument) -> bool:
    return not argument.written or argument.shared

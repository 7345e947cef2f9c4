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
from slangdiff.errors import ArgumentError, DeviceError
from slangdiff.ir.types import round_up
from slangdiff.runtime.device import Device, GroupShape, Launcher, Offer, Preference, each_launch
from slangdiff.runtime.memory import HOST, Description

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
        card = numbered(ordinal).card
        details = f"CUDA, {card.processors} multiprocessors, {card.memory_bytes / 2**30:.1f} GiB"
        return Offer(card.name, details, functools.partial(numbered, ordinal))

    return list(map(offer, range(_nvidia().count())))


@functools.cache
def numbered(ordinal: int) -> CudaDevice:
    _nvidia().count()
    return CudaDevice(_nvidia().NvidiaCard(ordinal))


@functools.cache
def is_usable() -> bool:
    """Whether kernels can be built and run. If not, a framework's arrays go through the host."""
    try:
        for ordinal in range(_nvidia().count()):
            numbered(ordinal).card.build('extern "C" __global__ void trial() {}', "trial")
    except DeviceError:
        return False
    return True


@functools.cache
def stand_in() -> CudaDevice:
    from slangdiff.backends.cuda.emulator import Emulator

    return CudaDevice(Emulator())


class CudaDevice(Device):
    has_shuffles = True
    most_threads = 1024
    most_group_bytes = 48 << 10
    is_gpu = True

    def __init__(self, card: Card) -> None:
        self.card = card
        self.name = card.name
        self.groups = _GROUPS_PER_PROCESSOR * card.processors
        self.scratch_bytes = min(card.memory_bytes // 8, 1 << 30)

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
            entry = self.card.load(kernel.bindings, kernel.name, kernel.group_size, kernel.private_bytes)
        return functools.partial(self._launch, kernel, entry)

    def _launch(self, kernel: CompiledKernel, entry: Entry, values: Sequence[Any], groups: int, memory: Any) -> None:
        card, stream, arguments = self.card, LEGACY_STREAM if memory is HOST else memory.stream, kernel.arguments
        words, staged = list(values), []
        for k, (argument, value) in enumerate(zip(arguments, values, strict=True)):
            if isinstance(value, np.ndarray | Description):
                words[k] = 0
                staged += [k] if value.size else []
            elif argument.is_array:
                words[k] = address_to_write(value) if argument in kernel.written else value.address
        sizes = {k: values[k].size * values[k].dtype.itemsize for k in staged}
        staged.sort(key=lambda k: (not _is_read(arguments[k]), sizes[k]))
        *starts, size = itertools.accumulate((round_up(sizes[k], _ALIGNMENT) for k in staged), initial=0)
        with card.current():
            block = card.allocate(size, stream) if size else 0
            try:
                for k, start in zip(staged, starts, strict=True):
                    words[k] = block + start
                    if arguments[k].copies:
                        card.clear(words[k], sizes[k], stream)
                self._upload([(words[k], values[k]) for k in staged if _is_read(arguments[k])], stream)
                for some, count in each_launch(words, groups):
                    card.launch(entry, count, some, stream)
                written = [k for k in staged if arguments[k] in kernel.written and arguments[k].role != "scratch"]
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


def address_to_write(array: Any) -> int:
    if array.is_frozen:
        raise ArgumentError("a JAX array cannot be written in place, since JAX's arrays never change")
    return int(array.address)


def _is_read(argument: Argument) -> bool:
    return not argument.written or (argument.role in ("buffer", "status") and not argument.copies)

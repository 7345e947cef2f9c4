"""Arrays that stay on a card. One kernel converts, broadcasts and copies them there."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from slangdiff.backends import totals
from slangdiff.backends.cuda import arrays
from slangdiff.backends.cuda.arrays import CudaArray
from slangdiff.backends.cuda.card import Card, Entry
from slangdiff.backends.cuda.device import CudaDevice, address_to_write
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import ceiling
from slangdiff.runtime.memory import Array, DeviceMemory, DType, Shape, footprint

_THREADS = 256
_MOST_AXES = 40  # that are longer than 1; no card holds an array with more
_C_TYPES = {"b1": "bool", "f2": "Half", "f4": "float", "f8": "double"}
for _size, _name in ((1, "char"), (2, "short"), (4, "int"), (8, "long long")):
    _C_TYPES |= {f"i{_size}": f"signed {_name}", f"u{_size}": f"unsigned {_name}"}

_HALF = """
#ifdef __CUDA_ARCH__
struct Half {
    unsigned short bits;
    __device__ Half(double x) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x)); }
    __device__ operator float() const { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
};
#else
typedef _Float16 Half;
#endif
"""
_TRANSFER = """
struct Axis { long long length, from, to; };
struct Plan { char *source, *target; long long count, divisor, rank; Axis axes[AXES]; };

extern "C" __global__ void transfer(const Plan plan) {
    long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x, from = 0, to = 0;
    if (index >= plan.count) return;
    for (int k = plan.rank - 1; k >= 0; k--) {
        long long at = index % plan.axes[k].length;
        from += at * plan.axes[k].from, to += at * plan.axes[k].to, index /= plan.axes[k].length;
    }
    SOURCE value = *(SOURCE*)(plan.source + from);
    *(TARGET*)(plan.target + to) = plan.divisor == 1 ? (TARGET)value : (TARGET)((float)value / plan.divisor);
}
"""


@functools.lru_cache(maxsize=64)
def _transfer_kernel(card: Card, source: DType, target: DType) -> Entry:
    if any(dtype.str[1:] not in _C_TYPES for dtype in (source, target)):
        raise ArgumentError(f"a device array cannot be converted from {source} to {target}")
    macros = {"SOURCE": _C_TYPES[source.str[1:]], "TARGET": _C_TYPES[target.str[1:]], "AXES": _MOST_AXES}
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    text += _HALF * ("Half" in macros.values()) + _TRANSFER
    return card.load(card.build(text, "transfer"), "transfer", _THREADS)


def _finish(card: Card, stream: int, others: list[int], borrowed: list[CudaArray]) -> None:
    for other in others:
        card.order(stream, other)
    if borrowed:
        card.hold(borrowed, stream)


class CudaMemory(DeviceMemory):
    """It works on the stream of the first array. Any other stream waits for it, and it for them, on the card."""

    noun = "CUDA array"
    device: CudaDevice
    view = staticmethod(arrays.adopt)

    def __init__(self, given: Sequence[Array]) -> None:
        seen = list(map(arrays.adopt, given))
        self.home = seen[0].home
        self.device, self.card, self.stream = self.home.device, self.home.device.card, self.home.stream
        if stray := next((x for x in seen if x.home.device is not self.device), None):
            ordinals = f"{self.card.ordinal} and {stray.home.device.card.ordinal}"
            raise ArgumentError(f"the CUDA arrays of one call must be on one device, but these are on {ordinals}")
        others = list({x.home.stream for x in seen} - {self.stream})
        for other in others:
            self.card.order(other, self.stream)
        if (borrowed := [x for x in seen if not x.home.is_ordered]) or others:
            weakref.finalize(self, _finish, self.card, self.stream, others, borrowed).atexit = False

    @staticmethod
    def member(array: Array, name: str) -> Array:
        raise ArgumentError("a structured array on a CUDA device cannot be used: pass a dict of arrays")

    def is_dense(self, array: Array, dtype: DType) -> bool:
        return bool(array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return self.home.empty(shape, dtype)

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        array = self.empty(shape, dtype)
        if array.size:
            with self.card.current():
                self.card.clear(array.address, array.nbytes, self.stream)
        return array

    def total(self, partials: Array, into: Array, adds: bool = False) -> None:
        totals.add_up(self, [(partials, into)], adds)

    def totals(self, sums: Sequence[tuple[Array, Array]]) -> None:
        totals.add_up(self, sums, adds=False)

    def assign(self, target: Array, source: Array) -> None:
        if not target.size:
            return
        if isinstance(source, np.ndarray) and not isinstance(target, np.ndarray):
            numbers, source = np.ascontiguousarray(source, target.dtype), self.empty(source.shape, target.dtype)
            with self.card.current():
                self.card.upload(source.address, numbers, self.stream)
        if isinstance(source, np.ndarray):
            target[...] = source
        elif isinstance(target, np.ndarray):
            source = arrays.adopt(source)
            dense, numbers = self.dense(source, source.shape, source.dtype), np.empty(source.shape, source.dtype)
            with self.card.current():
                self.card.wait(self.stream)
                self.card.download(numbers, dense.address, self.stream)
            target[...] = numbers
        else:
            self.transfer(target, source)

    def transfer(self, target: CudaArray, source: CudaArray, divisor: int = 1) -> None:
        if not target.size:
            return
        strides = source.broadcast_to(target.shape).strides
        axes = [axis for axis in zip(target.shape, strides, target.strides, strict=True) if axis[0] > 1]
        plan = [source.address, address_to_write(target), target.size, divisor, len(axes)]
        plan += [number for axis in axes for number in axis] + [0] * 3 * (_MOST_AXES - len(axes))
        with self.card.current():
            entry = _transfer_kernel(self.card, source.dtype, target.dtype)
            self.card.launch(entry, ceiling(target.size, _THREADS), plan, self.stream)

    def overlap(self, first: Array, second: Array) -> bool:
        if isinstance(first, CudaArray) and isinstance(second, CudaArray):
            return super().overlap(footprint(first), footprint(second))
        return isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and super().overlap(first, second)

    def result(self, array: Array) -> Any:
        return array.home.give(array) if isinstance(array, CudaArray) else array


MEMORY = CudaMemory

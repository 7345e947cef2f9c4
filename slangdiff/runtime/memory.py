"""The few things that the runtime does to arrays. These are for NumPy's; `resident.py` has them for PyOpenCL's."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or a PyOpenCL one
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


def is_resident(value: object) -> bool:
    """Whether `value` is a PyOpenCL array. If its module was never imported, it cannot be."""
    module = sys.modules.get("pyopencl.array")
    return isinstance(value, getattr(module, "Array", ()))


def on_host(array: Array) -> Array:
    """A PyOpenCL array's numbers in a NumPy array. Anything else is left as it is."""
    if not is_resident(array):
        return array
    from slangdiff.backends.opencl.resident import ResidentMemory

    result = np.empty(array.shape, array.dtype)
    ResidentMemory([array]).assign(result, array)
    return result


def summed_axes(source: Shape, target: Shape) -> tuple[int, ...]:
    """The axes along which `target` is broadcast to make `source`."""
    padded = (1,) * (len(source) - len(target)) + target
    return tuple(axis for axis, length in enumerate(source) if padded[axis] != length)


def footprint(array: Array) -> Array:
    """A NumPy array that overlaps others, or itself, as `array` does. A PyOpenCL array's must never be read."""
    if isinstance(array, np.ndarray):
        return array
    layout = {"shape": array.shape, "strides": array.strides, "typestr": f"V{array.dtype.itemsize}", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout | {"data": (1 + array.offset, True)}))


def overlaps_itself(array: Array) -> bool:
    """Whether two cells share memory, as those of an expanded tensor do."""
    if array.flags.forc:
        return False
    cells = footprint(array)
    rests = (cells[(0,) * axis] for axis in range(cells.ndim))
    return any(np.shares_memory(rest[:1], rest[1:]) for rest in rests)


def _owner(array: Array) -> int | None:
    """The identity of the NumPy array that allocated its memory, if one did."""
    owner = array if getattr(array, "base", None) is None else array.base
    return id(owner) if owner.__class__ is np.ndarray and owner.flags.owndata else None


class Memory:
    def empty(self, shape: Shape, dtype: DType) -> Array:
        return np.empty(shape, dtype)

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        return np.zeros(shape, dtype)

    def is_dense(self, array: Array, dtype: DType) -> bool:
        """Whether a kernel can use `array` as it is."""
        flags = array.flags
        return bool(array.dtype == dtype and flags.c_contiguous and flags.aligned)

    def can_hold(self, array: Array, dtype: DType) -> bool:
        """Whether `array` can stand in for one that `empty` made."""
        return self.is_dense(array, dtype)

    def copy(self, array: Array, shape: Shape, dtype: DType) -> Array:
        """A new dense array, with `array` broadcast to `shape`."""
        result = np.empty(shape, dtype)
        result[...] = array
        return result

    def dense(self, array: Array, shape: Shape, dtype: DType) -> Array:
        """Like `copy`, but `array` itself if that will do."""
        return array if array.shape == shape and self.is_dense(array, dtype) else self.copy(array, shape, dtype)

    def total(self, array: Array, shape: Shape) -> Array:
        """The sum that undoes a broadcast from `shape`: in double precision, and always in the same order."""
        with np.errstate(all="ignore"):  # an infinite gradient is a result like any other
            summed = np.add.reduce(array, summed_axes(array.shape, shape), np.float64)
            return np.asarray(summed, array.dtype).reshape(shape)

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source

    def overlap(self, first: Array, second: Array) -> bool:
        return bool(np.may_share_memory(first, second) and np.shares_memory(first, second))

    def apart(self, arrays: list[Array], others: list[Array]) -> list[bool]:
        """For each of `arrays`, whether it overlaps none of the rest and none of `others`."""
        everything = arrays + others
        owners = [_owner(array) for array in everything]
        if None not in owners and all(owners.count(owner) == 1 for owner in owners[: len(arrays)]):
            return [True] * len(arrays)
        return [
            not any(j != k and self.overlap(array, other) for j, other in enumerate(everything))
            for k, array in enumerate(arrays)
        ]

    def result(self, array: Array) -> Any:
        """As a gufunc does, gives a scalar for an array with no axes."""
        return array if array.shape else array[()]


HOST = Memory()

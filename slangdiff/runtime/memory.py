"""What the runtime does to arrays: here to NumPy's, and in a back end's subclass to those on a device."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from slangdiff.backends import BACKENDS
from slangdiff.errors import ArgumentError
from slangdiff.runtime.device import Device

# NumPy's, a description, or one on a device, which has NumPy's attributes and an `offset` in bytes.
Array: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

_PIECE = 1 << 17  # numbers that one thread sums at a time, which stay in its cache
_FEW_ROWS = 8  # that need no double precision


@dataclass(frozen=True)
class Description:
    """An array without its numbers. It is enough to check and plan a call, and so to know the shapes of its results."""

    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def adopter(value: object) -> type[DeviceMemory] | None:
    """The kind of memory that `value` lies in, if it is an array on a device."""
    return next((row.part("memory").MEMORY for row in BACKENDS.values() if row.adopts(value)), None)


def viewed(value: Any) -> Array:
    """An array on a device, in the form that the runtime takes. Anything else is left as it is."""
    return kind.view(value) if value.__class__ is not np.ndarray and (kind := adopter(value)) else value


def memory_of(arrays: Sequence[Array]) -> Memory:
    """That of those which are on a device, or else the host's."""
    found = [(kind, x) for x in arrays if x.__class__ is not np.ndarray and (kind := adopter(x))]
    if not found:
        return HOST
    kind, *others = dict.fromkeys(kind for kind, _ in found)
    if others:
        raise ArgumentError(f"one call cannot take both a {kind.noun} and a {others[0].noun}")
    return kind([array for _, array in found])


def is_opaque(value: object) -> bool:
    """Whether `value` is an array whose numbers the host cannot see."""
    return not isinstance(value, np.ndarray | float | int) and (isinstance(value, Description) or bool(adopter(value)))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_opaque(value)


def on_host(array: Array) -> Array:
    """The numbers of an array on a device, in a NumPy array. Anything else is left as it is."""
    if not (kind := adopter(array)):
        return array
    array = kind.view(array)
    result = np.empty(array.shape, array.dtype)
    kind([array]).assign(result, array)
    return result


def footprint(array: Array) -> Array:
    """A NumPy array that overlaps others, or itself, as `array` does. For one on a device, it must never be read."""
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
        is_ready = array.__class__ is np.ndarray and array.dtype is dtype and array.flags.carray  # the quickest test
        fits = array.shape == shape and (is_ready or self.is_dense(array, dtype))
        return array if fits else self.copy(array, shape, dtype)

    def total(self, partials: Array, into: Array, adds: bool = False) -> None:
        """Sums the rows of `partials`, which may be padded, to a dense array. The order is always the same."""
        flat = into.reshape(-1)

        def add(start: int) -> None:
            stop = min(start + _PIECE, flat.size)
            rows, result = partials[:, start:stop], flat[start:stop]
            with np.errstate(all="ignore"):  # an infinite gradient is a result like any other
                if adds:
                    result += np.add.reduce(rows, 0, np.float64)
                else:
                    np.add.reduce(rows, 0, np.float64 if len(rows) > _FEW_ROWS else None, result)

        if flat.size <= 2 * _PIECE:
            list(map(add, range(0, flat.size, _PIECE)))
        else:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(add, range(0, flat.size, _PIECE)))

    def totals(self, sums: Sequence[tuple[Array, Array]]) -> None:
        """`total` for each pair, which a device may do in one launch."""
        for partials, into in sums:
            self.total(partials, into)

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source

    def overlap(self, first: Array, second: Array) -> bool:
        return bool(np.may_share_memory(first, second) and np.shares_memory(first, second))

    def apart(self, arrays: list[Array], others: list[Array]) -> list[bool]:
        """For each of `arrays`, whether it overlaps none of the rest and none of `others`."""
        everything = arrays + others
        # An array that owns its memory overlaps only its views, whose `base` it is.
        owners = [x if getattr(x, "base", None) is None else x.base for x in everything]
        known = [id(x) for x in owners if x.__class__ is np.ndarray and x.flags.owndata]
        if len(known) == len(everything) and len(set(known[: len(arrays)]) - set(known[len(arrays) :])) == len(arrays):
            return [True] * len(arrays)
        return [
            not any(j != k and self.overlap(array, other) for j, other in enumerate(everything))
            for k, array in enumerate(arrays)
        ]

    def result(self, array: Array) -> Any:
        """As a gufunc does, gives a scalar for an array with no axes."""
        return array if array.shape else array[()]


HOST = Memory()


class DeviceMemory(Memory, ABC):
    """For one call with arrays on a device. What it makes is there too; NumPy's arrays pass through as they are.

    Its work is queued behind whatever is pending on those arrays. Only a copy to the host waits.
    """

    noun: ClassVar[str]  # for its arrays, in messages
    device: Device

    @abstractmethod
    def __init__(self, arrays: Sequence[Array]) -> None: ...

    @staticmethod
    def view(value: Any) -> Array:
        """One of its framework's arrays, as an `Array`. `result` goes the other way."""
        return value

    @staticmethod
    @abstractmethod
    def member(array: Array, name: str) -> Array:
        """A view of one field of a structured array."""

    def is_dense(self, array: Array, dtype: DType) -> bool:
        if isinstance(array, np.ndarray):
            return super().is_dense(array, dtype)
        return bool(array.dtype == dtype and array.flags.c_contiguous and not array.offset)

    def can_hold(self, array: Array, dtype: DType) -> bool:
        return not isinstance(array, np.ndarray) and self.is_dense(array, dtype)

    def copy(self, array: Array, shape: Shape, dtype: DType) -> Array:
        if isinstance(array, np.ndarray):
            return super().copy(array, shape, dtype)
        result = self.empty(shape, dtype)
        self.assign(result, array)
        return result

    def result(self, array: Array) -> Any:
        return array

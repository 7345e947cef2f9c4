"""Structured buffers. An array in C layout is used where it lies; any other is packed and unpacked."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from slangdiff.abi.layout import DECLARED, C
from slangdiff.abi.signature import (
    VOID,
    ArrayType,
    BufferType,
    DataType,
    Field,
    FieldPath,
    PointerType,
    StructType,
    fields,
    layout,
    size_of,
    widened,
)
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import BOOL, I32
from slangdiff.runtime.memory import HOST, Array, Memory, is_array, is_opaque
from slangdiff.runtime.structs import nest
from slangdiff.runtime.values import (
    HALF,
    STORED,
    as_array,
    check_apart,
    check_distinct_cells,
    describe,
    innermost,
    rounded,
    shape_text,
    shown,
    split,
    title,
)


@dataclass
class Buffer:
    data: Array  # dense: bytes on the host, and of any dtype on a device
    length: int
    is_written: bool = False
    sources: list[Array] = field(default_factory=list)  # the user's arrays that it stands for
    commits: list[Callable[[], None]] = field(default_factory=list)  # these carry a kernel's writes back to them

    def copy(self, memory: Memory) -> Buffer:
        return Buffer(memory.copy(self.data, self.data.shape, self.data.dtype), self.length)

    def column(self, element: DataType, part: Field) -> Array:
        """A view of one field of every element, on the host."""
        dtype, shape = STORED[part.scalar], (self.length, *part.shape)
        strides = (size_of(element), *part.strides, *part.component_strides)
        return np.ndarray(shape, dtype, self.data, part.offset, strides) if self.length else np.empty(shape, dtype)

    def elements(self, element: DataType) -> Array:
        """A copy on the host, with the `c_dtype`."""
        array = np.frombuffer(self.data.copy(), c_dtype(element), self.length)
        for part in _fields(element):
            if part.by_column:
                functools.reduce(lambda whole, name: whole[name], part.path, array)[...] = self.column(element, part)
        return array


def stage(value: Any, type: BufferType, path: FieldPath, written: bool, memory: Memory) -> Buffer:
    """`value` as a kernel wants it. It is `written` if this kernel may write to it, whatever its type allows."""
    if isinstance(value, bytes | bytearray | memoryview):
        value = np.frombuffer(value, np.uint8)
    if isinstance(type, PointerType) and isinstance(value, np.ndarray):
        value = _pointed_to(value, type)
    if any(part.is_half for part in _fields(type.element)):
        return _stage_halves(value, type, path, written, memory)
    if is_array(value) and _is_laid_out(value, type.element):
        if value.dtype == np.uint8:
            _check_bytes(value, type, path)
        elif not value.dtype.names:
            _check_length(value, type, path)
        elif any(part.by_column for part in _fields(type.element)):
            return _stage_transposed(value, type, path, written, memory)
        return _stage_whole(_as_stored(value, type.element), type, path, written, memory)
    if is_opaque(value):
        raise ArgumentError(
            f"{title(path)} has type {type}, so on a device it wants C layout, but got {describe(value)}"
        )
    return _stage_fields(value, type, path, written)


def _pointed_to(array: Array, type: PointerType) -> Array:
    """A `void*` takes the bytes of any array. Raw bytes may go on past the last element."""
    if type.pointee == VOID.name and array.flags.c_contiguous and not array.dtype.hasobject:
        return array.reshape(-1).view(np.uint8)
    stride = layout(type.element, DECLARED).size
    return (
        array[: array.size - array.size % stride]
        if array.dtype == np.uint8 and array.ndim == 1 and array.size > stride > 0
        else array
    )


@functools.cache
def _fields(element: DataType) -> list[Field]:
    return fields(element)


def _is_laid_out(array: Array, element: DataType) -> bool:
    """Whether the items of `array`, set end to end, are elements in C layout, but for the order within matrices."""
    dtype = array.dtype
    if dtype == np.uint8:
        return True
    if dtype.names:
        return isinstance(element, StructType) and dtype == c_dtype(element)
    return all(
        dtype == STORED[part.scalar]
        or (part.scalar.is_integer and dtype.kind in "iu" and dtype.itemsize == part.scalar.size and dtype.isnative)
        for part in _fields(element)
    )


def _as_stored(array: Array, element: DataType) -> Array:
    """An array that ends with the axes of a matrix has its rows first, however the matrix is stored."""
    if [part.by_column for part in _fields(element)] != [True] or array.ndim < 2 or array.dtype == np.uint8:
        return array
    return _transposed(array)


def _transposed(array: Array) -> Array:
    return array.transpose((*range(array.ndim - 2), array.ndim - 1, array.ndim - 2))


@functools.cache
def c_dtype(type: DataType, as_stored: bool = False) -> np.dtype[Any]:
    """A matrix has its rows first, unless it is `column_major` and wanted `as_stored`."""
    match type:
        case StructType():
            names, formats = (
                [name for name, _ in type.members],
                [c_dtype(member, as_stored) for _, member in type.members],
            )
            laid = layout(type, C)
            return np.dtype({"names": names, "formats": formats, "offsets": laid.offsets, "itemsize": laid.size}, True)
        case ArrayType():
            inner = c_dtype(type.element, as_stored)
            return np.dtype((inner.base, (type.length, *inner.shape)))
        case _:
            (only,) = fields(type)
            return np.dtype((STORED[only.scalar], only.shape[::-1] if as_stored and only.by_column else only.shape))


def _check_bytes(array: Array, type: BufferType, path: FieldPath) -> None:
    size = size_of(type.element)
    if size and array.size % size:
        raise ArgumentError(
            f"{title(path)} has type {type}, so it takes uint8 as raw bytes, {size} to an element, "
            f"but got {array.size}: pad the bytes, or give numbers another dtype"
        )


def is_indexable(length: int, element: DataType) -> bool:
    """Kernels index with `int`, counting in the smallest of an element's scalars."""
    return length * size_of(element) // min((x.scalar.size for x in _fields(element)), default=1) <= I32.highest


def _check_indexable(length: int, type: BufferType, path: FieldPath) -> None:
    if not is_indexable(length, type.element):
        raise ArgumentError(
            f"{title(path)} has type {type}, so it wants no more room than 2**31 - 1 of its smallest numbers take, "
            f"but got {length} elements: split it"
        )


def _check_length(array: Array, type: BufferType, path: FieldPath) -> None:
    """An array of scalars is flat, or ends with the axes of an element."""
    parts = _fields(type.element)
    scalars = sum(math.prod(part.shape) for part in parts)
    shape = parts[0].shape if len(parts) == 1 else (scalars,)
    is_flat = array.ndim == 1 and array.size % max(scalars, 1) == 0
    if shape and not is_flat and array.shape[-len(shape) :] != shape:
        raise ArgumentError(
            f"{title(path)} has type {type}, so it wants shape {shape_text(shape)}, but got {array.shape}"
        )


def _check_writable(value: Any, type: BufferType, path: FieldPath) -> None:
    if not is_opaque(value) and not (isinstance(value, np.ndarray) and value.flags.writeable):
        got = "a read-only array" if isinstance(value, np.ndarray) else describe(value)
        raise ArgumentError(
            f"{title(path)} has type {type} and is written, so it wants a writable array, but got {got}"
        )
    check_distinct_cells(value, title(path))


def _stage_whole(array: Array, type: BufferType, path: FieldPath, written: bool, memory: Memory) -> Buffer:
    length = array.nbytes // max(size_of(type.element), 1)
    _check_indexable(length, type, path)
    if written:
        _check_writable(array, type, path)
    data = memory.dense(array, array.shape, array.dtype)
    on_host = isinstance(data, np.ndarray)
    if on_host and data.dtype.alignment < (needed := layout(type.element, C).alignment) and data.ctypes.data % needed:
        data = data.copy()
    buffer = Buffer(np.asarray(data).reshape(-1).view(np.uint8) if on_host else data, length, written, [array])
    if written and data is not array:
        buffer.commits.append(functools.partial(np.copyto if on_host else memory.assign, array, data))
    return buffer


def _stage_transposed(array: Array, type: BufferType, path: FieldPath, written: bool, memory: Memory) -> Buffer:
    """A structured array is copied where it lies, on the host or a device, with its `column_major` members turned."""
    if written:
        _check_writable(array, type, path)
    memory = HOST if isinstance(array, np.ndarray) else memory
    stored = memory.zeros(array.shape, c_dtype(type.element, as_stored=True))
    buffer = replace(_stage_whole(stored, type, path, written, memory), sources=[array])
    members = (split(each, type.element, path) for each in (array, stored))
    for part, (*_, given), (*_, packed) in zip(_fields(type.element), *members, strict=True):
        packed = _transposed(packed) if part.by_column else packed
        memory.assign(packed, given)
        if written:
            buffer.commits.append(functools.partial(memory.assign, given, packed))
    return buffer


def _stage_halves(value: Any, type: BufferType, path: FieldPath, written: bool, memory: Memory) -> Buffer:
    """Kernels have a float for each half, so the buffer is always a copy."""
    part, *others = parts = _fields(type.element)
    if is_opaque(value):
        if others or value.dtype.kind != "f":
            raise ArgumentError(
                f"{title(path)} has type {type}, so on a device it wants an array of floats, and no other members"
            )
        floats = memory.copy(rounded(value, part), value.shape, STORED[part.scalar])
        buffer = stage(floats, replace(type, element=widened(type.element)), path, written, memory)
        if written:
            buffer.commits.append(functools.partial(memory.assign, value, floats))
        return replace(buffer, sources=[value])
    dtype = getattr(value, "dtype", None)
    if dtype == np.uint8 or (dtype == HALF and part.path and all(each.is_half for each in parts)):
        value = _by_field(value, type, path, written)
    return _stage_fields(value, type, path, written)


def _by_field(raw: Array, type: BufferType, path: FieldPath, written: bool) -> Any:
    """Views of the members of elements that lie end to end, with two bytes for each half."""
    size = layout(type.element, DECLARED).size
    if raw.nbytes % size or (written and not raw.flags.c_contiguous):
        raise ArgumentError(
            f"{title(path)} has type {type}, so it wants contiguous elements of {size} bytes, but got {describe(raw)}"
        )
    data, length = np.ascontiguousarray(raw), raw.nbytes // size

    def view(part: Field) -> Array:
        shape, dtype = (length, *part.shape), HALF if part.is_half else STORED[part.scalar]
        strides = (size, *part.strides, *part.component_strides)
        return np.ndarray(shape, dtype, data, part.offset, strides) if length else np.empty(shape, dtype)

    return nest((part.path, view(part)) for part in fields(type.element, ("",), DECLARED))[""]


def _stage_fields(value: Any, type: BufferType, path: FieldPath, written: bool) -> Buffer:
    columns = _columns(value, type, path, written)
    lengths = {array.size // math.prod(part.shape) for part, array in columns}
    if len(lengths) > 1:
        raise ArgumentError(f"the members of {title(path)} must have one length, but got {sorted(lengths)}")
    length, size = max(lengths, default=0), size_of(type.element)
    _check_indexable(length, type, path)
    if written:
        check_apart([(title((*path, *part.path)), array) for part, array in columns], HOST)
    buffer = Buffer(np.zeros(length * size, np.uint8), length, written, [array for _, array in columns])
    for part, array in columns:
        packed = buffer.column(type.element, part)
        packed[...] = rounded(array, part).reshape(packed.shape)
        if written:
            buffer.commits.append(functools.partial(_unpack, array, packed, packed.copy()))
    return buffer


def _columns(value: Any, type: BufferType, path: FieldPath, written: bool) -> list[tuple[Field, Array]]:
    is_struct = isinstance(innermost(type.element), StructType)
    columns = []
    for part, (where, _, given) in zip(_fields(type.element), split(value, type.element, path), strict=True):
        if is_opaque(given):
            raise ArgumentError(f"{title(path)} has type {type}, so on a device it wants one array, not one per member")
        array = as_array(given, part.scalar, where, type)
        if not is_struct:
            _check_length(array, type, path)
            if part.by_column and array.ndim == 1:  # a flat array is in the order of the bytes
                array = array.reshape(-1, *part.shape[::-1]).swapaxes(1, 2)
        elif part.shape and array.shape[-len(part.shape) :] != part.shape:
            raise ArgumentError(f"{title(where)} wants shape {shape_text(part.shape)}, but got {array.shape}")
        if written:
            _check_writable(given, type, where)
            _check_holds_results(array, part, type, where)
        columns.append((part, array))
    return columns


def _check_holds_results(array: Array, part: Field, type: BufferType, path: FieldPath) -> None:
    if part.scalar is not BOOL and not np.can_cast(shown(part), array.dtype):
        raise ArgumentError(
            f"{title(path)} has type {type} and is written, so it wants dtype {shown(part)}, but got {array.dtype}"
        )


def _unpack(target: Array, packed: Array, before: Array) -> None:
    """Copies back only what changed, so that the rest of a float64 array is not rounded."""
    bits = f"u{packed.itemsize}"
    changed = packed.view(bits) != before.view(bits)
    with np.errstate(over="ignore"):  # a sum of halves may outgrow them
        np.copyto(target, packed.reshape(target.shape), "unsafe", changed.reshape(target.shape))

"""The inputs of a check, given or sampled."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from slangdiff.abi.signature import BufferType, Field, FieldPath, TensorType, dotted_prefixes, fields, size_of, widened
from slangdiff.abi.textures import FACES, TextureType
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import BOOL
from slangdiff.runtime import plans
from slangdiff.runtime.binding import Arguments, Binder
from slangdiff.runtime.buffers import Buffer, stage
from slangdiff.runtime.memory import HOST, Array, Shape, on_host
from slangdiff.runtime.structs import nest
from slangdiff.runtime.textures import Form, Packed
from slangdiff.runtime.values import STORED, describe, rounded, tag_ids, unknown_name

# Samples take turns between a range inside nearly every function's domain, and one that reaches most branches.
_FLOAT_RANGES = ((0.1, 1.0), (-2.0, 2.0))
_INTEGER_RANGE = (0, 4)
_BUFFER_LENGTH = 16
_TENSOR_SHAPE = (4, 5, 3, 2, 2, 2, 2, 2)
_CUBE_SHAPE = (FACES, 3, 3)
_TENSOR_RANK = 3  # where the type does not say

Ranges = Mapping[str, tuple[float, float]]
Search = Callable[[Arguments, Shape], int | None]


@dataclass
class Inputs:
    count: int
    arrays: dict[FieldPath, Array]  # parameters have one leading axis of length `count`, and uniforms have none
    buffers: dict[FieldPath, Buffer]
    sampled: list[str]  # the names that were not given
    batch: int  # the size of the batch that was given

    def given(self, binder: Binder) -> dict[FieldPath, Array]:
        """The arrays that a user could pass: the layout of a tensor is not one."""
        layouts = {tensor.tensor.layout.path for tensor in binder.tensors}
        return {path: array for path, array in self.arrays.items() if path not in layouts}

    def arguments(self, binder: Binder, rows: list[int]) -> dict[str, Any]:
        """Some rows, as a call takes them, with buffers of their own."""
        flat = {path: x.copy() if path in binder.uniforms else x[rows] for path, x in self.given(binder).items()}
        for path, texture in binder.textures.items():
            flat[path] = Packed(flat[path], Form.of(self.arrays[texture.tensor.layout.path]))
        empty: dict[str, Any] = {name: {} for name in binder.parameters}
        for path, buffer in self.buffers.items():
            element = binder.buffers[path].element
            flat[path] = buffer.data.copy() if element == widened(element) else buffer.elements(element)
        return empty | nest(flat.items())


def gather(
    binder: Binder, args: Any, ranges: Ranges, count: int, rng: np.random.Generator, spare: int, search: Search
) -> Inputs:
    """At most `count` elements of the given batch. If anything is sampled, there are `spare` times as many.

    Where all is given, one of them is the element that `search` suspects.
    """
    given = {} if args is None else binder.unpack(_on_host(args))
    sampler = _Sampler(binder, ranges, rng)
    missing = [] if isinstance(args, tuple | list) else [name for name in binder.parameters if name not in given]
    sampled = [port.field for port in binder.inputs if port.parameter.name in missing]
    roots = {*missing, *(tensor.path[0] for tensor in binder.tensors if tensor.path[0] not in binder.parameters)}
    tensors = [tensor for tensor in binder.tensors if tensor.path[0] in roots - given.keys()]
    drawn = [(part.path, sampler.tensor(part, tensor.type)) for tensor in tensors for part in tensor.parts]
    placeholders = nest([*drawn, *((part.path, sampler.draw(part, 1)[0]) for part in sampled)])
    empty = {name: None if (name,) in binder.buffers else dict[str, Any]() for name in missing}
    bound = binder.bind(empty | placeholders | given)
    for texture in (x for x in binder.textures.values() if ("input", x.path) not in bound.arrays):
        texture.bind(bound, sampler.tensor(texture.texel, texture.type))
    batch = plans.broadcast(binder, "primal", plans.leading_axes(binder, {k: x.shape for k, x in bound.arrays.items()}))

    total = math.prod(batch)
    rows = np.sort(rng.choice(total, min(total, count), replace=False))
    absent = [path for path in binder.uniforms if ("input", path) not in bound.arrays]
    unbound = [path for path in binder.buffers if path not in bound.buffers]
    if total > count and not (missing or absent or unbound) and (suspect := search(bound, batch)) is not None:
        rows = np.unique([suspect, *rows[1:]])
    if sampled and total:
        rows = np.resize(rows, count * spare)
    index = np.unravel_index(rows, batch or (1,)) if total else (rows,) * len(batch)
    arrays = {}
    for (_, path), array in bound.arrays.items():
        part = binder.fields[path]
        picked = array if path in binder.uniforms else np.broadcast_to(array, (batch or (1,)) + part.shape)[index]
        arrays[path] = np.asarray(picked, STORED[part.scalar])
    arrays |= {part.path: sampler.draw(part, len(rows)) for part in sampled}

    arrays |= {path: sampler.draw(binder.uniforms[path], 1)[0] for path in absent}
    absent += unbound
    buffers = {
        path: sampler.buffer(type, path) if path in absent else stage(bound.buffers[path], type, path, False, HOST)
        for path, type in binder.buffers.items()
    }
    names = [*missing, *(path[0] for path in absent), *(tensor.path[0] for tensor in tensors)]
    return Inputs(len(rows), arrays, buffers, list(dict.fromkeys(names)), total)


def _on_host(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _on_host(member) for name, member in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_on_host, value))
    return on_host(value)


def range_names(binder: Binder) -> set[str]:
    paths = [*(port.field.path for port in binder.inputs), *binder.uniforms, *binder.buffers]
    return {name for path in paths for name in dotted_prefixes(path)}


def check_ranges(ranges: Any, known: set[str]) -> None:
    if not isinstance(ranges, Mapping):
        raise ArgumentError(f"`ranges` wants a dict of (low, high) by name, but got {describe(ranges)}")
    for name, bounds in ranges.items():
        if name not in known:
            raise unknown_name(name, sorted(known), "there is a range for no parameter or global", "names")
        try:
            low, high = map(float, bounds)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low <= high < math.inf:
            raise ArgumentError(f"the range of `{name}` wants two numbers (low, high), but got {bounds!r}")


class _Sampler:
    def __init__(self, binder: Binder, ranges: Ranges, rng: np.random.Generator) -> None:
        roots = [
            *((x.type, (x.name,)) for x in binder.parameters.values()),
            *((x.type, x.path) for x in binder.globals),
        ]
        self._ids = {tag: ids for type, path in roots for tag, ids in tag_ids(type, path).items()}
        self._ranges = ranges
        self._rng = rng

    def draw(self, part: Field, count: int) -> Array:
        asked = next((self._ranges[name] for name in dotted_prefixes(part.path) if name in self._ranges), None)
        shape, scalar = (count, *part.shape), part.scalar
        if part.path in self._ids:
            return self._rng.choice(self._ids[part.path], shape).astype(STORED[scalar])
        if scalar.is_float:
            bounds = np.resize([asked] if asked is not None else _FLOAT_RANGES, (count, 2))
            low, high = bounds.T.reshape((2, count) + (1,) * len(part.shape))
            return rounded(self._rng.uniform(low, high, shape), part).astype(STORED[scalar])
        least, most = (0, 1) if scalar is BOOL else (scalar.lowest, scalar.highest)
        first, last = (min(max(int(x), least), most) for x in (_INTEGER_RANGE if asked is None else asked))
        return self._rng.integers(first, last, shape, STORED[scalar], endpoint=True)

    def tensor(self, part: Field, type: TensorType) -> Array:
        shape: Shape = _TENSOR_SHAPE[: _TENSOR_RANK if type.rank is None else type.rank]
        shape = shape[:-3] + _CUBE_SHAPE if isinstance(type, TextureType) and type.is_cube else shape
        return self.draw(part, 2 * math.prod(shape))[::2].reshape(shape + part.shape)

    def buffer(self, type: BufferType, path: FieldPath) -> Buffer:
        buffer = Buffer(np.zeros(_BUFFER_LENGTH * size_of(type.element), np.uint8), _BUFFER_LENGTH)
        for part in fields(type.element, path):
            buffer.column(type.element, part)[...] = self.draw(part, 2 * _BUFFER_LENGTH)[::2]
        return buffer

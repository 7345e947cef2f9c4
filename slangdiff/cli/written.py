"""What `slangdiff run` lets a call change in place. Each is swapped for an array of the shader's own type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from slangdiff.abi.signature import FieldPath
from slangdiff.errors import ArgumentError
from slangdiff.runtime.binding import Arguments, Binder
from slangdiff.runtime.buffers import stage
from slangdiff.runtime.memory import HOST, Array
from slangdiff.runtime.structs import nest
from slangdiff.runtime.tensors import TensorBinder
from slangdiff.runtime.values import STORED, as_array, look_up, split, title


def put(values: dict[str, Any], path: FieldPath, value: Any) -> None:
    owner: Any = look_up(values, path[:-1]) if path[1:] else values
    owner[int(path[-1]) if isinstance(owner, list) and path[-1].isdigit() else path[-1]] = value


def writable_buffers(binder: Binder, values: dict[str, Any]) -> dict[FieldPath, Array]:
    arrays = {}
    for path, type in binder.buffers.items():
        given = look_up(values, path)
        if type.writable and given is not None:
            arrays[path] = stage(given, type, path, False, HOST).elements(type.element)
            put(values, path, arrays[path])
    return arrays


class OwnTensor:
    """A copy of one of the tensors in `values`, which takes its place there."""

    def __init__(self, binder: TensorBinder, bound: Arguments, values: dict[str, Any]) -> None:
        self.binder = binder
        self._values = values
        self._before = {x.path: bound.arrays["input", x.path].astype(STORED[x.scalar]) for x in binder.parts}
        self._after = {path: array.copy() for path, array in self._before.items()}
        self._derivatives: dict[FieldPath, Array] = {}
        put(values, binder.path, self._whole(self._after))
        self.can_pair = bool(binder.diff_path) and any(array.ndim for array in self._before.values())

    def pair(self, given: Any, role: str) -> None:
        """Adds an array for its derivatives, which start as `given`: one number for all of them, or one for each."""
        binder = self.binder
        self._derivatives = {path: np.zeros_like(array) for path, array in self._before.items()}
        scalars = {part.path: part.scalar for part in binder.parts}
        parts = (
            [(path, binder.type, given) for path in binder.differentiable]
            if np.isscalar(given)
            else split(given, binder.type.element, binder.path, role, partial=True)
        )
        for path, type, value in parts:
            array, target = as_array(value, scalars[path], path, type, role), self._derivatives[path]
            if array.shape not in ((), target.shape):
                raise ArgumentError(f"{title(path, role)} wants the shape {target.shape}, but got {array.shape}")
            target[...] = array
        put(self._values, binder.path, (self._whole(self._after), self._whole(self._derivatives)))

    def changes(self) -> Iterator[tuple[FieldPath, Array]]:
        """A derivative may write to it though the function has no store."""
        if self.binder.is_written or any(
            x.tobytes() != self._after[path].tobytes() for path, x in self._before.items()
        ):
            yield from self._after.items()

    def derivatives(self) -> dict[FieldPath, Array]:
        return {path: array for path, array in self._derivatives.items() if array.dtype.kind == "f"}

    def _whole(self, arrays: dict[FieldPath, Array]) -> Any:
        return look_up(nest(arrays.items()), self.binder.path)


def own_tensors(binder: Binder, values: dict[str, Any]) -> list[OwnTensor]:
    bound = binder.bind(values)
    tensors = [x for x in binder.tensors if x.is_written or x.path not in binder.textures]
    return [OwnTensor(x, bound, values) for x in tensors if x.parts and x.path in bound.buffers]

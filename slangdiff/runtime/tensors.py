"""Tensors: whole arrays that the batch shares, and the buffers of their derivatives.

A tensor's arrays are among a call's inputs and tangents, as a uniform's are, but a kernel takes them as buffers.
Given as a pair `(values, derivatives)`, its second array is used in place, as in slangtorch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from slangdiff.abi.kernels import TASKS, Key, Role, Task
from slangdiff.abi.signature import MOST_AXES, BufferType, Export, Field, FieldPath, Tensor, fields, widened
from slangdiff.errors import ArgumentError
from slangdiff.ir import effects
from slangdiff.ir.types import Scalar, dense_strides
from slangdiff.kernel.tensors import tangent_path
from slangdiff.runtime.buffers import Buffer, is_indexable, stage
from slangdiff.runtime.indices import Indices
from slangdiff.runtime.memory import HOST, Array, Memory, Shape, on_host, overlaps_itself
from slangdiff.runtime.structs import nest
from slangdiff.runtime.values import HALF, STORED, title

if TYPE_CHECKING:
    from slangdiff.runtime.binding import Arguments


@functools.lru_cache(maxsize=256)
def layout(shape: Shape) -> Array:
    """See `slangdiff.abi.signature.LAYOUT`."""
    sizes = shape + (1,) * (MOST_AXES - len(shape))
    return np.array([*sizes, *dense_strides(sizes), len(shape)], np.uint32)


class TensorBinder:
    """One tensor of one function."""

    def __init__(self, export: Export, tensor: Tensor) -> None:
        self.tensor = tensor
        self.path, self.type = tensor.path, tensor.type
        self.parts = fields(self.type.element, self.path)
        self.differentiable = [part.path for part in self.parts if tensor.differentiable and part.scalar.is_float]
        self.diff_path = tensor.diff.path if tensor.diff else ()
        done = effects.of_function(export.function)
        self.is_read = not done.reads.isdisjoint(tensor.values.slots)
        self.is_written = not done.writes.isdisjoint(tensor.values.slots)

    def shape(self, shapes: Mapping[Key, Shape]) -> Shape:
        """Without the axes of an element."""
        return _leading(shapes["input", self.parts[0].path], self.parts[0]) if self.parts else ()

    def sliced_axes(self, shape: Shape) -> Shape:
        """Those that the type has no room for, which belong to the batch."""
        return () if self.type.rank is None else shape[: max(len(shape) - self.type.rank, 0)]

    def complete(self, bound: Arguments, values: Any, derivatives: Any, may_slice: bool = False) -> None:
        """Check the arrays that `bound` now has for it, and add the rest."""
        shapes = {_leading(bound.arrays["input", part.path].shape, part) for part in self.parts}
        shape, rank = max(shapes, default=()), self.type.rank
        problem = f"{title(self.path)} has type {self.type}, so it wants"
        if len(shapes) > 1:
            raise ArgumentError(f"{problem} members of one shape, but got {sorted(shapes)}")
        outer = self.sliced_axes(shape) if may_slice else ()
        whole, shape = shape, shape[len(outer) :]
        if len(shape) > MOST_AXES or rank not in (None, len(shape)):
            wanted = f"at most {MOST_AXES}" if rank is None else rank
            besides = " besides those of an element" * any(part.shape for part in self.parts)
            raise ArgumentError(
                f"{problem} {wanted} {'axis' if rank == 1 else 'axes'}{besides}, but got the shape {shape}"
            )
        if not is_indexable(math.prod(whole), self.type.element):
            raise ArgumentError(f"{problem} fewer than 2**31 numbers, but got the shape {whole}")
        for array in (values if self.is_written else None, derivatives):
            if getattr(array, "dtype", None) == np.uint8 and any(x.scalar is not Scalar.U8 for x in self.parts):
                raise ArgumentError(f"{problem} an array that can hold what is written, but got one of uint8")
        bound.arrays["input", self.tensor.layout.path] = layout(shape)
        if outer:
            bound.arrays["index", self.path] = Indices.over(outer, math.prod(shape))
        bound.buffers[self.path] = values
        if derivatives is not None:
            if not self.diff_path:
                raise ArgumentError(f"{problem} one array, but got a pair: it has no derivatives")
            if getattr(derivatives, "shape", None) != getattr(values, "shape", None):
                raise ArgumentError(
                    f"{problem} derivatives with the shape of its values, {np.shape(values)}, "
                    f"but got {np.shape(derivatives)}"
                )
            bound.buffers[self.diff_path] = derivatives

    def is_graded(self, task: Task, bound: Arguments, wrt: frozenset[FieldPath]) -> bool:
        """Whether a call keeps derivatives for it. What is stored in it and read back needs them, asked for or not."""
        if not self.diff_path or not TASKS[task].level or ("input", self.tensor.layout.path) not in bound.arrays:
            return False
        asked = (("tangent", x) in bound.arrays if TASKS[task].is_forward else x in wrt for x in self.differentiable)
        return self.is_written or self.diff_path in bound.buffers or any(asked)

    def gradient_shapes(self, shapes: Mapping[Key, Shape]) -> dict[Key, Shape]:
        """Those of the buffers that a kernel may sum its derivatives for, as flat arrays of scalars."""
        count = math.prod(self.shape(shapes)) * sum(math.prod(part.shape) for part in self.parts)
        return {("buffer", path): (count,) for path in (self.diff_path, tangent_path(self.diff_path))}


class Staging:
    """The buffers of one tensor in one call."""

    def __init__(
        self, binder: TensorBinder, task: Task, bound: Arguments, wrt: frozenset[FieldPath], memory: Memory
    ) -> None:
        self.binder, self.kind, self.bound, self.wrt, self.memory = binder, TASKS[task], bound, wrt, memory
        self.type = BufferType(widened(binder.type.element), True)
        self.is_graded = binder.is_graded(task, bound, wrt)
        self.result_path = tangent_path(binder.diff_path) if self.kind.is_second_order else binder.diff_path
        self.made: dict[FieldPath, Buffer] = {}

    def buffer(self, path: FieldPath, written: bool) -> Buffer | None:
        """None for what is staged as any other buffer is."""
        binder = self.binder
        is_reverse = "gradient" in self.kind.writes
        if path == binder.path:
            # A backward derivative repeats stores only to read them back, so it may as well do that in a copy.
            is_scratch = is_reverse and binder.is_written and bool(binder.diff_path)
            return self._packed("input", written) if not written or is_scratch else None
        if path == binder.diff_path and path in self.bound.buffers:
            if self.kind.is_forward and any(("tangent", part.path) in self.bound.arrays for part in binder.parts):
                raise ArgumentError(f"{title(binder.path)} has two tangents: one in its pair, and one in `tangents`")
            given = self.bound.buffers[path]
            # Autograd expands the cotangent of a sum. Nothing is lost if stores take it from a copy.
            is_cotangent = is_reverse and binder.is_written and not binder.is_read
            is_copied = self.kind.is_second_order or (
                is_cotangent and hasattr(given, "flags") and overlaps_itself(given)
            )
            type = BufferType(binder.type.element, True) if getattr(given, "dtype", None) == HALF else self.type
            staged = stage(given, type, path, written and not is_copied, self.memory)
            found = staged.copy(self.memory) if is_copied else staged
        elif path == tangent_path(binder.path) and self.kind.is_forward:
            found = self._packed("second_tangent", written)
        elif path == tangent_path(binder.path) or (
            path == binder.diff_path and self.kind.is_forward and self.is_graded
        ):
            found = self._packed("tangent", written)
        else:
            found = self._zeros(self.is_graded)
        self.made[path] = found
        return found

    def receive(self, path: FieldPath, partials: Array) -> None:
        """Adds up the kernel's partial sums for the buffer at `path`."""
        buffer, memory = self.made[path], self.memory
        is_given = path in self.bound.buffers
        out = self.bound.out.get(("gradient", self.binder.path)) if path == self.result_path and not is_given else None
        if out is not None and memory.can_hold(out, partials.dtype):  # it saves a pass over a large array
            buffer = self.made[path] = stage(out, self.type, path, False, memory)
        if isinstance(buffer.data, np.ndarray):
            HOST.total(on_host(partials), buffer.data.view(partials.dtype), adds=is_given)
        else:
            memory.total(partials, buffer.data, adds=is_given)

    def gradients(self) -> Iterable[tuple[Key, Array]]:
        binder = self.binder
        for part in (x for x in binder.parts if x.path in self.wrt and ("input", x.path) in self.bound.arrays):
            if self.result_path not in self.made:
                self.buffer(self.result_path, written=False)
            shape, buffer = self.bound.arrays["input", part.path].shape, self.made[self.result_path]
            column = buffer.column(self.type.element, part) if isinstance(buffer.data, np.ndarray) else buffer.data
            yield ("gradient", part.path), self.memory.dense(column, column.shape, column.dtype).reshape(shape)

    def _zeros(self, is_full: bool) -> Buffer:
        return self._packed("cotangent", False) if is_full else Buffer(np.zeros(0, np.uint8), 0)

    def _packed(self, role: Role, as_copy: bool) -> Buffer:
        """The arrays of that role, with zeros for those that are left out."""
        memory, arrays = self.memory, dict[FieldPath, Array]()
        for part in self.binder.parts:
            shape, dtype = self.bound.arrays["input", part.path].shape, STORED[part.scalar]
            given = self.bound.arrays.get((role, part.path))
            make = memory.copy if as_copy else memory.dense
            arrays[part.path] = memory.zeros(shape, dtype) if given is None else make(given, shape, dtype)
        value = nest((("", *path[len(self.binder.path) :]), array) for path, array in arrays.items()).get("", {})
        return stage(value, self.type, self.binder.path, False, memory)


def _leading(shape: Shape, part: Field) -> Shape:
    if len(shape) == 1 and shape != part.shape:  # a buffer may be flat
        return (shape[0] // math.prod(part.shape),)
    return shape[: len(shape) - len(part.shape)]

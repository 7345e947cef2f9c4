"""A function, or one of its derivatives, as a framework wants it: a flat list of arrays in, and another out.

An operation under `vmap` has more leading axes on every operand, each of the mapped length or of length 1. Where it
can, it adds them to the kernel's batch, and otherwise it launches once for each index.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from slangdiff.abi import kernels
from slangdiff.abi.kernels import Key
from slangdiff.abi.signature import FieldPath
from slangdiff.errors import ArgumentError, Error
from slangdiff.levels import Level
from slangdiff.markers import Grid
from slangdiff.runtime.binding import Arguments, Binder
from slangdiff.runtime.indices import batch_of
from slangdiff.runtime.memory import Array, Description, DType, Shape, memory_of
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.structs import nest
from slangdiff.runtime.textures import Form, Join, Packed, Sampler, has_levels, numbered
from slangdiff.runtime.values import STORED, as_array, rounded, shown, title

Task = Literal["primal", "fwd", "bwd", "hvp", "curvature"]  # the last is "fwd" with second tangents
Grids = tuple[tuple[FieldPath, Shape], ...]

_GIVES: dict[Task, kernels.Role] = {
    "primal": "output",
    "fwd": "output_tangent",
    "bwd": "gradient",
    "hvp": "gradient",
    "curvature": "output_tangent",
}
_MOST_DESCRIBED = 256


def leaves(binder: Binder, values: Mapping[str, Any]) -> dict[FieldPath, Any]:
    """All that is in `values` and is not a struct, but for the globals that the function never reads."""
    found = {}

    def note(path: FieldPath, leaf: Any, is_derivative: bool) -> None:
        if is_derivative:
            raise ArgumentError(f"{title(path)} wants one array, since the framework keeps its derivatives")
        if texture := binder.textures.get(path):
            leaf, sampler = texture.parted(leaf)
            found.update({texture.tensor.layout.path: sampler} if sampler else {})
        if path[0] in binder.form:
            found[path] = numbered(leaf) if isinstance(leaf, Sampler) else leaf

    binder.walk(values, note)
    return found


def with_packed_textures(
    binder: Binder, found: Mapping[FieldPath, Any], convert: Callable[[FieldPath, Any], Any], join: Join
) -> Mapping[FieldPath, Any]:
    """The framework joins the levels of a chain, and so parts their gradient too. Its form is one more operand."""
    for path, texture in binder.textures.items():
        leaf, sampler = found.get(path), found.get(texture.tensor.layout.path, ())
        if leaf is not None and (sampler or has_levels(leaf)):
            given = [convert(path, level) for level in leaf] if has_levels(leaf) else convert(path, leaf)
            packed = texture.packed(given, tuple(sampler), join)
            found = {**found, path: packed.texels, texture.tensor.layout.path: packed.form.words}
    return found


def as_operand(binder: Binder, path: FieldPath, value: Any) -> Any:
    """What is not the framework's own, as an array of numbers if it is one. A field gets the shader's dtype."""
    if isinstance(value, Grid):
        return value
    part = binder.fields.get(path)
    if part and path not in binder.tensor_fields:
        return rounded(as_array(value, part.scalar, path, part.scalar), part).astype(STORED[part.scalar], copy=False)
    try:
        array = (
            np.frombuffer(value, np.uint8) if isinstance(value, bytes | bytearray | memoryview) else np.asarray(value)
        )
    except ValueError:  # binding will say what is wrong
        return value
    return array.astype(array.dtype.newbyteorder("="), copy=False) if array.dtype.kind in "biuf" else value


@dataclass(eq=False)
class Site:
    """What the operations that stem from a call have in common. One with no constants serves any number of calls."""

    runner: Runner
    constants: Mapping[FieldPath, Any] = field(default_factory=dict)  # the arguments that the framework does not see
    name: str = ""  # if a framework needs one
    # If the call was given writable buffers: what they held before it, and which of them it wrote.
    before: Arguments = field(default_factory=Arguments)
    _operations: dict[object, Operation] = field(default_factory=dict)

    def operation(
        self, task: Task, operands: tuple[Key, ...], results: tuple[FieldPath, ...], depth: int, grids: Grids
    ) -> Operation:
        key = task, operands, results, depth, grids
        operation = self._operations.get(key) or Operation(self, *key)
        return operation if self.constants else self._operations.setdefault(key, operation)  # no cycle holds arrays

    def primal(self, inputs: Sequence[FieldPath], grids: Grids) -> Operation:
        operands: tuple[Key, ...] = tuple([("input", path) for path in inputs])
        return self.operation("primal", operands, self.runner.binder.output_paths, 0, grids)


def batch_axes(binder: Binder, arrays: Iterable[tuple[FieldPath, Shape]]) -> list[Shape]:
    """Those of each field, or by which a tensor is sliced."""
    tensors = {part.path: x for x in binder.tensors for part in x.parts if x.path not in binder.textures}
    return [
        tensors[path].sliced_axes(shape[: len(shape) - len(binder.fields[path].shape)])
        if path in tensors
        else binder.leading_axes(path, shape)
        for path, shape in arrays
        if path in binder.fields
    ]


def shaped_grids(binder: Binder, grids: Mapping[FieldPath, Grid], arrays: Iterable[tuple[FieldPath, Any]]) -> Grids:
    """The shape of a `call_id` is settled once, for the call and for all its derivatives."""
    if any(grid.shape is None for grid in grids.values()):
        shapes = batch_axes(binder, ((path, tuple(map(int, getattr(x, "shape", ())))) for path, x in arrays))
        batch = batch_of([*shapes, *(grid.shape for grid in grids.values() if grid.shape)])
    return tuple([(path, batch if grid.shape is None else grid.shape) for path, grid in grids.items()])


@dataclass(eq=False)
class Operation:
    site: Site
    task: Task
    operands: tuple[Key, ...]
    results: tuple[FieldPath, ...]  # outputs or their tangents, or the inputs whose gradients are wanted
    depth: int  # how many leading axes are mapped
    grids: Grids  # the arguments that are grids
    _described: dict[object, list[Description]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{self.site.runner.export.name}.{self.task}"

    @cached_property
    def runner(self) -> Runner:
        """The one that has derivatives for the globals which this is about."""
        varied = [*self._wrt, *(path for role, path in self.operands if role not in ("input", "cotangent"))]
        return self.site.runner.opened(self.site.runner.binder.globals_among(".".join(path) for path in varied))

    def mapped(self) -> Operation:
        return self.site.operation(self.task, self.operands, self.results, self.depth + 1, self.grids)

    def too_deep(self) -> Error:
        return Error(
            f"`{self.site.runner.export.name}` has first and second derivatives: "
            "for more, nest `fwd_diff` and `bwd_diff` in the shader"
        )

    def shapes(self, given: Sequence[Shape], broadcast: Callable[..., Shape]) -> list[Shape]:
        """Those of the results, from those of the operands. Lengths are only moved about, so they may be symbols."""
        binder = self.runner.binder
        inner = {key: x[self.depth :] for key, x in zip(self.operands, given, strict=True)}
        outer = broadcast(*(shape[: self.depth] for shape in given))
        if self._wrt:
            return [outer + inner["input", path] for path in self.results]
        leading = batch_axes(binder, ((path, shape) for (_, path), shape in inner.items()))
        kept = batch_axes(binder, ((path, getattr(x, "shape", ())) for path, x in self.site.constants.items()))
        batch = broadcast(*leading, *kept, *(shape for _, shape in self.grids))
        return [outer + batch + binder.fields[path].shape for path in self.results]

    def describe(self, arrays: Sequence[Array]) -> list[Description]:
        """The results, from the shapes and types of `arrays`. This compiles, so any fault is raised here."""
        given = tuple([Description(tuple(array.shape), array.dtype) for array in arrays])
        described = self._described.get(given)
        if described is None:
            if len(self._described) >= _MOST_DESCRIBED:
                self._described.clear()
            described = self._described[given] = self._describe(given)
        return described

    def _describe(self, arrays: Sequence[Description]) -> list[Description]:
        runner, bound = self.runner, self._bind_slice(arrays)
        plan = runner.plan(self._kernel_task, bound, self._wrt)
        if written := [path for path in bound.buffers if plan.buffers.get(path)]:
            raise Error(
                f"`{runner.export.name}` or its derivative writes to {title(written[0])}, which cannot be done under "
                "`vmap`, while tracing or in JAX: return the values, or call it with NumPy arrays"
            )
        if self.depth and (fused := self._fused_shapes(arrays)):
            described = [Description(shape, x.dtype) for x, (_, shape) in zip(arrays, fused, strict=True)]
            runner.plan(self._kernel_task, self._bind(described), self._wrt)
        given = {("gradient", path): bound.arrays["input", path] for path in self._wrt} | plan.results
        outer, role = self._outer(arrays), _GIVES[self.task]
        return [Description(outer + given[role, path].shape, self._dtype(path)) for path in self.results]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        if not self.depth:
            return self._launch(arrays)
        described, outer = self.describe(arrays), self._outer(arrays)
        if shapes := self._fused_shapes(arrays):
            fused = [_broadcast(x, wide).reshape(shape) for x, (wide, shape) in zip(arrays, shapes, strict=True)]
            return [array.reshape(x.shape) for array, x in zip(self._launch(fused), described, strict=True)]
        memory = memory_of(arrays)
        results = [memory.empty(x.shape, x.dtype) for x in described]
        spread = [_broadcast(array, outer + array.shape[self.depth :]) for array in arrays]
        for index in np.ndindex(outer):
            for result, part in zip(results, self._launch([array[*index, ...] for array in spread]), strict=True):
                memory.assign(result[*index, ...], part)
        return results

    @property
    def _kernel_task(self) -> kernels.Task:
        return "fwd" if self.task == "curvature" else self.task

    @cached_property
    def _wrt(self) -> frozenset[FieldPath]:
        return frozenset(self.results if _GIVES[self.task] == "gradient" else ())

    def _outer(self, arrays: Sequence[Array]) -> Shape:
        return np.broadcast_shapes(*(array.shape[: self.depth] for array in arrays))

    def _dtype(self, path: FieldPath) -> DType:
        part = self.runner.binder.fields[path]
        return STORED[part.scalar] if self._wrt else shown(part)

    def _bind(self, arrays: Sequence[Array]) -> Arguments:
        site, given = self.site, dict(zip(self.operands, arrays, strict=True))
        inputs = {path: array for (role, path), array in given.items() if role == "input"}
        values = {**site.constants, **inputs, **{path: Grid(shape) for path, shape in self.grids}}
        for path, texture in self.runner.binder.textures.items():
            if (form := values.pop(texture.tensor.layout.path, None)) is not None:
                values[path] = Packed(values[path], Form.of(form))
        bound = self.runner.binder.bind(nest(values.items()))
        if self.task != "primal":
            bound.arrays |= {key: array for key, array in given.items() if key[0] != "input"} | site.before.arrays
            bound.snapshots, bound.overwritten = site.before.snapshots, site.before.overwritten
        return bound

    def _bind_slice(self, arrays: Sequence[Array]) -> Arguments:
        """Binds descriptions of `arrays` at one index of the mapped axes."""
        return self._bind([Description(array.shape[self.depth :], array.dtype) for array in arrays])

    def _launch(self, arrays: Sequence[Array]) -> list[Array]:
        runner, task, bound = self.runner, self._kernel_task, self._bind(arrays)
        may_write = any(runner.binder.is_writable(path) for path in self.site.constants)
        if may_write and task == "primal" and runner.export.level > Level.NONE:
            before = self.site.before = runner.snapshot(bound)
            before.arrays = {key: array for key, array in before.arrays.items() if key not in self.operands}
            before.snapshots = {x: y for x, y in before.snapshots.items() if runner.binder.is_writable(x)}
        written = runner.run(task, bound, self._wrt).arrays
        return [written[_GIVES[self.task], path].astype(self._dtype(path), copy=False) for path in self.results]

    def _fused_shapes(self, arrays: Sequence[Array]) -> list[tuple[Shape, Shape]] | None:
        """What to broadcast and then reshape each array to, to make the mapped axes the first of the batch.

        None if that is impossible or wasteful.
        """
        runner, depth, wrt, outer = self.runner, self.depth, self._wrt, self._outer(arrays)
        batched = {
            port.field.path: port.field for port in runner.export.ports if port.field.path not in runner.binder.uniforms
        }
        batch = runner.plan(self._kernel_task, self._bind_slice(arrays), wrt).batch
        fused = []
        for (role, path), array in zip(self.operands, arrays, strict=True):
            mapped, inner = array.shape[:depth], array.shape[depth:]
            if role == "input" and path in wrt:  # each index has its own gradient, where a shared one would be a sum
                mapped = outer
            elif math.prod(mapped) == 1:
                fused.append((array.shape, inner))
                continue
            if path not in batched:
                return None
            lead = inner[: len(inner) - len(batched[path].shape)]
            if batched[path].axes and math.prod(lead) != math.prod(batch):  # a large argument, copied for each element
                return None
            fused.append((mapped + inner, mapped + (1,) * (len(batch) - len(lead)) + inner))
        return fused


def _broadcast(array: Array, shape: Shape) -> Array:
    return np.broadcast_to(array, shape) if isinstance(array, np.ndarray) else array.broadcast_to(shape)

"""A function, or one of its derivatives, as a framework wants it: a flat list of arrays in, and another out.

An operation under `vmap` has more leading axes on every operand, each of the mapped length or of length 1. Where it
can, it adds them to the kernel's batch, and otherwise it launches once for each index.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import FieldPath, within
from slangdiff.errors import ArgumentError, Error
from slangdiff.ir.types import BOOL
from slangdiff.levels import Level
from slangdiff.runtime.binding import Arguments, Binder, look_up
from slangdiff.runtime.memory import Array, Description, DType, Shape
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.tensors import unpair
from slangdiff.runtime.values import STORED, elements, members, nest, title

Task = Literal["primal", "fwd", "bwd", "hvp"]

_GIVES: dict[Task, Role] = {"primal": "output", "fwd": "output_tangent", "bwd": "gradient", "hvp": "gradient"}


def leaves(binder: Binder, values: Mapping[str, Any]) -> Iterator[tuple[FieldPath, Any]]:
    """All that is in `values` and is not a dict, a list of dicts or a list of buffers."""
    for tensor in binder.tensors:
        given = look_up(values, tensor.path)
        if unpair(given)[0] is not given:
            raise ArgumentError(f"{title(tensor.path)} wants one array, since the framework keeps its derivatives")
    return _leaves(binder, values, ())


def _leaves(binder: Binder, values: Mapping[str, Any], prefix: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    for name, value in values.items():
        if (*prefix, name) in binder.lists:
            inner = elements(value)
        else:
            inner = members(value) if isinstance(value, Mapping | list | tuple) else None
        if inner:
            yield from _leaves(binder, inner, (*prefix, name))
        elif value is not None:
            yield (*prefix, name), value


def is_writable(binder: Binder, path: FieldPath) -> bool:
    """Whether it is part of something that the function may change in place."""
    wholes = [buffer for buffer, type in binder.buffers.items() if type.writable]
    wholes += [tensor.path for tensor in binder.tensors if tensor.is_written]
    return any(within(path, whole) for whole in wholes)


@dataclass(eq=False)
class Site:
    """What the operations that stem from one call have in common."""

    runner: Runner
    constants: Mapping[FieldPath, Any] = field(default_factory=dict)  # the arguments that the framework does not see
    # If the call was given writable buffers: what they held before it, and which of them it wrote.
    before: Arguments = field(default_factory=Arguments)


@dataclass(frozen=True)
class Operation:
    site: Site
    task: Task
    operands: tuple[Key, ...]  # inputs, tangents and cotangents
    results: tuple[FieldPath, ...]  # outputs or their tangents, or the inputs whose gradients are wanted
    depth: int = 0  # how many leading axes are mapped

    def __repr__(self) -> str:
        return f"{self.site.runner.export.name}.{self.task}"

    @classmethod
    def primal(cls, site: Site, inputs: Sequence[FieldPath]) -> Operation:
        outputs = tuple(port.field.path for port in site.runner.binder.outputs)
        return cls(site, "primal", tuple(("input", path) for path in inputs), outputs)

    def mapped(self) -> Operation:
        return replace(self, depth=self.depth + 1)

    def describe(self, arrays: Sequence[Any]) -> list[tuple[Shape, DType]]:
        """The shapes and types of the results, from those of `arrays`. This compiles, so any fault is raised here."""
        runner, bound = self.site.runner, self._bind_slice(arrays)
        plan = runner.plan(self.task, bound, self._wrt)
        if written := [path for path in bound.buffers if plan.buffers.get(path)]:
            raise Error(
                f"`{runner.export.name}` or its derivative writes to {title(written[0])}, which cannot be done under "
                "`vmap` or in JAX: return the values, or call it with NumPy arrays"
            )
        if self.depth and (fused := self._fused_shapes(arrays)):
            described = [Description(shape, np.dtype(x.dtype)) for x, (_, shape) in zip(arrays, fused, strict=True)]
            runner.plan(self.task, self._bind(described), self._wrt)
        given = {("gradient", path): bound.arrays["input", path] for path in self._wrt} | plan.results
        outer, role = self._outer(arrays), _GIVES[self.task]
        return [(outer + given[role, path].shape, self._dtype(path)) for path in self.results]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        if not self.depth:
            return self._launch(arrays)
        described, outer = self.describe(arrays), self._outer(arrays)
        if shapes := self._fused_shapes(arrays):
            fused = [np.broadcast_to(x, wide).reshape(shape) for x, (wide, shape) in zip(arrays, shapes, strict=True)]
            return [array.reshape(shape) for array, (shape, _) in zip(self._launch(fused), described, strict=True)]
        results = [np.empty(shape, dtype) for shape, dtype in described]
        spread = [np.broadcast_to(array, outer + array.shape[self.depth :]) for array in arrays]
        for index in np.ndindex(outer):
            for result, part in zip(results, self._launch([array[*index, ...] for array in spread]), strict=True):
                result[index] = part
        return results

    @property
    def _wrt(self) -> frozenset[FieldPath]:
        return frozenset(self.results if _GIVES[self.task] == "gradient" else ())

    def _outer(self, arrays: Sequence[Array]) -> Shape:
        return np.broadcast_shapes(*(array.shape[: self.depth] for array in arrays))

    def _dtype(self, path: FieldPath) -> DType:
        scalar = self.site.runner.binder.fields[path].scalar
        return np.dtype(bool) if scalar is BOOL else STORED[scalar]

    def _bind(self, arrays: Sequence[Array]) -> Arguments:
        site, given = self.site, dict(zip(self.operands, arrays, strict=True))
        inputs = {path: array for (role, path), array in given.items() if role == "input"}
        bound = site.runner.binder.bind(nest({**site.constants, **inputs}.items()))
        bound.arrays |= {key: array for key, array in given.items() if key[0] != "input"}
        if self.task != "primal":
            bound.arrays |= site.before.arrays
            bound.snapshots, bound.overwritten = site.before.snapshots, site.before.overwritten
        return bound

    def _bind_slice(self, arrays: Sequence[Array]) -> Arguments:
        """Binds descriptions of `arrays` at one index of the mapped axes."""
        return self._bind([Description(tuple(array.shape[self.depth :]), np.dtype(array.dtype)) for array in arrays])

    def _launch(self, arrays: Sequence[Array]) -> list[Array]:
        runner, bound = self.site.runner, self._bind(arrays)
        may_write = any(is_writable(runner.binder, path) for path in bound.buffers)
        if may_write and self.task == "primal" and runner.export.level > Level.NONE:
            before = self.site.before = runner.snapshot(bound)
            before.arrays = {key: array for key, array in before.arrays.items() if key not in self.operands}
        written = runner.run(self.task, bound, self._wrt).arrays
        return [written[_GIVES[self.task], path].astype(self._dtype(path), copy=False) for path in self.results]

    def _fused_shapes(self, arrays: Sequence[Array]) -> list[tuple[Shape, Shape]] | None:
        """What to broadcast and then reshape each array to, to make the mapped axes the first of the batch.

        None if that is impossible or wasteful.
        """
        runner, depth, wrt, outer = self.site.runner, self.depth, self._wrt, self._outer(arrays)
        batched = {port.field.path: port.field for port in runner.export.ports}
        batch = runner.plan(self.task, self._bind_slice(arrays), wrt).batch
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

"""All that follows from the shapes of a call's arguments: its batch, its kernel, and how to divide the work."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from slangdiff.abi.kernels import TASKS, Argument, CompiledKernel, Kernel, Key, Request, Task
from slangdiff.abi.signature import FieldPath
from slangdiff.errors import ArgumentError, DeviceError
from slangdiff.ir.types import I32, ceiling, round_up
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.device import Device, GroupShape
from slangdiff.runtime.division import divide, groups_in_launch
from slangdiff.runtime.memory import Array, Description, DType, Shape
from slangdiff.runtime.values import STORED, title

_GIVEN = ("input", "index")  # these make the batch
_RESULTS = ("output", "output_tangent", "gradient")
_MOST_AXES = 32  # of a batch; NumPy broadcasts no more
_MOST_SCALARS = I32.highest - (1 << 24)  # kernels index with `int`, and the last group runs past the end


@dataclass(frozen=True, slots=True)
class Step:
    """How a call comes by one of the kernel's arguments."""

    source: Literal["read", "index", "written", "summed", "number", "buffer", "length", "status", "table", "scratch"]
    key: Key
    dtype: DType
    shape: Shape = ()  # as the kernel has it
    final: Shape | None = None  # of a result
    number: int | range = 0
    contents: Array | None = None  # of a table


@dataclass(frozen=True)
class LaunchPlan:
    kernel: CompiledKernel
    batch: Shape
    groups: int
    steps: list[Step]
    buffers: Mapping[FieldPath, bool]  # those that the kernel uses, and whether it writes each
    pieces: int  # if more than 1, the batch is too large for one launch
    overflows: bool  # and too large for a kernel to index

    @property
    def results(self) -> dict[Key, Description]:
        """All but the gradients of tensors, which have the shapes of their values."""
        steps = [step for step in self.steps if step.key[0] != "buffer"]
        return {step.key: Description(step.final, step.dtype) for step in steps if step.final is not None}


def leading_axes(binder: Binder, shapes: Mapping[Key, Shape]) -> dict[Key, Shape]:
    """The leading axes of each array."""
    return {key: shape if key[0] == "index" else binder.leading_axes(key[1], shape) for key, shape in shapes.items()}


def broadcast(binder: Binder, task: Task, batch_shapes: Mapping[Key, Shape]) -> Shape:
    """The shape of the batch. A derivative that is summed into gradients must fit it, and cannot enlarge it."""
    batch: Shape = ()
    for (role, path), lead in sorted(batch_shapes.items(), key=lambda item: item[0][0] not in _GIVEN):
        if lead and (TASKS[task].is_dispatch or (path in binder.uniforms and role == "input")):
            shape = binder.fields[path].shape
            raise ArgumentError(f"{title(path)} is uniform, so it wants shape {shape}, but got {lead + shape}")
        if len(lead) > _MOST_AXES:
            raise ArgumentError(f"{title(path, role)} has {len(lead)} batch axes: reshape it to at most {_MOST_AXES}")
        joint = _joint(batch, lead)
        if role not in _GIVEN and (joint is None or (joint != batch and not TASKS[task].is_forward)):
            shape = binder.fields[path].shape
            raise ArgumentError(
                f"{title(path, role)} wants a shape that broadcasts to {batch + shape}, but got {lead + shape}"
            )
        if joint is None:
            other = next(key for key in batch_shapes if _joint(batch_shapes[key], lead) is None)
            raise ArgumentError(
                f"{title(path)} has the batch shape {lead}, which does not broadcast with "
                f"the batch shape {batch_shapes[other]} of {title(other[1])}"
            )
        batch = joint
    return batch


def _joint(first: Shape, second: Shape) -> Shape | None:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        return None


def make_request(
    binder: Binder, task: Task, batch_shapes: Mapping[Key, Shape], count: int, wrt: frozenset[FieldPath]
) -> Request:
    def may_vary(key: Key) -> bool:
        return key[0] == "index" or key[1] in binder.varied or key[1] not in binder.uniforms

    def is_shared(key: Key) -> bool:
        # With one element either way is right. This one needs no sums, and its kernel serves full batches as well.
        if count == 1 and not TASKS[task].is_dispatch and key[0] != "index":
            return bool(binder.fields[key[1]].axes)
        return math.prod(batch_shapes[key]) == 1

    return Request(
        task,
        tangents=frozenset(path for role, path in batch_shapes if role == "tangent"),
        cotangents=frozenset(path for role, path in batch_shapes if role == "cotangent"),
        wrt=wrt,
        shared=frozenset(key for key in batch_shapes if may_vary(key) and is_shared(key)),
        second_tangents=frozenset(path for role, path in batch_shapes if role == "second_tangent"),
    )


def fit_kernel(
    build: Callable[[Request], Kernel], request: Request, device: Device, shapes: list[GroupShape]
) -> Kernel:
    """The kernel for the first of `shapes` whose groups fit on the device's stack and, roughly, in its registers."""
    needed = 0
    for schedule, size in shapes:
        if device.stack_bytes and needed * size > device.stack_bytes and size > 1:
            continue
        kernel = build(replace(request, schedule=schedule, group_size=size))
        if kernel.group_shape:
            _check_group(kernel, device)
        needed = kernel.private_bytes
        if kernel.spills_registers and schedule == "lanes" and size > device.register_lanes:
            continue
        if device.stack_bytes is None or needed * kernel.group_size <= device.stack_bytes:
            return kernel
    threads = kernel.group_size if kernel.group_shape else 1
    in_group = f", or {needed * threads:,} for its group of {threads:,}" if threads > 1 else ""
    raise DeviceError(
        f"`{kernel.name}` needs {needed:,} bytes of arrays for each thread{in_group}, but {device.name} has room for "
        f"{device.stack_bytes:,}: make the arrays{' or the group' * (threads > 1)} smaller, keep the arrays in a "
        "buffer, or raise `ulimit -s`"
    )


def _check_group(kernel: Kernel, device: Device) -> None:
    for needed, most, what in (
        (kernel.group_size, device.most_threads, "threads"),
        (kernel.group_bytes, device.most_group_bytes, "bytes of `groupshared` memory"),
    ):
        if most is not None and needed > most:
            raise DeviceError(f"`{kernel.name}` needs {needed:,} {what} in a group, but {device.name} has {most:,}")


def make_plan(
    kernel: CompiledKernel, device: Device, batch: Shape, sizes: Shape, shapes: Mapping[Key, Shape]
) -> LaunchPlan:
    """For a dispatch, `batch` is the threads along z, y and x. `sizes` are those of the kernel's own axes.

    `shapes` has those of the arrays that are read, and the scalars in the gradient of each tensor.
    """
    if kernel.group_shape:
        batch = tuple(round_up(threads, size) for threads, size in zip(batch, kernel.group_shape[::-1], strict=True))
        sizes = (math.prod(batch),)
    finals = {x: _final_shape(x, batch, shapes) for x in kernel.arguments if x.copies or x.role in _RESULTS}
    pitches = {x: math.prod(shape) + x.padding for x, shape in finals.items() if x.copies}
    division = divide(kernel, device, sizes, {x: x.rows * pitch * x.scalar.size for x, pitch in pitches.items()})
    *_, height, width = (1, 1, *batch)
    numbers = {"width": width, "height": height, "count": sizes[kernel.tiling.across if kernel.tiling else 0]}
    numbers |= {"rounds": division.rounds, "tile": division.tile, "span": division.span}
    at_once = groups_in_launch(kernel, device, division)

    def step(argument: Argument) -> Step:
        role, key, dtype = argument.role, (argument.role, argument.path), STORED[argument.scalar]
        if argument.copies or (role == "gradient" and not division.groups):
            rows = division.copies(argument.copies or "one") * argument.rows
            return Step(
                "summed",
                key,
                dtype,
                (rows or 1, pitches.get(argument) or math.prod(finals[argument])),
                finals[argument],
            )
        if role in _RESULTS:
            return Step("written", key, dtype, finals[argument], finals[argument])
        if role in ("index", "buffer", "length", "status"):
            return Step(role, key, dtype, argument.shape)
        if role == "table":
            return Step(role, key, dtype, contents=np.array(kernel.tables[argument], dtype).reshape(argument.shape))
        if role == "scratch":
            return Step(role, key, dtype, (at_once, *argument.shape))
        if role == "first_group":
            return Step("number", key, dtype, number=range(0, division.groups, at_once))
        if argument.is_array:
            return Step("read", key, dtype, shapes[key])
        return Step("number", key, dtype, number=sizes[int(argument.path[0])] if role == "size" else numbers[role])

    steps = list(map(step, kernel.arguments))
    growing = [y for x, y in zip(kernel.arguments, steps, strict=True) if x.is_array and (x.axes or not x.shared)]
    indexed = [math.prod(shape) for (role, _), shape in shapes.items() if role == "index"]
    scalars = max([numbers["count"], *indexed, *(math.prod(x.shape) for x in growing)])
    size = max((math.prod(x.shape) * x.dtype.itemsize for x in growing), default=0)
    pieces = max(ceiling(scalars, _MOST_SCALARS), ceiling(size, device.most_buffer_bytes), division.pieces)
    buffers = {x.path: x in kernel.written for x in kernel.arguments if x.role == "buffer"}
    return LaunchPlan(kernel, batch, division.groups, steps, buffers, pieces, scalars > _MOST_SCALARS)


def _final_shape(argument: Argument, batch: Shape, shapes: Mapping[Key, Shape]) -> Shape:
    if argument.role in ("gradient", "buffer"):
        return shapes["input" if argument.role == "gradient" else "buffer", argument.path]
    return argument.shape if argument.copies else batch + argument.shape

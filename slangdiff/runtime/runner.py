"""Runs one function on bound arguments: finds a plan, launches its kernel and collects the results."""

from __future__ import annotations

import itertools
import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from slangdiff.abi.kernels import REPORT, TASKS, CompiledKernel, Key, Request, Task
from slangdiff.abi.signature import MOST_AXES, Export, FieldPath, within
from slangdiff.compilation import Compilation
from slangdiff.errors import ArgumentError, CompileError, DeviceError, Error
from slangdiff.ir import effects
from slangdiff.ir.nodes import Trap
from slangdiff.levels import Level
from slangdiff.runtime import plans
from slangdiff.runtime.binding import Arguments, Binder
from slangdiff.runtime.buffers import Buffer, stage
from slangdiff.runtime.cache import cached
from slangdiff.runtime.device import Device, Launcher
from slangdiff.runtime.division import tile
from slangdiff.runtime.memory import HOST, Array, Description, DeviceMemory, Memory, Shape, memory_of
from slangdiff.runtime.pieces import run_in_pieces
from slangdiff.runtime.plans import LaunchPlan
from slangdiff.runtime.selection import Settings
from slangdiff.runtime.tensors import Staging
from slangdiff.runtime.values import STORED, both_written, check_apart, title

_MOST_PLANS = 256
_TINY_DISPATCH = 64
_LARGE_BATCH = 4096  # elements, that repay a kernel for the shapes of their tensors
_MOST_LAYOUTS = 4

_Layout = tuple[FieldPath, tuple[int, ...]]


@dataclass
class Results:
    """What a kernel wrote. An output has the shape of the batch, and a gradient that of its input."""

    arrays: dict[Key, Array]
    batch: Shape
    memory: Memory


class Runner:
    def __init__(self, compilation: Compilation, export: Export, settings: Settings, dispatched: bool = False) -> None:
        self.compilation = compilation
        self.export = export
        self.settings = settings
        self.binder = Binder(export, compilation.global_names, dispatched, partial(compilation.unread, export))
        self._opened: dict[frozenset[str], Runner] = {}
        self._plans: dict[object, LaunchPlan] = {}
        self._kernels: dict[tuple[Device, Request, bool], CompiledKernel] = {}
        self._relied_on: set[frozenset[_Layout]] = set()
        self._launchers: dict[CompiledKernel, Launcher] = {}

    def requiring(self, level: Level, method: str) -> Runner:
        """This, if its function can be differentiated that far."""
        export = self.export
        if export.level < level:
            if export.losses:
                raise CompileError(export.losses)
            raise Error(
                f"`{export.name}` ({export.function.span}) is {export.level.shortfall}, "
                f"so it has no `{method}`: mark it [Differentiable]"
            )
        return self

    def opened(self, names: frozenset[str]) -> Runner:
        """The runner that has derivatives for these uniforms and buffers too."""
        if names and names not in self._opened:
            self._opened[names] = Runner(self.compilation, self.compilation.opened(self.export, names), self.settings)
        return self._opened.get(names, self)

    def place(self, bound: Arguments) -> tuple[Device, Memory]:
        """A call runs where its arrays are, if any is on a device."""
        memory = memory_of([*bound.arrays.values(), *bound.buffers.values(), *bound.out.values()])
        return self.settings.device if memory is HOST else cast(DeviceMemory, memory).device, memory

    def run(self, task: Task, bound: Arguments, wrt: frozenset[FieldPath] = frozenset(), grid: Shape = ()) -> Results:
        device, memory = self.place(bound)
        plan = self._plan(task, bound, wrt, grid, device)
        if plan.pieces > 1 and memory is HOST and not grid and math.prod(plan.batch) > 1:
            shapes = plans.leading_axes(self.binder, {key: array.shape for key, array in bound.arrays.items()})
            return Results(
                run_in_pieces(lambda x: self.run(task, x, wrt).arrays, bound, plan, shapes), plan.batch, HOST
            )
        if plan.overflows:
            raise ArgumentError(f"a batch of {math.prod(plan.batch):,} is too large for one call: split it")
        tensors = [Staging(tensor, task, bound, wrt, memory) for tensor in self.binder.tensors]
        buffers = self._stage(plan, bound, memory, tensors) if plan.buffers else {}
        values = _values(plan, bound, buffers, memory)
        if plan.groups:
            (self._launchers.get(plan.kernel) or self._launcher(device, plan.kernel))(values, plan.groups, memory)
        for step, partials in zip(plan.steps, values, strict=True) if tensors else ():
            if step.source == "summed" and step.key[0] == "buffer":
                next(x for x in tensors if within(step.key[1], x.binder.path)).receive(step.key[1], partials)
        for buffer in buffers.values():
            for commit in buffer.commits:
                commit()
        arrays = _collect(plan, values, bound.out, memory)
        for key, gradient in [item for tensor in tensors for item in tensor.gradients()] if tensors else ():
            _warn_of_nan(key, gradient)
            arrays[key] = bound.out.get(key, gradient)
            if arrays[key] is not gradient:
                memory.assign(arrays[key], gradient)
        return Results(arrays, plan.batch, memory)

    def plan(self, task: Task, bound: Arguments, wrt: frozenset[FieldPath]) -> LaunchPlan:
        """What `run` would do. The arrays may be descriptions."""
        return self._plan(task, bound, wrt, (), self.place(bound)[0])

    def snapshot(self, bound: Arguments) -> Arguments:
        """Copies of all that the primal reads, to be taken before it runs."""
        device, memory = self.place(bound)
        plan = self._plan("primal", bound, frozenset(), (), device)
        tensors = [Staging(tensor, "primal", bound, frozenset(), memory) for tensor in self.binder.tensors]
        unchanged = {tensor.path for tensor in self.binder.tensors if not plan.buffers.get(tensor.path)}
        staged = self._stage(plan, bound, memory, tensors)
        return Arguments(
            {
                key: array
                if key[0] == "index"
                else memory.copy(array, array.shape, STORED[self.binder.fields[key[1]].scalar])
                for key, array in bound.arrays.items()
            },
            bound.buffers,
            snapshots={
                path: buffer.copy(memory) for path, buffer in staged.items() if path not in {REPORT, *unchanged}
            },
            overwritten=frozenset(path for path, written in plan.buffers.items() if written and path != REPORT),
        )

    def _plan(self, task: Task, bound: Arguments, wrt: frozenset[FieldPath], grid: Shape, device: Device) -> LaunchPlan:
        signature = (task, wrt, grid, device, *bound.arrays, *[x.shape for x in bound.arrays.values()])
        if self.binder.tensors or bound.group_shape:
            signature += (bound.group_shape, *bound.buffers, *self._layouts(bound))
        plan = self._plans.get(signature)
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[signature] = self._new_plan(task, bound, wrt, grid, device)
        return plan

    def _new_plan(
        self, task: Task, bound: Arguments, wrt: frozenset[FieldPath], grid: Shape, device: Device
    ) -> LaunchPlan:
        """It may depend on nothing but what `_plan` files it under."""
        shapes = {key: array.shape for key, array in bound.arrays.items()}
        batch_shapes = plans.leading_axes(self.binder, shapes)
        batch = plans.broadcast(self.binder, "dispatch" if grid else task, batch_shapes) or grid
        count = math.prod(batch)
        tiling, sizes = tile(batch, batch_shapes, has_outputs=TASKS[task].shows_outputs and not TASKS[task].is_dispatch)
        with_gradient = [tensor for tensor in self.binder.tensors if tensor.is_graded(task, bound, wrt)]
        request = replace(
            plans.make_request(self.binder, task, batch_shapes, count, wrt),
            group_shape=bound.group_shape,
            tiling=tiling,
            indices=frozenset((path, len(x.origins)) for (role, path), x in bound.arrays.items() if role == "index"),
            with_gradient=frozenset(tensor.path for tensor in with_gradient),
            has_few_groups=device.has_few_groups,
            has_shuffles=device.has_shuffles,
            traps_on_cap=device.traps_on_cap,
            in_launches=device.is_gpu and not device.divides_launches and self.settings.schedule != "lanes",
            layouts=self._steady_layouts(bound) if count >= _LARGE_BATCH else frozenset(),
        )
        for tensor in with_gradient:
            shapes |= tensor.gradient_shapes(shapes)
        kernel = self._kernel(device, request, tiny=bool(grid) and count < _TINY_DISPATCH)
        for argument in kernel.arguments:
            if argument.role == "input" and ("input", argument.path) not in shapes:
                owner = next((x for x in self.binder.tensors if x.tensor.layout.path == argument.path), None)
                raise self._missing("tensor", owner.path) if owner else self._missing("uniform", argument.path)
        return plans.make_plan(kernel, device, batch, sizes, shapes)

    def _layouts(self, bound: Arguments) -> list[_Layout]:
        given = ((x.path, bound.arrays.get(("input", x.tensor.layout.path))) for x in self.binder.tensors)
        return [(path, tuple(array.tolist())) for path, array in given if isinstance(array, np.ndarray)]

    def _steady_layouts(self, bound: Arguments) -> frozenset[_Layout]:
        """Each set of them costs a kernel, so once there have been several, no more are made."""
        layouts = frozenset(x for x in self._layouts(bound) if all(x[1][:MOST_AXES]))
        if len(self._relied_on) < _MOST_LAYOUTS:
            self._relied_on.add(layouts)
        return layouts if layouts in self._relied_on else frozenset()

    def _kernel(self, device: Device, request: Request, tiny: bool) -> CompiledKernel:
        compilation, export, key = self.compilation, self.export, (device, request, tiny)
        shapes = device.group_shapes(self.settings.schedule, tiny)

        def make() -> CompiledKernel:
            return device.compile(plans.fit_kernel(partial(compilation.kernel, export), request, device, shapes))

        with compilation.working():
            if key not in self._kernels:
                self._kernels[key] = cached(compilation, export, request, device, shapes, make)
            return self._kernels[key]

    def _launcher(self, device: Device, kernel: CompiledKernel) -> Launcher:
        with self.compilation.working():  # threads that race here wait for one build
            if kernel not in self._launchers:
                self._launchers[kernel] = device.launcher(kernel)
            return self._launchers[kernel]

    def _missing(self, kind: str, path: FieldPath) -> ArgumentError:
        return ArgumentError(f"`{self.export.name}` uses the {kind} {title(path)}, which is missing: pass it by name")

    def _saved(self, bound: Arguments, path: FieldPath, written: bool, memory: Memory) -> Buffer | None:
        """What a pullback's derivative uses in place of the user's buffer, if anything."""
        if not written:
            return bound.snapshots.get(path)
        if path not in bound.overwritten:  # a custom derivative's, which may be adding up gradients there
            return None
        if effects.of_function(self.export.function).has_rules:
            raise Error(
                f"`{self.export.name}` writes to {title(path)}, and so may a custom derivative that it uses, "
                "so a pullback cannot repeat the one without the other: use `vjp`"
            )
        return bound.snapshots[path].copy(memory)  # the primal's writes, done again only for their results

    def _stage(
        self, plan: LaunchPlan, bound: Arguments, memory: Memory, tensors: list[Staging]
    ) -> dict[FieldPath, Buffer]:
        buffers = {}
        for path, written in plan.buffers.items():
            tensor = next((x for x in tensors if within(path, x.binder.path)), None)
            if tensor and (buffer := tensor.buffer(path, written)):
                buffers[path] = buffer
                continue
            if path == REPORT:
                buffers[path] = Buffer(np.zeros((1 + Trap.MOST_VALUES) * 4, np.uint8), 1 + Trap.MOST_VALUES, True)
                continue
            if path not in bound.buffers:
                raise self._missing("buffer", path)
            saved = self._saved(bound, path, written, memory)
            type = tensor.binder.type if tensor else self.binder.buffers[path]
            buffers[path] = saved or stage(bound.buffers[path], type, path, written, memory)
        _separate(buffers, memory)
        _check_out(bound, buffers, {x.binder.diff_path: x.binder.path for x in tensors}, memory)
        return buffers


def _values(plan: LaunchPlan, bound: Arguments, buffers: dict[FieldPath, Buffer], memory: Memory) -> list[Any]:
    """One for each of the kernel's arguments."""
    targets = _direct_targets(bound, buffers, memory) if bound.out else {}
    written = [buffer.data for buffer in buffers.values() if buffer.is_written] if buffers else ()
    values = []
    for step in plan.steps:
        match step.source:
            case "read":
                value = memory.dense(bound.arrays[step.key], step.shape, step.dtype)
                if written and any(memory.overlap(value, data) for data in written):
                    value = memory.copy(value, step.shape, step.dtype)
            case "index":
                value = bound.arrays[step.key].table
            case "number":
                value = step.number
            case "written":
                value = targets.get(step.key)
                if value is None or value.shape != step.shape or not memory.can_hold(value, step.dtype):
                    value = memory.empty(step.shape, step.dtype)
            case "summed":
                value = memory.zeros(step.shape, step.dtype)
            case "scratch":
                value = Description(step.shape, step.dtype)
            case "buffer":
                value = buffers[step.key[1]].data
            case "length":
                value = buffers[step.key[1]].length
            case "table":
                assert step.contents is not None
                value = memory.dense(step.contents, step.contents.shape, step.dtype)
            case "status":
                value = np.zeros(step.shape, step.dtype)
        values.append(value)
    return values


def _direct_targets(bound: Arguments, buffers: dict[FieldPath, Buffer], memory: Memory) -> dict[Key, Array]:
    """The `out` arrays that a kernel can write without disturbing anything else."""
    others = [*bound.arrays.values(), *[buffer.data for buffer in buffers.values()]]
    apart = memory.apart(list(bound.out.values()), others)
    if not all(apart):
        check_apart([(_target_title(key), array) for key, array in bound.out.items()], memory)
    return dict(itertools.compress(bound.out.items(), apart))


def _collect(plan: LaunchPlan, values: list[Any], targets: dict[Key, Array], memory: Memory) -> dict[Key, Array]:
    arrays, sums = {}, {}
    for step, array in zip(plan.steps, values, strict=True):
        if step.final is not None and step.key[0] != "buffer":
            if step.source == "summed":
                partials, array = array, targets.get(step.key)
                if array is None or array.shape != step.final or not memory.can_hold(array, step.dtype):
                    array = memory.empty(step.final, step.dtype)
                sums[step.key] = partials, array
            arrays[step.key] = array
        elif step.source == "status" and array[0] and step.key[1] and plan.kernel.log:
            print(plan.kernel.log.text(array.tolist()), end="")
        elif step.source == "status" and array[0]:
            raise _failure(plan.kernel.failures[array[0] - 1], plan, values)
    if sums:
        memory.totals(list(sums.values()))
        for key in sums:
            _warn_of_nan(key, arrays[key])
    for key in targets.keys() & arrays.keys() if targets else ():
        if targets[key] is not arrays[key]:
            memory.assign(targets[key], arrays[key])
            arrays[key] = targets[key]
    return arrays


def _failure(text: str, plan: LaunchPlan, values: list[Any]) -> DeviceError:
    message, newline, excerpt = text.partition("\n")
    for step, report in zip(plan.steps, values, strict=True):
        if step.key == ("buffer", REPORT) and report.any():
            message = message.format(ints=report.view(np.int32), floats=report.view(np.float32))
    return DeviceError(message + newline + excerpt)


def _warn_of_nan(key: Key, total: Array) -> None:
    """One element spoils a whole sum. Looking at an array on a device would mean waiting for it."""
    is_spoilt = key[0] == "gradient" and isinstance(total, np.ndarray) and math.isnan(total.min(initial=0))
    if is_spoilt and np.geterr()["invalid"] != "ignore":
        fix = "`slangdiff.gradcheck(function, arguments)` finds the element and the line where that arises"
        warnings.warn(f"the summed gradient of {title(key[1])} is NaN: {fix}", RuntimeWarning, stacklevel=4)


def _separate(buffers: dict[FieldPath, Buffer], memory: Memory) -> None:
    """Kernels assume that nothing else reaches what they write, so a buffer that is only read becomes a copy."""
    for (path, buffer), (other_path, other) in itertools.permutations(list(buffers.items()), 2):
        pairs = itertools.product(buffer.sources, other.sources)
        if buffer.is_written and any(memory.overlap(first, second) for first, second in pairs):
            if other.is_written:
                raise both_written(title(path), title(other_path))
            buffers[other_path] = other.copy(memory)


def _check_out(
    bound: Arguments, buffers: dict[FieldPath, Buffer], tensors: dict[FieldPath, FieldPath], memory: Memory
) -> None:
    """`out` may not overwrite what a kernel writes, but for its own gradient. `tensors` are by their derivatives."""
    for (key, out), (path, buffer) in itertools.product(bound.out.items(), buffers.items()):
        is_own = path in tensors and within(key[1], tensors[path])
        if buffer.is_written and not is_own and any(memory.overlap(out, source) for source in buffer.sources):
            raise both_written(_target_title(key), title(path))


def _target_title(key: Key) -> str:
    return title(key[1], "out" if key[0] == "gradient" else "output")

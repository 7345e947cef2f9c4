"""OpenCL devices. On a CPU, kernels work on NumPy's own memory; elsewhere arrays are copied there and back."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import sqlite3
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from slangdiff.abi.kernels import Argument, CompiledKernel, Kernel
from slangdiff.backends import driver_guards
from slangdiff.backends.opencl import pocl_wheel
from slangdiff.backends.waiting import DriverThread
from slangdiff.errors import DeviceError
from slangdiff.ir.nodes import all_nodes
from slangdiff.ir.types import F64, round_up
from slangdiff.runtime.device import Device, GroupShape, Launcher, Offer, Preference, each_launch
from slangdiff.runtime.memory import HOST

_LANE_WIDTHS = (16, 8, 4)
_WORK_GROUP_SIZES = (64, 16, 4, 1)
_GROUPS_PER_UNIT = 32
_STACK_SHARE = 0.75  # the rest is left to spilled registers and to the driver
_POLL_SECONDS = 1e-4  # a tiny kernel ends sooner than another thread could report it
_READ_IN_PLACE = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
_WRITTEN_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
_COPIED = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
_ALIGNMENT, _POINTER_BYTES = 256, 8
_COMPLETE = cl.command_execution_status.COMPLETE
_KINDS = {cl.device_type.GPU: "GPU", cl.device_type.ACCELERATOR: "accelerator", cl.device_type.CPU: "CPU"}
_NO_DEVICE = (
    "no OpenCL device was found: install your GPU vendor's OpenCL driver, or PoCL for the CPU "
    "(`pip install pocl-binary-distribution` on x86-64 Linux, otherwise `apt install pocl-opencl-icd`, "
    "`brew install pocl` or `conda install -c conda-forge pocl`)"
)
_POCL = "Portable Computing Language"
_NO_HEADER = "-D_OPENCL_H_"  # clang then skips its declarations of the built-in functions
_NO_POCL_DEVICE = (
    "the OpenCL driver PoCL offers no device, as happens when it cannot make its cache folder: "
    "set XDG_CACHE_HOME, and POCL_CACHE_DIR if you use it, to a folder that can be written"
)
_BAD_CACHE = (
    "the OpenCL caches cannot be used ({}): delete the folders `pytools` and `pocl` in ~/.cache or $XDG_CACHE_HOME, "
    "or set XDG_CACHE_HOME to a folder that can be written"
)
_UNKNOWN_PROCESSOR = "the driver of {} is too old to know this processor: update it, or choose another device"


def available() -> list[cl.Device]:
    """Every device, the best first. There is at least one."""
    driver_guards.claim_drivers()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        raise DeviceError(_NO_DEVICE) from None
    devices = [device for platform in platforms for device in _usable_devices(platform)]
    if not devices:
        raise DeviceError(_NO_POCL_DEVICE if any(platform.name == _POCL for platform in platforms) else _NO_DEVICE)
    # Among equals the loader's order stands, which has the system's drivers before the one from a wheel.
    return sorted(devices, key=_rank)


def _usable_devices(platform: cl.Platform) -> list[cl.Device]:
    try:
        return [device for device in platform.get_devices() if device.available and device.compiler_available]
    except cl.Error:  # a driver whose hardware is absent
        return []


def kind(device: cl.Device) -> str:
    return next((name for bit, name in _KINDS.items() if device.type & bit), "other")


def _rank(device: cl.Device) -> tuple[int, bool]:
    """GPUs come first, and of those the ones with memory of their own."""
    return [*_KINDS.values(), "other"].index(kind(device)), bool(device.host_unified_memory)


def has_doubles(device: cl.Device) -> bool:
    return "cl_khr_fp64" in device.extensions.split()


def describe(device: cl.Device) -> str:
    return f"{device.name.strip()} ({kind(device)}, {device.platform.name.strip()} {device.driver_version.strip()})"


def offers() -> list[Offer]:
    def offer(device: cl.Device) -> Offer:
        details = f"OpenCL, {device.max_compute_units} compute units, {device.global_mem_size / 2**30:.1f} GiB"
        details += "" if has_doubles(device) else ", no double precision"
        return Offer(describe(device), details, functools.partial(open_handle, device))

    return list(map(offer, available()))


@functools.lru_cache(maxsize=16)
def open_handle(where: cl.Device | cl.Context | cl.CommandQueue) -> OpenCLDevice:
    driver_guards.claim_drivers()
    if isinstance(where, cl.CommandQueue):
        return OpenCLDevice(where)
    try:
        context = where if isinstance(where, cl.Context) else cl.Context([where])
        return OpenCLDevice(cl.CommandQueue(context, min(context.devices, key=_rank)))
    except cl.Error as error:
        raise DeviceError(f"the OpenCL device cannot be opened: {error}") from None


@functools.cache
def _waiter(device: cl.Device) -> DriverThread:
    """One for all the queues of `device`, as an abandoned kernel holds up each of them."""
    return DriverThread("slangdiff-opencl")


class OpenCLDevice(Device):
    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.context = queue.context
        device = self._device = queue.device
        self.name = describe(device)
        self.groups = _GROUPS_PER_UNIT * device.max_compute_units
        self.most_threads, self.most_group_bytes = device.max_work_group_size, device.local_mem_size
        self.cores, self.most_buffer_bytes = device.max_compute_units, device.max_mem_alloc_size
        self.has_doubles = has_doubles(device)
        self._is_llvmpipe = "llvmpipe" in device.name  # under rusticl
        if self._is_llvmpipe:
            self.most_passes, self.traps_on_cap = driver_guards.LLVMPIPE_PASSES, True
        self.register_lanes = max(int(device.native_vector_width_float), _LANE_WIDTHS[-1])
        self._is_cpu = self.has_few_groups = kind(device) == "CPU"
        self.is_gpu, self.scratch_bytes = not self._is_cpu, min(device.max_mem_alloc_size // 2, 1 << 30)
        is_unlimited = self._is_cpu and device.platform.name == _POCL  # whatever it reports
        self._most_argument_bytes = sys.maxsize if is_unlimited else device.max_parameter_size
        self._options = ["-w"]
        if self.is_gpu and device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")  # or `w / w` may be below 1
        if "cl_ext_float_atomics" in device.extensions.split() and device.version.startswith("OpenCL 3"):
            self._options.append("-cl-std=CL3.0")  # the default, 1.2, lacks them
        # Other CPU drivers may work on a copy of memory that is not aligned to their liking.
        self._writes_in_place = self._is_cpu and device.platform.name == _POCL
        self._lock = threading.Lock()
        self._is_cold = True  # it has built nothing yet
        self._is_slow: dict[int, bool] = {}  # of each kernel, when it last ran
        self.waiter = _waiter(device)
        pocl_wheel.correct_processor(device)
        if self._is_cpu:
            self.stack_bytes = int(driver_guards.thread_stack_bytes() * _STACK_SHARE)
        if self._writes_in_place:
            driver_guards.require_linker(device.platform.version)

    def group_shapes(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        items: list[GroupShape] = [("items", n) for n in _WORK_GROUP_SIZES if n <= self._device.max_work_group_size]
        if preference == "items" or (preference == "auto" and not self._is_cpu):
            return items
        if preference == "auto" and tiny:
            return items[-1:]
        lanes: list[GroupShape] = [("lanes", n) for n in _LANE_WIDTHS if n <= self._lanes()]
        return lanes + items[-1:]

    def _lanes(self) -> int:
        """Two registers' worth: one alone leaves the processor waiting on each step of a chain."""
        return 2 * self.register_lanes

    def expect_build(self) -> None:
        """PoCL spends a second on its library in the first build of a process. Another core can do that now."""

        def build_nothing() -> None:
            source = f"kernel void sd_{uuid.uuid4().hex}(void) {{}}"  # which no cache has
            with self._lock, contextlib.suppress(cl.Error, OSError):  # the real build reports any fault
                cl.Program(self.context, source).build([_NO_HEADER], [self._device])

        if self._is_cold and self._device.platform.name == _POCL:
            self._is_cold = False
            driver_guards.claim_drivers()
            threading.Thread(target=build_nothing, name="slangdiff-warm-up").start()

    def compile(self, kernel: Kernel) -> CompiledKernel:
        from slangdiff.backends.opencl.packed import pack_arguments
        from slangdiff.backends.opencl.target import OPENCL
        from slangdiff.backends.opencl.wrapped import emit_wrapped
        from slangdiff.emit.render import emit_kernel, render

        if not self.has_doubles and _uses_doubles(kernel):
            raise DeviceError(f"`{kernel.name}` uses `double`, which {self.name} lacks: choose another device")
        is_packed = _POINTER_BYTES * len(kernel.arguments) > self._most_argument_bytes
        has_lanes = kernel.schedule == "lanes"
        module = emit_wrapped(kernel) if has_lanes and self._is_cpu else emit_kernel(kernel, OPENCL)
        if is_packed:
            pack_arguments(module, kernel)
        return kernel.compiled(render(module, kernel.group_size if has_lanes else 1), is_packed)

    def launcher(self, kernel: CompiledKernel) -> Launcher:
        is_packed: bool = kernel.bindings
        scalars = [None if x.is_array else np.int32 for x in kernel.arguments]
        built = self.build(kernel.source, kernel.name, [None, *filter(None, scalars)] if is_packed else scalars)
        local_size = kernel.group_size if kernel.schedule == "items" else 1
        most = built.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        if local_size > most and not self._is_llvmpipe:  # which says 32 of any kernel, and runs more
            raise DeviceError(
                f"`{kernel.name}` needs {local_size:,} threads in a group, but {self.name} has registers for "
                f"{most:,} of them: make the group smaller"
            )
        arrays = [(k, replace(x, written=x in kernel.written)) for k, x in enumerate(kernel.arguments) if x.is_array]
        run = self._run_packed if is_packed else self.run
        return functools.partial(self._launch, built, run, local_size, arrays)

    def build(self, source: str, name: str, scalars: Sequence[type | None] = ()) -> cl.Kernel:
        """`scalars` has the type of each argument that is a number, and `None` for the rest."""
        driver_guards.claim_drivers()
        try:
            with self._lock, warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                # It opens PyOpenCL's cache, whose damage is an exception. Damage to PoCL's, read next, is an abort.
                importlib.import_module("pyopencl.invoker")
                built = cl.Kernel(cl.Program(self.context, source).build(self._options, [self._device]), name)
                if scalars:
                    built.set_scalar_arg_dtypes(scalars)
                return built
        except (OSError, sqlite3.Error) as error:
            raise DeviceError(_BAD_CACHE.format(error)) from None
        except cl.Error as error:
            if "unknown target CPU" in str(error):
                raise DeviceError(_UNKNOWN_PROCESSOR.format(self.name)) from None
            raise DeviceError(
                f"{self.name} cannot build `{name}`. The fault is slangdiff's or the driver's.\n{error}"
            ) from None

    def run(
        self, built: cl.Kernel, items: int, local_size: int, values: Sequence[Any], memory: Any, waits: bool = False
    ) -> None:
        """`memory` is the host's or an `OpenCLMemory`."""
        queue = self.queue if memory is HOST else memory.queue
        self.waiter.require_idle()
        try:
            with self._lock:  # a kernel object holds its arguments until it is enqueued
                done = built(queue, (items,), (local_size,), *values)
            if memory is not HOST:
                memory.publish(done)
            if waits or not memory.is_followed:
                self._wait(queue, done, built.int_ptr)
        except cl.Error:
            raise
        except BaseException:  # from a signal's handler, perhaps before there was an event
            self.waiter.abandon(queue.finish, values)
            raise

    def _run_packed(
        self, built: cl.Kernel, items: int, local_size: int, values: Sequence[Any], memory: Any, waits: bool
    ) -> None:
        """`run`, with all the buffers copied into one. See `packed.py`."""
        queue = self.queue if memory is HOST else memory.queue
        buffers: list[Any] = [x for x in values if isinstance(x, cl.MemoryObjectHolder)]
        sizes = (round_up(size, _ALIGNMENT) for size in (_POINTER_BYTES * len(buffers), *(x.size for x in buffers)))
        *starts, size = itertools.accumulate(sizes)
        block = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        header = cl.Buffer(self.context, _COPIED, hostbuf=np.array(starts, np.int64))
        for buffer, start in zip([header, *buffers], [0, *starts], strict=True):
            cl.enqueue_copy(queue, block, buffer, dst_offset=start, byte_count=buffer.size)
        numbers = [x for x in values if not isinstance(x, cl.MemoryObjectHolder)]
        self.run(built, items, local_size, [block, *numbers], memory, waits)
        for buffer, start in zip(buffers, starts, strict=True):
            if not buffer.flags & cl.mem_flags.READ_ONLY:
                done = cl.enqueue_copy(queue, buffer, block, src_offset=start, byte_count=buffer.size)
                if waits or not memory.is_followed:
                    done.wait()
                else:
                    memory.publish(done)

    def _wait(self, queue: cl.CommandQueue, done: cl.Event, kernel: int) -> None:
        if threading.get_ident() == threading.main_thread().ident:  # no other is interrupted
            queue.flush()
            deadline = time.perf_counter() + _POLL_SECONDS
            while done.command_execution_status > _COMPLETE:
                if self._is_slow.get(kernel) or time.perf_counter() > deadline:
                    self.waiter.call(done.wait)
            self._is_slow[kernel] = time.perf_counter() > deadline
        done.wait()  # raises if the kernel failed

    def _launch(
        self,
        built: cl.Kernel,
        run: Callable[..., None],
        local_size: int,
        arrays: list[tuple[int, Argument]],
        values: Sequence[Any],
        groups: int,
        memory: Any,
    ) -> None:
        driver_guards.claim_drivers()
        bound, context = list(values), self.context
        waits = memory is HOST or any(x.written and _is_on_host(values[k]) for k, x in arrays)
        shares = waits and self._is_cpu  # once we return, the user may change a NumPy array
        try:
            for k, argument in arrays:
                if shares and isinstance(values[k], np.ndarray) and values[k].size:
                    bound[k] = cl.Buffer(
                        context, _WRITTEN_IN_PLACE if argument.written else _READ_IN_PLACE, 0, values[k]
                    )
                else:
                    bound[k] = self._buffer(values[k], argument)
            for some, count in each_launch(bound, groups) if self.is_gpu else [(bound, groups)]:
                run(built, count * local_size, local_size, some, memory, waits)
            for k, argument in arrays if waits and not self._writes_in_place else ():
                if argument.written and _is_on_host(values[k]):
                    cl.enqueue_copy(self.queue, values[k], bound[k])
        except cl.Error as error:
            raise DeviceError(f"{self.name} failed to run `{built.function_name}`: {error}") from None

    def _buffer(self, array: Any, argument: Argument) -> Any:
        flags = cl.mem_flags
        if array.size == 0:  # OpenCL has no empty buffers
            return cl.Buffer(self.context, flags.READ_WRITE, 256)
        if argument.role == "scratch":
            return cl.Buffer(self.context, flags.READ_WRITE, array.size * array.dtype.itemsize)
        if not isinstance(array, np.ndarray):
            return array.base_data
        access = flags.READ_WRITE if argument.written else flags.READ_ONLY
        if argument.written and not argument.copies and argument.role not in ("buffer", "status"):
            return cl.Buffer(self.context, access, array.nbytes)
        return cl.Buffer(self.context, access | flags.COPY_HOST_PTR, hostbuf=array)


def _is_on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.size > 0


def _uses_doubles(kernel: Kernel) -> bool:
    nodes = all_nodes(kernel.function)
    return any(value.type is F64 for node in nodes for value in (*node.args, *node.results))

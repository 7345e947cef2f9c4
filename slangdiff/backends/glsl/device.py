"""OpenGL devices, which run GLSL compute shaders. Arrays are copied there and back.

A batch goes in slices that fit the driver's storage blocks, and a slice in dispatches that fit its limit on groups.
llvmpipe silently ends a thread's loops after 65,535 passes in all. Kernels report that, and since the user's buffers
change only after a success, the call is tried again with fewer elements for each thread before it fails.
"""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slangdiff.abi.kernels import Argument, CompiledKernel, Kernel
from slangdiff.backends import driver_guards
from slangdiff.backends.glsl.context import Context, Part
from slangdiff.backends.glsl.launch import COUNT, FIRST_GROUP, WORD, BindingTable
from slangdiff.backends.glsl.nesting import branch_depth
from slangdiff.backends.glsl.target import GLSL, without
from slangdiff.emit.targets import Driver
from slangdiff.errors import DeviceError
from slangdiff.ir.limits import loop_depth
from slangdiff.ir.types import Scalar, ceiling, round_up
from slangdiff.runtime.device import Device, GroupShape, Launcher, Offer, Preference
from slangdiff.runtime.memory import Array

_ROUNDS = "sd_rounds"
_GROUP_SIZE = 64
_MOST_DEVICES = 16
_MOST_BLOCKS = 32  # the uniform block takes the next binding, and every driver has that one
_GROUPS_ON_GPU, _GROUPS_PER_CORE = 1024, 4
_LLVMPIPE_SCALARS, _GPU_SCALARS = 1536, 16384  # of local arrays, for each thread
_LLVMPIPE_PASSES = 65535
_LLVMPIPE_UNROLLED = 512
_LLVMPIPE_LOOP_DEPTH = 20  # its time to build doubles with each level, and is half a minute here
_LLVMPIPE_BRANCH_DEPTH = 74  # it ignores conditions past 80, and support functions have a few of their own
_MOST_CAPPED_ROUNDS = 32
_SPILL_BYTES = 32 << 20
_SHARED_BYTES = 32 << 10  # that every driver allows
_NO_DEVICE = (
    "no OpenGL 4.3 device was found ({}): install your GPU vendor's driver, or Mesa for the CPU "
    "(`apt install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri`)"
)


@functools.cache
def available() -> list[OpenGLDevice]:
    """Every device, hardware first. There is at least one."""
    driver_guards.claim_drivers()
    devices, reasons = [], []
    for index in range(_MOST_DEVICES if sys.platform == "linux" else 1):
        try:
            devices.append(OpenGLDevice(Context(index)))
        except LookupError as error:
            reasons.append(str(error).strip())
            if "device index" in reasons[-1]:  # past the last one
                break
    if not devices:
        raise DeviceError(_NO_DEVICE.format(reasons[0]))
    return sorted(devices, key=lambda device: device.is_llvmpipe)


class OpenGLDevice(Device):
    def __init__(self, context: Context) -> None:
        self.context, info = context, context.info
        self.name = f"{info['GL_RENDERER']} (OpenGL {info['GL_VERSION']})"
        self.is_llvmpipe = "llvmpipe" in self.name
        self.groups = _GROUPS_PER_CORE * (os.cpu_count() or 1) if self.is_llvmpipe else _GROUPS_ON_GPU
        self.most_groups: int = info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"][0]
        self.most_threads: int = info["GL_MAX_COMPUTE_WORK_GROUP_SIZE"][0]
        self.block_bytes: int = min(info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"] % 2**32, 2**31 - 8)
        self.most_buffer_bytes = self.block_bytes
        self.most_passes = _LLVMPIPE_PASSES if self.is_llvmpipe else None
        driver = Driver(
            most_blocks=min(
                _MOST_BLOCKS,
                info["GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS"],
                info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"],
            ),
            most_local_scalars=_LLVMPIPE_SCALARS if self.is_llvmpipe else _GPU_SCALARS,
            most_unrolled=_LLVMPIPE_UNROLLED if self.is_llvmpipe else None,
            caps_loops=self.is_llvmpipe,
            adds_floats="GL_NV_shader_atomic_float" in context.extensions,
        )
        lacking = () if "GL_ARB_gpu_shader_int64" in context.extensions else (Scalar.I64, Scalar.U64)
        self.target = replace(without(GLSL, *lacking), title=f"GLSL on {info['GL_RENDERER']}", driver=driver)

    def group_shapes(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        return [("items", _GROUP_SIZE)]

    def compile(self, kernel: Kernel) -> CompiledKernel:
        from slangdiff.backends.glsl.blocks import Blocks
        from slangdiff.emit.render import emit_kernel, render

        if self.is_llvmpipe and (depth := loop_depth(kernel.function)) > _LLVMPIPE_LOOP_DEPTH:
            raise DeviceError(
                f"`{kernel.name}` has loops {depth} deep, counting those that replay a loop in reverse, but "
                f"{self.name} takes too long to build more than {_LLVMPIPE_LOOP_DEPTH}: use the target `opencl`"
            )
        if self.is_llvmpipe and (depth := branch_depth(kernel.function)) > _LLVMPIPE_BRANCH_DEPTH:
            raise DeviceError(
                f"`{kernel.name}` has branches {depth} deep, counting each `else if` and each pass of a short loop, "
                f"but {self.name} gives wrong results past {_LLVMPIPE_BRANCH_DEPTH}: use the target `opencl`"
            )
        module = emit_kernel(kernel, self.target)
        assert isinstance(module.bindings, Blocks)
        return kernel.compiled(render(module, 1), module.bindings.table(kernel))

    def launcher(self, kernel: CompiledKernel) -> Launcher:
        return _Program(self, kernel).launch


def offers() -> list[Offer]:
    return [Offer(x.name, "for the target glsl", functools.partial(lambda device: device, x)) for x in available()]


def _bytes(array: Array) -> Array:
    return np.asarray(array).reshape(-1).view(np.uint8)


@dataclass
class _Call:
    numbers: dict[str, int]  # by the name of the uniform
    uniforms: Array  # the bytes of the uniform block
    rounds: int
    most_groups: int  # in one dispatch
    groups: int  # in all, or 0 if they follow from the count


class _Program:
    def __init__(self, device: OpenGLDevice, kernel: CompiledKernel) -> None:
        self.device, self.context, self.kernel = device, device.context, kernel
        self.table: BindingTable = kernel.bindings
        self.arrays, self.written = self.table.arrays, kernel.written
        try:
            self.shader = self.context.call(lambda: self.context.build(kernel.source, kernel.name))
        except DeviceError:
            if self.table.group_bytes <= _SHARED_BYTES:
                raise
            raise DeviceError(
                f"`{kernel.name}` has {self.table.group_bytes:,} bytes of `groupshared` memory, more than "
                f"{device.name} allows: keep to {_SHARED_BYTES:,}"
            ) from None
        weakref.finalize(self, self.context.release_later, self.shader).atexit = False
        # Taking several elements in a thread only saves on the sums at its end.
        # The groups of a tiled kernel are as the runtime planned them, and so are its sums.
        self.sums = [x for x in self.arrays if x.copies and not kernel.tiling]
        has_sums = any(x.copies == "groups" for x in self.sums)
        self.most_rounds = 1 if not has_sums else _MOST_CAPPED_ROUNDS if device.is_llvmpipe else sys.maxsize

    def launch(self, values: Sequence[Any], groups: int, _: object) -> None:
        given = dict(zip(self.kernel.arguments, values, strict=True))
        numbers = {name: int(given[x]) for x, name in self.table.numbers.items()}
        is_tiled, rounds = bool(self.kernel.tiling), numbers.get(_ROUNDS, 1)
        rounds = rounds if is_tiled else min(rounds, self.most_rounds)
        call = _Call(numbers, self.uniforms(given), rounds, self.device.most_groups, groups * is_tiled)
        while not self.attempt({x: given[x] for x in self.arrays}, call):
            if call.rounds > 1 and not is_tiled:
                self.most_rounds = call.rounds = max(call.rounds // 4, 1)
            elif call.most_groups > 1 and self.table.has_atomics:  # they loop while other groups get in their way
                call.most_groups = 1
            else:
                raise self.capped()

    def uniforms(self, given: dict[Argument, Array]) -> Array:
        """The bytes of the uniform block."""
        block = np.zeros(self.table.uniform_bytes, np.uint8)
        for x, home in self.table.uniforms.items():
            if given[x].size:
                dtype = np.dtype(f"{given[x].dtype.kind}{home.unit}")
                np.ndarray(x.shape, dtype, block, home.offset, home.strides)[...] = given[x].reshape(x.shape)
        return block

    def capped(self) -> DeviceError:
        return DeviceError(
            f"{self.device.name} cut a loop short: it allows a thread 65,535 passes through all of its loops together. "
            f"Make the loops shorter, or use a GPU or the target `opencl`{self.table.excerpt}"
        )

    def attempt(self, given: dict[Argument, Array], call: _Call) -> bool:
        """Whether every loop ran to its end. If not, the shared arrays are as they were."""
        count, per_group = call.numbers[COUNT], call.rounds * self.kernel.group_size
        totals = {x: np.zeros(given[x].shape[1:]) for x in self.sums}
        current = {x: array.copy() if x.shared and x in self.written else array for x, array in given.items()}
        step = self.slice_length(given, count, per_group)
        for first in range(0, count, step):
            length = min(step, count - first)
            arrays = self.slice(current, first, length, count, per_group)
            if not self.context.call(functools.partial(self.run, arrays, length, call)):
                return False
            with np.errstate(all="ignore"):  # an infinite gradient is a result like any other
                for x, total in totals.items():
                    total += arrays[x].sum(0, np.float64)
        for x in self.written:
            if x in totals:
                with np.errstate(all="ignore"):
                    given[x][0] = totals[x].reshape(given[x].shape[1:])
            elif x.shared:
                given[x][...] = current[x]
        return True

    def slice(
        self, whole: dict[Argument, Array], first: int, length: int, count: int, per_group: int
    ) -> dict[Argument, Array]:
        def part(x: Argument, array: Array) -> Array:
            if x in self.sums:
                copies = 1 if x.copies == "one" else ceiling(length, per_group)
                return np.zeros((copies * x.rows, *array.shape[1:]), array.dtype)
            return array if x.shared else _bytes(array).reshape(count, array.nbytes // count)[first : first + length]

        return {x: part(x, array) for x, array in whole.items()}

    def slice_length(self, whole: dict[Argument, Array], count: int, per_group: int) -> int:
        length, limit = count, self.device.block_bytes
        can_slice = not any(x.role in ("width", "tile") for x in self.kernel.arguments)  # those number their threads
        while True:
            sizes, _ = self.arrange(self.slice(whole, 0, length, count, per_group), length)
            if max([self.table.spill_bytes, *sizes.values()]) <= limit:
                return length
            if length == 1 or not can_slice:
                break
            length = ceiling(length, 2)
        largest = max(self.arrays, key=lambda x: whole[x].nbytes if x.shared else whole[x].nbytes // count)
        name = "its local arrays" if self.table.spill_bytes > limit else f"`{'.'.join(largest.path)}`"
        raise DeviceError(
            f"{self.device.name} allows {limit:,} bytes in a storage block, too few for {name}: "
            "use less data in one call, or the target `opencl`"
        )

    def arrange(self, arrays: dict[Argument, Array], count: int) -> tuple[dict[int, int], dict[Argument, Part]]:
        """The size of the buffer at each binding, and where in its buffer each array goes."""
        sizes: dict[int, int] = {}
        parts = {}
        for x, array in arrays.items():
            home = self.arrays[x]
            end = sizes.get(home.binding, 0)
            offset = round_up(end, WORD) if home.start else home.words_per_element * WORD * count
            parts[x] = offset, _bytes(array)
            sizes[home.binding] = max(end, offset + array.nbytes)
        return sizes, parts

    def run(self, arrays: dict[Argument, Array], count: int, call: _Call) -> bool:
        """One slice, on the context's thread."""
        context, table, capped = self.context, self.table, np.zeros(1, np.int32)
        sizes, parts = self.arrange(arrays, count)
        numbers = call.numbers | {COUNT: count, _ROUNDS: call.rounds}
        numbers |= {start: parts[x][0] // WORD for x in arrays if (start := self.arrays[x].start)}
        groups, step = call.groups or ceiling(count, call.rounds * self.kernel.group_size), call.most_groups
        for binding, size in sizes.items():
            read = [x for x in arrays if self.arrays[x].binding == binding and (x.shared or not x.written)]
            context.bind(binding, size, [parts[x] for x in read])
        if table.uniform_binding is not None:
            context.bind(table.uniform_binding, table.uniform_bytes, [(0, call.uniforms)], is_uniform=True)
        if table.cap_binding is not None:
            context.bind(table.cap_binding, capped.nbytes, [(0, capped)])
        if table.spill_binding is not None:
            room = min(_SPILL_BYTES, self.device.block_bytes)
            step = max(min(step, groups, room // max(table.spill_bytes, 1)), 1)
            context.bind(table.spill_binding, step * table.spill_bytes, [])
        for first in range(0, groups, step):
            context.dispatch(self.shader, min(step, groups - first), numbers | {FIRST_GROUP: first})
        if table.cap_binding is not None:
            context.read(table.cap_binding, 0, capped)
        for x in self.written if not capped[0] else ():
            context.read(self.arrays[x].binding, *parts[x])
        if error := context.finish():
            raise DeviceError(f"{self.device.name} failed to run `{self.kernel.name}`: {error}")
        return not capped[0]

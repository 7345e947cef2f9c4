"""A device that runs compute shaders, and what it must avoid if it is llvmpipe, under OpenGL or under Vulkan."""

from __future__ import annotations

import os

from slangdiff.abi.kernels import CompiledKernel, Kernel
from slangdiff.backends.driver_guards import LLVMPIPE_PASSES
from slangdiff.backends.shaders.context import Context
from slangdiff.backends.shaders.nesting import branch_depth
from slangdiff.backends.shaders.program import Program
from slangdiff.emit.targets import Driver, Target
from slangdiff.errors import DeviceError
from slangdiff.ir.limits import loop_depth
from slangdiff.kernel.launches import MOST_PRIVATE_SCALARS
from slangdiff.runtime.device import Device, GroupShape, Launcher, Preference

_GROUP_SIZE = 64
_GROUPS_ON_GPU, _GROUPS_PER_CORE = 1024, 4
_LLVMPIPE_SCALARS = 1536  # of local arrays, for each thread
_LLVMPIPE_SCRATCH_BYTES, _GPU_SCRATCH_BYTES = 32 << 20, 256 << 20
_LLVMPIPE_UNROLLED = 512
_LLVMPIPE_LOOP_DEPTH = 20  # its time to build doubles with each level, and is half a minute here
_LLVMPIPE_BRANCH_DEPTH = 74  # it ignores conditions past 80, and support functions have a few of their own


class ShaderDevice(Device):
    divides_launches = True
    target: Target
    most_groups: int  # in one dispatch
    block_bytes: int  # in one storage block

    def __init__(self, context: Context, name: str) -> None:
        self.context, self.name = context, name
        self.is_llvmpipe = "llvmpipe" in self.name
        self.is_gpu = not self.is_llvmpipe
        self.scratch_bytes = _LLVMPIPE_SCRATCH_BYTES if self.is_llvmpipe else _GPU_SCRATCH_BYTES
        self.groups = _GROUPS_PER_CORE * (os.cpu_count() or 1) if self.is_llvmpipe else _GROUPS_ON_GPU
        self.most_passes = LLVMPIPE_PASSES if self.is_llvmpipe else None
        self.driver = Driver(
            most_local_scalars=_LLVMPIPE_SCALARS if self.is_llvmpipe else MOST_PRIVATE_SCALARS,
            most_unrolled=_LLVMPIPE_UNROLLED if self.is_llvmpipe else None,
            caps_loops=self.is_llvmpipe,
        )

    def group_shapes(self, preference: Preference, tiny: bool) -> list[GroupShape]:
        return [("items", _GROUP_SIZE)]

    def compile(self, kernel: Kernel) -> CompiledKernel:
        from slangdiff.backends.shaders.blocks import Blocks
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
        return Program(self, kernel).launch

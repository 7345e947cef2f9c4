"""OpenGL devices, which run GLSL compute shaders."""

from __future__ import annotations

import functools
import sys
from dataclasses import replace

from slangdiff.backends import driver_guards
from slangdiff.backends.glsl.context import OpenGLContext
from slangdiff.backends.glsl.target import GLSL, without
from slangdiff.backends.shaders.device import ShaderDevice
from slangdiff.errors import DeviceError
from slangdiff.ir.types import Scalar
from slangdiff.runtime.device import Offer

_MOST_DEVICES = 16
_MOST_BLOCKS = 32  # the uniform block takes the next binding, and every driver has that one
_NO_DEVICE = (
    "no OpenGL 4.3 device was found ({}), as macOS ends at OpenGL 4.1: use the target `wgsl` or `opencl`"
    if sys.platform == "darwin"
    else "no OpenGL 4.3 device was found ({}): install your GPU vendor's driver, or Mesa for the CPU "
    "(`apt install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri`)"
)


@functools.cache
def available() -> list[OpenGLDevice]:
    """Every device, hardware first. There is at least one."""
    if sys.platform == "darwin":
        raise DeviceError("macOS ends at OpenGL 4.1, which has no compute shaders: use the target `wgsl` or `opencl`")
    driver_guards.claim_drivers()
    devices, reasons = [], []
    for index in range(_MOST_DEVICES if sys.platform == "linux" else 1):
        try:
            devices.append(OpenGLDevice(OpenGLContext(index)))
        except LookupError as error:
            reasons.append(str(error).strip())
            if "device index" in reasons[-1]:  # past the last one
                break
    if not devices:
        raise DeviceError(_NO_DEVICE.format(reasons[0]))
    return sorted(devices, key=lambda device: device.is_llvmpipe)


class OpenGLDevice(ShaderDevice):
    def __init__(self, context: OpenGLContext) -> None:
        info = context.info
        super().__init__(context, f"{info['GL_RENDERER']} (OpenGL {info['GL_VERSION']})")
        self.most_groups = info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"][0]
        self.most_threads = info["GL_MAX_COMPUTE_WORK_GROUP_SIZE"][0]
        self.block_bytes = min(info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"] % 2**32, 2**31 - 8)
        self.most_buffer_bytes = self.block_bytes
        driver = replace(
            self.driver,
            most_blocks=min(
                _MOST_BLOCKS,
                info["GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS"],
                info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"],
            ),
            adds_floats="GL_NV_shader_atomic_float" in context.extensions,
        )
        lacking = () if "GL_ARB_gpu_shader_int64" in context.extensions else (Scalar.I64, Scalar.U64)
        self.target = replace(without(GLSL, *lacking), title=f"GLSL on {info['GL_RENDERER']}", driver=driver)


def offers() -> list[Offer]:
    return [Offer(x.name, "for the target glsl", functools.partial(lambda device: device, x)) for x in available()]

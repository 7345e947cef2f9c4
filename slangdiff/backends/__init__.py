"""The back ends: one package and one row each. A package is imported only when it is wanted.

`target.py` has `PROFILES`, a `Target` by the name of each profile, and needs no driver.
`device.py` has `offers()`, which lists the devices, `open_handle(handle)` if the row has `handles`, and
`stand_in()` if it has that.
`memory.py` has `MEMORY`, a subclass of `DeviceMemory`, if the row has `adopts`.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from slangdiff.errors import ArgumentError, DeviceError

if TYPE_CHECKING:
    from slangdiff.emit.targets import Target


@dataclass(frozen=True)
class Backend:
    package: str
    language: str
    profiles: tuple[str, ...] = ()  # the default first
    kernelless: tuple[str, ...] = ()  # the profiles that have no kernels
    schedules: tuple[str, ...] = ("items",)
    stand_in: str = ""  # the name of a device that runs its code without the hardware, and only when it is named
    handles: str = ""  # the objects of its driver that may stand for a device
    is_handle: Callable[[object], bool] = lambda _: False
    adopts: Callable[[object], bool] = lambda _: False  # whether a value is an array on one of its devices

    def part(self, name: str) -> Any:
        try:
            return importlib.import_module(f"{self.package}.{name}")
        except ModuleNotFoundError as error:
            raise DeviceError(f"running {self.language} needs the package `{error.name}`: install it") from None

    def target(self, profile: str | None = None) -> Target:
        profiles: dict[str, Target] = self.part("target").PROFILES
        return profiles[profile] if profile else next(iter(profiles.values()))


def _instance_of(module: str, *names: str) -> Callable[[object], bool]:
    """If the module was never imported, nothing is."""
    return lambda value: any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in names)


def _is_on_cuda(value: Any) -> bool:
    """As DLPack tells. Where our kernels cannot run, it is left to its framework to bring to the host."""
    if not hasattr(type(value), "__dlpack_device__"):
        return False
    if _instance_of("slangdiff.backends.cuda.arrays", "CudaArray")(value):  # perhaps the emulator's
        return True
    try:
        kind, _ = value.__dlpack_device__()
    except (BufferError, TypeError, ValueError, RuntimeError):  # it is traced, sharded, or has no memory
        return False
    return kind in _DLPACK_CUDA and BACKENDS["cuda"].part("device").is_usable()


_DLPACK_CUDA = (2, 13)  # plain memory, and managed
DEFAULT = "opencl"
BACKENDS = {
    "opencl": Backend(
        "slangdiff.backends.opencl",
        "OpenCL C",
        schedules=("items", "lanes"),
        handles="a pyopencl Device, Context or CommandQueue",
        is_handle=_instance_of("pyopencl", "Device", "Context", "CommandQueue"),
        adopts=_instance_of("pyopencl.array", "Array"),
    ),
    "glsl": Backend("slangdiff.backends.glsl", "GLSL", profiles=("opengl", "vulkan", "es300"), kernelless=("es300",)),
    "cuda": Backend("slangdiff.backends.cuda", "CUDA C", stand_in="emulator", adopts=_is_on_cuda),
    "wgsl": Backend("slangdiff.backends.wgsl", "WGSL"),
}


def backend(name: str) -> Backend:
    if not isinstance(name, str) or name not in BACKENDS:
        raise ArgumentError(f"`target` must be one of {', '.join(BACKENDS)}, but got {name!r}")
    return BACKENDS[name]


def offering(option: str) -> list[str]:
    """The back ends that have a profile or a schedule."""
    return [name for name, row in BACKENDS.items() if option in row.profiles + row.schedules]

"""WebGPU devices, which run WGSL on Vulkan, Metal or Direct3D 12."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from slangdiff.backends import driver_guards
from slangdiff.backends.shaders.device import ShaderDevice
from slangdiff.backends.wgsl.target import WGSL
from slangdiff.errors import DeviceError
from slangdiff.runtime.device import Offer

_KINDS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}  # the best first
_NO_DEVICE = (
    "no WebGPU device was found: install your GPU vendor's Vulkan driver, or Mesa's for the CPU "
    "(`apt install mesa-vulkan-drivers`)"
)


@functools.cache
def adapters() -> list[Any]:
    """There is at least one. wgpu also offers OpenGL, for which the target `glsl` is made."""
    try:
        import wgpu
    except ImportError:
        raise DeviceError("the target `wgsl` needs wgpu: `pip install wgpu`") from None
    driver_guards.claim_drivers()
    found = [x for x in wgpu.gpu.enumerate_adapters_sync() if not x.info["backend_type"].startswith("OpenGL")]
    if not found:
        raise DeviceError(_NO_DEVICE)
    return sorted(found, key=lambda adapter: _KINDS.get(adapter.info["adapter_type"], 2))


def _name(adapter: Any) -> str:
    return f"{adapter.info['device']} (WebGPU on {adapter.info['backend_type']})"


class WebGPUDevice(ShaderDevice):
    def __init__(self, adapter: Any) -> None:
        from slangdiff.backends.wgsl.context import WebGPUContext

        context = WebGPUContext(adapter, _name(adapter))
        super().__init__(context, _name(adapter))
        limits = context.limits
        self.most_groups = limits["max-compute-workgroups-per-dimension"]
        self.most_threads = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
        self.block_bytes = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 2**31 - 1) & -16
        self.most_buffer_bytes = self.block_bytes
        self.target = replace(WGSL, driver=self.driver)


@functools.cache
def _opened(index: int) -> WebGPUDevice:
    return WebGPUDevice(adapters()[index])


def offers() -> list[Offer]:
    return [Offer(_name(x), "for the target wgsl", functools.partial(_opened, k)) for k, x in enumerate(adapters())]

"""One WebGPU device, through wgpu. It asks for no optional feature, and for the largest sizes that the adapter has."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import wgpu

from slangdiff.abi.kernels import CompiledKernel
from slangdiff.backends.shaders.context import MOST_KEPT_BYTES, Context, Part, cannot_build, too_much_shared
from slangdiff.backends.shaders.launch import WORD, BindingTable
from slangdiff.backends.wgsl import NUMBER_BINDING
from slangdiff.errors import DeviceError
from slangdiff.ir.types import round_up
from slangdiff.runtime.memory import Array

T = TypeVar("T")

_ALIGNMENT = 16  # of the size of a uniform block


@dataclass(frozen=True)
class _Shader:
    pipeline: Any
    layout: Any
    bindings: list[int]
    numbers: tuple[str, ...]


class WebGPUContext(Context):
    def __init__(self, adapter: Any, name: str) -> None:
        super().__init__("slangdiff-webgpu")
        self._name = name
        self._device = self.call(adapter.request_device_sync)
        self._buffers: dict[int, Any] = {}
        self.limits: dict[str, int] = self._device.limits

    def call(self, work: Callable[[], T]) -> T:
        try:
            return super().call(work)
        except wgpu.GPUError as error:
            raise DeviceError(f"{self._name} failed: {error}") from None

    def build(self, kernel: CompiledKernel) -> _Shader:
        device, table = self._device, kernel.bindings
        assert isinstance(table, BindingTable)
        if table.group_bytes > (most := self.limits["max-compute-workgroup-storage-size"]):
            raise too_much_shared(kernel, self._name, most)
        kinds = {k: "storage" if written else "read-only-storage" for k, written in table.blocks.items()}
        kinds |= {k: "uniform" for k in (table.uniform_binding, NUMBER_BINDING) if k is not None}
        entries: Any = [{"binding": k, "visibility": "COMPUTE", "buffer": {"type": x}} for k, x in kinds.items()]
        try:
            layout = device.create_bind_group_layout(entries=entries)
            pipeline = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": device.create_shader_module(code=kernel.source), "entry_point": kernel.name},
            )
        except wgpu.GPUError as error:
            raise cannot_build(kernel, self._name, error) from None
        return _Shader(pipeline, layout, list(kinds), table.number_order)

    def bind(self, binding: int, size: int, parts: Sequence[Part], is_uniform: bool = False) -> None:
        size = max(round_up(size, _ALIGNMENT), _ALIGNMENT)
        if binding not in self._buffers or self._buffers[binding].size < size:
            usage = "UNIFORM | COPY_DST" if is_uniform else "STORAGE | COPY_DST | COPY_SRC"
            self._buffers[binding] = self._device.create_buffer(size=size, usage=usage)
        for offset, data in parts:
            if data.size:
                words = np.pad(data, (0, -data.nbytes % WORD)) if data.nbytes % WORD else data
                self._device.queue.write_buffer(self._buffers[binding], offset, words)

    def dispatch(self, shader: _Shader, groups: int, numbers: Mapping[str, int]) -> None:
        device, block = self._device, np.array([numbers.get(name, 0) for name in shader.numbers], np.int32)
        self.bind(NUMBER_BINDING, block.nbytes, [(0, block)], is_uniform=True)
        entries = [{"binding": k, "resource": {"buffer": self._buffers[k]}} for k in shader.bindings]
        encoder = device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(shader.pipeline)
        work.set_bind_group(0, device.create_bind_group(layout=shader.layout, entries=entries))
        work.dispatch_workgroups(groups)
        work.end()
        device.queue.submit([encoder.finish()])

    def read(self, binding: int, offset: int, target: Array) -> None:
        if target.size:
            words = self._device.queue.read_buffer(self._buffers[binding], offset, round_up(target.nbytes, WORD))
            target[...] = np.frombuffer(words, target.dtype, target.size)

    def finish(self) -> None:
        self._buffers = {k: buffer for k, buffer in self._buffers.items() if buffer.size <= MOST_KEPT_BYTES}

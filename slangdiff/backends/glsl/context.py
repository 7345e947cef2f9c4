"""A headless OpenGL context, on a thread of its own.

A context belongs to one thread at a time, and making one current displaces another. With its own thread, ours can be
used from any of the user's, and leaves alone whatever context they are drawing with.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from slangdiff.abi.kernels import CompiledKernel
from slangdiff.backends.shaders.context import MOST_KEPT_BYTES, Context, Part, cannot_build, too_much_shared
from slangdiff.backends.shaders.launch import FIRST_GROUP
from slangdiff.errors import DeviceError
from slangdiff.ir.types import round_up
from slangdiff.runtime.memory import Array

_SHARED_BYTES = 32 << 10  # that every driver allows


class OpenGLContext(Context):
    def __init__(self, index: int) -> None:
        """`index` counts EGL's devices. Other systems offer one."""
        try:
            import moderngl
        except ImportError:
            raise DeviceError("the target `glsl` needs moderngl: `pip install moderngl`") from None
        super().__init__("slangdiff-opengl")
        settings: dict[str, Any] = {"backend": "egl", "device_index": index} if sys.platform == "linux" else {}
        try:
            self.gl: Any = self.call(lambda: moderngl.create_context(430, standalone=True, **settings))
        except Exception as error:  # glcontext raises nothing more specific
            self._thread.stop()
            raise LookupError(str(error)) from None
        self._error = moderngl.Error
        self._buffers: dict[int, Any] = {}
        self.info: dict[str, Any] = self.call(lambda: self.gl.info)
        self.extensions: set[str] = self.call(lambda: self.gl.extensions)

    def release_later(self, shader: Any) -> None:
        self._thread.submit(shader.release)

    def build(self, kernel: CompiledKernel) -> Any:
        try:
            return self.gl.compute_shader(kernel.source)
        except self._error as error:
            renderer = self.info["GL_RENDERER"]
            if kernel.bindings.group_bytes > _SHARED_BYTES:
                raise too_much_shared(kernel, renderer, _SHARED_BYTES) from None
            raise cannot_build(kernel, renderer, error) from None

    def bind(self, binding: int, size: int, parts: Sequence[Part], is_uniform: bool = False) -> None:
        size = max(round_up(size, 8), 8)  # OpenGL has no empty buffers, and kernels read whole words
        if binding not in self._buffers:
            self._buffers[binding] = self.gl.buffer(reserve=size, dynamic=True)
        buffer = self._buffers[binding]
        if buffer.size < size:
            buffer.orphan(size)
        for offset, data in parts:
            if data.size:
                buffer.write(data, offset)
        (buffer.bind_to_uniform_block if is_uniform else buffer.bind_to_storage_buffer)(binding, size=size)

    def dispatch(self, shader: Any, groups: int, numbers: Mapping[str, int]) -> None:
        if numbers.get(FIRST_GROUP):
            self.gl.finish()  # or the driver would submit this with the last, and a watchdog time them as one
        for name, value in numbers.items():
            if (uniform := shader.get(name, None)) is not None:  # the driver drops those that are not used
                uniform.value = value
        shader.run(groups)
        self.gl.memory_barrier()

    def read(self, binding: int, offset: int, target: Array) -> None:
        if target.size:
            self._buffers[binding].read_into(target, target.nbytes, offset)

    def finish(self) -> str | None:
        for binding in [k for k, buffer in self._buffers.items() if buffer.size > MOST_KEPT_BYTES]:
            self._buffers.pop(binding).release()
        error: str = self.gl.error
        return None if error == "GL_NO_ERROR" else error

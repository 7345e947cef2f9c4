"""A headless OpenGL context, on a thread of its own.

A context belongs to one thread at a time, and making one current displaces another. With its own thread, ours can be
used from any of the user's, and leaves alone whatever context they are drawing with.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from slangdiff.backends import driver_guards
from slangdiff.backends.waiting import DriverThread
from slangdiff.errors import DeviceError
from slangdiff.ir.types import round_up
from slangdiff.runtime.memory import Array

T = TypeVar("T")
Part = tuple[int, Array]  # an offset in a buffer, and the bytes that lie there

_MOST_KEPT_BYTES = 32 << 20  # of a buffer that is kept for the next call


class Context:
    """Only `call` and the attributes are for other threads."""

    def __init__(self, index: int) -> None:
        """`index` counts EGL's devices. Other systems offer one."""
        try:
            import moderngl
        except ImportError:
            raise DeviceError("the target `glsl` needs moderngl: `pip install moderngl`") from None
        self._thread = DriverThread("slangdiff-opengl")
        settings: dict[str, Any] = {"backend": "egl", "device_index": index} if sys.platform == "linux" else {}
        try:
            self._gl: Any = self.call(lambda: moderngl.create_context(430, standalone=True, **settings))
        except Exception as error:  # glcontext raises nothing more specific
            self._thread.stop()
            raise LookupError(str(error)) from None
        self._error = moderngl.Error
        self._buffers: dict[int, Any] = {}
        self.info: dict[str, Any] = self.call(lambda: self._gl.info)
        self.extensions: set[str] = self.call(lambda: self._gl.extensions)

    def call(self, work: Callable[[], T]) -> T:
        driver_guards.claim_drivers()
        self._thread.require_idle()
        try:
            return self._thread.call(work)
        except KeyboardInterrupt:
            self._thread.abandon(lambda: None)  # it comes after `work`
            raise

    def release_later(self, resource: Any) -> None:
        self._thread.submit(resource.release)

    def build(self, source: str, name: str) -> Any:
        try:
            return self._gl.compute_shader(source)
        except self._error as error:
            renderer = self.info["GL_RENDERER"]
            raise DeviceError(
                f"{renderer} cannot build `{name}`. The fault is slangdiff's or the driver's.\n{error}"
            ) from None

    def bind(self, binding: int, size: int, parts: Sequence[Part], is_uniform: bool = False) -> None:
        """Outside `parts`, the buffer holds anything."""
        size = max(round_up(size, 8), 8)  # OpenGL has no empty buffers, and kernels read whole words
        if binding not in self._buffers:
            self._buffers[binding] = self._gl.buffer(reserve=size, dynamic=True)
        buffer = self._buffers[binding]
        if buffer.size < size:
            buffer.orphan(size)
        for offset, data in parts:
            if data.size:
                buffer.write(data, offset)
        (buffer.bind_to_uniform_block if is_uniform else buffer.bind_to_storage_buffer)(binding, size=size)

    def dispatch(self, shader: Any, groups: int, uniforms: Mapping[str, int]) -> None:
        for name, value in uniforms.items():
            if (uniform := shader.get(name, None)) is not None:  # the driver drops those that are not used
                uniform.value = value
        shader.run(groups)
        self._gl.memory_barrier()

    def read(self, binding: int, offset: int, target: Array) -> None:
        if target.size:
            self._buffers[binding].read_into(target, target.nbytes, offset)

    def finish(self) -> str | None:
        """Frees large buffers. Returns the error that the driver has met, if any: it raises none."""
        for binding in [k for k, buffer in self._buffers.items() if buffer.size > _MOST_KEPT_BYTES]:
            self._buffers.pop(binding).release()
        error: str = self._gl.error
        return None if error == "GL_NO_ERROR" else error

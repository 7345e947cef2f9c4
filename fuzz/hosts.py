"""Hosts for translated files, written as a user's would be: from the reflection alone, with no slangdiff.

`launch` takes inputs, buffers and sizes by their paths, returns the outputs by theirs, and changes buffers in place.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyopencl as cl

Json = dict[str, Any]
Values = list[tuple[Json, Any]]  # each argument of a kernel, with an array or an int

UNWRITTEN = 77  # fills an output, so that one which a kernel misses shows
DTYPES = {"bool": "u4", "int": "i4", "uint": "u4", "float": "f4", "double": "f8"}
DTYPES |= {f"{u}int{8 * n}_t": f"{u or 'i'}{n}" for u in ("", "u") for n in (1, 2, 8)}


def value_of(argument: Json, count: int, given: Json) -> Any:
    role, path = argument["role"], argument["path"]
    if role == "buffer":
        return given[path]
    if role == "length":
        return given[path].nbytes // given[f"{path} stride"]
    if "shape" not in argument:
        return {"count": count, "width": count, "height": 1}[role]
    array = np.zeros((count,) * argument["per_element"] + tuple(argument["shape"]), DTYPES[argument["type"]])
    array[...] = given[path] if role == "input" else UNWRITTEN
    return array


def values_for(kernel: Json, count: int, given: Json) -> Values:
    strides = {f"{x['path']} stride": x["stride"] for x in kernel["arguments"] if x["role"] == "buffer"}
    return [(argument, value_of(argument, count, given | strides)) for argument in kernel["arguments"]]


def is_written(argument: Json) -> bool:
    return argument["role"] == "output" or argument.get("writable", False)


def outputs(values: Values) -> Json:
    return {argument["path"]: value for argument, value in values if argument["role"] == "output"}


class OpenCLHost:
    flags = ("-t", "opencl")

    def __init__(self, device: cl.Device) -> None:
        self.queue = cl.CommandQueue(cl.Context([device]))
        self.build = functools.lru_cache(maxsize=1)(lambda source: cl.Program(self.queue.context, source).build(["-w"]))

    def launch(self, source: str, kernel: Json, count: int, given: Json) -> Json:
        context, values = self.queue.context, values_for(kernel, count, given)
        bound = [
            np.int32(x) if isinstance(x, int) else cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
            for _, x in values
        ]
        groups, size = -(-count // kernel["elements_per_group"]), kernel["local_size"]
        cl.Kernel(self.build(source), kernel["name"])(self.queue, (groups * size,), (size,), *bound)
        for (argument, value), buffer in zip(values, bound, strict=True):
            if is_written(argument):
                cl.enqueue_copy(self.queue, value, buffer)
        return outputs(values)


class OpenGLHost:
    flags = ("-t", "glsl")

    def __init__(self) -> None:
        import moderngl

        self.context = moderngl.create_context(430, standalone=True, backend="egl")

    def launch(self, source: str, kernel: Json, count: int, given: Json) -> Json:
        context, values = self.context, values_for(kernel, count, given)
        shader = context.compute_shader(source.replace("\n", f"\n#define {kernel['define']}\n", 1))
        numbers = {argument["uniform"]: value for argument, value in values if "uniform" in argument}
        uniforms = np.zeros(kernel["uniform_block"]["bytes"] if kernel["uniform_block"] else 0, np.uint8)
        memory = {block["binding"]: bytearray() for block in kernel["storage_blocks"]}
        written = []
        for argument, value in values:
            if "strides" in argument:
                dtype = f"{value.dtype.kind}{max(value.itemsize, 4)}"
                np.ndarray(value.shape, dtype, uniforms, argument["offset"], argument["strides"])[...] = value
            elif "binding" in argument:
                block = memory[argument["binding"]]
                offset = argument["offset_per_element"] * count if "offset_per_element" in argument else len(block)
                if "start" in argument:
                    numbers[argument["start"]["uniform"]] = offset // 4
                block += bytes(offset - len(block)) + value.tobytes() + bytes(-value.nbytes % 4)
                written += [(argument["binding"], offset, value)] * is_written(argument)

        buffers = {binding: context.buffer(data or bytes(4)) for binding, data in memory.items()}
        for binding, buffer in buffers.items():
            buffer.bind_to_storage_buffer(binding)
        if uniforms.size:
            context.buffer(uniforms).bind_to_uniform_block(kernel["uniform_block"]["binding"])
        for group in range(-(-count // kernel["elements_per_group"])):  # one at a time, to try `first_group`
            for name, value in (numbers | {kernel["first_group"]["uniform"]: group}).items():
                if shader.get(name, None):
                    shader[name] = value
            shader.run(1)
        context.memory_barrier()
        for binding, offset, value in written:
            buffers[binding].read_into(value, value.nbytes, offset)
        assert context.error == "GL_NO_ERROR"
        return outputs(values)

"""Hosts for translated files, written as a user's would be: from the reflection alone, with no slangdiff.

`launch` takes inputs, buffers and sizes by their paths, returns the outputs by theirs, and changes buffers in place.
"""

from __future__ import annotations

import functools
import subprocess
import tempfile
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


class Blocks:
    """The bytes of a shader's blocks, by their bindings, and each of its ints with the facts that say where it goes."""

    def __init__(self, kernel: Json, count: int, values: Values) -> None:
        self.numbers = [(argument, value) for argument, value in values if isinstance(value, int)]
        self.storage = {block["binding"]: bytearray() for block in kernel["storage_blocks"]}
        self.written = []
        uniform = kernel["uniform_block"]
        self.uniform = {uniform["binding"]: bytearray(uniform["bytes"])} if uniform else {}
        for argument, value in values:
            if "strides" in argument:
                dtype, block = f"{value.dtype.kind}{max(value.itemsize, 4)}", self.uniform[argument["binding"]]
                np.ndarray(value.shape, dtype, block, argument["offset"], argument["strides"])[...] = value
            elif "binding" in argument:
                block = self.storage[argument["binding"]]
                offset = argument["offset_per_element"] * count if "offset_per_element" in argument else len(block)
                if "start" in argument:
                    self.numbers.append((argument["start"], offset // 4))
                block += bytes(offset - len(block)) + value.tobytes() + bytes(-value.nbytes % 4)
                self.written += [(argument["binding"], offset, value)] * is_written(argument)
        self.storage = {binding: data or bytes(4) for binding, data in self.storage.items()}
        groups = range(-(-count // kernel["elements_per_group"]))  # one at a time, to try `first_group`
        self.dispatches = [[*self.numbers, (kernel["first_group"], group)] for group in groups]


class OpenGLHost:
    flags = ("-t", "glsl")

    def __init__(self) -> None:
        import moderngl

        self.context = moderngl.create_context(430, standalone=True, backend="egl")

    def launch(self, source: str, kernel: Json, count: int, given: Json) -> Json:
        context, values = self.context, values_for(kernel, count, given)
        shader = context.compute_shader(source.replace("\n", f"\n#define {kernel['define']}\n", 1))
        blocks = Blocks(kernel, count, values)
        buffers = {binding: context.buffer(data) for binding, data in blocks.storage.items()}
        for binding, buffer in buffers.items():
            buffer.bind_to_storage_buffer(binding)
        for binding, data in blocks.uniform.items():
            context.buffer(data).bind_to_uniform_block(binding)
        for numbers in blocks.dispatches:
            for place, value in numbers:
                if shader.get(place["uniform"], None):
                    shader[place["uniform"]] = value
            shader.run(1)
        context.memory_barrier()
        for binding, offset, value in blocks.written:
            buffers[binding].read_into(value, value.nbytes, offset)
        assert context.error == "GL_NO_ERROR"
        return outputs(values)


class WebGPUHost:
    flags: tuple[str, ...] = ("-t", "wgsl")
    features: tuple[str, ...] = ()

    def __init__(self) -> None:
        import wgpu

        self.device = wgpu.gpu.request_adapter_sync().request_device_sync(required_features=self.features)

    def stage(self, source: str, kernel: Json) -> Json:
        return {"module": self.device.create_shader_module(code=source), "entry_point": kernel["name"]}

    def launch(self, source: str, kernel: Json, count: int, given: Json) -> Json:
        device, values = self.device, values_for(kernel, count, given)
        blocks, number_block = Blocks(kernel, count, values), kernel.get("number_block")
        uniform = blocks.uniform | ({number_block["binding"]: bytes(number_block["bytes"])} if number_block else {})
        kinds = {x["binding"]: "storage" if x["writable"] else "read-only-storage" for x in kernel["storage_blocks"]}
        kinds |= dict.fromkeys(uniform, "uniform")
        usage = "STORAGE | UNIFORM | COPY_SRC | COPY_DST"
        buffers = {
            k: device.create_buffer_with_data(data=x, usage=usage) for k, x in (blocks.storage | uniform).items()
        }
        layout = device.create_bind_group_layout(
            entries=[{"binding": k, "visibility": "COMPUTE", "buffer": {"type": x}} for k, x in kinds.items()]
        )
        entries = [{"binding": k, "resource": {"buffer": x}} for k, x in buffers.items()]
        pushed = kernel.get("push_constant_bytes", 0)
        pipeline = device.create_compute_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[layout], immediate_size=pushed),
            compute=self.stage(source, kernel),
        )
        for numbers in blocks.dispatches:
            encoder = device.create_command_encoder()
            work = encoder.begin_compute_pass()
            work.set_pipeline(pipeline)
            work.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
            ints = np.zeros((pushed or number_block["bytes"]) // 4, np.int32)
            for place, value in numbers:
                ints[place["push_constant_offset" if pushed else "number_offset"] // 4] = value
            if pushed:
                work.set_immediates(0, ints, data_size=pushed)
            else:
                device.queue.write_buffer(buffers[number_block["binding"]], 0, ints)
            work.dispatch_workgroups(1)
            work.end()
            device.queue.submit([encoder.finish()])
        for binding, offset, value in blocks.written:
            data = device.queue.read_buffer(buffers[binding])
            value[...] = np.frombuffer(data, value.dtype, value.size, offset).reshape(value.shape)
        return outputs(values)


class VulkanHost(WebGPUHost):
    """glslang makes SPIR-V of the Vulkan profile, which wgpu takes too."""

    flags = ("-t", "glsl", "--profile", "vulkan")
    features = ("immediates", "shader-f64", "shader-int64", "memory-decoration-coherent")

    def stage(self, source: str, kernel: Json) -> Json:
        with tempfile.NamedTemporaryFile() as binary:
            command = ["glslangValidator", "-V", "--stdin", "-S", "comp", f"-D{kernel['define']}", "-o", binary.name]
            subprocess.run(command, input=source, text=True, capture_output=True, check=True)
            return {"module": self.device.create_shader_module(code=binary.read()), "entry_point": "main"}

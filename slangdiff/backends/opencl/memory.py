"""PyOpenCL arrays, which stay on their device. One kernel converts, broadcasts and copies them there."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import pyopencl as cl
import pyopencl.array

from slangdiff.backends import driver_guards, totals
from slangdiff.backends.opencl.device import OpenCLDevice, open_handle
from slangdiff.errors import ArgumentError, DeviceError
from slangdiff.ir.types import round_up
from slangdiff.runtime.memory import Array, DeviceMemory, DType, Shape, footprint, is_opaque

_C_TYPES = {"b1": "uchar", "f4": "float", "f8": "double"}
_C_TYPES |= {f"i{size}": name for size, name in ((1, "char"), (2, "short"), (4, "int"), (8, "long"))}
_C_TYPES |= {f"u{size}": f"u{_C_TYPES[f'i{size}']}" for size in (1, 2, 4, 8)}
# Any driver can load and store a half, as a float.
_C_TYPES["f2"] = "float"
_READ = ("((global const source_t *)(at))->value", "vload_half(0, (global const half *)(at))")
_WRITE = ("((global target_t *)(at))->value = (TARGET)(x)", "vstore_half((float)(x), 0, (global half *)(at))")

# `plan` holds two byte offsets, how many axes and cells there are, then a length and two byte strides for each axis.
# A field of a packed structured array may lie at any address, hence the packed structs.
_TRANSFER = """
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef struct __attribute__((packed)) { SOURCE value; } source_t;
typedef struct __attribute__((packed)) { TARGET value; } target_t;

long place(long index, global const long *axes, long count, int side) {
    long offset = 0;
    for (long k = count - 1; k >= 0; k--) {
        offset += index % axes[3 * k] * axes[3 * k + side];
        index /= axes[3 * k];
    }
    return offset;
}

kernel void transfer(global const char *source, global char *target, global const long *plan) {
    long index = get_global_id(0);
    if (index >= plan[3]) return;
    source += plan[0] + place(index, plan + 4, plan[2], 1);
    target += plan[1] + place(index, plan + 4, plan[2], 2);
    WRITE(target, READ(source));
}
"""


def _view(array: Array, shape: Shape, strides: Shape, dtype: DType, offset: int) -> Array:
    home = array.queue or array.context
    return cl.array.Array(home, shape, dtype, strides=strides, data=array.base_data, offset=offset, events=array.events)


@functools.lru_cache(maxsize=64)
def _transfer_kernel(device: OpenCLDevice, source: DType, target: DType) -> cl.Kernel:
    if any(dtype.str[1:] not in _C_TYPES for dtype in (source, target)):
        raise ArgumentError(f"a device array cannot be converted from {source} to {target}")
    types = {"SOURCE": _C_TYPES[source.str[1:]], "TARGET": _C_TYPES[target.str[1:]]}
    types["READ(at)"] = _READ[source == np.float16]
    types["WRITE(at, x)"] = _WRITE[target == np.float16]
    return device.build("".join(f"#define {name} {type}\n" for name, type in types.items()) + _TRANSFER, "transfer")


class OpenCLMemory(DeviceMemory):
    """It works on the queue of the first array. The other queues wait for it, and it for them, on the device."""

    noun = "PyOpenCL array"
    device: OpenCLDevice

    def __init__(self, arrays: Sequence[Array]) -> None:
        driver_guards.claim_drivers()
        context = arrays[0].context
        if any(array.context != context for array in arrays):
            raise ArgumentError("the PyOpenCL arrays of one call must share a context, but these are in several")
        queues = list(dict.fromkeys(array.queue for array in arrays if array.queue is not None))
        self.device = open_handle(queues[0] if queues and context.num_devices > 1 else context)
        self._home = queues[0] if queues else self.device.queue
        is_unordered = self._home.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.queue = cl.CommandQueue(context, self._home.device) if is_unordered else self._home
        self.is_followed = bool(queues)  # if not, nothing tells us where the user will read the results
        self._others = [queue for queue in queues if queue != self.queue]
        self._arrays = list(arrays)
        self.device.waiter.require_idle()
        pending = [*map(_marker, self._others), *(event for array in arrays for event in array.events)]
        if pending:
            cl.enqueue_barrier(self.queue, wait_for=pending)

    def publish(self, done: cl.Event) -> None:
        """Puts whatever is next done with the call's arrays behind `done`."""
        self.queue.flush()
        for array in self._arrays:
            array.events[:] = [done]  # it follows those that it replaces, and `add_event` may wait
        for queue in self._others:
            cl.enqueue_barrier(queue, wait_for=[done])

    @staticmethod
    def member(array: Array, name: str) -> Array:
        dtype, offset = array.dtype.fields[name][:2]
        inner = np.empty(dtype.shape, dtype.base).strides
        return _view(array, array.shape + dtype.shape, array.strides + inner, dtype.base, array.offset + offset)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        try:
            self._arrays.append(cl.array.Array(self._home, shape, dtype))
        except cl.Error as error:
            raise DeviceError(f"{self.device.name} has no room for an array of shape {shape}: {error}") from None
        return self._arrays[-1]

    def zeros(self, shape: Shape, dtype: DType) -> Array:
        array = self.empty(shape, dtype)
        if array.size:
            self.publish(cl.enqueue_fill_buffer(self.queue, array.base_data, np.zeros(1, np.uint8), 0, array.nbytes))
        return array

    def total(self, partials: Array, into: Array, adds: bool = False) -> None:
        totals.add_up(self, [(partials, into)], adds)

    def totals(self, sums: Sequence[tuple[Array, Array]]) -> None:
        totals.add_up(self, sums, adds=False)

    def assign(self, target: Array, source: Array) -> None:
        if isinstance(target, np.ndarray):
            dense = self.dense(source, source.shape, source.dtype)
            self.device.waiter.call(self.queue.finish)
            target[...] = dense.get(self.queue)
        elif target.dtype.names:
            for name in target.dtype.names:
                self.assign(self.member(target, name), self.member(source, name))
        else:
            self._transfer(target, source)

    def overlap(self, first: Array, second: Array) -> bool:
        if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
            return not (is_opaque(first) or is_opaque(second)) and super().overlap(first, second)
        is_one_buffer = bool(first.size and second.size and first.base_data == second.base_data)
        return is_one_buffer and super().overlap(footprint(first), footprint(second))

    def _transfer(self, target: Array, source: Array) -> None:
        """The source is broadcast."""
        shape = target.shape
        if 0 in shape:
            return
        axes = zip(shape, _strides(source, shape), _strides(target, shape), strict=True)
        plan = [source.offset, target.offset, len(shape), target.size, *(number for axis in axes for number in axis)]
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        table = cl.Buffer(self.device.context, flags, hostbuf=np.array(plan, np.int64))
        _, local_size = self.device.group_shapes("items", tiny=False)[0]
        items = round_up(target.size, local_size)
        built = _transfer_kernel(self.device, source.dtype, target.dtype)
        self.device.run(built, items, local_size, (source.base_data, target.base_data, table), self)


MEMORY = OpenCLMemory


def _marker(queue: cl.CommandQueue) -> cl.Event:
    marker = cl.enqueue_marker(queue)
    queue.flush()
    return marker


def _strides(array: Array, shape: Shape) -> list[int]:
    own = [0 if length == 1 else stride for length, stride in zip(array.shape, array.strides, strict=True)]
    return [0] * (len(shape) - len(own)) + own

"""Arrays on a card, and the frameworks that they come from.

An array's layout is a NumPy array at the card's addresses, whose cells are never touched. So NumPy works out views and
overlaps, and reads and writes DLPack's records, in which only the device has to be changed.
"""

from __future__ import annotations

import ctypes
import math
import sys
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from slangdiff.backends.cuda import device as devices
from slangdiff.backends.cuda.card import LEGACY_STREAM
from slangdiff.errors import ArgumentError
from slangdiff.runtime.memory import DType, Shape

if TYPE_CHECKING:
    from slangdiff.backends.cuda.memory import CudaMemory

_CPU, _CUDA = 1, 2  # DLPack's kinds of device
_NO_STREAM = -1
_DEVICE_OFFSET = 8  # in a DLTensor, after the address
_RECORD = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _relabelled(capsule: Any, kind: int, ordinal: int) -> Any:
    (ctypes.c_int32 * 2).from_address(_RECORD(capsule, b"dltensor") + _DEVICE_OFFSET)[:] = [kind, ordinal]
    return capsule


def _layout(address: int, shape: Shape, strides: Shape | None, dtype: DType, owner: object) -> Any:
    """It keeps `owner` alive. An empty array may have no address, which NumPy would refuse."""
    facts = {"data": (address or 256, False), "shape": shape, "strides": strides, "typestr": dtype.str, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=facts, owner=owner))


@dataclass(frozen=True)
class Home:
    """Where an array is, and the stream that its work is queued on. This kind knows nothing but DLPack."""

    device: devices.CudaDevice
    stream: int = LEGACY_STREAM
    namespace: Any = None  # whose `from_dlpack` makes results
    is_ordered = False  # its framework gives the memory of an array that is dropped only to later work on that stream

    def adopt(self, value: Any, **options: object) -> CudaArray:
        try:
            capsule = _relabelled(value.__dlpack__(**options), _CPU, 0)
            exporter = SimpleNamespace(__dlpack__=lambda **_: capsule)
            return CudaArray(np.from_dlpack(exporter), self)
        except (BufferError, RuntimeError, TypeError) as error:
            raise ArgumentError(f"an array of {value.dtype} on a CUDA device cannot be used: {error}") from None

    def empty(self, shape: Shape, dtype: DType) -> CudaArray:
        card, block = self.device.card, _Block()
        with card.current():
            address = card.allocate(max(math.prod(shape) * dtype.itemsize, 1), self.stream)
        weakref.finalize(block, card.release, address, self.stream).atexit = False
        return CudaArray(_layout(address, shape, None, dtype, block), self)

    def give(self, array: CudaArray) -> Any:
        return self.namespace.from_dlpack(array) if self.namespace else array


class _Block:
    """Its memory is freed when it is."""


class _LentHome(Home):
    is_ordered = True


class _CuPyHome(Home):
    is_ordered = True

    def empty(self, shape: Shape, dtype: DType) -> CudaArray:
        cuda = self.namespace.cuda
        with cuda.Device(self.device.card.ordinal):
            return self.adopt(self.namespace.empty(shape, dtype), stream=_NO_STREAM)


class _TorchHome(Home):
    """It asks a tensor for its layout, which is quicker than DLPack, and works on one that needs a gradient."""

    is_ordered = True

    def adopt(self, value: Any, **options: object) -> CudaArray:
        name = str(value.dtype).removeprefix("torch.")
        if name not in np.sctypeDict or value.layout != self.namespace.strided:
            raise ArgumentError(f"a CUDA tensor must be dense and of a dtype that NumPy has, but got one of {name}")
        dtype, value = np.dtype(name), value.resolve_neg()
        strides = tuple(stride * dtype.itemsize for stride in value.stride())
        return CudaArray(_layout(value.data_ptr(), tuple(value.shape), strides, dtype, value), self)

    def empty(self, shape: Shape, dtype: DType) -> CudaArray:
        torch = self.namespace
        tensor = torch.empty(shape, dtype=getattr(torch, dtype.name), device=self.place())
        array = self.adopt(tensor)
        array.whole = tensor
        return array

    def place(self) -> Any:
        return self.namespace.device("cuda", self.device.card.ordinal)

    def give(self, array: CudaArray) -> Any:
        return super().give(array) if array.whole is None else array.whole


def adopt(value: Any) -> CudaArray:
    if isinstance(value, CudaArray):
        return value
    ordinal = int(value.__dlpack_device__()[1])
    device, torch, cupy = devices.numbered(ordinal), sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        return _TorchHome(device, torch.cuda.current_stream(ordinal).cuda_stream or LEGACY_STREAM, torch).adopt(value)
    if cupy and isinstance(value, cupy.ndarray):
        with cupy.cuda.Device(ordinal):
            stream = cupy.cuda.get_current_stream().ptr or LEGACY_STREAM
            return _CuPyHome(device, stream, cupy).adopt(value, stream=_NO_STREAM)
    namespace = value.__array_namespace__() if hasattr(value, "__array_namespace__") else None
    array = Home(device, LEGACY_STREAM, namespace).adopt(value, stream=LEGACY_STREAM)
    array.is_frozen = isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))
    return array


def lent(value: Any, stream: int) -> CudaArray:
    """A buffer that a framework lends to a callback, whose work goes on `stream`."""
    return _LentHome(devices.numbered(int(value.__dlpack_device__()[1])), stream or LEGACY_STREAM).adopt(value)


class CudaArray:
    """It has as much of a NumPy array's interface as the runtime uses, and DLPack's."""

    whole: Any = None  # the framework's own array, if we made one and this is all of it

    def __init__(self, layout: Any, home: Home, is_frozen: bool = False) -> None:
        self._layout, self.home, self.is_frozen = layout, home, is_frozen
        self.address = self.offset = layout.ctypes.data
        self.shape, self.strides, self.dtype, self.flags = layout.shape, layout.strides, layout.dtype, layout.flags
        self.ndim, self.size, self.nbytes = layout.ndim, layout.size, layout.nbytes

    def __repr__(self) -> str:
        return f"<array of {self.dtype} with shape {self.shape} on {self.home.device.name}>"

    def _view(self, layout: Any) -> CudaArray:
        return CudaArray(layout, self.home, self.is_frozen)

    def _memory(self) -> CudaMemory:
        from slangdiff.backends.cuda.memory import CudaMemory

        return CudaMemory([self])

    def __getitem__(self, index: Any) -> CudaArray:
        """Only for ints and slices: NumPy would read the cells for anything else."""
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, int | slice) or part is ... for part in parts):
            raise TypeError("an array on a CUDA device takes only ints and slices as indices")
        return self._view(self._layout[parts if ... in parts else (*parts, ...)])

    def transpose(self, axes: Shape) -> CudaArray:
        return self._view(self._layout.transpose(axes))

    def broadcast_to(self, shape: Shape) -> CudaArray:
        return self._view(np.broadcast_to(self._layout, shape))

    def reshape(self, shape: Shape) -> CudaArray:
        if shape == self.shape:
            return self
        dense = self if self.flags.c_contiguous else self._memory().copy(self, self.shape, self.dtype)
        array = dense._view(dense._layout.reshape(shape))
        array.whole = None if dense.whole is None else dense.whole.reshape(shape)
        return array

    def astype(self, dtype: DType, copy: bool = True) -> CudaArray:
        return self._memory().copy(self, self.shape, dtype) if copy or dtype != self.dtype else self

    def __truediv__(self, divisor: float) -> CudaArray:
        """For a whole divisor."""
        result = self.home.empty(self.shape, np.dtype(np.float32))
        self._memory().transfer(result, self, int(divisor))
        return result

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.home.device.card.ordinal

    def __dlpack__(self, stream: int | None = None, **_: object) -> Any:
        if stream != _NO_STREAM:
            self.home.device.card.order(self.home.stream, stream or LEGACY_STREAM)
        layout = _layout(self.address, self.shape, self.strides, self.dtype, self._layout)
        return _relabelled(layout.__dlpack__(), *self.__dlpack_device__())

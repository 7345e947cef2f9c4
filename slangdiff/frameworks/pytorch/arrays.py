"""The step from a tensor to one of our arrays, and back. Nothing else looks at a tensor's memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from slangdiff.abi.signature import FieldPath
from slangdiff.errors import ArgumentError
from slangdiff.frameworks import holds
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.memory import Array, DType, adopter, viewed
from slangdiff.runtime.values import title

_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)


def to_array(tensor: torch.Tensor) -> Array:
    """For reading. It shares the tensor's memory if NumPy can, or if that is on a card that runs our kernels."""
    is_foreign = tensor.dtype not in _NUMPY_FLOATS and tensor.is_floating_point()
    tensor = tensor.float() if is_foreign else tensor
    return viewed(tensor) if not tensor.is_cpu and adopter(tensor) else tensor.numpy(force=True)


def shared_array(tensor: torch.Tensor, path: FieldPath) -> Array:
    """For writing."""
    try:
        return viewed(tensor) if adopter(tensor) else tensor.detach().numpy()
    except (RuntimeError, TypeError):
        raise ArgumentError(
            f"{title(path)} is used in place, so it wants a dense tensor of a dtype that NumPy has, on the CPU or, "
            f"with the extra `cuda`, on a CUDA device, but got one of {tensor.dtype} on {tensor.device}"
        ) from None


def to_tensor(array: Array, device: torch.device | None = None) -> torch.Tensor:
    tensor: torch.Tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array.home.give(array)
    return tensor if device is None else tensor.to(device)


def device_of(tensors: Sequence[torch.Tensor]) -> torch.device | None:
    """Where the results of a call belong, unless that is the CPU."""
    return next((tensor.device for tensor in tensors if not tensor.is_cpu), None)


@cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    """That of `to_array`."""
    is_foreign = dtype.is_floating_point and dtype not in _NUMPY_FLOATS
    return np.dtype("float32" if is_foreign else str(dtype).removeprefix("torch."))


def torch_dtype(dtype: DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def each_tensor(value: Any, convert: Callable[[torch.Tensor], Any]) -> Any:
    """Converts a tensor, or those in a list."""
    if isinstance(value, torch.Tensor):
        return convert(value)
    return [each_tensor(item, convert) for item in value] if holds(value, torch.Tensor) else value


def shared_arrays(binder: Binder, values: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call, with an array that shares its memory in the place of each tensor."""
    return binder.walk(values, lambda path, leaf, _: each_tensor(leaf, lambda tensor: shared_array(tensor, path)))

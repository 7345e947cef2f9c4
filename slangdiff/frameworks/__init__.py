"""Shaders as operations of PyTorch and JAX. `operations` and `rules` serve both, and import neither."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from slangdiff.runtime.structs import is_sequence

if TYPE_CHECKING:
    from slangdiff.runtime.binding import Binder

P = ParamSpec("P")
T = TypeVar("T")

PLAIN = frozenset([np.ndarray, float, int, bool])


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this code, or would try to trace the functions that it calls."""
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    return bool(torch.compiler.is_dynamo_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback())


def uncompiled(method: Callable[P, T]) -> Callable[P, T]:
    """`torch.compile` is to run it between two graphs, and not to trace it."""

    @functools.wraps(method)
    def guarded(*args: P.args, **named: P.kwargs) -> T:
        if is_compiling():
            from slangdiff.frameworks.pytorch import dynamo

            result: T = dynamo.outside(method, *args, **named)
            return result
        return method(*args, **named)

    return guarded


def has_torch_tensors(binder: Binder, values: Mapping[str, Any], targets: Mapping[Any, Any] | None = None) -> bool:
    """Whether any is a PyTorch tensor, or holds one. If PyTorch was never imported, none can."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    if tensor is None:
        return False
    if any(isinstance(value, tensor) for value in (*values.values(), *(targets or {}).values())):
        return True
    found: list[bool] = []
    binder.walk(values, lambda _, leaf, __: found.append(holds(leaf, tensor)))
    return any(found)


def holds(value: Any, kind: type) -> bool:
    """Whether it is of that kind, or is a list that holds one at any depth."""
    if isinstance(value, float | int | np.ndarray):
        return False
    return isinstance(value, kind) or (is_sequence(value) and any(holds(item, kind) for item in value))

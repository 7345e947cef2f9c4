"""Shaders as operations of PyTorch and JAX. `operations` and `rules` serve both, and import neither."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping

import numpy as np

_PLAIN = frozenset([np.ndarray, float, int, bool])


def has_torch_tensors(values: Iterable[object]) -> bool:
    """Whether any is a PyTorch tensor, or holds one. If PyTorch was never imported, none can."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    for value in values if tensor else ():
        if value.__class__ in _PLAIN:
            continue
        items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
        if isinstance(value, tensor or ()) or has_torch_tensors(items):
            return True
    return False

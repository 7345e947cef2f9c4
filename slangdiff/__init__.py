"""A source-to-source automatic differentiation compiler for Slang shaders."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from slangdiff.errors import ArgumentError, CompileError, DeviceError, Error
from slangdiff.markers import call_id, grid, inplace

if TYPE_CHECKING:
    from slangdiff.gradient_check.check import gradcheck
    from slangdiff.runtime.module import load, loads
    from slangdiff.runtime.textures import Sampler
    from slangdiff.runtime.translate import translate

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceError",
    "Error",
    "Sampler",
    "call_id",
    "gradcheck",
    "grid",
    "inplace",
    "load",
    "loads",
    "translate",
]

# These need NumPy, which the commands that only compile should not wait for.
_HOMES = {
    "gradcheck": "gradient_check.check",
    "load": "runtime.module",
    "loads": "runtime.module",
    "translate": "runtime.translate",
    "Sampler": "runtime.textures",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'slangdiff' has no attribute {name!r}")
    return getattr(importlib.import_module(f"slangdiff.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Shaders in JAX programs: `slangdiff.jax.wrap(module.function)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from slangdiff.errors import ArgumentError
from slangdiff.runtime.function import Function
from slangdiff.runtime.values import describe

try:
    from slangdiff.frameworks import primitive
except ModuleNotFoundError as error:
    if error.name != "jax":
        raise
    raise ModuleNotFoundError("slangdiff.jax needs JAX: `pip install jax`", name="jax") from None

__all__ = ["wrap"]


def wrap(function: Function) -> Callable[..., Any]:
    """`function` for JAX arrays. It takes the same arguments, and works under `jit`, `grad`, `jvp` and `vmap`."""
    if not isinstance(function, Function):
        raise ArgumentError(f"`wrap` wants a function of a module, such as `m.brdf`, but got {describe(function)}")
    return _Wrapped(function)


class _Wrapped:
    def __init__(self, function: Function) -> None:
        self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        self.__signature__ = function.__signature__
        self._function = function
        self._site = function._site

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self._function,)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return primitive.call(self._site, args, named)

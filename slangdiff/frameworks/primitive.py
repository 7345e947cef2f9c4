"""Operations as one JAX primitive. Compiled code calls back to the host to run them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from slangdiff.abi.signature import FieldPath
from slangdiff.errors import ArgumentError, Error
from slangdiff.frameworks import rules
from slangdiff.frameworks.operations import Operation, Site, leaves
from slangdiff.runtime.values import STORED, as_array, members, title


def call(site: Site, values: Mapping[str, Any]) -> Any:
    """Every argument is an operand, so one site serves all calls."""
    binder = site.runner.binder
    given = leaves(binder, {name: _by_member(value) for name, value in values.items()})
    operands = {path: _operand(site, path, value) for path, value in given}
    operation = Operation.primal(site, list(operands))
    results = _apply(operation, list(operands.values()))
    return binder.pack(dict(zip(operation.results, results, strict=True)))


def _by_member(value: Any) -> Any:
    """JAX has no structured arrays."""
    inner = None if isinstance(value, tuple) else members(value)
    return {name: _by_member(member) for name, member in inner.items()} if inner else value


def _operand(site: Site, path: FieldPath, value: Any) -> Any:
    """What is not JAX's gets the shader's dtype here, since JAX would narrow 64-bit numbers its own way."""
    part = site.runner.binder.fields.get(path)
    if part and not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        value = as_array(value, part.scalar, path, part.scalar).astype(STORED[part.scalar], copy=False)
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{title(path)} is not an array: {error}") from None


def _apply(operation: Operation, arrays: Sequence[Any]) -> list[Any]:
    return list(_PRIMITIVE.bind(*arrays, operation=operation))


def _results(*arrays: Any, operation: Operation) -> list[jax.core.ShapedArray]:
    # Compiling belongs here, and not in the callback, whose thread flushes subnormal numbers to zero.
    described = operation.describe(arrays)
    if any(jax.dtypes.canonicalize_dtype(dtype) != dtype for _, dtype in described):
        raise Error(
            f"`{operation.site.runner.export.name}` gives 64-bit numbers, which JAX has turned off: "
            'call `jax.config.update("jax_enable_x64", True)` first'
        )
    return [_SHAPED(shape, dtype) for shape, dtype in described]


def _run(*arrays: Any, operation: Operation) -> list[Any]:
    _results(*arrays, operation=operation)
    return list(map(jnp.asarray, operation.run([np.asarray(array) for array in arrays])))


def _lower(context: mlir.LoweringRuleContext, *operands: Any, operation: Operation) -> Any:
    # `jax.pure_callback` would make JAX arrays of the operands, which can wait for the very thread that runs it.
    def callback(*arrays: Any) -> tuple[Any, ...]:
        return tuple(operation.run(arrays))

    types = context.avals_in, context.avals_out
    results, _, _ = _CALLBACK(context, callback, None, operands, *types, has_side_effect=False, returns_token=False)
    return results


def _jvp(arrays: Sequence[Any], changes: Sequence[Any], operation: Operation) -> tuple[list[Any], list[Any]]:
    keys, results = operation.operands, _apply(operation, arrays)
    given = {
        key: change
        for key, change in zip(keys, changes, strict=True)
        if not isinstance(change, ad.Zero) and change.dtype != jax.dtypes.float0
    }
    found = rules.push_forward(operation, dict(zip(keys, arrays, strict=True)), given, _apply)
    zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    return results, [found.get(path, zero) for path, zero in zip(operation.results, zeros, strict=True)]


def _transpose(adjoints: Sequence[Any], *arrays: Any, operation: Operation) -> list[Any]:
    operands = dict(zip(operation.operands, arrays, strict=True))
    linear = {key: x.aval for key, x in operands.items() if isinstance(x, ad.UndefinedPrimal)}
    known = {key: x for key, x in operands.items() if key not in linear}
    given = {path: x for path, x in zip(operation.results, adjoints, strict=True) if not isinstance(x, ad.Zero)}
    found = rules.pull_back(operation, known, given, linear, _apply)
    return [_summed(found[key], linear[key]) if key in found else None for key in operands]


def _summed(adjoint: Any, operand: jax.core.ShapedArray) -> Any:
    """An operand that `vmap` does not map is used at every index."""
    axes = [axis for axis, length in enumerate(operand.shape) if adjoint.shape[axis] != length]
    return (adjoint.sum(axes, keepdims=True) if axes else adjoint).astype(operand.dtype)


def _map(arrays: Sequence[Any], axes: Sequence[int | None], operation: Operation) -> tuple[list[Any], list[int]]:
    mapped = [
        jnp.expand_dims(array, 0) if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    return _apply(operation.mapped(), mapped), [0] * len(operation.results)


_SHAPED: Callable[..., jax.core.ShapedArray] = jax.core.ShapedArray
_CALLBACK: Callable[..., Any] = mlir.emit_python_callback
_PRIMITIVE: Any = Primitive("slangdiff")
_PRIMITIVE.multiple_results = True
_PRIMITIVE.def_impl(_run)
_PRIMITIVE.def_abstract_eval(_results)
mlir.register_lowering(_PRIMITIVE, _lower, cacheable=False)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _map

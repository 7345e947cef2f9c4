"""Operations as one JAX primitive. Compiled code calls back to Python, which on a CUDA card only queues kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, get_abstract_mesh

from slangdiff.abi.signature import FieldPath
from slangdiff.backends import BACKENDS
from slangdiff.errors import ArgumentError, Error
from slangdiff.frameworks import holds, rules
from slangdiff.frameworks.operations import Operation, Site, as_operand, leaves, shaped_grids, with_packed_textures
from slangdiff.markers import Grid
from slangdiff.runtime import destinations
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.memory import Description, DType, Shape, adopter, memory_of
from slangdiff.runtime.textures import Region, Sampler
from slangdiff.runtime.values import title


def call(site: Site, args: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
    binder = site.runner.binder
    values, targets = destinations.taken(binder, args, named)
    for name in targets:
        raise ArgumentError(f"{title((name,), 'output')} cannot be written in place, since JAX's arrays never change")
    found = with_packed_textures(binder, leaves(binder, values), partial(_operand, binder), _joined)
    given = {path: _operand(binder, path, leaf) for path, leaf in found.items()}
    operands = {path: x for path, x in given.items() if isinstance(x, jax.Array)}
    grids = {path: x for path, x in given.items() if isinstance(x, Grid)}
    if constants := {path: x for path, x in given.items() if path not in operands and path not in grids}:
        site = Site(site.runner, constants)
    operation = site.primal(list(operands), shaped_grids(binder, grids, (operands | constants).items()))
    results = _apply(operation, list(operands.values()))
    return binder.pack(dict(zip(operation.results, results, strict=True)))


def _operand(binder: Binder, path: FieldPath, value: Any) -> Any:
    """An array of JAX's, unless JAX cannot hold it: it would narrow 64-bit numbers, which then go around it."""
    if not holds(value, jax.Array):
        array = as_operand(binder, path, value)
        if not isinstance(array, np.ndarray):
            return array
        return jnp.asarray(array) if _is_kept(array.dtype) else array.copy()
    if not isinstance(value, jax.Array):
        value = _stacked(binder, path, value)
    is_foreign = value.dtype not in _NUMPY_FLOATS and jnp.issubdtype(value.dtype, jnp.floating)
    return value.astype(jnp.float32) if is_foreign else value


def _stacked(binder: Binder, path: FieldPath, items: Any) -> Any:
    for item in jax.tree.leaves(items):
        exact: Any = None if isinstance(item, jax.Array) else as_operand(binder, path, item)
        is_wide = path in binder.fields and isinstance(exact, np.ndarray) and not _is_kept(exact.dtype)
        if is_wide and not np.array_equal(exact, exact.astype(f"{exact.dtype.kind}4"), equal_nan=True):
            raise _needs_64_bits(f"{title(path)} is a list with")
    try:
        return jnp.asarray(items)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"{title(path)} is not an array: {error}") from None


def _joined(shape: Shape, parts: Sequence[tuple[Region, Any]]) -> Any:
    whole = jnp.zeros(shape, jnp.result_type(*(part for _, part in parts)))
    for region, part in parts:
        whole = whole.at[region].set(part)
    return whole


def _is_kept(dtype: DType) -> bool:
    return dtype.itemsize < 8 or jax.dtypes.canonicalize_dtype(dtype) == dtype


def _needs_64_bits(subject: str) -> Error:
    fix = 'call `jax.config.update("jax_enable_x64", True)` first'
    return Error(f"{subject} 64-bit numbers, which JAX has turned off: {fix}")


def _apply(operation: Operation, arrays: Sequence[Any]) -> list[Any]:
    types = [jax.typeof(array) for array in arrays]
    if not all(type.sharding.mesh.empty for type in types):
        varying = frozenset[Any]().union(*(type.manual_axis_type.varying for type in types))
        arrays = [_alike(array, type, varying) for array, type in zip(arrays, types, strict=True)]
    return list(_PRIMITIVE.bind(*arrays, operation=operation))


def _alike(array: Any, type: Any, varying: frozenset[Any]) -> Any:
    """A kernel sees whole operands. One that the shards share is made to vary, so that JAX sums its gradient."""
    if any(type.sharding.spec):
        array = _RESHARD(array, _replicated(type.sharding.mesh))
    shared = varying - type.manual_axis_type.varying
    return (
        _CAST(array, tuple(x for x in get_abstract_mesh().axis_names if x in shared), to="varying") if shared else array
    )


def _replicated(mesh: Any) -> NamedSharding:
    return NamedSharding(mesh, _SPEC())


def _describe(operation: Operation, arrays: Sequence[Any]) -> list[Description]:
    # Compiling belongs here, and not in the callback, whose thread flushes subnormal numbers to zero.
    described = operation.describe(arrays)
    if not all(_is_kept(result.dtype) for result in described):
        raise _needs_64_bits(f"`{operation.site.runner.export.name}` gives")
    return described


def _results(*types: Any, operation: Operation) -> list[jax.core.ShapedArray]:
    like = next((type for type in types if not type.sharding.mesh.empty), None)
    place = {"sharding": _replicated(like.sharding.mesh), "manual_axis_type": like.manual_axis_type} if like else {}
    return [_SHAPED(result.shape, result.dtype, **place) for result in _describe(operation, types)]


def _lends(platforms: Iterable[str]) -> bool:
    """Whether our kernels can work in JAX's own buffers there."""
    return set(platforms) == {"cuda"} and BACKENDS["cuda"].part("device").is_usable()


def _stream_of(context: Any) -> int:
    return int(context.stream)


def _in_place(*operands: Any, operation: Operation) -> Any:
    lent = BACKENDS["cuda"].part("arrays").lent

    def callback(context: Any, outputs: Sequence[Any], *buffers: Any) -> None:
        stream = _stream_of(context)
        arrays, targets = ([lent(x, stream) for x in each] for each in (buffers, outputs))
        results = operation.run(arrays)
        memory = memory_of(targets)
        for target, result in zip(targets, results, strict=True):
            memory.assign(target, result)

    return _BUFFER_CALLBACK(callback, [_STRUCT(x.shape, x.dtype) for x in _describe(operation, operands)])(*operands)


@lru_cache(maxsize=256)
def _jitted(operation: Operation) -> Callable[..., list[Any]]:
    return jax.jit(partial(_PRIMITIVE.bind, operation=operation))


def _run(*operands: Any, operation: Operation) -> list[Any]:
    devices = {device for x in operands if isinstance(x, jax.Array) for device in x.devices()}
    on_card = any(adopter(x) for x in operands)
    if len(devices) == 1 and not operation.site.constants and _lends(["cuda"] * on_card):
        with jax.disable_jit(False):
            return _jitted(operation)(*operands)
    arrays = [np.asarray(x if isinstance(x, jax.Array) else jnp.asarray(x)) for x in operands]
    _describe(operation, arrays)
    shardings = (getattr(x, "sharding", None) for x in operands)
    mesh = next((x.mesh for x in shardings if isinstance(x, NamedSharding)), None)
    return [jnp.asarray(x) if mesh is None else jax.device_put(x, _replicated(mesh)) for x in operation.run(arrays)]


def _lower(context: mlir.LoweringRuleContext, *operands: Any, operation: Operation) -> Any:
    if operands and _lends(context.module_context.platforms):
        return mlir.lower_fun(partial(_in_place, operation=operation))(context, *operands)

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
        if not isinstance(change, ad.Zero) and jax.typeof(change).dtype != jax.dtypes.float0
    }
    rules.warn_of_zeros(operation, given)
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


_NUMPY_FLOATS = (np.float16, np.float32, np.float64)
_SPEC: Callable[..., Any] = jax.sharding.PartitionSpec
_RESHARD: Callable[..., Any] = jax.sharding.reshard
_CAST: Callable[..., Any] = jax.lax.pcast
_SHAPED: Callable[..., jax.core.ShapedArray] = jax.core.ShapedArray
_STRUCT: Callable[..., Any] = jax.ShapeDtypeStruct
_BUFFER_CALLBACK: Callable[..., Any] = buffer_callback
_CALLBACK: Callable[..., Any] = mlir.emit_python_callback
_PRIMITIVE: Any = Primitive("slangdiff")
_PRIMITIVE.multiple_results = True
_PRIMITIVE.def_impl(_run)
_PRIMITIVE.def_abstract_eval(_results)
mlir.register_lowering(_PRIMITIVE, _lower, cacheable=False)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _map
jax.tree_util.register_static(Sampler)  # so that `jit` and `grad` take it, alone or beside its texels

"""Operations as one PyTorch operator, `slangdiff::call`, with a kernel for each layer of the dispatcher.

It behaves as a built-in operator does, so every transform and tracer sees it. Its node in autograd's graph saves the
operands and nothing else, since a backward kernel recomputes what it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from slangdiff.abi.signature import FieldPath
from slangdiff.frameworks import rules, uncompiled
from slangdiff.frameworks.operations import Operation
from slangdiff.frameworks.pytorch.arrays import device_of, numpy_dtype, to_array, to_tensor, torch_dtype
from slangdiff.frameworks.pytorch.keys import key_of, operation_of
from slangdiff.runtime.memory import Array, Description, Shape

_CORE: Any = torch._C  # `torch.library` has no public way to give an operator a forward derivative
_ANY_LENGTH = 2  # stands for one that depends on data


def apply(operation: Operation, tensors: Sequence[Tensor]) -> list[Tensor]:
    return _CALL(tensors, key_of(operation))


def result_shapes(operation: Operation, tensors: Sequence[Tensor]) -> list[Shape]:
    """They are symbolic if those of `tensors` are."""
    return operation.shapes([tuple(x.shape) for x in tensors], lambda *all: tuple(_BROADCAST(*all)))


@uncompiled
def _run(tensors: Sequence[Tensor], key: str) -> list[Tensor]:
    operation, device = operation_of(key), device_of(tensors)
    arrays = [
        _collapsed(to_array(tensor), operation, path) if role == "cotangent" else to_array(tensor)
        for (role, path), tensor in zip(operation.operands, tensors, strict=True)
    ]
    return [to_tensor(array, device) for array in operation.run(arrays)]


def _collapsed(array: Array, operation: Operation, path: FieldPath) -> Array:
    """The cotangent of a sum is one number expanded to the batch, which a kernel can share as it is."""
    axes = array.ndim - len(operation.runner.binder.fields[path].shape)
    return array if operation.depth or any(array.strides[:axes]) or not array.size else array[*(0,) * axes, ...]


def _fake(tensors: Sequence[Tensor], key: str) -> list[Tensor]:
    """Checks the call at the lengths that it is traced with, but leaves them free to change."""
    operation, device = operation_of(key), device_of(tensors)
    hints = [[n if isinstance(n, int) else n.node.hint for n in list[Any](x.shape)] for x in tensors]
    shapes = [tuple(_ANY_LENGTH if n is None else int(n) for n in shape) for shape in hints]
    described = operation.describe([Description(n, numpy_dtype(x.dtype)) for n, x in zip(shapes, tensors, strict=True)])
    results = zip(result_shapes(operation, tensors), described, strict=True)
    return [
        torch.empty(shape, dtype=torch_dtype(result.dtype), device=tensors[0].device if device is None else device)
        for shape, result in results
    ]


def _vmap(_: Any, axes: Sequence[Any], tensors: Sequence[Tensor], key: str) -> tuple[list[Tensor], list[int]]:
    mapped = [x[None] if axis is None else x.movedim(axis, 0) for x, axis in zip(tensors, axes[0], strict=True)]
    results = apply(operation_of(key).mapped(), mapped)
    return results, [0] * len(results)


def _vectorised(tensors: Sequence[Tensor], key: str) -> list[Tensor]:
    """The older `vmap` of `torch.autograd`. A tensor that one of its levels does not map gets an axis of length 1."""
    operation, levels = operation_of(key), 0
    while any(map(_CORE._functorch.is_legacy_batchedtensor, tensors)):
        levels += 1
        tensors, operation = [torch._remove_batch_dim(x, levels, 1, levels - 1) for x in tensors], operation.mapped()
    results = apply(operation, tensors)
    for level in range(1, levels + 1):
        results = [x[0] if len(x) == 1 else torch._add_batch_dim(x, 0, level) for x in results]
    return results


@uncompiled
def _differentiable(keys: Any, tensors: Sequence[Tensor], key: str) -> list[Tensor]:
    operation, records = operation_of(key), torch.is_grad_enabled()
    is_transformed = _CORE._are_functorch_transforms_active()
    lower = partial(_with_derivatives, records) if is_transformed else _plainly

    def run(*tensors: Tensor) -> tuple[Tensor, ...]:
        with _CORE._AutoDispatchBelowAutograd():
            return tuple(_CALL_OVERLOAD.redispatch(keys & _CORE._after_autograd_keyset, tensors, key))

    with enable_single_level_autograd_function() if is_transformed else nullcontext():
        if records and (asking := [k for k, x in enumerate(tensors) if x.requires_grad]):
            rules.warn_of_zeros(operation, [operation.operands[k] for k in asking])
            tensors = list(tensors)
            for k in asking:
                if not rules.has_reverse(operation, operation.operands[k][0]):
                    tensors[k] = LastOrder.apply(operation, lower, tensors[k])
        return list(Shader.apply(operation, partial(lower, run), *tensors))


def _plainly(work: Callable[..., Any], *args: Any) -> Any:
    return work(*args)


def _with_derivatives(records: bool, work: Callable[..., Any], *args: Any) -> Any:
    """A node turns derivatives off while it works, but the transforms around this one still need them."""
    with torch.set_grad_enabled(records), forward_ad._set_fwd_grad_enabled(True):
        return work(*args)


class Shader(_SingleLevelFunction):
    apply: Callable[..., tuple[Tensor, ...]]

    @staticmethod
    def forward(ctx: Any, operation: Operation, run: Callable[..., Any], *tensors: Tensor) -> Any:
        results, varying = run(*tensors), rules.differentiable_results(operation)
        by_path = dict(zip(operation.results, results, strict=True))
        ctx.operation, ctx.layouts = operation, {path: (by_path[path].shape, by_path[path].dtype) for path in varying}
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(x for path, x in by_path.items() if path not in varying))
        return results

    @staticmethod
    @uncompiled
    def backward(ctx: Any, *adjoints: Tensor | None) -> tuple[Tensor | None, ...]:
        operation: Operation = ctx.operation
        keys = operation.operands
        needed = zip(keys, ctx.needs_input_grad[2:], strict=True)
        wanted = [key for key, is_needed in needed if is_needed and rules.has_reverse(operation, key[0])]
        given = {path: _dense(x) for path, x in zip(operation.results, adjoints, strict=True) if x is not None}
        found = rules.pull_back(operation, dict(zip(keys, ctx.saved_tensors, strict=True)), given, wanted, apply)
        return None, None, *map(found.get, keys)  # autograd sums each to the shape of its operand

    @staticmethod
    def jvp(ctx: Any, *changes: Tensor | None) -> tuple[Tensor | None, ...]:
        operation: Operation = ctx.operation
        keys, saved = operation.operands, ctx.saved_tensors
        given = {key: x for key, x in zip(keys, changes[2:], strict=True) if x is not None and x.is_floating_point()}
        rules.warn_of_zeros(operation, given)
        if _CORE._are_functorch_transforms_active():  # one around this may be in forward mode too
            with forward_ad._set_fwd_grad_enabled(True):
                primals = [torch._unpack_dual(x, 0)[0] for x in saved]
                found = rules.push_forward(operation, dict(zip(keys, primals, strict=True)), given, apply)
        else:
            found = rules.push_forward(operation, dict(zip(keys, saved, strict=True)), given, apply)
        absent = {path: layout for path, layout in ctx.layouts.items() if path not in found}
        found |= {path: torch.zeros(size, dtype=of, device=device_of(saved)) for path, (size, of) in absent.items()}
        return tuple(map(found.get, operation.results))


def _dense(tensor: Tensor) -> Tensor:
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


class LastOrder(_SingleLevelFunction):
    """Passes on an operand whose adjoint we cannot give. Autograd comes here only if that adjoint is really used."""

    apply: Callable[..., Tensor]

    @staticmethod
    def forward(ctx: Any, operation: Operation, lower: Callable[..., Tensor], tensor: Tensor) -> Tensor:
        ctx.operation = operation
        with _CORE._AutoDispatchBelowAutograd():
            return lower(tensor.view_as, tensor)

    @staticmethod
    def backward(ctx: Any, *_: Any) -> None:
        raise ctx.operation.too_deep()

    @staticmethod
    def jvp(ctx: Any, *changes: Any) -> Any:
        return changes[2].view_as(changes[2])


_BROADCAST: Callable[..., torch.Size] = torch.broadcast_shapes
_REGISTRY: Any = torch.library
_LIBRARY = _REGISTRY.Library("slangdiff", "DEF")
_LIBRARY.define(
    "call(Tensor[] operands, str key) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe]
)
_LIBRARY.impl("call", _run, "CompositeExplicitAutograd")
_LIBRARY.impl("call", _differentiable, "Autograd", with_keyset=True)
_LIBRARY.impl("call", _vectorised, "Batched")
_REGISTRY.register_fake("slangdiff::call", _fake, lib=_LIBRARY)
_REGISTRY.register_vmap("slangdiff::call", _vmap, lib=_LIBRARY)
_CALL_OVERLOAD = torch.ops.slangdiff.call.default
_CALL: Callable[..., list[Tensor]] = _CALL_OVERLOAD

"""Calls with PyTorch tensors. Each operation is a node of autograd's graph, and so is each of its derivatives.

A node saves its operands and nothing else, since a backward kernel recomputes what it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from slangdiff.abi.signature import FieldPath, within
from slangdiff.errors import ArgumentError, Error
from slangdiff.frameworks import rules
from slangdiff.frameworks.operations import Operation, Site, is_writable, leaves
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.memory import Array, adopter
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.tensors import unpair
from slangdiff.runtime.values import elements, members, title

_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)


def call(runner: Runner, values: Mapping[str, Any]) -> Any:
    """The results are tensors, on the device of the arguments."""
    binder = runner.binder
    tensors, constants, writable = _sort(binder, values)
    if torch.is_grad_enabled():
        if any(tensor.requires_grad for tensor in tensors.values()):
            _refuse_stored_derivatives(binder)
        # Autograd notices a later change to a tensor, but not to anything else.
        constants |= {path: _copy(value) for path, value in constants.items() if not is_writable(binder, path)}
    operation = Operation.primal(Site(runner, constants), list(tensors))
    results = _apply(operation, [_on_host(tensor) for tensor in tensors.values()])
    _mark_changed(writable)
    device = next((tensor.device for tensor in tensors.values() if not tensor.is_cpu), None)
    if device is not None:
        results = [result.to(device) for result in results]
    return binder.pack(dict(zip(operation.results, results, strict=True)))


def outside_autograd(binder: Binder, values: Mapping[str, Any], use: Callable[[dict[str, Any]], object]) -> None:
    """Gives `use` the values with an array in the place of each tensor."""
    changed: list[torch.Tensor] = []

    def convert(value: Any, path: FieldPath, is_written: bool = False) -> Any:
        if isinstance(value, Mapping):
            return {name: convert(member, (*path, name), is_written) for name, member in value.items()}
        if isinstance(value, list | tuple) and any(within(each, path) for each in binder.lists):
            return convert(elements(value) if path in binder.lists else members(value), path)
        if isinstance(value, list | tuple):
            is_pair = any(tensor.path == path for tensor in binder.tensors) and unpair(value)[1] is not None
            items = [convert(item, path, is_written or (is_pair and k == 1)) for k, item in enumerate(value)]
            return items if isinstance(value, list) else tuple(items)
        if not isinstance(value, torch.Tensor):
            return value
        if is_written or is_writable(binder, path):
            changed.append(value)
            return _view(value, path)
        return _array(_on_host(_dense(value, path)))

    use(convert(values, ()))
    _mark_changed(changed)


def _sort(
    binder: Binder, values: Mapping[str, Any]
) -> tuple[dict[FieldPath, torch.Tensor], dict[FieldPath, Any], list[torch.Tensor]]:
    """The tensors that are only read, all else, and the tensors that are there as arrays for a kernel to write."""
    tensors, constants, writable = {}, {}, []
    for path, leaf in leaves(binder, values):
        value = _stack(leaf, path)
        if kind := adopter(value):
            raise ArgumentError(f"{title(path)} is a {kind.noun}, which cannot be used in a call with tensors")
        if not isinstance(value, torch.Tensor):
            constants[path] = value
        elif is_writable(binder, path):
            constants[path] = _view(leaf, path)
            writable.append(value)
        else:
            tensors[path] = _dense(value, path)
    return tensors, constants, writable


def _refuse_stored_derivatives(binder: Binder) -> None:
    for tensor in binder.tensors:
        if tensor.is_written and tensor.differentiable:
            raise Error(
                f"`{binder.name}` stores to the differentiable tensor {title(tensor.path)}, where autograd cannot "
                "follow: return the values, or use `slangdiff.slangtorch` in a `torch.autograd.Function`"
            )


def _dense(tensor: torch.Tensor, path: FieldPath) -> torch.Tensor:
    if tensor.layout != torch.strided or tensor.is_meta:
        raise ArgumentError(f"{title(path)} wants a dense tensor with data, but got a sparse or a meta one")
    return tensor


def _stack(value: Any, path: FieldPath) -> Any:
    """A list with tensors in it, such as `[x, y, 0.0]`, as one tensor."""
    if not isinstance(value, list | tuple):
        return value
    items = [_stack(item, path) for item in value]
    first = next((item for item in items if isinstance(item, torch.Tensor)), None)
    if first is None:
        return value
    try:
        return torch.stack([x if torch.is_tensor(x) else torch.tensor(np.array(x), device=first.device) for x in items])
    except (RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"{title(path)} is a list that does not stack into one tensor: {error}") from None


def _view(tensor: Any, path: FieldPath) -> Array:
    try:
        return tensor.numpy()
    except (AttributeError, RuntimeError, TypeError):
        raise ArgumentError(
            f"{title(path)} is written in place, so it wants one tensor on the CPU, of a dtype that NumPy has, "
            "which needs no gradient"
        ) from None


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | list | bytearray) else value


def _mark_changed(tensors: list[torch.Tensor]) -> None:
    """Lets autograd refuse to use what other operations have saved of them."""
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor if tensor.is_cpu else tensor.cpu()
    return tensor.float() if tensor.is_floating_point() and tensor.dtype not in _NUMPY_FLOATS else tensor


def _array(tensor: torch.Tensor) -> Array:
    return tensor.numpy(force=True)


def _collapsed(array: Array, operation: Operation, path: FieldPath) -> Array:
    """The cotangent of a sum is one number expanded to the batch, which a kernel can share as it is."""
    axes = array.ndim - len(operation.site.runner.binder.fields[path].shape)
    return array if operation.depth or any(array.strides[:axes]) or not array.size else array[*(0,) * axes, ...]


def _apply(operation: Operation, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    guarded = [
        tensor if rules.has_reverse(operation, role) or not tensor.requires_grad else _LAST_ORDER(operation, tensor)
        for (role, _), tensor in zip(operation.operands, tensors, strict=True)
    ]
    return list(_NODE(operation, *guarded))


class Shader(torch.autograd.Function):
    @staticmethod
    def forward(operation: Operation, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arrays = [
            _collapsed(_array(tensor), operation, path) if role == "cotangent" else _array(tensor)
            for (role, path), tensor in zip(operation.operands, tensors, strict=True)
        ]
        return tuple(map(torch.from_numpy, operation.run(arrays)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        ctx.operation, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        results, varying = zip(ctx.operation.results, output, strict=True), rules.differentiable_results(ctx.operation)
        ctx.layouts = {path: (x.shape, x.dtype) for path, x in results if path in varying}
        ctx.mark_non_differentiable(*(x for k, x in enumerate(output) if ctx.operation.results[k] not in varying))

    @staticmethod
    def backward(ctx: Any, *adjoints: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        operation: Operation = ctx.operation
        keys = operation.operands
        needed = zip(keys, ctx.needs_input_grad[1:], strict=True)
        wanted = [key for key, is_needed in needed if is_needed and rules.has_reverse(operation, key[0])]
        given = {path: x for path, x in zip(operation.results, adjoints, strict=True) if x is not None}
        found = rules.pull_back(operation, dict(zip(keys, ctx.saved_tensors, strict=True)), given, wanted, _apply)
        return None, *map(found.get, keys)  # autograd sums each to the shape of its operand

    @staticmethod
    def jvp(ctx: Any, _: None, *changes: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        operation: Operation = ctx.operation
        keys = operation.operands
        given = {key: x for key, x in zip(keys, changes, strict=True) if x is not None and x.is_floating_point()}
        found = rules.push_forward(operation, dict(zip(keys, ctx.saved_tensors, strict=True)), given, _apply)
        found |= {path: torch.zeros(size, dtype=of) for path, (size, of) in ctx.layouts.items() if path not in found}
        return tuple(map(found.get, operation.results))

    @staticmethod
    def vmap(_: Any, axes: tuple[int | None, ...], operation: Operation, *tensors: torch.Tensor) -> tuple[Any, Any]:
        mapped = [x[None] if axis is None else x.movedim(axis, 0) for x, axis in zip(tensors, axes[1:], strict=True)]
        return tuple(_apply(operation.mapped(), mapped)), (0,) * len(operation.results)


class LastOrder(torch.autograd.Function):
    """Passes on an operand whose adjoint we cannot give. Autograd comes here only if that adjoint is really used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(operation: Operation, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.operation = inputs[0]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> None:
        raise rules.too_deep(ctx.operation)

    @staticmethod
    def jvp(ctx: Any, *changes: Any) -> Any:
        return changes[1].view_as(changes[1])


_NODE: Callable[..., tuple[torch.Tensor, ...]] = Shader.apply
_LAST_ORDER: Callable[..., torch.Tensor] = LastOrder.apply

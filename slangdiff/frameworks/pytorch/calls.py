"""From the arguments of a call to the operands of the operator, and from its results to those of the call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slangdiff.abi.signature import FieldPath
from slangdiff.errors import ArgumentError, Error
from slangdiff.frameworks import holds
from slangdiff.frameworks.operations import Site, as_operand, shaped_grids, with_packed_textures
from slangdiff.frameworks.pytorch import keys, operator
from slangdiff.frameworks.pytorch.arrays import each_tensor, numpy_dtype, shared_array, to_array, to_tensor
from slangdiff.markers import Grid
from slangdiff.runtime import destinations
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.memory import Array, Shape, adopter
from slangdiff.runtime.textures import Region
from slangdiff.runtime.values import describe, title

Leaves = Mapping[FieldPath, Any]

# A tracer's stand-ins for Python's numbers.
_SYMBOLS = {torch.SymFloat: torch.float64, torch.SymInt: torch.int64, torch.SymBool: torch.bool}
_TRACED: Any = (Tensor, *_SYMBOLS)


def call(site: Site, leaves: Leaves, targets: Leaves) -> list[Tensor]:
    """A tensor for each field of the results, on the device of the arguments. Those in `targets` are written there."""
    binder, records = site.runner.binder, torch.is_grad_enabled()
    tensors: dict[FieldPath, Tensor] = {}
    constants: dict[FieldPath, Any] = {}
    grids: dict[FieldPath, Grid] = {}
    changed: list[Tensor] = []
    if binder.textures:
        leaves = with_packed_textures(binder, leaves, partial(_operand, binder, records=records), _joined)
    for path, leaf in leaves.items():
        if isinstance(leaf, Grid):
            grids[path] = leaf
        elif binder.is_writable(path):
            constants[path] = each_tensor(_not_resident(leaf, path), partial(_written, path, changed))
        elif isinstance(operand := _operand(binder, path, leaf, records), Tensor):
            tensors[path] = operand.clone() if records and path in targets else operand
        else:
            constants[path] = operand
    if records and binder.tensors and any(tensor.requires_grad for tensor in tensors.values()):
        _refuse_stored_derivatives(binder)
    if constants:
        site = Site(site.runner, constants)
    elif torch.compiler.is_exporting():
        site = keys.portable(site)
    operation = site.primal(
        tuple(tensors), shaped_grids(binder, grids, [*tensors.items(), *targets.items()]) if grids else ()
    )
    operands = list(tensors.values())
    if targets:
        _check_targets(
            binder, targets, dict(zip(operation.results, operator.result_shapes(operation, operands), strict=True))
        )
    results = operator.apply(operation, operands)
    _mark_changed(changed)
    return [targets[x].copy_(y) if x in targets else y for x, y in zip(operation.results, results, strict=True)]


def outside_autograd(binder: Binder, values: Mapping[str, Any], use: Callable[[dict[str, Any]], object]) -> None:
    """Gives `use` the values with an array in the place of each tensor."""
    changed: list[Tensor] = []

    def convert(path: FieldPath, leaf: Any, is_derivative: bool) -> Any:
        if is_derivative or binder.is_writable(path):
            return each_tensor(leaf, partial(_written, path, changed))
        return each_tensor(leaf, lambda tensor: to_array(_dense(tensor, path)))

    use(binder.walk(values, convert))
    _mark_changed(changed)


def _operand(binder: Binder, path: FieldPath, leaf: Any, records: bool) -> Any:
    """A tensor, unless no tensor can hold it."""
    if isinstance(leaf, Tensor):
        return _dense(leaf, path)
    if holds(leaf, _TRACED):
        return _stack(binder, path, leaf)
    array = as_operand(binder, path, _not_resident(leaf, path))
    if not isinstance(array, np.ndarray):
        return array
    # Autograd notices a later change to a tensor, but not to an array.
    is_shared = not array.flags.owndata or array is leaf
    return to_tensor(array.copy() if is_shared and (records or not array.flags.carray) else array)


def _stack(binder: Binder, path: FieldPath, value: Any, device: torch.device | None = None) -> Tensor:
    """A list with tensors in it, such as `[x, y, 0.0]`, as one tensor."""
    if isinstance(value, Tensor):
        return _dense(value, path)
    if isinstance(value, _TRACED):
        return torch.scalar_tensor(value, dtype=_SYMBOLS[type(value)], device=device)
    try:
        if not holds(value, _TRACED):
            return to_tensor(np.array(as_operand(binder, path, value)), device)
        device = next((item.device for item in value if isinstance(item, Tensor)), device)
        return torch.stack([_stack(binder, path, item, device) for item in value])
    except ArgumentError:
        raise
    except (RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"{title(path)} is a list that does not stack into one tensor: {error}") from None


def _joined(shape: Shape, parts: Sequence[tuple[Region, Tensor]]) -> Tensor:
    """By padding, since `vmap` cannot write a level that it maps into zeros that it does not."""
    axis = next(k for k, span in enumerate(parts[1][0]) if span.start)
    ends = [*(region[axis].start for region, _ in parts[1:]), shape[axis]]

    def padded(region: Region, part: Tensor, end: int) -> Tensor:
        margins = [(end if k == axis else shape[k]) - span.stop for k, span in enumerate(region)]
        return torch.nn.functional.pad(part, [n for margin in reversed(margins) for n in (0, margin)])

    return torch.cat([padded(*part, end) for part, end in zip(parts, ends, strict=True)], axis)


def _not_resident(value: Any, path: FieldPath) -> Any:
    if not isinstance(value, Tensor | float | int) and (kind := adopter(value)):
        raise ArgumentError(f"{title(path)} is a {kind.noun}, which cannot be used in a call with tensors")
    return value


def _dense(tensor: Tensor, path: FieldPath) -> Tensor:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise ArgumentError(f"{title(path)} wants a dense tensor, but got a sparse or a nested one")
    return tensor


def _written(path: FieldPath, changed: list[Tensor], tensor: Tensor) -> Array:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentError(f"{title(path)} is written in place, so it wants a tensor that needs no gradient")
    changed.append(tensor)
    return shared_array(tensor, path)


def _check_targets(binder: Binder, targets: Leaves, shapes: Leaves) -> None:
    for path, target in targets.items():
        name = title(path, "output")
        if not isinstance(target, Tensor):
            raise ArgumentError(f"{name} wants a tensor in a call with tensors, but got {describe(target)}")
        if target.is_leaf and target.requires_grad and torch.is_grad_enabled():
            raise ArgumentError(f"{name} is a leaf that needs a gradient: write to it under `torch.no_grad()`")
        scalar = binder.fields[path].scalar
        destinations.check_fit(tuple(target.shape), numpy_dtype(target.dtype), path, shapes[path], scalar)


def _refuse_stored_derivatives(binder: Binder) -> None:
    for tensor in binder.tensors:
        if tensor.is_written and tensor.differentiable:
            raise Error(
                f"`{binder.name}` stores to the differentiable tensor {title(tensor.path)}, where autograd cannot "
                "follow: return the values, or use `slangdiff.slangtorch` in a `torch.autograd.Function`"
            )


def _mark_changed(tensors: list[Tensor]) -> None:
    """Lets autograd refuse to use what other operations have saved of them."""
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)

"""Which tensors a kernel differentiates, and where their derivatives go.

A tensor's `diff` holds its tangent in forward mode, and its adjoint in reverse mode, as custom derivatives expect.
Forward mode over reverse mode needs two buffers more: a tangent for the tensor, and one for its adjoint.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from slangdiff.abi.kernels import Request
from slangdiff.abi.signature import BufferType, Export, FieldPath, Global, Tensor, within
from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.nodes import BufferPairs, Call, Function, Slot, Store, all_nodes

if TYPE_CHECKING:
    from slangdiff.kernel.tasks import ElementWork


def tangent_path(path: FieldPath) -> FieldPath:
    """That of the buffer which holds the tangent of another, for `hvp`."""
    return (*path, "tangent")


def tracked(export: Export, request: Request) -> BufferPairs:
    """Those of the export's pairs that this request is about."""
    idle = {
        x
        for tensor in export.tensors
        if tensor.diff and tensor.path not in request.with_gradient
        for x in tensor.diff.slots
    }
    return tuple((values, diff) for values, diff in export.tracked if diff not in idle)


def second_order(export: Export, request: Request) -> tuple[BufferPairs, list[Global]]:
    """The pairs for forward mode over a backward derivative, and the buffers that they add."""
    written = effects.of_function(export.function).writes
    moving: list[Global] = []
    for tensor in export.tensors:
        if tensor.diff and (_has_tangent(tensor, request) or not written.isdisjoint(tensor.values.slots)):
            moving.append(tensor.values)
        if tensor.diff and tensor.path in request.with_gradient:
            moving.append(tensor.diff)
    return _with_tangents(moving)


def along_second_tangents(export: Export, request: Request) -> tuple[BufferPairs, list[Global]]:
    """Likewise for forward mode over a forward derivative."""
    moved = [x for x in export.tensors if any(within(path, x.path) for path in request.second_tangents)]
    return _with_tangents([tensor.values for tensor in moved])


def _with_tangents(moving: list[Global]) -> tuple[BufferPairs, list[Global]]:
    tangents = [_tangent(buffer) for buffer in moving]
    pairs = (pair for x, y in zip(moving, tangents, strict=True) for pair in zip(x.slots, y.slots, strict=True))
    return tuple((slot, tangent) for slot, tangent in pairs if slot.type.is_float), tangents


def _has_tangent(tensor: Tensor, request: Request) -> bool:
    return any(within(path, tensor.path) for path in request.tangents)


def _tangent(buffer: Global) -> Global:
    assert isinstance(buffer.type, BufferType)
    slots = tuple(replace(slot, name=f"{slot.name}_tangent") for slot in buffer.slots)
    return Global(tangent_path(buffer.path), BufferType(buffer.type.element, True), slots)


def check_second_order(export: Export, function: Function) -> None:
    """A custom forward derivative looks for a tangent in `diff`, which holds an adjoint during `hvp`."""
    reads, written = effects.of_function(function).reads, effects.of_function(export.function).writes
    for tensor in export.tensors:
        if tensor.diff and written.isdisjoint(tensor.values.slots) and not reads.isdisjoint(tensor.diff.slots):
            message = (
                f"`{export.name}` has no second derivative, since a custom derivative reads `{tensor.path[-1]}.diff`"
            )
            cause = "a tensor has room for one derivative"
            raise refusal(message, export.function.span, cause, "let the tensor's own loads be differentiated")


def summed(export: Export, request: Request, task: ElementWork) -> dict[Slot, Tensor]:
    """The slots of the gradients that a reverse sweep only adds to, so that they can be summed in any way."""
    if request.kind.is_forward or not request.with_gradient:
        return {}
    done, written = effects.of_function(task.function), effects.of_function(export.function).writes
    stores = [node for node in all_nodes(task.function) if isinstance(node, Store) and not node.accumulates]
    passed = {x for node in all_nodes(task.function) if isinstance(node, Call) for x in node.args}
    others = {*done.reads, *done.measures, *(node.slot for node in stores), *passed}
    buffers, found = {x.path: x for x in (*export.globals, *task.buffers)}, dict[Slot, Tensor]()
    for tensor in (x for x in export.tensors if x.path not in dict(request.indices)):  # a layout sizes each sum
        if tensor.diff and tensor.path in request.with_gradient and written.isdisjoint(tensor.values.slots):
            for buffer in filter(None, (tensor.diff, buffers.get(tangent_path(tensor.diff.path)))):
                is_plain = len({slot.type for slot in buffer.slots}) == 1 and buffer.slots[0].type.is_float
                found |= dict.fromkeys(buffer.slots if is_plain and others.isdisjoint(buffer.slots) else (), tensor)
    return found

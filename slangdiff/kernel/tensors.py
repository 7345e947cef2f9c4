"""Which tensors a kernel differentiates, and where their derivatives go.

A tensor's `diff` holds its tangent in forward mode, and its adjoint in reverse mode, as custom derivatives expect.
Forward mode over reverse mode needs two buffers more: a tangent for the tensor, and one for its adjoint.
"""

from __future__ import annotations

from dataclasses import replace

from slangdiff.abi.kernels import Request
from slangdiff.abi.signature import BufferType, Export, FieldPath, Global, Tensor, within
from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.nodes import Access, BufferPairs, Function, Slot, Store, all_nodes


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


def only_added_to(function: Function) -> frozenset[Slot]:
    """The slots that a kernel adds to, and neither reads nor overwrites."""
    accesses = [node for node in all_nodes(function) if isinstance(node, Access)]
    others = {node.slot for node in accesses if not (isinstance(node, Store) and node.accumulates)}
    return frozenset(node.slot for node in accesses) - others

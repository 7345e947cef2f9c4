"""Refuses what a target lacks, at the place in the source that needs it."""

from __future__ import annotations

from collections.abc import Iterator

from slangdiff.abi.kernels import Kernel
from slangdiff.abi.signature import Export
from slangdiff.diagnostics import Span, refusal
from slangdiff.emit.targets import Feature, Target
from slangdiff.errors import CompileError
from slangdiff.ir.intrinsics import IntrinsicOp
from slangdiff.ir.nodes import Atomic, Intrinsic, Node, Slot, reachable
from slangdiff.ir.types import Scalar

Lack = Feature | IntrinsicOp | Scalar


def check_kernel(kernel: Kernel, target: Target) -> None:
    found = [
        (lack, span)
        for function in reachable(kernel.function)
        for node in (*function.body.walk(), Node(function.params, function.results, function.span))
        for lack in _lacks(node, kernel, target)
        if (span := node.span or function.span)
    ]
    if found:
        raise _refusal(target, *min(found, key=lambda each: each[1].source.is_prelude))


def check_signature(export: Export, target: Target, nests_arrays: bool) -> None:
    if nests_arrays and Feature.NESTED_ARRAYS in target.lacks and export.function.span:
        raise _refusal(target, Feature.NESTED_ARRAYS, export.function.span)


def _lacks(node: Node, kernel: Kernel, target: Target) -> Iterator[Lack]:
    for value in (*node.args, *node.results):
        if value.type not in target.scalars:
            yield value.type
        place = kernel.placements.get(value) if isinstance(value, Slot) else None
        if place and place.argument.role == "buffer" and Feature.BUFFERS in target.lacks:
            yield Feature.BUFFERS
    is_wide = isinstance(node, Atomic) and node.slot.type.is_integer and node.slot.type.bits == 64
    if is_wide and Feature.WIDE_ATOMICS in target.lacks:
        yield Feature.WIDE_ATOMICS
    if isinstance(node, Atomic) and node.is_on_pair and not target.spells("pair_compare_exchange"):
        yield Feature.WIDE_ATOMICS
    if isinstance(node, Intrinsic) and not target.spells(node.op.name):
        yield node.op


def _refusal(target: Target, lack: Lack, span: Span) -> CompileError:
    match lack:
        case Feature():
            name, fix = lack.value, target.lacks.get(lack, "use a structured buffer of that type")
        case IntrinsicOp():
            name, fix = f"`{lack.name}`", "choose another target, profile or schedule"
        case _:
            name, fix = f"`{lack}`", "use a 32-bit type, or another target or profile"
    return refusal(f"{target.title} has no {name}", span, fix=fix)

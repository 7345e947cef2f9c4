"""Refuses what a target lacks, at the place in the source that needs it."""

from __future__ import annotations

from collections.abc import Iterator

from slangdiff.abi.kernels import Kernel
from slangdiff.abi.signature import Export
from slangdiff.diagnostics import Span, refusal
from slangdiff.emit.targets import Target
from slangdiff.errors import CompileError
from slangdiff.ir.nodes import Atomic, Node, Slot, reachable

_FIXES = {
    "buffers": "pass the data in a uniform array or a parameter, or choose another profile",
    "arrays of arrays": "use one array, or an array of structs, or choose another profile",
    "atomics on 64-bit integers": "use 32-bit integers, or the target `opencl`",
}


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
    if nests_arrays and "arrays of arrays" in target.lacks and export.function.span:
        raise _refusal(target, "arrays of arrays", export.function.span)


def _lacks(node: Node, kernel: Kernel, target: Target) -> Iterator[str]:
    for value in (*node.args, *node.results):
        if value.type not in target.scalars:
            yield f"`{value.type}`"
        place = kernel.placements.get(value) if isinstance(value, Slot) else None
        if place and place.argument.role == "buffer" and "buffers" in target.lacks:
            yield "buffers"
    is_wide = isinstance(node, Atomic) and node.slot.type.is_integer and node.slot.type.bits == 64
    if is_wide and "atomics on 64-bit integers" in target.lacks:
        yield "atomics on 64-bit integers"


def _refusal(target: Target, lack: str, span: Span) -> CompileError:
    fix = _FIXES.get(lack, "use a 32-bit type, or another target or profile")
    return refusal(f"{target.title} has no {lack}", span, fix=fix)

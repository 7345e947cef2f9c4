"""Limits on a function in the IR. Past them, compiling or running would only fail later, slowly and less clearly."""

from __future__ import annotations

from slangdiff.diagnostics import Span, refusal
from slangdiff.errors import CompileError
from slangdiff.ir.nodes import Call, Function, Loop, Slot, Space, reachable

ARRAY_SCALARS = 1 << 24  # in one array of one thread or group, tapes included
LOOP_NESTING = 32  # in one function: a backward derivative grows with its square
DERIVATIVE_ORDER = 8  # each order can triple the code


def exceeded(what: str, span: Span | None, fix: str) -> CompileError:
    return refusal(f"{what} is not supported", span, fix=fix)


def loop_depth(function: Function) -> int:
    """How deeply loops would nest with every call inlined."""
    depths: dict[Function, int] = {}
    for each in reachable(function):
        depths[each] = 0
        pending = [(node, 0) for node in each.body.nodes]
        while pending:
            node, depth = pending.pop()
            depth += depths[node.callee] if isinstance(node, Call) else isinstance(node, Loop)
            depths[each] = max(depths[each], depth)
            pending += [(inner, depth) for block in node.blocks for inner in block.nodes]
    return depths[function]


def check_arrays(function: Function) -> None:
    for node in function.body.walk():
        for slot in (x for x in (*node.results, *node.args) if isinstance(x, Slot)):
            is_own = slot in node.results or slot.space in (Space.STATIC, Space.GROUP)
            if is_own and slot.size > ARRAY_SCALARS:
                what = f"an array of more than {ARRAY_SCALARS:,} numbers (`{slot.name}` has {slot.size:,})"
                fix = "keep the data in a buffer or a tensor, or lower `[MaxIters]` if the array is a loop's record"
                raise exceeded(what, node.span or function.span, fix)

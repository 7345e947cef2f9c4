"""Limits on a function in the IR. Past them, compiling or running would only fail later, slowly and less clearly."""

from __future__ import annotations

from slangdiff.diagnostics import Span, error
from slangdiff.errors import CompileError
from slangdiff.ir.nodes import Function, Slot, Space

ARRAY_SCALARS = 1 << 24  # in one array of one thread or group, tapes included
LOOP_NESTING = 32  # in one function: a backward derivative grows with its square
DERIVATIVE_ORDER = 8  # each order can triple the code


def refusal(what: str, span: Span | None, fix: str) -> CompileError:
    assert span is not None
    return CompileError([error(f"{what} is not supported", span, fix=fix)])


def check_arrays(function: Function) -> None:
    for node in function.body.walk():
        for slot in (x for x in (*node.results, *node.args) if isinstance(x, Slot)):
            is_own = slot in node.results or slot.space in (Space.STATIC, Space.SHARED)
            if is_own and slot.size > ARRAY_SCALARS:
                what = f"an array of more than {ARRAY_SCALARS:,} numbers (`{slot.name}` has {slot.size:,})"
                fix = "keep the data in a buffer or a tensor, or lower `[MaxIters]` if the array is a loop's record"
                raise refusal(what, node.span or function.span, fix)

"""Finds out whether a driver has cut a kernel's loops short, as Mesa's CPU drivers do with no error."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.ir.builder import Builder, Formula
from slangdiff.ir.nodes import TRUE, Block, Function, Trap, Value, Var, const
from slangdiff.ir.types import I32

_MESSAGE = (
    "the driver cut a loop short: it allows a thread 65,535 passes through all of its loops together. "
    "Make the loops shorter, or use a GPU or another driver, such as PoCL"
)


def with_cap_trap(kernel: Function, count: Value) -> Function:
    """Once the allowance is used up, each loop ends after one pass. So the kernel ends with a loop of two."""
    b, seen = Builder(), Var(I32, "seen")
    with b.inside(Block((Var(I32, "turn"), seen))) as body:
        body.yields = (TRUE, (Formula(b, seen) * 2 + 1).value)
    two = b.apply("max", b.apply("neg", count), 2)  # the driver cannot know that the count is positive
    (last,) = b.loop(two, (const(I32, 0),), body)
    b.emit(Trap((b.apply("ne", last, 3),), (), kernel.span, _MESSAGE))
    return replace(kernel, body=replace(kernel.body, nodes=[*kernel.body.nodes, *b.block.nodes]))

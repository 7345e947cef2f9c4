"""Jumps, in an IR that has none.

A jump raises the flag of its target. Code between there and the target runs only where no flag is up, and the target
lowers its flag again. Flags are cells, so `if (c) break;` leaves a flag that is simply `c`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from slangdiff.front.lower.context import Context
from slangdiff.front.lower.flow import JumpLabel
from slangdiff.front.lower.frame import Action
from slangdiff.front.lower.leaves import scalars
from slangdiff.ir.nodes import FALSE, TRUE, Value


@contextmanager
def landing(cx: Context, target: JumpLabel, name: str) -> Iterator[None]:
    """Jumps to `target` go to the end of this."""
    flag = cx.flags[target] = cx.cell(name)
    yield
    del cx.flags[target]
    cx.live = cx.live or bool(cx.get(flag))


def jump(cx: Context, target: JumpLabel) -> None:
    cx.set(cx.flags[target], {(): TRUE})
    cx.live = False


def running(cx: Context) -> Value:
    """Whether no jump is under way."""
    if not cx.live:
        return FALSE
    raised = [x for flag in cx.flags.values() for x in scalars(cx.get(flag))]
    return cx.negate(reduce(lambda x, y: cx.builder.apply("or", x, y), raised)) if raised else TRUE


def resume(cx: Context) -> None:
    """Note that no jump can be under way here."""
    for flag in cx.flags.values():
        if cx.get(flag):
            cx.set(flag, {})


def if_running(cx: Context, action: Action) -> None:
    def resumed() -> None:
        resume(cx)
        action()

    def leaving() -> None:
        cx.live = False

    cx.branch(running(cx), resumed, leaving)

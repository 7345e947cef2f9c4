"""The choices of a backward derivative that depend on what turns out to be needed.

The derivative is first built with everything saved that might be. Once its dead code is gone, what survives refines
the plan, and it is built again if the plan changed.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from slangdiff.diagnostics import refusal
from slangdiff.errors import CompileError
from slangdiff.ir import effects
from slangdiff.ir.nodes import UNBOUNDED, Apply, Call, Const, Function, Loop, Node, Slot, Space, Value
from slangdiff.ir.ops import TWINS

if TYPE_CHECKING:
    from slangdiff.autodiff.derivatives import Differentiator

_BUDGET = 16384  # bytes of tape for one loop and one thread
_UNHINTED_PASSES = 128
_CHECKPOINT_BUDGET = 2 << 20  # bytes, likewise
_FEWEST_CHECKPOINTS = 8  # whatever their size: each one fewer triples the replays of a very long loop


@dataclass
class Survey:
    """What one attempt at the derivative made, so that the plan can see what is left of it."""

    tapes: dict[Loop, list[Slot]] = field(default_factory=lambda: defaultdict(list))
    journals: dict[Loop, list[Slot]] = field(default_factory=lambda: defaultdict(list))
    # The results of the costly nodes of each region, in its forward sweep and in its replay.
    computed: dict[tuple[Node, Node], tuple[Value, ...]] = field(default_factory=dict)
    recomputed: dict[tuple[Node, Node], tuple[Value, ...]] = field(default_factory=dict)


class TapePlan:
    def __init__(self, differentiator: Differentiator, function: Function) -> None:
        primal = effects.of_function(function)
        self.rule_writes = _written_by_rules(differentiator, function)
        # The globals that we cannot wind back. Reads of those that change are kept in a journal instead.
        self.external = frozenset(x for x in primal.slots if x.space.is_communal) | self.rule_writes
        self.changing = self.external & (primal.writes | self.rule_writes)
        self.statics = frozenset(x for x in primal.writes if x.space is Space.STATIC) - self.external
        self.restored: list[Slot] = []  # statics that a replay disturbs
        self.journaled: set[Loop] = set()
        self.row_bytes: dict[Loop, int] = {}  # of tape, for each pass
        self.kept: set[tuple[Node, Node]] = set()  # the nodes of each region that are saved rather than recomputed
        self.is_first = True

    def capacity(self, loop: Loop, state: int) -> int | None:
        """How many passes the tape holds, or None if the loop needs no tape.

        A tape may be as large as one checkpoint, which has `state` bytes: a shorter one would only cost more of those.
        """
        if not (row := self.row_bytes.get(loop)):
            return None
        return max(1, min(bound(loop) or max(_UNHINTED_PASSES, state // row), max(_BUDGET, state) // row))

    def refine(self, survey: Survey, function: Function) -> bool:
        """Learn from an attempt. Returns whether it must be made again."""
        writes = effects.of_function(function).writes
        if self.changing - writes:
            self.changing &= writes
            return True
        alive = {result for node in function.body.walk() for result in node.results}
        before = (len(self.restored), len(self.journaled), len(self.row_bytes), len(self.kept))
        self.restored = effects.ordered(self.statics & writes | set(self.restored))
        for loop, slots in survey.journals.items():
            if alive.intersection(slots):
                self.require_bound(loop)
        for loop, slots in survey.tapes.items():
            if row := sum(slot.bytes // slot.shape[0] for slot in slots if slot in alive):
                self.row_bytes.setdefault(loop, row)
        if self.is_first:
            self.choose_kept(survey, alive)
        self.is_first = False
        return before != (len(self.restored), len(self.journaled), len(self.row_bytes), len(self.kept))

    def choose_kept(self, survey: Survey, alive: set[Value]) -> None:
        """Save a costly result that both sweeps compute, if that leaves the whole loop on its tape."""
        computed = {
            (region, (node.op.name, node.args))
            for (region, node), results in survey.computed.items()
            if isinstance(node, Apply) and results[0] in alive
        }
        for (region, node), replayed in survey.recomputed.items():
            insists = isinstance(node, Call) and node.callee.prefer == "checkpoint"
            is_at_hand = alive.intersection(survey.computed[region, node]) or (region, _twin(node)) in computed
            if not alive.intersection(replayed) or not (insists or is_at_hand):
                continue
            if isinstance(region, Loop):
                row = self.row_bytes.get(region, 0) + sum(result.type.size for result in node.results)
                passes = bound(region) or _UNHINTED_PASSES
                fits = row * passes <= _BUDGET and (region in self.row_bytes or is_counted(region, passes))
                if not (fits or insists):
                    continue
                self.row_bytes[region] = row
            self.kept.add((region, node))

    def require_bound(self, loop: Loop) -> None:
        self.journaled.add(loop)
        if bound(loop) is None:
            names = sorted({f"`{slot.name}`" for slot in effects.of(loop).reads & self.changing})
            cause = f"it reads {', '.join(names)}, which is also written, so its passes cannot be replayed"
            fix = "put `[MaxIters(n)]` before the loop, or read from one buffer and write to another"
            if effects.of(loop).reads & self.changing == {effects.WAVE}:
                cause, fix = "a wave operation in it cannot be replayed", "put `[MaxIters(n)]` before the loop"
            raise refusal("this loop needs a bound to be differentiated in reverse", loop.span, cause, fix)


def most_checkpoints(state: int) -> int:
    return max(_CHECKPOINT_BUDGET // max(state, 1), _FEWEST_CHECKPOINTS)


def _twin(node: Node) -> tuple[str, tuple[Value, ...]] | None:
    return (TWINS[node.op.name], node.args) if isinstance(node, Apply) and node.op.name in TWINS else None


def bound(loop: Loop) -> int | None:
    """The most passes that the loop can make, or else the most that it is said to."""
    count = loop.args[0]
    if isinstance(count, Const) and count is not UNBOUNDED:
        return max(1, int(count.value))
    # A loop without a count takes one more pass to find that its condition has failed.
    return None if loop.max_iters is None else max(1, loop.max_iters + (count is UNBOUNDED))


def is_counted(loop: Loop, passes: int) -> bool:
    """Whether the loop is certain to make no more than `passes`."""
    count = loop.args[0]
    return isinstance(count, Const) and count.value <= passes


def _written_by_rules(differentiator: Differentiator, function: Function) -> frozenset[Slot]:
    """The globals that the custom backward derivatives under `function` write."""
    written: set[Slot] = set()
    pending, seen = [function], {function}
    while pending:
        for node in pending.pop().body.walk():
            if isinstance(node, Call) and effects.of(node).has_rules and node.callee not in seen:
                seen.add(node.callee)
                if node.callee.rules is None:
                    pending.append(node.callee)
                    continue
                with suppress(CompileError):  # the transcriber reports it if the rule is needed
                    written |= effects.of_function(differentiator.rule(node.callee, "bwd")).writes
    return frozenset(slot for slot in written if slot.space is not Space.LOCAL)

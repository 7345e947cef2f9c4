"""What a variant of a function does at each decision. A watcher has a state, which is handed from one to the next."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from slangdiff.ir.builder import Formula, Values
from slangdiff.ir.nodes import Value, Var
from slangdiff.ir.types import BOOL, I32, U32, Scalar

Formulas = Sequence[Formula]
MIXER = 0x9E3779B1  # odd, with no pattern in its bits
_STIRRER = 33  # only a shift and an addition


@dataclass(frozen=True)
class Side:
    """A decision, as the run at one place meets it."""

    result: Formula
    outcome: Formula
    margin: Formula


class Watcher(ABC):
    name: str
    has_follower = False

    @abstractmethod
    def state(self) -> list[Value]:
        """New variables for it. A float among them is a sum."""

    @abstractmethod
    def note(self, state: Formulas, sides: Sequence[Side]) -> tuple[Formulas, Formulas]:
        """The next state, and a result for each side. The leader's is first, and both share it unless it moves."""

    def repeating(self, state: Formulas) -> Formulas:
        """The state with which a call or a pass starts, in which decisions that were met before may come again."""
        return state

    def iterating(self, before: Values, state: Values) -> Values:
        """The state with which a pass of an iteration starts, given that before the first."""
        return state

    def goes_on(self, stay: Formula, state: Formulas) -> Formula:
        """Whether an iteration makes another pass, given whether it would."""
        return stay


class Signature(Watcher):
    """Hashes the outcomes. Two places with one signature have no edge between them, or a pair that cancel.

    If the function `iterates`, a second hash leaves out all but the last pass of each iteration. It is the same for two
    rays that a marcher brings to one surface, in however many steps.
    """

    name = "signed"

    def __init__(self, iterates: bool) -> None:
        self.names = ["signature", "last_signature"][: 1 + iterates]
        self.random = Random(0)

    def state(self) -> list[Value]:
        return [Var(U32, name) for name in self.names]

    def note(self, state: Formulas, sides: Sequence[Side]) -> tuple[Formulas, Formulas]:
        (side,) = sides
        if side.outcome.value.type is not BOOL:
            return [x * MIXER + side.outcome.to(I32).to(U32) for x in state], [side.result]
        mark = self.random.getrandbits(32) | 1  # each comparison has its own, and so costs one masked addition
        return [side.outcome.select(x + mark, x) for x in state], [side.result]

    def repeating(self, state: Formulas) -> Formulas:
        return [x * _STIRRER + 1 for x in state]

    def iterating(self, before: Values, state: Values) -> Values:
        return (state[0], *before[1:])


class Flip(Watcher):
    """Runs on both sides of a crossing. Where they disagree, the first `flips` times the high one has its way.

    Several decisions may share an edge, as when two shapes are aligned. Flipping them in turn shows what part of the
    jump is due to each. The state gives how many disagreed, and the margin of the last one flipped. It also says
    if the follower's margin was further from zero: that of `max(d, 0) > 0` has a slope on one side only.
    """

    name, has_follower = "flipped", True

    def __init__(self, type: Scalar, is_for_margin: bool = False) -> None:
        self.type, self.is_for_margin = type, is_for_margin

    def goes_on(self, stay: Formula, state: Formulas) -> Formula:
        flips, _, disputes = state[:3]
        return stay & (disputes < flips) if self.is_for_margin else stay

    def state(self) -> list[Value]:
        given = [Var(I32, "flips"), Var(BOOL, "high_leads")]
        return [*given, Var(I32, "disputes"), Var(BOOL, "follower_is_clearer"), Var(self.type, "margin")]

    def note(self, state: Formulas, sides: Sequence[Side]) -> tuple[Formulas, Formulas]:
        (flips, high_leads, disputes, is_clearer, margin), (leader, follower) = state, sides
        # A side that has been overruled may make a NaN, as in `sqrt(frac(x))`. It then has no say.
        differs, gap = leader.outcome.ne(follower.outcome), leader.margin.abs() - follower.margin.abs()
        is_dispute = differs & gap.eq(gap)
        disputes += is_dispute.to(I32)
        is_last = is_dispute & disputes.eq(flips)
        yields = differs & is_dispute.select((disputes <= flips).ne(high_leads), leader.margin.ne(leader.margin))
        is_clearer |= is_last & (gap < 0.0)
        margin += is_last.select(leader.margin, 0.0).to(self.type)
        result = yields.select(follower.result.detach(), leader.result)
        return [flips, high_leads, disputes, is_clearer, margin], [result, differs.select(result, follower.result)]

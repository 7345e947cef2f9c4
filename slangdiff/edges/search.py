"""Builds the code that finds each crossing of an edge in the box, and works out its weight.

1. Each line is probed where it passes from cell to cell. For most cells both ends have one signature, and that is all.
2. In any other, bisection keeps the half whose ends have different signatures. Where both halves do, it takes each
   in turn, a few times over. After that it draws one, by the sizes of their jumps, and weighs it to stand for both.
3. If the difference has shrunk with the bracket, the function is continuous there, and nothing is added.
4. The decisions that disagree across the bracket are flipped in turn, and each is given the jump that it makes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from slangdiff.abi.boxes import Box
from slangdiff.edges.exposure import Unstopped
from slangdiff.edges.lockstep import watched
from slangdiff.edges.motion import Motion, Positions
from slangdiff.edges.watchers import MIXER, Flip, Formulas, Signature
from slangdiff.ir.builder import Builder, Formula, Values
from slangdiff.ir.imperative import Cells, choose, repeat
from slangdiff.ir.nodes import FALSE, Block, Derivative, Function, Value, const, declare
from slangdiff.ir.types import F32, F64, I32, U32, Scalar

_STEPS = 12  # of bisection
_FLAT_STEPS = 4  # after which it gives up if it has seen only one value
_SHRINKING_STEPS = 4  # the last ones, after which a jump is still a quarter of the change across the bracket
_FORKS = 2  # on the way to a crossing, at which both halves are searched
_LEAST_CHANCE = 1 / 64  # a half with less is never drawn, so that weights stay small
_ITERATION_TOLERANCE = 2.0**-12  # of the value: a smaller jump, as one more pass makes, is the error of an iteration
_MOST_FLIPS = 32
_LEAST_PART, _MOST_PART = 1 / 1024, 64.0  # of the whole jump: a flip that makes more has left the function's domain
# Of a cell, along each axis. Probes then miss the round numbers at which edges tend to lie, and where `sign` is zero.
_SHIFTS = (0.00131, 0.00079, 0.00047)


@dataclass(frozen=True)
class Probe:
    along: Formula  # in cells, from the low side of the box
    signatures: Formulas
    values: Formulas

    @property
    def flat(self) -> list[Formula]:
        return [self.along, *self.signatures, *self.values]

    def cells(self, name: str) -> Cells:
        names = [name, *[f"{name}_signature"] * len(self.signatures), *[f"{name}_value"] * len(self.values)]
        return Cells(self.flat, names)

    def like(self, cells: Cells) -> Probe:
        along, *rest = cells.get()
        return Probe(along, rest[: len(self.signatures)], rest[len(self.signatures) :])

    def is_parted_from(self, other: Probe) -> Formula:
        """Whether an edge lies between them. If only an iteration's early passes differ, the values must too."""
        (first, *last) = (x.ne(y) for x, y in zip(self.signatures, other.signatures, strict=True))
        if not last:
            return first
        size = _total([x.abs() for x in self.values])
        return last[0] | (first & (_distance(self.values, other.values) > _ITERATION_TOLERANCE * size))


# Given arguments for `Search.margin`, and what the derivative of that adds to the derivative of each result, per unit.
Visit = Callable[[Values, Formulas], None]


class Search:
    """`function` writes no slot, has its place at `inputs`, and gives only the results whose derivatives are wanted."""

    def __init__(self, b: Builder, function: Function, inputs: Positions, box: Box, motion: Motion) -> None:
        self.b, self.inputs, self.box, self.axes = b, inputs, box, range(len(inputs))
        self.place_type = function.params[inputs[0]].type
        self.type = F64 if any(x.type is F64 for x in function.results) else F32
        self.sides = [size / box.samples for size in box.sizes]
        signature = Signature(motion.iterates(function, inputs))
        self.signed, self.signatures = watched(function, inputs, signature, motion), len(signature.names)
        # Unless the function iterates, its values matter only where an edge has been found.
        self.brief = _giving_last(self.signed) if self.signatures == 1 else self.signed
        self.flipped = watched(function, inputs, Flip(self.type), motion)
        self.margin = _giving_last(watched(function, inputs, Flip(self.type, is_for_margin=True), motion))
        self.slope = declare(Derivative(Unstopped({}).of(self.margin), "fwd", inputs, (0,)))
        self.params = b.block.params[: len(function.params)]

    def number(self, type: Scalar, value: float) -> Formula:
        return Formula(self.b, const(type, value))

    def call(self, function: Function, args: Sequence[Value]) -> list[Formula]:
        return [Formula(self.b, x) for x in self.b.call(function, args)]

    def arguments(self, leader: Formulas, *rest: Formula) -> Values:
        given = {k: x.value for k, x in zip(self.inputs, leader, strict=True)}
        return (*(given.get(k, x) for k, x in enumerate(self.params)), *(x.value for x in rest))

    def run(self, visit: Visit) -> None:
        b, samples, axes = self.b, self.box.samples, self.axes
        with repeat(b, len(axes), "axis") as axis, repeat(b, samples ** (len(axes) - 1), "line") as counted:
            # The digits of the line's number go to the other axes.
            digits = [(counted.index / samples**a).rem(samples).to(self.place_type) + 0.5 for a in axes]
            across = [(axis.index < a).select(digits[a - 1], digits[a]) for a in axes]
            line = _Line(self, across, [axis.index.eq(a) for a in axes])
            first = line.probe(self.number(self.place_type, 0), self.brief)
            starts = first.cells("start")
            with repeat(b, samples, "cell"):
                start = first.like(starts)
                end = line.probe(start.along + 1.0, self.brief)
                with b.only_if(start.is_parted_from(end).value):
                    line.search(*line.with_values(start, end), visit)
                starts.set(end.flat)


class _Line:
    """Through a row of samples, along one axis."""

    def __init__(self, search: Search, across: Formulas, is_axis: Formulas) -> None:
        self.s, self.b, self.across, self.is_axis = search, search.b, across, is_axis
        self.zero, self.one = search.number(search.type, 0), search.number(search.type, 1)

    def place(self, along: Formula) -> list[Formula]:
        s = self.s
        cells = [is_axis.select(along, x) for is_axis, x in zip(self.is_axis, self.across, strict=True)]
        rows = zip(s.inputs, cells, s.sides, _SHIFTS, strict=False)
        return [Formula(self.b, s.params[k]) + (x + (shift - s.box.samples / 2)) * side for k, x, side, shift in rows]

    def probe(self, along: Formula, function: Function) -> Probe:
        s = self.s
        results = s.call(function, s.arguments(self.place(along), *[s.number(U32, 0)] * s.signatures))
        return Probe(along, results[-s.signatures :], [x.to(s.type) for x in results[: -s.signatures]])

    def with_values(self, start: Probe, end: Probe) -> tuple[Probe, Probe]:
        """A loop probes both again, so that the code holds only one more copy of the function."""
        if start.values:
            return start, end
        blank = [self.zero] * (len(self.s.signed.results) - self.s.signatures)
        earlier, later = (Cells(blank, [f"{name}_value"] * len(blank)) for name in ("start", "end"))
        with repeat(self.b, 2, "side") as side:
            earlier.set(later.get())
            later.set(self.probe(side.index.eq(0).select(start.along, end.along), self.s.signed).values)
        return replace(start, values=earlier.get()), replace(end, values=later.get())

    def search(self, start: Probe, end: Probe, visit: Visit) -> None:
        """The bits of `route` say which half to take at each fork, from the highest down."""
        s, b = self.s, self.b
        seed = reduce(_mixed, [x.to(F32).to_bits(U32) for x in self.place(end.along)], end.signatures[0])
        routes = Cells([s.number(I32, 0)], ["route"])
        with repeat(b, 1 << _FORKS, "descent") as descent:
            (route,) = routes.get()
            low, high, weight, spare, jump = self.bisect(start, end, route, seed)
            with b.only_if(((jump > 0.0) & (jump < math.inf)).value):
                self.cross(low, high, weight, jump, visit)
            route += route.like(1).shl(spare)
            routes.set([route])
            descent.stay = route < 1 << _FORKS

    def bisect(
        self, start: Probe, end: Probe, route: Formula, seed: Formula
    ) -> tuple[Probe, Probe, Formula, Formula, Formula]:
        """The bracket, its weight, how many forks were left unused, and the size of the jump if there is one."""
        lows, highs = start.cells("low"), end.cells("high")
        draws = Cells([self.one, route.like(_FORKS), seed], ["weight", "spare_forks", "seed"])
        changes = Cells([self.zero, self.zero], ["jump", "earlier_change"])
        with repeat(self.b, _STEPS, "step") as step:
            low, high = start.like(lows), end.like(highs)
            middle = self.probe((low.along + high.along) * 0.5, self.s.signed)
            in_lower, in_upper = middle.is_parted_from(low), middle.is_parted_from(high)
            below, above = _distance(low.values, middle.values), _distance(middle.values, high.values)
            choice = Cells([in_upper], ["goes_up"])
            with self.b.only_if((in_lower & in_upper).value):
                # The passes of an iteration crowd together near an outline, and a draw serves for those.
                last = middle.signatures[-1]
                is_between = last.ne(low.signatures[-1]) & last.ne(high.signatures[-1])
                choice.set([self.draw(draws, route, is_between, below, above)])
            (goes_up,) = choice.get()
            lows.set(choose(goes_up, middle.flat, low.flat))
            highs.set(choose(goes_up, high.flat, middle.flat))
            jump = (in_lower | in_upper).select(goes_up.select(above, below), 0.0)
            changes.set([jump, step.index.eq(_STEPS - _SHRINKING_STEPS).select(below + above, changes.get()[1])])
            step.stay = (jump > 0.0) | ((in_lower | in_upper) & (step.index < _FLAT_STEPS - 1))
        (weight, spare, _), (jump, earlier) = draws.get(), changes.get()
        return start.like(lows), end.like(highs), weight, spare, (4.0 * jump > earlier).select(jump, 0.0)

    def draw(self, draws: Cells, route: Formula, may_fork: Formula, below: Formula, above: Formula) -> Formula:
        """Whether to take the upper half, where both have an edge and the value changes by that much across each."""
        weight, spare, seed = draws.get()
        is_fork = may_fork & (below > 0.0) & (above > 0.0) & (spare > 0)
        spare -= is_fork.to(I32)
        chance = is_fork.select((route.shr(spare) & 1).to(self.s.type), _chance_of_upper(below, above))
        goes_up = seed.shr(8).to(I32).to(self.s.type) < chance * 2.0**24
        draws.set([weight / goes_up.select(chance, 1.0 - chance), spare, seed * MIXER + 1])
        return goes_up

    def cross(self, low: Probe, high: Probe, weight: Formula, jump: Formula, visit: Visit) -> None:
        s, b = self.s, self.b
        below, above = self.place(low.along), self.place(high.along)
        no, count = Formula(b, FALSE), len(low.values)
        reached = Cells(low.values, ["reached"] * count)
        with repeat(b, _MOST_FLIPS, "flip") as flip:
            flips, before = flip.index + 1, reached.get()
            blank = flips.like(0), no, self.zero
            results = s.call(s.flipped, s.arguments(below, *above, flips, no, *blank))
            disputes, high_leads = results[-3:-1]
            flip.stay = (disputes > flips) & (flips < _MOST_FLIPS)
            after = choose(flip.stay, [x.to(s.type) for x in results[:count]], high.values)
            counts = (_distance(before, after) > _LEAST_PART * jump) & (
                _distance(low.values, after) < _MOST_PART * jump
            )
            with b.only_if(counts.value):
                reached.set(after)
                leader, follower = choose(high_leads, above, below), choose(high_leads, below, above)
                args = s.arguments(leader, *follower, flips, high_leads, *blank)
                factor = weight * self.share(args)
                with b.only_if((factor.abs() < math.inf).value):
                    visit(args, [(y - x) * factor for x, y in zip(before, after, strict=True)])

    def share(self, args: Values) -> Formula:
        """`c_a / |grad c|^2` over the number of cells, scaled so that the squares neither overflow nor vanish."""
        s = self.s
        steps = [[const(s.place_type, s.sides[a] * (k == a)) for k in s.axes] for a in s.axes]
        slopes = [s.call(s.slope, (*args, *step))[1] for step in steps]
        scale = reduce(lambda x, y: x.max(y), (x.abs() for x in slopes))
        along = _total([is_axis.select(x, 0.0) for is_axis, x in zip(self.is_axis, slopes, strict=True)])
        cells: int = s.box.samples ** len(s.axes)
        return along / scale / _total([(x / scale) * (x / scale) for x in slopes]) / scale / cells


def _giving_last(function: Function) -> Function:
    body = function.body
    return Function(function.name, Block(body.params, body.nodes, body.yields[-1:]), function.span)


def _total(terms: Formulas) -> Formula:
    return reduce(Formula.__add__, terms)


def _distance(first: Formulas, second: Formulas) -> Formula:
    return _total([(x - y).abs() for x, y in zip(first, second, strict=True)])


def _chance_of_upper(below: Formula, above: Formula) -> Formula:
    """By the squares of the differences, since a small one is more likely a slope than a jump."""
    ratio = below / above
    chance = ratio.eq(ratio).select(1.0 / (1.0 + ratio * ratio), 0.5)
    return (chance < _LEAST_CHANCE).select(0.0, (chance > 1 - _LEAST_CHANCE).select(1.0, chance))


def _mixed(seed: Formula, word: Formula) -> Formula:
    seed = seed.xor(word) * MIXER
    return seed.xor(seed.shr(15)) * MIXER

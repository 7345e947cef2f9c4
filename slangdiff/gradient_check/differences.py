"""Finite differences along one direction, and what they say of a derivative.

Five points give a central slope and a slope from either side. Where those three agree the function is smooth, and a
derivative far from them is wrong. Where they do not, smaller steps may get clear of what lies near; if none does, the
point is on a kink or a jump, and there is nothing to compare with.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from slangdiff.gradient_check.subject import Vector

TOLERANCE = 1e-4  # relative; a shader's constants have seven digits at best

_STEPS = (1e-4, 1e-6, 1e-8)
_CONVICTING_STEPS = 2  # rounding inside the function can make the smallest step look smooth and wrong
_ROUNDING = 16 * float(np.finfo(np.float64).eps)
_CONSTANT_ERROR = 2e-7
_CERTAINTY = 20  # how many times the spread of the slopes a derivative must be off by

Agreement = Literal["agrees", "wrong", "kink", "jump"]


@dataclass(frozen=True)
class Verdict:
    kind: Agreement
    error: float = 0.0  # relative
    output: int = 0  # the one that is most wrong
    slope: float = 0.0  # of that output


class Differences:
    """`function` takes a distance along the direction. It is called only for the steps that turn out to be needed."""

    def __init__(self, function: Callable[[float], Vector], centre: Vector) -> None:
        self._function = function
        self._centre = centre
        self._values: dict[float, Vector] = {}

    def values(self, step: float) -> Vector:
        """The outputs at -2, -1, 0, 1 and 2 steps."""
        if step not in self._values:
            self._values[step] = np.array([self._function(k * step) if k else self._centre for k in range(-2, 3)])
        return self._values[step]

    def slope(self) -> Vector:
        """A first estimate."""
        return _slopes(self.values(_STEPS[0]), _STEPS[0])[0]

    def resolution(self) -> Vector:
        """The smallest difference in each slope that the first estimate can show."""
        values = self.values(_STEPS[0])
        sizes: Vector = np.abs(values).max(axis=0)
        return _constant_error(values) + _ROUNDING * sizes / _STEPS[0]

    def judge(self, claim: Vector, floor: Vector, weights: Vector | None = None) -> Verdict:
        """Whether `claim` is the derivative of the outputs, or of their weighted sum, to within `floor` at least."""

        def seen(step: float) -> tuple[Vector, Vector]:
            values = self.values(step)
            sizes = np.abs(values).max(axis=0)
            return (values, sizes) if weights is None else (values @ weights[:, None], sizes @ np.abs(weights)[:, None])

        floor = floor + _constant_error(seen(_STEPS[0])[0])
        agreed, gaps = np.zeros(len(claim), bool), np.zeros(len(claim))  # a gap is kept where it is certain
        errors, slopes = np.zeros(len(claim)), np.zeros(len(claim))
        for level, step in enumerate(_STEPS):
            values, sizes = seen(step)
            slope, spread = _slopes(values, step)
            gap = np.abs(claim - slope)
            allowed = TOLERANCE * np.maximum(np.abs(claim), np.abs(slope)) + floor + _ROUNDING * sizes / step
            agrees = ~agreed & (gap <= allowed) & (spread <= 10 * allowed) & ((gaps == 0) | (allowed < gaps / 2))
            wrong = ~agreed & (gap > allowed) & (gap > _CERTAINTY * spread) & (level < _CONVICTING_STEPS)
            errors = np.where(agrees | wrong, np.nan_to_num(TOLERANCE * gap / allowed), errors)
            gaps, slopes = np.where(wrong, gap, np.where(agrees, 0, gaps)), np.where(wrong, slope, slopes)
            agreed |= agrees
            if agreed.all():
                return Verdict("agrees", float(errors.max(initial=0)))
        if gaps.any():
            worst = int(np.argmax(np.where(gaps > 0, errors, -1)))
            return Verdict("wrong", float(errors[worst]), worst, float(slopes[worst]))
        wide, narrow = (np.abs(values[3] - values[1]) for values, _ in map(seen, _STEPS[1:]))
        return Verdict("jump" if (~agreed & (narrow > wide / 2)).any() else "kink")


def _constant_error(values: Vector) -> Vector:
    """Near a stationary point, a constant's last digit moves the slope by far more than its own share of it."""
    _, before, centre, after, _ = values
    curvature: Vector = np.abs(before - 2 * centre + after) / _STEPS[0] ** 2
    return np.nan_to_num(_CONSTANT_ERROR * curvature, posinf=0)


def _slopes(values: Vector, step: float) -> tuple[Vector, Vector]:
    """The central slope, and how far from it the one-sided slopes are."""
    far_before, before, _, after, far_after = values - values[2]
    central = (8 * (after - before) - (far_after - far_before)) / (12 * step)
    right, left = (4 * after - far_after) / (2 * step), (far_before - 4 * before) / (2 * step)
    return central, np.maximum(np.abs(right - central), np.abs(left - central))

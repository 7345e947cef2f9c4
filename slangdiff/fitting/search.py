"""Least squares by Levenberg and Marquardt, started again from near the best point whenever it comes to rest.

Each number's step is set by its own effect on the picture, so their scales do not matter, and no rate needs tuning.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slangdiff.fitting.pictures import Floats

_FIRST_DAMPING = 1.0  # cautious, so that the first steps go downhill rather than to some far valley
_DAMPINGS_TRIED = 8
_REACH = 0.5  # of one step, as a part of the size of each number
_WILDEST = 1e3  # the most that the residuals may move by a number's relative change; a hash's do far more
_SURPRISE = 1.25  # a step that gains this many times what was foreseen is stretched
_STRIDES = (2, 4, 8, 16, 32)
_LEAST_GAIN = 1e-3  # as a part of the loss: a step that gains less has come to rest
_CLEAR_GAIN = 0.02  # what a fresh start must gain to count, so that an equal answer further off is not taken
_SCATTER = (0.15, 0.3, 0.6)  # of fresh starts in turn, as a part of the size of each number
_TRIED_STARTS = 8  # from which each fresh one is picked


class Problem(Protocol):
    has_edges: bool

    def rounded(self, point: Floats) -> Floats: ...

    def loss(self, point: Floats) -> float: ...

    def linearised(self, point: Floats) -> tuple[Floats, Floats]:
        """With J the slopes of the residuals r: the products JᵀJ and Jᵀr."""


@dataclass(frozen=True)
class Progress:
    best: Floats
    loss: float
    rests: int  # how often the search has come to rest since it found `best`


def search(problem: Problem, start: Floats) -> Iterator[Progress]:
    """Where it stands at first and after each step, for ever."""
    rng, best = np.random.default_rng(0), Progress(start, problem.loss(start), 0)
    point, margin = start, 1.0
    yield best
    while True:
        for reached, loss, matters in _descend(problem, point, start):
            if loss < best.loss * margin:
                tidy = np.where(matters, reached, start)  # a number with no effect stays as it was written
                is_as_good = (tidy == reached).all() or problem.loss(tidy) == loss
                best, margin = Progress(tidy if is_as_good else reached, loss, 0), 1.0
            yield best
        best, margin = Progress(best.best, best.loss, best.rests + 1), 1 - _CLEAR_GAIN
        # A number that has lost its effect, as the radius of a shape that shrank to nothing, starts as it was written.
        centre = np.where(np.diag(problem.linearised(best.best)[0]) > 0, best.best, start)
        spread = _SCATTER[(best.rests - 1) % len(_SCATTER)] * _sizes(centre, start)
        point = min((problem.rounded(rng.normal(centre, spread)) for _ in range(_TRIED_STARTS)), key=problem.loss)


def _sizes(point: Floats, start: Floats) -> Floats:
    return np.maximum(abs(point), np.where(start == 0, 1.0, abs(start)))


def _moved(problem: Problem, point: Floats, step: Floats) -> tuple[Floats, float]:
    """A number that does not move keeps its digits, of which it may have been written with more."""
    trial = problem.rounded(point - step)
    trial = np.where(trial == problem.rounded(point), point, trial)
    return trial, problem.loss(trial)


def _stretched(
    problem: Problem, point: Floats, step: Floats, reach: Floats, best: tuple[Floats, float]
) -> tuple[Floats, float]:
    """The step, doubled for as long as the loss does not rise."""
    for stride in _STRIDES:
        trial, found = _moved(problem, point, (stride * step).clip(-reach, reach))
        if not found <= best[1]:
            break
        best = (trial, found) if found < best[1] else best
    return best


def _descend(problem: Problem, point: Floats, start: Floats) -> Iterator[tuple[Floats, float, NDArray[np.bool_]]]:
    """After each step: the point, its loss, and which numbers have had an effect."""
    loss, damping, weights = problem.loss(point), _FIRST_DAMPING, np.zeros(len(point))
    while True:
        curvature, slope = problem.linearised(point)
        # A number whose effect has faded keeps some of its weight, or it would be thrown far for next to no gain.
        weights = np.maximum(weights / 2, np.diag(curvature))
        is_free = (weights > 0) & (np.sqrt(weights) * abs(point) < _WILDEST)
        unit = np.divide(1, np.sqrt(weights), out=np.zeros(len(point)), where=is_free)
        values, vectors = np.linalg.eigh(curvature * np.outer(unit, unit))
        reach, before = _REACH * _sizes(point, start), loss
        for attempt in range(_DAMPINGS_TRIED):
            step = unit * (vectors @ (vectors.T @ (unit * slope) / (abs(values) + damping)))
            trial, found = _moved(problem, point, step.clip(-reach, reach))
            # The slopes of a hard edge reach a pixel or so. It may have much further to go, or not yet have passed one.
            foreseen = step @ (2 * slope - curvature @ step)
            if problem.has_edges and not attempt and (found == loss or loss - found > _SURPRISE * foreseen):
                trial, found = _stretched(problem, point, step, reach, (trial, found))
            if found < loss:
                point, loss, damping = trial, found, max(damping / 3, 1e-9)
                break
            damping *= 4
        yield point, loss, weights > 0
        if not loss < before * (1 - _LEAST_GAIN) and (loss == before or damping < 1e-3):
            return

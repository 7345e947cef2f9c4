"""The check at one input, in float64: each derivative along a few directions, against finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangdiff.diagnostics import Span
from slangdiff.gradient_check.differences import TOLERANCE, Differences, Verdict
from slangdiff.gradient_check.subject import Point, Subject, Vector
from slangdiff.gradient_check.tracing import NonFinite, Recorder, Replayer, Tracer
from slangdiff.ir.interpreter import Interpreter
from slangdiff.ir.nodes import Space
from slangdiff.ir.transpiler import Transpiler
from slangdiff.levels import Mode

_MOST_AXES = 4  # a larger field is checked along this many random directions
_SMALLEST_SCALE = 1e-3
_NEGLIGIBLE = 1e-6  # of an output's largest derivative

Groups = Mapping[str, NDArray[np.intp]]  # the places in the input vector of each field that is checked


@dataclass
class Probe:
    """One direction, which moves one field."""

    group: str
    place: int | None  # of the one number that moves, unless all the field's do
    direction: Vector
    differences: Differences
    held: dict[Span | None, None]  # where the shader stopped a derivative
    claims: dict[Mode, Vector] = field(default_factory=dict)  # for bwd, the one number: gradient times direction
    verdicts: dict[Mode, Verdict] = field(default_factory=dict)
    is_intended: bool = False  # a stopped derivative makes a difference here


class Trial:
    def __init__(self, subject: Subject, point: Point, steps: float = math.inf) -> None:
        """Runs the function, and raises `TooLong` if that takes more than `steps`."""
        self.subject, self.point = subject, point
        self.x = subject.vector(point)
        self.recorder = Recorder(subject.memory(point), subject.pipeline.prepare, subject.tracked, steps)
        self.y = np.array(subject.primal(self.recorder, point, self.x), np.float64)
        self.probes: list[Probe] = []
        self.weights = np.ones_like(self.y)  # the cotangent
        # A custom derivative may read a tangent from a buffer. That is no part of the derivative along a direction.
        self.reads_tangents = any(slot.space is Space.BUFFER for slot in point.memory)

    def run(self, groups: Groups, rng: np.random.Generator) -> None:
        self.probes = [self._probe(*direction) for direction in self._directions(groups, rng)]
        slopes = np.array([probe.differences.slope() for probe in self.probes])
        largest = np.nan_to_num(np.abs(slopes), posinf=0).max(axis=0)
        # Every output counts about equally in the weighted sum, however small its derivatives.
        self.weights = _random_units(rng, len(self.y))
        resolutions = np.nan_to_num([probe.differences.resolution() for probe in self.probes], posinf=0)
        scales = largest + resolutions.max(axis=0) / TOLERANCE
        if top := scales.max():
            self.weights *= top / np.maximum(scales, top * _NEGLIGIBLE)

        floor = _NEGLIGIBLE * largest
        for mode in self.subject.derivatives:
            for probe, claim in zip(self.probes, self.claims(mode, self.x, wide=True), strict=True):
                probe.claims[mode] = claim
                if mode == "fwd":
                    probe.verdicts[mode] = probe.differences.judge(claim, floor)
                else:
                    probe.verdicts[mode] = probe.differences.judge(claim, floor @ np.abs(self.weights), self.weights)
        for probe, slope in zip(self.probes, slopes, strict=True):
            probe.is_intended = bool(probe.held) and self._differs_unheld(probe, slope, floor)

    def claims(self, mode: Mode, x: Vector, wide: bool) -> list[Vector]:
        """What the derivative says at `x`, for each probe."""
        if mode == "bwd":
            return self.project(np.array(self.subject.vjp(self._plain(wide), self.point, x, self.weights)))

        def jvp(direction: Vector) -> Vector:
            return np.array(self.subject.jvp(self._plain(wide), self.point, x, direction), np.float64)

        offset = jvp(np.zeros_like(x)) if self.reads_tangents else 0.0
        return [jvp(probe.direction) - offset for probe in self.probes]

    def project(self, gradient: Vector) -> list[Vector]:
        """A NaN in one field's gradient must not show in the probes of another."""
        moving = [np.flatnonzero(probe.direction) for probe in self.probes]
        return [np.array([gradient[k] @ probe.direction[k]]) for probe, k in zip(self.probes, moving, strict=True)]

    def origin(self, subject: Subject, mode: Mode | None = None, probe: Probe | None = None, wide: bool = True) -> str:
        """Where the infinity or NaN in the result, or in a derivative, arose; "" if it was in the input.

        `subject` is this trial's, or the same function from another pipeline.
        """
        tracer = Tracer(subject.memory(self.point), wide)
        if probe is None:
            values = subject.primal(tracer, self.point, self.x)
        elif mode == "fwd":
            values = subject.jvp(tracer, self.point, self.x, probe.direction)
        else:
            gradient = subject.vjp(tracer, self.point, self.x, self.weights)
            values = [gradient[k] for k in np.flatnonzero(probe.direction)]
        return next((value.origin for value in values if isinstance(value, NonFinite)), "")

    def is_finite_in_single(self) -> bool:
        return bool(np.isfinite(self.subject.primal(self._plain(wide=False), self.point, self.x)).all())

    def _plain(self, wide: bool) -> Interpreter:
        return Transpiler(self.subject.memory(self.point), wide)

    def _directions(self, groups: Groups, rng: np.random.Generator) -> Iterator[tuple[str, int | None, Vector]]:
        """Each number moves in proportion to its size."""
        scales = np.where(self.x == 0, 1.0, np.maximum(np.abs(self.x), _SMALLEST_SCALE))
        for name, grid in groups.items():
            places = grid.ravel()
            for k in range(min(len(places), _MOST_AXES)):
                direction = np.zeros_like(self.x)
                if len(places) <= _MOST_AXES:
                    direction[places[k]] = scales[places[k]]
                    yield name, int(places[k]), direction
                else:
                    direction[places] = scales[places] * _random_units(rng, len(places))
                    yield name, None, direction

    def _probe(self, group: str, place: int | None, direction: Vector) -> Probe:
        held: dict[Span | None, None] = {}

        def replay(x: Vector) -> Any:
            subject = self.subject
            replayer = Replayer(
                subject.memory(self.point), subject.pipeline.prepare, subject.tracked, self.recorder.tape
            )
            y = subject.primal(replayer, self.point, x)
            held.update(replayer.held)
            return y

        return Probe(group, place, direction, Differences(self._along(direction, replay), self.y), held)

    def _along(self, direction: Vector, function: Callable[[Vector], Any]) -> Callable[[float], Vector]:
        return lambda distance: np.array(function(self.x + distance * direction), np.float64)

    def _differs_unheld(self, probe: Probe, slope: Vector, floor: Vector) -> bool:
        free = self._along(probe.direction, lambda x: self.subject.primal(self._plain(True), self.point, x))
        return bool((np.abs(Differences(free, free(0.0)).slope() - slope) > TOLERANCE * np.abs(slope) + floor).any())


def _random_units(rng: np.random.Generator, count: int) -> Vector:
    """Numbers of about size 1: none is so small as to hide a fault, and no two cancel exactly."""
    return np.copysign(rng.uniform(0.5, 1.5, count), rng.uniform(-1, 1, count))

"""The derivatives as the real device computes them, against those in float64.

Single precision may lose every digit on an ill-conditioned input, or take another branch. So a difference counts only
if the interpreter, in single precision and on inputs a few ulps away, stays much nearer.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import FieldPath
from slangdiff.gradient_check.inputs import Inputs
from slangdiff.gradient_check.layout import VectorMap
from slangdiff.gradient_check.subject import Vector
from slangdiff.gradient_check.trial import Probe, Trial
from slangdiff.ir import effects
from slangdiff.ir.nodes import Space
from slangdiff.levels import Mode
from slangdiff.runtime.binding import Arguments
from slangdiff.runtime.memory import Array
from slangdiff.runtime.runner import Runner

TOLERANCE = 1e-3

_SHARE_OF_LARGEST = 0.1  # a small derivative is often the difference of terms as large as the others
_TINY = 1e-30
_JITTERS = (0, 1, 2, 4, 8, 8, 16, 16)  # in ulps
_MARGIN = 10


@dataclass(frozen=True)
class Comparison:
    trial: Trial
    probe: Probe
    error: float  # relative; NaN if the device's number is not finite
    is_wrong: bool
    got: float
    wanted: float


def compare(
    runner: Runner, layout: VectorMap, inputs: Inputs, trials: Mapping[int, Trial], mode: Mode, rng: np.random.Generator
) -> list[Comparison]:
    """`trials` are by row of `inputs`. Probes on which single precision cannot tell are left out."""
    done = effects.of_function(next(iter(trials.values())).subject.function)
    # In one batch, the elements would see each other's writes, form waves, and share a tensor's tangent and gradient.
    alone = bool(layout.moving) or any(slot.space is Space.BUFFER for slot in done.writes) or effects.WAVE in done.slots
    comparisons = []
    for rows in [[row] for row in trials] if alone else [list(trials)]:
        batch = [trials[row] for row in rows]
        device = _Device(runner, layout, inputs, rows)
        claims = device.forward(batch) if mode == "fwd" else device.backward(batch)
        for trial, claim in zip(batch, claims, strict=True):
            comparisons += _judge(trial, mode, claim, rng)
    return comparisons


class _Device:
    def __init__(self, runner: Runner, layout: VectorMap, inputs: Inputs, rows: list[int]) -> None:
        self._runner, self._layout, self._inputs, self._rows = runner, layout, inputs, rows

    def forward(self, trials: list[Trial]) -> Any:
        """By trial, probe and output."""
        directions = np.array([[probe.direction for probe in trial.probes] for trial in trials]).swapaxes(0, 1)
        offset = self._jvp(np.zeros_like(directions[0]), len(trials[0].y)) if trials[0].reads_tangents else 0.0
        return np.stack([self._jvp(direction, len(trials[0].y)) - offset for direction in directions], axis=1)

    def backward(self, trials: list[Trial]) -> Any:
        weights = np.array([trial.weights for trial in trials])
        bound = self._bind()
        bound.arrays |= {("cotangent", path): weights[:, places] for path, places in self._layout.targets.items()}
        self._pair(bound, "cotangent")
        results = self._runner.run("bwd", bound, frozenset(self._layout.sources)).arrays
        gradients = self._join(results, "gradient", self._layout.sources, len(trials[0].x))
        return np.array([trial.project(gradient) for trial, gradient in zip(trials, gradients, strict=True)])

    def _bind(self) -> Arguments:
        return self._runner.binder.bind(self._inputs.arguments(self._runner.binder, self._rows))

    def _jvp(self, directions: Vector, outputs: int) -> Vector:
        bound = self._bind()
        for path, places in self._layout.sources.items():
            bound.arrays["tangent", path] = directions[
                0 if path in self._runner.binder.tensor_fields else slice(None), places
            ]
        stored: dict[Key, Array] = {("output_tangent", path): x for path, x in self._pair(bound, "tangent").items()}
        results = {**self._runner.run("fwd", bound).arrays, **stored}
        return self._join(results, "output_tangent", self._layout.targets, outputs)

    def _pair(self, bound: Arguments, role: Role) -> dict[FieldPath, Array]:
        """A tensor that is written takes its derivatives as the second of a pair, which this returns."""
        pairs = {}
        for tensor in (x for x in self._runner.binder.tensors if x.path in self._layout.targets):
            pairs[tensor.path] = bound.buffers[tensor.diff_path] = np.zeros_like(bound.arrays["input", tensor.path])
            pairs[tensor.path][...] = bound.arrays.pop((role, tensor.path), 0)
        return pairs

    def _join(self, results: Mapping[Key, Array], role: Role, fields: Mapping[FieldPath, Array], width: int) -> Vector:
        joined = np.zeros((len(self._rows), width))
        for path, places in fields.items():
            joined[:, places] = results[role, path]
        return joined


def _judge(trial: Trial, mode: Mode, got: Vector, rng: np.random.Generator) -> list[Comparison]:
    """`got` is by probe and output."""
    wanted = np.array([probe.claims[mode] for probe in trial.probes])
    scale = np.abs(wanted) + _SHARE_OF_LARGEST * np.nan_to_num(np.abs(wanted), posinf=0).max(axis=0) + _TINY
    errors = np.where(np.isfinite(got), np.abs(got - wanted) / scale, np.nan)
    excused = ~np.isfinite(wanted)
    suspect = ~(errors <= TOLERANCE) & ~excused
    if suspect.any():
        nearby = [trial.x * (1 + ulps * 2.0**-23 * rng.uniform(-1, 1, len(trial.x))) for ulps in _JITTERS]
        singles = np.array([trial.claims(mode, x, wide=False) for x in nearby])
        wobble = np.abs(singles - wanted).max(axis=0) / scale
        excused |= suspect & np.isfinite(got) & ~(errors > _MARGIN * wobble)
        excused |= suspect & (not trial.is_finite_in_single())
    comparisons = []
    for k, probe in enumerate(trial.probes):
        if not excused[k].all():
            worst = int(np.argmax(np.where(excused[k], -1, np.nan_to_num(errors[k], nan=np.inf))))
            unit = 1.0 if probe.place is None else probe.direction[probe.place]
            numbers = float(got[k, worst] / unit), float(wanted[k, worst] / unit)
            comparisons.append(Comparison(trial, probe, float(errors[k, worst]), bool(suspect[k, worst]), *numbers))
    return comparisons

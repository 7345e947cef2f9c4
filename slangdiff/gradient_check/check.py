"""Checks a function: chooses inputs, runs a trial at each and on the device, and puts what they show into words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from slangdiff.abi.signature import RESULT, FieldPath
from slangdiff.errors import ArgumentError, UnsupportedError
from slangdiff.gradient_check import on_device
from slangdiff.gradient_check.blame import blame
from slangdiff.gradient_check.inputs import Inputs, Ranges, check_ranges, gather, range_names
from slangdiff.gradient_check.layout import VectorMap
from slangdiff.gradient_check.report import Finding, FunctionReport, Report
from slangdiff.gradient_check.search import spoiler
from slangdiff.gradient_check.subject import Subject
from slangdiff.gradient_check.trial import Probe, Trial
from slangdiff.ir.interpreter import TooLong
from slangdiff.levels import Level, Mode
from slangdiff.pipeline import Pipeline
from slangdiff.runtime.averaged import Averaged
from slangdiff.runtime.function import Function, Names
from slangdiff.runtime.module import Module
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.values import describe

_METHODS: dict[Mode, str] = {"fwd": "jvp", "bwd": "vjp"}
_SPARE = 4  # samples drawn for each that is wanted, since some will be outside the function's domain
_MOST_STEPS = 1_000_000  # on a sampled input, which may make a loop endless
_MOST_ENDLESS = 4
_ROUGH = {"kink": "has no single slope", "jump": "is not continuous"}
_ACROSS_JUMPS = 'a derivative leaves out how a jump moves: `f.averaged("p", size=...)` has one that includes it'


def gradcheck(
    f: Function | Module,
    args: Any = None,
    *,
    wrt: Names = None,
    ranges: Ranges | None = None,
    samples: int = 16,
    seed: int = 0,
) -> Report:
    """Compares the derivatives of a function, or of every differentiable one in a module, with finite differences.

    What `args` does not give is sampled, within `ranges` by name. Of a given batch, `samples` elements are checked.
    """
    if isinstance(f, Module):
        return check_functions(f.__library__.differentiable(), args, wrt, ranges, samples, seed, skips=True)
    if not isinstance(f, Function):
        raise ArgumentError(f"`gradcheck` wants a shader's function or a module, but got {describe(f)}")
    if isinstance(f, Averaged):
        raise ArgumentError(
            f"`gradcheck` cannot check the mean of `{f.__name__}`: its value is an estimate, whose differences miss "
            "the jumps between the samples. Check the function itself"
        )
    return check_functions([f], args, wrt, ranges, samples, seed)


def check_functions(
    functions: Sequence[Function],
    args: Any,
    wrt: Names,
    ranges: Ranges | None,
    samples: int,
    seed: int,
    skips: bool = False,
) -> Report:
    """With `skips`, a function that reaches a feature we lack is only reported, unless all do."""
    for name, number, least in (("samples", samples, 1), ("seed", seed, 0)):
        if not isinstance(number, Integral) or number < least:
            raise ArgumentError(f"`{name}` wants an integer of at least {least}, but got {number!r}")
    if len(functions) > 1 and (args is not None or wrt is not None):
        raise ArgumentError("arguments and `wrt` belong to one function, but several are to be checked: name one")
    runners: dict[Function, Runner] = {}
    reports: dict[Function, FunctionReport] = {}
    lacks: dict[Function, UnsupportedError] = {}
    for function in functions:
        with _noting(lacks, function):
            runners[function] = function._runner.requiring(Level.FORWARD, "gradcheck")
    if runners:
        check_ranges(ranges or {}, set().union(*(range_names(runner.binder) for runner in runners.values())))
    pipeline = Pipeline(optimize=False)
    for function, runner in runners.items():
        rng = np.random.default_rng(seed)
        with _noting(lacks, function), runner.compilation.working(), np.errstate(all="ignore"):
            chosen = runner.binder.select(wrt)
            inputs = gather(runner.binder, args, ranges or {}, samples, rng, _SPARE, partial(spoiler, runner, chosen))
            reports[function] = _Check(runner, pipeline, inputs, chosen, rng).run(samples, seed)
    if lacks and not (skips and reports):
        raise next(iter(lacks.values()))
    return Report([reports.get(function) or _skipped(function, lacks[function]) for function in functions])


@contextmanager
def _noting(lacks: dict[Function, UnsupportedError], function: Function) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as lack:
        lacks[function] = lack


def _skipped(function: Function, lack: UnsupportedError) -> FunctionReport:
    first = lack.diagnostics[0]
    finding = Finding("skipped", None, f"it was not checked, since {first.message}", f"it reaches {first.span}")
    return FunctionReport(function.__name__, "no inputs", findings=[finding])


class _Check:
    def __init__(
        self, runner: Runner, pipeline: Pipeline, inputs: Inputs, wrt: frozenset[FieldPath], rng: np.random.Generator
    ) -> None:
        self.runner, self.inputs, self.rng = runner, inputs, rng
        layout = self.layout = VectorMap(runner.export, wrt, inputs)
        self.subject = self._subject(pipeline)
        self.groups = {".".join(path): places for path, places in layout.sources.items()}
        self.report = FunctionReport(runner.export.name, "no inputs", errors={name: {} for name in self.groups})
        self.rows: dict[Trial, int] = {}

    def _subject(self, pipeline: Pipeline) -> Subject:
        layout = self.layout
        places = layout.inputs, layout.outputs, layout.written, layout.tracked, layout.moving, layout.stored
        return Subject(pipeline, self.runner.export.function, *places)

    def run(self, samples: int, seed: int) -> FunctionReport:
        if not self.groups or not self.layout.targets:
            lack = "result" if self.groups else "parameter"
            self.report.errors.clear()
            self.report.add(Finding("vacuous", None, f"it has no differentiable {lack}, so there is nothing to check"))
            return self.report
        self.subject.differentiate(list(_METHODS)[: self.runner.export.level])
        for mode, refusal in self.subject.refusals.items():
            self.report.add(Finding("skipped", None, f"there is no {_METHODS[mode]}", refusal.diagnostics[0].message))

        self._choose_trials(samples)
        self.report.inputs = self._describe_inputs(seed)
        for trial in self.rows:
            trial.run(self.groups, self.rng)
            for probe in trial.probes:
                self._note_probe(trial, probe)
        if self.rows:
            self._run_on_device()
        self._note_vacuous()
        return self.report

    def _choose_trials(self, samples: int) -> None:
        """A sampled input with no finite result is passed over, unless all are. A given one is a failure."""
        is_sampled = any(name in self.runner.binder.parameters for name in self.inputs.sampled)
        memory, endless, outside = self.layout.memory(self.inputs), 0, []
        for row in range(self.inputs.count):
            try:
                trial = Trial(
                    self.subject, self.layout.point(self.inputs, row, memory), _MOST_STEPS if is_sampled else math.inf
                )
            except TooLong:
                endless += 1
            else:
                if np.isfinite(trial.y).all():
                    self.rows[trial] = row
                else:
                    outside.append((trial, row))
            if len(self.rows) == samples or endless == _MOST_ENDLESS:
                break
        if endless:
            message = f"{endless} sampled inputs ran for over {_MOST_STEPS:,} steps: give arguments or ranges"
            self.report.add(Finding("skipped", None, message))
        for trial, row in outside[:1]:
            message = f"the result is not finite on {len(outside)} of the {'sampled' if is_sampled else 'given'} inputs"
            if is_sampled and self.rows:
                self.report.add(Finding("skipped", None, message, trial.origin(self.subject)))
            else:
                message += ", and none was usable: give arguments or ranges" * is_sampled
                self.report.add(Finding("not finite", None, message, trial.origin(self.subject), self._input(row)))

    def _describe_inputs(self, seed: int) -> str:
        count, sampled = len(self.rows), self.inputs.sampled
        noun = "input" if count == 1 else "inputs"
        if set(sampled) >= set(self.runner.binder.parameters):
            return f"{count} sampled {noun} (seed {seed})"
        if sampled:
            return f"{count} {noun} with {', '.join(sampled)} sampled (seed {seed})"
        return f"{count} of {self.inputs.batch} given inputs" if count < self.inputs.batch else f"{count} given {noun}"

    def _note_probe(self, trial: Trial, probe: Probe) -> None:
        name, report = probe.group, self.report
        if probe.is_intended:
            places = ", ".join(str(span) for span in probe.held if span)
            cause = f"no_diff, detach, [TreatAsDifferentiable] or a primal substitute at {places}"
            report.add(Finding("intended", name, f"part of the derivative in `{name}` is left out on purpose", cause))
        for mode, verdict in probe.verdicts.items():
            column = f"{_METHODS[mode]} float64"
            if not np.isfinite(probe.claims[mode]).all():
                report.measure(name, column, math.nan)
                self._note_not_finite(trial, probe, mode, wide=True)
            elif verdict.kind in _ROUGH:
                message = (
                    f"the function {_ROUGH[verdict.kind]} along {self._moved(probe)} here, so that was not compared"
                )
                cause = _ACROSS_JUMPS if verdict.kind == "jump" else ""
                report.add(Finding(verdict.kind, name, message, cause, self._input(self.rows[trial])))
            else:
                report.measure(name, column, verdict.error)
                if verdict.kind == "wrong" and not report.has("wrong", name):
                    self._note_wrong(trial, probe, mode)

    def _note_wrong(self, trial: Trial, probe: Probe, mode: Mode) -> None:
        verdict = probe.verdicts[mode]
        is_weighted = mode == "bwd" and len(trial.y) > 1
        unit = 1.0 if probe.place is None else probe.direction[probe.place]
        unit *= trial.weights[0] if mode == "bwd" and not is_weighted else 1.0
        targets = {".".join(path).replace(RESULT, "result", 1): x for path, x in self.layout.targets.items()}
        what = "a weighted sum of the results" if is_weighted else f"`{_label(targets, verdict.output)}`"
        message = (
            f"{_METHODS[mode]} gives {probe.claims[mode][verdict.output] / unit:.6g} for the derivative of {what} "
            f"along {self._moved(probe)}, but finite differences give {verdict.slope / unit:.6g}"
        )
        cause = blame(trial, mode, self.rng)
        self.report.add(Finding("wrong", probe.group, message, cause, self._input(self.rows[trial])))

    def _note_not_finite(self, trial: Trial, probe: Probe, mode: Mode, wide: bool) -> None:
        if not self.report.has("not finite", probe.group):
            message = f"{_METHODS[mode]} along {self._moved(probe)} is not finite{'' if wide else ' on the device'}"
            cause = trial.origin(self.subject, mode, probe, wide)
            if not (cause or wide):  # zero times infinity may be zero across a call, and NaN once that is inlined
                optimised = self._subject(self.runner.compilation.pipeline)
                optimised.differentiate([mode])
                cause = trial.origin(optimised, mode, probe, wide)
            self.report.add(Finding("not finite", probe.group, message, cause, self._input(self.rows[trial])))

    def _run_on_device(self) -> None:
        self.report.device = self.runner.settings.device.name
        trials = {row: trial for trial, row in self.rows.items()}
        for mode in self.subject.derivatives:
            for found in on_device.compare(self.runner, self.layout, self.inputs, trials, mode, self.rng):
                probe = found.probe
                self.report.measure(probe.group, f"{_METHODS[mode]} device", found.error)
                if found.is_wrong and not math.isfinite(found.got):
                    self._note_not_finite(found.trial, probe, mode, wide=False)
                elif found.is_wrong:
                    message = (
                        f"{_METHODS[mode]} along {self._moved(probe)} is {found.got:.6g} on the device "
                        f"but {found.wanted:.6g} in float64, which rounding does not explain"
                    )
                    self.report.add(
                        Finding("device differs", probe.group, message, "", self._input(self.rows[found.trial]))
                    )

    def _note_vacuous(self) -> None:
        for name in self.groups:
            probes = [probe for trial in self.rows for probe in trial.probes if probe.group == name]
            is_zero = not any(claim.any() for probe in probes for claim in probe.claims.values())
            if is_zero and self.report.verdict(name) == "ok":
                reason = f"its derivative is zero on all {len(self.rows)} inputs" if probes else "no input was usable"
                self.report.add(Finding("vacuous", name, f"nothing was learnt about `{name}`: {reason}"))

    def _moved(self, probe: Probe) -> str:
        return (
            f"a random direction in `{probe.group}`" if probe.place is None else f"`{_label(self.groups, probe.place)}`"
        )

    def _input(self, row: int) -> dict[str, Any]:
        binder = self.runner.binder
        arrays = {path: x for path, x in self.inputs.given(binder).items() if path not in binder.tensor_fields}
        return {".".join(path): _plain(x if path in binder.uniforms else x[row]) for path, x in arrays.items()}


def _label(fields: Mapping[str, Any], place: int) -> str:
    """Such as "albedo[1]"."""
    name, index = next((name, index) for name, places in fields.items() for index in np.argwhere(places == place))
    return name + "".join(f"[{k}]" for k in index)


def _plain(array: Any) -> Any:
    """Python's numbers, with no more digits than it takes to get the same ones back."""
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()

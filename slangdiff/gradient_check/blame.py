"""Finds the custom derivative at fault, by checking each one alone on the arguments that it was really given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from slangdiff.errors import CompileError
from slangdiff.gradient_check.subject import Point, Subject, flatten, size
from slangdiff.gradient_check.tracing import CustomCall
from slangdiff.gradient_check.trial import Trial
from slangdiff.ir import effects
from slangdiff.ir.types import ceiling
from slangdiff.levels import MODES, Mode
from slangdiff.pipeline import Pipeline

_MOST_CALLS = 32  # of each function


def blame(trial: Trial, mode: Mode, rng: np.random.Generator) -> str:
    """A sentence that names the innermost wrong custom derivative, or "" if each is right."""
    for calls in trial.recorder.custom_calls.values():
        spaced = calls[:: ceiling(len(calls), _MOST_CALLS)]
        if sentence := _check_calls(trial.subject.pipeline, spaced, mode, rng):
            return sentence
    return ""


def _check_calls(pipeline: Pipeline, calls: Sequence[CustomCall], mode: Mode, rng: np.random.Generator) -> str:
    callee = calls[0].callee
    rules = callee.rules
    assert rules is not None
    custom = rules.fwd if mode == "fwd" else rules.bwd
    if custom is None or not rules.inputs:
        return ""
    written = [k for k in rules.inputs if callee.params[k] in effects.of_function(callee).writes]
    subject = Subject(pipeline, callee, rules.inputs, rules.outputs, written)
    try:
        subject.differentiate([mode])
    except CompileError:  # this mode never reaches the function, or it would have been refused already
        return ""
    ends = np.cumsum([size(callee.params[k]) for k in rules.inputs])
    groups = {str(k): np.arange(end - size(callee.params[k]), end) for k, end in zip(rules.inputs, ends, strict=True)}
    for call in calls:
        trial = Trial(subject, Point(call.args, call.memory))
        trial.run(groups, rng)
        for probe in trial.probes:
            if probe.verdicts[mode].kind == "wrong":
                at = ", ".join(f"{x.name} = {_shown(value)}" for x, value in zip(callee.params, call.args, strict=True))
                place = custom().span or callee.span
                return (
                    f"the custom {MODES[mode]} derivative of `{callee.name}` ({place}) is wrong "
                    f"in `{callee.params[int(probe.group)].name}` at {at}"
                )
    return ""


def _shown(value: Any) -> str:
    numbers = [f"{x:.6g}" for x in flatten([value])]
    return numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers[:8])}{', ...' * (len(numbers) > 8)}]"

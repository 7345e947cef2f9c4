"""The checks that need no device: each mode against finite differences and each other, optimised against not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from random import Random
from unittest import mock

from fuzz.bounds import EPSILON, MOST_STEPS, Bounded, error_of, near
from fuzz.oracle import (
    STEP,
    Arrays,
    Compiled,
    Fault,
    Inconclusive,
    Oracle,
    Point,
    agrees,
    blurred,
    compare,
    is_tight,
    paths,
    show,
)
from fuzz.programs import Program
from slangdiff.gradient_check.tracing import Recorder, Replayer
from slangdiff.ir.interpreter import Interpreter, TooLong

# Limits that only large programs meet. Lowered, they send small programs down the same paths.
_LIMITS = {
    "slangdiff.opt.simplify._MAX_INLINED": 30,
    "slangdiff.opt.simplify._MAX_DUPLICATED": 10,
    "slangdiff.autodiff.plan._BUDGET": 48,
    "slangdiff.autodiff.plan._UNHINTED_PASSES": 3,
}


def lowered_limits(seed: int) -> ExitStack:
    stack, rng = ExitStack(), Random(-seed)
    for name, value in _LIMITS.items():
        if rng.random() < 0.3:
            stack.enter_context(mock.patch(name, value))
    return stack


def check(programs: Sequence[Program]) -> int:
    (program,) = programs
    with lowered_limits(program.seed):
        oracle = Oracle(program)
        optimised = Compiled(oracle.export, optimize=True)
        point = next(oracle.points(tries=4), None)
        if point is None:
            raise Inconclusive
        try:
            _check_differences(oracle, point)
            _check_transposition(point)
            _check_optimised(oracle, optimised, point)
            if not program.stops and oracle.rng.random() < 0.15:
                _check_second_order(oracle, optimised, point)
            if oracle.rng.random() < 0.3:
                shared = frozenset(key for key in point.given if oracle.rng.random() < 0.4)
                request = replace(oracle.rng.choice(list(oracle.requests.values())), shared=shared, group_size=8)
                optimised.verify_kernel(replace(request, schedule=oracle.rng.choice(["items", "lanes"])))
        except Fault as fault:
            fault.add_note(f"at {show(point.given)}")
            raise
    return 1


def _check_differences(oracle: Oracle, point: Point) -> None:
    request, prepare = oracle.requests["primal"], oracle.compiled.pipeline.prepare
    recorder = Recorder({}, prepare, (), steps=float("inf"))
    if oracle.program.stops:
        oracle.compiled.run(request, point.given, recorder)

    def outputs(given: Arrays) -> Arrays:
        interpreter = Replayer({}, prepare, (), recorder.tape) if oracle.program.stops else Interpreter(wide=True)
        return oracle.compiled.run(request, given, interpreter)

    slopes = {("output", path): x for (role, path), x in point.expected.items() if role == "output_tangent"}
    _check_slopes("-O0 fwd", slopes, outputs, point)


def _check_second_order(oracle: Oracle, optimised: Compiled, point: Point) -> None:
    """Forward mode over the reverse sweep, against finite differences of the gradient."""
    backward = oracle.requests["bwd"]
    request = replace(backward, task="hvp", tangents=paths(oracle.moved))
    try:
        slopes = oracle.compiled.run(request, blurred(point.given), Bounded())
    except TooLong:
        return
    if is_tight(slopes):
        _check_slopes("-O0 hvp", slopes, lambda at: oracle.compiled.run(backward, at, Interpreter(wide=True)), point)
        compare("optimised hvp", optimised.run(request, point.given, Interpreter()), slopes)


def _check_slopes(who: str, slopes: Arrays, function: Callable[[Arrays], Arrays], point: Point) -> None:
    """A central difference is the slope somewhere within its step, which the bound on the tangent covers."""

    def moved(step: float) -> Arrays:
        tangents = {path: values for (role, path), values in point.given.items() if role == "tangent"}
        return point.given | {
            ("input", path): [x + step * t for x, t in zip(point.given["input", path], values, strict=True)]
            for path, values in tangents.items()
        }

    before, after = function(moved(-STEP)), function(moved(STEP))
    for key, tangents in slopes.items():
        for k, tangent in enumerate(tangents):
            slope = (after[key][k] - before[key][k]) / (2 * STEP)
            rounding = error_of(point.expected[key][k]) * (2.0**-52 / EPSILON) / STEP
            if not agrees(slope, near(tangent, error_of(tangent) + rounding)):
                raise Fault(f"{who} differs from finite differences", f"{key[1]}[{k}] is {tangent}, not {slope}")


def _check_transposition(point: Point) -> None:
    """cotangent . (J tangent) = (cotangent J) . tangent"""

    def terms(role: str, weight: str) -> list[tuple[float, float]]:
        keys = [(key, other) for key in point.expected for other in point.given if key[1] == other[1]]
        rows = [
            (point.expected[key], point.given[other]) for key, other in keys if (key[0], other[0]) == (role, weight)
        ]
        return [term for values, weights in rows for term in zip(values, weights, strict=True)]

    sides = terms("output_tangent", "cotangent"), terms("gradient", "tangent")
    forward, backward = (sum(x * w for x, w in side) for side in sides)
    error = sum(error_of(x) * abs(w) for side in sides for x, w in side)
    if not agrees(backward, near(forward, error)):
        raise Fault("-O0 bwd differs from fwd", f"the product is {backward} in reverse, and {forward} forward")


def _check_optimised(oracle: Oracle, optimised: Compiled, point: Point) -> None:
    for task, request in oracle.requests.items():
        request = replace(request, wrt=paths(oracle.wanted)) if task == "bwd" else request
        try:
            found = optimised.run(request, point.given, Interpreter(steps=MOST_STEPS))
        except TooLong:
            raise Fault(f"optimised {task} does not end") from None
        compare(f"optimised {task}", found, point.expected)

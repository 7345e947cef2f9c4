"""Runs a check over many seeds, and shrinks what fails."""

from __future__ import annotations

import itertools
import re
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from fuzz.code import shrink
from fuzz.oracle import Fault, Inconclusive, Unavailable
from fuzz.programs import Program
from slangdiff.errors import CompileError
from slangdiff.recursion import deep_recursion


@dataclass(frozen=True)
class Mode:
    check: Callable[[Sequence[Program]], int]  # returns how many of the programs it could come to a verdict on
    generate: Callable[[int], Program]
    bundle: int = 1  # programs that share a build


@dataclass
class Tally:
    passed: int = 0
    inconclusive: int = 0
    failures: list[str] = field(default_factory=list)  # a report for each
    last_seed: int | None = None

    def __str__(self) -> str:
        counts = f"{self.passed} passed, {len(self.failures)} failed, {self.inconclusive} inconclusive"
        return f"{counts}; the last seed was {self.last_seed}"


def kind_of(error: Exception) -> str:
    """What two failures share if they have one cause."""
    if isinstance(error, Fault):
        return error.kind
    if isinstance(error, CompileError):
        return "refused: " + re.sub(r"\d+", "", error.diagnostics[0].message)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {PurePath(place.filename).name}:{place.name}"


def describe(error: Exception) -> str:
    if isinstance(error, Fault | CompileError):
        return "\n".join([str(error), *getattr(error, "__notes__", ())])
    return "".join(traceback.format_exception(error, limit=-6))[-3000:]


def attempt(mode: Mode, programs: Sequence[Program]) -> int | Exception:
    try:
        with deep_recursion():
            return mode.check(programs)
    except Inconclusive:
        return 0
    except Unavailable:
        raise
    except Exception as error:
        return error


def shrunk(mode: Mode, programs: Sequence[Program], error: Exception, seconds: float) -> str:
    deadline, kind = time.monotonic() + seconds, kind_of(error)

    def still_fails() -> bool:
        nonlocal error
        outcome = attempt(mode, programs) if time.monotonic() < deadline else 0
        if not isinstance(outcome, Exception) or kind_of(outcome) != kind:
            return False
        error = outcome
        return True

    for program in programs:
        shrink(program.code, still_fails)
    seeds = ", ".join(str(program.seed) for program in programs)
    return f"seed {seeds}: {kind}\n{''.join(program.source for program in programs)}{describe(error)}\n"


def run(
    mode: Mode,
    seeds: Iterable[int],
    seconds: float = float("inf"),
    shrinking: float = 60,
    report: Callable[[str], None] = lambda _: None,
    most_failures: float = float("inf"),
) -> Tally:
    """Spends up to `shrinking` seconds on the first failure of each kind. Later ones are only named."""
    tally, deadline, remaining = Tally(), time.monotonic() + seconds, iter(seeds)
    kinds: set[str] = set()
    while time.monotonic() < deadline and (batch := list(itertools.islice(remaining, mode.bundle))):
        tally.last_seed = batch[-1]
        programs = [mode.generate(seed) for seed in batch]
        outcomes = [(programs, attempt(mode, programs))]
        if len(programs) > 1 and isinstance(outcomes[0][1], Exception):
            alone = [([program], attempt(mode, [program])) for program in programs]
            outcomes = alone if any(isinstance(outcome, Exception) for _, outcome in alone) else outcomes
        for group, outcome in outcomes:
            if not isinstance(outcome, Exception):
                tally.passed += outcome
                tally.inconclusive += len(group) - outcome
                continue
            kind = kind_of(outcome)
            text = f"seed {group[0].seed}: {kind}\n" if kind in kinds else shrunk(mode, group, outcome, shrinking)
            kinds.add(kind)
            tally.failures.append(text)
            report(text)
            if len(tally.failures) >= most_failures:
                return tally
    return tally

"""What ten times the source, the batch or the trip count costs."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.findings import Findings, number, table
from benchmarks.inputs import Inputs, inputs
from benchmarks.peers import Unavailable, ours
from benchmarks.timing import Settings
from slangdiff import cli

FACTOR = 10
LINEAR_LIMIT = 12.0
TURNS = 3
TAPE_STEPS = 256  # the `[MaxIters]` of pendulum.slang

# For each way in which a source can grow: a first size, a declaration and a statement. Both are repeated for each `i`.
SOURCES = {
    "statements": (100, "", "y = y * sin(x + {i}.0) + x;"),
    "functions": (30, "[Differentiable] float g{i}(float a) {{ return a * cos(a + {i}.0); }}", "y += g{i}(x * y);"),
    "branches": (30, "", "if (y > {i}.5) y = sin(y) * x; else y += x;"),
    "early returns": (30, "", "if (n == {i}) return y * {i}.5; y = sin(y) * x;"),
    "loops": (6, "", "[MaxIters(8)] for (int k = 0; k < n; k++) y = sin(y) * x + {i}.0;"),
}


@dataclass(frozen=True)
class Case:
    title: str
    size: int
    work: Callable[[int], Callable[[], object]]  # given a size, what to time
    limit: float = LINEAR_LIMIT


def translation(declaration: str, statement: str, scratch: Path, size: int) -> Callable[[], object]:
    """In this process, so that the time to start Python does not hide the growth."""
    declarations, statements = ("\n".join(text.format(i=i) for i in range(size)) for text in (declaration, statement))
    source = scratch / f"grown{size}.slang"
    source.write_text(
        f"{declarations}\n[Differentiable] float f(float x, int n)\n{{\nfloat y = x;\n{statements}\nreturn y;\n}}\n"
    )

    def translate() -> None:
        if cli.main(["translate", str(source), "-f", "f", "--mode", "bwd", "-o", str(scratch / "out.cl")]):
            raise Unavailable(f"slangdiff could not translate {size} times `{statement}`")

    return translate


def tiled(given: Inputs, count: int) -> Inputs:
    """The same elements over again, so that each costs as much in a larger batch."""

    def tile(array: np.ndarray) -> np.ndarray:
        return np.resize(array, (count, *array.shape[1:]))

    args = {key: array if key in given.shared else tile(array) for key, array in given.args.items()}
    return replace(given, count=count, args=args, cotangent=tile(given.cotangent))


def warm_vjp(name: str, given: Inputs) -> Callable[[], object]:
    vjp = ours.prepare(name, given).vjp
    vjp()
    return vjp


def batch_of(name: str, given: Inputs, count: int) -> Callable[[], object]:
    return warm_vjp(name, tiled(given, count))


def pendulum_of(given: Inputs, steps: int) -> Callable[[], object]:
    return warm_vjp("pendulum", replace(given, args=given.args | {"steps": np.array(steps, np.int32)}))


def cases(scratch: Path, shrink: int) -> Iterator[Case]:
    for title, (size, declaration, statement) in SOURCES.items():
        yield Case(f"translate, {title}", size, partial(translation, declaration, statement, scratch))
    for name in ("brdf", "raymarch"):
        given = inputs(name, shrink)
        yield Case(f"vjp, batch of {name}", given.count, partial(batch_of, name, given))
    many = inputs("pendulum", shrink)
    yield Case("vjp, steps within the tape", TAPE_STEPS // FACTOR, partial(pendulum_of, many))
    few, steps = tiled(many, many.count // 16), FACTOR * TAPE_STEPS
    n_log_n = LINEAR_LIMIT * math.log(FACTOR * steps) / math.log(steps)
    yield Case("vjp, steps past the tape", steps, partial(pendulum_of, few), n_log_n)


def tenfold(settings: Settings) -> Findings:
    rows, shares = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases(Path(scratch), settings.shrink):
            small, large = settings.in_turns([case.work(n) for n in (case.size, FACTOR * case.size)], TURNS)
            rows.append([case.title, f"{case.size:,}", *map(number, (small, large, large / small, case.limit))])
            shares[case.title] = large / small / case.limit
    findings = Findings()
    findings.add("scaling", table(["What grows", "n", "ms at n", "ms at 10 n", "Ratio", "Limit"], rows))
    findings.at_most("The ratio for ten times the size, over its limit, is at most 1", shares, 1)
    return findings

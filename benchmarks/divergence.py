"""The default schedule beside `items`, on loops whose length differs between neighbouring elements."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import slangdiff as sd
from benchmarks.findings import Findings, number, table
from benchmarks.timing import Settings

COUNT = 1 << 16
TOLERANCE = 1e-2  # in relative norm: the schedules round differently, and a few paths then go another way


def cases(count: int) -> Iterator[tuple[str, str, str, tuple[object, ...]]]:
    """A title, the function, the argument whose gradient is compared, and the arguments."""
    rng = np.random.default_rng(0)
    random = partial(rng.random, dtype=np.float32)
    counts = np.where(random(count) < 1 / 32, 1000, 3).astype(np.int32)
    yield "3 passes, and 1,000 for one element in 32", "longTail", "x", (random(count), counts)
    spheres = random((8, 4)) * (3, 3, 3, 0.5) - (1.5, 1.5, 1.5, -0.3)
    spheres[0] = 0, 0, 0, 5  # the room
    balls = {"sphere": spheres, "albedo": random((8, 3)), "glow": random((8, 3)), "roughness": random(8)}
    pixels, seeds = random((count, 2)) - 0.5, rng.integers(1 << 32, size=count, dtype=np.uint32)
    for survival in (0.5, 0.9):
        yield f"Paths of {1 / (1 - survival):.0f} bounces on average", "path", "balls", (pixels, seeds, balls, survival)


def against_items(settings: Settings) -> Findings:
    modules = [sd.load(Path(__file__).with_suffix(".slang"), schedule=x) for x in ("auto", "items")]
    findings, rows, leads = Findings(), [], {}
    for title, name, wrt, args in cases(COUNT // settings.shrink):
        jobs = [partial(module[name].vjp, args, 1.0) for module in modules]
        first, second = (x["albedo"] if isinstance(x := job()[wrt], dict) else x for job in jobs)
        if not np.linalg.norm(first - second) <= TOLERANCE * np.linalg.norm(second):
            findings.failures.append(f"The schedules disagree on the gradient of `{name}`")
        default, items = settings.in_turns(jobs)
        leads[title] = items / default
        rows.append([title, number(default), number(items), number(leads[title])])
    findings.add("divergence", table(["vjp, ms", "Default", "`items`", "Lead"], rows))
    findings.at_least("A divergent loop is no slower by default than with `items`", leads, 1)
    return findings

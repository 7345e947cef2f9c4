"""The large workloads beside JAX and Dr.Jit, and what a first call and a tenfold batch cost slangdiff."""

import ctypes
import importlib
import math
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import slangdiff as sd
from benchmarks.comparison import failures, is_installed, problems
from benchmarks.findings import Findings, Row, bullets, ratios, workload_table
from benchmarks.inputs import Inputs
from benchmarks.large.inputs import LARGE_NAMES, inputs, repeated
from benchmarks.measure import SLOW_REPEATS, Gradients, Outcome, check_and_time, disagreement, in_own_process, times
from benchmarks.peers import OURS, PEERS, Job, shader
from benchmarks.timing import REPEATS, Settings

RIVALS = ("jax", "drjit")  # each has a module here, of the same name as its own in `peers`
GROWTH, MOST_GROWTH = 10, 12


def extra_mebibytes(work: Callable[[], object]) -> int:
    """How far resident memory rises during `work`, rounded up to at least 1. It needs Linux and its C library."""

    def kibibytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = kibibytes("VmRSS")
    work()
    return max(math.ceil((kibibytes("VmHWM") - before) / 1024), 1)


def own_job(function: Any, given: Inputs) -> Job:
    out = {key: np.ones_like(given.args[key]) for key in given.wrt}  # zeros would not be resident yet
    vjp = partial(function.vjp, given.args, given.cotangent, wrt=given.wrt, out=out)
    return Job(vjp, lambda: out, {"primal": lambda: function(**given.args)})


def time_ours(name: str, settings: Settings, caches: str) -> Outcome:
    os.environ.update(SLANGDIFF_CACHE=f"{caches}/ours", POCL_CACHE_DIR=f"{caches}/pocl", PYOPENCL_NO_CACHE="1")
    given, start = inputs(name, settings.shrink), time.perf_counter()
    function = sd.load(shader(name))[name]
    job = own_job(function, given)
    job.vjp()
    costs = {"first": time.perf_counter() - start, "memory": extra_mebibytes(job.vjp)}
    outcome = check_and_time(job, REPEATS, settings, None)

    grown = own_job(function, repeated(given, GROWTH))
    grown.vjp()
    costs["grown memory"] = extra_mebibytes(grown.vjp)
    milliseconds = {**outcome.milliseconds, "grown": settings.best_milliseconds(grown.vjp, SLOW_REPEATS)}
    expected = {
        k: x * GROWTH if k in given.shared else np.concatenate([x] * GROWTH) for k, x in job.gradients().items()
    }
    if problem := disagreement(grown.gradients(), expected):
        return Outcome(problem=f"at {GROWTH} times the size, {problem}", disagrees=True)
    return replace(outcome, milliseconds=milliseconds, costs=costs)


def time_rival(key: str, name: str, settings: Settings, reference: Gradients) -> Outcome:
    prepare = importlib.import_module(f"benchmarks.large.{PEERS[key].module}").prepare
    return check_and_time(prepare(name, inputs(name, settings.shrink)), REPEATS, settings, reference)


def measure_all(names: list[str], settings: Settings) -> dict[str, dict[str, Outcome]]:
    keys = [key for key in RIVALS if key in settings.peers and is_installed(key)]
    outcomes: dict[str, dict[str, Outcome]] = {key: {} for key in (OURS, *keys)}
    for name in names:
        with tempfile.TemporaryDirectory() as caches:
            work = partial(time_ours, name, settings, caches)
            own = outcomes[OURS][name] = in_own_process(work, PEERS[OURS], name, settings)
        if not own.gradients:
            continue
        for key in keys:
            work = partial(time_rival, key, name, settings, own.gradients)
            outcomes[key][name] = in_own_process(work, PEERS[key], name, settings)
    return outcomes


def against_peers(settings: Settings) -> Findings:
    names = list(settings.large_workloads)
    if not names:
        return Findings()
    outcomes = measure_all(names, settings)
    vjp = {key: times(row, "vjp") for key, row in outcomes.items()}
    rivals = [row for key, row in vjp.items() if key != OURS]
    best = {name: min(row[name] for row in rivals if name in row) for some in rivals for name in some}
    leads, findings = ratios(best, vjp[OURS]), Findings(failures=failures(outcomes))
    rows = {f"{PEERS[key].title}, ms": row for key, row in vjp.items()} | {"best peer / slangdiff": leads}
    findings.add("large", workload_table("vjp", names, rows), bullets(problems(outcomes, names)))
    if len(leads) == len(LARGE_NAMES):
        mean = {"the four": statistics.geometric_mean(leads.values())}
        findings.at_least("Best peer / slangdiff is at least 1.6 in the mean", mean, 1.6)
    findings.at_least("Best peer / slangdiff is at least 1.2 on each large workload", leads, 1.2)
    add_costs(findings, names, outcomes[OURS])
    return findings


def add_costs(findings: Findings, names: list[str], own: Mapping[str, Outcome]) -> None:
    def costs(key: str) -> Row:
        return {name: outcome.costs[key] for name, outcome in own.items() if outcome.costs}

    over_primal = ratios(times(own, "vjp"), times(own, "primal"))
    growth = ratios(times(own, "grown"), times(own, "vjp"))
    rows = {
        "vjp / primal": over_primal,
        "first call, s": costs("first"),
        "extra memory, MiB": costs("memory"),
        "tenfold batch, ms": times(own, "grown"),
        "tenfold batch / vjp": growth,
        "tenfold batch, extra MiB": costs("grown memory"),
    }
    findings.add("large", workload_table("slangdiff", names, rows))
    findings.at_most("A large vjp / primal is at most 5", over_primal, 5)
    findings.at_most("A first call takes at most 3 s", costs("first"), 3)
    of_lights = {name: x for name, x in costs("memory").items() if name == "lights"}
    findings.at_most("A broadcast needs at most 64 MiB beyond its arguments", of_lights, 64)
    for what, row in (("time", growth), ("extra memory", ratios(costs("grown memory"), costs("memory")))):
        findings.at_most(f"A tenfold batch takes at most {MOST_GROWTH} times the {what}", row, MOST_GROWTH)

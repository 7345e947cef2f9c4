"""One peer on one workload, in a process of its own: it can be stopped, and leaves no threads to slow the next."""

import functools
import importlib
import multiprocessing
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.findings import Row, number
from benchmarks.inputs import inputs
from benchmarks.peers import OURS, PEERS, Peer, Unavailable
from benchmarks.timing import REPEATS, Settings

SLOW_REPEATS = 2
# Rounding sends a few elements down the other side of a branch, so gradients are compared in norm.
TOLERANCE = 1e-3

Gradients = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Outcome:
    milliseconds: Mapping[str, float] = field(default_factory=dict)  # by mode; empty if there is a `problem`
    gradients: Gradients | None = None  # kept only when there was no reference, to become it
    problem: str = ""
    disagrees: bool = False


def times(outcomes: Mapping[str, Outcome], mode: str) -> Row:
    return {name: outcome.milliseconds[mode] for name, outcome in outcomes.items() if mode in outcome.milliseconds}


def disagreement(gradients: Gradients, reference: Gradients) -> str:
    for key, expected in reference.items():
        if gradients[key].shape != expected.shape:
            return f"the gradient of {key} has shape {gradients[key].shape}, not {expected.shape}"
        squares = (np.square(x).sum(dtype=np.float64) for x in (gradients[key] - expected, expected))
        error = np.sqrt(np.divide(*squares))
        if not error <= TOLERANCE:
            return f"the gradient of {key} differs from slangdiff's by {error:.1e}, relative"
    return ""


def check_and_time(peer: Peer, name: str, settings: Settings, reference: Gradients | None) -> Outcome:
    prepare = getattr(importlib.import_module(f"benchmarks.peers.{peer.module}"), peer.function)
    job = prepare(name, inputs(name, settings.shrink))
    modes = {"vjp": job.vjp, **job.other_modes}
    for work in modes.values():
        work()
    if reference and (problem := disagreement(job.gradients(), reference)):
        return Outcome(problem=problem, disagrees=True)
    repeats = SLOW_REPEATS if peer.is_slow else REPEATS
    milliseconds = {mode: settings.best_milliseconds(work, repeats) for mode, work in modes.items()}
    # A replayed or cached call must still give the gradients that were checked.
    if reference and (problem := disagreement(job.gradients(), reference)):
        return Outcome(problem=f"on a repeated call, {problem}", disagrees=True)
    return Outcome(milliseconds, None if reference else job.gradients())


def child(pipe: Connection, peer: Peer, name: str, settings: Settings, reference: Gradients | None) -> None:
    try:
        pipe.send(check_and_time(peer, name, settings, reference))
    except Unavailable as reason:
        pipe.send(Outcome(problem=str(reason)))


def in_own_process(peer: Peer, name: str, settings: Settings, reference: Gradients | None) -> Outcome:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(sender, peer, name, settings, reference))
    process.start()
    sender.close()
    try:
        if not receiver.poll(settings.time_limit):
            return Outcome(problem=f"no result within {settings.time_limit:g} s")
        outcome: Outcome = receiver.recv()
        process.join(settings.time_limit)
        return outcome
    except EOFError:
        return Outcome(problem="it crashed")
    finally:
        process.kill()
        process.join()


def measure(peer: Peer, name: str, settings: Settings, reference: Gradients | None) -> Outcome:
    start = time.perf_counter()
    outcome = in_own_process(peer, name, settings, reference)
    summary = outcome.problem or f"{number(outcome.milliseconds['vjp'])} ms"
    print(f"{name}, {peer.title}: {summary} (in {time.perf_counter() - start:.0f} s)", file=sys.stderr, flush=True)
    return outcome


@functools.cache
def ours(name: str, settings: Settings) -> Outcome:
    """Measured once for all sections. Its gradients are those that every other tool must match."""
    return measure(PEERS[OURS], name, settings, None)

"""One peer on one workload, in a process of its own: it can be stopped, and leaves no threads to slow the next."""

import functools
import importlib
import multiprocessing
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.findings import Row, number
from benchmarks.inputs import inputs
from benchmarks.peers import OURS, PEERS, Job, Peer, Unavailable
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
    costs: Mapping[str, float] = field(default_factory=dict)  # others, such as memory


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


def check_and_time(job: Job, repeats: int, settings: Settings, reference: Gradients | None) -> Outcome:
    modes = {"vjp": job.vjp, **job.other_modes}
    for work in modes.values():
        work()
    if reference and (problem := disagreement(job.gradients(), reference)):
        return Outcome(problem=problem, disagrees=True)
    milliseconds = {mode: settings.best_milliseconds(work, repeats) for mode, work in modes.items()}
    # A replayed or cached call must still give the gradients that were checked.
    if reference and (problem := disagreement(job.gradients(), reference)):
        return Outcome(problem=f"on a repeated call, {problem}", disagrees=True)
    return Outcome(milliseconds, None if reference else job.gradients())


def time_peer(peer: Peer, name: str, settings: Settings, reference: Gradients | None) -> Outcome:
    prepare = getattr(importlib.import_module(f"benchmarks.peers.{peer.module}"), peer.function)
    repeats = SLOW_REPEATS if peer.is_slow else REPEATS
    return check_and_time(prepare(name, inputs(name, settings.shrink)), repeats, settings, reference)


def child(pipe: Connection, work: Callable[[], Outcome]) -> None:
    try:
        pipe.send(work())
    except Unavailable as reason:
        pipe.send(Outcome(problem=str(reason)))


def outcome_within(seconds: float, work: Callable[[], Outcome]) -> Outcome:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(sender, work))
    process.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            return Outcome(problem=f"no result within {seconds:g} s")
        outcome: Outcome = receiver.recv()
        process.join(seconds)
        return outcome
    except EOFError:
        return Outcome(problem="it crashed")
    finally:
        process.kill()
        process.join()


def in_own_process(work: Callable[[], Outcome], peer: Peer, name: str, settings: Settings) -> Outcome:
    start = time.perf_counter()
    outcome = outcome_within(settings.time_limit, work)
    summary = outcome.problem or f"{number(outcome.milliseconds['vjp'])} ms"
    print(f"{name}, {peer.title}: {summary} (in {time.perf_counter() - start:.0f} s)", file=sys.stderr, flush=True)
    return outcome


def measure(peer: Peer, name: str, settings: Settings, reference: Gradients | None) -> Outcome:
    return in_own_process(functools.partial(time_peer, peer, name, settings, reference), peer, name, settings)


@functools.cache
def ours(name: str, settings: Settings) -> Outcome:
    """Measured once for all sections. Its gradients are those that every other tool must match."""
    return measure(PEERS[OURS], name, settings, None)

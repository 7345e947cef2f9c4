"""One peer on one workload, in a process of its own: it can be stopped, and leaves no threads to slow the next."""

import importlib
import multiprocessing
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.inputs import inputs
from benchmarks.peers import Peer, Unavailable

REPEATS = 5
# Rounding sends a few elements down the other side of a branch, so gradients are compared in norm.
TOLERANCE = 1e-3

Gradients = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Outcome:
    milliseconds: Mapping[str, float] = field(default_factory=dict)  # by mode; empty if there is a `problem`
    gradients: Gradients | None = None  # kept only when there was no reference, to become it
    problem: str = ""
    disagrees: bool = False


def best_milliseconds(work: Callable[[], object]) -> float:
    """The best of REPEATS runs, after one to warm up."""
    work()
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def disagreement(gradients: Gradients, reference: Gradients) -> str:
    for key, expected in reference.items():
        if gradients[key].shape != expected.shape:
            return f"the gradient of {key} has shape {gradients[key].shape}, not {expected.shape}"
        exact = expected.astype(np.float64)
        error = np.sqrt(np.square(gradients[key] - exact).sum() / np.square(exact).sum())
        if not error <= TOLERANCE:
            return f"the gradient of {key} differs from the first row's by {error:.1e}, relative"
    return ""


def check_and_time(peer: Peer, name: str, shrink: int, reference: Gradients | None) -> Outcome:
    prepare = getattr(importlib.import_module(f"benchmarks.peers.{peer.module}"), peer.function)
    job = prepare(name, inputs(name, shrink))
    job.vjp()
    if reference and (problem := disagreement(job.gradients(), reference)):
        return Outcome(problem=problem, disagrees=True)
    times = {mode: best_milliseconds(work) for mode, work in {"vjp": job.vjp, **job.other_modes}.items()}
    # A replayed or cached call must still give the gradients that were checked.
    if reference and (problem := disagreement(job.gradients(), reference)):
        return Outcome(problem=f"on a repeated call, {problem}", disagrees=True)
    return Outcome(times, None if reference else job.gradients())


def child(pipe: Connection, peer: Peer, name: str, shrink: int, reference: Gradients | None) -> None:
    try:
        pipe.send(check_and_time(peer, name, shrink, reference))
    except Unavailable as reason:
        pipe.send(Outcome(problem=str(reason)))


def measure(peer: Peer, name: str, shrink: int, reference: Gradients | None, time_limit: float) -> Outcome:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(sender, peer, name, shrink, reference))
    process.start()
    sender.close()
    try:
        if not receiver.poll(time_limit):
            return Outcome(problem=f"no result within {time_limit:g} s")
        outcome: Outcome = receiver.recv()
        process.join(time_limit)
        return outcome
    except EOFError:
        return Outcome(problem="it crashed; see above")
    finally:
        process.kill()
        process.join()

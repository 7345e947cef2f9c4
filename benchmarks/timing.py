"""What a run was asked for, and the one rule by which everything in it is timed."""

import math
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

REPEATS = 5
LEAST_SECONDS = 0.25  # short work is repeated for this long, as five runs of it could all meet one disturbance


@dataclass(frozen=True)
class Settings:
    workloads: tuple[str, ...]
    large_workloads: tuple[str, ...]
    peers: tuple[str, ...]
    shrink: int
    time_limit: float
    cpu_time: bool

    def best_milliseconds(self, work: Callable[[], object], repeats: int = REPEATS) -> float:
        """The best of at least `repeats` runs. The caller warms `work` up."""
        clock = cpu_seconds if self.cpu_time else time.perf_counter
        best, deadline = math.inf, time.perf_counter() + LEAST_SECONDS
        while repeats > 0 or time.perf_counter() < deadline:
            start = clock()
            work()
            best = min(best, clock() - start)
            repeats -= 1
        return 1e3 * best

    def in_turns(self, works: Sequence[Callable[[], object]], turns: int = REPEATS) -> list[float]:
        """The best time of each. They take turns, so that all meet the same disturbances."""
        rows = [[self.best_milliseconds(work, 1) for work in works] for _ in range(turns)]
        return [min(times) for times in zip(*rows, strict=True)]


def cpu_seconds() -> float:
    """Of all threads, and of the child processes that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime

"""Waiting for a driver in a way that Ctrl-C can end.

Python handles no signal while a driver blocks, and no driver can stop a kernel. So another thread does the blocking.
If the caller leaves, that thread goes on holding the memory that the kernel works in.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from slangdiff.errors import DeviceError

T = TypeVar("T")

_GRACE_SECONDS = 1.0  # for a kernel to end before an interrupt is passed on
_PATIENCE_SECONDS = 5.0  # and before a later call gives up
_SIGNAL_SECONDS = 0.1  # a signal does not wake every wait on every system


class _Job(Generic[T]):
    """Not a `Future`, whose lock an interrupt can leave held."""

    def __init__(self, work: Callable[[], T], in_use: object) -> None:
        self._work, self._in_use = work, in_use
        self._is_done = False
        self._wake = threading.Lock()
        self._wake.acquire()
        self.result: T
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self.result = self._work()
        except BaseException as error:
            self.error = error
        del self._work, self._in_use  # they hold the caller's arrays
        self._is_done = True
        self._wake.release()

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._is_done and time.monotonic() < deadline:
            self._wake.acquire(timeout=_SIGNAL_SECONDS)
        return self._is_done


class DriverThread:
    """Does work in the order given."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[_Job[Any] | None] = queue.SimpleQueue()
        self._abandoned: _Job[Any] | None = None
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job.run()
            del job

    def submit(self, work: Callable[[], T], in_use: object = None) -> _Job[T]:
        self._jobs.put(job := _Job(work, in_use))
        return job

    def stop(self) -> None:
        self._jobs.put(None)

    def call(self, work: Callable[[], T]) -> T:
        job = self.submit(work)
        job.ends_within(float("inf"))
        if job.error:
            raise job.error
        return job.result

    def abandon(self, finish: Callable[[], object], in_use: object = None) -> None:
        """For a caller that was interrupted. `finish` returns when the driver is idle, and `in_use` lives till then."""
        self._abandoned = job = self.submit(finish, in_use)
        job.ends_within(_GRACE_SECONDS)

    def require_idle(self) -> None:
        """Call before giving the driver work, which would wait behind an abandoned kernel."""
        if self._abandoned and not self._abandoned.ends_within(_PATIENCE_SECONDS):
            raise DeviceError(
                "the kernel of an interrupted call is still running, and a driver cannot stop one: "
                "try again when it has ended, or restart Python if its loop is endless"
            )

"""Room for the recursive walks that every stage makes."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES = 20_000
_lock = threading.Lock()
_saved: list[tuple[int, bool]] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room on Python's stack for a recursive walk over source that is nested up to the limit.

    The cycle collector waits meanwhile: it would rescan the growing trees so often as to double the time taken.
    """
    with _lock:
        _saved.append((sys.getrecursionlimit(), gc.isenabled()))
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
        gc.disable()
    try:
        yield
    finally:
        with _lock:
            frames, was_collecting = _saved.pop()
            sys.setrecursionlimit(frames)
            if was_collecting:
                gc.enable()

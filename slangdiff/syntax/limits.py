"""Limits on the source. They are far above real use, and turn a hang or a stack overflow into an error."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SOURCE_BYTES = 16 << 20
NESTING = 200  # of brackets, blocks, prefix and postfix operators, macros and declarations that depend on one another
INCLUDE_DEPTH = 100
TOKENS = 300_000  # that macros and includes may add to one file
INSTANTIATION_DEPTH = 100
INSTANTIATIONS = 20_000
TYPE_SIZE = 500  # names in one type, written out in full
FIELDS = 50_000  # in one struct, counting those of the structs inside it
ERRORS = 100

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

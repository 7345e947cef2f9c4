"""Limits on the source. They are far above real use, and turn a hang or a stack overflow into an error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SOURCE_BYTES = 16 << 20
NESTING = 200  # of brackets, blocks, prefix and postfix operators, macros and declarations that depend on one another
INCLUDE_DEPTH = 100
TOKENS = 1_000_000  # that macros and includes may add to one file
INSTANTIATION_DEPTH = 100
INSTANTIATIONS = 20_000
TYPE_SIZE = 500  # names in one type, written out in full
ERRORS = 100

_FRAMES = 20_000
_lock = threading.Lock()
_saved_limits: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room on Python's stack for a recursive walk over source that is nested up to the limit."""
    with _lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_saved_limits[-1], _FRAMES))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_saved_limits.pop())

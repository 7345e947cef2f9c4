"""The `slangdiff` command. It exits with 0 on success, 1 for a fault in the input, and 2 for a wrong command line.

Each subcommand is a module with a `main`, imported only when chosen: `translate` and `check` never load NumPy.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from slangdiff.cli.options import parse
from slangdiff.errors import CompileError, Error

INTERRUPTED = 130
_BRIEF = ("translate", "check")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # the locale's may lack a shader's names
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if argv is None and options.command in _BRIEF:  # looking for garbage would take an eighth of the process's time
        gc.disable()
        atexit.register(gc.freeze)
    try:
        status: int = importlib.import_module(f"slangdiff.cli.{options.command}").main(options)
        sys.stdout.flush()
        return status
    except Error as error:
        report(error)
    except BrokenPipeError:  # the reader has seen enough; without this, Python complains as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        report(Error(f"{error.filename}: {error.strerror}" if error.filename else error))
    except MemoryError:
        report(Error("out of memory"))
    except KeyboardInterrupt:
        return INTERRUPTED
    return 1


def report(error: Error) -> None:
    print(error if isinstance(error, CompileError) else f"error: {error}", file=sys.stderr)

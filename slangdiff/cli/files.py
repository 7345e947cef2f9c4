"""Reading a shader and writing results, as every subcommand does it."""

from __future__ import annotations

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping

from slangdiff.compilation import Compilation
from slangdiff.diagnostics import Diagnostic
from slangdiff.errors import Error
from slangdiff.front.sema.program import Reading, check_file


def _print_warning(warning: Diagnostic) -> None:
    print(warning, file=sys.stderr)


def read_shader(
    path: str, options: Namespace, reading: Reading | None = None, warn: Callable[[Diagnostic], None] = _print_warning
) -> Compilation:
    reading = reading or Reading(options.language, tuple(options.vary))
    program = check_file(path, include_dirs=options.include_dirs, defines=dict(options.defines), reading=reading)
    return Compilation(program, getattr(options, "optimize", True), warn)


def write_all(
    contents: Mapping[str, bytes], compilation: Compilation, other_inputs: Iterable[str], rehearse: bool = False
) -> None:
    """Writes every file whole, or changes none of them. To `rehearse` is only to find out whether it could."""
    inputs = list(filter(os.path.isfile, [*(source.name for source in compilation.program.sources), *other_inputs]))
    drafts: dict[str, str] = {}
    try:
        for path, data in contents.items():
            if os.path.isfile(path) and any(os.path.samefile(path, each) for each in inputs):
                raise Error(f"{path} is one of the inputs, and will not be overwritten")
            _write_draft(path, b"" if rehearse else data, drafts)
        for draft, final in () if rehearse else drafts.items():
            os.replace(draft, final)
    finally:
        for draft in filter(os.path.exists, drafts):
            os.remove(draft)


def _write_draft(path: str, data: bytes, drafts: dict[str, str]) -> None:
    if os.path.basename(path) in ("", os.curdir, os.pardir) or os.path.isdir(path):
        raise Error(f"cannot write {path}: it names a folder, so add the name of a file")
    draft = path
    is_replaced = os.path.isfile(path)  # as a pipe or a terminal cannot be
    if is_replaced and not os.access(path, os.W_OK):
        raise Error(f"cannot write {path}: it is read-only")
    if is_replaced or not os.path.exists(path):
        final = os.path.realpath(path)
        draft = f"{final}.{os.getpid()}.tmp"
        drafts[draft] = final
    try:
        with open(draft, "wb") as file:
            if is_replaced:
                shutil.copymode(path, draft)
            file.write(data)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None

"""Reading a shader and writing results, as every subcommand does it."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Mapping

from slangdiff.compilation import Compilation
from slangdiff.errors import Error
from slangdiff.sema.program import check_file


def read_shader(path: str, options: Namespace) -> Compilation:
    program = check_file(path, include_dirs=options.include_dirs, defines=dict(options.defines))
    return Compilation(program, getattr(options, "optimize", True), lambda warning: print(warning, file=sys.stderr))


def write_all(contents: Mapping[str, bytes], compilation: Compilation) -> None:
    """Writes every file whole, or changes none of them."""
    sources = {os.path.realpath(source.name) for source in compilation.program.sources}
    drafts: dict[str, str] = {}
    try:
        for path, data in contents.items():
            if os.path.realpath(path) in sources:
                raise Error(f"{path} is one of the inputs, and will not be overwritten")
            _write_draft(path, data, drafts)
        for draft, final in drafts.items():
            os.replace(draft, final)
    finally:
        for draft in filter(os.path.exists, drafts):
            os.remove(draft)


def _write_draft(path: str, data: bytes, drafts: dict[str, str]) -> None:
    draft = path
    if os.path.isfile(path) or not os.path.exists(path):  # a pipe or a terminal cannot be replaced
        final = os.path.realpath(path)
        draft = f"{final}.{os.getpid()}.tmp"
        drafts[draft] = final
    try:
        with open(draft, "wb") as file:
            file.write(data)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None

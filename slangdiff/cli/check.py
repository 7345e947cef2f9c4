"""`slangdiff check`: the errors and warnings of each file, with nothing generated."""

from __future__ import annotations

from argparse import Namespace

from slangdiff.cli import report
from slangdiff.cli.files import read_shader
from slangdiff.errors import CompileError


def main(options: Namespace) -> int:
    status = 0
    for path in options.files:
        try:
            read_shader(path, options)
        except CompileError as error:
            report(error)
            status = 1
    return status

"""`slangdiff gradcheck`: the report goes to standard output, and a failure gives the status 1."""

from __future__ import annotations

import json
from argparse import Namespace

from slangdiff.cli.values import open_library, read_values
from slangdiff.gradient_check.check import check_functions
from slangdiff.runtime.binding import Binder


def main(options: Namespace) -> int:
    library = open_library(options)
    compilation = library.compilation
    refs = list(map(compilation.find, options.function))
    functions = list(map(library.function, refs)) or library.differentiable()
    args = None
    if options.values:
        export = compilation.export((refs or compilation.differentiable())[0])
        positional, named = read_values(options.values)
        args = named if functions[1:] else Binder(export, compilation.global_names).by_name(positional, named)
    ranges = dict(options.ranges)
    report = check_functions(functions, args, options.wrt, ranges, options.samples, options.seed, skips=not refs)
    print(json.dumps(report.as_dict(), indent=2) if options.json else report)
    return 0 if report else 1

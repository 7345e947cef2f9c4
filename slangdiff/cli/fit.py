"""`slangdiff fit`: a shader's constants, moved until it draws a given picture, and its source written back."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
from tqdm import tqdm

from slangdiff.cli import INTERRUPTED
from slangdiff.cli.files import write_all
from slangdiff.cli.render import files_set, open_canvas, survey
from slangdiff.compilation import Compilation
from slangdiff.errors import ArgumentError, CompileError, Error
from slangdiff.fitting import constants, pictures, pixels
from slangdiff.fitting.matching import ROUNDING_LOSS, Match
from slangdiff.fitting.pictures import Floats
from slangdiff.fitting.search import Progress, search
from slangdiff.front.syntax import source

_STDOUT = "-"
_USUAL_STEPS = 300
_MOST_RESTS = 8  # with nothing gained, before it gives up
_BAR = "fitting {bar} {n_fmt}/{total_fmt} in {elapsed}{postfix}"


def main(options: Namespace) -> int:
    target = pictures.read(options.picture_to_match)
    if not target[..., 3].any():
        raise Error(f"{options.picture_to_match} is wholly transparent, so there is nothing to match")
    plain = survey(options)
    with open(options.file, "rb") as file:
        original = file.read()
    inputs = [options.picture_to_match, *files_set(options.set)]
    outputs = {options.output: original} if options.output != _STDOUT else {}
    outputs |= {options.picture: pictures.encoded(target[:1, :1, :3], options.picture)} if options.picture else {}
    write_all(outputs, plain, inputs, rehearse=True)

    _require_gradient(plain, options)
    names = options.vary or ([] if options.vary_literals else constants.usual_names(plain.program))
    size = target.shape[1], target.shape[0]
    canvas, compilation = open_canvas(plain, options, size, names, options.vary_literals)
    program = compilation.program
    written = constants.written_values(program) | constants.written_values(plain.program)
    old = _in_source(canvas, [*names, *(each.name for each in program.literals)], written, options)
    if options.edges:
        canvas.follow_edges(compilation)
    match = Match(canvas, target, {name: value.shape for name, value in old.items()})
    start = np.concatenate([_first_value(canvas, name, value).ravel() for name, value in old.items()])

    first, last, is_interrupted = _follow(search(match, start), options.steps)
    new = match.values(last.best)
    types = {name: canvas.uniforms[name].type for name in new}
    changes = (constants.edits(written[x], types[x], old[x], new[x], program.dialect) for x in new)
    fitted = source.edited(original, [edit for change in changes for edit in change])
    if options.output != _STDOUT:
        write_all({options.output: fitted}, compilation, inputs)
    else:
        sys.stdout.buffer.write(fitted)
    if options.picture:
        write_all({options.picture: pictures.encoded(canvas.draw(new), options.picture)}, compilation, inputs)
    report = _report({name: (old[name], new[name]) for name in names if name in new}, first, last)
    print(report, file=sys.stderr if options.output == _STDOUT else sys.stdout)
    return INTERRUPTED if is_interrupted else 0


def _require_gradient(plain: Compilation, options: Namespace) -> None:
    with plain.working():
        ref = pixels.choose(plain, options.function)
        if not plain.program.level(ref):
            if losses := plain.program.shortfall(ref.function):
                raise CompileError(losses)
            raise Error(f"`{ref}` ({ref.function.span}) is not differentiable: mark it [Differentiable]")


def _in_source(
    canvas: pixels.Canvas, names: list[str], written: Mapping[str, constants.Written], options: Namespace
) -> dict[str, Floats]:
    """The values of those that can be fitted. It is an error if one that was asked for cannot."""
    values = {}
    for name in names:
        try:
            if name not in canvas.uniforms:
                raise Error(f"the picture does not depend on `{name}`, so it cannot be fitted")
            if name not in written:
                raise Error(f"the value of `{name}` is not written in {options.file}, which is all that `fit` rewrites")
            values[name] = constants.start_of(name, canvas.uniforms[name])
        except Error:
            if name in options.vary:
                raise
    if not values:
        what = "float" if options.vary_literals else "constant or numeric macro to fit: try --vary-literals"
        raise Error(f"the picture that {options.file} draws has no {what}")
    return values


def _first_value(canvas: pixels.Canvas, name: str, written: Floats) -> Floats:
    try:
        value = np.broadcast_to(np.asarray(canvas.given.get(name, written), float), written.shape)
    except (ValueError, TypeError):
        raise ArgumentError(f"--set {name} wants {written.size} number(s), in the shape {written.shape}") from None
    if not np.isfinite(value).all():
        raise ArgumentError(f"`{name}` is not finite, so it cannot be fitted")
    return value


def _follow(stages: Iterator[Progress], steps: int | None) -> tuple[Progress, Progress, bool]:
    """The first stage and the last, and whether Ctrl-C ended it. Unless told how long to go on, it stops when done."""
    first = last = next(stages)
    total, interval = _USUAL_STEPS if steps is None else steps, 0.1 if sys.stderr.isatty() else 1
    try:
        with tqdm(total=total, ncols=80, bar_format=_BAR, mininterval=interval, postfix=_loss(first)) as bar:
            for last in islice(stages, total):
                bar.set_postfix_str(_loss(last), refresh=False)
                bar.update()
                if steps is None and last.rests >= (1 if last.loss < ROUNDING_LOSS else _MOST_RESTS):
                    bar.total = bar.n
                    break
    except KeyboardInterrupt:
        print("interrupted: keeping the best so far", file=sys.stderr)
        return first, last, True
    return first, last, False


def _loss(stage: Progress) -> str:
    return f"loss {stage.loss:.3g}"


def _report(values: Mapping[str, tuple[Floats, Floats]], first: Progress, last: Progress) -> str:
    rows = [(name, *(", ".join(map(constants.number, x.ravel())) for x in pair)) for name, pair in values.items()]
    rows.append(("loss", f"{first.loss:.3g}", f"{last.loss:.3g}"))
    widths = [max(len(row[k]) for row in rows) for k in (0, 1)]
    return "\n".join(f"{name:{widths[0]}}  {old:{widths[1]}}  ->  {new}" for name, old, new in rows)

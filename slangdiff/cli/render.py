"""`slangdiff render`: a shader, drawn to a picture file."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from slangdiff.cli.files import read_shader, write_all
from slangdiff.cli.values import files_read, read_values
from slangdiff.compilation import Compilation
from slangdiff.diagnostics import near_miss
from slangdiff.errors import Error
from slangdiff.fitting import pictures, pixels
from slangdiff.front.sema.program import Reading
from slangdiff.runtime.module import Library
from slangdiff.runtime.selection import Settings


def main(options: Namespace) -> int:
    width, height = options.size
    if width * height > pictures.MOST_PIXELS:
        raise Error(f"--size {width}x{height} is more than {pictures.MOST_PIXELS:,} pixels, which is the limit")
    pictures.encoded(np.zeros((1, 1, 3)), options.output)  # a wrong name is refused before the work is done
    canvas, compilation = open_canvas(survey(options), options, options.size, options.vary)
    write_all({options.output: pictures.encoded(canvas.draw({}), options.output)}, compilation, files_set(options.set))
    return 0


def survey(options: Namespace) -> Compilation:
    """The shader as it stands, to see what it has."""
    return read_shader(options.file, options, Reading(options.language))


def open_canvas(
    plain: Compilation, options: Namespace, size: tuple[int, int], vary: Sequence[str], vary_literals: bool = False
) -> tuple[pixels.Canvas, Compilation]:
    """The shader read again, with the function of the pixel. A constant that `--set` names is varied too."""
    given = _given(plain, options.set)
    with plain.working():
        addition = pixels.source(plain, pixels.choose(plain, options.function), size, given)
    varied = tuple(dict.fromkeys([*vary, *(name for name in given if name not in plain.global_names)]))
    reading = Reading(options.language, varied, vary_literals, addition)
    compilation = read_shader(options.file, options, reading, warn=lambda _: None)
    settings = Settings(options.device, options.schedule, options.target)
    canvas = pixels.Canvas(Library(compilation, settings), size, given)
    unset = [x for x in plain.program.globals if not x.span.source.is_provided and not x.syntax.value]
    for name in (x.name for x in unset if x.has("uniform") and x.name not in canvas.given):
        if name in canvas.uniforms and canvas.uniforms[name].default:
            print(f"note: `{name}` is zero, unless you add --set {name}=VALUE", file=sys.stderr)
    return canvas, compilation


def _picture_files(texts: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (text.partition("=") for text in texts) if pictures.is_named(value)}


def files_set(texts: Sequence[str]) -> list[str]:
    """Those that `--set` reads."""
    return [*files_read(texts), *_picture_files(texts).values()]


def _given(plain: Compilation, texts: Sequence[str]) -> dict[str, Any]:
    files = _picture_files(texts)
    nameless, given = read_values(text for text in texts if text.partition("=")[0] not in files)
    given |= {name: pictures.read(path)[::-1] for name, path in files.items()}  # so that `v` goes upward too
    if nameless:
        raise Error("--set takes NAME=VALUE, such as iTime=1.5 or TINT=1,0.5,0")
    known = [*(variable.qualified_name for variable in plain.program.variables), *plain.program.macros]
    for name in given:
        if name not in known:
            hint = near_miss(name, known)
            raise Error(f"--set names `{name}`, which is no uniform or constant of the shader{hint and ': '}{hint}")
    return given

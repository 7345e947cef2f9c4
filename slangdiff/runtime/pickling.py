"""A module is pickled as the way to load it again: the text of its file, its options, and a digest of its imports."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from slangdiff.compilation import Arithmetic, Compilation
from slangdiff.errors import Error
from slangdiff.front.sema.program import Reading, check_text
from slangdiff.runtime.function import Function
from slangdiff.runtime.module import Library, Module, warn
from slangdiff.runtime.selection import Settings


@dataclass(frozen=True)
class Recipe:
    file: str
    text: str
    include_dirs: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    conformances: tuple[tuple[str, str, int], ...]
    optimize: bool
    settings: tuple[tuple[str, Any], ...]
    digest: str
    language: str = "slang"
    vary: tuple[str, ...] = ()
    precision: str = "single"
    check: bool = False

    @classmethod
    def of(cls, compilation: Compilation, settings: Settings) -> Recipe:
        """Its paths are absolute, since the other process may have another working directory."""
        program = compilation.program
        main = program.sources[0]
        is_text = main.name.startswith("<")
        folders = [""] * is_text + [os.fspath(folder) for folder in program.include_dirs]
        options = {field.name: getattr(settings, field.name) for field in fields(settings)}
        return cls(
            main.name if is_text else os.path.join(compilation.directory, main.name),
            "\n".join(main.lines),
            tuple(os.path.join(compilation.directory, folder) for folder in folders),
            tuple(program.defines.items()),
            tuple((interface, type, id) for interface, type, id in program.conformances),
            compilation.optimize,
            tuple((options | {"choice": _portable(settings)}).items()),
            compilation.digest,
            program.dialect.name.lower(),
            program.reading.vary,
            *compilation.options,
        )


def _portable(settings: Settings) -> object:
    """A driver's object belongs to its process, so the device goes by name."""
    return settings.choice if isinstance(settings.choice, str | Integral | None) else settings.device.name


def restore_module(recipe: Recipe, prefix: str) -> Module:
    return Module(_library(recipe), prefix)


def restore_function(recipe: Recipe, name: str, box: tuple[Any, ...] | None = None) -> Function:
    function = _library(recipe).find(name)
    return function.averaged(*box) if box else function


@functools.lru_cache(maxsize=16)  # a worker that gets the same function with every task compiles it once
def _library(recipe: Recipe) -> Library:
    program = check_text(
        recipe.text,
        recipe.file,
        include_dirs=recipe.include_dirs,
        defines=dict(recipe.defines),
        conformances=recipe.conformances,
        reading=Reading(recipe.language, recipe.vary),
    )
    compilation = Compilation(program, recipe.optimize, warn, Arithmetic(recipe.precision, recipe.check))
    if compilation.digest != recipe.digest:
        raise Error(f"a file that {recipe.file} imports or includes has changed since it was pickled: load it again")
    return Library(compilation, Settings(**dict(recipe.settings)))

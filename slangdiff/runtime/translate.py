"""`slangdiff.translate`: the command, from Python."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

from slangdiff.abi.kernels import Schedule
from slangdiff.backends import backend
from slangdiff.errors import ArgumentError
from slangdiff.levels import TRANSLATED
from slangdiff.runtime.function import Function
from slangdiff.runtime.module import FilePath, Module, load
from slangdiff.runtime.values import describe, listing
from slangdiff.translation import Options, translated

Names = str | Iterable[str] | None


@dataclass(frozen=True)
class Translated:
    code: str
    reflection: dict[str, Any]  # as the command's JSON reads back
    explanation: str  # of what backward derivatives save and recompute


def translate(
    source: Function | Module | FilePath,
    target: str | None = None,
    *,
    mode: Names = None,
    function: Names = None,
    entry: Names = None,
    wrt: Names = None,
    profile: str | None = None,
    functions_only: bool = False,
    schedule: Schedule = "items",
    templates: FilePath | None = None,
    **loading: Any,
) -> Translated:
    """Source code for a function, a module or a file, and its derivatives. A file takes the options of `load` too."""
    if isinstance(source, str | os.PathLike):
        source = load(source, **_for_load(loading))
    elif loading:
        raise ArgumentError(f"`translate` has no option `{next(iter(loading))}`, unless it is one of `load` for a file")
    functions, entries = _names(function, "function"), _names(entry, "entry")
    mean: tuple[Any, ...] = ()
    if isinstance(source, Function):
        compilation, settings = source._compilation, source._settings
        is_entry = source._export.group_size is not None and not (mode or functions_only)
        name, box = compilation.selector(source._export)
        if box and (functions or entries):
            raise ArgumentError("an averaged function is translated by itself, with no `function` or `entry`")
        (entries if is_entry else functions).append(name)
        mean = astuple(box) if box else ()
    elif isinstance(source, Module):
        compilation, settings = source.__library__.compilation, source.__library__.settings
    else:
        raise ArgumentError(f"`translate` wants a function, a module or a path, but got {describe(source)}")
    if compilation.options.check:
        raise ArgumentError("a module that was loaded with `check=True` cannot be translated: load it without")
    target = settings.target if target is None else target
    row, modes = backend(target), _names(mode, "mode", ",")
    choices = {"mode": (modes, TRANSLATED), "profile": ([profile] if profile else [], row.profiles)}
    for option, (given, known) in (choices | {"schedule": ([schedule], row.schedules)}).items():
        for wrong in (x for x in given if x not in known):
            raise ArgumentError(f"with `{target}`, `{option}` may be {listing(known)}, but got {wrong!r}")
    functions_only = functions_only or profile in row.kernelless
    if functions_only and (entries or schedule != "items"):
        raise ArgumentError("`entry` and `schedule` are about kernels, which `functions_only` or `profile` leaves out")
    if templates is not None and not (isinstance(templates, str | os.PathLike) and os.path.isdir(templates)):
        raise ArgumentError(f"`templates` wants a folder, but got {templates!r}")
    folder = None if templates is None else os.fspath(templates)
    chosen = functions, entries, modes or None, _names(wrt, "wrt", ",") or None
    _, made = translated(compilation, Options(target, *chosen, profile, functions_only, schedule, folder, *mean))
    return Translated(made.source, json.loads(json.dumps(made.reflection)), made.explanation)


def _for_load(options: dict[str, Any]) -> dict[str, Any]:
    for name in options.keys() - (load.__kwdefaults__ or {}).keys():
        raise ArgumentError(f"`translate` has no option `{name}`")
    return options


def _names(given: Any, option: str, separator: str | None = None) -> list[str]:
    if isinstance(given, str):
        return [name.strip() for name in given.split(separator)] if separator else [given]
    names = list(given) if isinstance(given, Iterable) else [given] * (given is not None)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"`{option}` must be a name or several, but got {describe(given)}")
    return names

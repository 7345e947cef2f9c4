"""`slangdiff translate`: decides which functions to emit in which modes, and where the text goes."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar, get_args

from slangdiff.abi.signature import Export
from slangdiff.abi.textures import TextureType
from slangdiff.backends import BACKENDS, DEFAULT
from slangdiff.cli.files import read_shader, write_all
from slangdiff.cli.options import MODES, STAGES
from slangdiff.compilation import Compilation
from slangdiff.diagnostics import near_miss
from slangdiff.emit.render import overriding_files
from slangdiff.emit.standalone import Translation, Unit, translate
from slangdiff.errors import CompileError, Error, UnsupportedError
from slangdiff.front.sema.model.symbols import FunctionRef
from slangdiff.levels import Mode

T = TypeVar("T")

_STDOUT = "-"


@dataclass(frozen=True)
class _Wish:
    ref: FunctionRef
    modes: tuple[str, ...]  # none for an entry point
    wrt: frozenset[str] | None = None


def main(options: Namespace) -> int:
    if options.templates and not os.path.isdir(options.templates):
        raise Error(f"--templates: {options.templates} is not a folder")
    templates = overriding_files(options.templates) if options.templates else []
    if options.templates and not templates:
        example = f"a name such as {DEFAULT}/module.{BACKENDS[DEFAULT].target().extension}.j2"
        print(f"warning: --templates: {options.templates} overrides nothing: a template has {example}", file=sys.stderr)
    compilation = read_shader(options.file, options)
    with compilation.working():
        units, translation = _translate_possible(compilation, _wishes(compilation, options), options)
        dump = _dump(compilation, units, options.dump_ir) if options.dump_ir else None

    texts = {options.output or _STDOUT: translation.source}
    if options.reflect:
        texts[options.reflect] = json.dumps(translation.reflection, indent=2) + "\n"
    printed = texts.pop(_STDOUT, "")
    write_all({path: text.encode() for path, text in texts.items()}, compilation, templates)
    if options.explain:
        print(translation.explanation.rstrip(), file=sys.stderr)
    sys.stdout.write(dump or printed)
    return 0


def _wishes(compilation: Compilation, options: Namespace) -> list[_Wish]:
    refs = list(dict.fromkeys(ref for name in options.function for ref in _named(compilation, name)))
    entries = list(dict.fromkeys(map(compilation.find, options.entry)))
    if not refs and not entries:
        refs = compilation.differentiable()
        entries = [FunctionRef(entry) for entry in compilation.program.entry_points]
        entries = [] if refs or options.functions_only else entries
        refs, entries = (list(_supported(each, compilation.export)) for each in (refs, entries))
    if not refs and not entries:
        raise compilation.nothing_differentiable()
    for entry in entries:
        if compilation.export(entry).group_size is None:
            raise Error(f"`{entry}` is not a compute entry point: name it with -f, or mark it [numthreads(x, y, z)]")

    wishes = [_Wish(ref, _modes(compilation.export(ref), options)) for ref in refs]
    if options.wrt:
        wishes = _restrict(compilation, wishes, options)
    wishes = [wish for wish in wishes if wish.modes]
    if refs and not wishes:
        raise Error(f"no function in {options.file} has the mode {' or '.join(options.mode)}")
    return wishes + [_Wish(entry, ()) for entry in entries]


def _supported(refs: list[FunctionRef], attempt: Callable[[FunctionRef], T]) -> dict[FunctionRef, T]:
    """Of functions that nobody named, those that reach a feature we lack are left out, unless all do."""
    made: dict[FunctionRef, T] = {}
    lacks: dict[FunctionRef, UnsupportedError] = {}
    for ref in refs:
        try:
            made[ref] = attempt(ref)
        except UnsupportedError as lack:
            lacks[ref] = lack
    for ref, refusal in lacks.items():
        if not made:
            raise refusal
        _warn_left_out(f"`{ref}`", refusal)
    return made


def _warn_left_out(what: str, refusal: CompileError) -> None:
    first = refusal.diagnostics[0]
    print(replace(first, severity="warning", message=f"{what} is left out: {first.message}"), file=sys.stderr)


def _named(compilation: Compilation, name: str) -> list[FunctionRef]:
    """The bare name of several overloads stands for them all."""
    overloads = [x for x in compilation.program.functions if x.qualified_name == name and not x.generics]
    return list(map(FunctionRef, overloads)) if len(overloads) > 1 else [compilation.find(name)]


def _modes(export: Export, options: Namespace) -> tuple[str, ...]:
    possible = MODES[: export.level + 1]
    for mode in options.mode or ():
        if options.function and mode not in possible:
            if export.losses:
                raise CompileError(export.losses)
            state = export.level.shortfall
            raise Error(f"`{export.name}` is {state}, so it has no mode `{mode}`: mark it [Differentiable]")
    return tuple(mode for mode in possible if mode in (options.mode or MODES))


def _restrict(compilation: Compilation, wishes: list[_Wish], options: Namespace) -> list[_Wish]:
    """Gives each function its share of `--wrt`. One with no share has no derivative to emit."""
    inputs = {
        wish: {p.name for p in compilation.export(wish.ref).parameters if p.differentiable and p.direction != "out"}
        for wish in wishes
    }
    known = set().union(*inputs.values())
    for name in options.wrt:
        if name not in known:
            hint = near_miss(name, known) or f"there are {', '.join(f'`{x}`' for x in sorted(known)) or 'none'}"
            raise Error(f"--wrt names `{name}`, which is not a differentiable parameter: {hint}")
    restricted = []
    for wish, names in inputs.items():
        if share := frozenset(names.intersection(options.wrt)):
            restricted.append(replace(wish, wrt=share))
        elif options.function:
            raise Error(f"--wrt names no differentiable parameter of `{wish.ref}`")
    return restricted


def _translate(compilation: Compilation, wishes: list[_Wish], options: Namespace) -> tuple[list[Unit], Translation]:
    units, target = [], BACKENDS[options.target].target(options.profile)
    has_textures = any(isinstance(x.type, TextureType) for wish in wishes for x in compilation.export(wish.ref).tensors)
    is_pasted = options.functions_only and has_textures
    lowering = compilation.pasted_lowering(target.has_texture) if is_pasted else compilation.lowering
    for wish in wishes:
        primal = lowering.export(wish.ref)
        exports = {"primal": primal} if "primal" in wish.modes else {}
        for mode in get_args(Mode):
            if mode in wish.modes:
                exports[mode] = lowering.export(wish.ref, mode, wrt=wish.wrt)
        units.append(Unit(primal, exports, wish.wrt))
    settings = {"schedule": options.schedule, "templates": options.templates}
    return units, translate(compilation.pipeline, units, target, **settings, with_kernels=not options.functions_only)


def _translate_possible(
    compilation: Compilation, wishes: list[_Wish], options: Namespace
) -> tuple[list[Unit], Translation]:
    """A custom derivative, however deep, may serve one mode only. Unless the other was asked for, it is left out."""
    try:
        return _translate(compilation, wishes, options)
    except CompileError:
        if options.mode and (options.function or options.entry):
            raise
    if options.function or options.entry:
        return _translate(compilation, [_possible(compilation, wish, options) for wish in wishes], options)
    by_ref = {wish.ref: wish for wish in wishes}
    possible = _supported(list(by_ref), lambda ref: _possible(compilation, by_ref[ref], options))
    return _translate(compilation, list(possible.values()), options)


def _possible(compilation: Compilation, wish: _Wish, options: Namespace) -> _Wish:
    if options.mode or not wish.modes:
        _translate(compilation, [wish], options)
        return wish
    refusals: dict[str, CompileError] = {}
    for mode in wish.modes[1:]:
        try:
            _translate(compilation, [replace(wish, modes=(mode,))], options)
        except CompileError as error:
            refusals[mode] = error
    if refusals and len(refusals) == len(wish.modes[1:]):
        raise max(refusals.values(), key=lambda refusal: isinstance(refusal, UnsupportedError))
    for mode, refusal in refusals.items():
        _warn_left_out(f"the mode `{mode}` of `{wish.ref}`", refusal)
    return replace(wish, modes=tuple(mode for mode in wish.modes if mode not in refusals))


def _dump(compilation: Compilation, units: list[Unit], chosen: str) -> str:
    sections = []
    for unit in units:
        for mode, export in (unit.modes or {"entry point": unit.export}).items():
            stages = compilation.pipeline.stages(export.function)
            for stage in STAGES if chosen == "all" else (chosen,):
                sections.append(f"// {unit.export.name}, {mode}: {stage}\n{stages[stage].rstrip()}\n")
    return "\n".join(sections)

"""Decides which functions a translation has, and in which modes. The command and `slangdiff.translate` share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, get_args

from slangdiff.abi.boxes import USUAL_SAMPLES, Box
from slangdiff.abi.kernels import Schedule
from slangdiff.abi.signature import Export
from slangdiff.abi.textures import TextureType
from slangdiff.backends import BACKENDS
from slangdiff.compilation import Compilation
from slangdiff.diagnostics import near_miss
from slangdiff.emit.standalone import Translation, Unit, translate
from slangdiff.errors import CompileError, Error, UnsupportedError
from slangdiff.front.sema.model.symbols import FunctionRef
from slangdiff.kernel.gradients import with_gradient
from slangdiff.levels import GRAD, VARIANTS, Level, Mode

T = TypeVar("T")

_DIRECTIONS: dict[str, Mode] = {"fwd": "fwd", "bwd": "bwd", GRAD: "bwd"}


@dataclass(frozen=True)
class Options:
    """Named as the command's are."""

    target: str
    function: Sequence[str]
    entry: Sequence[str]
    mode: Sequence[str] | None
    wrt: Sequence[str] | None
    profile: str | None
    functions_only: bool
    schedule: Schedule
    templates: str | None
    averaged: str | None = None
    size: Sequence[float] | None = None
    samples: int | None = None


@dataclass(frozen=True)
class _Wish:
    ref: FunctionRef
    modes: tuple[str, ...]  # none for an entry point
    wrt: frozenset[str] | None = None


def translated(compilation: Compilation, options: Options) -> tuple[list[Unit], Translation]:
    with compilation.working():
        return _translate_possible(compilation, _wishes(compilation, options), options)


def _wishes(compilation: Compilation, options: Options) -> list[_Wish]:
    refs = list(dict.fromkeys(ref for name in options.function for ref in _named(compilation, name)))
    entries = list(dict.fromkeys(map(compilation.find, options.entry)))
    if not refs and not entries:
        refs = compilation.differentiable()
        entries = [FunctionRef(entry) for entry in compilation.program.entry_points]
        entries = [] if refs or options.functions_only else entries
        refs, entries = (list(_supported(compilation, each, compilation.export)) for each in (refs, entries))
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
        raise Error(
            f"no function in {compilation.program.sources[0].name} has the mode {' or '.join(options.mode or ())}"
        )
    return wishes + [_Wish(entry, ()) for entry in entries]


def _supported(
    compilation: Compilation, refs: list[FunctionRef], attempt: Callable[[FunctionRef], T]
) -> dict[FunctionRef, T]:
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
        _warn_left_out(compilation, f"`{ref}`", refusal)
    return made


def _warn_left_out(compilation: Compilation, what: str, refusal: CompileError) -> None:
    first = refusal.diagnostics[0]
    compilation.warn(replace(first, severity="warning", message=f"{what} is left out: {first.message}"))


def _named(compilation: Compilation, name: str) -> list[FunctionRef]:
    """The bare name of several overloads stands for them all."""
    overloads = [x for x in compilation.program.functions if x.qualified_name == name and not x.generics]
    return list(map(FunctionRef, overloads)) if len(overloads) > 1 else [compilation.find(name)]


def _modes(export: Export, options: Options) -> tuple[str, ...]:
    possible = VARIANTS[: export.level + 1] + (GRAD,) * (export.level is Level.BACKWARD)
    for mode in options.mode or ():
        if options.function and mode not in possible:
            if export.losses:
                raise CompileError(export.losses)
            state = export.level.shortfall
            raise Error(f"`{export.name}` is {state}, so it has no mode `{mode}`: mark it [Differentiable]")
    return tuple(mode for mode in possible if mode in (options.mode or VARIANTS))


def _restrict(compilation: Compilation, wishes: list[_Wish], options: Options) -> list[_Wish]:
    """Gives each function its share of `--wrt`. One with no share has no derivative to emit."""
    inputs = {
        wish: {p.name for p in compilation.export(wish.ref).parameters if p.differentiable and p.direction != "out"}
        for wish in wishes
    }
    wrt = options.wrt or ()
    known = set().union(*inputs.values())
    for name in wrt:
        if name not in known:
            hint = near_miss(name, known) or f"there are {', '.join(f'`{x}`' for x in sorted(known)) or 'none'}"
            raise Error(f"--wrt names `{name}`, which is not a differentiable parameter: {hint}")
    restricted = []
    for wish, names in inputs.items():
        if share := frozenset(names.intersection(wrt)):
            restricted.append(replace(wish, wrt=share))
        elif options.function:
            raise Error(f"--wrt names no differentiable parameter of `{wish.ref}`")
    return restricted


def _translate(compilation: Compilation, wishes: list[_Wish], options: Options) -> tuple[list[Unit], Translation]:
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
        for name in wish.modes or ("primal",):
            compilation.refuse_losses(wish.ref, _DIRECTIONS.get(name), wish.wrt)
        unit = Unit(primal, exports, wish.wrt)
        unit = _averaged(compilation, unit, options) if options.averaged else unit
        if GRAD in wish.modes:
            unit = replace(unit, modes={**unit.modes, GRAD: with_gradient(unit.export, wish.wrt)})
        units.append(unit)
    return units, translate(
        compilation.pipeline,
        units,
        target,
        schedule=options.schedule,
        templates=options.templates,
        with_kernels=not options.functions_only,
    )


def _averaged(compilation: Compilation, unit: Unit, options: Options) -> Unit:
    from slangdiff.edges.mean import averaged, derivative_of_mean

    samples = USUAL_SAMPLES if options.samples is None else options.samples
    box = Box.around(unit.export, options.averaged, options.size, samples)
    mean = averaged(unit.export, box, compilation.pipeline.prepare)
    modes = {mode: mean if mode == "primal" else derivative_of_mean(x, mean) for mode, x in unit.modes.items()}
    return replace(unit, export=mean, modes=modes, box=box)


def _translate_possible(
    compilation: Compilation, wishes: list[_Wish], options: Options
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
    possible = _supported(compilation, list(by_ref), lambda ref: _possible(compilation, by_ref[ref], options))
    return _translate(compilation, list(possible.values()), options)


def _possible(compilation: Compilation, wish: _Wish, options: Options) -> _Wish:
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
        _warn_left_out(compilation, f"the mode `{mode}` of `{wish.ref}`", refusal)
    return replace(wish, modes=tuple(mode for mode in wish.modes if mode not in refusals))

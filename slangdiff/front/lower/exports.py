"""A function as users see it: a wrapper that initialises the statics that it needs, and then calls it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from slangdiff.abi import signature as outside
from slangdiff.diagnostics import error
from slangdiff.errors import CompileError
from slangdiff.front.lower import globals, pairs, places, tensors, threads
from slangdiff.front.lower.context import Context, Uses
from slangdiff.front.lower.derivatives import formals_of
from slangdiff.front.lower.functions import Draft
from slangdiff.front.lower.globals import LoweredGlobal
from slangdiff.front.lower.leaves import AMONG, LeafTypes, Leaves, facts, kinds
from slangdiff.front.lower.ports import Routine
from slangdiff.front.sema.model.symbols import Formal, FunctionRef, GlobalRef
from slangdiff.front.sema.model.types import StructType, Type
from slangdiff.ir import nodes as ir
from slangdiff.levels import Mode

if TYPE_CHECKING:
    from slangdiff.front.lower.lowering import Lowering

_SYSTEM_VALUES = ("sv_dispatchthreadid", "sv_groupthreadid", "sv_groupid", "sv_groupsize", "sv_groupindex")


def export(
    lowering: Lowering,
    ref: FunctionRef,
    modes: tuple[Mode, ...],
    wrt: Collection[str] | None,
    including: Collection[str],
) -> outside.Export:
    program, span = lowering.program, ref.function.span
    cx = Context(lowering, span)
    formals = formals_of(program.signature(ref, modes))
    for formal in formals:
        if formal.direction == "out" and any(AMONG in path for path in cx.layout.empty(formal.type, span)):
            raise program.unsupported("giving the host a pointer", span)
    given = [lowering.globals.parameter(formal.name, formal.type, span) for formal in formals[1:]]
    shapes = [cx.layout.full(formal.type, span) for formal in formals]
    for shape, storage in zip(shapes[1:], given, strict=True):
        shape |= facts(storage.leaves)
    draft = Draft(cx, formals, shapes)
    for cell, storage in zip(draft.cells[1:], given, strict=True):
        cx.set(cell, cx.get(cell) | storage.leaves)
    draft.forward_to(ref, modes, wrt, for_host=True)
    for variable in program.globals:
        if variable.storage == "uniform" and variable.qualified_name in including:
            lowering.globals.use(cx, GlobalRef(variable))
    reached = _reached(lowering, cx.uses)
    positions = _take_positions(draft, reached)
    _prepend_initialisers(cx, reached, positions)
    formals, shapes = [*formals, *draft.formals[len(formals) :]], [*shapes, *draft.shapes[len(shapes) :]]
    routine = draft.finish("_".join([ref.function.qualified_name, *modes]), span)
    if any(kinds(port.shape).keys() != kinds(shape).keys() for port, shape in zip(routine.ports, shapes, strict=True)):
        raise program.unsupported("giving the host an interface value that holds its own type", span)
    names = [outside.RESULT, *(formal.name for formal in formals[1:])]
    result, *parameters = (_parameter(cx, *row) for row in zip(names, formals, shapes, strict=True))
    for k, node in enumerate([] if modes else program.default_values(ref.function)):
        parameters[k] = replace(parameters[k], default=lowering.globals.default(ref, formals[k + 1].type, node))
    storages = dict.fromkeys([*given, *reached])
    exported = tuple(x for storage in storages for x in storage.exported)
    is_entry = ref.function in program.entry_points and not modes
    return outside.Export(
        str(ref),
        routine.function,
        tuple(parameters),
        result,
        program.level(ref),
        exported,
        program.group_size(ref.function) if is_entry else None,
        tuple(_as_exported(cx, routine, tensor) for storage in storages for tensor in storage.tensors),
        tensors.tracked(cx, routine),
        tuple(texture for storage in (*given, *reached) for texture in storage.native_textures),
        losses=tuple(program.shortfall(ref.function)),
    )


def _as_exported(cx: Context, routine: Routine, tensor: outside.Tensor) -> outside.Tensor:
    return replace(_with_losses(cx, routine, tensor), is_optional=tensor.path[0] in cx.program.dialect.channels)


def _with_losses(cx: Context, routine: Routine, tensor: outside.Tensor) -> outside.Tensor:
    """Where Slang keeps no derivative for a tensor, a function may drop it. It then has no gradient."""
    if cx.lowering.globals.lenient.isdisjoint(tensor.values.slots):
        return tensor
    sources = [uses.source for uses in tensors.under_derivative(routine.uses) if uses.source]
    losses = [loss for source in sources for loss in cx.program.tensor_losses(source)]
    if call := tensors.overwritten(cx, routine.function).get(tensor.values.slots[0]):
        message = f"`{tensor.path[-1]}` has no gradient, since it is written here without a derivative"
        losses.append(error(message, call.span or cx.span, fix="write to it in differentiable code"))
    if custom := tensors.bypassed(routine.function, tensor):
        message = f"`{tensor.path[-1]}` has no gradient, since the custom derivative of `{custom.name}` gives it none"
        losses.append(error(message, custom.span or cx.span, fix="take it from where that derivative puts it"))
    return replace(tensor, losses=tuple(losses))


def _take_positions(draft: Draft, reached: list[LoweredGlobal]) -> list[tuple[LoweredGlobal, Leaves]]:
    """Add a parameter for each of `cudaThreadIdx` and its kin that is reached."""
    known = draft.cx.lowering.globals.positions
    return [
        (known[name], draft.add_input(Formal(name, globals.POSITION, semantic=semantic)))
        for name, semantic in threads.POSITIONS.items()
        if known.get(name) in reached
    ]


def _parameter(cx: Context, name: str, formal: Formal, shape: LeafTypes) -> outside.Parameter:
    active = pairs.active(cx, formal.type, shape) if formal.differentiability == "value" else {}
    differentiable = frozenset(k for k, path in enumerate(sorted(kinds(shape))) if path in active)
    type_ = cx.layout.data_type(formal.type, cx.span)
    return outside.Parameter(
        name, type_, formal.direction, differentiable, _system_values(cx, formal.type, formal.semantic)
    )


def _system_values(cx: Context, type_: Type, semantic: str) -> tuple[str, ...]:
    """One for each field of a parameter, or none if any field is left to the host."""
    if not isinstance(type_, StructType):
        return (semantic.lower(),) if semantic.lower() in _SYSTEM_VALUES else ()
    members = [_system_values(cx, part, field.syntax.semantic) for field, part in cx.program.fields(type_)]
    return tuple(value for member in members for value in member) if all(members) else ()


def _reached(lowering: Lowering, root: Uses) -> list[LoweredGlobal]:
    """The globals that a function or a derivative of it can reach, each after those that it is initialised from."""
    rank = {variable: k for k, variable in enumerate(lowering.program.globals)}
    ordered: dict[LoweredGlobal, None] = {}

    def visit(uses: Uses, with_rules: bool) -> None:
        found = _storage(uses, with_rules)
        for storage in sorted(found, key=lambda x: rank.get(x.ref.variable, len(rank)) if x.ref else 0):
            if storage not in ordered:
                if storage.initializer:
                    visit(storage.initializer.uses, with_rules=False)
                ordered[storage] = None

    visit(root, with_rules=True)
    return list(ordered)


def _storage(root: Uses, with_rules: bool) -> dict[LoweredGlobal, None]:
    found: dict[LoweredGlobal, None] = {}
    pending, seen = [(root, with_rules)], {(root, with_rules)}
    while pending:
        uses, with_rules = pending.pop()
        found |= uses.storage
        for rule in uses.rules * with_rules:
            with suppress(CompileError):  # reported if a derivative ever asks for the rule
                rule()
        for callee in (*uses.callees, *uses.derivatives * with_rules):
            if (item := (callee, with_rules or uses.differentiates)) not in seen:
                seen.add(item)
                pending.append(item)
    return found


def _prepend_initialisers(
    cx: Context, reached: list[LoweredGlobal], positions: list[tuple[LoweredGlobal, Leaves]]
) -> None:
    cx.differentiable = False
    with cx.builder.inside(ir.Block()) as first:
        for storage, value in positions:
            places.write(cx, places.Place(storage.leaves, globals.POSITION), value)
        for storage in reached:
            if storage.initializer:
                cx.builder.span = storage.initializer.function.span
                globals.initialise(cx, storage)
    cx.builder.block.nodes[:0] = first.nodes

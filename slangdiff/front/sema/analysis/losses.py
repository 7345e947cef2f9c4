"""What to say when a derivative is lost."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.diagnostics import Diagnostic, Note, Span, error
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Field, Formal, Function
from slangdiff.front.sema.model.types import Type
from slangdiff.levels import Level


def lost_in_call(
    caller: Function, call: tree.Call, argument: tree.Expr | None, formal: Formal | None, have: Level, wanted: Level
) -> Diagnostic:
    callee = call.callee.function
    if own := callee.scope.world.losses.get(callee):
        return replace(own[0], notes=())
    name = callee.holder.name if callee.is_constructor and callee.holder else callee.qualified_name
    name = f"the custom derivative of `{name}`" if call.modes else f"`{name}`"
    cause = f"`{argument.span.text}` carries a derivative in, and the result reaches an output" if argument else ""
    notes = [] if callee.is_prelude else [Note(f"`{callee.name}` is declared here", callee.span)]
    if have >= wanted and formal:
        message = f"{name} is not differentiable in `{formal.name}`, but `{caller.name}` needs that derivative"
        return error(message, call.span, cause, "constrain its type by `IDifferentiable`, or pass `detach(...)`", notes)
    message = f"{name} is {have.shortfall}, but `{caller.name}` needs its {'backward ' * bool(have)}derivative"
    return error(message, call.span, cause, "mark it [Differentiable], or write `no_diff` before the call", notes)


def lost_in_store(place: str, span: Span, struct: Type | None, member: Field | None) -> Diagnostic:
    if member is None:
        cause = "buffers, globals, `no_diff` parameters and whatever a pointer reaches hold no derivative"
    else:
        cause = (
            f"`{member.name}` is `no_diff`"
            if member.has("no_diff")
            else f"`{struct}` is not differentiable in `{member.name}`"
        )
    fix = "store `detach(...)` if no derivative is wanted"
    if member and not member.has("no_diff"):
        fix = f"make `{struct}` conform to `IDifferentiable`, or {fix}"
    return error(
        f"a derivative is lost in storing to `{place}`", span, f"{cause}, and the value reaches an output", fix
    )

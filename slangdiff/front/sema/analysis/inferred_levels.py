"""The level of a function in a dialect with no marks: the highest at which its body loses no derivative."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.front.sema.analysis import lost_derivatives
from slangdiff.front.sema.analysis.marks import Summary
from slangdiff.front.sema.checker import derivatives
from slangdiff.front.sema.model.symbols import Function, Symbol
from slangdiff.front.sema.model.world import World
from slangdiff.levels import Level

# Without Slang's words, there is one way to lose a derivative, and no way to say that it is not wanted.
_CAUSE = "buffers and shared variables hold no derivative, and the value reaches an output"
_FIX = "keep the value in a variable of its own, and use that"


def presume(world: World, symbols: list[Symbol]) -> None:
    """Until its body has been followed, a function that says nothing of its derivatives has them all."""
    for each in symbols:
        if isinstance(each, Function) and each.scope.module.dialect.infers and each.syntax.body:
            is_marked = each.traits.level or each.is_requirement or derivatives.may_be_customised(each.scope, each)
            world.inferred |= {} if is_marked else {each: Level.BACKWARD}


def settle(function: Function, known: dict[Function, Summary]) -> Summary:
    """Those that it calls are settled already. What it loses is an error only if that derivative is asked for."""
    world, has_slang_words = function.scope.world, function.scope.module.dialect.names is None
    for level in reversed(Level):
        world.inferred[function] = level
        summary = lost_derivatives.summarise(function, level, known)
        if not summary.errors:
            break
        world.losses[function] = [x if has_slang_words else replace(x, cause=_CAUSE, fix=_FIX) for x in summary.errors]
    return summary

"""Functions that give an `IDifferentiablePtrType`, and have a custom forward derivative to give its other half.

The halves of a pointer travel forwards in both modes, and autodiff never sees them. So such a function is specialised
to call its custom derivative as well, for the shadows alone. Where nothing reads them, that call is dead code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from slangdiff.front.lower import derivatives, pairs, ports
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.functions import Draft
from slangdiff.front.lower.leaves import SHADOW, LeafTypes
from slangdiff.front.lower.ports import Routine
from slangdiff.front.sema.model.symbols import FunctionRef

if TYPE_CHECKING:
    from slangdiff.front.lower.lowering import Lowering


def with_shadows(lowering: Lowering, ref: FunctionRef, shapes: Sequence[LeafTypes], routine: Routine) -> Routine:
    """`routine`, or one that also gives the shadows of the pointers that it gives."""
    formals = derivatives.formals_of(lowering.program.signature(ref))
    gives = [
        k for k, formal in enumerate(formals) if formal.differentiability == "pointer" and formal.direction != "in"
    ]
    takes = [
        k for k, formal in enumerate(formals) if formal.differentiability == "pointer" and formal.direction != "out"
    ]
    custom = lowering.program.custom_derivative(ref, "fwd") if gives else None
    if custom is None or (takes and not any(SHADOW in path for k in takes for path in shapes[k])):
        return routine
    cx = Context(lowering, ref.function.span)
    draft = Draft(cx, formals, shapes)
    values = [cx.get(cell) for cell in draft.cells]
    rows = zip(formals, values, strict=True)
    arguments = [
        {} if formal.direction == "out" else derivatives.paired(cx, formal, value, {}) for formal, value in rows
    ]
    halves = derivatives.invoke(cx, custom, (), arguments[1:], (), no_diff=True)
    has_rates = any(formal.differentiability == "value" and formal.direction != "in" for formal in formals)
    outputs = ports.call(cx, routine, values, (), no_diff=not has_rates)
    for k in gives:
        outputs[k] = pairs.with_shadow(
            cx, formals[k].type, pairs.without_shadows(outputs[k]), pairs.split(halves[k])[1]
        )
    draft.give(outputs)
    return draft.finish(ref.function.qualified_name, ref.function.span)

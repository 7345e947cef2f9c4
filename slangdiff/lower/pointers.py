"""Functions that give an `IDifferentiablePtrType`, and have a custom forward derivative to give its other half.

The halves of a pointer travel forwards in both modes, and autodiff never sees them. So such a function is specialised
to call its custom derivative as well, for the shadows alone. Where nothing reads them, that call is dead code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from slangdiff.lower import derivatives, pairs, ports
from slangdiff.lower.context import Context
from slangdiff.lower.functions import Draft
from slangdiff.lower.leaves import SHADOW, Shape
from slangdiff.lower.ports import Routine
from slangdiff.sema.symbols import FunctionRef

if TYPE_CHECKING:
    from slangdiff.lower.lowering import Lowering


def with_shadows(lowering: Lowering, ref: FunctionRef, shapes: Sequence[Shape], routine: Routine) -> Routine:
    """`routine`, or one that also gives the shadows of the pointers that it gives."""
    slots = derivatives.slots_of(lowering.program.signature(ref))
    gives = [k for k, slot in enumerate(slots) if slot.differentiability == "pointer" and slot.direction != "in"]
    takes = [k for k, slot in enumerate(slots) if slot.differentiability == "pointer" and slot.direction != "out"]
    custom = lowering.program.custom_derivative(ref, "forward") if gives else None
    if custom is None or (takes and not any(SHADOW in path for k in takes for path in shapes[k])):
        return routine
    cx = Context(lowering, ref.function.span)
    draft = Draft(cx, slots, shapes)
    values = [cx.get(cell) for cell in draft.cells]
    rows = zip(slots, values, strict=True)
    arguments = [{} if slot.direction == "out" else derivatives.paired(cx, slot, value, {}) for slot, value in rows]
    halves = derivatives.invoke(cx, custom, (), arguments[1:], (), no_diff=True)
    has_rates = any(slot.differentiability == "value" and slot.direction != "in" for slot in slots)
    outputs = ports.call(cx, routine, values, (), no_diff=not has_rates)
    for k in gives:
        outputs[k] = pairs.with_shadow(cx, slots[k].type, pairs.without_shadows(outputs[k]), pairs.split(halves[k])[1])
    draft.give(outputs)
    return draft.finish(ref.function.qualified_name, ref.function.span)

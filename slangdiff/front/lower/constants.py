"""Running the initialiser of a constant at compile time. One that cannot be run is initialised as a static is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from slangdiff.front.lower.aggregates import LONGEST_TABLE
from slangdiff.front.lower.context import Uses
from slangdiff.front.lower.leaves import Leaves, View, facts, name_at
from slangdiff.front.lower.ports import Routine
from slangdiff.ir import nodes as ir
from slangdiff.ir.interpreter import Interpreter, SlotContents, TooLong

_MOST_STEPS = 500_000


class _Impatient(Interpreter):
    """Clearing an array takes a step for each element."""

    def block(self, block: ir.Block, args: Sequence[Any], frame: Any) -> list[Any]:
        self.steps -= sum(node.slot.size for node in block.nodes if isinstance(node, ir.Alloc))
        return super().block(block, args, frame)


def _is_closed(uses: Uses) -> bool:
    """Whether a function depends on nothing that is only known at run time."""
    pending, seen = [uses], {uses}
    while pending:
        current = pending.pop()
        if current.storage or current.differentiates:
            return False
        pending += current.callees.keys() - seen
        seen.update(current.callees)
    return True


def computed(initializer: Routine, name: str) -> Leaves | None:
    port = initializer.ports[0]
    if not _is_closed(initializer.uses) or any(math.prod(kind.axes) > LONGEST_TABLE for _, kind in port.taken):
        return None
    tables = {path: SlotContents.dense([x.type.convert(0)] * math.prod(x.axes), x.axes) for path, x in port.taken}
    try:
        numbers = iter(_Impatient(steps=_MOST_STEPS).call(initializer.function, list(tables.values())))
    except TooLong:
        return None
    value: Leaves = {**facts(port.shape)}
    for path, kind in port.kinds:
        if kind.axes:
            cells = tuple(tables[path].cells)
            value[path] = View(ir.Slot(kind.type, name_at(name, path), kind.axes, ir.Space.CONSTANT, cells))
        else:
            value[path] = ir.const(kind.type, next(numbers))
    return value

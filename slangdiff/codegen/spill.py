"""Takes large arrays out of local memory. The time that llvmpipe needs to build them grows with their size squared."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate

from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import Alloc, Call, Function, Node, Slot, Space, reachable
from slangdiff.ir.rewriter import Rewriter


def spill_arrays(function: Function, most: int) -> tuple[Function, list[Slot]]:
    """Leaves the smallest arrays, up to `most` scalars in all. Returns the static slots that stand for the others.

    Functions do not recurse, so an array is live only once at a time.
    """
    functions = reachable(function)
    slots = [node.slot for each in functions for node in each.body.walk() if isinstance(node, Alloc)]
    slots.sort(key=lambda slot: slot.size)
    totals = accumulate(slot.size for slot in slots)
    spilled = {x: replace(x, space=Space.STATIC) for x, total in zip(slots, totals, strict=True) if total > most}
    if not spilled:
        return function, []
    made: dict[Function, Function] = {}

    class Spiller(Rewriter):
        def node(self, node: Node) -> Values:
            if isinstance(node, Alloc) and node.slot in spilled:
                if node.zeroed:
                    self.b.clear(spilled[node.slot])
                return (spilled[node.slot],)
            return super().node(replace(node, callee=made[node.callee]) if isinstance(node, Call) else node)

    for each in functions:
        made[each] = Spiller(Builder()).function(each)
    return made[function], list(spilled.values())

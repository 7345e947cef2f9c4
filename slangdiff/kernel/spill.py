"""Takes large arrays out of local memory, of which a GPU has little, and which llvmpipe is very slow to build."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate

from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import Alloc, Function, Node, Slot, Space, all_nodes
from slangdiff.ir.rewriter import DeepRewriter


def spill_arrays(function: Function, most: int) -> tuple[Function, list[Slot]]:
    """Leaves the smallest arrays, up to `most` scalars in all. Returns the static slots that stand for the others.

    Functions do not recurse, so an array is live only once at a time.
    """
    slots = sorted((node.slot for node in all_nodes(function) if isinstance(node, Alloc)), key=lambda slot: slot.size)
    totals = accumulate(slot.size for slot in slots)
    spilled = {x: replace(x, space=Space.STATIC) for x, total in zip(slots, totals, strict=True) if total > most}

    class Spiller(DeepRewriter):
        def node(self, node: Node) -> Values:
            if not isinstance(node, Alloc) or node.slot not in spilled:
                return super().node(node)
            if node.zeroed:
                self.b.clear(spilled[node.slot])
            return (spilled[node.slot],)

    return Spiller().run(function) if spilled else function, list(spilled.values())

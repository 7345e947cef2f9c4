"""Reuses a load within its block, and turns `a[i] = a[i] + x` into an accumulation.

An accumulation does not read its slot, so the reverse sweep has nothing to save for it.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import Block, Load, Slot, Store, Value, fresh, operands


class KnownLoads:
    """What the block being built has read, from slots that no other thread writes, and has not written since."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.block: Block | None = None
        self.seen = 0  # how many of its nodes have been taken into account
        self.known: dict[Slot, dict[Values, Value]] = defaultdict(dict)

    def access(self, node: Load | Store) -> Values:
        """Add `node`, whose arguments are new ones already, or something cheaper."""
        self.catch_up()
        known = self.known[node.slot]
        held = known.get(node.indices)
        if isinstance(node, Store):
            term = None if held is None or node.accumulates else self.added_to(held, node.args[-1])
            return self.b.emit(replace(node, args=(*node.args[:-1], term), accumulates=True) if term else node)
        if held is None:
            (held,) = self.b.emit(replace(node, results=(fresh(node.results[0], ""),)))
        return (known.setdefault(node.indices, held),)

    def catch_up(self) -> None:
        if self.block is not self.b.block:
            self.block, self.seen = self.b.block, len(self.b.block.nodes)
            self.known.clear()
        for node in self.b.block.nodes[self.seen :]:
            for slot in effects.of(node).writes:
                self.known.pop(slot, None)
        self.seen = len(self.b.block.nodes)

    def added_to(self, held: Value, value: Value) -> Value | None:
        """The term by which the float `value` differs from `held`, if that is how it was made."""
        if not value.type.is_float:
            return None
        if held in (terms := operands(value, "add")):
            return terms[terms[0] is held]
        if (terms := operands(value, "sub")) and terms[0] is held:
            return self.b.apply("neg", terms[1])
        return None

"""What a node or a function does besides giving results, in terms of the slots that its surroundings can see."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from slangdiff.ir.nodes import (
    Alloc,
    Apply,
    Atomic,
    Barrier,
    Block,
    Call,
    Function,
    Intrinsic,
    Length,
    Load,
    Node,
    Slot,
    Space,
    Store,
    Trap,
    Value,
)
from slangdiff.ir.types import U32

# Stands for what the lanes of a wave pass to each other. As with a buffer, a replay cannot read that again.
WAVE = Slot(U32, "wave", (), Space.GROUP)


@dataclass(frozen=True)
class Effects:
    reads: frozenset[Slot] = frozenset()
    writes: frozenset[Slot] = frozenset()  # accumulating counts as writing alone
    measures: frozenset[Slot] = frozenset()  # buffers whose length is read
    traps: bool = False
    syncs: bool = False  # it waits at a barrier
    has_rules: bool = False  # differentiating it would run a custom derivative or a substitute
    races: bool = False  # it has an `Atomic`, which gives threads different results for the same operands
    prints: bool = False

    @property
    def slots(self) -> frozenset[Slot]:
        return self.reads | self.writes | self.measures


NONE = Effects()


def of(node: Node) -> Effects:
    if node.effects is None:
        node.effects = _compute(node)
    return node.effects


def of_function(function: Function) -> Effects:
    """The effects on its own parameters and on globals."""
    if function.effects is None:
        function.effects = found = of_nodes(function.body.nodes)
        if function.rules and (slots := _slots(function.params[k] for k in function.rules.writes) - found.writes):
            function.effects = replace(found, reads=found.reads | slots, writes=found.writes | slots)
    return function.effects


def of_nodes(nodes: Iterable[Node]) -> Effects:
    reads: set[Slot] = set()
    writes: set[Slot] = set()
    measures: set[Slot] = set()
    own: set[Slot] = set()
    traps = syncs = has_rules = races = prints = False
    for node in nodes:
        if isinstance(node, Alloc):
            own.add(node.slot)
        elif not isinstance(node, Apply):
            effects = of(node)
            reads |= effects.reads
            writes |= effects.writes
            measures |= effects.measures
            traps |= effects.traps
            syncs |= effects.syncs
            has_rules |= effects.has_rules
            races |= effects.races
            prints |= effects.prints
    slots = frozenset(reads - own), frozenset(writes - own), frozenset(measures)
    return Effects(*slots, traps, syncs, has_rules, races, prints)


def is_event(node: Node) -> bool:
    """Whether it only reports or waits, which a replay must not do again."""
    return isinstance(node, Trap | Barrier) or (isinstance(node, Intrinsic) and node.op.prints)


def write_counts(block: Block) -> Counter[Slot]:
    """How many stores and calls write each slot, those that `block` allocates included."""
    return Counter(slot for node in block.walk() if not node.blocks for slot in of(node).writes)


def ordered(slots: Iterable[Slot]) -> list[Slot]:
    """Sets iterate in a different order from run to run, which generated code must not show."""
    return sorted(slots, key=lambda slot: (slot.name, slot.shape))


def _slots(values: Iterable[Value]) -> frozenset[Slot]:
    return frozenset(x for x in values if isinstance(x, Slot))


def _compute(node: Node) -> Effects:
    match node:
        case Load():
            return Effects(reads=_slots(node.args))
        case Intrinsic(op=op) if op.in_waves:
            wave = frozenset([WAVE])
            return Effects(wave, wave, syncs=True, races=True) if op.syncs else Effects(measures=wave)
        case Intrinsic(op=op) if op.takes_arrays:
            return Effects(reads=_slots(node.args[1:]), writes=_slots(node.args[:1]))
        case Intrinsic(op=op):
            done = Effects(writes=_slots(node.args)) if op.writes else Effects(reads=_slots(node.args))
            return replace(done, syncs=op.syncs, prints=op.prints)
        case Store():
            return Effects(writes=_slots(node.args))
        case Atomic():
            return Effects(reads=_slots(node.args), writes=_slots(node.args), races=True)
        case Barrier():
            return Effects(syncs=True)
        case Length():
            return Effects(measures=_slots(node.args))
        case Trap():
            return Effects(traps=True)
        case Call(callee=callee):
            inner = of_function(callee)
            actual: dict[Value, Value] = dict(zip(callee.params, node.args, strict=True))
            reads, writes, measures = (
                _slots(actual.get(x, x) for x in slots) for slots in (inner.reads, inner.writes, inner.measures)
            )
            has_rules = not node.no_diff and (inner.has_rules or callee.rules is not None)
            return Effects(reads, writes, measures, inner.traps, inner.syncs, has_rules, inner.races, inner.prints)
        case _ if node.blocks:
            return of_nodes(inner for block in node.blocks for inner in block.nodes)
        case _:
            return NONE

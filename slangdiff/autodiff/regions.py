"""What the forward sweep saves for a branch or a call, and how the reverse sweep gets it back."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from slangdiff.autodiff.sweep import Reads, Record, Sweep
from slangdiff.ir import effects
from slangdiff.ir.nodes import Node, Slot, Value


class Region:
    """A node that the reverse sweep runs again. `changing` holds the slots that it or a later node writes."""

    def __init__(self, sweep: Sweep, node: Node, changing: Collection[Slot]) -> None:
        self.sweep = sweep
        self.b = sweep.b
        self.node = node
        reads = self.find_reads()
        self.costly = reads.costly
        self.read = list(dict.fromkeys([*reads.deep, *(load.slot for load in reads.loads)]))
        self.copied = [slot for slot in self.read if slot in changing and self.needs_snapshot(slot, slot in reads.deep)]
        self.recorded = [load for load in reads.loads if load.slot in changing and load.slot not in self.copied]
        self.records: dict[Node, Record] = {}
        self.snapshots: dict[Slot, Slot] = {}

    def find_reads(self) -> Reads:
        return self.sweep.reads(self.node)

    def needs_snapshot(self, slot: Slot, is_read_deep: bool) -> bool:
        return is_read_deep

    def open_records(self, axes: tuple[int, ...] = (), counters: tuple[Value, ...] = ()) -> None:
        kept = [node for node in self.costly if (self.node, node) in self.sweep.plan.kept]
        for node in (*self.recorded, *kept):
            self.b.span = node.span
            self.records[node] = self.sweep.new_record(node, axes, counters)
        self.b.span = self.node.span

    def snapshot(self, slots: Collection[Slot]) -> None:
        for slot in slots:
            self.snapshots[slot] = self.sweep.new_tape(slot, ())
            self.b.copy(self.snapshots[slot], self.sweep.slot(slot))

    def rewind(self) -> None:
        for slot, snapshot in self.snapshots.items():
            self.sweep.rewind(slot, snapshot)

    def note(self, results: dict[tuple[Node, Node], tuple[Value, ...]], nodes: Collection[Node]) -> None:
        """Tell the survey what stands for the costly nodes at the moment."""
        results.update({(self.node, node): self.sweep.values(node.results) for node in nodes})

    def forward(self) -> None:
        self.b.span = self.node.span
        self.snapshot(self.copied)
        self.open_records()
        with self.sweep.during(replace(self.sweep.now, recording=self.records)):
            self.sweep.visit(self.node)
        self.note(self.sweep.survey.computed, self.costly)

    @contextmanager
    def replay(self) -> Iterator[None]:
        """While this lasts, the sweep copies the node's blocks as a replay."""
        muted = effects.of(self.node).writes.difference(self.copied)
        with self.sweep.during(self.sweep.replaying(muted, self.records)):
            yield

    def note_replay(self) -> None:
        """Call once a block has been replayed, before its inner regions are."""
        survey = self.sweep.survey
        computed = {node: survey.computed[self.node, node] for node in self.costly}
        fresh = [node for node in self.costly if self.sweep.values(node.results) != computed[node]]
        self.note(survey.recomputed, [node for node in fresh if (self.node, node) not in survey.recomputed])


class Tail(Region):
    """A branch that ends its block and only gives results, which the reverse sweep has no use for.

    Its forward sweep would be dead code, of which a run of early returns would build a copy at every level of nesting.
    """

    def find_reads(self) -> Reads:
        return Reads()

    def forward(self) -> None:
        pass

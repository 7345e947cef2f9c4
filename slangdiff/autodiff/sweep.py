"""The forward sweep of a backward derivative, and the replays of its regions.

The reverse sweep needs the values that a branch or a pass of a loop computed, so it runs that block again. What the
block read from memory that has since changed comes from one of three places:

- a *record* of each load, if the block makes them itself;
- a *snapshot* of the whole slot, which takes its place, if an inner loop or a call makes them;
- the *journal*, if the slot is a buffer, which cannot be copied. It has an axis for each loop around the load.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from slangdiff.autodiff.plan import Survey, TapePlan, bound, is_counted
from slangdiff.autodiff.views import Quiet
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import (
    Apply,
    Atomic,
    Block,
    Call,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Trap,
    Value,
    Var,
    const,
)
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import BOOL


@dataclass(frozen=True)
class Record:
    """Where the results of a node, and the local slots that it writes, are saved."""

    results: tuple[Slot, ...]
    written: Mapping[Slot, Slot]
    counters: tuple[Value, ...]  # one per axis: `Sweep.env` has the current index under each
    checked: bool = False


@dataclass(frozen=True)
class Pass:
    """How nodes are being copied at the moment."""

    is_real: bool = True  # side effects happen, and the journal is written rather than read
    recording: Mapping[Node, Record] = field(default_factory=dict)
    recalling: Mapping[Node, Record] = field(default_factory=dict)
    muted: frozenset[Slot] = frozenset()  # nothing will read what is written to these


@dataclass
class Reads:
    """What a region reads from the slots around it."""

    loads: list[Load] = field(default_factory=list)  # by the region itself, or in its branches
    deep: dict[Slot, None] = field(default_factory=dict)  # in its inner loops and calls, in order
    costly: list[Node] = field(default_factory=list)  # its own nodes that could be saved rather than recomputed


class Sweep(Rewriter):
    def __init__(self, builder: Builder, plan: TapePlan) -> None:
        super().__init__(builder)
        self.plan = plan
        self.survey = Survey()
        self.now = Pass(muted=plan.external - plan.changing)
        self.journal: dict[Node, Record] = {}
        self.overflowed: Slot | None = None  # whether a loop outran the journal
        self.copies: set[Node] = set()  # of primal nodes with side effects, which only happen if they are needed
        self.displaced: list[tuple[Slot, Value]] = []  # what stood for each slot before an older state of it did
        self.quiet = {True: Quiet(self.now.muted), False: Quiet(plan.external, is_replay=True)}

    @contextmanager
    def during(self, now: Pass) -> Iterator[None]:
        before, self.now, count = self.now, now, len(self.displaced)
        yield
        self.now = before
        while len(self.displaced) > count:
            self.env.update([self.displaced.pop()])

    def muting(self, slots: frozenset[Slot]) -> AbstractContextManager[None]:
        return self.during(replace(self.now, muted=self.now.muted | slots)) if slots else nullcontext()

    def replaying(self, muted: Collection[Slot], recalling: Mapping[Node, Record]) -> Pass:
        return Pass(False, {}, {**self.now.recalling, **recalling}, self.now.muted.union(muted, self.plan.external))

    def node(self, node: Node) -> Values:
        now = self.now
        if record := now.recalling.get(node) or (not now.is_real and self.journal.get(node)):
            results = self.recall(record)
            if isinstance(node, Apply):  # a partial may ask for it
                self.b.remember(node.op, self.values(node.args), results[0])
            return results
        if (isinstance(node, Store) and node.slot in now.muted) or (effects.is_event(node) and not now.is_real):
            return ()
        if isinstance(node, Call):
            results = super().node(replace(node, callee=self.quiet[now.is_real].of(node.callee)))
        else:
            results = super().node(node)
        if isinstance(node, Store | Atomic | Call):
            self.copies.add(self.b.block.nodes[-1])
        for record in (now.recording.get(node), self.journal.get(node)):
            if record:
                self.save(record, results)
        return results

    def block(self, block: Block) -> Block:
        new = super().block(block)
        if block.params:
            with self.b.inside(new):
                self.check_journal(block)
        return new

    def new_record(self, node: Node, axes: tuple[int, ...], counters: tuple[Value, ...]) -> Record:
        results = tuple(self.new_tape(x, axes) for x in node.results)
        written = [x for x in effects.ordered(effects.of(node).writes) if x not in self.plan.external]
        return Record(results, {x: self.new_tape(x, axes) for x in written}, counters)

    def new_tape(self, value: Value, axes: tuple[int, ...], suffix: str = "tape") -> Slot:
        shape = (*axes, *value.shape) if isinstance(value, Slot) else axes
        name = value.name or (value.origin.op.name if isinstance(value, Var) and value.origin else "")
        return self.b.alloc(value.type, shape, f"{name}_{suffix if axes else 'saved'}".lstrip("_"), zeroed=False)

    def save(self, record: Record, results: Sequence[Value]) -> None:
        at = self.values(record.counters)
        for tape, value in zip(record.results, results, strict=True):
            self.b.store(tape, at, value, record.checked)
        for slot, tape in record.written.items():
            self.b.copy(tape, self.slot(slot), at=at)

    def recall(self, record: Record, rewinding: bool = False) -> Values:
        at = self.values(record.counters)
        for slot, tape in record.written.items():
            (self.rewind if rewinding else self.write_back)(slot, tape, at)
        return tuple(self.b.load(tape, at, record.checked) for tape in record.results)

    def rewind(self, slot: Slot, tape: Slot, at: Sequence[Value] = ()) -> None:
        """Go back to a saved state of `slot`, until the current pass ends.

        A new slot takes the place of a local one, so that it is plain what reads this state. Callees name a static.
        """
        if slot.space is Space.LOCAL:
            self.displaced.append((slot, self[slot]))
            self.env[slot] = self.b.alloc(slot.type, slot.shape, slot.name, zeroed=False) if at else tape
        if self[slot] is not tape:
            self.write_back(slot, tape, at)

    def write_back(self, slot: Slot, tape: Slot, at: Sequence[Value] = ()) -> None:
        start = len(self.b.block.nodes)
        self.b.copy(self.slot(slot), tape, of=at)
        self.copies.update(Block(nodes=self.b.block.nodes[start:]).walk())

    def reads(self, node: Node) -> Reads:
        """Leaves out what a replay of `node` would get from an enclosing region's records or from the journal."""
        found = Reads()
        inner = {result for block in node.blocks for made in block.walk() for result in made.results}
        pending = [(made, False) for block in reversed(node.blocks) for made in reversed(block.nodes)]
        if not node.blocks:
            found.deep = dict.fromkeys(x for x in _slots_read(node) if x not in self.plan.external)
        while pending:
            made, is_deep = pending.pop()
            if made in self.now.recalling:
                continue
            pending += [(x, is_deep or isinstance(made, Loop)) for b in reversed(made.blocks) for x in b.nodes[::-1]]
            if not is_deep and _is_costly(made):
                found.costly.append(made)
            slots = [x for x in _slots_read(made) if x not in inner and x not in self.plan.external]
            if slots and isinstance(made, Load) and not is_deep:
                found.loads.append(made)
            else:
                found.deep.update(dict.fromkeys(slots))
        return found

    def open_journal(self, body: Block) -> None:
        """Make a record for each read, inside a region, of an external slot that changes then or later."""
        changing = self.plan.rule_writes & self.plan.changing
        for top in reversed(body.nodes):
            changing |= effects.of(top).writes & self.plan.changing
            if top.blocks and effects.of(top).reads & changing:
                self.journal_reads(top, changing, ())
        if any(not is_counted(loop, bound(loop) or 0) for loop in self.plan.journaled):
            self.overflowed = self.b.alloc(BOOL, (), "overflowed")

    def journal_reads(self, node: Node, changing: frozenset[Slot], loops: tuple[Loop, ...]) -> None:
        if not effects.of(node).reads & changing:
            return
        if node.blocks:
            for inner in (x for block in node.blocks for x in block.nodes):
                self.journal_reads(inner, changing, (*loops, node) if isinstance(node, Loop) else loops)
            return
        self.b.span = node.span
        axes, counters = tuple(bound(x) or 1 for x in loops), tuple(x.body.params[0] for x in loops)
        record = self.journal[node] = replace(self.new_record(node, axes, counters), checked=True)
        for loop in loops:
            self.survey.journals[loop] += [*record.results, *record.written.values()]

    def check_journal(self, body: Block) -> None:
        """In a pass of a loop: fail if the journal has no room for it."""
        for loop in self.plan.journaled if self.now.is_real and self.overflowed else ():
            if loop.body is body and not is_counted(loop, passes := bound(loop) or 0):
                assert self.overflowed is not None
                beyond = self.b.apply("ge", self[body.params[0]], const(body.params[0].type, passes))
                message = (
                    f"this loop ran past its [MaxIters({loop.max_iters})], and reads a buffer that is also written"
                )
                self.b.emit(Trap((beyond,), (), loop.span, message))
                self.b.store(self.overflowed, (), self.b.apply("or", self.b.load(self.overflowed), beyond))


def _slots_read(node: Node) -> list[Slot]:
    if node.blocks or isinstance(node, Apply):
        return []
    done = effects.of(node)
    # A custom derivative may read an array that its function does not.
    given = {x for x in node.args if isinstance(x, Slot)} if done.has_rules else set()
    return [x for x in effects.ordered(done.reads | given) if x.space in (Space.LOCAL, Space.STATIC)]


def _is_costly(node: Node) -> bool:
    if isinstance(node, Call):
        return node.callee.prefer != "recompute" and not effects.of(node).writes
    return isinstance(node, Apply) and node.op.costly

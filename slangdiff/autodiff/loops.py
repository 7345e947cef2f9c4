"""Loops in reverse, in bounded memory.

The forward sweep puts the carried values of each pass on a tape, and the reverse sweep replays one pass at a time.
Inner loops are taped during that replay, so memory adds over nesting instead of multiplying.

A loop that may outrun its tape runs in *segments*, each as long as the tape. The state at the start of segment `s` is
a checkpoint, kept at the level `popcount(s)` of a stack. So the stack always holds the checkpoints whose numbers are
binary prefixes of the current one, and the segment before it is reached from `s & (s + 1)`: O(n log n) time in all.
A stack of large arrays is cut short, and a segment that is too deep for it is reached from a shorter prefix.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import replace

from slangdiff.autodiff.plan import is_counted, most_checkpoints
from slangdiff.autodiff.regions import Region
from slangdiff.autodiff.sweep import Record, Sweep
from slangdiff.ir import effects
from slangdiff.ir.builder import Formula, Values, named
from slangdiff.ir.nodes import TRUE, UNBOUNDED, Block, Const, Loop, Slot, Value, Var, const, derived_name, fresh
from slangdiff.ir.types import BOOL, I32

_ZERO = const(I32, 0)

# Builds the reverse of one pass. Given variables for the adjoints that come in, it returns those that go out, and what
# the pass contributes to each value from outside the loop.
ReversePass = Callable[[Values], tuple[Values, dict[Value, Value]]]


class TapedLoop(Region):
    def __init__(self, sweep: Sweep, loop: Loop, changing: Collection[Slot]) -> None:
        self.loop = loop
        self.writes = effects.of(loop).writes
        super().__init__(sweep, loop, changing)
        self.state = [
            slot for slot in self.read if slot in self.writes
        ]  # a checkpoint has these and the carried values
        self.state_bytes = sum(slot.bytes for slot in self.state)
        capacity = sweep.plan.capacity(loop, self.state_bytes)
        self.capacity = capacity or 1
        self.is_segmented = capacity is not None and not is_counted(loop, capacity)
        self.counter, *self.carried = loop.body.params
        self.row = Var(I32)  # stands for the index of the current pass on the tape

    def needs_snapshot(self, slot: Slot, is_read_deep: bool) -> bool:
        return is_read_deep or slot not in self.writes

    def forward(self) -> None:
        sweep, b = self.sweep, self.b
        b.span = self.loop.span
        self.snapshot([slot for slot in self.copied if slot not in self.writes])
        axes = (self.capacity,)
        self.open_records(axes, (self.row,))
        self.tape = self.new_state(self.carried, [x for x in self.copied if x in self.writes], axes, "tape")
        for record in (self.tape, *self.records.values()):
            sweep.survey.tapes[self.loop] += [*record.results, *record.written.values()]

        count, *initial = sweep.values(self.loop.args)
        if self.is_segmented:
            most = int(count.value) if isinstance(count, Const) else I32.highest
            needed = ((most - 1) // self.capacity).bit_length() + 1
            self.levels = min(needed, most_checkpoints(self.state_bytes))
            self.is_cut_short = self.levels < needed
            self.checkpoints = self.new_state(self.carried, self.state, (self.levels,), "checkpoints")
            segments = (
                named(b.apply("add", self.last_segment(count), 1), "segments") if count is not UNBOUNDED else count
            )
            trips, *final = self.run_segments(_ZERO, segments, count, tuple(initial))
        else:
            _, trips, *final = self.run(_ZERO, count, _ZERO, tuple(initial))
        self.note(sweep.survey.computed, self.costly)
        self.trips = count if self.loop.body.yields[0] is TRUE else trips
        sweep.bind(self.loop.results, final)

    def new_state(self, values: list[Value], slots: list[Slot], axes: tuple[int, ...], suffix: str) -> Record:
        tapes = tuple(self.sweep.new_tape(x, axes, suffix) for x in values)
        return Record(tapes, {x: self.sweep.new_tape(x, axes, suffix) for x in slots}, (self.row,))

    def last_segment(self, count: Value) -> Value:
        last = (Formula(self.b, count).max(1) - 1) / self.capacity
        return named(last.value, "last_segment")

    def enter_pass(self, start: Value, row: Value) -> None:
        self.sweep.env[self.row] = row
        self.sweep.bind([self.counter], [row if start is _ZERO else self.b.apply("add", start, row)])

    def new_row(self) -> Var:
        return Var(I32, "row" if self.is_segmented else self.counter.name)

    def run(self, start: Value, count: Value, trips: Value, state: Values) -> Values:
        """Tape up to `count` passes from pass `start`. Returns the stay flag, the trip count and the state."""
        sweep, b, row = self.sweep, self.b, self.new_row()
        params = (row, Var(BOOL, "going"), Var(I32, "trips"), *sweep.renew(self.carried))
        with b.inside(Block(params)) as body, sweep.during(replace(sweep.now, recording=self.records)):
            self.enter_pass(start, row)
            sweep.check_journal(self.loop.body)
            sweep.save(self.tape, sweep.values(self.carried))
            trips_after = b.apply("add", sweep[self.counter], 1)
            stay, *after = sweep.splice(self.loop.body)
            body.yields = (stay, stay, trips_after, *after)
        return b.loop(count, (TRUE, trips, *state), body, max_iters=self.hint)

    @property
    def hint(self) -> int | None:
        return self.capacity if self.is_segmented else self.loop.max_iters

    def segment_bounds(self, segment: Value, count: Value) -> tuple[Value, Value]:
        """The first pass of a segment, and how many it has if the loop has `count`."""
        start = Formula(self.b, segment) * self.capacity
        rows = start.like(self.capacity) if count is UNBOUNDED else (Formula(self.b, count) - start).min(self.capacity)
        return named(start.value, "first_pass"), named(rows.value, "rows")

    def run_segments(self, first: Value, segments: Value, count: Value, state: Values) -> Values:
        """Whole segments from `first` on, each leaving a checkpoint. Returns the trip count and the state."""
        b = self.b
        step, trips, *carried = params = (Var(I32, "segment"), Var(I32, "trips"), *map(fresh, self.carried))
        with b.inside(Block(params)) as body:
            segment = step if first is _ZERO else named(b.apply("add", first, step), "refilled")
            level = self.sweep.env[self.row] = named(b.apply("popcount", segment), "level")
            with b.only_if(b.apply("lt", level, self.levels)) if self.is_cut_short else nullcontext():
                self.sweep.save(self.checkpoints, carried)
            stay, *after = self.run(*self.segment_bounds(segment, count), trips, tuple(carried))
            body.yields = (TRUE if self.loop.body.yields[0] is TRUE else stay, *after)
        return b.loop(segments, (_ZERO, *state), body)

    def refill(self, segment: Value) -> Values:
        """Put a segment back on the tape."""
        sweep, s = self.sweep, Formula(self.b, segment)
        first = named(self.on_stack((s & (s + 1)).value), "first_segment")
        sweep.env[self.row] = named(self.b.apply("popcount", first), "level")
        with sweep.during(sweep.replaying(self.writes.difference(self.read), {})):
            state = sweep.recall(self.checkpoints, rewinding=True)
            self.run_segments(first, (s - Formula(self.b, first) + 1).value, UNBOUNDED, state)
        return ()

    def on_stack(self, segment: Value) -> Value:
        """The longest binary prefix of `segment` that has a checkpoint."""
        if not self.is_cut_short:
            return segment
        b, prefix = self.b, Formula(self.b, Var(I32, "prefix"))
        with b.inside(Block((Var(I32, "k"), prefix.value))) as body:
            body.yields = (TRUE, (prefix & (prefix - 1)).value)
        return b.loop((Formula(b, segment).popcount() - (self.levels - 1)).value, (segment,), body)[0]

    def backward(self, adjoints: Values, names: list[str], reverse_pass: ReversePass) -> Values:
        """The adjoints before the first pass, then the sums that `reverse_pass` adds to."""
        b = self.b
        self.rewind()
        incoming = tuple(Var(x.type, name) for x, name in zip(adjoints, names, strict=True))
        if not self.is_segmented:
            return self.reverse_rows(_ZERO, self.trips, adjoints, incoming, reverse_pass)[0]
        last, segment = self.last_segment(self.trips), Var(I32, "segment")
        with b.inside(Block((segment, *map(fresh, incoming)))) as body:
            b.when(b.apply("lt", segment, last), lambda: self.refill(segment))
            start, rows = self.segment_bounds(segment, self.trips)
            results, sums = self.reverse_rows(start, rows, body.params[1:], incoming, reverse_pass)
            body.params += sums
            body.yields = (TRUE, *results)
        zeros = [const(x.type, 0.0) for x in sums]
        return b.loop(named(b.apply("add", last, 1), "segments"), (*adjoints, *zeros), body, reverse=True)

    def reverse_rows(
        self, start: Value, rows: Value, adjoints: Values, incoming: Values, reverse_pass: ReversePass
    ) -> tuple[Values, Values]:
        """Reverse the tape. Also returns what the sums start from: new variables within a segment, else zeros."""
        sweep, b, row, span = self.sweep, self.b, self.new_row(), self.b.span
        with b.inside(Block((row, *incoming))) as body, self.replay():
            self.enter_pass(start, row)
            sweep.bind(self.carried, sweep.recall(self.tape, rewinding=True))
            outgoing, terms = reverse_pass(incoming)
            b.span = span
            sums = tuple(fresh(x, derived_name(x)) for x in terms)
            body.params += sums
            added = (b.apply("add", total, term) for total, term in zip(sums, terms.values(), strict=True))
            body.yields = (TRUE, *outgoing, *added)
        first = tuple(map(fresh, sums)) if self.is_segmented else tuple(const(x.type, 0.0) for x in sums)
        return b.loop(rows, (*adjoints, *first), body, reverse=True, max_iters=self.hint), first

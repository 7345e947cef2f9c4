"""Two ways to add any number of terms to one cell of an array of floats, and lose next to nothing.

A float stops growing once its terms are 2^24 times smaller, and loses digits long before. Both ways let a cell take
only a thousand or so terms, and then carry its sum to a second float. What that addition rounds away goes back to the
first, so the two together are exact.
"""

from __future__ import annotations

from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.nodes import TRUE, Atomic, AtomicOperation, Block, Function, Slot, Value, Var, const
from slangdiff.ir.types import F32, I32, U32

_CARRY_RATIO = 1024.0
_ENTRY_BITS = 10
_PROBES = 4
_ENTRIES = (1 << _ENTRY_BITS) + _PROBES
_PERIOD = 61  # a prime, so that every place in the code, and every lane, has its turn

TABLE_SIZE = 2 * _ENTRIES + 1  # in scalars


def rounded_away(high: Formula, moved: Formula) -> Formula:
    total = high + moved
    return (total - total).eq(0.0).select(moved - (total - high), 0.0)


def carrying_add(cells: Slot, pools: bool) -> Function:
    """`add(low, high, term)` for threads that share `cells`. The first two are positions."""
    low, high, given = params = Var(I32, "low"), Var(I32, "high"), Var(F32, "term")
    b = Builder(params)

    def atomic(operation: AtomicOperation, at: Value, value: Value) -> Formula:
        return Formula(b, b.emit(Atomic((cells, at, value), (Var(F32),), None, False, operation))[0])

    term: Value = named(b.intrinsic("pooled", given, low)[0], "pooled") if pools else given
    with b.only_if(b.apply("ne", term, 0.0)):  # many terms of a gradient are zero, and need not wait for the others
        before = atomic("add", low, term)
        with b.only_if((before.abs() > Formula(b, term).abs() * _CARRY_RATIO).value):
            moved = atomic("exchange", low, const(F32, 0))
            b.accumulate(cells, [low], rounded_away(atomic("add", high, moved.value), moved).value, checked=False)
    return Function("add_with_carry", b.finish(()))


class Skimmer:
    """For a group's own copy of an array, where a second float for every cell would double the cost of clearing it.

    Now and then the cells that one lane has just added to are skimmed into a small table, which keeps the largest sums.
    A cell that takes a good share of all the terms is soon in it. `floats` and `ints` both stand for the array, and
    take the start of the copy and a position. The table lies after the copy, at `end`.
    """

    def __init__(self, floats: Slot, ints: Slot) -> None:
        self.floats, self.ints = floats, ints
        self.skim = self._skim()

    def tick(self, b: Builder, start: Value, end: Value, runs: list[tuple[Value, int]], lanes: int) -> None:
        """`runs` are the positions that were just added to, each with a count of neighbours."""
        clock = [start, b.apply("add", end, 2 * _ENTRIES)]
        ticks = Formula(b, b.load(self.ints, clock, checked=False)) + 1
        b.store(self.ints, clock, ticks.value, checked=False)
        turn = Formula(b, b.cast(ticks.value, U32))
        with b.only_if(turn.rem(_PERIOD).eq(0).value):
            is_chosen = b.apply("eq", b.intrinsic("lane")[0], (ticks & (lanes - 1)).value)
            for position, count in runs:
                (first,) = b.intrinsic("most", b.apply("select", is_chosen, position, 0))
                b.call(self.skim, [start, end, first, const(I32, count)])

    def settle(self, b: Builder, start: Value, end: Value) -> None:
        """Puts what the table holds back."""
        ticks = b.load(self.ints, [start, b.apply("add", end, 2 * _ENTRIES)], checked=False)
        with b.only_if(b.apply("ge", b.cast(ticks, U32), _PERIOD)):
            b.each((_ENTRIES,), lambda k: self._evict(b, start, Formula(b, end) + Formula(b, k[0])))

    def _float(self, b: Builder, start: Value, at: Formula) -> Formula:
        return Formula(b, b.load(self.floats, [start, at.value], checked=False))

    def _set(self, b: Builder, start: Value, at: Formula, value: Formula) -> None:
        b.store(self.floats, [start, at.value], value.value, checked=False)

    def _owner(self, b: Builder, start: Value, entry: Formula) -> Formula:
        return Formula(b, b.load(self.ints, [start, (entry + _ENTRIES).value], checked=False))

    def _evict(self, b: Builder, start: Value, entry: Formula) -> None:
        owner, held = self._owner(b, start, entry), self._float(b, start, entry)
        self._set(b, start, owner, self._float(b, start, owner) + held)
        self._set(b, start, entry, held.like(0.0))

    def _entry_for(self, b: Builder, start: Value, end: Value, cell: Formula) -> Formula:
        """Of a few entries, the one that has `cell`, or else the one that holds least."""
        mixed = (Formula(b, b.cast(cell.value, U32)) * 2654435761).shr(32 - _ENTRY_BITS)
        first = Formula(b, end) + Formula(b, b.cast(mixed.value, I32))
        k, best = Formula(b, Var(I32, "k")), Formula(b, Var(I32, "entry"))
        with b.inside(Block((k.value, best.value))) as body:
            is_own = self._owner(b, start, first + k).eq(cell)
            is_less = self._float(b, start, first + k).abs() < self._float(b, start, best).abs()
            body.yields = (~is_own).value, (is_own | is_less).select(first + k, best).value
        return Formula(b, b.loop(const(I32, _PROBES), [first.value], body)[0])

    def _skim(self) -> Function:
        params: Values = tuple(Var(I32, name) for name in ("start", "end", "first", "count"))
        (start, end, first, count), b, k = params, Builder(params), Var(I32, "k")
        with b.inside(Block((k,), yields=(TRUE,))) as body:
            cell = Formula(b, first) + Formula(b, k)
            entry, size = self._entry_for(b, start, end, cell), self._float(b, start, cell).abs()
            is_own = self._owner(b, start, entry).eq(cell)
            is_larger = size > self._float(b, start, entry).abs()
            with b.only_if((~is_own & is_larger).value):
                self._evict(b, start, entry)
                b.store(self.ints, [start, (entry + _ENTRIES).value], cell.value, checked=False)
            with b.only_if((is_own | is_larger).value):
                high, moved = self._float(b, start, entry), self._float(b, start, cell)
                self._set(b, start, entry, high + moved)
                self._set(b, start, cell, rounded_away(high, moved))
        b.loop(count, (), body)
        return Function("skim", b.finish(()))

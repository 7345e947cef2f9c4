"""Adds up many private sums over a group at once, through shared memory.

Each thread writes a run of its sums down one column of a board, and then adds up one row. That takes two barriers for
some fifty numbers, where the intrinsic `sum` takes at least two for each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slangdiff.abi.kernels import Request
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.nodes import TRUE, Barrier, Block, Slot, Space, Value, Var, const
from slangdiff.ir.types import I32, U32, ceiling, dense_strides

_FEWEST = 5  # numbers; `sum` is quicker for less
_BOARD_BYTES = 14 << 10  # every device has 16 KB
_FAN_IN = 8  # the terms of a row that are added as a tree


@dataclass(frozen=True)
class Terms:
    private: Slot  # it is left as zeros
    deliver: Callable[[Values, Value], None]  # runs in one thread, for indices into that and the group's total there


@dataclass(frozen=True)
class _Run:
    """Cells of one array that lie on neighbouring rows of the board."""

    terms: Terms
    first: int
    row: int
    count: int

    def indices(self, step: Formula) -> Values:
        shape, flat = self.terms.private.shape, step + self.first if self.first else step
        if len(shape) == 1:
            return (flat.value,)
        return tuple((flat / stride).rem(n).value for n, stride in zip(shape, dense_strides(shape), strict=True))


def pays(threads: int, slots: Sequence[Slot]) -> bool:
    return threads % _FAN_IN == 0 and sum(slot.size for slot in slots) >= _FEWEST


def add_up(b: Builder, request: Request, sums: Sequence[Terms]) -> None:
    """All the threads of the group must come here together."""
    room = _BOARD_BYTES // (2 if request.tiling else 1)  # a tiled kernel may have two boards
    pitch = request.group_size + 1  # so that neither a row nor a column lies in one bank
    for type in dict.fromkeys(each.private.type for each in sums):
        alike = [each for each in sums if each.private.type is type]
        count = sum(each.private.size for each in alike)
        rows = ceiling(count, ceiling(count, min(room // (pitch * type.size), request.group_size)))
        board = Slot(type, "terms", (rows, pitch), Space.GROUP)
        for start in range(0, count, rows):
            _turn(b, board, _runs(alike, start, start + rows))


def _turn(b: Builder, board: Slot, runs: Sequence[_Run]) -> None:
    lane = Formula(b, b.intrinsic("lane")[0])
    for run in runs:
        step = Formula(b, Var(I32, "k"))
        with b.inside(Block((step.value,), yields=(TRUE,))) as body:
            at, private = run.indices(step), run.terms.private
            b.store(board, [(step + run.row).value, lane.value], b.load(private, at, checked=False), checked=False)
            b.store(private, at, const(board.type, 0), checked=False)
        b.loop(const(I32, run.count), (), body)
    b.emit(Barrier((), (), None))
    # Every thread adds up a row, since PoCL skips this loop if it is in a branch that only some take.
    total = _row_total(b, board, lane.min(runs[-1].row + runs[-1].count - 1).value)
    for run in runs:
        step = lane - run.row if run.row else lane
        with b.only_if(b.apply("lt", b.cast(step.value, U32), run.count)):
            run.terms.deliver(run.indices(step), total)
    b.emit(Barrier((), (), None))


def _row_total(b: Builder, board: Slot, row: Value) -> Value:
    step, total = Formula(b, Var(I32, "k")), Var(board.type, "total")
    with b.inside(Block((step.value, total))) as body:
        first = Formula(b, named((step * _FAN_IN).value, "column"))
        terms = [b.load(board, [row, (first + k).value], checked=False) for k in range(_FAN_IN)]
        while len(terms) > 1:
            terms = [b.apply("add", *pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
        body.yields = TRUE, b.apply("add", total, terms[0])
    return b.loop(const(I32, board.shape[1] // _FAN_IN), [const(board.type, 0)], body)[0]


def _runs(sums: Sequence[Terms], start: int, stop: int) -> list[_Run]:
    """The cells from `start` to `stop`, with the arrays set end to end."""
    runs, offset = [], 0
    for each in sums:
        first, end = max(start, offset), min(stop, offset + each.private.size)
        if first < end:
            runs.append(_Run(each, first - offset, first - start, end - first))
        offset += each.private.size
    return runs

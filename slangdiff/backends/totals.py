"""Adds up partial sums on the device where they lie. One launch serves all the results of a call.

A group takes a few columns of one array. Its threads share out the rows, keep what their additions round away, and end
with a tree. So the order is fixed, and no `double` is needed.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from slangdiff.abi.kernels import Argument, Kernel
from slangdiff.ir.builder import Builder, Formula, Values
from slangdiff.ir.nodes import TRUE, Barrier, Block, Function, Slot, Space, Value, Var, const
from slangdiff.ir.types import I32, Scalar, ceiling
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.long_sums import rounded_away
from slangdiff.runtime.device import Device, Launcher
from slangdiff.runtime.memory import Array, DeviceMemory

_MOST_AT_ONCE = 16  # arrays, whose arguments fit in the 1,024 bytes that OpenCL promises
_NUMBERS = ("rows", "pitch", "size", "columns", "first_group")
_FEWEST_COLUMNS = 8  # of an array that has as many: a GPU reads 32 bytes at a time
_TERMS = 8  # that are worth a thread


def add_up(memory: DeviceMemory, sums: Sequence[tuple[Array, Array]], adds: bool) -> None:
    """Each is as for `Memory.total`."""
    device = memory.device
    threads = min(256 if device.is_gpu else 64, _power_of_two((device.most_threads or 1) + 1) // 2)
    for dtype in dict.fromkeys(partials.dtype for partials, _ in sums):
        alike = [(partials, into) for partials, into in sums if partials.dtype == dtype and into.size]
        scalar = next(x for x in Scalar if x.is_float and x.size == dtype.itemsize)
        for start in range(0, len(alike), _MOST_AT_ONCE):
            chosen, groups = alike[start : start + _MOST_AT_ONCE], 0
            values: list[object] = [0]
            for partials, into in chosen:
                (rows, pitch), size = partials.shape, into.nbytes // dtype.itemsize
                by_rows = threads // min(_power_of_two(ceiling(rows, _TERMS)), threads)
                columns = min(max(by_rows, min(_power_of_two(size), _FEWEST_COLUMNS)), threads)
                values += [partials, into, rows, pitch, size, columns, groups]
                groups += ceiling(size, columns)
            _launcher(device, scalar, len(chosen), adds, threads)(values, groups, memory)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@functools.lru_cache(maxsize=256)
def _launcher(device: Device, scalar: Scalar, count: int, adds: bool, threads: int) -> Launcher:
    arguments, b = Arguments(), Builder()
    board = Slot(scalar, "totals", (threads,), Space.GROUP)
    group, lane = (Formula(b, *x) for x in (b.intrinsic("group", const(I32, threads)), b.intrinsic("lane")))
    sums = [_Sum(b, arguments, scalar, str(k), group, lane) for k in range(count)]
    columns = functools.reduce(lambda found, each: each.is_ours.select(each.columns, found), sums, lane.like(threads))

    b.store(board, [lane.value], const(scalar, 0), checked=False)
    for each in sums:
        with b.only_if(each.is_in_range.value):
            b.store(board, [lane.value], each.share(threads), checked=False)
    for step in (threads >> k for k in range(1, threads.bit_length())):
        b.emit(Barrier((), (), None))
        with b.only_if(((lane < step) & (columns <= step)).value):
            pair = [b.load(board, [at.value], checked=False) for at in (lane, lane + step)]
            b.store(board, [lane.value], b.apply("add", *pair), checked=False)
    for each in sums:
        with b.only_if((each.is_in_range & (lane < columns)).value):
            write = b.accumulate if adds else b.store
            write(each.into, [each.column.value], b.load(board, [lane.value], checked=False), checked=False)
    function = Function("totals", Block(tuple(arguments.numbers.values()), b.block.nodes))
    kernel = Kernel(name="totals", function=function, arguments=arguments.all, schedule="items", group_size=threads)
    kernel.placements = arguments.placements
    return device.launcher(device.compile(kernel))


class _Sum:
    def __init__(self, b: Builder, arguments: Arguments, scalar: Scalar, key: str, group: Formula, lane: Formula):
        partials = Argument("input", ("partials", key), scalar, shared=True)
        into = Argument("buffer", ("into", key), scalar, shared=True, written=True)
        arguments.all += [partials, into]
        self.b, self.lane, self.partials, self.into = b, lane, arguments.alias(partials), arguments.alias(into)
        numbers = (Formula(b, arguments.number(Argument("size", (name, key), I32))) for name in _NUMBERS)
        self.rows, self.pitch, size, self.columns, first_group = numbers
        self.is_ours = group >= first_group  # unless it is a later one's
        self.column = (group - first_group) * self.columns + (lane & (self.columns - 1))
        self.is_in_range = self.is_ours & (group - first_group <= (size - 1) / self.columns) & (self.column < size)

    def share(self, threads: int) -> Value:
        """The sum of this thread's rows."""
        b, first, stride = self.b, self.lane / self.columns, threads / self.columns
        step, high, low = (Formula(b, x) for x in (Var(I32, "k"), Var(self.into.type, "high"), Var(self.into.type)))
        with b.inside(Block((step.value, high.value, low.value))) as body:
            position = (first + step * stride) * self.pitch + self.column
            term = Formula(b, b.load(self.partials, [position.value], checked=False))
            body.yields = TRUE, (high + term).value, (low + _lost(high, term)).value
        zeros: Values = (const(self.into.type, 0),) * 2
        return b.apply("add", *b.loop(((self.rows - first + stride - 1) / stride).value, zeros, body))


def _lost(x: Formula, y: Formula) -> Formula:
    """What `x + y` rounds away."""
    is_first = x.abs() >= y.abs()
    return rounded_away(is_first.select(x, y), is_first.select(y, x))

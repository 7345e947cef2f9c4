"""The steps that a target provides and that are no op, one row each: they involve the group, or several elements.

The arguments of one are its slots, an index for each axis of the first, and its values. Any of these may be absent.
Each target in `backends/` spells those that it has, as `FunctionEmitter.intrinsic` describes.

A derivative that reaches one is refused. To give it one, wrap it in a function that has a custom derivative.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from slangdiff.ir.nodes import Const, Slot, Value, const
from slangdiff.ir.ops import OPS
from slangdiff.ir.types import BOOL, F32, I32, U32, Number, Scalar

if TYPE_CHECKING:
    from slangdiff.ir.interpreter import Interpreter, SlotContents

Range = tuple[int, int]
Types = list[Scalar]
Typing = Callable[[Types, Types], Types | None]  # from those of the slots and the values; None if they do not fit

_MOST_THREADS = 1024  # in a group
WORDS = (F32, I32, U32)  # what lanes can read together
WAVE_SIZE = 32
ALL_LANES = (1 << WAVE_SIZE) - 1


@dataclass(frozen=True, eq=False)
class IntrinsicOp:
    name: str
    types: Typing  # of the results
    meaning: Callable[..., Sequence[Number]]  # of the thread, the slots and the indices if it has slots, and the values
    typed: bool = False  # `meaning` is given the type of the results, before the values
    writes: bool = False  # its slots, which it otherwise reads
    takes_arrays: bool = False  # its slots but the first are whole local arrays, which it only reads
    prints: bool = False  # it has an output outside memory, so it is neither dropped nor replayed
    text: str = ""  # what it prints: a format for its values
    syncs: bool = False  # it orders memory, as a barrier does, so it is neither dropped nor moved
    reduces: bool = False  # through the group's scratch memory, so all threads must reach it together
    in_waves: bool = False  # it needs real groups, whose threads form waves; `kernel.waves` expands it
    varies: bool | None = None  # whether its results differ between lanes; None if they do when an argument does
    scattered: bool = False  # each lane has indices of its own
    bounds: Callable[..., Range] | None = None  # of an integer result, given those of the arguments

    def results(self, args: Sequence[Value]) -> Types | None:
        """Their types, or None if it cannot take `args`."""
        slots, indices, values = split(args)
        rank = len(slots[0].shape) if slots else 0
        if [x.type for x in indices] != [I32] * rank or any(isinstance(x, Slot) for x in (*indices, *values)):
            return None
        return self.types([x.type for x in slots], [x.type for x in values])


def split(args: Sequence[Value]) -> tuple[list[Slot], Sequence[Value], Sequence[Value]]:
    """The slots, the indices and the values."""
    slots = [x for x in args if isinstance(x, Slot)]
    end = len(slots) + (len(slots[0].shape) if slots else 0)
    return slots, args[len(slots) : end], args[end:]


def _takes(operands: Types, results: Types) -> Typing:
    return lambda slots, values: results if not slots and values == operands else None


def _same_number(slots: Types, values: Types) -> Types | None:
    return values if not slots and len(values) == 1 and values != [BOOL] else None


def _word_from_each(slots: Types, values: Types) -> Types | None:
    return slots if len(set(slots)) == 1 and slots[0] in WORDS and not values else None


def _float_to_each(slots: Types, values: Types) -> Types | None:
    return [] if set(slots) == {F32} and values == slots else None


def _sincos(thread: Interpreter, x: float) -> list[Number]:
    return [OPS[name].evaluate(F32, thread.widened(F32), [x]) for name in ("sin", "cos")]


def _gather(_: Interpreter, slots: Sequence[SlotContents], indices: Sequence[int]) -> list[Any]:
    return [slots[0].cells[slots[0].position(indices) + k] for k in range(len(slots))]


def _scatter(_: Interpreter, slots: Sequence[SlotContents], indices: Sequence[int], *values: float) -> list[Number]:
    for k, value in enumerate(values):
        slots[0].cells[slots[0].position(indices) + k] = value
    return []


def _scatter_add(thread: Interpreter, slots: Sequence[SlotContents], at: Sequence[int], *values: float) -> list[Number]:
    sums = (thread.widened(F32).convert(x + y) for x, y in zip(_gather(thread, slots, at), values, strict=True))
    return _scatter(thread, slots, at, *sums)


def _outer_add(thread: Interpreter, slots: Sequence[SlotContents], at: Sequence[int], stride: int) -> list[Number]:
    (sums, left, right), convert = slots, thread.widened(F32).convert
    for (i, x), (j, y) in itertools.product(enumerate(left.cells), enumerate(right.cells)):
        position = sums.position(at) + i * stride + j
        sums.cells[position] = convert(sums.cells[position] + (x * y if x and y else 0.0))
    return []


def _by_row(access: Callable[..., Sequence[Number]]) -> Callable[..., Sequence[Number]]:
    return lambda thread, slots, first, *values: access(thread, slots, [first[0] + thread.lane], *values)


def neutral(name: str, type: Scalar) -> Const:
    """What a thread that takes no part gives to a wave operation."""
    lowest, highest = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
    return const(type, {"wave_mul": 1, "wave_min": highest, "wave_max": lowest, "wave_and": -1}.get(name, 0))


def _across_lanes(slots: Types, values: Types) -> Types | None:
    return values[:-1] if not slots and len(set(values[:-1])) == 1 and values[-1] is U32 else None


def _own_wave(thread: Interpreter, values: Sequence[Number]) -> list[Sequence[Number]]:
    return thread.exchange(values)[thread.lane & -WAVE_SIZE :][:WAVE_SIZE]


def _wave_read(thread: Interpreter, *args: Any) -> Sequence[Number]:
    wave = _own_wave(thread, args[:-1])
    return wave[args[-1]] if args[-1] < len(wave) else [0] * len(args[:-1])


def _wave_fold(name: str) -> IntrinsicOp:
    def meaning(thread: Interpreter, type: Scalar, *args: Any) -> Sequence[Number]:
        totals = [neutral(f"wave_{name}", type).value] * len(args[:-1])
        for lane, terms in enumerate(_own_wave(thread, args[:-1])):
            if args[-1] >> lane & 1:
                totals = [OPS[name].evaluate(type, thread.widened(type), x) for x in zip(totals, terms, strict=True)]
        return totals

    return IntrinsicOp(f"wave_{name}", _across_lanes, meaning, typed=True, syncs=True, in_waves=True, varies=True)


_ROWS = (
    # Which group this is, given the size of one. There are no more of them than the batch needs.
    IntrinsicOp(
        "group",
        _takes([I32], [I32]),
        lambda thread, _: [thread.group],
        varies=False,
        bounds=lambda size: (0, (I32.highest - _MOST_THREADS) // size[1]),
    ),
    IntrinsicOp(
        "lane", _takes([], [I32]), lambda thread: [thread.lane], varies=True, bounds=lambda: (0, _MOST_THREADS - 1)
    ),
    # Over the group. Only its first thread is sure to get the sum.
    IntrinsicOp("sum", _same_number, lambda thread, x: [sum(thread.exchange(x))], reduces=True, varies=False),
    IntrinsicOp("any", _takes([BOOL], [BOOL]), lambda thread, x: [any(thread.exchange(x))], varies=False),
    IntrinsicOp(
        "most", _takes([I32], [I32]), lambda thread, n: [max(thread.exchange(n))], varies=False, bounds=lambda n: n
    ),
    # Other threads see this one's earlier writes before its later ones. It waits for none of them.
    IntrinsicOp("fence", _takes([], []), lambda _: [], syncs=True),
    # What a lane of the wave gives, natively. All its threads must reach it together, and that lane must exist.
    IntrinsicOp("shuffle", _across_lanes, _wave_read, syncs=True, varies=True),
    # A term and a key. Threads that give one key may move their terms to one of them, and the others then get zero.
    IntrinsicOp("pooled", _takes([F32, I32], [F32]), lambda _, term, key: [term], varies=True),
    # Its operand, in a form that the driver cannot see through.
    IntrinsicOp("hidden", _same_number, lambda _, n: [n], bounds=lambda n: n),
    IntrinsicOp("sincos", _takes([F32], [F32, F32]), _sincos),
    # Neighbouring words of one array, one for each slot, which are in range. Lanes write from the last to the first.
    IntrinsicOp("gather", _word_from_each, _gather, scattered=True),
    IntrinsicOp("scatter", _float_to_each, _scatter, writes=True, scattered=True),
    IntrinsicOp("scatter_add", _float_to_each, _scatter_add, writes=True, scattered=True),
    # Likewise, where the index of a lane is the one given plus its own.
    IntrinsicOp("read_rows", _word_from_each, _by_row(_gather), varies=True),
    IntrinsicOp("write_rows", _float_to_each, _by_row(_scatter), writes=True, varies=True),
    # Adds `left[i] * right[j]` at `i * stride + j`, where zero times anything is zero. All lanes add to the same cells,
    # and a row may be taken to be a vector longer than it is.
    IntrinsicOp(
        "outer_add",
        lambda slots, values: [] if slots == [F32] * 3 and values == [I32] else None,
        _outer_add,
        writes=True,
        takes_arrays=True,
    ),
    # True. Where lanes run under a mask, it is that mask.
    IntrinsicOp("is_active", _takes([], [BOOL]), lambda _: [True], varies=True),
    # The position of a thread in its group, and the size of that, as a shader asks for them.
    IntrinsicOp("group_lane", _takes([], [U32]), lambda thread: [thread.lane], in_waves=True, varies=True),
    IntrinsicOp("group_threads", _takes([], [U32]), lambda thread: [thread.threads], in_waves=True, varies=False),
    # Values of one type, then a lane: what that lane of the wave gives for each, or zero if it takes no part.
    IntrinsicOp("wave_read", _across_lanes, _wave_read, syncs=True, in_waves=True, varies=True),
    # Values of one type, then a mask: each is combined over those lanes of the mask that take part, in order.
    *map(_wave_fold, ("add", "mul", "min", "max", "and", "or", "xor")),
)
INTRINSICS = {row.name: row for row in _ROWS}


def printing(text: str) -> IntrinsicOp:
    """Only a kernel prints: see `kernel.printing`."""
    return IntrinsicOp("printf", lambda slots, values: [], lambda *_: [], prints=True, text=text)

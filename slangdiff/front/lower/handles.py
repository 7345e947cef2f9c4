"""Values that name a buffer. Slots cannot be selected, so such a value is an id, and a fact for each buffer it may be.

Where there is one, the id is never read. Where there are several, each access is a branch for each.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from slangdiff.front.lower.leaves import (
    ABSENT,
    AMONG,
    INDEX,
    START,
    WHICH,
    Buffer,
    LeafPath,
    Leaves,
    Step,
    View,
    axes_of,
    data,
    facts,
    numbers,
    part,
)
from slangdiff.ir.nodes import Const, Slot, Space, Value, const
from slangdiff.ir.types import I32

TOO_MANY = Buffer(-1)  # in an array from the host that is past the limit
HOSTED = Buffer(-2)  # in host code, whose ids are the host's own
FOREIGN = Buffer(-3)  # of a pointer that was made from bytes

# Marks on a handle. They are facts, so where two values meet, the result has the marks of both.
_ASSEMBLED: Step = (-5, "assembled")
_PUNNED: Step = (-5, "punned")


def naming(buffer: Buffer) -> Leaves:
    return {(AMONG, (buffer.id, "")): buffer, (WHICH,): const(I32, buffer.id)}


def hosted(number: Value) -> Leaves:
    return naming(ABSENT) | naming(HOSTED) | {(WHICH,): number}


def owner(path: LeafPath) -> LeafPath:
    """The path of the handle that a fact belongs to."""
    return path[:-2] if path[-2:-1] == (AMONG,) else path[:-1]


def candidates(handle: Mapping[LeafPath, object]) -> list[Buffer]:
    """The buffers that it may name."""
    return sorted({x for x in part(handle, AMONG).values() if isinstance(x, Buffer)}, key=lambda x: x.id)


def _candidates_within(value: Mapping[LeafPath, object]) -> dict[LeafPath, set[Buffer]]:
    found: dict[LeafPath, set[Buffer]] = defaultdict(set)
    for path, leaf in value.items():
        if isinstance(leaf, Buffer) and path[-2:-1] == (AMONG,):
            found[path[:-2]].add(leaf)
    return found


def certain_ids(value: Mapping[LeafPath, object]) -> Leaves:
    """Those of the handles in a value or a shape that can name only one buffer. A call need not pass them."""
    found = _candidates_within(value).items()
    return {(*path, WHICH): const(I32, next(iter(buffers)).id) for path, buffers in found if len(buffers) == 1}


def without_ids(value: Leaves) -> Leaves:
    return {path: leaf for path, leaf in value.items() if {WHICH, INDEX, START}.isdisjoint(path)}


def narrowed(value: Leaves) -> Leaves:
    """Without the buffers that constant ids rule out."""

    def is_possible(path: LeafPath, buffer: object) -> bool:
        which = value.get((*path[:-2], WHICH)) if path[-2:-1] == (AMONG,) else None
        return not (isinstance(which, Const) and isinstance(buffer, Buffer)) or which.value == buffer.id

    return {path: leaf for path, leaf in value.items() if is_possible(path, leaf)}


def stacked(elements: Sequence[Leaves]) -> Leaves:
    """An array of values that are nothing but handles, with constant ids."""
    value: Leaves = {}
    for element in elements:
        value |= facts(element)
    value |= {(*path, AMONG, (ABSENT.id, "")): ABSENT for path in _candidates_within(value)}
    for path, first in data(elements[0]).items() if elements else ():
        ids = tuple(n for element in elements for n in numbers(data(element)[path]))
        value[path] = View(Slot(I32, "buffer_ids", (len(elements), *axes_of(first)), Space.CONSTANT, ids))
    return value


def too_many(element: Leaves) -> Leaves:
    """An array of these that only a function which uses it is refused for."""
    return {(*path, AMONG, (TOO_MANY.id, "")): TOO_MANY for path in _candidates_within(element)}


def assembled(value: Leaves) -> Leaves:
    """A part of a tensor that the shader put there, and that so need not belong with the other parts."""
    return value | {(*path, _ASSEMBLED): ABSENT for path in _candidates_within(value)}


def is_assembled(handle: Leaves) -> bool:
    return (_ASSEMBLED,) in handle


def punned(pointer: Leaves) -> Leaves:
    return pointer | {(_PUNNED,): ABSENT}


def is_punned(pointer: Leaves) -> bool:
    return (_PUNNED,) in pointer


def unpunned(pointer: Leaves) -> Leaves:
    """A pointer to the start of the same buffer."""
    return {path: leaf for path, leaf in pointer.items() if path[0] not in (_PUNNED, INDEX, START)}


def foreign(which: Value, start: Value) -> Leaves:
    """A pointer that can be compared and passed on, but not followed."""
    return punned({**naming(ABSENT), **naming(FOREIGN), (WHICH,): which, (START,): start})

"""How values cross a call.

A function has a port for its result and then one for each parameter. Going through them leaf by leaf, it takes every
slot and every scalar that it reads, and returns every scalar that it writes. The caller zeroes slots that are only
written. An array that is only read goes by reference, even a row of a larger one, whose indices follow its slot.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from slangdiff.front.lower import handles
from slangdiff.front.lower.context import Context, Uses
from slangdiff.front.lower.frame import scalar_or_zero
from slangdiff.front.lower.leaves import (
    Data,
    LeafPath,
    LeafType,
    LeafTypes,
    Leaves,
    View,
    data,
    facts,
    kinds,
    name_at,
    shape_of,
    views,
)
from slangdiff.front.sema.model.symbols import Direction
from slangdiff.ir.nodes import Function, Slot, Space, Value, Var, const
from slangdiff.ir.types import I32

_PASSED_BY_REFERENCE = (Space.LOCAL, Space.CONSTANT, Space.UNIFORM)  # no callee can write these behind our back


@dataclass(frozen=True)
class Port:
    """The facts in `shape` hold on exit, and those in `entry` on entry."""

    name: str
    direction: Direction
    shape: LeafTypes
    entry: LeafTypes = field(default_factory=dict)
    differentiable: bool = True
    scratch: bool = False  # its slots are written, but nothing of use is left in them and no scalar comes back

    @property
    def kinds(self) -> list[tuple[LeafPath, LeafType]]:
        return sorted(kinds(self.shape).items())

    @property
    def taken(self) -> list[tuple[LeafPath, LeafType]]:
        return [(path, kind) for path, kind in self.kinds if kind.axes or self.direction != "out"]

    @property
    def returned(self) -> list[tuple[LeafPath, LeafType]]:
        if self.direction == "in" or self.scratch:
            return []
        return [(path, kind) for path, kind in self.kinds if not kind.axes]

    def only(self, paths: Collection[LeafPath], direction: Direction) -> Port:
        """A port for the derivatives of some of its leaves."""
        return Port(self.name and f"d_{self.name}", direction, {path: self.shape[path] for path in paths})


@dataclass(frozen=True, eq=False)
class Routine:
    """A function, and how to call it."""

    function: Function
    ports: tuple[Port, ...]
    uses: Uses

    def having(self, function: Function) -> Routine:
        return replace(self, function=function)


def argument_shape(value: Leaves, direction: Direction, by_row: bool) -> LeafTypes:
    """What a callee is specialised on."""
    if direction == "in":
        certain = handles.certain_ids(value)
        value = {path: leaf for path, leaf in value.items() if path not in certain or isinstance(leaf, View)}
    shape = {} if direction == "out" else shape_of(value)
    for path, leaf in value.items():
        if by_row and direction == "in" and isinstance(leaf, View) and leaf.slot.space in _PASSED_BY_REFERENCE:
            shape[path] = LeafType(leaf.type, leaf.slot.shape, len(leaf.indices))
    return shape


def parameter(name: str, path: LeafPath, kind: LeafType) -> Data:
    name = name_at(name, path)
    if not kind.axes:
        return Var(kind.type, name)
    return View(Slot(kind.type, name, kind.axes), tuple(Var(I32, f"{name}_row") for _ in range(kind.indexed)))


def receive(port: Port) -> Leaves:
    """New parameters for a port, as the value that they make."""
    known = handles.certain_ids(port.entry) if port.direction == "in" else {}
    return {**facts(port.entry), **known, **{path: parameter(port.name, path, kind) for path, kind in port.taken}}


def flatten(ports: Sequence[Port], values: Sequence[Leaves]) -> Iterator[Value]:
    """The parameters or arguments of a function."""
    for port, value in zip(ports, values, strict=True):
        leaves = data(value)
        for path, _ in port.taken:
            leaf = leaves[path]
            yield from (leaf.slot, *leaf.indices) if isinstance(leaf, View) else (leaf,)


def results(ports: Sequence[Port], values: Sequence[Leaves]) -> list[Value]:
    pairs = zip(ports, values, strict=True)
    return [scalar_or_zero(value, path, kind.type) for port, value in pairs for path, kind in port.returned]


def call(
    cx: Context, routine: Routine, values: Sequence[Leaves], reusable: Collection[Slot], no_diff: bool = False
) -> list[Leaves]:
    """Call with a value for each port, and give what each written port holds afterwards.

    The callee may write in place to the `reusable` slots among the values. The other values are left as they are.
    """
    cx.uses.callees[routine.uses] = None
    detaches = cx.differentiable and not no_diff and not routine.function.opaque
    mentions = Counter(view.slot for value in values for view in views(value))
    own = {slot for slot in reusable if mentions[slot] == 1 and slot.space is Space.LOCAL}
    staged: list[Leaves] = []
    frozen: set[int] = set()
    args: list[Value] = []
    for port, value in zip(routine.ports, values, strict=True):
        is_cut = detaches and not port.differentiable
        if is_cut and port.direction != "out":
            kept = {path: x for path, x in value.items() if isinstance(x, View) and port.direction == "in"}
            value = cx.detached({path: x for path, x in value.items() if path not in kept}) | kept
        leaves = data(value)
        staged.append({path: _stage(cx, port, path, kind, leaves.get(path), own) for path, kind in port.taken})
        for arg in flatten([port], staged[-1:]):
            if is_cut and port.direction == "in" and isinstance(arg, Slot) and arg.type.is_float:
                frozen.add(len(args))
            args.append(arg)
    returned = iter(cx.builder.call(routine.function, args, no_diff, frozenset(frozen)))
    outputs: list[Leaves] = []
    for port, value in zip(routine.ports, staged, strict=True):
        output: Leaves = {}
        if port.direction != "in" and not port.scratch:
            output = {**value, **{path: next(returned) for path, _ in port.returned}, **facts(port.shape)}
        outputs.append(cx.detached(output) if detaches and not port.differentiable else output)
    return outputs


def _stage(cx: Context, port: Port, path: LeafPath, kind: LeafType, leaf: Data | None, own: set[Slot]) -> Data:
    if not kind.axes:
        return const(kind.type, 0) if leaf is None else leaf
    if not isinstance(leaf, View):
        return cx.temporary(kind, name_at(port.name, path))
    if port.direction == "in":
        is_shared = leaf.slot.space in _PASSED_BY_REFERENCE and len(leaf.indices) == kind.indexed
        return leaf if is_shared else cx.snapshot(leaf)
    if leaf.indices or leaf.slot not in own or port.scratch:
        return cx.temporary(kind, name_at(port.name, path)) if port.direction == "out" else cx.snapshot(leaf)
    if port.direction == "out":
        cx.clear(leaf)
    return leaf

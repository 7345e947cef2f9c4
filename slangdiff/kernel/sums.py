"""The sums that the whole batch adds to: the gradients of shared arguments and of tensors.

A kernel is first written as if each were a plain array that any thread may add to, with a `FLUSH` wherever private sums
should be handed in. What its accesses turn out to be then decides the `Reduction` of each.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from slangdiff.abi.kernels import Argument, Reduction, Request
from slangdiff.abi.signature import MOST_AXES, size_of
from slangdiff.ir.builder import Formula, Values, named
from slangdiff.ir.intrinsics import IntrinsicOp, split
from slangdiff.ir.nodes import (
    Access,
    Block,
    Function,
    Intrinsic,
    Node,
    Slot,
    Space,
    Store,
    Value,
    all_nodes,
    const,
)
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import F32, I32
from slangdiff.kernel import group_sums
from slangdiff.kernel.addresses import address_of
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.globals import localise_statics
from slangdiff.kernel.long_sums import TABLE_SIZE, Skimmer, carrying_add
from slangdiff.kernel.ranges import FloatRanges, Ranges
from slangdiff.kernel.schedules import Items
from slangdiff.kernel.uniformity import varying_anywhere
from slangdiff.opt.dead import remove_dead_code
from slangdiff.opt.folding import FoldingBuilder

FLUSH = IntrinsicOp("flush", lambda *_: [], lambda _: [], prints=True)
_SLACK = 32  # scalars after a copy: a vector may run past its end, and two cores must not share a line of the cache
_ROWS_FOR_LANES = 4  # lanes that add to one cell wait for each other, so neighbours add to different rows
_MOST_SPREAD = 2048  # scalars in a sum that has such rows, which all stay in the nearest cache


@dataclass(eq=False)
class Sum:
    argument: Argument
    size: int | None  # in scalars, if it is known
    layout: Slot | None = None  # if not, that of its tensor
    is_scattered: bool = False  # threads add to different cells at once
    has_products: bool = False  # see `dense`

    @property
    def element_size(self) -> int:
        element = self.argument.element
        return size_of(element) // self.argument.scalar.size if element else 1

    @property
    def is_spread(self) -> bool:
        """Whether, in `lanes`, a group's copy has rows that the lanes share out."""
        return self.is_scattered and not self.has_products and self.size is not None and self.size <= _MOST_SPREAD


class _Copy(NamedTuple):
    """A group's copy of a sum. All but its length in elements count scalars."""

    start: Value
    length: Value
    end: Value  # of its cells and their slack
    pitch: Value  # from one of its rows to the next
    row: Value  # from its start to the row that this lane scatters into


def choose(each: Sum, request: Request, room: int) -> Argument:
    """The argument that holds its partial sums. A thread has `room` for that many more scalars of private ones."""
    argument, is_float = replace(each.argument, atomic=False, copies="groups"), each.argument.scalar is F32
    needs_copy = request.schedule == "lanes" and (each.is_scattered or each.has_products)
    if not needs_copy and each.size is not None and each.size <= room:
        return replace(argument, reduction=Reduction.PRIVATE)
    if request.schedule == "lanes":
        rows = _ROWS_FOR_LANES if each.is_spread else 1 + each.has_products
        argument = replace(argument, rows=rows, padding=_SLACK + TABLE_SIZE * is_float, has_products=each.has_products)
        return replace(argument, reduction=Reduction.PER_GROUP)
    argument = replace(argument, reduction=Reduction.ATOMIC, atomic=True, rows=1 + is_float, padding=_SLACK)
    return argument if request.has_few_groups else replace(argument, copies="one")


def route_sums(
    kernel: Function,
    sums: Sequence[Sum],
    arguments: Arguments,
    request: Request,
    schedule: type[Items],
    lengths: Mapping[Slot, int],
) -> Function:
    """`kernel` names each global slot where it uses it."""
    by_argument, varying = {each.argument: each for each in sums}, varying_anywhere(kernel)
    for node in all_nodes(kernel):
        place = arguments.placements.get(node.args[0]) if node.args and isinstance(node.args[0], Slot) else None
        if place and (each := by_argument.get(place.argument)):
            each.is_scattered |= isinstance(node, Access) and not varying.isdisjoint(node.indices)
            each.has_products |= isinstance(node, Intrinsic)
    router, room = _Router(kernel, arguments, request, schedule, lengths, varying), schedule.most_private_sums
    for each in sorted(sums, key=lambda each: each.size or 0):
        router.open(each, choose(each, request, room))
        room -= (each.size or 0) * (each.argument.reduction is Reduction.PRIVATE)
    return localise_statics(router.run(kernel))


class _Router(DeepRewriter):
    def __init__(
        self,
        kernel: Function,
        arguments: Arguments,
        request: Request,
        schedule: type[Items],
        lengths: Mapping[Slot, int],
        varying: set[Value],
    ) -> None:
        super().__init__()
        self.kernel, self.arguments, self.request, self.schedule = kernel, arguments, request, schedule
        self.lengths, self.varying, self.placements = lengths, varying, dict(arguments.placements)
        self.sums: dict[Argument, Sum] = {}  # by the argument that stood for each at first
        self.privates: dict[Sum, Slot] = {}
        self.adders: dict[Sum, Function] = {}
        self.skimmers: dict[Sum, Skimmer] = {}
        self.added: dict[Sum, dict[Value, set[int]]] = {}  # in this block: the constants for each position

    def open(self, each: Sum, argument: Argument) -> None:
        self.arguments.exchange(each.argument, argument)
        self.sums[each.argument], each.argument, alias = each, argument, self.arguments.alias
        if argument.reduction is Reduction.PRIVATE:
            name = "_".join([*argument.path, "sum"])
            self.privates[each] = Slot(argument.scalar, name, (each.size or 0,), Space.STATIC)
        elif argument.scalar is F32 and argument.reduction is Reduction.ATOMIC:
            self.adders[each] = carrying_add(alias(argument), self.request.has_shuffles)
        elif argument.scalar is F32:
            self.skimmers[each] = Skimmer(alias(argument, rank=2), alias(argument, rank=2, type=I32))

    def function(self, function: Function) -> Function:
        self.b = FoldingBuilder()
        self.ranges = (FloatRanges if self.request.schedule == "lanes" else Ranges)(function.body)
        with self.b.inside(Block(self.renew(function.params))) as body:
            self.copies = {each: self.locate(each) for each in self.sums.values()}
            body.yields = self.splice(function.body)
            for each, skimmer in self.skimmers.items() if function is self.kernel else ():
                skimmer.settle(self.b, self.copies[each].start, self.copies[each].end)
        return remove_dead_code(replace(function, body=body))

    def splice(self, block: Block) -> Values:
        outer, self.added = self.added, {}
        results = super().splice(block)
        for each, positions in self.added.items():
            runs = [
                (self.b.apply("add", position, first), count)
                for position, offsets in positions.items()
                for first, count in _runs(offsets)
            ]
            copy = self.copies[each]
            self.skimmers[each].tick(self.b, copy.start, copy.end, runs, self.request.group_size)
        self.added = outer
        return results

    def locate(self, each: Sum) -> _Copy:
        b, argument = self.b, each.argument
        length: Value = const(I32, (each.size or 0) // each.element_size)
        if each.layout:
            first, stride = (b.load(each.layout, [const(I32, k)]) for k in (0, MOST_AXES))
            length = b.cast(b.apply("mul", first, stride), I32)
        size = Formula(b, length) * each.element_size
        pitch, (group,) = size + argument.padding, b.intrinsic("group", const(I32, self.request.group_size))
        start = size.like(0) if argument.copies == "one" else pitch * argument.rows * Formula(b, group)
        row = size.like(0)
        if argument.reduction is Reduction.PER_GROUP and each.is_spread:
            row = (Formula(b, b.intrinsic("lane")[0]) & (argument.rows - 1)) * pitch
        return _Copy(named(start.value, "copy_start"), length, (size + _SLACK).value, pitch.value, row.value)

    def node(self, node: Node) -> Values:
        place = self.placements.get(node.args[0]) if node.args and isinstance(node.args[0], Slot) else None
        each = self.sums.get(place.argument) if place else None
        if isinstance(node, Intrinsic) and node.op is FLUSH:
            self.flush()
        elif each and isinstance(node, Store):
            self.add(each, node)
        elif each and isinstance(node, Intrinsic):
            (_, *slots), (position,), values = split(self.values(node.args))
            cells = self.arguments.alias(each.argument)
            self.b.intrinsic(
                node.op.name, cells, *slots, self.b.apply("add", self.copies[each].start, position), *values
            )
        else:
            return super().node(node)
        return ()

    def add(self, each: Sum, node: Store) -> None:
        b, argument, size = self.b, each.argument, each.size if each.size is not None else each.element_size
        address = address_of(node, self.placements[node.slot], self.lengths, self.ranges)
        valid, position, offset = address.build(b, self.__getitem__, self.copies[each].length, size)
        term = b.apply("select", valid, self[node.args[-1]], 0)
        if each in self.privates:
            b.accumulate(self.privates[each], [b.apply("add", position, offset)], term, checked=False)
        elif each in self.adders:
            low = Formula(b, self.copies[each].start) + Formula(b, position) + offset
            b.call(self.adders[each], [low.value, b.apply("add", low.value, self.copies[each].pitch), term])
        else:
            if not self.varying.isdisjoint(node.indices):
                position = b.apply("add", position, self.copies[each].row)
            b.accumulate(
                self.arguments.alias(argument, offset, 2), [self.copies[each].start, position], term, checked=False
            )
            if each in self.skimmers:
                self.added.setdefault(each, {}).setdefault(position, set()).add(offset)

    def flush(self) -> None:
        def deliver(each: Sum, at: Values, total: Value) -> None:
            cells = self.arguments.alias(each.argument, rank=2)
            self.b.accumulate(cells, [self.copies[each].start, *at], total, checked=False)

        if self.schedule.sums_together(self.request.group_size, list(self.privates.values())):
            terms = [group_sums.Terms(slot, partial(deliver, each)) for each, slot in self.privates.items()]
            group_sums.add_up(self.b, self.request, terms)
            return
        for each in self.sums.values():
            if each in self.privates or each.has_products:
                self.hand_in(each)

    def hand_in(self, each: Sum) -> None:
        """Adds the latest terms to those of earlier flushes, so that neither sum has many."""
        b, cells, start = self.b, self.arguments.alias(each.argument, rank=2), self.copies[each].start

        def from_private(at: Values) -> None:
            self.schedule.add_up(b, cells, [start, *at], b.load(self.privates[each], at, checked=False))
            b.store(self.privates[each], at, const(cells.type, 0), checked=False)

        def from_first_row(at: Values) -> None:
            first, second = [start, *at], [b.apply("add", start, self.copies[each].pitch), *at]
            total = b.apply("add", b.load(cells, first, checked=False), b.load(cells, second, checked=False))
            b.store(cells, second, total, checked=False)
            b.store(cells, first, const(cells.type, 0), checked=False)

        b.each((each.size or 0,), from_private if each in self.privates else from_first_row)


def _runs(numbers: set[int]) -> list[tuple[int, int]]:
    """The first and the count of each run of consecutive ones."""
    firsts, lasts = (sorted(x for x in numbers if x + step not in numbers) for step in (-1, 1))
    return [(first, last - first + 1) for first, last in zip(firsts, lasts, strict=True)]

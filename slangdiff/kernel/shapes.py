"""What a kernel gains from knowing the shapes of its tensors.

Sizes and strides become constants. Then most tests of an index can be decided, and the accesses to one texel are seen
to be neighbours, which `packing` joins.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace

from slangdiff.abi.kernels import Request
from slangdiff.abi.signature import MOST_AXES, Export
from slangdiff.ir import effects
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import (
    DYNAMIC,
    TRUE,
    Access,
    Apply,
    Const,
    Function,
    Length,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Value,
    const,
    operands,
)
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import BOOL, F32, I32
from slangdiff.kernel.addresses import address_of, linear
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.globals import BindGlobals
from slangdiff.kernel.ranges import FloatRanges
from slangdiff.kernel.uniformity import varying_anywhere
from slangdiff.opt.dead import remove_dead_code
from slangdiff.opt.folding import FoldingBuilder

_MOST_CHANNELS = 16
_MOST_LOOKUPS = 16  # that do not join, each of which is slow to compile
_MOST_UNROLLED = 800  # nodes


def known_lengths(export: Export, request: Request) -> dict[Slot, int]:
    """Those of the buffers of the tensors whose shapes are known, in elements."""
    layouts, lengths = dict(request.layouts), dict[Slot, int]()
    for tensor in (x for x in export.tensors if x.path in layouts):
        length = layouts[tensor.path][0] * layouts[tensor.path][MOST_AXES]
        buffers = [tensor.values, *[tensor.diff] * (tensor.path in request.with_gradient)]
        lengths |= {slot: length for x in buffers if x for slot in x.slots}
    return lengths


def with_layouts(export: Export, request: Request, kernel: Function) -> Function:
    if not request.layouts:
        return kernel
    given = dict(request.layouts)
    layouts = {x.layout.slots[0]: given[x.path] for x in export.tensors if x.path in given}
    kernel = _Constants(layouts).run(BindGlobals({}).function(kernel))
    return _LookupLoops(varying_anywhere(kernel)).run(kernel) if request.schedule == "lanes" else kernel


class _Constants(DeepRewriter):
    def __init__(self, tables: Mapping[Slot, tuple[int, ...]]) -> None:
        super().__init__()
        self.env |= {x: Slot(x.type, x.name, x.shape, Space.CONSTANT, numbers) for x, numbers in tables.items()}

    def function(self, function: Function) -> Function:
        self.b = FoldingBuilder()
        return super().function(function)

    def node(self, node: Node) -> Values:
        if isinstance(node, Load) and (table := self.slot(node.slot)).space is Space.CONSTANT and len(table.shape) == 1:
            index = self[node.indices[0]]
            if isinstance(index, Const) and 0 <= index.value < table.size:
                return (const(table.type, table.data[int(index.value)]),)
        return super().node(node)


class _LookupLoops(DeepRewriter):
    """Asks to unroll short loops of lookups that differ between the lanes.

    Along the channels of a texel, they then join. Over a few corners or neighbours, they share the work on their
    indices, and wait for memory together.
    """

    def __init__(self, varying: Set[Value]) -> None:
        super().__init__()
        self.varying = varying

    def node(self, node: Node) -> Values:
        if isinstance(node, Loop) and isinstance(count := node.args[0], Const) and count.value <= _MOST_CHANNELS:
            inner = list(node.body.walk())
            is_small = count.value * len(inner) <= _MOST_UNROLLED and not any(isinstance(x, Loop) for x in inner)
            places = {x.indices[0] for x in inner if isinstance(x, Access) and x.slot.shape == (DYNAMIC,)}
            are_few = 0 < count.value * len(places & self.varying) <= _MOST_LOOKUPS
            if is_small and (are_few or any(self.steps_along(x, node.body.params[0]) for x in places)):
                node = replace(node, unroll=True)
        return super().node(node)

    def steps_along(self, index: Value, counter: Value) -> bool:
        _, offset, _ = operands(index, "select") or (TRUE, index, None)
        terms = linear(offset).terms
        return terms.get(counter) == 1 and not self.varying.isdisjoint(terms)


def with_plain_loads(kernel: Function, arguments: Arguments, lengths: Mapping[Slot, int]) -> Function:
    """Decides what comparisons it can, and gives neighbouring loads from a buffer one position and one test."""
    return _Loads(arguments, lengths, effects.of_function(kernel).writes).run(_Comparisons(lengths).run(kernel))


class _Ranged(DeepRewriter):
    def __init__(self, lengths: Mapping[Slot, int]) -> None:
        super().__init__()
        self.lengths = lengths

    def function(self, function: Function) -> Function:
        self.b, self.ranges = FoldingBuilder(), FloatRanges(function.body)
        return remove_dead_code(super().function(function))


class _Comparisons(_Ranged):
    def node(self, node: Node) -> Values:
        if isinstance(node, Length) and node.args[0] in self.lengths:
            return (const(node.results[0].type, self.lengths[self.slot(node.args[0])]),)
        if isinstance(node, Apply) and node.op.name == "lt" and node.args[0].type.is_integer:
            (_, high), (least, _) = map(self.ranges.of, node.args)
            if high < least:
                return (const(BOOL, True),)
        return super().node(node)


class _Loads(_Ranged):
    def __init__(self, arguments: Arguments, lengths: Mapping[Slot, int], written: Set[Slot]) -> None:
        super().__init__(lengths)
        self.arguments = arguments
        self.written = {arguments.placements[x].argument for x in written if x in arguments.placements}

    def node(self, node: Node) -> Values:
        if not isinstance(node, Load) or node.slot not in self.lengths:
            return super().node(node)
        b, place, length = self.b, self.arguments.placements[node.slot], self.lengths[node.slot]
        if place.argument in self.written or not (node.slot.type is place.argument.scalar is F32):
            return super().node(node)
        address = address_of(node, place, self.lengths, self.ranges)
        valid, position, offset = address.build(b, self.__getitem__, const(I32, length), length * place.strides[0])
        value = b.load(self.arguments.alias(place.argument, offset), [position], checked=False)
        return (b.apply("select", valid, value, 0),)

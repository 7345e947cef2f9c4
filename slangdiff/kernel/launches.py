"""Readies a kernel for a GPU, where its groups may be shared out over several launches.

That bounds the time of a launch, which a display's watchdog limits. It also bounds the scratch memory that holds large
private arrays, such as tapes: a driver would reserve those for every thread that the card can hold.
"""

from __future__ import annotations

from dataclasses import replace

from slangdiff.abi.kernels import Argument, Placement
from slangdiff.ir.builder import Formula, Values
from slangdiff.ir.nodes import Access, Block, Function, Intrinsic, Node, Slot, Space, const
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import I32, dense_strides
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.globals import BindGlobals, localise_statics
from slangdiff.kernel.spill import spill_arrays

MOST_PRIVATE_SCALARS = 1024


def in_launches(kernel: Function, arguments: Arguments, threads: int) -> Function:
    """Adds the arguments `scratch`, if any is needed, and `first_group`."""
    kernel, spilled = spill_arrays(kernel, MOST_PRIVATE_SCALARS)
    homes = _homes(spilled, arguments, threads)
    mover = _Mover(homes, arguments, threads)
    kernel = mover.run(BindGlobals({}).function(kernel) if spilled else kernel)
    with mover.b.inside(Block(kernel.params)) as body:
        mover.b.store(mover.first_group, (), arguments.number(Argument("first_group", (), I32)))
    body.nodes += kernel.body.nodes
    return localise_statics(replace(kernel, body=body))


def _homes(slots: list[Slot], arguments: Arguments, threads: int) -> dict[Slot, Slot]:
    """Each has one more axis, for where a thread's cells start. Those of neighbouring threads are neighbours."""
    homes = {}
    for type in dict.fromkeys(slot.type for slot in slots):
        alike, offset = [slot for slot in slots if slot.type is type], 0
        shape = (sum(slot.size for slot in alike), threads)
        argument = Argument("scratch", ("scratch", type.spelling), type, shape, shared=True, written=True)
        arguments.all.append(argument)
        for slot in alike:
            homes[slot] = Slot(type, slot.name, (I32.highest, *slot.shape), Space.BUFFER)
            strides = (1, *(threads * stride for stride in dense_strides(slot.shape)))
            arguments.placements[homes[slot]] = Placement(argument, threads * offset, strides)
            offset += slot.size
    return homes


class _Mover(DeepRewriter):
    def __init__(self, homes: dict[Slot, Slot], arguments: Arguments, threads: int) -> None:
        super().__init__()
        self.homes, self.placements, self.threads = homes, arguments.placements, threads
        self.first_group = Slot(I32, "first_group", (), Space.STATIC)

    def node(self, node: Node) -> Values:
        b = self.b
        if isinstance(node, Intrinsic) and node.op.name == "group":
            return (b.apply("add", b.load(self.first_group), *super().node(node)),)
        if isinstance(node, Access) and (home := self.homes.get(node.slot)):
            group = Formula(b, b.intrinsic("group", const(I32, self.threads))[0])
            scalars, threads = self.placements[home].argument.shape
            start = group * (scalars * threads) + Formula(b, b.intrinsic("lane")[0])
            args = (home, start.value, *self.values(node.args[1:]))
            return b.emit(replace(node, args=args, results=self.renew(node.results)))
        return super().node(node)

"""Hides the counts of large loops from a driver that would unroll them, and then take minutes to build the result."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import UNBOUNDED, Block, Call, Const, Function, Intrinsic, Loop, Node, reachable
from slangdiff.ir.rewriter import DeepRewriter

_SUM_WEIGHT = 40  # a sum over the group is several steps, each with a barrier


def keep_rolled(function: Function, most: int) -> Function:
    """Loops that would unroll to `most` nodes or fewer stay as they are."""
    weights: dict[Function, int] = {}
    hidden: set[Node] = set()

    def weigh_block(block: Block) -> int:
        return sum(map(weigh, block.nodes))

    def weigh(node: Node) -> int:
        weight = 1 + sum(map(weigh_block, node.blocks))
        match node:
            case Call():
                return weights[node.callee]
            case Intrinsic() if node.op.reduces:
                return _SUM_WEIGHT
            case Loop(args=(Const() as count, *_)) if count is not UNBOUNDED:
                if weight * count.value <= most:
                    return weight * max(int(count.value), 0)
                hidden.add(node)
        return weight

    class Hider(DeepRewriter):
        def node(self, node: Node) -> Values:
            if node in hidden:
                node = replace(node, args=(*self.b.intrinsic("hidden", node.args[0]), *node.args[1:]))
            return super().node(node)

    for each in reachable(function):
        weights[each] = weigh_block(each.body)
    return Hider().run(function)

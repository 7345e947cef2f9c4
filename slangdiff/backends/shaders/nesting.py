"""How deeply branches nest once a driver has inlined every call and unrolled what loops it likes."""

from __future__ import annotations

from slangdiff.ir.nodes import TRUE, Block, Call, Const, Function, If, Loop, reachable

_MOST_PASSES, _MOST_NODES = 32, 832  # that Mesa unrolls a loop to


def branch_depth(function: Function) -> int:
    """A loop is a level too. Those around one that is unrolled are then too large, so only one counts as unrolled."""
    depths: dict[Function, tuple[int, int]] = {}  # with no loop unrolled, and with the worst one
    sizes: dict[Function, int] = {}

    def size(block: Block) -> int:
        return sum(sizes[node.callee] if isinstance(node, Call) else 1 for node in block.walk())

    for each in reachable(function):
        depths[each], sizes[each] = (0, 0), size(each.body)
        pending = [(node, 0, 0) for node in each.body.nodes]
        while pending:
            node, rolled, unrolled = pending.pop()
            match node:
                case Call():
                    own = depths[node.callee]
                case Loop():
                    own = 1, _unrolled_levels(node, size(node.body))
                case _:
                    own = (1, 1) if isinstance(node, If) else (0, 0)
            rolled, unrolled = rolled + own[0], max(unrolled + own[0], rolled + own[1])
            depths[each] = max(depths[each][0], rolled), max(depths[each][1], unrolled)
            pending += [(inner, rolled, unrolled) for block in node.blocks for inner in block.nodes]
    return depths[function][1]


def _unrolled_levels(loop: Loop, size: int) -> int:
    """Each pass that may be the last holds the later ones in a branch."""
    count = loop.args[0]
    if isinstance(count, Const) and loop.body.yields[0] is TRUE:
        return 1
    if isinstance(count, Const) and count.value <= _MOST_PASSES:
        return max(int(count.value), 1)
    return max(min(_MOST_NODES // (size + 1), _MOST_PASSES), 1)

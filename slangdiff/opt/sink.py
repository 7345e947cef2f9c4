"""Moves work under the condition on which it matters, so that it is skipped where a derivative was discarded.

Adding `guard(live, x)` to a slot does nothing unless `live` holds, so such additions become a branch. Then whatever
only one arm of a branch uses is computed in that arm. A guard differentiates as the identity, and a branch does not:
this is for functions that will not be differentiated again.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import reduce

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder
from slangdiff.ir.dataflow import use_counts
from slangdiff.ir.nodes import (
    DYNAMIC,
    Apply,
    Block,
    Const,
    Function,
    If,
    Load,
    Loop,
    Node,
    Slot,
    Store,
    Value,
    operands,
)
from slangdiff.opt.dead import remove_dead_code

_WORTH_A_BRANCH = 3  # additions under one condition


def sink_work(function: Function) -> Function:
    function = remove_dead_code(replace(function, body=_branch_on_guards(function.body, _counted(function))))
    return replace(function, body=_Sinker(function).block(function.body))


def _counted(function: Function) -> set[Value]:
    """The counters of loops, and what is worked out from them alone."""
    found: set[Value] = set()
    for node in function.body.walk():
        if isinstance(node, Loop):
            found.add(node.body.params[0])
        elif isinstance(node, Apply) and all(isinstance(x, Const) or x in found for x in node.args):
            found.update(node.results)
    return found


def _with_blocks(node: Node, blocks: tuple[Block, ...]) -> Node:
    return replace(node, blocks=blocks) if blocks else node


def _branch_on_guards(block: Block, counted: set[Value]) -> Block:
    """An addition may wait for later ones, as long as only arithmetic and accesses to other slots come between."""
    nodes: list[Node] = []
    waiting: dict[Value, list[Store]] = {}

    def is_scattered(node: Store) -> bool:
        return not all(isinstance(x, Const) or x in counted for x in node.indices)

    def flush() -> None:
        shared = {live: stores for live, stores in waiting.items() if any(map(is_scattered, stores))}
        # The channels of a texel, or the rows of a matrix, stay together, to be added as one vector.
        if len(shared) > 1 and sum(map(len, shared.values())) >= _WORTH_A_BRANCH:
            b, stores = Builder(), [x for live in shared for x in waiting.pop(live)]
            any_live = reduce(lambda x, y: b.apply("or", x, y), shared)
            nodes.extend(b.finish(()).nodes)
            nodes.append(If((any_live,), (), stores[0].span, blocks=(Block(nodes=[*stores]), Block())))
        for live, stores in waiting.items():
            if len(stores) < _WORTH_A_BRANCH:
                nodes.extend(stores)
                continue
            plain: list[Node] = [replace(x, args=(*x.args[:-1], operands(x.args[-1], "guard")[1])) for x in stores]
            nodes.append(If((live,), (), stores[0].span, blocks=(Block(nodes=plain), Block())))
        waiting.clear()
        pending.clear()

    pending: set[Slot] = set()  # the slots that the waiting additions go to
    for node in block.nodes:
        if isinstance(node, Store) and node.accumulates and (guard := operands(node.args[-1], "guard")):
            waiting.setdefault(guard[0], []).append(node)
            pending.add(node.slot)
            continue
        is_apart = isinstance(node, Load) or (
            isinstance(node, Store) and DYNAMIC not in node.slot.shape and all(DYNAMIC in x.shape for x in pending)
        )
        if not isinstance(node, Apply) and not (is_apart and node.args[0] not in pending):
            flush()
        nodes.append(_with_blocks(node, tuple(_branch_on_guards(x, counted) for x in node.blocks)))
    flush()
    return Block(block.params, nodes, block.yields)


class _Sinker:
    def __init__(self, function: Function) -> None:
        self.uses = use_counts(function.body)
        self.written = effects.write_counts(function.body)

    def can_move(self, node: Node) -> bool:
        if isinstance(node, Load):
            return node.slot not in self.written and not node.slot.space.is_communal
        return isinstance(node, Apply)

    def block(self, block: Block) -> Block:
        owners: dict[Value, tuple[Block, int]] = {}  # the first arm seen to use a value, and how often it does
        sunk: dict[Block, list[Node]] = {}
        kept: list[Node] = []

        def claim(arm: Block, uses: Counter[Value]) -> None:
            for value, count in uses.items():
                owner, before = owners.get(value, (arm, 0))
                owners[value] = (owner, before + count * (owner is arm))

        for node in reversed(block.nodes):
            owner, count = owners.get(node.results[0], (None, 0)) if self.can_move(node) else (None, 0)
            if owner and count == self.uses[node.results[0]]:
                sunk[owner].append(node)
                claim(owner, Counter(node.args))
                continue
            kept.append(node)
            for arm in node.blocks if isinstance(node, If) else ():
                if arm.nodes:  # an empty arm costs nothing, which is worth more than what it could skip
                    sunk[arm] = []
                    claim(arm, use_counts(arm))

        def filled(inner: Block) -> Block:
            return self.block(Block(inner.params, [*reversed(sunk.get(inner, ())), *inner.nodes], inner.yields))

        return Block(
            block.params, [_with_blocks(x, tuple(map(filled, x.blocks))) for x in reversed(kept)], block.yields
        )

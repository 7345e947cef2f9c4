"""Joins neighbouring loops that do not depend on each other, such as those that copy the leaves of one array."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder
from slangdiff.ir.nodes import TRUE, Alloc, Block, Function, Loop, Node
from slangdiff.ir.rewriter import Rewriter

_LONGEST_BODY = 16  # nodes; longer ones gain nothing


def fuse_loops(function: Function) -> Function:
    return replace(function, body=_fused(function.body))


def _fused(block: Block) -> Block:
    nodes: list[Node] = []
    for node in block.nodes:
        previous = nodes[-1] if nodes else None
        if isinstance(node, Alloc) and isinstance(previous, Loop) and previous.span == node.span:
            nodes.insert(-1, node)
        elif isinstance(node, Loop) and isinstance(previous, Loop) and _can_join(previous, node):
            nodes[-1] = _joined(previous, node)
        else:
            nodes.append(node)
    inner = [replace(x, blocks=tuple(map(_fused, x.blocks))) if x.blocks else x for x in nodes]
    return Block(block.params, inner, block.yields)


def _can_join(first: Loop, second: Loop) -> bool:
    if first.args != second.args or first.span != second.span or len(second.body.nodes) > _LONGEST_BODY:
        return False
    is_ordered = any(done.syncs or done.prints for done in map(effects.of, (first, second)))
    if is_ordered or any(x.results or x.reverse or x.body.yields[0] is not TRUE for x in (first, second)):
        return False
    one, other = effects.of(first), effects.of(second)
    return one.writes.isdisjoint(other.slots) and other.writes.isdisjoint(one.slots)


def _joined(first: Loop, second: Loop) -> Loop:
    rewriter, body = Rewriter(Builder()), Block(first.body.params, list(first.body.nodes), (TRUE,))
    rewriter.bind(second.body.params, body.params)
    with rewriter.b.inside(body):
        rewriter.splice(second.body)
    return replace(first, blocks=(body,))

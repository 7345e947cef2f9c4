"""Keeps a driver from rounding one computation in two ways, where that could change a decision.

WGSL has no `precise`: a driver may fuse and reorder arithmetic, and do so differently in a replay. But it cannot see
through a value whose bits are combined with a uniform. So each rounded result on the way to a comparison, a `floor` or
a conversion is hidden like that. So is a sum that a later one partly undoes, as compensated summation does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from slangdiff.ir.builder import Values
from slangdiff.ir.dataflow import merges
from slangdiff.ir.nodes import (
    AdjointSpan,
    Apply,
    Call,
    Const,
    Function,
    Load,
    Node,
    Slot,
    Store,
    Value,
    all_nodes,
    operands,
)
from slangdiff.ir.rewriter import DeepRewriter

_JUMPING = ("floor", "ceil", "trunc", "round", "rem", "half")
_UNROUNDED = ("select", "neg", "abs", "min", "max", "bitcast", *_JUMPING)


def pin_rounding(function: Function) -> Function:
    nodes = list(all_nodes(function))
    applied = [node for node in nodes if isinstance(node, Apply) and node.args[-1].type.is_float]
    pinned = _sources(nodes, [x for node in applied if _decides(node) for x in node.args])
    pinned.update(x for node in applied for x in _undone(node))
    chosen = {node for node in applied if node.results[0] in pinned and node.op.name not in _UNROUNDED}

    class Pinner(DeepRewriter):
        def node(self, node: Node) -> Values:
            results = super().node(node)
            return self.b.intrinsic("hidden", *results) if node in chosen else results

    return Pinner().run(function) if chosen else function


def _decides(node: Apply) -> bool:
    """A reverse sweep's own tests for zero are not: it makes each only once."""
    last = node.args[-1]
    is_zero_test = node.op.name in ("eq", "ne") and isinstance(last, Const) and not last.value
    if is_zero_test and isinstance(node.span, AdjointSpan):
        return False
    return node.op.name in _JUMPING or not node.results[0].type.is_float


def _undone(node: Apply) -> Iterator[Value]:
    """The `x + y` of `(x + y) - y`, whatever the signs and the order."""
    for inner, other in (node.args, node.args[::-1]) if node.op.name in ("add", "sub") else ():
        terms = operands(inner, "add") or operands(inner, "sub")
        if other in terms or (isinstance(other, Const) and any(isinstance(x, Const) for x in terms)):
            yield inner


def _sources(nodes: list[Node], values: list[Value]) -> set[Value]:
    """Those of `values` that are floats, and all the floats that they are computed from."""
    parents: dict[Value, list[Value]] = defaultdict(list)
    for source, target in (pair for node in nodes for pair in _flows(node)):
        parents[target].append(source)
    found: set[Value] = set()
    while values:
        if (value := values.pop()).type.is_float and value not in found:
            found.add(value)
            values += parents[value]
    return found


def _flows(node: Node) -> list[tuple[Value, Value]]:
    match node:
        case Store():
            return [(node.args[-1], node.slot)]
        case Load():
            return [(node.slot, node.results[0])]
        case Call():
            passed = list(zip(node.args, node.callee.params, strict=True))
            written = [(param, arg) for arg, param in passed if isinstance(arg, Slot)]
            return [*passed, *written, *zip(node.callee.results, node.results, strict=True)]
    return merges(node) if node.blocks else [(arg, result) for arg in node.args for result in node.results]

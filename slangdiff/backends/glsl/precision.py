"""A GLSL driver may reorder and fuse arithmetic, and ignore NaN, except on the way into a `precise` variable.

The templates mark every float and bool variable `precise`. That leaves the expressions that are written in place in a
condition, a store, a call or a `return`, so those must get variables too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from slangdiff.ir.dataflow import use_counts
from slangdiff.ir.nodes import Apply, Function, Loop, Node, Value, Var

_UNROUNDED = ("select", "neg", "abs", "join", "swizzle")


def needing_variables(function: Function) -> set[Value]:
    uses = use_counts(function.body)
    delicate: set[Value] = set()  # if written in place, these bring something that a driver could change
    needing: set[Value] = set()
    for node in function.body.walk():
        exposed = _exposed(node)
        needing.update(exposed)
        if not isinstance(node, Apply):
            continue
        inlined = [x for x in node.args if x in delicate and uses[x] == 1 and not x.name]
        if node.op.conditional and node.args[0] in delicate and not _is_plain_test(node.args[0], delicate, uses):
            needing.add(node.args[0])  # Mesa makes `?:` a branch, whose condition `precise` does not reach
        if any(x not in needing and not _is_plain_test(x, delicate, uses) for x in inlined) or _is_delicate(node):
            delicate.add(node.results[0])
    return delicate & needing.union(function.results)


def _is_delicate(node: Apply) -> bool:
    is_computed = node.results[0].type.is_float or node.op.compares
    return is_computed and node.args[-1].type.is_float and node.op.name not in _UNROUNDED


def _exposed(node: Node) -> Sequence[Value]:
    """The operands that do not go on into a `precise` variable."""
    if isinstance(node, Loop):
        return node.body.yields[:1]
    return () if isinstance(node, Apply) and not node.results[0].type.is_integer else node.args


def _is_plain_test(value: Value, delicate: set[Value], uses: Counter[Value]) -> bool:
    """Whether it is like `x != 0.0`, which means the same however it is rewritten."""
    test = value.origin if isinstance(value, Var) else None
    if test is None or test.op.name not in ("eq", "ne") or test.args[0] is test.args[1]:
        return False
    return all(x not in delicate or x.name or uses[x] > 1 for x in test.args)

"""Which values differ between the lanes of a group. The others stay scalars."""

from __future__ import annotations

from collections.abc import Iterable

from slangdiff.ir import effects
from slangdiff.ir.dataflow import spread
from slangdiff.ir.nodes import Call, Function, Intrinsic, Loop, Node, Space, Value, reachable


def varying_values(function: Function, params: Iterable[Value]) -> set[Value]:
    """The variables and local slots that vary, if `params` do. A loop's counter never does."""
    return spread(function.body, params, _varied_by)


def controls(node: Node) -> tuple[Value, ...]:
    """The values that decide which blocks of a region run."""
    return (node.args[0], node.body.yields[0]) if isinstance(node, Loop) else node.args[:1]


def _varied_by(node: Node, varying: set[Value]) -> Iterable[Value]:
    if isinstance(node, Intrinsic) and node.op.varies is not None:
        return node.results if node.op.varies else ()
    if isinstance(node, Intrinsic) and node.op.takes_arrays:
        return effects.of(node).reads
    races = not node.blocks and effects.of(node).races
    if not races and varying.isdisjoint(controls(node) if node.blocks else node.args):
        return ()
    written = [slot for slot in effects.of(node).writes if slot.space is Space.LOCAL]
    return (*(node.body.params[1:] if isinstance(node, Loop) else node.results), *written)


def varying_anywhere(kernel: Function) -> set[Value]:
    """Those of a kernel and of all that it calls, where a parameter varies if it does in any call."""
    found: set[Value] = set()
    for function in reversed(reachable(kernel)):
        found |= varying_values(function, [x for x in function.params if x in found])
        for call in (node for node in function.body.walk() if isinstance(node, Call)):
            found.update(param for param, arg in zip(call.callee.params, call.args, strict=True) if arg in found)
    return found

"""Where an infinite slope can meet a factor that is exactly zero, as in `pow(saturate(n) * k, 0.45)`.

The function is constant there, but the chain rule gives 0 * inf. Testing every factor would be slow, so only those are
tested that lie on a path through a *steep* node: one whose slope can be infinite where the function is finite.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from weakref import WeakKeyDictionary

from slangdiff.ir import effects
from slangdiff.ir.dataflow import merges
from slangdiff.ir.nodes import Apply, Call, Const, Derivative, Function, Node, Slot, Value, Var, operands

_EPSILON = 0.01  # whoever adds a constant this small to a base does it to stay off zero
_NEARBY = 4  # steps of arithmetic between a pole and the op that makes its infinity finite again
_ARITHMETIC = ("add", "sub", "mul", "div", "neg")

_has_steep_node = WeakKeyDictionary[Function, bool]()


class Slopes:
    """Of the active values of one function: `above` may lead to a steep node, and `below` may come from one."""

    def __init__(self, derivative: Derivative, active: set[Value]) -> None:
        nodes = list(derivative.of.body.walk())
        steep = [(source, target) for node in nodes for source, target in _steep_flows(node) if source in active]
        onward: dict[Value, list[Value]] = defaultdict(list)
        back: dict[Value, list[Value]] = defaultdict(list)
        for source, target in (flow for node in nodes for flow in _flows(node)) if steep else ():
            if source in active and target in active:
                onward[source].append(target)
                back[target].append(source)
        from_caller = derivative.mode if derivative.steep else None
        self.above = active if from_caller == "bwd" else _reach([source for source, _ in steep], back)
        self.below = active if from_caller == "fwd" else _reach([target for _, target in steep], onward)


def _reach(starts: Iterable[Value], edges: Mapping[Value, list[Value]]) -> set[Value]:
    found, pending = set(starts), list(starts)
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def _flows(node: Node) -> list[tuple[Value, Value]]:
    if node.blocks:
        return merges(node)
    if isinstance(node, Apply):
        return [(x, node.results[0]) for x in node.args]
    done = effects.of(node)
    return [(x, y) for x in {*node.args, *done.reads} for y in (*node.results, *done.writes)]


def _steep_flows(node: Node) -> list[tuple[Value, Value]]:
    """The operands by which a slope may be infinite, each with its result."""
    if isinstance(node, Call):
        callee = node.callee
        if callee not in _has_steep_node:
            _has_steep_node[callee] = any(map(_steep_flows, callee.body.walk()))
        if _has_steep_node[callee]:
            return _flows(node)
        # A custom derivative can have any slope. One that is given only arrays just moves their gradients.
        return [(x, y) for x, y in _flows(node) if not isinstance(x, Slot)] if callee.rules else []
    if not isinstance(node, Apply):
        return []
    found = [(node.args[k], node.results[0]) for k in node.op.steep if not _is_gentle(node)]
    poles = [pole for k in node.op.tames for pole in _poles(node.args[k], _NEARBY)]
    return found + [(pole.args[k], pole.results[0]) for pole in poles for k in pole.op.poles]


def _is_gentle(node: Apply) -> bool:
    if node.op.name != "pow":
        return False
    base, exponent = node.args
    floors = [x.value for x in operands(base, "max") + operands(base, "clamp")[1:2] if isinstance(x, Const)]
    offsets = [x.value for x in operands(base, "add") if isinstance(x, Const)]
    is_positive = any(x > 0 for x in floors) or any(0 < x <= _EPSILON for x in offsets)
    return is_positive or (isinstance(exponent, Const) and exponent.value >= 1)


def _poles(value: Value, steps: int) -> list[Apply]:
    """The ops with a pole that made `value`, or a term or a factor of it."""
    origin = value.origin if isinstance(value, Var) else None
    if origin is None or not steps:
        return []
    earlier = [x for arg in origin.args for x in _poles(arg, steps - 1)] if origin.op.name in _ARITHMETIC else []
    return [origin, *earlier] if origin.op.poles else earlier

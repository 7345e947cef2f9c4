"""Which values move with the place, and which nodes decide something from them.

Unlike activity, motion passes through `detach` and `no_diff`. It ends at a result that only stands still or jumps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import compress

from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.dataflow import spread
from slangdiff.ir.nodes import TRUE, Apply, Call, Function, Intrinsic, Load, Loop, Node, Slot, Space, Store, Value

Positions = tuple[int, ...]


class Motion:
    def __init__(self) -> None:
        self._moving: dict[tuple[Function, Positions], set[Value]] = {}

    def of(self, function: Function, inputs: Positions) -> set[Value]:
        """The variables and slots of `function` that move, if its parameters at `inputs` do."""
        if (function, inputs) not in self._moving:
            self._moving[function, inputs] = spread(function.body, [function.params[k] for k in inputs], self.moved_by)
        return self._moving[function, inputs]

    def moved_by(self, node: Node, moving: set[Value]) -> Iterable[Value]:
        match node:
            case Apply(op=op) if node.results[0].type.is_float:
                if not moving.isdisjoint(node.args if op.name == "detach" else compress(node.args, op.partials)):
                    return node.results
            case Intrinsic() if not moving.isdisjoint(node.args):
                return [x for x in node.results if x.type.is_float]
            case Load() if node.slot in moving:
                return node.results
            case Store() if node.args[-1] in moving and node.slot.space is Space.LOCAL:
                return [node.slot]
            case Call(callee=callee) if inputs := moving_arguments(node, moving):
                if callee.rules:
                    written = [x for x in node.args if x in effects.of(node).writes]
                    return [*written, *(x for x in node.results if x.type.is_float)]
                inner = self.of(callee, inputs)
                pairs = zip((*node.results, *node.args), (*callee.results, *callee.params), strict=True)
                return [outer for outer, own in pairs if own in inner]
        return ()

    def decisions(self, function: Function, inputs: Positions) -> set[Node]:
        """The nodes of `function` itself at which it may jump. A pole counts only where `atan` or `tanh` bounds it."""
        moving, found = self.of(function, inputs), set[Node]()
        nodes = [x for x in function.body.walk() if isinstance(x, Apply)]
        bounded = {x.args[0] for x in nodes if x.op.name in ("atan", "tanh")}
        for node in nodes:
            op, (result,) = node.op, node.results
            if op.jumps and node.args[-1].type.is_float and not (op.converts and result.type.is_float):
                sources = [node.args[k] for k in op.poles if result in bounded] if op.poles else node.args
                found.update([node] * (not moving.isdisjoint(sources)))
        return found

    def reached(self, function: Function, inputs: Positions) -> list[tuple[Function, Positions]]:
        """`function`, and those that it hands moving values to. A custom derivative hides what is behind it."""
        found = [(function, inputs)]
        for each, positions in found:
            moving = self.of(each, positions)
            for node in each.body.walk():
                if isinstance(node, Store) and node.args[-1] in moving and node.slot not in moving:
                    raise _in_global(node, node.slot)
                if isinstance(node, Call) and not node.callee.rules:
                    inner = node.callee, moving_arguments(node, moving)
                    found += [inner] * (bool(inner[1]) and inner not in found)
        return found

    def jumps(self, function: Function, inputs: Positions) -> Iterator[Node]:
        """The decisions at every depth."""
        for each, positions in self.reached(function, inputs):
            decisions = self.decisions(each, positions)
            yield from (node for node in each.body.walk() if node in decisions)

    def kinks(self, function: Function, inputs: Positions) -> Iterator[Node]:
        """The nodes, at every depth, at which only the slope may jump."""
        for each, positions in self.reached(function, inputs):
            moving = self.of(each, positions)
            yield from (x for x in each.body.walk() if isinstance(x, Apply) and x.op.kinks and x.results[0] in moving)

    def iterates(self, function: Function, inputs: Positions) -> bool:
        reached = self.reached(function, inputs)
        return any(is_iteration(x, self.of(each, positions)) for each, positions in reached for x in each.body.walk())


def is_iteration(node: Node, moving: set[Value]) -> bool:
    """Whether it is a loop that works on a moving value until it chooses to stop, as a marcher does."""
    if not isinstance(node, Loop) or node.body.yields[0] is TRUE:
        return False
    carried = moving.intersection(node.body.params)
    steps = (x for x in node.body.walk() if isinstance(x, Call) or (isinstance(x, Apply) and not x.op.conditional))
    return any(not carried.isdisjoint(x.args) for x in steps)


def moving_arguments(node: Call, moving: set[Value]) -> Positions:
    return tuple(k for k, x in enumerate(node.args) if x in moving)


def _in_global(node: Node, slot: Slot) -> Exception:
    message = f"the edges that depend on `{slot.name}` cannot be followed"
    cause = "it changes with the place that is averaged over, and a function with a custom derivative uses it"
    return refusal(message, node.span, cause, "pass its value as a parameter")

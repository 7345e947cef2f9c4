"""Which values depend on the inputs being differentiated. Nothing is computed or saved for the others."""

from __future__ import annotations

from collections.abc import Iterable

from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.dataflow import spread
from slangdiff.ir.nodes import Apply, Atomic, Call, Function, Intrinsic, Load, Node, Slot, Space, Store, Value


class Activity:
    """Of the globals, only `buffers` are ever active."""

    def __init__(self, buffers: Iterable[Slot]) -> None:
        self.buffers = list(buffers)
        self.cache: dict[tuple[Function, tuple[int, ...]], set[Value]] = {}

    def of(self, function: Function, inputs: tuple[int, ...]) -> set[Value]:
        """The active variables and slots of `function`, if its parameters at `inputs` are."""
        if (function, inputs) not in self.cache:
            seeds = [*self.buffers, *(function.params[k] for k in inputs)]
            self.cache[function, inputs] = spread(function.body, seeds, self.activated_by)
        return self.cache[function, inputs]

    def activated_by(self, node: Node, active: set[Value]) -> Iterable[Value]:
        match node:
            case Apply(op=op) if node.results[0].type.is_float:
                if any(partial and x in active for partial, x in zip(op.partials, node.args, strict=False)):
                    return node.results
            case Load() | Atomic() if node.slot in active:
                return node.results
            case Store() if node.args[-1] in active and node.slot.space is Space.LOCAL:
                return [node.slot]
            case Call() if is_differentiated(node, active):
                return [x for x in self.through(node, active) if not isinstance(x, Slot) or x.space is Space.LOCAL]
            case Intrinsic() if not active.isdisjoint(node.args):
                if node.op.writes or any(x.type.is_float for x in node.results):
                    assert node.span
                    raise refusal(f"`{node.op.name}` has no derivative", node.span, fix="`detach` its arguments")
        return ()

    def through(self, node: Call, active: set[Value]) -> list[Value]:
        """The results of a call, and the slots that it writes, that carry a derivative."""
        callee = node.callee
        if rules := callee.rules:
            results, params = rules.outputs, rules.inputs
        else:
            inner = self.of(callee, active_arguments(node, active))
            results = tuple(k for k, x in enumerate(callee.results) if x in inner)
            params = tuple(k for k, x in enumerate(callee.params) if x in inner)
        written = effects.of_function(callee).writes
        return [*(node.results[k] for k in results), *(node.args[k] for k in params if callee.params[k] in written)]


def active_arguments(node: Call, active: set[Value]) -> tuple[int, ...]:
    return tuple(k for k, x in enumerate(node.args) if x in active and k not in node.frozen)


def is_differentiated(node: Call, active: set[Value]) -> bool:
    """A custom derivative counts even with no active argument, since it may read or write gradients in a buffer."""
    done = effects.of(node)
    uses_buffers = any(slot.space is Space.BUFFER and slot in active for slot in done.reads | done.writes)
    return not node.no_diff and (done.has_rules or uses_buffers or bool(active_arguments(node, active)))

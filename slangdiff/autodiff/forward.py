"""Forward mode: each node is copied, and followed by the tangents of its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from slangdiff.autodiff.activity import is_differentiated
from slangdiff.autodiff.gates import Signal
from slangdiff.autodiff.transcriber import Transcriber, is_pure
from slangdiff.ir.builder import Builder, Values, named
from slangdiff.ir.nodes import (
    Alloc,
    Apply,
    Atomic,
    Block,
    Call,
    Derivative,
    Function,
    If,
    Load,
    Loop,
    Node,
    Slot,
    Store,
    Value,
    derived_name,
    fresh,
)
from slangdiff.ir.rewriter import Rewriter

if TYPE_CHECKING:
    from slangdiff.autodiff.derivatives import Differentiator


class Forward(Transcriber, Rewriter):
    def __init__(self, differentiator: Differentiator, derivative: Derivative, builder: Builder) -> None:
        Transcriber.__init__(self, differentiator, derivative, builder)
        Rewriter.__init__(self, builder)

    def transcribe(self) -> Function:
        function = self.derivative.of
        inputs = [function.params[k] for k in self.derivative.inputs]
        tangents = _tangents_like(inputs)
        with self.b.inside(Block((*self.renew(function.params), *tangents))) as body:
            self.receive(inputs, tangents)
            self.add_shadows([x for x in function.params if x not in self.shadows])
            results = self.splice(function.body)
            body.yields = (*results, *(self.settled(function.results[k]) for k in self.derivative.outputs))
        return self.finish(body)

    def receive(self, values: Sequence[Value], tangents: Sequence[Value]) -> None:
        for value, tangent in zip(values, tangents, strict=True):
            if isinstance(tangent, Slot):
                self.shadows[value] = tangent
            else:
                self.signals[value] = self.algebra.watch(named(tangent, derived_name(value)))

    def node(self, node: Node) -> Values:
        match node:
            case If() | Loop():
                return self.region(node)
            case Call() if is_differentiated(node, self.active):
                return self.call(node)
        results = super().node(node)
        match node:
            case Apply() if node.results[0] in self.active:
                self.apply(node, named(results[0], node.results[0].name))
            case Alloc():
                self.add_shadows(node.results)
            case Load() if node.slot in self.active:
                tangent = self.b.load(self.shadows[node.slot], self.values(node.indices), node.checked)
                self.receive(node.results, [tangent])
            case Store() | Atomic() if node.slot in self.active:
                args = (self.shadows[node.slot], *self.values(node.indices), self.settled(node.args[-1]))
                self.receive(node.results, self.b.emit(replace(node, args=args, results=_tangents_like(node.results))))
            case Call():
                self.clear_written(node)
        return results

    def apply(self, node: Apply, result: Value) -> None:
        (old,), args = node.results, self.values(node.args)
        sources = [(partial, self.signals.get(x)) for partial, x in zip(node.op.partials, node.args, strict=True)]
        if node.op.name == "select" and all(signal for _, signal in sources[1:]):
            tangent = self.algebra.watch(self.b.apply("select", args[0], *map(self.settled, node.args[1:])))
        else:
            terms: list[Signal] = [
                self.chain(signal, node, k, (result, *args))
                for k, (partial, signal) in enumerate(sources)
                if partial and signal
            ]
            tangent = reduce(self.algebra.add, terms)
        named(tangent.value, derived_name(old))
        self.signals[old] = tangent

    def region(self, node: If | Loop) -> Values:
        """The region also merges a tangent for each active value that it merges."""
        lead = int(isinstance(node, Loop))  # the count, the counter and the stay flag come before the carried values
        merged = [k for k, result in enumerate(node.results) if result in self.active]
        args = self.values(node.args) + tuple(self.settled(node.args[k + 1]) for k in merged if lead)
        blocks = []
        for block in node.blocks:
            carried = [block.params[k + 1] for k in merged if lead]
            tangents = _tangents_like(carried)
            with self.b.inside(Block((*self.renew(block.params), *tangents))) as new:
                self.receive(carried, tangents)
                new.yields = (*self.splice(block), *(self.settled(block.yields[k + lead]) for k in merged))
            blocks.append(new)
        active = [node.results[k] for k in merged]
        results, tangents = self.renew(node.results), _tangents_like(active)
        self.b.emit(replace(node, args=args, results=results + tangents, blocks=tuple(blocks)))
        self.receive(active, tangents)
        return results

    def call(self, node: Call) -> Values:
        callee, shape = self.derivative_of(node, [k for k, x in enumerate(node.results) if x in self.active])
        inputs = [node.args[k] for k in shape.inputs]
        tangents = [self.tangent_argument(node, k) for k in shape.inputs]
        results = self.b.call(callee, (*self.values(node.args), *tangents))
        primal, derived = results[: len(node.results)], results[len(node.results) :]
        if callee in self.refusals:
            primal = self.b.call(node.callee, self.values(node.args), no_diff=True)
        if node.callee.rules and is_pure(callee) and not any(isinstance(x, Slot) for x in inputs):
            # Given only zeros, a custom derivative must not make a NaN of them.
            live = self.algebra.live(self.algebra.either(self.signals[x].gate for x in inputs if x in self.signals))
            derived = tuple(self.algebra.without_nan(live, x) for x in derived)
        self.clear_written(node, sparing=inputs)
        self.receive([node.results[k] for k in shape.outputs], derived)
        return primal

    def tangent_argument(self, node: Call, position: int) -> Value:
        arg = node.args[position]
        if not isinstance(arg, Slot):
            return self.settled(arg)
        if arg in self.active and position not in node.frozen:
            return self.shadows[arg]
        return self.b.alloc(arg.type, arg.shape, derived_name(arg))


def _tangents_like(values: Sequence[Value]) -> Values:
    return tuple(fresh(x, derived_name(x)) for x in values)

"""Reverse mode: a block is swept forward, then its nodes are visited last to first to pass adjoints to their operands.

A branch, a loop or a call is reversed by doing the same to a replay of it: see `sweep` and `loops`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from slangdiff.autodiff.activity import is_differentiated
from slangdiff.autodiff.gates import Signal
from slangdiff.autodiff.loops import TapedLoop
from slangdiff.autodiff.plan import TapePlan
from slangdiff.autodiff.regions import Region, Tail
from slangdiff.autodiff.sweep import Sweep
from slangdiff.autodiff.transcriber import Transcriber, is_pure
from slangdiff.autodiff.views import Reversible
from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.builder import Values, named
from slangdiff.ir.nodes import (
    AdjointSpan,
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
    Space,
    Store,
    Value,
    Var,
    const,
    derived_name,
)
from slangdiff.opt.dead import without_prints

if TYPE_CHECKING:
    from slangdiff.autodiff.derivatives import Differentiator


def transcribe_backward(differentiator: Differentiator, derivative: Derivative) -> Function:
    _refuse_messages_between_threads(derivative)
    if not derivative.with_results:  # the function is only replayed
        derivative = replace(derivative, of=without_prints(derivative.of))
    plan = TapePlan(differentiator, derivative.of)
    reversible = Reversible(
        differentiator.new_builder(),
        lambda call: effects.of(call).syncs or effects.of(call).prints or bool(effects.of(call).slots & plan.changing),
    )
    derivative = replace(derivative, of=reversible.function(derivative.of))
    while True:
        attempt = _Reverse(differentiator, derivative, plan)
        function = attempt.transcribe()
        if not plan.refine(attempt.sweep.survey, function):
            return function


def _refuse_messages_between_threads(derivative: Derivative) -> None:
    """Past a barrier or a wave operation, a thread may read what another wrote, which reverse mode cannot follow."""
    done = effects.of_function(derivative.of)
    passed = [buffer for buffer, _ in derivative.buffers if buffer in done.reads & done.writes]
    if done.syncs and passed:
        span = next(node.span for node in derivative.of.body.walk() if not node.blocks and effects.of(node).syncs)
        cause = f"threads may pass values to each other through `{passed[0].name}`, which carries a derivative"
        fix = "give the function that waits a [BackwardDerivative], or split the kernel there"
        what = "a wave operation" if effects.WAVE in done.writes else "a barrier"
        raise refusal(f"{what} cannot be differentiated in reverse here", span, cause, fix)


def _stored_only(node: Node) -> frozenset[Slot]:
    """The local slots that `node` writes, but not through a call, which could not leave the write out."""
    slots = frozenset(slot for slot in effects.of(node).writes if slot.space is Space.LOCAL)
    calls = (x for x in Block(nodes=[node]).walk() if isinstance(x, Call)) if slots else ()
    return slots.difference(*(effects.of(call).writes for call in calls))


class _Reverse(Transcriber):
    def __init__(self, differentiator: Differentiator, derivative: Derivative, plan: TapePlan) -> None:
        super().__init__(differentiator, derivative, differentiator.new_builder())
        self.plan = plan
        self.sweep = Sweep(self.b, plan)

    def transcribe(self) -> Function:
        function, b, sweep = self.derivative.of, self.b, self.sweep
        inputs = [function.params[k] for k in self.derivative.inputs]
        given = [Slot(x.type, derived_name(x), x.shape) for x in inputs if isinstance(x, Slot)]
        self.shadows.update(zip([x for x in inputs if isinstance(x, Slot)], given, strict=True))
        outputs = [function.results[k] for k in self.derivative.outputs]
        cotangents = [Var(x.type, derived_name(x) or "d_result") for x in outputs]
        with b.inside(Block((*sweep.renew(function.params), *given, *cotangents))) as body:
            b.span = None
            self.add_shadows([x for x in function.params if x not in self.shadows])
            sweep.open_journal(function.body)
            regions = self.sweep_forward(function.body, self.derivative.with_results)
            results = sweep.values(function.results) * self.derivative.with_results
            b.span = None
            final = {x: sweep.new_tape(x, ()) for x in self.plan.restored}
            for static, copy in final.items():
                b.copy(copy, static)
            self.receive(outputs, self.spoiled(cotangents))
            self.sweep_backward(function.body, regions)
            b.span = None
            for static, copy in final.items():
                b.copy(static, copy)
            for shadow in given if sweep.overflowed else ():
                self.spoil(shadow)
            body.yields = results + self.spoiled(self.settled(x) for x in inputs if not isinstance(x, Slot))
        return self.finish(body, optional=sweep.copies)

    def spoiled(self, values: Iterable[Value]) -> Values:
        """NaN in place of each value if the journal overflowed, for code that has no host to tell."""
        if self.sweep.overflowed is None:
            return tuple(values)
        failed = self.b.load(self.sweep.overflowed)
        return tuple(self.b.apply("select", failed, math.nan, x) for x in values)

    def spoil(self, shadow: Slot) -> None:
        (poison,) = self.spoiled([const(shadow.type, 0.0)])
        self.b.each(shadow.shape, lambda k: self.b.accumulate(shadow, k, poison))

    def contribute(self, value: Value, signal: Signal | None) -> None:
        if signal and value in self.active:
            self.signals[value] = self.algebra.add(self.signals.get(value), signal)

    def receive(self, values: Iterable[Value], adjoints: Iterable[Value]) -> None:
        for value, adjoint in zip(values, adjoints, strict=True):
            if value in self.active:
                self.contribute(value, self.algebra.watch(named(adjoint, derived_name(value))))

    def take(self, value: Value) -> Value:
        """The adjoint of a value that has had all its contributions."""
        adjoint = self.settled(value)
        self.signals.pop(value, None)
        return adjoint

    def is_reversed(self, node: Node) -> bool:
        done = effects.of(node)
        return done.has_rules or any(x in self.active for x in (*node.results, *done.writes))

    def sweep_forward(self, block: Block, gives_results: bool = False) -> dict[Node, Region]:
        """Writes that nothing in the block goes on to read are left out, so that they force no snapshot."""
        regions: dict[Node, Region] = {}
        changing: set[Slot] = set()
        read: set[Slot] = set()
        unread: dict[Node, frozenset[Slot]] = {}
        for node in reversed(block.nodes):
            done = effects.of(node)
            read.update(done.reads, self.sweep.reads(node).deep if done.has_rules else ())
            unread[node] = _stored_only(node) - read
            changing |= done.writes - unread[node]
            is_region = node.blocks or (isinstance(node, Call) and not node.no_diff)
            if is_region and self.is_reversed(node):
                regions[node] = self.region(node, changing, is_last=node is block.nodes[-1] and not gives_results)
        for node in block.nodes:
            with self.sweep.muting(unread[node]):
                if node in regions:
                    regions[node].forward()
                else:
                    self.sweep.visit(node)
        return regions

    def region(self, node: Node, changing: set[Slot], is_last: bool) -> Region:
        if isinstance(node, Loop):
            return TapedLoop(self.sweep, node, changing)
        done = effects.of(node)
        is_idle = not (done.writes or done.syncs or done.traps or done.prints or done.reads & self.plan.changing)
        return (Tail if is_last and is_idle and isinstance(node, If) else Region)(self.sweep, node, changing)

    def sweep_backward(self, block: Block, regions: dict[Node, Region]) -> None:
        self.add_shadows([node.slot for node in block.nodes if isinstance(node, Alloc)])
        for node in reversed(block.nodes):
            self.b.span = AdjointSpan.of(node.span)
            region = regions.get(node)
            match node:
                case Apply() if node.results[0] in self.signals:
                    self.apply(node)
                case Load() if node.results[0] in self.signals:
                    indices = self.sweep.values(node.indices)
                    self.b.accumulate(self.shadows[node.slot], indices, self.take(node.results[0]), node.checked)
                case Store() if node.slot in self.active:
                    self.store(node)
                case If() if region and self.is_needed(node):
                    self.branch(node, region)
                case Loop() if isinstance(region, TapedLoop) and self.is_needed(node):
                    self.loop(node, region)
                case Call() if region and self.is_needed(node) and is_differentiated(node, self.active):
                    self.call(node, region)
                case Call():
                    self.clear_written(node)

    def is_needed(self, node: Node) -> bool:
        done = effects.of(node)
        return done.has_rules or any(x in self.signals for x in node.results) or not self.active.isdisjoint(done.writes)

    def apply(self, node: Apply) -> None:
        (result,) = node.results
        signal = self.signals.pop(result)
        named(signal.value, derived_name(result))
        values = self.sweep.values((result, *node.args))
        parts: dict[Value, Signal] = {}  # so that `x * x` makes one contribution
        for k, (arg, partial) in enumerate(zip(node.args, node.op.partials, strict=True)):
            if partial and arg in self.active:
                parts[arg] = self.algebra.add(parts.get(arg), self.chain(signal, node, k, values))
        for arg, part in parts.items():
            self.contribute(arg, part)

    def store(self, node: Store) -> None:
        shadow, indices = self.shadows[node.slot], self.sweep.values(node.indices)
        zero = const(shadow.type, 0.0)
        clears = not node.accumulates and not (
            node.once and node.slot not in effects.of_function(self.derivative.of).reads
        )
        if clears and shadow.space.is_communal:  # of the threads that write one element, just one takes its adjoint
            taken = Atomic((shadow, *indices, zero), (Var(shadow.type),), self.b.span, node.checked, "exchange")
            self.receive(node.args[-1:], self.b.emit(taken))
            return
        self.receive(node.args[-1:], [self.b.load(shadow, indices, node.checked)])
        if clears:
            self.b.store(shadow, indices, zero, node.checked)

    def reverse_block(self, block: Block, region: Region, seeds: Iterable[tuple[Value, Signal | None]]) -> None:
        """Replay and reverse a block. Afterwards `signals` holds just what it passes to values from outside it."""
        self.signals = {}
        regions = self.sweep_forward(block)
        region.note_replay()
        for value, signal in seeds:
            self.contribute(value, signal)
        self.sweep_backward(block, regions)

    def branch(self, node: If, region: Region) -> None:
        outer = self.signals
        seeds = [outer.pop(result, None) for result in node.results]
        region.rewind()
        arms: list[tuple[Block, dict[Value, Value]]] = []
        for block in node.blocks:
            with self.b.inside(Block()) as arm, region.replay():
                self.reverse_block(block, region, zip(block.yields, seeds, strict=True))
                arms.append((arm, {value: self.settled(value) for value in self.signals}))
        reached = list(arms[0][1] | arms[1][1])
        for arm, adjoints in arms:
            arm.yields = tuple(adjoints.get(value, const(value.type, 0.0)) for value in reached)
        self.signals = outer
        self.receive(reached, self.b.branch(self.sweep[node.args[0]], arms[0][0], arms[1][0]))

    def loop(self, node: Loop, region: TapedLoop) -> None:
        outer, body = self.signals, node.body
        active = [k for k, result in enumerate(node.results) if result in self.active]
        carried = [body.params[k + 1] for k in active]
        reached: list[Value] = []

        def reverse_pass(incoming: Values) -> tuple[Values, dict[Value, Value]]:
            seeds = [(body.yields[k + 1], self.algebra.watch(x)) for k, x in zip(active, incoming, strict=True)]
            self.reverse_block(body, region, seeds)
            outgoing = tuple(map(self.take, carried))
            reached.extend(self.signals)
            return outgoing, {x: self.algebra.settle(signal, x.type) for x, signal in self.signals.items()}

        final = tuple(self.take(node.results[k]) for k in active)
        adjoints = region.backward(final, [derived_name(x) for x in carried], reverse_pass)
        self.signals = outer
        self.receive([*(node.args[k + 1] for k in active), *reached], adjoints)

    def call(self, node: Call, region: Region) -> None:
        callee, shape = self.derivative_of(node, [k for k, x in enumerate(node.results) if x in self.signals])
        seeds = [self.signals.get(node.results[k]) for k in shape.outputs]
        slots = {k: x for k in shape.inputs if isinstance(x := node.args[k], Slot)}
        live = None
        if node.callee.rules and seeds and is_pure(callee) and effects.of(node).writes.isdisjoint(slots.values()):
            # A pure custom derivative that is given only zeros contributes zero, whatever it makes of them.
            if not any(seeds):
                self.clear_written(node)
                return
            live = self.algebra.live(self.algebra.either(seed.gate for seed in seeds if seed))
        elif callee in self.refusals and not any(seeds):
            return
        wanted = {k: x for k, x in slots.items() if x in self.active and k not in node.frozen}
        shadows = {
            k: self.shadows[x] if k in wanted and live is None else self.b.alloc(x.type, x.shape, derived_name(x))
            for k, x in slots.items()
        }
        region.rewind()
        cotangents = [self.take(node.results[k]) for k in shape.outputs]
        gradients = self.b.call(callee, (*self.sweep.values(node.args), *shadows.values(), *cotangents))
        if live:
            gradients = tuple(self.guarded(live, x) for x in gradients)
            for k, slot in wanted.items():
                self.add_guarded(self.shadows[slot], shadows[k], live)
        self.clear_written(node, sparing=list(slots.values()))
        self.receive([node.args[k] for k in shape.inputs if k not in slots], gradients)

    def guarded(self, live: Value, gradient: Value) -> Value:
        return self.b.apply("guard", live, self.algebra.without_nan(live, gradient))

    def add_guarded(self, total: Slot, part: Slot, live: Value) -> None:
        b = self.b
        b.each(total.shape, lambda k: b.accumulate(total, k, self.guarded(live, b.load(part, k))))

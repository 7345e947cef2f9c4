"""What the two transcribers share: signals, shadow slots, and finding the derivative of a call."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from slangdiff.autodiff.activity import active_arguments
from slangdiff.autodiff.gates import Signal, Signals
from slangdiff.autodiff.steep import Slopes
from slangdiff.diagnostics import refusal
from slangdiff.errors import CompileError
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Formula, named
from slangdiff.ir.nodes import Apply, Block, Call, Derivative, Function, Node, Slot, Space, Value, declare, derived_name
from slangdiff.opt.dead import remove_dead_code

if TYPE_CHECKING:
    from slangdiff.autodiff.derivatives import Differentiator


class Transcriber:
    def __init__(self, differentiator: Differentiator, derivative: Derivative, builder: Builder) -> None:
        self.differentiator = differentiator
        self.derivative = derivative
        self.b = builder
        self.active = differentiator.active(derivative)
        self.slopes = Slopes(derivative, self.active)
        self.algebra = Signals(builder)
        self.signals: dict[Value, Signal] = {}  # the tangent or adjoint of each primal variable that has one
        self.shadows: dict[Value, Slot] = dict(derivative.buffers)  # and of each active slot
        self.refusals: dict[Function, CompileError] = {}  # stand-ins for derivatives that do not exist

    def settled(self, value: Value) -> Value:
        return named(self.algebra.settle(self.signals.get(value), value.type), derived_name(value))

    def chain(self, signal: Signal, node: Apply, position: int, values: Sequence[Value]) -> Signal:
        """Takes `signal` between the result of `node` and an operand. `values` are the result and the operands."""
        op, operand, (result,) = node.op, node.args[position], node.results
        partial, matters = op.partials[position], op.matters[position] if position < len(op.matters) else None
        assert partial is not None
        is_forward = self.derivative.mode == "fwd"
        product = self.algebra.chain(signal, partial, values, (result if is_forward else operand).type)
        sides = operand in self.slopes.below, result in self.slopes.above
        behind, ahead = sides if is_forward else sides[::-1]
        if not matters or not (behind or ahead):
            return product
        condition = matters(*(Formula(self.b, x) for x in values[1:])).value
        return self.algebra.narrowed(product, condition) if ahead else self.algebra.zeroed(product, condition)

    def add_shadows(self, values: Sequence[Value]) -> None:
        for value in values:
            if isinstance(value, Slot) and value in self.active:
                self.shadows[value] = self.b.alloc(value.type, value.shape, derived_name(value))

    def clear_written(self, node: Call, sparing: Collection[Value] = ()) -> None:
        """What a call writes without a derivative has a zero one."""
        if node.no_diff and (lost := [x for x, _ in self.derivative.buffers if x in effects.of(node).writes]):
            message = f"`{node.callee.name}` is not differentiated here, but it writes to `{lost[0].name}`"
            cause = "that tensor carries a derivative, which would be left as it was before the call"
            raise refusal(message, node.span, cause, f"mark `{node.callee.name}` [Differentiable]")
        for arg in node.args:
            if arg in self.active and arg in effects.of(node).writes and arg not in sparing:
                self.b.clear(self.shadows[arg])

    def derivative_of(self, node: Call, outputs: Sequence[int]) -> tuple[Function, Derivative]:
        """The function to call, and its conventions. A custom one may have more inputs and outputs than we need."""
        callee, mode = node.callee, self.derivative.mode
        if callee.rules is None:
            inputs, done = active_arguments(node, self.active), effects.of(node)
            given = (*node.args, *done.reads) if mode == "fwd" else (*node.results, *done.writes)
            steep = not (self.slopes.below if mode == "fwd" else self.slopes.above).isdisjoint(given)
            wanted = Derivative(callee, mode, inputs, tuple(outputs), self.derivative.buffers, steep=steep)
            return self.differentiator.transcribe(wanted), wanted
        custom = Derivative(callee, mode, callee.rules.inputs, callee.rules.outputs)
        try:
            return self.differentiator.rule(callee, mode), custom
        except CompileError as failure:
            # Of a custom derivative that does not compile, we cannot tell what it would have written.
            if mode not in callee.rules.lacking or any(x in self.active for x in effects.of(node).writes):
                raise
            stand_in = declare(custom)
            self.refusals[stand_in] = failure
            return stand_in, custom

    def finish(self, body: Block, optional: Collection[Node] = ()) -> Function:
        """The derivative without its dead code. A missing custom derivative is an error only if it is still needed."""
        function = self.derivative.of
        made = Function(f"{function.name}_{self.derivative.mode}", body, function.span)
        made = remove_dead_code(made, optional=optional)
        for node in made.body.walk() if self.refusals else ():
            if isinstance(node, Call) and node.callee in self.refusals:
                raise self.refusals[node.callee]
        return made


def is_pure(function: Function) -> bool:
    """Whether it depends on its arguments and on constants alone, and writes no global."""
    touched = effects.of_function(function).slots
    return not any(slot.space is Space.STATIC or slot.space.is_communal for slot in touched)

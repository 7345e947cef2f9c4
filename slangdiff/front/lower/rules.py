"""Custom derivatives and primal substitutes, adapted from the user's signatures to those that autodiff calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from slangdiff.diagnostics import Note, refusal
from slangdiff.errors import CompileError
from slangdiff.front.lower import pairs, ports
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.derivatives import Activity, backward_order, formals_of, invoke, paired
from slangdiff.front.lower.leaves import HELD, Leaves, View, data, facts, views
from slangdiff.front.lower.ports import Port, Routine
from slangdiff.front.sema.model.symbols import Formal, FunctionRef
from slangdiff.front.syntax import traits
from slangdiff.ir import effects
from slangdiff.ir import nodes as ir
from slangdiff.levels import MODES, Level, Mode
from slangdiff.recursion import deep_recursion

if TYPE_CHECKING:
    from slangdiff.front.lower.lowering import Lowering

Rule = Callable[[], ir.Function]


class Adapters:
    """The rules of one routine. Each is built when it is first asked for."""

    def __init__(self, lowering: Lowering, ref: FunctionRef, routine: Routine) -> None:
        self.lowering = lowering
        self.program = lowering.program
        self.ref = ref
        self.routine = routine
        self.formals = formals_of(self.program.signature(ref))
        self.activity = Activity.of(Context(lowering, ref.function.span), routine, self.formals)

    def rules(self) -> ir.Rules:
        substitute = self.program.primal_substitute(self.ref)
        taken = [(port, kind) for port in self.routine.ports for _, kind in port.taken]
        lacking = [mode for mode in MODES if not self.program.custom_derivative(self.ref, mode)]
        return ir.Rules(
            self.activity.inputs,
            self.activity.outputs,
            self._rule("fwd", substitute is not None),
            self._rule("bwd", substitute is not None),
            self._lazy(self._substitute, substitute, self.routine.ports) if substitute else None,
            tuple(k for k, (port, kind) in enumerate(taken) if kind.axes and port.direction != "in"),
            frozenset() if self._writes_derivatives() else frozenset(lacking),
        )

    def _writes_derivatives(self) -> bool:
        """Whether it stores to a tensor that has them, so that its derivative is needed whatever it returns."""
        return not effects.of_nodes(self.routine.function.body.nodes).writes.isdisjoint(self.lowering.globals.paired)

    def _rule(self, mode: Mode, has_substitute: bool) -> Rule | None:
        custom = self.program.custom_derivative(self.ref, mode)
        if custom and mode == "fwd":
            return self._lazy(self._forward, custom, self.activity.forward_ports())
        if custom:
            return self._lazy(self._backward, custom, self.activity.backward_ports())
        if has_substitute or self.lowering.uses_body(self.ref, mode):
            return None
        return partial(self._refuse_mode, mode)

    def _refuse_mode(self, mode: Mode) -> ir.Function:
        if lost := self.program.refusal(self.ref):
            raise CompileError(lost)
        name, word, other = self.ref.function.name, MODES[mode], MODES["bwd" if mode == "fwd" else "fwd"]
        raise refusal(
            f"`{name}` has no {word} derivative",
            self.ref.function.span,
            cause=f"it can only be differentiated {other}, but a {word} derivative reaches it",
            fix=f"mark `{name}` [Differentiable], or give it a [{traits.ROLES[mode]}]",
        )

    def _refuse_nesting(self, custom: FunctionRef) -> ir.Function:
        name = custom.function.name
        raise refusal(
            f"`{name}` is not differentiable, but a higher derivative of `{self.ref.function.name}` needs it to be",
            custom.function.span,
            cause="derivatives of a custom derivative are taken from its own code",
            fix=f"mark `{name}` [Differentiable], or give it a custom derivative of its own",
            notes=[Note("it stands in for this function", self.ref.function.span)],
        )

    def _lazy(
        self,
        adapt: Callable[[Context, FunctionRef, list[Leaves]], list[Leaves]],
        custom: FunctionRef,
        own: Sequence[Port],
    ) -> Rule:
        @cache
        def rule() -> ir.Function:
            cx = Context(self.lowering, custom.function.span)
            received = [ports.receive(port) for port in own]
            cx.builder.block.params = tuple(ports.flatten(own, received))
            with deep_recursion():
                outputs = adapt(cx, custom, received)
                for port, target, value in zip(own, received, outputs, strict=True):
                    if port.direction != "in" and not port.scratch:
                        self._deliver(cx, custom, port, target, value)
            function = ir.Function(custom.function.name, cx.builder.finish(ports.results(own, outputs)), cx.span)
            if self.program.level(custom) is Level.NONE and adapt != self._substitute:
                refuse = partial(self._refuse_nesting, custom)
                function.rules = ir.Rules(*_floats(function), refuse, refuse, lacking=frozenset(MODES))
            self.routine.uses.derivatives.append(cx.uses)
            return function

        self.routine.uses.rules.append(rule)
        if adapt == self._substitute:
            self.routine.uses.substitute = rule
        return rule

    def _deliver(self, cx: Context, custom: FunctionRef, port: Port, target: Leaves, value: Leaves) -> None:
        if not facts(value).items() <= facts(port.shape).items():
            feature = f"`{custom.function.name}` giving other types or buffers than `{self.ref.function.name}` does"
            raise cx.unsupported(feature)
        sources = data(value)
        for path, view in target.items():
            if isinstance(view, View):
                cx.copy(view, sources.get(path, ir.const(view.type, 0)))

    def _written(self, values: Sequence[Leaves], own: Sequence[Port]) -> set[ir.Slot]:
        return {view.slot for port, x in zip(own, values, strict=True) if port.direction != "in" for view in views(x)}

    def _substitute(self, cx: Context, custom: FunctionRef, received: list[Leaves]) -> list[Leaves]:
        return invoke(cx, custom, (), received[1:], self._written(received, self.routine.ports))

    def _forward(self, cx: Context, custom: FunctionRef, received: list[Leaves]) -> list[Leaves]:
        count = len(self.formals)
        rows = list(zip(self.formals, received, received[count:], strict=False))
        arguments = [{} if formal.direction == "out" else paired(cx, formal, x, rates) for formal, x, rates in rows]
        outputs = invoke(cx, custom, (), arguments[1:], self._written(received, self.activity.forward_ports()))
        halves = [self._unpaired(cx, formal, output) for formal, output in zip(self.formals, outputs, strict=True)]
        return [*(value for value, _ in halves), *(rates for _, rates in halves)]

    def _unpaired(self, cx: Context, formal: Formal, pair: Leaves) -> tuple[Leaves, Leaves]:
        if not formal.differentiability or not pair:
            return pair, {}
        value, differential = pairs.split(pair)
        return value, pairs.rates_of(cx, formal.type, value, differential)

    def _backward(self, cx: Context, custom: FunctionRef, received: list[Leaves]) -> list[Leaves]:
        count, order = len(self.formals), backward_order(self.formals)
        shadows, cotangents = received[count : 2 * count], received[2 * count : 3 * count]
        arguments = [self._cotangent(cx, k, received[k], shadows[k] | cotangents[k]) for k in order]
        outputs = invoke(cx, custom, (), arguments, set(cx.loose))
        gradients: list[Leaves] = [{} for _ in self.formals]
        for k, output in zip(order, outputs[1:], strict=True):
            formal = self.formals[k]
            if formal.direction != "out" and formal.differentiability == "value":
                gradients[k] = pairs.rates_of(cx, formal.type, received[k], pairs.split(output)[1])
        for formal, shadow, gradient in zip(self.formals, shadows, gradients, strict=True):
            if formal.direction == "in":
                _accumulate(cx, shadow, gradient)
        rows = zip(self.formals, shadows, gradients, strict=True)
        final = [shadow if formal.direction == "in" else gradient for formal, shadow, gradient in rows]
        nothing: list[Leaves] = [{}] * count
        scalars: list[Leaves] = [{path: x for path, x in each.items() if isinstance(x, ir.Value)} for each in gradients]
        return [*nothing, *final, *nothing, *scalars]

    def _cotangent(self, cx: Context, k: int, value: Leaves, rates: Leaves) -> Leaves:
        """The argument of a custom backward derivative for port `k`."""
        formal = self.formals[k]
        if formal.direction != "out":
            return paired(cx, formal, value, rates if formal.direction == "inout" else {})
        shape = self.routine.ports[k].shape
        if any(HELD in path for path in shape):
            raise cx.unsupported(
                "a custom backward derivative of a function that gives a differentiable interface value"
            )
        # The primal result is not at hand. An `Optional` is taken to be there, so that its cotangent is not ignored.
        present = {path: ir.TRUE if x is ir.FALSE else x for path, x in cx.zeros(shape).items()}
        return pairs.differential_of(cx, formal.type, present, rates)


def _accumulate(cx: Context, shadow: Leaves, gradient: Leaves) -> None:
    def add(target: View, source: View, indices: tuple[ir.Value, ...]) -> None:
        cx.builder.accumulate(target.slot, indices, cx.element(source, indices))

    for path, target in shadow.items():
        source = gradient.get(path)
        if isinstance(target, View) and isinstance(source, View):
            cx.builder.each(target.axes, partial(add, target, source))


def _floats(function: ir.Function) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The positions of its float parameters, and of its float results."""
    inputs, outputs = ([k for k, x in enumerate(xs) if x.type.is_float] for xs in (function.params, function.results))
    return tuple(inputs), tuple(outputs)

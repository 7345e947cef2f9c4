"""Makes each derivative once: one function per callee, mode and pattern of activity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from slangdiff.autodiff.activity import Activity
from slangdiff.autodiff.forward import Forward
from slangdiff.autodiff.reverse import transcribe_backward
from slangdiff.autodiff.views import Retarget
from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, forwarding
from slangdiff.ir.nodes import BufferPairs, Call, Derivative, Function, Rules, Value
from slangdiff.levels import Mode


class Differentiator:
    """`prepare` fills in and optimises the functions that rules give; `polish` optimises those that we make."""

    def __init__(
        self,
        new_builder: Callable[[], Builder],
        prepare: Callable[[Function], Function],
        polish: Callable[[Function], Function],
    ) -> None:
        self.new_builder = new_builder
        self.prepare = prepare
        self.polish = polish
        self.activities: dict[BufferPairs, Activity] = {}
        self.derivatives: dict[Derivative, Function] = {}
        self.views: dict[tuple[Function, Mode], Function] = {}
        self.substituting: set[Function] = set()

    def derive(self, derivative: Derivative) -> Function:
        function = self.view(derivative.of, derivative.mode)
        if function.rules or function.opaque:
            function = forwarding(function)
        return self.transcribe(replace(derivative, of=function))

    def transcribe(self, derivative: Derivative) -> Function:
        """The derivative of the body of a function that `view` gave."""
        if derivative not in self.derivatives:
            if derivative.mode == "fwd":
                function = Forward(self, derivative, self.new_builder()).transcribe()
            else:
                function = transcribe_backward(self, derivative)
            self.derivatives[derivative] = self.polish(function)
        return self.derivatives[derivative]

    def active(self, derivative: Derivative) -> set[Value]:
        activity = self.activities.setdefault(derivative.buffers, Activity(buffer for buffer, _ in derivative.buffers))
        return activity.of(derivative.of, derivative.inputs)

    def rule(self, function: Function, mode: Mode) -> Function:
        rule = _rule(function.rules, mode)
        assert rule is not None
        return self.prepare(rule())

    def view(self, function: Function, mode: Mode) -> Function:
        """`function` with substitutes in place at every depth, and with rules only where they serve `mode`."""
        if (function, mode) not in self.views:
            self.views[function, mode] = self.make_view(function, mode)
        return self.views[function, mode]

    def make_view(self, function: Function, mode: Mode) -> Function:
        rules = function.rules
        if rules and rules.substitute:
            return self.substitute(function, self.prepare(rules.substitute()), mode)
        if _rule(rules, mode) or function.opaque or not (rules or effects.of_function(function).has_rules):
            return function

        def target(call: Call) -> Function:
            return call.callee if call.no_diff else self.view(call.callee, mode)

        return replace(Retarget(target).function(function), rules=None)

    def substitute(self, function: Function, substitute: Function, mode: Mode) -> Function:
        if function in self.substituting:
            cause = f"it calls `{function.name}`, which it replaces in every derivative"
            fix = "write `no_diff` before that call, or move the code that they share to a third function"
            raise refusal(f"`{substitute.name}` stands in for itself", substitute.span, cause, fix)
        self.substituting.add(function)
        try:
            return self.view(substitute, mode)
        finally:
            self.substituting.remove(function)


def _rule(rules: Rules | None, mode: Mode) -> Callable[[], Function] | None:
    if rules is None:
        return None
    return rules.fwd if mode == "fwd" else rules.bwd

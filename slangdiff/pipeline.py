"""Drives `opt` and `autodiff` over a program, doing the work for each function once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from slangdiff.autodiff import round_trips
from slangdiff.autodiff.derivatives import Differentiator
from slangdiff.autodiff.globals import lift
from slangdiff.autodiff.tensors import check_buffers, with_inner_tensors_constant
from slangdiff.autodiff.views import Retarget
from slangdiff.diagnostics import refusal
from slangdiff.ir import limits
from slangdiff.ir.builder import Builder
from slangdiff.ir.nodes import Call, Function, Slot, reachable
from slangdiff.ir.printer import show
from slangdiff.opt import optimise
from slangdiff.opt.dead import without_prints
from slangdiff.opt.folding import FoldingBuilder
from slangdiff.opt.fuse import fuse_loops
from slangdiff.opt.simplify import Stage
from slangdiff.opt.sink import sink_work
from slangdiff.recursion import deep_recursion


class Pipeline:
    def __init__(self, optimize: bool = True) -> None:
        self.optimize = optimize
        self.differentiator = Differentiator(FoldingBuilder if optimize else Builder, self.prepare, self._polish)
        self._prepared: dict[Function, Function] = {}
        self._finished: dict[Function, Function] = {}
        self._derived: set[Function] = set()  # prepared functions that hold a derivative
        self._in_progress: set[Function] = set()
        self._orders: dict[Function, int] = {}  # how deeply derivatives nest in each prepared function

    def prepare(self, function: Function) -> Function:
        """`function` with its derivatives filled in, and optimised so that it can still be differentiated."""
        with deep_recursion():
            for each in reachable(function, skip=lambda x: x.external or x in self._prepared):
                if each not in self._prepared:  # filling in a derivative may have prepared it since
                    prepared = self._derive(each) if each.derivative else self._prepare(each)
                    limits.check_arrays(prepared)
                    self._prepared[each] = self._prepared[prepared] = prepared
                    self._orders[each] = self._orders[prepared] = self._order(each)
        return self._prepared_form(function)

    def finish(self, function: Function, adapt: Callable[[Function], Function] = lambda x: x) -> Function:
        """`function`, ready to run. `adapt` may change it once its derivatives are filled in."""
        function = adapt(self.prepare(function))
        if not self.optimize:
            return function
        with deep_recursion():
            for each in reachable(function, skip=lambda x: x.external or x in self._finished):
                optimised = optimise(replace(each, rules=None), Stage(False, exact=True), self._finished_form)
                self._finished[each] = fuse_loops(sink_work(optimised))
        return self._finished_form(function)

    def lift(
        self, function: Function, uniforms: Sequence[Slot], buffers: Collection[Slot], tensors: Collection[Slot]
    ) -> Function:
        """`function`, made so that derivatives can start at these uniforms and buffers."""
        return lift(function, uniforms, buffers, tensors, self.prepare)

    @staticmethod
    def refuse_losses(function: Function, opened: Callable[[], Function]) -> None:
        """Of derivatives that go into a global and come back. `opened` is `function`, where they pass through all."""
        if round_trips.may_lose(function):
            round_trips.check(opened())

    def silent(self, function: Function) -> Function:
        """`function` prepared, and without its `printf`, for code that has no host to print for it."""
        return without_prints(self.prepare(function))

    def stages(self, function: Function) -> dict[str, str]:
        """The IR of `function` on its way through the compiler."""
        sources = [each.derivative.of for each in reachable(function) if each.derivative]
        return {
            "lowered": "\n".join(map(show, [*sources, function])),
            "optimised": "\n".join(show(self.prepare(each)) for each in sources or [function]),
            "differentiated": show(self.prepare(function)),
            "final": show(self.finish(function)),
        }

    def _order(self, function: Function) -> int:
        if function.derivative:
            return self._orders.get(function.derivative.of, 0) + 1
        return max((self._orders.get(x.callee, 0) for x in function.body.walk() if isinstance(x, Call)), default=0)

    def _prepared_form(self, function: Function) -> Function:
        return function if function.external else self._prepared[function]

    def _finished_form(self, function: Function) -> Function:
        return function if function.external else self._finished[function]

    def _prepare(self, function: Function) -> Function:
        if not self.optimize:
            return Retarget(lambda call: self._prepared_form(call.callee)).function(function)
        callees = (self._prepared_form(node.callee) for node in function.body.walk() if isinstance(node, Call))
        holds_derivative = not self._derived.isdisjoint(callees)
        prepared = optimise(function, Stage(True, exact=holds_derivative), self._prepared_form)
        if holds_derivative:
            self._derived.add(prepared)
        return prepared

    def _derive(self, declared: Function) -> Function:
        assert declared.derivative is not None
        source = declared.derivative.of
        if source.derive:
            return self.prepare(source.derive(declared.derivative))
        if declared in self._in_progress:
            cause = "a custom derivative that it needs asks for this same derivative"
            fix = "in the custom derivative, differentiate a function that does not have it"
            raise refusal(f"the derivative of `{source.name}` depends on itself", source.span, cause, fix)
        self._in_progress.add(declared)
        try:
            derivative = replace(declared.derivative, of=self.prepare(with_inner_tensors_constant(declared.derivative)))
            check_buffers(derivative)
            if self._orders.get(derivative.of, 0) >= limits.DERIVATIVE_ORDER:
                what = f"nesting derivatives more than {limits.DERIVATIVE_ORDER} deep"
                raise limits.exceeded(what, source.span, "give an inner function a custom derivative")
            return self.differentiator.derive(derivative)
        finally:
            self._in_progress.remove(declared)

    def _polish(self, function: Function) -> Function:
        if self.optimize:
            function = optimise(function, Stage(True, exact=True), lambda callee: callee)
        self._derived.add(function)
        self._prepared.update({each: each for each in reachable(function, skip=self._prepared.__contains__)})
        return function

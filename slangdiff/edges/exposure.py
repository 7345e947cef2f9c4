"""Views of a function in which derivatives reach its decisions. Each computes what a derivative takes it to."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from slangdiff.autodiff.activity import Activity
from slangdiff.autodiff.transcriber import is_pure
from slangdiff.edges.motion import Motion
from slangdiff.errors import CompileError
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.dataflow import spread
from slangdiff.ir.nodes import Apply, Call, Function, Node, Value
from slangdiff.ir.rewriter import Rewriter
from slangdiff.levels import Mode

Prepare = Callable[[Function], Function]


def has_custom(function: Function, mode: Mode) -> bool:
    """Whether it has a rule for `mode` that is more than a refusal."""
    rule = function.rules and (function.rules.fwd if mode == "fwd" else function.rules.bwd)
    with suppress(CompileError):
        return bool(rule and rule())
    return False


class Exposed(Rewriter):
    """Opens the functions that are not differentiable, such as `bool inside(...)`, where they only serve to decide.

    One whose floats go on to a result is called with `no_diff`, which holds its edges still as it does its slopes.
    Substitutes are put in place, and only custom derivatives for `mode` stay. Nothing traps, since we probe freely.
    """

    def __init__(self, mode: Mode, prepare: Prepare, made: dict[Function, Function]) -> None:
        super().__init__(Builder())
        self.mode, self.prepare, self.made = mode, prepare, made
        self.motion, self.activity = Motion(), Activity(())

    def of(self, function: Function) -> Function:
        if function not in self.made:
            self.made[function] = function  # a substitute that calls it is refused elsewhere
            if function.derivative:
                self.made[function] = self.of(self.prepare(function))
            elif function.rules and function.rules.substitute:
                self.made[function] = self.of(function.rules.substitute())
            elif not has_custom(function, self.mode):
                self.made[function] = Exposed(self.mode, self.prepare, self.made).function(function)
        return self.made[function]

    def function(self, function: Function) -> Function:
        self.source = function
        return replace(super().function(function), rules=None, opaque=False, prefer=None)

    def node(self, node: Node) -> Values:
        if effects.is_event(node):
            return ()
        if isinstance(node, Call):
            callee = self.of(node.callee)
            opens = node.callee.opaque and (self.source.opaque or not self.loses_slope(node, callee))
            node = replace(node, callee=callee, no_diff=node.no_diff and not opens)
        return super().node(node)

    def loses_slope(self, node: Call, callee: Function) -> bool:
        floats: set[Value] = {x for x in node.args if x.type.is_float}
        written = effects.of(node).writes
        given = [
            x for x in self.motion.moved_by(replace(node, callee=callee), floats) if x in (*node.results, *written)
        ]
        outputs = [*self.source.results, *effects.of_function(self.source).writes]
        return bool(given) and not spread(self.source.body, given, self.activity.activated_by).isdisjoint(outputs)


class Unstopped(Rewriter):
    """Drops all that stops a forward derivative. The way that an edge faces is a fact, whatever is held still."""

    def __init__(self, made: dict[Function, Function]) -> None:
        super().__init__(Builder())
        self.made = made

    def of(self, function: Function) -> Function:
        if function not in self.made:
            floats = tuple(k for k, x in enumerate(function.params) if x.type.is_float)
            rules = function.rules
            is_whole = rules and rules.fwd and rules.inputs == floats and has_custom(function, "fwd")
            if is_whole and rules and rules.fwd and is_pure(rules.fwd()):
                self.made[function] = function
            else:
                self.made[function] = replace(Unstopped(self.made).function(function), rules=None, opaque=False)
        return self.made[function]

    def node(self, node: Node) -> Values:
        if isinstance(node, Apply) and node.op.name == "detach":
            return self.values(node.args)
        if isinstance(node, Call):
            node = replace(node, callee=self.of(node.callee), no_diff=False, frozen=frozenset())
        return super().node(node)

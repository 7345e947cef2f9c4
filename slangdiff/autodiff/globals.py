"""Lets derivatives start at globals, which the transcribers take for constants.

A uniform becomes a parameter of every function that reaches it. So do the statics, since its value may pass through
them. A buffer stays where it is, for a derivative to pair with a shadow.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from slangdiff.autodiff.activity import Activity, active_arguments, is_differentiated
from slangdiff.diagnostics import refusal
from slangdiff.errors import CompileError
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import (
    Atomic,
    Block,
    Call,
    Function,
    Load,
    Node,
    Slot,
    Space,
    Store,
    Value,
    Var,
    fresh,
    reachable,
)
from slangdiff.ir.rewriter import Rewriter

Prepare = Callable[[Function], Function]


def lift(
    function: Function, uniforms: Sequence[Slot], buffers: Collection[Slot], tensors: Collection[Slot], prepare: Prepare
) -> Function:
    """`function`, which now takes `uniforms` last. It is refused if it would lose their derivatives or the buffers'."""
    reached = {each: _reached_by_rules(each, prepare) for each in reachable(function) if each.rules}
    for each, slots in reached.items():
        if lost := effects.ordered(slots.intersection([*uniforms, *buffers])):
            raise _bypassed(each, f"`{lost[0].name}`")
    own = _free_statics(function, prepare)
    lifted = _Lifter([*uniforms, *own], prepare, {}).root(function, uniforms, own)
    inputs = tuple(range(len(function.params), len(lifted.params)))
    read = frozenset(x for x in effects.of_function(lifted).reads if x.space is not Space.LOCAL and x not in tensors)
    _Check(Activity(buffers), read).function(lifted, inputs)
    return lifted


def with_own_statics(function: Function, prepare: Prepare) -> Function:
    """`function`, which now allocates its float statics, and hands them to its callees."""
    own = _free_statics(function, prepare)
    return _Lifter(own, prepare, {}).root(function, (), own)


def _free_statics(function: Function, prepare: Prepare) -> list[Slot]:
    """The floats that no custom derivative needs to find where they are."""
    needed = [_reached_by_rules(each, prepare) for each in reachable(function) if each.rules]
    statics = {x for x in _slots(function, prepare) if x.space is Space.STATIC and x.type.is_float}
    return effects.ordered(statics.difference(*needed))


def _slots(function: Function, prepare: Prepare) -> frozenset[Slot]:
    """Those that it names, or that the derivatives which it calls do."""
    filled = [prepare(each) for each in reachable(function) if each.derivative]
    return frozenset(x for each in (function, *filled) for x in effects.of_function(each).slots)


def custom_derivatives(function: Function) -> Iterator[Function]:
    rules = function.rules
    for rule in filter(None, (rules.fwd, rules.bwd, rules.substitute) if rules else ()):
        with suppress(CompileError):  # it stands for a mode that the function lacks
            yield rule()


def _reached_by_rules(function: Function, prepare: Prepare) -> frozenset[Slot]:
    custom = list(custom_derivatives(function))
    return frozenset(x for each in (function, *custom) if custom for x in _slots(each, prepare))


def _bypassed(function: Function, what: str) -> CompileError:
    message = f"`{function.name}` uses {what}, but has a custom derivative, which gives it no gradient"
    return refusal(message, function.span, fix="pass the value as a differentiable parameter")


class _Lifter(Rewriter):
    def __init__(self, slots: list[Slot], prepare: Prepare, made: dict[Function, tuple[Function, list[Slot]]]) -> None:
        super().__init__(Builder())
        self.slots, self.prepare, self.made = slots, prepare, made

    def root(self, function: Function, taken: Sequence[Slot], own: Sequence[Slot] = ()) -> Function:
        """A uniform scalar goes by value."""
        extra = [Var(x.type, x.name) if x.space is Space.UNIFORM and not x.shape else fresh(x) for x in taken]
        self.env.update(zip(taken, extra, strict=True))
        with self.b.inside(Block((*self.renew(function.params), *extra))) as body:
            self.bind(own, [self.b.alloc(x.type, x.shape, x.name) for x in own])
            body.yields = self.splice(function.body)
        return replace(function, body=body, rules=None)

    def callee(self, function: Function) -> tuple[Function, list[Slot]]:
        if function not in self.made:
            used = _slots(function, self.prepare)
            taken = [slot for slot in self.slots if slot in used]
            source = self.prepare(function) if function.derivative else function
            lifted = _Lifter(self.slots, self.prepare, self.made).root(source, taken) if taken else function
            self.made[function] = lifted, taken
        return self.made[function]

    def node(self, node: Node) -> Values:
        if isinstance(node, Load) and isinstance(self[node.slot], Var):
            return (self[node.slot],)
        if isinstance(node, Call):
            callee, taken = self.callee(node.callee)
            node = replace(node, callee=callee, args=(*node.args, *taken))
        return super().node(node)


class _Check:
    """Follows the derivatives that start at the globals, and refuses the first step that would drop one."""

    def __init__(self, activity: Activity, read: frozenset[Slot]) -> None:
        self.activity = activity
        self.read = read  # the globals that are read and hold no derivative
        self.seen: set[tuple[Function, tuple[int, ...]]] = set()

    def function(self, function: Function, inputs: tuple[int, ...]) -> None:
        if (function, inputs) not in self.seen:
            self.seen.add((function, inputs))
            active = self.activity.of(function, inputs)
            for node in function.body.walk():
                self.node(node, active)

    def node(self, node: Node, active: set[Value]) -> None:
        if isinstance(node, Call) and is_differentiated(node, active):
            callee, inputs = node.callee, active_arguments(node, active)
            if not (callee.rules and any(custom_derivatives(callee))):
                self.function(callee, inputs)
            elif lost := [k for k in inputs if k not in callee.rules.inputs]:
                raise _bypassed(callee, f"`{callee.params[lost[0]].name}`")
        elif isinstance(node, Store | Atomic) and node.args[-1] in active and node.slot in self.read:
            message = f"a derivative is lost in storing to `{node.slot.name}`, which is read as well"
            raise refusal(message, node.span, fix="keep the value in a local variable, or store `detach(...)`")

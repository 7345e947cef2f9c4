"""A function's mean over a box, as a function with the same signature that makes its own derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from slangdiff.abi.boxes import Box, centre, check_results
from slangdiff.abi.signature import Export
from slangdiff.autodiff.globals import with_own_statics
from slangdiff.autodiff.views import Retarget
from slangdiff.diagnostics import refusal
from slangdiff.edges.derivatives import Mean, derive, indices
from slangdiff.edges.exposure import Exposed, Prepare
from slangdiff.edges.motion import Motion
from slangdiff.ir import effects, limits
from slangdiff.ir.builder import Builder, Formula
from slangdiff.ir.imperative import Cells, repeat
from slangdiff.ir.nodes import Call, Function, Slot, Space, Value, all_nodes, as_slot, const, declare, fresh

_MOST_RESULTS = 256  # numbers: the search holds each several times over


def averaged(export: Export, box: Box, prepare: Prepare) -> Export:
    check_results(export)
    function, place = export.function, centre(export, box.place).params
    _refuse_side_effects(prepare(function), export.name)
    written = tuple(k for port in export.ports if port.is_output and port.field.axes for k in port.params)
    slots = [x for k in written if isinstance(x := function.params[k], Slot)]
    if len(function.results) + sum(x.size for x in slots) > _MOST_RESULTS:
        what = f"averaging a function that gives more than {_MOST_RESULTS} numbers"
        raise limits.exceeded(what, function.span, "average a function that gives a part of them")
    sample = _sample(function, written, prepare)
    mean = Mean(sample, _estimate(sample, place, box), place, written, box)
    b = _builder(function)
    results = mean.deliver(b, b.call(mean.estimate, b.block.params), dict(enumerate(b.block.params)))
    made = Function(f"{function.name}_mean", b.finish(results), function.span, derive=partial(derive, mean, prepare))
    return replace(export, function=made, group_size=None)


def has_edges(export: Export, place: str, prepare: Prepare) -> bool:
    """Whether it decides anything from the parameter `place`."""
    function = prepare(with_own_statics(Exposed("fwd", prepare, {}).of(export.function), prepare))
    return any(Motion().jumps(function, centre(export, place).params))


def derivative_of_mean(export: Export, mean: Export) -> Export:
    """`export` is a derivative of a function as Slang would call it. This is the same of its `mean`."""

    def target(call: Call) -> Function:
        if not (derivative := call.callee.derivative):
            return call.callee
        if _signature(derivative.of) != _signature(mean.function):
            what = f"translating the mean of `{mean.name}`, which takes an interface value or a thread's position,"
            raise limits.exceeded(what, mean.function.span, "average a function that takes plain values")
        return declare(replace(derivative, of=mean.function))

    return replace(export, function=Retarget(target).function(export.function))


def _signature(function: Function) -> list[object]:
    return [(x.type, getattr(x, "shape", None)) for x in (*function.params, *function.results)]


def _refuse_side_effects(function: Function, name: str) -> None:
    for node in (x for x in all_nodes(function) if not x.blocks and not isinstance(x, Call)):
        done = effects.of(node)
        shared = [x for x in effects.ordered(done.writes) if x.space.is_communal]
        if done.syncs or done.prints or shared:
            what = (
                "waits for other threads" if done.syncs else "prints" if done.prints else f"writes `{shared[0].name}`"
            )
            is_own = node.span and not node.span.source.is_prelude
            raise refusal(
                f"`{name}` cannot be averaged, since it {what}",
                node.span if is_own else function.span,
                cause="a mean runs it many times for each element",
                fix="average a function that only gives its results",
            )


def _builder(function: Function) -> Builder:
    b = Builder([fresh(x) for x in function.params])
    b.span = function.span
    return b


def _sample(function: Function, written: Sequence[int], prepare: Prepare) -> Function:
    """One run, which leaves no trace. The elements of the slots that are `written` follow the results."""
    b = _builder(function)
    for static in effects.ordered(effects.of_function(prepare(function)).writes):
        if static.space is Space.STATIC:
            b.clear(static)
    copies = {k: b.alloc(x.type, x.shape, x.name) for k in written if isinstance(x := b.block.params[k], Slot)}
    for k, copy in copies.items():
        b.copy(copy, as_slot(b.block.params[k]))
    results = b.call(function, [copies.get(k, x) for k, x in enumerate(b.block.params)])
    elements = [b.load(slot, at) for slot in copies.values() for at in indices(slot)]
    return Function(f"{function.name}_sample", b.finish([*results, *elements]), function.span)


def _estimate(sample: Function, place: Sequence[int], box: Box) -> Function:
    """The mean at the middles of the cells. A sum for each axis keeps the rounding small."""
    b = _builder(sample)

    def over(axis: int, args: list[Value]) -> list[Formula]:
        if axis == len(place):
            return [Formula(b, x) for x in b.call(sample, args)]
        if box.samples == 1:
            return over(axis + 1, args)
        middle = Formula(b, args[place[axis]])
        totals = Cells([Formula(b, const(x.type, 0)) for x in sample.results], ["total"] * len(sample.results))
        with repeat(b, box.samples, "sample") as step:
            offset = (step.index.to(middle.value.type) - (box.samples - 1) / 2) * (box.sizes[axis] / box.samples)
            totals.add(over(axis + 1, [(middle + offset).value if k == place[axis] else x for k, x in enumerate(args)]))
        return [x / box.samples for x in totals.get()]

    results = [x.value for x in over(0, list(b.block.params))]
    return Function(f"{sample.name}s", b.finish(results), sample.span)

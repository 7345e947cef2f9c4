"""A derivative of a mean: that of the samples, plus that of the margin at each crossing, weighted by its jump."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import NoReturn

from slangdiff.abi.boxes import Box
from slangdiff.autodiff.globals import with_own_statics
from slangdiff.diagnostics import refusal
from slangdiff.edges.exposure import Exposed, Prepare
from slangdiff.edges.motion import Motion, Positions
from slangdiff.edges.search import Search
from slangdiff.edges.watchers import Formulas
from slangdiff.ir.builder import Builder, Formula, Values
from slangdiff.ir.imperative import Cells
from slangdiff.ir.nodes import Block, Derivative, Function, Node, Rules, Slot, Value, as_slot, const, declare
from slangdiff.ir.types import I32


@dataclass(frozen=True)
class Mean:
    """Both functions take the mean's parameters. They give its results, then the elements of the `written` slots."""

    sample: Function
    estimate: Function
    place: Positions
    written: Positions
    box: Box

    @property
    def elements(self) -> list[tuple[int, Values]]:
        """The parameter and the indices for each of the last results."""
        return [(k, at) for k in self.written for at in indices(as_slot(self.sample.params[k]))]

    @property
    def scalars(self) -> int:
        return len(self.sample.results) - len(self.elements)

    def deliver(self, b: Builder, values: Sequence[Value], slots: Mapping[int, Value]) -> Values:
        """Stores the last of `values` in those written slots that `slots` has, by position. Returns the others."""
        elements = [(as_slot(slots[k]), at) for k, at in self.elements if k in slots]
        first = len(values) - len(elements)
        for (slot, at), value in zip(elements, values[first:], strict=True):
            b.store(slot, at, value)
        return tuple(values[:first])


def indices(slot: Slot) -> list[Values]:
    return [tuple(const(I32, k) for k in at) for at in product(*map(range, slot.shape))]


def derive(mean: Mean, prepare: Prepare, derivative: Derivative) -> Function:
    """It can be differentiated again only if the function is smooth in its place."""
    declared = declare(derivative)
    elements = [n for n, (k, _) in enumerate(mean.elements, mean.scalars) if k in derivative.inputs]
    smooth = replace(derivative, of=mean.estimate, outputs=(*derivative.outputs, *elements))
    whole = Exposed(derivative.mode, prepare, {}).of(mean.sample).body
    wanted = Block(whole.params, whole.nodes, tuple(whole.yields[k] for k in smooth.outputs))
    function = prepare(with_own_statics(replace(mean.sample, name=derivative.of.name, body=wanted), prepare))

    b, motion = Builder(declared.params), Motion()
    b.span = declared.span
    jump, kink = (next(find(function, mean.place), None) for find in (motion.jumps, motion.kinks))
    search = Search(b, function, mean.place, mean.box, motion) if jump and smooth.outputs else None
    results = (_forward if derivative.mode == "fwd" else _backward)(b, mean, smooth, search)
    made = Function(declared.name, b.finish(results), declared.span)
    if rough := jump or kink:
        refuse = _refusing(rough, made)
        inputs, outputs = (tuple(k for k, x in enumerate(xs) if x.type.is_float) for xs in (made.params, made.results))
        made.rules = Rules(inputs, outputs, refuse, refuse)
    return made


def _refusing(node: Node, function: Function) -> Callable[[], NoReturn]:
    def refuse() -> NoReturn:
        raise refusal(
            "the second derivative of this mean would be wrong, so it is refused",
            node.span if node.span and not node.span.source.is_prelude else function.span,
            cause="the function or its slope may jump here, and only first derivatives follow a jump's movement",
            fix="take differences of the gradient, or use the function itself for its second derivative between jumps",
        )

    return refuse


def _of_margin(search: Search, smooth: Derivative) -> Function:
    return declare(replace(smooth, of=search.margin, outputs=(0,), with_results=False))


def _forward(b: Builder, mean: Mean, smooth: Derivative, search: Search | None) -> Values:
    count, params = len(mean.sample.params), b.block.params
    results = b.call(declare(smooth), params)
    values, tangents = results[: len(mean.sample.results)], results[len(mean.sample.results) :]
    if search:
        totals = _Totals(b, tangents)

        def visit(args: Values, weights: Formulas) -> None:
            rate = Formula(b, b.call(_of_margin(search, smooth), (*args, *params[count:]))[1])
            totals.add([(weight * rate).value for weight in weights])

        search.run(visit)
        tangents = totals.get()
    shadows = dict(zip(smooth.inputs, params[count:], strict=True))
    return (*mean.deliver(b, values, dict(enumerate(params))), *mean.deliver(b, tangents, shadows))


def _backward(b: Builder, mean: Mean, smooth: Derivative, search: Search | None) -> Values:
    count, params = len(mean.sample.params), b.block.params
    arrays = [k for k in smooth.inputs if isinstance(params[k], Slot)]
    shadows = dict(zip(arrays, map(as_slot, params[count:]), strict=False))
    cotangents = [*params[count + len(arrays) :], *(b.load(shadows[k], at) for k, at in mean.elements if k in shadows)]
    for k in mean.written:
        if k in shadows:
            b.clear(shadows[k])
    results = b.call(declare(smooth), (*params[:count], *shadows.values(), *cotangents))
    gradients = results[len(mean.sample.results) * smooth.with_results :]
    if search:
        totals = _Totals(b, gradients)

        def visit(args: Values, weights: Formulas) -> None:
            terms = [x * Formula(b, b.cast(y, search.type)) for x, y in zip(weights, cotangents, strict=True)]
            seed = reduce(Formula.__add__, terms).value
            totals.add(b.call(_of_margin(search, smooth), (*args, *shadows.values(), seed)))

        search.run(visit)
        gradients = totals.get()
    return (*results[: mean.scalars * smooth.with_results], *gradients)


class _Totals:
    """Sums, of which there may be none."""

    def __init__(self, b: Builder, first: Values) -> None:
        self.b = b
        self.cells = [Cells([Formula(b, x)], ["total"]) for x in first]

    def add(self, terms: Sequence[Value]) -> None:
        for cell, term in zip(self.cells, terms, strict=True):
            cell.add([Formula(self.b, term).to(cell.slots[0].type)])

    def get(self) -> Values:
        return tuple(cell.get()[0].value for cell in self.cells)

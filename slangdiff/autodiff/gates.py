"""Tangents and adjoints that know when they were discarded, so that discarded values put no NaN into a derivative.

`select`, `min`, a branch not taken and their kin make a derivative zero. The chain rule then multiplies that zero by
partials that may be infinite. Testing every product would be slow, so a `Signal` carries a *gate*: a condition without
which its true value is zero. Products pass the gate along for free, and so do sums of signals with the same gate. Only
where different gates meet, or a signal is stored, does `guard(live, x)` put the zero back. Where the reason for a zero
has been lost, as in memory or around a loop, the gate is simply `x != 0`.

Such a zero may have a derivative that is not zero, so neither step may be a `select` if derivatives are to nest.
`guard` differentiates as the identity, and the product `scale(live, d, partial)` gates the derivative by `partial`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count

from slangdiff.ir.builder import Builder, Formula, named
from slangdiff.ir.nodes import TRUE, Const, Value, const
from slangdiff.ir.ops import Factors, Gated, Only, Partial
from slangdiff.ir.types import Scalar

_MAX_TERMS = 12  # of a gate, and of the ancestors searched to shorten one: both keep the work per node constant


@dataclass(frozen=True, eq=False)
class Term:
    condition: Value
    within: Gate  # holds whenever `condition` does
    serial: int  # orders the generated code


Gate = frozenset[Term]  # open where any term holds
OPEN: Gate = frozenset()


@dataclass(frozen=True)
class Signal:
    value: Value
    gate: Gate = OPEN
    clean: bool = True  # where the gate is shut, `value` is zero already and cannot be NaN


class Signals:
    """The algebra of signals. None stands for a zero that is known at compile time."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.serials = count()

    def gate(self, condition: Value, within: Gate = OPEN) -> Gate:
        if within:
            condition = self.b.apply("and", self.live(within), condition)
        return OPEN if condition is TRUE else frozenset([Term(condition, within, next(self.serials))])

    def live(self, gate: Gate) -> Value:
        conditions = [term.condition for term in sorted(gate, key=lambda term: term.serial)]
        return reduce(lambda x, y: self.b.apply("or", x, y), conditions) if gate else TRUE

    def watch(self, value: Value) -> Signal:
        """A signal that may have been discarded for reasons unknown."""
        return Signal(value, self.gate(named(self.b.apply("ne", value, 0.0), value.name and f"has_{value.name}")))

    def settle(self, signal: Signal | None, type: Scalar) -> Value:
        """The true value."""
        if signal is None:
            return const(type, 0.0)
        if signal.clean or not signal.gate:
            return signal.value
        return self.b.apply("guard", self.live(signal.gate), signal.value)

    def without_nan(self, live: Value, value: Value) -> Value:
        """`value`, but zero to every order where it is NaN and not `live`. For code that knows nothing of gates."""
        return self.b.apply("select", self.b.apply("or", live, self.b.apply("eq", value, value)), value, 0.0)

    def either(self, gates: Iterable[Gate]) -> Gate:
        gates = list(gates)
        if not all(gates):
            return OPEN
        terms = OPEN.union(*gates)
        terms = frozenset(term for term in terms if not _is_covered(term, terms))
        return terms if len(terms) <= _MAX_TERMS else self.gate(self.live(terms))

    def add(self, x: Signal | None, y: Signal) -> Signal:
        if x is None:
            return y
        gate = x.gate if x.gate == y.gate else self.either([x.gate, y.gate])
        values = [z.value if z.gate == gate else self.settle(z, z.value.type) for z in (x, y)]
        return Signal(self.b.apply("add", *values), gate, all(z.clean or z.gate != gate for z in (x, y)))

    def chain(self, signal: Signal, partial: Partial, values: Iterable[Value], type: Scalar) -> Signal:
        """`signal` times a partial at `values` (a result and its operands), as a `type`."""
        signal = replace(signal, value=self.b.cast(signal.value, type))
        match partial(*(Formula(self.b, x) for x in values)):
            case Only(condition, weight):
                value = self.times(signal, weight).value
                kept = self.b.apply("select", condition.value, value, 0.0)
                return Signal(kept, self.gate(condition.value, signal.gate), signal.clean or not signal.gate)
            case Gated(live, factor):
                return Signal(self.times(signal, factor).value, self.gate(live.value, signal.gate), clean=False)
            case factor:
                return self.times(signal, factor)

    def narrowed(self, signal: Signal, condition: Value) -> Signal:
        """`signal`, whose true value is zero unless `condition` holds, ready to meet an infinite partial."""
        return signal if condition is TRUE else Signal(signal.value, self.gate(condition, signal.gate), clean=False)

    def zeroed(self, signal: Signal, condition: Value) -> Signal:
        """Likewise, for one that may have met such a partial, and will meet no more."""
        return replace(signal, value=self.b.apply("guard", condition, signal.value))

    def times(self, signal: Signal, factor: Factors) -> Signal:
        if isinstance(factor, tuple):
            return reduce(self.times, factor, signal)
        value = factor.value if isinstance(factor, Formula) else const(signal.value.type, factor)
        if isinstance(value, Const) and math.isfinite(value.value):
            if abs(value.value) == 1:
                return signal if value.value == 1 else replace(signal, value=self.b.apply("neg", signal.value))
            return replace(signal, value=self.b.apply("mul", signal.value, value))
        if not signal.gate:
            return Signal(self.b.apply("mul", signal.value, value))
        return Signal(self.b.apply("scale", self.live(signal.gate), signal.value, value), signal.gate, clean=False)


def _is_covered(term: Term, terms: Gate) -> bool:
    """Whether others among `terms` hold whenever `term` does."""
    gate = term.within
    for _ in range(_MAX_TERMS):
        if gate and gate <= terms:
            return True
        if len(gate) != 1:
            break
        (parent,) = gate
        gate = parent.within
    return False

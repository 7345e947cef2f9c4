"""The primitive ops, one row each: operand types, value, and partial derivatives.

The folder and the interpreter share `fold`; both transcribers share `partials`. A partial takes the result `r` and
the operands as IR values, so it can be differentiated again. Each target in `backends/` spells the ops.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from slangdiff.ir import arithmetic
from slangdiff.ir.arithmetic import integral, maximum, minimum, total
from slangdiff.ir.types import BOOL, Number, Scalar, to_half

if TYPE_CHECKING:
    from slangdiff.ir.builder import Formula


@dataclass(frozen=True)
class Only:
    """A partial that is `weight`, a finite number, where `condition` holds. Elsewhere the operand is discarded."""

    condition: Formula
    weight: Formula | float = 1.0


@dataclass(frozen=True)
class Gated:
    """A partial that is known to be zero unless `live` holds."""

    live: Formula
    partial: Factors


# Several factors are applied one after another, where their product alone could overflow or vanish.
Factors: TypeAlias = "Formula | float | tuple[Formula | float, ...]"
Partial = Callable[..., "Factors | Only | Gated"]
# Of the result and the operands: an outcome, which changes at each jump, and a margin, which passes through zero there.
Jump = Callable[..., "tuple[Formula, Formula]"]
Condition = Callable[..., "Formula"]  # of the operands

ANY = frozenset(Scalar)
FLOATS = frozenset(t for t in Scalar if t.is_float)
INTEGERS = frozenset(t for t in Scalar if t.is_integer)
NUMBERS = FLOATS | INTEGERS
BITS = INTEGERS | {BOOL}


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    arity: int
    accepts: frozenset[Scalar]  # the one type that the operands share, a leading condition aside
    fold: Callable[..., Any]
    partials: tuple[Partial | None, ...] = ()  # per operand; None, or none at all, for a zero derivative
    compares: bool = False  # the result is a bool
    conditional: bool = False  # the first operand is a bool
    converts: bool = False  # the result type is given when the op is applied
    typed: bool = False  # `fold` takes the operand type and the result type first
    commutes: bool = False
    exact: bool = True  # every device gives the very bits that `fold` does
    costly: bool = False  # worth a place on a tape
    jumps: Jump | None = None  # if the result can jump as floats move; with `poles`, it does so through infinity
    kinks: bool = False  # the slope can jump where the result does not
    # The next four keep 0 * inf out of derivatives: `autodiff/steep.py` explains them.
    matters: tuple[Condition | None, ...] = ()  # per operand: where it does, if another can make the result ignore it
    steep: tuple[int, ...] = ()  # the operands by which the slope can be infinite where the result is finite
    poles: tuple[int, ...] = ()  # the finite operands that can make the result infinite
    tames: tuple[int, ...] = ()  # the operands that can be infinite where the result is finite

    def evaluate(self, operand: Scalar, result: Scalar, args: Sequence[Number]) -> Number:
        """The value of the op on `args`, which have the type `operand`."""
        return result.convert(self.fold(operand, result, *args) if self.typed else self.fold(*args))


def _comparison(name: str, fold: Callable[..., bool]) -> Op:
    return Op(name, 2, ANY, fold, compares=True, commutes=name in ("eq", "ne"), jumps=lambda r, x, y: (r, x - y))


def _at_whole_numbers(r: Formula, x: Formula) -> tuple[Formula, Formula]:
    return r, x - x.round()


def _at_zero(x: Formula) -> tuple[Formula, Formula]:
    return x < 0.0, x


def _analytic(name: str, fold: Callable[..., float], *partials: Partial, **columns: Any) -> Op:
    return Op(name, len(partials), FLOATS, fold, partials, exact=False, costly=True, **columns)


def _nonzero(position: int) -> Condition:
    return lambda *operands: operands[position].ne(0.0)


def _bitcast(source: Scalar, target: Scalar, x: Number) -> Any:
    return struct.unpack(target.code, struct.pack(source.code, x))[0]


def _unsigned(type: Scalar, x: int) -> int:
    return x & ((1 << type.bits) - 1)


def _share(r: Formula, x: Formula, y: Formula) -> Only:
    """The part of the derivative of `min` or `max` that goes to `x`. A tie is split evenly."""
    return Only(r.eq(x), x.eq(y).select(x.like(0.5), 1.0))


def _divisor(r: Formula, x: Formula, y: Formula) -> Factors | Gated:
    """Once the exponential in `1 / (1 + exp(-x))` has overflowed, the slope is zero rather than 0 * inf."""
    factors = (1.0 / y, r, -1.0)
    return Gated((1.0 / y).ne(0.0), factors) if y.depends_on({"exp", "exp2", "sinh", "cosh"}) else factors


def _power_base(r: Formula, x: Formula, y: Formula) -> Formula:
    # At pow(0, 0) the usual formula would be 0 * inf.
    return y * x.pow((x.eq(0.0) & y.eq(0.0)).select(y, y - 1.0))


def _over_hypotenuse(top: Formula, y: Formula, x: Formula) -> Formula:
    """top / (x*x + y*y), scaled so that the squares neither overflow nor vanish."""
    scale = x.abs().max(y.abs()).detach()
    u, v = x / scale, y / scale
    return top / scale / (u * u + v * v) / scale


_ONE: Partial = lambda *_: 1.0  # noqa: E731
_PRODUCT = (_nonzero(1), _nonzero(0))
_LN2 = math.log(2.0)
_SQRT_FLOOR = math.sqrt(1e-7)  # Slang's slope of sqrt at zero is 0.5 / this

_TABLE = (
    Op("add", 2, NUMBERS, operator.add, (_ONE, _ONE), commutes=True),
    Op("sub", 2, NUMBERS, operator.sub, (_ONE, lambda r, x, y: -1.0)),
    Op("mul", 2, NUMBERS, operator.mul, (lambda r, x, y: y, lambda r, x, y: x), commutes=True, matters=_PRODUCT),
    Op(
        "div",
        2,
        NUMBERS,
        arithmetic.divide,
        (lambda r, x, y: 1.0 / y, _divisor),
        matters=(None, _nonzero(0)),
        poles=(1,),
        jumps=lambda r, x, y: _at_zero(y),
    ),
    Op(
        "rem",
        2,
        NUMBERS,
        arithmetic.remainder,
        (_ONE, lambda r, x, y: ((r - x) / y).round()),
        jumps=lambda r, x, y: _at_whole_numbers(((x - r) / y).round(), x / y),
    ),
    Op("neg", 1, NUMBERS, operator.neg, (lambda r, x: -1.0,)),
    Op(
        "abs",
        1,
        NUMBERS,
        abs,
        (lambda r, x: Only(x.ne(0.0), (x < 0.0).select(x.like(-1.0), 1.0)),),
        jumps=lambda r, x: _at_zero(x),  # in `x / abs(x)`, and on the way to a line as thin as `abs(x) < w`
        kinks=True,
    ),
    Op("min", 2, NUMBERS, minimum, (_share, lambda r, x, y: _share(r, y, x)), kinks=True),
    Op("max", 2, NUMBERS, maximum, (_share, lambda r, x, y: _share(r, y, x)), kinks=True),
    Op(
        "clamp",
        3,
        NUMBERS,
        lambda x, low, high: minimum(maximum(x, low), high),
        (
            lambda r, x, low, high: Only((x >= low) & (x <= high)),
            lambda r, x, low, high: Only(~(x >= low) & (low <= high)),
            lambda r, x, low, high: Only((x > high) | (low > high)),
        ),
        kinks=True,
    ),
    Op("fma", 3, FLOATS, arithmetic.fused, (lambda r, x, y, z: y, lambda r, x, y, z: x, _ONE), matters=_PRODUCT),
    _comparison("eq", operator.eq),
    _comparison("ne", operator.ne),
    _comparison("lt", operator.lt),
    _comparison("le", operator.le),
    _comparison("gt", operator.gt),
    _comparison("ge", operator.ge),
    Op("and", 2, BITS, operator.and_, commutes=True),
    Op("or", 2, BITS, operator.or_, commutes=True),
    Op("xor", 2, BITS, operator.xor, commutes=True),
    Op("not", 1, BITS, lambda x: not x if isinstance(x, bool) else ~x),
    Op("shl", 2, INTEGERS, lambda t, _, x, n: x << (n % t.bits), typed=True),
    Op("shr", 2, INTEGERS, lambda t, _, x, n: x >> (n % t.bits), typed=True),
    Op("popcount", 1, INTEGERS, lambda t, _, x: _unsigned(t, x).bit_count(), typed=True),
    Op("clz", 1, INTEGERS, lambda t, _, x: t.bits - _unsigned(t, x).bit_length(), typed=True),
    Op(
        "select",
        3,
        ANY,
        lambda c, x, y: x if c else y,
        (None, lambda r, c, x, y: Only(c), lambda r, c, x, y: Only(~c)),
        conditional=True,
    ),
    Op("cast", 1, ANY, lambda x: x, (_ONE,), converts=True, jumps=_at_whole_numbers),
    Op("bitcast", 1, NUMBERS, _bitcast, converts=True, typed=True),
    Op("half", 1, FLOATS, to_half, (_ONE,)),  # the nearest number that a half holds
    Op("detach", 1, ANY, lambda x: x),
    # The next two keep discarded values out of derivatives: `autodiff/gates.py` explains them.
    Op("guard", 2, FLOATS, lambda live, x: x if live else 0.0, (None, _ONE), conditional=True),
    Op(
        "scale",
        3,
        FLOATS,
        lambda live, d, partial: d * partial,
        (None, lambda r, live, d, partial: partial, lambda r, live, d, partial: Gated(live, d)),
        conditional=True,
        matters=(None, _nonzero(2), _nonzero(1)),
    ),
    Op("floor", 1, FLOATS, integral(math.floor), jumps=_at_whole_numbers),
    Op("ceil", 1, FLOATS, integral(math.ceil), jumps=_at_whole_numbers),
    Op("trunc", 1, FLOATS, integral(math.trunc), jumps=_at_whole_numbers),
    Op("round", 1, FLOATS, integral(round), jumps=lambda r, x: _at_whole_numbers(r, x + 0.5)),  # ties go to even
    _analytic("sqrt", total(math.sqrt), lambda r, x: 0.5 / r.eq(0.0).select(_SQRT_FLOOR, r)),
    _analytic(
        "rsqrt",
        total(lambda x: arithmetic.divide(1.0, math.sqrt(x))),
        lambda r, x: (r, r, r, -0.5),
        poles=(0,),
    ),
    _analytic("exp", total(math.exp), lambda r, x: r, tames=(0,)),
    _analytic("exp2", total(math.exp2), lambda r, x: r * _LN2, tames=(0,)),
    _analytic("log", total(math.log, {0.0: -math.inf}), lambda r, x: 1.0 / x, poles=(0,)),
    _analytic("log2", total(math.log2, {0.0: -math.inf}), lambda r, x: (1.0 / _LN2) / x, poles=(0,)),
    _analytic(
        "pow",
        arithmetic.power,
        _power_base,
        lambda r, x, y: r * (x > 0.0).select(x, 1.0).log(),
        matters=(_nonzero(1), lambda x, y: x.ne(0.0) & x.ne(1.0)),
        steep=(0,),
        tames=(1,),
    ),
    _analytic("sin", total(math.sin), lambda r, x: x.cos()),
    _analytic("cos", total(math.cos), lambda r, x: -x.sin()),
    _analytic("tan", total(math.tan), lambda r, x: 1.0 + r * r),
    _analytic("asin", total(math.asin), lambda r, x: ((1.0 - x) * (1.0 + x)).rsqrt(), steep=(0,)),
    _analytic("acos", total(math.acos), lambda r, x: -((1.0 - x) * (1.0 + x)).rsqrt(), steep=(0,)),
    _analytic("atan", math.atan, lambda r, x: 1.0 / (1.0 + x * x), tames=(0,)),
    _analytic(
        "atan2",
        math.atan2,
        lambda r, y, x: _over_hypotenuse(x, y, x),
        lambda r, y, x: -_over_hypotenuse(y, y, x),
        matters=(None, _nonzero(0)),
        steep=(0, 1),
        jumps=lambda r, y, x: _at_zero(y),
    ),
    _analytic("sinh", total(math.sinh, odd=True), lambda r, x: x.cosh()),
    _analytic("cosh", total(math.cosh), lambda r, x: x.sinh()),
    _analytic("tanh", math.tanh, lambda r, x: 1.0 - r * r, tames=(0,)),
    _analytic("asinh", math.asinh, lambda r, x: 1.0 / r.cosh()),
    _analytic("acosh", total(math.acosh), lambda r, x: (x - 1.0).rsqrt() * (x + 1.0).rsqrt(), steep=(0,)),
    _analytic(
        "atanh",
        total(math.atanh, {1.0: math.inf, -1.0: -math.inf}),
        lambda r, x: 1.0 / ((1.0 - x) * (1.0 + x)),
        poles=(0,),
    ),
)

OPS = {op.name: op for op in _TABLE}
TWINS = {"sin": "cos", "cos": "sin"}  # one costs little more with the other than alone

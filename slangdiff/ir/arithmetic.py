"""What the primitive ops compute where Python's own arithmetic would raise or differ from IEEE 754 and C."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from fractions import Fraction

Unary = Callable[[float], float]


def divide(x: float, y: float) -> float:
    """Integer division truncates, and gives 0 for a zero divisor."""
    if isinstance(x, int):
        return 0 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return x / y if y != 0 else x * math.copysign(math.inf, y)


def remainder(x: float, y: float) -> float:
    """The result has the sign of `x`. An integer remainder by zero is 0."""
    if isinstance(x, int):
        return 0 if y == 0 else x - y * divide(x, y)
    return math.nan if y == 0 or math.isinf(x) else math.fmod(x, y)


def minimum(x: float, y: float) -> float:
    """A NaN loses to a number."""
    return y if y < x or x != x else x


def maximum(x: float, y: float) -> float:
    return y if y > x or x != x else x


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and not y.is_integer():
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


def fused(x: float, y: float, z: float) -> float | Fraction:
    """The exact value, so that it is rounded once, to the width of its type."""
    if not (math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    return exact if 0 < abs(exact) <= sys.float_info.max else x * y + z


def total(function: Unary, poles: dict[float, float] | None = None, odd: bool = False) -> Unary:
    """`function` with NaN outside its domain, and infinities at its poles and on overflow."""

    def extended(x: float) -> float:
        try:
            return function(x)
        except ValueError:
            return (poles or {}).get(x, math.nan)
        except OverflowError:
            return math.copysign(math.inf, x) if odd else math.inf

    return extended


def integral(function: Callable[[float], int]) -> Unary:
    """A rounding function that returns a float, and keeps infinities, NaN and the sign of zero."""
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x

"""An interpreter that computes in float64, and bounds how far from each value a correct float32 run can be.

Errors start in the inputs and in each rounding, and spread to first order. A decision (a comparison, `floor`, `min`)
that those errors could turn makes the run `fragile`. So tolerances come from the program itself, and where a run is
not fragile, the function is smooth wherever its inputs stay within their errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from slangdiff.ir import effects
from slangdiff.ir.interpreter import Interpreter
from slangdiff.ir.nodes import Access, Apply, Call, Load, Node, Store
from slangdiff.ir.types import F32, Number

EPSILON = 2.0**-23
_HALF_EPSILON, _LEAST_HALF = 2.0**-11, 2.0**-14
MARGIN = 4  # for code that sums in another order or rewrites an operation, and for second-order terms
_FUNCTION_ULPS = 4
_HUGE = 1e12  # products of larger values may overflow a float32
MOST_STEPS = 400_000


class Near(float):
    """A number that is known to within `error`. A plain float is exact."""

    __slots__ = ("error",)
    error: float


def near(value: float, error: float) -> Near:
    result = Near(value)
    result.error = error if error == error else math.inf
    return result


def error_of(value: Number) -> float:
    return value.error if isinstance(value, Near) else 0.0


def _is_close(x: float, y: float) -> bool:
    """Equal values with equal errors were computed alike, and will be equal on any device."""
    ex, ey = error_of(x), error_of(y)
    return abs(x - y) <= MARGIN * (ex + ey) and ex + ey > 0 and (x, ex) != (y, ey)


def _held(x: Any) -> Any:
    """Finite differences hold a stopped value still, so it does not stay equal to what it was equal to."""
    return near(x, error_of(x) * (1 + EPSILON)) if isinstance(x, float) else x


def _steps(function: Callable[[float], Number], x: float) -> bool:
    reach = MARGIN * error_of(x)
    return function(x - reach) != function(x + reach)


class Bounded(Interpreter):
    def __init__(self) -> None:
        super().__init__(wide=True, steps=MOST_STEPS)
        self.fragile = False

    def node(self, node: Node, args: list[Any], frame: Any) -> Sequence[Any]:
        results = super().node(node, args, frame)
        if not (isinstance(node, Call) and (node.no_diff or node.callee.opaque)):
            return results
        for memory in (x for value, x in zip(node.args, args, strict=True) if value in effects.of(node).writes):
            memory.cells[:] = map(_held, memory.cells)
        return list(map(_held, results))

    def apply(self, node: Apply, args: list[Any]) -> Number:
        name = node.op.name
        if not node.args[-1].type.is_float:
            result = super().apply(node, args)
            return near(result, EPSILON * abs(result)) if isinstance(result, float) and abs(result) > 2**24 else result
        if name == "select":
            return args[1] if args[0] else args[2]  # type: ignore[no-any-return]
        if name == "guard":
            return args[1] if args[0] else 0.0
        result = super().apply(node, args)
        if node.op.compares:
            if (name, args[1]) == ("ne", 0.0):
                # Derivatives test this only to keep NaNs out. Terms that cancel exactly here may not in float32.
                return result or error_of(args[0]) > 0
            self.fragile |= _is_close(*args)
            return result
        if not isinstance(result, float) or (not node.op.partials and name != "detach"):
            self.fragile |= _steps(lambda x: Interpreter.apply(self, node, [x]), args[0])
            return result
        if name in ("min", "max", "clamp"):
            self.fragile |= any(_is_close(args[0], other) for other in args[1:])
            return next((x for x in args if x == result), result)
        self.fragile |= _HUGE < abs(result) < math.inf or (name == "abs" and _is_close(args[0], 0.0))
        if name == "rem":
            quotient = near(
                args[0] / args[1], (error_of(args[0]) + abs(args[0] / args[1]) * error_of(args[1])) / abs(args[1])
            )
            self.fragile |= _steps(math.trunc, quotient) if math.isfinite(quotient + quotient.error) else True
        return self.rounded(node, args, result)

    def rounded(self, node: Apply, args: list[Any], result: float) -> float:
        name, spread = node.op.name, 0.0
        if not math.isfinite(result) and not any(_is_close(x, 0.0) for x in args):
            return result
        if name == "detach":
            return _held(args[0])
        if name == "half":
            return near(result, error_of(args[0]) + max(abs(result), _LEAST_HALF) * _HALF_EPSILON)
        if name in ("neg", "abs"):
            return near(result, error_of(args[0]))
        if name in ("add", "sub"):
            spread = error_of(args[0]) + error_of(args[1])
        elif name in ("mul", "scale"):
            x, y = args[-2:]
            spread = (abs(x) + error_of(x)) * error_of(y) + abs(y) * error_of(x)
        else:
            for k, x in enumerate(args):
                if error := error_of(x):
                    moved = (node.op.fold(*args[:k], x + step, *args[k + 1 :]) for step in (-error, error))
                    spread += sum(abs(y - result) for y in moved) / 2
        if not spread and name in ("add", "sub", "mul", "scale", "cast") and F32.convert(result) == result:
            return result
        return near(result, spread + abs(result) * EPSILON * (1 if node.op.exact else _FUNCTION_ULPS))

    def access(self, node: Access, args: list[Any]) -> Sequence[Any]:
        memory = args[0]
        position = memory.locate(args[1 : 1 + len(memory.shape)])
        if position is None or not node.slot.type.is_float:
            return super().access(node, args)
        if isinstance(node, Load):
            return [memory.cells[position]]
        old, new = memory.cells[position], args[-1]
        if isinstance(node, Store) and node.accumulates:
            new = near(old + new, error_of(old) + error_of(new) + EPSILON * abs(old + new))
        memory.cells[position] = new
        return ()

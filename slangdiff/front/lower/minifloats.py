"""`BFloat16` and the 8-bit floats only store numbers. Each is held as its bits, and has no arithmetic or derivative."""

from __future__ import annotations

from slangdiff.diagnostics import refusal
from slangdiff.front.lower import halves
from slangdiff.front.lower.context import Context
from slangdiff.front.sema.model.types import MINIFLOATS, MatrixType, ScalarType, Type, VectorType
from slangdiff.ir.nodes import Const, Value, const, operands
from slangdiff.ir.types import F32, U32


def element_of(type_: Type) -> ScalarType | None:
    """If it is one, or a vector or a matrix of them."""
    element = type_.element if isinstance(type_, VectorType | MatrixType) else type_
    return element if isinstance(element, ScalarType) and element in MINIFLOATS else None


def cast(cx: Context, x: Value, source: Type, target: Type) -> Value:
    """A component of any numeric type, as one of another."""
    b, old, new = cx.builder, element_of(source), element_of(target)
    if old and old is new:
        return x
    if old:
        x = halves.call(cx, "__from_minifloat", b.cast(x, U32), *_widths(old))
    if not new:
        return halves.cast(cx, x, target)
    if cx.differentiable and not old and x.type.is_float and not isinstance(x, Const) and not operands(x, "detach"):
        cause = "it only stores a number, and carries no derivative"
        raise refusal(f"a derivative may be lost in a `{new}`", cx.span, cause, "convert `detach(...)`, or use `half`")
    return b.cast(halves.call(cx, "__to_minifloat", b.cast(x, F32), *_widths(new)), cx.layout.scalar(new, cx.span))


def _widths(type_: ScalarType) -> list[Value]:
    exponent = MINIFLOATS[type_]
    return [const(U32, exponent), const(U32, type_.bits - 1 - exponent)]

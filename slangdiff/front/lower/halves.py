"""A `half` is held in a `float`, which is rounded after each op, so every target has it. Its derivatives are not."""

from __future__ import annotations

from slangdiff.front.lower import ports
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.layout import is_half
from slangdiff.front.lower.leaves import Leaves, scalar, shape_of
from slangdiff.front.sema.model.types import FLOAT, Type
from slangdiff.ir.nodes import Const, Value, const
from slangdiff.ir.types import F32, U32, Scalar, to_half

# These give a half whenever they are given halves.
EXACT = frozenset(("neg", "abs", "min", "max", "clamp", "rem", "select", "detach", "floor", "ceil", "trunc", "round"))


def rounded(cx: Context, x: Value, type_: Type) -> Value:
    """`x`, which is a float of any width, as a component of `type_` holds it."""
    if not is_half(type_):
        return x
    return const(x.type, to_half(x.value)) if isinstance(x, Const) else cx.builder.apply("half", x)


def cast(cx: Context, x: Value, type_: Type) -> Value:
    """`x` as a component of `type_`. A `double` is rounded only once."""
    held = cx.layout.scalar(type_, cx.span)
    if is_half(type_):
        x = rounded(cx, x if x.type.is_float else cx.builder.cast(x, F32), type_)
    return cx.builder.cast(x, held)


def to_bits(cx: Context, x: Value) -> Value:
    return cx.builder.cast(call(cx, "f32tof16", x), Scalar.U16)


def from_bits(cx: Context, bits: Value) -> Value:
    return cx.builder.cast(call(cx, "f16tof32", cx.builder.cast(bits, U32)), F32)


def call(cx: Context, name: str, *args: Value) -> Value:
    """A function of the prelude that works on bits."""
    real = cx.layout.scalar(FLOAT, cx.span)  # which is a `double` at double precision
    values: list[Leaves] = [{}]
    for x in args:
        values.append({(): cx.builder.cast(x, real) if x.type.is_float else x})
    routine = cx.lowering.routine(cx.program.built_in(name), (), list(map(shape_of, values)), cx.span)
    return scalar(ports.call(cx, routine, values, (), no_diff=True)[0])

"""With `check=True`: a trap for each index that may be out of range, and for each step that may make a NaN."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from slangdiff.front.lower.context import Context
from slangdiff.front.lower.leaves import Leaves
from slangdiff.ir.nodes import FALSE, Trap, Value, const
from slangdiff.ir.types import I32, U32


def _any(cx: Context, conditions: Iterable[Value]) -> Value:
    none: Value = FALSE
    return reduce(partial(cx.builder.apply, "or"), conditions, none)


def index(cx: Context, positions: Sequence[Value], lengths: Sequence[Value | int]) -> None:
    b = cx.builder
    sizes = [const(I32, x) if isinstance(x, int) else b.cast(x, I32) for x in lengths]
    pairs = zip(positions, sizes, strict=True)
    is_outside = _any(cx, (b.apply("le", b.cast(size, U32), b.cast(at, U32)) for at, size in pairs))
    blanks = ", ".join(["{}"] * len(sizes))
    what = f"shape ({blanks})" if sizes[1:] else "length {}"
    values = (*(b.cast(x, I32) for x in positions), *sizes)
    b.emit(Trap((is_outside, *values), (), cx.span, f"the index [{blanks}] is out of range for the {what}"))


def numbers(cx: Context, name: str, operands: Sequence[Value], results: Sequence[Value]) -> None:
    """A NaN that comes from another is not new. The standard library answers for its own steps as a whole."""
    b = cx.builder
    made, given = ([x for x in values if x.type.is_float] for values in (results, operands))
    if made and not cx.span.source.is_prelude:
        gives, takes = (_any(cx, (b.apply("ne", x, x) for x in values)) for values in (made, given))
        shown = [b.apply("detach", x) for x in given[: Trap.MOST_VALUES]]
        blanks = ", ".join(["{}"] * len(shown) + ["..."] * (len(shown) < len(given)))
        is_new = b.apply("and", gives, b.apply("not", takes))
        b.emit(Trap((is_new, *shown), (), cx.span, f"{name}({blanks}) gives NaN"))


def call(cx: Context, name: str, arguments: Sequence[Leaves], result: Leaves) -> None:
    """Of the standard library. One that reads an array or a buffer may only have found its NaN there."""
    leaves = [leaf for argument in arguments for leaf in argument.values()]
    scalars = [leaf for leaf in leaves if isinstance(leaf, Value)]
    if len(scalars) == len(leaves):
        numbers(cx, name, scalars, [leaf for leaf in result.values() if isinstance(leaf, Value)])

"""Products of the components of a few arguments, each of which lacks some axes of the batch."""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any

from fuzz.large.pieces import Parameter, Piece

_TYPES = {"float @": (), "float3 @": (3,), "float2x2 @": (2, 2), "float @[5]": (5,), "float2 @[19]": (19, 2)}
# Each statement, and how often it adds its term.
_CONTEXTS: dict[str, Callable[[Any], Any]] = {
    "y += @;": lambda n: 1,
    "if (n > 1) y += @;": lambda n: n > 1,
    "for (int k = 0; k < n; k++) y += @;": lambda n: n.clamp(min=0),
}


def _component(rng: Random, x: Parameter) -> tuple[str, Callable[[Any], Any]]:
    at = [rng.randrange(side) for side in x.shape]
    indices = [f"[{index}]" for index in at]
    if "[" not in x.declaration or rng.random() < 0.5:
        return x.name + "".join(indices), lambda args: getattr(args, x.name)[:, *at]

    def chosen(args: Any) -> Any:
        index = args.n.long() + at[0]
        is_inside = (index >= 0) & (index < x.shape[0])
        return getattr(args, x.name)[range(len(index)), index * is_inside, *at[1:]] * is_inside

    return f"{x.name}[n + {at[0]}]" + "".join(indices[1:]), chosen


def write(rng: Random) -> Piece:
    kinds = rng.choices(list(_TYPES), k=rng.randint(2, 3))
    floats = [Parameter(name, kind, _TYPES[kind]) for name, kind in zip("abc", kinds, strict=False)]
    terms = [(rng.choice(list(_CONTEXTS)), _component(rng, x), _component(rng, rng.choice(floats))) for x in floats]
    lines = [context.replace("@", f"{left} * {right}") for context, (left, _), (right, _) in terms]

    def value(args: Any) -> Any:
        return sum(_CONTEXTS[context](args.n) * left(args) * right(args) for context, (_, left), (_, right) in terms)

    body = "\n".join(["float y = 0;", *lines, "return y;"])
    return Piece([*floats, Parameter("n", "int @", values=range(-1, 4))], body, value)

"""Lookups in a tensor or a shared array, at indices that may or may not be in range. Their gradients are scatters."""

from __future__ import annotations

import math
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from fuzz.batches import Array
from fuzz.large.pieces import Parameter, Piece, Shape

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_PLACES = [*(k / 16 for k in range(-3, 20)), math.nan, math.inf, -math.inf, 1e20, -1e20]
_WHOLES = [*range(-2, 12), _LOWEST, _HIGHEST, 1 << 30, (1 << 30) + 1]
# Each is both Slang and Python, in terms of a float `p`, an integer `i` and the length `n` of the axis.
_INDICES = [
    "i",
    "clamp(i, 0, n - 1)",
    "clamp(i, 0, n - 2)",
    "clamp(i, 1, n)",
    "min(i, n - 1)",
    "max(i, 0)",
    "(i & 3)",
    "(i & 255) % n",
    "min(i * 4, n - 1)",
    "int(p * n)",
    "int(saturate(p) * n)",
    "int(saturate(p) * (n - 1))",
    "int(min(saturate(p) * (n - 1), n - 2))",
    "int(floor(saturate(p) * n - 0.5))",
    "int(clamp(p * n, 0.0, n - 1))",
    "int(min(p * n, n - 1))",
    "int(max(min(p * n, n - 1), 1.0)) - 1",
    "int(clamp(p, 0.25, 0.75) * n)",
    "int(max(p, 0.0) * n)",
    "clamp(int(floor(p * n)), 0, n - 1)",
]
_BUILT_INS = {
    "min": np.fmin,
    "max": np.fmax,
    "floor": np.floor,
    "clamp": lambda x, low, high: np.fmin(np.fmax(x, low), high),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "int": lambda x: np.nan_to_num(x.astype(np.float64)).clip(_LOWEST, _HIGHEST).astype(np.int32),
}
# How many passes each makes, and which elements take pass `k`.
_CONTEXTS: dict[str, tuple[int, Callable[[Array, int], Any]]] = {
    "{ int k = 0;": (1, lambda i, k: True),
    "if (whole.z > 2) { int k = 0;": (1, lambda i, k: i > 2),
    "for (int k = 0; k < 2; k++) {": (2, lambda i, k: True),
    "for (int k = 0; k < (whole.z & 3); k++) {": (3, lambda i, k: k < (i & 3)),
}


def _table(rng: Random, sides: Shape, channels: int) -> tuple[str, str, list[str]]:
    """Its declaration, a channel of the texel at `#`, and the length of each axis."""
    axes, literals = range(len(sides)), [str(side) for side in sides]
    of_shape, extents = [f"int(t.shape[{k}])" for k in axes], "".join(f"[{side}]" for side in sides)
    tables = [
        (f"DiffTensor<float, {len(sides) + 1}> @", "t[#, c]", of_shape),
        ("DiffTensorView @", "t[#, c]", [f"int(t.size({k}))" for k in axes]),
    ]
    if 2 <= channels <= 4:
        tables.append((f"DiffTensor<float{channels}, {len(sides)}> @", "t[#][c]", of_shape))
    if math.prod(sides) * channels <= 1000:
        tables.append((f"float @{extents}[{channels}]", "t[#][c]", literals))
    declaration, access, lengths = rng.choice(tables)
    return declaration, access, rng.choice([lengths, lengths, literals])


def write(rng: Random) -> Piece:
    sides, channels = tuple(rng.choices((2, 3, 5, 8, 23), k=rng.randint(1, 3))), rng.choice((1, 2, 3, 4, 4, 5, 8, 17))
    declaration, access, lengths = _table(rng, sides, channels)
    table = Parameter("t", declaration, (*sides, channels), sharing=1)
    indices, context = rng.choices(_INDICES, k=len(sides)), rng.choice(list(_CONTEXTS))
    corners = [[rng.choice((0, 0, 0, 1, 1, -1)) for _ in sides] for _ in range(rng.randint(1, 2))]
    # Each is of the channels that are read. Some stop short, and some run past the texel.
    read = range(rng.choice((0, 0, 0, 1)), channels + rng.choice((0, 0, 0, -1, int("[c]" not in access))))
    passes, is_taken = _CONTEXTS[context]

    lines = ["float y = 0;", context]
    for axis, (index, length) in enumerate(zip(indices, lengths, strict=True)):
        given = f"float p = place[{axis}]; int i = whole[{axis}] + k; int n = {length};"
        lines.append(f"int at{axis}; {{ {given} at{axis} = {index}; }}")
    separator = ", " if table.is_tensor else "]["
    texels = (separator.join(f"at{axis} + {step}" for axis, step in enumerate(corner)) for corner in corners)
    term = " + ".join(access.replace("#", texel) for texel in texels)
    lines.append(f"for (int c = {read.start}; c < {read.stop}; c++) y += (c % 3 + 1) * ({term});")
    lines += ["}", "return gain * y;"]

    def texel(args: Any, at: list[Array]) -> Any:
        is_inside = np.all([(x >= 0) & (x < side) for x, side in zip(at, sides, strict=True)], axis=0)
        whole = args.t if table.is_tensor else args.t[0]
        weights = whole.new_tensor([(c % 3 + 1) * (c in read) for c in range(channels)])
        return whole[tuple(x * is_inside for x in at)] @ weights * whole.new_tensor(is_inside)

    def value(args: Any) -> Any:
        total, place, whole = 0, args.place.numpy(), args.whole.numpy()
        for k in range(passes):
            scopes = ({"p": place[:, axis], "i": whole[:, axis] + k, "n": n} for axis, n in enumerate(sides))
            at = [eval(index, _BUILT_INS | scope) for index, scope in zip(indices, scopes, strict=True)]
            found = sum(texel(args, [x + step for x, step in zip(at, corner, strict=True)]) for corner in corners)
            total += found * args.gain.new_tensor(is_taken(whole[:, 2], k))
        return args.gain * total

    parameters = [
        table,
        Parameter("place", "no_diff float3 @", (3,), _PLACES),
        Parameter("whole", "int3 @", (3,), _WHOLES),
        Parameter("gain", "float @", has_infinities=True),
    ]
    return Piece(parameters, "\n".join(lines), value)

"""The elementary functions that slangdiff writes in GLSL and WGSL are as accurate as docs/generated-code.md says."""

import numpy as np
import pytest

COUNT = 20000
RNG = np.random.default_rng(0)


def between(low, high):
    return RNG.uniform(low, high, COUNT)


def any_size(low, high):
    """Of either sign, and from 10^low to 10^high."""
    return RNG.choice([-1, 1], COUNT) * 10 ** between(low, high)


def within_one():
    return np.where(between(0, 1) < 0.5, between(-1, 1), any_size(-20, 0))


# The reference, its arguments, and the largest error in ulps.
OURS = {
    "asin": (np.arcsin, [within_one()], 4),
    "acos": (np.arccos, [within_one()], 4),
    "atan": (np.arctan, [any_size(-9, 9)], 4),
    "atan2": (np.arctan2, [any_size(-3, 3), any_size(-3, 3)], 4),
    "sinh": (np.sinh, [any_size(-9, 0.6)], 8),
    "cosh": (np.cosh, [any_size(-9, 0.6)], 8),
    "tanh": (np.tanh, [any_size(-9, 3)], 8),
    "asinh": (np.arcsinh, [any_size(-12, 12)], 8),
    "acosh": (np.arccosh, [1 + abs(any_size(-6, 12))], 8),
    "atanh": (np.arctanh, [within_one()], 8),
    "fmod": (np.fmod, [any_size(-9, 30), any_size(-9, 9)], 0),
    "pow": (np.power, [between(0.25, 4), between(-2, 2)], 8),
}
FOR_DOUBLES = {
    "exp": (np.exp, [between(-700, 700)], 2),
    "exp2": (np.exp2, [between(-1000, 1000)], 2),
    "log": (np.log, [abs(any_size(-300, 300)) ** within_one()], 2),
    "log2": (np.log2, [abs(any_size(-300, 300)) ** within_one()], 2),
    "sin": (np.sin, [any_size(-9, 9)], 4),
    "cos": (np.cos, [any_size(-9, 9)], 4),
    "tan": (np.tan, [any_size(-9, 9)], 4),
}


@pytest.mark.parametrize(
    ("load", "type", "dtype", "table"),
    [
        ("on_glsl", "float", "f4", OURS),
        ("on_glsl", "double", "f8", OURS | FOR_DOUBLES),
        ("on_wgsl", "float", "f4", OURS),
    ],
)
def test_each_function_keeps_within_its_bound(request, load, type, dtype, table):
    operands = {name: [f"{name}_{k}" for k in range(len(args))] for name, (_, args, _) in table.items()}
    parameters = ", ".join(f"{type} {x}" for names in operands.values() for x in names)
    calls = ", ".join(f"{name}({', '.join(names)})" for name, names in operands.items())
    module = request.getfixturevalue(load)(f"{type}[{len(table)}] f({parameters}) {{ return {{ {calls} }}; }}")

    columns = module.f(*(x.astype(dtype) for _, args, _ in table.values() for x in args)).T

    excesses = {}
    for (name, (reference, args, bound)), got in zip(table.items(), columns, strict=True):
        want = reference(*(x.astype(dtype).astype(np.longdouble) for x in args))
        error = float(np.max(abs(got - want) / np.spacing(abs(want).astype(dtype))))
        excesses |= {} if error <= bound else {name: error}
    assert not excesses

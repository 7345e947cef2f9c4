"""Every row of the op table means one thing: in the folder, on both targets and in both schedules, and in NumPy."""

import itertools
import math

import numpy as np
import pytest
from inspection import evaluate
from pytest import approx

from slangdiff.abi.kernels import Request
from slangdiff.abi.signature import RESULT, VOID, Export, Parameter
from slangdiff.backends.wgsl.target import WGSL
from slangdiff.ir.builder import Builder
from slangdiff.ir.nodes import Const, Derivative, Function, Var, const, declare
from slangdiff.ir.ops import OPS
from slangdiff.ir.types import BOOL, F32, F64, I32, Scalar
from slangdiff.kernel.builder import build_kernel
from slangdiff.opt.folding import FoldingBuilder
from slangdiff.pipeline import Pipeline
from slangdiff.runtime import selection
from slangdiff.runtime.memory import HOST

FLOAT_EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.0,
    1e-30,
    -7.25,
    300.5,
    3e9,
    -1e19,
    3e38,
    math.inf,
    -math.inf,
    math.nan,
]
ULPS = 16  # the loosest bound that OpenCL sets, that of `pow`


def edges(type):
    if type is BOOL:
        return [False, True]
    numbers = FLOAT_EDGES if type.is_float else [0, 1, -1, 2, -7, 31, 33, 100, 2**24 + 1, type.lowest, type.highest]
    return [type.convert(x) for x in numbers]


def uses(type, others):
    """Each op that takes `type`, with the type of its result where that is free."""
    for op in OPS.values():
        if type in op.accepts and not op.converts:
            yield op, None
    for other in others:
        yield OPS["cast"], other
        if other.bits == type.bits and BOOL not in (type, other):
            yield OPS["bitcast"], other


def apply_all(builder, type, others, flag, *operands):
    return [
        builder.apply(op.name, *[flag, *operands][not op.conditional :][: op.arity], type=result)
        for op, result in uses(type, others)
    ]


def run_on(device, schedule, width, function, columns):
    inputs = [Parameter(f"x{k}", x.type) for k, x in enumerate(function.params)]
    outputs = [Parameter(f"y{k}", x.type, "out") for k, x in enumerate(function.results)]
    export = Export("every_op", function, (*inputs, *outputs), Parameter(RESULT, VOID, "out"))
    kernel = build_kernel(Pipeline(optimize=False), export, Request("primal", schedule=schedule, group_size=width))
    count = len(columns[0])
    arrays = {(x.name,): np.array(column, x.type.code) for x, column in zip(inputs, columns, strict=True)}
    arrays |= {(x.name,): np.empty(count, x.type.code) for x in outputs}
    numbers = {"count": count, "rounds": 1}
    values = [arrays[x.path] if x.is_array else numbers[x.role] for x in kernel.arguments]
    device.launcher(device.compile(kernel))(values, -(-count // width), HOST)
    return [arrays[(x.name,)] for x in outputs]


# Where GLSL promises less, as docs/generated-code.md lists: a bound in ulps, and the largest operand that it holds for.
GLSL_BOUNDS = {
    **{(name, F32): (ULPS, 1e3) for name in ("sin", "cos", "tan")},
    **{(name, F64): (ULPS, 3e9) for name in ("sin", "cos", "tan")},
    **{("fma", type): (1, math.inf) for type in (F32, F64)},
    ("pow", F64): (1024, math.inf),
}


# Every type runs on 8 lanes. The driver has separate maths functions for each width.
PLACES = [(type, where, 8) for type in Scalar for where in ("items", "lanes", "glsl", "cuda")]
PLACES += [(type, "lanes", width) for type in (F32, F64) for width in (4, 16)]
PLACES += [(type, "wgsl", 8) for type in WGSL.scalars]


@pytest.mark.parametrize(("type", "where", "width"), PLACES, ids=str)
def test_folding_gives_what_the_device_computes(request, type, where, width):
    if where in ("glsl", "wgsl"):
        device = request.getfixturevalue({"glsl": "opengl", "wgsl": "webgpu"}[where])
        schedule, bounds = "items", GLSL_BOUNDS
    elif where == "cuda":
        device, schedule, bounds = selection.select(request.getfixturevalue("cuda"), "cuda"), "items", {}
    else:
        device, schedule, bounds = selection.select(request.getfixturevalue("opencl")), where, {}
    values, others = edges(type), WGSL.scalars if where == "wgsl" else Scalar
    pairs = itertools.product(values, values)
    rows = [(k % 3 == 0, x, y, values[k * 5 % 7 % len(values)]) for k, (x, y) in enumerate(pairs)]
    builder = Builder([Var(BOOL), Var(type), Var(type), Var(type)])
    function = Function("every_op", builder.finish(apply_all(builder, type, others, *builder.block.params)))

    computed = run_on(device, schedule, width, function, list(zip(*rows, strict=True)))

    folder = FoldingBuilder(exact=False)
    folded = [apply_all(folder, type, others, const(BOOL, flag), *(const(type, x) for x in row)) for flag, *row in rows]
    for k, ((op, result), got) in enumerate(zip(uses(type, others), computed, strict=True)):
        is_folded = [isinstance(row[k], Const) for row in folded]
        assert all(is_folded) or op.name == "bitcast"  # bits that spell a NaN are left to the device
        ulps, largest = bounds.get((op.name, type), (0 if op.exact else ULPS, math.inf))
        judged = [known and not largest < abs(row[1]) < math.inf for known, row in zip(is_folded, rows, strict=True)]
        got, want = got[judged], np.array([row[k].value for row in itertools.compress(folded, judged)], got.dtype)
        if not ulps:
            np.testing.assert_array_equal(got, want, err_msg=f"{op.name} {result or ''}")
        else:
            limits = np.finfo(got.dtype)
            np.testing.assert_allclose(got, want, rtol=ulps * limits.eps, atol=limits.tiny, err_msg=op.name)


NUMPY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rem": np.fmod,
    "min": np.fmin,
    "max": np.fmax,
    "round": np.rint,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "sqrt", "exp", "exp2", "log", "log2")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "abs")},
}


@pytest.mark.parametrize("name", NUMPY)
def test_floats_fold_as_ieee_754_says(name):
    rows = list(itertools.product(edges(F64), repeat=OPS[name].arity))
    with np.errstate(all="ignore"):
        want = NUMPY[name](*np.array(rows).T)
    np.testing.assert_allclose([OPS[name].evaluate(F64, F64, row) for row in rows], want, rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "type", "args", "want"),
    [
        ("add", I32, (2**31 - 1, 1), -(2**31)),
        ("mul", Scalar.U8, (200, 2), 144),
        ("div", I32, (-7, 2), -3),
        ("div", I32, (7, 0), 0),
        ("div", I32, (-(2**31), -1), -(2**31)),
        ("rem", I32, (-7, 3), -1),
        ("rem", I32, (7, 0), 0),
        ("shl", I32, (1, 33), 2),
        ("shr", I32, (-7, 1), -4),
        ("clz", Scalar.U16, (1,), 15),
        ("add", F32, (2.0**24, 1.0), 2.0**24),
    ],
)
def test_arithmetic_is_done_at_the_width_of_its_type(name, type, args, want):
    assert OPS[name].evaluate(type, type, args) == want


def test_a_conversion_to_an_integer_saturates_and_sends_nan_to_zero():
    assert [I32.convert(x) for x in (3e9, -3e9, math.nan, -2.9)] == [2**31 - 1, -(2**31), 0, -2]


ROUNDINGS = ("cast", "half")  # staircases, which pass a derivative on as it is


@pytest.mark.parametrize("mode", ["fwd", "bwd"])
@pytest.mark.parametrize(
    "op", [x for x in OPS.values() if x.partials and x.name not in ROUNDINGS], ids=lambda x: x.name
)
def test_every_partial_matches_a_finite_difference(op, mode):
    builder = Builder([Var(F64) for _ in range(op.arity - op.conditional)])
    result = builder.apply(op.name, *[const(BOOL, True)] * op.conditional, *builder.block.params)
    function = Function(op.name, builder.finish([result]))
    inputs = tuple(range(len(function.params)))
    derivative = Pipeline().finish(declare(Derivative(function, mode, inputs, (0,))))

    for point in ([0.7, 0.3, 0.9], [0.2, 0.6, 0.8], [0.9, 0.25, 0.5]):
        x = np.array(point[: len(inputs)]) + (op.name == "acosh")
        axes = np.eye(len(x))
        want = [(evaluate(function, x + 1e-6 * e)[0] - evaluate(function, x - 1e-6 * e)[0]) / 2e-6 for e in axes]
        got = [evaluate(derivative, [*x, *e])[1] for e in axes] if mode == "fwd" else evaluate(derivative, [*x, 1.0])
        assert got == approx(want, rel=1e-7, abs=1e-9)

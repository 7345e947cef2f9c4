"""The inline maths of the lanes schedule, against NumPy in float64 and the bounds that docs/accuracy.md states."""

import functools
import re
from pathlib import Path

import jinja2
import numpy as np
import pyopencl as cl
import pytest

from slangdiff.backends.opencl import device as opencl

pytestmark = pytest.mark.opencl

ROOT = Path(__file__).parents[2]
WIDTHS = (1, 4, 8, 16)
BOUNDS = {
    name: float(bound)
    for names, bound in re.findall(r"^\| (`.*?) \| ([\d.]+) \|", (ROOT / "docs/accuracy.md").read_text(), re.M)
    for name in re.findall(r"`(\w+)`", names)
}
APPROXIMATE = ("exp", "exp2", "log", "log2", "sin", "cos", "tan", "tanh", "sinh", "cosh", "asin", "acos", "atan")
APPROXIMATE += ("atan2", "pow")
EXACT = ("sqrt", "abs", "floor", "ceil", "trunc", "rint", "min", "max")
BINARY = ("atan2", "pow", "min", "max")
NUMPY_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
NUMPY_NAMES |= {"min": "fmin", "max": "fmax"}

# What the kernel computes from x and y; `#` stands for the width.
ROWS = {name: f"sd_{name}_f#(x, y)" if name in BINARY else f"sd_{name}_f#(x)" for name in APPROXIMATE + EXACT}
ROWS |= {
    "sincos sine": "sd_sincos_f#(x, &cosine)",
    "sincos cosine": "cosine",
    "product error": "sd_fma_f#(x, y, -(x * y))",
    "any": "sd_any_f#(x < y) ? 1.0f : 0.0f",
    "all": "sd_all_f#(x < y) ? 1.0f : 0.0f",
}
KERNELS = """
kernel void maths(global const float *xs, global const float *ys, global float *out) {
    size_t at = get_global_id(0) * WIDTH, count = get_global_size(0) * WIDTH;
    float# x = sd_load_f#(xs + at), y = sd_load_f#(ys + at), cosine;
    ROWS
}

// Splits elements of 2, 3 and 4 floats into components, then joins rows into such elements, all off alignment.
kernel void transpose(global const float *in, global const float *unused, global float *out) {
    float# v[9];
    sd_load2_f#(in + 1, v, v + 1);
    sd_load3_f#(in + 1, v + 2, v + 3, v + 4);
    sd_load4_f#(in + 1, v + 5, v + 6, v + 7, v + 8);
    for (int i = 0; i < 9; i++) {
        sd_store_f#(out + 1 + i * WIDTH, v[i]);
        v[i] = sd_load_f#(in + 1 + i * WIDTH);
    }
    sd_store4_f#(out + 1 + 14 * WIDTH, v[0], v[1], v[2], v[3]);
    sd_store3_f#(out + 1 + 11 * WIDTH, v[0], v[1], v[2]);
    sd_store2_f#(out + 1 + 9 * WIDTH, v[0], v[1]);
}
"""


@functools.cache
def macros():
    loader = jinja2.FileSystemLoader(ROOT / "templates")
    options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": jinja2.StrictUndefined}
    return jinja2.Environment(loader=loader, **options).get_template("opencl/maths.cl.j2").module


def with_definitions(text, defined):
    """`text`, after the definitions of the functions that it needs."""
    before = ""
    for name, width in re.findall(r"\bsd_(\w+)_f(\d*)\b", text):
        if (name, width) not in defined:
            defined.add((name, width))
            before += with_definitions(getattr(macros(), name)(int(width or 1)), defined)
    return before + text


@functools.cache
def queue():
    return opencl.open_handle(max(opencl.available(), key=lambda device: device.type == cl.device_type.CPU)).queue


@functools.cache
def program(width):
    rows = "\n".join(f"sd_store_f#(out + {i} * count + at, {row});" for i, row in enumerate(ROWS.values()))
    text = KERNELS.replace("ROWS", rows).replace("WIDTH", str(width)).replace("#", str(width) if width > 1 else "")
    source = "#pragma OPENCL FP_CONTRACT OFF\n" + with_definitions(text, set())
    return cl.Program(queue().context, source).build(["-w"])


def launch(kernel, width, items, x, y, out):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue().context, flags, hostbuf=array) for array in (x, y, out)]
    cl.Kernel(program(width), kernel)(queue(), (items,), (1,), *buffers)
    cl.enqueue_copy(queue(), out, buffers[-1])
    return out


def evaluate(width, x, y):
    out = launch("maths", width, len(x) // width, x, y, np.zeros((len(ROWS), len(x)), np.float32))
    return dict(zip(ROWS, out, strict=True))


def edge_values():
    tiny, huge = np.finfo(np.float32).tiny, np.finfo(np.float32).max
    thresholds = [
        0,
        tiny,
        0.5,
        0.5**0.5,
        1,
        2,
        3,
        10,
        88.72284,
        89.41599,
        103.97208,
        128,
        149,
        150,
        2**18,
        2**23,
        2**24,
    ]
    # The last is the float nearest to a multiple of pi / 2.
    centres = np.array([*thresholds, np.pi / 4, np.pi / 2, np.pi, huge, np.inf, 16367173 * 2.0**72], np.float32)
    values = np.concatenate([centres, np.nextafter(centres, -1), np.nextafter(centres, np.inf), [1.5, 2.5, np.nan]])
    return np.concatenate([values, -values])


@functools.cache
@np.errstate(all="ignore")
def arguments():
    """Pairs over the whole float range, in runs of one kind so that whole vectors take the usual paths too."""
    rng, count = np.random.default_rng(0), 1 << 15

    def any_float():
        return rng.integers(0, 1 << 32, count, dtype=np.uint32).view(np.float32).astype(np.float64)

    def spread(limit):
        return rng.uniform(-limit, limit, count)

    def finite_powers(x):
        return x, spread(152) / np.log2(x.astype(np.float32).astype(np.float64))

    runs = [
        [grid.ravel() for grid in np.meshgrid(edge_values(), edge_values())],
        (any_float(), any_float()),
        *[(spread(limit), spread(limit)) for limit in (1, 4, 160, 2**18, 2**19)],
        (spread(4), np.rint(spread(40))),
        (np.arange(count) * np.pi / 2, spread(1)),
        finite_powers(np.abs(any_float())),
        finite_powers(1 + spread(0.5)),
        finite_powers(1 + spread(1e-5)),
    ]
    x, y = np.concatenate(runs, axis=1).astype(np.float32)
    return x[len(x) % 16 :], y[len(y) % 16 :]


@functools.cache
def results(width):
    return evaluate(width, *arguments())


@np.errstate(all="ignore")
def reference(name, x, y):
    operands = (x, y) if name in BINARY else (x,)
    return getattr(np, NUMPY_NAMES.get(name, name))(*(operand.astype(np.float64) for operand in operands))


@np.errstate(all="ignore")
def ulps(actual, expected):
    """The error in units of the last place of `expected`. Infinity is the float after the largest."""
    a, e = (np.clip(values.astype(np.float64), -(2.0**128), 2.0**128) for values in (actual, expected))
    unit = np.ldexp(1.0, np.frexp(np.clip(np.abs(e), 2.0**-126, 2.0**127))[1] - 24)
    return np.where(np.isnan(a) & np.isnan(e), 0, np.nan_to_num(np.abs(a - e) / unit, nan=np.inf))


def assert_same_bits(actual, expected):
    """Any NaN is as good as any other."""
    np.testing.assert_array_equal(*(np.where(np.isnan(v), np.nan, v).view(np.uint32) for v in (actual, expected)))


@pytest.mark.parametrize("name", APPROXIMATE)
def test_the_error_is_within_the_documented_bound(name):
    x, y = arguments()
    error = ulps(results(8)[name], reference(name, x, y))
    worst = error.argmax()
    assert error[worst] <= BOUNDS[name], f"at {x[worst]!r}, {y[worst]!r}"


@pytest.mark.parametrize("name", APPROXIMATE)
def test_zeros_and_infinities_are_exact_and_keep_their_sign(name):
    expected = reference(name, *arguments())
    special = (expected == 0) | np.isinf(expected)
    assert special.any() or name == "cos"
    assert_same_bits(results(8)[name][special], expected[special].astype(np.float32))


@pytest.mark.parametrize("name", EXACT)
def test_single_instructions_are_correctly_rounded(name):
    x, y = arguments()
    ordered = (x != 0) | (y != 0) | (name not in BINARY)  # min and max may return either zero
    assert_same_bits(results(8)[name][ordered], reference(name, x, y).astype(np.float32)[ordered])


@np.errstate(all="ignore")
def test_fma_rounds_once():
    x, y = arguments()
    assert_same_bits(results(8)["product error"], (x.astype(np.float64) * y - x * y).astype(np.float32))


def test_powers_of_two_and_their_logarithms_are_exact():
    k = np.resize(np.arange(-149, 128, dtype=np.float32), 288)
    powers = np.ldexp(np.float32(1), k.astype(int))
    assert_same_bits(evaluate(8, k, k)["exp2"], powers)
    assert_same_bits(evaluate(8, powers, k)["log2"], k)
    assert_same_bits(evaluate(8, np.full_like(k, 2), k)["pow"], powers)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh"])
def test_bounded_functions_never_pass_one(name):
    assert np.nanmax(np.abs(results(8)[name])) == 1


def test_sincos_gives_the_bits_of_sin_and_cos():
    assert_same_bits(results(8)["sincos sine"], results(8)["sin"])
    assert_same_bits(results(8)["sincos cosine"], results(8)["cos"])


@pytest.mark.parametrize("width", WIDTHS)
def test_a_result_depends_on_neither_the_width_nor_the_other_lanes(width):
    x, y = arguments()
    order = np.random.default_rng(width).permutation(len(x))
    shuffled = evaluate(width, x[order], y[order])
    for name in ROWS.keys() - {"any", "all"}:
        assert_same_bits(results(width)[name], results(1)[name])
        assert_same_bits(shuffled[name], results(1)[name][order])


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", ["any", "all"])
def test_any_and_all_see_every_lane(name, width):
    x, y = arguments()
    np.testing.assert_array_equal(results(width)[name][::width], getattr(np, name)((x < y).reshape(-1, width), axis=1))


@pytest.mark.parametrize("width", WIDTHS)
def test_interleaved_loads_and_stores_transpose_and_touch_nothing_else(width):
    data = np.arange(1 + 9 * width, dtype=np.float32)
    out = launch("transpose", width, 1, data, data, np.full(2 + 18 * width, -1, np.float32))
    split = [data[1 : 1 + size * width].reshape(width, size).T.ravel() for size in (2, 3, 4)]
    joined = [data[1 : 1 + size * width].reshape(size, width).T.ravel() for size in (2, 3, 4)]
    np.testing.assert_array_equal(out, np.concatenate([[-1], *split, *joined, [-1]]))

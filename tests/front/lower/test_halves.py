"""A `half` rounds after each operation, as NumPy's `float16` does. Its derivatives are floats."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import slangdiff as sd
from slangdiff.cli import main

EVERY = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
FINITE = np.sort(EVERY[np.isfinite(EVERY)]).astype(np.float64)
TIES = (FINITE[1:] + FINITE[:-1]) / 2
SCALE = "[Differentiable] half scale(half x, half k) { return k * x; }"


def halves(*values):
    return np.array(values, np.float16)


@pytest.fixture(autouse=True)
def overflow_is_meant():
    with np.errstate(all="ignore"):
        yield


def test_floats_and_doubles_round_once_to_the_nearest_half_and_ties_to_even(anywhere, interpret):
    step = 199 if anywhere is interpret else 1
    near = np.array([0.0, -0.0, 65519.99, 65520, -65520, 1e30, -np.inf, np.nan, 1e-30, *TIES[::step], *FINITE[::step]])
    floats = np.concatenate(
        [np.nextafter(near.astype(np.float32), np.float32(to)) for to in (-np.inf, np.inf)] + [near]
    )
    doubles = np.concatenate([near * (1 - 1e-12), near * (1 + 1e-12), near])
    module = anywhere("float2 f(float x, double y) { return float2(half(x), half(y)); }")

    got = module.f(floats.astype(np.float32), doubles)

    assert_array_equal(got, np.stack([floats.astype(np.float32).astype(np.float16), doubles.astype(np.float16)], -1))


def test_arithmetic_on_scalars_vectors_and_matrices_is_that_of_numpy(anywhere):
    module = anywhere("""
        half2 f(half2x2 m, half2 v, half k) { half2 y = m[0] * v.x + m[1] * v.y; y -= 0.1h; return y / k + 3; }""")
    m, v, k = (np.random.default_rng(k).normal(0, 30, (200, *x)) for k, x in enumerate([(2, 2), (2,), (1,)]))

    got = module.f(m, v, k[:, 0])

    m, v, k = (x.astype(np.float16) for x in (m, v, k))
    assert got.dtype == np.float16
    assert_array_equal(got, (m[:, 0] * v[:, :1] + m[:, 1] * v[:, 1:] - np.float16(0.1)) / k + 3)


def test_constants_and_large_vectors_round_too(interpret):
    module = interpret("""
        static const int STUCK = int(2048.0h + 1.0h + 1.0h);
        float4 constants() { return { STUCK, half.maxValue, half(2049), 0.1h }; }
        float large(half x) { vector<half, 40> v = x; return ((v + 1.0h) + 1.0h)[39]; }""")

    assert module.constants().tolist() == [2048, 65504, 2048, np.float16(0.1)]
    assert module.large(2048) == 2048


def test_a_gradient_is_summed_and_returned_in_single_precision(interpret):
    scale, x = interpret(SCALE).scale, np.full(100, 1025, np.float16)

    value, gradients = scale.value_and_grad((x, 1.0))

    assert (value, gradients["k"]) == (102500, 102500)  # which no half can hold
    assert {value.dtype, gradients["k"].dtype, gradients["x"].dtype} == {np.dtype(np.float32)}
    assert scale.vjp((1.0, 2**-10), 2.0**-30)["x"] == 2.0**-40


def test_a_derivative_that_the_shader_holds_in_a_half_is_one(interpret):
    module = interpret(f"""{SCALE}
        float slope(half k) {{ return fwd_diff(scale)(diffPair(1.0h, 3.0h), diffPair(k, 0.0h)).d; }}""")

    assert module.slope(1025) == np.float16(3 * 1025)


def test_a_sigmoid_that_overflows_has_no_slope(interpret):
    sigmoid = interpret("[Differentiable] half f(half x) { return 1.0h / (1.0h + exp(-x)); }").f

    assert sigmoid.vjp(([-20, -200, 0],), 1.0)["x"].tolist() == [0, 0, 0.25]


def test_bytes_are_those_of_a_half(interpret):
    module = interpret("""
        struct Mixed { half a; half3 b; float c; }
        uint4 bits(half2 x, StructuredBuffer<Mixed> buffer) {
            uint count, stride;
            buffer.GetDimensions(count, stride);
            return { bit_cast<uint>(x), asuint16(x.y), sizeof(Mixed), stride };
        }
        half2 back(uint bits) { return reinterpret<half2>(bits) + asfloat16(uint16_t(0x3C00)); }""")

    assert module.bits([1, -2], None).tolist() == [0xC0003C00, 0xC000, 12, 12]
    assert module.back(0xC0003C00).tolist() == [2, -1]


@pytest.mark.parametrize("form", ["structured", "bytes", "by member"])
def test_a_buffer_of_halves_is_written_in_place(interpret, form):
    module = interpret("""
        struct Item { half a; float b; half2 c; }
        void f(RWStructuredBuffer<Item> items) { items[1].c = items[0].a / half2(3, items[1].b); }""")
    items = np.zeros(2, np.dtype([("a", "f2"), ("b", "f4"), ("c", "f2", 2)], align=True))
    items["a"], items["b"] = 1, 7

    module.f({"structured": items, "bytes": items.view(np.uint8), "by member": {x: items[x] for x in "abc"}}[form])

    assert_array_equal(items["c"], [[0, 0], halves(1 / 3, 1 / 7)])


def test_buffers_tensors_and_textures_of_halves_have_gradients(interpret):
    module = interpret("""
        StructuredBuffer<half> gains;
        [Differentiable] float f(DiffTensorView<half> t, Sampler1D<half> s, float u) {
            return t[1] * gains[0] + s.Sample(u);
        }""")
    args = {"t": [0, 0.1], "s": halves(1, 1 + 2**-10), "u": 0.5, "gains": halves(4)}

    value, gradients = module.f.value_and_grad(args, wrt=["t", "s", "gains"])

    assert value == 4 * np.float16(0.1) + np.float16(1)
    assert [gradients[x].tolist() for x in ("t", "s", "gains")] == [[0, 4], [0.5, 0.5], [np.float16(0.1)]]
    assert {x.dtype for x in gradients.values()} == {np.dtype(np.float32)}


def test_double_precision_leaves_halves_as_they_are(interpret):
    source = "half2 f(StructuredBuffer<half> b) { return { b[0] / 3, asfloat16(asuint16(b[1]) + uint16_t(1)) }; }"

    assert_array_equal(interpret(source, precision="double").f(halves(1, 1)), halves(1 / 3, 1 + 2**-10))


def test_a_pair_of_half_arrays_is_used_in_place(interpret):
    square = interpret(
        "[Differentiable] void f(DiffTensorView<half> x, DiffTensorView<half> y) { y[0] = x[0] * x[0]; }"
    ).f
    x, y = (halves(3), halves(0)), (halves(0), halves(2))

    square(x, y)
    square.vjp((x, y), None)

    assert (y[0], x[1]) == (9, 12)


def test_arrays_on_a_device_stay_there(on_opencl, new_queue):
    import pyopencl as cl
    import pyopencl.array

    module = on_opencl("half f(half x, RWStructuredBuffer<half> kept) { kept[0] /= 3; return x * x; }")
    queue = new_queue()
    x, kept = (cl.array.to_device(queue, each) for each in (np.array([0.1], np.float32), halves(1)))

    assert_array_equal(module.f(x, kept).get(), halves(0.1) * halves(0.1))
    assert_array_equal(kept.get(), halves(1 / 3))


def test_gradcheck_sees_through_the_rounding_and_still_finds_a_wrong_derivative(interpret):
    module = interpret("""
        StructuredBuffer<half2> table;
        [Differentiable] half right(half3 v) { return length(v) * sin(v.x) * table[1].y; }
        void slope(inout DifferentialPair<half> x, half d) { x = diffPair(x.p, d * x.p); }
        [BackwardDerivative(slope)] half wrong(half x) { return x * x; }""")

    assert sd.gradcheck(module.right)
    assert not sd.gradcheck(module.wrong)


def test_generated_code_takes_floats(tmp_path, capsys):
    (tmp_path / "scale.slang").write_text(SCALE)

    assert main(["translate", str(tmp_path / "scale.slang"), "-t", "glsl", "--profile", "es300"]) == 0
    assert "float scale(float x, float k)" in capsys.readouterr().out


def test_a_literal_is_rounded_once_however_many_digits_it_has(interpret):
    f = interpret("float3 f() { return { 16777217.00000000000000001, 16777217.0, 2049.00000000000000000001h }; }").f

    assert f().tolist() == [16777218, 16777216, 2050]


def minifloats(exponent, fraction):
    """By their bits, from the definition: those that are finite and not negative."""
    count = 2 ** (exponent + fraction) - (1 if exponent == 4 else 2**fraction)
    power, digits = np.divmod(np.arange(count), 2**fraction)
    return (digits / 2**fraction + (power > 0)) * 2.0 ** (np.maximum(power, 1) + 1 - 2 ** (exponent - 1))


@pytest.mark.parametrize(
    ("type", "exponent", "fraction"), [("BFloat16", 8, 7), ("FloatE4M3", 4, 3), ("FloatE5M2", 5, 2)]
)
def test_floats_for_storage_are_their_bits_and_round_to_even(interpret, type, exponent, fraction):
    module = interpret(f"{type} narrow(float x) {{ return {type}(x); }} float widen({type} x) {{ return x; }}")
    numbers, sign = minifloats(exponent, fraction), 1 << (exponent + fraction)
    bits = np.arange(0, len(numbers) - 1, 1 + len(numbers) // 150)

    assert_array_equal(module.widen(bits | sign), -numbers[bits])
    assert_array_equal(module.narrow(-numbers[bits]), bits | sign)
    assert_array_equal(module.narrow((numbers[bits] + numbers[bits + 1]) / 2), bits + bits % 2)
    assert_array_equal(module.widen(module.narrow([np.nan, np.inf])), [np.nan, 448 if exponent == 4 else np.inf])


def test_a_derivative_is_not_silently_lost_in_a_float_for_storage(interpret):
    module = interpret("""
        [Differentiable] float lost(float x) { return float(BFloat16(x)); }
        [Differentiable] float kept(float x, BFloat16 w) { return x * float(w) * float(FloatE5M2(1.2)); }""")

    assert module.kept.vjp((1.0, 0x4040), 1.0) == {"x": 3 * 1.25}
    with pytest.raises(sd.CompileError, match="a derivative may be lost in a `BFloat16`"):
        module.lost(1.0)

"""A tensor parameter takes one array for the whole batch, and derivatives pass through it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

GATHER = "[Differentiable] float gather(DiffTensorView<float> t, int2 at) { return t[at]; }"
CUBE = "[Differentiable] float cube(DiffTensorView t, int i, float s) { let x = t[i]; return s * x * x * x; }"


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_a_million_gathers_give_the_gradient_of_add_at_and_the_same_bits_each_time(on_opencl, schedule):
    rng = np.random.default_rng(0)
    table, at = rng.random((256, 256), np.float32), rng.integers(0, 256, (1_000_000, 2), np.int32)
    weights = rng.random(len(at), np.float32)
    expected = np.zeros(table.shape)
    np.add.at(expected, (at[:, 0], at[:, 1]), weights)
    gather = on_opencl(GATHER, schedule=schedule).gather

    first, second = (gather.vjp((table, at), weights)["t"] for _ in range(2))

    assert_allclose(first, expected, rtol=2e-6)
    assert_array_equal(first, second)


def test_a_tensor_too_large_to_copy_for_each_group_still_counts_every_addition(on_opencl):
    at = np.tile([[2047, 5], [0, 0]], (5000, 1))

    gradient = on_opencl(GATHER).gather.vjp((np.zeros((2048, 2048), np.float32), at), 1.0)["t"]

    assert (gradient[2047, 5], gradient[0, 0], gradient.sum()) == (5000, 5000, 10000)


def test_an_index_out_of_range_on_any_axis_reads_zero_and_gets_no_gradient(anywhere):
    table, at = floats([1, 2, 3], [4, 5, 6]), [[0, 3], [1, -1], [2, 0], [-1, 4], [1, 1]]

    value, gradients = anywhere(GATHER).gather.value_and_grad((table, at))

    assert value == 5
    assert_array_equal(gradients["t"], [[0, 0, 0], [0, 1, 0]])


def test_every_derivative_passes_through_a_tensor(interpret):
    cube, t, i = interpret(CUBE).cube, floats(1, 2, 3), [1, 2, 2]
    along = floats(5, 7, 11)

    assert_allclose(cube.jvp((t, i, 2.0), {"t": along})[1], [6 * 4 * 7, 6 * 9 * 11, 6 * 9 * 11])
    assert_allclose(cube.vjp((t, i, 2.0), [1, 10, 100])["t"], [0, 6 * 4, 6 * 9 * 110])
    assert cube.vjp((t, i, 2.0), 1.0, wrt="s") == {"s": 8 + 27 + 27}
    second = cube.hvp((t, i, 2.0), {"t": along, "s": 1.0})
    assert_allclose(second["t"], [0, 12 * 2 * 7 + 3 * 4, 2 * (12 * 3 * 11 + 3 * 9)])
    assert_allclose(second["s"], 3 * 4 * 7 + 2 * 3 * 9 * 11)


def test_a_pullback_keeps_its_own_copy_of_a_tensor(interpret):
    t = floats(1, 2)
    _, back = interpret(CUBE).cube.pullback((t, 1, 1.0), wrt="t")
    t[:] = 0

    assert [back(1.0)["t"].tolist(), back(2.0)["t"].tolist()] == [[0, 12], [0, 24]]


def test_a_gradient_overwrites_out_but_adds_to_a_pair(interpret):
    cube, out, paired = interpret(CUBE).cube, floats(9, 9), floats(9, 9)

    assert cube.vjp((floats(1, 2), 1, 1.0), 1.0, out={"t": out})["t"] is out
    cube.vjp(((floats(1, 2), paired), 1, 1.0), 1.0)

    assert (out.tolist(), paired.tolist()) == ([0, 12], [9, 21])


def test_strided_and_double_precision_arrays_are_converted(interpret):
    table = np.arange(6.0).reshape(2, 3).T

    assert interpret(GATHER).gather(table, [2, 1]) == 5


def test_a_tensor_may_be_a_global_or_a_member_of_a_struct(interpret):
    module = interpret("""
        DiffTensorView<double> bias;
        struct Layer : IDifferentiable { DiffTensorView<double> weights; double gain; }
        [Differentiable] double f(Layer layer, int i) { return layer.gain * layer.weights[i] * bias[i]; }
    """)

    gradients = module.f.vjp({"layer": {"weights": [2, 3], "gain": 5}, "i": 1, "bias": [7, 11]}, 1.0)

    assert gradients["layer"]["gain"] == 33
    assert (gradients["layer"]["weights"].tolist(), gradients["bias"].tolist()) == ([0, 55], [0, 15])
    assert gradients["bias"].dtype == np.float64


def test_primal_and_plain_views_are_constants(interpret):
    module = interpret("""
        [Differentiable] float f(DiffTensorView t, TensorView<float> plain) { return t[0] * t.primal[0] * plain[0]; }
    """)

    gradients = module.f.vjp((floats(3), floats(5)), 1.0)

    assert {name: x.tolist() for name, x in gradients.items()} == {"t": [15]}


def test_sizes_beyond_the_rank_are_one(interpret):
    module = interpret("uint4 f(TensorView<float2> t) { return { t.dims(), t.size(1), t.size(2), t.stride(0) }; }")

    assert module.f(np.zeros((4, 3, 2))).tolist() == [2, 3, 1, 24]


def test_a_value_that_is_stored_and_read_back_keeps_its_derivative(interpret):
    module = interpret("""
        [Differentiable] float f(DiffTensorView scratch, int i, float x) {
            scratch[i] = x * x;
            scratch[i] *= x;
            return scratch[i] * x;
        }
    """)
    scratch = floats(7, 7)
    args = (scratch, [0, 1], [2.0, 3.0])

    assert module.f.vjp(args, 1.0, wrt="x")["x"].tolist() == [4 * 8, 4 * 27]
    assert module.f.hvp(args, {"x": 1.0}, wrt="x")["x"].tolist() == [12 * 4, 12 * 9]
    assert scratch.tolist() == [7, 7]
    assert module.f.jvp(args, {"x": 1.0})[1].tolist() == [4 * 8, 4 * 27]
    assert scratch.tolist() == [8, 27]


STORE = "[Differentiable] void f(DiffTensorView x, DiffTensorView y, int i) { y[i] = x[i] * x[1 - i]; }"


def test_the_cotangent_of_a_written_tensor_is_the_second_of_its_pair(interpret):
    f, x = interpret(STORE).f, floats(2, 3)

    assert f.vjp((x, (floats(0, 0), floats(1, 10)), [0, 1]), None, wrt="x")["x"].tolist() == [33, 22]
    with pytest.raises(sd.Error, match=r"only writes to `y`.*\(values, cotangent\)"):
        f.vjp((x, floats(0, 0), [0, 1]), None)


def test_an_array_that_is_both_read_and_written_is_read_as_it_was(interpret):
    both = floats(2, 3)

    interpret(STORE).f(both, both, [0, 1])

    assert both.tolist() == [6, 6]


def test_two_gradients_cannot_share_an_array(interpret):
    x, shared = floats(2, 3), floats(1, 1)

    with pytest.raises(sd.Error, match="cannot share memory"):
        interpret(STORE).f.vjp(((x, shared), (x.copy(), shared), 0), None)


def test_a_custom_derivative_adds_to_the_same_gradient_as_the_loads_do(interpret):
    module = interpret("""
        [BackwardDerivative(twice_bwd)]
        float twice(DiffTensorView t, int i) { return 2 * t.primal[i]; }
        void twice_bwd(DiffTensorView t, int i, float d) { float old; t.diff.diff.InterlockedAdd(i, 2 * d, old); }
        [Differentiable] float f(DiffTensorView t, int i, float s) { return s * (twice(t, i) + t[i] * t[i]); }
    """)

    assert module.f.vjp((floats(1, 5), [1, 1], 1.0), 1.0)["t"].tolist() == [0, 2 * (2 + 10)]
    assert module.f.vjp((floats(1, 5), 1, 1.0), 1.0, wrt="s") == {"s": 35}


def test_bwd_diff_in_a_shader_adds_to_the_diff_of_a_view_that_it_builds(interpret):
    module = interpret("""
        [Differentiable] float square(DiffTensorView t, int i) { return t[i] * t[i]; }
        void f(TensorView<float> values, TensorView<float> gradient, int i) {
            bwd_diff(square)(DiffTensorView(values, { gradient }), i, 1.0);
            DiffTensorView unbound;
            unbound.primal = values;
            bwd_diff(square)(unbound, i, 1.0);
        }
    """)
    gradient = floats(0, 0)

    module.f(floats(3, 4), gradient, [1, 1, 0])

    assert gradient.tolist() == [6, 16]


def test_a_tensor_is_a_constant_to_a_derivative_inside_another(interpret):
    module = interpret("""
        [Differentiable] float height(DiffTensorView t, float x) { return t[0] * t[1] * x * x; }
        [Differentiable] float slope(DiffTensorView t, float x) { return fwd_diff(height)(t, diffPair(x, 1.0)).d; }
    """)

    gradients = module.slope.vjp((floats(3, 5), [2.0, 2.0]), 1.0)

    assert (gradients["t"].tolist(), gradients["x"].tolist()) == ([40, 24], [30, 30])


def test_a_substitute_may_be_what_reads_the_tensor(interpret):
    module = interpret("""
        [PrimalSubstitute(exact)] float quick(DiffTensorView t) { return t.primal[0]; }
        [Differentiable] float exact(DiffTensorView t) { return t[0]; }
        [Differentiable] float f(DiffTensorView t) { return 3 * quick(t); }
    """)

    assert module.f.vjp((floats(1),), 1.0)["t"].tolist() == [3]


@pytest.mark.parametrize(
    "body",
    [
        "return plain(t[0]);",
        "return reads(t);",
        "t[1] = plain(t[0]); return 0;",
        "tile = t[0]; return tile;",
        "InterlockedAdd(tile, t[0]); return tile;",
    ],
)
def test_losing_a_tensors_derivative_is_an_error(body):
    with pytest.raises(sd.CompileError, match=r"not differentiable|is lost"):
        sd.loads(f"""
            groupshared float tile;
            float plain(float x) {{ return x; }}
            float reads(DiffTensorView t) {{ return t[0]; }}
            [Differentiable] float f(DiffTensorView t) {{ {body} }}
        """)


def test_reading_a_gradient_that_is_being_summed_is_refused(interpret):
    module = interpret("[Differentiable] float f(DiffTensorView t) { return t[0] * t.diff.diff[0]; }")

    with pytest.raises(sd.CompileError, match="room for one derivative"):
        module.f.vjp((floats(1),), 1.0)


def test_hvp_is_refused_where_a_custom_derivative_reads_tangents_from_the_tensor(interpret):
    module = interpret("""
        [ForwardDerivative(get_fwd)] [BackwardDerivative(get_bwd)]
        float get(DiffTensorView t) { return t.primal[0]; }
        DifferentialPair<float> get_fwd(DiffTensorView t) { return diffPair(t.primal[0], t.diff.diff[0]); }
        [Differentiable] void get_bwd(DiffTensorView t, float d) { t.diff.diff.InterlockedAdd(0, d); }
        [Differentiable] float f(DiffTensorView t) { return get(t) * get(t); }
    """)

    assert module.f.jvp((floats(3),), (floats(5),))[1] == 30
    with pytest.raises(sd.CompileError, match="no second derivative"):
        module.f.hvp((floats(3),), (floats(5),))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.f([1.0, 2.0], [0.0, 0.0], 0), "`y`.*wants a writable array"),
        (lambda m: m.f([1.0, 2.0], np.zeros(8, np.uint8), 0), "`y`.*uint8"),
        (lambda m: m.f((floats(1, 2), floats(1)), floats(0, 0), 0), r"`x`.*shape of its values"),
        (lambda m: m.f(None, floats(0, 0), 0), "`x`.*wants an array"),
        (
            lambda m: m.cube.jvp((floats(1, 2), 0, 1.0), {"t": floats(1, 2, 3)}),
            r"tangent of `t` wants the shape \(2,\)",
        ),
        (lambda m: m.cube.jvp(((floats(1), floats(1)), 0, 1.0), {"t": 1.0}), "`t` has two tangents"),
        (lambda m: m.cube.jacobian((floats(1, 2), 0, 1.0)), "leave it out with `wrt`"),
    ],
)
def test_a_wrong_argument_is_named(interpret, call, message):
    with pytest.raises(sd.Error, match=message):
        call(interpret(STORE + CUBE))


def test_gradcheck_finds_a_wrong_custom_gradient_of_a_tensor(interpret):
    module = interpret(f"""
        {CUBE}
        {STORE}
        [BackwardDerivative(wrong_bwd)] float wrong(DiffTensorView t, int i) {{ return 2 * t.primal[i]; }}
        void wrong_bwd(DiffTensorView t, int i, float d) {{ t.diff.diff.InterlockedAdd(i, 3 * d); }}
    """)

    assert sd.gradcheck(module.cube, (floats(1, 2), [0, 1], 2.0))
    assert sd.gradcheck(module.f, (floats(1, 2), floats(3, 4), [0, 1]))
    assert not sd.gradcheck(module.wrong, (floats(1, 2), [0, 1]))

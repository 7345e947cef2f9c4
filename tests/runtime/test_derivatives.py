"""The derivatives of a function, as Python asks for them."""

import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

SOURCE = """
    struct Spring : IDifferentiable { float stiffness; float2 end; no_diff float rest; }
    StructuredBuffer<float> table;
    RWStructuredBuffer<float> state;

    [Differentiable] float2 scale(float2 v, float k) { return v * k; }
    [Differentiable] float cubic(float x, float y) { return x * x * y; }
    [Differentiable] float repeat(float x, int n, no_diff float c) { return x * float(n) + c; }
    [Differentiable] float energy(Spring s) { return s.stiffness * (s.end.x - s.rest) + s.end.y; }
    [Differentiable] int split(float x, out float twice, inout float total) { twice = 2 * x; total *= x; return 7; }
    [Differentiable] float weigh(float x, float w[3]) { return w[0] + x * w[1] + x * x * w[2]; }
    [Differentiable] float lookup(float x) { return x * table[0]; }
    [Differentiable] float advance(float x) { float s = state[0]; state[0] = s + 1; return x * s; }
    [Differentiable] float compound(float x, int n) {
        [MaxIters(2)] for (int i = 0; i < n; i++) { x *= x * state[0]; state[0] += 1; }
        return x;
    }
    void scatter(int i, float d) { state[i] += d; }
    [BackwardDerivative(scatter)] float gather(int i) { return table[i]; }
    [Differentiable] float gathered(float x) { return x * gather(0); }
    [ForwardDifferentiable] float2 forward(float3 v) { return float2(v.x * v.y, 3 * v.z); }
    [Differentiable] float2 both(float3 v) { return float2(v.x * v.y, 3 * v.z); }
    float plain(float x) { return x; }
"""


@pytest.fixture(scope="module")
def m(interpret):
    return interpret(SOURCE)


def test_jvp_takes_a_tangent_left_out_as_zero(m):
    assert m.cubic.jvp((3, 2), (1, 10)) == (18, 12 + 90)
    assert m.cubic.jvp({"x": 3, "y": 2}, {"y": 1}) == m.cubic.jvp((3, 2), (None, 1)) == (18, 9)
    assert m.cubic.jvp((3, 2), {}) == (18, 0)


def test_a_gradient_has_the_shape_of_its_argument_so_a_broadcast_one_is_a_sum(anywhere):
    rng = np.random.default_rng(0)
    scale, cotangent = anywhere(SOURCE).scale, rng.normal(size=(5, 7, 2))
    v, k = rng.normal(size=(5, 1, 2)), rng.normal(size=7)

    grads = scale.vjp((v, k), cotangent)
    assert_allclose(grads["v"], (cotangent * k[:, None]).sum(axis=1, keepdims=True), 1e-5, 1e-6)
    assert_allclose(grads["k"], (cotangent * v).sum(axis=(0, 2)), 1e-5, 1e-6)

    shared = scale.vjp((v, [[2.0]]), cotangent[:, :1])["k"]
    assert shared.shape == (1, 1) and shared.dtype == np.float32
    assert_allclose(shared, (cotangent[:, :1] * v).sum(), 1e-5)


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_a_shared_gradient_is_accurate_and_repeatable_over_a_large_batch(on_opencl, schedule):
    weigh = on_opencl(SOURCE, schedule=schedule).weigh
    x = np.random.default_rng(0).uniform(0, 1, 3_000_001).astype(np.float32)
    first, second = (weigh.vjp((x, [1, 2, 3]), 1.0, wrt="w")["w"] for _ in range(2))
    assert_allclose(first, [np.sum(x.astype(float) ** k) for k in range(3)], 2e-6)
    assert_array_equal(first, second)


def test_an_empty_batch_gives_a_shared_argument_a_zero_gradient(m):
    loss, grads = m.weigh.value_and_grad((np.zeros(0), [1, 2, 3]))
    assert (loss, grads["x"].shape, grads["w"].tolist()) == (0, (0,), [0, 0, 0])


def test_only_differentiable_parameters_and_members_have_gradients(m):
    spring = {"stiffness": 2, "end": [5, 0], "rest": 1}
    assert m.repeat.vjp((1, 3, 0), 1) == {"x": 3}
    grads = m.energy.vjp((spring,), 1)["s"]
    assert {name: value.tolist() for name, value in grads.items()} == {"stiffness": 4, "end": [2, 1]}


def test_wrt_chooses_parameters_or_members(m):
    assert m.cubic.vjp((3, 2), 1, wrt=["y"]) == m.cubic.vjp((3, 2), 1, wrt="y") == {"y": 9}
    assert m.cubic.vjp((3, 2), 1, wrt=[]) == {}
    spring = {"stiffness": 2, "end": [5, 0], "rest": 1}
    assert m.energy.vjp((spring,), 1, wrt="s.stiffness") == {"s": {"stiffness": 4}}


def test_tangents_and_cotangents_mirror_several_results(m):
    assert m.split.jvp((3, 5), (1, 0)) == ((7, 6, 15), (0, 2, 5))
    assert m.split.vjp((3, 5), (None, 1, 10)) == {"x": 2 + 50, "total": 30}
    assert m.split.vjp((3, 5), (1, 1, None)) == {"x": 2, "total": 0}


def test_out_arrays_are_overwritten_and_returned(anywhere):
    cubic, x = anywhere(SOURCE).cubic, np.arange(20, dtype=np.float32)
    for dx in (np.full(20, 9, np.float32), np.full(40, 9, np.float32)[::2], np.full(20, 9.0)):
        out = {"x": dx, "y": np.full((), 9, np.float32)}
        grads = cubic.vjp((x, 2), 1, out=out)
        assert grads["x"] is dx and grads["y"] is out["y"]
        assert_array_equal(dx, 4 * x)
        assert out["y"] == np.sum(x**2)


def test_out_may_overlap_an_argument(anywhere):
    cells = np.arange(41, dtype=np.float32)
    anywhere(SOURCE).cubic.vjp((cells[:-1], 2), 1, out={"x": cells[1:]})
    assert_array_equal(cells[1:], 4 * np.arange(40))


def test_a_pullback_can_be_repeated_and_ignores_later_changes(m):
    x, table = np.array([1, 2], np.float32), np.array([3], np.float32)
    _, back = m.cubic.pullback((x, x))
    y, back_through_table = m.lookup.pullback({"x": x, "table": table})
    x[:] = table[:] = 0
    assert_array_equal(y, [3, 6])
    assert_array_equal(back(1)["x"], [2, 8])
    assert_array_equal(back([10, 0])["y"], [10, 0])
    assert_array_equal(back_through_table(1)["x"], [3, 3])


def test_a_pullback_sees_a_buffer_as_the_primal_found_it(m):
    state = np.array([5], np.float32)
    y, back = m.advance.pullback({"x": 2, "state": state})
    assert (y, back(1), back(1), state[0]) == (10, {"x": 5}, {"x": 5}, 6)


def test_a_pullback_replays_writes_on_a_copy(m):
    state = np.array([1], np.float32)
    y, back = m.compound.pullback({"x": 3, "n": 2, "state": state})  # 2 * x**4
    assert (y, back(1), back(1), state[0]) == (162, {"x": 216}, {"x": 216}, 3)


def test_a_custom_derivative_adds_to_the_buffer_itself_on_every_call(m):
    state = np.zeros(1, np.float32)
    _, back = m.gathered.pullback({"x": 3, "table": [5], "state": state})
    assert (back(1), back(1), state[0]) == ({"x": 5}, {"x": 5}, 6)


def test_a_failure_in_a_kernel_is_raised_with_its_place(anywhere):
    with pytest.raises(sd.DeviceError, match=r"(?s)ran past its \[MaxIters\(2\)\].*<string>:\d+"):
        anywhere(SOURCE).compound.vjp({"x": 1, "n": 5, "state": np.ones(1, np.float32)}, 1)


def test_a_dropped_pullback_frees_its_copies_at_once(on_opencl):
    cubic, x = on_opencl(SOURCE).cubic, np.ones(1 << 18, np.float32)
    cubic.pullback((x, x))[1](x)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(5):
            cubic.pullback((x, x))[1](x)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < x.nbytes / 4


def test_value_and_grad_sums_the_result_over_the_batch(anywhere):
    loss, grads = anywhere(SOURCE).cubic.value_and_grad(([1, 2, 3], 2))
    assert (loss, loss.dtype, grads["x"].tolist(), grads["y"]) == (28, np.float32, [4, 8, 12], 14)


@pytest.mark.parametrize("name", ["forward", "both"])
def test_a_jacobian_has_the_shape_of_batch_result_and_parameter(m, name):
    jacobian = m[name].jacobian(([[1, 2, 3], [4, 5, 6]],))["v"]
    assert_array_equal(jacobian, [[[2, 1, 0], [0, 0, 3]], [[5, 4, 0], [0, 0, 3]]])


def test_the_jacobian_of_a_shared_argument_is_not_summed(m):
    assert_array_equal(m.weigh.jacobian(([2, 3], [0, 0, 0]), wrt="w")["w"], [[1, 2, 4], [1, 3, 9]])
    assert m.split.jacobian((3, 5)) == {"x": (0, 2, 5), "total": (0, 0, 3)}


def test_hvp_is_the_hessian_times_the_tangents(anywhere):
    x, y, dx, dy = np.array([1.0, 2.0]), 3.0, np.array([5.0, 7.0]), 11.0
    products = anywhere(SOURCE).cubic.hvp((x, y), (dx, dy))
    assert_allclose(products["x"], 2 * y * dx + 2 * x * dy)
    assert_allclose(products["y"], np.sum(2 * x * dx))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.plain.jvp((1,), (1,)), "`plain` .* is not differentiable, so it has no `jvp`"),
        (lambda m: m.forward.vjp(([1, 2, 3],), 1), "`forward` .* is only forward-differentiable, so it has no `vjp`"),
        (lambda m: m.scale.value_and_grad(([1, 2], 3)), "one result is a scalar float, but `scale` gives float2"),
        (lambda m: m.cubic.vjp(1.0, 1), "must be a tuple or a dict"),
        (lambda m: m.cubic.vjp((1, 2), None), "the cotangent of `cubic` wants type float, but got None"),
        (lambda m: m.cubic.vjp(([1, 2], 2), [[1], [1]]), r"cotangent .* broadcasts to \(2,\), but got \(2, 1\)"),
        (lambda m: m.scale.vjp(([1, 2], 3), [1, 2, 3]), r"cotangent of the result .* \(\.\.\., 2\), but got \(3,\)"),
        (lambda m: m.split.vjp((1, 2), 1), "has 3 results .* a tuple of as many"),
        (lambda m: m.repeat.jvp((1, 2, 3), {"c": 1}), "`c` is not differentiable, so its tangent must be zero"),
        (lambda m: m.repeat.vjp((1, 2, 3), 1, wrt="n"), "`n`, which is not a differentiable input"),
        (lambda m: m.energy.vjp(({"stiffness": 1, "end": [0, 0], "rest": 0},), 1, "s.ends"), "did you mean `s.end`"),
        (lambda m: m.cubic.vjp((1, 2), 1, "x", {"y": np.zeros(())}), "has no gradient `y`"),
        (lambda m: m.cubic.vjp((1, 2), 1, out={"x": np.zeros(2)}), r"`out` for `x` wants .* \(\), but got .* \(2,\)"),
        (lambda m: m.cubic.vjp((1, 2), 1, out={"x": np.broadcast_to(0.0, ())}), "wants a writable array"),
    ],
)
def test_a_wrong_request_says_what_is_wrong(m, call, message):
    with pytest.raises(sd.Error, match=message):
        call(m)

"""The lanes schedule computes what one thread at a time would, whatever its lanes do and wherever they reach."""

import numpy as np
import pytest
from pytest import approx

from slangdiff.runtime import selection

COUNT = 37  # two full vectors of lanes and a part of one


@pytest.fixture
def in_lanes(on_opencl):
    return lambda source: on_opencl(source, schedule="lanes")


def test_arrays_and_matrices_of_each_element_are_transposed_in_and_out(in_lanes):
    f = in_lanes("""
        [Differentiable]
        float3 f(float2 a[5], float3x3 m, float long[70], int k) { return mul(m, float3(a[k], long[7 * k])) * a[4].x; }
    """).f
    rng = np.random.default_rng(0)
    a, m, long = (rng.normal(size=(COUNT, *shape)) for shape in [(5, 2), (3, 3), (70,)])
    k, weights, each = rng.integers(0, 4, COUNT), rng.normal(size=(COUNT, 3)), np.arange(COUNT)

    gradients = f.vjp((a, m, long, k), weights)

    v = np.c_[a[each, k], long[each, 7 * k]]
    d_v = np.einsum("ni,nij->nj", weights, m) * a[:, 4, :1]
    d_a, d_long = np.zeros_like(a), np.zeros_like(long)
    d_a[each, k], d_long[each, 7 * k] = d_v[:, :2], d_v[:, 2]
    d_a[:, 4, 0] = np.einsum("ni,nij,nj->n", weights, m, v)
    assert gradients["a"] == approx(d_a, abs=1e-5)
    assert gradients["long"] == approx(d_long, abs=1e-5)
    assert gradients["m"] == approx(np.einsum("ni,nj,n->nij", weights, v, a[:, 4, 0]), abs=1e-5)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_lanes_that_meet_in_a_large_shared_array_all_add_to_its_gradient(in_lanes, width):
    f = in_lanes(f"""
        [Differentiable]
        float{width} f(float{width} table[60][50], int i, int j) {{ return table[i][j] * table[i][j + 1]; }}
    """).f
    rng = np.random.default_rng(1)
    table, weights = rng.normal(size=(60, 50, width)), rng.normal(size=(COUNT, width))
    i, j = rng.choice([-1, 0, 59, 60], COUNT), rng.choice([0, 1, 48, 49], COUNT)

    padded = np.pad(table, [(0, 1), (0, 1), (0, 0)])  # what is out of range reads as zero
    want = np.zeros_like(padded)
    np.add.at(want, (i, j), weights * padded[i, j + 1])
    np.add.at(want, (i, j + 1), weights * padded[i, j])
    assert f.vjp((table, i, j), weights)["table"] == approx(want[:60, :50], abs=1e-5)


@pytest.mark.parametrize("scalar", ["float", "double"])
def test_lanes_that_crowd_into_a_few_cells_of_a_small_array_all_add_to_its_gradient(in_lanes, scalar):
    f = in_lanes(f"""
        [Differentiable]
        {scalar} f({scalar}3 table[40], int i, int shared) {{
            {scalar} total = table[shared].y;
            if (i % 3 != 0)
                total += table[i].x + 2 * table[i].z;
            return total;
        }}
    """).f
    rng = np.random.default_rng(2)
    i = rng.choice([-1, 0, 1, 38, 39, 40], 20_001)
    weights = rng.integers(-4, 5, len(i)).astype(float)

    want, counts = np.zeros((40, 3)), np.isin(i, [1, 38])
    np.add.at(want, i[counts], weights[counts, None] * [1, 0, 2])
    want[38, 1] = weights.sum()
    assert (f.vjp((np.ones((40, 3)), i, 38), weights)["table"] == want).all()


def test_a_lane_that_is_switched_off_cannot_keep_a_loop_running(in_lanes):
    f = in_lanes("""
        [Differentiable]
        float f(float x) {
            if (x > 0.0)
                while (x < 10.0) x *= 2.0;
            return x;
        }
    """).f
    assert f.vjp(([-1.0, 0.0, 1.0, 3.0, 20.0],), 1.0)["x"].tolist() == [1, 1, 16, 4, 1]


def test_a_shared_gradient_is_accurate_and_repeats_over_ten_million_elements(in_lanes):
    f = in_lanes("[Differentiable] float f(float k, float x) { return k * x; }").f
    x = np.random.default_rng(2).random(10**7, np.float32)
    first, second = (f.vjp((2.0, x), 1.0, wrt="k")["k"] for _ in range(2))
    assert first == second == approx(x.sum(dtype=np.float64), rel=1e-6)


@pytest.mark.parametrize("width", [4, 8, 16])
def test_one_lane_of_doubles_does_not_spoil_another(opencl, in_lanes, monkeypatch, width):
    monkeypatch.setattr(selection.select(opencl), "group_shapes", lambda *_, **__: [("lanes", width)])
    exact = {"fmod(a, b)": np.fmod, "pow(a, b)": np.power, "atan2(a, b)": np.arctan2}
    for name in ("exp", "exp2", "log", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
        exact[f"{name}(a)"] = lambda a, _, name=name: getattr(np, name)(a)
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
        exact[f"a{name}(a)"] = lambda a, _, name=name: getattr(np, f"arc{name}")(a)
    f = in_lanes(f"double[{len(exact)}] f(double a, double b) {{ return {{ {', '.join(exact)} }}; }}").f
    values = [0.0, 1.0, -1.0, 0.25, -0.001, 2.5, -7.25, 100.0, 3e9, 1.5e300, 1e-300, 5e-324, np.inf, np.nan]
    a, b = np.random.default_rng(3).choice(values, (2, 2000))

    with np.errstate(all="ignore"):
        for got, (call, function) in zip(f(a, b).T, exact.items(), strict=True):
            np.testing.assert_allclose(got, function(a, b), rtol=4e-15, atol=1e-307, err_msg=call)


@pytest.mark.parametrize(("type", "dtype"), [("int", np.int32), ("uint", np.uint32)])
def test_integers_keep_their_bits_though_they_are_moved_as_floats(in_lanes, type, dtype):
    f = in_lanes(f"""
        {type}4 f({type} a, {type}2 b, {type}3 c, {type}4 d, {type}3 table[50], int k)
        {{
            return {type}4(a, b.x ^ b.y, c.x ^ c.z, table[k].y) + d + {type}4(table[k].xz, c.y, 0);
        }}
    """).f
    rng = np.random.default_rng(2)
    nans_and_subnormals = np.array([0x7F800001, 0xFFC00123, 1, 0x80000000, 0x7FFFFFFF, 12345], np.uint32).view(dtype)
    shapes = [(COUNT,), (COUNT, 2), (COUNT, 3), (COUNT, 4), (50, 3)]
    a, b, c, d, table = (rng.choice(nans_and_subnormals, shape) for shape in shapes)
    k = rng.integers(0, 50, COUNT)

    first = np.c_[a, b[:, 0] ^ b[:, 1], c[:, 0] ^ c[:, 2], table[k, 1]]
    assert (f(a, b, c, d, table, k) == first + d + np.c_[table[k, 0], table[k, 2], c[:, 1], 0 * a]).all()


def test_on_a_cpu_only_the_kernel_asks_for_its_group_and_it_does_no_more(in_lanes, opencl, monkeypatch):
    device, sources = selection.select(opencl), []
    if device.is_gpu:
        pytest.skip("a GPU compiles a kernel once as it is")
    launcher = device.launcher
    monkeypatch.setattr(device, "launcher", lambda kernel: sources.append(kernel.source) or launcher(kernel))
    f = in_lanes("""
        [Differentiable] [noinline] float pick(float table[5000], int k) { return table[k] * table[k]; }
        [Differentiable] float f(float table[5000], int k) { return pick(table, k) + pick(table, k + 1); }
    """).f
    table, k = np.arange(5000) % 7, np.arange(4000)

    counts = np.bincount(np.r_[k, k + 1], minlength=5000)
    assert (f.vjp((table, k), 1.0)["table"] == 2 * table * counts).all()
    work, kernel = sources[0].split("\nkernel void")
    assert "get_group_id" not in work
    assert kernel.count(";") == 1

"""A wave is 32 threads or elements in a row, of which those that reach an operation take part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd
from slangdiff.cli import main

X = np.random.default_rng(0).integers(1, 9, 40)
LANE = np.arange(40) % 32


def by_wave(combine, reached=True):
    """For each element, `combine` of the values in its wave that are reached, with their lanes, and its own lane."""
    reached = np.broadcast_to(reached, 40)
    waves = [(np.arange(40) // 32 == k // 32) & reached for k in range(40)]
    return [combine(X[wave], LANE[wave], LANE[k]) if reached[k] else -1 for k, wave in enumerate(waves)]


def bits(lanes):
    return np.int64(sum(1 << int(k) for k in lanes)).astype(np.int32)


OPERATIONS = {
    "WaveActiveSum(x)": lambda x, lanes, own: x.sum(),
    "WaveActiveMin(float2(x, 5)).x": lambda x, lanes, own: x.min(),
    "WavePrefixMax(uint(x))": lambda x, lanes, own: x[lanes < own].max(initial=0),
    "WaveActiveBitAnd(x | 16)": lambda x, lanes, own: np.bitwise_and.reduce(x | 16),
    "WaveMultiPrefixInclusiveProduct(x, uint4(0xf0f))": lambda x, lanes, own: x[
        (lanes <= own) & np.isin(lanes // 4, [0, 2])
    ].prod(),
    "WaveActiveBallot(x > 4).x": lambda x, lanes, own: bits(lanes[x > 4]),
    "WaveMatch(x).x": lambda x, lanes, own: bits(lanes[x == x[lanes == own]]),
    "WavePrefixCountBits(x > 4)": lambda x, lanes, own: (x[lanes < own] > 4).sum(),
    "WaveIsFirstLane()": lambda x, lanes, own: own == lanes[0],
    "WaveReadLaneFirst(x)": lambda x, lanes, own: x[0],
    "WaveReadLaneAt(x, WaveGetLaneIndex() + 3)": lambda x, lanes, own: x[lanes == own + 3].sum(),
    "QuadReadAcrossY(x)": lambda x, lanes, own: x[lanes == own ^ 2].sum(),
    "QuadAll(x > 2)": lambda x, lanes, own: (x[lanes // 4 == own // 4] > 2).all(),
    "WaveActiveAllEqual(int2(1, x > 0))": lambda x, lanes, own: True,
}


def check_operations(load):
    f = load(f"""
        int[{len(OPERATIONS)}] f(int x) {{
            if (x == 3) return {{ {", ".join(["-1"] * len(OPERATIONS))} }};
            return {{ {", ".join(f"int({each})" for each in OPERATIONS)} }};
        }}
    """).f

    for (name, combine), got in zip(OPERATIONS.items(), f(X).T, strict=True):
        assert_array_equal(got, by_wave(combine, X != 3), name)


def test_the_lanes_that_reach_an_operation_take_part_in_it(interpret):
    check_operations(interpret)


@pytest.mark.slow
def test_each_device_has_the_same_waves(anywhere):
    check_operations(anywhere)


@pytest.mark.slow
def test_lanes_meet_in_each_pass_of_a_loop_and_again_after_it(anywhere):
    kernel = anywhere("""
        [numthreads(40, 1, 1)]
        void run(uint i : SV_DispatchThreadID, uniform StructuredBuffer<int> x, uniform RWStructuredBuffer<int3> y) {
            int met = 0;
            for (int k = 0; k < x[i]; k++) met += WaveActiveCountBits(true);
            y[i] = int3(met, WaveActiveSum(1), 10 * WaveGetNumWaves() + WaveGetWaveIndex());
        }
    """).run
    y = np.zeros((40, 3), np.int32)

    kernel.dispatch(40, x=X.astype(np.int32), y=y)

    assert_array_equal(y[:, 0], by_wave(lambda x, lanes, own: np.minimum(x, x[own]).sum()))
    assert_array_equal(y[:, 1:], [[32, 20]] * 32 + [[8, 21]] * 8)


SUMMED_BY_WAVE = """
    [BackwardDerivative(fetch_bwd)] float fetch(DiffTensorView t, int i) { return t.primal[i]; }
    void fetch_bwd(DiffTensorView t, int i, float d) {
        float sum = WaveActiveSum(d);
        if (WaveIsFirstLane()) t.diff.diff.InterlockedAdd(i, sum);
    }
    [Differentiable] float f(DiffTensorView t, int n) {
        float y = 0;
        for (int i = 0; i < n; i++) y += fetch(t, i) * n;
        return y;
    }
"""


def test_a_custom_derivative_sums_over_the_lanes_that_were_in_the_same_pass(anywhere):
    gradient = anywhere(SUMMED_BY_WAVE).f.vjp((np.ones(8, np.float32), X), 1.0)["t"]

    assert_array_equal(gradient, [X[i < X].sum() for i in range(8)])


def test_the_reverse_sweep_sees_what_the_wave_gave_on_the_way_forward(interpret):
    f = interpret("""
        [Differentiable] float f(float y, int n) {
            [MaxIters(8)] for (int i = 0; i < n; i++) y *= no_diff WaveActiveSum(0.125);
            return y;
        }
    """).f
    slopes = by_wave(lambda x, lanes, own: np.prod([(x > i).sum() / 8 for i in range(x[own])]))

    assert_allclose(f.vjp((np.ones(40), X), 1.0)["y"], slopes, rtol=1e-6)
    assert_allclose(f.jvp((np.ones(40), X), {"y": 1.0})[1], slopes, rtol=1e-6)
    assert sd.gradcheck(f, (np.ones(3), X[:3]))
    with pytest.raises(sd.ArgumentError, match="which elements form the waves"):
        f.jacobian((np.ones(40), X))


def test_a_derivative_may_go_into_a_wave_but_not_come_out_of_it(interpret):
    f = interpret("[Differentiable] float f(float x) { return x == WaveActiveMax(x) ? x * x : 0; }").f

    assert f.vjp(([1.0, 3.0, 2.0],), 1.0)["x"].tolist() == [0, 6, 0]
    with pytest.raises(sd.CompileError, match="`WaveActiveSum` is not differentiable"):
        interpret("[Differentiable] float f(float x) { return WaveActiveSum(x); }")


def test_a_function_with_waves_is_translated_only_with_its_kernel(tmp_path, capsys):
    path = tmp_path / "waves.slang"
    path.write_text("int count(bool b) { return WaveActiveCountBits(b); }")

    assert main(["translate", str(path), "-f", "count"]) == 0
    assert "kernel void count_kernel" in capsys.readouterr().out
    assert main(["translate", str(path), "-f", "count", "--functions-only"]) != 0
    assert "cannot be translated as a function alone" in capsys.readouterr().err


def test_a_sum_of_halves_is_a_half(interpret):
    assert interpret("float f(half x) { return WaveActiveSum(x); }").f([2048.0, 1.0]).tolist() == [2048, 2048]


@pytest.mark.slow
def test_a_custom_derivative_may_use_waves_in_a_broadcast(anywhere):
    f = anywhere(
        SUMMED_BY_WAVE + "[Differentiable] float g(DiffTensorView t, int n, float x) { return f(t, n) * x; }"
    ).g

    gradients = f.vjp((np.ones(8, np.float32), X[:, None], [1.0, 2.0]), 1.0)

    assert_array_equal(gradients["t"], [3 * X[i < X].sum() for i in range(8)])
    assert_array_equal(gradients["x"], [(X * X).sum()] * 2)


@pytest.mark.slow
def test_whole_waves_of_a_larger_group_are_summed_apart(anywhere):
    kernel = anywhere("""
        [numthreads(64, 1, 1)]
        void run(uint i : SV_DispatchThreadID, uniform RWStructuredBuffer<float> y) {
            if (i % 3 != 0) y[i] = WaveActiveSum(y[i]);
        }
    """).run
    y, reached = np.arange(64, dtype=np.float32), np.arange(64) % 3 != 0
    expected = np.where(reached, (y * reached).reshape(2, 32).sum(1).repeat(32), y)

    kernel.dispatch(64, y=y)

    assert_array_equal(y, expected)


def test_a_tensor_that_lanes_may_exchange_is_refused_in_reverse(interpret):
    f = interpret("""
        [Differentiable] float f(DiffTensorView t, int i) { t[i] *= 2; return t[WaveActiveMin(i)]; }
    """).f

    with pytest.raises(sd.CompileError, match="a wave operation cannot be differentiated in reverse"):
        f.vjp((np.ones(2, np.float32), [0, 1]), 1.0)

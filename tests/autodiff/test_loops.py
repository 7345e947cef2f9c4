"""Any loop differentiates, in bounded memory."""

import math

import numpy as np
import pytest
from inspection import arrays, finished
from pytest import approx

POWER = """
    [Differentiable]
    double f(double x, int n) {
        double y = 1.0;
        %s
        for (int i = 0; i < n; i++) y *= x;
        return y;
    }
"""


@pytest.mark.parametrize("hint", ["", "[MaxIters(1)]", "[MaxIters(3)]", "[MaxIters(4)]"])
def test_a_loop_may_make_any_number_of_passes_whatever_its_hint(interpret, hint):
    n = np.array([-2, *range(34), 128, 129, 300])
    want = np.maximum(n, 0) * 1.01 ** (n - 1.0)
    assert interpret(POWER % hint).f.vjp((np.full(len(n), 1.01), n), 1.0)["x"] == approx(want, rel=1e-12)


def test_lanes_that_leave_in_different_segments_each_keep_their_tape(anywhere):
    module = anywhere("""
        [Differentiable]
        float f(float x, float limit) {
            float y = 1.0;
            [MaxIters(3)]
            while (y < limit) y *= x;
            return y;
        }
    """)
    passes = np.arange(37) * 7 % 41
    gradient = module.f.vjp((np.full(37, 1.25), 1.25 ** (passes - 0.5)), 1.0, wrt=["x"])["x"]
    assert gradient == approx(passes * 1.25 ** (passes - 1.0), rel=1e-5)


def test_a_million_data_dependent_passes_fit_in_fixed_memory(on_opencl):
    source = """
        [Differentiable]
        double f(double x, no_diff double limit) {
            double y = 1.0;
            while (y < limit) y *= x;
            return y;
        }
    """
    x, n = 1 + 1e-6, 1_000_000
    assert on_opencl(source).f.vjp((x, x ** (n - 0.5)), 1.0)["x"] == approx(n * x ** (n - 1), rel=1e-8)
    assert sum(map(math.prod, arrays(finished(source, wrt=["x"])).values())) < 1000


def test_checkpoints_hold_the_arrays_that_the_loop_writes(anywhere):
    module = anywhere("""
        [Differentiable]
        float f(float u[5], float rate, int steps) {
            [MaxIters(2)]
            for (int t = 0; t < steps; t++) {
                float next[5];
                for (int i = 0; i < 5; i++) next[i] = u[i] + rate * (u[i - 1] - 2.0 * u[i] + u[i + 1]);
                u = next;
            }
            return u[1];
        }
    """)
    # Reads past the ends give zero, so a step multiplies by a tridiagonal matrix.
    laplacian = np.eye(5, k=1) + np.eye(5, k=-1) - 2 * np.eye(5)
    u, steps = np.array([1.0, 4.0, 2.0, 8.0, 5.0]), np.array([0, 1, 2, 7, 12])
    powers = [np.linalg.matrix_power(np.eye(5) + 0.2 * laplacian, n) for n in range(13)]
    gradients = module.f.vjp((u, 0.2, steps), 1.0)
    assert gradients["u"] == approx(sum(powers[n][1] for n in steps), rel=1e-5)
    assert gradients["rate"] == approx(sum(n * (powers[n - 1] @ laplacian @ u)[1] for n in steps), rel=1e-5)


def test_a_loop_reads_an_array_as_it_was_before_later_writes(interpret):
    module = interpret("""
        [Differentiable]
        float f(float x, int n) {
            float a[3] = { x, 2.0 * x, 3.0 * x };
            float y = 1.0;
            for (int i = 0; i < n; i++) y *= a[i];
            a[n - 1] = 100.0;
            return y + a[n - 1];
        }
    """)
    assert module.f.vjp((2.0, 3), 1.0)["x"] == approx(18 * 2.0**2)


def test_derivatives_nest_in_any_order_through_a_loop_that_outruns_its_tape(interpret):
    module = interpret("""
        [Differentiable]
        double f(double x) {
            double y = x;
            [MaxIters(2)]
            while (y < 20.0) y *= x;
            return y;
        }
        [Differentiable] double fwd(double x) { return fwd_diff(f)(diffPair(x, double(1))).d; }
        [Differentiable] double bwd(double x) { var p = diffPair(x); bwd_diff(f)(p, 1.0); return p.d; }
        [Differentiable] double bwd_bwd(double x) { var p = diffPair(x); bwd_diff(bwd)(p, 1.0); return p.d; }
    """)
    # At 1.5 the loop stops at the eighth power.
    for slope in (module.fwd, module.bwd):
        assert slope.jvp((1.5,), (1.0,))[1] == approx(56 * 1.5**6)
        assert slope.vjp((1.5,), 1.0)["x"] == approx(56 * 1.5**6)
    assert module.bwd_bwd.jvp((1.5,), (1.0,))[1] == approx(336 * 1.5**5)
    assert module.bwd_bwd.vjp((1.5,), 1.0)["x"] == approx(336 * 1.5**5)


HEAT = """
    [Differentiable]
    double f(double x, int steps) {
        double a[SIZE];
        a[0] = x;
        for (int t = 0; t < steps; t++)
            for (int i = 0; i < SIZE; i++) a[i] *= x;
        return a[0];
    }
"""


def test_a_loop_over_a_large_array_keeps_few_copies_of_it():
    sizes = arrays(finished(HEAT.replace("SIZE", "100000"), wrt=["x"])).values()
    assert max(map(math.prod, sizes)) == 8 * 100_000


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_a_stack_of_checkpoints_that_is_cut_short_still_reaches_every_pass(interpret, monkeypatch, levels):
    monkeypatch.setattr("slangdiff.autodiff.loops.most_checkpoints", lambda _: levels)
    source = HEAT.replace("SIZE", "2").replace("for (int t", "[MaxIters(1)] for (int t")
    steps = np.array([0, 1, 2, 7, 8, 15, 31, 47])
    assert interpret(source).f.vjp((np.full(8, 1.01), steps), 1.0)["x"] == approx((steps + 1) * 1.01**steps)

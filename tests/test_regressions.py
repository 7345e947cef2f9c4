"""Small programs that the compiler once got wrong. Each expected value is worked out by hand."""

import math

from pytest import approx


def test_a_branch_on_the_negation_of_the_condition_around_it(interpret):
    module = interpret("""
        [Differentiable]
        float f(float x) {
            bool positive = x > 0.0;
            bool other = !positive;
            if (positive) {
                x = sin(x);
                if (other) {} else { x *= x; }
            }
            return x + float(other);
        }
    """)

    assert module.f.jvp((1.0,), (1.0,)) == approx((math.sin(1.0) ** 2, math.sin(2.0)))


def test_an_array_of_bools_starts_false_and_reads_false_out_of_range(anywhere):
    module = anywhere("""
        [Differentiable]
        float f(float x, int written, int read) {
            bool seen[3];
            seen[written] = true;
            return seen[read] ? x * x : x;
        }
    """)

    assert module.f.vjp(([3.0] * 3, 1, [0, 1, 7]), 1.0)["x"].tolist() == [1, 6, 1]


def test_a_read_is_used_after_a_branch_that_writes_an_array_of_its_own(anywhere):
    module = anywhere("""
        [Differentiable]
        float twice(float x, int n) {
            if (n > 0) { float c[3]; c[n] = x; x += c[2 * n - 1]; }
            return x;
        }
        [Differentiable]
        float f(float x, int n) {
            float b[3] = { 1.0, 5.0, 1.0 };
            b[n] = x;
            return b[1] * twice(x, n);
        }
    """)

    assert module.f(3.0, [0, 1]).tolist() == [5 * 3, 3 * 6]
    assert module.f.vjp(([3.0, 3.0], [0, 1]), 1.0)["x"].tolist() == [5, 4 * 3]

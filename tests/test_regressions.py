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

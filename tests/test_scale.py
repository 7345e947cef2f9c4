"""Long programs differentiate: no pass recurses once per term, arm or statement, and no branch nests for each."""

import numpy as np
import pytest
from pytest import approx

pytestmark = pytest.mark.slow


def test_an_expression_of_two_thousand_terms(interpret):
    terms = " + ".join(f"{k}.0 * x * x" for k in range(2000))
    f = interpret(f"[Differentiable] double f(double x) {{ return {terms}; }}").f
    assert f.vjp((1.5,), 1.0)["x"] == approx(3.0 * sum(range(2000)))
    assert f.jvp((1.5,), (1.0,))[1] == approx(3.0 * sum(range(2000)))


def test_a_chain_of_five_hundred_else_ifs(on_opencl):
    arms = " else ".join(f"if (x < {k + 1}.0) y = {k}.0 * x * x;" for k in range(500))
    f = on_opencl(f"[Differentiable] float f(float x) {{ float y = x; {arms} return y; }}", schedule="items").f
    x = np.array([0.5, 7.5, 255.5, 499.5, 600.0])
    assert f.vjp((x,), 1.0)["x"] == approx([*(2 * np.floor(x) * x)[:4], 1.0])


def test_a_function_of_five_thousand_lines(interpret):
    lines = "\n".join(["y = y * x;", "if (y > 0.0) y = y / x + x;"] * 2500)
    f = interpret(f"[Differentiable] double f(double x) {{ double y = 1.0;\n{lines}\nreturn y; }}").f
    assert f.vjp((1.5,), 1.0)["x"] == approx(2500.0)

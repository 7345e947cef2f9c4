"""What the optimiser leaves of a function, and that it still computes the same."""

import pytest
from inspection import evaluate, finished, nodes, ops

from slangdiff.ir.builder import Builder
from slangdiff.ir.nodes import Call, Function, Loop, Slot
from slangdiff.ir.types import I32
from slangdiff.opt.fuse import fuse_loops


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("return (3 + 4) * 2 - 1;", 13),
        ("return float(int8_t(200)) + float(uint8_t(300));", -56 + 44),
        ("return float(uint(int(7.9)));", 7),
        ("const float a[3] = { 1, 2, 4 }; float b[3] = a; return b[2] + b[0];", 5),
        ("struct P { float x; int n; }; P p = { 1.5, 2 }; P q = p; return q.x * q.n;", 3),
        ("return float4(1, 2, 3, 4).wzyx.yx.x;", 3),
        ("return transpose(float2x3(1, 2, 3, 4, 5, 6))[2][0];", 3),
        ("int k = 2; if (k > 1) k = 5; else k = n; return k;", 5),
        ("int k = 1; for (int i = 0; i < n; i++) { if (k != 1) k = i; } return k;", 1),
        ("int j = 3, k = 3; for (int i = 0; i < n; i++) { int t = j; j = k; k = t; } return j + k;", 6),
        ("float s = 0; [ForceUnroll] for (int i = 0; i < 9; i++) { if (i == 4) break; s += i; } return s;", 6),
    ],
)
def test_constants_fold_to_a_fixed_point_and_dead_code_goes(body, want):
    source = f"float f(int n) {{ {body} }}"
    function = finished(source)
    assert not nodes(function)
    assert function.results[0].value == want
    assert evaluate(finished(source, optimize=False), [3]) == [want]


def test_identity_casts_and_copies_leave_nothing():
    function = finished("float f(float3 v) { float3 w = float3(v).zyx; return float(w.z) * 1.0; }")
    assert function.results == function.params[:1]


@pytest.mark.parametrize("expression", ["x * 0.0", "x - x", "x / x", "x + 0.0"])
def test_identities_that_fail_for_nan_or_signed_zero_are_not_used(expression):
    assert len(ops(finished(f"float f(float x) {{ return {expression}; }}"))) == 1


def test_a_common_subexpression_is_computed_once():
    assert ops(finished("float f(float x, float y) { return sin(x * y) * sin(y * x); }")) == ["mul", "sin", "mul"]


def test_a_small_integer_power_is_a_product():
    function = finished("float f(float x) { return pow(x, 5.0); }")
    assert set(ops(function)) == {"mul"}
    assert evaluate(function, [-2.0]) == [-32.0]


def test_a_loop_stays_a_loop_unless_asked():
    loop = "for (int i = 0; i < 4; i++) x = sin(x); return x;"
    assert nodes(finished(f"float f(float x) {{ {loop} }}"), Loop)
    assert ops(finished(f"float f(float x) {{ [ForceUnroll] {loop} }}")) == ["sin"] * 4


def test_code_does_not_double_with_each_level_of_a_call_tree():
    levels = ["[Differentiable] float g0(float x) { return x * x; }"]
    levels += [f"[Differentiable] float g{k + 1}(float x) {{ return g{k}(x + 1) * g{k}(x - 1); }}" for k in range(30)]
    derivative = finished("\n".join(levels), "g30", wrt=["x"])
    assert nodes(derivative, Call)
    assert len(nodes(derivative)) < 20_000


def test_the_leaves_of_an_array_are_copied_in_one_loop():
    function = finished("void f(float4 a[8], out float4 b[8]) { b = a; }")
    assert len(nodes(function, Loop)) == 1


def test_loops_that_depend_on_each_other_stay_apart():
    """Built by hand, since only loops that have one span are ever joined."""
    a, b = Slot(I32, "a", (8,)), Slot(I32, "b", (8,))
    builder = Builder([a, b])
    builder.each((8,), lambda k: builder.store(a, k, k[0]))
    builder.each((8,), lambda k: builder.store(b, k, builder.load(a, [builder.apply("sub", 7, k[0])])))
    reversed_a = [0] * 8
    evaluate(fuse_loops(Function("f", builder.finish(()))), [[0] * 8, reversed_a])
    assert reversed_a == [7, 6, 5, 4, 3, 2, 1, 0]

"""Interface values are tagged unions of the types that can reach them."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd

CURVES = """
    interface ICurve : IDifferentiable {
        [Differentiable] float at(float x);
        [Differentiable] [mutating] void scale(float s);
    }
    struct Line : ICurve {
        float slope;
        [Differentiable] float at(float x) { return slope * x; }
        [Differentiable] [mutating] void scale(float s) { slope *= s; }
    }
    struct Quadratic : ICurve {
        float c[2];
        [Differentiable] float at(float x) { return c[0] + c[1] * x * x; }
        [Differentiable] [mutating] void scale(float s) { c[0] *= s; c[1] *= s; }
    }
    [Differentiable] ICurve make(int k, float a) {
        if (k == 0) { Line line = { a }; return line; }
        Quadratic quadratic = { { a, a * a } };
        return quadratic;
    }
"""


def slopes(function, args, name):
    """The derivative with respect to the first argument, in both modes."""
    return [function.jvp(args, (1.0,))[1], function.vjp(args, 1.0)[name]]


@pytest.mark.parametrize(("k", "slope"), [(0, 12.0), (1, 112.0)])
def test_derivatives_pass_through_payloads_and_mutating_methods(interpret, k, slope):
    module = interpret(
        CURVES + "[Differentiable] float f(float a, int k) { var c = make(k, a); c.scale(a); return c.at(3.0); }"
    )

    # At a = 2: 3 a^2 has slope 12, and a^2 + 9 a^3 has 4 + 108.
    assert slopes(module.f, (2.0, k), "a") == approx([slope] * 2)


def test_a_loop_may_change_what_a_variable_or_an_element_holds(interpret):
    module = interpret(
        CURVES
        + """
        [Differentiable] float f(float a) {
            Line line = { a };
            ICurve current = line;
            ICurve all[3];
            float sum = 0.0;
            for (int i = 0; i < 3; i++) {
                all[i] = current;
                sum += all[max(i - 1, 0)].at(1.0);
                current = make(1 - i, a);
            }
            return sum;
        }
    """
    )

    # The terms are a, a, and a + a^2.
    assert module.f(2.0) == approx(10.0)
    assert slopes(module.f, (2.0,), "a") == approx([7.0, 7.0])


def test_the_host_passes_an_interface_value_as_a_tag_and_payloads(interpret):
    source = CURVES + "[Differentiable] float f(ICurve curve, float x) { return curve.at(x); }"
    module = interpret(source, conformances=[("ICurve", "Line", 4), ("ICurve", "Quadratic", 7)])
    curve = {"type": [4, 7], "Line": {"slope": [2.0, 2.0]}, "Quadratic": {"c": [[1.0, 3.0]] * 2}}

    assert module.f(curve, 2.0).tolist() == [4.0, 13.0]
    gradient = module.f.vjp((curve, 2.0), np.ones(2))["curve"]
    assert gradient["Line"]["slope"].tolist() == [2.0, 0.0]
    assert gradient["Quadratic"]["c"].tolist() == [[0.0, 0.0], [1.0, 4.0]]


def test_a_pair_of_interface_values_goes_through_both_derivatives(interpret):
    module = interpret(
        CURVES
        + """
        [Differentiable] float at3(ICurve curve) { return curve.at(3.0); }
        float forward(int k) { return fwd_diff(at3)(fwd_diff(make)(k, diffPair(2.0, 1.0))).d; }
        float backward(int k) {
            var curve = diffPair(make(k, 2.0));
            bwd_diff(at3)(curve, 1.0);
            var a = diffPair(2.0);
            bwd_diff(make)(k, a, curve.d);
            return a.d;
        }
    """
    )

    # At a = 2: 3 a has slope 3, and a + 9 a^2 has 37.
    assert module.forward([0, 1]).tolist() == module.backward([0, 1]).tolist() == [3.0, 37.0]


NESTED = """
    interface ITerm { int value(); }
    struct One : ITerm { int value() { return 1; } }
    struct Twice : ITerm { ITerm inner; int value() { return 2 * inner.value(); } }
    ITerm twice(ITerm inner) { Twice result = { inner }; return result; }
"""


def test_a_type_may_hold_its_own_interface_to_a_known_depth(interpret):
    module = interpret(
        NESTED + "int f(int k) { ITerm term = twice(One()); if (k > 0) term = twice(term); return term.value(); }"
    )

    assert module.f([0, 1]).tolist() == [2, 4]


def test_nesting_without_bound_is_refused(interpret):
    module = interpret(
        NESTED
        + "int f(int n) { ITerm term = One(); for (int i = 0; i < n; i++) term = twice(term); return term.value(); }"
    )

    with pytest.raises(sd.CompileError, match="inside itself"):
        module.f(2)


def test_recursion_through_dispatch_is_refused(interpret):
    module = interpret("""
        interface IStep { int run(int n); }
        int again(IStep step, int n) { return n > 0 ? step.run(n - 1) : 0; }
        struct Step : IStep { int run(int n) { return again(this, n); } }
        int f(int n) { return again(Step(), n); }
    """)

    with pytest.raises(sd.CompileError, match=r"(?i)recurs|calls itself"):
        module.f(2)


def test_a_dynamic_object_is_read_from_bytes(interpret):
    source = CURVES + "float f(uint id, float2 data) { return createDynamicObject<ICurve>(id, data).at(2.0); }"
    module = interpret(source, conformances=[("ICurve", "Line", 4), ("ICurve", "Quadratic", 7)])

    assert module.f([4, 7, 99], [3.0, 5.0]).tolist() == [6.0, 23.0, 0.0]


@pytest.mark.parametrize("kind", range(4))
def test_each_material_passes_gradcheck(kind):
    module = sd.load(Path(__file__).parents[3] / "shaders" / "materials.slang", device="interpreter")

    assert sd.gradcheck(module.shade, (kind, [0.8, 0.5, 0.3], 0.4, [0.1, 0.2, 1.1], [0.3, -0.4, 0.8], [-0.2, 0.5, 0.9]))


def test_a_buffer_stores_an_interface_value_as_a_header_and_a_payload(interpret):
    source = """
        [anyValueSize(12)] interface IShape { int area(); }
        struct Square : IShape { int side; int area() { return side * side; } }
        struct Box : IShape { int2 sides; int area() { return sides.x * sides.y; } }
        struct Item { int count; IShape shape; }
        RWStructuredBuffer<Item> items;
        [numthreads(1, 1, 1)] void main() {
            Square square = { items[0].shape.area() };
            items[1].shape = square;
        }
    """
    module = interpret(source, conformances=[("IShape", "Square", 4), ("IShape", "Box", 7)])
    words = np.array([[1, 0, 0, 7, 0, 2, 3, 0], [2, 9, 9, 9, 9, 9, 9, 9]], np.uint32)

    module.main.dispatch((1, 1, 1), items=words.reshape(-1).view(np.uint8))
    assert words[1].tolist() == [2, 0, 0, 4, 0, 6, 0, 0]

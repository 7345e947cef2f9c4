"""`fwd_diff` and `bwd_diff` in shaders, custom derivatives, and the derivatives that are exported whole."""

import itertools

import numpy as np
import pytest
from inspection import evaluate
from pytest import approx

import slangdiff as sd
from slangdiff.front.lower import Lowering
from slangdiff.front.sema.program import check_text
from slangdiff.pipeline import Pipeline

STEP = """
    [Differentiable] void step(float weights[2], inout float state[2], out float copy[2], inout float total) {
        state[0] = state[0] * weights[0];
        state[1] = state[1] * state[0] + weights[1];
        copy = state;
        total *= state[1];
    }
"""


def test_bwd_diff_leaves_primal_values_alone_and_overwrites_gradients(interpret):
    module = interpret(
        STEP
        + """
        typealias Pair = DifferentialPair<float[2]>;
        void f(out Pair weights, out Pair state, out float copy[2], out float2 total) {
            weights = Pair({2, 3}, {99, 99});
            state = Pair({5, 7}, {1, 0});
            copy = {10, 0};
            var pair = diffPair(4.0, 1.0);
            bwd_diff(step)(weights, state, copy, pair);
            total = float2(pair.p, pair.d);
        }
    """
    )

    # The scalar being differentiated is 11 s0 w0 + t (s1 s0 w0 + w1).
    weights, state, copy, total = module.f()
    assert (weights["p"].tolist(), weights["d"].tolist()) == ([2, 3], [55 + 140, 4])
    assert (state["p"].tolist(), state["d"].tolist()) == ([5, 7], [22 + 56, 40])
    assert (copy.tolist(), total.tolist()) == ([10, 0], [4, 73])


def test_an_exported_derivative_keeps_its_signature_whatever_is_asked_for():
    program = check_text("[Differentiable] void f(float a, inout float b, inout float c[1]) { b *= a; c[0] *= b; }")
    lowering = Lowering(program)

    def derivative(mode, wrt):
        c, dc = [5.0], [1.0]
        function = Pipeline().finish(lowering.export(program.find("f"), mode, wrt).function)
        return [*evaluate(function, [2.0, 1.0, 3.0, 1.0, c, dc]), *c, *dc]

    assert derivative("fwd", None) == [6, 3 + 2, 30, 15 + 10 + 6]
    assert derivative("fwd", {"a"}) == [6, 3, 30, 15]
    assert derivative("bwd", None) == [2, 3 + 15, 3, 2 + 10, 5, 6]
    assert derivative("bwd", {"a"}) == [2, 3 + 15, 3, 0, 5, 0]
    assert derivative("bwd", {"c"}) == [2, 0, 3, 0, 5, 6]


SLOPE = {
    "fwd": "return fwd_diff({f})(diffPair(x, 1.0)).d;",
    "bwd": "var pair = diffPair(x); bwd_diff({f})(pair, 1.0); return pair.d;",
}


@pytest.mark.parametrize("modes", list(itertools.product(SLOPE, repeat=3)), ids="-".join)
def test_derivatives_nest_in_any_order_through_a_data_dependent_loop(interpret, modes):
    source = "[Differentiable] float f0(float x) { float y = 1.0; while (y < 20.0) y *= x; return y; }"
    for k, mode in enumerate(modes):
        source += f"[Differentiable] float f{k + 1}(float x) {{ {SLOPE[mode].format(f=f'f{k}')} }}"
    module = interpret(source)

    # Near x = 2 the function is x^5.
    assert [module[f"f{k}"](2.0) for k in range(4)] == approx([32, 80, 160, 240])


def test_operators_nest_directly(interpret):
    module = interpret("""
        [Differentiable] float cube(float x) { return x * x * x; }
        float forward_over_backward(float x) {
            var pair = diffPair(diffPair(x, 0.0), diffPair(1.0, 0.0));
            fwd_diff(bwd_diff(cube))(pair, diffPair(1.0, 0.0));
            return pair.d.d;
        }
        float backward_over_backward(float x) {
            var pair = diffPair(diffPair(x, 0.0), diffPair(0.0, 1.0));
            var seed = diffPair(1.0);
            bwd_diff(bwd_diff(cube))(pair, seed);
            return pair.d.p;
        }
    """)

    assert [module.forward_over_backward(2.0), module.backward_over_backward(2.0)] == [12.0, 12.0]


def test_custom_derivatives_of_arrays_add_to_what_other_uses_give(interpret):
    module = interpret("""
        typealias Pair = DifferentialPair<float[2]>;
        void mix_fwd(Pair a, inout Pair b, out Pair c) {
            b = Pair(b.p, {10 * a.d[0], b.d[1]});
            c = Pair(a.p, {0, 100 * a.d[1]});
        }
        void mix_bwd(inout Pair a, inout Pair b, float c[2]) {
            a = Pair(a.p, {10 * b.d[0], 100 * c[1]});
            b = Pair(b.p, {0, b.d[1]});
        }
        [ForwardDerivative(mix_fwd)] [BackwardDerivative(mix_bwd)]
        void mix(float a[2], inout float b[2], out float c[2]) { c = a; }

        [Differentiable] float f(float a[2]) {
            float b[2] = a, c[2] = a;
            mix(a, b, c);
            return a[0] + b[0] + b[1] + c[0] + c[1];
        }
    """)

    assert module.f.vjp(([1.0, 2.0],), 1.0)["a"].tolist() == [11, 101]
    assert module.f.jvp(([1.0, 2.0],), (np.eye(2),))[1].tolist() == [11, 101]


def test_a_custom_derivative_reaches_globals_that_the_function_does_not(interpret):
    module = interpret("""
        uniform float gain;
        static float offset = 1.0;
        void f_bwd(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, gain * d + offset); }
        [BackwardDerivative(f_bwd)] float f(float x) { return x; }
    """)

    assert module.f.vjp({"x": 1.0, "gain": 3.0}, 2.0)["x"] == 7.0


def test_a_substitute_stands_in_only_inside_derivatives(interpret):
    module = interpret("""
        float hard(float x, out float a[1]) { a[0] = floor(x); return floor(x); }
        [PrimalSubstituteOf(hard)] [Differentiable] float soft(float x, out float a[1]) { a[0] = x; return x * x; }
        [Differentiable] float f(float x) { float a[1]; float y = hard(x, a); return y + a[0]; }
    """)

    assert module.f(1.5) == 2.0
    assert module.f.jvp((1.5,), (1.0,)) == (3.75, 4.0)


def test_treat_as_differentiable_is_zero_in_a_mode_without_a_custom_derivative(interpret):
    module = interpret("""
        DifferentialPair<float> f_fwd(DifferentialPair<float> x) { return diffPair(x.p * x.p, 7.0 * x.d); }
        [TreatAsDifferentiable] [ForwardDerivative(f_fwd)] float f(float x) { return x * x; }
    """)

    assert module.f.jvp((3.0,), (1.0,)) == (9.0, 7.0)
    assert module.f.vjp((3.0,), 1.0)["x"] == 0.0


ONE_MODE = """
    void g_bwd(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, 2.0 * x.p * d); }
    [BackwardDerivative(g_bwd)] float g(float x) { return x * x; }
    [Differentiable] float f(float x) { return g(x); }
"""


def test_a_missing_mode_is_an_error_and_never_zero(interpret):
    module = interpret(ONE_MODE)

    assert module.f.vjp((3.0,), 1.0)["x"] == 6.0
    with pytest.raises(sd.CompileError, match="`g` has no forward derivative"):
        module.f.jvp((3.0,), (1.0,))


def test_nesting_needs_the_custom_derivative_to_be_differentiable(interpret):
    slope = f"[Differentiable] float slope(float x) {{ {SLOPE['bwd'].format(f='f')} }}"

    assert interpret(f"[Differentiable] {ONE_MODE} {slope}").slope.vjp((3.0,), 1.0)["x"] == 2.0
    with pytest.raises(sd.CompileError, match="`g_bwd` is not differentiable"):
        interpret(ONE_MODE + slope).slope.vjp((3.0,), 1.0)


def test_the_other_half_of_a_pointer_follows_it(interpret):
    module = interpret("""
        struct Span : IDifferentiablePtrType {
            typealias Differential = Span;
            RWStructuredBuffer<float> cells;
            int start;
        }
        RWStructuredBuffer<float> values, gradients;

        void load_bwd(DifferentialPtrPair<Span> span, int k, float d) { span.d.cells[span.d.start + k] += d; }
        [BackwardDerivative(load_bwd)] float load(Span span, int k) { return span.cells[span.start + k]; }
        [Differentiable] float product(Span span) {
            Span copies[2] = { span, span };
            float y = 1.0;
            for (int k = 0; k < 2; k++) y *= load(copies[k], k);
            return y;
        }
        [numthreads(1, 1, 1)] void main() {
            bwd_diff(product)(DifferentialPtrPair<Span>({ values, 0 }, { gradients, 1 }), 1.0);
        }
    """)
    gradients = np.zeros(3, np.float32)

    module.main.dispatch((1, 1, 1), values=np.array([2, 3], np.float32), gradients=gradients)
    assert gradients.tolist() == [0, 3, 2]


def test_a_custom_forward_derivative_moves_the_other_half_of_a_pointer_in_both_modes(interpret):
    module = interpret("""
        struct Address : IDifferentiablePtrType { typealias Differential = Address; int index; }
        typealias Pair = DifferentialPtrPair<Address>;
        RWStructuredBuffer<float> memory;

        Pair advance_fwd(Pair a, int n) { return Pair(advance(a.p, n), advance(a.d, n)); }
        [ForwardDerivative(advance_fwd)] Address advance(Address a, int n) { return { a.index + n }; }

        DifferentialPair<float> load_fwd(Pair a) { return diffPair(load(a.p), load(a.d)); }
        void load_bwd(Pair a, float d) { memory[a.d.index] += d; }
        [ForwardDerivative(load_fwd)] [BackwardDerivative(load_bwd)] float load(Address a) { return memory[a.index]; }

        [Differentiable] float product(Address a) {
            float y = 1.0;
            for (int k = 0; k < 2; k++) { y *= load(a); a = advance(a, 1); }
            return y;
        }
        [numthreads(1, 1, 1)] void main() {
            memory[6] = fwd_diff(product)(Pair({ 0 }, { 2 })).d;
            bwd_diff(product)(Pair({ 0 }, { 4 }), 1.0);
        }
    """)
    memory = np.array([2, 3, 10, 100, 0, 0, 0], np.float32)

    module.main.dispatch((1, 1, 1), memory=memory)
    assert memory[4:].tolist() == [3, 2, 10 * 3 + 2 * 100]


def test_a_custom_derivative_may_change_the_derivative_of_an_array_that_the_function_leaves_alone(interpret):
    module = interpret("""
        void seed_fwd(inout DifferentialPair<float[1]> a) { a = DifferentialPair<float[1]>(a.p, {5}); }
        [ForwardDerivative(seed_fwd)] void seed(inout float a[1]) {}
        [ForwardDifferentiable] float f(float x) { float a[1] = {1}; seed(a); return a[0]; }
    """)

    assert module.f.jvp((1.0,), (1.0,)) == (1.0, 5.0)


def test_a_substitute_that_calls_what_it_replaces_is_refused(interpret):
    module = interpret("""
        float f(float x) { return x; }
        [PrimalSubstituteOf(f)] [Differentiable] float twice(float x) { return 2.0 * f(x); }
    """)

    with pytest.raises(sd.CompileError, match="`twice` stands in for itself"):
        module.f.vjp((1.0,), 1.0)

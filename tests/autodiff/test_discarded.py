"""A value that does not reach the result puts no NaN into a derivative."""

import pytest
from pytest import approx

HELPERS = """
    [Differentiable] [PreferRecompute] float inverse(float x) { return 1.0 / x; }
    [Differentiable] [PreferRecompute] float product(float x, float y) { return x * y; }
    [Differentiable] [PreferRecompute] float encode(float x) { return pow(x, 0.45); }

    [ForwardDerivative(root_fwd)] [BackwardDerivative(root_bwd)]
    float root(float x) { return sqrt(x); }
    [Differentiable]
    DifferentialPair<float> root_fwd(DifferentialPair<float> x) { return diffPair(sqrt(x.p), 0.5 * x.d / sqrt(x.p)); }
    [Differentiable]
    void root_bwd(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, 0.5 * d / sqrt(x.p)); }
"""

# At x = 0 and n = 0 each of these is 3x + x² and a constant.
BODIES = {
    "conditional": "float r = log(x); return x > 1.0 ? r : y;",
    "branch": "float r = x / (x * x); if (n > 0) y += r; return y;",
    "min": "return y + min(1.0 / (x * x), 8.0);",
    "max": "return y + max(log(x * x), -8.0);",
    "clamped operand": "return y + acos(clamp(x + 2.0, -1.0, 1.0));",
    "floored operand": "return y + pow(max(x - 1.0, 0.0), 0.5);",
    "infinite second derivative": "float r = pow(x, 1.5); return select(n > 0, r, y);",
    "loop that does not run": "float r = rsqrt(x); for (int i = 0; i < n; i++) y *= r; return y;",
    "last carried value": "float r = y; for (int i = 0; i < n + 1; i++) { y = r; r = 1.0 / r; } return y;",
    "array element": "float a[2] = { y, log(x) }; return a[n];",
    "overwritten element": "float a[2]; a[n] = log(x); a[n] = y; return a[0];",
    "call": "float r = inverse(x); return n > 0 ? r : y;",
    "custom derivative": "float r = root(x); return n > 0 ? r : y;",
    # An infinite slope behind a factor that is zero.
    "gamma": "return y + pow(saturate(n - 0.5) * (x + 2.0), 0.45);",
    "gamma of a clamped input": "return y + pow(max(x - 1.0, 0.0) * (x + 2.0), 0.45);",
    "gamma through logarithms": "return y + exp2(0.45 * log2(n * (x + 2.0)));",
    "gamma after tone mapping": "return y + pow(1.0 - exp(-n * (x + 2.0)), 0.45);",
    "gamma of a quotient": "return y + pow(n / (x + 2.0), 0.45);",
    "gamma of a highlight": "return y + pow(pow(float(n), x + 8.0), 0.45);",
    "gamma of a fused product": "return y + pow(fma(float(n), x + 2.0, 0.0), 0.45);",
    "gamma of a sum": "float c; for (int i = 0; i < n + 3; i++) c += n * sin(x + i); return y + pow(c, 0.45);",
    "gamma of an element": "float a[2] = { n * (x + 2.0), y }; return y + pow(a[n], 0.45);",
    "gamma of a call": "return y + pow(product(n, x + 2.0), 0.45);",
    "gamma in a call": "return y + encode(n * (x + 2.0));",
    "attenuation": "return y + exp(-1.0 / (n * (x + 2.0)));",
    "mask": "return y + n * pow(x, 0.45);",
    "constant mask": "return y + 0.0 * pow(x, 0.45);",
    "mask in a call": "return y + product(n, pow(x, 0.45));",
    "mask on a call": "return y + n * encode(x);",
    "blend": "return lerp(y, asin(1.0 - x), float(n));",
}


def load(interpret, body, **options):
    function = f"[Differentiable] float f(float x, int n) {{ float y = 3.0 * x + x * x; {body} }}"
    slope = "[Differentiable] float slope(float x, int n) { var p = diffPair(x); bwd_diff(f)(p, n, 1.0); return p.d; }"
    return interpret(HELPERS + function + slope, **options)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_first_derivatives_ignore_what_was_discarded(interpret, body, optimize):
    f = load(interpret, body, optimize=optimize).f
    assert f.jvp((0.0, 0), {"x": 1.0})[1] == 3.0
    assert f.vjp((0.0, 0), 1.0)["x"] == 3.0


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_second_derivatives_do_too(interpret, body):
    slope = load(interpret, body).slope
    assert slope.jvp((0.0, 0), {"x": 1.0})[1] == 2.0
    assert slope.vjp((0.0, 0), 1.0)["x"] == 2.0


def test_an_adjoint_that_happens_to_be_zero_keeps_its_own_derivative(interpret):
    module = interpret("""
        [Differentiable]
        float f(float x, int n) {
            float y = sin(x);
            for (int i = 0; i < n; i++) y = y * y;
            return y;
        }
    """)
    assert module.f.hvp((0.0, 1), {"x": 1.0})["x"] == approx(2.0)  # of sin²


def test_a_zero_cotangent_discards_its_result(anywhere):
    module = anywhere("[Differentiable] float2 f(float x) { return float2(3.0 * x, x * log(x)); }")
    assert module.f.vjp(([0.0, 1.0],), [[1.0, 0.0], [1.0, 1.0]])["x"] == approx([3.0, 4.0])


def test_unlit_pixels_add_nothing_to_a_shared_gradient(anywhere):
    f = anywhere("[Differentiable] float f(float facing, float gain) { return pow(saturate(facing) * gain, 0.5); }").f
    assert f.vjp(([-0.5, 0.5, 0.0], 2.0), 1.0, wrt="gain")["gain"] == approx(0.25)
    assert f.jvp(([-0.5, 0.5, 0.0], 2.0), {"gain": 1.0})[1] == approx([0.0, 0.25, 0.0])


@pytest.mark.parametrize("term", ["root(n * (x + 2.0))", "acos(1.0 - n * (x + 2.0))", "atan2(n * (x + 2.0), n * x)"])
def test_any_infinite_slope_behind_a_zero_factor_adds_nothing(interpret, term):
    f = load(interpret, f"return y + {term};").f
    assert f.jvp((0.0, 0), {"x": 1.0})[1] == f.vjp((0.0, 0), 1.0)["x"] == 3.0


def test_a_zero_factor_keeps_its_own_derivative(interpret):
    f = interpret("[Differentiable] float f(float a, float b) { return pow(a * b + 4.0, 0.5); }").f
    assert f.vjp((0.0, 3.0), 1.0) == approx({"a": 0.75, "b": 0.0})
    assert f.hvp((0.0, 3.0), {"a": 1.0}) == approx({"a": -9 / 32, "b": 0.25})


def test_a_singularity_that_reaches_the_result_is_not_hidden(interpret):
    module = interpret("[Differentiable] float f(float x, int n) { return n > 0 ? log(x) : x; }")
    assert module.f.vjp((0.0, 1), 1.0)["x"] == float("inf")


@pytest.mark.parametrize("formula", ["1.0 / (1.0 + exp(-x))", "x / (1.0 + exp(-x))", "2.0 / (exp(-x) + exp(x))"])
def test_a_quotient_whose_exponential_has_overflowed_is_flat(interpret, formula):
    loop = f"float y; for (int i = 0; i < n; i++) y = (y + 1.0) * ({formula}); return y;"
    for body in (f"return {formula};", loop):
        f = interpret(f"[Differentiable] float f(float x, int n) {{ {body} }}").f
        assert f.vjp((-200.0, 2), 1.0)["x"] == f.jvp((-200.0, 2), (1.0,))[1] == 0.0


@pytest.mark.parametrize("size", [1e-15, 1e15])
def test_the_slope_of_normalize_survives_a_very_short_or_long_vector(interpret, size):
    f = interpret("[Differentiable] float f(float2 v) { return normalize(v).x; }").f
    assert f.vjp(([3 * size, 4 * size],), 1.0)["v"] * size == approx([16 / 125, -12 / 125], rel=1e-5)

"""Derivatives of means against what calculus gives. An edge at `x(t)` adds its jump times `x'(t)`."""

import math

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd

# With t = 0.3, the slope by t of the mean over 0 < x < 1.
LINES = {
    "a branch": ("if (x < t) return 3.0; return 1.0;", 2),
    "select": ("return select(x > t * t, 5.0, 1.0);", -4 * 0.6),
    "step, and a slope beside it": ("return step(t, x) * x * t;", (1 - 3 * 0.09) / 2),
    "floor": ("return floor(2.0 * x + t);", 1),
    "ceil": ("return ceil(x - t);", -1),
    "trunc": ("return trunc(2.0 * x - 1.0 + 4.0 * t);", 4),
    "round": ("return round(x + t);", 1),
    "frac, whose jump cancels its slope": ("return frac(x + t);", 0),
    "fmod": ("return fmod(x + 1.0, 5.0 * t);", 1.5 * 5 - 5 * 0.5),
    "sign": ("return sign(x - t);", -2),
    "a quotient by abs": ("return (x - t) / abs(x - t);", -2),
    "a conversion": ("return float(int(x + 2.0 * t) * 7);", 14),
    "an index": ("float a[3] = { 2, 5, 11 }; return a[uint(2.0 * x + t)];", (3 + 6) / 2),
    "a loop's exit": ("float n = 0; for (float y = x; y < 4.0 * t; y += 1.0) n += 1.0; return n;", 4),
    "a break": ("int i = 0; for (; i < 9; i++) if (x * i > t + 1.0) break; return min(i, 3);", 1 / 2),
    "a switch": ("switch (int(x + t)) { case 0: return 2.0; default: return 7.0; }", 5),
    "the cut of atan2": ("return atan2(x - t, -1e4);", -2 * math.pi),
    "the pole of atan": ("return atan(1e4 / (x - t));", -math.pi),
    "a margin that is flat on one side": ("return max(x - t, 0.0) > 0.0 ? 1.0 : 0.0;", -1),
    "an equality": ("return saturate(x + t) == 1.0 ? 1.0 : 0.0;", 1),
    "a NaN across the edge": ("return sqrt(frac(x + t)) < 2.0 * t ? 0.0 : 1.0;", -2 * 0.6 * 2),
    "three edges in one cell": ("return step(t, x) + 2.0 * step(1.2 * t, x) + step(1.4 * t, x);", -1 - 2.4 - 1.4),
    "a thin band": ("return x > t && x < 1.2 * t ? 1.0 : 0.0;", 0.2),
    "a thin line": ("return abs(x - 0.4) < 0.1 * t ? 1.0 : 0.0;", 0.2),
    "many equal steps in one cell": ("return floor(32.0 * (x + t));", 32),
    "a decision that does not matter, on the edge": ("return (x < 0.3 ? 0.0 : x - 0.3) + step(t, x);", -1),
    "two jumps on one edge": ("return step(t, x) + 3.0 * step(2.0 * t - 0.3, x);", -1 - 6),
    "a hidden edge": ("return x < 0.6 ? 1.0 : x < t ? 2.0 : 3.0;", 0),
    "a function that is not differentiable": ("return inside(x, t) ? 1.0 : 0.0;", 2),
    "a float from one, that only decides": ("return gap(x, t) < 0.0 ? 1.0 : 0.0;", 2),
    "an array that a callee writes": ("float a[2]; fill(a, x, t); return a[int(t * 4.0)] < 0.0 ? 1.0 : 0.0;", 1),
    "a static": ("held += x; return isBelow(t) ? 1.0 : 0.0;", 1),
    "a derivative": ("return fwd_diff(square)(diffPair(x, 1.0)).d < t ? 1.0 : 0.0;", 0.5),
    "a custom derivative in the margin": ("return x < twice(t) ? 1.0 : 0.0;", 2),
    "a custom derivative that stands for the jump": ("return straight(x + t);", 1),
    "a detached place": ("return detach(2.0 * x) < t ? 1.0 : 0.0;", 0.5),
    "a detached parameter": ("return step(detach(t), x) + step(2.0 * t, x);", -2),
    "a call with no_diff": ("return step(2.0 * t, x) + no_diff ramp(x, t);", -2),
}
HELPERS = """
static float held;
bool inside(float x, float t) { return x < 2.0 * t; }
float gap(float x, float t) { return x - 2.0 * t; }
float ramp(float x, float t) { return frac(x + t); }
bool isBelow(float t) { return held < t; }
[Differentiable] void fill(out float a[2], float x, float t) { a[0] = 1.0; a[1] = x - t; }
[Differentiable] float square(float x) { return x * x; }
float twice(float t) { return 2.0 * t; }
float straight(float x) { return round(x); }
[ForwardDerivativeOf(twice)]
DifferentialPair<float> twiceAhead(DifferentialPair<float> t) { return diffPair(2.0 * t.p, 2.0 * t.d); }
[BackwardDerivativeOf(twice)]
void twiceBack(inout DifferentialPair<float> t, float d) { t = diffPair(t.p, 2.0 * d); }
[ForwardDerivativeOf(straight)]
DifferentialPair<float> straightAhead(DifferentialPair<float> x) { return diffPair(round(x.p), x.d); }
[BackwardDerivativeOf(straight)]
void straightBack(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, d); }
"""


def line(load, body, samples=2, **options):
    source = f"{HELPERS} [Differentiable] float f(float x, float t) {{ {body} }}"
    return load(source, **options).f.averaged("x", size=1, samples=samples)


@pytest.mark.parametrize("case", LINES)
def test_a_jump_along_a_line(interpret, case):
    body, slope = LINES[case]
    mean = line(interpret, body, samples=10 if "slope beside" in case else 2)

    assert mean.vjp((0.5, 0.3), 1.0)["t"] == approx(slope, rel=2e-3, abs=2e-3)


@pytest.mark.parametrize("case", ["a break", "two jumps on one edge", "a custom derivative in the margin", "a static"])
def test_forward_mode_agrees_with_no_optimisation(interpret, case):
    body, slope = LINES[case]

    assert line(interpret, body, optimize=False).jvp((0.5, 0.3), {"t": 2.0})[1] == approx(2 * slope, rel=2e-3)


def test_the_value_is_the_mean_at_the_middles_of_the_cells(interpret):
    f = interpret("float f(float2 p) { return p.x * p.x + step(2.6, p.y); }").f

    assert f.averaged("p", size=(1, 4), samples=2)([1, 2]) == approx((0.75**2 + 1.25**2) / 2 + 0.5)


def test_moving_the_box_moves_the_edge_within_it(interpret):
    assert line(interpret, "return step(t, x);").vjp((0.5, 0.3), 1.0) == {"x": approx(1), "t": approx(-1)}


@pytest.mark.parametrize(
    "body",
    [
        "return sin(t * x) / (1.0 + x * x);",
        "return min(x, t) + abs(x - 2.0 * t);",
        "if (x < t) return t - x; return 3.0 * (x - t);",
        "float y = 4.0 * x + t; return lerp(square(floor(y)), square(floor(y) + 1.0), frac(y));",
    ],
)
def test_a_continuous_function_gets_the_mean_of_its_ordinary_gradient(interpret, body):
    f = interpret(f"{HELPERS} [Differentiable] float f(float x, float t) {{ {body} }}").f
    ordinary = f.vjp(([0.25, 0.75], 0.3), 0.5)["t"]

    assert f.averaged("x", size=1).vjp((0.5, 0.3), 1.0)["t"] == approx(ordinary, rel=1e-6)


def centres(count, axes=2):
    side = (np.arange(count) + 0.5) * 2 / count - 1
    return np.stack(np.meshgrid(*[side] * axes), axis=-1)


SHAPES = """
[Differentiable]
float discs(no_diff float2 p, float2 centre, float near, float far)
{
    if (length(p - centre) < near) return 3.0;
    return length(p + centre) < far ? 1.0 : 0.0;
}

[Differentiable]
float ball(float3 p, float radius) { return dot(p, p) < radius * radius; }

[Differentiable]
float marched(float2 p, float radius)
{
    float3 at = float3(p, -2.0);
    for (int i = 0; i < 200 && at.z < 2.0; i++)
    {
        float gap = length(at) - radius;
        if (gap < 1e-3) return 1.0 + 0.01 * at.z;
        at.z += gap;
    }
    return 0.0;
}
"""


def discs(load, count, samples):
    """Of radius 0.5, each through the other's centre. So the near one hides a third of the other's edge."""
    mean = load(SHAPES).discs.averaged("p", size=2 / count, samples=samples)
    return mean, (centres(count), [0.2, 0.15], 0.5, 0.5), (2 / count) ** 2


def test_the_slope_of_a_discs_area_is_as_much_of_its_edge_as_is_seen(anywhere):
    mean, args, area = discs(anywhere, 16, 2)

    got = mean.vjp(args, area)

    assert got["far"] == approx(2 * math.pi * 0.5 * 2 / 3, rel=0.03)
    assert got["near"] == approx(2 * math.pi * 0.5 * (3 * 2 / 3 + 2 / 3), rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("load", ["on_opencl", "on_glsl", "on_wgsl", "on_cuda"])
def test_forward_mode_gives_the_same_on_every_target(request, load):
    mean, args, area = discs(request.getfixturevalue(load), 128, 1)

    assert mean.jvp(args, {"far": 1.0})[1].sum() * area == approx(2 * math.pi * 0.5 * 2 / 3, rel=0.01)


def test_the_slope_of_a_balls_volume_is_its_surface(on_opencl):
    mean = on_opencl(SHAPES).ball.averaged("p", size=(2 / 32,) * 3)

    assert mean.vjp((centres(32, 3), 0.7), (2 / 32) ** 3)["radius"] == approx(4 * math.pi * 0.49, rel=0.005)


def test_a_marchers_steps_add_nothing_to_its_outline(on_opencl):
    mean = on_opencl(SHAPES).marched.averaged("p", size=2 / 64)

    # The integral is pi r^2 - 0.01 * 2/3 pi r^3.
    exact = 2 * math.pi * 0.6 - 0.02 * math.pi * 0.36
    assert mean.vjp((centres(64), 0.6), (2 / 64) ** 2)["radius"] == approx(exact, rel=0.01)


def test_a_box_that_is_not_square_sees_a_slanted_edge(interpret):
    f = interpret("[Differentiable] float f(float2 p, float t) { return p.y < 0.1 * p.x + t; }").f

    assert f.averaged("p", size=(4, 1), samples=20).vjp(([0, 0], 0.1), 1.0)["t"] == approx(1, rel=0.01)


def test_aligned_shapes_keep_their_own_edges(interpret):
    source = """
        [Differentiable]
        float f(float2 p, float left, float right)
        {
            if (p.y < left && p.x < 0.0) return 1.0;
            return p.y < right && p.x > 0.0 ? 5.0 : 0.0;
        }"""

    got = interpret(source).f.averaged("p", size=1).vjp(([0, 0], 0.125, 0.125), 1.0)

    assert (got["left"], got["right"]) == (approx(0.5), approx(2.5))


def test_a_nearest_texel_moves_with_its_coordinates(interpret):
    source = """
        [Differentiable]
        float f(float2 uv, float shift, Texture2D<float> image, SamplerState nearest)
        {
            return image.SampleLevel(nearest, uv + float2(shift, 0), 0);
        }"""
    mean = interpret(source).f.averaged("uv", size=(0.5, 0.25))
    image = np.array([[1, 4, 9, 16]], np.float32)

    got = mean.vjp(([0.5, 0.5], 0.1, image, sd.Sampler(filter="nearest")), 1.0)

    assert got["shift"] == approx((16 - 4) / 0.5)
    assert got["image"] == approx(np.array([[0, 0.5, 0.5, 0]]))


def test_an_edge_may_be_set_by_a_tensor_or_a_uniform(interpret):
    source = """
        uniform float level;
        [Differentiable]
        float f(float x, DiffTensorView<float> ends) { return step(ends[1], x) + 3.0 * step(level, x); }"""
    mean = interpret(source).f.averaged("x", size=1)

    got = mean.vjp({"x": 0.5, "ends": np.float32([0, 0.3]), "level": 0.6}, 1.0, wrt=["ends", "level"])

    assert got == {"ends": approx([0, -1]), "level": approx(-3)}


def test_every_result_has_its_mean_and_its_jumps(interpret):
    source = """
        [Differentiable]
        float2 f(double x, float t, inout float a[2], out float b)
        {
            b = x < t ? 7.0 : 0.0;
            a[1] *= x < 2.0 * t ? 1.0 : 0.0;
            return float2(1.0, float(x < t));
        }"""
    mean, args = interpret(source).f.averaged("x", size=1, samples=10), (0.5, 0.3, [5, 2])

    values, slopes = mean.jvp(args, {"t": 1.0})
    got = mean.vjp(args, ([1, 1], [1, 10], 100))

    assert np.hstack(values) == approx([1, 0.3, 5, 1.2, 2.1])
    assert np.hstack(slopes) == approx([0, 1, 0, 4, 7])
    assert (got["t"], *got["a"]) == approx((1 + 40 + 700, 1, 6))

"""What is particular to WGSL. test_shaders.py has what it shares with GLSL."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import slangdiff as sd
from slangdiff.backends.wgsl.device import adapters


@pytest.mark.parametrize("type", ["double", "int64_t"])
def test_64_bit_types_are_refused_at_their_place(on_wgsl, type):
    with pytest.raises(sd.CompileError, match=rf"(?s)WGSL has no `{type}`.*:2:"):
        on_wgsl(f"float f(float x) {{\n return float({type}(x) * 3); }}").f(1)


def test_branches_deeper_than_a_browser_takes_are_refused(on_wgsl):
    nested = "".join(f"if (x > {k}) {{ y += x;" for k in range(65)) + "}" * 65
    with pytest.raises(sd.CompileError, match="over 60 deep"):
        on_wgsl(f"float f(float x) {{ float y = 0; {nested} return y; }}").f(1)


def test_without_wgpu_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(sd.DeviceError, match="pip install wgpu"):
        adapters.__wrapped__()


def test_arithmetic_on_literals_may_overflow_or_give_nan(on_wgsl):
    source = """
        float[6] f(float x) {
            float zero = 0, most = 3.4028235e38;
            int highest = 2147483647;
            return { log(zero), sqrt(zero - 1), most * 2, x / zero, highest + 1, -uint(x) };
        }
    """
    assert_array_equal(on_wgsl(source, optimize=False).f(256), [-np.inf, np.nan, np.inf, np.inf, -(2**31), 2**32 - 256])


def test_an_array_starts_as_zeros_in_each_pass(on_wgsl):
    source = """
        float f(int n, int j) {
            float sum = 0;
            for (int i = 0; i < n; i++) { float a[4] = {}; a[j] += 1; sum += a[n & 3]; }
            return sum;
        }
    """
    assert_array_equal(on_wgsl(source).f(5, [1, 2]), [5, 0])


def test_comparisons_in_a_list_are_not_taken_for_a_type(on_wgsl):
    source = """
        [noinline] int pick(bool p, bool q) { return int(p) + 2 * int(q); }
        int f(int a, int b) { return pick(a < b, b > 1) + 4 * int(select(a > 0, a > b, a < b)); }
    """
    assert_array_equal(on_wgsl(source, optimize=False).f([0, 3, 1], 2), [7, 6, 3])


def test_a_nan_cotangent_is_not_taken_for_zero(on_wgsl):
    f = on_wgsl("[Differentiable] float f(float x) { return pow(x, 0.5); }").f
    with np.errstate(all="ignore"):
        assert_array_equal(np.isnan(f.vjp((np.ones(2),), [np.nan, 1])["x"]), [True, False])


def test_uniform_arrays_matrices_and_bools_lie_as_declared(on_wgsl):
    module = on_wgsl("""
        uniform bool flags[3]; uniform float2x2 m; uniform float2 v[2]; uniform float3x2 ms[2]; uniform int16_t n;
        float f(int i) { return (flags[i] ? m[1][i] : v[i].y) + ms[i][2][1] + n; }
    """)
    given = {"flags": [True, False, True], "m": [[1, 2], [3, 4]], "v": [[5, 6], [7, 8]], "n": -1}
    assert_array_equal(module.f([0, 1], ms=100 * np.arange(12).reshape(2, 3, 2), **given), [502, 1107])


def test_both_sweeps_decide_by_the_rounding_of_the_source(on_wgsl):
    module = on_wgsl("""
        [noinline] [Differentiable] float lifted(float x, float big) { return x + big; }
        [Differentiable] float f(float x, no_diff float big, int n) {
            for (int i = 0; i < n; i++) x *= lifted(x, big) - big < 0.5 ? 2.0 : 3.0;
            return x;
        }
    """)
    # Floats near 1e8 are 8 apart, so 1, 2 and 4 are lost in the sum, and 8 is not.
    assert module.f(1, 1e8, 4) == module.f.vjp((1, 1e8, 4), 1)["x"] == 2 * 2 * 2 * 3

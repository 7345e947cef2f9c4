"""`wrt` and tangents may name uniforms and buffers that are only read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slangdiff as sd

SOURCE = """
    struct Lamp { float power; int count; float2 tint; };
    uniform float bias = 0.5;
    uniform float weights[3];
    uniform float unused;
    uniform Lamp lamp;
    StructuredBuffer<float2> table;
    RWStructuredBuffer<float> cells;
    static float doubled = 2.0 * bias;
    static float total;

    float plain(float y) { return y * bias; }
    float glow(Lamp l) { return l.power * l.count * l.tint.y; }
    float first(float a[3]) { return a[0]; }

    [Differentiable] float f(float x) { return bias * bias * x; }
    [Differentiable] float curve(float x) {
        float y = 0.0;
        for (int i = 0; i < 3; i++) y = y * x + weights[i];
        return y;
    }
    [Differentiable] float lit(float x) { return x * glow(lamp); }
    [Differentiable] float read(int i, float x) { return table[i].x * table.Load(i).y * x; }
    [Differentiable] float given(StructuredBuffer<Lamp> lamps, int i) { return glow(lamps[i]); }

    [Differentiable] float indirect(float x) { total += bias; return x * (plain(3.0) + doubled + total); }
    [Differentiable] float nested(float x) { return fwd_diff(f)(diffPair(x, 1.0)).d; }
    [Differentiable] float stopped(float x) {
        return x * (bias + detach(bias) + no_diff plain(1.0) + first(detach(weights)));
    }

    void custom_bwd(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, d * bias); }
    [BackwardDerivative(custom_bwd)] float custom(float x) { return x * bias; }
    [Differentiable] float stored(float x, int i) { cells[0] = bias; return x * cells[i]; }
"""
X = np.float32([1, 2, 4])


@pytest.fixture(scope="module")
def m():
    return sd.loads(SOURCE, device="interpreter")


def test_a_uniform_has_every_kind_of_derivative(m):
    args = {"x": X, "bias": 3.0}
    assert m.f.vjp(args, 1.0, wrt="bias") == {"bias": 2 * 3 * 7}
    assert m.f.value_and_grad(args, wrt=["bias"]) == (9 * 7, {"bias": 2 * 3 * 7})
    assert m.f.pullback(args, wrt=["bias"])[1](2.0) == {"bias": 4 * 3 * 7}
    assert_allclose(m.f.jvp(args, {"bias": 1.0})[1], 2 * 3 * X)
    assert_allclose(m.f.jacobian(args, wrt=["x", "bias"])["bias"], 2 * 3 * X)
    assert m.f.hvp(args, {"bias": 1.0, "x": np.ones(3)}, wrt="bias") == {"bias": 2 * 7 + 2 * 3 * 3}


def test_the_default_wrt_has_no_globals(m):
    assert list(m.f.vjp({"x": X, "bias": 3.0}, 1.0)) == list(m.f.hvp({"x": X}, {"bias": 1.0})) == ["x"]


def test_a_default_has_a_gradient_and_an_unused_uniform_has_zero(m):
    assert m.f.vjp({"x": 3.0, "unused": 1.0}, 1.0, wrt=["bias", "unused"]) == {"bias": 3, "unused": 0}


def test_a_struct_needs_no_annotation_and_wrt_may_name_a_member(m):
    args = {"x": X, "lamp": {"power": 2.0, "count": 3, "tint": [1.0, 5.0]}}
    gradient = m.lit.vjp(args, 1.0, wrt="lamp")["lamp"]
    assert (list(gradient), gradient["power"], gradient["tint"].tolist()) == (["power", "tint"], 7 * 15, [0, 7 * 6])
    assert m.lit.vjp(args, 1.0, wrt="lamp.power") == {"lamp": {"power": 7 * 15}}


@pytest.mark.parametrize("shape", [(3, 2), (6,)])
def test_the_gradient_of_a_buffer_has_the_form_of_its_argument(m, shape):
    args = {"i": [2, 0, 2, 9], "x": 2.0, "table": np.arange(1.0, 7.0).reshape(shape)}
    expected = np.reshape([4, 2, 0, 0, 24, 20], shape)
    assert m.read.vjp(args, 1.0, wrt="table")["table"].tolist() == expected.tolist()
    assert m.read.jvp(args, {"table": np.ones(shape)})[1].tolist() == [22, 6, 22, 0]


def test_a_buffer_may_be_a_parameter_and_hold_structs(m):
    lamps = {"power": [2.0, 3.0], "count": [1, 2], "tint": [[0.0, 5.0], [0.0, 7.0]]}
    assert m.given.vjp((lamps, 1), 1.0, wrt="lamps")["lamps"]["power"].tolist() == [0, 14]


@pytest.mark.parametrize(("name", "slope"), [("indirect", 2 * (3 + 2 + 1)), ("nested", 2 * 0.5)])
def test_it_passes_through_plain_functions_statics_and_derivatives(m, name, slope):
    assert m[name].vjp({"x": 2.0}, 1.0, wrt="bias") == {"bias": slope}


def test_what_the_shader_stops_stays_stopped(m):
    gradients = m.stopped.vjp({"x": 2.0, "weights": X}, 1.0, wrt=["bias", "weights"])
    assert (gradients["bias"], gradients["weights"].tolist()) == (2, [0, 0, 0])


@pytest.mark.parametrize(
    ("name", "args", "wrt", "message"),
    [
        ("custom", {}, "bias", "`custom` uses `bias`, but has a custom derivative"),
        ("stored", {"i": 0, "cells": X.copy()}, "bias", "lost in storing to `cells`"),
        ("stored", {"i": 0, "cells": X.copy()}, "cells", "`cells`, which is not a differentiable input"),
        ("read", {"i": 0, "table": bytes(8)}, "table", "`table` is raw bytes"),
        ("lit", {"lamp": [1.0] * 4}, "lamp.count", "`lamp.count`, which is not a differentiable input"),
    ],
)
def test_a_gradient_that_would_be_wrong_is_refused(m, name, args, wrt, message):
    with pytest.raises(sd.Error, match=message):
        m[name].vjp({"x": 1.0, **args}, 1.0, wrt=wrt)


def test_an_array_and_a_buffer_on_a_device(opencl):
    m, x = sd.loads(SOURCE, device=opencl), np.linspace(0, 1, 1000)
    gradient = m.curve.vjp({"x": x, "weights": X}, 1.0, wrt="weights")["weights"]
    assert_allclose(gradient, [(x * x).sum(), x.sum(), 1000], rtol=1e-5)
    gradient = m.read.vjp({"i": 1, "x": x, "table": [[0.0, 0.0], [2.0, 3.0]]}, 1.0, wrt="table")["table"]
    assert_allclose(gradient, [[0, 0], [1500, 1000]], rtol=1e-5)

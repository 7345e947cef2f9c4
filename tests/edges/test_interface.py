"""A mean is a function like any other, and says what it cannot do."""

import pickle
import re

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd
from slangdiff.cli import main

SOURCE = """
struct Ray : IDifferentiable { float2 uv; float4 colour; }
RWStructuredBuffer<float> written;
[Differentiable] float cut(float x, float t) { return x < t * t ? 2.0 : 0.0; }
[Differentiable] float bent(float x, float t) { return max(x, t); }
[Differentiable] float smooth(float x, float t) { return (t > 0.0 ? t * t * t : 0.0) / (1.0 + x * x); }
[Differentiable] float many(Ray ray, int n, float a[2], float2x2 m, inout float y) { return step(y, ray.uv.y); }
float writes(float x) { written[0] = x; return x; }
int counts(float x) { return int(x); }
"""


@pytest.fixture(scope="module")
def module(interpret):
    return interpret(SOURCE)


def test_every_first_derivative_follows_the_edge(module):
    mean, args = module.cut.averaged("x", size=1), (0.5, 0.6)
    value, back = mean.pullback(args)

    assert value == mean.value_and_grad(args)[0] == 1
    slopes = [back(1.0), mean.value_and_grad(args)[1], mean.jacobian(args)]
    assert [x["t"] for x in slopes] == approx([2.4] * 3)
    assert module.cut.vjp(args, 1.0)["t"] == 0


def test_each_box_has_its_own_kernels_and_survives_a_pickle(module):
    means = [pickle.loads(pickle.dumps(module.cut.averaged("x", size=size))) for size in (1, 2)]

    assert [mean.vjp((0.5, 0.6), 1.0)["t"] for mean in means] == approx([2.4, 1.2])
    assert len({module.cut._compilation.identify(module.cut.averaged("x", size)._export) for size in (1, 2)}) == 2


def test_the_place_may_be_a_member(module):
    args = {"uv": [0, 0], "colour": [0] * 4}, 1, [0, 0], np.eye(2), 0.1

    assert module.many.averaged("ray.uv", size=[1, 4]).vjp(args, (1.0, None))["y"] == approx(-1 / 4)


@pytest.mark.parametrize(("name", "line"), [("cut", 4), ("bent", 5)])
def test_a_second_derivative_that_would_be_wrong_is_refused(module, name, line):
    with pytest.raises(sd.CompileError, match="second derivative of this mean") as caught:
        module[name].averaged("x", size=1).hvp((0.5, 0.6), {"t": 1.0})
    assert caught.value.diagnostics[0].line == line


def test_a_function_that_is_smooth_in_its_place_has_a_second_derivative(module):
    assert module.smooth.averaged("x", size=2).hvp((0.0, 0.5), {"t": 1.0})["t"] == approx(6 * 0.5 / 1.25)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("many", ("n", 1), "a float, or a vector of up to 3 floats, but `n` has the type `int`"),
        ("many", ("a", 1), "`a` has the type `float[2]`"),
        ("many", ("m", 1), "`m` has the type `float2x2`"),
        ("many", ("ray", 1), "`ray` has the type `Ray`"),
        ("many", ("ray.colour", 1), "`ray.colour` is neither"),
        ("many", ("y", 1), "writes `y`"),
        ("many", ("rays", 1), "no parameter `rays` to average over: did you mean `ray`"),
        ("many", (0, 1), "given by name"),
        ("many", ("ray.uv", (1, 1, 1)), "one for each of the 2 axes"),
        *(("cut", ("x", size), "must be positive") for size in (0, -1, np.nan, np.inf, "1", None, [0.0])),
        *(("cut", ("x", 1, samples), "a whole number from 1 to 1024") for samples in (0, 1.5, 2000)),
        ("writes", ("x", 1), "cannot be averaged, since it writes `written`"),
        ("counts", ("x", 1), "`result` holds `int`"),
    ],
)
def test_what_cannot_be_averaged_is_refused_at_once(module, name, args, message):
    with pytest.raises(sd.Error, match=re.escape(message)):
        module[name].averaged(*args)


def test_a_mean_is_neither_averaged_again_nor_checked_by_differences(module):
    mean = module.cut.averaged("x", size=1)

    with pytest.raises(sd.Error, match="averaged already"):
        mean.averaged("t", size=1)
    with pytest.raises(sd.Error, match="Check the function itself"):
        sd.gradcheck(mean)


def test_the_translated_derivative_follows_the_edge(module, opencl, tmp_path):
    import pyopencl as cl

    (tmp_path / "a.slang").write_text(SOURCE)
    flags = ["-f", "cut", "--averaged", "x", "--size", "1", "--mode", "primal,fwd,bwd,grad", "--functions-only"]
    flags += ["-o", str(tmp_path / "a.cl")]
    assert main(["translate", str(tmp_path / "a.slang"), *flags]) == 0
    code = (tmp_path / "a.cl").read_text()
    caller = """
        kernel void run(global float* found) {
            DiffPair_float x = { 0.5f, 0.0f }, t = { 0.6f, 1.0f };
            found[0] = cut(x.p, t.p);
            found[1] = cut_fwd(x, t).d;
            cut_bwd(&x, &t, 1.0f);
            found[2] = t.d;
            cut_grad(0.5f, 0.6f, &x.d, &x.p);
            found[3] = x.p;
        }"""
    queue, found = cl.CommandQueue(cl.Context([opencl])), np.zeros(4, np.float32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, found.nbytes)

    cl.Program(queue.context, code + caller).build().run(queue, (1,), None, buffer)
    cl.enqueue_copy(queue, found, buffer)

    assert found == approx([1, 2.4, 2.4, 2.4])
    from_python = sd.translate(module.cut.averaged("x", size=1), functions_only=True).code
    assert "averaged over a box of 1 around `x`" in from_python

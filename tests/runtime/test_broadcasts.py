"""Arrays that lack some axes of the batch are never expanded, and their gradients are summed in the kernel."""

import tracemalloc

import numpy as np
import pytest

SOURCE = """
[Differentiable] float mixed(float2 a, float b, float c[2], float k) { return k * a.x * b + a.y * c[0] * c[1]; }
[Differentiable] float gap(float3 x, float3 y) { float3 d = x - y; return dot(d, d); }
"""

SHAPES = [
    ((37, 1), (1, 70), ()),
    ((5, 1), (5, 131), (131,)),
    ((300, 1), (3,), (300, 3)),
    ((3, 1, 1), (1, 18, 1), (5,)),
    ((2, 1, 9), (2, 20, 1), (20, 9)),
    ((2, 1, 3, 1), (4, 1, 2), (1,)),
]


def summed_to(array, shape):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(k for k, n in enumerate(shape) if n == 1), keepdims=True)


def check(function, shapes):
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=x + y).astype(np.float32) for x, y in zip(shapes, [(2,), (), (2,)], strict=True))
    value = 1.5 * a[..., 0] * b + a[..., 1] * c[..., 0] * c[..., 1]
    w = rng.normal(size=value.shape).astype(np.float32)
    full = np.ones_like(value)
    expected = {
        "a": np.stack([w * 1.5 * b, w * c[..., 0] * c[..., 1]], -1),
        "b": w * 1.5 * a[..., 0],
        "c": (w * a[..., 1])[..., None] * c[..., ::-1],
        "k": w * a[..., 0] * b * full,
    }
    np.testing.assert_allclose(function(a, b, c, 1.5), value, rtol=1e-5, atol=1e-5)
    gradients = function.vjp((a, b, c, 1.5), w)
    for name, shape in {"a": a.shape, "b": b.shape, "c": c.shape, "k": ()}.items():
        wanted = summed_to(expected[name].astype(np.float64), shape)
        np.testing.assert_allclose(gradients[name], wanted, rtol=1e-4, atol=1e-4, strict=False)
        assert np.shape(gradients[name]) == shape


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_every_pattern_of_axes(interpret, shapes):
    check(interpret(SOURCE).mixed, shapes)


@pytest.mark.parametrize("shapes", [SHAPES[1], pytest.param(SHAPES[4], marks=pytest.mark.slow)], ids=str)
def test_tiles_on_devices(anywhere, shapes):
    check(anywhere(SOURCE).mixed, shapes)


def test_an_empty_axis(interpret):
    gap, x, y = interpret(SOURCE).gap, np.ones((0, 1, 3)), np.ones((4, 3))
    assert gap(x, y).shape == (0, 4)
    assert gap.vjp((x, y), 1.0)["y"].tolist() == [[0, 0, 0]] * 4


def test_all_pairs_take_no_memory_for_each_pair(on_opencl):
    gap, rng = on_opencl(SOURCE).gap, np.random.default_rng(1)
    x, y = rng.random((3000, 1, 3), np.float32), rng.random((1, 2000, 3), np.float32) + 1
    gap.value_and_grad((x, y))
    tracemalloc.start()
    _, gradients = gap.value_and_grad((x, y))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3000 * 2000
    np.testing.assert_allclose(gradients["x"], 2 * (2000 * x - y.sum(1, np.float64)), rtol=1e-4)
    np.testing.assert_allclose(gradients["y"], 2 * (3000 * y - x.sum(0, np.float64)), rtol=1e-4)

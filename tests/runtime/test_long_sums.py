"""Millions of equal terms in one cell, where a plain sum of floats drifts by several percent."""

import numpy as np
import pytest

SOURCE = """
[Differentiable] float weighted(float w[5000], no_diff float x, int k) { return w[k] * x; }
[Differentiable] float texel(DiffTensorView t, no_diff float x, int k) { return t[k] * x; }
[Differentiable] float scaled(float a, no_diff float x) { return a * x; }
"""
TERMS = np.full(1 << 22, 0.1, np.float32)


@pytest.fixture(params=["items", "lanes"])
def module(request, on_opencl):
    return on_opencl(SOURCE, schedule=request.param)


@pytest.mark.parametrize(("name", "array", "size"), [("weighted", "w", 5000), ("texel", "t", 1 << 21)])
def test_a_few_cells_take_all_the_terms(module, name, array, size):
    cells = np.arange(TERMS.size, dtype=np.int32) % 3 * 7
    got = getattr(module, name).vjp((np.ones(size, np.float32), TERMS, cells), 1.0)[array]
    np.testing.assert_allclose(got, np.bincount(cells, TERMS, size), rtol=1e-4)


def test_a_long_axis_of_a_broadcast(module):
    got = module.scaled.vjp((np.ones((3, 1), np.float32), TERMS), 1.0)["a"]
    np.testing.assert_allclose(got, np.full((3, 1), TERMS.sum(dtype=np.float64)), rtol=1e-4)


def test_a_batch_above_the_largest_buffer_runs_in_pieces(interpret, monkeypatch):
    from slangdiff.runtime import selection

    monkeypatch.setattr(selection.select("interpreter"), "most_buffer_bytes", 40)
    scaled, x = interpret(SOURCE).scaled, np.arange(33, dtype=np.float32).reshape(11, 3)
    assert scaled(2.0, x).tolist() == (2 * x).tolist()
    assert scaled.vjp((2.0, x), 1.0)["a"] == x.sum()
    assert scaled.vjp((np.ones(3), x), 1.0)["a"].tolist() == x.sum(0).tolist()
    assert scaled.vjp((np.ones((11, 1)), x), x)["a"].tolist() == (x * x).sum(1, keepdims=True).tolist()

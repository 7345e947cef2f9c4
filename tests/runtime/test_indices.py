"""Grids, and tensors that the batch slices."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

SOURCE = """
    import slangpy;
    int2 where(int2 at) { return at; }
    int ordered(int at[2]) { return 10 * at[0] + at[1]; }
    uint8_t small(uint8_t i) { return i; }
    [Differentiable] float ramp(float2 at, float slope) { return slope * (at.x + 10.0 * at.y); }
    [Differentiable] float pick(DiffTensor<float, 1> row, int i) { return row[i] * row[i] + row.shape[0]; }
    void fill(RWTensor<float, 1> row, float x) { for (int i = -1; i < 4; i++) row[i] = x + i; }
"""
Y, X = np.indices((2, 3))


@pytest.fixture(scope="module")
def m():
    return sd.loads(SOURCE, device="interpreter")


def test_x_is_the_last_axis_of_a_vector_but_an_array_has_them_in_order(m):
    assert_array_equal(m.where(sd.grid((2, 3))), np.stack([X, Y], -1))
    assert_array_equal(m.ordered(sd.grid((2, 3))), 10 * Y + X)
    assert m.small(sd.grid(3)).tolist() == [0, 1, 2] and m.where(sd.grid((1, 1))).tolist() == [[[0, 0]]]


@pytest.mark.parametrize("shape", [(), (3,), (2, 1), (4, 1, 1), (4, 2, 3)])
def test_a_grid_broadcasts_and_has_no_gradient(m, shape):
    slope, ramp = np.full(shape, 2.0), X + 10 * Y
    assert_array_equal(m.ramp(sd.grid((2, 3)), slope), slope * ramp)
    (gradient,) = m.ramp.pullback((sd.grid((2, 3)), slope))[1](1.0).values()
    assert gradient.shape == shape and gradient.sum() == (slope * ramp).sum() / 2
    assert_array_equal(m.ramp.jacobian((sd.grid((2, 3)), slope))["slope"], slope * ramp / 2)


def test_call_id_has_the_shape_of_the_rest_of_the_call(m):
    assert_array_equal(m.ramp(sd.call_id(), np.ones((2, 3))), X + 10 * Y)
    assert_array_equal(m.ramp(sd.call_id(), 1.0, _result=np.empty((2, 3))), X + 10 * Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.where(sd.grid(4)), r"`at` has type int2, so it cannot take the indices of the shape \(4,\)"),
        (lambda m: m.where(sd.call_id()), "which the other arguments and `_result` make"),
        (lambda m: m.small(sd.grid(257)), "indices up to 256"),
        (lambda m: m.ramp(sd.grid((2, 3)), np.ones(2)), "does not broadcast"),
        (lambda m: m.ramp.vjp((sd.grid((2, 3)), 1.0), 1.0, wrt="at"), "`at`, which is a grid"),
        (lambda m: sd.grid((2, -1)), "none negative"),
        (lambda m: sd.grid(2.5), "one or more lengths"),
    ],
)
def test_a_wrong_grid_is_refused(m, call, message):
    with pytest.raises(sd.ArgumentError, match=message):
        call(m)


def test_a_large_grid_takes_no_memory(opencl):
    ramp, result = sd.loads(SOURCE, device=opencl).ramp, np.empty((4096, 4096), np.float32)
    ramp(sd.grid((2, 3)), 1.0)
    tracemalloc.start()
    ramp(sd.grid(result.shape), 1.0, _result=result)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 20
    assert_array_equal(result[::455, ::91], np.arange(4096)[::91] + 10 * np.arange(4096)[::455, None])


def test_a_grid_keeps_its_place_in_a_batch_that_runs_in_pieces(monkeypatch):
    monkeypatch.setattr("slangdiff.runtime.plans._MOST_SCALARS", 4)
    assert_array_equal(sd.loads(SOURCE, device="interpreter").ramp(sd.grid((2, 3)), 1.0), X + 10 * Y)


def test_the_batch_slices_a_tensor_with_more_axes_than_its_parameter(m):
    rows, i = np.float32([[[1, 2, 3]], [[4, 5, 6]]]), [-1, 0, 2, 3]  # the first and the last are outside every row
    assert (m.pick(rows, i) - 3).tolist() == [[0, 1, 9, 0], [0, 16, 36, 0]]
    assert m.pick.vjp((rows, i), 1.0)["row"].tolist() == [[[2, 0, 6]], [[8, 0, 12]]]
    assert m.pick.jvp((rows, i), (np.ones_like(rows),))[1].tolist() == [[0, 2, 6, 0], [0, 8, 12, 0]]
    m.fill(rows[:, 0], [10.0, 20.0])
    assert rows[:, 0].tolist() == [[10, 11, 12], [20, 21, 22]]


def test_slices_and_a_grid_on_a_device(opencl):
    rows = np.random.default_rng(0).random((50, 1, 40), np.float32)
    value, gradient = sd.loads(SOURCE, device=opencl).pick.value_and_grad((rows, sd.grid(40)))
    assert_allclose(value, (rows**2 + 40).sum(), rtol=1e-5)
    assert_allclose(gradient["row"], 2 * rows, rtol=1e-6)

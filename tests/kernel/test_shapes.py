"""A large batch gets a kernel for the shapes of its tensors, which must still keep every access in range."""

import numpy as np
import pytest

SOURCE = """
[Differentiable]
float pair(DiffTensorView t, no_diff float2 p)
{
    int y = int(clamp(p.y, 0.0, 1.0) * 6.0), x = int(floor(p.x));
    float total = 0;
    for (int c = 0; c < 6; c++)
        total += (c + 1) * t[y, x, c] * t[y, x + 1, c];
    return total;
}
"""


def by_numpy(t, p):
    padded = np.zeros((8, 40, 6))
    rows, columns, channels = t.shape
    padded[:rows, 10 : 10 + columns, :channels] = t
    y, x = (np.clip(np.nan_to_num(p[:, 1]), 0, 1) * np.float32(6)).astype(int), np.floor(p[:, 0]).astype(int) + 10
    weights, gradient = np.arange(1, 7), np.zeros_like(padded)
    np.add.at(gradient, (y, x), weights * padded[y, x + 1])
    np.add.at(gradient, (y, x + 1), weights * padded[y, x])
    return (padded[y, x] * padded[y, x + 1]) @ weights, gradient[:rows, 10 : 10 + columns, :channels]


def case(shape):
    rng = np.random.default_rng(0)
    p = (rng.random((4099, 2)) * [16, 2] - [4, 0.5]).astype(np.float32)
    p[:3, 1] = np.nan, np.inf, -np.inf
    return rng.random(shape, np.float32), p


@pytest.mark.parametrize(("schedule", "shape"), [("lanes", (7, 9, 6)), ("lanes", (6, 5, 3)), ("items", (6, 5, 3))])
def test_indices_out_of_range_read_zero(on_opencl, schedule, shape):
    t, p = case(shape)
    got = on_opencl(SOURCE, schedule=schedule).pair.value_and_grad((t, p))
    values, gradient = by_numpy(t, p)
    np.testing.assert_allclose(got[0], values.sum(), rtol=1e-5)
    np.testing.assert_allclose(got[1]["t"], gradient, rtol=1e-4)


@pytest.mark.slow
def test_shapes_that_keep_changing_share_one_kernel(on_opencl):
    pair = on_opencl(SOURCE).pair
    for columns in range(1, 9):
        t, p = case((7, columns, 6))
        np.testing.assert_allclose(pair(t, p), by_numpy(t, p)[0], rtol=1e-5)
    assert len(pair._runner._kernels) == 5


def test_a_loop_over_hashed_corners_adds_to_each(on_opencl):
    corners = on_opencl("""
        [Differentiable] float corners(DiffTensorView t, uint2 cell) {
            float total = 0;
            for (uint k = 0; k < 4; k++)
                if (cell.x != k)
                    total += (k + 1) * t[((cell.x + k % 2) ^ (cell.y + k / 2) * 2654435761u) % 3000];
            return total;
        }""").corners
    cells = np.random.default_rng(1).integers(0, 50, (4099, 2)).astype(np.uint32)

    want = np.zeros(3000)
    for k in range(4):
        x, y = cells[cells[:, 0] != k].T
        np.add.at(want, ((x + k % 2) ^ (y + k // 2) * np.uint32(2654435761)) % 3000, k + 1)
    assert (corners.vjp((np.ones(2500, np.float32), cells), 1.0)["t"] == want[:2500]).all()

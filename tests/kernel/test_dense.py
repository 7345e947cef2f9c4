"""Dense layers become blocked products and outer products, with the gradients that NumPy works out by hand."""

import numpy as np
import pytest

from slangdiff.runtime.runner import Runner

LAYERS = """
[Differentiable]
float[OUT] layer<int IN, int OUT>(float x[IN], float w[OUT][IN])
{
    float y[OUT];
    for (int i = 0; i < OUT; i++) {
        float sum = 0.5;
        for (int j = 0; j < IN; j++)
            sum += w[i][j] * x[j];
        y[i] = max(sum, 0.0);
    }
    return y;
}

// The second layer has its loops, and its weights, the other way round.
[Differentiable]
float[9] net(float x[19], bool is_on, float w[11][19], float v[11][9])
{
    float y[9] = {};
    if (is_on) {
        float h[11] = layer(x, w);
        for (int j = 0; j < 11; j++)
            for (int i = 0; i < 9; i++)
                y[i] += h[j] * v[j][i];
    }
    return y;
}
"""

TENSOR = """
[Differentiable]
float net(float x[10], DiffTensorView w)
{
    float total = 0;
    for (int i = 0; i < 17; i++) {
        float sum = w[10, i];
        for (int j = 0; j < 10; j++)
            sum += w[j, i] * x[j];
        total += sum * sum;
    }
    return total;
}
"""


@pytest.fixture
def sources(monkeypatch):
    """Those of the kernels that are launched."""
    found, launcher = [], Runner._launcher
    monkeypatch.setattr(Runner, "_launcher", lambda *args: found.append(args[2].source) or launcher(*args))
    return found


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def test_layers_under_a_branch(on_opencl, sources):
    net = on_opencl(LAYERS, schedule="lanes").net
    x, w, v, seed = normal((101, 19), (11, 19), (11, 9), (101, 9))
    is_on = np.arange(101) % 3 > 0
    before = x.astype(np.float64) @ w.T + 0.5
    d_y = seed * is_on[:, None]
    d_before = (d_y @ v.T) * (before > 0)
    x[0], seed[1], x[1] = np.nan, 0, np.inf  # one element is switched off, and the other counts for nothing
    d_y[1] = d_before[1] = 0
    clean = np.nan_to_num(x, posinf=0)
    expected = {"x": d_before @ w, "w": d_before.T @ clean, "v": np.maximum(before, 0).T @ d_y}
    got = net.vjp((x, is_on, w, v), seed)
    assert "sd_outer_add" in sources[0]
    for name, wanted in expected.items():
        np.testing.assert_allclose(got[name], wanted, rtol=1e-4, atol=1e-4)


def test_blocks_keep_the_bits_of_a_sum(on_opencl):
    x, w, v = normal((40, 19), (11, 19), (11, 9))
    h, y = np.full((40, 11), 0.5, np.float32), np.zeros((40, 9), np.float32)
    for j in range(19):
        h += w[:, j] * x[:, j, None]
    for j in range(11):
        y += np.maximum(h[:, j, None], 0) * v[j]
    assert on_opencl(LAYERS, schedule="lanes").net(x, True, w, v).tolist() == y.tolist()


def test_weights_and_biases_in_one_tensor(on_opencl, sources):
    x, w = normal((5003, 10), (11, 17))
    padded = np.c_[x, np.ones(len(x))]
    d_sums = 2 * padded @ w
    got = on_opencl(TENSOR, schedule="lanes").net.vjp((x, w), 1.0)
    assert "sd_outer_add" in sources[0]
    np.testing.assert_allclose(got["w"], padded.T @ d_sums, rtol=1e-4, atol=0.02)
    np.testing.assert_allclose(got["x"], (d_sums @ w.T)[:, :10], rtol=1e-4, atol=1e-3)


def test_a_layer_whose_rows_run_backwards_reads_the_biases_of_its_last_block(on_opencl):
    f = on_opencl("""
        [Differentiable] float f(float x[9], DiffTensorView w) {
            float total = 0;
            for (int i = 10; i >= 0; i--) {
                float s = w[i, 9];
                for (int j = 0; j < 9; j++) s += w[i, j] * x[j];
                total += s * s;
            }
            return total;
        }""").f
    rng = np.random.default_rng(0)
    x, w = rng.integers(-2, 3, (4096, 9)).astype(np.float32), rng.integers(1, 4, (11, 10)).astype(np.float32)

    s = x @ w[:, :9].T + w[:, 9]
    assert (f(x, w) == (s * s).sum(1)).all()
    assert (f.vjp((x, w), 1.0, wrt="x")["x"] == 2 * s @ w[:, :9]).all()

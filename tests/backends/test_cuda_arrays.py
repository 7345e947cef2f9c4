"""Arrays that stay on a card. The emulator's memory is the host's, so the frameworks' own arrays can pose as such."""

import ctypes
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import slangdiff as sd
from benchmarks.inputs import inputs
from slangdiff.backends import BACKENDS
from slangdiff.backends.cuda import arrays, device
from slangdiff.backends.cuda.arrays import CudaArray

SOURCE = """
    [Differentiable] float f(float x, float k) { return k * x * x; }
    [Differentiable] float2 g(float2 v) { return v.yx * v.x; }
    bool is_positive(float x) { return x > 0; }
    half halved(half x) { return x / 2; }
    [Differentiable] float pick(DiffTensorView<float> cells, uint i) { return cells[i] * cells[i]; }
    [Differentiable] float look(Texture2D<float> image, int2 at) { return image[at]; }
    RWStructuredBuffer<float> counts;
    [numthreads(1, 1, 1)] void bump(uint3 id : SV_DispatchThreadID) { counts[id.x] += 1; }
"""
X = np.float32([1, 2, 3])


class Foreign:
    """An array of a framework of which nothing is known but DLPack and the array API."""

    def __init__(self, numbers):
        self.numbers, self.shape, self.dtype = numbers, numbers.shape, numbers.dtype

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        assert stream == 1
        return arrays._relabelled(self.numbers.__dlpack__(), 2, 0)

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(array):
        capsule = array.__dlpack__(stream=7)
        assert ctypes.c_int32.from_address(arrays._RECORD(capsule, b"dltensor") + 8).value == 2
        return Foreign(np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: arrays._relabelled(capsule, 1, 0))))


@pytest.fixture
def traffic(emulator, monkeypatch):
    """Counts what reaches the card, which is now the emulator. `streams` has those that kernels were put on."""
    counts, card = Counter(), emulator.card
    counts.streams, counts.orders = set(), []
    monkeypatch.setattr(device, "numbered", lambda _: emulator)
    monkeypatch.setattr(device, "is_usable", lambda: True)
    monkeypatch.setattr(card, "order", lambda *pair: counts.orders.append(pair))

    def counted(name, method):
        def call(*args):
            counts[name] += 1
            counts.streams.add(args[-1])
            return method(*args)

        return call

    for name in ("launch", "upload", "download", "wait"):
        monkeypatch.setattr(card, name, counted(name, getattr(card, name)))
    return counts


@pytest.fixture(scope="module")
def m():
    return sd.loads(SOURCE, device="interpreter")  # device arrays overrule this


def test_a_warm_gradient_takes_two_launches_and_neither_copies_nor_waits(traffic):
    given, f = inputs("mlp", shrink=256), sd.load(Path(__file__).parents[2] / "shaders/mlp.slang", "cuda").mlp
    args = {name: Foreign(x) for name, x in given.args.items()}
    f.vjp(args, Foreign(given.cotangent), wrt=given.wrt)
    traffic.clear()
    found = f.vjp(args, Foreign(given.cotangent), wrt=given.wrt)
    assert traffic == Counter(launch=2)
    # The result is linear in `last`, whose gradient is then the last layer's inputs times the cotangent.
    pixel, first, hidden, _ = (x.astype(float) for x in given.args.values())
    layer = np.tanh(np.sin(np.c_[pixel, np.ones(len(pixel))] @ first.T) @ hidden.reshape(16, 16).T)
    np.testing.assert_allclose(found["last"].numbers, layer.T @ given.cotangent, rtol=1e-4, atol=1e-3)


def test_any_layout_and_dtype_is_taken_beside_numbers_from_the_host(m, traffic):
    x = np.arange(12.0).reshape(3, 4).T[::-1, 1:]
    found = m.f.vjp((Foreign(x), [2, 3]), 1.0)
    assert found["x"].numbers.tolist() == (2 * x * [2, 3]).tolist()
    assert found["k"].numbers.tolist() == (x * x).sum(0).tolist()
    assert m.is_positive(Foreign(X - 2)).numbers.tolist() == [False, False, True]
    assert m.halved(Foreign(X)).numbers.tolist() == [0.5, 1, 1.5]
    assert m.f(Foreign(X[:0]), 1.0).numbers.shape == (0,)
    assert m.g.jacobian((Foreign(np.float32([[2, 3]])),))["v"].numbers.tolist() == [[[3, 2], [4, 0]]]
    assert traffic["download"] == traffic["wait"] == 0


def test_buffers_tensors_textures_and_out_are_used_in_place(m, traffic):
    counts, out, result = (Foreign(np.zeros(3, np.float32)) for _ in range(3))
    m.bump.dispatch(2, counts=counts)
    assert counts.numbers.tolist() == [1, 1, 0]
    assert m.pick.vjp((Foreign(X), [2, 2, 0]), 1.0, out={"cells": out})["cells"] is out
    assert out.numbers.tolist() == [2, 0, 12]
    assert m.f(Foreign(X), 2.0, _result=result) is result and result.numbers.tolist() == [2, 8, 18]
    assert m.look(Foreign(np.uint8([[0, 51]])), [1, 0]).numbers == pytest.approx(0.2)
    levels = m.look.vjp(([Foreign(np.ones((2, 2), "f")), Foreign(np.ones((1, 1), "f"))], [1, 0]), 1.0)["image"]
    assert [x.numbers.tolist() for x in levels] == [[[0, 1], [0, 0]], [[0]]]
    assert traffic["download"] == 0


def test_a_pullback_keeps_its_own_copy_and_all_memory_is_given_back(m, traffic, emulator):
    before, x = len(emulator.card._blocks), Foreign(X.copy())
    _, back = m.f.pullback((x, 2.0))
    x.numbers[:] = 0
    assert back(1.0)["x"].numbers.tolist() == [4, 8, 12]
    del _, back
    assert len(emulator.card._blocks) == before


def test_cupy_gives_the_stream_and_the_memory(m, traffic, monkeypatch):
    class ndarray(Foreign):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(-stream)

    cuda = SimpleNamespace(Device=lambda _: memoryview(b""), get_current_stream=lambda: SimpleNamespace(ptr=7))
    empty = lambda *layout: ndarray(np.empty(*layout))  # noqa: E731
    cupy = SimpleNamespace(ndarray=ndarray, cuda=cuda, empty=empty, from_dlpack=Foreign.from_dlpack)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert m.f(ndarray(X), Foreign(X)).numbers.tolist() == [1, 8, 27]
    assert traffic.streams == {7} and {(1, 7), (7, 1)} <= set(traffic.orders)


@pytest.fixture
def torch(traffic, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.Tensor, "__dlpack_device__", lambda _: (2, 0))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=5))
    monkeypatch.setattr(arrays._TorchHome, "place", lambda _: "cpu")
    return torch


def test_autograd_stays_on_the_current_stream(m, torch, traffic):
    x, k = torch.tensor([1.0, 2, 3], requires_grad=True), torch.tensor(2.0, dtype=torch.bfloat16, requires_grad=True)
    m.f(x, k).sum().backward()
    assert x.grad.tolist() == [4, 8, 12] and k.grad == 14
    assert m.f.vjp((x, 3.0), x)["x"].tolist() == [6, 24, 54]
    assert m.is_positive(x - 2).tolist() == [False, False, True]
    assert torch.vmap(m.f, (None, 0))(x, x).tolist() == [[1, 4, 9], [2, 8, 18], [3, 12, 27]]
    assert torch.vmap(m.pick, (0, None))(torch.stack([x, 2 * x]), torch.tensor(1, dtype=torch.uint32)).tolist() == [
        4,
        16,
    ]
    assert traffic.streams == {5} and traffic["download"] == traffic["wait"] == 0


def test_slangtorch_writes_to_tensors_on_the_card(torch, traffic, tmp_path):
    from slangdiff import slangtorch

    (tmp_path / "square.slang").write_text("""
        [AutoPyBindCUDA] [CUDAKernel] [Differentiable] void square(DiffTensorView x, DiffTensorView y) {
            uint i = cudaThreadIdx().x;
            y[i] = x[i] * x[i];
        }""")
    square = slangtorch.loadModule(tmp_path / "square.slang").square
    x, y, gradient = torch.tensor([1.0, 2, 3]), torch.zeros(3, 2)[:, 0], torch.ones(3)
    square(x=x, y=y).launchRaw((3, 1, 1), (1, 1, 1))
    square.bwd(x=(x, gradient), y=(y, torch.ones(3))).launchRaw((3, 1, 1), (1, 1, 1))
    assert y.tolist() == [1, 4, 9] and gradient.tolist() == [3, 5, 7]
    assert traffic["download"] == traffic["wait"] == 0 and traffic.streams == {5}


def test_jax_lends_its_buffers(m, traffic, monkeypatch):
    jax = pytest.importorskip("jax")
    import slangdiff.jax
    from slangdiff.frameworks import primitive

    monkeypatch.setattr(primitive, "_lends", lambda platforms: True)
    monkeypatch.setattr(primitive, "_stream_of", lambda context: 9)
    f = slangdiff.jax.wrap(m.f)
    loss = jax.value_and_grad(lambda x, k: f(x, k).sum(), (0, 1))
    for run in (loss, jax.jit(loss)):
        assert jax.tree.map(lambda x: x.tolist(), run(jax.numpy.array(X), 2.0)) == (28, ([4, 8, 12], 14))
    assert traffic.streams == {9} and set(traffic) == {"launch"}


def test_what_cannot_work_is_refused(m, traffic, emulator):
    frozen = arrays.adopt(Foreign(X.copy()))
    frozen.is_frozen = True
    with pytest.raises(sd.ArgumentError, match="JAX array cannot be written"):
        m.bump.dispatch(1, counts=frozen)
    elsewhere = CudaArray(X, replace(frozen.home, device=device.CudaDevice(emulator.card)))
    with pytest.raises(sd.ArgumentError, match="must be on one device"):
        m.f(Foreign(X), elsewhere)


def test_without_the_extra_an_array_is_not_adopted(monkeypatch):
    monkeypatch.setattr(device, "is_usable", lambda: False)
    assert not BACKENDS["cuda"].adopts(Foreign(X))


def test_tensors_on_a_real_card_follow_its_stream(m):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA device")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.arange(1 << 20, device="cuda").remainder(4).float().requires_grad_()
        k = torch.tensor(2.0, device="cuda", requires_grad=True)
        m.f(x, k).sum().backward()
        assert torch.equal(x.grad, 4 * x) and k.grad.item() == 14 << 18

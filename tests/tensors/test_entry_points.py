"""A [TorchEntryPoint] allocates tensors and launches kernels from the host."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import slangdiff as sd
from slangdiff import slangtorch

SOURCE = """
    [CudaKernel] [Differentiable] void square_kernel(DiffTensorView x, DiffTensorView y) {
        uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
        y[i] = x[i] * x[i];
    }
    [TorchEntryPoint] TorchTensor<float> square(TorchTensor<float> x) {
        var y = TorchTensor<float>.emptyLike(x);
        __dispatch_kernel(square_kernel, uint3((x.size(0) + 1) / 2, 1, 1), uint3(2, 1, 1))(
            DiffTensorView<float>(x), DiffTensorView<float>(y));
        return y;
    }
    [TorchEntryPoint] TorchTensor<float> square_bwd(TorchTensor<float> x) {
        var dx = TorchTensor<float>.zerosLike(x), dy = TorchTensor<float>.zerosLike(x);
        dy.fillValue(1);
        let input = DiffTensorView<float>(x, {dx}), output = DiffTensorView<float>(square(x), {dy});
        __dispatch_kernel(bwd_diff(square_kernel), uint3(1), uint3(x.size(0), 1, 1))(input, output);
        return dx;
    }

    struct Terms { TensorView<float> parts[2]; float2 weights; }
    [CudaKernel] void mix_kernel<let N : int>(Terms terms, TensorView<float2> y) {
        uint i = cudaThreadIdx().x;
        y[i] = y[i] + N * terms.weights * float2(terms.parts[0][i], terms.parts[1][i]);
    }
    struct Given { TorchTensor<float> parts[2]; int passes; }
    struct Mixed { TorchTensor<float2> y; int2 layout; }
    [TorchEntryPoint] Mixed mix(Given given, float2 weights) {
        Terms terms;
        terms.weights = weights;
        for (int k = 0; k < 2; k++) terms.parts[k] = given.parts[k].getView();
        let y = TorchTensor<float2>.alloc(given.parts[0].size(0));
        for (int k = 0; k < given.passes; k++)
            __dispatch_kernel(mix_kernel<10>, uint3(1), uint3(y.size(0), 1, 1))(terms, y);
        return {y, int2(y.dims(), y.stride(0))};
    }

    [TorchEntryPoint] float peek(TorchTensor<float> x) { return x.getView()[0]; }
    [TorchEntryPoint] uint depth(TorchTensor<float> x) { return x.size(2); }
"""
X = np.array([1, 2, 3], np.float32)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "host.slang"
    path.write_text(SOURCE)
    return slangtorch.loadModule(path, device="interpreter")


def test_it_launches_a_kernel_and_its_derivative(module):
    assert_array_equal(module.square(X), X**2)
    assert_array_equal(module.square_bwd(x=X), 2 * X)


def test_structs_and_arrays_go_in_and_come_out_as_tuples(module):
    y, layout = module.mix(([X, -X], 3), (1.0, 0.5))

    assert_array_equal(y, np.c_[30 * X, -15 * X])
    assert layout == (2, 2)


def test_new_tensors_are_pytorch_s_if_the_given_ones_are(module):
    torch = pytest.importorskip("torch")

    assert torch.equal(module.square_bwd(torch.tensor(X, requires_grad=True)), torch.tensor(2 * X))


def test_what_the_host_cannot_do_is_named(module, interpret):
    with pytest.raises(sd.CompileError, match="outside a kernel"):
        module.peek(X)
    with pytest.raises(sd.ArgumentError, match="axis 2 of a tensor that has 1"):
        module.depth(X)
    with pytest.raises(sd.Error, match=r"slangdiff\.slangtorch"):
        interpret("uint f() { return TorchTensor<float>.alloc(2).size(0); }").f()

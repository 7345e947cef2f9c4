"""Lists of tensors in both frameworks."""

import numpy as np

LEVELS = [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0]]
SOURCE = """
    [Differentiable]
    float pyramid(DiffTensorView<float> levels[2], int at) { return levels[0][at] * levels[1][at / 2]; }
    RWStructuredBuffer<float> sinks[2];
    [numthreads(2, 1, 1)] void fill(uint i : SV_DispatchThreadID) { sinks[i][0] = i + 1; }
"""


def test_pytorch_gives_each_tensor_of_a_list_its_gradient(torch, interpret):
    levels = torch.nn.ParameterList(map(torch.tensor, LEVELS))

    interpret(SOURCE).pyramid(list(levels), 3).backward()

    assert [level.grad.tolist() for level in levels] == [[0, 0, 0, 6], [0, 4]]


def test_a_kernel_writes_to_a_list_of_pytorch_tensors(torch, interpret):
    sinks = [torch.zeros(1), torch.zeros(2)]

    interpret(SOURCE).fill.dispatch(2, sinks=sinks)

    assert [sink.tolist() for sink in sinks] == [[1], [2, 0]]


def test_jax_gives_a_list_for_a_list(jax, interpret):
    from slangdiff.jax import wrap

    gradients = jax.grad(wrap(interpret(SOURCE).pyramid))([np.array(level, np.float32) for level in LEVELS], 3)

    assert [gradient.tolist() for gradient in gradients] == [[0, 0, 0, 6], [0, 4]]

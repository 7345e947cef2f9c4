"""Lists of tensors, and pointers, in both frameworks."""

import numpy as np

LEVELS = [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0]]
SOURCE = """
    [Differentiable]
    float pyramid(DiffTensorView<float> levels[2], int at) { return levels[0][at] * levels[1][at / 2]; }
    RWStructuredBuffer<float> sinks[2];
    [numthreads(2, 1, 1)] void fill(uint i : SV_DispatchThreadID) { sinks[i][0] = i + 1; }
    struct Line { float* weights; }
    [Differentiable] float along(Line* line, float x) { return line->weights[0] * x + line->weights[1]; }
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


def test_both_frameworks_give_an_array_for_a_pointer(torch, jax, interpret):
    from slangdiff.jax import wrap

    along, x = interpret(SOURCE).along, torch.tensor(5.0, requires_grad=True)
    along({"weights": torch.tensor([2.0, 3.0])}, x).backward()

    assert x.grad.item() == jax.grad(wrap(along), 1)({"weights": jax.numpy.array([2.0, 3.0])}, 5.0) == 2


HALVES = "[Differentiable] half scale(half x, half k) { return k * x; }"


def test_pytorch_gets_halves_and_gradients_in_the_dtypes_of_its_tensors(torch, interpret):
    x, k = torch.full((100,), 1025.0, dtype=torch.float16, requires_grad=True), torch.tensor(3.0, requires_grad=True)

    y = interpret(HALVES).scale(x, k)
    y.float().sum().backward()

    assert (y.dtype, y[0]) == (torch.float16, 3076)
    assert (x.grad.dtype, x.grad[0], k.grad) == (torch.float16, 3, 102500)


def test_jax_gets_halves_and_gradients_in_the_dtypes_of_its_arrays(jax, interpret):
    from slangdiff.jax import wrap

    scale, x = wrap(interpret(HALVES).scale), jax.numpy.full(100, 1025, "float16")

    y, tangent = jax.jit(lambda: jax.jvp(scale, (x, 3.0), (x, 0.0)))()
    dx, dk = jax.grad(lambda x, k: scale(x, k).astype("float32").sum(), (0, 1))(x, 3.0)

    assert (y.dtype, y[0], tangent.dtype) == ("float16", 3076, "float16")
    assert (dx.dtype, dx[0], dk) == ("float16", 3, 102500)

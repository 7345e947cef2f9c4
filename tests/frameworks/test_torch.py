"""Called with tensors, a function is a node of autograd's graph."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

SHADERS = Path(__file__).with_name("shaders.slang")

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # PyTorch's own use of it


@pytest.fixture(scope="module")
def m():
    return sd.load(SHADERS, device="interpreter")


@pytest.fixture
def leaf(torch):
    """Makes a random tensor that needs a gradient."""
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.rand(shape, dtype=dtype, requires_grad=True)


def poly(x, c):
    return c[..., 0] + x * (c[..., 1] + x * x * c[..., 2])


@pytest.mark.slow
def test_gradcheck_and_gradgradcheck_pass_on_a_double_shader(torch, leaf, opencl):
    orbit = sd.load(SHADERS, device=opencl).orbit
    inputs = leaf(5, 2, dtype=torch.float64), leaf(3, dtype=torch.float64)
    assert torch.autograd.gradcheck(orbit, inputs)
    assert torch.autograd.gradgradcheck(orbit, inputs)


@pytest.mark.slow
def test_structs_and_several_results_have_two_derivatives_in_both_modes(torch, leaf, m):
    def advance(origin, speed, trail):
        ray, trail, squares, _ = m.advance({"origin": origin, "speed": speed, "bounces": 1}, trail)
        return ray["origin"], ray["speed"], trail, squares

    inputs = [leaf(*shape, dtype=torch.float64) for shape in [(2, 1, 2), (2,), (2,)]]
    assert torch.autograd.gradcheck(advance, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(advance, inputs, check_fwd_over_rev=True)


def test_results_that_are_not_floats_are_tensors_with_no_gradient(torch, leaf, m):
    ray, _, _, is_fast = m.advance({"origin": leaf(2), "speed": [0.25, 0.75], "bounces": 1}, [1.0, 2.0])
    assert (ray["bounces"].tolist(), is_fast.tolist()) == ([2, 2], [False, True])
    assert (ray["bounces"].dtype, is_fast.dtype, ray["origin"].requires_grad) == (torch.int32, torch.bool, True)


def test_a_broadcast_argument_gets_the_gradient_that_pytorch_gives_it(torch, leaf, m):
    albedo, light, weights = leaf(4, 1, 3), leaf(5), torch.rand(4, 5, 3)
    ours = torch.autograd.grad(m.shade(albedo, light, gain=2.0), (albedo, light), weights)
    theirs = torch.autograd.grad(2 * albedo * light.sin()[:, None], (albedo, light), weights)
    torch.testing.assert_close(ours, theirs)


def test_kernels_read_and_write_the_memory_of_the_tensors(torch, leaf, m, launches):
    albedo, weights = leaf(8, 3), torch.rand(8, 3)
    colour = m.shade(albedo, 1.0, 1.0)
    (gradient,) = torch.autograd.grad(colour, albedo, weights)
    (_, _, forward), (_, bound, backward) = launches
    arrays = bound.arrays | forward.arrays | backward.arrays
    roles = {"input": albedo, "gradient": gradient, "output": colour, "cotangent": weights}
    for role, tensor in roles.items():
        path = ("albedo",) if role in ("input", "gradient") else ("return",)
        assert arrays[role, path].ctypes.data == tensor.data_ptr() and arrays[role, path].flags.c_contiguous


def test_the_cotangent_of_a_sum_is_not_expanded(leaf, m, launches):
    m.poly(leaf(100), [1.0, 2.0, 3.0]).sum().backward()
    assert launches[-1][1].arrays["cotangent", ("return",)].shape == ()


def test_no_gradient_is_computed_for_an_input_that_needs_none(torch, leaf, m, launches):
    light, gain = leaf(4), leaf(4)
    with pytest.warns(UserWarning, match="`shade` gives `gain` no derivative.*remove its `no_diff`"):
        m.shade(torch.ones(4, 3), light, gain).sum().backward()
    assert list(launches[-1][2].arrays) == [("gradient", ("light",))]
    assert gain.grad is None
    torch.testing.assert_close(light.grad, 3 * gain * light.cos())


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_a_gradient_has_the_dtype_of_its_tensor(torch, m, dtype):
    x = torch.tensor([[1.0, 2.0], [0.5, 3.0]], dtype=getattr(torch, dtype), requires_grad=True)
    y = m.poly(x.T, [0.0, 1.0, 1.0])
    y.sum().backward()
    assert y.dtype == torch.float32
    torch.testing.assert_close(x.grad, 1 + 3 * x**2)


def test_a_list_may_hold_tensors(torch, leaf, m):
    slope = leaf()
    m.poly(3.0, [1.0, slope, slope]).backward()
    assert slope.grad == 3 + 27


def test_a_later_change_to_an_argument_never_gives_a_wrong_gradient(torch, leaf, m):
    x, array, tensor = leaf(), np.float32([0, 5, 0]), torch.tensor([0.0, 5.0, 0.0])
    from_array, from_list, from_tensor = m.poly(x, array), m.poly(x, [array]), m.poly(x, tensor)
    array[1] = tensor[1] = 7
    assert torch.autograd.grad(from_array, x)[0] == torch.autograd.grad(from_list, x)[0] == 5
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        from_tensor.backward()


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr Node")  # `linearize` does so for any function
def test_the_transforms_of_torch_func_agree_with_those_of_the_same_formula(torch, m):
    func, x, c = torch.func, torch.rand(4), torch.rand(2, 3)
    transforms = [
        lambda f: func.vmap(f, (None, 0))(x, c),
        lambda f: func.vmap(func.grad(f, 1), (0, None))(x, c[0]),
        lambda f: func.jacrev(f, (0, 1))(x, c[0]),
        lambda f: func.jacfwd(f, (0, 1))(x, c[0]),
        lambda f: func.hessian(f, (0, 1))(x, c[0]),
        lambda f: func.jacrev(func.jacfwd(f))(x, c[0]),
        lambda f: func.grad(lambda x: func.vmap(f, (None, 0))(x, c).square().sum())(x),
        lambda f: func.grad(lambda x: func.functionalize(f)(x, c[0]).sum())(x),
        lambda f: func.functionalize(func.jacrev(f))(x, c[0]),
        lambda f: func.linearize(lambda x: f(x, c[0]), x)[1](x),
        lambda f: func.jacfwd(func.jacfwd(f, (0, 1)), (0, 1))(x, c[0]),
        lambda f: func.jacrev(func.jacrev(f, 1))(x, c[0]),
        lambda f: torch.autograd.functional.jacobian(f, (x, c[0]), vectorize=True),
        lambda f: torch.autograd.functional.jacobian(f, (x, c[0]), vectorize=True, strategy="forward-mode"),
        lambda f: torch.autograd.functional.hessian(lambda *a: f(*a).square().sum(), (x, c[0]), vectorize=True),
        lambda f: torch.autograd.functional.hvp(lambda x: f(x, c[0]).square().sum(), x, x),
    ]
    for transform in transforms:
        torch.testing.assert_close(transform(m.poly), transform(poly))


def test_a_third_derivative_is_refused(torch, leaf, m):
    x = leaf()
    (first,) = torch.autograd.grad(m.poly(x, [0.0, 0.0, 1.0]), x, create_graph=True)
    (second,) = torch.autograd.grad(first, x, create_graph=True)
    torch.testing.assert_close(second, 6 * x)
    with pytest.raises(sd.Error, match="nest `fwd_diff` and `bwd_diff` in the shader"):
        second.backward()


@pytest.mark.parametrize(("name", "state"), [("plain", "not"), ("forward_only", "only forward-")])
def test_a_missing_derivative_is_an_error_only_when_it_is_asked_for(leaf, m, name, state):
    y = m[name](leaf())
    with pytest.raises(sd.Error, match=rf"`{name}` \(.*shaders.slang:\d+:\d+\) is {state} ?differentiable"):
        y.backward()


def test_a_uniform_and_a_buffer_have_gradients(torch, m):
    inputs = [torch.tensor(x, requires_grad=True) for x in (7.0, 2.0, [3.0, 5.0])]
    y = m.exposed(inputs[0], 1, exposure=inputs[1], table=inputs[2])
    slopes = torch.autograd.grad(y, inputs, create_graph=True)
    assert [slope.tolist() for slope in slopes] == [10, 35, [0, 14]]
    assert torch.autograd.grad(slopes[1], inputs[2])[0].tolist() == [0, 7]


def test_a_derivative_that_is_asked_for_and_not_given_is_a_warning(torch, leaf, m):
    with pytest.warns(UserWarning, match="`p.k` no derivative.*IDifferentiable"):
        m.scaled({"k": leaf()}, 2.0)
    with pytest.warns(UserWarning, match="`p.k` no derivative"):
        torch.func.jvp(lambda k: m.scaled({"k": k}, 2.0), (torch.ones(()),), (torch.ones(()),))
    with pytest.warns(UserWarning, match="no derivative of `result.k`"):
        m.wrapped(leaf())


def test_parameters_may_sit_in_any_container(torch, m):
    nn = torch.nn

    def lamp(power):
        module = nn.Module()
        module.power, module.tint = nn.Parameter(torch.tensor(power)), nn.ParameterList([*torch.tensor([1.0, 3.0])])
        return module

    first, second = lamp(2.0), nn.ParameterDict({"power": torch.tensor(5.0), "tint": torch.tensor([1.0, 7.0])})
    m.two_lamps(nn.ModuleList([first, second]), 10.0).backward()
    assert (first.power.grad, first.tint[1].grad, second["power"].grad) == (30, 20, 140)


def test_an_array_of_tensors_is_a_list(torch, m):
    cells = [torch.tensor(x, requires_grad=True) for x in ([1.0, 2.0], [0.0, 3.0, 0.0], [0.0, 5.0], [0.0, 7.0, 0.0])]
    weight = torch.tensor(4.0, requires_grad=True)
    levels = [{"cells": cells[0], "weight": weight}, {"cells": cells[1], "weight": 6.0}]
    m.pyramid(levels, cells[2:], 1).backward()
    assert [x.grad.tolist() for x in (*cells, weight)] == [[0, 4], [0, 6, 0], [0, 7], [0, 5, 0], 2]


def test_a_sparse_cotangent_is_made_dense(torch, m):
    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    torch.gather(m.poly(x, [0.0, 0.0, 1.0]), 0, torch.tensor([1]), sparse_grad=True).sum().backward()
    assert x.grad.tolist() == [0, 12, 0]


def test_checkpointing_and_autocast_leave_the_gradient_as_it_is(torch, m):
    from torch.utils.checkpoint import checkpoint

    x, weights = torch.tensor([[1.0, 2.0]], requires_grad=True), torch.eye(2)
    for is_reentrant in (False, True):
        with torch.autocast("cpu"):
            y = checkpoint(lambda x: m.poly(x @ weights, [0.0, 0.0, 1.0]), x, use_reentrant=is_reentrant)
        y.sum().backward()
    assert (y.dtype, x.grad.tolist()) == (torch.float32, [[2 * 3, 2 * 12]])


def test_results_written_in_place_stay_in_the_graph(torch, m):
    start, velocity = (torch.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
    position, out = start.clone(), torch.empty(())
    assert m.step(sd.inplace(position), velocity) is position
    assert m.poly(position[1], [0.0, 3.0, 0.0], _result=out) is out
    out.backward()
    assert (position.tolist(), start.grad.tolist(), velocity.grad.tolist()) == ([2, 6], [0, 9], [0, 6])
    with pytest.raises(sd.ArgumentError, match="`position` is a leaf"):
        m.step(sd.inplace(start), velocity)


def test_the_gradient_sees_a_writable_buffer_as_it_was_at_the_call(torch, leaf, m):
    x, cells = leaf(), torch.tensor([3.0, 0.0])
    y = m.reading(x, 0, cells=cells) + m.noting(x, 0, cells=cells)
    assert cells[0] == x
    y.backward()
    torch.testing.assert_close(x.grad, 3 + 2 * x)


def test_a_dispatch_writes_a_tensor_in_place_and_autograd_is_told(torch, leaf, m):
    cells = torch.zeros(3)
    product = (leaf(3) * cells).sum()
    m.fill.dispatch(3, cells=cells, exposure=torch.tensor(2.0))
    assert_array_equal(cells.numpy(), [0, 2, 4])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    with pytest.raises(sd.ArgumentError, match="`cells` is written in place"):
        m.fill.dispatch(3, cells=leaf(3), exposure=1.0)


def test_an_empty_batch_has_zero_gradients(leaf, m):
    c = leaf(3)
    m.poly(leaf(0), c).sum().backward()
    assert_allclose(c.grad.numpy(), 0)


def test_neither_framework_is_imported_unless_it_is_used():
    script = f"import sys, slangdiff as sd; sd.load({str(SHADERS)!r}, device='interpreter').plain(1.0)\n"
    subprocess.run([sys.executable, "-c", script + "assert not {'torch', 'jax'} & set(sys.modules)"], check=True)


def test_a_tensor_parameter_has_two_derivatives_in_both_modes(torch, leaf, m):
    def gather(grid, x):
        return m.gather(grid, torch.tensor([2, 0, 2]), x)

    inputs = leaf(3, 2, dtype=torch.float64), leaf(3, dtype=torch.float64)
    assert torch.autograd.gradcheck(gather, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(gather, inputs, check_fwd_over_rev=True)


def test_the_gradient_sees_a_written_tensor_as_it_was_at_the_call(torch, leaf, m):
    x, counts = leaf(), torch.tensor([5.0])
    (m.counting(counts, x) + m.counting(counts, x)).backward()
    assert (x.grad, counts[0]) == (5 + 6, 7)


def test_derivatives_that_would_bypass_autograd_are_refused(torch, leaf, m):
    x, target = leaf(), torch.zeros(1)
    with pytest.raises(sd.Error, match="stores to the differentiable tensor `target`"):
        m.storing(target, x)
    with pytest.raises(sd.ArgumentError, match="`row` wants one array"):
        m.look_up((torch.ones(2), torch.zeros(2)), 0, x)
    with torch.no_grad():
        m.storing(target, x)
    assert target[0] == x * x


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Dynamo")
def test_a_call_inside_a_compiled_function_keeps_its_gradient(torch):
    square = sd.loads("[Differentiable] float f(float x) { return x * x; }", device="interpreter").f
    x = torch.tensor([3.0], requires_grad=True)

    torch.compile(lambda x: square(2 * x).sum(), backend="aot_eager")(x).backward()

    assert x.grad.tolist() == [8 * 3]


def test_a_grid_and_a_sliced_tensor_join_the_batch(torch, leaf, m):
    rows, x = leaf(2, 1, 3), leaf()
    for index in (sd.grid(3), torch.arange(3)):
        ours, theirs = m.in_row(rows, index, x), rows[:, 0] ** 2 * x
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (rows, x)) for y in (ours, theirs)))
    assert m.look_up(torch.arange(3.0), sd.call_id(), 1.0, _result=torch.empty(3)).tolist() == [0, 1, 4]

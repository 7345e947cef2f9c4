"""A wrapped function is a JAX function. The expected values are JAX's own for the same formula."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

SHADERS = Path(__file__).with_name("shaders.slang")
RANDOM = np.random.default_rng(0)
X, C = RANDOM.random(4, np.float32), RANDOM.random((2, 3), np.float32)


@pytest.fixture(scope="module")
def wrap(jax):
    from slangdiff.jax import wrap

    return wrap


@pytest.fixture(scope="module")
def m():
    return sd.load(SHADERS, device="interpreter")


def poly(x, c):
    return c[..., 0] + x * (c[..., 1] + x * x * c[..., 2])


def test_grad_under_jit_equals_vjp(jax, wrap, opencl):
    shade, rng = sd.load(SHADERS, device=opencl).shade, np.random.default_rng(1)
    albedo, light, weights = rng.random(3, np.float32), rng.random(200_000, np.float32), rng.random((200_000, 3), "f")
    wrapped = wrap(shade)
    gradients = jax.jit(jax.grad(lambda p: (wrapped(**p, gain=2.0) * weights).sum()))(
        {"albedo": albedo, "light": light}
    )
    for name, gradient in shade.vjp((albedo, light, 2.0), weights).items():
        assert_array_equal(gradients[name], gradient)
    assert_allclose(gradients["light"], 2 * np.cos(light) * (weights @ albedo), rtol=1e-5)


TRANSFORMS = {
    "a plain call": lambda jax, f: f(X, C[0]),
    "vmap of elements": lambda jax, f: jax.vmap(f, (0, None))(X, C[0]),
    "vmap of an array that a batch shares": lambda jax, f: jax.vmap(f, (None, 1), 1)(X, C.T),
    "nested vmap": lambda jax, f: jax.vmap(jax.vmap(f, (0, None)), (None, 0))(X, C),
    "an empty vmap": lambda jax, f: jax.vmap(f, (None, 0))(X, C[:0]),
    "vmap of grad": lambda jax, f: jax.vmap(jax.grad(f, (0, 1)), (0, None))(X, C[0]),
    "grad of vmap": lambda jax, f: jax.grad(lambda *a: (jax.vmap(f, (None, 0))(*a) ** 2).sum(), (0, 1))(X, C),
    "jacfwd": lambda jax, f: jax.jacfwd(f, (0, 1))(X, C[0]),
    "jacrev": lambda jax, f: jax.jacrev(f, (0, 1))(X, C[0]),
    "hessian": lambda jax, f: jax.hessian(lambda *a: f(*a) ** 2, (0, 1))(X, C[0]),
    "grad of grad": lambda jax, f: jax.grad(jax.grad(lambda x: f(x, C[0]) ** 2))(0.5),
    "reverse over forward": lambda jax, f: jax.jacrev(jax.jacfwd(lambda *a: f(*a) ** 2, (0, 1)), (0, 1))(X, C[0]),
    "forward over forward": lambda jax, f: jax.jacfwd(jax.jacfwd(f, (0, 1)), (0, 1))(X, C[0]),
    "a tangent that varies": lambda jax, f: jax.grad(lambda x: jax.jvp(lambda x: f(x, C[0]), (x,), (x,))[1])(0.5),
    "checkpoint": lambda jax, f: jax.grad(jax.checkpoint(lambda x: f(f(x, C[0]), C[1])))(0.5),
    "grad of scan": lambda jax, f: jax.grad(lambda c: jax.lax.scan(lambda x, c: (f(x, c), x), X[0], c)[0])(C),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_compose(jax, wrap, m, name):
    ours, theirs = (jax.jit(lambda f=f: TRANSFORMS[name](jax, f))() for f in (wrap(m.poly), poly))
    jax.tree.map(lambda x, y: assert_allclose(x, y, rtol=1e-5, strict=True), ours, theirs)


def test_vmap_over_elements_is_one_launch(jax, wrap, m, launches):
    assert_allclose(jax.vmap(wrap(m.poly), (0, None))(X, C[0]), poly(X, C[0]), rtol=1e-6)
    assert len(launches) == 1


def test_structs_and_several_results_are_trees(jax, wrap, m):
    def loss(origin):
        ray, trail, _, is_fast = wrap(m.advance)({"origin": origin, "speed": 3.0, "bounces": 1}, [5.0, 7.0])
        return ray["origin"].sum() + trail.sum(), (ray["bounces"], is_fast)

    with pytest.raises(sd.Error, match="jax_enable_x64"):
        loss(np.ones(2))
    with jax.enable_x64():
        gradient, (bounces, is_fast) = jax.jit(jax.grad(loss, has_aux=True))(np.ones(2))
    assert (gradient.tolist(), bounces.tolist(), is_fast.tolist()) == ([3 + 5, 3 + 7], 2, True)


def test_globals_and_buffers_can_be_traced_and_mapped(jax, wrap, m):
    def slope(exposure, table):
        return jax.grad(wrap(m.exposed))(1.0, 1, exposure=exposure, table=table)

    assert jax.jit(jax.vmap(slope))(np.float32([2, 3]), np.float32([[0, 5], [0, 7]])).tolist() == [10, 21]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda jax, f: f("poly")(X, X), r"`c` has type float\[3\], so it wants shape"),
        (lambda jax, f: f("noting")(1.0, 0, cells=X), "writes to `cells`"),
        (lambda jax, f: jax.grad(f("plain"))(1.0), "is not differentiable"),
        (lambda jax, f: jax.grad(f("forward_only"))(1.0), "is only forward-differentiable"),
        (lambda jax, f: jax.jacrev(jax.hessian(f("poly")))(X, C[0]), "nest `fwd_diff` and `bwd_diff`"),
        (lambda jax, f: f("poly")(X, C[0], _result=X), "`_result` cannot be written in place"),
        (lambda jax, f: f("moved")([jax.numpy.ones(()), 1.7e9 + 30.5], 0.0, 1.0), "`now` is a list with 64-bit"),
    ],
)
def test_faults_are_raised_while_tracing(jax, wrap, m, use, message):
    with pytest.raises(sd.Error, match=message):
        jax.eval_shape(lambda: use(jax, lambda name: wrap(m[name])))


@pytest.mark.parametrize("transform", ["grad", "hessian"])
def test_tensor_parameters_are_differentiated_and_mapped(jax, wrap, m, transform):
    def derivative(f):
        def loss(row, x):
            return f(row, np.int32([2, 0, 2, 1]), x).sum()

        return jax.jit(jax.vmap(getattr(jax, transform)(loss, (0, 1)), (0, None)))(C, X)

    ours, theirs = derivative(wrap(m.look_up)), derivative(lambda row, i, x: row[i] ** 2 * x)
    jax.tree.map(lambda x, y: assert_allclose(x, y, rtol=1e-5, strict=True), ours, theirs)


def test_check_grads_passes_on_structs_out_parameters_tensors_and_shared_arguments(jax, wrap, m):
    from jax.test_util import check_grads

    def advance(origin, speed, trail):
        ray, trail, squares, _ = wrap(m.advance)({"origin": origin, "speed": speed, "bounces": 1}, trail)
        return ray["origin"], ray["speed"], trail, squares

    with jax.enable_x64():
        check_grads(advance, (RANDOM.random((2, 2)), RANDOM.random(), RANDOM.random(2)), order=2)
        check_grads(
            lambda grid, x: wrap(m.gather)(grid, [2, 0], x),
            (RANDOM.random((3, 2)), RANDOM.random()),
            order=2,
            modes=["rev"],
        )


def test_a_uniform_and_a_buffer_have_gradients(jax, wrap, m):
    gradient = jax.grad(lambda given: wrap(m.exposed)(7.0, 1, **given))({"exposure": 2.0, "table": np.float32([3, 5])})
    assert (gradient["exposure"], gradient["table"].tolist()) == (35, [0, 14])


def test_bfloat16_and_python_scalars_are_taken(jax, wrap, m):
    def cube(x):
        return wrap(m.poly)(x, [0.0, 0.0, 1.0])

    gradient = jax.grad(lambda x: cube(x).sum())(jax.numpy.array([1.0, 2.0], "bfloat16"))
    assert (gradient.dtype.name, gradient.tolist()) == ("bfloat16", [3, 12])
    assert jax.vjp(cube, 2.0)[1](1.0)[0] == jax.jvp(cube, (2.0,), (1.0,))[1] == 12


def test_64_bit_arguments_are_not_narrowed(jax, wrap, m):
    assert jax.jit(jax.grad(lambda speed: wrap(m.moved)(1.7e9 + 30, np.array([1.7e9]), speed)[0]))(2.0) == 30


def test_a_derivative_that_is_asked_for_and_not_given_is_a_warning(jax, wrap, m):
    with pytest.warns(UserWarning, match="`p.k` no derivative.*IDifferentiable"):
        jax.grad(lambda k: wrap(m.scaled)({"k": k}, 2.0))(3.0)


def test_a_grid_joins_the_batch(jax, wrap, m):
    slopes = jax.jit(jax.vmap(jax.grad(lambda row: wrap(m.look_up)(row, sd.grid(3), 2.0).sum())))(C)
    assert_allclose(slopes, 4 * C, rtol=1e-6)

"""A mean keeps its edges in a framework, and refuses a second derivative there too."""

import pytest
from pytest import approx

import slangdiff as sd

SOURCE = "[Differentiable] float cut(float x, float t) { return x < t * t ? 2.0 : 0.0; }"


def test_pytorch(torch, interpret):
    f, t = interpret(SOURCE).cut, torch.tensor(0.6, requires_grad=True)
    x = torch.tensor([0.25, 0.75])

    (slope,) = torch.autograd.grad(f.averaged("x", size=0.5)(x, t).mean() + f(x, t).sum(), t, create_graph=True)

    assert slope.item() == approx(2.4)
    with pytest.raises(sd.Error, match="second derivative"):
        slope.backward()


def test_jax(jax, interpret):
    from slangdiff.jax import wrap

    mean = wrap(interpret(SOURCE).cut.averaged("x", size=1))

    assert jax.jit(jax.grad(mean, 1))(0.5, 0.6) == approx(2.4)
    assert jax.jvp(lambda t: mean(0.5, t), (0.6,), (1.0,))[1] == approx(2.4)
    with pytest.raises(Exception, match="second derivative"):
        jax.grad(jax.grad(mean, 1), 1)(0.5, 0.6).block_until_ready()

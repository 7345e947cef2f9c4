"""Textures in PyTorch and JAX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slangdiff as sd

LOOKUPS = """
[Differentiable] float3 flat(Texture2D<float3> t, SamplerState s, float2 p) { return t.Sample(s, p); }
[Differentiable] float3 solid(Texture3D<float3> t, SamplerState s, float3 p) { return t.Sample(s, p); }
"""


@pytest.fixture(scope="module")
def lookups(interpret):
    return interpret(LOOKUPS)


@pytest.mark.parametrize("filter", ["linear", "nearest"])
@pytest.mark.parametrize(("address", "padding"), [("clamp", "border"), ("mirror", "reflection"), ("border", "zeros")])
@pytest.mark.parametrize(("name", "shape"), [("flat", (5, 7)), ("solid", (3, 4, 5))])
def test_values_and_gradients_are_those_of_grid_sample(torch, lookups, name, shape, address, padding, filter):
    rng, rank = np.random.default_rng(0), len(shape)
    texels = torch.tensor(rng.random((*shape, 3), np.float32), requires_grad=True)
    places = torch.tensor(rng.uniform(-1.5, 2.5, (60, rank)).astype(np.float32), requires_grad=True)
    weights = torch.tensor(rng.random((60, 3), np.float32))
    grid, mode = (2 * places - 1).reshape(*[1] * rank, -1, rank), filter.replace("linear", "bilinear")

    ours = lookups[name](texels, sd.Sampler(filter, address), places)
    theirs = torch.nn.functional.grid_sample(texels.movedim(-1, 0)[None], grid, mode, padding, align_corners=False)

    results = [(x.detach(), *torch.autograd.grad(x, (texels, places), weights)) for x in (ours, theirs.view(3, -1).T)]
    for got, wanted in zip(*results, strict=True):
        assert_allclose(got, wanted, rtol=1e-5, atol=2e-5)


MIPPED = """[Differentiable]
float f(Sampler2D<float> t, Texture1D<float> gain, SamplerState s, float u) {
    return t.SampleLevel(float2(u, 0.25), 0.25) * gain.Sample(s, 9);
}"""
CLAMP, BORDER = sd.Sampler(address="clamp"), sd.Sampler(address="border")
FINE, COARSE, GAIN = [[1.0, 2.0], [4.0, 8.0]], [[20.0]], np.array([0, 255], np.uint8)
# At u = 0.25 the lookup has all of the first fine texel, and 3/4 of the coarse one along each axis.
VALUE, BY_FINE, BY_COARSE = 0.75 * 1 + 0.25 * 20 * 9 / 16, [[0.75, 0], [0, 0]], [[0.25 * 9 / 16]]


@pytest.mark.parametrize("how", ["eager", pytest.param("compiled", marks=pytest.mark.slow)])
def test_pytorch_differentiates_each_level_of_a_chain(torch, interpret, how):
    f, chain = interpret(MIPPED).f, [torch.tensor(x, requires_grad=True) for x in (FINE, COARSE)]

    def loss(chain, gain):
        return f((chain, BORDER), gain, CLAMP, 0.25)

    loss = torch.compile(loss, backend="aot_eager", fullgraph=True) if how == "compiled" else loss
    value = loss(chain, torch.tensor(GAIN))
    value.backward()

    assert (value, chain[0].grad.tolist(), chain[1].grad.tolist()) == (VALUE, BY_FINE, BY_COARSE)


def test_pytorch_maps_over_one_level(torch, interpret):
    f = interpret(MIPPED).f

    values = torch.vmap(lambda x: f(([np.array(FINE), x], BORDER), GAIN, CLAMP, 0.25))(torch.tensor([COARSE, [[0.0]]]))

    assert values.tolist() == [VALUE, 0.75]


def test_jax_takes_chains_and_samplers_as_pytrees(jax, interpret):
    from slangdiff.jax import wrap

    f, chain = wrap(interpret(MIPPED).f), [jax.numpy.array(x) for x in (FINE, COARSE)]

    value, (levels, sampler) = jax.jit(jax.value_and_grad(f))((chain, BORDER), GAIN, CLAMP, 0.25)

    assert (value, levels[0].tolist(), levels[1].tolist(), sampler) == (VALUE, BY_FINE, BY_COARSE, BORDER)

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

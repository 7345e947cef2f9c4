"""The gradient of a texture's own bilinear lookup, beside that of PyTorch's `grid_sample`."""

import math
from collections.abc import Callable
from importlib.util import find_spec
from operator import itemgetter

import numpy as np

import slangdiff as sd
from benchmarks.findings import Findings, number, table
from benchmarks.peers import Unavailable
from benchmarks.timing import Settings

COUNT = 1 << 20
SIDES = (256, 1024)
TOLERANCE = 1e-3  # of the largest gradient

SOURCE = "[Differentiable] float3 look(Texture2D<float3> t, SamplerState s, float2 uv) { return t.Sample(s, uv); }"

Gradients = Callable[[], list[np.ndarray]]  # by the texels and by the coordinates


def ours(texels: np.ndarray, uv: np.ndarray, weights: np.ndarray) -> Gradients:
    look, args = sd.loads(SOURCE).look, (texels, sd.Sampler(address="clamp"), uv)
    return lambda: list(itemgetter("t", "uv")(look.vjp(args, weights)))


def theirs(texels: np.ndarray, uv: np.ndarray, weights: np.ndarray) -> Gradients:
    """Only its backward pass. It divides its work by image, so each thread has a view of the texture."""
    import torch

    threads = math.gcd(torch.get_num_threads(), len(uv))
    image = torch.tensor(texels.transpose(2, 0, 1).copy(), requires_grad=True)
    grid = torch.tensor((2 * uv - 1).reshape(threads, 1, -1, 2), requires_grad=True)
    colours = torch.nn.functional.grid_sample(image.expand(threads, -1, -1, -1), grid, "bilinear", "border", False)
    cotangent = torch.tensor(weights.reshape(threads, 1, -1, 3).transpose(0, 3, 1, 2).copy())
    return lambda: [x.numpy() for x in torch.autograd.grad(colours, (image, grid), cotangent, retain_graph=True)]


def against_grid_sample(settings: Settings) -> Findings:
    if not find_spec("torch"):
        raise Unavailable("it needs PyTorch")
    rng, count = np.random.default_rng(0), COUNT // settings.shrink
    findings, rows, leads = Findings(), [], {}
    for side in SIDES:
        # On a grid that is clear of the texels' centres, where the two may choose different slopes.
        uv = ((rng.integers(16 * side, size=(count, 2)) + 0.5) / (16 * side)).astype(np.float32)
        inputs = rng.random((side, side, 3), np.float32), uv, rng.random((count, 3), np.float32)
        label, jobs = f"{side} by {side}", (ours(*inputs), theirs(*inputs))
        got, (by_image, by_grid) = (job() for job in jobs)
        wanted = by_image.transpose(1, 2, 0), 2 * by_grid.reshape(-1, 2)
        if any(np.abs(x - y).max() > TOLERANCE * np.abs(y).max() for x, y in zip(got, wanted, strict=True)):
            findings.failures.append(f"The gradient of a texture of {label} differs from that of `grid_sample`")
        own, other = map(settings.best_milliseconds, jobs)
        leads[label] = other / own
        rows.append([label, number(own), number(other), number(leads[label])])
    findings.add("textures", table([f"{count:,} lookups, ms", "slangdiff", "`grid_sample`", "Lead"], rows))
    findings.at_least("A texture's gradient is as fast as that of `grid_sample`", leads, 1)
    return findings

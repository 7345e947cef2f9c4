"""PyTorch, with `torch.compile`. Of a loop only the body is compiled, as unrolling it takes many minutes.

`mlp` and `bilinear` are the library's own kernels, called eagerly: matrix products and `grid_sample`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from benchmarks.inputs import Inputs
from benchmarks.peers import Job, Unavailable
from benchmarks.peers.componentwise import Vector, brdf, dot, gaussian, normalize, reproject

compiled = partial(torch.compile, fullgraph=True, dynamic=False)


def state_like(batch: Tensor, value: float) -> Tensor:
    """It requires a gradient as later states do, or the body would be compiled twice."""
    return torch.full_like(batch, value, requires_grad=True)


@compiled
def swing(angle: Tensor, speed: Tensor, stiffness: Tensor, damping: Tensor, drive: Tensor) -> tuple[Tensor, Tensor]:
    speed = speed + 0.01 * (drive - stiffness * torch.sin(angle) - damping * speed)
    return angle + 0.01 * speed, speed


def pendulum(start: Vector, stiffness: Tensor, damping: Tensor, steps: Tensor) -> Vector:
    angle, speed = start
    for i in range(int(steps)):
        angle, speed = swing(angle, speed, stiffness, damping, torch.tensor(0.5 * math.cos(i * 0.01)))
    return [angle, speed]


@compiled
def march(t: Tensor, done: Tensor, direction: Vector, spheres: Tensor) -> tuple[Tensor, Tensor]:
    x, y, z, radius = spheres.T[:, :, None]
    offset = [t * direction[0] - x, t * direction[1] - y, t * direction[2] - 3 - z]
    d = -torch.log(torch.exp(-6 * (torch.sqrt(dot(offset, offset)) - radius)).sum(0)) / 6
    t = torch.where(done, t, t + d)
    return t, done | (d < 1e-3) | (t > 5)


def raymarch(pixel: Vector, spheres: Tensor) -> Vector:
    direction = normalize(torch, [*pixel, 2.0])
    t, done = state_like(pixel[0], 0), torch.zeros_like(pixel[0], dtype=torch.bool)
    for _ in range(32):
        t, done = march(t, done, direction, spheres)
    return [t]


@compiled
def blend(state: Vector, pixel: Vector, centre: Tensor, k: Tensor, tint: Tensor) -> Vector:
    *colour, transmittance = state
    dx, dy = pixel[0] - centre[0], pixel[1] - centre[1]
    alpha = torch.clip(tint[3] * torch.exp(-0.5 * (k[0] * dx * dx + k[2] * dy * dy) - k[1] * dx * dy), max=0.99)
    alpha = torch.where((alpha < 1 / 255) | (transmittance < 1e-4), 0, alpha)
    return [*(colour[i] + tint[i] * (alpha * transmittance) for i in range(3)), transmittance * (1 - alpha)]


def splat(pixel: Vector, centres: Tensor, conics: Tensor, colours: Tensor) -> Vector:
    state: Vector = [state_like(pixel[0], value) for value in (0, 0, 0, 1)]
    for row in zip(centres, conics, colours, strict=True):
        state = blend(state, pixel, *row)
    return state[:3]


def mlp(pixel: Vector, first: Tensor, hidden: Tensor, last: Tensor) -> Vector:
    a = torch.sin(first @ torch.stack([*pixel, torch.ones_like(pixel[0])]))
    return list(last.T @ torch.tanh(hidden.reshape(16, 16) @ a))


def bilinear(texels: Tensor, uv: Vector, target: Vector) -> Vector:
    """`grid_sample` divides its work by image, so each thread is given a view of the texture and its own lookups."""
    threads = math.gcd(torch.get_num_threads(), len(uv[0])) if texels.is_cpu else 1
    images = texels.permute(2, 0, 1).expand(threads, -1, -1, -1)
    grid = (2 * torch.stack(list(uv), dim=1) - 1).reshape(threads, 1, -1, 2)
    colour = grid_sample(images, grid, padding_mode="border", align_corners=False).unbind(1)
    error = [colour[i] - target[i].reshape(threads, 1, -1) for i in range(3)]
    return [dot(error, error).flatten()]


WORKLOADS: dict[str, Callable[..., Vector]] = {
    **{f.__name__: partial(compiled(f), torch) for f in (brdf, reproject, gaussian)},
    **{f.__name__: f for f in (pendulum, raymarch, splat, mlp, bilinear)},
}


def upload(array: np.ndarray, shared: bool, wanted: bool = False) -> list[Tensor]:
    """One tensor if the array is shared, or else one for each component."""
    parts = [array] if shared else array.reshape(len(array), -1).T
    return [torch.tensor(part.copy()).requires_grad_(wanted) for part in parts]


def prepare(name: str, inputs: Inputs) -> Job:
    leaves = {key: upload(array, key in inputs.shared, key in inputs.wrt) for key, array in inputs.args.items()}
    args = {key: parts if len(parts) > 1 else parts[0] for key, parts in leaves.items()}
    cotangent = upload(inputs.cotangent, shared=False)
    wanted = [leaf for key in inputs.wrt for leaf in leaves[key]]
    latest: dict[Tensor, Any] = {}

    def vjp() -> None:
        latest.clear()
        latest.update(zip(wanted, torch.autograd.grad(WORKLOADS[name](**args), wanted, cotangent), strict=True))

    def gradient(key: str) -> np.ndarray:
        return inputs.interleaved(key, np.array([latest[leaf].numpy(force=True) for leaf in leaves[key]]))

    return Job(vjp, lambda: {key: gradient(key) for key in inputs.wrt})


def prepare_cuda(name: str, inputs: Inputs) -> Job:
    if not torch.cuda.is_available():
        raise Unavailable("this build of PyTorch has no CUDA")
    torch.set_default_device("cuda")
    job = prepare(name, inputs)
    return Job(lambda: (job.vjp(), torch.cuda.synchronize()), job.gradients)

"""The inputs of the large workloads. Each function is named after its file, and takes the length of the batch."""

import itertools
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks.inputs import Inputs

LIGHTS = 128
OF_PIXEL, OF_LIGHT = ("normal", "albedo", "gloss"), ("centre", "colour")
LATENT_SIDE, LATENT_CHANNELS = 512, 8
WIDTHS = (16, 64, 32, 3)
LAYERS = ("w1", "b1", "w2", "b2", "w3", "b3")
BONES = 128
GRID_SIDE, STEPS = 128, 128


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def lights(rng: Generator, count: int) -> Inputs:
    """Pixels lie along one axis and lights along another. The image is the sum over the lights."""

    def uniform(low: float | list[float], high: float | list[float], *shape: int) -> np.ndarray:
        return rng.uniform(low, high, shape).astype(np.float32)

    args = {
        "position": uniform([-2, -2, 4], [2, 2, 5], count, 1, 3),
        "normal": unit(uniform([-0.7, -0.7, -1], [0.7, 0.7, -0.5], count, 1, 3)),
        "albedo": uniform(0.1, 0.9, count, 1, 3),
        "gloss": uniform(0, 2, count, 1),
        "centre": uniform([-3, -3, 1], [3, 3, 3.5], 1, LIGHTS, 3),
        "colour": uniform(0, 1, 1, LIGHTS, 3),
    }
    return Inputs(count, args, OF_LIGHT, OF_PIXEL + OF_LIGHT, uniform(-0.5, 1, count, 1, 3))


def neural_material(rng: Generator, count: int) -> Inputs:
    def normal(scale: float, *shape: int) -> np.ndarray:
        return scale * rng.standard_normal(shape, np.float32)

    def upward() -> np.ndarray:
        return unit(np.c_[normal(1, count, 2), np.abs(normal(1, count))])

    args = {
        "uv": 0.9999 * rng.random((count, 2), np.float32),
        "light": upward(),
        "view": upward(),
        "latents": normal(1, LATENT_SIDE, LATENT_SIDE, LATENT_CHANNELS),
    }
    for k, (before, after) in enumerate(itertools.pairwise(WIDTHS), 1):
        args |= {f"w{k}": normal(before**-0.5, after, before), f"b{k}": normal(0.1, after)}
    return Inputs(count, args, ("latents", *LAYERS), ("latents", *LAYERS), normal(1, count, 3))


def skinning(rng: Generator, count: int) -> Inputs:
    """Vertices that are near in the mesh use nearby bones."""
    nearest = np.arange(count)[:, None] * BONES // count
    weights = 0.05 + rng.random((count, 4), np.float32)
    args = {
        "rest": rng.standard_normal((count, 3), np.float32),
        "joints": ((nearest + np.cumsum(rng.integers(1, 3, (count, 4)), axis=1)) % BONES).astype(np.int32),
        "weights": weights / weights.sum(1, keepdims=True),
        "bones": np.eye(3, 4, dtype=np.float32) + 0.3 * rng.standard_normal((BONES, 3, 4), np.float32),
    }
    return Inputs(count, args, ("bones",), ("rest", "weights", "bones"), rng.standard_normal((count, 3), np.float32))


def volume(rng: Generator, count: int) -> Inputs:
    """One square, oblique view of the unit cube, which every ray meets."""
    eye, side = np.array([1.3, 1.1, -1.2]), np.linspace(-0.18, 0.18, round(count**0.5))
    forward = unit(0.5 - eye)
    right = unit(np.cross([0, 1, 0], forward))
    u, v = (x.reshape(-1, 1) for x in np.meshgrid(side, side))
    direction = forward + u * right + v * np.cross(forward, right)
    near, far = np.sort([-eye / direction, (1 - eye) / direction], axis=0)
    args = {
        "start": (eye + near.max(1, keepdims=True) * direction).astype(np.float32),
        "end": (eye + far.min(1, keepdims=True) * direction).astype(np.float32),
        "grid": rng.random((GRID_SIDE, GRID_SIDE, GRID_SIDE, 4), np.float32) * np.array([1, 1, 1, 5], np.float32),
        "steps": np.array(STEPS, np.int32),
    }
    return Inputs(count, args, ("grid", "steps"), ("grid",), rng.standard_normal((count, 3), np.float32))


WORKLOADS = {
    make.__name__: (make, count)
    for make, count in ((lights, 1 << 16), (neural_material, 1 << 18), (skinning, 1 << 20), (volume, 192**2))
}
LARGE_NAMES = tuple(WORKLOADS)


def inputs(name: str, shrink: int = 1) -> Inputs:
    """`shrink` (a square number) divides the batch."""
    make, count = WORKLOADS[name]
    return make(np.random.default_rng(LARGE_NAMES.index(name)), count // shrink)


def repeated(once: Inputs, times: int) -> Inputs:
    args = {key: x if key in once.shared else np.concatenate([x] * times) for key, x in once.args.items()}
    return replace(once, count=once.count * times, args=args, cotangent=np.concatenate([once.cotangent] * times))

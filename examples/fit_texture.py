"""Recovers the colour, bumps and roughness of a glazed ball, texel by texel, from how it looks under many lights."""

from pathlib import Path

import numpy as np
from fitting import minimise
from pictures import pixels, save_comparison, shrink

import slangdiff as sd

SHADER = Path(__file__).with_name("texture.slang")
GLAZES = np.array([[0.01, 0.05, 0.32], [0.8, 0.76, 0.64], [0.01, 0.36, 0.38], [0.75, 0.3, 0.02]])
GROUT = np.array([0.1, 0.08, 0.06])
CLAMPED = {"filtering": sd.Sampler(address="clamp")}


def true_material(size):
    """Rings of raised tiles, as in the head of a sunflower."""
    x, y = np.moveaxis(pixels(size), -1, 0)
    turns, rings = np.arctan2(y, x) / (2 * np.pi) * 12, 3.2 * np.log(np.hypot(x, y) + 0.12)
    spirals = np.stack([rings + turns, rings - turns])
    inset = (0.5 - abs(spirals % 1 - 0.5)).min(axis=0) * (np.hypot(x, y) + 0.02)  # the distance from the grout
    is_tile = np.clip(inset / 0.015 - 0.6, 0, 1)[..., None]
    glaze = GLAZES[np.floor(spirals).sum(axis=0).astype(int) % len(GLAZES)]
    down, across = np.gradient(0.02 * np.tanh(inset / 0.07), 2 / size)
    finish = np.stack([across, -down, 0.8 - 0.5 * is_tile[..., 0]], axis=-1)
    return {"albedo": (GROUT + is_tile * (glaze - GROUT)).astype(np.float32), "finish": finish.astype(np.float32)}


def plain_material(size):
    return {"albedo": np.full((size, size, 3), 0.3), "finish": np.tile([0.0, 0.0, 0.6], (size, size, 1))}


def fit(shader, truth, start, steps=300, samples=80_000):
    rng = np.random.default_rng(0)

    def objective(material, _):
        scene = CLAMPED | {
            "pixel": 1.84 * rng.random((samples, 2), np.float32) - 0.92,
            "light": 2 * rng.random((samples, 3), np.float32) - np.float32([1, 1, 0.3]),
        }
        observed = shader.ball(**scene, **truth)
        loss, gradients = shader.error.value_and_grad(scene | material | {"observed": observed})
        return loss / samples, gradients

    bounds = {"albedo": (0.001, 1), "finish": ([-1, -1, 0.2], 1)}
    return minimise(objective, start, {"albedo": 0.02, "finish": 0.02}, steps, bounds)


def main():
    shader, truth, start = sd.load(SHADER), true_material(256), plain_material(256)
    print(f"Fitting {sum(texture.size for texture in start.values()):,} numbers in two textures")
    fitted = fit(shader, truth, start)
    materials, light = (start, fitted, truth), [-0.5, 0.6, 0.8]
    save_comparison("texture", *(shrink(shader.ball(pixels(512), light, **each, **CLAMPED), 2) for each in materials))
    save_comparison("texture_albedo", *(np.sqrt(each["albedo"]) for each in materials))


if __name__ == "__main__":
    main()

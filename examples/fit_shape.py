"""Recovers a shape from pictures of it, by differentiating through the loop of a ray marcher."""

from pathlib import Path

import numpy as np
from fitting import minimise
from pictures import pixels, save_comparison, shrink

import slangdiff as sd

SHADER = Path(__file__).with_name("shape.slang")
YELLOW, ORANGE, BLACK = (1.0, 0.82, 0.1), (1.0, 0.3, 0.02), (0.0, 0.0, 0.0)
DUCK = [
    ((0.12, -0.3, 0.0), 0.42, YELLOW),  # body
    ((-0.22, -0.3, 0.0), 0.39, YELLOW),
    ((-0.56, -0.13, 0.0), 0.17, YELLOW),  # tail
    ((-0.7, 0.03, 0.0), 0.08, YELLOW),
    ((0.26, 0.4, 0.0), 0.3, YELLOW),  # head
    ((0.56, 0.32, 0.0), 0.1, ORANGE),  # beak
    ((0.68, 0.33, 0.0), 0.07, ORANGE),
    *[((-0.02, -0.26, side * 0.33), 0.19, YELLOW) for side in (-1, 1)],  # wings
    *[((-0.26, -0.18, side * 0.37), 0.1, YELLOW) for side in (-1, 1)],
    *[((0.43, 0.51, side * 0.21), 0.05, BLACK) for side in (-1, 1)],  # eyes
]
TRUTH = dict(zip(("centre", "radius", "colour"), map(np.float32, zip(*DUCK, strict=True)), strict=True))
SHARP = 0.006


def lump(count):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(count, 3))
    centres *= 0.42 / np.linalg.norm(centres, axis=1, keepdims=True)
    return {"centre": centres, "radius": np.full(count, 0.13), "colour": np.full((count, 3), 0.6)}


def load(balls):
    return sd.load(SHADER, defines={"COUNT": len(balls["radius"])})


def fit(shader, observe, start, steps=600, rays=3072):
    """`observe(pixel, angles, softness)` gives the colours to match. The fog thins as the fit goes on."""
    rng = np.random.default_rng(0)
    # Rays go in small tiles, since neighbours take about as many steps.
    tile = 0.06 * pixels(4).reshape(16, 2)

    def objective(balls, progress):
        view = {
            "pixel": rng.uniform(-0.85, 0.85, (rays // 16, 1, 2)) + tile,
            "angles": rng.uniform([-np.pi, -0.7], [np.pi, 0.9], (rays // 16, 1, 2)),
            "softness": 0.05 * 0.25**progress,
        }
        loss, gradients = shader.error.value_and_grad(view | {"balls": balls, "observed": observe(**view)})
        return loss / rays, gradients["balls"]

    rates = {"centre": 0.015, "radius": 0.006, "colour": 0.03}
    return minimise(objective, start, rates, steps, {"centre": (-0.9, 0.9), "radius": (0, 0.6), "colour": (0, 1)})


def main():
    start = lump(48)
    ours, theirs = load(start), load(TRUTH)
    print(f"Fitting {len(start['radius'])} balls to views of a duck")
    fitted = fit(ours, lambda **view: theirs.render(**view, balls=TRUTH), start)
    scenes = [(ours, start), (ours, fitted), (theirs, TRUTH)]
    images = [shrink(shader.render(pixels(512), [0.5, 0.3], SHARP, balls), 2) for shader, balls in scenes]
    save_comparison("shape", *images)


if __name__ == "__main__":
    main()

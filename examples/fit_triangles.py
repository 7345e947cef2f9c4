"""Fits flat, overlapping triangles to an image. Their corners move only because the error is a mean over each pixel."""

from pathlib import Path

import numpy as np
from fit_splats import sunset
from fitting import minimise
from pictures import pixels, save_animation

import slangdiff as sd

SHADER = Path(__file__).with_name("triangles.slang")
RATES = {"corners": 0.015, "colour": 0.02}
BOUNDS = {"corners": (-1.5, 1.5), "colour": (0, 1)}
FRAMES = 20


def scattered(count):
    """Small triangles in front, and large ones at the back. The corners of each go anticlockwise."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, (count, 1)) + np.arange(3) * 2 * np.pi / 3
    spokes = np.geomspace(0.12, 0.7, count)[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return {"corners": rng.uniform(-0.9, 0.9, (count, 1, 2)) + spokes, "colour": rng.uniform(0.3, 0.7, (count, 3))}


def fit(shader, image, start, steps=400):
    """The triangles before each step, and after the last."""
    grid, history = pixels(len(image)), []
    error = shader.error.averaged("pixel", size=2 / len(image), samples=1)

    def objective(triangles, progress):
        history.append({name: value.copy() for name, value in triangles.items()})
        loss, gradients = error.value_and_grad((grid, triangles, image))
        return loss / len(image) ** 2, gradients["triangles"]

    fitted = minimise(objective, start, RATES, steps, BOUNDS)
    return [*history, fitted]


def main(count=80):
    shader = sd.load(SHADER, defines={"COUNT": count})
    print(f"Fitting {count} triangles to an image")
    history = fit(shader, sunset(64), scattered(count))
    shown = np.rint(np.linspace(0, 1, FRAMES) ** 2 * (len(history) - 1)).astype(int)  # most happens early
    save_animation("triangles", [shader.paint(pixels(192), history[step]) for step in shown])


if __name__ == "__main__":
    main()

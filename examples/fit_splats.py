"""Fits 2D Gaussian splats to an image. Two functions are chained by hand: one per splat, then one per pixel."""

from pathlib import Path

import numpy as np
from fitting import minimise
from pictures import pixels, save_comparison, shrink

import slangdiff as sd

SHADER = Path(__file__).with_name("splats.slang")
RATES = {"centre": 0.008, "logSize": 0.04, "angle": 0.05, "colour": 0.02, "opacity": 0.02}
BOUNDS = {"centre": (-1.2, 1.2), "logSize": (-5.3, 0.5), "colour": (0, 1), "opacity": (0.05, 1)}


def sunset(size):
    """The sun over ridges of hills, mirrored in a lake."""
    x, y = np.moveaxis(pixels(2 * size), -1, 0)
    is_lake, height = y < -0.3, abs(y + 0.3)
    x = x + is_lake * 0.09 * height * np.sin(90 * np.sqrt(height))  # ripples
    sky = np.array([[1.0, 0.75, 0.35], [0.98, 0.5, 0.33], [0.6, 0.27, 0.48], [0.13, 0.13, 0.36]])
    image = np.stack([np.interp(height, [0.2, 0.5, 0.85, 1.3], channel) for channel in sky.T], axis=-1)
    image[np.hypot(x - 0.25, height - 0.52) < 0.19] = 1.0, 0.95, 0.72
    image[height < 0.3 + 0.13 * np.cos(2.9 * x + 1.9) + 0.09 * abs(np.sin(5 * x))] = 0.55, 0.25, 0.42
    image[height < 0.17 + 0.1 * np.sin(3.1 * x - 1.2) - 0.05 * abs(np.cos(7 * x)) + 0.1 * x * x] = 0.3, 0.14, 0.35
    image[height < 0.3 * (-x - 0.1) + 0.025 * np.sin(13 * x)] = 0.1, 0.07, 0.2
    image[is_lake] *= 0.82, 0.72, 0.7
    return shrink(image, 2).astype(np.float32)


def scattered(count):
    """Large splats at the back, and small ones in front."""
    rng = np.random.default_rng(0)
    return {
        "centre": rng.uniform(-1, 1, (count, 2)),
        "logSize": np.log(0.6 / np.sqrt(np.arange(4, count + 4)))[:, None] + rng.normal(0, 0.2, (count, 2)),
        "angle": rng.uniform(0, np.pi, count),
        "colour": rng.uniform(0.2, 0.8, (count, 3)),
        "opacity": np.full(count, 0.8),
    }


def fit(shader, image, start, steps=800):
    grid = pixels(len(image))

    def objective(splats, progress):
        # A quarter of the pixels at each step, in turn.
        row, column = divmod(round(progress * steps) % 4, 2)
        some = np.s_[row::2, column::2]
        ellipses, back = shader.prepare.pullback({"splat": splats})
        loss, gradients = shader.error.value_and_grad((grid[some], ellipses, image[some]))
        return loss / (len(image) // 2) ** 2, back(gradients["ellipses"])["splat"]

    return minimise(objective, start, RATES, steps, BOUNDS)


def main(count=600):
    shader, image, start = sd.load(SHADER, defines={"COUNT": count}), sunset(256), scattered(count)
    print(f"Fitting {count} Gaussians to an image")
    fitted = fit(shader, image, start)
    save_comparison("splats", *[shader.paint(pixels(256), shader.prepare(splats)) for splats in (start, fitted)], image)


if __name__ == "__main__":
    main()

"""The pictures that the examples render and save. An image is an array of colours from 0 to 1."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

BUILD = Path(__file__).resolve().parents[1] / "build"


def pixels(size):
    """The centres of a square image's pixels, from -1 to 1, with y upwards."""
    axis = (np.arange(size, dtype=np.float32) + 0.5) * 2 / size - 1
    return np.stack(np.meshgrid(axis, -axis), axis=-1)


def shrink(image, factor):
    height, width, channels = image.shape
    return image.reshape(height // factor, factor, width // factor, factor, channels).mean(axis=(1, 3))


def save_comparison(name, before, after, target):
    height, width, _ = target.shape
    picture = Image.new("RGB", (3 * (width + 8), height + 32), "#14171c")
    for k, (caption, image) in enumerate({"Before": before, "After": after, "Target": target}.items()):
        left = 4 + k * (width + 8)
        picture.paste(Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8)), (left, 4))
        ImageDraw.Draw(picture).text((left + width / 2, height + 17), caption, "#cccccc", anchor="mm", font_size=15)
    BUILD.mkdir(exist_ok=True)
    path = BUILD / f"{name}.png"
    picture.save(path)
    print(f"Wrote {path}")


def save_animation(name, images):
    """It rests on the last image."""
    first, *rest = (Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8)) for image in images)
    BUILD.mkdir(exist_ok=True)
    path = BUILD / f"{name}.gif"
    first.save(path, save_all=True, append_images=rest, duration=[150] * len(rest) + [2500], loop=0)
    print(f"Wrote {path}")

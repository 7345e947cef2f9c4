"""Picture files. In memory a picture is rows of pixels from the top down, with channels from 0 to 1."""

from __future__ import annotations

import io
import warnings
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from slangdiff.errors import Error

Floats = NDArray[np.floating]

MOST_PIXELS = 1 << 26
_DEEP_GREYS = {"I": 65535, "F": 1}  # by the start of Pillow's mode, with the value of white


def is_named(text: str) -> bool:
    """Whether it ends as the name of a picture file does."""
    return PurePath(text).suffix.lower() in Image.registered_extensions()


def read(path: str) -> Floats:
    """Red, green, blue and opacity."""
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            image: Image.Image = Image.open(file)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(image)
            if white := _DEEP_GREYS.get(image.mode[0]):
                grey = np.nan_to_num(np.asarray(image, np.float32) / white).clip(0, 1)
                return np.stack([grey, grey, grey, np.ones_like(grey)], axis=-1)
            return np.asarray(image.convert("RGBA"), np.float32) / 255
        except Image.DecompressionBombError:
            raise Error(f"{path} has more than {MOST_PIXELS:,} pixels, which is the limit: scale it down") from None
        except (OSError, ValueError, SyntaxError, EOFError):
            raise Error(f"{path} is not a picture, or is damaged: give a PNG, a JPEG or the like") from None


def encoded(colours: Floats, path: str) -> bytes:
    """In the format that the extension of `path` names, or as PNG if it has none. A NaN is black."""
    extension, file = PurePath(path).suffix.lower() or ".png", io.BytesIO()
    image = Image.fromarray(np.rint(np.nan_to_num(colours).clip(0, 1) * 255).astype(np.uint8))
    try:
        image.save(file, Image.registered_extensions()[extension])
    except (KeyError, OSError, ValueError):
        raise Error(f"cannot write {path} as a `{extension}` picture: name a .png file") from None
    return file.getvalue()

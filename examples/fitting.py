"""What the examples share: an optimiser with a progress bar, and a picture of the result. It needs only NumPy."""

import struct
import sys
import time
import zlib
from pathlib import Path

import numpy as np

BUILD = Path(__file__).resolve().parents[1] / "build"
BACKGROUND = np.array([0.08, 0.09, 0.11])
FONT = {
    "A": ".##. #..# #### #..# #..#",
    "B": "###. #..# ###. #..# ###.",
    "E": "#### #... ###. #... ####",
    "F": "#### #... ###. #... #...",
    "G": ".### #... #.## #..# .###",
    "O": ".##. #..# #..# #..# .##.",
    "R": "###. #..# ###. #.#. #..#",
    "T": "##### ..#.. ..#.. ..#.. ..#..",
}


def minimise(objective, start, rates, steps, bounds=None):
    """Adam. `objective(values, progress)` gives the loss and its gradients; all else is a dict by parameter."""
    values = {name: np.array(value, np.float32) for name, value in start.items()}
    mean, square = dict.fromkeys(values, 0.0), dict.fromkeys(values, 0.0)
    started = time.perf_counter()
    for step in range(1, steps + 1):
        loss, gradients = objective(values, (step - 1) / steps)
        decay = 0.51 + 0.49 * float(np.cos(np.pi * step / steps))
        for name, value in values.items():
            mean[name] = 0.9 * mean[name] + 0.1 * gradients[name]
            square[name] = 0.99 * square[name] + 0.01 * gradients[name] ** 2
            change = mean[name] / (1 - 0.9**step) / (np.sqrt(square[name] / (1 - 0.99**step)) + 1e-8)
            value -= rates[name] * decay * change
            np.clip(value, *(bounds or {}).get(name, (-np.inf, np.inf)), out=value)
        show_progress(step, steps, loss, time.perf_counter() - started)
    return values


def show_progress(step, steps, loss, seconds):
    """A terminal sees the bar move. Every fifth of the way a line stays, there and in a log."""
    bar = "#" * (30 * step // steps)
    line = f"  [{bar:.<30}] {step:4}/{steps}  loss {loss:.2e}  {seconds:4.1f} s"
    stays = step == 1 or 5 * step % steps < 5
    if stays or sys.stdout.isatty():
        print(line, end="\n" if stays else "\r", flush=True)


def pixels(size):
    """The centres of a square image's pixels, from -1 to 1, with y upwards."""
    axis = (np.arange(size, dtype=np.float32) + 0.5) * 2 / size - 1
    return np.stack(np.meshgrid(axis, -axis), axis=-1)


def shrink(image, factor):
    height, width, channels = image.shape
    return image.reshape(height // factor, factor, width // factor, factor, channels).mean(axis=(1, 3))


def panel(word, image):
    """The image in a margin, above its caption."""
    glyphs = [np.array([[cell == "#" for cell in f"{row}."] for row in FONT[letter].split()]) for letter in word]
    ink = np.hstack(glyphs).repeat(2, axis=0).repeat(2, axis=1)
    height, width, _ = image.shape
    framed = np.tile(BACKGROUND, (height + 32, width + 8, 1))
    framed[4 : 4 + height, 4:-4] = image
    left = (framed.shape[1] - ink.shape[1]) // 2
    framed[-19:-9, left : left + ink.shape[1]][ink] = 0.8
    return framed


def save_comparison(name, before, after, target):
    panels = {"BEFORE": before, "AFTER": after, "TARGET": target}
    picture = np.hstack([panel(word, image) for word, image in panels.items()])
    BUILD.mkdir(exist_ok=True)
    path = BUILD / f"{name}.png"
    path.write_bytes(png(picture))
    print(f"Wrote {path}")


def png(image):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = image.shape
    rows = np.rint(255 * image.clip(0, 1)).astype(np.uint8).reshape(height, -1)
    # Filter 2 stores each row as its difference from the one above.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(filtered.tobytes(), 9)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body

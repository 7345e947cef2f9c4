"""How far a shader is from a picture, as a least-squares problem in the numbers of some uniforms."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from slangdiff.fitting.constants import number
from slangdiff.fitting.pictures import Floats
from slangdiff.fitting.pixels import Canvas

ROUNDING_LOSS = (0.5 / 255) ** 2  # the most that is lost in saving a picture with 8 bits
_SLOPES = 1 << 18  # pixels times numbers, past which a fixed sample of the pixels stands for them all
_FEWEST_PIXELS = 1 << 12
_LEAK = 0.1  # the slope past black and white, which brings a burnt-out pixel back


class Match:
    def __init__(self, canvas: Canvas, target: Floats, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """A pixel of `target` counts as much as it is opaque."""
        self._canvas, self._shapes = canvas, shapes
        self.has_edges = canvas.has_edges
        sizes = [int(np.prod(shape)) for shape in shapes.values()]
        self._ends = np.cumsum(sizes)[:-1]
        pixels = target.reshape(-1, 4)
        seen, most = np.flatnonzero(pixels[:, 3]), max(_SLOPES // sum(sizes), _FEWEST_PIXELS)
        if len(seen) > most:
            seen = np.sort(np.random.default_rng(0).choice(seen, most, replace=False))
        self._centres, self._wanted, opacity = canvas.centres(seen), pixels[seen, :3], pixels[seen, 3:].astype(float)
        self._weights = np.sqrt(opacity / (3 * opacity.sum()))

    def values(self, point: Floats) -> dict[str, Floats]:
        parts = zip(self._shapes.items(), np.split(point, self._ends), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def rounded(self, point: Floats) -> Floats:
        """As it would be written, so that the loss is that of the file."""
        return np.array([float(number(x)) for x in point])

    def loss(self, point: Floats) -> float:
        """The mean squared difference."""
        return float(np.sum(self._residuals(point)[0] ** 2))

    def linearised(self, point: Floats) -> tuple[Floats, Floats]:
        residuals, factors = self._residuals(point)
        slopes = np.nan_to_num(self._canvas.slopes(self._centres, self.values(point)), posinf=0, neginf=0)
        slopes = (slopes * factors[..., None]).reshape(-1, len(point))
        return slopes.T @ slopes, slopes.T @ residuals.ravel()

    def _residuals(self, point: Floats) -> tuple[Floats, Floats]:
        """And their slopes by the colours. A screen shows nothing past black and white, and black for a NaN."""
        colours = np.nan_to_num(self._canvas.colours(self._centres, self.values(point))).astype(float)
        shown = colours.clip(0, 1)
        excess = colours - shown
        leak = _LEAK * (shown != self._wanted)
        residuals = shown - self._wanted + leak * np.sign(excess) * np.log1p(abs(excess))
        return residuals * self._weights, np.where(excess == 0, 1, leak / (1 + abs(excess))) * self._weights

"""Arguments that say something about a call, and are not data."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from slangdiff.errors import ArgumentError


class InPlace:
    def __init__(self, value: Any) -> None:
        self.value = value


class Grid:
    def __init__(self, shape: tuple[int, ...] | None) -> None:
        self.shape = shape

    def __repr__(self) -> str:
        return "slangdiff.call_id()" if self.shape is None else f"slangdiff.grid({self.shape})"


def grid(shape: int | Iterable[int]) -> Grid:
    """Each element's index in a batch of this shape, with no array behind it. As a vector, x is the last axis."""
    try:
        sizes = tuple([operator.index(size) for size in (shape if isinstance(shape, Iterable) else [shape])])
    except TypeError:
        sizes = ()
    if not sizes or min(sizes) < 0:
        raise ArgumentError(f"`grid` wants one or more lengths, none negative, but got {shape!r}")
    return Grid(sizes)


def call_id() -> Grid:
    """A grid with the shape of the batch that the other arguments make, `_result` included."""
    return Grid(None)


def inplace(value: Any) -> InPlace:
    """Marks an `inout` argument that the call is to overwrite with its final value."""
    return InPlace(value)

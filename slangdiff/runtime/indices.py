"""Indices with no array behind them: those of a grid, and those by which a batch picks slices of a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from slangdiff.abi.signature import DataType, Field
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import BOOL, I32, dense_strides
from slangdiff.markers import Grid
from slangdiff.runtime.memory import Array, Shape
from slangdiff.runtime.values import title


@dataclass(frozen=True)
class Indices:
    """Its shape is all batch. Any axes after those of `origins` have length 1."""

    shape: Shape
    origins: Shape
    strides: Shape

    @classmethod
    def over(cls, shape: Shape, element: int = 1) -> Indices:
        return cls(shape, (0,) * len(shape), tuple(element * stride for stride in dense_strides(shape)))

    @property
    def table(self) -> Array:
        """See `slangdiff.abi.kernels.INDEX_ROWS`."""
        return np.array([*self.shape[: len(self.origins)], *self.origins, *self.strides], np.int64).astype(np.int32)

    def __getitem__(self, spans: tuple[slice, ...]) -> Indices:
        ranges = [range(size)[span] for size, span in zip(self.shape, spans, strict=False)]
        origins = [origin + each.start for origin, each in zip(self.origins, ranges, strict=False)]
        rest = slice(len(ranges), None)
        return replace(self, shape=(*map(len, ranges), *self.shape[rest]), origins=(*origins, *self.origins[rest]))


def of_grid(grid: Grid, part: Field, type: DataType, others: Iterable[Shape]) -> Indices:
    """One with no shape of its own takes that of the batch which the `others` make."""
    shape = batch_of(others) if grid.shape is None else grid.shape
    problem = f"{title(part.path)} has type {type}, so it cannot take the indices"
    if part.scalar is BOOL or (len(shape),) != (part.shape or (1,)):
        fix = "" if grid.shape is not None else ", which the other arguments and `_result` make"
        raise ArgumentError(f"{problem} of the shape {shape}{fix}: it needs one number for each axis")
    if max(shape) - 1 > (I32.highest if part.scalar.is_float else min(I32.highest, part.scalar.highest)):
        raise ArgumentError(f"{problem} up to {max(shape) - 1}")
    return Indices.over(shape, element=0)


def batch_of(shapes: Iterable[Shape]) -> Shape:
    """Where they do not broadcast, planning the call will say which."""
    batch: Shape = ()
    for shape in shapes:
        rank = max(len(batch), len(shape))
        pairs = zip((1,) * (rank - len(batch)) + batch, (1,) * (rank - len(shape)) + shape, strict=True)
        batch = tuple(second if first == 1 else first for first, second in pairs)
    return batch

"""Uniforms: their declarations, which have vector and matrix types, and their layout in a std140 block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from slangdiff.abi.kernels import Argument, Placement
from slangdiff.abi.layout import STD140, Layout
from slangdiff.abi.signature import ArrayType, DataType, VectorType, layout
from slangdiff.emit.expressions import (
    Expr,
    component,
    index,
    linear,
    whole,
)
from slangdiff.emit.targets import Target

MOST_BYTES = 16384  # that every driver allows in a uniform block


@dataclass(frozen=True)
class Uniform:
    """One array, or one value, whose elements have the shape `components`."""

    argument: Argument
    type: str
    components: tuple[int, ...]

    @classmethod
    def of(cls, argument: Argument, axes: tuple[int, ...], target: Target) -> Uniform:
        components = argument.shape[len(axes) :]
        shaped = target.shaped(argument.scalar, components)
        return cls(argument, shaped or target.scalars[argument.scalar], components if shaped else ())

    @property
    def axes(self) -> tuple[int, ...]:
        return self.argument.shape[: len(self.argument.shape) - len(self.components)]

    @property
    def length(self) -> int | None:
        return max(math.prod(self.axes), 1) if self.axes else None

    @property
    def unit(self) -> int:
        """The bytes of a scalar. A narrow integer takes as many as an `int`."""
        return layout(self.argument.scalar, STD140).size

    @property
    def alignment(self) -> int:
        return self._layout(self.axes).alignment

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, for each axis of the argument's shape."""
        return self._layout(self.axes).strides

    @property
    def size(self) -> int:
        return self._layout((self.length,) if self.length else ()).size

    def _layout(self, axes: tuple[int, ...]) -> Layout:
        """A matrix lies as an array of its rows does."""
        scalar = self.argument.scalar
        element: DataType = VectorType(scalar, self.components[-1]) if self.components else scalar
        return layout(reduce(ArrayType, reversed(axes + self.components[:-1]), element), STD140)

    def element(self, place: Placement, name: Expr, indices: Sequence[Expr]) -> Expr:
        scalars = math.prod(self.components)
        terms = [(at, stride // scalars) for at, stride in zip(indices, place.strides, strict=True)]
        value = index(name, linear(terms, place.offset // scalars)) if self.axes else name
        if not self.components:
            return value
        row, column = divmod(place.offset, self.components[-1])
        return component(index(value, whole(row)) if len(self.components) > 1 else value, "xyzw"[column])

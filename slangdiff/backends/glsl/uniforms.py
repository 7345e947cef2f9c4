"""GLSL's uniforms: their declarations, which have vector and matrix types, and their layout in a std140 block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from slangdiff.abi.kernels import Argument, Placement
from slangdiff.emit.expressions import Expr, linear
from slangdiff.emit.targets import Target
from slangdiff.ir.types import dense_strides

MOST_BYTES = 16384  # that every driver allows in a uniform block
_ROW = 16  # std140 pads an element of an array, and a row of a matrix, to a multiple of this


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
        return max(self.argument.scalar.size, 4)

    @property
    def alignment(self) -> int:
        width = self.components[-1] if self.components else 1
        vector = self.unit * (4 if width == 3 else width)
        return max(vector, _ROW) if self.axes or len(self.components) > 1 else vector

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, for each axis of the argument's shape."""
        rows = self.argument.shape[: -1 if self.components else None]
        outer = tuple(stride * self.alignment for stride in dense_strides(rows))
        return outer + (self.unit,) * bool(self.components)

    @property
    def size(self) -> int:
        if self.axes or len(self.components) > 1:
            return (self.length or 1) * math.prod(self.components[:-1]) * self.alignment
        return math.prod(self.components) * self.unit

    def element(self, place: Placement, name: str, indices: Sequence[Expr]) -> str:
        scalars = math.prod(self.components)
        terms = [(index, stride // scalars) for index, stride in zip(indices, place.strides, strict=True)]
        text = f"{name}[{linear(terms, place.offset // scalars)}]" if self.axes else name
        if not self.components:
            return text
        row, column = divmod(place.offset, self.components[-1])
        return f"{text}{f'[{row}]' * (len(self.components) > 1)}.{'xyzw'[column]}"

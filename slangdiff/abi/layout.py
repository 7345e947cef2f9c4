"""The rules by which values lie in bytes. `signature.layout` applies one to a type."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from slangdiff.ir.types import round_up


@dataclass(frozen=True)
class Layout:
    """All in bytes."""

    size: int
    alignment: int
    strides: tuple[int, ...] = ()  # for the axes of arrays, outermost first, and then those of a vector or a matrix
    offsets: tuple[int, ...] = ()  # of a struct's members


@dataclass(frozen=True)
class Rule:
    pads_ends: bool  # a struct or an array takes a multiple of its alignment, so nothing lies in its last gap
    aligns_vectors: bool = False  # to their size, with three components counted as four
    least_scalar: int = 1  # the bytes that the narrowest scalar takes
    least_alignment: int = 1  # of a struct, an array or a matrix
    narrow_halves: bool = False  # they take two bytes, and not the four of the floats that hold them

    def scalar(self, size: int) -> Layout:
        size = max(size, self.least_scalar)
        return Layout(size, size)

    def vector(self, scalar: Layout, length: int) -> Layout:
        span = length + (length == 3) if self.aligns_vectors else 1
        return Layout(scalar.size * length, scalar.size * span, (scalar.size,))

    def array(self, element: Layout, length: int) -> Layout:
        alignment = max(element.alignment, self.least_alignment)
        stride = round_up(element.size, alignment)
        end = length and (length - 1) * stride + element.size
        return Layout(self._padded(end, alignment), alignment, (stride, *element.strides))

    def struct(self, members: Iterable[Layout]) -> Layout:
        end, alignment, offsets = 0, self.least_alignment, []
        for member in members:
            offsets.append(round_up(end, member.alignment))
            end, alignment = offsets[-1] + member.size, max(alignment, member.alignment)
        return Layout(self._padded(end, alignment), alignment, offsets=tuple(offsets))

    def _padded(self, end: int, alignment: int) -> int:
        return round_up(end, alignment) if self.pads_ends else end


# For `sizeof`, `reinterpret`, byte-address buffers and what an interface value holds.
SLANG = Rule(pads_ends=False, narrow_halves=True)
C = Rule(pads_ends=True)  # for the elements of structured buffers and tensors
DECLARED = Rule(pads_ends=True, narrow_halves=True)  # for those, as the shader counts bytes and the host gives them
STD140 = Rule(pads_ends=True, aligns_vectors=True, least_scalar=4, least_alignment=16)  # for blocks of uniforms

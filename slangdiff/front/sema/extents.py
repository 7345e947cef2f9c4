"""Slang's natural layout: C's, except that a struct is not padded at its end unless it is in an array."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from slangdiff.ir.types import round_up


@dataclass(frozen=True)
class Extent:
    """The bytes of a type."""

    size: int
    alignment: int
    offsets: tuple[int, ...] = ()  # of a struct's fields

    @property
    def stride(self) -> int:
        return round_up(self.size, self.alignment)


def array_extent(element: Extent, count: int) -> Extent:
    return Extent(count and (count - 1) * element.stride + element.size, element.alignment)


def struct_extent(fields: Iterable[Extent]) -> Extent:
    end, alignment, offsets = 0, 1, []
    for field in fields:
        offsets.append(round_up(end, field.alignment))
        end, alignment = offsets[-1] + field.size, max(alignment, field.alignment)
    return Extent(end, alignment, tuple(offsets))

"""How a texture lies in a tensor, and a sampler in a uniform. `prelude/filtering.slang` reads them so.

The levels of a mip chain share one array, and follow one another along the first axis that is filtered. A texture's
layout is a tensor's, then the number of levels (0 if it is no chain), the length of level 0 along that axis, and the
words of its own sampler.
"""

from __future__ import annotations

from dataclasses import dataclass

from slangdiff.abi.signature import LAYOUT, ArrayType, BufferType, TensorType
from slangdiff.ir.types import U32

# A sampler is a filter and an address mode for each of x, y and z, as positions in these. Zeros are the default.
FILTERS = ("linear", "nearest")
ADDRESSES = ("wrap", "clamp", "mirror", "border")
FACES = 6


@dataclass(frozen=True)
class SamplerWords(ArrayType):
    def __str__(self) -> str:
        return "SamplerState"


@dataclass(frozen=True)
class SamplerType(BufferType):
    """As a parameter or a member it has no leaves, since its words are one of an export's `globals`."""

    def __str__(self) -> str:
        return "SamplerState"


SAMPLER_WORDS = SamplerWords(U32, 4)
SAMPLER = SamplerType(U32, False)
LEVELS, ROWS, OWN_SAMPLER = range(LAYOUT.length, LAYOUT.length + 3)  # positions in a layout
TEXTURE_LAYOUT = ArrayType(U32, OWN_SAMPLER + SAMPLER_WORDS.length)


@dataclass(frozen=True)
class TextureType(TensorType):
    filtered: int  # how many of its axes are: the last ones
    is_cube: bool
    is_layered: bool
    has_levels: bool  # if not, a shader can write to it
    has_sampler: bool

    @property
    def axes(self) -> tuple[str, ...]:
        """Of the host's array, without that of the channels."""
        sides = ("N", "N") if self.is_cube else ("D", "H", "W")[-self.filtered :]
        return ("layers",) * self.is_layered + (str(FACES),) * self.is_cube + sides


def level_start(rows: int, level: int) -> int:
    """Where a level begins, if level 0 has that many `rows`. The gaps spare a shader a loop or a table."""
    return 2 * (rows - (rows >> level)) + level

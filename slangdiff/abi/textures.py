"""How a texture lies in a tensor, and a sampler in a uniform. `prelude/filtering.slang` reads them so.

The levels of a mip chain share one array, and follow one another along the first axis that is filtered. A texture's
layout is a tensor's, then the number of levels (0 if it is no chain), the length of level 0 along that axis, and the
words of its own sampler.
"""

from __future__ import annotations

from dataclasses import dataclass

from slangdiff.abi.signature import LAYOUT, ArrayType, BufferType, FieldPath, TensorType
from slangdiff.ir.nodes import Slot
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
LEVELS, ROWS = LAYOUT.length, LAYOUT.length + 1  # positions in a layout
TEXTURE_LAYOUT = ArrayType(U32, LAYOUT.length + 2 + SAMPLER_WORDS.length)
TEXEL_AXES = (1 << 20,) * 5  # of a native texture: x, y, z, w and the level, each longer than any driver allows


@dataclass(frozen=True)
class TextureType(TensorType):
    filtered: int  # how many of its axes are: the last ones
    is_cube: bool
    is_layered: bool
    has_levels: bool  # if not, a shader can write to it
    has_sampler: bool

    @property
    def kind(self) -> str:
        """As in its name: "2D", "CubeArray"."""
        return ("Cube" if self.is_cube else f"{self.filtered}D") + "Array" * self.is_layered

    @property
    def axes(self) -> tuple[str, ...]:
        """Of the host's array, without that of the channels."""
        sides = ("N", "N") if self.is_cube else ("D", "H", "W")[-self.filtered :]
        return ("layers",) * self.is_layered + (str(FACES),) * self.is_cube + sides


@dataclass(frozen=True)
class NativeTexture:
    """One that has the target's own type, in code for pasting. It is none of an export's `globals`."""

    path: FieldPath
    type: TextureType
    texels: tuple[Slot, ...]  # one for each channel, with `TEXEL_AXES`
    layout: Slot


def level_start(rows: int, level: int) -> int:
    """Where a level begins, if level 0 has that many `rows`. The gaps spare a shader a loop or a table."""
    return 2 * (rows - (rows >> level)) + level

"""GLSL's own textures. A cube cannot be fetched from, so it is read at the centre of a texel."""

from dataclasses import replace

from slangdiff.emit.targets import Textures, TextureSpellings
from slangdiff.ir.types import F32, I32, U32

_X, _Y, _Z = (f"textureSize({{0}}, 0).{axis}" for axis in "xyz")
_FETCHES = (
    "texelFetch({0}, {1}, {5})",
    "texelFetch({0}, ivec2({1}, {2}), {5})",
    "texelFetch({0}, ivec3({1}, {2}, {3}), {5})",
)
_CENTRE = "sd_cube_centre_i({1}, {2}, {3}, textureSize({0}, {5}).x)"

_ROWS = {
    "1D": (_FETCHES[0], ("textureSize({0}, 0)",)),
    "1DArray": (_FETCHES[1], (_X, _Y)),
    "2D": (_FETCHES[1], (_X, _Y)),
    "2DArray": (_FETCHES[2], (_X, _Y, _Z)),
    "3D": (_FETCHES[2], (_X, _Y, _Z)),
    "Cube": (f"textureLod({{0}}, {_CENTRE}, float({{5}}))", (_X, _Y, "6")),
    "CubeArray": (f"textureLod({{0}}, vec4({_CENTRE}, {{4}}), float({{5}}))", (_X, _Y, "6", _Z)),
}

TEXTURES = Textures(
    {kind: TextureSpellings(f"{{element}}sampler{kind}", *row) for kind, row in _ROWS.items()},
    elements={F32: "", I32: "i", U32: "u"},
    levels="textureQueryLevels({0})",
)
# It cannot ask how many levels there are, so it counts those of a whole chain.
ES_TEXTURES = replace(
    TEXTURES,
    kinds={kind: TEXTURES.kinds[kind] for kind in ("2D", "2DArray", "3D", "Cube")},
    levels="int(log2(float({1}) + 0.5) + 1.0)",
)

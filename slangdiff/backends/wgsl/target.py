"""WGSL as a target: its spellings, and the words that it reserves. It uses nothing that a browser may lack."""

from __future__ import annotations

import re
from dataclasses import replace

from slangdiff.backends.shaders.narrow import HELD_AS, narrow_spellings
from slangdiff.backends.wgsl.bindings import WGSLBlocks
from slangdiff.emit.targets import (
    C_LIKE,
    CONDITIONAL,
    POINTERS,
    PRIMARY,
    PRODUCT,
    SHIFT,
    SUM,
    UNARY,
    Spelling,
    Target,
    Textures,
    TextureSpellings,
    call,
    componentwise,
    infix,
    support,
)
from slangdiff.ir.types import BOOL, F32, I32, U32

_KEYWORDS = """
    alias break case const const_assert continue continuing default diagnostic discard else enable false fn for if let
    loop override requires return struct switch true var while
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become binding_array cast
    catch class co_await co_return co_yield coherent column_major common compile compile_fragment concept const_cast
    consteval constexpr constinit crate debugger decltype delete demote demote_to_helper do dynamic_cast enum explicit
    export extends extern external fallthrough filter final finally friend from fxgroup get goto groupshared highp impl
    implements import inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent noperspective null nullptr of
    operator package packoffset partition pass patch pixelfragment precise precision premerge priv protected pub public
    readonly ref regardless register reinterpret_cast require resource restrict self set shared sizeof smooth snorm
    static static_assert static_cast std subroutine super target template this thread_local throw trait try type typedef
    typeid typename typeof union unless unorm unsafe unsized use using varying virtual volatile wgsl where with
    writeonly yield
"""
# These may be declared again, but then code in that scope, ours or the user's, could not mean the built-in one.
_PREDECLARED = """
    array atomic bool ptr sampler sampler_comparison function private workgroup uniform storage read write read_write
    abs acos acosh all any arrayLength asin asinh atan atan2 atanh bitcast ceil clamp cos cosh countLeadingZeros
    countOneBits countTrailingZeros cross degrees determinant distance dot exp exp2 extractBits faceForward
    firstLeadingBit firstTrailingBit floor fma fract frexp insertBits inverseSqrt ldexp length log log2 max min mix modf
    normalize pow quantizeToF16 radians reflect refract reverseBits round saturate select sign sin sinh smoothstep sqrt
    step storageBarrier tan tanh transpose trunc workgroupBarrier workgroupUniformLoad
"""
_PATTERN = r"""
    sd_\w+ | [fiu](16|32|64) | (vec\d|mat\dx\d)[fhiu]? | texture_(\dd|cube|depth|storage|multisampled|external)\w*
  | texture(Barrier|Dimensions|Gather|Load|Num|Sample|Store)\w* | (dpd[xy]|fwidth)(Coarse|Fine)? | (un)?pack\dx\w+
  | atomic(Add|And|CompareExchangeWeak|Exchange|Load|Max|Min|Or|Store|Sub|Xor)
"""

_HELD_AS = {type: held for type, held in HELD_AS.items() if held in (BOOL, I32, U32, F32)}
_SCALARS = {BOOL: "bool", I32: "i32", U32: "u32", F32: "f32"}
_VECTORS = {BOOL: "vec{}<bool>", I32: "vec{}i", U32: "vec{}u", F32: "vec{}f"}

# WGSL leaves these undefined somewhere, or allows them to be far from exact.
_OURS = ("pow", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")

# A cube cannot be loaded from, so it is viewed as an array of its faces.
_X, _Y, _Z = (f"i32(textureDimensions({{0}}).{axis})" for axis in "xyz")
_ARRAY, _LAYERS = "texture_2d_array<{element}>", "i32(textureNumLayers({0}))"
_TEXTURES = Textures(
    {
        "1D": TextureSpellings("texture_1d<{element}>", "textureLoad({0}, {1}, {5})", ("i32(textureDimensions({0}))",)),
        "2D": TextureSpellings("texture_2d<{element}>", "textureLoad({0}, vec2({1}, {2}), {5})", (_X, _Y)),
        "2DArray": TextureSpellings(_ARRAY, "textureLoad({0}, vec2({1}, {2}), {3}, {5})", (_X, _Y, _LAYERS)),
        "3D": TextureSpellings("texture_3d<{element}>", "textureLoad({0}, vec3({1}, {2}, {3}), {5})", (_X, _Y, _Z)),
        "Cube": TextureSpellings(_ARRAY, "textureLoad({0}, vec2({1}, {2}), {3}, {5})", (_X, _Y, "6")),
    },
    elements={F32: "f32", I32: "i32", U32: "u32"},
    levels="i32(textureNumLevels({0}))",
)

WGSL = Target(
    name="wgsl",
    templates="wgsl",
    extension="wgsl",
    title="WGSL",
    bindings=WGSLBlocks,
    scalars={type: _SCALARS[held] for type, held in _HELD_AS.items()},
    vectors={type: _VECTORS[held] for type, held in _HELD_AS.items()},
    matrices={F32: "mat{}x{}f"},
    literals={type: "u" if held is U32 else "" for type, held in _HELD_AS.items() if type is not BOOL},
    spellings={
        **C_LIKE,
        **POINTERS,
        **narrow_spellings(),
        **{name: support(name) for name in (*_OURS, "shl", "shr", "popcount", "clz")},
        "construct": call("{type}"),
        "cast": call("{type}"),
        "bitcast": call("bitcast<{type}>"),
        "select": Spelling("select({2}, {1}, {0})", PRIMARY, (CONDITIONAL, SHIFT, SHIFT)),
        "ne:real": Spelling("!({0} == {1})", UNARY, (SHIFT, SHIFT)),  # on Vulkan, wgpu's `!=` is false of a NaN
        "neg:uint": Spelling("0u - {0}", SUM, (PRODUCT,)),
        **{f"neg:uint{bits}_t": Spelling("sd_wrap_{s}(0u - {0})", PRIMARY, (PRODUCT,)) for bits in (8, 16)},
        "shl:plain": infix("<<", SHIFT, UNARY),
        "shr:plain": infix(">>", SHIFT, UNARY),
        "abs": call("abs"),
        "abs:narrow": Spelling("sd_wrap_{s}(abs({0}))"),
        "rem": support("fmod"),
        "round": call("round"),
        "rsqrt": call("inverseSqrt"),
        "group": Spelling("sd_numbers.first_group + i32(sd_group_id.x)", SUM),
        "barrier": Spelling("storageBarrier(); workgroupBarrier()"),
        "hidden": Spelling("{0} + sd_numbers.zero", SUM),
        "hidden:real": support("keep"),
        "lane": Spelling("sd_lane"),
    },
    keywords=frozenset(_KEYWORDS.split()),
    reserved=frozenset((_KEYWORDS + _PREDECLARED).split()),
    reserved_pattern=re.compile(_PATTERN, re.VERBOSE),
    infinity="sd_infinity_f()",
    nan="sd_nan_f()",
    textures=_TEXTURES,
    libraries=("support", "elementary"),
    has_preprocessor=False,
    has_constant_nan=False,
    arrays_decay=False,
    selects_lazily=False,
    checks_constants=True,
    loosest_argument=SHIFT,  # in `f(a < b, c > d)`, it would take `a<b, c>` for a type
)

_COMPARISONS = {name: WGSL.spelling(name, F32, BOOL) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
WGSL = replace(WGSL, on_vectors=componentwise(WGSL.spellings) | _COMPARISONS | {"blend": WGSL.spellings["select"]})

PROFILES = {"": WGSL}

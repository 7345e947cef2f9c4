"""GLSL as a target: its spellings, the words that it reserves, and the profiles in which it is written."""

from __future__ import annotations

import re
from dataclasses import replace

from slangdiff.backends.glsl.bindings import GLSLBlocks
from slangdiff.backends.glsl.precision import needing_variables
from slangdiff.backends.glsl.textures import ES_TEXTURES, TEXTURES
from slangdiff.backends.shaders.narrow import HELD_AS, narrow_spellings
from slangdiff.emit.targets import (
    C_LIKE,
    SHIFT,
    SUM,
    UNARY,
    Feature,
    Spelling,
    Target,
    call,
    componentwise,
    infix,
    support,
)
from slangdiff.ir.types import BOOL, F32, F64, I32, U32, Scalar

_KEYWORDS = """
    active asm atomic_uint attribute bool break buffer case cast centroid class coherent common const continue default
    devicecoherent discard do double else enum extern external false filter fixed flat float for goto half highp if in
    inline inout input int interface invariant layout length long lowp main mediump namespace noinline nonprivate
    noperspective out output packed partition patch precise precision public queuefamilycoherent readonly resource
    restrict return row_major sample sampler shadercallcoherent shared short sizeof smooth static struct
    subgroupcoherent subroutine superp switch template this true typedef uint uniform union unsigned using varying void
    volatile while workgroupcoherent writeonly demote terminateInvocation nonuniformEXT defined VULKAN
"""
_FUNCTIONS = """
    abs acos acosh all any asin asinh atan atanh barrier bitCount bitfieldExtract bitfieldInsert bitfieldReverse ceil
    clamp cos cosh cross degrees determinant distance dot equal exp exp2 faceforward findLSB findMSB floatBitsToInt
    floatBitsToUint floor fma fract frexp ftransform fwidth greaterThan greaterThanEqual groupMemoryBarrier imulExtended
    intBitsToFloat inverse inversesqrt isinf isnan ldexp lessThan lessThanEqual log log2 matrixCompMult max min mix mod
    modf noise1 noise2 noise3 noise4 normalize not notEqual outerProduct pow radians reflect refract round roundEven
    sign sin sinh smoothstep sqrt step tan tanh texture transpose trunc uaddCarry uintBitsToFloat umulExtended
    usubBorrow doubleBitsToInt64 doubleBitsToUint64 int64BitsToDouble uint64BitsToDouble EmitVertex EndPrimitive
"""
_PATTERN = r"""
    (sd|gl|GL|webgl|spirv)_\w+
  | ([biudhf]|[iuf](8|16|32|64))?(vec\d|mat\d(x\d)?) | (u?int|float)(8|16|32|64)_t
  | (f16|[iu](64)?)?(sampler|image|texture|shadow)([123]D|Cube|Buffer|External)\w* | samplerShadow | [iu]?subpass[IL]\w+
  | texture(Size|Query|Proj|Lod|Offset|Grad|Gather|Samples)\w* | texelFetch\w*
  | image(Load|Store|Size|Samples|Atomic\w+)
  | atomic(Add|Min|Max|And|Or|Xor|Exchange|CompSwap|Counter\w*|Load|Store) | memoryBarrier\w* | interpolateAt\w+
  | (dFd[xy]|fwidth)(Fine|Coarse)? | (un)?pack(Unorm|Snorm|Half|Double|Int|Uint)\dx\d+
"""

_WIDE = (Scalar.I64, Scalar.U64)
_VECTORS = {BOOL: "bvec", I32: "ivec", U32: "uvec", F32: "vec", F64: "dvec", _WIDE[0]: "i64vec", _WIDE[1]: "u64vec"}
_LITERALS = {I32: "", U32: "u", F32: "", F64: "lf", _WIDE[0]: "l", _WIDE[1]: "ul"}
_BITS = {I32: "Int", U32: "Uint", _WIDE[0]: "Int64", _WIDE[1]: "Uint64"}

# Drivers compute these in hardware, and well enough for a `float`. The rest are undefined somewhere, or inexact.
_IN_HARDWARE = ("exp", "exp2", "log", "log2", "sin", "cos", "tan")
_OURS = ("pow", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")


def _conversions() -> dict[str, Spelling]:
    spellings = {"cast": call("{type}"), "bitcast": call("{type}")}
    for integer, bits in _BITS.items():
        real = F32 if integer.bits == 32 else F64
        spellings[f"bitcast:{real}:{integer}"] = call(f"{real}BitsTo{bits}")
        spellings[f"bitcast:{integer}:{real}"] = call(f"{bits.lower()}BitsTo{real.spelling.title()}")
    return spellings


GLSL = Target(
    name="glsl",
    templates="glsl",
    extension="glsl",
    title="GLSL",
    profile="opengl",
    bindings=GLSLBlocks,
    scalars={type: held.spelling for type, held in HELD_AS.items()},
    vectors={type: _VECTORS[held] + "{}" for type, held in HELD_AS.items()},
    matrices={F32: "mat{}x{}", F64: "dmat{}x{}"},
    literals={type: _LITERALS[held] for type, held in HELD_AS.items() if type is not BOOL},
    spellings={
        **C_LIKE,
        "construct": call("{type}"),
        **_conversions(),
        **narrow_spellings(),
        **{name: support(name) for name in (*_OURS, "shl", "shr", "popcount", "clz")},
        **{f"{name}:double": support(name) for name in _IN_HARDWARE},
        "shl:plain": infix("<<", SHIFT, UNARY),
        "shr:plain": infix(">>", SHIFT, UNARY),
        "abs": call("abs"),
        "abs:integer": support("magnitude"),
        "rem": support("fmod"),
        "round": call("roundEven"),
        "rsqrt": call("inversesqrt"),
        "group": Spelling("sd_first_group + int(gl_WorkGroupID.x)", SUM),
        "fence": Spelling("memoryBarrier()"),
        "barrier": Spelling("groupMemoryBarrier(); barrier()"),
        "hidden": Spelling("{0} + sd_zero", SUM),
        "lane": Spelling("int(gl_LocalInvocationID.x)"),
    },
    keywords=frozenset(_KEYWORDS.split()),
    reserved=frozenset((_KEYWORDS + _FUNCTIONS).split()),
    reserved_pattern=re.compile(_PATTERN, re.VERBOSE),
    infinity="(1.0 / 0.0)",
    nan="(0.0 / 0.0)",
    directions={"out": "out ", "inout": "inout "},
    reference="{direction}{type} {name}",
    array_parameter="{direction}{type} {name}{axes}",
    precise=needing_variables,
    lacks={Feature.WIDE_ATOMICS: "use 32-bit integers, or the target `opencl`"},
    textures=TEXTURES,
    libraries=("support", "elementary"),
)
_COMPARISONS = {"eq": "equal", "ne": "notEqual", "lt": "lessThan", "gt": "greaterThan"}
_COMPARISONS |= {"le": "lessThanEqual", "ge": "greaterThanEqual"}
GLSL = replace(
    GLSL,
    on_vectors={
        **componentwise(GLSL.spellings),
        **{name: call(function) for name, function in _COMPARISONS.items()},
        "blend": Spelling("mix({2}, {1}, {0})"),
    },
)


def without(target: Target, *types: Scalar) -> Target:
    return replace(target, scalars={type: name for type, name in target.scalars.items() if type not in types})


PROFILES = {
    "opengl": GLSL,
    "vulkan": replace(GLSL, profile="vulkan", infinity="sd_infinity_f()", nan="sd_nan_f()", has_constant_nan=False),
    "es300": replace(
        without(GLSL, F64, *_WIDE),
        title="GLSL ES 3.00",
        profile="es300",
        spellings={**GLSL.spellings, "fma": support("fma")},
        precise=None,
        textures=ES_TEXTURES,
        lacks={
            **GLSL.lacks,
            Feature.BUFFERS: "pass the data in a uniform array or a parameter, or choose another profile",
            Feature.NESTED_ARRAYS: "use one array, or an array of structs, or choose another profile",
        },
    ),
}

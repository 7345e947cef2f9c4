"""OpenCL C as a target: its spellings, the words that it reserves, and what changes in the lanes schedule."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import get_args

from slangdiff.emit.bindings import Pointers
from slangdiff.emit.targets import (
    C_INTEGERS,
    C_LIKE,
    POINTERS,
    PRODUCT,
    SHIFT,
    UNARY,
    LaneSpellings,
    Spelling,
    Target,
    Textures,
    TextureSpellings,
    call,
    infix,
    support,
)
from slangdiff.ir.nodes import AtomicOperation
from slangdiff.ir.types import BOOL, F32, F64, I32, U32, Scalar

_KEYWORDS = """
    auto bool break case char const continue default do double else enum extern false float for goto half if inline int
    long main register restrict return short signed sizeof static struct switch true typedef union unsigned void
    volatile while kernel local global constant private generic uniform pipe read_only write_only read_write complex
    imaginary quad uchar ushort uint ulong size_t ptrdiff_t intptr_t uintptr_t event_t sampler_t queue_t typeof asm
    vec_step NULL NAN INFINITY MAXFLOAT HUGE_VAL HUGE_VALF linux unix
"""
_FUNCTIONS = """
    abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi atanh atanpi barrier bitselect
    cbrt ceil clamp clz copysign cos cosh cospi cross ctz degrees distance dot erf erfc exp exp10 exp2 expm1 fabs
    fast_distance fast_length fast_normalize fdim floor fma fmax fmin fmod fract frexp hadd hypot ilogb isequal
    isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan isnormal isnotequal isordered
    isunordered ldexp length lgamma lgamma_r log log10 log1p log2 logb mad mad24 mad_hi mad_sat max maxmag mem_fence
    min minmag mix modf mul24 mul_hi nan nextafter normalize popcount pow pown powr prefetch printf radians
    read_mem_fence remainder remquo rhadd rint rootn rotate round rsqrt select shuffle shuffle2 sign signbit sin sincos
    sinh sinpi smoothstep sqrt step sub_sat tan tanh tanpi tgamma trunc upsample write_mem_fence memcpy memset memmove
    scratch
"""
_PATTERN = r"""
    (bool|u?char|u?short|u?int|u?long|float|double|half|quad)\d+(x\d+)?
  | (sd|as|convert|native|half|atomic|atom|async|cl|CL|CLK|FLT|DBL|HALF|FP|M|POCL|LLVM|CLANG|work_group|sub_group)_\w+
  | get_(global|local|group|num|work|image|enqueued|sub|max|fence|default|kernel)\w*
  | (vload|vstore|image[123]d|read_image|write_image)\w*
  | (S?CHAR|UCHAR|U?SHRT|U?INT|U?LONG)_(MIN|MAX|BIT)
"""

_SCALARS = {
    **{type: type.spelling for type in (BOOL, I32, U32, F32, F64)},
    Scalar.I8: "char",
    Scalar.U8: "uchar",
    Scalar.I16: "short",
    Scalar.U16: "ushort",
    Scalar.I64: "long",
    Scalar.U64: "ulong",
}

_INLINE = "fma floor ceil trunc sqrt abs min max exp exp2 log log2 pow sin cos tan asin acos atan atan2 sinh cosh tanh"

_LANES = {
    **{f"{name}:float": support(name) for name in _INLINE.split()},
    "round:float": support("rint"),
    "rsqrt:float": Spelling("1.0f / sd_sqrt_{s}({0})", PRODUCT),
    "min:integer": support("lesser"),
    "max:integer": support("greater"),
    "sum": support("total"),
    "most": support("most"),
    "any": Spelling("sd_any_f{n}({0})"),
    "lane": Spelling("sd_lane_i{n}()"),
    "sincos": replace(support("sincos"), returns_first=True),
    **{name: support(name + "{count}") for name in ("gather", "scatter", "scatter_add")},
    "outer_add": support("outer_add"),
    "is_active": Spelling("(int{n})(-1)", UNARY),
    "read_rows": support("load{count}"),
    "write_rows": support("store{count}"),
}

_VARYING = {
    "and:bool": C_LIKE["and"],
    "or:bool": C_LIKE["or"],
    "xor:bool": C_LIKE["xor"],
    "not:bool": C_LIKE["not"],
    **{f"{name}:narrow": C_LIKE[name] for name in ("and", "or", "xor", "select")},
    "cast": call("convert_{type}"),
    "rem:double": support("fmod_by_lane"),
    "pow:double": support("pow_by_lane"),
}


# Images have one level, and a cube is an array of its faces.
_X, _Y, _Z, _LAYERS = (
    *(f"get_image_{side}({{0}})" for side in ("width", "height", "depth")),
    "(int)get_image_array_size({0})",
)
_IMAGES = {
    "1D": ("1d", "{1}", (_X,)),
    "1DArray": ("1d_array", "(int2)({1}, {2})", (_X, _LAYERS)),
    "2D": ("2d", "(int2)({1}, {2})", (_X, _Y)),
    "2DArray": ("2d_array", "(int4)({1}, {2}, {3}, 0)", (_X, _Y, _LAYERS)),
    "3D": ("3d", "(int4)({1}, {2}, {3}, 0)", (_X, _Y, _Z)),
    "Cube": ("2d_array", "(int4)({1}, {2}, {3}, 0)", (_X, _Y, "6")),
}
_TEXTURES = Textures(
    {
        kind: TextureSpellings(f"read_only image{name}_t", f"read_image{{element}}({{0}}, {at})", sizes)
        for kind, (name, at, sizes) in _IMAGES.items()
    },
    elements={F32: "f", I32: "i", U32: "ui"},
    levels="1",
    are_passed=True,
)


class _Pointers(Pointers):
    global_space = "global "
    group_space = "volatile local "
    restrict = " restrict"


OPENCL = Target(
    name="opencl",
    templates="opencl",
    extension="cl",
    title="OpenCL C",
    bindings=_Pointers,
    scalars=_SCALARS,
    vectors={type: name + "{}" for type, name in (_SCALARS | {BOOL: "int"}).items()},
    matrices={},
    literals={I32: "", U32: "u", Scalar.I64: "L", Scalar.U64: "UL", F32: "f", F64: ""},
    spellings={
        **C_LIKE,
        **C_INTEGERS,
        **POINTERS,
        "member": Spelling("{0}->{1}"),
        "construct": Spelling("({type})({all})", UNARY),
        "shl": infix("<<", SHIFT, UNARY),
        "shl:signed": support("shl"),
        "shr": infix(">>", SHIFT, UNARY),
        "abs": call("fabs"),
        "min:real": call("fmin"),
        "max:real": call("fmax"),
        "rem": call("fmod"),
        "round": call("rint"),
        **{name: call(name) for name in ("rsqrt", "atan2", "popcount", "clz")},
        "bitcast": call("as_{type}"),
        "group": Spelling("(int)get_group_id(0)", UNARY),
        "lane": Spelling("(int)get_local_id(0)", UNARY),
        "sum": Spelling("sd_sum_{s}({0}, scratch)"),
        "atomic_add": Spelling("sd_atomic_add_{s}(&{0}, {1})"),
        **{
            f"{space}_{operation}": Spelling(f"sd_{space}_{operation}_{{s}}(&{{all}})")
            for space in ("buffer", "shared")
            for operation in get_args(AtomicOperation)
        },
        "pair_compare_exchange": Spelling("sd_buffer_compare_exchange_{s}((global ulong*)&{all})"),
        "fence": Spelling("mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"),
        "barrier": Spelling("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"),
    },
    keywords=frozenset(_KEYWORDS.split()),
    reserved=frozenset((_KEYWORDS + _FUNCTIONS).split()),
    reserved_pattern=re.compile(_PATTERN, re.VERBOSE),
    infinity="INFINITY",
    nan="NAN",
    directions={"in": "const "},
    textures=_TEXTURES,
    in_lanes=LaneSpellings(_LANES, _VARYING, component="s{lane:x}", library="maths"),
)

PROFILES = {"": OPENCL}

"""What differs between the languages that we write: tables of spellings. Layout is in the templates.

In a spelling, `{0}` is an operand, `{type}` is the result's type, and `sd_name_{s}` is the support function `name` for
the operands' type, which a macro of that name in the target's templates defines.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, get_args

from slangdiff.ir.nodes import AtomicOperation
from slangdiff.ir.types import BOOL, F32, F64, I32, U32, Scalar

# C's precedences, from the loosest.
CONDITIONAL, OR, AND, BIT_OR, BIT_XOR, BIT_AND, EQUALITY, RELATION, SHIFT, SUM, PRODUCT, UNARY, PRIMARY = range(13)

SUFFIXES = {
    BOOL: "b",
    Scalar.I8: "c",
    Scalar.U8: "uc",
    Scalar.I16: "s",
    Scalar.U16: "us",
    I32: "i",
    U32: "u",
    Scalar.I64: "l",
    Scalar.U64: "ul",
    F32: "f",
    F64: "d",
}


@dataclass(frozen=True)
class Spelling:
    format: str
    precedence: int = PRIMARY
    operands: tuple[int, ...] = ()  # the loosest that each may be without brackets; anything, if not given


def infix(symbol: str, precedence: int, operands: int | None = None) -> Spelling:
    """`operands` asks for more brackets than C needs, where readers or compilers' warnings expect them."""
    bounds = (precedence, precedence + 1) if operands is None else (operands, operands)
    return Spelling(f"{{0}} {symbol} {{1}}", precedence, bounds)


def prefix(symbol: str) -> Spelling:
    return Spelling(f"{symbol}{{0}}", UNARY, (PRIMARY,))


def call(name: str) -> Spelling:
    return Spelling(f"{name}({{all}})")


def support(name: str) -> Spelling:
    return call(f"sd_{name}_{{s}}")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Driver:
    """What is known of the driver that will run the code. The defaults suit any that conforms."""

    most_blocks: int = 8  # storage blocks in one shader
    most_local_scalars: int | None = None  # arrays beyond this go to a block that the host provides
    most_unrolled: int | None = None  # nodes that it may be allowed to unroll a loop to
    caps_loops: bool = False  # it silently ends long loops, so each kernel must check
    adds_floats: bool = False  # atomically


@dataclass(frozen=True)
class Target:
    name: str  # and the folder of its templates
    extension: str  # of those templates
    title: str
    bindings: Literal["pointers", "blocks"]  # how code reaches a kernel's arguments
    scalars: Mapping[Scalar, str]
    vectors: Mapping[Scalar, str]  # the name of a vector, less its length
    matrices: Mapping[Scalar, str]  # likewise; any other matrix is a struct of rows
    literals: Mapping[Scalar, str]  # the suffix of a number; a type without one is written as a cast
    # Keys are an op or an intrinsic, alone or with a kind of operand: see `spelling`.
    spellings: Mapping[str, Spelling]
    keywords: frozenset[str]
    reserved: frozenset[str]  # those, and the names of built-in functions
    reserved_pattern: re.Pattern[str]
    infinity: str
    nan: str
    construct: str  # a `{type}` from `{values}`
    directions: Mapping[str, str]  # what comes before an array parameter, and is the `{direction}` of the next two
    reference: str  # a parameter `{name}` of `{type}` that the callee writes
    array_parameter: str
    referent: str  # what such a parameter refers to
    member: str  # a member of that
    address: str  # an argument for such a parameter
    profile: str = ""
    needs_precise: bool = False  # see `precision.py`
    lacks: frozenset[str] = frozenset()  # besides types: see `refusals.py`
    driver: Driver = Driver()
    lanes: int = 1  # how many a varying value has
    libraries: tuple[str, ...] = ("support",)  # the templates that define support functions, the first choice first

    def shaped(self, scalar: Scalar, shape: tuple[int, ...]) -> str | None:
        """The vector or matrix type of that shape, if the language has one."""
        stem = {1: self.vectors, 2: self.matrices}.get(len(shape), {}).get(scalar)
        return stem + "x".join(map(str, shape)) if stem and all(2 <= n <= 4 for n in shape) else None

    def spelling(self, name: str, operand: Scalar, result: Scalar, fits: bool = False) -> Spelling:
        """`fits` says that an integer op cannot overflow or divide by zero, which the kind "plain" spells."""
        is_narrow = operand.is_integer and operand.bits < 32
        kinds = {
            f"{operand}:{result}": True,
            operand.spelling: True,
            "narrow": is_narrow,
            "plain": fits,
            "signed": operand.is_signed,
            "integer": operand.is_integer,
            "real": operand.is_float,
        }
        keys = [f"{name}:{kind}" for kind, applies in kinds.items() if applies]
        return next(self.spellings[key] for key in (*keys, name) if key in self.spellings)


_SUM, _DIFFERENCE, _PRODUCT, _QUOTIENT = infix("+", SUM), infix("-", SUM), infix("*", PRODUCT), infix("/", PRODUCT)
_FUNCTIONS = (
    "fma floor ceil trunc sqrt exp exp2 log log2 pow sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
)

C_LIKE = {
    "add": _SUM,
    "sub": _DIFFERENCE,
    "mul": _PRODUCT,
    "neg": prefix("-"),
    "div": _QUOTIENT,
    "div:plain": _QUOTIENT,
    "div:integer": support("div"),
    "rem:plain": infix("%", PRODUCT),
    "rem:integer": support("rem"),
    "eq": infix("==", EQUALITY, SHIFT),
    "ne": infix("!=", EQUALITY, SHIFT),
    "lt": infix("<", RELATION, SHIFT),
    "le": infix("<=", RELATION, SHIFT),
    "gt": infix(">", RELATION, SHIFT),
    "ge": infix(">=", RELATION, SHIFT),
    "and": infix("&", BIT_AND, UNARY),
    "or": infix("|", BIT_OR, UNARY),
    "xor": infix("^", BIT_XOR, UNARY),
    "not": prefix("~"),
    "and:bool": infix("&&", AND, AND),
    "or:bool": infix("||", OR, EQUALITY),
    "xor:bool": infix("!=", EQUALITY, SHIFT),
    "not:bool": prefix("!"),
    "select": Spelling("{0} ? {1} : {2}", CONDITIONAL, (OR, OR, CONDITIONAL)),
    "min": call("min"),
    "max": call("max"),
    "sum": support("sum"),
    **{name: call(name) for name in _FUNCTIONS.split()},
}

_OPENCL_KEYWORDS = """
    auto bool break case char const continue default do double else enum extern false float for goto half if inline int
    long main register restrict return short signed sizeof static struct switch true typedef union unsigned void
    volatile while kernel local global constant private generic uniform pipe read_only write_only read_write complex
    imaginary quad uchar ushort uint ulong size_t ptrdiff_t intptr_t uintptr_t event_t sampler_t queue_t typeof asm
    vec_step NULL NAN INFINITY MAXFLOAT HUGE_VAL HUGE_VALF linux unix
"""
_OPENCL_FUNCTIONS = """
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
_OPENCL_PATTERN = r"""
    (bool|u?char|u?short|u?int|u?long|float|double|half|quad)\d+(x\d+)?
  | (sd|as|convert|native|half|atomic|atom|async|cl|CL|CLK|FLT|DBL|HALF|FP|M|POCL|LLVM|CLANG|work_group|sub_group)_\w+
  | get_(global|local|group|num|work|image|enqueued|sub|max|fence|default|kernel)\w*
  | (vload|vstore|image[123]d|read_image|write_image)\w*
  | (S?CHAR|UCHAR|U?SHRT|U?INT|U?LONG)_(MIN|MAX|BIT)
"""

_OPENCL_SCALARS = {
    **{type: type.spelling for type in (BOOL, I32, U32, F32, F64)},
    Scalar.I8: "char",
    Scalar.U8: "uchar",
    Scalar.I16: "short",
    Scalar.U16: "ushort",
    Scalar.I64: "long",
    Scalar.U64: "ulong",
}

OPENCL = Target(
    name="opencl",
    extension="cl",
    title="OpenCL C",
    bindings="pointers",
    scalars=_OPENCL_SCALARS,
    vectors=_OPENCL_SCALARS | {BOOL: "int"},
    matrices={},
    literals={I32: "", U32: "u", Scalar.I64: "L", Scalar.U64: "UL", F32: "f", F64: ""},
    spellings={
        **C_LIKE,
        # Signed overflow is undefined in C, and narrow operands are promoted to `int`.
        **{f"{name}:{kind}": support(name) for name in ("add", "sub", "mul", "neg") for kind in ("signed", "narrow")},
        **{f"{name}:plain": C_LIKE[name] for name in ("add", "sub", "mul", "neg")},
        **{f"{name}:narrow": support(name) for name in ("div", "rem", "shl", "shr")},
        "not:narrow": support("bit_not"),
        **{
            f"{name}:narrow": Spelling(f"({{type}})({{0}} {sign} {{1}})", UNARY, (UNARY, UNARY))
            for name, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
        },
        "select:narrow": Spelling("({type})({0} ? {1} : {2})", UNARY, (OR, OR, CONDITIONAL)),
        "shl": infix("<<", SHIFT, UNARY),
        "shl:signed": support("shl"),
        "shr": infix(">>", SHIFT, UNARY),
        "abs:integer": support("magnitude"),
        "abs": call("fabs"),
        "min:real": call("fmin"),
        "max:real": call("fmax"),
        "rem": call("fmod"),
        "round": call("rint"),
        **{name: call(name) for name in ("rsqrt", "atan2", "popcount", "clz")},
        "cast": Spelling("({type}){0}", UNARY, (UNARY,)),
        "saturate:float": Spelling("sd_from_float_{r}({0})"),
        "saturate:double": Spelling("sd_from_double_{r}({0})"),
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
        "barrier": Spelling("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"),
    },
    keywords=_words(_OPENCL_KEYWORDS),
    reserved=_words(_OPENCL_KEYWORDS + _OPENCL_FUNCTIONS),
    reserved_pattern=re.compile(_OPENCL_PATTERN, re.VERBOSE),
    infinity="INFINITY",
    nan="NAN",
    construct="({type})({values})",
    directions={"in": "const ", "out": "", "inout": ""},
    reference="{type}* {name}",
    array_parameter="{type} {name}[{length}]",
    referent="*{name}",
    member="{name}->{member}",
    address="&{name}",
)

_INLINE = "fma floor ceil trunc sqrt abs min max exp exp2 log log2 pow sin cos tan asin acos atan atan2 sinh cosh tanh"

# The lanes schedule spells these differently, for uniform values too: a replay must give the same bits either way.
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
}

# And these only for varying values. A varying bool is a mask of ints, each -1 or 0.
VARYING = {
    "and:bool": C_LIKE["and"],
    "or:bool": C_LIKE["or"],
    "xor:bool": C_LIKE["xor"],
    "not:bool": C_LIKE["not"],
    **{f"{name}:narrow": C_LIKE[name] for name in ("and", "or", "xor", "select")},
    "cast": call("convert_{type}"),
}


def with_lanes(target: Target, lanes: int) -> Target:
    return replace(target, lanes=lanes, spellings={**target.spellings, **_LANES}, libraries=("maths", "support"))

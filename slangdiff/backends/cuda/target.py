"""CUDA C as a target: its spellings, and the words that it reserves. The code needs no header."""

from __future__ import annotations

import re
from typing import get_args

from slangdiff.emit.bindings import Pointers
from slangdiff.emit.targets import (
    C_INTEGERS,
    C_LIKE,
    POINTERS,
    SHIFT,
    UNARY,
    Spelling,
    Target,
    call,
    infix,
    support,
)
from slangdiff.ir.nodes import AtomicOperation
from slangdiff.ir.types import BOOL, F32, F64, I32, U32, Scalar

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long main mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
    NULL linux unix assert errno offsetof stdin stdout stderr alloca math_errhandling isascii toascii
"""
# Each also ends in `f`. With nvcc, the host's C library is in scope too.
_MATHS = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 drem erf erfc
    erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs fadd fdim fdiv fdivide finite floor fma fmax fmin fmod fmul frexp
    fsub gamma hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf
    nan nearbyint nextafter norm norm3d norm4d normcdf normcdfinv pow rcbrt remainder remquo rhypot rint rnorm rnorm3d
    rnorm4d round roundeven rsqrt scalb scalbln scalbn significand sin sincos sincospi sinh sinpi sqrt tan tanh tgamma
    trunc y0 y1 yn
"""
_OTHERS = """
    threadIdx blockIdx blockDim gridDim warpSize dim3 half std size_t ptrdiff_t clock_t uint ulong ushort abort abs all
    any ballot clock clock64 div exit free index isfinite labs llabs llmax llmin malloc max memcpy memset min mul24
    mulhi printf rand random saturate select signbit system time ullmax ullmin umax umin
"""
_PATTERN = r"""
    (u?char|u?short|u?int|u?long|u?longlong|float|double)[1-4](_\d+a)?
  | (sd|make|CUDA|CUDART|CU)_\w+
  | (cuda|atomic)[A-Z]\w*
  | (tex|surf)([123]D|Cubemap)\w*
"""

_SCALARS = {
    **{type: type.spelling for type in (BOOL, I32, F32, F64)},
    Scalar.I8: "signed char",
    Scalar.U8: "unsigned char",
    Scalar.I16: "short",
    Scalar.U16: "unsigned short",
    U32: "unsigned",
    Scalar.I64: "long long",
    Scalar.U64: "unsigned long long",
}
_VECTORS = {
    BOOL: "int{}",
    Scalar.I8: "char{}",
    Scalar.U8: "uchar{}",
    Scalar.I16: "short{}",
    Scalar.U16: "ushort{}",
    I32: "int{}",
    U32: "uint{}",
    Scalar.I64: "longlong{}",
    Scalar.U64: "ulonglong{}",
    F32: "float{}",
    F64: "double{}",
}

_SAME_NAME = "fma floor ceil trunc sqrt rsqrt exp exp2 log log2 pow sin cos tan asin acos atan atan2 sinh cosh tanh"
_REAL = {name: name for name in (*_SAME_NAME.split(), "asinh", "acosh", "atanh")}
_REAL |= {"abs": "fabs", "min": "fmin", "max": "fmax", "rem": "fmod", "round": "rint"}


class _Pointers(Pointers):
    restrict = " __restrict__"


CUDA = Target(
    name="cuda",
    templates="cuda",
    extension="cu",
    title="CUDA C",
    bindings=_Pointers,
    scalars=_SCALARS,
    vectors=_VECTORS,
    matrices={},
    literals={I32: "", U32: "u", Scalar.I64: "LL", Scalar.U64: "ULL", F32: "f", F64: ""},
    spellings={
        **C_LIKE,
        **C_INTEGERS,
        **POINTERS,
        "member": Spelling("{0}->{1}"),
        "construct": call("make_{type}"),
        **{f"{op}:float": call(f"{name}f") for op, name in _REAL.items()},
        **{f"{op}:double": call(name) for op, name in _REAL.items()},
        # A shift does not mask its count.
        **{name: support(name) for name in ("shl", "shr", "popcount", "clz")},
        "shl:int": support("shl"),
        "shl:plain": infix("<<", SHIFT, UNARY),
        "shr:plain": infix(">>", SHIFT, UNARY),
        "bitcast": C_INTEGERS["cast"],
        "bitcast:float:int": call("__float_as_int"),
        "bitcast:float:uint": call("__float_as_uint"),
        "bitcast:int:float": call("__int_as_float"),
        "bitcast:uint:float": call("__uint_as_float"),
        "bitcast:double": Spelling("({type})__double_as_longlong({0})", UNARY),
        **{f"bitcast:{type}:double": call("__longlong_as_double") for type in (Scalar.I64, Scalar.U64)},
        "group": Spelling("(int)blockIdx.x", UNARY),
        "shuffle": support("shuffle"),
        "lane": Spelling("(int)threadIdx.x", UNARY),
        "pooled": support("pooled"),
        "atomic_add": Spelling("sd_atomic_add_{s}(&{0}, {1})"),
        "pair_compare_exchange": Spelling("atomicCAS((unsigned long long*)&{all})"),
        **{
            f"{space}_{operation}": Spelling(f"sd_fetch_{operation}_{{s}}(&{{all}})")
            for space in ("buffer", "shared")
            for operation in get_args(AtomicOperation)
        },
        "fence": Spelling("__threadfence()"),
        "barrier": Spelling("__syncthreads()"),
    },
    keywords=frozenset(_KEYWORDS.split()),
    reserved=frozenset([*(_KEYWORDS + _MATHS + _OTHERS).split(), *(f"{name}f" for name in _MATHS.split())]),
    reserved_pattern=re.compile(_PATTERN, re.VERBOSE),
    infinity="(1.0f / 0.0f)",
    nan="(0.0f / 0.0f)",
    directions={"in": "const "},
    support_qualifiers="static __device__ inline",
)

PROFILES = {"": CUDA}

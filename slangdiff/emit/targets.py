"""What may differ between the languages that we write, and the spellings that they share. Layout is in the templates.

In a spelling, `{0}` is an operand, `{type}` is the result's type, and `sd_name_{s}` is the support function `name` for
the operands' type, which a macro of that name in the target's templates defines. `{count}` is the number of an
intrinsic's slots, or nothing for one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING

from slangdiff.abi.signature import fields
from slangdiff.abi.textures import TextureType
from slangdiff.ir.types import BOOL, F32, F64, I32, U32, Scalar

if TYPE_CHECKING:
    from slangdiff.emit.bindings import Bindings
    from slangdiff.emit.module import ModuleEmitter
    from slangdiff.ir.nodes import Function, Value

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
    symbol: str = ""  # the operator, if the format is nothing but that and the operands
    returns_first: bool = False  # of an intrinsic's several results


def infix(symbol: str, precedence: int, operands: int | None = None) -> Spelling:
    """`operands` asks for more brackets than C needs, where readers or compilers' warnings expect them."""
    bounds = (precedence, precedence + 1) if operands is None else (operands, operands)
    return Spelling(f"{{0}} {symbol} {{1}}", precedence, bounds, symbol)


def prefix(symbol: str) -> Spelling:
    return Spelling(f"{symbol}{{0}}", UNARY, (PRIMARY,), symbol)


def call(name: str) -> Spelling:
    return Spelling(f"{name}({{all}})")


def support(name: str) -> Spelling:
    return call(f"sd_{name}_{{s}}")


class Feature(Enum):
    """What a target may lack, besides types and intrinsics. The value is its name in a message."""

    BUFFERS = "buffers"
    NESTED_ARRAYS = "arrays of arrays"
    WIDE_ATOMICS = "atomics on 64-bit integers"


@dataclass(frozen=True)
class Driver:
    """What is known of the driver that will run the code. The defaults suit any that conforms."""

    most_blocks: int = 8  # storage blocks in one shader
    most_local_scalars: int | None = None  # arrays beyond this go to a block that the host provides
    most_unrolled: int | None = None  # nodes that it may be allowed to unroll a loop to
    caps_loops: bool = False  # it silently ends long loops, so each kernel must check
    adds_floats: bool = False  # atomically


@dataclass(frozen=True)
class LaneSpellings:
    """What changes in the lanes schedule."""

    spellings: Mapping[str, Spelling]  # for uniform values too: a replay must give the same bits either way
    varying: Mapping[str, Spelling]  # only for varying values. A varying bool is a mask of ints, each -1 or 0
    component: str  # the member of a varying value that holds one `{lane}`
    library: str  # is the first choice for `float`, and its macros take the number of lanes


@dataclass(frozen=True)
class TextureSpellings:
    """Of one kind of texture, which is `{0}`. `{element}` is the word for the type of its channels."""

    type: str
    fetch: str  # the four channels at `{1}` to `{4}` and the level `{5}`: x, then any y, z, face and layer, in order
    sizes: tuple[str, ...]  # of level 0 along those, each an int


@dataclass(frozen=True)
class Textures:
    """The language's own, which code for pasting reads."""

    kinds: Mapping[str, TextureSpellings]
    elements: Mapping[Scalar, str]
    levels: str  # how many `{0}` has, whose longest side is `{1}`
    are_passed: bool = False  # as parameters, and not declared at module scope


@dataclass(frozen=True)
class Target:
    name: str
    title: str
    templates: str | Path  # their folder: the name of one of ours, or an absolute path
    extension: str  # of those templates
    bindings: Callable[[ModuleEmitter], Bindings]  # how code reaches a kernel's arguments
    scalars: Mapping[Scalar, str]
    vectors: Mapping[Scalar, str]  # the name of a vector, with `{}` for its length
    matrices: Mapping[Scalar, str]  # likewise, for its rows and its columns; any other matrix is a struct of rows
    literals: Mapping[Scalar, str]  # the suffix of a number; a type without one is written as a cast
    # Keys are an op or an intrinsic, alone or with a kind of operand: see `spelling`.
    # "construct" makes a vector. See `Speller` for "address", "referent" and "member", which only pointers need.
    spellings: Mapping[str, Spelling]
    keywords: frozenset[str]
    reserved: frozenset[str]  # those, and the names of built-in functions
    reserved_pattern: re.Pattern[str]
    infinity: str
    nan: str
    # How a `Declaration` prints itself, for templates that do not lay out its fields.
    directions: Mapping[str, str] = field(default_factory=dict)  # before an array parameter, and as `{direction}`
    reference: str = "{type}* {name}"  # a parameter that the callee writes
    array_parameter: str = "{type} {name}{axes}"  # of an internal function
    arrays_decay: bool = True  # a callee can write an array that it is simply given; if not, it needs a reference
    selects_lazily: bool = True  # "select" evaluates only the operand that it chooses
    support_qualifiers: str = "static inline"  # before a function of `integers.j2`
    has_constant_nan: bool = True  # `nan` and `infinity` may stand in a table
    checks_constants: bool = False  # an op on literals alone fails to build if it overflows or gives NaN
    loosest_argument: int = CONDITIONAL  # that may stand in a list without brackets
    has_preprocessor: bool = True
    is_pasted: bool = False  # into someone else's code, perhaps of an older version, and beside other files of ours
    profile: str = ""
    precise: Callable[[Function], set[Value]] | None = None  # the values that drivers keep exact only in variables
    lacks: Mapping[Feature, str] = field(default_factory=dict)  # with what a user can do about each
    driver: Driver = Driver()
    # The ops that a translated file applies to whole vectors of floats. "blend" selects by a vector of bools.
    on_vectors: Mapping[str, Spelling] = field(default_factory=dict)
    in_lanes: LaneSpellings | None = None  # if it has that schedule
    textures: Textures | None = None
    lanes: int = 1  # how many a varying value has
    libraries: tuple[str, ...] = ("support",)  # the templates that define support functions, the first choice first

    @property
    def needs_precise(self) -> bool:
        return self.precise is not None

    def with_lanes(self, lanes: int) -> Target:
        if lanes == 1:
            return self
        assert self.in_lanes, f"{self.title} has no lanes schedule"
        return replace(self, lanes=lanes, spellings={**self.spellings, **self.in_lanes.spellings})

    def shaped(self, scalar: Scalar, shape: tuple[int, ...]) -> str | None:
        """The vector or matrix type of that shape, if the language has one."""
        stem = {1: self.vectors, 2: self.matrices}.get(len(shape), {}).get(scalar)
        return stem.format(*shape) if stem and all(2 <= n <= 4 for n in shape) else None

    def has_texture(self, type: TextureType) -> bool:
        """Whether it has a type of its own for one. Those that are written stay buffers."""
        table, scalar = self.textures, fields(type.element)[0].scalar
        return table is not None and type.has_levels and type.kind in table.kinds and scalar in table.elements

    def spells(self, name: str) -> bool:
        return any(key.partition(":")[0] == name for key in self.spellings)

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


def componentwise(spellings: Mapping[str, Spelling]) -> dict[str, Spelling]:
    """Those that a shading language spells for vectors as it does for scalars."""
    names = "add sub mul div neg abs min max floor ceil trunc round sqrt rsqrt exp exp2 log log2 sin cos tan select"
    return {name: spellings[name] for name in names.split()} | {"dot": call("dot")}


POINTERS = {"address": prefix("&"), "referent": prefix("*")}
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
    "half": support("half"),
    "sum": support("sum"),
    "saturate:float": Spelling("sd_from_float_{r}({0})"),
    "saturate:double": Spelling("sd_from_double_{r}({0})"),
    **{name: call(name) for name in _FUNCTIONS.split()},
}
# For a dialect of C itself, whose templates extend `integers.j2`.
C_INTEGERS = {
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
    "abs:integer": support("magnitude"),
    "cast": Spelling("({type}){0}", UNARY, (UNARY,)),
}

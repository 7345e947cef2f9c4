"""Scalar types, the only types of the IR; how a Python number becomes a value of one; and the arithmetic of sizes."""

from __future__ import annotations

import math
import struct
from enum import Enum

Number = bool | int | float


class Scalar(Enum):
    """Each member gives its name in Slang, its width, and its `struct` code in memory, where a bool takes 32 bits."""

    BOOL = ("bool", 32, "I")
    I8 = ("int8_t", 8, "b")
    I16 = ("int16_t", 16, "h")
    I32 = ("int", 32, "i")
    I64 = ("int64_t", 64, "q")
    U8 = ("uint8_t", 8, "B")
    U16 = ("uint16_t", 16, "H")
    U32 = ("uint", 32, "I")
    U64 = ("uint64_t", 64, "Q")
    F32 = ("float", 32, "f")
    F64 = ("double", 64, "d")

    def __init__(self, spelling: str, bits: int, code: str) -> None:
        self.spelling = spelling
        self.bits = bits
        self.code = code
        self.size = bits // 8
        self.is_float = code in "efd"
        self.is_integer = not self.is_float and spelling != "bool"
        self.is_signed = self.is_integer and code.islower()
        self.lowest = -(1 << (bits - 1)) if self.is_signed else 0
        self.highest = self.lowest + (1 << bits) - 1

    __hash__ = object.__hash__  # Enum hashes its name in Python, and types key most of the compiler's tables

    def __str__(self) -> str:
        return self.spelling

    def convert(self, x: Number) -> Number:
        """`x` in this type: floats round to nearest, integers wrap, and a float saturates an integer (NaN gives 0)."""
        if self.is_float:
            return float(x) if self.bits == 64 else _rounded(x, self.code)
        if not self.is_integer:
            return bool(x)
        if isinstance(x, float):
            return 0 if math.isnan(x) else int(min(max(x, self.lowest), self.highest))
        return ((x - self.lowest) & ((1 << self.bits) - 1)) + self.lowest


def to_half(x: Number) -> float:
    return _rounded(x, "e")


def _rounded(x: Number, code: str) -> float:
    if not isinstance(x, float):
        # An exact number goes through a double. Rounding that to odd keeps the second rounding right.
        near = float(x)
        is_even = near == 0 or near / math.ulp(near) % 2 == 0  # a host may flush the ulp of zero to zero
        x = math.nextafter(near, math.inf if x > near else -math.inf) if near != x and is_even else near
    try:
        return float(struct.unpack(code, struct.pack(code, x))[0])
    except OverflowError:
        return math.copysign(math.inf, x)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """In elements, for an array that lies row by row."""
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def ceiling(top: int, bottom: int) -> int:
    """The quotient, rounded up."""
    return -(-top // bottom)


def round_up(count: int, multiple: int) -> int:
    return ceiling(count, multiple) * multiple


BOOL, I32, U32, F32, F64 = Scalar.BOOL, Scalar.I32, Scalar.U32, Scalar.F32, Scalar.F64

"""The value and type of a number as written."""

import math
import re
from decimal import Decimal

_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|\d+)([uUlLzZ]*)", re.ASCII)
_DECIMAL = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(#INF)?([a-zA-Z]*)", re.ASCII)
_HEXADECIMAL = re.compile(r"(0[xX][\da-fA-F]+\.?[\da-fA-F]*[pP][-+]?\d+)()([a-zA-Z]*)", re.ASCII)
_FLOAT_SUFFIXES = {
    **dict.fromkeys(("", "f"), "float"),
    **dict.fromkeys(("h", "hf", "fh"), "half"),
    **dict.fromkeys(("l", "lf", "fl"), "double"),
}
# An integer takes the first type on its suffix's list that holds it.
_INTEGER_SUFFIXES = {
    **dict.fromkeys(("", "l"), ("int", "uint", "int64_t", "uint64_t")),
    **dict.fromkeys(("u", "ul", "lu"), ("uint", "uint64_t")),
    **dict.fromkeys(("ll", "z"), ("int64_t", "uint64_t")),
    **dict.fromkeys(("ull", "llu", "uz", "zu"), ("uint64_t",)),
}
_VALUE_BITS = {"int": 31, "uint": 32, "int64_t": 63, "uint64_t": 64}
_PRECISION = {"half": 11, "float": 24, "double": 53}
_ESCAPES = {"n": 10, "t": 9, "r": 13, "0": 0, "\\": 92, "'": 39, '"': 34}
_MAX_DIGITS = 100


def number(text: str) -> tuple[int | float, str]:
    """The value and the name of its type. Raises `ValueError` with the reason if `text` is no number."""
    if text[0] == "'":
        return _character(text[1:-1]), "int"
    text = text.replace("_", "")
    if match := _INTEGER.fullmatch(text):
        return _integer(match[1], match[2].lower())
    match = _HEXADECIMAL.fullmatch(text) or _DECIMAL.fullmatch(text)
    if not match or match[3].lower() not in _FLOAT_SUFFIXES:
        raise ValueError(
            "a number may end in `u`, `ll` or `ull` if it is an integer, and otherwise in `f`, `h` or `lf`"
        )
    try:
        value = math.inf if match[2] else float.fromhex(match[1]) if match.re is _HEXADECIMAL else float(match[1])
    except OverflowError:
        value = math.inf
    name = _FLOAT_SUFFIXES[match[3].lower()]
    return _off_a_tie(value, match[1], name) if match.re is _DECIMAL else value, name


def _off_a_tie(value: float, digits: str, name: str) -> float:
    """A double that only rounding put halfway between two narrower floats moves towards what was written."""
    halves = math.frexp(value)[0] * 2 ** (_PRECISION[name] + 1)
    if halves % 2 != 1 or Decimal(digits) == value:
        return value
    return math.nextafter(value, math.inf if Decimal(digits) > value else 0)


def _character(text: str) -> int:
    if len(text) == 1:
        return ord(text)
    if text[1:] not in _ESCAPES:
        raise ValueError(f"`{text}` is not an escape that we know")
    return _ESCAPES[text[1:]]


def _integer(digits: str, suffix: str) -> tuple[int, str]:
    if suffix not in _INTEGER_SUFFIXES:
        raise ValueError(f"`{suffix}` is not a suffix of integers")
    is_octal = digits[0] == "0" and digits.isdigit()
    if is_octal and set(digits) & {"8", "9"}:
        raise ValueError("a leading zero makes it octal, where there is no 8 or 9")
    value = int(digits[:_MAX_DIGITS], 8 if is_octal else 0)
    for name in _INTEGER_SUFFIXES[suffix]:
        # A decimal becomes `uint` only by its suffix.
        if value.bit_length() <= _VALUE_BITS[name] and (name != "uint" or "u" in suffix or digits[0] == "0"):
            return value, name
    raise ValueError("it does not fit in 64 bits")

"""The forms of loops. Each has a counter that its body cannot set back, so every program ends."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random

from fuzz.model import FLOAT, INT, UINT, Type


@dataclass(frozen=True)
class Header:
    """A form of loop. `@` is its counter, `#` about how often it runs, and `%%` any number from 0 to #."""

    opening: str
    closing: str = "}"
    before: str = ""
    counter: Type = INT
    in_range: bool = False  # the counter stays in range(#)
    constant: bool = False  # it can be unrolled


_USUAL = [
    *[Header("for (int @ = 0; @ < #; @++) {", in_range=True, constant=True)] * 4,
    *[Header("for (int @ = 0; @ < @_end; ++@) {", before="int @_end = %%;", in_range=True)] * 3,
    Header("for (int @ = # - 1; @ >= 0; @--) {", in_range=True, constant=True),
    Header("for (int @ = 1; @ <= 2 * #; @ += 2) {", constant=True),
    Header("for (uint @ = 0u; @ != #u; @++) {", counter=UINT, in_range=True, constant=True),
    Header("for (uint @ = uint(%%); @ > 0u; @--) {", counter=UINT),
    Header("for (int @ = 0; @ < %%; @++) {", in_range=True),
    Header("for (int @ = -%%; @ < 2; @++) {"),
    Header("for (int @ = %%; @ <= 2 * #; @ += 3) {"),
    Header("for (int @ = #; @ > @_end; @ -= 2) {", before="int @_end = 2 - %%;"),
    Header("for (int @ = 1; @ < 2 * #; @ *= 2) {", constant=True),
    Header("for (int @ = 0; @ < # && {bool}; @++) {", in_range=True),
    Header("for (int @ = 0; @ < #; @++) {\nif ({bool}) @++;"),
    Header("for (int @ = 0, @_end = #; @ < @_end; @++, @_end -= int({bool})) {", in_range=True),
    Header("for (float @ = 0.0; @ < 0.25 * #; @ += 0.25) {", counter=FLOAT),
    Header("for (; @ < #; @++) {", before="int @ = 0;", in_range=True),
    Header("for (;;) {\nif (++@ > %%) break;", before="int @ = 0;"),
    Header("while (@++ < # && ({bool} || {bool})) {", before="int @ = 0;"),
    Header("while (@ > 0) {\n@--;", before="int @ = %%;", in_range=True),
    Header("while (@ < 1.0) {\n@ += 1.0 / # + 0.1 * sin({float:a}) * sin({float:a});", "}", "float @ = 0.03;", FLOAT),
    Header("do {", "} while (++@ < # && {bool});", "int @ = 0;", in_range=True),
    Header("do {", "} while (++@ < %%);", "int @ = 0;", in_range=True),
    Header("do {", "} while (false);", "int @ = 0;"),
]

_EDGES = {
    "int": ["2147483647", "(-2147483647 - 1)"],
    "uint": ["4294967295u", "2147483648u"],
    "int8_t": ["127", "-128"],
    "uint8_t": ["255"],
    "int16_t": ["32767"],
    "int64_t": ["4294967296ll"],
}


def choose_header(rng: Random) -> Header:
    return rng.choice(_USUAL) if rng.random() < 0.8 else _any_counter(rng)


def _any_counter(rng: Random) -> Header:
    """A counter of any width that may wrap or never meet its bound, which the body may change. Fuel ends the loop."""
    type = rng.choice(["int", "int", *_EDGES])
    edge = f"{rng.choice(_EDGES[type])} + " if rng.random() < 0.3 else ""
    start, end = (f"{type}({edge}{rng.choice(['{int}', '{int}', '0', '#', '-2'])})" for _ in range(2))
    left, right = rng.sample(["@_raw", end], 2)
    test = f"{left} {rng.choice(['<', '<=', '>', '>=', '!='])} {right}"
    step = rng.choice(
        ["@_raw++", "--@_raw", f"@_raw += {type}(2)", f"@_raw -= {type}(3)", f"@_raw = {type}(1) + @_raw"]
    )
    opening = f"for ({type} @_raw = {start}; {test}; {step}) {{\nif (@_fuel++ >= #) break;\nint @ = int(@_raw) % 64;"
    return Header(opening, before="int @_fuel = 0;")

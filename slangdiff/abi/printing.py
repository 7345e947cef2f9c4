"""The log in which a kernel leaves what `printf` is to print, and how that becomes text.

It is an array of words: a count, and then a line for each call, with its element, its message and its values.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from slangdiff.ir.types import Number, Scalar

MOST_LINES = 10_000  # in one launch

_HEADER_WORDS = 2
_CONVERSION = re.compile(
    r"%%|%(?P<flags>[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v(?P<count>[234]))?[hlzjtL]*(?P<kind>[diuxXocfFeEgG])"
)


def words_of(type: Scalar) -> int:
    return 2 if type.bits == 64 else 1


@dataclass(frozen=True)
class Message:
    format: str
    types: tuple[Scalar, ...]

    def text(self, words: Sequence[int]) -> str:
        """As C's, but a value is converted to the kind that is asked for. A conversion that has none stays as it is."""
        values = self._values(iter(words))

        def convert(match: re.Match[str]) -> str:
            if match[0] == "%%":
                return "%"
            given = list(zip(range(int(match["count"] or 1)), values, strict=False))
            return ", ".join(_converted(match["flags"], match["kind"], *each) for _, each in given) or match[0]

        return _CONVERSION.sub(convert, self.format)

    def _values(self, words: Iterator[int]) -> Iterator[tuple[Number, Scalar]]:
        for type in self.types:
            count = words_of(type)
            code = ("fd" if type.is_float else "iq")[count - 1]
            (value,) = struct.unpack(f"<{code}", struct.pack(f"<{count}i", *(next(words) for _ in range(count))))
            yield type.convert(value), type


def _converted(flags: str, kind: str, value: Number, type: Scalar) -> str:
    if kind in "fFeEgG":
        return f"%{flags}{kind}" % value
    whole = int(Scalar.I64.convert(value) if type.is_float else value)
    unsigned = whole % (128 if kind == "c" else 1 << max(type.bits, 32))
    return f"%{flags}{kind}" % (whole if kind in "di" else unsigned)


@dataclass(frozen=True)
class Log:
    messages: tuple[Message, ...]

    @property
    def pitch(self) -> int:
        """The words in a line."""
        return _HEADER_WORDS + max(sum(map(words_of, message.types)) for message in self.messages)

    @property
    def size(self) -> int:
        return 1 + MOST_LINES * self.pitch

    def text(self, words: Sequence[int]) -> str:
        """In the order of the elements, and for each in the order of its calls."""
        pitch = self.pitch
        pitch = self.pitch
        lines = [words[k : k + pitch] for k in range(1, min(words[0], MOST_LINES) * pitch, pitch)]
        lines.sort(key=lambda line: line[0])
        ending = f"[only {MOST_LINES:,} calls of printf are shown]\n" * (words[0] > MOST_LINES)
        return "".join(self.messages[line[1]].text(line[_HEADER_WORDS:]) for line in lines) + ending

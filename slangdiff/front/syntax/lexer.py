"""Tokens, from pycparser's C lexer.

Slang is lexically C but for a few things: number suffixes, `0.xxx`, `[[`, `::`, Unicode. One pass swaps comments for
spaces, and those things for stand-ins of the same length that C accepts. The C lexer then finds where tokens begin and
end, and their text is read back from the real source.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from pycparser.c_lexer import CLexer  # type: ignore[import-untyped]

from slangdiff.diagnostics import Source, Span

TokenKind = Literal["name", "number", "string", "symbol", "invalid", "end"]

_NOT_C = re.compile(
    r"""(?P<blank>//(?:\\\n|[^\n])*|/\*.*?\*/|\\[ \t]*\n|[\xa0\ufeff\x1a])
      | (?P<unclosed>/\*.*)
      | (?P<raw>\bR"(?P<fence>\w{0,16})\(.*?\)(?P=fence)")
      | (?P<string>"(?:\\.|[^"\\\n])*")
      | (?P<word>'(?:\\[^'\n]+|\\'|[^'\\\n])'
          | (?<![\w$])0[xX][\da-fA-F_]*(?:\.[\da-fA-F]*(?=[pP]))?(?:[pP][-+]?\d+)?\w*
          | (?<![\w$])(?:\d[\d_]*(?:\.(?![xr])[\d_]*)?|\.\d[\d_]*)(?:[eE][-+]?\d+|\#INF)?\w*
          | [^\W\x00-\x7f]+)
      | (?P<single>[\[#"'\\@`]|[^\t\n\v\f -~])""",
    re.VERBOSE | re.DOTALL,
)
_PAIRS = {"::", "=>", "##"}
_PUNCTUATION = frozenset("()[]{}<>+-*/%=!&|^~?:;,.#")


@dataclass(eq=False, slots=True)
class Token:
    """A word, literal or symbol."""

    kind: TokenKind
    text: str
    span: Span
    starts_line: bool = False
    spaced: bool = True  # whether white space comes before it
    hidden: frozenset[str] = frozenset()  # the macros it came out of, which must not expand it again


def tokenize(source: Source, first_line: int = 1, last_line: int | None = None) -> list[Token]:
    """The tokens of a run of lines. What is no token has the kind "invalid", and is an error only if it is parsed."""
    text, continued = _disguise("\n".join(source.lines[first_line - 1 : last_line]))
    lexer = CLexer(error_func=_unreachable)
    lexer.input(text)
    tokens: list[Token] = []
    last, last_end = 0, 0
    while found := lexer.token():
        line, column, length = found.lineno + first_line - 1, found.column, len(found.value)
        word = source.lines[line - 1][column - 1 : column - 1 + length]
        spaced = found.lineno != last or column != last_end
        if not spaced and tokens[-1].text + word in _PAIRS:
            tokens[-1].text += word
            tokens[-1].span = Span(source, line, column - 1, 2)
        else:
            starts_line = found.lineno != last and not continued.issuperset(range(last, found.lineno))
            tokens.append(Token(_kind(word), word, Span(source, line, column, length), starts_line, spaced))
        last, last_end = found.lineno, column + length
    return tokens


def _disguise(text: str) -> tuple[str, set[int]]:
    """Text that is valid C and as long as `text`, and the lines whose end does not end a directive."""
    continued: set[int] = set()
    line, counted = 1, 0

    def stand_in(match: re.Match[str]) -> str:
        nonlocal line, counted
        found, kind = match[0], match.lastgroup
        if kind == "word":
            return "_" * len(found)
        if kind == "single":
            return "("
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        lines = found.split("\n")
        continued.update(range(line, line + len(lines) - 1))
        first = "" if kind == "blank" else '"' + "_" * (len(lines[0]) - 2) + '"'
        return "\n".join([first.ljust(len(lines[0])), *(" " * len(rest) for rest in lines[1:])])

    return _NOT_C.sub(stand_in, text), continued


def _kind(word: str) -> TokenKind:
    first = word[0]
    if first in "0123456789" or (len(word) > 1 and (first == "'" or (first == "." and word[1] != "."))):
        return "number"
    if (first == '"' and len(word) > 1) or word.startswith('R"'):
        return "string"
    if first.isalpha() or first in "_$":
        return "name"
    return "symbol" if first in _PUNCTUATION and not word.startswith("/*") else "invalid"


def _unreachable(message: str, line: int, column: int) -> None:
    raise AssertionError(f"the C lexer refused disguised text at {line}:{column}: {message}")

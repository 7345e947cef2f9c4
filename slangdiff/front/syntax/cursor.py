"""The parser's position in a list of tokens, and the steps that every production takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from slangdiff.diagnostics import Note, Span, error, refusal
from slangdiff.errors import CompileError
from slangdiff.front.syntax import limits
from slangdiff.front.syntax.lexer import Token

T = TypeVar("T")

KEYWORDS = frozenset(("break", "case", "continue", "do", "else", "for", "if", "return", "struct", "switch", "while"))
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LOOKAHEAD = 4


class ParseError(CompileError):
    """A syntax error that the parser can back out of or recover from."""


class Cursor:
    """Every `>` is a token of its own here, so that `>>` can close two lists of generic arguments."""

    def __init__(self, tokens: list[Token], end: Span) -> None:
        self.tokens = [piece for token in tokens for piece in _split(token)]
        self.tokens += [Token("end", "", tokens[-1].span if tokens else end)] * _LOOKAHEAD
        self.position = 0
        self.depth = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def peek(self, distance: int = 1) -> Token:
        return self.tokens[self.position + distance]

    def at(self, *texts: str) -> bool:
        return self.tokens[self.position].text in texts

    def at_name(self, distance: int = 0) -> bool:
        token = self.tokens[self.position + distance]
        return token.kind == "name" and token.text not in KEYWORDS

    def advance(self) -> Token:
        token = self.tokens[self.position]
        self.position += token.kind != "end"
        return token

    def accept(self, *texts: str) -> Token | None:
        return self.advance() if self.tokens[self.position].text in texts else None

    def expect(self, text: str) -> Token:
        if self.token.text == text:
            return self.advance()
        last = self.tokens[self.position - 1].span
        if text == ";" and self.token.kind != "invalid" and self.token.span.line != last.line:
            after = replace(last, column=last.column + last.length, length=1)
            raise ParseError([error("expected `;`", after, fix="end the statement with `;`")])
        raise self.unexpected(f"`{text}`")

    def expect_name(self, what: str = "a name") -> Token:
        if not self.at_name():
            raise self.unexpected(what)
        return self.advance()

    def expect_end(self) -> None:
        if self.token.kind != "end":
            raise self.unexpected("nothing more")

    def close(self, opener: Token) -> None:
        """Take the bracket that matches `opener`."""
        closer = _CLOSERS[opener.text]
        if not self.accept(closer):
            is_far = opener.span.line != self.token.span.line
            raise self.unexpected(f"`{closer}`", *[Note(f"to close this `{opener.text}`", opener.span)] * is_far)

    def unexpected(self, wanted: str, *notes: Note) -> ParseError:
        token = self.token
        if token.kind != "invalid":
            found = "the end of the text" if token.kind == "end" else f"`{token.text}`"
            message = f"expected {wanted}, found {found}"
        elif token.text.startswith(("/*", '"')):
            message = f"this {'string' if token.text == chr(34) else 'comment'} is never closed"
        else:
            message = f"the character {token.text!r} cannot be used here"
        return ParseError([error(message, token.span, notes=notes)])

    def since(self, start: Span) -> Span:
        """From `start` to the last token taken."""
        return start.to(self.tokens[self.position - 1].span)

    def descend(self) -> None:
        """Go one level deeper. The caller restores `depth`."""
        self.depth += 1
        if self.depth > limits.NESTING:
            cause, fix = f"the limit is {limits.NESTING} levels", "move some of it into a variable or a function"
            raise refusal("this is nested too deeply", self.token.span, cause, fix)

    def attempt(self, production: Callable[[], T]) -> T | None:
        """The result of `production`. If that is None or it fails, nothing is consumed."""
        saved = self.position, self.depth
        try:
            result = production()
        except ParseError:
            result = None
        if result is None:
            self.position, self.depth = saved
        return result

    def separated(self, item: Callable[[], T], closer: str) -> list[T]:
        """Items with commas between them, up to but not including `closer`."""
        items = []
        while not self.at(closer):
            items.append(item())
            if not self.accept(","):
                break
        return items

    def bracketed(self, opener: str, item: Callable[[], T]) -> list[T]:
        start = self.expect(opener)
        items = self.separated(item, _CLOSERS[opener])
        self.close(start)
        return items

    def skip(self) -> None:
        """Pass one token, or if it opens a bracket, everything up to the bracket that closes it."""
        opener = self.advance()
        depth = int(opener.text in _CLOSERS)
        while depth:
            if self.token.kind == "end":
                self.close(opener)
            text = self.advance().text
            depth += (text == opener.text) - (text == _CLOSERS[opener.text])


def _split(token: Token) -> list[Token]:
    if token.text not in (">>", ">=", ">>="):
        return [token]
    return [replace(token, text=character, spaced=i == 0) for i, character in enumerate(token.text)]

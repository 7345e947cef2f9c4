"""Places in the source, and messages about them: a span, a cause and a fix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from slangdiff.errors import CompileError

_EXCERPT_WIDTH = 160


@dataclass(eq=False)
class Source:
    """The text of one file."""

    name: str
    lines: list[str] = field(repr=False)
    is_prelude: bool = False
    is_provided: bool = False  # declarations that a user's file is given without asking
    renumbered: tuple[tuple[int, str, int], ...] = ()  # each line after a `#line`, with its new file and number


@dataclass(frozen=True, slots=True)
class Span:
    """A run of characters on one line. Lines and columns count from 1."""

    source: Source
    line: int
    column: int
    length: int = 1
    macros: tuple[Note, ...] = field(default=(), compare=False)  # where the text here came from, innermost first

    def __str__(self) -> str:
        return "{}:{}:{}".format(*self.place, self.column)

    @property
    def place(self) -> tuple[str, int]:
        """The file and the line that users are told, which `#line` may have changed."""
        earlier = (each for each in self.source.renumbered if each[0] <= self.line)
        start, file, first = max(earlier, default=(1, self.source.name, 1))
        return file, first + self.line - start

    @property
    def line_text(self) -> str:
        lines = self.source.lines
        return lines[self.line - 1] if 0 < self.line <= len(lines) else ""

    @property
    def text(self) -> str:
        return self.line_text[self.column - 1 : self.column - 1 + self.length]

    def to(self, last: Span) -> Span:
        """From here to the end of `last`, or to the end of this line if that comes first."""
        if last.source is not self.source or (last.line, last.column) <= (self.line, self.column):
            return self
        end = last.column + last.length if last.line == self.line else len(self.line_text.rstrip()) + 1
        return Span(self.source, self.line, self.column, end - self.column, self.macros)

    def excerpt(self) -> str:
        """The place, its line, and carets beneath."""
        text, start, number = self.line_text, self.column - 1, str(self.place[1])
        gutter = " " * len(number)
        if len(text) > _EXCERPT_WIDTH:
            cut = max(0, start - _EXCERPT_WIDTH // 2)
            text, start = text[cut : cut + _EXCERPT_WIDTH], start - cut
        indent = len(text[:start].expandtabs(4))
        carets = "^" * max(1, min(self.length, len(text) - start))
        return f"{gutter}--> {self}\n{number} | {text.expandtabs(4)}\n{gutter} | {' ' * indent}{carets}"


@dataclass(frozen=True)
class Note:
    """A second place that bears on a diagnostic."""

    message: str
    span: Span


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning."""

    severity: Literal["error", "warning"]
    message: str
    span: Span
    cause: str = ""
    fix: str = ""
    notes: tuple[Note, ...] = ()

    @property
    def file(self) -> str:
        return self.span.place[0]

    @property
    def line(self) -> int:
        return self.span.place[1]

    @property
    def column(self) -> int:
        return self.span.column

    def __str__(self) -> str:
        parts = [f"{self.severity}: {self.message}", self.span.excerpt()]
        parts += [f"  = {label}: {text}" for label, text in (("cause", self.cause), ("fix", self.fix)) if text]
        parts += [f"note: {note.message}\n{note.span.excerpt()}" for note in (*self.span.macros, *self.notes)]
        return "\n".join(parts)


def error(message: str, span: Span, cause: str = "", fix: str = "", notes: Iterable[Note] = ()) -> Diagnostic:
    return Diagnostic("error", message, span, cause, fix, tuple(notes))


def refusal(
    message: str, span: Span | None, cause: str = "", fix: str = "", notes: Iterable[Note] = ()
) -> CompileError:
    """An error to raise. It takes the span of an IR node too: only those that the compiler makes up have none."""
    assert span is not None
    return CompileError([error(message, span, cause, fix, notes)])


def warning(message: str, span: Span, cause: str = "", fix: str = "", notes: Iterable[Note] = ()) -> Diagnostic:
    return Diagnostic("warning", message, span, cause, fix, tuple(notes))


def near_miss(name: str, known: Iterable[str], likeness: float = 0.66) -> str:
    """A suggestion of the known name most like `name`, or "" if none is close."""
    import difflib  # only errors pay for the import

    by_folded = {other.lower(): other for other in sorted(known) if other != name}
    close = difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=likeness)
    return f"did you mean `{by_folded[close[0]]}`?" if close else ""

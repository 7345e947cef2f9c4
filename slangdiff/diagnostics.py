"""Places in the source, and messages about them: a span, a cause and a fix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(eq=False)
class Source:
    """The text of one file."""

    name: str
    lines: list[str] = field(repr=False)
    is_prelude: bool = False


@dataclass(frozen=True, slots=True)
class Span:
    """A run of characters on one line. Lines and columns count from 1."""

    source: Source
    line: int
    column: int
    length: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    @property
    def line_text(self) -> str:
        lines = self.source.lines
        return lines[self.line - 1] if 0 < self.line <= len(lines) else ""

    def excerpt(self) -> str:
        """The place, its line, and carets beneath."""
        text, gutter = self.line_text, " " * len(str(self.line))
        indent = len(text[: self.column - 1].expandtabs(4))
        carets = "^" * max(1, min(self.length, len(text) - self.column + 1))
        return f"{gutter}--> {self}\n{self.line} | {text.expandtabs(4)}\n{gutter} | {' ' * indent}{carets}"


@dataclass(frozen=True)
class Note:
    """A second place that bears on a diagnostic."""

    message: str
    span: Span


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "warning"]
    message: str
    span: Span
    cause: str = ""
    fix: str = ""
    notes: tuple[Note, ...] = ()

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column

    def __str__(self) -> str:
        parts = [f"{self.severity}: {self.message}", self.span.excerpt()]
        parts += [f"  = {label}: {text}" for label, text in (("cause", self.cause), ("fix", self.fix)) if text]
        parts += [f"note: {note.message}\n{note.span.excerpt()}" for note in self.notes]
        return "\n".join(parts)


def error(message: str, span: Span, cause: str = "", fix: str = "", notes: Iterable[Note] = ()) -> Diagnostic:
    return Diagnostic("error", message, span, cause, fix, tuple(notes))


def warning(message: str, span: Span, cause: str = "", fix: str = "", notes: Iterable[Note] = ()) -> Diagnostic:
    return Diagnostic("warning", message, span, cause, fix, tuple(notes))

"""Text from the user's files, made fit to stand in a comment of generated code."""

from __future__ import annotations

import re
from pathlib import PurePath

from slangdiff.diagnostics import Span
from slangdiff.ir.nodes import AdjointSpan

_LONGEST_QUOTE = 72


def printable(text: str) -> str:
    """Text that stays inside a `//` comment: no line break, no backslash, no trigraph."""
    return re.sub(r"[^ -~]|\\", "?", text).replace("??", "? ")


def quote(span: Span) -> str:
    text = " ".join(span.line_text.split())
    text = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."
    lead = "reverse of " if isinstance(span, AdjointSpan) else ""
    file, line = span.place
    return printable(f"{lead}{PurePath(file).name}:{line}: {text}").rstrip()

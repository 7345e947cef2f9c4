"""Reading source files as people save them: any common encoding, any line ending."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from slangdiff.diagnostics import Source, Span, refusal
from slangdiff.errors import CompileError
from slangdiff.front.syntax import limits

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LINE_END = re.compile(r"\r\n?|\n")


class Edit(NamedTuple):
    """Text to put in place of all from the start of one span to the end of another."""

    first: Span
    last: Span
    text: str


def _encoding(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, if any, and the codec of what follows it."""
    for mark, codec in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return mark, codec
    # Source starts with an ASCII character, so a zero among the first two bytes means UTF-16.
    if 0 in data[:2]:
        return b"", "utf-16-be" if data[0] == 0 else "utf-16-le"
    mark = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return mark, "latin-1"
    return mark, "utf-8"


def decode(data: bytes) -> str:
    mark, codec = _encoding(data)
    return data.removeprefix(mark).decode(codec, errors="replace")


def edited(data: bytes, edits: Iterable[Edit]) -> bytes:
    """A file with edits that do not overlap. It keeps its encoding and its line endings."""
    (mark, codec), text = _encoding(data), decode(data)
    starts = [int(text.startswith("\ufeff")), *(match.end() for match in _LINE_END.finditer(text))]
    for first, last, new in sorted(edits, key=lambda edit: (edit.first.line, edit.first.column), reverse=True):
        start, end = (starts[span.line - 1] + span.column - 1 for span in (first, last))
        text = text[:start] + new + text[end + last.length :]
    return mark + text.encode(codec)


def from_text(text: str, name: str) -> Source:
    if len(text) > limits.SOURCE_BYTES:
        raise _too_large(name, None)
    return Source(name, _LINE_END.split(text.removeprefix("\ufeff")))


def read(path: Path, wanted_at: Span | None = None) -> Source:
    """The file at `path`. A failure is reported at `wanted_at`, the place that names it."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.SOURCE_BYTES + 1)
    except (OSError, ValueError) as failure:
        reason = getattr(failure, "strerror", None) or str(failure)
        raise refusal(f"cannot read `{path}`", wanted_at or _start(str(path)), reason) from None
    if len(data) > limits.SOURCE_BYTES:
        raise _too_large(str(path), wanted_at)
    return from_text(decode(data), str(path))


def find(names: Iterable[str], beside: Source, include_dirs: Iterable[Path]) -> Path | None:
    """The first of these files that exists in the folder of `beside`, or else in one of `include_dirs`."""
    folders = [Path(beside.name).parent, *include_dirs]
    paths = (folder / name.replace("\\", "/") for name in names for folder in folders)
    return next(filter(_is_file, paths), None)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a name too long for the file system
        return False


def _start(name: str) -> Span:
    return Span(Source(name, []), 1, 1)


def _too_large(name: str, wanted_at: Span | None) -> CompileError:
    cause = f"the limit is {limits.SOURCE_BYTES >> 20} MiB"
    return refusal(f"`{name}` is too large", wanted_at or _start(name), cause)

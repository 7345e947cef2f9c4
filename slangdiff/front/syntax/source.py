"""Reading source files as people save them: any common encoding, any line ending."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from slangdiff.diagnostics import Source, Span, refusal
from slangdiff.errors import CompileError
from slangdiff.front.syntax import limits

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    # Source starts with an ASCII character, so a zero among the first two bytes means UTF-16.
    if 0 in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", errors="replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")


def from_text(text: str, name: str) -> Source:
    if len(text) > limits.SOURCE_BYTES:
        raise _too_large(name, None)
    return Source(name, re.split(r"\r\n?|\n", text.removeprefix("\ufeff")))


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

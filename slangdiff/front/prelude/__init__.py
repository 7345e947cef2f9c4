"""The standard library, written in Slang, and an index of it.

No compilation reads all of it. The files are cut into top-level declarations by their layout, and one is parsed when
its name is first asked for. So each declaration starts at the left margin, has its name on its first line that is not
an attribute, and indents its members by four spaces.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from slangdiff.diagnostics import Source, Span
from slangdiff.front.prelude import families
from slangdiff.front.syntax import ast
from slangdiff.front.syntax.lexer import tokenize
from slangdiff.front.syntax.parser import parse

_DECLARATION = re.compile(r"^(?:\[.*\]\n)*(?P<head>[\w\[].*)(?:\n(?:[ {}].*)?$)*", re.MULTILINE)
_DECLARED_NAME = re.compile(r"(?:struct|interface|enum|typealias|static const \w+) (\w+)")
_FUNCTION_NAME = re.compile(r" (\w+)(?:<$|(?:<[^<>]*>)?\()")
_MEMBER_NAME = re.compile(r"^    \b.*?(\w+)(?:<[^()\n]*>)?(?:\(| =| :|;)", re.MULTILINE)
_ATTRIBUTE = re.compile(r"(?<= )\[\w+\] ")


@dataclass(frozen=True)
class Chunk:
    """The lines of one declaration."""

    source: Source
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Index:
    """Chunks by the name they declare, by the members they give to other types, and by the conformances they add."""

    names: dict[str, list[Chunk]]
    members: dict[str, list[Chunk]]
    conformances: dict[str, list[Chunk]]
    cooperative: dict[str, list[Chunk]]  # overloads of common functions, which few programs need to wait for


@functools.cache
def index() -> Index:
    result = Index(defaultdict(list), defaultdict(list), defaultdict(list), defaultdict(list))
    texts = {path.name: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.slang"))}
    for name, text in ({"families": families.text()} | texts).items():
        source = Source(f"<prelude>/{name}", text.split("\n"), is_prelude=True)
        line, counted = 1, 0
        for match in _DECLARATION.finditer(text):
            line, counted = line + text.count("\n", counted, match.start()), match.start()
            _add(result, Chunk(source, line, line + match[0].count("\n")), match["head"], match[0])
    return result


def _add(result: Index, chunk: Chunk, head: str, text: str) -> None:
    if head.startswith(("extension", "interface")):
        for name in set(_MEMBER_NAME.findall(_ATTRIBUTE.sub("", text))):
            result.members[name].append(chunk)
    if head.startswith("extension"):
        bases = head.rpartition(" : ")[2] if " : " in re.sub(r"^extension<.*?> ", "", head) else ""
        for name in re.findall(r"\b_*I\w+", bases):
            result.conformances[name].append(chunk)
    elif found := _DECLARED_NAME.match(head) or _FUNCTION_NAME.search(head):
        is_overload = head.startswith("CoopVec") and "oopVec" not in found[1] and not found[1].startswith("__")
        (result.cooperative if is_overload else result.names)[found[1]].append(chunk)


@functools.cache
def declarations(chunk: Chunk) -> list[ast.Declaration]:
    return parse(tokenize(chunk.source, chunk.first_line, chunk.last_line), Span(chunk.source, chunk.first_line, 1))

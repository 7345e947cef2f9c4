"""A program as a tree of text, and how it shrinks.

Whatever keeps a program terminating and tame is plain text in the tree. Only whole statements and expressions are
nodes, so a smaller program is still a fair one, if it compiles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

STATEMENT = "statement"


@dataclass(eq=False)
class Code:
    parts: list[str | Code]
    kind: str = ""  # code can stand in for a node of its own kind: STATEMENT, or the type of an expression
    simplest: str | None = None  # text that can replace it

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def children(self) -> list[Code]:
        return [part for part in self.parts if isinstance(part, Code)]

    def nearest(self, kind: str) -> Iterator[Code]:
        for child in self.children():
            yield from [child] if child.kind == kind else child.nearest(kind)


Part = str | Code


def fixed(*parts: Part) -> Code:
    return Code(list(parts))


def optional(*parts: Part) -> Code:
    return Code(list(parts), simplest="")


def statement(*parts: Part) -> Code:
    return Code([*parts, "\n"], STATEMENT, "")


def listed(items: Iterable[Part]) -> Code:
    return Code([part for item in items for part in (", ", item)][1:])


def indented(code: Code) -> str:
    lines, depth = [], 0
    for line in filter(None, map(str.strip, str(code).splitlines())):
        depth -= line.startswith("}")
        lines.append("    " * depth + line)
        depth += line.endswith("{")
    return "\n".join(lines) + "\n"


def shrink(root: Code, still_fails: Callable[[], bool]) -> None:
    """Changes `root` in place until no one step leaves it smaller and still failing."""
    before = None
    while before != str(root):
        before = str(root)
        pending = [root]
        while pending:
            node = pending.pop()
            while _step(node, still_fails):
                pass
            pending += node.children()  # the last first, so that uses go before their declarations


def _step(node: Code, still_fails: Callable[[], bool]) -> bool:
    original = node.parts
    candidates: list[list[Part]] = (
        [[node.simplest]] if node.simplest is not None and original != [node.simplest] else []
    )
    candidates += [inner.parts for inner in node.nearest(node.kind) if str(inner)] if node.kind else []
    for node.parts in candidates:
        if still_fails():
            return True
    node.parts = original
    return False

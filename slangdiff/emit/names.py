"""The one place where identifiers are chosen. A name is the source's own unless something else has it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from slangdiff.abi.identifiers import identifier
from slangdiff.emit.targets import Target

_MACRO_LIKE = re.compile(r"[A-Z][A-Z0-9_]{2,}")


class Namer:
    def __init__(self, target: Target, outer: Namer | None = None) -> None:
        self.target = target
        self.outer = outer
        self.taken: dict[str, None] = {}
        self.shunned: set[str] = set()  # never given out here, though an inner namer may
        self.serials: dict[str, int] = {}
        self.macro_like: set[str] = outer.macro_like if outer else set()  # of all the names given out in the file

    def is_free(self, name: str) -> bool:
        if name in self.taken or name in self.target.reserved:
            return False
        return self.outer is None or self.outer.is_free(name)

    def claim(self, hint: str) -> str:
        name = stem = identifier(hint)
        is_reserved = self.target.reserved_pattern.fullmatch
        if is_reserved(stem) or (not self.is_free(stem) and is_reserved(f"{stem}_2")):
            name = stem = f"my_{stem}"
        while not name or not self.is_free(name) or name in self.shunned:
            self.serials[stem] = self.serials.get(stem, 1 if stem else 0) + 1
            name = f"{stem}_{self.serials[stem]}" if stem else f"t{self.serials[stem]}"
        self.taken[name] = None
        if _MACRO_LIKE.fullmatch(name):
            self.macro_like.add(name)
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The names claimed inside are free again afterwards."""
        count, serials = len(self.taken), dict(self.serials)
        yield
        self.serials = serials | {"": self.serials.get("", 0)}  # temporaries go on counting, for easier searching
        while len(self.taken) > count:
            self.taken.popitem()

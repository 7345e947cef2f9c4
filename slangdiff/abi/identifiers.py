"""A name from the source in a form that every target accepts."""

from __future__ import annotations

import re

_LONGEST = 200  # a language may allow only 1,024 characters, and a name may be joined to others


def identifier(name: str) -> str:
    """`Layer<4>.eval` as `Layer_4_eval`. Targets reserve names with two underscores in a row."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", name)[:_LONGEST].strip("_")
    return f"n{name}" if name[:1].isdigit() else name

"""Arguments that say something about a call, and are not data."""

from __future__ import annotations

from typing import Any


class InPlace:
    def __init__(self, value: Any) -> None:
        self.value = value


def inplace(value: Any) -> InPlace:
    """Marks an `inout` argument that the call is to overwrite with its final value."""
    return InPlace(value)

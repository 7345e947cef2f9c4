"""The mean of a function over a box, as Python sees it."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any

from slangdiff.abi.boxes import Box
from slangdiff.abi.signature import Export
from slangdiff.errors import ArgumentError
from slangdiff.runtime.function import Function


class Averaged(Function):
    def __init__(self, function: Function, box: Box) -> None:
        super().__init__(function._compilation, function._ref, function._settings)
        self._function = function
        self._box = box
        self._export  # noqa: B018 (what cannot be averaged is refused now)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, averaged over {self._box}>"

    def __reduce__(self) -> tuple[Any, ...]:
        restore, args = self._function.__reduce__()
        return restore, (*args, astuple(self._box))

    def averaged(self, *args: Any, **named: Any) -> Function:
        raise ArgumentError(
            f"`{self.__name__}` is averaged already: put the coordinates in one vector, and give a `size` for each"
        )

    @property
    def _export(self) -> Export:
        return self._compilation.export(self._ref, self._box)

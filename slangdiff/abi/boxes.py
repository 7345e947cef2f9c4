"""The box over which a function is averaged, and what a function must be like for that."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from slangdiff.abi.signature import RESULT, Export, Port, spoken
from slangdiff.diagnostics import near_miss
from slangdiff.errors import ArgumentError

MOST_AXES = 3
MOST_SAMPLES = 1024  # along an axis
USUAL_SAMPLES = 2


@dataclass(frozen=True)
class Box:
    place: str  # the parameter, or the member of one, on which it is centred
    sizes: tuple[float, ...]  # one for each axis
    samples: int  # along each axis, so that it has `samples ** len(sizes)` cells

    @classmethod
    def around(cls, export: Export, place: Any, size: Any, samples: Any) -> Box:
        """From what a user gave."""
        axes = len(centre(export, place).params)
        size = size.tolist() if hasattr(size, "tolist") else size
        sizes = list(size) if isinstance(size, tuple | list) else [size]
        if not all(isinstance(x, Real) and not isinstance(x, bool) and 0 < float(x) < math.inf for x in sizes):
            raise ArgumentError(f"the `size` of the box must be positive and finite, but got {size!r}")
        if len(sizes) not in (1, axes):
            choice = (
                f", or one for each of the {axes} axes of `{place}`" if axes > 1 else f", as `{place}` has one axis"
            )
            raise ArgumentError(f"the `size` of the box must be one number{choice}, but got {len(sizes)}")
        if not isinstance(samples, Integral) or isinstance(samples, bool) or not 1 <= int(samples) <= MOST_SAMPLES:
            raise ArgumentError(f"`samples` must be a whole number from 1 to {MOST_SAMPLES}, but got {samples!r}")
        return cls(place, tuple(map(float, sizes)) * (axes // len(sizes)), int(samples))

    def __str__(self) -> str:
        return f"a box of {' by '.join(f'{x:g}' for x in self.sizes)} around `{self.place}`"


def centre(export: Export, place: Any) -> Port:
    """The field that `place` names."""
    ports = {".".join(port.field.path): port for port in export.ports if port.parameter.name != RESULT}
    types = {x.name: str(x.type) for x in export.parameters}
    if not isinstance(place, str):
        raise ArgumentError(f"`{export.name}` is averaged over a parameter, which is given by name, but got {place!r}")
    if place not in ports and place not in types:
        hint = near_miss(place, [*types, *ports]) or f"it has {', '.join(f'`{x}`' for x in types) or 'none'}"
        raise ArgumentError(f"`{export.name}` has no parameter `{place}` to average over: {hint}")
    port = ports.get(place)
    if not port or not _is_point(port):
        what = f"has the type `{types[place]}`" if place in types else "is neither"
        raise ArgumentError(
            f"`{export.name}` can only be averaged over a float, or a vector of up to {MOST_AXES} floats, "
            f"but `{place}` {what}"
        )
    if port.is_output:
        raise ArgumentError(f"`{export.name}` writes `{place}`, so it cannot be averaged over it: name an input")
    return port


def check_results(export: Export) -> None:
    results = [port.field for port in export.ports if port.is_output]
    if not results:
        raise ArgumentError(f"`{export.name}` gives no result, so it has no mean")
    for field in results:
        if not field.scalar.is_float:
            name = ".".join([spoken(field.path[0]), *field.path[1:]])
            raise ArgumentError(
                f"`{export.name}` cannot be averaged, since `{name}` holds `{field.scalar}`, which has no mean: "
                "make it a float"
            )


def _is_point(port: Port) -> bool:
    field = port.field
    return field.scalar.is_float and not field.axes and len(field.components) <= 1 and len(field.leaves) <= MOST_AXES

"""What the peers share, for any type of array. A vector is a sequence with an array for each component."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.large.inputs import GRID_SIDE
from benchmarks.peers.componentwise import Vector, dot


def seen(rsqrt: Callable[[Any], Any], maximum: Callable[[Any, float], Any], args: Mapping[str, Any]) -> Any:
    """The shader `lights` times its cotangent."""

    def minus(a: Vector, b: Vector) -> Vector:
        return [x - y for x, y in zip(a, b, strict=True)]

    def unit(a: Vector) -> Vector:
        scale = rsqrt(dot(a, a))
        return [x * scale for x in a]

    offset = minus(args["centre"], args["position"])
    light = unit(offset)
    shine = args["gloss"] * maximum(dot(args["normal"], unit(minus(light, unit(args["position"])))), 0.0) ** 16
    reflected = [colour * (albedo + shine) for colour, albedo in zip(args["colour"], args["albedo"], strict=True)]
    return dot(args["cotangent"], reflected) * maximum(dot(args["normal"], light), 0.0) / (1 + dot(offset, offset))


def by_component(inputs: Inputs, convert: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """The arguments and the cotangent of `lights`, with a flat array for each component."""
    return {
        key: [convert(x.ravel()) for x in np.moveaxis(array, 2, 0)] if array.ndim == 3 else convert(array.ravel())
        for key, array in (inputs.args | {"cotangent": inputs.cotangent}).items()
    }


def interleaved(inputs: Inputs, gradients: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Each in the shape of its argument, from an array of any shape or a list of components."""
    return {
        key: (np.stack(x, -1) if isinstance(x, list) else np.array(x)).reshape(inputs.args[key].shape)
        for key, x in gradients.items()
    }


def corners(cell: Vector, t: Vector) -> Iterator[tuple[Any, Any]]:
    """The flat index and the weight of each voxel of a trilinear lookup."""
    for x, y, z in itertools.product((0, 1), repeat=3):
        weight = (t[0] if x else 1 - t[0]) * (t[1] if y else 1 - t[1]) * (t[2] if z else 1 - t[2])
        yield (cell[2] * GRID_SIDE + cell[1]) * GRID_SIDE + cell[0] + ((z * GRID_SIDE + y) * GRID_SIDE + x), weight

"""A batch for a device: a few points that the oracle has judged, dealt out so that neighbouring lanes diverge."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fuzz.bounds import EPSILON, error_of, near
from fuzz.oracle import Arrays, Inconclusive, Oracle, compare
from fuzz.programs import GRID
from slangdiff.abi.kernels import Key

Array: TypeAlias = NDArray[Any]

_POINTS = 4
_SIZES = (3, 13, 19, 37, 70)  # none fills its last vector or work-group


class Batch:
    """Each argument is shared by all elements with the probability `sharing`, but for the first."""

    def __init__(self, oracle: Oracle, sharing: float, has_tensors: bool = False) -> None:
        rng = oracle.rng
        self.fields = {port.field.path: port.field for port in oracle.export.ports}
        first = next(oracle.points(tries=5), None)
        if first is None:
            raise Inconclusive
        self.shared = [key for key in list(first.given)[1:] if rng.random() < sharing]
        self.shared += [key for key in first.given if has_tensors and key[1][0].endswith(GRID)]
        others = oracle.points(2 * _POINTS, {key: first.given[key] for key in self.shared})
        points = [first, *itertools.islice(others, _POINTS - 1)]
        self.elements = rng.choices(points, k=rng.choice(_SIZES))

    def given(self) -> dict[Key, Array]:
        arrays = {}
        for key in self.elements[0].given:
            field = self.fields[key[1]]
            dtype = np.dtype(bool if field.scalar.spelling == "bool" else field.scalar.code)
            whole = np.array([x.given[key] for x in self.elements], dtype).reshape(-1, *field.shape)
            arrays[key] = whole[0] if key in self.shared else whole
        return arrays

    def judge(self, who: str, found: Mapping[Key, Array]) -> None:
        expected: Arrays = {}
        for key in filter(self.elements[0].expected.__contains__, found):
            rows = [x.expected[key] for x in self.elements]
            is_summed = key[0] == "gradient" and ("input", key[1]) in self.shared
            expected[key] = (
                list(map(_total, zip(*rows, strict=True))) if is_summed else [x for row in rows for x in row]
            )
        compare(who, {key: np.ravel(array).tolist() for key, array in found.items()}, expected)


def _total(terms: tuple[float, ...]) -> float:
    return near(sum(terms), sum(error_of(x) + len(terms) * EPSILON * abs(x) for x in terms))

"""Results that go into the caller's own arrays: `_result=array`, and `inplace(array)` for an `inout` argument."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slangdiff.abi.signature import RESULT, FieldPath
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import BOOL, Scalar
from slangdiff.markers import InPlace
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.memory import Array, DType, Shape, is_array
from slangdiff.runtime.values import STORED, check_distinct_cells, describe, split, title

KEYWORD = "_result"


def taken(binder: Binder, args: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of a call by name, and by the name of each result that has one, where it goes."""
    targets = {}
    if KEYWORD in named and KEYWORD not in binder.names:
        targets = {} if named[KEYWORD] is None else {RESULT: named[KEYWORD]}
        named = {name: value for name, value in named.items() if name != KEYWORD}
        if targets and not any(result.name == RESULT for result in binder.results):
            raise ArgumentError(f"`{binder.name}` returns nothing, so it takes no `{KEYWORD}`")
    values = binder.by_name(args, named)
    for name, value in values.items():
        if isinstance(value, InPlace):
            if not any(result.name == name for result in binder.results):
                raise ArgumentError(f"`{name}` is not an `inout` parameter, so it cannot be marked `inplace`")
            values[name] = targets[name] = value.value
    return values, targets


def by_field(binder: Binder, targets: Mapping[str, Any]) -> dict[FieldPath, Any]:
    parts = [split(targets[x.name], x.type, (x.name,), "output") for x in binder.results if x.name in targets]
    return {path: array for each in parts for path, _, array in each}


def check_array(array: Array, path: FieldPath, shape: Shape, scalar: Scalar) -> None:
    if not is_array(array) or (isinstance(array, np.ndarray) and not array.flags.writeable):
        got = "a read-only one" if is_array(array) else describe(array)
        raise ArgumentError(f"{title(path, 'output')} wants a writable array, but got {got}")
    check_fit(array.shape, array.dtype, path, shape, scalar)
    check_distinct_cells(array, title(path, "output"))


def check_fit(got: Shape, dtype: DType, path: FieldPath, shape: Shape, scalar: Scalar) -> None:
    """Floats may be rounded, but no other number may change."""
    if got != shape:
        raise ArgumentError(f"{title(path, 'output')} wants the shape of the result, {shape}, but got {got}")
    if not (dtype.kind == "f" if scalar.is_float else np.can_cast(bool if scalar is BOOL else STORED[scalar], dtype)):
        raise ArgumentError(f"{title(path, 'output')} wants a dtype that can hold `{scalar}`, but got {dtype}")

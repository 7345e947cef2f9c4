"""Between Python values and arrays, one for each field of a type. What is wrong with a value is found here."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from slangdiff.abi.signature import RESULT, ArrayType, BufferType, DataType, Field, FieldPath, StructType, fields
from slangdiff.diagnostics import near_miss
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import BOOL, I32, Scalar
from slangdiff.runtime.memory import (
    HOST,
    Array,
    Description,
    DType,
    Memory,
    Shape,
    adopter,
    is_array,
    is_opaque,
    on_host,
    overlaps_itself,
    viewed,
)
from slangdiff.runtime.structs import elements, members, nest

STORED: dict[Scalar, DType] = {scalar: np.dtype(scalar.code) for scalar in Scalar}  # as kernels hold them
HALF: DType = np.dtype(np.float16)


def title(path: FieldPath, role: str = "input") -> str:
    """How a message names a value: "`ray.origin`", "the cotangent of the result"."""
    name = "the result" if path == (RESULT,) else "`" + ".".join(path).replace(f"{RESULT}.", "result.", 1) + "`"
    name = re.sub(r"\.(\d+)", r"[\1]", name)
    target = name.replace("the result", "`result`").replace("`result", "`_result") if path[0] == RESULT else name
    return {"input": name, "out": f"`out` for {name}", "output": target}.get(role, f"the {role} of {name}")


def listing(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def unknown_name(name: object, known: Collection[str], problem: str, plural: str) -> ArgumentError:
    return ArgumentError(f"{problem} `{name}`: {near_miss(str(name), known) or f'its {plural} are {listing(known)}'}")


def shape_text(shape: Shape) -> str:
    """The shapes that end with `shape`: "(..., 8, 4)"."""
    return f"({', '.join(['...', *map(str, shape)])})"


def describe(value: object) -> str:
    if is_array(value):
        array: Array = viewed(value)
        return f"an array of {array.dtype} with shape {array.shape}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def innermost(type: DataType) -> DataType:
    while isinstance(type, ArrayType):
        type = type.element
    return type


def split(
    value: Any,
    type: DataType,
    path: FieldPath,
    role: str = "input",
    partial: bool = False,
    is_unread: Callable[[FieldPath], bool] = lambda _: False,
    axes: Shape = (),
) -> list[tuple[FieldPath, DataType, Any]]:
    """The value and the type of each field. If `partial`, what is left out or None is skipped.

    A member that is left out is zero if it `is_unread`. `axes` are those of the arrays that `type` lies within.
    """
    struct = innermost(type)
    if isinstance(struct, BufferType) or (partial and value is None):
        return []
    if not isinstance(struct, StructType):
        return [(path, type, value)]
    types = dict(struct.members)
    given = members(value, types)
    if given is None:
        raise ArgumentError(
            f"{title(path, role)} has type {type}, so it wants a dict or a structured array "
            f"with the members {listing(types)}, or an object with those attributes, but got {describe(value)}"
        )
    for name in given:
        if name not in types and not (isinstance(type, ArrayType) and str(name).isdigit()):  # an element's buffers
            raise unknown_name(name, types, f"{title(path, role)} has type {type}, which has no member", "members")
    axes += _array_axes(type)
    if struct.ids and role == "input":
        given = _completed(given, struct, path, axes)
    parts = []
    for name, member in types.items():
        if name in given:
            parts += split(given[name], member, (*path, name), role, partial, is_unread, axes)
        elif not partial:
            absent = fields(member, (*path, name))
            if not all(is_unread(part.path) for part in absent):
                raise ArgumentError(
                    f"{title(path, role)} has type {type}, but its member `{name}` ({member}) is missing"
                )
            parts += [(part.path, member, np.zeros(axes + part.shape, STORED[part.scalar])) for part in absent]
    return parts


def unflattened(value: Any, type: DataType) -> Any:
    """A uniform struct that is given as a flat run of all its scalars, by member. Any other value is left as it is."""
    struct = innermost(type)
    if not isinstance(struct, StructType) or value is None or members(value, dict(struct.members)) is not None:
        return value
    if is_opaque(value):
        is_flat = isinstance(value, Description) and value.shape in ((), (value.size,))
        if not is_flat or value.size != sum(math.prod(part.shape) for part in fields(type)):
            return value
        return nest((part.path, Description(part.shape, STORED[part.scalar])) for part in fields(type))
    run = np.array(value, object)
    offsets = {part: _offsets(part) for part in fields(type)}
    is_flat = run.ndim <= 1 and all(isinstance(number, Real) for number in run.flat)
    if not is_flat or not run.size or run.size != sum(each.size for each in offsets.values()):
        return value
    order = np.sort(np.concatenate([each.ravel() for each in offsets.values()]))

    def member(part: Field) -> Array:
        numbers = run.ravel()[np.searchsorted(order, offsets[part].ravel())].tolist()
        if not part.scalar.is_float and all(float(number).is_integer() for number in numbers):
            return np.array([int(number) for number in numbers], object).reshape(part.shape)
        return np.array(numbers).reshape(part.shape)

    return nest((part.path, member(part)) for part in offsets)


def _offsets(part: Field) -> Array:
    """Where each scalar of a field lies in the whole value."""
    rows = (np.arange(size) * stride for size, stride in zip(part.axes, part.strides, strict=True))
    within = np.arange(len(part.leaves)) * part.scalar.size
    offsets: Array = part.offset + sum(np.ix_(*rows, within), np.zeros((), int))
    return offsets


def _array_axes(type: DataType) -> Shape:
    return (type.length, *_array_axes(type.element)) if isinstance(type, ArrayType) else ()


def _completed(given: Mapping[str, Any], struct: StructType, path: FieldPath, axes: Shape) -> Mapping[str, Any]:
    """An interface value with its tag and every variant. One variant alone implies the tag."""
    (tag, _), *variants = struct.members
    ids = {name: id for (name, _), id in zip(variants, struct.ids, strict=True)}
    present = {name: id for name, id in ids.items() if name in given}
    if tag not in given and len(present) != 1:
        raise ArgumentError(
            f"{title(path)} has type {struct}, so it wants one of {listing(ids)}, or several and `{tag}` to choose"
        )
    chosen = given[tag] if tag in given else np.full(axes, next(iter(present.values())))
    if not is_opaque(chosen):
        tags = as_array(chosen, I32, (*path, tag), I32)
        for wrong in tags[~np.isin(tags, list(present.values()))][:1]:
            choices = ", ".join(f"{id} for `{name}`" for name, id in ids.items())
            raise ArgumentError(
                f"{title((*path, tag))} wants the id of a member that is given ({choices}), but got {wrong}"
            )
    absent = (part for name, type in variants if name not in given for part in fields(type, (name,)))
    zeros = nest((part.path, np.zeros(axes + part.shape, STORED[part.scalar])) for part in absent)
    return {**zeros, **given, tag: chosen}


def tag_ids(type: DataType, path: FieldPath) -> dict[FieldPath, tuple[int, ...]]:
    """The tag of each interface value within `type`, and the ids that it may hold."""
    struct = innermost(type)
    if not isinstance(struct, StructType):
        return {}
    found = {(*path, struct.members[0][0]): struct.ids} if struct.ids else {}
    for name, member in struct.members:
        found |= tag_ids(member, (*path, name))
    return found


def as_array(value: Any, scalar: Scalar, path: FieldPath, type: DataType, role: str = "input") -> Array:
    """`value` as an array whose numbers `scalar` can hold, rounding aside. Its dtype is not yet changed."""
    try:
        array = viewed(value) if is_opaque(value) else np.asarray(value)
        if array.dtype.kind == "O" and scalar.is_float and all(isinstance(x, Real) for x in array.flat):
            array = array.astype(float)  # NumPy has no dtype for an integer such as 10**30
    except (ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise ArgumentError(f"{title(path, role)} has type {type}, but its value is not an array: {error}") from None
    if (
        array.dtype.kind == "V"
        and isinstance(array, np.ndarray)
        and not array.dtype.names
        and np.can_cast(array.dtype, np.float32)
    ):
        array = array.astype(np.float32)  # such as `bfloat16`
    if array.dtype == STORED[scalar] and scalar is not BOOL:
        return array
    if not scalar.is_float and array.dtype.kind in ("fO" if isinstance(value, list | tuple) else "O"):
        exact = np.array(value, object)  # NumPy makes floats of [2**63, 7]
        if exact.size and all(isinstance(number, Integral) for number in exact.flat):
            _check_range(exact, scalar, path, type, role)
            return exact.astype(STORED[scalar])
    if array.dtype.kind not in ("biuf" if scalar.is_float or not array.size else "biu"):
        wanted = "real numbers" if scalar.is_float else "integers" if scalar.is_integer else "booleans"
        got = describe(value if array.dtype.kind not in "fc" or not array.shape else array)
        raise ArgumentError(f"{title(path, role)} has type {type}, so it wants {wanted}, but got {got}")
    has_numbers = array.size and not isinstance(array, Description)
    if not scalar.is_float and has_numbers and not np.can_cast(array.dtype, bool if scalar is BOOL else STORED[scalar]):
        _check_range(on_host(array), scalar, path, type, role)
    return array


def rounded(array: Array, part: Field) -> Array:
    """Kernels take halves as floats, and count on them to be rounded."""
    if not part.is_half or array.dtype == HALF or isinstance(array, Description):
        return array
    memory = kind([array]) if (kind := adopter(array)) else HOST
    with np.errstate(over="ignore"):
        return memory.copy(array, array.shape, HALF)


def shown(part: Field) -> DType:
    """The type in which the host is given a result."""
    return HALF if part.is_half else np.dtype(bool) if part.scalar is BOOL else STORED[part.scalar]


def _check_range(array: Array, scalar: Scalar, path: FieldPath, type: DataType, role: str) -> None:
    low, high = (0, 1) if scalar is BOOL else (scalar.lowest, scalar.highest)
    for extreme in (int(array.min()), int(array.max())) if array.shape else (int(array),):
        if not low <= extreme <= high:
            raise ArgumentError(
                f"{title(path, role)} has type {type}, so it wants values from {low} to {high}, but got {extreme}"
            )


def check_distinct_cells(array: Array, name: str) -> None:
    """For an array that is written, of which the last cell would otherwise overwrite the rest."""
    if overlaps_itself(array):
        raise ArgumentError(
            f"{name} is written, so its cells cannot share memory, as those of an expanded array do: "
            "pass a contiguous copy"
        )


def check_out(array: Any, shape: tuple[int, ...], path: FieldPath) -> None:
    is_host = isinstance(array, np.ndarray)
    if not is_array(array) or array.dtype.kind != "f" or array.shape != shape:
        raise ArgumentError(
            f"{title(path, 'out')} wants an array of floats with the shape {shape}, but got {describe(array)}"
        )
    if is_host and not array.flags.writeable:
        raise ArgumentError(f"{title(path, 'out')} wants a writable array, but got a read-only one")
    check_distinct_cells(array, title(path, "out"))


def check_apart(written: Iterable[tuple[str, Array]], memory: Memory) -> None:
    """`written` has arrays, each with its `title`."""
    for (name, array), (other_name, other) in itertools.combinations(written, 2):
        if memory.overlap(array, other):
            raise both_written(name, other_name)


def both_written(name: str, other: str) -> ArgumentError:
    return ArgumentError(f"{name} and {other} are both written, so they cannot share memory: pass separate arrays")


def default_arrays(
    type: DataType, path: FieldPath, numbers: Sequence[Sequence[float]]
) -> list[tuple[FieldPath, Array]]:
    def array(part: Field) -> Array:
        by_leaf = np.array([numbers[k] for k in part.leaves], STORED[part.scalar])
        return np.ascontiguousarray(by_leaf.T).reshape(part.shape)

    return [(part.path, array(part)) for part in fields(type, path)]


def look_up(values: Mapping[str, Any], path: FieldPath) -> Any:
    """The value at `path`, or None if none was given."""
    value = values.get(path[0])
    for depth, name in enumerate(path[1:], 1):
        if value is None:
            break
        inner = elements(value) if name.isdigit() else members(value, (name,))
        if inner is None:
            wanted = "an array of buffers, so it wants a list" if name.isdigit() else "a struct, so it wants a dict"
            raise ArgumentError(f"{title(path[:depth])} is {wanted}, but got {describe(value)}")
        value = inner.get(name)
    return value

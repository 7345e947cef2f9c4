"""What the host gives a program to read: the numbers in its uniforms and in its buffers of structs."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from fuzz.programs import BUFFER_LENGTH
from slangdiff.abi.signature import BufferType, Export, Field, Global, fields
from slangdiff.ir.interpreter import SlotContents
from slangdiff.ir.nodes import Slot
from slangdiff.ir.types import BOOL, F32, Scalar
from slangdiff.runtime.buffers import c_dtype
from slangdiff.runtime.structs import nest


def random_input(rng: Random, scalar: Scalar) -> Any:
    if scalar.is_float:
        return F32.convert(rng.uniform(-1.5, 1.5))
    return scalar.convert(rng.randint(0, 1) if scalar is BOOL else rng.randint(-2, 5))


def is_written(variable: Global) -> bool:
    return isinstance(variable.type, BufferType) and variable.type.writable


def _columns(variable: Global) -> Iterator[tuple[Field, Any]]:
    """Each field and its numbers, which its path decides."""
    type, length = variable.type, ()
    if isinstance(type, BufferType):
        type, length = type.element, (BUFFER_LENGTH,)
    for part in fields(type, variable.path):
        rng, shape = Random(str(part.path)), (*length, *part.shape)
        numbers = [random_input(rng, part.scalar) for _ in range(math.prod(shape))]
        yield part, np.array(numbers, bool if part.scalar is BOOL else part.scalar.code).reshape(shape)


def in_slots(export: Export) -> Iterator[tuple[Slot, SlotContents]]:
    """For the oracle, which knows nothing of bytes."""
    for variable in export.globals:
        for part, array in () if is_written(variable) else _columns(variable):
            shape = array.shape[: array.ndim - len(part.components)]
            for leaf, cells in zip(part.leaves, array.reshape(-1, len(part.leaves)).T, strict=True):
                yield variable.slots[leaf], SlotContents.dense(cells.tolist(), shape)


def as_arguments(export: Export, rng: Random) -> dict[str, Any]:
    """For a call. A buffer is a dict of arrays, or one structured array."""
    given = nest((part.path, array) for variable in export.globals for part, array in _columns(variable))
    for variable in export.globals:
        if isinstance(variable.type, BufferType) and rng.random() < 0.7:
            given[variable.path[0]] = rows = np.zeros(BUFFER_LENGTH, c_dtype(variable.type.element))
            for part, array in _columns(variable):
                functools.reduce(np.ndarray.__getitem__, part.path[1:], rows)[...] = array
    return given

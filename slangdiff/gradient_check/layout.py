"""Where the numbers of a check lie in the interpreter's arguments and memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slangdiff.abi.signature import BufferType, Export, Field, FieldPath, Port, fields
from slangdiff.gradient_check.inputs import Inputs
from slangdiff.gradient_check.subject import Point
from slangdiff.ir import effects
from slangdiff.ir.interpreter import SlotContents
from slangdiff.ir.nodes import Slot, Value
from slangdiff.ir.types import BOOL
from slangdiff.runtime.memory import Array
from slangdiff.runtime.values import STORED


class VectorMap:
    """Where the differentiable fields of a function lie in a `Subject`'s vectors."""

    def __init__(self, export: Export, wrt: frozenset[FieldPath], inputs: Inputs) -> None:
        self._export = export
        ports = [port for port in export.ports if port.differentiable]
        checked = [port for port in ports if port.is_input and port.field.path in wrt]
        scalars = [port for port in ports if port.results]
        slots = [port for port in ports if port.is_output and not port.results]
        moving = [port for port in ports if port in checked or port in slots]
        self.inputs = [k for port in moving for k in port.params]
        self.outputs = [k for port in scalars for k in port.results]
        self.written = [k for port in slots for k in port.params]
        self.sources = {port.field.path: places for port, places in _places(moving) if port in checked}
        self.targets = {port.field.path: places for port, places in _places(scalars + slots)}

        self.moving: list[Slot] = []
        start = sum(math.prod(port.field.shape) for port in moving)
        for tensor in export.tensors:
            for part in (part for part in fields(tensor.type.element, tensor.path) if part.path in wrt):
                self.moving += [tensor.values.slots[leaf] for leaf in part.leaves]
                self.sources[part.path] = _grid(start, part, inputs.arrays[part.path].shape)
                start += inputs.arrays[part.path].size
        writes = effects.of_function(export.function).writes
        idle = {x for tensor in export.tensors for x in tensor.values.slots if x not in writes} - set(self.moving)
        diffs = {x: y for t in export.tensors if t.diff for x, y in zip(t.values.slots, t.diff.slots, strict=True)}
        tracked = {slot: diffs[slot] for slot in self.moving} | dict(export.tracked)
        self.tracked = [(values, diff) for values, diff in tracked.items() if values not in idle]

        self.stored: list[Slot] = []  # tensors that the function writes, which are among its outputs
        start = sum(math.prod(port.field.shape) for port in scalars + slots)
        for tensor in export.tensors:
            if tensor.path in inputs.arrays and all(x in writes and x in tracked for x in tensor.values.slots):
                (part,), array = fields(tensor.type.element, tensor.path), inputs.arrays[tensor.path]
                self.stored += tensor.values.slots
                self.targets[tensor.path] = _grid(start, part, array.shape)
                start += array.size

    def memory(self, inputs: Inputs) -> dict[Slot, SlotContents]:
        memory = {}
        values = {x.path: x for x in self._export.tensors}
        diffs = {x.diff.path: x for x in self._export.tensors if x.diff}
        for variable in self._export.globals:
            type = variable.type
            for part in fields(type.element if isinstance(type, BufferType) else type, variable.path):
                if tensor := values.get(variable.path) or diffs.get(variable.path):
                    whole = inputs.arrays[tensor.path + part.path[len(variable.path) :]].reshape((-1, *part.shape))
                    array = np.zeros_like(whole) if variable.path in diffs else whole
                elif isinstance(type, BufferType):
                    array = inputs.buffers[variable.path].column(type.element, part)
                else:
                    array = inputs.arrays[part.path]
                for leaf, cells in zip(part.leaves, _leaves(array, part), strict=True):
                    memory[variable.slots[leaf]] = SlotContents.dense(cells.ravel().tolist(), cells.shape)
        return memory

    def point(self, inputs: Inputs, row: int, memory: dict[Slot, SlotContents]) -> Point:
        args = []
        for port in self._export.ports:
            part = port.field
            array = inputs.arrays[part.path][row] if port.is_input else np.zeros(part.shape, STORED[part.scalar])
            for k, values in zip(port.params, _leaves(array, part), strict=False):
                args.append(_argument(self._export.function.params[k], values))
        return Point(args, memory)


def _argument(param: Value, values: Array) -> Any:
    cells = values.ravel().tolist()
    return SlotContents.dense(cells, param.shape) if isinstance(param, Slot) else cells[0]


def _leaves(array: Array, part: Field) -> Iterator[Array]:
    array = np.asarray(array, bool if part.scalar is BOOL else None)
    return (array[(..., *index)] for index in np.ndindex(part.components))


def _places(ports: list[Port]) -> Iterator[tuple[Port, NDArray[np.intp]]]:
    """For each field, an array of its shape that holds places in a vector, which runs leaf by leaf."""
    start = 0
    for port in ports:
        yield port, _grid(start, port.field, port.field.shape)
        start += math.prod(port.field.shape)


def _grid(start: int, part: Field, shape: tuple[int, ...]) -> NDArray[np.intp]:
    return np.arange(start, start + math.prod(shape)).reshape(len(part.leaves), -1).T.reshape(shape)

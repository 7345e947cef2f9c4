"""An IR function seen as a map between two vectors, with its derivatives, on the unoptimised interpreter."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slangdiff.errors import CompileError, UnsupportedError
from slangdiff.gradient_check.tracing import Globals, copied
from slangdiff.ir import effects
from slangdiff.ir.builder import forwarding
from slangdiff.ir.interpreter import Interpreter, SlotContents
from slangdiff.ir.nodes import Derivative, Function, Slot, Value, declare
from slangdiff.ir.types import F64, Scalar
from slangdiff.levels import Mode
from slangdiff.pipeline import Pipeline

Vector: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Point:
    """A value for each parameter of a function, and the globals' memory. Running the function changes neither."""

    args: Sequence[Any]
    memory: Globals


def size(value: Value) -> int:
    return value.size if isinstance(value, Slot) else 1


def flatten(values: Iterable[Any]) -> list[Any]:
    return [x for value in values for x in (value.cells if isinstance(value, SlotContents) else [value])]


class Subject:
    """It maps the parameters `inputs` to the results `outputs`, then the slots `written`, which are among `inputs`.

    The input vector goes on with the buffers in `moving`, and the output vector with those in `stored`. Both are among
    the `tracked`, which carry derivatives.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        function: Function,
        inputs: Sequence[int],
        outputs: Sequence[int],
        written: Sequence[int],
        tracked: Sequence[tuple[Slot, Slot]] = (),
        moving: Sequence[Slot] = (),
        stored: Sequence[Slot] = (),
    ) -> None:
        self.pipeline = pipeline
        self.inputs, self.outputs, self.written = tuple(inputs), tuple(outputs), tuple(written)
        self.tracked, self.moving, self.stored = dict(tracked), tuple(moving), tuple(stored)
        self.function = pipeline.prepare(forwarding(function))
        self.derivatives: dict[Mode, Function] = {}
        self.refusals: dict[Mode, CompileError] = {}

    def differentiate(self, modes: Iterable[Mode]) -> None:
        """A custom derivative may serve one mode only, so only a refusal of every mode is an error."""
        for mode in modes:
            try:
                declared = declare(
                    Derivative(self.function, mode, self.inputs, self.outputs, tuple(self.tracked.items()))
                )
                self.derivatives[mode] = self.pipeline.prepare(declared)
            except CompileError as refusal:
                self.refusals[mode] = refusal
        if not self.derivatives:
            raise max(self.refusals.values(), key=lambda refusal: isinstance(refusal, UnsupportedError))

    def vector(self, point: Point) -> Vector:
        return np.array(
            flatten([*(point.args[k] for k in self.inputs), *map(point.memory.get, self.moving)]), np.float64
        )

    def memory(self, point: Point) -> Globals:
        """The globals, for an interpreter that is to run the function or a derivative once."""
        functions = (self.function, *self.derivatives.values())
        changed = frozenset[Slot]().union(*(effects.of_function(function).writes for function in functions))
        return {slot: copied(cells) if slot in changed else cells for slot, cells in point.memory.items()}

    def primal(self, interpreter: Interpreter, point: Point, x: Vector) -> list[Any]:
        args = self._args(interpreter, point, x)
        results = interpreter.call(self.function, args)
        stored = [interpreter.memory[slot] for slot in self.stored]
        return flatten([*(results[k] for k in self.outputs), *(args[k] for k in self.written), *stored])

    def jvp(self, interpreter: Interpreter, point: Point, x: Vector, tangent: Vector) -> list[Any]:
        numbers = iter(tangent.tolist())
        tangents = self._unflatten(interpreter, self.inputs, numbers)
        _fill(interpreter, [self.tracked[slot] for slot in self.moving], numbers)
        results = interpreter.call(self.derivatives["fwd"], [*self._args(interpreter, point, x), *tangents.values()])
        stored = [interpreter.memory[self.tracked[slot]] for slot in self.stored]
        return flatten([*results[len(self.function.results) :], *(tangents[k] for k in self.written), *stored])

    def vjp(self, interpreter: Interpreter, point: Point, x: Vector, cotangent: Vector) -> list[Any]:
        numbers = iter(cotangent.tolist())
        seeds = [interpreter.widened(self.function.results[k].type).convert(next(numbers)) for k in self.outputs]
        slots = [k for k in self.inputs if isinstance(self.function.params[k], Slot)]
        shadows = self._unflatten(interpreter, slots, itertools.repeat(0.0))
        shadows |= self._unflatten(interpreter, self.written, numbers)
        _fill(interpreter, [self.tracked[slot] for slot in self.stored], numbers)
        args = [*self._args(interpreter, point, x), *shadows.values(), *seeds]
        scalars = iter(interpreter.call(self.derivatives["bwd"], args))
        gradients = [shadows[k] if k in shadows else next(scalars) for k in self.inputs]
        return flatten([*gradients, *(interpreter.memory[self.tracked[slot]] for slot in self.moving)])

    def _args(self, interpreter: Interpreter, point: Point, x: Vector) -> list[Any]:
        numbers = iter(x.tolist())
        moved = self._unflatten(interpreter, self.inputs, numbers)
        _fill(interpreter, self.moving, numbers)
        return [moved[k] if k in moved else copied(value) for k, value in enumerate(point.args)]

    def _unflatten(
        self, interpreter: Interpreter, positions: Iterable[int], numbers: Iterator[float]
    ) -> dict[int, Any]:
        values = {}
        for k in positions:
            param = self.function.params[k]
            cells = _take(numbers, size(param), interpreter.widened(param.type))
            values[k] = SlotContents.dense(cells, param.shape) if isinstance(param, Slot) else cells[0]
        return values


def _take(numbers: Iterator[float], count: int, type: Scalar) -> list[Any]:
    taken = itertools.islice(numbers, count)
    return list(taken if type is F64 else map(type.convert, taken))


def _fill(interpreter: Interpreter, buffers: Iterable[Slot], numbers: Iterator[float]) -> None:
    for slot in buffers:
        old = interpreter.memory[slot]
        cells = _take(numbers, len(old.cells), interpreter.widened(slot.type))
        interpreter.memory[slot] = SlotContents.dense(cells, old.shape)

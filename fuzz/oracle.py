"""What a program must compute at a point: its unoptimised IR, run in float64 with error bounds."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any

from fuzz import uniforms
from fuzz.bounds import MARGIN, Bounded, error_of, near
from fuzz.programs import BUFFER_LENGTH, Program
from slangdiff.abi.kernels import Key, Request, Role, Task
from slangdiff.abi.signature import Export, FieldPath, Port
from slangdiff.compilation import Compilation
from slangdiff.front.sema.program import Reading, check_text
from slangdiff.ir.interpreter import Interpreter, SlotContents, TooLong
from slangdiff.ir.types import F32
from slangdiff.ir.verifier import verify
from slangdiff.kernel.builder import build_kernel
from slangdiff.kernel.globals import BindGlobals
from slangdiff.kernel.lanes import mask_control_flow
from slangdiff.kernel.legalise import legalise
from slangdiff.kernel.tasks import ElementWork, plan_task
from slangdiff.pipeline import Pipeline

Arrays = dict[Key, list[Any]]  # each flat, row by row

STEP = 2.0**-22  # the error given to each input, and so the longest step that is sure to cross no kink
_LOOSEST = 1e-2  # a point with a wider bound than this, relative to max(1, value), is too ill-conditioned to count
_UNDERFLOW = 1e-30


class Fault(Exception):
    """The compiler is wrong. Shrinking keeps to faults of the same `kind`."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Inconclusive(Exception):
    """No point was found that is clear of kinks, finite and well-conditioned."""


class Unavailable(Exception):
    """This machine lacks what a mode needs."""


def export_of(source: str, name: str, language: str = "slang") -> Export:
    with warnings.catch_warnings(action="ignore"):
        compilation = Compilation(check_text(source, reading=Reading(language)), optimize=False, warn=lambda _: None)
        export = compilation.export(compilation.find(name))
    verify(export.function)
    return export


class Compiled:
    """A function and its derivatives as IR, verified at each stage."""

    def __init__(self, export: Export, optimize: bool) -> None:
        self.export = export
        self.pipeline = Pipeline(optimize)
        self._tasks: dict[Request, ElementWork] = {}

    def task(self, request: Request) -> ElementWork:
        if request not in self._tasks:
            task = plan_task(self.export, request)
            function = verify(self.pipeline.prepare(task.function))
            if self.pipeline.optimize:
                function = verify(self.pipeline.finish(task.function))
            self._tasks[request] = replace(task, function=function)
        return self._tasks[request]

    def verify_kernel(self, request: Request) -> None:
        """The kernel's IR, on its way to the emitter."""
        kernel = build_kernel(self.pipeline, self.export, request)
        function = verify(BindGlobals({}).function(verify(legalise(verify(kernel.function), kernel))))
        if kernel.schedule == "lanes":
            verify(mask_control_flow(function, kernel.placements))

    def run(self, request: Request, given: Arrays, interpreter: Interpreter) -> Arrays:
        task = self.task(request)
        buffers = [slot for x in self.export.globals if uniforms.is_written(x) for slot in x.slots]
        interpreter.memory.update(uniforms.in_slots(self.export))
        for slot in buffers:
            interpreter.memory[slot] = SlotContents.dense(
                [slot.type.convert(k) for k in range(BUFFER_LENGTH)], (BUFFER_LENGTH,)
            )
        args: list[Any] = []
        kept: list[tuple[Key, list[SlotContents]]] = []
        for feed in task.feeds:
            field, leaves = feed.port.field, len(feed.port.field.leaves)
            if feed.source in ("zero", "one"):
                flat = [field.scalar.convert(feed.source == "one")] * math.prod(field.shape)
            else:
                flat = given[feed.source, field.path]
            args += [SlotContents.dense(flat[k::leaves], field.axes) if field.axes else flat[k] for k in range(leaves)]
            kept += [((feed.kept, field.path), args[-leaves:])] if feed.kept else []
        results = iter(interpreter.call(task.function, args))
        found = {key: [x for row in zip(*(x.cells for x in slots), strict=True) for x in row] for key, slots in kept}
        if interpreter.traps:
            raise Fault("a trap", interpreter.traps[0].message)
        for slot in buffers if request.task in ("primal", "fwd") else ():
            found["buffer", (slot.name,)] = list(interpreter.memory[slot].cells)
        for port, role in task.yields:
            values = [next(results) for _ in port.field.leaves]
            found |= {(role, port.field.path): values} if role else {}
        return found


@dataclass(frozen=True)
class Point:
    given: Arrays  # inputs, tangents and cotangents
    expected: Arrays  # outputs, their tangents and gradients, with error bounds


class Oracle:
    """The seed of the program also chooses which inputs have tangents, and which outputs cotangents."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.rng = Random(program.seed)
        self.export = export_of(program.source, program.entry.name)
        self.compiled = Compiled(self.export, optimize=False)
        ports = [port for port in self.export.ports if port.differentiable]
        self.inputs = [port for port in ports if port.is_input]
        self.moved = self.some(self.inputs, 0.3)
        self.seeded = self.some([port for port in ports if port.is_output], 0.3)
        self.wanted = self.some(self.inputs, 0.5)

    def some(self, ports: list[Port], probability: float) -> list[Port]:
        """Either all the ports, or those of some of their parameters."""
        names = list(dict.fromkeys(port.parameter.name for port in ports))
        if self.rng.random() < probability:
            names = self.rng.sample(names, self.rng.randint(max(1, len(names) - 3), len(names)))
        return [port for port in ports if port.parameter.name in names]

    @cached_property
    def requests(self) -> dict[Task, Request]:
        return {
            "primal": Request("primal"),
            "fwd": Request("fwd", tangents=paths(self.moved)),
            "bwd": Request("bwd", cotangents=paths(self.seeded), wrt=paths(self.inputs)),
        }

    def sample(self) -> Arrays:
        inputs = [port for port in self.export.ports if port.is_input]
        roles: list[tuple[Role, list[Port]]] = [("input", inputs), ("tangent", self.moved), ("cotangent", self.seeded)]
        return {
            (role, port.field.path): [self.number(role, port) for _ in range(math.prod(port.field.shape))]
            for role, ports in roles
            for port in ports
        }

    def number(self, role: Role, port: Port) -> Any:
        rng, scalar = self.rng, port.field.scalar
        if role == "input":
            return uniforms.random_input(rng, scalar)
        return 0.0 if rng.random() < 0.05 else F32.convert(rng.uniform(-1, 1))

    def point(self, given: Arrays, tasks: Iterable[Task] = ("fwd", "bwd")) -> Point | None:
        """None where nothing can be concluded."""
        around, primal = blurred(given), Bounded()
        try:
            expected = self.compiled.run(self.requests["primal"], around, primal)
            if primal.fragile or not is_tight(expected):
                return None
            for task in tasks:
                found = self.compiled.run(self.requests[task], around, Bounded())
                compare(f"-O0 {task}", found, expected)
                expected = found | expected
        except TooLong:
            return None
        for key, values in expected.items():
            if not all(map(math.isfinite, values)):
                raise Fault(f"-O0 {key[0]} is not finite", f"{_name(key)} is {values}, at {show(given)}")
        return Point(given, expected) if is_tight(expected) else None

    def points(self, tries: int, common: Arrays | None = None) -> Iterator[Point]:
        for _ in range(tries):
            if point := self.point(self.sample() | (common or {})):
                yield point


def paths(ports: Iterable[Port]) -> frozenset[FieldPath]:
    return frozenset(port.field.path for port in ports)


def blurred(given: Arrays) -> Arrays:
    return {key: [near(x, STEP) if isinstance(x, float) and x else x for x in xs] for key, xs in given.items()}


def is_tight(arrays: Arrays) -> bool:
    numbers = (x for values in arrays.values() for x in values)
    return all(math.isfinite(x) and MARGIN * error_of(x) <= _LOOSEST * max(1, abs(x)) for x in numbers)


def _name(key: Key) -> str:
    return f"{key[0]} {'.'.join(key[1])}"


def show(arrays: Arrays) -> str:
    return ", ".join(f"{_name(key)} = {values}" for key, values in arrays.items())


def agrees(found: float, expected: float) -> bool:
    return abs(found - expected) <= MARGIN * error_of(expected) + _UNDERFLOW


def compare(who: str, found: Mapping[Key, Iterable[Any]], expected: Arrays) -> None:
    for key in filter(expected.__contains__, found):
        for k, (x, y) in enumerate(zip(found[key], expected[key], strict=True)):
            if not agrees(x, y):
                raise Fault(f"{who}: wrong {key[0]}", f"{_name(key)}[{k}] is {x}, not {y} ± {MARGIN * error_of(y):.1e}")

"""The primal results against Slang's own compiler, on the CPU device of `slangpy`.

This is the one check on the front end and on `lower`, which the oracle shares with all else.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzz.oracle import Arrays, Fault, Oracle, Point, Unavailable, compare, show
from fuzz.programs import Program

_POINTS = 3
# Slang would check derivatives that are not asked for here, and it refuses loops with no bound.
_DERIVATIVE_ATTRIBUTES = re.compile(r"\[(Differentiable|MaxIters|(For|Back)wardDerivative|Prefer)[^\]]*\]")


@dataclass(frozen=True)
class _Case:
    program: Program
    points: list[Point]

    def inputs(self, point: Point) -> list[float]:
        numbers = {path: iter(values) for (role, path), values in point.given.items() if role == "input"}
        return [next(numbers[path]) for _, path, _ in self.program.entry.leaves("out")]

    def caller(self) -> str:
        """A function that reads the arguments from `numbers`, and writes the results after them."""
        entry = self.program.entry
        lines = [f"{x.type.declare(x.name)};" for x in entry.parameters]
        lines += [f"{text} = {type}(numbers[at++]);" for text, _, type in entry.leaves("out")]
        lines += [entry.call()]
        lines += [f"numbers[at++] = double({text});" for text, _, _ in entry.leaves("in")]
        return "\n".join([f"void {entry.name}_caller(inout int at) {{", *lines, "}\n"])


def check(programs: Sequence[Program]) -> int:
    cases = [_Case(x, list(itertools.islice(_points(Oracle(x)), _POINTS))) for x in programs]
    cases = [case for case in cases if case.points]
    if not cases:
        return 0
    rows = [
        [
            x
            for case in cases
            for x in (*case.inputs(case.points[k % len(case.points)]), *(0 for _ in case.program.entry.leaves("in")))
        ]
        for k in range(_POINTS)
    ]
    for k, row in enumerate(_run(cases, np.array(rows, np.float64))):
        numbers = iter(row)
        for case in cases:
            point = case.points[k % len(case.points)]
            found: Arrays = defaultdict(list)
            for _ in case.program.entry.leaves("out"):
                next(numbers)
            for _, path, _ in case.program.entry.leaves("in"):
                found["output", path].append(next(numbers))
            try:
                compare("Slang disagrees", found, point.expected)
            except Fault as fault:
                fault.add_note(f"at {show(point.given)}")
                raise
    return len(cases)


def _points(oracle: Oracle) -> Iterator[Point]:
    return filter(None, (oracle.point(oracle.sample(), tasks=()) for _ in range(2 * _POINTS)))


@functools.cache
def _device() -> tuple[Any, Any]:
    try:
        slangpy = importlib.import_module("slangpy")
    except ImportError:
        raise Unavailable("the reference compiler is not installed: `pip install slangpy`") from None
    slangpy.Logger.get().level = slangpy.LogLevel.error
    return slangpy, slangpy.Device(type=slangpy.DeviceType.cpu)


def _run(cases: list[_Case], rows: Any) -> Any:
    """One thread for each row."""
    slangpy, device = _device()
    source = "RWStructuredBuffer<double> numbers;\n"
    source += "".join(_DERIVATIVE_ATTRIBUTES.sub("", case.program.source) + case.caller() for case in cases)
    source += '[shader("compute")] [numthreads(1, 1, 1)]\nvoid run(uint3 thread : SV_DispatchThreadID) {\n'
    source += f"int at = int(thread.x) * {rows.shape[1]};\n"
    source += "".join(f"{case.program.entry.name}_caller(at);\n" for case in cases) + "}\n"
    try:
        session = device.create_slang_session({"optimization": slangpy.SlangOptimizationLevel.none})
        module = session.load_module_from_source("random", source)
        kernel = device.create_compute_kernel(session.link_program([module], [module.entry_point("run")]))
        buffer = device.create_buffer(data=rows.ravel().view(np.uint8), usage=slangpy.BufferUsage.unordered_access)
        kernel.dispatch(thread_count=[len(rows), 1, 1], vars={"numbers": buffer})
    except (slangpy.SlangCompileError, RuntimeError) as error:
        text = str(error)
        first = re.search(r"error[^:]*: (.*)", text)
        reason = re.sub(r"\d+", "", first[1][:40]) if first else ""
        raise Fault(f"Slang refuses: {reason}", text[text.find("error") :][:1500]) from None
    return buffer.to_numpy().view(np.float64).reshape(rows.shape).tolist()

"""The Python interface on real devices, against the oracle."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any
from unittest import mock

from pyopencl.array import to_device

import slangdiff as sd
from fuzz import uniforms
from fuzz.batches import Array, Batch
from fuzz.interpreted import lowered_limits
from fuzz.oracle import Oracle, Unavailable
from fuzz.programs import GRID, Program, bundled
from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import RESULT, VOID, FieldPath
from slangdiff.backends.opencl.device import OpenCLDevice
from slangdiff.runtime.device import Device
from slangdiff.runtime.memory import on_host
from slangdiff.runtime.selection import select
from slangdiff.runtime.structs import nest


def check_opencl(programs: Sequence[Program]) -> int:
    _check(bundled(programs), "opencl", ("items", "lanes"))
    return len(programs)


def check_on(target: str, programs: Sequence[Program]) -> int:
    _check(bundled(programs), target, ("auto",))
    return len(programs)


def default_device(target: str) -> Device:
    try:
        return select(None, target)
    except sd.Error as error:
        raise Unavailable(str(error)) from None


def _check(program: Program, target: str, schedules: Sequence[Any]) -> None:
    device, oracle = default_device(target), Oracle(program)
    queue = device.queue if isinstance(device, OpenCLDevice) else None
    rng = oracle.rng
    has_tensors = GRID in program.source and rng.random() < 0.7
    source = program.with_tensors() if has_tensors else program.source
    batch = Batch(oracle, sharing=rng.choice([0, 0.3, 0.7]), has_tensors=has_tensors)
    optimize, lanes = rng.random() < 0.9, rng.choice([4, 8, 16, 16])
    with lowered_limits(program.seed), mock.patch.object(OpenCLDevice, "_lanes", lambda _: lanes):
        for schedule in schedules:
            with warnings.catch_warnings(action="ignore"):
                module = sd.loads(source, target, device=queue, schedule=schedule, optimize=optimize)
                caller = _Caller(module[program.entry.name], oracle, batch, f"{target} {schedule}")
                caller.check()
                if queue and rng.random() < 0.3:
                    caller.check_resident(queue)


class _Caller:
    def __init__(self, function: Any, oracle: Oracle, batch: Batch, who: str) -> None:
        self.function = function
        self.oracle = oracle
        self.batch = batch
        self.who = who
        self.given = batch.given()
        export = oracle.export
        self.globals = uniforms.as_arguments(export, oracle.rng)
        self.results = [RESULT] * (export.result.type != VOID) + [
            x.name for x in export.parameters if x.direction != "in"
        ]

    def check(self) -> None:
        args = self.nested("input") | self.globals
        if self.oracle.rng.random() < 0.2:  # builds are dear, and the reverse sweep exercises the most
            self.batch.judge(f"{self.who} primal", self.by_result("output", self.function(**args)))
        if self.oracle.rng.random() < 0.5:
            self.forward(args)
        self.backward(args)

    def check_resident(self, queue: Any) -> None:
        """The gradient again, with some of the arrays on the device."""
        chosen = [key for key, array in self.given.items() if array.ndim and self.oracle.rng.random() < 0.5]
        self.given |= {key: to_device(queue, self.given[key]) for key in chosen}
        rows = {name: x for name, x in self.globals.items() if not isinstance(x, dict) and x.dtype.names}
        self.globals |= {name: to_device(queue, x) for name, x in rows.items()}
        self.who += " resident"
        self.backward(self.nested("input") | self.globals)

    def forward(self, args: dict[str, Any]) -> None:
        values, tangents = self.function.jvp(args, self.nested("tangent"))
        self.batch.judge(
            f"{self.who} fwd", self.by_result("output", values) | self.by_result("output_tangent", tangents)
        )

    def backward(self, args: dict[str, Any]) -> None:
        seeds = self.nested("cotangent")
        cotangent = tuple(map(seeds.get, self.results)) if len(self.results) > 1 else seeds[self.results[0]]
        wrt = list(dict.fromkeys(port.parameter.name for port in self.oracle.wanted))
        gradients = _flat("gradient", (), self.function.vjp(args, cotangent, wrt))
        assert {path for _, path in gradients} == {port.field.path for port in self.oracle.wanted}
        self.batch.judge(f"{self.who} bwd", gradients)

    def nested(self, role: Role) -> dict[str, Any]:
        return nest((path, array) for (each, path), array in self.given.items() if each == role)

    def by_result(self, role: Role, values: Any) -> dict[Key, Array]:
        return _flat(role, (), dict(zip(self.results, values if len(self.results) > 1 else [values], strict=True)))


def _flat(role: Role, path: FieldPath, value: Any) -> dict[Key, Array]:
    if not isinstance(value, Mapping):
        return {(role, path): on_host(value)}
    return {key: x for name, member in value.items() for key, x in _flat(role, (*path, name), member).items()}

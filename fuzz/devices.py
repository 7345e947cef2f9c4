"""The Python interface on real devices, against the oracle."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any
from unittest import mock

import slangdiff as sd
from fuzz.batches import Array, Batch
from fuzz.interpreted import lowered_limits
from fuzz.oracle import Oracle, Unavailable
from fuzz.programs import GRID, Program, bundled
from slangdiff.codegen.abi import Key, Role
from slangdiff.ir.signature import RESULT, VOID, Path
from slangdiff.runtime.opencl import OpenCLDevice


def check_opencl(programs: Sequence[Program]) -> int:
    _require("opencl")
    _check(bundled(programs), "opencl", ("items", "lanes"))
    return len(programs)


def check_glsl(programs: Sequence[Program]) -> int:
    _require("glsl")
    _check(bundled(programs), "glsl", ("auto",))
    return len(programs)


def _require(target: str) -> None:
    try:
        sd.loads("float same(float x) { return x; }", target).same(0.0)
    except sd.Error as error:
        raise Unavailable(str(error)) from None


def _check(program: Program, target: str, schedules: Sequence[Any]) -> None:
    oracle = Oracle(program)
    rng = oracle.rng
    has_tensors = GRID in program.source and rng.random() < 0.7
    source = program.with_tensors() if has_tensors else program.source
    batch = Batch(oracle, sharing=rng.choice([0, 0.3, 0.7]), has_tensors=has_tensors)
    optimize, lanes = rng.random() < 0.9, rng.choice([4, 8, 16, 16])
    with lowered_limits(program.seed), mock.patch.object(OpenCLDevice, "_lanes", lambda _: lanes):
        for schedule in schedules:
            with warnings.catch_warnings(action="ignore"):
                module = sd.loads(source, target, schedule=schedule, optimize=optimize)
                _Caller(module[program.entry.name], oracle, batch, f"{target} {schedule}").check()


class _Caller:
    def __init__(self, function: Any, oracle: Oracle, batch: Batch, who: str) -> None:
        self.function = function
        self.oracle = oracle
        self.batch = batch
        self.who = who
        self.given = batch.given()
        export = oracle.export
        self.results = [RESULT] * (export.result.type != VOID) + [
            x.name for x in export.parameters if x.direction != "in"
        ]

    def check(self) -> None:
        args = self.nested("input")
        if self.oracle.rng.random() < 0.2:  # builds are dear, and the reverse sweep exercises the most
            self.batch.judge(f"{self.who} primal", self.by_result("output", self.function(**args)))
        if self.oracle.rng.random() < 0.5:
            self.forward(args)
        self.backward(args)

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
        root: dict[str, Any] = {}
        for (_, (*outer, last)), array in (item for item in self.given.items() if item[0][0] == role):
            level = root
            for name in outer:
                level = level.setdefault(name, {})
            level[last] = array
        return root

    def by_result(self, role: Role, values: Any) -> dict[Key, Array]:
        return _flat(role, (), dict(zip(self.results, values if len(self.results) > 1 else [values], strict=True)))


def _flat(role: Role, path: Path, value: Any) -> dict[Key, Array]:
    if not isinstance(value, Mapping):
        return {(role, path): value}
    return {key: x for name, member in value.items() for key, x in _flat(role, (*path, name), member).items()}

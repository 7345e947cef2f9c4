"""The output of `slangdiff translate`, built and launched as a user would: from its reflection alone."""

from __future__ import annotations

import contextlib
import io
import json
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import to_device

from fuzz.batches import Array, Batch
from fuzz.devices import default_device
from fuzz.interpreted import lowered_limits
from fuzz.oracle import Fault, Oracle, Unavailable
from fuzz.programs import Program, bundled
from slangdiff import cli
from slangdiff.codegen.abi import Key, Role
from slangdiff.ir.signature import RESULT
from slangdiff.ir.types import Scalar, ceiling
from slangdiff.runtime.opencl import OpenCLDevice

_DTYPES = {scalar.spelling: np.dtype(scalar.code) for scalar in Scalar}

# What the `d` half of a pair holds, by the function's mode and the argument's role.
_DERIVATIVES: dict[tuple[str, str], Role] = {
    ("fwd", "input"): "tangent",
    ("fwd", "output"): "output_tangent",
    ("bwd", "input"): "cotangent",
    ("bwd", "output"): "gradient",
}


def check(programs: Sequence[Program]) -> int:
    device = default_device("opencl")
    if not isinstance(device, OpenCLDevice):
        raise Unavailable("`SLANGDIFF_DEVICE` names no OpenCL device")
    queue, program = device.queue, bundled(programs)
    oracle = Oracle(program)
    batch = Batch(oracle, sharing=0)
    schedule = oracle.rng.choice(["items", "items", "items", "lanes"])
    flags = ["-f", program.entry.name, "--schedule", schedule, *["-O0"] * (oracle.rng.random() < 0.1)]
    if oracle.wanted != oracle.inputs:
        # This also restricts the forward derivative, so only the backward one is asked for.
        flags += ["--mode", "primal,bwd", "--wrt", ",".join(dict.fromkeys(x.parameter.name for x in oracle.wanted))]
    with lowered_limits(program.seed):
        source, reflection = _translate(program.source, flags)
    try:
        with warnings.catch_warnings(action="ignore"):
            built = cl.Program(queue.context, source).build(["-w"])
    except cl.Error as error:
        raise Fault("the standalone output does not build", str(error)) from None
    for function, kernel in zip(reflection["functions"], reflection["kernels"], strict=True):
        found = _launch(queue, cl.Kernel(built, kernel["name"]), kernel, function["mode"], batch)
        assert found.keys() & batch.elements[0].expected.keys(), "the kernel gives nothing that can be judged"
        batch.judge(f"standalone {schedule} {function['mode']}", found)
    return len(programs)


def _translate(source: str, flags: list[str]) -> tuple[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as messages:
        shader, output, reflection = (Path(folder, name) for name in ("random.slang", "random.cl", "random.json"))
        shader.write_text(source)
        if cli.main(["translate", str(shader), "-o", str(output), "--reflect", str(reflection), *flags]):
            raise Fault("translate refuses", messages.getvalue())
        return output.read_text(), json.loads(reflection.read_text())


def _key(argument: dict[str, Any], mode: str) -> Key:
    name, *members = argument["path"].split(".")
    role = argument["role"]
    if name.startswith("d_"):
        name, role = name.removeprefix("d_"), "cotangent"
    elif mode != "primal" and members[:1] in (["p"], ["d"]):
        role = _DERIVATIVES[mode, role] if members.pop(0) == "d" else role
    return role, (RESULT if name == "result" else name, *members)


def _launch(queue: Any, built: Any, kernel: dict[str, Any], mode: str, batch: Batch) -> dict[Key, Array]:
    count, given = len(batch.elements), batch.given()
    values: list[Any] = []
    outputs: dict[Key, Any] = {}
    for argument in kernel["arguments"]:
        if argument["role"] == "count":
            values.append(np.int32(count))
            continue
        key, is_output = _key(argument, mode), argument["role"] == "output"
        host = np.full((count, *argument["shape"]), 77 if is_output else given.get(key, 0), _DTYPES[argument["type"]])
        array = to_device(queue, host)
        values.append(array.data)
        outputs |= {key: array} if is_output else {}
    groups = ceiling(count, kernel["elements_per_group"])
    built(queue, (groups * kernel["local_size"],), (kernel["local_size"],), *values)
    # A backward derivative leaves the primal values of its parameters as they came in.
    return {key: array.get() for key, array in outputs.items() if mode != "bwd" or key[0] == "gradient"}

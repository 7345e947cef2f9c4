"""The output of `slangdiff translate`, built and launched as a user would: from its reflection alone."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from fuzz.batches import Array, Batch
from fuzz.devices import default_device
from fuzz.hosts import Json, OpenCLHost, OpenGLHost, WebGPUHost
from fuzz.interpreted import lowered_limits
from fuzz.oracle import Fault, Oracle, Unavailable
from fuzz.programs import Program, bundled
from slangdiff import cli
from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import RESULT
from slangdiff.backends.interpreter.device import InterpreterDevice
from slangdiff.backends.opencl.device import OpenCLDevice

Host = OpenCLHost | OpenGLHost | WebGPUHost

# What the `d` half of a pair holds, by the function's mode and the argument's role.
_DERIVATIVES: dict[tuple[str, str], Role] = {
    ("fwd", "input"): "tangent",
    ("fwd", "output"): "output_tangent",
    ("bwd", "input"): "cotangent",
    ("bwd", "output"): "gradient",
}


@functools.cache
def _host(target: str) -> Host:
    device = default_device(target)
    if isinstance(device, InterpreterDevice):
        raise Unavailable("the interpreter cannot run translated code")
    if isinstance(device, OpenCLDevice):
        return OpenCLHost(device.queue.device)
    return OpenGLHost() if target == "glsl" else WebGPUHost()


def check(target: str, programs: Sequence[Program]) -> int:
    host, program = _host(target), bundled(programs)
    oracle = Oracle(program)
    batch = Batch(oracle, sharing=0)
    schedule = oracle.rng.choice(["items", "items", "items", "lanes"]) if target == "opencl" else "items"
    flags = [*host.flags, "-f", program.entry.name, "--schedule", schedule, *["-O0"] * (oracle.rng.random() < 0.1)]
    if oracle.wanted != oracle.inputs:
        # This also restricts the forward derivative, so only the backward one is asked for.
        flags += ["--mode", "primal,bwd", "--wrt", ",".join(dict.fromkeys(x.parameter.name for x in oracle.wanted))]
    with lowered_limits(program.seed):
        source, reflection = translate(program.source, flags)
    for function, kernel in zip(reflection["functions"], reflection["kernels"], strict=True):
        found = _launch(host, source, kernel, function["mode"], batch)
        assert found.keys() & batch.elements[0].expected.keys(), "the kernel gives nothing that can be judged"
        batch.judge(f"standalone {target} {schedule} {function['mode']}", found)
    return len(programs)


def translate(source: str, flags: list[str]) -> tuple[str, Json]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as messages:
        shader, output, reflection = (Path(folder, name) for name in ("random.slang", "random.txt", "random.json"))
        shader.write_text(source)
        if cli.main(["translate", str(shader), "-o", str(output), "--reflect", str(reflection), *flags]):
            raise Fault("translate refuses", messages.getvalue())
        return output.read_text(), json.loads(reflection.read_text())


def _key(argument: Json, mode: str) -> Key:
    name, *members = argument["path"].split(".")
    role = argument["role"]
    if name.startswith("d_"):
        name, role = name.removeprefix("d_"), "cotangent"
    elif mode != "primal" and members[:1] in (["p"], ["d"]):
        role = _DERIVATIVES[mode, role] if members.pop(0) == "d" else role
    return role, (RESULT if name == "result" else name, *members)


def _launch(host: Host, source: str, kernel: Json, mode: str, batch: Batch) -> dict[Key, Array]:
    given, arguments = batch.given(), kernel["arguments"]
    inputs = {x["path"]: given.get(_key(x, mode), 0) for x in arguments if x["role"] == "input"}
    with warnings.catch_warnings(action="ignore"):
        outputs = host.launch(source, kernel, len(batch.elements), inputs)
    found = {_key(x, mode): outputs[x["path"]] for x in arguments if x["role"] == "output"}
    # A backward derivative leaves the primal values of its parameters as they came in.
    return {key: array for key, array in found.items() if mode != "bwd" or key[0] == "gradient"}

"""Runs a backward derivative with PyOpenCL alone: all that it knows of the kernel comes from the reflection.

slangdiff translate shaders/pendulum.slang --mode bwd -o pendulum.cl --reflect pendulum.json
python examples/plain_opencl.py pendulum.cl pendulum.json
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array

DTYPES = {"float": np.float32, "int": np.int32}


def launch(source: str, kernel: dict, count: int, inputs: dict) -> dict[str, np.ndarray]:
    """Inputs and outputs go by their paths. Each input is broadcast to a row for every element."""
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    arguments, outputs = [], {}
    for argument in kernel["arguments"]:
        if argument["role"] == "count":
            arguments.append(np.int32(count))
            continue
        host = np.empty((count, *argument["shape"]), DTYPES[argument["type"]])
        if argument["role"] == "input":
            host[...] = inputs[argument["path"]]
        array = cl.array.to_device(queue, host)
        arguments.append(array.data)
        if argument["role"] == "output":
            outputs[argument["path"]] = array

    groups = -(-count // kernel["elements_per_group"])
    built = cl.Kernel(cl.Program(queue.context, source).build(), kernel["name"])
    built(queue, (groups * kernel["local_size"],), (kernel["local_size"],), *arguments)
    return {path: array.get() for path, array in outputs.items()}


def main(code: str, reflection: str) -> None:
    kernels = json.loads(Path(reflection).read_text())["kernels"]
    kernel = next(kernel for kernel in kernels if kernel["function"] == "pendulum_bwd")
    stiffness = np.linspace(2, 8, 4)
    # The cotangent (1, 0) asks how the final angle depends on each parameter.
    inputs = {"start.p": [1, 0], "stiffness.p": stiffness, "damping.p": 0.1, "steps": 100, "d_result": [1, 0]}

    gradients = launch(Path(code).read_text(), kernel, len(stiffness), inputs)

    for value, slope in zip(stiffness, gradients["stiffness.d"], strict=True):
        print(f"stiffness {value:g}: d angle / d stiffness = {slope:.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A kernel keeps the contract of the IR at each stage on its way to the emitter."""

from dataclasses import replace
from pathlib import Path

import pytest
from inspection import export_of

from fuzz.oracle import Compiled, paths
from slangdiff.abi.kernels import Request

SHADERS = Path(__file__).parents[2] / "shaders"


@pytest.mark.parametrize("name", ["bilinear", "brdf", "pendulum", "raymarch", "splat"])
def test_the_kernels_of_the_workloads_verify(name):
    export = export_of((SHADERS / f"{name}.slang").read_text(), name)
    moved = paths(port for port in export.ports if port.differentiable)
    shared = frozenset(("input", port.field.path) for port in export.ports if port.field.axes)
    request = Request("bwd", moved, moved, moved, shared, group_size=8)
    request = replace(request, with_gradient=frozenset(tensor.path for tensor in export.tensors))
    compiled = Compiled(export, optimize=True)
    for task, schedule in ("bwd", "items"), ("bwd", "lanes"), ("fwd", "lanes"):
        compiled.verify_kernel(replace(request, task=task, schedule=schedule))

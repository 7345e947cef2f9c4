"""Oclgrind simulates a device, and reports races, accesses out of bounds and barriers that only some threads reach.

It replaces the OpenCL library of a process, so this file runs itself as that process.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slangdiff as sd

ROOT = Path(__file__).parents[1]
WORKLOADS = ("brdf", "reproject", "pendulum", "raymarch", "splat", "mlp")
GATHER = "[Differentiable] float gather(DiffTensorView<float> t, int i) { return t[i] * t[i]; }"
RACE = "RWStructuredBuffer<uint> b; [numthreads(4, 1, 1)] void race(uint3 i : SV_DispatchThreadID) { b[0] = i.x; }"


def workload(name, schedule, elements):
    from benchmarks.inputs import inputs

    given = inputs(name, shrink=64)
    chosen = np.random.default_rng(0).choice(given.count, elements, replace=False)
    args = {key: value if key in given.shared else value[chosen] for key, value in given.args.items()}
    f = sd.load(ROOT / "shaders" / f"{name}.slang", schedule=schedule)[name]
    gradients = f.vjp(args, given.cotangent[chosen], wrt=given.wrt)
    _, tangent = f.jvp(args, {key: np.ones_like(args[key]) for key in given.wrt})
    terms = np.concatenate([gradient.ravel() for gradient in gradients.values()])
    assert abs(terms.sum() - (tangent * given.cotangent[chosen]).sum()) < 1e-3 * np.abs(terms).sum(), name


def scatter(length, schedule, elements):
    t, i = np.arange(length, dtype=np.float32), np.random.default_rng(0).integers(-1, 9, elements)
    wanted = np.zeros(length)
    np.add.at(wanted, i[i >= 0], 2 * t[i[i >= 0]])
    assert (sd.loads(GATHER, schedule=schedule).gather.vjp((t, i), 1.0)["t"] == wanted).all()


def complaints(*arguments):
    if not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("oclgrind is not installed")
    # With its optimiser on, Oclgrind 21.10 computes `~(x <= 0.0f)` wrongly for vectors.
    command = ["oclgrind", "--data-races", "--build-options", "-cl-opt-disable", sys.executable, __file__, *arguments]
    settings = {"PYTHONPATH": str(ROOT), "SLANGDIFF_DEVICE": "oclgrind", "PYOPENCL_NO_CACHE": "1"}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_the_workloads_and_a_scatter_are_clean(schedule):
    assert complaints(schedule, "19") == ""


def test_a_race_would_be_reported():
    assert "data race" in complaints("race")


if __name__ == "__main__":
    if sys.argv[1] == "race":
        sd.loads(RACE, schedule="items").race.dispatch(4, b=np.zeros(1, np.uint32))
    else:
        for name in WORKLOADS:
            workload(name, sys.argv[1], int(sys.argv[2]))
        for length in (9, 70_000):  # summed privately, and in a buffer
            scatter(length, sys.argv[1], 1000)

"""The benchmark's shaders against finite differences of the unoptimised interpreter in double precision."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from inspection import evaluate, export_of
from pytest import approx

import slangdiff as sd
from benchmarks.inputs import NAMES, inputs

SHADERS = Path(__file__).parent.parent / "shaders"
ELEMENTS = 21  # more than a vector of lanes, and not a whole number of them
STEP = 1e-7  # small enough to change no branch


def results_of(export, args):
    """The results for one element."""
    leaves = []
    for port in export.ports:
        if port.params:
            columns = np.reshape(args[port.parameter.name], (-1, len(port.params))).T.tolist()
            leaves += columns if port.field.axes else [column[0] for column in columns]
    return np.array(evaluate(export.function, leaves, wide=True))


@functools.cache
def case(name):
    """A sample of the inputs, a direction for each of them, and the derivatives of every element along each."""
    given, rng = inputs(name, shrink=64), np.random.default_rng(0)
    chosen = rng.choice(given.count, ELEMENTS, replace=False)
    args = {key: value if key in given.shared else value[chosen] for key, value in given.args.items()}
    directions = {key: rng.uniform(-1, 1, args[key].shape).astype(np.float32) for key in given.wrt}
    export = export_of((SHADERS / f"{name}.slang").read_text(), name)

    def moved(key, step):
        at = args | {key: args[key].astype(float) + step * directions[key].astype(float)}
        rows = [{k: x if k in given.shared else x[i] for k, x in at.items()} for i in range(ELEMENTS)]
        return np.array([results_of(export, row) for row in rows]).reshape(given.cotangent[chosen].shape)

    slopes = {key: (moved(key, STEP) - moved(key, -STEP)) / (2 * STEP) for key in given.wrt}
    return given, args, given.cotangent[chosen], directions, slopes


@pytest.mark.parametrize("schedule", ["items", "lanes"])
@pytest.mark.parametrize("name", [*NAMES, "gaussian"])
def test_both_modes_agree_with_finite_differences(opencl, name, schedule):
    given, args, cotangent, directions, slopes = case(name)
    f = sd.load(SHADERS / f"{name}.slang", device=opencl, schedule=schedule)[name]

    gradients = f.vjp(args, given.as_result(cotangent), wrt=given.wrt)
    for key, slope in slopes.items():
        nothing = {other: np.zeros_like(direction) for other, direction in directions.items()}
        _, tangent = f.jvp(args, nothing | {key: directions[key]})
        tangent = np.hstack(list(tangent.values())) if given.members else tangent
        assert np.linalg.norm(tangent - slope) <= 1e-3 * np.linalg.norm(slope), key

        groups = 1 if key in given.shared else ELEMENTS
        want = (cotangent * slope).reshape(groups, -1).sum(axis=1)
        got = (gradients[key] * directions[key]).reshape(groups, -1).sum(axis=1)
        assert got == approx(want, rel=1e-3, abs=1e-6 * np.abs(want).max()), key


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NAMES, "gaussian", "bilinear"])
def test_wgsl_gives_the_gradients_that_opencl_does(opencl, webgpu, name):
    given = inputs(name, shrink=256)
    modules = [sd.load(SHADERS / f"{name}.slang", device=opencl), sd.load(SHADERS / f"{name}.slang", "wgsl", device=0)]
    want, got = (x[name].vjp(given.args, given.as_result(given.cotangent), wrt=given.wrt) for x in modules)
    for key in given.wrt:
        assert np.linalg.norm(got[key] - want[key]) <= 1e-3 * np.linalg.norm(want[key]), key


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_a_texture_gets_its_gradient_through_the_bilinear_weights(opencl, schedule):
    given = inputs("bilinear", shrink=256)
    texels, uv, target = (value.astype(float) for value in given.args.values())
    # Along each axis, the weight of a texel is a tent around its centre.
    centres = np.arange(len(texels))
    across, down = np.maximum(1 - np.abs(np.clip(uv.T * len(texels) - 0.5, 0, centres[-1])[..., None] - centres), 0)
    error = np.stack([(down @ channel * across).sum(axis=1) for channel in texels.transpose(2, 0, 1)], axis=-1) - target
    want = np.stack([down.T @ (across * column[:, None]) for column in 2 * given.cotangent * error.T], axis=-1)

    f = sd.load(SHADERS / "bilinear.slang", device=opencl, schedule=schedule).bilinear
    assert np.abs(f.vjp(given.args, given.cotangent)["texels"] - want).max() < 1e-4


@pytest.mark.slow
def test_the_report_for_a_gpu_names_the_device_and_has_a_time(opencl):
    command = [sys.executable, "-m", "benchmarks.gpu", "--tests", "--workloads", "brdf", "--shrink", "256"]
    done = subprocess.run(command, cwd=SHADERS.parent, capture_output=True, text=True)
    assert done.returncode == 0 and opencl.name.strip() in done.stdout
    assert re.search(r"slangdiff, OpenCL, ms +\| +\d", done.stdout)

"""What a GPU needs of a kernel, tried on the CUDA emulator and on other drivers that pose as a GPU."""

import functools
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import slangdiff as sd
from benchmarks.inputs import inputs
from slangdiff.backends.cuda.emulator import Emulator
from slangdiff.backends.opencl import device as driver
from slangdiff.cli import main
from slangdiff.runtime import device as devices

SHADERS = Path(__file__).parents[2] / "shaders"


@pytest.fixture
def posing(opencl, monkeypatch):
    monkeypatch.setattr(driver, "kind", lambda _: "GPU")
    return cl.Context([opencl])


@pytest.fixture(params=["opencl", "cuda", "glsl", "wgsl"])
def gpu(request, monkeypatch):
    """Its `load`, the device, and the groups of each launch."""
    if request.param == "cuda":
        device, choice = request.getfixturevalue("emulator"), "emulator"
        owner, name, count = device.card, "launch", lambda _, groups, *rest: groups
    elif request.param != "opencl":
        device, choice = request.getfixturevalue({"glsl": "opengl", "wgsl": "webgpu"}[request.param]), 0
        monkeypatch.setattr(device, "is_gpu", True)
        owner, name, count = device.context, "dispatch", lambda _, groups, numbers: groups
    else:
        device = driver.open_handle(choice := request.getfixturevalue("posing"))
        owner, name, count = device, "run", lambda _, items, size, *rest: items // size
    launches, launch = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: launches.append(count(*args)) or launch(*args))
    return functools.partial(sd.loads, target=request.param, device=choice), device, launches


def test_many_shared_gradients_are_summed_together(anywhere):
    source = """
        [Differentiable] float f(float x, float a, float3 b, float c[70], double d[3]) {
            float y = a * x + dot(b, float3(1, 2, 3) * x) + float(d[1]);
            for (int k = 0; k < 70; k++) y += c[k] * (x + k);
            return y;
        }"""
    x = np.arange(201, dtype=np.float32)
    found = anywhere(source).f.vjp((x, 1.0, np.ones(3), np.ones(70), np.ones(3)), 1.0)
    assert found["a"] == x.sum() and found["b"].tolist() == [k * x.sum() for k in (1, 2, 3)]
    assert found["c"].tolist() == [x.sum() + 201 * k for k in range(70)] and found["d"].tolist() == [0, 201, 0]


def test_the_kernel_of_a_network_passes_few_barriers(emulator, monkeypatch):
    sources, build = [], Emulator.build
    monkeypatch.setattr(Emulator, "build", lambda self, text, name: sources.append(text) or build(self, text, name))
    given = inputs("mlp", shrink=1024)
    sd.load(SHADERS / "mlp.slang", "cuda", device="emulator").mlp.vjp(given.args, given.cotangent, wrt=given.wrt)
    indents = re.findall(r"(?m)^( *)__syncthreads", sources[0])
    assert set(indents) == {"    "} and len(indents) <= 16  # so none is in a loop


def test_a_long_batch_takes_several_launches(gpu, monkeypatch):
    load, device, launches = gpu
    monkeypatch.setattr(devices, "_OPS_IN_LAUNCH", 1)
    monkeypatch.setattr(device, "groups", 4)
    x = np.arange(600, dtype=np.float32)
    found = load("[Differentiable] float f(float x, float k) { return k * x * x; }").f.vjp((x, 2.0), 1.0)
    assert launches == [4, 4, 2]
    assert found["x"].tolist() == (4 * x).tolist() and found["k"] == pytest.approx(np.sum(x.astype(float) ** 2))


def test_a_long_broadcast_takes_several_launches(gpu, monkeypatch):
    load, device, launches = gpu
    monkeypatch.setattr(devices, "_OPS_IN_LAUNCH", 1)
    monkeypatch.setattr(device, "groups", 2)
    x, y = np.arange(200, dtype=np.float32)[:, None], np.arange(9000, dtype=np.float32) % 7
    found = load("[Differentiable] float f(float x, float y) { return x * y; }").f.vjp((x, y), 1.0)
    assert len(launches) > 1 and max(launches) <= 2
    assert (found["x"] == y.sum()).all() and (found["y"] == x.sum()).all()


def test_large_private_arrays_lie_in_a_buffer_of_bounded_size(gpu, monkeypatch):
    load, device, launches = gpu
    source = """
        void fill(out float cells[3000], out bool odd[2000], float x, int n) {
            for (int i = 0; i < n; i++) { cells[i] = x + i; odd[i] = i % 2 == 1; }
        }
        float f(float x, int n, int k) {
            float cells[3000]; bool odd[2000];
            fill(cells, odd, x, n);
            return odd[k] ? -cells[k] : cells[k];
        }"""
    monkeypatch.setattr(device, "scratch_bytes", 2 * 64 * 5000 * 4)
    x, k = np.arange(300, dtype=np.float32), np.arange(300) * 11 - 1
    assert (
        load(source).f(x, 4000, k).tolist()
        == np.where((k < 0) | (k >= 3000), 0, (x + k) * (1 - 2 * (k % 2) * (k < 2000))).tolist()
    )
    assert launches == [2, 2, 1]
    monkeypatch.setattr(device, "block_bytes" if device.divides_launches else "scratch_bytes", 1000)
    cause = "too few for its local arrays" if device.divides_launches else "1,280,000 bytes of arrays for a group of 64"
    with pytest.raises(sd.DeviceError, match=cause):
        load(source).f(x, 4000, k)


@pytest.mark.parametrize("is_resident", [False, True])
def test_arrays_past_the_bytes_of_arguments_share_one_buffer(posing, monkeypatch, is_resident):
    device, counts = driver.open_handle(posing), Counter()
    monkeypatch.setattr(device, "_most_argument_bytes", 64)
    monkeypatch.setattr(
        device, "run", lambda built, *rest, run=device.run: counts.update([built.num_args]) or run(built, *rest)
    )
    source = """struct S : IDifferentiable { float a, b, c, d, e, f; }
        [Differentiable] float f(S s) { return s.a * s.b + s.c * s.d + s.e * s.f; }"""
    s = {name: np.arange(100, dtype=np.float32) + k for k, name in enumerate("abcdef")}
    given = {name: cl.array.to_device(device.queue, x) for name, x in s.items()} if is_resident else s
    found = sd.loads(source, device=posing).f.vjp((given,), 1.0)["s"]
    for name, other in zip("abcdef", "badcfe", strict=True):
        assert (found[name].get() if is_resident else found[name]).tolist() == s[other].tolist()
    assert max(counts) <= 4


def test_a_long_sum_on_a_device_holds_without_doubles(posing, monkeypatch):
    from slangdiff.backends.opencl.memory import OpenCLMemory

    monkeypatch.setattr(driver, "has_doubles", lambda _: False)
    queue = driver.open_handle(posing).queue
    terms = [
        np.full((2_000_000, 2), 0.1, np.float32),
        np.float32([[1, 2, 7], [np.inf, 4, 7]]),
        np.ones((33, 300), "f4"),
    ]
    sums = [
        (cl.array.to_device(queue, x), cl.array.empty(queue, n, np.float32))
        for x, n in zip(terms, (2, 2, 299), strict=True)
    ]
    OpenCLMemory([sums[0][0]]).totals(sums)
    assert sums[0][1].get() == pytest.approx([200_000] * 2, rel=1e-6)
    assert sums[1][1].get().tolist() == [np.inf, 6] and sums[2][1].get().tolist() == [33] * 299


def test_opencl_adds_floats_natively_for_nvidia(tmp_path):
    (tmp_path / "a.slang").write_text(
        "RWStructuredBuffer<float> total; [numthreads(64, 1, 1)] void add() { InterlockedAdd(total[0], 1.5); }"
    )
    assert main(["translate", str(tmp_path / "a.slang"), "-e", "add", "-o", str(tmp_path / "a.cl")]) == 0
    command = ["clang", "-target", "nvptx64-nvidia-nvcl", "-Dcl_nv_pragma_unroll", "-w", "-S", "-o-", tmp_path / "a.cl"]
    try:
        assert "atom.global.add.f32" in subprocess.run(command, capture_output=True, text=True).stdout
    except FileNotFoundError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("clang is not installed")

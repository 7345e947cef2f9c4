"""The target `cuda` with no card: NVRTC builds for one, the emulator runs the code, and a fake driver the rest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slangdiff as sd
from benchmarks.inputs import NAMES, inputs
from slangdiff.backends.cuda.emulator import Emulator
from slangdiff.cli import main

HERE = Path(__file__).parent
SHADERS = HERE.parents[1] / "shaders"


@pytest.fixture(scope="module")
def nvidia():
    try:
        from slangdiff.backends.cuda import nvidia
    except ImportError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    return nvidia


@pytest.mark.slow
def test_the_real_bindings_drive_a_fake_driver(nvidia, emulator, tmp_path):
    library = tmp_path / "libcuda.so.1"
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, HERE / "fake_libcuda.cpp"], check=True)
    settings = os.environ | {"FAKE_LIBCUDA": str(library), "SLANGDIFF_DEVICE": ""}
    done = subprocess.run([sys.executable, "-m", "pytest", HERE / "with_fake_driver.py"], env=settings)
    assert done.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_gradient_builds_for_a_card_and_agrees_with_opencl(nvidia, emulator, opencl, monkeypatch, name):
    logs, build = [], Emulator.build

    def both(self, source, kernel):
        logs.append(nvidia.build(source, kernel, 90, "--ptxas-options=-v")[1])
        return build(self, source, kernel)

    monkeypatch.setattr(Emulator, "build", both)
    given = inputs(name, shrink=256)
    got, want = (
        sd.load(SHADERS / f"{name}.slang", target, device=device)[name].vjp(
            given.args, given.as_result(given.cotangent), wrt=given.wrt
        )
        for target, device in (("cuda", "emulator"), ("opencl", opencl))
    )
    for key in given.wrt:
        assert np.linalg.norm(got[key] - want[key]) <= 1e-3 * np.linalg.norm(want[key]), key
    assert set(re.findall(r"(\d+) bytes spill", logs[0])) == {"0"}


def test_a_translated_file_builds_with_no_header(nvidia, tmp_path):
    assert (
        main(["translate", str(HERE.parent / "emit/signatures.slang"), "-t", "cuda", "-o", str(tmp_path / "a.cu")]) == 0
    )
    assert nvidia.build((tmp_path / "a.cu").read_text(), "a", 90)[0].startswith(b"\x7fELF")


def test_a_card_that_is_newer_than_nvrtc_gets_ptx_and_an_older_one_a_message(nvidia):
    source = 'extern "C" __global__ void k() {}'
    assert b".entry k(" in nvidia.build(source, "k", 990)[0]
    with pytest.raises(sd.DeviceError, match=r"no longer builds for compute capability 3\.5: use the target `opencl`"):
        nvidia.build(source, "k", 35)


def test_without_the_bindings_the_message_names_the_extra():
    script = "import sys; sys.modules['cuda'] = None; from slangdiff.cli import main; main(['devices'])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[cuda]"' in done.stderr and "Traceback" not in done.stderr


def test_names_that_cpp_reserves_are_changed(on_cuda):
    source = "float f(float template, float threadIdx, float sinf) { return template + threadIdx * sin(sinf); }"
    assert on_cuda(source).f(1.0, 2.0, 3.0) == pytest.approx(1 + 2 * np.sin(3))


@pytest.mark.parametrize("is_backwards", [False, True])
def test_sums_do_not_depend_on_the_order_of_the_threads(emulator, monkeypatch, is_backwards):
    """`w` is too large for private sums. Whole warps add to `w[0]`, and parts of warps to other places."""
    monkeypatch.setattr(emulator.card, "is_backwards", is_backwards)
    source = """
        [Differentiable] float f(int i, float a, float b, float w[600]) {
            return a * i + b + w[0] + (i % 3 == 0 ? 2 * w[1] : 0) + w[2 + i % 5];
        }"""
    i = np.arange(150, dtype=np.int32)
    found = sd.loads(source, "cuda", device="emulator").f.vjp((i, 1.0, 1.0, np.ones(600, np.float32)), 1.0)
    assert (found["a"], found["b"], *found["w"][:8]) == (i.sum(), 150, 150, 100, 30, 30, 30, 30, 30, 0)

"""The driver that we install is right whatever its LLVM takes the processor for."""

import importlib.util
import os
import subprocess
import sys

import pytest

from slangdiff.backends.opencl import pocl_wheel

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("pocl_binary_distribution"), reason="the wheel is only for x86-64 Linux"
)

# It leaves the driver as it would have started on a processor that LLVM calls `sys.argv[1]`.
POSE = """
import ctypes, sys, numpy as np, pyopencl as cl, slangdiff as sd
from slangdiff.backends.opencl import pocl_wheel
(device,) = next(x for x in cl.get_platforms() if x.version == pocl_wheel.VERSION).get_devices()
name = ctypes.c_char_p.from_address(device.int_ptr + pocl_wheel._NAME_OFFSET)
assert device.version.endswith("-gnu-" + name.value.decode())
name.value = posed = sys.argv[1].encode()
"""
CALL = """
f = sd.loads("double f(double x, float y) { return sin(x) * exp(x) + fmod(y, 0.25); }", device=device).f
x, y = np.linspace(0, 2, 100), np.arange(100) / 16
np.testing.assert_allclose(f(x, y), np.sin(x) * np.exp(x) + y % 0.25, rtol=1e-14)
"""


def python(script, name):
    environment = os.environ | {"POCL_KERNEL_CACHE": "0"}
    return subprocess.run([sys.executable, "-c", script, name], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["znver3", "goldmont", "generic"])
@pytest.mark.slow
def test_wide_vectors_are_right_on_a_processor_that_is_taken_for_another(name):
    finished = python(POSE + CALL, name)
    assert finished.returncode == 0, finished.stderr


def test_another_driver_that_does_not_know_the_processor_gets_a_message():
    finished = python(POSE + "pocl_wheel.VERSION = None" + CALL, "generic")
    assert "is too old to know this processor" in finished.stderr.splitlines()[-1]


def test_no_processor_is_given_instructions_that_it_lacks():
    features = [(4, False), (8, False), (8, True), (16, True)]
    assert [pocl_wheel.processor(*x) for x in features] == ["x86-64", "sandybridge", "haswell", "skylake-avx512"]

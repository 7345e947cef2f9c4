"""The programs in tests/cases, whose answers were derived independently and stand in their CHECK comments."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import slangdiff as sd

FOLDER = Path(__file__).parent / "cases"
CASES = sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.slang"))

BUFFER = re.compile(r"//TEST_INPUT:ubuffer\(data=\[(?P<data>.*)\].*name=(?P<name>\w+)")
CHECK = re.compile(r"// CHECK(?:-NEXT)?: (\S+)")


def words(text):
    """A number with a point is a float, and any other is an integer's bits."""
    return b"".join((np.float32(x) if "." in x else np.int32(x)).tobytes() for x in text.split())


def run_case(name, **options):
    source = (FOLDER / name).read_text()
    buffers = {
        line["name"]: np.frombuffer(bytearray(words(line["data"])), np.uint8) for line in BUFFER.finditer(source)
    }
    expected = [float(number) for number in CHECK.findall(source)]

    sd.load(FOLDER / name, **options).computeMain.dispatch(1, **buffers)

    assert expected
    np.testing.assert_allclose(buffers["outputBuffer"].view(np.float32)[: len(expected)], expected, 1e-4, 2e-6)


@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "O0"])
@pytest.mark.parametrize("name", CASES)
def test_on_the_interpreter(name, optimize):
    run_case(name, device="interpreter", optimize=optimize)


# Each build takes about a second, so the schedules take turns.
@pytest.mark.parametrize(("name", "schedule"), list(zip(CASES, itertools.cycle(["items", "lanes"]))))
def test_on_opencl(name, schedule, opencl):
    run_case(name, device=opencl, schedule=schedule)


# An OpenGL driver inlines every call, so it takes half a minute to build the tree of 32,767.
@pytest.mark.parametrize("name", [name for name in CASES if name != "call-tree-doubling.slang"])
def test_on_opengl(name, opengl):
    run_case(name, target="glsl", device=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_on_cuda(name, cuda):
    run_case(name, target="cuda", device=cuda)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name != "call-tree-doubling.slang"])
def test_on_webgpu(name, webgpu):
    run_case(name, target="wgsl", device=0)

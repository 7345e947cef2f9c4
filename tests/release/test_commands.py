"""Every flag of the first release, with every value that it had, is still accepted."""

import runpy
from pathlib import Path

import pytest

SOURCE = """
    #include "gain.slang"
    [Differentiable] float f(float x, float y) { return GAIN * x * y; }
    RWStructuredBuffer<int> cells;
    [numthreads(1, 1, 1)] void fill(uint i : SV_DispatchThreadID) { cells[i] = i; }
"""
COMPILED = ["-t opencl", "--target glsl", "-O0", "-D GAIN=2", "-DUNUSED", "--wrt x,y", "--wrt x --wrt y"]
EXECUTED = [*COMPILED, *(f"--schedule {name}" for name in ("auto", "items", "lanes")), "--function f"]
STAGES = ("lowered", "optimised", "optimized", "differentiated", "final", "all")
FLAGS = {
    "check s.slang": ["s.slang", "-D GAIN=2"],
    "translate s.slang": [
        *COMPILED,
        *("-f f -e fill", "--function f --entry fill", "--functions-only", "--explain", "--templates include"),
        *("--mode primal,fwd,bwd", "--mode fwd --mode bwd", "--schedule items", "--schedule lanes"),
        *("-o out.cl --reflect -", "--output - --reflect out.json"),
        *(f"-t glsl --profile {name}" for name in ("opengl", "vulkan", "es300")),
        *(f"--dump-ir {stage}" for stage in STAGES),
    ],
    "run s.slang --device interpreter -f f 2 y=3": [
        *EXECUTED,
        *("--mode primal", "--mode fwd --tangent x=1 --tangent y=1", "--mode bwd --cotangent 2"),
        *("-o out.npy", "--output out.npz"),
    ],
    "run s.slang --device interpreter cells=[0,0]": ["-e fill --threads 2", "--entry fill --threads 2,1,1"],
    "gradcheck s.slang --device interpreter --samples 1": [
        *EXECUTED,
        *("-f f 2 y=3", "--range x=1:2 --range y=1,2", "--seed 3", "--json"),
    ],
}


@pytest.fixture
def slangdiff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.slang").write_text(SOURCE)
    Path("include").mkdir()
    Path("include/gain.slang").write_text("#ifndef GAIN\n#define GAIN 1\n#endif")

    def status(line):
        monkeypatch.setattr("sys.argv", ["slangdiff", *line.split()])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module("slangdiff", run_name="__main__")
        return stop.value.code

    return status


@pytest.mark.parametrize("line", [f"{command} {flags}" for command, each in FLAGS.items() for flags in each])
def test_a_command_line_of_the_release_succeeds(slangdiff, line):
    assert slangdiff(f"{line} -I include") == 0


def test_devices_and_help_succeed(slangdiff, opencl):
    assert [slangdiff(line) for line in ("devices", "-h", "run --help")] == [0, 0, 0]

"""What hosts hold of the first release: its output and its templates. Never renew the copies of them here."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyopencl as cl
import pytest

HERE = Path(__file__).parent
LAYOUTS = ("statements.j2", "module.*.j2", "function.*.j2")

each_target = pytest.mark.parametrize("target", ["opencl", "glsl"])


def translate(folder, *flags):
    command = [sys.executable, "-m", "slangdiff", "translate", HERE / "shader.slang", "-fshade", "-ffetch", "-eupdate"]
    done = subprocess.run([*command, "--reflect", folder / "out.json", *flags], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, json.loads((folder / "out.json").read_text())


def narrowed(new, old):
    """`new` without the keys that `old` lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: narrowed(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(narrowed, new, old))
    return new


@each_target
def test_signatures_and_kernel_arguments_stay_as_they_were(tmp_path, target):
    code, reflection = translate(tmp_path, "-t", target)
    released = json.loads((HERE / f"reflection.{target}.json").read_text())
    assert narrowed(reflection, released) == released
    for kernel in reflection["kernels"]:  # a host reads these afresh, so only their keys are promised
        assert kernel.keys() >= {"local_size", "elements_per_group", "private_bytes"}
    unspaced = re.sub(r"\s", "", code)
    for signature in (HERE / f"signatures.{target}.txt").read_text().splitlines():
        assert signature.replace(" ", "") in unspaced


@pytest.fixture(params=[LAYOUTS, ("*.j2",)], ids=["layouts", "all"])
def templates(request, tmp_path):
    """A user's copy, in which the layout of a file is marked."""
    for path in (path for pattern in request.param for path in (HERE / "templates").rglob(pattern)):
        copy = tmp_path / path.relative_to(HERE)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(path.read_text("utf-8") + "// mine\n" * path.match("module.*"), "utf-8")
    return tmp_path / "templates"


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_a_copy_of_the_templates_gives_opencl_that_builds(tmp_path, templates, opencl, schedule):
    code, reflection = translate(tmp_path, "--templates", templates, "--schedule", schedule)
    built = cl.Program(cl.Context([opencl]), code).build(["-w"]).kernel_names.split(";")
    assert code.endswith("// mine\n") and set(built) == {kernel["name"] for kernel in reflection["kernels"]}


def test_a_copy_of_the_templates_gives_glsl_that_builds(tmp_path, templates):
    if not shutil.which("glslangValidator"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("glslangValidator is not installed")
    code, reflection = translate(tmp_path, "--templates", templates, "-t", "glsl")
    for define in (kernel["define"] for kernel in reflection["kernels"]):
        (tmp_path / f"{define}.comp").write_text(code.replace("\n", f"\n#define {define}\n", 1))
    done = subprocess.run(["glslangValidator", *tmp_path.glob("*.comp")], capture_output=True, text=True)
    assert code.endswith("// mine\n") and done.returncode == 0, done.stdout

"""Generated code, as a person reads it. Set UPDATE_SNAPSHOTS=1 to accept a change."""

import contextlib
import functools
import io
import os
import re
from pathlib import Path

import pytest

from slangdiff.cli import main

ROOT = Path(__file__).parent.parent.parent
SNAPSHOTS = Path(__file__).parent / "snapshots"


# By file. Each is of the function that has the shader's name.
FLAGS = {
    "brdf_bwd.cl": "--mode bwd",
    "raymarch_bwd.cl": "--mode bwd",
    "pendulum_fwd.cl": "--mode fwd",
    "skinning_bwd_lanes.cl": "--mode bwd --schedule lanes",
    "raymarch_bwd.comp": "--mode bwd -t glsl",
    "pendulum_bwd_vulkan.comp": "--mode bwd -t glsl --profile vulkan",
    "pendulum_bwd_es300.glsl": "--mode bwd -t glsl --profile es300",
    "pendulum_bwd.wgsl": "--mode bwd -t wgsl",
    "raymarch_bwd.json": f"--mode bwd -t glsl -o {os.devnull} --reflect -",
}


@functools.cache
def generated(file):
    name = file.partition("_")[0]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(["translate", str(ROOT / "shaders" / f"{name}.slang"), "-f", name, *FLAGS[file].split()]) == 0
    return output.getvalue()


@pytest.fixture(params=["brdf", "raymarch"])
def translated(request):
    name, source = request.param, generated(f"{request.param}_bwd.cl")
    return name, source, re.search(rf"^void {name}_bwd\(.*?^}}", source, re.S | re.M)[0]


@pytest.mark.parametrize("file", FLAGS)
def test_the_code_is_as_it_was(file):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / file).write_text(generated(file))
    assert generated(file) == (SNAPSHOTS / file).read_text()


def test_it_is_short_and_of_ordinary_width(translated):
    lines = translated[2].splitlines()
    assert len(lines) <= 350
    assert max(map(len, lines)) <= 120


def test_it_keeps_the_names_and_the_loops_of_the_source(translated):
    name, _, function = translated
    names = {"brdf": ["nl", "a2", "lobe", "fresnel_x", "d_lobe"], "raymarch": ["direction_x", "sum", "d_sum", "d_t"]}
    assert all(f"float {each} = " in function for each in names[name])
    assert ("for (int i = trips - 1; i >= 0; i--)" in function) == (name == "raymarch")


def test_each_comment_quotes_the_line_that_it_names(translated):
    name, _, function = translated
    lines = (ROOT / "shaders" / f"{name}.slang").read_text().splitlines()
    comments = re.findall(rf"// (?:reverse of )?{name}\.slang:(\d+): (.*)", function)
    assert comments
    assert all(lines[int(number) - 1].strip().startswith(text.removesuffix("...")) for number, text in comments)


def test_every_variable_is_read(translated):
    code = re.sub("//.*", "", translated[2])
    for name in re.findall(r"\b(?:float|int|bool) (\w+)", code):
        assert re.search(rf"(?<!float )(?<!int )(?<!bool )\b{name}\b(?! [-+*]?= )", code), name

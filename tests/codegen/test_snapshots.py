"""The backward code of two shaders, as a person reads it. Set UPDATE_SNAPSHOTS=1 to accept a change."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
SNAPSHOTS = Path(__file__).parent / "snapshots"


@pytest.fixture(scope="module", params=["brdf", "raymarch"])
def translated(request):
    name = request.param
    command = [sys.executable, "-m", "slangdiff", "translate", f"shaders/{name}.slang", "-f", name, "--mode", "bwd"]
    source = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return name, source, re.search(rf"^void {name}_bwd\(.*?^}}", source, re.S | re.M)[0]


def test_the_code_is_as_it_was(translated):
    name, source, _ = translated
    snapshot = SNAPSHOTS / f"{name}_bwd.cl"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(source)
    assert source == snapshot.read_text()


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

"""The examples in the reference pages run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from slangdiff.cli import main

ROOT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


@pytest.fixture(autouse=True)
def in_a_copy_of_the_checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "shaders", tmp_path / "shaders")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLANGDIFF_DEVICE", "interpreter")


@pytest.mark.parametrize(
    "page",
    ["../README.md", "python.md", "glsl.md", "tensors.md", "textures.md", "edges.md", "pointers.md", "migrating.md"],
)
def test_the_python_examples_hold(page):
    script = "".join(examples(page, "python"))
    assert "assert" in script
    exec(script, {})


def test_the_tutorial_holds_and_prints_what_it_shows(opencl, monkeypatch, capsys):
    monkeypatch.setenv("SLANGDIFF_DEVICE", "0")
    exec("".join(examples("tutorial.md", "python")), {})
    (shown,) = examples("tutorial.md", "text")
    assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())


PAGES = ("tutorial.md", "commands.md", "generated-code.md", "wgsl.md", "edges.md")
COMMANDS = [block for page in PAGES for block in examples(page, "sh")]


@pytest.mark.parametrize("line", "".join(COMMANDS).splitlines())
def test_the_commands_succeed(line):
    assert main(shlex.split(line)[1:]) == 0

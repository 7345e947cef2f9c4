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


@pytest.mark.parametrize("page", ["python.md", "tensors.md", "migrating.md"])
def test_the_python_examples_hold(page):
    script = "".join(examples(page, "python"))
    assert "assert" in script
    exec(script, {})


@pytest.mark.parametrize(
    "line", "".join(examples("commands.md", "sh") + examples("generated-code.md", "sh")).splitlines()
)
def test_the_commands_succeed(line):
    assert main(shlex.split(line)[1:]) == 0

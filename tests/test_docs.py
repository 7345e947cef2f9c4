"""The examples in the reference pages run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from slangdiff.cli import main
from slangdiff.runtime.runner import Runner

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


@pytest.fixture
def power():
    (source,) = examples("architecture.md", "slang")
    Path("power.slang").write_text(source)


def test_the_architecture_shows_the_ir_that_the_compiler_makes(power, capsys):
    (command,) = examples("architecture.md", "sh")
    assert main(shlex.split(command)[1:]) == 0
    printed = "".join(capsys.readouterr())
    lowered, derivative = examples("architecture.md", "ir")
    assert lowered in printed.partition(": optimised")[0]
    assert derivative in printed.partition(": final")[2]


def test_the_architecture_shows_the_kernel_that_is_launched(power, opencl, monkeypatch):
    launches, launcher = [], Runner._launcher

    def watched(runner, device, kernel):
        launch = launcher(runner, device, kernel)
        return lambda *args: launches.append((kernel, *args)) or launch(*args)

    monkeypatch.setenv("SLANGDIFF_DEVICE", "0")
    monkeypatch.setattr(Runner, "_launcher", watched)
    exec("".join(examples("architecture.md", "python")), {})
    ((kernel, values, groups, _),) = launches
    (listing,) = examples("architecture.md", "c")
    assert re.search(".*".join(re.escape(part.strip()) for part in listing.split("...")), kernel.source, re.S)
    launch = f"`count` {values[0]:,} and `rounds` {values[1]}, in {groups} groups of {kernel.group_size} threads"
    assert launch in (ROOT / "docs" / "architecture.md").read_text()


@pytest.mark.parametrize("page", ["architecture.md", "glossary.md"])
def test_the_places_that_a_page_names_exist(page):
    paths = [f"/{x.relative_to(ROOT).as_posix()}" for top in ("slangdiff", "tests") for x in (ROOT / top).rglob("*")]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs" / page).read_text())
    assert named
    assert not [x for x in named if x != "slangdiff/" and not any(y.endswith(f"/{x.rstrip('/')}") for y in paths)]

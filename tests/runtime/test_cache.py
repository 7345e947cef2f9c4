"""A kernel that was generated once is read from disk, for as long as nothing that affects it has changed."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import slangdiff as sd
from slangdiff.backends.opencl.device import OpenCLDevice
from slangdiff.compilation import Compilation
from slangdiff.runtime import cache

SCALE = "float scale(float x) { return x * 2.0; }"
SCRIPT = f"import sys, slangdiff as sd\nassert sd.loads({SCALE!r}, schedule='items').scale(3.0) == 6\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SLANGDIFF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load(on_opencl, monkeypatch):
    """Every module that it gives starts afresh, as one in another process would."""
    monkeypatch.setattr(cache, "_compiler", lambda: "this one")
    return lambda text=SCALE, **options: on_opencl(text, **{"schedule": "items"} | options)


@pytest.fixture
def generated(monkeypatch):
    """The requests that reach the compiler."""
    requests, kernel = [], Compilation.kernel
    monkeypatch.setattr(Compilation, "kernel", lambda *args: requests.append(args[2]) or kernel(*args))
    return requests


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, laid out as in a wheel."""
    package = shutil.copytree(Path(sd.__file__).parent, tmp_path / "site" / "slangdiff")
    return shutil.copytree(Path(__file__).parents[2] / "templates", package / "templates").parent


def start(installed, script):
    return subprocess.Popen([sys.executable, "-c", script], cwd=installed.parent)


def test_a_kernel_is_generated_once(load, generated):
    assert load().scale(3.0) == load().scale(3.0) == 6
    assert len(generated) == 1


def test_a_glsl_kernel_is_generated_once_too(load, on_glsl, generated):
    source = "[Differentiable] float f(float x, float w[2]) { return x * w[0] + w[1]; }"
    for x in ([1.0, 2.0], [3.0, 4.0]):
        assert on_glsl(source).f.vjp((x, [5.0, 6.0]), 1.0)["w"].tolist() == [sum(x), 2]
    assert len(generated) == 1


def test_a_cached_kernel_writes_only_the_buffers_that_it_did_before(load, generated):
    source = "RWStructuredBuffer<int> a, b; [numthreads(1, 1, 1)] void copy() { b[0] = a[0]; }"
    for value in (5, 7):
        target = np.zeros(1, np.int32)
        load(source).copy.dispatch(1, a=[value], b=target)  # a list is refused for a buffer that is written
        assert target[0] == value
    assert len(generated) == 1


def test_a_change_in_an_import_an_include_or_a_define_is_seen(load, tmp_path):
    def total(imported, included, defined):
        (tmp_path / "first.slang").write_text(f"static const float A = {imported};")
        (tmp_path / "second.h").write_text(f"#define B {included}")
        source = 'import first;\n#include "second.h"\nfloat scale(float x) { return x * (A + B + C); }'
        return load(source, include_dirs=[tmp_path], defines={"C": defined}).scale(1.0)

    assert [total(1, 1, 1), total(2, 1, 1), total(1, 2, 1), total(1, 1, 2)] == [3, 4, 4, 4]


def test_each_function_option_request_and_driver_has_entries_of_its_own(load, generated, monkeypatch):
    source = """
        interface I { float get(); }
        struct S : I { float get() { return 1.0; } }
        [Differentiable] float f(float x, float y) { return x * y; }
        float f(float2 x, float y) { return y; }
        float times<let N : int>(float x, float y) { return N * y; }
    """
    monkeypatch.setattr(OpenCLDevice, "launcher", lambda *_: lambda *_: None)  # nothing need be built
    name, pair = "f(float, float)", [1.0, 2.0]
    uses = [
        lambda: load(source)[name](pair, 1.0),
        lambda: load(source)[name](1.0, pair),
        lambda: load(source)["f(float2, float)"]([pair, pair], 1.0),
        lambda: load(source)["times<2>"](pair, 1.0),
        lambda: load(source)["times<3>"](pair, 1.0),
        lambda: load(source)[name].vjp((pair, pair), pair, wrt="x"),
        lambda: load(source)[name].vjp((pair, pair), pair, wrt="y"),
        lambda: load(source, optimize=False)[name](pair, 1.0),
        lambda: load(source, schedule="lanes")[name](pair, 1.0),
        lambda: load(source, conformances=[("I", "S", 4)])[name](pair, 1.0),
    ]
    for use in uses * 2:
        use()
    assert len(generated) == len(uses)
    monkeypatch.setattr(load()["scale"]._settings.device, "name", "a newer driver")
    uses[0]()
    assert len(generated) == len(uses) + 1


@pytest.mark.parametrize("file", ["opt/folding.py", "front/prelude/maths.slang", "templates/statements.j2"])
def test_a_change_to_the_compiler_changes_every_key(installed, monkeypatch, file):
    def digest(imported_at):
        monkeypatch.setattr(cache, "_IMPORTED_AT", imported_at)
        return cache._compiler.__wrapped__()

    monkeypatch.setattr(cache, "_PACKAGE", installed)
    monkeypatch.setattr(cache, "__file__", str(installed / "runtime" / "cache.py"))
    before = digest(time.time())
    (installed / file).write_text("another version")
    assert None is not digest(time.time()) != before is not None
    assert digest((installed / file).stat().st_mtime - 1) is None  # the old version may still be running


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + bytes([x[99] ^ 1]) + x[100:]])
def test_a_damaged_entry_is_made_again(load, generated, folder, damage):
    load().scale(3.0)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert load().scale(3.0) == load().scale(3.0) == 6
    assert len(generated) == 2


@pytest.mark.parametrize("setting", ["off", "a file/cache"])
def test_a_cache_that_is_off_or_cannot_be_written_is_no_error(load, generated, tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLANGDIFF_CACHE", setting)
    Path("a file").touch()
    assert load().scale(3.0) == load().scale(3.0) == 6
    assert len(generated) == 2 and os.listdir() == ["a file"]


def test_the_least_recently_used_entries_make_room_and_other_files_stay(load, generated, folder, monkeypatch):
    def use(tag):
        load(f"{SCALE} // {tag}").scale(3.0)
        for path in folder.iterdir():  # the file system's clock may be coarse
            os.utime(path, (0, path.stat().st_mtime - 10))
        return len(generated)

    monkeypatch.setattr(cache, "_MOST_BYTES", 2 * 4096)
    folder.mkdir()
    (folder / "notes.txt").touch()
    assert [use(tag) for tag in "abacab"] == [1, 2, 2, 3, 3, 4]
    assert len(list(folder.iterdir())) == 3 and (folder / "notes.txt").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_processes_that_race_or_are_killed_leave_a_cache_that_the_next_one_uses(opencl, installed):
    dying = "import os, slangdiff.runtime.cache as cache; cache.open = lambda *_: os.kill(os.getpid(), 9)\n"
    assert start(installed, dying + SCRIPT).wait() == -signal.SIGKILL
    assert [racer.wait() for racer in [start(installed, SCRIPT) for _ in range(2)]] == [0, 0]
    assert start(installed, SCRIPT + "assert not {'jinja2', 'slangdiff.pipeline'} & set(sys.modules)").wait() == 0


def test_the_driver_gets_ready_only_for_a_kernel_that_is_new(load, monkeypatch):
    notices = []
    monkeypatch.setattr(OpenCLDevice, "expect_build", lambda device: notices.append(device))
    assert load().scale(3.0) == load().scale(3.0) == 6
    assert len(notices) == 1


def test_a_process_that_is_refused_its_first_kernel_ends_cleanly_while_the_driver_gets_ready(opencl):
    script = """
import slangdiff as sd
try:
    sd.loads("groupshared float g; float f(float x) { g = x; GroupMemoryBarrierWithGroupSync(); return g; }").f([1, 2])
except sd.Error:
    print("refused")
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "refused\n", "")

"""Modules and functions can be sent to other processes, and shared by threads."""

import copy
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import slangdiff as sd

SOURCE = """
    import constants;
    [Differentiable] float power<let N : int>(float x) { return SCALE * GAIN * pow(x, N); }
    float pick(int x) { return 1.0; }
    float pick(float x) { return 2.0; }
    namespace Shapes { float area(float r) { return r * r; } }
"""


@pytest.fixture
def m(tmp_path, monkeypatch):
    """A module loaded through relative paths, from a working directory that is then left."""
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "constants.slang").write_text("static const float SCALE = 2.0;")
    (tmp_path / "main.slang").write_text(SOURCE)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        return sd.load("main.slang", include_dirs=["lib"], defines={"GAIN": 5}, device="interpreter")


def sent(value):
    return pickle.loads(pickle.dumps(value))


def python(script, input=b""):
    return subprocess.run([sys.executable, "-c", script], input=input, capture_output=True, timeout=60)


def test_modules_namespaces_overloads_and_instances_pickle_with_their_options(m):
    assert sent(m)["power<2>"](4.0) == sent(sent(m["power<2>"]))(4.0) == 2 * 5 * 4**2
    assert (sent(m["pick(int)"])(0), sent(m["pick(float)"])(0)) == (1, 2)
    assert sent(m.Shapes).area(3.0) == sent(m.Shapes.area)(3.0) == 9


def test_a_function_that_arrives_twice_is_compiled_once(m):
    assert sent(m.Shapes.area) is sent(m.Shapes.area)


def test_a_pickle_holds_its_main_file_and_notices_a_changed_import(m, tmp_path):
    (tmp_path / "main.slang").unlink()
    pickled = pickle.dumps(m)
    (tmp_path / "lib" / "constants.slang").write_text("static const float SCALE = 3.0;")
    with pytest.raises(sd.Error, match="imports or includes has changed since it was pickled"):
        pickle.loads(pickled)
    (tmp_path / "lib" / "constants.slang").write_text("static const float SCALE = 2.0;")
    assert pickle.loads(pickled)["power<0>"](1.0) == 10


def test_a_deep_copy_is_the_same_object(m):
    assert copy.deepcopy([m, m.Shapes.area]) == [m, m.Shapes.area]


def test_a_function_that_has_run_on_a_pyopencl_device_runs_in_another_process(on_opencl):
    scale = on_opencl("float scale(float x) { return x * 2.0; }", schedule="items").scale
    assert scale(1.0) == 2
    finished = python("import pickle, sys; print(pickle.load(sys.stdin.buffer)(4.0))", pickle.dumps(scale))
    assert finished.stdout.split() == [b"8.0"], finished.stderr


def test_threads_can_race_to_compile_one_module(m):
    gate = threading.Barrier(8)

    def slope(n):
        gate.wait()
        return m[f"power<{n}>"].vjp(2.0, 1.0)["x"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(slope, [1, 2, 3, 4] * 2)) == [10 * n * 2 ** (n - 1) for n in [1, 2, 3, 4] * 2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_thread_compiles_raises_where_it_would_hang():
    finished = python("""if True:
        import os, signal, threading, slangdiff as sd
        f = sd.loads("float f() { return 1.0; }", device="interpreter").f
        compiling = f._compilation.working()
        thread = threading.Thread(target=compiling.__enter__)
        thread.start()
        thread.join()
        if os.fork() == 0:
            signal.alarm(20)
            f()
        os.wait()
        os._exit(0)
    """)
    assert b"forked while another thread was compiling" in finished.stderr

"""Choosing an OpenCL device, arrays that live on one, and the ways in which a driver can take its host down."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from numpy.testing import assert_array_equal

import slangdiff as sd
from slangdiff.backends import driver_guards
from slangdiff.backends.opencl import device as driver

SOURCE = """
    struct Pair : IDifferentiable { float a; float2 b; }
    RWStructuredBuffer<float> cells;
    [Differentiable] float product(float x, float y) { return x * y; }
    [Differentiable] float blend(Pair p) { return p.a * p.b.y; }
    [numthreads(1, 1, 1)] void bump(uint3 id : SV_DispatchThreadID) { cells[id.x] += 1; }
"""
LARGE = """
    float last(float x, int n) {
        float cells[SIZE];
        for (int i = 0; i <= n; i++) cells[i] = x + i;
        return cells[n / 2];
    }
"""


@pytest.fixture(scope="module")
def queue(new_queue):
    return new_queue()


@pytest.fixture(scope="module")
def m():
    return sd.loads(SOURCE, device="interpreter")  # device arrays overrule this


def python(script, **environment):
    header = f"import os, sys, slangdiff as sd\nproduct = sd.loads({SOURCE!r}).product\n"
    environment = os.environ | {"SLANGDIFF_DEVICE": ""} | environment
    return subprocess.run(
        [sys.executable, "-c", header + script], env=environment, capture_output=True, text=True, timeout=60
    )


def test_a_device_is_named_by_index_by_name_or_as_a_pyopencl_object(opencl, queue):
    for device in (0, opencl.name[:6].upper(), opencl, queue.context, queue):
        assert sd.loads(SOURCE, device=device).product(2, 3) == 6


def test_an_unknown_device_is_an_error_on_first_use_that_lists_the_known_ones(opencl, monkeypatch):
    monkeypatch.setenv("SLANGDIFF_DEVICE", "abacus")
    module = sd.loads(SOURCE)
    with pytest.raises(sd.DeviceError, match=r"no device matches `abacus`. There are:\n  0: "):
        module.product(2, 3)


def test_with_no_driver_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(cl, "get_platforms", list)
    with pytest.raises(sd.DeviceError, match=r"no OpenCL device was found: install .*pocl"):
        sd.loads(SOURCE, device=0).product(2, 3)


def test_results_stay_on_the_device_of_the_arguments(m, queue):
    x = cl.array.to_device(queue, np.arange(6, dtype=np.float32))
    y = m.product(x, 2)
    assert isinstance(y, cl.array.Array) and y.context == queue.context
    assert_array_equal(y.get(), 2 * np.arange(6))


def test_device_arrays_are_broadcast_converted_and_summed_there(m, queue):
    x, y = np.arange(12, dtype=np.int32).reshape(6, 2), np.arange(5, dtype=np.float32)
    column, row = cl.array.to_device(queue, x)[1:, 1:], cl.array.to_device(queue, y)
    out = cl.array.to_device(queue, np.zeros(6, np.float32))

    grads = m.product.vjp((column, row), 1, out={"y": out[1:]})
    assert_array_equal(grads["x"].get(), np.full((5, 1), y.sum()))
    assert_array_equal(out.get(), [0, *[x[1:, 1].sum()] * 5])

    loss, grads = m.product.value_and_grad((row, 2))
    assert (loss.get(), grads["y"].get()) == (20, 10)


def test_a_pullback_owns_a_copy_of_a_device_array(m, queue):
    x = cl.array.to_device(queue, np.array([1, 2], np.float32))
    _, back = m.product.pullback((x, x))
    x.set(np.zeros(2, np.float32))
    assert_array_equal(back(1)["x"].get(), [1, 2])


def test_a_structured_device_array_is_a_struct(m, queue):
    pairs = np.array([(2, (0, 3)), (4, (0, 5))], [("a", "f4"), ("b", "f4", 2)])
    assert_array_equal(m.blend.jacobian((cl.array.to_device(queue, pairs),))["p"]["b"].get(), [[0, 2], [0, 4]])


def test_a_device_buffer_is_updated_in_place(m, queue):
    cells = cl.array.to_device(queue, np.zeros(4, np.float32))
    m.bump.dispatch(4, cells=cells)
    m.bump.dispatch(2, cells=cells[1:])
    assert_array_equal(cells.get(), [1, 2, 2, 1])


def test_a_call_with_device_arrays_is_not_run_as_an_earlier_one_with_host_arrays_was(queue):
    source = "[Differentiable] float f(DiffTensorView t, int i) { return t[i, 0] * t[i, 1]; }"
    f = sd.loads(source, device=queue.context).f
    t, rows = np.array([[0, 1], [2, 3], [4, 5]], np.float32), np.array([1, 2, 2, 0], np.int32)
    expected = [[1, 0], [3, 2], [2 * 5, 2 * 4]]

    assert_array_equal(f.vjp((t, rows), 1.0)["t"], expected)
    assert_array_equal(f.vjp((cl.array.to_device(queue, t), rows), 1.0)["t"].get(), expected)


def test_arrays_from_two_contexts_are_refused(m, new_queue, queue):
    x, y = (cl.array.to_device(q, np.ones(2, np.float32)) for q in (queue, new_queue()))
    with pytest.raises(sd.ArgumentError, match="must share a context"):
        m.product(x, y)


def test_a_device_with_memory_of_its_own_gets_copies_and_gives_results_back(opencl, monkeypatch):
    monkeypatch.setattr(driver, "kind", lambda _: "GPU")
    module, x, cells = sd.loads(SOURCE, device=cl.Context([opencl])), np.arange(1000), np.ones(3, np.float32)
    loss, grads = module.product.value_and_grad((x, 2))
    module.bump.dispatch(2, cells=cells)
    assert (loss, grads["y"], grads["x"].tolist()) == (2 * x.sum(), x.sum(), [2] * 1000)
    assert cells.tolist() == [2, 2, 1]


def test_double_is_refused_on_a_device_that_lacks_it(opencl, monkeypatch):
    monkeypatch.setattr(driver, "has_doubles", lambda _: False)
    with pytest.raises(sd.DeviceError, match="uses `double`"):
        sd.loads("double twice(double x) { return 2 * x; }", device=cl.Context([opencl])).twice(1)


def test_threads_can_share_a_function(on_opencl):
    product, x = on_opencl(SOURCE).product, np.arange(1000)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: product(x[: 500 + k], k), range(200)))
    for k, result in enumerate(results):
        assert_array_equal(result, x[: 500 + k] * k)


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_groups_shrink_so_that_large_local_arrays_fit_the_stack(on_opencl, schedule):
    last = on_opencl(LARGE, defines={"SIZE": 300_000}, schedule=schedule).last
    assert_array_equal(last(np.arange(70), 299_998), np.arange(70) + 149_999)


def test_an_array_too_large_for_one_thread_is_an_error(on_opencl, opencl):
    if not opencl.type & cl.device_type.CPU:
        pytest.skip("only a CPU keeps arrays on a stack")
    with pytest.raises(sd.DeviceError, match="bytes of arrays for each thread"):
        on_opencl(LARGE, defines={"SIZE": 16_000_000}).last(1, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_use_after_a_fork_raises_where_it_would_hang(opencl):
    finished = python("product(1, 2)\nif os.fork() == 0:\n    product(1, 2)\nelse:\n    os.wait()")
    assert "DeviceError: a driver was started before this process was forked" in finished.stderr


def test_a_missing_linker_is_an_error_where_pocl_would_abort(opencl, monkeypatch):
    monkeypatch.setattr(driver_guards, "_has_usual_toolchain", lambda: False)
    monkeypatch.setattr(driver_guards, "_TRIAL", "raise SystemExit(134)")
    with pytest.raises(sd.DeviceError, match=r"needs a linker .* `apt install gcc libc6-dev`"):
        driver_guards.require_linker(opencl.platform.version)


def test_the_driver_prints_nothing(opencl):
    finished = python("assert product([1, 2], 3).tolist() == [3, 6]", POCL_KERNEL_CACHE="0")
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")


def test_an_integer_that_does_not_fit_is_refused_on_a_device_too(queue):
    same = sd.loads("int same(int n) { return n; }").same
    numbers = cl.array.to_device(queue, np.array([-5, 2**40, 7], np.int64))
    assert same(numbers[::2]).get().tolist() == [-5, 7]
    with pytest.raises(sd.ArgumentError, match=f"but got {2**40}"):
        same(numbers[1:])


def test_the_refusal_of_a_group_that_overruns_the_stack_gives_its_size(opencl, monkeypatch):
    monkeypatch.setattr(driver_guards, "thread_stack_bytes", lambda: 8 << 20)
    if not opencl.type & cl.device_type.CPU:
        pytest.skip("only a CPU keeps arrays on a stack")
    source = f"""{LARGE} RWStructuredBuffer<float> b;
        [numthreads(128, 1, 1)] void run(uint i : SV_GroupIndex) {{
            b[i] = last(b[i], i);
            GroupMemoryBarrierWithGroupSync();
        }}"""
    run = sd.loads(source, defines={"SIZE": 20_000}, device=cl.Context([opencl])).run
    with pytest.raises(sd.DeviceError, match=r"80,000 bytes .* 10,240,000 for its group of 128, .* 6,291,456"):
        run.dispatch(128, b=np.zeros(128, np.float32))


def with_cache_home(folder):
    """Calls `product` with the caches in `folder`. The result, or else the error."""
    script = "os.environ.pop('POCL_CACHE_DIR', None)\nprint(product(2, 3))"
    finished = python(script, XDG_CACHE_HOME=str(folder), PYOPENCL_NO_CACHE="0")
    return (finished.stdout + finished.stderr).splitlines()[-1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep caches elsewhere")
def test_a_cache_home_that_cannot_be_made_is_named(opencl, tmp_path):
    (tmp_path / "file").touch()
    assert re.search("DeviceError: .* set XDG_CACHE_HOME", with_cache_home(tmp_path / "file" / "cache"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep caches elsewhere")
def test_a_damaged_cache_home_is_an_error_that_says_what_to_delete(opencl, tmp_path):
    assert with_cache_home(tmp_path) == "6.0"
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        os.truncate(path, path.stat().st_size // 2)
    assert re.search("DeviceError: .* delete the folders `pytools` and `pocl`", with_cache_home(tmp_path))


def test_calls_on_device_arrays_are_queued_and_do_not_wait(new_queue):
    queue = new_queue()
    other = cl.CommandQueue(queue.context)
    f = sd.loads("[Differentiable] float f(float x, float k) { return k * x * x; }").f
    x, ones = cl.array.to_device(queue, np.float32([1, 2])), cl.array.to_device(other, np.float32([1, 1]))
    k = np.array(3, np.float32)
    f.vjp((f(x, k), k), ones)["k"].get()
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    gradients = f.vjp((f(x, k), k), ones)  # a wait here would never end
    k[...] = 0
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert gradients["x"].get().tolist() == [18, 72] and gradients["k"].get() == 9 + 144

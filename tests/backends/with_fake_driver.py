"""NVIDIA's real bindings over `fake_libcuda.cpp`. test_cuda.py runs these in a process of their own."""

import ctypes
import gc
import itertools
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

sys.modules["pyopencl"] = None  # as if it were not installed
DRIVER = ctypes.CDLL(os.environ["FAKE_LIBCUDA"], ctypes.RTLD_GLOBAL)
DRIVER.take_calls.restype = ctypes.c_char_p

import slangdiff as sd  # noqa: E402
from slangdiff.backends.cuda import device, nvidia  # noqa: E402
from slangdiff.backends.cuda.arrays import Home  # noqa: E402
from slangdiff.backends.cuda.memory import CudaMemory  # noqa: E402
from slangdiff.cli import main  # noqa: E402
from slangdiff.runtime.memory import on_host  # noqa: E402

SOURCE = "[Differentiable] float f(float x, float k) { return k * x * x; }"


def calls():
    """Since the last look: how many of each kind, and on which streams."""
    lines = [line.split() for line in DRIVER.take_calls().decode().splitlines()]
    return Counter(kind for kind, _ in lines), {int(stream) for _, stream in lines}


@pytest.fixture(scope="module", autouse=True)
def images(tmp_path_factory):
    """NVRTC builds each kernel, and the emulator's build then runs in its place."""
    folder, serials, build = tmp_path_factory.mktemp("images"), itertools.count(), nvidia.build

    def both(source, name, capability):
        assert capability == 90 and build(source, name, capability)[0].startswith(b"\x7fELF")
        path = folder / f"{next(serials)}.so"
        path.write_bytes(device.stand_in().card.build(source, name))
        return bytes(path) + b"\0", ""

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvidia, "build", both)
        yield


def test_the_cards_are_listed(capsys):
    assert main(["devices"]) == 0
    assert "0: Fake (GPU, sm_90, CUDA 13.2), CUDA, 3 multiprocessors, 8.0 GiB" in capsys.readouterr().out


@pytest.mark.parametrize("card", [0, "virtual"])
def test_a_call_from_any_thread_is_right_and_leaves_nothing_behind(card):
    f, x = sd.loads(SOURCE, "cuda", device=card).f, np.linspace(0, 1, 5000, dtype=np.float32)
    with ThreadPoolExecutor() as pool:
        found = pool.submit(f.vjp, (x, 3.0), 1.0).result()
    np.testing.assert_allclose(found["x"], 6 * x, rtol=1e-6)
    assert found["k"] == pytest.approx(np.sum(x.astype(float) ** 2), rel=1e-6)
    assert f.vjp((x, 2.0), 1.0)["x"][-1] == 4
    assert DRIVER.live_blocks() == DRIVER.pushed_contexts() == 0
    del f
    gc.collect()
    counts, _ = calls()
    assert counts["load"] == counts["unload"] > 0


def test_arrays_on_the_card_stay_there_and_on_their_stream():
    memory = CudaMemory([Home(device.numbered(0), 42).empty((1,), np.dtype("f"))])
    x, k = memory.empty((2, 500), np.dtype("e")), memory.empty((), np.dtype("f"))
    memory.assign(x, np.arange(500.0))
    memory.assign(k, np.array(3.0))
    f, x = sd.loads(SOURCE, "cuda").f, x.transpose((1, 0))
    f.vjp((x, k), k)
    calls()
    found = f.vjp((x, k), k)
    counts, streams = calls()
    assert counts["launch"] == 3 and streams == {42}  # one makes floats of the halves
    assert not counts.keys() & {"upload", "download", "wait"}
    found["k"].__dlpack__(stream=43)
    assert calls() == (Counter(record=1, follow=1), {42, 43})
    assert on_host(found["k"]) == pytest.approx(6 * np.sum(np.arange(500.0) ** 2))
    assert on_host(found["x"])[7, 1] == 126


def test_a_full_card_says_so():
    with pytest.raises(sd.DeviceError, match=r"Fake .* cannot allocate [\d,]+ bytes \(CUDA_ERROR_OUT_OF_MEMORY\)"):
        sd.loads(SOURCE, "cuda").f(np.zeros(1 << 24, np.float32), 1.0)
    assert DRIVER.pushed_contexts() == 0


def test_a_driver_that_is_older_than_nvrtc_is_named(monkeypatch):
    monkeypatch.setattr(device.numbered(0).card, "_version", (11, 8))
    with pytest.raises(sd.DeviceError, match="cannot run what NVRTC"):
        sd.loads(SOURCE, "cuda").f(1.0, 1.0)

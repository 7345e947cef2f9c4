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
from slangdiff.cli import main  # noqa: E402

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


def test_a_full_card_says_so():
    with pytest.raises(sd.DeviceError, match=r"Fake .* cannot allocate [\d,]+ bytes \(CUDA_ERROR_OUT_OF_MEMORY\)"):
        sd.loads(SOURCE, "cuda").f(np.zeros(1 << 24, np.float32), 1.0)
    assert DRIVER.pushed_contexts() == 0


def test_a_driver_that_is_older_than_nvrtc_is_named(monkeypatch):
    monkeypatch.setattr(device.numbered(0).card, "_version", (11, 8))
    with pytest.raises(sd.DeviceError, match="cannot run what NVRTC"):
        sd.loads(SOURCE, "cuda").f(1.0, 1.0)

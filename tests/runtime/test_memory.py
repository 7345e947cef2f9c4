"""A pullback that is dropped leaves nothing behind, on the host or on the device."""

import gc
from pathlib import Path

import numpy as np
import pytest

SOURCE = "StructuredBuffer<float> b; [Differentiable] float f(float x, float k) { return x * x * k * b[0]; }"
PAGES = Path("/proc/self/statm")


def resident_pages():
    return int(PAGES.read_text().split()[1])


@pytest.mark.skipif(not PAGES.exists(), reason="it reads the memory of the process from Linux")
@pytest.mark.slow
def test_ten_thousand_pullbacks_leave_memory_flat(new_queue, on_opencl):
    """Each saves a page from the host and one on the device, whose memory on a CPU is that of the process."""
    import pyopencl.array

    f, ones = on_opencl(SOURCE).f, np.ones(1024, np.float32)
    on_device = pyopencl.array.to_device(new_queue(), ones)

    def make_and_drop(count):
        for k in range(count):
            _, back = f.pullback({"x": ones, "k": k, "b": on_device if k % 4 == 0 else ones})
            assert k % 50 != 1 or back(1.0)["k"] == 1024
        return resident_pages()

    gc.disable()  # what only the cycle collector frees would pile up between its rounds
    try:
        before = make_and_drop(100)
        assert make_and_drop(10_000) - before < 250
    finally:
        gc.enable()

"""Ctrl-C ends any call. Each case has a process of its own, since a kernel that is left running cannot be stopped."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")

HEADER = '''
import signal, sys, numpy as np, slangdiff as sd
from slangdiff.backends import waiting
waiting._GRACE_SECONDS = waiting._PATIENCE_SECONDS = 0.05
signal.signal(signal.SIGALRM, signal.default_int_handler)
SOURCE = """
    RWStructuredBuffer<float> cells;
    [Differentiable] float shrink(float x, float rate) { while (x > 1.0) x *= rate; return x; }
    [numthreads(1, 1, 1)] void run(uniform float rate) { cells[0] = shrink(3.0, rate); }
    float wave(float x, int n) { for (int i = 0; i < n; i++) x = sin(x); return x; }
"""
m = sd.loads(SOURCE, device=0)

def is_interrupted(call, seconds=0.2):
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    return False
'''
ON_DEVICE = """
import pyopencl as cl, pyopencl.array
from slangdiff.runtime import selection
x = cl.array.to_device(selection.select(0).queue, np.array(3, np.float32))
"""


def python(script):
    return subprocess.run([sys.executable, "-c", HEADER + script], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("", "m.shrink(3.0, rate)"),
        ("", "m.run.dispatch(1, rate=rate, cells=np.zeros(1, np.float32))"),
        (ON_DEVICE, "m.run.dispatch(1, rate=x * 0 + rate, cells=np.zeros(1, np.float32))"),
    ],
    ids=["call", "dispatch", "with a device array"],
)
def test_an_endless_loop_is_interrupted_and_a_later_call_says_why_it_cannot_run(opencl, setup, call):
    finished = python(f"{setup}\nf = lambda rate: {call}\nf(0.5)\nassert is_interrupted(lambda: f(1.0))\nf(0.5)")
    assert finished.returncode == 1
    assert "DeviceError: the kernel of an interrupted call is still running" in finished.stderr.splitlines()[-1]


@pytest.mark.parametrize("target", ["opencl", "glsl"])
def test_an_interrupt_at_any_moment_leaves_the_kernel_its_memory_and_later_calls_work(request, target):
    request.getfixturevalue("opengl" if target == "glsl" else "opencl")
    finished = python(f"""
waiting._GRACE_SECONDS, waiting._PATIENCE_SECONDS = 0, 60
wave, x = sd.loads(SOURCE, "{target}", device=0).wave, np.ones(9_000_000, np.float32)  # freeing so much unmaps it
wave(x, 1)
moments = np.geomspace(1e-5, 2e-3, 12)
assert sum(is_interrupted(lambda: wave(x, 1), seconds) and wave(0.0, 1) == 0 for seconds in moments)
assert np.allclose(wave(x, 2), np.sin(np.sin(1)))
""")
    assert finished.returncode == 0, finished.stderr


def test_the_run_command_exits_with_130(opencl, tmp_path):
    finished = python(f"""
from slangdiff.cli import main
path = {str(tmp_path / "endless.slang")!r}
print(SOURCE, file=open(path, "w"), flush=True)
main(["run", path, "-f", "shrink", "--device", "0", "3", "0.5"])
signal.setitimer(signal.ITIMER_REAL, 1)
sys.exit(main(["run", path, "-f", "shrink", "--device", "0", "3", "1"]))
""")
    assert (finished.returncode, finished.stdout.split(), finished.stderr) == (130, ["result", "=", "0.75"], "")

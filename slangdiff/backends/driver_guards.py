"""Ways in which an OpenCL driver hangs or kills the process that hosts it, each turned into an error beforehand."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import sys

from slangdiff.errors import DeviceError

LLVMPIPE_PASSES = 65535  # through all the loops of a thread, after which it ends each with no error

_DEFAULT_STACK = {"darwin": 512 << 10, "win32": 1 << 20}.get(sys.platform, 2 << 20)
_LINKED_LIBRARIES = (
    ("/usr/lib*/gcc/*/*/libgcc.a",),
    ("/usr/lib*/libc.so", "/usr/lib/*/libc.so"),
)
_TRIAL = """
import sys, pyopencl as cl
platform = next(platform for platform in cl.get_platforms() if platform.version == sys.argv[1])
context = cl.Context(platform.get_devices()[:1])
program = cl.Program(context, "kernel void trial(global int *x) { *x = 1; }").build()
program.trial(cl.CommandQueue(context), (1,), (1,), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)).wait()
"""

_owner: int | None = None  # the process that started the drivers


def claim_drivers() -> None:
    """Call before any use of a driver. Its threads do not survive a fork, so a child would wait for them for ever."""
    global _owner
    if _owner is None:
        _owner = os.getpid()
    elif _owner != os.getpid():
        raise DeviceError(
            "a driver was started before this process was forked, and cannot be used in the child: "
            "start workers with the `spawn` method of multiprocessing"
        )


def thread_stack_bytes() -> int:
    """The stack of the threads on which a CPU driver runs kernels."""
    if sys.platform == "linux":
        import resource

        limit, _ = resource.getrlimit(resource.RLIMIT_STACK)
        if limit != resource.RLIM_INFINITY:
            return limit
    return _DEFAULT_STACK


def require_linker(platform_version: str) -> None:
    """PoCL links each new kernel with the system's `ld`, and aborts the process if that fails."""
    if sys.platform != "linux" or _has_usual_toolchain():
        return
    # A toolchain in an unusual place may still serve, and only trying tells.
    trial = subprocess.run(
        [sys.executable, "-c", _TRIAL, platform_version],
        env=os.environ | {"POCL_KERNEL_CACHE": "0"},
        capture_output=True,
    )
    if trial.returncode != 0:
        raise DeviceError(
            "the OpenCL driver PoCL needs a linker and the C library's development files to build kernels: "
            "install them with `apt install gcc libc6-dev` or `dnf install gcc`"
        )


def _has_usual_toolchain() -> bool:
    return bool(shutil.which("ld")) and all(any(map(glob.glob, places)) for places in _LINKED_LIBRARIES)

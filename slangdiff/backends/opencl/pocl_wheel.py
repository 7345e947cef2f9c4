"""Makes the PoCL that we install compile for the processor that it runs on.

It picks its library of built-in functions by the processor's features, but compiles for the processor that LLVM 14
names, which for a later one is an older model or `generic`. With an older model, kernel and library pass wide vectors
differently, which crashes or gives wrong doubles. With `generic`, nothing builds. Later releases of PoCL compile for
the library's own processor. This one has no setting for that, so the name is replaced in its record of the device.
"""

from __future__ import annotations

import ctypes

import pyopencl as cl

VERSION = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_DEVICE_VERSION = "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-"
_NAME_OFFSET = 0x280  # of `llvm_cpu` in `struct _cl_device_id`, in that one build


def correct_processor(device: cl.Device) -> None:
    """Call before building for `device`. That of any other driver is left alone."""
    if device.platform.version == VERSION and device.version.startswith(_DEVICE_VERSION):
        name = processor(device.native_vector_width_float, bool(device.single_fp_config & cl.device_fp_config.FMA))
        strdup = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
        ctypes.c_void_p.from_address(device.int_ptr + _NAME_OFFSET).value = strdup(name.encode())  # PoCL owns it


def processor(register_lanes: int, has_fma: bool) -> str:
    """The first one with these features, which the driver reads from the hardware."""
    return {16: "skylake-avx512", 8: "haswell" if has_fma else "sandybridge"}.get(register_lanes, "x86-64")

"""`slangdiff devices`: what `--device`, `device=` and SLANGDIFF_DEVICE can name. Each target counts its own."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator

from slangdiff.backends.glsl import device as opengl
from slangdiff.backends.opencl import device as opencl
from slangdiff.errors import DeviceError


def _opencl() -> Iterator[str]:
    for device in opencl.available():
        units, memory = device.max_compute_units, device.global_mem_size / 2**30
        doubles = "" if opencl.has_doubles(device) else ", no double precision"
        yield f"{opencl.describe(device)}, OpenCL, {units} compute units, {memory:.1f} GiB{doubles}"


def _opengl() -> Iterator[str]:
    return (f"{device.name}, for the target glsl" for device in opengl.available())


def main(_: Namespace) -> int:
    """Fails only if neither target has a device."""
    problems = []
    for listing in (_opencl, _opengl):
        try:
            for index, line in enumerate(listing()):
                print(f"{index}: {line}")
        except DeviceError as error:
            problems.append(str(error))
    if len(problems) > 1:
        raise DeviceError("\n".join(problems))
    for problem in problems:
        print(f"note: {problem}", file=sys.stderr)
    return 0

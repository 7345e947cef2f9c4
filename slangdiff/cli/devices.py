"""`slangdiff devices`: what `--device`, `device=` and SLANGDIFF_DEVICE can name."""

from __future__ import annotations

from argparse import Namespace

from slangdiff.runtime import opencl


def main(_: Namespace) -> int:
    for index, device in enumerate(opencl.available()):
        units, memory = device.max_compute_units, device.global_mem_size / 2**30
        doubles = "" if opencl.has_doubles(device) else ", no double precision"
        print(f"{index}: {opencl.describe(device)}, OpenCL, {units} compute units, {memory:.1f} GiB{doubles}")
    return 0

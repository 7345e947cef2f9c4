"""A card that is the CPU: the system's C++ compiler builds CUDA C, between the two headers beside this file.

It shows whether the code is right, barriers and shuffles included. It says nothing of a GPU's rounding or speed.
"""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from slangdiff.backends import driver_guards
from slangdiff.backends.cuda.card import Card, Entry
from slangdiff.backends.waiting import DriverThread
from slangdiff.errors import DeviceError

_FLAGS = ("-std=c++17", "-w", "-ffp-contract=off", "-fno-exceptions", "-fvisibility=hidden", "-fPIC", "-shared")
_FILE = '#include "emulated_builtins.h"\n{source}\n#define SD_KERNEL {name}\n#include "emulated_threads.h"\n'
_SPARE_STACK = 256 << 10
_UNWRITTEN = 0xFF  # new memory holds NaNs, so that reading it shows


class Emulator(Card):
    name = "emulator"
    processors = 1
    memory_bytes = 1 << 30

    def __init__(self) -> None:
        driver_guards.claim_drivers()
        self._blocks: dict[int, np.ndarray[Any, Any]] = {}
        self._thread = DriverThread("slangdiff-cuda")
        self.is_backwards = False  # threads take their turns in the other order, which shows a missing barrier

    def build(self, source: str, name: str) -> bytes:
        compiler = shutil.which(os.environ.get("CXX", "c++"))
        if not compiler:
            raise DeviceError("the CUDA emulator needs a C++ compiler: `apt install g++`, or name one in CXX")
        with tempfile.TemporaryDirectory() as folder:
            image = Path(folder, "kernel.so")
            command = [compiler, *_FLAGS, f"-I{Path(__file__).parent}", "-o", str(image), "-x", "c++", "-"]
            text = _FILE.format(source=source, name=name)
            done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
            if done.returncode:
                raise DeviceError(f"{compiler} cannot build `{name}`. The fault is slangdiff's.\n{done.stderr}")
            return image.read_bytes()

    def load(self, image: bytes, name: str, threads: int, private_bytes: int = 0) -> Entry:
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            Path(file.name).write_bytes(image)
            run = ctypes.CDLL(file.name).sd_launch
        run.argtypes = [ctypes.c_uint, ctypes.c_uint, ctypes.c_size_t, ctypes.c_bool, ctypes.c_void_p]
        stack = _SPARE_STACK + private_bytes + len(image)  # unoptimised, each variable has a place

        def entry(groups: int, arguments: int, stream: int) -> None:
            work = functools.partial(run, groups, threads, stack, self.is_backwards, arguments)
            self._thread.require_idle()
            try:
                has_ended = self._thread.call(work)
            except BaseException:
                self._thread.abandon(lambda: None, list(self._blocks.values()))
                raise
            if not has_ended:
                raise DeviceError(f"the threads of `{name}` wait for each other at different places")

        return entry

    def allocate(self, size: int, stream: int) -> int:
        block = np.full(size, _UNWRITTEN, np.uint8)
        self._blocks[block.ctypes.data] = block
        return int(block.ctypes.data)

    def free(self, address: int, stream: int) -> None:
        del self._blocks[address]

    def clear(self, address: int, size: int, stream: int) -> None:
        ctypes.memset(address, 0, size)

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        ctypes.memmove(target.ctypes.data, address, target.nbytes)

    def wait(self, stream: int) -> None:
        """Nothing is ever pending, so this and the next two have nothing to do."""

    def order(self, first: int, second: int) -> None:
        pass

    def hold(self, owners: object, stream: int) -> None:
        pass

"""A card behind NVIDIA's driver, reached through NVIDIA's own bindings. NVRTC builds its kernels."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc  # type: ignore[import-untyped]

from slangdiff.backends import driver_guards
from slangdiff.backends.cuda.card import Card, Entry
from slangdiff.errors import DeviceError

_KEPT_BYTES = 1 << 30  # that our pool may hold on to, so that a warm call does not ask the system for memory
_SPIN_SECONDS = 1e-3
_NO_CARD = "no CUDA device was found ({}): install NVIDIA's driver, or choose the device `emulator` or another target"
_NO_NVRTC = 'CUDA kernels are built by NVRTC, which was not found: in a clone of slangdiff, `pip install ".[cuda]"`'


def _call(function: Any, *args: object) -> Any:
    """Each function of the bindings gives its status, and then its result if it has one."""
    status, *results = function(*args)
    if status:
        raise DeviceError(f"CUDA's `{function.__name__}` failed with {status.name}")
    return results[0] if results else None


def count() -> int:
    """Of the cards. There is at least one."""
    driver_guards.claim_drivers()
    try:
        _call(driver.cuInit, 0)
    except (RuntimeError, DeviceError) as error:  # the bindings raise the first if there is no driver at all
        raise DeviceError(_NO_CARD.format(error if isinstance(error, DeviceError) else "there is no driver")) from None
    return int(_call(driver.cuDeviceGetCount))


def _nvrtc_version() -> tuple[int, int]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise DeviceError(_NO_NVRTC) from None
    return major, minor


def build(source: str, name: str, capability: int, *options: str, fuses: bool = False) -> tuple[bytes, str]:
    """The image and the log. For a card that is newer than NVRTC, the image is PTX, which the driver finishes.

    A reverse sweep must retrace the forward one bit for bit, so for our code the compiler may not choose what it fuses.
    """
    version, known = _nvrtc_version(), _call(nvrtc.nvrtcGetSupportedArchs)
    if capability < min(known):
        raise DeviceError(
            f"NVRTC {version[0]} no longer builds for compute capability {capability / 10}: use the target `opencl`"
        )
    nearest = max(each for each in known if each <= capability)
    architecture, kind = ("sm", "CUBIN") if nearest == capability else ("compute", "PTX")
    ours = f"--gpu-architecture={architecture}_{nearest}", f"--fmad={str(fuses).lower()}", "--disable-warnings"
    flags = [flag.encode() for flag in (*ours, *options)]
    program = _call(nvrtc.nvrtcCreateProgram, source.encode(), f"{name}.cu".encode(), 0, [], [])

    def output(part: str) -> bytes:
        room = bytearray(_call(getattr(nvrtc, f"nvrtcGet{part}Size"), program))
        _call(getattr(nvrtc, f"nvrtcGet{part}"), program, room)
        return bytes(room)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = output("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise DeviceError(f"NVRTC cannot build `{name}`. The fault is slangdiff's or NVRTC's.\n{log}")
        return output(kind), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


class NvidiaCard(Card):
    """It works in the device's primary context, as PyTorch, CuPy and JAX do."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._held = deque[tuple[Any, object]]()  # each with the event that ends its use
        self._lock = threading.RLock()
        self._device = _call(driver.cuDeviceGet, ordinal)
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        self.capability = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR") + self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.memory_bytes = _call(driver.cuDeviceTotalMem, self._device)
        self._version = _call(driver.cuDriverGetVersion) // 1000, _call(driver.cuDriverGetVersion) % 1000 // 10
        model = _call(driver.cuDeviceGetName, 256, self._device).partition(b"\0")[0].decode()
        self.name = f"{model} (GPU, sm_{self.capability}, CUDA {self._version[0]}.{self._version[1]})"

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call(driver.cuDeviceGetAttribute, attribute, self._device))

    @functools.cached_property
    def _context(self) -> Any:
        return _call(driver.cuDevicePrimaryCtxRetain, self._device)

    @functools.cached_property
    def _pool(self) -> Any:
        """Our own, as the default one gives its memory back at each wait. Some virtual cards have none."""
        if not self._attribute("MEMORY_POOLS_SUPPORTED"):
            return None
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = _call(driver.cuMemPoolCreate, properties)
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        _call(driver.cuMemPoolSetAttribute, pool, threshold, driver.cuuint64_t(_KEPT_BYTES))
        return pool

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        driver_guards.claim_drivers()
        _call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def build(self, source: str, name: str) -> bytes:
        if (needed := _nvrtc_version()[0]) > self._version[0]:
            raise DeviceError(
                f"the driver of {self.name} cannot run what NVRTC {needed} builds: update it, or "
                f'`pip install "cuda-bindings[all]=={self._version[0]}.*"`'
            )
        return build(source, name, self.capability)[0]

    def load(self, image: bytes, name: str, threads: int, private_bytes: int = 0) -> Entry:
        module = _call(driver.cuModuleLoadData, image)
        function = _call(driver.cuModuleGetFunction, module, name.encode())

        def entry(groups: int, arguments: int, stream: int) -> None:
            _call(driver.cuLaunchKernel, function, groups, 1, 1, threads, 1, 1, 0, stream, arguments, 0)

        weakref.finalize(entry, self._unload, module).atexit = False
        return entry

    def _unload(self, module: Any) -> None:
        with contextlib.suppress(DeviceError), self.current():
            _call(driver.cuCtxSynchronize)  # its kernel may still be queued
            _call(driver.cuModuleUnload, module)

    def allocate(self, size: int, stream: int) -> int:
        if self._pool is None:
            status, address = driver.cuMemAlloc(size)
        else:
            status, address = driver.cuMemAllocFromPoolAsync(size, self._pool, stream)
        if status:
            raise DeviceError(f"{self.name} cannot allocate {size:,} bytes ({status.name})")
        return int(address)

    def free(self, address: int, stream: int) -> None:
        if self._pool is None:
            self.wait(stream)
            _call(driver.cuMemFree, address)
        else:
            _call(driver.cuMemFreeAsync, address, stream)

    def clear(self, address: int, size: int, stream: int) -> None:
        _call(driver.cuMemsetD8Async, address, 0, size, stream)

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        # The driver stages pageable memory before it returns. It would read pinned memory later, as a NumPy view of a
        # pinned tensor is, but memory that NumPy owns is never pinned.
        owner = source
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        staged = source if owner.flags.owndata else source.copy()
        _call(driver.cuMemcpyHtoDAsync, address, staged.ctypes.data, staged.nbytes, stream)

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        _call(driver.cuMemcpyDtoHAsync, target.ctypes.data, address, target.nbytes, stream)
        _call(driver.cuStreamSynchronize, stream)

    def wait(self, stream: int) -> None:
        """It polls, so that Ctrl-C ends it. The kernel then runs on, in memory that is freed only after it."""
        start = time.perf_counter()
        while driver.cuStreamQuery(stream)[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
            if (waited := time.perf_counter() - start) > _SPIN_SECONDS:
                time.sleep(min(waited / 50, 0.05))
        _call(driver.cuStreamSynchronize, stream)  # raises if a kernel failed

    def _event(self, stream: int) -> Any:
        event = _call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        _call(driver.cuEventRecord, event, stream)
        return event

    def order(self, first: int, second: int) -> None:
        if first != second:
            with self.current():
                _call(driver.cuStreamWaitEvent, second, event := self._event(first), 0)
                _call(driver.cuEventDestroy, event)

    def hold(self, owners: object, stream: int) -> None:
        """What has ended is let go at a later call."""
        with self._lock, self.current():
            self._held.append((self._event(stream), owners))
            while self._held and driver.cuEventQuery(self._held[0][0])[0] != driver.CUresult.CUDA_ERROR_NOT_READY:
                _call(driver.cuEventDestroy, self._held.popleft()[0])

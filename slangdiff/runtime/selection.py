"""From what a user says about a device to the device. A driver's package is imported only if it is wanted."""

from __future__ import annotations

import os
from numbers import Integral
from typing import Any

from slangdiff.errors import ArgumentError, DeviceError
from slangdiff.runtime.device import Device


def check_choice(choice: object, target: str = "opencl") -> None:
    """Refuses what could never name a device, without looking for any."""
    if choice is None or isinstance(choice, str | Integral):
        return
    if target == "glsl":
        raise ArgumentError(
            f"with `glsl`, `device` must be an index or part of a name, but got {type(choice).__name__}"
        )
    import pyopencl as cl

    if not isinstance(choice, cl.Device | cl.Context | cl.CommandQueue):
        raise ArgumentError(
            "`device` must be an index, part of a name, or a pyopencl Device, Context or CommandQueue, "
            f"but got {type(choice).__name__}"
        )
    from slangdiff.backends import driver_guards

    driver_guards.claim_drivers()  # whoever made the object has started them


def select(choice: Any, target: str = "opencl") -> Device:
    if choice is None:
        choice = os.environ.get("SLANGDIFF_DEVICE") or 0
    if isinstance(choice, str) and choice == "interpreter":
        from slangdiff.backends.interpreter.device import InterpreterDevice

        return InterpreterDevice()
    if target == "glsl":
        from slangdiff.backends.glsl import device as opengl

        found = opengl.available()
        return found[_index(str(choice), [device.name for device in found])]

    from slangdiff.backends.opencl import device as opencl

    if not isinstance(choice, str | Integral):
        return opencl.open_device(choice)
    devices = opencl.available()
    names = [opencl.describe(device) for device in devices]
    return opencl.open_device(devices[_index(str(choice), names)])


def _index(choice: str, names: list[str]) -> int:
    is_index = choice.removeprefix("-").isdecimal()
    for index, name in enumerate(names):
        if index == int(choice) if is_index else choice.lower() in name.lower():
            return index
    listing = "".join(f"\n  {index}: {name}" for index, name in enumerate(names))
    raise DeviceError(f"no device matches `{choice}`. There are:{listing}\n  interpreter")

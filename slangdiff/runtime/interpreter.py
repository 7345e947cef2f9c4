"""The IR interpreter as a device. It is slow, needs no driver and builds nothing."""

from __future__ import annotations

from slangdiff.codegen.abi import Kernel
from slangdiff.codegen.simulate import simulate
from slangdiff.runtime.device import Device, Launcher, Layout, Preference


class InterpreterDevice(Device):
    name = "interpreter"
    groups = 16
    sums_in_copies = True

    def layouts(self, preference: Preference, tiny: bool) -> list[Layout]:
        return [("items", 1)]

    def launcher(self, kernel: Kernel) -> Launcher:
        return lambda values, _: simulate(kernel, list(values))

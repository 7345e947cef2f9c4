"""A back end is one package and one row. This one runs the interpreter on arrays of its own, and counts its traffic."""

import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import slangdiff as sd
from slangdiff.backends import BACKENDS, Backend
from slangdiff.backends.interpreter.device import InterpreterDevice
from slangdiff.backends.opencl.target import OPENCL
from slangdiff.cli import main
from slangdiff.runtime.device import Offer
from slangdiff.runtime.memory import HOST, DeviceMemory

SOURCE = "[Differentiable] float f(float x, float k) { return k * x * x; }"
traffic = Counter()


class ToyArray:
    offset = 0

    def __init__(self, cells):
        self.cells = cells

    def __getattr__(self, name):
        assert name in ("shape", "dtype", "size", "ndim", "nbytes", "strides", "flags", "base")
        return getattr(self.cells, name)


class ToyDevice(InterpreterDevice):
    name = "toy"

    def launcher(self, kernel):
        def launch(values, *rest):
            traffic.update(launches=1, host_arrays=sum(isinstance(x, np.ndarray) for x in values))
            InterpreterDevice.launcher(self, kernel)([getattr(x, "cells", x) for x in values], *rest)

        return launch


class ToyMemory(DeviceMemory):
    noun, device, member = "toy array", ToyDevice(), None

    def __init__(self, arrays):
        pass

    def zeros(self, shape, dtype):
        return ToyArray(np.zeros(shape, dtype))

    empty = zeros

    def total(self, partials, into):
        HOST.total(partials.cells, into.cells)

    def assign(self, target, source):
        traffic.update(host_arrays=isinstance(target, np.ndarray))
        getattr(target, "cells", target)[...] = source.cells


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    spellings = {**OPENCL.spellings, "mul": replace(OPENCL.spellings["mul"], format="{0} TIMES {1}")}
    parts = {
        "target": SimpleNamespace(PROFILES={"": replace(OPENCL, spellings=spellings)}),
        "device": SimpleNamespace(offers=lambda: [Offer("toy", "for play", ToyDevice)]),
        "memory": SimpleNamespace(MEMORY=ToyMemory),
    }
    for name, module in parts.items():
        monkeypatch.setitem(sys.modules, f"toy.{name}", module)
    monkeypatch.setitem(BACKENDS, "toy", Backend("toy", "Toy", adopts=lambda value: isinstance(value, ToyArray)))
    monkeypatch.delenv("SLANGDIFF_DEVICE", raising=False)
    traffic.clear()


def test_the_commands_know_it(tmp_path, capsys):
    (tmp_path / "f.slang").write_text(SOURCE)
    assert main(["translate", str(tmp_path / "f.slang"), "-t", "toy"]) == main(["devices"]) == 0
    printed = capsys.readouterr().out
    assert "k TIMES x" in printed and "0: toy, for play" in printed


def test_a_module_runs_on_it():
    assert sd.loads(SOURCE, "toy").f(3.0, 2.0) == 18 and traffic["launches"] == 1
    with pytest.raises(sd.ArgumentError, match="with `toy`, use `auto` or `items`"):
        sd.loads(SOURCE, "toy", schedule="lanes")


def test_chained_calls_on_its_arrays_never_touch_the_host():
    f, x, k = sd.loads(SOURCE).f, ToyArray(np.float32([1, 2])), ToyArray(np.array(3, np.float32))
    gradients = f.vjp((f(x, k), k), x)
    assert traffic == Counter(launches=2)
    assert gradients["x"].cells.tolist() == [18, 144] and gradients["k"].cells == 9 + 2 * 144

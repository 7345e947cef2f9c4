"""What programs that were written for the first release import, call and have stored."""

import importlib
import inspect
import pickle
import pkgutil
from pathlib import Path

import pytest

import slangdiff as sd
from slangdiff import slangtorch

OPTIONS = "*, device=None, include_dirs=(), defines=None, conformances=(), optimize=True, schedule='auto'"
SIGNATURES = {
    "sd.load": f"path, target='opencl', {OPTIONS}",
    "sd.loads": f"text, target='opencl', {OPTIONS}",
    "sd.gradcheck": "f, args=None, *, wrt=None, ranges=None, samples=16, seed=0",
    "f.jvp": "args, tangents",
    "f.vjp": "args, cotangent, wrt=None, out=None",
    "f.pullback": "args, wrt=None",
    "f.value_and_grad": "args, wrt=None",
    "f.hvp": "args, tangents, wrt=None",
    "f.jacobian": "args, wrt=None",
    "f.dispatch": "threads, /, **named",
    "slangtorch.loadModule": (
        "fileName, skipSlang=None, verbose=False, defines=None, includePaths=(), *, extraSlangFlags=(), **options"
    ),
}


def assert_takes(function, released):
    """It may have gained parameters, but only after those that go by position, and with defaults."""
    old = inspect.signature(eval(f"lambda {released}: None")).parameters
    new = {name: x.replace(annotation=x.empty) for name, x in inspect.signature(function).parameters.items()}
    assert {name: new.get(name) for name in old} == dict(old)
    by_position = [name for name, x in old.items() if x.kind < x.VAR_POSITIONAL]
    assert list(new)[: len(by_position)] == by_position
    assert all(x.default is not x.empty or x.kind is x.VAR_KEYWORD for name, x in new.items() if name not in old)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_keeps_its_parameters(name):
    owner, attribute = name.split(".")
    owners = {"sd": sd, "slangtorch": slangtorch, "f": sd.loads("void f() {}").f}
    assert_takes(getattr(owners[owner], attribute), SIGNATURES[name])


def test_jax_keeps_wrap():
    pytest.importorskip("jax")
    assert_takes(importlib.import_module("slangdiff.jax").wrap, "function")


def test_the_exported_names_stay():
    assert set(sd.__all__) >= {"ArgumentError", "CompileError", "DeviceError", "Error", "gradcheck", "load", "loads"}
    assert issubclass(sd.CompileError, sd.Error)
    assert {sd.Error, TypeError, ValueError} <= set(sd.ArgumentError.__mro__)
    assert {sd.Error, RuntimeError} <= set(sd.DeviceError.__mro__)


def test_no_module_hides_an_exported_name_once_it_is_imported():
    for module in pkgutil.walk_packages(sd.__path__, "slangdiff."):
        try:
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:  # of an extra
            assert not error.name.startswith("slangdiff")
    assert callable(sd.gradcheck) and all(callable(getattr(sd, name)) for name in sd.__all__)


def test_a_pickle_that_was_stored_by_an_earlier_version_still_loads():
    # It holds `float scaled(float x) { return GAIN * x; }` with GAIN defined as 3. Never write it again.
    module, function = pickle.loads(Path(__file__).with_name("stored.pickle").read_bytes())
    assert module.scaled(2.0) == function(2.0) == 6

"""`torch` and `jax` are the modules. Without one its tests are skipped, or in CI fail."""

import importlib
import os

import pytest


def optional(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs `pip install {name}`")


@pytest.fixture(scope="session")
def torch():
    return optional("torch")


@pytest.fixture(scope="session")
def jax():
    return optional("jax")


@pytest.fixture
def launches(monkeypatch):
    """The task, the bound arguments and the results of every kernel that runs."""
    from slangdiff.runtime.runner import Runner

    seen, run = [], Runner.run

    def recorded(self, task, bound, *rest, **named):
        seen.append((task, bound, results := run(self, task, bound, *rest, **named)))
        return results

    monkeypatch.setattr(Runner, "run", recorded)
    return seen

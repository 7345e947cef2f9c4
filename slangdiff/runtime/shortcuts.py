"""A call like an earlier one goes straight to its kernel: on a tiny batch, binding takes longer than the launch.

That serves calls of nothing but NumPy arrays which the kernel took as they were. Whether it can depends only on their
names, shapes, dtypes and flags, so the first such call is checked in full, and speaks for the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from slangdiff.abi.kernels import Key, Task
from slangdiff.abi.signature import RESULT, FieldPath
from slangdiff.ir.types import BOOL
from slangdiff.runtime.binding import Arguments
from slangdiff.runtime.device import Launcher
from slangdiff.runtime.memory import HOST, Array, overlaps_itself
from slangdiff.runtime.plans import LaunchPlan, Step
from slangdiff.runtime.runner import Results, Runner, collect

_MOST_SHORTCUTS = 256


@dataclass(frozen=True)
class _Shortcut:
    plan: LaunchPlan
    launch: Launcher
    positions: list[int | None]  # of each of the kernel's arguments among the given arrays, if it is one of them
    out: dict[Key, int]  # the positions of the arrays to overwrite, which come last
    has_views: bool

    def is_safe(self, given: list[Array]) -> bool:
        """Whether the arrays to overwrite overlap nothing, which can differ between calls that are otherwise alike."""
        if not self.out or (not self.has_views and len(set(map(id, given))) == len(given)):
            return True
        written, read = given[-len(self.out) :], given[: -len(self.out)]
        return all(HOST.apart(written, read)) and not any(map(overlaps_itself, written))

    def run(self, given: list[Array]) -> Results:
        plan = self.plan
        values = [_fresh(plan.steps[slot]) if k is None else given[k] for slot, k in enumerate(self.positions)]
        self.launch(values, plan.groups)
        return Results(collect(plan, values, {key: given[k] for key, k in self.out.items()}, HOST), plan.batch, HOST)


def _fresh(step: Step) -> Any:
    if step.source == "number":
        return step.number
    return (np.empty if step.source == "written" else np.zeros)(step.shape, step.dtype)


class Shortcuts:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._known: dict[object, _Shortcut | None] = {}
        fields = runner.binder.fields.items()
        self._scalars = {x[0]: field.scalar for x, field in fields if len(x) == 1 and not field.shape}

    def as_array(self, name: str, value: Any) -> Any:
        """A Python number that the scalar `name` is sure to accept, as an array. Anything else is left to binding."""
        scalar = self._scalars.get(name) if value.__class__ in (float, int) else None
        if scalar is None or scalar is BOOL or (scalar.is_integer and value.__class__ is float):
            return value
        fits = abs(value) < 1e38 if scalar.is_float else scalar.lowest <= value <= scalar.highest
        return np.array(value, scalar.code) if fits else value

    def as_arrays(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: x if x.__class__ is np.ndarray else self.as_array(name, x) for name, x in values.items()}

    def run(
        self,
        task: Task,
        bind: Callable[[], Arguments],
        values: Mapping[str, Any],
        wrt: frozenset[FieldPath] = frozenset(),
        cotangents: tuple[Any, ...] = (),
        out: Mapping[str, Any] | None = None,
    ) -> Results:
        """`Runner.run` on `bind()`, which must bind just these values, the result's cotangent if any, and `out`."""
        out = out or {}
        given = [*values.values(), *cotangents, *out.values()]
        kinds = [(x.shape, x.dtype, x.flags.num) for x in given if x.__class__ is np.ndarray]
        if len(kinds) < len(given):
            return self._runner.run(task, bind(), wrt)
        signature = (task, wrt, tuple(values), tuple(out), *kinds)
        shortcut = self._known.get(signature)
        if shortcut and shortcut.is_safe(given):
            return shortcut.run(given)
        bound = bind()
        results = self._runner.run(task, bound, wrt)
        if signature not in self._known:
            if len(self._known) >= _MOST_SHORTCUTS:
                self._known.clear()
            keys: list[Key] = [("input", (name,)) for name in values]
            keys += [("cotangent", (RESULT,)) for _ in cotangents]
            keys += [("gradient", (name,)) for name in out]
            self._known[signature] = self._learn(task, bound, wrt, dict(zip(keys, given, strict=True)))
        return results

    def _learn(
        self, task: Task, bound: Arguments, wrt: frozenset[FieldPath], given: dict[Key, Array]
    ) -> _Shortcut | None:
        runner, taken = self._runner, bound.arrays | bound.out
        if runner.binder.tensors or taken.keys() != given.keys() or any(taken[key] is not given[key] for key in given):
            return None
        if any(runner.binder.fields[path].scalar is BOOL for _, path in given):  # their values are checked too
            return None
        plan = runner.plan(task, bound, wrt)
        fitting = {step.key for step in plan.steps if step.key in given and _fits(given[step.key], step)}
        if plan.buffers or not plan.groups or any(x.source == "read" and x.key not in fitting for x in plan.steps):
            return None
        if any(array.dtype != runner.binder.fields[key[1]].scalar.code for key, array in given.items()):
            return None  # even one that the kernel ignores, as its range is checked
        position = {key: k for k, key in enumerate(given)}
        return _Shortcut(
            plan,
            runner.launcher(runner.settings.device, plan.kernel),
            positions=[position[step.key] if step.key in fitting else None for step in plan.steps],
            out={key: position[key] for key in bound.out},
            has_views=not all(array.flags.owndata for array in given.values()),
        )


def _fits(array: Array, step: Step) -> bool:
    return step.source in ("read", "written") and array.shape == step.shape and HOST.is_dense(array, step.dtype)

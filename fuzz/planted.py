"""Faults planted in the compiler by patching it, to show that the fuzzer would find their like."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest import mock

from slangdiff.ir.nodes import Rules, const
from slangdiff.ir.ops import OPS
from slangdiff.opt.induction import counters


@dataclass(frozen=True)
class Plant:
    name: str
    patch: Callable[[], AbstractContextManager[Any]]
    mode: str = "interpreter"
    first_seed: int = 0  # of those that show it: the quick tests start there


def _replacing(name: str, replacement: Callable[..., Any]) -> Callable[[], AbstractContextManager[Any]]:
    return lambda: mock.patch(f"slangdiff.{name}", replacement)


PLANTS = [
    Plant(
        "op table: the slope of cos has the wrong sign",
        lambda: mock.patch.dict(vars(OPS["cos"]), partials=(lambda r, x: x.sin(),)),
    ),
    Plant(
        "induction: every counter steps by 1",
        _replacing("opt.simplify.counters", lambda loop: {x: const(x.type, 1) for x in counters(loop)}),
        first_seed=157,
    ),
    Plant(
        "gates: a discarded NaN is let through",
        _replacing("autodiff.gates.Signals.settle", lambda _, signal, type: signal.value if signal else const(type, 0)),
    ),
    Plant(
        "reverse sweep: arrays are not restored before a replay",
        _replacing("autodiff.sweep.Sweep.write_back", lambda *_: None),
        first_seed=46,
    ),
    Plant(
        "checkpoints: an overflowed tape is not refilled",
        _replacing("autodiff.loops.TapedLoop.refill", lambda *_: ()),
        first_seed=48,
    ),
    Plant(
        "rules: a custom derivative that does not compile is left out",
        _replacing("front.lower.rules.ir.Rules", lambda *parts, **_: Rules(*parts[:6], frozenset(["fwd", "bwd"]))),
        mode="effects",
    ),
    Plant(
        "lanes: those past the end of the batch add to shared gradients",
        _replacing("kernel.schedules.Lanes.if_exists", lambda _, value: value),
        mode="opencl",
    ),
    Plant(
        "barriers: threads that have left still do the work between them",
        _replacing("kernel.barriers._Converger.guard", lambda self, nodes: list(map(self.visit, nodes))),
        mode="opencl-kernels",
        first_seed=8,
    ),
]

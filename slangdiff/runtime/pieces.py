"""A batch that is too large for one launch runs in pieces, along its first axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from slangdiff.abi.kernels import Key
from slangdiff.ir.intrinsics import WAVE_SIZE
from slangdiff.ir.types import ceiling
from slangdiff.runtime.binding import Arguments
from slangdiff.runtime.memory import Array, Shape
from slangdiff.runtime.plans import LaunchPlan


def run_in_pieces(
    run: Callable[[Arguments], dict[Key, Array]], bound: Arguments, plan: LaunchPlan, batch_shapes: Mapping[Key, Shape]
) -> dict[Key, Array]:
    """The results. Those that lack the axis are summed over the pieces, in double precision."""
    axis, length = next((axis, length) for axis, length in enumerate(plan.batch) if length > 1)
    from_end = len(plan.batch) - axis
    positions = {key: len(x) - from_end for key, x in batch_shapes.items() if len(x) >= from_end and x[-from_end] > 1}
    for step in plan.steps:
        role, path = step.key
        if role == "gradient" and ("input", path) in positions:
            positions[step.key] = positions["input", path]
        elif step.source == "written" and role != "gradient":
            positions[step.key] = axis
    whole = {key: np.empty(x.shape, x.dtype) for key, x in plan.results.items() if key in positions}
    sums: dict[Key, Array] = {}
    step_size = ceiling(length, plan.pieces)
    step_size -= step_size % WAVE_SIZE if step_size > WAVE_SIZE else 0  # so that no wave is split
    for start in range(0, length, step_size):
        span = slice(start, start + step_size)
        parts = {
            key: x[*[slice(None)] * positions[key], span]
            for key, x in (bound.arrays | whole).items()
            if key in positions
        }
        arrays = {key: parts.get(key, array) for key, array in bound.arrays.items()}
        results = run(replace(bound, arrays=arrays, out={key: parts[key] for key in whole}))
        with np.errstate(all="ignore"):
            sums |= {key: sums.get(key, 0.0) + x.astype(np.float64) for key, x in results.items() if key not in whole}
    whole |= {key: np.asarray(total, results[key].dtype) for key, total in sums.items()}
    for key, target in bound.out.items():
        target[...] = whole[key]
    return whole | bound.out

"""Finds the one element of a large batch that spoils a summed gradient, which sampling would miss."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slangdiff.abi.kernels import Key
from slangdiff.abi.signature import FieldPath
from slangdiff.ir import effects
from slangdiff.ir.nodes import Space
from slangdiff.levels import Level
from slangdiff.runtime import plans
from slangdiff.runtime.binding import Arguments
from slangdiff.runtime.memory import Array, Shape
from slangdiff.runtime.runner import Runner


def spoiler(runner: Runner, wrt: frozenset[FieldPath], bound: Arguments, batch: Shape) -> int | None:
    """The position of an element whose gradient is not finite on the device, found by halving each axis in turn."""
    export, binder = runner.export, runner.binder
    done = effects.of_function(export.function)
    has_effects = any(slot.space is Space.BUFFER for slot in done.writes) or (done.has_rules and binder.buffers)
    if export.level < Level.BACKWARD or has_effects or any(x.diff_path in bound.buffers for x in binder.tensors):
        return None
    batch_shapes = plans.leading_axes(binder, {key: array.shape for key, array in bound.arrays.items()})
    seeded = [port.field for port in binder.outputs if port.differentiable]
    ones: dict[Key, Array] = {("cotangent", field.path): np.ones(field.shape) for field in seeded}

    def is_spoilt(box: list[range]) -> bool:
        part = replace(bound, arrays=bound.arrays | ones)
        for key, lead in batch_shapes.items():
            spans = zip(box[len(box) - len(lead) :], lead, strict=True)
            index = [slice(span.start, span.stop) if length > 1 else slice(1) for span, length in spans]
            part.arrays[key] = bound.arrays[key][*index, ...]
        return not all(np.isfinite(x).all() for x in runner.run("bwd", part, wrt).arrays.values())

    box = [range(length) for length in batch]
    if not is_spoilt(box):
        return None
    for axis in range(len(box)):
        while len(whole := box[axis]) > 1:
            box[axis] = whole[: len(whole) // 2]
            if not is_spoilt(box):
                box[axis] = whole[len(whole) // 2 :]
    return int(np.ravel_multi_index([span.start for span in box], batch))

"""Whole Jacobians. The rows, or the columns, become one more axis of the batch, so each field takes one launch."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from slangdiff.abi.signature import Field, FieldPath
from slangdiff.errors import ArgumentError
from slangdiff.ir import effects
from slangdiff.levels import Level
from slangdiff.runtime import plans
from slangdiff.runtime.binding import Arguments
from slangdiff.runtime.memory import Array, Memory, Shape
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.values import STORED, title

Blocks = dict[tuple[FieldPath, FieldPath], Array]  # by input and output; each has the shape batch + output + input


def jacobian_blocks(runner: Runner, bound: Arguments, wrt: frozenset[FieldPath], memory: Memory) -> Blocks:
    binder = runner.binder
    if tensors := sorted(wrt & binder.tensor_fields.keys()):
        raise ArgumentError(
            f"`jacobian` would give every element of the batch a derivative for all of the tensor {title(tensors[0])}: "
            "leave it out with `wrt`, or use `vjp`"
        )
    if effects.WAVE in effects.of_function(runner.export.function).slots:
        raise ArgumentError(
            f"`jacobian` would change which elements form the waves of `{runner.export.name}`: use `vjp` or `jvp`"
        )
    batch_shapes = plans.leading_axes(binder, {key: array.shape for key, array in bound.arrays.items()})
    batch = plans.broadcast(binder, "primal", batch_shapes)
    inputs = [binder.fields[path] for path in binder.differentiable if path in wrt]
    outputs = [port.field for port in binder.outputs if port.differentiable]

    # A new last axis for the batch, of length 1.
    widened = bound.fork()
    for (role, path), array in bound.arrays.items():
        if role == "index":
            widened.arrays[role, path] = replace(array, shape=(*array.shape, 1))
        elif path not in binder.uniforms:
            shape = (*batch_shapes[role, path], 1, *binder.fields[path].shape)
            widened.arrays[role, path] = memory.dense(array, array.shape, array.dtype).reshape(shape)

    # A uniform has one gradient for the whole batch, so only its tangents tell the elements apart.
    by_rows = [x for x in inputs if runner.export.level == Level.BACKWARD and x.path not in binder.varied]
    blocks = _by_rows(runner, widened, by_rows, outputs, batch, memory) if by_rows else {}
    blocks |= _by_columns(runner, widened, [x for x in inputs if x not in by_rows], outputs, batch, memory)
    for source in inputs:
        for port in binder.outputs:
            shape, key = batch + port.field.shape + source.shape, (source.path, port.field.path)
            block = blocks.get(key)
            blocks[key] = memory.zeros(shape, STORED[source.scalar]) if block is None else block.reshape(shape)
    return blocks


def _basis(part: Field) -> Array:
    return np.eye(math.prod(part.shape), dtype=np.float32).reshape((-1, *part.shape))


def _by_rows(
    runner: Runner,
    bound: Arguments,
    inputs: list[Field],
    outputs: list[Field],
    batch: Shape,
    memory: Memory,
) -> Blocks:
    blocks: Blocks = {}
    for output in outputs:
        call = bound.fork()
        basis = call.arrays["cotangent", output.path] = _basis(output)
        for source in inputs:  # each row of each element gets a gradient of its own, where a shared one would be a sum
            shape = (*batch, len(basis), *source.shape)
            array = bound.arrays["input", source.path]
            call.arrays["input", source.path] = memory.dense(array, shape, STORED[source.scalar])
        results = runner.run("bwd", call, frozenset(source.path for source in inputs))
        blocks |= {(source.path, output.path): results.arrays["gradient", source.path] for source in inputs}
    return blocks


def _by_columns(
    runner: Runner,
    bound: Arguments,
    inputs: list[Field],
    outputs: list[Field],
    batch: Shape,
    memory: Memory,
) -> Blocks:
    blocks: Blocks = {}
    for source in inputs:
        call = bound.fork()
        call.arrays["tangent", source.path] = _basis(source)
        results = runner.run("fwd", call)
        for output in outputs:
            columns = results.arrays["output_tangent", output.path]
            moved = columns.transpose((*range(len(batch)), *range(len(batch) + 1, columns.ndim), len(batch)))
            blocks[source.path, output.path] = memory.dense(moved, moved.shape, moved.dtype)
    return blocks

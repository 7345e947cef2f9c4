"""What an export gains when derivatives are wanted of its globals: parameters for uniforms, and tensors for buffers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from slangdiff.abi.signature import (
    LAYOUT,
    ArrayType,
    BufferType,
    DataType,
    Export,
    FieldPath,
    Global,
    Parameter,
    StructType,
    Tensor,
    TensorType,
    fields,
    is_named,
)
from slangdiff.ir import effects
from slangdiff.ir.nodes import Function, Slot, Space
from slangdiff.ir.types import U32

# From a function, uniforms, buffers and its tensors, gives a function that takes the uniforms last.
Lift = Callable[[Function, Sequence[Slot], Collection[Slot], Collection[Slot]], Function]


def opened(export: Export, names: Collection[str], lift: Lift) -> Export:
    """`export`, in which the floats that `names` cover are differentiable, unless the function writes them."""
    written = effects.of_function(export.function).writes
    uniforms: list[Parameter] = []
    slots: list[Slot] = []
    tensors: dict[FieldPath, Tensor] = {}
    for variable in export.plain_globals:
        is_buffer = isinstance(variable.type, BufferType)
        type_ = variable.type.element if isinstance(variable.type, BufferType) else variable.type
        parts = [x for x in fields(type_, variable.path) if x.scalar.is_float and is_named(x.path, names)]
        if parts and is_buffer and written.isdisjoint(variable.slots):
            tensors[variable.path] = _as_tensor(variable)
        elif parts and not is_buffer and len(variable.path) == 1:
            leaves = [variable.slots[k] for part in parts for k in part.leaves]
            kept = _only(type_, variable.path, {part.path for part in parts})
            uniforms.append(Parameter(variable.path[0], kept, differentiable=frozenset(range(len(leaves)))))
            slots += leaves
    pairs = [pair for x in tensors.values() if x.diff for pair in zip(x.values.slots, x.diff.slots, strict=True)]
    pairs = [pair for pair in pairs if pair[0].type.is_float]
    added = [part for x in tensors.values() for part in (x.values, x.diff, x.layout) if part]
    return replace(
        export,
        function=lift(export.function, slots, [slot for slot, _ in pairs], [slot for slot, _ in export.tracked]),
        uniforms=tuple(uniforms),
        globals=(*(x for x in export.globals if x.path not in tensors), *added),
        tensors=(*export.tensors, *tensors.values()),
        tracked=(*export.tracked, *pairs),
    )


def _only(type_: DataType, path: FieldPath, kept: set[FieldPath]) -> DataType:
    if isinstance(type_, ArrayType):
        return replace(type_, element=_only(type_.element, path, kept))
    if not isinstance(type_, StructType):
        return type_
    wanted = {each[len(path)] for each in kept if each[: len(path)] == path}
    return StructType(type_.name, tuple((x, _only(y, (*path, x), kept)) for x, y in type_.members if x in wanted))


def _as_tensor(buffer: Global) -> Tensor:
    assert isinstance(buffer.type, BufferType)
    element, path = buffer.type.element, buffer.path
    shadows = tuple(replace(slot, name=f"d_{slot.name}") for slot in buffer.slots)
    return Tensor(
        replace(buffer, type=TensorType(element, False, str(buffer.type), None)),
        Global((*path, "diff"), BufferType(element, True), shadows),
        Global((*path, "layout"), LAYOUT, (Slot(U32, "", (LAYOUT.length,), Space.UNIFORM),)),
        is_buffer=True,
    )

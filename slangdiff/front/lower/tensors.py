"""Tensors: how the host's arrays become their buffers, and the intrinsics that the prelude builds them from.

Which buffer holds the derivatives of which is a fact about a value, so each access notes the pair that it meets.
A derivative is then about the pairs that its function can reach.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from slangdiff.abi import signature as outside
from slangdiff.abi.signature import MOST_AXES
from slangdiff.abi.textures import TEXTURE_LAYOUT, TextureType
from slangdiff.diagnostics import Span
from slangdiff.errors import CompileError
from slangdiff.front.lower import checks, handles, pairs, places
from slangdiff.front.lower.context import Context, Uses
from slangdiff.front.lower.layout import TypeLeaves, with_axes
from slangdiff.front.lower.leaves import Buffer, LeafPath, Leaves, View, data, kinds, name_at, scalar, under, views
from slangdiff.front.lower.ports import Routine
from slangdiff.front.sema.model.types import UINT, VOID, BufferType, StructType, Type
from slangdiff.ir import effects
from slangdiff.ir.builder import Formula
from slangdiff.ir.nodes import (
    DYNAMIC,
    FALSE,
    TRUE,
    BufferPairs,
    Call,
    Function,
    Slot,
    Space,
    Store,
    Value,
    all_nodes,
    const,
    reachable,
)
from slangdiff.ir.types import I32, U32

Operands = list[Leaves]

_LAYOUT = "__layout"  # the name of the fields that hold sizes and strides
_SAMPLER = "__state"  # and of that which holds a texture's own sampler, at the end of its layout


def inner_buffers(layout: TypeLeaves, type_: Type) -> Iterator[tuple[LeafPath, BufferType]]:
    """Those of a tensor. The first has its elements, and any other that is not a layout has their derivatives."""
    if isinstance(type_, BufferType):
        yield (), type_
    for step, member in layout.members(type_) if isinstance(type_, StructType) else ():
        yield from (((step, *path), buffer) for path, buffer in inner_buffers(layout, member))


def _entry(cx: Context, layout: Leaves, position: Value) -> Value:
    return scalar(
        places.through(cx, layout, lambda x: {(): cx.builder.load(views(x.leaves)[0].slot, [position])}, UINT)
    )


def _of_axis(start: int, cx: Context, operands: Operands, types: list[Type]) -> Leaves:
    axis = cx.builder.cast(cx.builder.apply("min", scalar(operands[1]), MOST_AXES - 1), I32)
    return {(): _entry(cx, operands[0], cx.builder.apply("add", axis, start))}


def _rank(cx: Context, operands: Operands, types: list[Type]) -> Leaves:
    return {(): _entry(cx, operands[0], const(I32, 2 * MOST_AXES))}


def _indices(cx: Context, index: Leaves) -> Iterator[Value]:
    """As `uint`, so that one comparison rules out the negative ones too."""
    for leaf in data(index).values():
        positions = [[const(I32, k)] for k in range(leaf.axes[0])] if isinstance(leaf, View) else [[]]
        for position in positions:
            yield cx.builder.cast(places.as_index(cx, cx.element(leaf, position)), U32)


def _offset(cx: Context, operands: Operands, types: list[Type]) -> Leaves:
    b, indices = cx.builder, list(_indices(cx, operands[1]))
    if len(indices) > MOST_AXES:
        raise cx.unsupported(f"a tensor with more than {MOST_AXES} axes")
    if cx.lowering.checks and "filtering" not in cx.span.source.name:  # a lookup has a meaning beyond the edges
        checks.index(cx, indices, [_entry(cx, operands[0], const(I32, axis)) for axis in range(len(indices))])
    offset, inside = Formula(b, const(U32, 0)), Formula(b, TRUE)
    for axis, index in enumerate(indices):
        size, stride = (Formula(b, _entry(cx, operands[0], const(I32, k))) for k in (axis, MOST_AXES + axis))
        term, test = Formula(b, index) * stride, Formula(b, index) < size
        offset, inside = (offset + term, inside & test) if axis else (term, test)
    return {(): b.apply("select", inside.value, b.cast(offset.value, I32), -1)}


def _load(cx: Context, operands: Operands, types: list[Type]) -> Leaves:
    def load(buffer: Buffer) -> Leaves:
        value = places.read(cx, places.Place(buffer.leaves, types[-1], indices=(scalar(operands[1]),)))
        return {path: cx.snapshot(leaf) if isinstance(leaf, View) else leaf for path, leaf in value.items()}

    return places.through(cx, operands[0], load, types[-1])


def _store(cx: Context, operands: Operands, types: list[Type], accumulates: bool = False, once: bool = False) -> Leaves:
    offset, sources = scalar(operands[1]), data(operands[2])

    def write(path: LeafPath, slot: Slot, at: tuple[Value, ...]) -> None:
        args = (slot, offset, *at, cx.element(sources[path], at))
        cx.builder.emit(Store(args, (), cx.span, accumulates=accumulates, once=once))

    def store(buffer: Buffer) -> None:
        for path, view in buffer.leaves.items():
            assert isinstance(view, View)
            if accumulates and view.type.bits < 32:
                raise cx.unsupported(f"adding to a tensor of `{view.type}` from several threads")
            cx.builder.each(view.axes[1:], partial(write, path, view.slot))

    return places.through(cx, operands[0], store, VOID)


def _track(cx: Context, operands: Operands, types: list[Type]) -> Leaves:
    assert isinstance(types[0], BufferType)
    for values, derivatives in _paired(cx, *operands):
        for path in pairs.active(cx, types[0].element, values.leaves):
            value, derivative = views({(): values.leaves[path]}) + views({(): derivatives.leaves[path]})
            cx.uses.tracked[value.slot, derivative.slot] = None
    return {(): TRUE if places.candidates(cx, operands[1]) else FALSE}


def _paired(cx: Context, values: Leaves, derivatives: Leaves) -> list[tuple[Buffer, Buffer]]:
    """Which derivatives go with which values. Among several tensors, each must have kept its own."""
    own, given = places.candidates(cx, values), places.candidates(cx, derivatives)
    if not (own and given) or len(own) == len(given) == 1:
        return list(zip(own, given, strict=False))
    if {x.diff for x in own} != set(given) or any(map(handles.is_assembled, (values, derivatives))):
        raise cx.unsupported("choosing at run time among differentiable tensors that the shader put together")
    return [(x, x.diff) for x in own if x.diff]


def _over(cx: Context, operands: Operands, types: list[Type]) -> Leaves:
    tensor = types[-1]
    assert isinstance(tensor, StructType)
    paths = [path for path, _ in inner_buffers(cx.layout, tensor)]
    chosen = [paths[0], next(path for path in paths if path[-1][1] == _LAYOUT)]
    return handles.assembled(under(operands[0], *chosen[0]) | under(operands[1], *chosen[1]))


# Each takes the operands, and the types of the operands and then of the result.
INTRINSICS: dict[str, Callable[[Context, Operands, list[Type]], Leaves]] = {
    "tensor_offset": _offset,
    "tensor_size": partial(_of_axis, 0),
    "tensor_stride": partial(_of_axis, MOST_AXES),
    "tensor_rank": _rank,
    "tensor_load": _load,
    "tensor_store": _store,
    "tensor_store_once": partial(_store, once=True),
    "tensor_add": partial(_store, accumulates=True),
    "tensor_track": _track,
    "tensor_over": _over,
}


def under_derivative(root: Uses) -> list[Uses]:
    """What a derivative of a function is taken from: its callees at every depth, and their substitutes."""
    found = {root: None}
    pending = [root]
    while pending:
        uses = pending.pop()
        if uses.substitute:
            with suppress(CompileError):  # reported if autodiff asks for it
                uses.substitute()
        fresh = [x for x in (*uses.callees, *uses.derivatives * bool(uses.substitute)) if x not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return list(found)


def tracked(cx: Context, routine: Routine) -> BufferPairs:
    """Each buffer that carries a derivative in a function, and the buffer that holds that."""
    found = dict.fromkeys(pair for uses in under_derivative(routine.uses) for pair in uses.tracked)
    cut = overwritten(cx, routine.function) if found else {}
    return tuple(pair for pair in found if pair[0] not in cut)


def overwritten(cx: Context, function: Function) -> dict[Slot, Call]:
    """Of the tensors for which Slang keeps no derivative, those that are written by a call which has none either."""
    lenient = cx.lowering.globals.lenient
    calls = (x for x in all_nodes(function) if isinstance(x, Call) and x.no_diff)
    return {slot: call for call in calls for slot in effects.of(call).writes & lenient} if lenient else {}


def bypassed(function: Function, tensor: outside.Tensor) -> Function | None:
    """A function that uses the tensor, and has a custom derivative which leaves the tensor's own derivatives alone."""
    diff = set(tensor.diff.slots if tensor.diff else ())
    for each in reachable(function):
        if each.rules and not effects.of_function(each).slots.isdisjoint(tensor.values.slots):
            for rule in filter(None, (each.rules.fwd, each.rules.bwd)):
                with suppress(CompileError):  # it refuses its mode, and so gives no wrong answer
                    if not _reaches(rule(), diff):
                        return each
    return None


def _reaches(function: Function, diff: set[Slot]) -> bool:
    met = [pair for each in reachable(function) if each.derivative for pair in each.derivative.buffers]
    return not diff.isdisjoint([*effects.of_function(function).slots, *(shadow for _, shadow in met)])


def given(
    layout: TypeLeaves, type_: StructType, path: outside.FieldPath, name: str, ids: Iterator[int], span: Span
) -> tuple[Leaves, outside.Tensor]:
    """A tensor that the host binds: its value, and how it looks from outside."""
    data_type, buffers = layout.data_type(type_, span), list(inner_buffers(layout, type_))
    assert isinstance(data_type, outside.TensorType)
    shape = kinds({**with_axes(layout.stored(buffers[0][1].element, span), (DYNAMIC,))})

    def storage(name: str, path: outside.FieldPath, type_: outside.BufferType) -> tuple[Buffer, outside.Global]:
        slots = {at: Slot(x.type, name_at(name, at), x.axes, Space.BUFFER) for at, x in sorted(shape.items())}
        buffer = Buffer(next(ids), {at: View(slot) for at, slot in slots.items()})
        return buffer, outside.Global(path, type_, (*slots.values(),))

    values, exported = storage(name, path, data_type)
    derivatives, diff = storage(f"d_{name}", (*path, "diff"), outside.BufferType(data_type.element, True))
    layout_type = TEXTURE_LAYOUT if isinstance(data_type, TextureType) else outside.LAYOUT
    sizes = Slot(U32, f"{name}_layout", (layout_type.length,), Space.UNIFORM)
    layout_buffer = Buffer(next(ids), {(): View(sizes)})
    parts = {
        at: layout_buffer if at[-1][1] in (_LAYOUT, _SAMPLER) else derivatives if k else values
        for k, (at, _) in enumerate(buffers)
    }
    leaves = {(*at, *step): leaf for at, buffer in parts.items() for step, leaf in handles.naming(buffer).items()}
    values.diff = derivatives if derivatives in parts.values() else None
    described = outside.Global((*path, "layout"), layout_type, (sizes,))
    return leaves, outside.Tensor(exported, diff if values.diff else None, described)

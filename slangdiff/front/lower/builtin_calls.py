"""Calls of the prelude's intrinsics, each sent to the module that knows it."""

from __future__ import annotations

from functools import partial

from slangdiff.abi.layout import DECLARED
from slangdiff.abi.signature import layout
from slangdiff.front.lower import (
    aggregates,
    bytewise,
    expressions,
    halves,
    host,
    places,
    pointers,
    tensors,
    textures,
    threads,
)
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.layout import components, is_half
from slangdiff.front.lower.leaves import (
    Buffer,
    Leaves,
    scalar,
    scalars,
    under,
    views,
)
from slangdiff.front.sema.model import tree, types
from slangdiff.front.sema.model.types import BufferType, PointerType
from slangdiff.ir.intrinsics import INTRINSICS, printing
from slangdiff.ir.nodes import Barrier, Intrinsic, const
from slangdiff.ir.types import U32

_OF_RESOURCES = {**tensors.INTRINSICS, **textures.INTRINSICS, **pointers.INTRINSICS}


def lower(cx: Context, node: tree.BuiltinCall) -> Leaves:
    if node.atomic:
        return _atomic(cx, node, node.atomic)
    if node.name in threads.POSITIONS:
        return cx.lowering.globals.position(cx, node.name)
    if node.name == "barrier":
        cx.builder.emit(Barrier((), (), node.span))
        return {}
    if node.name == "launch":
        return _launch(cx, *node.operands)
    operands, type_ = expressions.operands_of(cx, node.operands), cx.type(node.type)
    types_ = [*(cx.type(x.type) for x in node.operands), type_]
    if node.name == "printf":
        numeric = [x for x in zip(operands, types_, strict=False) if isinstance(x[1], expressions.NUMERIC)]
        values = [x for value, each in numeric for x in aggregates.unpack(cx, cx.detached(value), each)]
        cx.builder.emit(Intrinsic(tuple(values), (), node.span, printing(node.text)))
        return {}
    if node.name.startswith("host_"):
        return host.intrinsic(cx, node.name.removeprefix("host_"), operands, types_)
    if rule := _OF_RESOURCES.get(node.name):
        return rule(cx, operands, types_)
    if node.name.startswith("wave_"):
        found = threads.exchange(cx, node.name, operands[0], scalar(operands[1]))
        rounded = partial(halves.rounded, cx, type_=type_)
        return aggregates.componentwise(cx, type_, rounded, [found]) if is_half(type_) else found
    if node.name in INTRINSICS:  # on each component of the result, or else once on all those of the operands
        if type_ is types.VOID:
            cx.builder.intrinsic(node.name, *(x for operand in operands for x in scalars(operand)))
            return {}
        return aggregates.componentwise(
            cx, type_, lambda *row: halves.rounded(cx, cx.builder.intrinsic(node.name, *row)[0], type_), operands
        )
    source = cx.type(node.operands[-1].type)
    match node.name:
        case "buffer_length":
            return places.through(cx, places.bound(cx, operands[0]), partial(length, cx), type_)
        case "buffer_stride":
            assert isinstance(source, BufferType)
            return {(): const(U32, layout(cx.layout.data_type(source.element, node.span, True), DECLARED).size)}
        case "reinterpret" if isinstance(source, PointerType) and isinstance(type_, PointerType):
            return pointers.converted(cx, operands[0], source.element, type_.element)
        case "wrap":
            assert isinstance(type_, types.StructType)
            return under(operands[0], cx.layout.members(type_)[0][0])
        case "reinterpret":
            return bytewise.reinterpret(cx, operands[0], source, type_)
        case "dynamic_object":
            return bytewise.dynamic_object(cx, scalar(operands[0]), operands[1], source, type_)
        case _:
            raise cx.unsupported(f"`{node.name}`")


def _atomic(cx: Context, node: tree.BuiltinCall, operation: str) -> Leaves:
    place, end = expressions.locate(cx, node.operands[0]), 1 + threads.operand_count(operation)
    if operation == "store_into":
        vector, offset = expressions.operands_of(cx, node.operands[1:])
        threads.store_into(cx, place, vector, cx.type(node.operands[1].type), scalar(offset))
        return {}
    operands = expressions.operands_of(cx, node.operands[1:end])
    old = places.resolved(cx, place, lambda each: threads.atomic(cx, operation, each, operands), place.type)
    for original in node.operands[end:]:
        places.write(
            cx, expressions.locate(cx, original), aggregates.convert(cx, old, place.type, cx.type(original.type))
        )
    return {} if node.type is types.VOID else dict(zip(components(cx.type(node.type)), scalars(old), strict=True))


def _launch(cx: Context, groups: tree.Expr, block: tree.Expr, call: tree.Expr) -> Leaves:
    if not isinstance(call, tree.Call):
        raise cx.unsupported("launching a kernel that is chosen at run time")
    nodes = [groups, block, *call.arguments]
    host.launch(cx, call, expressions.operands_of(cx, nodes), [cx.type(x.type) for x in nodes])
    return {}


def length(cx: Context, buffer: Buffer) -> Leaves:
    slots = [view.slot for view in views(buffer.leaves)]
    if not slots:
        raise cx.unsupported("the length of a buffer of empty elements")
    return {(): cx.builder.cast(cx.builder.length(slots[0]), U32)}

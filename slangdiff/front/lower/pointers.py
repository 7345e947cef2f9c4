"""Pointers. Each is a handle, and an index that counts elements of the type that it points to.

Whatever has its address taken counts as a buffer: an array as its elements, and any other variable as one element. A
pointer that may point to something other than a whole element is *punned*: it has a start in bytes as well.
"""

from __future__ import annotations

from collections.abc import Callable

from slangdiff.abi.layout import DECLARED
from slangdiff.abi.signature import layout
from slangdiff.front.lower import handles, places
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import scalar_or_zero
from slangdiff.front.lower.leaves import INDEX, START, Leaves, scalar
from slangdiff.front.lower.places import Place
from slangdiff.front.lower.punning import byte_offset, plus, stride_of
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Variable
from slangdiff.front.sema.model.types import ArrayType, BufferType, PointerType, StructType, Type
from slangdiff.ir.nodes import Const, Value, const
from slangdiff.ir.types import I32

_ZERO = const(I32, 0)


def moved(cx: Context, pointer: Leaves, count: Value) -> Leaves:
    return pointer | {(INDEX,): plus(cx, scalar_or_zero(pointer, (INDEX,), I32), places.as_index(cx, count))}


def converted(cx: Context, pointer: Leaves, source: Type, target: Type, skipped: Value = _ZERO) -> Leaves:
    """A pointer to a `target` that lies so many bytes past a pointer to a `source`."""
    if source == target and skipped is _ZERO:
        return pointer
    start = plus(cx, byte_offset(cx, pointer, source), skipped)
    handle = handles.unpunned(pointer)
    if isinstance(start, Const) and all(x.element == target for x in handles.candidates(pointer) if x.element):
        index, rest = divmod(int(start.value), stride_of(cx, target)) if start.value else (0, 0)
        if not rest:
            return handle | {(INDEX,): const(I32, index)}
    return handles.punned(handle) | {(START,): start}


def address(cx: Context, node: tree.Expr, evaluate: Callable[[tree.Expr], Leaves]) -> Leaves:
    """A pointer to the place that `node` names."""
    type_ = cx.type(node.type)
    match node:
        case tree.Local():
            return _to_whole(cx, cx.get(cx.cells[node.variable]), type_)
        case tree.GlobalUse():
            memory = cx.lowering.globals.memory(cx, cx.program.variable(node.ref, cx.bindings))
            return _to_whole(cx, handles.naming(memory), type_)
        case tree.Index() if isinstance(node.base.type, BufferType):
            return moved(cx, evaluate(node.base), scalar(evaluate(node.index)))
    assert isinstance(node, tree.Member | tree.Index | tree.Swizzle)
    whole, base = cx.type(node.base.type), address(cx, node.base, evaluate)
    if isinstance(node, tree.Member):
        assert isinstance(whole, StructType)
        offset = layout(cx.layout.data_type(whole, cx.span, packed=True), DECLARED).offsets[node.field.index]
        return converted(cx, base, whole, type_, const(I32, offset))
    position = scalar(evaluate(node.index)) if isinstance(node, tree.Index) else const(I32, node.components[0])
    return moved(cx, converted(cx, base, whole, type_), position)


def _to_whole(cx: Context, handle: Leaves, type_: Type) -> Leaves:
    return handles.punned(handle) if isinstance(type_, ArrayType) else handle


def allocate(cx: Context, variable: Variable, value: Leaves) -> None:
    """Declare a variable whose address is taken. It lies in a static, and its cell holds the handle of that."""
    type_ = cx.type(variable.type)
    cx.cells[variable] = cell = cx.cell(variable.name)
    cx.set(cell, handles.naming(cx.lowering.globals.local_memory(cx, variable.name, type_)))
    places.write(cx, place_of(cx, variable), value)


def place_of(cx: Context, variable: Variable) -> Place:
    (memory,) = handles.candidates(cx.get(cx.cells[variable]))
    return Place(memory.leaves, cx.type(variable.type))


def _offset(cx: Context, operands: list[Leaves], types: list[Type]) -> Leaves:
    return moved(cx, operands[0], scalar(operands[1]))


def _distance(cx: Context, operands: list[Leaves], types: list[Type]) -> Leaves:
    assert isinstance(types[0], PointerType)
    element = types[0].element
    if not any(map(handles.is_punned, operands)):
        return {(): cx.builder.apply("sub", *(scalar_or_zero(x, (INDEX,), I32) for x in operands))}
    apart = cx.builder.apply("sub", *(byte_offset(cx, x, element) for x in operands))
    return {(): cx.builder.apply("div", apart, stride_of(cx, element))}


# Each takes the operands, and the types of the operands and then of the result.
INTRINSICS = {"pointer_offset": _offset, "pointer_distance": _distance}

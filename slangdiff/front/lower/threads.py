"""What the threads of a kernel do together: barriers, atomics, waves, and CUDA's way to ask for a position."""

from __future__ import annotations

from typing import cast

from slangdiff.diagnostics import refusal
from slangdiff.front.lower import places, punning
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import Cell
from slangdiff.front.lower.layout import components
from slangdiff.front.lower.leaves import LeafPath, Leaves, View, data, scalar, scalars
from slangdiff.front.lower.places import Place
from slangdiff.front.lower.punning import Punned
from slangdiff.front.sema.model.types import StructType, Type, VectorType, as_type, without_arrays
from slangdiff.ir.builder import Formula
from slangdiff.ir.nodes import AtomicOperation, Block, Space, Value, const
from slangdiff.ir.types import BOOL, I32, Scalar

# An export that reaches one of these takes it as a parameter with this semantic.
POSITIONS = {"cudaThreadIdx": "sv_groupthreadid", "cudaBlockIdx": "sv_groupid", "cudaBlockDim": "sv_groupsize"}

_EXCHANGED_TOGETHER = 4  # scalars, which then share their barriers
_BITWISE = ("and", "or", "xor")


def operand_count(operation: str) -> int:
    return 2 if operation == "compare_exchange" else 1


def atomic(cx: Context, operation: str, place: Place, operands: list[Leaves]) -> Leaves:
    """Apply it to each component of `place`, and give what they held."""
    spots = place.root.spots(cx, place.path, place.indices) if isinstance(place.root, Punned) else {}
    leaves = data(place.root.buffer.leaves if isinstance(place.root, Punned) else places.peek(cx, place))
    if not leaves:
        return cx.zero(place.type)
    targets = {path: x for path, x in leaves.items() if isinstance(x, View) and x.slot.space.is_communal}
    is_scalar = not any(x.axes for x in (spots or targets).values())
    is_read_only = any(x.slot in cx.lowering.globals.inputs for x in targets.values())
    if isinstance(place.root, Cell) or len(targets) < len(leaves) or is_read_only or not is_scalar:
        cause = "it works on a number in a writable buffer or in `groupshared` memory, and a parameter is only a copy"
        raise refusal("this is no place for an atomic operation", cx.span, cause)
    columns = list(zip(*map(scalars, operands), strict=True))
    type_ = columns[0][0].type
    if type_ is BOOL or (type_.is_float and operation in _BITWISE):
        raise cx.unsupported(f"an atomic `{operation}` of `{type_}`")
    if operation == "sub":
        operation, columns = "add", [(cx.builder.apply("neg", x),) for (x,) in columns]

    def apply(path: LeafPath, values: tuple[Value, ...]) -> Value:
        if isinstance(place.root, Punned):
            return punning.atomic(cx, place.root.buffer, spots[path], cast(AtomicOperation, operation), values)
        return punning.exchanged(cx, targets[path], cast(AtomicOperation, operation), values)

    if place.options is None:
        return {path: apply(path, values) for path, values in zip(spots or targets, columns, strict=True)}
    held: list[Value] = [const(type_, 0)] * len(components(place.type))
    for condition, paths in place.options:
        with cx.builder.inside(Block()) as chosen:
            chosen.yields = tuple(apply(path, values) for path, values in zip(paths, columns, strict=True))
        held = list(cx.builder.branch(condition, chosen, Block(yields=tuple(held))))
    return dict(zip(components(place.type), held, strict=True))


def exchange(cx: Context, name: str, value: Leaves, lanes: Value) -> Leaves:
    """A wave operation on each leaf of `value`."""
    found = dict(value)
    by_type: dict[Scalar, list[LeafPath]] = {}
    for path, leaf in data(value).items():
        if isinstance(leaf, View):
            found[path] = cx.elementwise(leaf.type, lambda x: cx.builder.intrinsic(name, x, lanes)[0], leaf)
        else:
            by_type.setdefault(leaf.type, []).append(path)
    for paths in by_type.values():
        for start in range(0, len(paths), _EXCHANGED_TOGETHER):
            some = paths[start : start + _EXCHANGED_TOGETHER]
            found.update(zip(some, cx.builder.intrinsic(name, *(scalar(value, *x) for x in some), lanes), strict=True))
    return found


def store_into(cx: Context, array: Place, value: Leaves, type_: Type, offset: Value) -> None:
    """Write the components of a `CoopVec` to an array of scalars or vectors, from `offset` bytes on."""
    b, sources = cx.builder, [leaf for _, leaf in sorted(data(value).items())]
    targets = [leaf for _, leaf in sorted(data(places.peek(cx, array)).items())]
    views = [x for x in targets if isinstance(x, View) and x.slot.space is Space.GROUP and len(x.axes) == 1]
    assert isinstance(type_, StructType)
    size, stored = (
        cx.layout.as_bytes(x.element if isinstance(x, VectorType) else x, cx.span).size
        for x in (as_type(type_.arguments[0]), without_arrays(array.type))
    )
    if len(views) < len(targets) or size != stored or any(x.type.size != sources[0].type.size for x in views):
        raise cx.unsupported("storing a `CoopVec` to any array but a `groupshared` one with scalars of its size")
    first = b.apply("div", offset, size)

    def store(index: Value, component: Value) -> None:
        position, component = Formula(b, first) + Formula(b, index), cx.element(cx.detach(component), ())
        for k, view in enumerate(views):
            with b.only_if(position.rem(len(views)).eq(k).value):
                cx.copy(view.at([(position / len(views)).value]), punning.as_type(cx, component, view.type))

    for k, source in enumerate(sources):
        if isinstance(source, View):
            b.each(source.axes, lambda at: store(at[0], cx.element(sources[0], at)))
        else:
            store(const(I32, k), source)

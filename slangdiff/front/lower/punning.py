"""Reaching a buffer by bytes, as a pointer does once it has been cast, or if it points to a part of an element.

A buffer has a slot for each leaf of its element, so an access tests which of those lie at its offset. Everything is in
C layout, and a scalar is taken to be aligned. A number keeps its derivative only if it is read as the type that it has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from slangdiff.abi.layout import DECLARED
from slangdiff.abi.signature import fields, layout
from slangdiff.front.lower import halves
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import scalar_or_zero
from slangdiff.front.lower.layout import UNSIGNED
from slangdiff.front.lower.leaves import (
    INDEX,
    START,
    Buffer,
    Data,
    LeafPath,
    LeafType,
    Leaves,
    View,
    data,
    kinds,
    part,
    views,
)
from slangdiff.front.sema.model.types import VOID, Type
from slangdiff.ir.builder import Formula
from slangdiff.ir.nodes import DYNAMIC, TRUE, UNBOUNDED, Atomic, AtomicOperation, Block, Const, Value, Var, const
from slangdiff.ir.types import BOOL, I32, U32, Scalar

_ZERO = const(I32, 0)


def plus(cx: Context, x: Value, y: Value) -> Value:
    return y if x is _ZERO else x if y is _ZERO else cx.builder.apply("add", x, y)


def times(cx: Context, x: Value, factor: int) -> Value:
    return x if factor == 1 else cx.builder.apply("mul", x, factor)


def stride_of(cx: Context, element: Type) -> int:
    return 1 if element is VOID else max(layout(cx.layout.data_type(element, cx.span, True), DECLARED).size, 1)


def byte_offset(cx: Context, pointer: Leaves, element: Type) -> Value:
    """How far a pointer is from the start of its buffer."""
    start, index = (scalar_or_zero(pointer, (step,), I32) for step in (START, INDEX))
    return start if index is _ZERO else plus(cx, start, times(cx, index, stride_of(cx, element)))


def as_type(cx: Context, x: Value, type_: Scalar) -> Value:
    """The same bits."""
    if BOOL in (x.type, type_) or x.type is type_:
        return cx.builder.cast(x, type_)
    return cx.builder.apply("bitcast", x, type=type_)


@dataclass(frozen=True)
class Spot:
    """Where the scalars of one leaf lie."""

    held: Scalar
    is_half: bool  # it is held in a float, but has the bytes of a `uint16_t`
    offset: Value
    axes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def type(self) -> Scalar:
        """That of its bytes."""
        return Scalar.U16 if self.is_half else self.held

    def is_like(self, other: Spot) -> bool:
        return (self.held, self.is_half) == (other.held, other.is_half)

    def encoded(self, cx: Context, x: Value) -> Value:
        return halves.to_bits(cx, x) if self.is_half else x

    def decoded(self, cx: Context, x: Value) -> Value:
        return halves.from_bits(cx, x) if self.is_half else x

    def at(self, cx: Context, indices: tuple[Value, ...]) -> Spot:
        offset = self.offset
        for index, stride in zip(indices, self.strides, strict=False):
            offset = plus(cx, offset, times(cx, index, stride))
        return replace(self, offset=offset, axes=self.axes[len(indices) :], strides=self.strides[len(indices) :])


def _spots(cx: Context, type_: Type) -> dict[LeafPath, Spot]:
    parts = fields(cx.layout.data_type(type_, cx.span, packed=True), rule=DECLARED)
    found = [
        Spot(x.scalar, x.is_half, const(I32, offset), x.axes, x.strides) for x in parts for offset in x.leaf_offsets
    ]
    return dict(zip(sorted(kinds(cx.layout.stored(type_, cx.span))), found, strict=True))


@dataclass(frozen=True)
class Punned:
    """A value of some type, so many bytes into a buffer of another."""

    buffer: Buffer
    offset: Value
    type: Type

    def spots(self, cx: Context, path: LeafPath, indices: tuple[Value, ...]) -> dict[LeafPath, Spot]:
        """Those of a part of the value."""
        found = part(_spots(cx, self.type), *path).items()
        return {at: replace(x, offset=plus(cx, self.offset, x.offset)).at(cx, indices) for at, x in found}


@dataclass(frozen=True)
class _Overlap:
    """A scalar of the buffer that shares bytes with the one that is wanted, if `holds`."""

    holds: Value
    view: View
    leaf: Spot
    shift: Value  # in bits, from the start of the wider of the two to that of the other


def _overlaps(cx: Context, buffer: Buffer, spot: Spot) -> Iterator[_Overlap]:
    assert buffer.element
    leaves, stored = data(buffer.leaves), _spots(cx, buffer.element)
    if leaves.keys() != stored.keys():
        raise cx.unsupported("a pointer that is cast, or is to a member, in a value that holds pointers or interfaces")
    b, stride = cx.builder, stride_of(cx, buffer.element)
    offset = Formula(b, b.cast(spot.offset, U32))  # a negative one is then far out of range
    for path, leaf in stored.items():
        view, width = leaves[path], leaf.type.size
        assert isinstance(view, View) and isinstance(leaf.offset, Const)
        for skipped in range(0, spot.type.size, width):
            at, shift = offset + skipped if skipped else offset, offset.like(8 * skipped)
            if width > spot.type.size:
                at, shift = at & -width, (at & (width - 1)) * 8
            element, holds = at / stride, Formula(b, TRUE)
            indices = [b.cast(element.value, I32)] * buffer.is_array
            holds = holds if buffer.is_array else element.eq(0)
            if stride > width:
                rest = at.rem(stride) - int(leaf.offset.value)
                for length, step in zip(leaf.axes, leaf.strides, strict=True):
                    index, rest = rest / step, rest.rem(step)
                    holds &= index < length
                    indices.append(b.cast(index.value, I32))
                holds &= rest.eq(0)
            else:
                indices += [_ZERO] * len(leaf.axes)
            yield _Overlap(holds.value, view.at(indices), leaf, shift.value)


def _bits(cx: Context, x: Value, type_: Scalar) -> Formula:
    """Those of `x`, in the unsigned integer as wide as `type_`."""
    return Formula(cx.builder, cx.builder.cast(as_type(cx, x, UNSIGNED[x.type.bits]), UNSIGNED[type_.bits]))


def _shifted(cx: Context, op: str, x: Formula, shift: Value) -> Formula:
    return x if shift is const(U32, 0) else x.apply(op, x, Formula(cx.builder, cx.builder.cast(shift, x.value.type)))


def _extracted(cx: Context, wide: Value, shift: Value, type_: Scalar) -> Value:
    return as_type(cx, _bits(cx, _shifted(cx, "shr", _bits(cx, wide, wide.type), shift).value, type_).value, type_)


def _inserted(cx: Context, wide: Value, shift: Value, x: Value) -> Value:
    if x.type.size == wide.type.size:
        return as_type(cx, x, wide.type)
    bits = _bits(cx, wide, wide.type)
    mask = _shifted(cx, "shl", bits.like((1 << x.type.bits) - 1), shift)
    return as_type(cx, (bits & ~mask | _shifted(cx, "shl", _bits(cx, x, wide.type), shift)).value, wide.type)


def load(cx: Context, buffer: Buffer, spot: Spot) -> Data:
    if spot.axes:
        array = cx.temporary(LeafType(spot.held, spot.axes))
        cx.builder.each(spot.axes, lambda at: cx.copy(array.at(at), load(cx, buffer, spot.at(cx, at))))
        return array
    value: Value = const(spot.held, 0)
    for each in _overlaps(cx, buffer, spot):
        found = cx.element(each.view, ())
        if each.leaf.type.size < spot.type.size:
            found = spot.decoded(cx, _inserted(cx, spot.encoded(cx, value), each.shift, each.leaf.encoded(cx, found)))
        elif not each.leaf.is_like(spot):
            found = spot.decoded(cx, _extracted(cx, each.leaf.encoded(cx, found), each.shift, spot.type))
        value = found if each.holds is TRUE else cx.builder.apply("select", each.holds, found, value)
    return value


def store(cx: Context, buffer: Buffer, spot: Spot, value: Data) -> None:
    if isinstance(value, View):
        cx.builder.each(spot.axes, lambda at: store(cx, buffer, spot.at(cx, at), cx.element(value, at)))
        return

    def write(each: _Overlap, value: Value) -> None:
        if each.leaf.is_like(spot):
            cx.copy(each.view, value)
        elif each.leaf.type.size > spot.type.size:
            _update(cx, each, spot, lambda _: value)
        else:
            cx.copy(
                each.view, each.leaf.decoded(cx, _extracted(cx, spot.encoded(cx, value), each.shift, each.leaf.type))
            )

    for each in _overlaps(cx, buffer, spot):
        cx.branch(each.holds, partial(write, each, value))


def atomic(cx: Context, buffer: Buffer, spot: Spot, operation: AtomicOperation, operands: tuple[Value, ...]) -> Value:
    """It gives what was there."""
    old: Value = const(spot.held, 0)
    change = partial(_combined, cx, operation, operands)

    def apply(each: _Overlap) -> list[Value]:
        return [
            exchanged(cx, each.view, operation, operands)
            if each.leaf.is_like(spot)
            else _update(cx, each, spot, change)
        ]

    overlaps = [each for each in _overlaps(cx, buffer, spot) if each.leaf.type.size >= spot.type.size]
    if not overlaps:
        return _update(cx, _pair(cx, buffer, spot), spot, change)
    for each in overlaps:
        (old,) = apply(each) if each.holds is TRUE else cx.builder.when(each.holds, partial(apply, each), [old])
    return old


def _pair(cx: Context, buffer: Buffer, spot: Spot) -> _Overlap:
    """The two words of a buffer of `uint` in which a number of 64 bits lies."""
    b, (view, *others) = cx.builder, views(buffer.leaves)
    if others or view.type is not U32 or view.slot.shape != (DYNAMIC,):
        raise cx.unsupported(f"an atomic operation on a `{spot.type}` in a buffer of `{buffer.element}`")
    first = Formula(b, spot.offset).shr(3) * 2
    index = (first + 1 < Formula(b, b.length(view.slot))).select(first, -1)
    return _Overlap(TRUE, view.at([index.value]), replace(spot, held=Scalar.U64), const(U32, 0))


def exchanged(cx: Context, view: View, operation: AtomicOperation, operands: tuple[Value, ...]) -> Value:
    if view.type is BOOL or view.type.bits < 32:
        raise cx.unsupported(f"an atomic `{operation}` of `{view.type}`")
    args = (view.slot, *view.indices, *operands)
    return cx.builder.emit(Atomic(args, (Var(operands[0].type),), cx.span, operation=operation))[0]


def _combined(cx: Context, operation: AtomicOperation, operands: tuple[Value, ...], old: Value) -> Value:
    if operation == "compare_exchange":
        return cx.builder.apply("select", _are_same(cx, old, operands[0]), operands[1], old)
    return operands[0] if operation == "exchange" else cx.builder.apply(operation, old, operands[0])


def _are_same(cx: Context, x: Value, y: Value) -> Value:
    return _bits(cx, x, x.type).eq(_bits(cx, y, y.type)).value


def _update(cx: Context, overlap: _Overlap, spot: Spot, change: Callable[[Value], Value]) -> Value:
    """Change a number within a scalar, and give what it was. Other threads may be changing the rest of the scalar."""
    b, view, leaf = cx.builder, overlap.view, overlap.leaf

    def within(whole: Value) -> Value:
        return spot.decoded(cx, _extracted(cx, leaf.encoded(cx, whole), overlap.shift, spot.type))

    def changed(whole: Value) -> Value:
        bits = spot.encoded(cx, change(within(whole)))
        return leaf.decoded(cx, _inserted(cx, leaf.encoded(cx, whole), overlap.shift, bits))

    if not view.slot.space.is_communal:
        found = cx.element(view, ())
        cx.copy(view, changed(found))
        return within(found)
    expected = Var(leaf.held, "expected")
    with b.inside(Block((Var(I32), expected))) as attempt:
        found = exchanged(cx, view, "compare_exchange", (expected, changed(expected)))
        attempt.yields = cx.negate(_are_same(cx, found, expected)), found
    return within(b.loop(UNBOUNDED, [const(leaf.held, 0)], attempt)[0])

"""Reading the bytes of one value as another type. They lie in the natural C layout, and carry no derivative."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from slangdiff.ir import signature as outside
from slangdiff.ir.nodes import Const, Value, const
from slangdiff.ir.types import BOOL, I32, Scalar
from slangdiff.lower.context import Context
from slangdiff.lower.leaves import NOTHING, TAG, Leaves, Path, View, data, holding, kinds, under, variant_step
from slangdiff.sema.types import Type

UNSIGNED = {8: Scalar.U8, 16: Scalar.U16, 32: Scalar.U32, 64: Scalar.U64}


def _scalars(cx: Context, type_: Type) -> Iterator[tuple[int, Path, tuple[Value, ...]]]:
    """The offset, path and indices of each scalar."""
    fields = outside.fields(cx.layout.data_type(type_, cx.span, packed=True))
    paths = sorted(kinds(cx.layout.empty(type_, cx.span)))
    for field in fields:
        for indices in itertools.product(*map(range, field.axes)):
            start = field.offset + sum(k * stride for k, stride in zip(indices, field.strides, strict=True))
            for k, leaf in enumerate(field.leaves):
                yield start + k * field.scalar.size, paths[leaf], tuple(const(I32, index) for index in indices)


def reinterpret(cx: Context, value: Leaves, source: Type, target: Type) -> Leaves:
    leaves = data(value)
    owners: dict[int, tuple[int, Value]] = {}  # for each byte, the scalar that it belongs to and where that starts
    for offset, path, indices in _scalars(cx, source):
        x = cx.element(leaves[path], indices)
        owners |= dict.fromkeys(range(offset, offset + x.type.size), (offset, x))
    result = cx.zero(target)
    for offset, path, indices in _scalars(cx, target):
        leaf = data(result)[path]
        pieces = dict(owners[byte] for byte in range(offset, offset + leaf.type.size) if byte in owners)
        x = _assemble(cx, leaf.type, {start - offset: piece for start, piece in pieces.items()})
        if isinstance(leaf, View):
            cx.copy(leaf.at(indices), x)
        else:
            result[path] = x
    return result


def _assemble(cx: Context, type_: Scalar, pieces: dict[int, Value]) -> Value:
    """A scalar from those that overlap it, each given by its distance in bytes."""
    builder, unsigned = cx.builder, UNSIGNED[type_.bits]
    if 0 in pieces and pieces[0].type is type_:
        return cx.element(cx.detach(pieces[0]), ())
    bits: Value = const(unsigned, 0)
    for distance, piece in pieces.items():
        piece = _as_type(cx, piece, UNSIGNED[piece.type.bits])
        piece = builder.cast(builder.apply("shr", piece, -8 * distance) if distance < 0 else piece, unsigned)
        piece = builder.apply("shl", piece, 8 * distance) if distance > 0 else piece
        bits = piece if bits is const(unsigned, 0) else builder.apply("or", bits, piece)
    return _as_type(cx, bits, type_)


def _as_type(cx: Context, x: Value, type_: Scalar) -> Value:
    if BOOL in (x.type, type_) or x.type is type_:
        return cx.builder.cast(x, type_)
    return cx.builder.apply("bitcast", x, type=type_)


def dynamic_object(cx: Context, tag: Value, value: Leaves, source: Type, target: Type) -> Leaves:
    tag = cx.builder.cast(tag, I32)
    result: Leaves = {(TAG,): tag, **holding(NOTHING)}
    for variant in cx.program.variants(target):
        if not isinstance(tag, Const) or tag.value == variant.id:
            result |= {**holding(variant), **under(reinterpret(cx, value, source, variant.type), variant_step(variant))}
    return result

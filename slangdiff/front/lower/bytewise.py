"""Values as bytes, for `reinterpret`, `createDynamicObject` and interface values in buffers. Bytes carry no derivative.

They lie in Slang layout.
An interface value is four words, of which the third is the id of its type, and then the bytes of what it holds.
A pointer is two words: its offset, and the id of its buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

from slangdiff.front.lower import aggregates, halves, handles, punning
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import scalar_or_zero
from slangdiff.front.lower.layout import (
    HEADER,
    HEADER_WORDS,
    ID_WORD,
    PAYLOAD,
    UNSIGNED,
    WORD,
    components,
    grid,
    is_half,
    size,
)
from slangdiff.front.lower.leaves import (
    ABSENT,
    AMONG,
    NOTHING,
    TAG,
    WHICH,
    LeafPath,
    Leaves,
    View,
    data,
    held,
    holding,
    part,
    scalar,
    under,
    variant_step,
    views,
)
from slangdiff.front.sema.model.types import NULLPTR, UINT, UINT64, ArrayType, PointerType, StructType, Type, is_dynamic
from slangdiff.ir.nodes import Const, Space, Value, const
from slangdiff.ir.types import I32, U32, Scalar

Piece: TypeAlias = tuple[int, Value]  # a scalar, and the offset at which it starts
Bytes: TypeAlias = dict[int, Piece]  # for each byte, the scalar that it belongs to; the rest are zero


def reinterpret(cx: Context, value: Leaves, source: Type, target: Type) -> Leaves:
    return _read(cx, _bytes(_pieces(cx, value, source, 0)), target, 0)


def dynamic_object(cx: Context, tag: Value, value: Leaves, source: Type, target: Type) -> Leaves:
    return _read_variants(cx, tag, _bytes(_pieces(cx, value, source, 0)), target, 0)


def _element(cx: Context, value: Leaves, k: int) -> Leaves:
    return {path: cx.fetch(x.at([const(I32, k)])) if isinstance(x, View) else x for path, x in value.items()}


def _components(type_: Type, by_column: bool) -> tuple[LeafPath, ...]:
    """In the order of their bytes."""
    paths, (_, columns) = components(type_), grid(type_)
    return tuple(path for k in range(columns) for path in paths[k::columns]) if by_column else paths


def _pieces(cx: Context, value: Leaves, type_: Type, offset: int, by_column: bool = False) -> Iterator[Piece]:
    if isinstance(type_, ArrayType):
        stride = cx.layout.as_bytes(type_, cx.span).strides[0]
        for k in range(size(type_.count)):
            yield from _pieces(cx, _element(cx, value, k), type_.element, offset + k * stride, by_column)
    elif isinstance(type_, StructType):
        for member in cx.layout.placed(type_, cx.span):
            yield from _pieces(cx, part(value, member.step), member.type, offset + member.offset, member.by_column)
    elif is_dynamic(type_):
        yield offset + ID_WORD * WORD, scalar(value, TAG)
        yield from ((offset + (HEADER_WORDS + k) * WORD, x) for k, x in enumerate(_payload(cx, value, type_)))
    elif isinstance(type_, PointerType):
        yield offset, punning.byte_offset(cx, value, type_.element)
        yield offset + WORD, _id_or_null(cx, value)
    elif type_ is not NULLPTR:
        width, values = _in_bytes(cx, type_).size, aggregates.unpack(cx, value, type_)
        values = [halves.to_bits(cx, x) for x in values] if is_half(type_) else values
        values = [cx.builder.cast(x, _in_bytes(cx, type_)) for x in values]
        found = dict(zip(components(type_), values, strict=True))
        yield from ((offset + k * width, found[path]) for k, path in enumerate(_components(type_, by_column)))


def _id_or_null(cx: Context, pointer: Leaves) -> Value:
    """A pointer is null if the host gave an empty array for it."""
    builder, which = cx.builder, scalar_or_zero(pointer, (WHICH,), I32)
    for buffer in handles.candidates(pointer):
        for view in views(buffer.leaves)[:1]:
            if view.slot.space is Space.BUFFER:
                is_meant = builder.apply("eq", which, buffer.id)
                is_empty = builder.apply("eq", builder.length(view.slot), 0)
                which = builder.apply("select", builder.apply("and", is_meant, is_empty), ABSENT.id, which)
    return which


def _payload(cx: Context, value: Leaves, type_: Type) -> list[Value]:
    """The words of whatever a dynamic value holds."""
    words: list[Value] = [const(U32, 0)] * cx.layout.payload_words(type_, cx.span)
    for variant in held(value):
        if variant is not NOTHING:
            found = _bytes(_pieces(cx, part(value, variant_step(variant)), variant.type, 0))
            holds = cx.builder.apply("eq", scalar(value, TAG), variant.id)
            words = [
                cx.builder.apply("select", holds, _scalar(cx, found, U32, k * WORD), x) for k, x in enumerate(words)
            ]
    return words


def _bytes(pieces: Iterator[Piece]) -> Bytes:
    return {offset + k: (offset, x) for offset, x in pieces for k in range(x.type.size)}


def _read(cx: Context, found: Bytes, type_: Type, offset: int, by_column: bool = False) -> Leaves:
    if isinstance(type_, ArrayType):
        stride = cx.layout.as_bytes(type_, cx.span).strides[0]
        places = [offset + k * stride for k in range(size(type_.count))]
        return aggregates.array(cx, type_, [_read(cx, found, type_.element, start, by_column) for start in places])
    if isinstance(type_, StructType):
        members = cx.layout.placed(type_, cx.span)
        parts = [under(_read(cx, found, x.type, offset + x.offset, x.by_column), x.step) for x in members]
        return {path: leaf for each in parts for path, leaf in each.items()}
    if is_dynamic(type_):
        tag = _scalar(cx, found, I32, offset + ID_WORD * WORD)
        return _read_variants(cx, tag, found, type_, offset + HEADER_WORDS * WORD)
    if isinstance(type_, PointerType):
        return handles.foreign(_scalar(cx, found, I32, offset + WORD), _scalar(cx, found, I32, offset))
    element = _in_bytes(cx, type_)
    starts = {path: offset + k * element.size for k, path in enumerate(_components(type_, by_column))}
    values = [_scalar(cx, found, element, starts[path]) for path in components(type_)]
    values = [halves.from_bits(cx, x) for x in values] if is_half(type_) else values
    return aggregates.assemble(cx, type_, [cx.builder.cast(x, cx.layout.scalar(type_, cx.span)) for x in values])


def _in_bytes(cx: Context, type_: Type) -> Scalar:
    return Scalar.U16 if is_half(type_) else cx.layout.declared(type_, cx.span)


def _read_variants(cx: Context, tag: Value, found: Bytes, type_: Type, offset: int) -> Leaves:
    tag = cx.builder.cast(tag, I32)
    value: Leaves = {(TAG,): tag, **holding(NOTHING)}
    for variant in cx.program.variants(type_):
        if not isinstance(tag, Const) or tag.value == variant.id:
            value |= {**holding(variant), **under(_read(cx, found, variant.type, offset), variant_step(variant))}
    return value


def _scalar(cx: Context, found: Bytes, type_: Scalar, offset: int) -> Value:
    """A scalar, from those that overlap it."""
    builder, unsigned = cx.builder, UNSIGNED[type_.bits]
    pieces = dict(found[byte] for byte in range(offset, offset + type_.size) if byte in found)
    if offset in pieces and pieces[offset].type is type_:
        return cx.element(cx.detach(pieces[offset]), ())
    bits: Value = const(unsigned, 0)
    for start, piece in pieces.items():
        shift = 8 * (start - offset)
        piece = punning.as_type(cx, piece, UNSIGNED[piece.type.bits])
        piece = builder.cast(builder.apply("shr", piece, -shift) if shift < 0 else piece, unsigned)
        piece = builder.apply("shl", piece, shift) if shift > 0 else piece
        bits = piece if bits is const(unsigned, 0) else builder.apply("or", bits, piece)
    return punning.as_type(cx, bits, type_)


def to_buffer(cx: Context, value: Leaves, type_: Type) -> Leaves:
    """The leaves of `TypeLeaves.stored`."""

    def store(value: Leaves, type_: Type) -> Leaves:
        if isinstance(type_, PointerType):
            return reinterpret(cx, value, type_, UINT64)
        header: list[Value] = [const(U32, 0)] * HEADER_WORDS
        header[ID_WORD] = cx.builder.cast(scalar(value, TAG), U32)
        return under(_words(cx, header), HEADER) | under(_words(cx, _payload(cx, value, type_)), PAYLOAD)

    return _each_dynamic(cx, value, type_, store)


def _words(cx: Context, words: list[Value]) -> Leaves:
    return aggregates.array(cx, ArrayType(UINT, len(words)), [{(): word} for word in words]) if words else {}


def from_buffer(cx: Context, stored: Leaves, type_: Type) -> Leaves:
    def load(stored: Leaves, type_: Type) -> Leaves:
        if isinstance(type_, PointerType):
            return reinterpret(cx, stored, UINT64, type_)
        leaves, count = data(stored), cx.layout.payload_words(type_, cx.span)
        words = ((k * WORD, cx.element(leaves[PAYLOAD,], [const(I32, k)])) for k in range(count))
        return _read_variants(cx, cx.element(leaves[HEADER,], [const(I32, ID_WORD)]), _bytes(words), type_, 0)

    return _each_dynamic(cx, stored, type_, load)


def _each_dynamic(cx: Context, value: Leaves, type_: Type, convert: Callable[[Leaves, Type], Leaves]) -> Leaves:
    if not any(TAG in path or AMONG in path for path in cx.layout.empty(type_, cx.span)):
        return value
    if isinstance(type_, ArrayType):
        elements = [_each_dynamic(cx, _element(cx, value, k), type_.element, convert) for k in range(size(type_.count))]
        return aggregates.array(cx, type_, elements)
    if isinstance(type_, StructType):
        members = cx.layout.members(type_)
        parts = [under(_each_dynamic(cx, part(value, step), inner, convert), step) for step, inner in members]
        return {path: leaf for each in parts for path, leaf in each.items()}
    return convert(value, type_)

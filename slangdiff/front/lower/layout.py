"""Where the leaves of each concrete type are, and how the type looks from outside."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from slangdiff.abi import signature as outside
from slangdiff.abi import textures
from slangdiff.abi.layout import SLANG, Layout
from slangdiff.diagnostics import Span, refusal
from slangdiff.front.lower.leaves import (
    ABSENT,
    AMONG,
    INDEX,
    NOTHING,
    START,
    TAG,
    WHICH,
    LeafPath,
    LeafType,
    LeafTypes,
    Step,
    field_step,
    held,
    holding,
    part,
    under,
    variant_step,
)
from slangdiff.front.sema.model import types
from slangdiff.front.sema.model.symbols import Variant
from slangdiff.front.sema.model.types import (
    ArrayType,
    BufferType,
    EnumType,
    MatrixType,
    PointerType,
    ScalarType,
    StructType,
    Type,
    UnsupportedType,
    VectorType,
)
from slangdiff.front.syntax import limits
from slangdiff.ir.types import I32, U32, Scalar, ceiling

if TYPE_CHECKING:
    from slangdiff.front.sema.program import Program

_SCALARS = {scalar.name.lower(): scalar for scalar in Scalar} | {types.HALF.code: Scalar.F32}

UNSIGNED = {8: Scalar.U8, 16: Scalar.U16, 32: Scalar.U32, 64: Scalar.U64}

# How a buffer stores an interface value.
HEADER: Step = (0, "header")
PAYLOAD: Step = (1, "payload")
WORD, HEADER_WORDS, ID_WORD = 4, 4, 2


@dataclass(frozen=True)
class Member:
    """A field, as bytes."""

    step: Step
    type: Type
    offset: int
    by_column: bool


def size(value: types.Value) -> int:
    assert isinstance(value, int)
    return value


def grid(type_: Type) -> tuple[int, int]:
    """Rows and columns. A vector is one row."""
    match type_:
        case MatrixType():
            return size(type_.rows), size(type_.columns)
        case VectorType():
            return 1, size(type_.count)
        case _:
            return 1, 1


@cache
def _paths(rows: int, columns: int, is_matrix: bool) -> tuple[LeafPath, ...]:
    if is_matrix:
        gap = "_" * (max(rows, columns) > 10)
        names = [f"{row}{gap}{column}" for row in range(rows) for column in range(columns)]
    else:
        names = list("xyzw"[:columns]) if columns <= 4 else list(map(str, range(columns)))
    return tuple((step,) for step in enumerate(names))


def components(type_: Type) -> tuple[LeafPath, ...]:
    """The paths of a scalar, a vector or a matrix."""
    return _paths(*grid(type_), isinstance(type_, MatrixType)) if isinstance(type_, VectorType | MatrixType) else ((),)


def is_large(type_: Type) -> bool:
    """Whether it is a vector or a matrix that is held as an array is."""
    return bool(outside.slot_axes(grid(type_)))


def as_array(type_: Type) -> Type:
    """The array that has the leaves of a large vector or matrix. Any other type is left as it is."""
    match type_:
        case VectorType() if is_large(type_):
            return ArrayType(type_.element, type_.count)
        case MatrixType() if is_large(type_):
            return ArrayType(VectorType(type_.element, type_.columns), type_.rows)
        case _:
            return type_


def innermost(type_: Type) -> Type:
    """What is left inside arrays, and inside large vectors and matrices."""
    while isinstance(array := as_array(type_), ArrayType):
        type_ = array.element
    return type_


def with_axes(shape: LeafTypes, axes: tuple[int, ...]) -> LeafTypes:
    """The shape of an array of these."""
    return {path: LeafType(x.type, axes + x.axes) if isinstance(x, LeafType) else x for path, x in shape.items()}


class TypeLeaves:
    """A span says where to report a type that we lack. As a field, such a type has no leaves."""

    def __init__(self, program: Program, is_double: bool = False) -> None:
        self.program = program
        self.is_double = is_double  # every `float` is computed as a `double`
        self._empty: dict[Type, LeafTypes] = {}
        self._payloads: dict[Type, int] = {}
        self._measuring: set[Type] = set()

    def scalar(self, type_: Type, span: Span) -> Scalar:
        """The IR's type for a scalar or an enum, or for the elements of a vector or a matrix."""
        declared = self.declared(type_, span)
        return Scalar.F64 if self.is_double and declared is Scalar.F32 and not is_half(type_) else declared

    def declared(self, type_: Type, span: Span) -> Scalar:
        """The same at any precision, for code that looks at its bits."""
        if isinstance(type_, VectorType | MatrixType):
            type_ = type_.element
        if isinstance(type_, EnumType):
            type_ = type_.decl.tag
        if not isinstance(type_, ScalarType):
            raise self.program.unsupported(type_.name if isinstance(type_, UnsupportedType) else f"`{type_}`", span)
        return _SCALARS[type_.code]

    def members(self, struct: StructType) -> list[tuple[Step, Type]]:
        return [(field_step(field), type_) for field, type_ in self.program.fields(struct)]

    def empty(self, type_: Type, span: Span) -> LeafTypes:
        """The shape of its zero, in which a dynamic value holds nothing."""
        if type_ not in self._empty:
            self._empty[type_] = self._shape(type_, span, None)
        return self._empty[type_]

    def full(self, type_: Type, span: Span) -> LeafTypes:
        """The shape with room for any value. No variant is inside itself, or there would be no end."""
        return self._shape(type_, span, ())

    def resident(self, type_: Type, span: Span) -> LeafTypes:
        """The shape of a variable in memory, which has room for the ids of buffers and the positions of pointers."""
        return self._shape(type_, span, (), with_handles=True)

    def stored(self, type_: Type, span: Span) -> LeafTypes:
        """The shape of an element of a buffer, in which an interface value is plain words."""
        if isinstance(type_, ArrayType):
            return with_axes(self.stored(type_.element, span), (size(type_.count),))
        if isinstance(type_, StructType):
            parts = [under(self.stored(member, span), step) for step, member in self.members(type_)]
            return {path: kind for each in parts for path, kind in each.items()}
        if types.is_dynamic(type_):
            return {(step,): LeafType(U32, (count,)) for step, count in self._words(type_, span)}
        return {(): LeafType(Scalar.U64)} if isinstance(type_, PointerType) else self.empty(type_, span)

    def _words(self, dynamic: Type, span: Span) -> list[tuple[Step, int]]:
        counts = (HEADER, HEADER_WORDS), (PAYLOAD, self.payload_words(dynamic, span))
        return [(step, count) for step, count in counts if count]

    def payload_words(self, dynamic: Type, span: Span) -> int:
        """What `[anyValueSize]` says, or else enough for every variant."""
        if dynamic in self._measuring:
            raise self.program.unsupported(f"the bytes of a `{dynamic}` that may hold another", span)
        if dynamic not in self._payloads:
            self._measuring.add(dynamic)
            try:
                sizes = {x.type: self.as_bytes(x.type, span).size for x in self.program.variants(dynamic)}
            finally:
                self._measuring.remove(dynamic)
            room = self.program.payload_size(dynamic)
            room = max(sizes.values(), default=0) if room is None else room
            for type_, needed in sizes.items():
                if needed > room:
                    message = f"`{type_}` takes {needed} bytes, but `{dynamic}` has room for {room}"
                    raise refusal(message, span, fix=f"mark `{dynamic}` [anyValueSize({needed})]")
            self._payloads[dynamic] = ceiling(room, WORD)
        return self._payloads[dynamic]

    def placed(self, struct: StructType, span: Span) -> list[Member]:
        fields = zip(self.program.fields(struct), self.as_bytes(struct, span).offsets, strict=True)
        return [Member(field_step(x), type_, offset, types.is_by_column(type_)) for (x, type_), offset in fields]

    def as_bytes(self, type_: Type, span: Span) -> Layout:
        return outside.layout(self.data_type(type_, span, packed=True), SLANG)

    def _shape(
        self, type_: Type, span: Span, enclosing: tuple[Type, ...] | None, with_handles: bool = False
    ) -> LeafTypes:
        shape: LeafTypes = {}
        self.require_small(type_, span)
        type_ = as_array(type_)
        if isinstance(type_, ArrayType):
            shape = with_axes(self._shape(type_.element, span, enclosing, with_handles), (size(type_.count),))
        elif isinstance(type_, StructType):
            for step, member in self.members(type_):
                if not _is_lacking(member):
                    shape |= under(self._shape(member, span, enclosing, with_handles), step)
                    self._limit(len(shape), type_, span)
        elif types.is_dynamic(type_):
            shape = {(TAG,): LeafType(I32), **holding(NOTHING)}
            for variant, inner in self._variants(type_, enclosing):
                shape.update(holding(variant))
                shape |= under(self._shape(variant.type, span, inner, with_handles), variant_step(variant))
                self._limit(len(shape), type_, span)
        elif isinstance(type_, PointerType):
            if with_handles or enclosing is None:
                shape[AMONG, (ABSENT.id, "")] = ABSENT
            shape |= {(step,): LeafType(I32) for step in (WHICH, INDEX, START) if with_handles}
        elif isinstance(type_, BufferType):
            shape = {(WHICH,): LeafType(I32)} if with_handles else {}
        elif not isinstance(type_, types.SpecialType):
            shape = dict.fromkeys(components(type_), LeafType(self.scalar(type_, span)))
        return shape

    def require_small(self, type_: Type, span: Span) -> None:
        """Refuse a vector or a matrix that is past the limit, before its components are listed."""
        self._limit(math.prod(grid(types.without_arrays(type_))), type_, span)

    def _limit(self, leaves: int, type_: Type, span: Span) -> None:
        if leaves > limits.SCALARS:
            cause = f"it has more than {limits.SCALARS} scalars outside its arrays"
            raise refusal(f"`{type_}` is too large", span, cause, "keep repeated parts in arrays")

    def _variants(self, type_: Type, enclosing: tuple[Type, ...] | None) -> Iterator[tuple[Variant, tuple[Type, ...]]]:
        if enclosing is not None:
            for variant in sorted(self.program.variants(type_), key=lambda variant: variant.id):
                if variant.type not in enclosing:
                    yield variant, (*enclosing, variant.type)

    def data_type(
        self, type_: Type, span: Span, packed: bool = False, enclosing: tuple[Type, ...] = ()
    ) -> outside.DataType:
        """The type whose leaves are those of `full`, or if it is `packed` in a buffer, those of `stored`."""
        match type_:
            case ScalarType() | VectorType() | MatrixType():
                held = self._numeric(type_, span, packed)
                return outside.HalfType(held) if is_half(type_) else held
            case ArrayType():
                return outside.ArrayType(self.data_type(type_.element, span, packed, enclosing), size(type_.count))
            case PointerType():
                return Scalar.U64 if packed else self._pointer(type_, span, enclosing)
            case BufferType() if not packed:
                return outside.BufferType(self.data_type(type_.element, span, True), type_.writable)
            case StructType() if is_sampler(type_) and not packed:
                return textures.SAMPLER
            case StructType() if is_tensor(type_) and not packed:
                element, rank = type_.arguments[0], type_.arguments[-1]
                stored = self.data_type(types.as_type(element), span, True)
                name = f"{type_.decl.name}<{element}{f', {rank}' * isinstance(rank, int)}>"
                tensor = outside.TensorType(stored, True, name, rank if isinstance(rank, int) else None)
                return self._as_texture(type_, tensor) or tensor
            case StructType() if type_.decl.is_prelude and type_.decl.has("__as_its_field"):
                return self.data_type(self.members(type_)[0][1], span, packed, enclosing)
            case StructType():
                members = [(name, x) for (_, name), x in self.members(type_) if packed or not _is_lacking(x)]
                converted = [(name, self.data_type(x, span, packed, enclosing)) for name, x in members]
                return outside.StructType(str(type_), tuple(converted))
            case types.SpecialType():
                return outside.VOID
            case BufferType():
                raise self.program.unsupported("a buffer as bytes, or inside a buffer,", span)
            case _ if packed and types.is_dynamic(type_):
                words = [(name, outside.ArrayType(U32, count)) for (_, name), count in self._words(type_, span)]
                return outside.StructType(str(type_), tuple(words))
            case _ if types.is_dynamic(type_):
                variants = list(self._variants(type_, enclosing))
                payloads = [(str(x.type), self.data_type(x.type, span, packed, inner)) for x, inner in variants]
                return outside.StructType(str(type_), ((TAG[1], I32), *payloads), tuple(x.id for x, _ in variants))
            case _:
                return self.scalar(type_, span)

    def _numeric(self, type_: Type, span: Span, packed: bool) -> Scalar | outside.VectorType | outside.MatrixType:
        element = self.scalar(type_, span)
        if isinstance(type_, MatrixType):
            return outside.MatrixType(element, *grid(type_), packed and types.is_by_column(type_))
        return outside.VectorType(element, size(type_.count)) if isinstance(type_, VectorType) else element

    def _as_texture(self, type_: Type, tensor: outside.TensorType) -> textures.TextureType | None:
        """The structs that a texture inherits from say what kind it is."""
        bases = {}
        while isinstance(type_, StructType):
            bases[type_.decl.name], type_ = type_, self.members(type_)[0][1]
        if "__Texels" not in bases:
            return None
        count, cube, layered = (size(types.as_value(x)) for x in bases["__Texels"].arguments[1:])
        kind = bool(cube), bool(layered), "__Mipped" in bases, "__Combined" in bases
        name = f"{next(iter(bases))}<{tensor.element}>"
        return textures.TextureType(tensor.element, True, name, count + cube, count - layered, *kind)

    def _pointer(self, type_: PointerType, span: Span, enclosing: tuple[Type, ...]) -> outside.DataType:
        element = type_.element
        if element in enclosing:
            return outside.VOID
        if element is types.VOID:
            return outside.PointerType(U32, type_.writable, str(element))
        held = self.data_type(element, span, not self.holds_buffers(element, span), (*enclosing, element))
        return outside.PointerType(held, type_.writable, str(element))

    def holds_buffers(self, type_: Type, span: Span) -> bool:
        return any(self.buffers(type_, {}, span))

    def buffers(self, type_: Type, shape: LeafTypes, span: Span) -> Iterator[tuple[LeafPath, outside.FieldPath, Type]]:
        """Each buffer, tensor or array of them in a value: its path, the names on the way to it, and its type."""
        parts: list[tuple[Step, str, Type]] = []
        holds_some = isinstance(type_, ArrayType) and any(self.buffers(type_.element, shape, span))
        if isinstance(type_, BufferType) or is_tensor(type_) or is_sampler(type_) or holds_some:
            yield (), (), type_
        elif isinstance(type_, StructType):
            parts = [(step, step[1], member) for step, member in self.members(type_)]
        elif types.is_dynamic(type_):
            parts = [(variant_step(x), str(x.type), x.type) for x in held(shape)]
        for step, name, member in parts:
            for path, names, buffer in self.buffers(member, part(shape, step), span):
                yield (step, *path), (name, *names), buffer


def is_half(type_: Type) -> bool:
    """Whether it is one, or a vector or a matrix of them."""
    return (type_.element if isinstance(type_, VectorType | MatrixType) else type_) is types.HALF


def is_tensor(type_: Type) -> bool:
    return isinstance(type_, StructType) and type_.decl.is_prelude and type_.decl.has("__tensor")


def is_sampler(type_: Type) -> bool:
    return isinstance(type_, StructType) and type_.decl.is_prelude and type_.decl.name == "SamplerState"


def _is_lacking(type_: Type) -> bool:
    while isinstance(type_, ArrayType | VectorType | MatrixType | BufferType):
        type_ = type_.element
    return isinstance(type_, UnsupportedType)

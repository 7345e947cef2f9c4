"""Semantic types, and the compile-time integers that they may hold.

Types are immutable and compare by structure. A type is *concrete* when it mentions no generic parameter; it is then
made of scalars, vectors, matrices, arrays, structs, enums, buffers, pointers and dynamic types. `Optional`, `Tuple` and
`DifferentialPair` are ordinary structs of the prelude.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from slangdiff.diagnostics import Span
    from slangdiff.front.sema.model.symbols import Associated, Enum, Global, Interface, Nominal, Struct


class Term:
    """A type or a symbolic integer: anything that generic arguments can be substituted into."""

    @property
    def parts(self) -> tuple[Argument, ...]:
        return ()

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return type(self)(*parts) if parts else self

    def __repr__(self) -> str:
        return str(self)


class Type(Term):
    """The base of all types."""


class Symbolic(Term):
    """A compile-time integer that depends on generic parameters."""


Value: TypeAlias = int | Symbolic
Argument: TypeAlias = Type | Value

NO_LAYOUT = 0
LAYOUTS = {"row_major": 1, "column_major": 2}  # as Slang numbers them


@dataclass(eq=False, repr=False)
class ScalarType(Type):
    """`bool` or a number. `code` is its name in the IR, which holds an `f16` in an `f32`."""

    name: str
    code: str
    kind: Literal["bool", "int", "uint", "float"]
    bits: int

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class SpecialType(Type):
    """A type with no run-time value."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class UnsupportedType(Type):
    """A valid type that we lack, such as a texture. Whatever is done with one is accepted, and is unsupported too."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class VectorType(Type):
    """`vector<element, count>`."""

    element: Type
    count: Value

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.element, self.count

    def __str__(self) -> str:
        if isinstance(self.element, ScalarType) and self.count in _SHORT_SIZES:
            return _spelled(f"{self.element}{self.count}")
        return f"vector<{self.element}, {self.count}>"


@dataclass(frozen=True, repr=False)
class MatrixType(Type):
    """`matrix<element, rows, columns, layout>`, indexed and constructed by row. The layout orders only its bytes."""

    element: Type
    rows: Value
    columns: Value
    layout: Value = field(default=NO_LAYOUT, compare=False)

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.element, self.rows, self.columns

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return MatrixType(as_type(parts[0]), as_value(parts[1]), as_value(parts[2]), self.layout)

    def __str__(self) -> str:
        if isinstance(self.element, ScalarType) and self.rows in _SHORT_SIZES and self.columns in _SHORT_SIZES:
            return _spelled(f"{self.element}{self.rows}x{self.columns}")
        return f"matrix<{self.element}, {self.rows}, {self.columns}>"


@dataclass(frozen=True, repr=False)
class ArrayType(Type):
    """`element[count]`."""

    element: Type
    count: Value

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.element, self.count

    def __str__(self) -> str:
        return f"{self.element}[{self.count}]"


@dataclass(frozen=True, repr=False)
class BufferType(Type):
    """A structured buffer."""

    element: Type
    writable: bool

    @property
    def parts(self) -> tuple[Argument, ...]:
        return (self.element,)

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return type(self)(as_type(parts[0]), self.writable)

    def __str__(self) -> str:
        return f"{'RW' * self.writable}StructuredBuffer<{self.element}>"


class PointerType(BufferType):
    """A buffer and a position in it, from which it is indexed."""

    def __str__(self) -> str:
        return f"{self.element}*" if self.writable else f"Ptr<{self.element}, Access.Read>"


@dataclass(frozen=True, repr=False)
class NominalType(Type):
    """A declared type. It has an argument for each of `decl.generics`, those of enclosing declarations included."""

    decl: Nominal
    arguments: tuple[Argument, ...] = ()

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.arguments

    @property
    def bindings(self) -> dict[Parameter, Argument]:
        return dict(zip(self.decl.generics, self.arguments, strict=True))

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return type(self)(self.decl, parts)

    def __str__(self) -> str:
        return self.decl.spelling(self.arguments)


class StructType(NominalType):
    decl: Struct


class EnumType(NominalType):
    """Held as an integer of type `decl.tag`."""

    decl: Enum


class InterfaceType(NominalType):
    """An interface: as a constraint, or as the dynamic type of a value."""

    decl: Interface


@dataclass(eq=False, repr=False)
class TypeParameter(Type):
    """A generic type parameter, an interface's `This`, or the unknown type inside an opened dynamic value."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class AssociatedType(Type):
    """`base.decl`. If `base` is dynamic then so is this: it is `C.decl` for one of the types C that `base` may hold."""

    base: Type
    interface: InterfaceType
    decl: Associated

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.base, self.interface

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        base, interface = parts
        assert isinstance(interface, InterfaceType)
        return AssociatedType(as_type(base), interface, self.decl)

    def __str__(self) -> str:
        return f"{self.base}.{self.decl.name}"


@dataclass(frozen=True, repr=False)
class ShapedLike(Type):
    """The scalar, vector or matrix with the shape of a generic `shape` and the given element. Never concrete."""

    shape: Type
    element: Type

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.shape, self.element

    def __str__(self) -> str:
        return f"{self.element} in the shape of {self.shape}"


@dataclass(eq=False, repr=False)
class ValueParameter(Symbolic):
    """A generic value parameter. Booleans and enums are held as integers."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Computed(Symbolic):
    """A primitive op whose operands, of type `source`, are not all known yet."""

    op: str
    operands: tuple[Value, ...]
    source: ScalarType = field(compare=False)
    result: ScalarType = field(compare=False)
    span: Span = field(compare=False)

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.operands

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return Computed(self.op, tuple(map(as_value, parts)), self.source, self.result, self.span)

    def __str__(self) -> str:
        if self.op in _INFIX:
            return "(" + f" {_INFIX[self.op]} ".join(map(str, self.operands)) + ")"
        return f"{self.op}({', '.join(map(str, self.operands))})"


@dataclass(frozen=True, repr=False)
class StaticValue(Symbolic):
    """A `static const` that an interface requires of a type not known yet, which is the last argument."""

    decl: Global
    arguments: tuple[Argument, ...]

    @property
    def parts(self) -> tuple[Argument, ...]:
        return self.arguments

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return StaticValue(self.decl, parts)

    def __str__(self) -> str:
        return f"{self.arguments[-1]}.{self.decl.name}"


@dataclass(frozen=True, repr=False)
class Measure(Symbolic):
    """`sizeof` or `alignof` of a type not known yet."""

    name: str
    type: Type
    span: Span = field(compare=False)

    @property
    def parts(self) -> tuple[Argument, ...]:
        return (self.type,)

    def with_parts(self, parts: tuple[Argument, ...]) -> Term:
        return Measure(self.name, as_type(parts[0]), self.span)

    def __str__(self) -> str:
        return f"{self.name}({self.type})"


Parameter: TypeAlias = TypeParameter | ValueParameter
Bindings: TypeAlias = Mapping[Parameter, Argument]

_SHORT_SIZES = (1, 2, 3, 4)
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "shl": "<<", "shr": ">>"}

BOOL = ScalarType("bool", "bool", "bool", 1)
INT8 = ScalarType("int8_t", "i8", "int", 8)
INT16 = ScalarType("int16_t", "i16", "int", 16)
INT = ScalarType("int", "i32", "int", 32)
INT64 = ScalarType("int64_t", "i64", "int", 64)
UINT8 = ScalarType("uint8_t", "u8", "uint", 8)
UINT16 = ScalarType("uint16_t", "u16", "uint", 16)
UINT = ScalarType("uint", "u32", "uint", 32)
UINT64 = ScalarType("uint64_t", "u64", "uint", 64)
HALF = ScalarType("half", "f16", "float", 16)
FLOAT = ScalarType("float", "f32", "float", 32)
DOUBLE = ScalarType("double", "f64", "float", 64)
# Floats that are held as their bits, with how many of those are the exponent.
MINIFLOATS = {
    ScalarType("BFloat16", "u16", "float", 16): 8,
    ScalarType("FloatE4M3", "u8", "float", 8): 4,
    ScalarType("FloatE5M2", "u8", "float", 8): 5,
}
SCALARS = (BOOL, INT8, UINT8, INT16, UINT16, INT, UINT, INT64, UINT64, HALF, FLOAT, DOUBLE, *MINIFLOATS)

VOID = SpecialType("void")
NONE = SpecialType("none")
NULLPTR = SpecialType("nullptr")
ERROR = SpecialType("<error>")  # of an expression whose fault has been reported; it fits anywhere


SPELLINGS: ContextVar[Mapping[str, str]] = ContextVar("spellings")  # the user's words for types, while checking


def _spelled(name: str) -> str:
    return SPELLINGS.get({}).get(name, name)


def as_type(argument: Term | int) -> Type:
    return argument if isinstance(argument, Type) else ERROR


def as_value(argument: Term | int) -> Value:
    assert isinstance(argument, int | Symbolic)
    return argument


def is_dynamic(type_: Type) -> bool:
    """Whether values of this type carry their real type at run time."""
    while isinstance(type_, AssociatedType):
        type_ = type_.base
    return isinstance(type_, InterfaceType)


def subterms(argument: Argument) -> Iterator[Argument]:
    """`argument` and everything inside it."""
    pending = [argument]
    while pending:
        yield (term := pending.pop())
        if isinstance(term, Term):
            pending += term.parts


def is_concrete(argument: Argument) -> bool:
    return not any(isinstance(term, TypeParameter | Symbolic) for term in subterms(argument))


def substitute(argument: Argument, bindings: Bindings, reduce: Callable[[Term], Argument]) -> Argument:
    """Replace generic parameters. `reduce` simplifies each term that changed, such as `Sphere.Hit` or `2 + 1`."""
    if isinstance(argument, int):
        return argument
    if isinstance(argument, TypeParameter | ValueParameter):
        return bindings.get(argument, argument)
    if isinstance(argument, MatrixType) and not isinstance(argument.layout, int):
        argument = replace(argument, layout=as_value(substitute(argument.layout, bindings, reduce)))
    parts = argument.parts
    if not parts:
        return argument
    changed = tuple([substitute(part, bindings, reduce) for part in parts])
    if all(new is old for new, old in zip(changed, parts, strict=True)):
        return argument
    return reduce(argument.with_parts(changed))


def unsupported_in(type_: Type) -> UnsupportedType | None:
    return next((term for term in subterms(type_) if isinstance(term, UnsupportedType)), None)


def without_arrays(type_: Type) -> Type:
    """The element of an array of any rank, or else the type itself."""
    while isinstance(type_, ArrayType):
        type_ = type_.element
    return type_


def with_layout(type_: Type, layout: int) -> Type:
    """A matrix, or an array of them, with this layout. Any other type is left as it is."""
    if isinstance(type_, ArrayType):
        return ArrayType(with_layout(type_.element, layout), type_.count)
    return replace(type_, layout=layout) if isinstance(type_, MatrixType) else type_


def is_by_column(type_: Type) -> bool:
    """Whether it is a matrix, or an array of them, whose bytes go column by column."""
    return isinstance(matrix := without_arrays(type_), MatrixType) and matrix.layout == LAYOUTS["column_major"]

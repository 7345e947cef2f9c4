"""How the scalar leaves of an IR function look from outside: as vectors, matrices, arrays, structs and buffers.

The leaves of a type are its scalars in the order of declaration, matrices by row. The leaves of an array are those of
its element, each a slot with the array's axes: `float2 a[8]` is the slots `a_x[8]` and `a_y[8]`. A long vector
has the leaves of an array of its components, and a large matrix those of an array of its rows.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Literal

from slangdiff.abi.layout import C, Layout, Rule
from slangdiff.diagnostics import Diagnostic
from slangdiff.ir.nodes import BufferPairs, Function, Slot
from slangdiff.ir.types import U32, Scalar
from slangdiff.levels import Level

if TYPE_CHECKING:
    from slangdiff.abi.textures import NativeTexture


@dataclass(frozen=True)
class VectorType:
    element: Scalar
    length: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,)

    def __str__(self) -> str:
        return f"{self.element}{self.length}"


@dataclass(frozen=True)
class MatrixType:
    element: Scalar
    rows: int
    columns: int
    by_column: bool = False  # the order of its bytes in a buffer

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, self.columns

    def __str__(self) -> str:
        return f"{self.element}{self.rows}x{self.columns}"


@dataclass(frozen=True)
class HalfType:
    """A `half`, or a vector or a matrix of them. Kernels and generated code have floats, and the host converts."""

    held: Scalar | VectorType | MatrixType

    def __str__(self) -> str:
        return str(self.held).replace("float", "half")


@dataclass(frozen=True)
class ArrayType:
    element: DataType
    length: int

    def __str__(self) -> str:
        base, bracket, inner = str(self.element).partition("[")
        return f"{base}[{self.length}]{bracket}{inner}"


@dataclass(frozen=True)
class StructType:
    name: str  # as in Slang: "Ray", "Ray.Differential", "DifferentialPair<float3>"
    members: tuple[tuple[str, DataType], ...]
    ids: tuple[int, ...] = ()  # an interface value is a tag and a member for each variant, and these are their ids

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class BufferType:
    """It has no leaves: wherever it is declared, a buffer is one of an export's `globals`."""

    element: DataType
    writable: bool

    def __str__(self) -> str:
        return f"{'RW' * self.writable}StructuredBuffer<{self.element}>"


@dataclass(frozen=True)
class TensorType(BufferType):
    """A buffer whose elements have several axes. They lie densely, by row."""

    name: str  # as in Slang
    rank: int | None  # None if it is left to the array

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class PointerType(BufferType):
    """A buffer that a pointer points to the start of. An element that holds buffers itself is one uniform instead."""

    pointee: str  # as in Slang

    def __str__(self) -> str:
        return f"{self.pointee}*"


DataType = Scalar | VectorType | MatrixType | HalfType | ArrayType | StructType | BufferType
# A parameter or a global, then struct members. A buffer within arrays has their indices after that, in digits.
FieldPath = tuple[str, ...]

VOID = StructType("void", ())
MOST_AXES = 8
LAYOUT = ArrayType(U32, 2 * MOST_AXES + 1)  # of a tensor: sizes, padded with ones; strides, in elements; the rank
LONGEST_SPLIT = 8  # components of a vector, or rows of a matrix, that are separate leaves
RESULT = "return"  # the name of the return value: a keyword, so no parameter has it


@dataclass(frozen=True)
class Field:
    """The part of a value that one NumPy array holds: structs are split, and all else is axes."""

    path: FieldPath
    scalar: Scalar
    axes: tuple[int, ...]  # those of arrays, outermost first; its leaves are slots if there are any
    components: tuple[int, ...]  # those of a vector or a matrix that is split; the others are among `axes`
    first_leaf: int  # within the whole value
    offset: int  # bytes from the start of the whole value
    strides: tuple[int, ...]  # bytes, for each of `axes`
    component_strides: tuple[int, ...] = ()  # and for each of `components`
    by_column: bool = False
    arrays: int = 0  # how many of `axes` are those of arrays
    is_half: bool = False  # its `scalar` is a float that holds one

    @property
    def shape(self) -> tuple[int, ...]:
        return self.axes + self.components

    @property
    def leaf_offsets(self) -> list[int]:
        """Bytes from the start of the whole value, for each of `leaves`."""
        axes = zip(self.components, self.component_strides, strict=True)
        return [self.offset + sum(x) for x in product(*(range(0, n * stride, stride) for n, stride in axes))]

    @property
    def leaves(self) -> range:
        return range(self.first_leaf, self.first_leaf + math.prod(self.components))


def slot_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The leading axes of a vector or a matrix that are not split into leaves."""
    return shape[: max((k + 1 for k, length in enumerate(shape) if length > LONGEST_SPLIT), default=0)]


@lru_cache(maxsize=1024)
def layout(type: DataType, rule: Rule) -> Layout:
    match type:
        case Scalar():
            return rule.scalar(type.size)
        case VectorType():
            return rule.vector(layout(type.element, rule), type.length)
        case MatrixType() if type.by_column:
            columns = layout(MatrixType(type.element, type.columns, type.rows), rule)
            return replace(columns, strides=columns.strides[::-1])
        case MatrixType():
            return rule.array(layout(VectorType(type.element, type.columns), rule), type.rows)
        case HalfType(held) if rule.narrow_halves:
            return layout(Scalar.U16 if isinstance(held, Scalar) else replace(held, element=Scalar.U16), rule)
        case HalfType(held):
            return layout(held, rule)
        case ArrayType():
            return rule.array(layout(type.element, rule), type.length)
        case StructType():
            return rule.struct(layout(member, rule) for _, member in type.members)
        case BufferType():
            return Layout(0, 1)


def size_of(type: DataType) -> int:
    """Bytes in C layout: a `float3` takes 12."""
    return layout(type, C).size


def widened(type: DataType) -> DataType:
    """With floats in the place of halves."""
    match type:
        case HalfType():
            return type.held
        case ArrayType():
            return replace(type, element=widened(type.element))
        case StructType():
            return replace(type, members=tuple((name, widened(member)) for name, member in type.members))
    return type


def fields(type: DataType, path: FieldPath = (), rule: Rule = C) -> list[Field]:
    found: list[Field] = []

    def visit(type: DataType, path: FieldPath, axes: tuple[int, ...], offset: int, strides: tuple[int, ...]) -> None:
        first, laid = found[-1].leaves.stop if found else 0, layout(type, rule)
        is_half = isinstance(type, HalfType)
        type = type.held if isinstance(type, HalfType) else type
        match type:
            case Scalar():
                found.append(Field(path, type, axes, (), first, offset, strides, arrays=len(axes), is_half=is_half))
            case VectorType() | MatrixType():
                shape, steps, n = axes + type.shape, strides + laid.strides, len(axes + slot_axes(type.shape))
                by_column = isinstance(type, MatrixType) and type.by_column
                found.append(
                    Field(
                        path,
                        type.element,
                        shape[:n],
                        shape[n:],
                        first,
                        offset,
                        steps[:n],
                        steps[n:],
                        by_column,
                        len(axes),
                        is_half,
                    )
                )
            case ArrayType():
                visit(type.element, path, (*axes, type.length), offset, (*strides, laid.strides[0]))
            case StructType():
                for (name, member), start in zip(type.members, laid.offsets, strict=True):
                    visit(member, (*path, name), axes, offset + start, strides)

    visit(type, path, (), 0, ())
    return found


@dataclass(frozen=True)
class Parameter:
    name: str
    type: DataType
    direction: Literal["in", "out", "inout"] = "in"
    differentiable: frozenset[int] = frozenset()  # the leaves that carry a derivative
    semantics: tuple[str, ...] = ()  # if a dispatch supplies it, the system value of each field: "sv_groupid"
    default: tuple[tuple[float, ...], ...] = ()  # if it has a constant one: the numbers in each leaf


@dataclass(frozen=True)
class Global:
    """A uniform, with a `UNIFORM` slot per leaf, or a buffer, with a `BUFFER` slot per leaf of its element."""

    path: FieldPath
    type: DataType
    slots: tuple[Slot, ...]
    default: tuple[tuple[float, ...], ...] = ()  # of a uniform that has one: the numbers in each slot


@dataclass(frozen=True)
class Tensor:
    """The globals that one array is bound to. A buffer of derivatives that the host has no use for may be empty.

    Every kind of resource with axes is one of these. A kind is a struct of the prelude that is marked `[__tensor]`: its
    methods say how it is read, and it gets its slots, its host value, its gradient and its binding from here.
    """

    values: Global
    diff: Global | None
    layout: Global
    losses: tuple[Diagnostic, ...] = ()  # where the function drops its derivative, if its type allows that
    is_buffer: bool = False  # the source has a plain buffer, which is a tensor only while its gradient is wanted
    is_optional: bool = False  # a texture that is black if it is left out

    @property
    def path(self) -> FieldPath:
        return self.values.path

    @property
    def type(self) -> TensorType:
        assert isinstance(self.values.type, TensorType)
        return self.values.type

    @property
    def differentiable(self) -> bool:
        return self.diff is not None and not self.losses and any(slot.type.is_float for slot in self.diff.slots)


@dataclass(frozen=True)
class Port:
    """A field of a parameter or of the result, and where its leaves are in the IR function."""

    parameter: Parameter
    field: Field
    params: tuple[int, ...]  # positions among the function's parameters; none for scalars that are only written
    results: tuple[int, ...]  # positions among its results; none for slots, and for what is only read

    @property
    def is_input(self) -> bool:
        return self.parameter.direction != "out"

    @property
    def is_output(self) -> bool:
        return self.parameter.direction != "in"

    @property
    def semantic(self) -> str:
        paths = [field.path for field in fields(self.parameter.type, (self.parameter.name,))]
        return self.parameter.semantics[paths.index(self.field.path)]

    @property
    def differentiable(self) -> bool:
        return self.field.first_leaf in self.parameter.differentiable


@dataclass(frozen=True, eq=False)
class Export:
    """A function as users see it.

    Going through `result` and then `parameters`, leaf by leaf: `function` takes every slot, and every scalar that is
    not only written; it returns every scalar that is written. The caller zeroes the slots that are only written.
    """

    name: str  # as the user writes it: "brdf", "Sphere.distance", "sum<8>"
    function: Function
    parameters: tuple[Parameter, ...]  # `this` comes first
    result: Parameter  # named RESULT, with the direction "out"; its type may be VOID
    level: Level = Level.NONE
    globals: tuple[Global, ...] = ()  # all that it or a custom derivative could reach, and perhaps more
    group_size: tuple[int, int, int] | None = None  # set for a compute entry point
    tensors: tuple[Tensor, ...] = ()  # their parts are among `globals`
    tracked: BufferPairs = ()  # those that a derivative can be about
    native_textures: tuple[NativeTexture, ...] = ()
    losses: tuple[Diagnostic, ...] = ()  # why `level` is no higher, if it was inferred
    uniforms: tuple[
        Parameter, ...
    ] = ()  # fields of `globals` that `function` takes last, so that they have derivatives

    @property
    def plain_globals(self) -> list[Global]:
        """Those that are no part of a tensor."""
        parts = [part for x in self.tensors for part in (x.values, x.diff, x.layout)]
        return [variable for variable in self.globals if not any(variable is part for part in parts)]

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        return tuple(self._ports())

    def _ports(self) -> Iterator[Port]:
        params = results = 0
        for parameter in (self.result, *self.parameters, *self.uniforms):
            for field in fields(parameter.type, (parameter.name,)):
                taken = len(field.leaves) if field.axes or parameter.direction != "out" else 0
                given = len(field.leaves) if not field.axes and parameter.direction != "in" else 0
                yield Port(
                    parameter, field, tuple(range(params, params + taken)), tuple(range(results, results + given))
                )
                params, results = params + taken, results + given


def within(path: tuple[object, ...], whole: tuple[object, ...]) -> bool:
    return path[: len(whole)] == whole


def dotted_prefixes(path: FieldPath) -> list[str]:
    """The names that cover a field, the narrowest first: "ray.origin", "ray"."""
    return [".".join(path[:end]) for end in range(len(path), 0, -1)]


def is_named(path: FieldPath, names: Collection[str]) -> bool:
    return any(name in names for name in dotted_prefixes(path))


def spoken(name: str) -> str:
    """The name of a parameter as users and generated code have it. That of the result is a keyword."""
    return "result" if name == RESULT else name

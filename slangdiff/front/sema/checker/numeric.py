"""Scalars, vectors and matrices: what they are made of, which they mix with, and at what cost they convert.

A generic type is numeric if it is constrained by one of the marker interfaces, which only built-in types can meet. All
that is then known of it is the kinds of scalar it may be made of, and whether it may be more than one scalar.
"""

from __future__ import annotations

from slangdiff.front.sema.checker import conformance
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.types import (
    BOOL,
    FLOAT,
    INT,
    SCALARS,
    AssociatedType,
    MatrixType,
    ScalarType,
    ShapedLike,
    Type,
    TypeParameter,
    Value,
    VectorType,
    is_dynamic,
)

Kinds = frozenset[str]

FLOATS = frozenset({"float"})
INTEGERS = frozenset({"int", "uint"})
NUMBERS = FLOATS | INTEGERS
BITS = INTEGERS | {"bool"}
ALL = NUMBERS | BITS

# The kinds of scalar that each marker allows, and whether it also allows vectors and matrices of them.
MARKERS: dict[str, tuple[Kinds, bool]] = {
    "__BuiltinType": (ALL, False),
    "__BuiltinArithmeticType": (NUMBERS, False),
    "__BuiltinSignedArithmeticType": (FLOATS | {"int"}, False),
    "__BuiltinIntegerType": (INTEGERS, False),
    "__BuiltinSignedIntegerType": (frozenset({"int"}), False),
    "__BuiltinLogicalType": (BITS, False),
    "__BuiltinRealType": (FLOATS, False),
    "__BuiltinFloatingPointType": (FLOATS, False),
    "__Values": (ALL, True),
    "__Numbers": (NUMBERS, True),
    "__Integers": (INTEGERS, True),
    "__Bits": (BITS, True),
    "__Floats": (FLOATS, True),
}

# Costs of implicit conversions. They are ordered as Slang's are, so that the same overloads win.
WRAP_ONE = 1
BROADCAST = 2
BROADCAST_MATRIX = 10
LITERAL = 23
TO_INTERFACE = 50
FROM_BOOL = 120
WIDEN = 150
WIDEN_TO_SIGNED = 200
TO_UNSIGNED = 250
TO_SIGNED = 300
TO_FLOAT = 400
NARROW = 900
TRUNCATE = 100_000

_KINDS = {scalar: frozenset({scalar.kind}) for scalar in SCALARS}


def _markers(scope: Scope, type_: Type) -> list[tuple[Kinds, bool]]:
    if not isinstance(type_, TypeParameter | AssociatedType) or is_dynamic(type_):
        return []
    bounds = conformance.bounds(scope, type_)
    return [MARKERS[bound.decl.name] for bound in bounds if bound.decl.name in MARKERS and bound.decl.is_prelude]


def kinds(scope: Scope, type_: Type) -> Kinds:
    """The kinds of scalar that `type_` may be made of: none if it is not numeric."""
    scalar = element(type_)
    if isinstance(scalar, ScalarType):
        return _KINDS[scalar]
    markers = _markers(scope, scalar)
    return ALL.intersection(*(allowed for allowed, _ in markers)) if markers else frozenset()


def is_of(scope: Scope, type_: Type, allowed: Kinds) -> bool:
    return bool(possible := kinds(scope, type_)) and possible <= allowed


def is_scalar(scope: Scope, type_: Type) -> bool:
    return isinstance(type_, ScalarType) or not all(shaped for _, shaped in _markers(scope, type_))


def is_shaped(type_: Type) -> bool:
    return isinstance(type_, VectorType | MatrixType)


def element(type_: Type) -> Type:
    return type_.element if isinstance(type_, VectorType | MatrixType | ShapedLike) else type_


def sizes(type_: Type) -> tuple[Value, ...]:
    if isinstance(type_, MatrixType):
        return type_.rows, type_.columns
    return (type_.count,) if isinstance(type_, VectorType) else ()


def scalar_count(type_: Type) -> int | None:
    """None if it depends on generic arguments."""
    count = 1
    for size in sizes(type_):
        if not isinstance(size, int):
            return None
        count *= size
    return count


def like(scope: Scope, shape: Type, scalar: Type) -> Type:
    """The type with the shape of `shape`, made of `scalar`."""
    match shape:
        case VectorType():
            return VectorType(scalar, shape.count)
        case MatrixType():
            return MatrixType(scalar, shape.rows, shape.columns)
        case ShapedLike():
            shape = shape.shape
    return scalar if is_scalar(scope, shape) else shape if shape == scalar else ShapedLike(shape, scalar)


def _shape(scope: Scope, type_: Type) -> tuple[object, ...]:
    if is_shaped(type_) or is_scalar(scope, type_):
        return sizes(type_)
    return ("like", type_.shape if isinstance(type_, ShapedLike) else type_, None)


def shape_cost(scope: Scope, source: Type, target: Type) -> int | None:
    """The cost of giving `source` the shape of `target` implicitly, if that can be done."""
    have, want = _shape(scope, source), _shape(scope, target)
    if have == want:
        return 0
    if {have, want} == {(), (1,)}:
        return WRAP_ONE
    if not have:
        return BROADCAST_MATRIX if isinstance(target, MatrixType) else BROADCAST
    return TRUNCATE if scope.module.dialect.truncates and _is_larger(have, want) else None


def _is_larger(have: tuple[object, ...], want: tuple[object, ...]) -> bool:
    pairs = zip(have, want or [1] * len(have), strict=False)
    return len(want) in (0, len(have)) and all(isinstance(a, int) and isinstance(b, int) and a >= b for a, b in pairs)


def scalar_cost(scope: Scope, source: Type, target: Type) -> int | None:
    """The cost of converting one element type to another implicitly, if that can be done."""
    if source == target:
        return 0
    if not isinstance(source, ScalarType):
        return NARROW if target is BOOL and kinds(scope, source) else None
    if not isinstance(target, ScalarType):
        possible = kinds(scope, target)
        return NARROW if possible and (source.kind != "float" or possible == FLOATS) else None
    if source is BOOL:
        return {INT: FROM_BOOL, FLOAT: NARROW}.get(target, NARROW + 1)
    if target.kind == "float" and source.kind != "float":
        return TO_FLOAT + (target is not FLOAT) * LITERAL
    if target is BOOL or source.bits > target.bits or (source.kind == "float") != (target.kind == "float"):
        return NARROW
    if source.kind == target.kind:
        return WIDEN + target.bits // source.bits
    return TO_UNSIGNED if target.kind == "uint" else WIDEN_TO_SIGNED if target.bits > source.bits else TO_SIGNED


def join_scalars(scope: Scope, a: Type, b: Type) -> Type | None:
    """The element type in which an operation on `a` and `b` is done."""
    if isinstance(a, ScalarType) and isinstance(b, ScalarType):
        return max(a, b, key=lambda scalar: (scalar.kind == "float", scalar.bits, scalar.kind == "uint"))
    if a == b:
        return a
    known, generic = (a, b) if isinstance(a, ScalarType) else (b, a)
    is_narrow = isinstance(known, ScalarType) and known.bits <= FLOAT.bits
    return generic if is_narrow and scalar_cost(scope, known, generic) is not None else None


def join(scope: Scope, a: Type, b: Type) -> Type | None:
    """The numeric type that both `a` and `b` convert to in an operation, if there is one."""
    if a == b:
        return a
    if not kinds(scope, a) or not kinds(scope, b):
        return None
    scalar = join_scalars(scope, element(a), element(b))
    is_cut = _shape(scope, b) and shape_cost(scope, a, b) == TRUNCATE
    shape = b if is_cut or not _shape(scope, a) else a
    if scalar is None or shape_cost(scope, b, shape) is None:
        return None
    return like(scope, shape, scalar)

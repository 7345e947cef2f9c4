"""Operators and constructors in a dialect that treats vectors and matrices as wholes, as GLSL does.

A matrix is held column by column, so what the prelude calls its rows are its columns.
"""

from __future__ import annotations

from collections.abc import Iterator

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import access, calls, constants, conversions, headers, numeric, operators
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.types import BOOL, INT, ArrayType, MatrixType, ScalarType, StructType, Type, VectorType
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import limits


def operate(scope: Scope, symbol: str, operands: list[tree.Expr], span: Span) -> tree.Expr | None:
    """The result of an operator, unless it works component by component."""
    types = [conversions.settled(operand).type for operand in operands]
    if symbol == "^^":
        return tree.Op(span, BOOL, "ne", [conversions.condition(scope, operand) for operand in operands])
    if symbol == "*" and all(map(numeric.is_shaped, types)) and any(isinstance(each, MatrixType) for each in types):
        return _product(scope, operands, span)
    if symbol in ("==", "!=") and not all(isinstance(each, ScalarType) for each in types):
        equal = _equal(scope, operands, span)
        return equal if symbol == "==" else tree.Op(span, BOOL, "not", [equal])
    return None


def _product(scope: Scope, operands: list[tree.Expr], span: Span) -> tree.Expr:
    left, right = (operand.type for operand in operands)
    if (have := numeric.sizes(left)[0]) != (want := numeric.sizes(right)[-1]):
        cause = f"the left has {have} columns, and the right has {want} rows"
        raise Fault(f"`*` cannot be applied to `{left}` and `{right}`", span, cause)
    steps: access.Steps = []
    if any(map(access.has_effects, operands)):
        operands = [access.temporary(operand, steps) for operand in operands]
    product = Overloads("*", span, [Found(symbol, {}) for symbol in scope.world.library.find("mul")])
    return access.after(steps, calls.call(scope, product, operands[::-1], span))


def _equal(scope: Scope, operands: list[tree.Expr], span: Span) -> tree.Expr:
    left, right = (operand.type for operand in operands)
    if left != right and not (numeric.is_shaped(left) and numeric.sizes(left) == numeric.sizes(right)):
        raise Fault(f"`{left}` cannot be compared with `{right}`", span)
    steps: access.Steps = []
    pairs = zip(*(_scalars(scope, access.temporary(operand, steps)) for operand in operands), strict=True)
    tests = [operators.apply(scope, "==", list(pair), span) for pair in pairs]
    return access.after(steps, tree.Logical(span, BOOL, True, [tree.Literal(span, BOOL, True), *tests]))


def _scalars(scope: Scope, value: tree.Expr) -> list[tree.Expr]:
    """Those of a value that can be read more than once."""
    type_, span = value.type, value.span
    if isinstance(type_, ScalarType):
        return [value]
    if isinstance(type_, VectorType | MatrixType):
        return [tree.Swizzle(span, type_.element, value, (k,)) for k in range(_count(type_))]
    parts: Iterator[tree.Expr]
    if isinstance(type_, StructType):
        headers.require_finite(type_.decl)
        parts = (tree.Member(span, part, value, field) for field, part in headers.field_types(scope, type_))
    elif isinstance(type_, ArrayType) and isinstance(type_.count, int):
        parts = (tree.Index(span, type_.element, value, tree.Literal(span, INT, k)) for k in range(type_.count))
    else:
        raise Fault(f"values of type `{type_}` cannot be compared", span)
    found: list[tree.Expr] = []
    for count, part in enumerate(parts):
        found += _scalars(scope, part)
        if max(count, len(found)) > limits.COMPARED:
            raise Lacking(f"comparing more than {limits.COMPARED} numbers at once", span)
    return found


def _count(type_: Type) -> int:
    return numeric.scalar_count(type_) or 0


def constructor_parts(scope: Scope, type_: Type, arguments: list[tree.Expr], span: Span) -> list[tree.Expr]:
    """Arguments for a scalar, vector or matrix that have all its components and no more, or one to broadcast."""
    if not arguments:
        raise Fault(f"`{type_}` needs at least one value", span)
    first, wanted = arguments[0], _count(type_)
    if len(arguments) == 1 and isinstance(type_, MatrixType) and not isinstance(first.type, VectorType):
        return [_padded(scope, type_, first, span)]
    counts = [_count(argument.type) for argument in arguments]
    if counts == [1] or sum(counts) == wanted:
        return arguments
    needed, last = wanted - sum(counts[:-1]), arguments[-1]
    if not 0 < needed < counts[-1]:
        raise Fault(f"`{type_}` has {wanted} component{'s' * (wanted != 1)}, but is given {sum(counts)}", span)
    element = numeric.element(last.type)
    kept = VectorType(element, needed) if needed > 1 else element
    return [*arguments[:-1], tree.Swizzle(last.span, kept, last, tuple(range(needed)))]


def _padded(scope: Scope, type_: MatrixType, value: tree.Expr, span: Span) -> tree.Expr:
    """A scalar goes on the diagonal. A matrix goes in the corner of the identity."""
    steps: access.Steps = []
    held = access.temporary(conversions.cast(value, numeric.like(scope, value.type, type_.element)), steps)
    rows, columns, given = type_.rows, type_.columns, numeric.sizes(value.type)
    assert isinstance(rows, int) and isinstance(columns, int)

    def cell(i: int, j: int) -> tree.Expr:
        match given:
            case (int(height), int(width)) if i < height and j < width:
                return tree.Swizzle(span, type_.element, held, (i * width + j,))
            case () if i == j:
                return held
        return constants.literal(int(i == j), type_.element, span)

    return access.after(steps, tree.Construct(span, type_, [cell(i, j) for i in range(rows) for j in range(columns)]))

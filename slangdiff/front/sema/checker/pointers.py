"""Pointers: taking an address, following one, arithmetic and conversions. `*p` is `p[0]`, an element of a buffer."""

from __future__ import annotations

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import access, conversions, numeric
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.types import (
    BOOL,
    INT,
    NULLPTR,
    UINT64,
    VOID,
    BufferType,
    PointerType,
    Type,
    VectorType,
    is_by_column,
)
from slangdiff.front.sema.model.world import Fault, Lacking

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def is_pointer(type_: Type) -> bool:
    return isinstance(type_, PointerType) or type_ is NULLPTR


def followed(pointer: tree.Expr, span: Span) -> tree.Expr:
    """`*pointer`."""
    if not isinstance(pointer.type, PointerType):
        raise Fault(f"`{pointer.span.text}` is of type `{pointer.type}`, not a pointer", span)
    require_element(pointer.type, span)
    return tree.Index(span, pointer.type.element, pointer, tree.Literal(span, INT, 0))


def require_element(type_: Type, span: Span) -> None:
    if isinstance(type_, PointerType) and type_.element is VOID:
        raise Fault("a `void*` points to no type", span, fix="convert it first, as in `(float*)pointer`")


def address(place: tree.Expr, span: Span) -> tree.Expr:
    """`&place`."""
    root = place
    while isinstance(root, tree.Member | tree.Index | tree.Swizzle) and not isinstance(root.base.type, BufferType):
        if isinstance(root, tree.Swizzle) and len(root.components) > 1:
            raise Fault("a swizzle of several components has no address", span)
        if is_by_column(root.base.type) and numeric.is_shaped(root.base.type):
            raise Lacking("a pointer into a `column_major` matrix", span)
        root = root.base
    match root:
        case tree.Index(base=tree.Expr(type=BufferType(writable=writable))):
            pass
        case tree.GlobalUse() if root.ref.variable.storage != "const":
            writable = root.ref.variable.storage != "uniform"
        case tree.Local():
            if root.variable.is_copied_back:
                raise Lacking("a pointer to an `out` or `inout` parameter", span)
            root.variable.is_addressed, writable = True, root.variable.mutable
        case _:
            raise Fault("only a variable, or a part of one or of a buffer, has an address", span)
    return tree.AddressOf(span, PointerType(place.type, writable), place)


def implicit(expr: tree.Expr, target: Type) -> tuple[int, tree.Expr] | None:
    """`nullptr` is any pointer. A pointer is a condition, a `void*`, and one that may only be read."""
    source = expr.type
    if target is BOOL:
        return numeric.NARROW, _compared("ne", expr, tree.Zero(expr.span, source), expr.span)
    if not isinstance(target, PointerType):
        return None
    if not isinstance(source, PointerType):
        return numeric.WRAP_ONE, tree.Zero(expr.span, target)
    if target.writable > source.writable or target.element not in (source.element, VOID):
        return None
    return numeric.WIDEN if target.element is VOID else numeric.WRAP_ONE, _reinterpreted(expr, target)


def explicit(scope: Scope, expr: tree.Expr, target: Type) -> tree.Expr | None:
    """A cast between pointers, or between one and an integer."""
    if found := is_pointer(expr.type) and implicit(expr, target):
        return found[1]
    if is_pointer(expr.type) and is_pointer(target):
        return _reinterpreted(expr, target)
    number = target if is_pointer(expr.type) else expr.type
    if not (numeric.is_of(scope, number, numeric.INTEGERS) and numeric.is_scalar(scope, number)):
        return None
    if is_pointer(target):
        return _reinterpreted(conversions.cast(expr, UINT64), target)
    return conversions.cast(_reinterpreted(expr, UINT64), target)


def _reinterpreted(value: tree.Expr, target: Type) -> tree.Expr:
    return tree.BuiltinCall(value.span, target, "reinterpret", [value])


def apply(scope: Scope, op: str, operands: list[tree.Expr], span: Span) -> tree.Expr | None:
    """The primitive `op`, where an operand is a pointer."""
    if len(operands) == 1:
        return None
    left, right = operands
    if is_pointer(left.type) and is_pointer(right.type):
        if op == "sub" and left.type == right.type:
            return tree.BuiltinCall(span, INT, "pointer_distance", operands)
        return _compared(op, left, right, span) if op in _COMPARISONS else None
    steps: access.Steps = []
    if op == "add" and is_pointer(right.type):
        left, right = right, access.temporary(left, steps)
    is_count = numeric.is_of(scope, right.type, numeric.INTEGERS) and numeric.is_scalar(scope, right.type)
    if op not in ("add", "sub") or not (is_count and isinstance(left.type, PointerType)):
        return None
    require_element(left.type, span)
    count = conversions.cast(right, INT)
    count = count if op == "add" else tree.Op(span, INT, "neg", [count])
    return access.after(steps, tree.BuiltinCall(span, left.type, "pointer_offset", [left, count]))


def _compared(op: str, left: tree.Expr, right: tree.Expr, span: Span) -> tree.Expr:
    """By the two words of each address, since not every target has 64-bit integers."""
    steps: access.Steps = []
    words = [access.temporary(_reinterpreted(each, VectorType(INT, 2)), steps) for each in (left, right)]

    def test(op: str, word: int) -> tree.Expr:
        return tree.Op(span, BOOL, op, [tree.Swizzle(span, INT, each, (word,)) for each in words])

    return access.after(steps, tree.Conditional(span, BOOL, [(test("eq", 1), test(op, 0))], test(op, 1)))

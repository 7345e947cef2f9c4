"""Operators: primitives on built-in types, the user's overloads, and the methods of `IArithmetic` and its kin."""

from __future__ import annotations

from dataclasses import dataclass

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import (
    access,
    algebra,
    calls,
    conformance,
    constants,
    conversions,
    lookup,
    names,
    numeric,
    pointers,
)
from slangdiff.front.sema.loading.library import is_named
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import LIST, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Function
from slangdiff.front.sema.model.types import (
    BOOL,
    INT,
    NONE,
    EnumType,
    MatrixType,
    ScalarType,
    StructType,
    Type,
    TypeParameter,
)
from slangdiff.front.sema.model.world import Fault, Lacking


@dataclass(frozen=True)
class Operator:
    """The primitive for operands that meet the marker, and the method that serves other types."""

    op: str
    marker: str
    interface: str
    method: str
    swaps: bool = False  # the method is called on the right operand
    negates: bool = False

    @property
    def kinds(self) -> numeric.Kinds:
        return numeric.MARKERS[self.marker][0]


_BINARY = {
    "+": Operator("add", "__Numbers", "IArithmetic", "add"),
    "-": Operator("sub", "__Numbers", "IArithmetic", "sub"),
    "*": Operator("mul", "__Numbers", "IArithmetic", "mul"),
    "/": Operator("div", "__Numbers", "IArithmetic", "div"),
    "%": Operator("rem", "__Numbers", "IArithmetic", "mod"),
    "<<": Operator("shl", "__Integers", "ILogical", "shl"),
    ">>": Operator("shr", "__Integers", "ILogical", "shr"),
    "&": Operator("and", "__Bits", "ILogical", "bitAnd"),
    "|": Operator("or", "__Bits", "ILogical", "bitOr"),
    "^": Operator("xor", "__Bits", "ILogical", "bitXor"),
    "&&": Operator("and", "__Values", "ILogical", "and"),
    "||": Operator("or", "__Values", "ILogical", "or"),
    "==": Operator("eq", "__Values", "IComparable", "equals"),
    "!=": Operator("ne", "__Values", "IComparable", "equals", negates=True),
    "<": Operator("lt", "__Values", "IComparable", "lessThan"),
    ">": Operator("gt", "__Values", "IComparable", "lessThan", swaps=True),
    "<=": Operator("le", "__Values", "IComparable", "lessThanOrEquals"),
    ">=": Operator("ge", "__Values", "IComparable", "lessThanOrEquals", swaps=True),
}
_UNARY = {
    "+": Operator("", "__Numbers", "IArithmetic", ""),
    "-": Operator("neg", "__Numbers", "IArithmetic", "neg"),
    "~": Operator("not", "__Bits", "ILogical", "bitNot"),
    "!": Operator("not", "__Values", "ILogical", "not"),
}
_ON_TRUTH = ("&&", "||", "!")

_ATOMIC_METHODS = {"+": "add", "-": "sub", "&": "and", "|": "or", "^": "xor"}


def apply(scope: Scope, symbol: str, operands: list[tree.Expr], span: Span) -> tree.Expr:
    """A unary or binary operator that evaluates all its operands."""
    if scope.module.dialect.has_algebra and operands[1:] and (whole := algebra.operate(scope, symbol, operands, span)):
        return whole
    operator = (_UNARY if len(operands) == 1 else _BINARY)[symbol]
    builtin = _builtin(scope, symbol, operator, operands, span)
    overloaded, fault = _overloaded(scope, symbol, operands, span, must_be_exact=builtin is not None)
    result = overloaded or builtin or _against_none(scope, operator, operands, span)
    result = result or _through_interface(scope, operator, operands, span)
    if result is None:
        raise fault or _no_operator(scope, symbol, operator, operands, span)
    return result


def _builtin(scope: Scope, symbol: str, operator: Operator, operands: list[tree.Expr], span: Span) -> tree.Expr | None:
    first = operands[0].type
    if any(pointers.is_pointer(each.type) for each in operands):
        if symbol == "!":
            return tree.Op(span, BOOL, "not", [conversions.coerce(scope, operands[0], BOOL)])
        return pointers.apply(scope, operator.op, operands, span)
    types = [each.type.decl.tag if isinstance(each.type, EnumType) else each.type for each in operands]
    if not all(numeric.kinds(scope, type_) for type_ in types):
        return None
    if symbol in _ON_TRUTH:
        types = [numeric.like(scope, type_, BOOL) for type_ in types]
    if operator.op in ("shl", "shr") and numeric.is_of(scope, types[1], numeric.BITS):
        types[1] = numeric.like(scope, types[1], numeric.element(types[0]))  # the count has no say in the type
    common = numeric.join(scope, types[0], types[-1])
    if common is not None and numeric.element(common) is BOOL and "bool" not in operator.kinds:
        common = numeric.like(scope, common, INT)
    if common is None or not numeric.is_of(scope, common, operator.kinds):
        return None
    scalar = numeric.element(common)
    if operator.op in ("shl", "shr") and isinstance(scalar, ScalarType):
        _warn_if_masked(scope, operands[1], max(scalar.bits, INT.bits))
        if scalar.bits < INT.bits:  # as in C, so that a count past the width of a narrow type shifts everything out
            widened = [conversions.cast(operand, numeric.like(scope, common, INT)) for operand in operands]
            return conversions.cast(tree.Op(span, widened[0].type, operator.op, widened), common)
    converted = [conversions.cast(operand, common) for operand in operands]
    if not operator.op:
        return converted[0]
    if operator.op == "neg" and isinstance(converted[0], tree.Literal):
        return constants.literal(-converted[0].value, common, span, -converted[0].unrounded)
    result_type = numeric.like(scope, common, BOOL) if operator.interface == "IComparable" else common
    result = tree.Op(span, result_type, operator.op, converted)
    is_division = operator.op in ("div", "rem") and numeric.is_of(scope, common, numeric.INTEGERS)
    if is_division and constants.evaluate(scope, converted[1]) is not None:
        constants.evaluate(scope, result)  # which refuses a division by zero
    stays_enum = operator.kinds is numeric.BITS and all(operand.type == first for operand in operands)
    return conversions.cast(result, first) if isinstance(first, EnumType) and stays_enum else result


def _warn_if_masked(scope: Scope, count: tree.Expr, bits: int) -> None:
    places = constants.evaluate(scope, count)
    if isinstance(places, int) and not 0 <= places < bits:
        cause = f"the count is masked to the width of {bits} bits"
        scope.world.warn(f"a shift by {places} is a shift by {places % bits}", count.span, cause)


def _overloaded(
    scope: Scope, symbol: str, operands: list[tree.Expr], span: Span, must_be_exact: bool
) -> tuple[tree.Expr | None, Fault | Lacking | None]:
    """The call of a user's operator, or why none fits. Beside a built-in one, it must be for these very types."""
    name = f"operator{symbol}"
    fault: Fault | Lacking | None = None
    if name not in scope.world.operators or span.source.is_prelude:
        return None, None
    members = [each for each in lookup.members(scope, operands[0].type, name) if isinstance(each.symbol, Function)]
    static = [each for each in members if not each.function.takes_this] + names.functions_named(scope, name)
    methods = [each for each in members if each.function.takes_this]
    for overloads, arguments in (
        (Overloads(name, span, methods, operands[0]), operands[1:]),
        (Overloads(name, span, static), operands),
    ):
        try:
            choice = calls.choose(scope, overloads, arguments, span) if overloads.candidates else None
        except (Fault, Lacking) as failure:
            fault = failure
            continue
        if choice and not (must_be_exact and (choice.cost or choice.ref.function.own_generics)):
            return calls.emit(scope, choice, overloads, span), None
    return None, fault


def _against_none(scope: Scope, operator: Operator, operands: list[tree.Expr], span: Span) -> tree.Expr | None:
    others = [operand for operand in operands if operand.type is not NONE]
    if operator.method != "equals" or len(others) != 1:
        return None
    if not (isinstance(others[0].type, StructType) and is_named(others[0].type.decl, "Optional")):
        return None
    has_value = names.as_value(names.member(scope, others[0], "hasValue", span, span), span)
    return has_value if operator.negates else tree.Op(span, BOOL, "not", [has_value])


def _through_interface(scope: Scope, operator: Operator, operands: list[tree.Expr], span: Span) -> tree.Expr | None:
    candidates = [operand.type for operand in operands if operand.type is not LIST]
    conforming = [type_ for type_ in candidates if conformance.conforms_to_prelude(scope, type_, operator.interface)]
    type_ = next((type_ for type_ in conforming if not numeric.kinds(scope, type_)), None)
    if type_ is None or (
        operator.op not in ("shl", "shr") and not all(conversions.implicit(scope, x, type_) for x in operands)
    ):
        return None
    if not operator.method:
        return operands[0]
    steps: access.Steps = []
    if operator.swaps:
        operands = [access.temporary(conversions.coerce(scope, operand, type_), steps) for operand in operands][::-1]
    result = calls.method(scope, conversions.coerce(scope, operands[0], type_), operator.method, operands[1:], span)
    return access.after(steps, tree.Op(span, BOOL, "not", [result]) if operator.negates else result)


def _no_operator(scope: Scope, symbol: str, operator: Operator, operands: list[tree.Expr], span: Span) -> Fault:
    types: list[Type] = [operand.type for operand in operands]
    generic = next((t for t in types if isinstance(t, TypeParameter) and not numeric.kinds(scope, t)), None)
    fix = ""
    if generic and conformance.conforms_to_prelude(scope, generic, operator.interface):
        fix = f"convert the other operand: `{generic}(...)`"
    elif generic:
        fix = f"constrain it: `where {generic} : {operator.interface}`"
    elif symbol == "*" and any(isinstance(t, MatrixType) for t in types) and all(map(numeric.is_shaped, types)):
        fix = "for a matrix product, write `mul(a, b)`"
    elif any(isinstance(t, StructType) for t in types) and not scope.module.dialect.has_algebra:
        fix = f"define `operator{symbol}` for these types"
    return Fault(f"`{symbol}` cannot be applied to {' and '.join(f'`{t}`' for t in types)}", span, fix=fix)


def update(
    scope: Scope, symbol: str, destination: tree.Expr, value: tree.Expr, span: Span, gives_old: bool = False
) -> tree.Expr:
    """`destination += value` and the like. As in Slang, the value is converted to the type of the destination first."""
    custom, _ = _overloaded(scope, f"{symbol}=", [destination, value], span, must_be_exact=False)
    if custom:
        return custom
    if _is_atomic(destination.type) and symbol in _ATOMIC_METHODS:
        return _update_atomically(scope, symbol, destination, value, span, gives_old)
    has_effects = value.type is not LIST and access.has_effects(value)
    found = access.target(scope, destination, "assign to", pins=has_effects)
    steps: access.Steps = []
    if symbol not in ("<<", ">>") and numeric.kinds(scope, destination.type) and numeric.kinds(scope, value.type):
        if numeric.is_of(scope, value.type, numeric.FLOATS) and "float" not in numeric.kinds(scope, destination.type):
            fix = f"write `x = {destination.type}(x {symbol} y)` to work in floats"
            scope.world.warn(f"the right side of `{symbol}=` is first cut to an integer", value.span, fix=fix)
        value = conversions.coerce(scope, value, numeric.like(scope, value.type, numeric.element(destination.type)))
    if has_effects:
        value = access.temporary(value, steps)
    steps = steps + found.before if found.after else found.before + steps
    old = access.temporary(found.place, steps) if gives_old else found.place
    result = apply(scope, symbol, [old, value], span)
    result = (
        conversions.cast(result, old.type)
        if isinstance(old.type, EnumType)
        else conversions.coerce(scope, result, old.type)
    )
    store = tree.Assign(span, old.type, found.place, result)
    if gives_old:
        return access.after([*steps, tree.Evaluate(span, store), *found.after], old)
    return access.followed_by(steps, store, found.after)


def _is_atomic(type_: Type) -> bool:
    return isinstance(type_, StructType) and is_named(type_.decl, "Atomic")


def _update_atomically(
    scope: Scope, symbol: str, destination: tree.Expr, value: tree.Expr, span: Span, gives_old: bool
) -> tree.Expr:
    steps: access.Steps = []
    operand = access.temporary(value, steps)
    old = calls.method(scope, destination, _ATOMIC_METHODS[symbol], [operand], span)
    return access.after(steps, old if gives_old else apply(scope, symbol, [old, operand], span))


def step(scope: Scope, symbol: str, destination: tree.Expr, span: Span, gives_old: bool) -> tree.Expr:
    """`++` or `--`."""
    custom, _ = _overloaded(scope, symbol, [destination], span, must_be_exact=False)
    if custom:
        return custom
    if _is_atomic(destination.type) or pointers.is_pointer(destination.type):
        return update(scope, symbol[0], destination, tree.Literal(span, INT, 1), span, gives_old)
    if not numeric.is_of(scope, destination.type, numeric.NUMBERS):
        raise Fault(f"`{symbol}` cannot be applied to `{destination.type}`", span)
    one = conversions.cast(tree.Literal(span, INT, 1), destination.type)
    return update(scope, symbol[0], destination, one, span, gives_old)

"""Constant expressions. They are folded by the IR's table of ops, so they mean what they would at run time.

An integer that depends on generic parameters stays symbolic. Sums and products are kept in one canonical form, so that
`float[N + M]` and `float[M + N]` are the same type.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from typing import TypeAlias

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import conversions, expressions, generics, headers, numeric, witnesses
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Case, Enum, Global, GlobalRef, Interface, Variable
from slangdiff.front.sema.model.types import (
    BOOL,
    DOUBLE,
    HALF,
    INT,
    MINIFLOATS,
    Computed,
    EnumType,
    ScalarType,
    StaticValue,
    Symbolic,
    Type,
    Value,
)
from slangdiff.front.sema.model.world import Fault, Lacking, query
from slangdiff.front.syntax import ast, limits
from slangdiff.ir.ops import OPS
from slangdiff.ir.types import Scalar, to_half

# A vector or a matrix is the flat list of its scalars; an array or a struct is the list of its parts.
Constant: TypeAlias = "int | float | Symbolic | list[Constant]"
Polynomial: TypeAlias = Counter[tuple[Symbolic, ...]]


def scalar_of(type_: Type) -> ScalarType | None:
    """The scalar type that a scalar or an enum is held in."""
    return type_.decl.tag if isinstance(type_, EnumType) else type_ if isinstance(type_, ScalarType) else None


def _in_ir(scalar: ScalarType) -> Scalar:
    return Scalar.__members__.get(scalar.code.upper(), Scalar.F32)  # which holds a half too


def cast(value: int | float, target: ScalarType) -> int | float:
    return to_half(value) if target is HALF else _in_ir(target).convert(value)


def literal(value: Value | float, type_: Type, span: Span, unrounded: float = 0.0) -> tree.Expr:
    if isinstance(value, Symbolic):
        return tree.GenericValue(span, type_, value)
    scalar = scalar_of(type_) or INT
    return tree.Literal(
        span, type_, cast(value, scalar), (unrounded or value) if scalar.code in ("f32", "f64") else 0.0
    )


def require(scope: Scope, expr: tree.Expr, type_: Type) -> Value:
    """The value of `expr`, which must be a constant of an integer, boolean or enum type."""
    scalar = scalar_of(conversions.settled(expr).type)
    if scalar is None or scalar.kind == "float":
        raise Fault(f"expected a constant of type `{type_}`, found `{expr.type}`", expr.span)
    converted = conversions.coerce(scope, expr, type_) if isinstance(type_, EnumType) else conversions.cast(expr, type_)
    value = evaluate(scope, converted)
    if not isinstance(value, int | Symbolic):
        for use in (node for node in tree.walk(expr) if isinstance(node, tree.GlobalUse)):
            if use.ref.variable.has("extern") and use.ref.variable.syntax.value is None:
                raise Lacking(f"`{use.ref.variable.name}`, whose value is left to link time,", use.span)
        cause = "only literals, `static const` variables, generic values and operators on them are known when compiling"
        raise Fault("this is not a compile-time constant", expr.span, cause)
    return int(value) if isinstance(value, int) else value


@query
def case_value(case: Case) -> Value:
    enum = case.owner
    assert isinstance(enum, Enum) and isinstance(case.syntax, ast.Variable)
    tag = headers.enum_type(enum, enum.generics).decl.tag
    if case.syntax.value:
        return require(case.scope, expressions.check(case.scope, case.syntax.value), tag)
    # Counting from the last stated value keeps a long enum from recursing once per case.
    earlier = enum.declared[: enum.declared.index(case)]
    stated = [each for each in earlier if isinstance(each.syntax, ast.Variable) and each.syntax.value]
    anchor = stated[-1] if stated else None
    steps = len(earlier) - earlier.index(anchor) if anchor else len(earlier)
    start = case_value(anchor) if isinstance(anchor, Case) else int(enum.has("Flags"))
    if enum.has("Flags") and start == 0:
        start, steps = 1, steps - 1
    return simplify(Computed("shl" if enum.has("Flags") else "add", (start, steps), tag, tag, case.span))


def static_value(scope: Scope, ref: GlobalRef) -> Value:
    value = _global(scope, ref)
    return value if isinstance(value, int | Symbolic) else StaticValue(ref.variable, ref.arguments)


def _global(scope: Scope, ref: GlobalRef) -> Constant | None:
    ref = witnesses.resolve_global(scope, ref)
    if ref.variable.storage != "const":
        return None
    if isinstance(ref.variable.owner, Interface):
        scalar = scalar_of(headers.variable_type(ref.variable))
        return StaticValue(ref.variable, ref.arguments) if scalar and scalar.kind != "float" else None
    if not ref.arguments:
        return _plain_value(ref.variable)
    world, key = scope.world, ("constant", ref, scope.premises)
    if key not in world.memo:
        if key in world.running or len(world.running) > limits.NESTING:
            raise Fault(f"`{ref.variable.name}` is defined in terms of itself", ref.variable.span)
        found = headers.initializer(ref.variable)
        with world.working_on(key):
            world.memo[key] = found and evaluate(scope, generics.specialise(scope, found[0], ref.bindings, {}))
    value: Constant | None = world.memo[key]
    return value


@query
def _plain_value(variable: Global) -> Constant | None:
    found = headers.initializer(variable)
    return evaluate(variable.scope, found[0]) if found else None


def evaluate(scope: Scope, expr: tree.Expr) -> Constant | None:
    """The value of `expr` if it is known when compiling."""
    match expr:
        case tree.Literal() | tree.GenericValue():
            return expr.value
        case _ if numeric.element(expr.type) in MINIFLOATS:  # only the prelude knows their bits
            return None
        case tree.Local():
            return _local(scope, expr.variable)
        case tree.GlobalUse():
            return _global(scope, expr.ref)
        case tree.Sequence() if all(isinstance(step, tree.Declare) for step in expr.steps):
            for step in expr.steps:
                if isinstance(step, tree.Declare) and not step.variable.mutable:
                    _local(scope, step.variable)  # in order, so that none recurses into the one before
            return evaluate(scope, expr.result)
        case tree.Conditional():
            return _conditional(scope, expr)
        case (
            tree.Convert()
            | tree.Op()
            | tree.Logical()
            | tree.Construct()
            | tree.Index()
            | tree.Member()
            | tree.Swizzle()
        ):
            values = []
            for operand in tree.children(expr):
                if not isinstance(operand, tree.Expr) or (value := evaluate(scope, operand)) is None:
                    return None
                values.append(value)
            return _combine(expr, values)
    return None


def _local(scope: Scope, variable: Variable) -> Constant | None:
    world = scope.world
    if variable in world.constants and variable not in world.memo:
        world.memo[variable] = evaluate(scope, world.constants[variable])
    value: Constant | None = world.memo.get(variable)
    return value


def _conditional(scope: Scope, expr: tree.Conditional) -> Constant | None:
    undecided: list[tuple[Symbolic, Constant | None]] = []
    chosen = expr.otherwise
    for test, value in expr.arms:
        condition = evaluate(scope, test)
        if isinstance(condition, Symbolic):
            undecided.append((condition, evaluate(scope, value)))
        elif condition is None:
            return None
        elif condition:
            chosen = value
            break
    result = evaluate(scope, chosen)
    for condition, arm in reversed(undecided):
        result = None if arm is None or result is None else _fold("select", [condition, arm, result], expr.type, expr)
    return result


def _combine(expr: tree.Expr, values: list[Constant]) -> Constant | None:
    first = values[0] if values else None
    match expr:
        case tree.Convert() if numeric.sizes(expr.type) == numeric.sizes(expr.value.type):
            return _fold("cast", values, expr.value.type, expr)
        case tree.Convert() if not isinstance(first, list) and (count := numeric.scalar_count(expr.type)):
            return _fold("cast", [values * count], expr.value.type, expr)
        case tree.Op():
            return _fold(expr.name, values, expr.operands[-1].type, expr)
        case tree.Logical():
            for value in values[1:]:
                first = None if first is None else _fold("and" if expr.is_and else "or", [first, value], BOOL, expr)
            return first
        case tree.Construct() if numeric.is_shaped(expr.type):
            return [scalar for value in values for scalar in (value if isinstance(value, list) else [value])]
        case tree.Construct():
            return values
        case tree.Index() if len(numeric.sizes(expr.base.type)) < 2:
            return _part(first, values[1])
        case tree.Member():
            return _part(first, expr.field.index)
        case tree.Swizzle():
            parts = [part for i in expr.components if (part := _part(first, i)) is not None]
            return None if len(parts) < len(expr.components) else parts if len(parts) > 1 else parts[0]
    return None


def _part(whole: Constant | None, index: Constant) -> Constant | None:
    return whole[index] if isinstance(whole, list) and isinstance(index, int) and 0 <= index < len(whole) else None


def _fold(op: str, values: list[Constant], operand_type: Type, expr: tree.Expr) -> Constant | None:
    source, result = scalar_of(numeric.element(operand_type)), scalar_of(numeric.element(expr.type))
    if source is None or result is None:
        return None
    if lists := [value for value in values if isinstance(value, list)]:
        if len(lists) < len(values) or len(set(map(len, lists))) > 1:
            return None
        folded = [_fold(op, list(each), operand_type, expr) for each in zip(*lists, strict=True)]
        return None if None in folded else [value for value in folded if value is not None]
    numbers = [value for value in values if isinstance(value, int | float)]
    if len(numbers) == len(values):
        return _compute(op, numbers, source, result, expr.span)
    if "float" in (source.kind, result.kind):
        return None
    operands = tuple(value for value in values if isinstance(value, int | Symbolic))
    return simplify(Computed(op, operands, source, result, expr.span))


def _compute(op: str, numbers: list[int | float], source: ScalarType, result: ScalarType, span: Span) -> int | float:
    operands = [cast(number, source) for number in numbers]
    if op in ("div", "rem") and source.kind != "float" and operands[1] == 0:
        raise Fault("integer division by zero", span, "both operands are constants, and the divisor is 0")
    return cast(OPS[op].evaluate(_in_ir(source), _in_ir(DOUBLE if result is HALF else result), operands), result)


def simplify(term: Computed) -> Value:
    numbers: list[int | float] = [operand for operand in term.operands if isinstance(operand, int)]
    if len(numbers) == len(term.operands):
        return int(_compute(term.op, numbers, term.source, term.result, term.span))
    if term.op == "cast" and term.source.bits == term.result.bits:
        return term.operands[0]  # whatever uses it wraps it to its own type
    if term.op == "select" and isinstance(term.operands[0], int):
        return term.operands[1 if term.operands[0] else 2]
    if term.op in ("add", "sub", "mul"):
        term_count = len(polynomial := _polynomial(term, term.source))
        if term_count > limits.NESTING:
            raise Fault("this expression in generic values is too large", term.span)
        return _canonical(polynomial, term)
    generics.limit_size((term,), term.span)
    return term


def _polynomial(value: Value, scalar: ScalarType) -> Polynomial:
    """The coefficient of each product of symbols."""
    if isinstance(value, int):
        return Counter({(): value})
    if not isinstance(value, Computed) or value.op not in ("add", "sub", "mul") or value.source.bits != scalar.bits:
        return Counter({(value,): 1})
    left, right = (_polynomial(operand, scalar) for operand in value.operands)
    if value.op != "mul":
        (left.update if value.op == "add" else left.subtract)(right)
        return left
    product: Polynomial = Counter()
    for a, x in left.items():
        for b, y in right.items():
            product[tuple(sorted(a + b, key=str))] += x * y
    return product


def _canonical(polynomial: Polynomial, like: Computed) -> Value:
    def join(op: str, values: list[Value]) -> Value:
        return reduce(lambda a, b: Computed(op, (a, b), like.source, like.result, like.span), values)

    terms = [
        join("mul", [*[coefficient] * (coefficient != 1 or not symbols), *symbols])
        for symbols, coefficient in sorted(polynomial.items(), key=lambda item: (not item[0], str(item[0])))
        if coefficient
    ]
    result = join("add", terms) if terms else 0
    generics.limit_size((result,), like.span)
    return result

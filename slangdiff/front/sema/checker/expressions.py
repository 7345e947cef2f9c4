"""Checking an expression: from its syntax to a typed tree."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import (
    access,
    builtin_calls,
    calls,
    constants,
    construction,
    conversions,
    derivatives,
    dynamic,
    lambdas,
    lookup,
    names,
    numeric,
    operators,
    packs,
    pointers,
    throwing,
)
from slangdiff.front.sema.loading import library
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import LIST, Builtin, Found, InitializerList, Meaning, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Function, Struct, Variable
from slangdiff.front.sema.model.types import BOOL, INT, INT64, NONE, VOID, ArrayType, ScalarType, StructType, Type
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast

_LINKS_PER_TEMPORARY = 16  # a longer chain is cut, to keep the tree shallow
_LOWEST = {str(2**31): INT, str(2**63): INT64}  # which fit their types only when negated
_FIRST_VERSION_WITH_TUPLES = 2026
_LAST_VERSION_WITH_ZERO_CAST = 2026


def check(scope: Scope, node: ast.Expr) -> tree.Expr:
    span = node.span
    match node:
        case ast.Number():
            type_ = library.builtin_type(node.type_name)
            assert isinstance(type_, ScalarType)
            return constants.literal(node.value, type_, span)
        case ast.Chain():
            return _logical(scope, node) if node.links[0].operator in ("&&", "||") else _chain(scope, node)
        case ast.Prefix():
            return _prefix(scope, node)
        case ast.Postfix():
            return operators.step(scope, node.operator, check(scope, node.operand), span, gives_old=True)
        case ast.Assign():
            destination, value = check(scope, node.target), check(scope, node.value)
            if node.operator:
                return operators.update(scope, node.operator, destination, value, span)
            return access.assign(scope, destination, value, span)
        case ast.Conditional():
            return _conditional(scope, node)
        case ast.Cast():
            return _cast(scope, node)
        case ast.List():
            return _list(scope, node)
        case ast.Lambda():
            return lambdas.check(scope, node)
        case ast.String():
            raise Lacking("a string", span)
        case ast.Unsupported():
            raise Lacking(node.feature, span)
    return names.as_value(names.resolve(scope, node), span)


def check_for_effect(scope: Scope, node: ast.Expr) -> tree.Expr:
    """An expression whose value is dropped, so that `i++` need not keep the old one."""
    if isinstance(node, ast.Postfix):
        return operators.step(scope, node.operator, check(scope, node.operand), node.span, gives_old=False)
    return conversions.settled(check(scope, node))


def call(scope: Scope, node: ast.Call) -> Meaning:
    """What `base(arguments)` means. It is a function, not a value, if it is `fwd_diff(f)`."""
    if packs.is_query(node):
        return packs.queried(scope, node)
    callee = names.resolve(scope, node.base)
    if isinstance(callee, Builtin) and callee.name in builtin_calls.NAMES:
        written = node if callee.name == "countof" else replace(node, arguments=packs.spread(scope, node.arguments))
        return builtin_calls.call(scope, callee, written)
    if isinstance(callee, Overloads) and not callee.candidates[0].symbol.is_prelude:
        calls.require_supported(callee, node.span)
    return _apply(scope, callee, arguments(scope, callee, node.arguments), node.base.span, node.span)


def arguments(scope: Scope, callee: Meaning, nodes: list[ast.Expr]) -> list[tree.Expr]:
    """Those of a call. Where the callee takes functions, one may be the name of a function."""

    def argument(node: ast.Expr) -> tree.Expr:
        meaning = (
            names.resolve(scope, node) if isinstance(node, ast.Name | ast.Member | ast.Generic) else check(scope, node)
        )
        if isinstance(meaning, Overloads) and isinstance(callee, Overloads) and lambdas.takes_functions(callee):
            return lambdas.as_value(scope, meaning, node.span)
        return names.as_value(meaning, node.span)

    return [argument(node) for node in packs.spread(scope, nodes)]


def _apply(scope: Scope, callee: Meaning, arguments: list[tree.Expr], callee_span: Span, span: Span) -> tree.Expr:
    if isinstance(callee, Overloads):
        made = calls.call(scope, callee, arguments, span)
        return tree.BuiltinCall(span, VOID, "launch", [*callee.launch, made]) if callee.launch else made
    if isinstance(callee, tree.Expr):
        if not any(isinstance(each.symbol, Function) for each in lookup.members(scope, callee.type, "operator()")):
            raise Fault(f"`{callee_span.text}` is a value of type `{callee.type}`, and cannot be called", callee_span)
        return calls.method(scope, callee, "operator()", arguments, span)
    if isinstance(callee, Found) and isinstance(callee.symbol, Struct):
        callee = construction.inferred_type(scope, callee, arguments, span) or callee
    return construction.construct(scope, names.meant_as_type(scope, callee, callee_span), arguments, span)


def _cast(scope: Scope, node: ast.Cast) -> tree.Expr:
    target = names.resolve(scope, node.type)
    if isinstance(target, Overloads) and isinstance(node.value, ast.List) and node.value.brackets == "()":
        return calls.call(scope, target, [check(scope, item) for item in node.value.items], node.span)  # `(f)(a, b)`
    value = check(scope, node.value)
    is_zero = isinstance(value, tree.Literal) and value.value == 0 and isinstance(value.type, ScalarType)
    is_zero &= scope.module.language_version <= _LAST_VERSION_WITH_ZERO_CAST
    if isinstance(target, StructType | ArrayType) and is_zero:
        if not (isinstance(node.value, ast.Number) and value.type is INT):
            with suppress(Fault):  # any zero but a plain `0` goes to a constructor that takes it
                return construction.construct(scope, target, [value], node.span)
        return construction.default(scope, target, node.span)  # HLSL's `(Struct)0`
    return _apply(scope, target, [value], node.type.span, node.span)


def _list(scope: Scope, node: ast.List) -> tree.Expr:
    if node.brackets == "{}":
        return InitializerList(node.span, LIST, [check(scope, item) for item in packs.spread(scope, node.items)])
    if node.brackets == "()" and scope.module.language_version >= _FIRST_VERSION_WITH_TUPLES:
        return builtin_calls.make_tuple(scope, [check(scope, item) for item in node.items], node.span)
    steps: access.Steps = [tree.Evaluate(item.span, check_for_effect(scope, item)) for item in node.items[:-1]]
    return access.after(steps, conversions.settled(check(scope, node.items[-1])))


def _prefix(scope: Scope, node: ast.Prefix) -> tree.Expr:
    if (
        node.operator == "-"
        and isinstance(node.operand, ast.Number)
        and (lowest := _LOWEST.get(node.operand.span.text))
    ):
        return constants.literal(-node.operand.value, lowest, node.span)
    if node.operator == "try":
        return throwing.attempt(scope, node)
    operand = check(scope, node.operand)
    if node.operator == "no_diff":
        if isinstance(node.operand, ast.Name):
            fix = f"write `detach({node.operand.name})`"
            raise Fault("`no_diff` goes before a call or an element, not a variable", node.span, fix=fix)
        return derivatives.without_derivative(conversions.settled(operand), isinstance(node.operand, ast.Call))
    if node.operator in ("*", "&"):
        return pointers.followed(operand, node.span) if node.operator == "*" else pointers.address(operand, node.span)
    if node.operator in ("++", "--"):
        return operators.step(scope, node.operator, operand, node.span, gives_old=False)
    return operators.apply(scope, node.operator, [operand], node.span)


def _chain(scope: Scope, node: ast.Chain) -> tree.Expr:
    steps: access.Steps = []
    left = names.resolve(scope, node.first)
    for count, link in enumerate(node.links, 1):
        span = node.span if count == len(node.links) else node.first.span.to(link.operand.span)
        if link.operator == "is":
            subject = (
                conversions.settled(left) if isinstance(left, tree.Expr) else names.meant_as_type(scope, left, span)
            )
            left = dynamic.type_test(scope, subject, names.resolve_type(scope, link.operand), span)
        elif link.operator == "as":
            value = conversions.settled(names.as_value(left, node.first.span))
            left = dynamic.downcast(scope, value, names.resolve_type(scope, link.operand), span)
        else:
            operands = [names.as_value(left, node.first.span), check(scope, link.operand)]
            left = operators.apply(scope, link.operator, operands, span if span.line == link.span.line else link.span)
        if count % _LINKS_PER_TEMPORARY == 0:
            left = _cut(scope, left, steps)
    return access.after(steps, names.as_value(left, node.span))


def _cut(scope: Scope, value: tree.Expr, steps: access.Steps) -> tree.Expr:
    variable = Variable("", value.type, value.span, mutable=False)
    scope.world.constants[variable] = value
    steps.append(tree.Declare(value.span, variable, value))
    return tree.Local(value.span, value.type, variable)


def _logical(scope: Scope, node: ast.Chain) -> tree.Expr:
    """`&&` and `||` stop early on scalars, and work on all the elements of anything else."""
    symbol = node.links[0].operator
    operands = [check(scope, operand) for operand in (node.first, *(link.operand for link in node.links))]
    operands = [conversions.coerce(scope, x, BOOL) if pointers.is_pointer(x.type) else x for x in operands]
    if all(constants.scalar_of(each.type) or numeric.is_scalar(scope, each.type) for each in operands):
        return tree.Logical(node.span, BOOL, symbol == "&&", [conversions.cast(each, BOOL) for each in operands])
    steps: access.Steps = []
    result = operands[0]
    for count, operand in enumerate(operands[1:], 1):
        result = operators.apply(scope, symbol, [result, operand], node.span)
        if count % _LINKS_PER_TEMPORARY == 0:
            result = _cut(scope, result, steps)
    return access.after(steps, result)


def _conditional(scope: Scope, node: ast.Conditional) -> tree.Expr:
    tests = [check(scope, test) for test, _ in node.arms]
    values = [check(scope, value) for value in (*(value for _, value in node.arms), node.otherwise)]
    type_ = _common_type(scope, values, node.span)
    if any(numeric.is_shaped(test.type) and numeric.scalar_count(test.type) != 1 for test in tests):
        return _elementwise(scope, tests, values, node.span)
    *chosen, otherwise = (conversions.coerce(scope, value, type_) for value in values)
    arms = [(conversions.condition(scope, test), value) for test, value in zip(tests, chosen, strict=True)]
    return tree.Conditional(node.span, type_, arms, otherwise)


def _common_type(scope: Scope, values: list[tree.Expr], span: Span) -> Type:
    typed = [value for value in values if value.type is not NONE and value.type is not LIST]
    common = conversions.settled(typed[0] if typed else values[0])
    for value in typed[1:]:
        joined = numeric.join(scope, common.type, value.type)
        if joined is None and conversions.implicit(scope, value, common.type) is None:
            if conversions.implicit(scope, common, value.type) is None:
                message = f"the arms of `?:` have different types, `{common.type}` and `{value.type}`"
                raise Fault(message, span, fix="convert them to one type")
            joined = value.type
        common = tree.Zero(span, joined or common.type)
    is_optional = isinstance(common.type, StructType) and library.is_named(common.type.decl, "Optional")
    if any(value.type is NONE for value in values) and not is_optional and common.type is not VOID:
        return StructType(scope.world.library.struct("Optional"), (common.type,))
    return common.type


def _elementwise(scope: Scope, tests: list[tree.Expr], values: list[tree.Expr], span: Span) -> tree.Expr:
    function = scope.frame and scope.frame.function
    if function and function.traits.level and not function.traits.is_flat:
        cause = "on a vector it evaluates both arms, unlike on a scalar"
        raise Fault(
            "`?:` needs a scalar condition in a differentiable function", span, cause, "write `select(c, a, b)`"
        )
    select = Overloads("?:", span, [Found(symbol, {}) for symbol in scope.world.library.find("select")])
    steps: access.Steps = []
    result = values[-1]
    for test, value in zip(tests[::-1], values[-2::-1], strict=True):
        result = access.temporary(calls.call(scope, select, [test, value, result], span), steps)
    return access.after(steps, result)

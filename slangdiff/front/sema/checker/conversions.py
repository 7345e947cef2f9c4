"""Implicit conversions and their costs, by which overloads are ranked."""

from __future__ import annotations

from contextlib import suppress

from slangdiff.front.sema.checker import (
    access,
    calls,
    conformance,
    constants,
    construction,
    headers,
    lambdas,
    lookup,
    names,
    numeric,
    pointers,
)
from slangdiff.front.sema.loading.library import is_named
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import LIST, InitializerList, Overloads
from slangdiff.front.sema.model.scopes import Fact, Scope
from slangdiff.front.sema.model.types import (
    BOOL,
    MINIFLOATS,
    NONE,
    ArrayType,
    EnumType,
    InterfaceType,
    ScalarType,
    StructType,
    Type,
    TypeParameter,
    as_type,
    is_dynamic,
)
from slangdiff.front.sema.model.world import Fault


def settled(expr: tree.Expr) -> tree.Expr:
    """`expr`, which must have a type of its own."""
    if expr.type is LIST or expr.type is NONE:
        raise Fault(f"the type of `{expr.type}` is not known here", expr.span, fix="use it where a type is declared")
    return expr


def cast(expr: tree.Expr, target: Type) -> tree.Expr:
    """Convert one numeric or enum type to another, with no questions asked."""
    if expr.type == target:
        return expr
    scalar = numeric.element(target)
    if isinstance(expr, tree.Literal) and constants.scalar_of(scalar) and scalar not in MINIFLOATS:
        expr = constants.literal(expr.value, scalar, expr.span, expr.unrounded)
    return expr if expr.type == target else tree.Convert(expr.span, target, expr)


def coerce(scope: Scope, expr: tree.Expr, target: Type) -> tree.Expr:
    names.usable(target, expr.span)
    if isinstance(expr, InitializerList):
        return construction.from_list(scope, target, expr.items, expr.span)
    converted = implicit(scope, expr, target)
    if converted is None:
        raise Fault(f"expected `{target}`, found `{expr.type}`", expr.span, fix=_suggestion(scope, expr, target))
    return converted[1]


def _suggestion(scope: Scope, expr: tree.Expr, target: Type) -> str:
    source = expr.type
    if isinstance(target, InterfaceType) and isinstance(source, StructType):
        return f"declare the conformance: `struct {source.decl.name} : {target}`"
    if isinstance(source, StructType) and is_named(source.decl, "DifferentialPair") and source.arguments[0] == target:
        return "take its value with `.p`, or its derivative with `.d`"
    if isinstance(target, StructType) and is_named(target.decl, "DifferentialPair"):
        return f"pair it with a derivative: `diffPair({expr.span.text})`"
    have, want = numeric.scalar_count(source), numeric.scalar_count(target)
    if (
        len(numeric.sizes(source)) == 1
        and numeric.kinds(scope, target)
        and have
        and want
        and want < have <= len("xyzw")
    ):
        return f"choose the components: `.{'xyzw'[:want]}`"
    is_castable = all(numeric.kinds(scope, each) or isinstance(each, EnumType) for each in (source, target))
    return f"convert it: `{target}({expr.span.text})`" if is_castable and have == want else ""


def coerce_to_unsized(scope: Scope, expr: tree.Expr, element: Type) -> tree.Expr:
    """Convert to an array of `element`, as long as `expr` makes it."""
    if isinstance(expr, InitializerList):
        return construction.unsized_array(scope, element, expr.items, expr.span)
    return coerce(scope, expr, ArrayType(element, expr.type.count if isinstance(expr.type, ArrayType) else 1))


def condition(scope: Scope, expr: tree.Expr) -> tree.Expr:
    if numeric.is_shaped(expr.type) and numeric.scalar_count(expr.type) != 1:
        raise Fault(f"a condition is one boolean, not `{expr.type}`", expr.span, fix="reduce it with `any` or `all`")
    return coerce(scope, expr, BOOL)


def implicit(scope: Scope, expr: tree.Expr, target: Type) -> tuple[int, tree.Expr] | None:
    """The cost of converting `expr` to `target`, and the result."""
    source = expr.type
    if source == target:
        return 0, expr
    if isinstance(expr, InitializerList):
        try:
            return 0, construction.from_list(scope, target, expr.items, expr.span)
        except Fault:
            return None
    if isinstance(expr, lambdas.Overloaded):
        function = lambdas.chosen(scope, expr, target)
        return implicit(scope, function, target) if function else None
    if pointers.is_pointer(source) and (converted := pointers.implicit(expr, target)):
        return converted
    if (cost := _numeric_cost(scope, expr, target)) is not None:
        return cost, cast(expr, target)
    if isinstance(target, InterfaceType) and source is not NONE and conformance.conforms(scope, source, target):
        return numeric.TO_INTERFACE - _specificity(scope, target), tree.Pack(expr.span, target, expr)
    if scope.premises and (_is_equal(scope, source, target) or _is_equal(scope, target, source)):
        return 0, tree.Assume(expr.span, target, expr)
    return _to_struct(scope, expr, target) if isinstance(target, StructType) else None


def as_constrained(scope: Scope, expr: tree.Expr) -> tree.Expr:
    """`expr` as the numeric type that a `where T == ...` says it has, if one does."""
    stated = conformance.facts(scope, expr.type) if scope.premises else []
    equal = [fact.bound for fact in stated if fact.is_equality and numeric.kinds(scope, fact.bound)]
    return tree.Assume(expr.span, equal[0], expr) if equal else expr


def _specificity(scope: Scope, interface: InterfaceType) -> int:
    return min(len(conformance.lineage(scope, interface)), numeric.TO_INTERFACE - 1)


def _is_equal(scope: Scope, a: Type, b: Type) -> bool:
    return Fact(a, b, is_equality=True) in conformance.facts(scope, a)


def _numeric_cost(scope: Scope, expr: tree.Expr, target: Type) -> int | None:
    source = expr.type
    if isinstance(source, EnumType):
        is_integral = isinstance(target, ScalarType) and target.kind != "float"
        return numeric.WIDEN + (numeric.scalar_cost(scope, source.decl.tag, target) or 0) if is_integral else None
    if target is BOOL and isinstance(source, TypeParameter) and _is_enum(scope, source):
        return numeric.NARROW
    have, want = numeric.element(source), numeric.element(target)
    if source == want and not numeric.kinds(scope, source):
        return numeric.BROADCAST
    if have != want and not (numeric.kinds(scope, source) and numeric.kinds(scope, target)):
        return None
    shape, scalar = numeric.shape_cost(scope, source, target), numeric.scalar_cost(scope, have, want)
    if shape is None or scalar is None:
        return None
    if scalar and _is_fitting_literal(expr, want):
        scalar = numeric.LITERAL + scalar // numeric.TO_INTERFACE
    return shape + scalar


def _is_enum(scope: Scope, parameter: TypeParameter) -> bool:
    bounds = [fact.bound for fact in conformance.facts(scope, parameter)]
    return any(isinstance(bound, InterfaceType) and is_named(bound.decl, "__EnumType") for bound in bounds)


def _is_fitting_literal(expr: tree.Expr, target: Type) -> bool:
    if not (isinstance(expr, tree.Literal) and isinstance(expr.type, ScalarType) and isinstance(target, ScalarType)):
        return False
    return {expr.type.kind, target.kind} <= numeric.INTEGERS and constants.cast(expr.value, target) == expr.value


def _to_struct(scope: Scope, expr: tree.Expr, target: StructType) -> tuple[int, tree.Expr] | None:
    if (upcast := access.upcast(scope, expr, target.decl)).type == target:
        return numeric.TO_INTERFACE, upcast
    if is_named(target.decl, "Optional"):
        return _to_optional(scope, expr, target)
    constructors = [
        each for each in lookup.members(scope, target, "__init") if each.symbol.has("__implicit_conversion")
    ]
    key = ("implicit", target.decl)
    if not constructors or key in scope.world.running:
        return None
    with scope.world.working_on(key), suppress(Fault):
        return numeric.NARROW, calls.call(scope, Overloads(str(target), expr.span, constructors), [expr], expr.span)
    return None


def _to_optional(scope: Scope, expr: tree.Expr, target: StructType) -> tuple[int, tree.Expr] | None:
    if expr.type is NONE:
        return numeric.WRAP_ONE, tree.Zero(expr.span, target)
    if isinstance(expr.type, StructType) and is_named(expr.type.decl, "Conditional"):
        return implicit(scope, calls.method(scope, expr, "get", [], expr.span), target)
    wanted = as_type(target.arguments[0])
    if inner := implicit(scope, expr, wanted):
        return inner[0] + numeric.WIDEN, some(target, inner[1])
    if not (isinstance(expr.type, StructType) and expr.type.decl is target.decl):
        return None
    steps: list[tree.Declare | tree.Evaluate] = []
    held = access.temporary(expr, steps)
    has_value, value = (
        tree.Member(expr.span, type_, held, field) for field, type_ in headers.field_types(scope, expr.type)
    )
    if inner := implicit(scope, value, wanted):
        choice = tree.Conditional(
            expr.span, target, [(has_value, some(target, inner[1]))], tree.Zero(expr.span, target)
        )
        return inner[0] + numeric.WIDEN, access.after(steps, choice)
    return None


def some(optional: StructType, value: tree.Expr) -> tree.Expr:
    """An `Optional` that holds `value`."""
    return tree.Construct(value.span, optional, [tree.Literal(value.span, BOOL, True), value])


def erased(expr: tree.Expr, target: Type) -> tree.Expr:
    """`expr` as `target`, which is its type with an opened type made dynamic again."""
    return expr if expr.type == target or not is_dynamic(target) else tree.Pack(expr.span, target, expr)

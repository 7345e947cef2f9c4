"""Making values: `T(a, b)`, `(T)a`, `{a, b}`, and a variable with no value given."""

from __future__ import annotations

from collections import deque

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import (
    access,
    algebra,
    bit_fields,
    calls,
    conformance,
    conversions,
    generics,
    headers,
    inference,
    lookup,
    names,
    numeric,
    pointers,
)
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, InitializerList, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Field, Function, Struct, Variable
from slangdiff.front.sema.model.types import (
    INT,
    VOID,
    ArrayType,
    EnumType,
    MatrixType,
    SpecialType,
    StructType,
    Type,
    VectorType,
    is_dynamic,
)
from slangdiff.front.sema.model.world import Fault


def construct(scope: Scope, type_: Type, arguments: list[tree.Expr], span: Span) -> tree.Expr:
    """`type_(arguments)`, or with one argument, a cast."""
    only = arguments[0] if len(arguments) == 1 else None
    if only and only.type == type_:
        return only
    if only and type_ is VOID:
        return access.after([tree.Evaluate(span, conversions.settled(only))], tree.Zero(span, VOID))
    if only and any(map(pointers.is_pointer, (type_, only.type))) and (cast := pointers.explicit(scope, only, type_)):
        return cast
    if _is_builtin(scope, type_):
        arguments = [conversions.as_constrained(scope, each) for each in arguments]
    are_parts = (_is_builtin(scope, each.type) or each.type == numeric.element(type_) for each in arguments)
    if _is_builtin(scope, type_) and all(are_parts):
        if scope.module.dialect.has_algebra:
            arguments = algebra.constructor_parts(scope, type_, arguments, span)
        return _numeric(scope, type_, arguments, span)
    if is_dynamic(type_) and only:
        return conversions.coerce(scope, only, type_)
    constructors = _constructors(scope, type_)
    try:
        if constructors:
            usable = lookup.accessible(scope, constructors, span)
            return calls.call(scope, Overloads(str(type_), span, usable), arguments, span)
        return _without_constructor(scope, type_, arguments, span)
    except Fault as fault:
        if only and (converted := conversions.implicit(scope, only, type_)):
            return converted[1]
        if not constructors or (isinstance(type_, StructType) and "__init" in type_.decl.members):
            raise
        try:
            return _without_constructor(scope, type_, arguments, span)
        except Fault:
            raise fault from None


def inferred_type(scope: Scope, generic: Found, arguments: list[tree.Expr], span: Span) -> Type | None:
    """The instance of a generic struct that `Struct(arguments)` makes, if the arguments say which."""
    struct = generic.symbol
    assert isinstance(struct, Struct)
    if any(level.container is struct for level in scope.outwards()):
        return None
    constructors = [each for each in struct.members.get("__init", []) if isinstance(each, Function)]
    options = [[formal.type for formal in headers.signature(each).parameters] for each in constructors]
    for types in options or [[headers.variable_type(field) for field in headers.fields(struct)]]:
        solver = inference.Solver(scope, struct, struct.own_generics, generic.bindings)
        for type_, argument in zip(types, arguments, strict=False):
            if not isinstance(argument.type, SpecialType):
                solver.accept(type_, argument.type)
        if len(types) >= len(arguments) and solver.solve() is None:
            return names.checked_instance(scope, struct, solver.bindings, span)
    return None


def _is_builtin(scope: Scope, type_: Type) -> bool:
    return bool(numeric.kinds(scope, type_)) or isinstance(type_, EnumType) or numeric.is_shaped(type_)


def _constructors(scope: Scope, type_: Type) -> list[Found]:
    return [] if is_dynamic(type_) else lookup.members(scope, type_, "__init")


def _without_constructor(scope: Scope, type_: Type, arguments: list[tree.Expr], span: Span) -> tree.Expr:
    if not arguments:
        return default(scope, type_, span)
    if isinstance(type_, ArrayType) and len(arguments) == type_.count:
        return tree.Construct(span, type_, [conversions.coerce(scope, each, type_.element) for each in arguments])
    if not isinstance(type_, StructType):
        given = ", ".join(str(argument.type) for argument in arguments)
        raise Fault(f"`{type_}` cannot be made from `({given})`", span)
    fields = _settable(scope, type_, len(arguments))
    has_defaults = any(field.syntax.value for field, _ in fields[: len(arguments) + 1])
    if (base := conformance.base_of(scope, type_)) and arguments[0].type != base:
        return _c_style(scope, type_, arguments, span)  # the fields of the base come first, one by one
    if len(arguments) > len(fields) or (len(arguments) < len(fields) and not has_defaults):
        message = f"`{type_}` has {len(fields)} field(s), but is given {len(arguments)} value(s)"
        raise Fault(message, span, notes=[names.declared_here(type_.decl)])
    given_fields = {
        field: conversions.coerce(scope, value, t) for (field, t), value in zip(fields, arguments, strict=False)
    }
    return from_fields(scope, type_, given_fields, span)


def _settable(scope: Scope, struct: StructType, count: int) -> list[tuple[Field, Type]]:
    """The fields that `count` arguments go to: those as visible as the struct, if they are enough.

    Otherwise only one that cannot be seen from here keeps its initialiser. As in Slang, bit fields take none.
    """
    words = {each.word for each in bit_fields.placements(struct.decl).values()}
    fields = [(field, type_) for field, type_ in headers.field_types(scope, struct) if field not in words]
    exposed = [(field, type_) for field, type_ in fields if lookup.is_exposed(field)]
    if count <= len(exposed):
        return exposed
    return [(field, type_) for field, type_ in fields if lookup.is_accessible(scope, field) or not field.syntax.value]


def _numeric(scope: Scope, type_: Type, arguments: list[tree.Expr], span: Span) -> tree.Expr:
    if not arguments:
        return tree.Zero(span, type_)
    if len(arguments) == 1 and _can_reshape(arguments[0].type, type_):
        result = (
            conversions.cast(arguments[0], type_) if _has_scalars(scope, type_) else _spread(scope, arguments[0], type_)
        )
        result.span = span
        return result
    element, counts = numeric.element(type_), [numeric.scalar_count(argument.type) for argument in arguments]
    total, wanted = sum(count or 0 for count in counts), numeric.scalar_count(type_)
    if not numeric.is_shaped(type_) or wanted is None or None in counts:
        if _is_row_by_row(type_, arguments):
            return tree.Construct(span, type_, [_with_element(scope, each, element) for each in arguments])
        raise Fault(f"`{type_}` cannot be made from `({', '.join(str(each.type) for each in arguments)})`", span)
    if total != wanted and (parts := _equal_parts(scope, type_, arguments)):
        return tree.Construct(span, type_, parts)
    if total != wanted:
        raise Fault(f"`{type_}` has {wanted} components, but is given {total}", span)
    return tree.Construct(span, type_, [_with_element(scope, argument, element) for argument in arguments])


def _equal_parts(scope: Scope, type_: Type, arguments: list[tree.Expr]) -> list[tree.Expr] | None:
    """A scalar may stand for a row of a matrix, or beside a pair, for the other half of a vector of four."""
    shapes = [numeric.sizes(argument.type) for argument in arguments]
    if isinstance(type_, MatrixType) and type_.rows == len(arguments):
        part = VectorType(type_.element, type_.columns)
    elif isinstance(type_, VectorType) and (type_.count, sorted(map(len, shapes))) == (4, [0, 1]):
        part = VectorType(type_.element, 2)
    else:
        return None
    fits = all(shape in ((), (part.count,)) for shape in shapes)
    return [_numeric(scope, part, [argument], argument.span) for argument in arguments] if fits else None


def _has_scalars(scope: Scope, type_: Type) -> bool:
    return bool(numeric.kinds(scope, type_)) or isinstance(type_, EnumType)


def _spread(scope: Scope, value: tree.Expr, type_: Type) -> tree.Expr:
    return tree.Convert(value.span, type_, _with_element(scope, value, numeric.element(type_)))


def _is_row_by_row(type_: Type, arguments: list[tree.Expr]) -> bool:
    if not isinstance(type_, MatrixType) or type_.rows != len(arguments):
        return False
    return all(numeric.sizes(argument.type) == (type_.columns,) for argument in arguments)


def _can_reshape(source: Type, target: Type) -> bool:
    have, want = numeric.sizes(source), numeric.sizes(target)
    if not have or have == want or numeric.scalar_count(source) == 1:
        return True
    if len(have) == len(want):
        return all(
            a == b or not (isinstance(a, int) and isinstance(b, int)) or a > b for a, b in zip(have, want, strict=True)
        )
    return bool(want) and numeric.scalar_count(source) == (numeric.scalar_count(target) or 0)


def _with_element(scope: Scope, value: tree.Expr, element: Type) -> tree.Expr:
    target = numeric.like(scope, value.type, element) if numeric.is_shaped(value.type) else element
    if _has_scalars(scope, element) and _has_scalars(scope, value.type):
        return conversions.cast(value, target)
    return conversions.coerce(scope, value, target)


def default(scope: Scope, type_: Type, span: Span) -> tree.Expr:
    """The value of a variable that is given none: that of a default constructor, or of field initialisers, or zero."""
    if isinstance(type_, ArrayType):
        element = default(scope, type_.element, span)
        return tree.Zero(span, type_) if isinstance(element, tree.Zero) else tree.Repeat(span, type_, element)
    if _is_builtin(scope, type_):
        return tree.Zero(span, type_)
    running = scope.frame and scope.frame.function
    constructors = [each for each in _constructors(scope, type_) if _needs_nothing(each) and each.symbol is not running]
    if constructors:
        return calls.call(scope, Overloads(str(type_), span, constructors), [], span)
    return from_fields(scope, type_, {}, span) if isinstance(type_, StructType) else tree.Zero(span, type_)


def _needs_nothing(constructor: Found) -> bool:
    function = constructor.symbol
    return (
        isinstance(function, Function)
        and not function.own_generics
        and all(p.value for p in function.syntax.parameters)
    )


def from_fields(scope: Scope, struct: StructType, given: dict[Field, tree.Expr], span: Span) -> tree.Expr:
    """A struct with the given fields, and defaults for the rest."""
    headers.require_finite(struct.decl)
    this, uses_this = Variable("this", struct, span), False
    fields = headers.field_types(scope, struct)
    parts = []
    for field, type_ in fields:
        if field in given:
            part = given[field]
        elif initial := headers.initializer(field):
            part = generics.specialise(scope, initial[0], struct.bindings, {initial[1]: this} if initial[1] else {})
            uses_this |= initial[1] is not None
        else:
            part = default(scope, type_, span)
        parts.append(tree.Op(part.span, type_, "detach", [part]) if field in given and field.has("no_diff") else part)
    if not uses_this:
        return (
            tree.Zero(span, struct)
            if all(isinstance(p, tree.Zero) for p in parts)
            else tree.Construct(span, struct, parts)
        )
    whole = tree.Local(span, struct, this)
    steps: list[tree.Declare | tree.Evaluate] = [tree.Declare(span, this, tree.Zero(span, struct))]
    for (field, type_), part in zip(fields, parts, strict=True):
        steps.append(tree.Evaluate(span, tree.Assign(span, type_, tree.Member(span, type_, whole, field), part)))
    return access.after(steps, whole)


def from_list(scope: Scope, type_: Type, items: list[tree.Expr], span: Span) -> tree.Expr:
    """`{items}` as a `type_`: by a constructor if one fits, and otherwise part by part as in C."""
    if not items:
        return default(scope, type_, span)
    if len(items) == 1 and items[0].type == type_:
        return items[0]
    if _is_builtin(scope, type_):
        counts = [numeric.scalar_count(item.type) if _is_builtin(scope, item.type) else None for item in items]
        if None not in counts and sum(count or 0 for count in counts) in (1, numeric.scalar_count(type_)):
            return (
                _numeric(scope, type_, items, span)
                if numeric.is_shaped(type_)
                else conversions.coerce(scope, items[0], type_)
            )
    elif constructors := _constructors(scope, type_):
        try:
            return calls.call(scope, Overloads(str(type_), span, constructors), items, span)
        except Fault:
            if not (isinstance(type_, StructType) and _is_c_style(type_.decl)):
                raise
    return _c_style(scope, type_, items, span)


def _is_c_style(struct: Struct) -> bool:
    return not any(isinstance(each, Function) and each.syntax.parameters for each in struct.members.get("__init", []))


def _c_style(scope: Scope, type_: Type, items: list[tree.Expr], span: Span) -> tree.Expr:
    left = deque(items)
    result = _fill(scope, type_, left, span)
    if left:
        raise Fault(f"too many values for `{type_}`", left[0].span)
    return result


def unsized_array(scope: Scope, element: Type, items: list[tree.Expr], span: Span) -> tree.Expr:
    left, parts = deque(items), []
    while left:
        before = len(left)
        parts.append(_take(scope, element, left, span))
        if len(left) == before:
            raise Fault(f"too many values for `{element}`", left[0].span)
    return tree.Construct(span, ArrayType(element, len(parts)), parts)


def _take(scope: Scope, type_: Type, left: deque[tree.Expr], span: Span) -> tree.Expr:
    """One value from the front of `left`: the next item if it is one, and otherwise as many as make one."""
    first = left[0]
    is_whole = isinstance(first, InitializerList) or not _has_parts(type_)
    if not is_whole and not (numeric.is_shaped(type_) and not numeric.is_shaped(first.type)):
        is_whole = conversions.implicit(scope, first, type_) is not None
    return conversions.coerce(scope, left.popleft(), type_) if is_whole else _fill(scope, type_, left, span)


def _has_parts(type_: Type) -> bool:
    return isinstance(type_, VectorType | MatrixType | ArrayType) or (
        isinstance(type_, StructType) and _is_c_style(type_.decl)
    )


def _fill(scope: Scope, type_: Type, left: deque[tree.Expr], span: Span) -> tree.Expr:
    """A `type_` whose parts come from the front of `left`, and are defaults once it runs out."""
    if isinstance(type_, StructType):
        headers.require_finite(type_.decl)
        given = {field: _take(scope, part, left, span) for field, part in _settable(scope, type_, len(left)) if left}
        return from_fields(scope, type_, given, span)
    if not isinstance(type_, VectorType | MatrixType | ArrayType):
        return conversions.coerce(scope, left.popleft(), type_)
    part_type = VectorType(type_.element, type_.columns) if isinstance(type_, MatrixType) else type_.element
    count = type_.rows if isinstance(type_, MatrixType) else type_.count
    if not isinstance(count, int):
        raise Fault(
            f"a list cannot fill `{type_}`, whose size is generic", span, fix="start from `{}` and assign to it"
        )
    parts: list[tree.Expr] = []
    while left and len(parts) < count:
        parts.append(_take(scope, part_type, left, span))
    rest = default(scope, part_type, span) if len(parts) < count else None
    if rest is None or isinstance(rest, tree.Zero) or not isinstance(type_, ArrayType):
        return tree.Construct(span, type_, parts)
    steps: access.Steps = []
    whole = access.temporary(tree.Repeat(span, type_, rest), steps)
    for i, part in enumerate(parts):
        element = tree.Index(span, part_type, whole, tree.Literal(span, INT, i))
        steps.append(tree.Evaluate(span, tree.Assign(span, part_type, element, part)))
    return access.after(steps, whole)

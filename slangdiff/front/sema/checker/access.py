"""Reading and writing parts of values: fields, swizzles, elements, properties and subscripts.

A property is not a place, so a write through one is spelled out: get it into a temporary, change that, and set it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TypeAlias

from slangdiff.diagnostics import Note, Span, near_miss
from slangdiff.front.sema.checker import (
    bit_fields,
    builtin_calls,
    calls,
    conformance,
    constants,
    conversions,
    generics,
    headers,
    lookup,
    names,
    numeric,
    pointers,
)
from slangdiff.front.sema.loading.library import is_named
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, Overloads, Projection
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Field, FunctionRef, Interface, Property, Struct, Symbol, Variable
from slangdiff.front.sema.model.types import (
    INT,
    VOID,
    ArrayType,
    AssociatedType,
    Bindings,
    BufferType,
    EnumType,
    MatrixType,
    PointerType,
    StructType,
    Type,
    TypeParameter,
    VectorType,
)
from slangdiff.front.sema.model.world import Fault, Lacking

Steps: TypeAlias = list[tree.Declare | tree.Evaluate]

_MATRIX_SWIZZLE = re.compile(r"(_m[0-3]{2}){1,4}|(_[1-4]{2}){1,4}")
_LACKING_IN_BUFFERS = re.compile(r"Handle|(In|De)crementCounter|_?Interlocked\w+|_NvInterlocked\w+")
_LACKING_IN_TEXTURES = re.compile(
    r"Handle|mips|(Sample|Gather)Cmp\w*|Calculate\w+|query\w+|Interlocked\w+|Write\w+|SampleLevelZero|__\w+"
)
_TUPLE_SWIZZLE = re.compile(r"(_\d{1,3}){2,}")


class Read(tree.Call):
    """A call of a getter, which an assignment can turn into a call of the setter beside it."""


class WriteOnly(Read):
    """A property with no getter. It is an error if one is left in a checked body."""


@dataclass(eq=False, repr=False)
class StablePlace:
    """A true place that can be used more than once, with what must run before it is used and after it is written."""

    place: tree.Expr
    before: Steps
    after: Steps


def temporary(value: tree.Expr, steps: Steps) -> tree.Expr:
    """Add a step that evaluates `value` once, and give what stands for it."""
    if isinstance(value, tree.Literal | tree.GenericValue):
        return value
    variable = Variable("", value.type, value.span)
    steps.append(tree.Declare(value.span, variable, value))
    return tree.Local(value.span, value.type, variable)


def after(steps: Steps, result: tree.Expr) -> tree.Expr:
    return tree.Sequence(result.span, result.type, steps, result) if steps else result


def followed_by(steps: Steps, value: tree.Expr, later: Steps) -> tree.Expr:
    """Run `steps`, evaluate `value`, run `later`, and give the value."""
    if not later:
        return after(steps, value)
    if value.type is VOID:
        return after([*steps, tree.Evaluate(value.span, value), *later], tree.Zero(value.span, VOID))
    steps = steps.copy()
    result = temporary(value, steps)
    return after(steps + later, result)


def upcast(scope: Scope, value: tree.Expr, wanted: Symbol | None) -> tree.Expr:
    """The part of `value` that it inherits from the struct `wanted`, or `value` itself if there is none."""
    known = conformance.known_struct(scope, value.type)
    part = tree.Assume(value.span, known, value) if known else value
    while isinstance(part.type, StructType) and part.type.decl is not wanted:
        base = conformance.base_of(scope, part.type)
        if base is None:
            return value
        part = tree.Member(value.span, base, part, headers.fields(part.type.decl)[0])
    return part


def field(scope: Scope, base: tree.Expr, symbol: Field, bindings: Bindings, span: Span) -> tree.Expr:
    if not isinstance(symbol.owner, Struct):
        raise Fault  # a field outside a struct is reported where it is declared
    headers.fields(symbol.owner)  # which numbers them
    if symbol.syntax.bits is not None:
        return bit_fields.member(scope, upcast(scope, base, symbol.owner), symbol, span)
    return tree.Member(
        span, generics.apply(scope, headers.variable_type(symbol), bindings), upcast(scope, base, symbol.owner), symbol
    )


def projected(scope: Scope, projection: Projection) -> tree.Expr:
    """Read it, in an expression that can be assigned too."""
    result = projection.get(projection.base)
    scope.world.projections[result] = projection
    return result


def swizzle(scope: Scope, base: tree.Expr, name: str, span: Span) -> tree.Expr | None:
    """`base.name`, if `name` picks components of it."""
    type_ = base.type
    if isinstance(type_, StructType):
        is_swizzle = is_named(type_.decl, "Tuple") and _TUPLE_SWIZZLE.fullmatch(name)
        return (
            builtin_calls.tuple_swizzle(scope, base, list(map(int, name.split("_")[1:])), span) if is_swizzle else None
        )
    if isinstance(type_, MatrixType) and _MATRIX_SWIZZLE.fullmatch(name):
        first = 0 if "m" in name else 1
        cells = [(int(cell[-2]) - first, int(cell[-1]) - first) for cell in name.split("_")[1:]]
        if not (isinstance(type_.rows, int) and isinstance(type_.columns, int)):
            raise Lacking("a swizzle of a matrix of generic size", span)
        is_inside = all(row < type_.rows and column < type_.columns for row, column in cells)
        components = tuple(row * type_.columns + column for row, column in cells)
    elif (components := _picks(scope, name)) and (isinstance(type_, VectorType) or numeric.is_scalar(scope, type_)):
        count = numeric.scalar_count(type_)
        is_inside = count is None or max(components) < count
    else:
        return None
    if not is_inside:
        raise Fault(f"`{type_}` has no component `{name}`", span)
    result = numeric.element(type_) if len(components) == 1 else VectorType(numeric.element(type_), len(components))
    return tree.Swizzle(span, result, base, components) if numeric.is_shaped(type_) else conversions.cast(base, result)


def _picks(scope: Scope, name: str) -> tuple[int, ...]:
    fitting = (
        letters for letters in scope.module.dialect.swizzles if len(name) <= len(letters) and not name.strip(letters)
    )
    return next((tuple(map(letters.index, name)) for letters in fitting), ())


def is_texture(scope: Scope, type_: Type | None) -> bool:
    while isinstance(type_, StructType) and not is_named(type_.decl, "__Texels"):
        type_ = conformance.base_of(scope, type_)
    return isinstance(type_, StructType)


def texel_in_place(scope: Scope, expr: tree.Expr) -> tree.Expr:
    """For `texture[at]`, which an atomic operation cannot reach through a setter: that element of its buffer."""
    owner = expr.arguments[0].type if isinstance(expr, Read) and expr.arguments else None
    if not (isinstance(expr, Read) and isinstance(owner, StructType) and is_named(owner.decl, "__Writable")):
        return expr
    texture, at = expr.arguments
    buffer, position = (calls.method(scope, texture, *x, expr.span) for x in (("__buffer", []), ("__index", [at])))
    return tree.Index(expr.span, expr.type, buffer, position)


def no_member(scope: Scope, type_: Type, name: str, span: Span) -> Fault | Lacking:
    if isinstance(type_, BufferType) and _LACKING_IN_BUFFERS.fullmatch(name):
        return Lacking(f"`{name}` of a buffer", span)
    if is_texture(scope, type_) and _LACKING_IN_TEXTURES.fullmatch(name):
        return Lacking(f"`{name}` of a texture", span)
    if name == "Handle" and isinstance(type_, StructType) and is_named(type_.decl, "SamplerState"):
        return Lacking("a descriptor handle", span)
    if name == "atomicAdd" and conformance.conforms_to_prelude(scope, type_, "IAtomicAddable"):
        return Lacking("slangpy's `atomicAdd`", span)
    fix = near_miss(name, lookup.member_names(scope, type_))
    cause = ""
    if isinstance(type_, TypeParameter | AssociatedType):
        cause = "a generic type has only the members that its constraints promise"
        offers = [each.name for each in scope.world.providers.get(name, []) if isinstance(each, Interface)]
        fix = f"constrain it: `where {type_} : {offers[0]}`" if offers else fix
    elif isinstance(type_, StructType) and isinstance(type_.decl.owner, Struct) and name in type_.decl.owner.members:
        cause = "a derivative has only the differentiable fields of its type" * (type_.decl.name == "Differential")
    return Fault(f"`{type_}` has no member `{name}`", span, cause, fix)


def index(scope: Scope, base: tree.Expr, indices: list[tree.Expr], span: Span) -> tree.Expr:
    """`base[indices]`."""
    type_ = conversions.settled(base).type
    is_builtin = isinstance(type_, VectorType | MatrixType | ArrayType | BufferType)
    if (
        is_builtin
        and len(indices) == 1
        and (numeric.is_scalar(scope, indices[0].type) or isinstance(indices[0].type, EnumType))
    ):
        assert isinstance(type_, VectorType | MatrixType | ArrayType | BufferType)
        position = (
            indices[0] if numeric.is_of(scope, indices[0].type, numeric.INTEGERS) else conversions.cast(indices[0], INT)
        )
        pointers.require_element(type_, span)
        element = VectorType(type_.element, type_.columns) if isinstance(type_, MatrixType) else type_.element
        if (
            isinstance(base, tree.Swizzle)
            and isinstance(position, tree.Literal)
            and 0 <= position.value < len(base.components)
        ):
            return tree.Swizzle(span, element, base.base, (base.components[int(position.value)],))
        _warn_if_outside(scope, type_, position)
        return tree.Index(span, element, base, position)
    found = lookup.accessible(scope, lookup.members(scope, type_, "__subscript"), span)
    if not found:
        raise Fault(f"`{type_}` cannot be indexed", span)
    if is_builtin and all(each.symbol.is_prelude for each in found):
        given = ", ".join(str(each.type) for each in indices)
        raise Fault(f"`{type_}` takes one integer as an index, not `({given})`", span)
    return accessor(scope, found, base, indices, span)


def _warn_if_outside(scope: Scope, type_: Type, position: tree.Expr) -> None:
    count = type_.count if isinstance(type_, ArrayType) else next(iter(numeric.sizes(type_)), None)
    index = constants.evaluate(scope, position)
    if isinstance(index, int) and isinstance(count, int) and not 0 <= index < count:
        cause = "a read there gives zero, and a write is dropped"
        scope.world.warn(f"`{type_}` has no element {index}", position.span, cause)


def accessor(
    scope: Scope, found: list[Found], base: tree.Expr | None, indices: list[tree.Expr], span: Span
) -> tree.Expr:
    """Read a property, or one of some subscripts."""
    name = "[]" if found[0].symbol.name == "__subscript" else found[0].symbol.name
    getters = _accessors(found, "get")
    if not getters and _accessors(found, "ref"):
        raise Lacking("a `ref` accessor", span)
    if getters:
        choice = calls.choose(scope, Overloads(name, span, getters, base), indices, span)
        if choice.signature.parameters and choice.signature.parameters[0].direction != "in":
            return calls.emit(scope, choice, Overloads(name, span, getters, base), span)
        return Read(span, choice.signature.result.type, choice.ref, choice.arguments)
    setter = _accessors(found, "set")[0]
    ref = FunctionRef(setter.function, generics.arguments_for(setter.symbol, setter.bindings))
    type_ = headers.specialised(scope, ref).parameters[-1].type
    choice = calls.choose(scope, Overloads(name, span, [setter], base), [*indices, tree.Zero(span, type_)], span)
    return WriteOnly(span, type_, choice.ref, choice.arguments[:-1])


def _accessors(found: list[Found], name: str) -> list[Found]:
    properties = [(each, each.symbol) for each in found if isinstance(each.symbol, Property)]
    return [replace(each, symbol=symbol.members[name][0]) for each, symbol in properties if name in symbol.members]


def has_effects(expr: tree.Expr) -> bool:
    """Whether evaluating `expr` could change a variable."""
    return any(
        isinstance(node, tree.Assign) or (isinstance(node, tree.Call) and not _only_computes(node))
        for node in tree.walk(expr)
    )


def _only_computes(call: tree.Call) -> bool:
    function = call.callee.function
    if call.modes or not headers.is_transparent(function):
        return False
    return all(formal.direction == "in" for formal in headers.signature(function).parameters)


def target(scope: Scope, expr: tree.Expr, verb: str, is_read: bool = True, pins: bool = False) -> StablePlace:
    """`expr` as a place to write.

    If not `is_read`, all of it is about to be overwritten. With `pins`, its indices may change before it is used.
    """

    def stable(part: tree.Expr, steps: Steps) -> tree.Expr:
        is_fixed = (
            isinstance(part, tree.GlobalUse)
            and isinstance(part.type, BufferType)
            and part.ref.variable.storage == "uniform"
        )
        return temporary(part, steps) if has_effects(part) or (pins and not is_fixed) else part

    if projection := scope.world.projections.get(expr):
        result = target(scope, projection.base, verb, pins=True)
        whole, result.place = result.place, tree.Local(expr.span, expr.type, Variable("", expr.type, expr.span))
        result.before.append(tree.Declare(expr.span, result.place.variable, projection.get(whole)))
        result.after[:0] = projection.put(whole, result.place)
        return result
    match expr:
        case Read():
            return _through_setter(scope, expr, verb, is_read)
        case tree.Index() if isinstance(expr.base.type, BufferType):
            if isinstance(expr.base.type, PointerType) and not expr.base.type.writable:
                raise Fault(f"cannot {verb} what a `{expr.base.type}` points to, which is read-only", expr.span)
            if not expr.base.type.writable:
                raise Fault(
                    f"cannot {verb} an element of a read-only buffer", expr.span, fix="use `RWStructuredBuffer`"
                )
            result = StablePlace(expr, [], [])
            base, position = stable(expr.base, result.before), stable(expr.index, result.before)
            result.place = tree.Index(expr.span, expr.type, base, position)
            return result
        case tree.Index():
            result = target(scope, expr.base, verb, pins=pins)
            result.place = tree.Index(expr.span, expr.type, result.place, stable(expr.index, result.before))
            return result
        case tree.Member() | tree.Swizzle():
            if isinstance(expr, tree.Swizzle) and len(set(expr.components)) < len(expr.components):
                raise Fault(f"cannot {verb} a swizzle that repeats a component", expr.span)
            if isinstance(expr, tree.Member) and expr.field.has("const", "let") and not _is_constructing(scope):
                raise Fault(f"cannot {verb} `{expr.field.name}`, which is constant", expr.span)
            result = target(scope, expr.base, verb, pins=pins)
            result.place = replace(expr, base=result.place)
            return result
    _require_mutable(scope, expr, verb)
    return StablePlace(expr, [], [])


def _is_constructing(scope: Scope) -> bool:
    return bool(scope.frame and scope.frame.function and scope.frame.function.is_constructor)


def _is_captured(scope: Scope, variable: Variable) -> bool:
    if not (scope.frame and scope.frame.is_lambda):
        return False
    outside = (level for level in scope.outwards() if level.frame is not scope.frame)
    return variable is scope.frame.this or any(level.locals.get(variable.name) is variable for level in outside)


def _require_mutable(scope: Scope, expr: tree.Expr, verb: str) -> None:
    has_slang_words = scope.module.dialect.names is None
    if isinstance(expr, tree.Local):
        variable = expr.variable
        if _is_captured(scope, variable):
            cause = "a lambda has a copy of each variable that it uses"
            raise Fault(f"cannot {verb} `{variable.name}` inside a lambda", expr.span, cause, "return the new value")
        if variable.name == "this" and not variable.mutable:
            raise Fault(
                f"cannot {verb} a part of `this` here",
                expr.span,
                "a method leaves its object unchanged",
                "mark the method `[mutating]`",
            )
        if not variable.mutable:
            notes = [Note("it is declared here", variable.span)]
            raise Fault(
                f"cannot {verb} `{variable.name}`, which is immutable",
                expr.span,
                fix="declare it with `var`, or without `const`" if has_slang_words else "declare it without `const`",
                notes=notes,
            )
    elif isinstance(expr, tree.GlobalUse):
        symbol = expr.ref.variable
        if symbol.storage in ("const", "uniform"):
            what = "a constant" if symbol.storage == "const" else "a uniform"
            how = "`static`" if has_slang_words else "with no qualifier"
            fix = f"declare it {how} for a variable that each thread can change"
            if symbol in scope.world.varied:
                what, fix = "varied", "vary a constant that it starts from"
            raise Fault(
                f"cannot {verb} `{symbol.name}`, which is {what}",
                expr.span,
                fix=fix,
                notes=[names.declared_here(symbol)],
            )
    else:
        raise Fault(f"cannot {verb} a value that is not stored anywhere", expr.span, fix="put it in a variable first")


def _through_setter(scope: Scope, read: Read, verb: str, is_read: bool) -> StablePlace:
    owner = read.callee.function.owner
    assert isinstance(owner, Property)
    if "set" not in owner.members:
        if "ref" in owner.members:
            raise Lacking("a `ref` accessor", read.span)
        raise Fault(
            f"cannot {verb} `{owner.name.replace('__subscript', '[]')}`, which has no setter",
            read.span,
            notes=[names.declared_here(owner)],
        )
    setter = FunctionRef(Found(owner.members["set"][0], {}).function, read.callee.arguments)
    result, arguments = StablePlace(read, [], []), read.arguments.copy()
    if headers.signature(setter.function).parameters[0].direction == "inout":
        result = target(scope, arguments[0], verb)
        arguments = [result.place, *(temporary(argument, result.before) for argument in arguments[1:])]
    else:
        arguments = [temporary(argument, result.before) for argument in arguments]
    current = replace(read, arguments=arguments) if is_read else tree.Zero(read.span, read.type)
    result.place = temporary(current, result.before)
    result.after.insert(0, tree.Evaluate(read.span, tree.Call(read.span, VOID, setter, [*arguments, result.place])))
    return result


def assign(scope: Scope, destination: tree.Expr, value: tree.Expr, span: Span) -> tree.Expr:
    found = target(scope, destination, "assign to", is_read=False)
    value = conversions.coerce(scope, value, destination.type)
    if found.after and has_effects(value):
        # It may change the very property that is about to be read and set.
        steps: Steps = []
        value = temporary(value, steps)
        found.before[:0] = steps
    return followed_by(found.before, tree.Assign(span, destination.type, found.place, value), found.after)

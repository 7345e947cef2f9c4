"""Differentiable types: the `Differential` of each, and which of its fields holds the derivative of which."""

from __future__ import annotations

from slangdiff.diagnostics import Note, Span, near_miss
from slangdiff.front.sema.checker import calls, conformance, generics, headers, lookup, names, numeric
from slangdiff.front.sema.loading import declare
from slangdiff.front.sema.loading.library import is_named
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Known
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Associated, Container, Differentiability, Field, Struct
from slangdiff.front.sema.model.types import (
    AssociatedType,
    InterfaceType,
    SpecialType,
    StructType,
    Type,
    UnsupportedType,
    as_type,
    is_concrete,
    without_arrays,
)
from slangdiff.front.sema.model.world import Fault
from slangdiff.front.syntax import ast, traits

SYNTHESISED = ("dzero", "dadd")

_INTERFACES = {"value": "IDifferentiable", "pointer": "IDifferentiablePtrType"}
_PAIRS = {"value": "DifferentialPair", "pointer": "DifferentialPtrPair"}


def differentiability(scope: Scope, type_: Type) -> Differentiability:
    type_ = without_arrays(type_)
    if kinds := numeric.kinds(scope, type_):
        if kinds == numeric.FLOATS or "float" not in kinds:
            return "value" if kinds == numeric.FLOATS else None
    elif isinstance(type_, SpecialType | UnsupportedType):
        return None
    if conformance.conforms_to_prelude(scope, type_, _INTERFACES["value"]):
        return "value"
    return "pointer" if conformance.conforms_to_prelude(scope, type_, _INTERFACES["pointer"]) else None


def implied_interfaces(struct: Struct) -> list[InterfaceType]:
    """Where nothing is marked, a struct is differentiable if any field is, unless it has members in the way."""
    scope, this = struct.inner, StructType(struct, struct.generics)
    if any(name in struct.members for name in ("Differential", *SYNTHESISED)) or not _active_fields(
        scope, struct, this
    ):
        return []
    return [InterfaceType(scope.world.library.interface(_INTERFACES["value"]))]


def differential(scope: Scope, type_: Type, kind: Differentiability = "value") -> Type:
    """`type_.Differential`."""
    interface = scope.world.library.interface(_INTERFACES[kind or "value"])
    (requirement,) = interface.members["Differential"]
    assert isinstance(requirement, Associated)
    return as_type(generics.reduce(scope, AssociatedType(type_, InterfaceType(interface), requirement)))


def pair(scope: Scope, type_: Type, kind: Differentiability) -> StructType:
    return StructType(scope.world.library.struct(_PAIRS[kind or "value"]), (type_,))


def builtin_differential(scope: Scope, term: AssociatedType) -> Type | None:
    """What `term` is if it is the `Differential` of floats, or of another `Differential`: its own base."""
    if not is_named(term.decl, "Differential"):
        return None
    if isinstance(term.base, AssociatedType) and term.base.decl is term.decl:
        return term.base
    is_value = term.interface.decl.name == _INTERFACES["value"]
    return term.base if is_value and numeric.is_of(scope, term.base, numeric.FLOATS) else None


def _annotation(field: Field, source: Container, name: str) -> ast.Attribute | None:
    """An attribute of a field, which an extension may add by declaring the field `extern`."""
    notes = [note for note in source.field_notes if note.name == field.name]
    return next((found for each in (*notes, field.syntax) if (found := each.modifiers.get(name))), None)


def _active_fields(scope: Scope, source: Container, struct: StructType) -> list[tuple[Field, Type]]:
    fields = headers.field_types(scope, struct)
    return [
        (f, t) for f, t in fields if differentiability(scope, t) == "value" and not _annotation(f, source, "no_diff")
    ]


def synthesise_type(source: Container) -> Type:
    """The `Differential` of a struct that names none: itself if it can be, or else a struct of the derivatives."""
    scope, this, span = source.inner, headers.self_type(source), source.span
    if not isinstance(this, StructType):
        raise Fault(f"`{this}` has no `Differential`", span, fix="add `typealias Differential = ...;`")
    headers.require_finite(this.decl)
    derivatives = [(field, type_, differential(scope, type_)) for field, type_ in _active_fields(scope, source, this)]
    if len(derivatives) == len(headers.fields(this.decl)) and all(a == b for _, a, b in derivatives):
        return this

    def visible(word: str) -> ast.Modifiers:
        return ast.Modifiers([ast.Attribute(span, "public" if word == "public" else "internal")])

    itself = ast.Alias(span, "Differential", visible("public"), ast.Expr(span))
    members: list[ast.Declaration] = [itself]
    members += [
        ast.Variable(field.span, field.name, visible(lookup.visibility(field)), Known(field.span, derivative))
        for field, _, derivative in derivatives
    ]
    base = Known(span, InterfaceType(scope.world.library.interface(_INTERFACES["value"])))
    struct = declare.make(
        ast.Aggregate(span, "Differential", visible("public"), "struct", [base], members), scope, source
    )
    assert isinstance(struct, Struct)
    itself.type = Known(span, headers.self_type(struct))
    declare.declare_members(struct)
    return headers.self_type(struct)


def synthesise_method(scope: Scope, this: Type, name: str, arguments: list[tree.Expr], span: Span) -> tree.Expr:
    """`dzero()` or `dadd(a, b)`: that of the `Differential` if it is another type, and otherwise field by field."""
    whole = differential(scope, this)
    if not (isinstance(this, StructType) and isinstance(whole, StructType) and whole.decl is this.decl):
        return calls.method(scope, whole, name, arguments, span)
    this = whole
    parts: list[tree.Expr] = []
    for field, type_ in headers.field_types(scope, this):
        if carries_derivative(scope, this, field):
            operands: list[tree.Expr] = [tree.Member(span, type_, argument, field) for argument in arguments]
            derivative = differential(scope, type_)
            if derivative != type_:
                operands = [tree.Assume(span, derivative, operand) for operand in operands]
            part = calls.method(scope, type_, name, operands, span)
            parts.append(part if part.type == type_ else tree.Assume(span, type_, part))
        else:
            parts.append(tree.Zero(span, type_))
    return tree.Construct(span, this, parts)


def carries_derivative(scope: Scope, struct: StructType, field: Field) -> bool:
    return field in derivative_fields(scope, struct)


def derivative_fields(scope: Scope, struct: StructType) -> dict[Field, Field]:
    """For each differentiable field, as the struct is declared, the field of its `Differential` that goes with it."""
    ways = conformance.find(scope, struct, scope.world.library.interface(_INTERFACES["value"]))
    if not ways or ways[0].source is None:
        return {}
    source = ways[0].source
    if isinstance(declared := headers.self_type(source), StructType):
        scope, struct = source.inner, declared
    world, key = scope.world, ("derivative_fields", source, struct)
    if key not in world.memo:
        world.memo[key] = _map_fields(scope, source, struct)
    mapping: dict[Field, Field] = world.memo[key]
    return mapping


def _map_fields(scope: Scope, source: Container, struct: StructType) -> dict[Field, Field]:
    derivative = differential(scope, struct)
    offered = (
        {f.name: (f, t) for f, t in headers.field_types(scope, derivative)}
        if isinstance(derivative, StructType)
        else {}
    )
    mapping: dict[Field, Field] = {}
    for field, type_ in _active_fields(scope, source, struct):
        with scope.world.recovering():
            attribute = _annotation(field, source, traits.MEMBER)
            name, span = _derivative_member(scope, attribute, derivative) if attribute else (field.name, field.span)
            if name not in offered:
                fix = (
                    near_miss(name, offered)
                    if attribute
                    else "name one with [DerivativeMember], or mark this field `no_diff`"
                )
                raise Fault(f"`{derivative}` has no field `{name}` for the derivative of `{field.name}`", span, fix=fix)
            counterpart, have = offered[name]
            if counterpart in mapping.values():
                raise Fault(f"`{name}` already holds the derivative of another field", span)
            if have != (want := differential(scope, type_)) and (is_concrete(want) or have != type_):
                notes = [Note(f"this is `{have}`", counterpart.span)]
                raise Fault(f"the derivative of `{field.name}` must be of type `{want}`", span, notes=notes)
            mapping[field] = counterpart
    return mapping


def _derivative_member(scope: Scope, attribute: ast.Attribute, derivative: Type) -> tuple[str, Span]:
    written = attribute.arguments[0] if len(attribute.arguments) == 1 else None
    if not isinstance(written, ast.Member) or names.resolve_type(scope, written.base) != derivative:
        raise Fault(
            f"[DerivativeMember] takes a field of `{derivative}`", attribute.span, fix="write `Differential.name`"
        )
    return written.name, written.name_span


def check_type(source: Container) -> None:
    """Check a struct or an extension that declares a type differentiable."""
    scope, this = source.inner, headers.self_type(source)
    listed = [each.decl.name for each in conformance.inherited(source) if each.decl.is_prelude]
    if _INTERFACES["value"] not in listed or not isinstance(this, StructType):
        return
    if _INTERFACES["pointer"] in listed:
        raise Fault(f"`{this}` cannot be both `IDifferentiable` and `IDifferentiablePtrType`", source.span)
    derivative = differential(scope, this)
    if differentiability(scope, derivative) and (second := differential(scope, derivative)) != derivative:
        cause = f"`{this}.Differential` is `{derivative}`, and the `Differential` of that is `{second}`"
        raise Fault("the `Differential` of a `Differential` must be itself", source.span, cause)
    derivative_fields(scope, this)
    for field, type_ in headers.field_types(scope, this):
        attribute = _annotation(field, source, traits.MEMBER)
        if attribute and is_concrete(type_) and not differentiability(scope, type_):
            scope.world.record(
                Fault(f"`{field.name}` has no derivative: `{type_}` is not differentiable", attribute.span)
            )

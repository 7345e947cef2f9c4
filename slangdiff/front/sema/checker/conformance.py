"""Which interfaces a type conforms to, and on whose word.

A generic type conforms by the constraints in scope. A concrete one conforms by its own declaration or by an extension,
and the more specific of those wins.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from slangdiff.front.sema.checker import differentials, generics, headers, inference, numeric
from slangdiff.front.sema.model.scopes import Fact, Scope
from slangdiff.front.sema.model.symbols import Container, Extension, Interface, Struct
from slangdiff.front.sema.model.types import (
    Argument,
    AssociatedType,
    Bindings,
    EnumType,
    InterfaceType,
    Parameter,
    StructType,
    Type,
    TypeParameter,
    as_type,
    is_dynamic,
    substitute,
)
from slangdiff.front.sema.model.world import Fault, Lacking, query
from slangdiff.front.syntax import ast, limits


@dataclass(eq=False, repr=False)
class Conformance:
    """`source` is the struct or extension that declares it, under `bindings`. A constraint has no source."""

    interface: InterfaceType
    source: Container | None
    bindings: Bindings


def facts(scope: Scope, subject: Type) -> list[Fact]:
    """The constraints in scope that are about `subject`. Only those that could be are resolved."""
    name = subject.name if isinstance(subject, TypeParameter) else None
    found: list[Fact | None] = []
    for level in scope.premises:
        found += level.facts
        for constraint in level.constraints:
            written = constraint.subject.name if isinstance(constraint.subject, ast.Name) else None
            if written == name or (name is None and not any(p.name == written for p in level.generics)):
                found.append(headers.fact(level, constraint))
    stated = [fact for fact in found if fact and fact.subject == subject and not fact.is_optional]
    return stated + list(_promised(scope, subject))


def known_struct(scope: Scope, type_: Type) -> StructType | None:
    """The struct that a generic parameter is constrained to be."""
    stated = facts(scope, type_) if isinstance(type_, TypeParameter) else []
    return next((fact.bound for fact in stated if fact.is_equality and isinstance(fact.bound, StructType)), None)


def ancestor(scope: Scope, type_: Type, wanted: Type) -> Type:
    """The base of `type_` that has the same declaration as `wanted`, or `type_` itself if there is none."""
    base = type_ if isinstance(type_, StructType) else known_struct(scope, type_)
    while base and isinstance(wanted, StructType):
        if base.decl is wanted.decl:
            return base
        base = base_of(scope, base)
    return type_


def _promised(scope: Scope, subject: Type) -> Iterator[Fact]:
    """What interfaces say of `T.A.B` where they declare `B` and `A`."""
    link = subject
    while isinstance(link, AssociatedType):
        bindings = with_this(link.interface, link.base)
        for fact in headers.own_facts(link.decl):
            if substitute(fact.subject, bindings, as_type) == subject:
                yield Fact(subject, generics.apply(scope, fact.bound, bindings), fact.is_equality)
        link = link.base


def bounds(scope: Scope, type_: Type) -> list[InterfaceType]:
    """The interfaces that `type_` is promised to conform to, inherited ones included."""
    if isinstance(type_, InterfaceType):
        return lineage(scope, type_)
    direct = [fact.bound for fact in facts(scope, type_) if not fact.is_equality]
    if isinstance(type_, TypeParameter) and type_ in scope.world.stands_for:
        direct += bounds(scope, scope.world.stands_for[type_])
    return list(
        dict.fromkeys(each for bound in direct if isinstance(bound, InterfaceType) for each in lineage(scope, bound))
    )


def with_this(interface: InterfaceType, this: Type) -> dict[Parameter, Argument]:
    """The bindings under which the members of `interface` apply to the type `this`."""
    return {**interface.bindings, interface.decl.this_type: this}


def lineage(scope: Scope, interface: InterfaceType) -> list[InterfaceType]:
    """`interface` and all that it inherits."""
    bindings = interface.bindings
    return [interface, *(generics.apply_to(scope, base, bindings) for base in inherited(interface.decl))]


@query
def inherited(container: Container) -> list[InterfaceType]:
    """The interfaces listed after the colon of a declaration, and all that they inherit."""
    listed = [base for base in headers.bases(container) if isinstance(base, InterfaceType)]
    if isinstance(container, Struct) and container.scope.module.dialect.infers:
        listed += differentials.implied_interfaces(container)
    return list(dict.fromkeys(each for base in listed for each in lineage(container.scope, base)))


def conforms(scope: Scope, type_: Type, interface: InterfaceType) -> bool:
    return exactly(scope, type_, interface) is not None


def conforms_to_prelude(scope: Scope, type_: Type, name: str) -> bool:
    return bool(find(scope, type_, scope.world.library.interface(name)))


def exactly(scope: Scope, type_: Type, interface: InterfaceType) -> Conformance | None:
    return next((found for found in find(scope, type_, interface.decl) if found.interface == interface), None)


def find(scope: Scope, type_: Type, decl: Interface) -> list[Conformance]:
    """The ways in which `type_` conforms to `decl` with any arguments, the one that applies first."""
    world, key = scope.world, ("conformance", scope.premises, type_, decl, len(scope.world.extensions))
    if key in world.memo:
        remembered: list[Conformance] = world.memo[key]
        return remembered
    if key in world.running or len(world.running) > limits.NESTING:
        world.cuts += 1
        return []
    cuts = world.cuts
    with world.working_on(key):
        found = list(_search(scope, type_, decl))
    if world.cuts == cuts:
        world.memo[key] = found
    return found


def _search(scope: Scope, type_: Type, decl: Interface) -> Iterator[Conformance]:
    if decl.is_prelude and (decl.name in numeric.MARKERS or decl.name == "__EnumType"):
        if _meets_marker(scope, type_, decl.name):
            yield Conformance(InterfaceType(decl), None, {})
        return
    promised = [bound for bound in bounds(scope, type_) if bound.decl is decl]
    yield from (Conformance(bound, None, {}) for bound in promised)
    if promised and not decl.own_generics:
        return
    if isinstance(type_, StructType | EnumType):
        yield from _declared_by(scope, type_.decl, type_.bindings, decl)
    scope.world.library.declare_conformances(decl)
    extensions = [extension for extension in scope.world.extensions if _adds(extension, decl)]
    for extension, bindings in applicable(scope, type_, extensions):
        yield from _declared_by(scope, extension, bindings, decl)


def _meets_marker(scope: Scope, type_: Type, name: str) -> bool:
    if name not in numeric.MARKERS:
        return isinstance(type_, EnumType) or any(bound.decl.name == name for bound in bounds(scope, type_))
    allowed, may_have_shape = numeric.MARKERS[name]
    return numeric.is_of(scope, type_, allowed) and (may_have_shape or numeric.is_scalar(scope, type_))


def _declared_by(scope: Scope, source: Container, bindings: Bindings, decl: Interface) -> Iterator[Conformance]:
    for interface in _added(source):
        if interface.decl is decl:
            yield Conformance(generics.apply_to(scope, interface, bindings), source, bindings)


def _adds(extension: Extension, decl: Interface) -> bool:
    if extension.is_prelude and not decl.is_prelude:
        return False
    return any(interface.decl is decl for interface in _added(extension))


def _added(source: Container) -> list[InterfaceType]:
    """The conformances that `source` answers for. An extension that we wrote answers only for those it lists."""
    interfaces = _inherited_so_far(source)
    if interfaces and isinstance(source, Extension) and (source.is_prelude or source.has("__conjunction")):
        return [base for base in headers.bases(source) if isinstance(base, InterfaceType)]
    return interfaces


def _inherited_so_far(source: Container) -> list[InterfaceType]:
    """As `inherited`, but nothing while the list is itself being resolved."""
    world = source.scope.world
    if ("inherited", source) in world.running or ("bases", source) in world.running:
        world.cuts += 1
        return []
    try:
        return inherited(source)
    except (Fault, Lacking):
        return []


def applicable(scope: Scope, type_: Type, extensions: list[Extension]) -> list[tuple[Extension, Bindings]]:
    """Those of `extensions` that apply to `type_`, the most specific first."""
    found = [(extension, match(scope, type_, extension)) for extension in extensions]
    matched = [(extension, bindings) for extension, bindings in found if bindings is not None]
    if len(matched) < 2:
        return matched

    def generality(extension: Extension) -> int:
        return sum(is_narrower(other, extension) for other, _ in matched if other is not extension)

    return sorted(matched, key=lambda pair: generality(pair[0]))


def is_narrower(a: Extension, b: Extension) -> bool:
    """Whether `b` applies to every type that `a` does."""
    return match(a.scope, headers.self_type(a), b) is not None


def match(scope: Scope, type_: Type, extension: Extension) -> Bindings | None:
    """The generic arguments with which `extension` applies to `type_`."""
    world = scope.world
    if ("self_type", extension) in world.running:
        world.cuts += 1
        return None
    try:
        target = headers.self_type(extension)
    except (Fault, Lacking):
        return None
    if is_dynamic(target):
        return None
    return inference.match(scope, extension, [target], [type_])


def base_of(scope: Scope, struct: StructType) -> StructType | None:
    """The struct that `struct` inherits fields from."""
    decl: Struct = struct.decl
    if ("bases", decl) in scope.world.running:
        return None
    base = next((base for base in headers.bases(decl) if isinstance(base, StructType)), None)
    return base and generics.apply_to(scope, base, struct.bindings)

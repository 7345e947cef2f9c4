"""Finding the symbols that a name could mean: in a namespace, or among the members of a type."""

from __future__ import annotations

from slangdiff.diagnostics import Note, Span
from slangdiff.front.sema.checker import conformance, headers
from slangdiff.front.sema.model.meanings import Found, Known
from slangdiff.front.sema.model.scopes import NamespacePath, Scope
from slangdiff.front.sema.model.symbols import (
    Case,
    Container,
    Extension,
    Field,
    Function,
    Interface,
    Namespace,
    Nominal,
    Property,
    Symbol,
)
from slangdiff.front.sema.model.types import EnumType, NominalType, StructType, Type, TypeParameter
from slangdiff.front.sema.model.world import Fault

# Among members that fit equally well, the lower rank wins.
OWN, REQUIRED, BLANKET, DEFAULT, INHERITED = range(5)
RANKS_PER_SCOPE = 1000

_VISIBILITIES = ("private", "internal", "public")
_FIRST_VERSION_TO_INHERIT_VISIBILITY = 2026


def in_namespace(scope: Scope, path: NamespacePath, name: str) -> list[Found]:
    """Names in the module itself come before those it imports."""
    modules = [scope.module, *scope.module.imports]
    found = [
        Found(symbol, {}, module is not scope.module)
        for module in modules
        if path in module.tables
        for symbol in module.tables[path].get(name, [])
    ]
    return list({each.symbol: each for each in reversed(found)}.values())[::-1]


def members(scope: Scope, type_: Type, name: str) -> list[Found]:
    """The members of `type_` with this name, by rank."""
    found: list[Found] = []
    type_ = conformance.known_struct(scope, type_) or type_
    if isinstance(type_, StructType | EnumType):
        found += [Found(symbol, type_.bindings) for symbol in type_.decl.members.get(name, [])]
        if found and not found[0].can_overload:
            return found
    scope.world.library.declare_providers(name)
    providers = scope.world.providers.get(name, [])
    for extension, bindings in conformance.applicable(scope, type_, [p for p in providers if isinstance(p, Extension)]):
        rank = BLANKET if isinstance(headers.self_type(extension), TypeParameter) else OWN
        found += [Found(symbol, bindings, rank) for symbol in extension.members[name]]
    found += _required(scope, type_, name, [p for p in providers if isinstance(p, Interface)], bool(found))
    if isinstance(type_, StructType) and name != "__init" and (base := conformance.base_of(scope, type_)):
        found += [Found(each.symbol, each.bindings, each.rank + INHERITED) for each in members(scope, base, name)]
    return sorted(found, key=lambda each: each.rank)


def _required(scope: Scope, type_: Type, name: str, interfaces: list[Interface], has_own: bool) -> list[Found]:
    found = []
    for interface in interfaces:
        for way in conformance.find(scope, type_, interface):
            bindings = conformance.with_this(way.interface, type_)
            for symbol in interface.members[name]:
                if way.source is None:
                    found.append(Found(symbol, bindings, REQUIRED))
                elif name != "__init" and (not has_own or has_default(symbol)):
                    found.append(Found(symbol, bindings, DEFAULT))
    # A requirement that an interface restates hides the one that it inherits.
    return sorted(found, key=lambda each: -_depth(each.symbol))


def _depth(requirement: Symbol) -> int:
    assert isinstance(requirement.owner, Interface)
    return len(conformance.inherited(requirement.owner))


def has_default(requirement: Symbol) -> bool:
    if isinstance(requirement, Property):
        return any(has_default(accessor) for group in requirement.members.values() for accessor in group)
    return isinstance(requirement, Function) and requirement.syntax.body is not None


def member_names(scope: Scope, type_: Type) -> list[str]:
    """For suggestions."""
    own = list(type_.decl.members) if isinstance(type_, NominalType) else []
    return own + [name for name in list(scope.world.providers) if members(scope, type_, name)]


def visibility(symbol: Symbol) -> str:
    module, owner = symbol.scope.module, symbol.owner
    if stated := symbol.syntax.modifiers.get(*_VISIBILITIES):
        return stated.name
    if module.is_legacy or isinstance(symbol, Namespace):
        return "public"
    inherits = isinstance(symbol, Case) or isinstance(owner, Interface | Property)
    inherits |= isinstance(owner, Nominal) and module.language_version >= _FIRST_VERSION_TO_INHERIT_VISIBILITY
    return visibility(owner) if owner and inherits else "internal"


def is_exposed(field: Field) -> bool:
    """Whether it is as visible as its struct. The base of a struct always is."""
    assert field.owner
    ours, theirs = (_VISIBILITIES.index(visibility(each)) for each in (field, field.owner))
    return ours >= theirs or isinstance(field.syntax.type, Known)


def is_accessible(scope: Scope, symbol: Symbol) -> bool:
    word, holder = visibility(symbol), symbol.holder
    if word == "public" or scope.sees_all:
        return True
    if word == "internal" or not isinstance(holder, Nominal | Extension):
        return symbol.scope.module is scope.module
    return any(level.container and _identity(level.container) == _identity(holder) for level in scope.outwards())


def _identity(container: Container) -> object:
    type_ = headers.self_type(container)
    return type_.decl if isinstance(type_, NominalType) else type_


def accessible(scope: Scope, found: list[Found], span: Span) -> list[Found]:
    """Those of `found` that may be used here. It is a fault if there were some and none may."""
    usable = [each for each in found if is_accessible(scope, each.symbol)]
    if found and not usable:
        raise hidden(found[0].symbol, span)
    return usable


def hidden(symbol: Symbol, span: Span) -> Fault:
    is_private = visibility(symbol) == "private" and symbol.holder is not None
    where = (
        f"private to `{symbol.holder.name}`"
        if is_private and symbol.holder
        else f"internal to module `{symbol.scope.module.name}`"
    )
    return Fault(
        f"`{symbol.name}` is {where}", span, fix="mark it `public`", notes=[Note("it is declared here", symbol.span)]
    )

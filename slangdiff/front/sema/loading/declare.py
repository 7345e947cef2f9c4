"""Making symbols from declarations. No name is resolved here, so order does not matter."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.diagnostics import Note, error
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import (
    Alias,
    Associated,
    Case,
    Container,
    Enum,
    Extension,
    Field,
    Function,
    Global,
    Interface,
    Namespace,
    Property,
    StorageClass,
    Struct,
    Symbol,
)
from slangdiff.front.sema.model.types import InterfaceType, Parameter, TypeParameter, ValueParameter
from slangdiff.front.syntax import ast

_AGGREGATES: dict[str, type[Container]] = {
    "struct": Struct,
    "interface": Interface,
    "enum": Enum,
    "extension": Extension,
    "namespace": Namespace,
}


def declare(syntax: ast.Declaration, scope: Scope, owner: Symbol | None) -> Symbol | None:
    """Declare something, and all inside it, in `scope`."""
    if isinstance(syntax, ast.Using):
        usings = scope.usings if scope.namespace is None else scope.module.usings[scope.namespace]
        usings.append((syntax.namespace, scope))
        return None
    if isinstance(syntax, ast.Import):
        if owner is not None and not isinstance(owner, Namespace):
            scope.world.report(error(f"`{syntax.kind}` belongs at the top level of a file", syntax.span))
        return None
    symbol = make(syntax, scope, owner)
    if scope is scope.module.scope and scope.module.dialect.is_ordered:
        symbol.position = len(scope.world.symbols)
        symbol.scope.horizon = symbol.position + (not isinstance(symbol, Global))
    if not symbol.is_prelude:
        scope.world.symbols.append(symbol)
    if symbol.name.startswith("operator"):
        scope.world.operators.add(symbol.name)
    if symbol.name and not isinstance(symbol, Extension):
        _enter(symbol, _table(scope, owner))
    if isinstance(symbol, Container):
        declare_members(symbol)
    if isinstance(symbol, Enum) and symbol.has("UnscopedEnum"):
        for cases in symbol.members.values():
            _enter(cases[0], _table(scope, owner))
    return symbol


def make(syntax: ast.Declaration, scope: Scope, owner: Symbol | None) -> Symbol:
    """A symbol that no name leads to yet."""
    implicit = _unsized_parameters(syntax)
    parameters: list[Parameter] = [
        (TypeParameter if parameter.type is None else ValueParameter)(parameter.name) for parameter in syntax.generics
    ]
    parameters += [ValueParameter(unsized_count(parameter)) for parameter in implicit]
    scope = scope.child()
    scope.frame = None
    scope.generics += tuple(parameters)
    scope.locals = {parameter.name: parameter for parameter in parameters}
    scope.constraints = syntax.constraints
    if syntax.constraints:
        scope.premises += (scope,)
    symbol = _kind(syntax, owner)(syntax.name, syntax, scope, owner)
    symbol.own_generics = tuple(parameters)
    for parameter, written in zip(parameters, syntax.generics, strict=False):
        scope.world.written[parameter] = written, scope
    if isinstance(symbol, Global):
        symbol.storage = _storage(syntax)
    return symbol


def unsized_count(parameter: ast.Variable) -> str:
    """The name of the generic parameter that stands for the length of `float x[]`."""
    return f"{parameter.name}.getCount()"


def is_unsized(type_: ast.Expr | None) -> bool:
    return isinstance(type_, ast.Index) and not type_.arguments


def _unsized_parameters(syntax: ast.Declaration) -> list[ast.Variable]:
    return [p for p in syntax.parameters if is_unsized(p.type)] if isinstance(syntax, ast.Function) else []


def _kind(syntax: ast.Declaration, owner: Symbol | None) -> type[Symbol]:
    match syntax:
        case ast.Aggregate():
            return _AGGREGATES[syntax.kind]
        case ast.Alias():
            return Associated if syntax.type is None else Alias
        case ast.Function():
            return Function
        case ast.Property():
            return Property
    if isinstance(owner, Enum):
        return Case
    is_member = isinstance(owner, Struct | Interface | Extension)
    return Field if is_member and not syntax.modifiers.has("static") else Global


def _storage(syntax: ast.Declaration) -> StorageClass:
    assert isinstance(syntax, ast.Variable)
    has = syntax.modifiers.has
    if has("groupshared"):
        return "groupshared"
    if has("const", "let", "constexpr") and (has("static") or (syntax.value is not None and not has("uniform"))):
        return "const"
    return "static" if has("static") else "uniform"


def _table(scope: Scope, owner: Symbol | None) -> dict[str, list[Symbol]]:
    if isinstance(owner, Container):
        return owner.members
    return scope.names if scope.namespace is None else scope.module.tables[()]


def _enter(symbol: Symbol, table: dict[str, list[Symbol]]) -> None:
    others = table.setdefault(symbol.name, [])
    can_share = isinstance(symbol, Function | Namespace) or symbol.name == "__subscript"
    if not others or (can_share and type(others[0]) is type(symbol)):
        others.append(symbol)
    elif others[0].has("extern"):
        others[0] = symbol
    elif not symbol.has("extern"):
        notes = [Note("the first is here", others[0].span)]
        symbol.scope.world.report(error(f"`{symbol.name}` is declared twice", symbol.span, notes=notes))


def declare_members(container: Container) -> None:
    world, syntax = container.scope.world, container.syntax
    inner = container.inner = container.scope.child()
    if isinstance(syntax, ast.Property):
        _declare_accessors(container, syntax)
        return
    assert isinstance(syntax, ast.Aggregate)
    if isinstance(container, Namespace):
        inner.namespace = tuple(container.qualified_name.split("."))
        container.members = inner.module.tables[inner.namespace]
    else:
        inner.container = container
    if isinstance(container, Interface):
        container.this_type = TypeParameter("This")
        inner.generics += (container.this_type,)
        world.stands_for[container.this_type] = InterfaceType(container, container.generics)
    for member in syntax.members:
        if isinstance(container, Extension) and _describes_field(member):
            container.field_notes.append(member)
        elif symbol := declare(member, inner, container):
            container.declared.append(symbol)
    if isinstance(container, Extension | Interface):
        for name in container.members:
            world.providers[name].append(container)
    if isinstance(container, Extension) and syntax.bases:
        world.extensions.append(container)


def _describes_field(member: ast.Declaration) -> bool:
    """`extern float x;` in an extension adds attributes to a field that exists."""
    return isinstance(member, ast.Variable) and member.modifiers.has("extern") and not member.modifiers.has("static")


def _declare_accessors(container: Container, syntax: ast.Property) -> None:
    """Each accessor becomes an ordinary method: `get(indices)` or `set(indices, newValue)`."""
    for accessor in syntax.accessors:
        modifiers = ast.Modifiers(accessor.modifiers.items + syntax.modifiers.items)
        method = replace(accessor, modifiers=modifiers, parameters=syntax.parameters, result=syntax.type)
        if accessor.name == "set":
            name = accessor.parameters[0].name if accessor.parameters else "newValue"
            marks = ast.Modifiers([item for item in syntax.modifiers.items if item.name == "no_diff"])
            method.parameters = [*syntax.parameters, ast.Variable(accessor.span, name, marks, syntax.type)]
            method.result = None
        declare(method, container.inner, container)

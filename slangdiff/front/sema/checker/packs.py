"""Variadic generics. For each length of its packs, a declaration is written out as an ordinary generic one.

With two arguments, `f<each T>(expand each T x) { g(expand each x + 1); }` becomes
`f<T__0, T__1>(T__0 x__0, T__1 x__1) { g(x__0 + 1, x__1 + 1); }`. An `expand` of a tuple is written out likewise, once
the type of the tuple is known. Any other use of a pack stays unsupported.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import access, builtin_calls, derivatives, expressions, names, type_constructors
from slangdiff.front.sema.loading import declare
from slangdiff.front.sema.loading.library import is_named
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, Known, Meaning, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Container, Extension, Symbol
from slangdiff.front.sema.model.types import NominalType, StructType, as_type
from slangdiff.front.sema.model.world import Fault, Lacking, World
from slangdiff.front.syntax import ast, limits

_FEATURE = "this use of a variadic generic"
_ENDS = {"__first": 0, "__last": -1}
_TRIMS = {"__trimFirst": slice(1, None), "__trimLast": slice(None, -1)}


def fitted(found: Found, overloads: Overloads, arguments: list[tree.Expr]) -> Found:
    """The candidate for a call. It is `found` itself unless that can be written out."""
    function, total = found.function, _total_length(found.function.syntax, overloads, arguments)
    if total is None or not function.syntax.body or derivatives.is_linked(function):
        return found
    written = _written_out(function, total)
    return Found(written, found.bindings, found.rank + 1) if written else found  # one with no pack is preferred


def instance(generic: Found, count: int, span: Span) -> Found:
    """The form of a variadic struct, interface or alias that takes so many generic arguments."""
    written = _written_out(generic.symbol, max(count - _fixed(generic.symbol.syntax), 0))
    if written is None:
        raise Lacking(_FEATURE, span)
    extend(generic.symbol.scope.world, generic.symbol.name, count)
    return Found(written, generic.bindings)


def extend(world: World, name: str, count: int) -> None:
    """Write out the variadic extensions of a variadic type, for so many generic arguments."""
    if (key := ("extended", name, count)) in world.memo:
        return
    world.memo[key] = None
    for extension in [each for each in world.symbols if isinstance(each, Extension) and each.name == name]:
        assert isinstance(extension.syntax, ast.Aggregate)
        if (plain := _plain_arguments(extension.syntax, extension.syntax.target)) is not None:
            _written_out(extension, count - plain)


def _spreads(syntax: ast.Declaration, node: ast.Expr | None) -> bool:
    """Whether `node` stands for as many things as a pack of the declaration has."""
    return (
        _Writer({each.name: _numbered(each, 2) for each in syntax.generics if each.is_pack}).elements(node) is not None
    )


def _plain_arguments(syntax: ast.Declaration, type_: ast.Expr | None) -> int | None:
    """How many generic arguments a type has beside the packs of the declaration, if it has each of those."""
    spread = [_spreads(syntax, each) for each in type_.arguments] if isinstance(type_, ast.Generic) else []
    return spread.count(False) if 0 < sum(spread) == len(syntax.generics) - _fixed(syntax) else None


def _fixed(syntax: ast.Declaration) -> int:
    return sum(not parameter.is_pack for parameter in syntax.generics)


def _total_length(syntax: ast.Function, overloads: Overloads, arguments: list[tree.Expr]) -> int | None:
    """That of all its packs together: by the generic arguments, the number of arguments, or the type of one."""
    if (stated := len(overloads.generic_arguments or []) - _fixed(syntax)) > 0:
        return stated
    if "bwd" in overloads.modes:
        return None
    if spread := sum(_spreads(syntax, each.type) for each in syntax.parameters):
        return (
            len(arguments) - len(syntax.parameters) + spread
            if spread == len(syntax.generics) - _fixed(syntax)
            else None
        )
    for parameter, argument in zip(syntax.parameters, arguments, strict=False):
        if isinstance(argument.type, NominalType) and (plain := _plain_arguments(syntax, parameter.type)) is not None:
            return max(len(argument.type.decl.own_generics) - plain, 0)
    return 0


def _written_out(symbol: Symbol, total: int) -> Symbol | None:
    """Its packs must come last among its generic parameters, and share the total equally."""
    syntax, world = symbol.syntax, symbol.scope.world
    packs = syntax.generics[_fixed(syntax) :]
    if not (packs and all(each.is_pack for each in packs) and 0 <= total <= limits.PACK_LENGTH) or total % len(packs):
        return None
    if (key := ("unpacked", symbol, total)) not in world.memo:
        assert symbol.scope.parent
        elements = {each.name: _numbered(each, total // len(packs)) for each in packs}
        written: ast.Declaration = _Writer(elements).copy(replace(syntax, generics=syntax.generics[: -len(packs)]))
        written.generics += [replace(each, name=x.name, is_pack=False) for each in packs for x in elements[each.name]]
        written.modifiers.items.append(ast.Attribute(syntax.span, "__unpacked"))
        made = world.memo[key] = declare.make(written, symbol.scope.parent, symbol.owner)
        if not made.is_prelude:
            world.symbols.append(made)
        if isinstance(made, Container):
            declare.declare_members(made)
    found: Symbol = world.memo[key]
    return found


def _numbered(pack: ast.GenericParameter | ast.Variable, count: int) -> list[ast.Name]:
    return [ast.Name(pack.span, f"{pack.name}__{k}") for k in range(count)]


def is_query(node: ast.Node) -> bool:
    """Whether it is `__first(pack)` or one of its kin."""
    return isinstance(node, ast.Call) and isinstance(node.base, ast.Name) and node.base.name in _ENDS | _TRIMS


def queried(scope: Scope, node: ast.Call) -> Meaning:
    """A query of a tuple, outside any list. One that gives a pack gives a tuple here."""
    assert isinstance(node.base, ast.Name)
    if len(node.arguments) != 1:
        raise Fault(f"`{node.base.name}` takes one pack", node.span)
    found = _Writer({}, scope).spread(node)
    if node.base.name in _ENDS:
        return names.resolve(scope, found[0])
    if isinstance(names.resolve(scope, node.arguments[0]), tree.Expr):
        return builtin_calls.make_tuple(scope, [expressions.check(scope, each) for each in found], node.span)
    return type_constructors.variadic_type(scope, "Tuple", [names.resolve_type(scope, x) for x in found], node.span)


def spread(scope: Scope, nodes: list[ast.Expr]) -> list[ast.Expr]:
    """A list of arguments, with the elements of tuples in place of each `expand` or query."""
    writer = _Writer({}, scope)
    return [
        x for node in nodes for x in (writer.spread(node) if isinstance(node, ast.Expand) or is_query(node) else [node])
    ]


@dataclass(frozen=True)
class _Writer:
    """Copies syntax. Inside an `expand`, `index` says which element of each pack is meant."""

    packs: Mapping[str, list[ast.Name]]
    scope: Scope | None = None  # if it is given, a tuple is a pack too
    index: int | None = None

    def elements(self, node: Any) -> list[Any] | None:
        """None unless `node` is a pack."""
        match node:
            case ast.Name() if node.name in self.packs:
                return [replace(each, span=node.span) for each in self.packs[node.name]]
            case ast.Call(base=ast.Name(name=name), arguments=[inner]) if name in _TRIMS:
                found = self.of_tuple_or_pack(inner)
                return None if found is None else found[_TRIMS[name]]
            case ast.Expand():
                lengths = {
                    len(x) for each in _eaches(node.operand) if (x := self.of_tuple_or_pack(each.operand)) is not None
                }
                if len(lengths) > 1:
                    raise Fault("the packs in this `expand` differ in length", node.span)
                return [replace(self, index=k).copy(node.operand) for k in range(min(lengths))] if lengths else None
        return None

    def of_tuple_or_pack(self, node: ast.Expr) -> list[Any] | None:
        if (
            isinstance(node, ast.Generic)
            and isinstance(node.base, ast.Name)
            and node.base.name == "Tuple"
            and not self.scope
        ):
            return [each for argument in node.arguments for each in replace(self, index=None).spread(argument)]
        if (found := self.elements(node)) is not None or self.scope is None:
            return found
        meaning = names.resolve(self.scope, node)
        type_ = meaning.type if isinstance(meaning, tree.Expr) else meaning
        if not (isinstance(type_, StructType) and is_named(type_.decl, "Tuple")):
            raise Fault(f"`{node.span.text}` is neither a pack nor a tuple", node.span)
        if not isinstance(meaning, tree.Expr):
            return [Known(node.span, as_type(each)) for each in type_.arguments]
        if access.has_effects(meaning):
            raise Lacking("expanding a tuple that is not in a variable", node.span)
        return [ast.Member(node.span, node, f"_{k}", node.span) for k in range(len(type_.arguments))]

    def spread(self, node: Any) -> list[Any]:
        """What takes the place of one item of a list."""
        match node:
            case ast.Evaluate(value=ast.Expand()):
                return [replace(node, value=value) for value in self.spread(node.value)]
            case ast.Constraint():
                return [replace(node, subject=x, bound=self.copy(node.bound)) for x in self.spread(node.subject)]
        found = self.elements(node)
        return [self.copy(node)] if found is None else found

    def function(self, syntax: ast.Function) -> ast.Function:
        """A parameter whose type is a pack is one itself."""
        packs, parameters = dict(self.packs), []
        for parameter in syntax.parameters:
            types = self.elements(parameter.type)
            if types is None:
                parameters.append(self.copy(parameter))
                continue
            packs[parameter.name] = _numbered(parameter, len(types))
            parameters += [
                replace(parameter, name=x.name, type=t) for x, t in zip(packs[parameter.name], types, strict=True)
            ]
        result: ast.Function = replace(self, packs=packs).parts(replace(syntax, parameters=[]))
        result.parameters = parameters
        return result

    def copy(self, node: Any) -> Any:
        match node:
            case ast.Each() if self.index is not None:
                found = self.of_tuple_or_pack(node.operand)
                tuple_ = ast.Member(node.span, self.copy(node.operand), f"_{self.index}", node.span)
                return tuple_ if found is None else found[self.index]
            case ast.Expand() if self.index is not None:
                return replace(self, index=None).copy(node)
            case ast.Call(base=ast.Name(name="countof"), arguments=[pack]) if (
                found := self.elements(pack)
            ) is not None:
                return ast.Number(node.span, len(found), "int")
            case ast.Call(base=ast.Name(name=name), arguments=[pack]) if (
                name in _ENDS and (found := self.of_tuple_or_pack(pack)) is not None
            ):
                return found[_ENDS[name]] if found else ast.Unsupported(node.span, f"`{name}` of an empty pack")
            case ast.Name() if node.name in self.packs:
                return ast.Unsupported(node.span, _FEATURE)
            case ast.Variable() if node.name in self.packs:  # it would hide the pack
                return replace(node, type=None, value=ast.Unsupported(node.span, _FEATURE))
            case ast.Function():
                return self.function(node)
            case ast.Node() | ast.Modifiers():
                return self.parts(node)
            case list():
                return [each for item in node for each in self.spread(item)]
            case tuple():
                return tuple(map(self.copy, node))
        return node

    def parts(self, node: Any) -> Any:
        result = copy.copy(node)
        vars(result).update({name: self.copy(value) for name, value in vars(node).items()})
        return result


def _eaches(node: Any) -> Iterator[ast.Each]:
    """Those that belong to the `expand` around `node`."""
    if isinstance(node, ast.Each):
        yield node
    elif isinstance(node, ast.Node | list | tuple) and not isinstance(node, ast.Expand):
        for part in vars(node).values() if isinstance(node, ast.Node) else node:
            yield from _eaches(part)

"""Variadic functions. For each length of its pack, one is written out as an ordinary generic function.

With two arguments, `f<each T>(expand each T x) { g(expand each x + 1); }` becomes
`f<T__0, T__1>(T__0 x__0, T__1 x__1) { g(x__0 + 1, x__1 + 1); }`. Any other use of a pack stays unsupported.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

from slangdiff.front.sema.checker import derivatives
from slangdiff.front.sema.loading import declare
from slangdiff.front.sema.model.meanings import Found
from slangdiff.front.syntax import ast, limits

_FEATURE = "this use of a variadic generic"


def fitted(found: Found, argument_count: int) -> Found:
    """The candidate for a call with so many arguments. It is `found` itself unless that can be written out."""
    function = found.function
    syntax, world = function.syntax, function.scope.world
    count = argument_count - len(syntax.parameters) + 1
    if not (_ends_with_packs(syntax) and 0 <= count <= limits.PACK_LENGTH) or derivatives.is_linked(function):
        return found
    if (key := ("unpacked", function, count)) not in world.memo:
        assert function.scope.parent
        written = _Writer({syntax.generics[-1].name, syntax.parameters[-1].name}, count).function(syntax)
        world.memo[key] = declare.make(written, function.scope.parent, function.owner)
        world.symbols += [] if function.is_prelude else [world.memo[key]]
    return Found(world.memo[key], found.bindings, found.rank + 1)  # a function with no pack is preferred


def _ends_with_packs(syntax: ast.Function) -> bool:
    """Whether its only pack of types is its last generic parameter, and its last parameter is a pack of values."""
    packs = [each for each in syntax.generics if each.is_pack]
    if not (packs and packs == syntax.generics[-1:] and packs[0].type is None and syntax.body and syntax.parameters):
        return False
    type_ = syntax.parameters[-1].type
    return isinstance(type_, ast.Expand) or (isinstance(type_, ast.Name) and type_.name == packs[0].name)


@dataclass(frozen=True)
class _Writer:
    """Copies syntax. Inside an `expand`, `index` says which element of each pack is meant."""

    packs: set[str]
    count: int
    index: int | None = None

    def function(self, syntax: ast.Function) -> ast.Function:
        *fixed, last = syntax.parameters
        pack = syntax.generics[-1]
        assert last.type
        result: ast.Function = self.copy(replace(syntax, parameters=fixed, generics=syntax.generics[:-1]))
        for index, type_ in enumerate(self.spread(last.type)):
            result.generics.append(replace(pack, name=f"{pack.name}__{index}", is_pack=False))
            result.parameters.append(replace(last, name=f"{last.name}__{index}", type=type_))
        result.modifiers.items.append(ast.Attribute(syntax.span, "__unpacked"))
        return result

    def spread(self, node: Any) -> list[Any]:
        """What takes the place of one item of a list."""
        match node:
            case ast.Expand():
                return [replace(self, index=index).copy(node.operand) for index in range(self.count)]
            case ast.Name() if node.name in self.packs:
                return [replace(node, name=f"{node.name}__{index}") for index in range(self.count)]
            case ast.Evaluate(value=ast.Expand()):
                return [replace(node, value=value) for value in self.spread(node.value)]
            case ast.Constraint(subject=ast.Name()):
                return [replace(node, subject=x, bound=self.copy(node.bound)) for x in self.spread(node.subject)]
        return [self.copy(node)]

    def copy(self, node: Any) -> Any:
        match node:
            case ast.Each(operand=ast.Name(name=name)) if name in self.packs and self.index is not None:
                return ast.Name(node.span, f"{name}__{self.index}")
            case ast.Call(base=ast.Name(name="countof"), arguments=[ast.Name(name=name)]) if name in self.packs:
                return ast.Number(node.span, self.count, "int")
            case ast.Name() if node.name in self.packs:
                return ast.Unsupported(node.span, _FEATURE)
            case ast.Variable() if node.name in self.packs:  # it would hide the pack
                return replace(node, type=None, value=ast.Unsupported(node.span, _FEATURE))
            case ast.Node() | ast.Modifiers():
                result = copy.copy(node)
                vars(result).update({name: self.copy(value) for name, value in vars(node).items()})
                return result
            case list():
                return [each for item in node for each in self.spread(item)]
            case tuple():
                return tuple(map(self.copy, node))
        return node

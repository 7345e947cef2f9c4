"""Turning constants into uniforms whose defaults are their values, so that they can be set and differentiated."""

from __future__ import annotations

from collections.abc import Collection

from slangdiff.diagnostics import near_miss
from slangdiff.errors import ArgumentError
from slangdiff.front.sema.analysis import reach
from slangdiff.front.sema.checker import headers
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Function, Global, Variable
from slangdiff.front.sema.model.world import Fault, World, preset


def mark(world: World, names: Collection[str], macros: Collection[str]) -> None:
    """Before anything is checked, so that nothing is folded. A macro that is varied has been declared already."""
    variables = {x.qualified_name: x for x in world.symbols if isinstance(x, Global) and not x.generics}
    constants = {name: x for name, x in variables.items() if x.syntax.value and x.storage != "groupshared"}
    for name in names:
        if name not in constants:
            what = "is a variable with no value" if name in variables else "is no global constant or numeric macro"
            known = [*constants, *macros]
            hint = near_miss(name, known) or f"there are {', '.join(f'`{x}`' for x in known[:12]) or 'none'}"
            raise ArgumentError(f"`{name}` cannot be varied, since it {what}: {hint}")
        constants[name].storage = "uniform"
        world.varied.add(constants[name])


def settle_defaults(world: World, functions: list[Function]) -> None:
    """Where the default of a uniform is worked out from a varied constant, it takes that constant's default."""
    if not world.varied:
        return
    reached, defaults = reach.Reach(functions), dict[Global, tree.Expr]()

    def default(node: tree.Expr) -> tree.Expr:
        return defaults.get(node.ref.variable, node) if isinstance(node, tree.GlobalUse) else node

    for variable in reached.in_order(x for x in world.symbols if isinstance(x, Global) and not x.generics):
        is_derived = not defaults.keys().isdisjoint(reached.of_initial_value(variable))
        if (is_derived or variable in world.varied) and (value := reach.initial_value(variable)):
            defaults[variable] = reach.rewrite(reach.copied(variable, value), default)
            if variable.storage == "uniform":
                initial: tuple[tree.Expr, Variable | None] | None = defaults[variable], None
                preset(headers.initializer, variable, initial)
    for variable in world.varied:
        sources = reached.in_order(reached.of_initial_value(variable))
        if source := next((x for x in sources if x.storage == "uniform"), None):
            raise Fault(f"`{variable.name}` cannot be varied, since it depends on `{source.name}`", variable.span)

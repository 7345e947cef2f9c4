"""Which globals a piece of code reaches, and rewriting a typed tree where it names them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from slangdiff.front.sema.analysis.places import root_of, written
from slangdiff.front.sema.checker import generics, headers, statements
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Function, Global
from slangdiff.front.sema.model.world import Fault, Lacking, preset

Globals = dict[Global, bool]  # in the order met, each with whether it may be written


def initial_value(variable: Global) -> tree.Expr | None:
    try:
        initial = headers.initializer(variable)
    except Lacking as lack:
        with suppress(Lacking):
            return tree.Unsupported(lack.span, headers.variable_type(variable), lack.feature)
        return None
    return initial[0] if initial else None


def copied(variable: Global, value: tree.Expr) -> tree.Expr:
    return generics.specialise(variable.scope, value, {}, {})


class Reach:
    """Follows calls. The functions are given callees first."""

    def __init__(self, functions: list[Function]) -> None:
        self.of_function: dict[Function, Globals] = {}
        for function in functions:
            self.of_function[function] = self._of_nodes(statements.nodes(function))

    def of_initial_value(self, variable: Global) -> Globals:
        value = initial_value(variable)
        return self._of_nodes(tree.walk(value)) if value else {}

    def _of_nodes(self, nodes: Iterable[tree.Node]) -> Globals:
        found: Globals = {}
        for variable, is_written in (use for node in nodes for use in self._uses(node)):
            found[variable] = is_written or found.get(variable, False)
        return found

    def _uses(self, node: tree.Node) -> Iterator[tuple[Global, bool]]:
        if isinstance(node, tree.GlobalUse):
            yield node.ref.variable, False
        if isinstance(node, tree.Call):
            yield from self.of_function.get(node.callee.function, {}).items()
        places: list[tree.Node] = [place for place, _ in written(node)]
        if isinstance(node, tree.BuiltinCall | tree.Open) or (isinstance(node, tree.Call) and node.modes):
            places = tree.children(node)  # for all that we know
        for place in places:
            if isinstance(place, tree.Expr) and isinstance(root := root_of(place), Global):
                yield root, True

    def in_order(self, variables: Iterable[Global]) -> list[Global]:
        """These and all that their initial values reach, each after those that its own does."""
        done: dict[Global, bool] = {}

        def visit(variable: Global) -> None:
            if variable not in done:
                done[variable] = False
                for other in self.of_initial_value(variable):
                    visit(other)
                del done[variable]
                done[variable] = True
            elif not done[variable]:
                message = f"the initial value of `{variable.name}` depends on itself"
                raise Fault(message, variable.span, fix="give it a value that is known beforehand")

        for variable in variables:
            visit(variable)
        return list(done)


def rewrite(root: tree.Expr, change: Callable[[tree.Expr], tree.Expr]) -> tree.Expr:
    """What `change` makes of `root` and of every expression inside it, which is altered in place."""
    _rewrite_inside(list(tree.walk(root)), change)
    return change(root)


def rewrite_body(function: Function, change: Callable[[tree.Expr], tree.Expr]) -> None:
    _rewrite_inside(statements.nodes(function), change)
    preset(statements.nodes, function, list(tree.walk(statements.body(function))))


def _rewrite_inside(nodes: list[tree.Node], change: Callable[[tree.Expr], tree.Expr]) -> None:
    def convert(held: Any) -> Any:
        if isinstance(held, list | tuple):
            return type(held)(map(convert, held))
        return change(held) if isinstance(held, tree.Expr) else held

    for node in reversed(dict.fromkeys(nodes)):
        vars(node).update({name: convert(held) for name, held in vars(node).items()})

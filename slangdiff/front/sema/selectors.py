"""The names by which a user picks a function or a type from outside: "Sphere.distance", "sum<8>", "lum(float3)".

A selector is parsed as Slang. Unlike source, it may name what is private or internal.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from slangdiff.diagnostics import Source, Span, near_miss
from slangdiff.errors import ArgumentError, CompileError
from slangdiff.front.sema.checker import calls, generics, headers, inference, names
from slangdiff.front.sema.model.meanings import Found, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Container, Function, FunctionRef, Property
from slangdiff.front.sema.model.types import Type
from slangdiff.front.sema.model.world import Fault, World
from slangdiff.front.syntax import ast
from slangdiff.front.syntax.expressions import ExpressionParser
from slangdiff.front.syntax.lexer import tokenize


def callable_functions(world: World) -> list[Function]:
    def is_nameable(function: Function) -> bool:
        owner = function.owner
        while isinstance(owner, Container) and not (isinstance(owner, Property) or owner.has("__unpacked")):
            owner = owner.owner
        return owner is None and function.name.isidentifier() and not function.is_constructor

    functions = [each for each in world.symbols if isinstance(each, Function) and each.syntax.body]
    return [each for each in functions if is_nameable(each) and not each.is_requirement and not each.has("__unpacked")]


@contextmanager
def _selecting(scope: Scope, text: str) -> Iterator[tuple[Scope, ast.Expr, list[ast.Expr] | None]]:
    """Parse a name with optional parameter types. Any fault in it is the caller's, not the source's."""
    if not isinstance(text, str):
        raise ArgumentError(f"expected a name, not {text!r}")
    file = Source("<name>", [" ".join(text.split())])
    outside = scope.child()
    outside.sees_all = True
    try:
        parser = ExpressionParser(tokenize(file), Span(file, 1, 1))
        name = parser.type()
        parameters = parser.bracketed("(", parser.type) if parser.at("(") else None
        parser.expect_end()
        yield outside, name, parameters
        while scope.world.pending:
            scope.world.pending.popleft()()
    except CompileError as failure:
        raise ArgumentError(f"{text!r} is not a valid name: {failure.diagnostics[0].message}") from None
    except Fault as fault:
        scope.world.pending.clear()
        found = fault.diagnostic
        raise ArgumentError(
            "; ".join(filter(None, (found.message, found.cause, found.fix))) if found else f"cannot use {text!r}"
        ) from None


def find_type(scope: Scope, text: str) -> Type:
    with _selecting(scope, text) as (outside, name, _):
        return names.resolve_type(outside, name)


def find_function(scope: Scope, text: str) -> FunctionRef:
    with _selecting(scope, text) as (outside, name, parameters):
        overloads = _overloads(outside, name, text)
        types = None if parameters is None else [names.resolve_type(outside, each) for each in parameters]
        outcomes = [(found, _instance(outside, found, overloads, types)) for found in overloads.candidates]
        fitting = [(found.rank, outcome) for found, outcome in outcomes if isinstance(outcome, FunctionRef)]
        best = [ref for rank, ref in fitting if rank == min(rank for rank, _ in fitting)]
        if types is not None:
            best = [ref for ref in best if not ref.function.own_generics] or best
        if len(best) == 1:
            return best[0]
        if len(outcomes) == 1:
            raise ArgumentError(f"`{text}` does not name a function: {outcomes[0][1]}")
        choices = ", ".join(f'"{_selector(found.function)}"' for found in overloads.candidates)
        raise ArgumentError(f"`{text}` {'is overloaded' if best else 'fits no overload'}: choose one of {choices}")


def _overloads(scope: Scope, name: ast.Expr, text: str) -> Overloads:
    base = name.base if isinstance(name, ast.Generic) else name
    try:
        meaning = names.resolve(scope, base)
    except Fault:
        if not isinstance(base, ast.Name):
            raise
        meaning = None
    found = meaning.candidates if isinstance(meaning, Overloads) else []
    if not (found := [each for each in found if not each.symbol.is_prelude]):
        known = [each.qualified_name for each in callable_functions(scope.world)]
        hint = near_miss(base.span.text, known) or f"it has {', '.join(list(dict.fromkeys(known))[:12]) or 'none'}"
        raise ArgumentError(f"the shader has no function `{text}`; {hint}")
    arguments = (
        [(names.resolve(scope, each), each.span) for each in name.arguments] if isinstance(name, ast.Generic) else []
    )
    return Overloads(text, name.span, found, generic_arguments=arguments)


def _instance(scope: Scope, found: Found, overloads: Overloads, types: list[Type] | None) -> FunctionRef | str:
    """The function with the arguments that the selector gives or implies, or why it has none."""
    function = found.function
    try:
        known = names.explicit_bindings(scope, found, overloads.generic_arguments or [], overloads.span)
    except Fault as fault:
        return fault.diagnostic.message if fault.diagnostic else ""
    declared = [formal.type for formal in headers.signature(function).parameters[function.takes_this :]]
    solver = inference.Solver(scope, function, calls.inferable(function), known)
    for pattern, actual in zip(declared, types or [], strict=False):
        solver.equate(pattern, actual)
    if unknown := solver.solve():
        return f'it is generic, so give `{unknown}` as in "{_selector(function)}"'
    if types is not None and types != [generics.apply(scope, each, solver.bindings) for each in declared]:
        return f'it is "{_selector(function)}"'
    return inference.unmet(scope, function, solver.bindings) or FunctionRef(
        function, generics.arguments_for(function, solver.bindings)
    )


def _selector(function: Function) -> str:
    types = [str(formal.type) for formal in headers.signature(function).parameters[function.takes_this :]]
    return f"{function.spelling(function.generics)}({', '.join(types)})"

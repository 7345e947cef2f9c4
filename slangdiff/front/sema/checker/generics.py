"""Substituting generic arguments, and simplifying what results: `Sphere.Hit` to a struct, `N + 1` to a number."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import builtin_calls, conformance, constants, differentials, numeric, witnesses
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Formal, FunctionRef, GlobalRef, Signature, Symbol, Variable
from slangdiff.front.sema.model.types import (
    NO_LAYOUT,
    Argument,
    AssociatedType,
    Bindings,
    Computed,
    Measure,
    Parameter,
    ShapedLike,
    StaticValue,
    Symbolic,
    Term,
    Type,
    TypeParameter,
    Value,
    as_type,
    as_value,
    is_by_column,
    substitute,
    subterms,
    with_layout,
)
from slangdiff.front.sema.model.world import Fault
from slangdiff.front.syntax import limits

T = TypeVar("T", bound=Type)


def apply_any(scope: Scope, argument: Argument, bindings: Bindings) -> Argument:
    return substitute(argument, bindings, lambda term: reduce(scope, term)) if bindings else argument


def apply(scope: Scope, type_: Type, bindings: Bindings) -> Type:
    return as_type(apply_any(scope, type_, bindings))


def apply_to(scope: Scope, type_: T, bindings: Bindings) -> T:
    """As `apply`, for a kind of type that substitution leaves the same."""
    result = apply_any(scope, type_, bindings)
    assert isinstance(result, type(type_))
    return result


def apply_value(scope: Scope, value: Value, bindings: Bindings) -> Value:
    return as_value(apply_any(scope, value, bindings))


def apply_all(scope: Scope, arguments: tuple[Argument, ...], bindings: Bindings) -> tuple[Argument, ...]:
    return tuple([apply_any(scope, argument, bindings) for argument in arguments])


def apply_signature(scope: Scope, signature: Signature, bindings: Bindings) -> Signature:
    def formal(old: Formal) -> Formal:
        return Formal(
            old.name, apply(scope, old.type, bindings), old.direction, old.differentiability, old.no_diff, old.semantic
        )

    return Signature(tuple(map(formal, signature.parameters)), formal(signature.result)) if bindings else signature


def arguments_for(symbol: Symbol, bindings: Bindings) -> tuple[Argument, ...]:
    """An argument for each generic parameter of `symbol`. One that is not bound stands for itself.

    Matrices lose their layout, since instances that differ only in that are one.
    """
    arguments = [bindings.get(parameter, parameter) for parameter in symbol.generics]
    return tuple([with_layout(x, NO_LAYOUT) if isinstance(x, Type) and is_by_column(x) else x for x in arguments])


def reduce(scope: Scope, term: Term) -> Argument:
    """Simplify `term`, whose parts are simple already."""
    match term:
        case AssociatedType():
            return _reduce_associated(scope, term)
        case ShapedLike():
            return numeric.like(scope, term.shape, numeric.element(term.element))
        case Computed():
            return constants.simplify(term)
        case Measure():
            return builtin_calls.measure(scope, term)
        case StaticValue():
            return constants.static_value(scope, GlobalRef(term.decl, term.arguments))
    assert isinstance(term, Type | Symbolic)
    return term


def _reduce_associated(scope: Scope, term: AssociatedType) -> Type:
    if known := differentials.builtin_differential(scope, term):
        return known
    found = conformance.exactly(scope, term.base, term.interface)
    if found and found.source:
        return apply(scope, witnesses.associated_type(found.source, term.decl), found.bindings)
    equal = [fact.bound for fact in conformance.facts(scope, term) if fact.is_equality]
    return equal[0] if equal else term


def limit_size(arguments: tuple[Argument, ...], span: Span) -> None:
    for argument in arguments:
        if next(islice(subterms(argument), limits.TYPE_SIZE, None), None) is not None:
            cause = f"written out in full it has more than {limits.TYPE_SIZE} names, which is the limit"
            raise Fault("a generic argument here is too large", span, cause)


def mentions(argument: Argument, parameter: Parameter) -> bool:
    return any(term is parameter for term in subterms(argument))


def is_erasable(type_: Type, parameter: TypeParameter) -> bool:
    """Whether a value of `type_` can be used without knowing `parameter`, by making it dynamic if need be."""
    root = type_
    while isinstance(root, AssociatedType):
        root = root.base
    return root is parameter or not mentions(type_, parameter)


def specialise(scope: Scope, expr: tree.Expr, bindings: Bindings, variables: Mapping[Variable, Variable]) -> tree.Expr:
    """A copy of `expr` for use elsewhere, such as a default argument at a call, with some variables replaced."""
    renamed = dict(variables)

    def convert(held: Any) -> Any:
        match held:
            case tree.Node():
                node = copy.copy(held)
                vars(node).update({name: convert(value) for name, value in vars(held).items()})
                return node
            case list() | tuple():
                return type(held)(map(convert, held))
            case Term():
                return apply_any(scope, held, bindings) if isinstance(held, Type | Symbolic) else held
            case FunctionRef() | GlobalRef():
                return replace(held, arguments=apply_all(scope, held.arguments, bindings))
            case Variable():
                return renamed.setdefault(held, replace(held, type=apply(scope, held.type, bindings)))
        return held

    result: tree.Expr = convert(expr)
    return result

"""Differentiable functions: their levels, the signatures of their derivatives, and custom derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

from slangdiff.diagnostics import Note, Span
from slangdiff.front.sema.checker import (
    calls,
    conversions,
    differentials,
    generics,
    headers,
    inference,
    lookup,
    names,
    numeric,
    witnesses,
)
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, Overloads
from slangdiff.front.sema.model.scopes import Frame, Scope
from slangdiff.front.sema.model.symbols import Formal, Function, FunctionRef, Signature, Variable
from slangdiff.front.sema.model.types import ERROR, VOID, Argument, Bindings, UnsupportedType, unsupported_in
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast
from slangdiff.front.syntax.traits import Link
from slangdiff.levels import Level, Mode

OPERATORS: dict[Mode, str] = {"fwd": "fwd_diff", "bwd": "bwd_diff"}
LEVELS: dict[Mode, Level] = {"fwd": Level.FORWARD, "bwd": Level.BACKWARD}
SUBSTITUTE: Final = "substitute"

_ROLE_NAMES = {"fwd": "forward derivative", "bwd": "backward derivative", SUBSTITUTE: "substitute"}


@dataclass(eq=False, repr=False)
class Custom:
    """A function's custom derivative or substitute, for the generic arguments that match `pattern`.

    `pattern` and `ref` are in terms of the generic parameters of `declarer`, the function that has the attribute.
    """

    declarer: Function
    pattern: tuple[Argument, ...]
    ref: FunctionRef
    span: Span


@dataclass(eq=False, repr=False)
class PairedReceiver(tree.Expr):
    """The object in `fwd_diff(object.method)`, paired with a zero derivative that the caller never sees."""

    value: tree.Expr


def own_level(function: Function) -> Level:
    """How far it can be differentiated with no custom derivative."""
    if headers.is_transparent(function):
        return Level.BACKWARD
    return function.scope.world.inferred.get(function, function.traits.level)


def level(scope: Scope, ref: FunctionRef) -> Level:
    substitute = custom(scope, ref, SUBSTITUTE)
    levels = [own_level(each.function) for each in (ref, substitute) if each]
    levels += [LEVELS[mode] for mode in LEVELS for each in (ref, substitute) if each and custom(scope, each, mode)]
    return max(levels)


def may_be_customised(scope: Scope, function: Function) -> bool:
    return any((function, role) in scope.world.customs for role in _ROLE_NAMES)


def custom(scope: Scope, ref: FunctionRef, role: str) -> FunctionRef | None:
    for each in scope.world.customs.get((ref.function, role), []):
        is_own = each.declarer is ref.function
        bindings = ref.bindings if is_own else inference.match(scope, each.declarer, each.pattern, ref.arguments)
        if bindings is not None:
            return FunctionRef(each.ref.function, generics.apply_all(scope, each.ref.arguments, bindings))
    return None


def derive(scope: Scope, signature: Signature, modes: tuple[Mode, ...]) -> Signature:
    """The signature of `fwd_diff` or `bwd_diff` of a function, taken once for each mode."""
    for mode in modes:
        signature = _forward(scope, signature) if mode == "fwd" else _backward(scope, signature)
    return signature


def _paired(scope: Scope, formal: Formal) -> Formal:
    kind = formal.differentiability
    return replace(formal, type=differentials.pair(scope, formal.type, kind)) if kind else formal


def _forward(scope: Scope, signature: Signature) -> Signature:
    return Signature(tuple(_paired(scope, formal) for formal in signature.parameters), _paired(scope, signature.result))


def _backward(scope: Scope, signature: Signature) -> Signature:
    parameters = []
    for formal in (*signature.parameters, signature.result):
        if formal.direction != "out":
            parameters.append(
                replace(_paired(scope, formal), direction="inout" if formal.differentiability == "value" else "in")
            )
        elif formal.differentiability == "value":
            parameters.append(Formal(f"d_{formal.name}", differentials.differential(scope, formal.type), "in", "value"))
    return Signature(tuple(parameters), Formal("result", VOID, "out"))


def paired_receiver(scope: Scope, receiver: tree.Expr, modes: tuple[Mode, ...]) -> tree.Expr:
    for _ in modes:
        pair = differentials.pair(scope, receiver.type, differentials.differentiability(scope, receiver.type))
        receiver = tree.Construct(receiver.span, pair, [receiver])
    return PairedReceiver(receiver.span, receiver.type, receiver)


def without_derivative(expr: tree.Expr, is_call: bool) -> tree.Expr:
    """`no_diff expr`. A call is marked, so that what it writes to its arguments has no derivative either."""
    for node in tree.walk(expr) if is_call else ():
        if isinstance(node, tree.Call) and node.span == expr.span:
            node.no_diff = True
    if (isinstance(expr, tree.Call) and expr.no_diff) or expr.type is VOID:
        return expr
    return tree.Op(expr.span, expr.type, "detach", [expr])


def link(function: Function) -> None:
    """Resolve the attributes by which `function` names its derivatives, or says that it is one."""
    for each in function.traits.links:
        with function.scope.world.recovering():
            _link(function, each)


def is_linked(function: Function) -> bool:
    """Whether an attribute gives it a custom derivative, or may, even one that could not be resolved."""
    inverses = [x.attribute for each in function.scope.world.symbols for x in each.traits.links if not x.is_on_primal]
    is_named = any(function.name in x.span.text for each in inverses for x in each.arguments)
    return is_named or any(each.is_on_primal for each in function.traits.links)


def _link(function: Function, link: Link) -> None:
    role, is_primal, attribute, span = link.role, link.is_on_primal, link.attribute, link.attribute.span
    modes = () if role == SUBSTITUTE else (role,)
    if len(attribute.arguments) != 1:
        raise Fault(f"[{attribute.name}] takes one function", span)
    own = headers.signature(function)
    for formal in (*own.parameters, own.result):
        if lack := unsupported_in(formal.type):  # no call gets to the function, and such types cannot be told apart
            raise Lacking(lack.name, span)
    named = _named_functions(function, attribute.arguments[0])
    if function.is_requirement or any(each.function.is_requirement for each in named.candidates[:1]):
        cause = "each type that conforms has its own"
        raise Fault(
            f"[{attribute.name}] cannot involve a requirement of an interface",
            span,
            cause,
            "put it on a method that meets the requirement",
        )
    misfits: list[Fault] = []
    for found in named.candidates:
        try:
            primal, made = _associate(function, found, named, modes, is_primal, span)
        except Fault as fault:
            misfits.append(fault)
            continue
        _require_exported(primal, made.ref.function if is_primal else function, span)
        earlier = function.scope.world.customs[primal, role]
        if clash := next((each for each in earlier if each.pattern == made.pattern and each.ref != made.ref), None):
            raise Fault(
                f"`{primal.name}` already has a {_ROLE_NAMES[role]}", span, notes=[Note("it is given here", clash.span)]
            )
        earlier.append(made)
        return
    raise misfits[0]


def _named_functions(function: Function, written: ast.Expr) -> Overloads:
    scope = function.scope.child()
    if function.takes_this:
        scope.frame = Frame(
            function, VOID, Variable("this", headers.signature(function).parameters[0].type, function.span)
        )
    meaning = names.resolve(scope, written)
    if not isinstance(meaning, Overloads) or meaning.modes:
        raise Fault(f"`{written.span.text}` is not the name of a function", written.span)
    others = [each for each in meaning.candidates if each.symbol is not function]
    if not others:
        raise Fault(f"`{function.name}` cannot stand in for itself", written.span)
    return replace(meaning, candidates=sorted(others, key=lambda each: (each.rank, len(each.symbol.own_generics))))


def _associate(
    declarer: Function, other: Found, named: Overloads, modes: tuple[Mode, ...], is_primal: bool, span: Span
) -> tuple[Function, Custom]:
    """Pair `declarer` with the function that its attribute names, if their signatures agree."""
    scope = declarer.scope
    primal, derivative = (declarer, other.function) if is_primal else (other.function, declarer)
    wanted, given = derive(primal.scope, headers.signature(primal), modes), headers.signature(derivative)
    for formal in (*wanted.parameters, wanted.result, *given.parameters, given.result):
        if formal.type is ERROR or (
            isinstance(formal.type, UnsupportedType) and formal.type.name == "a variadic generic"
        ):
            names.usable(formal.type, span)
    bindings = _solve(declarer, other, named, *((given, wanted) if is_primal else (wanted, given)), span)
    own, others = (
        FunctionRef(declarer, declarer.generics),
        FunctionRef(other.function, generics.arguments_for(other.symbol, bindings)),
    )
    primal_ref, derivative_ref = (own, others) if is_primal else (others, own)
    wanted, given = (
        derive(scope, headers.specialised(scope, primal_ref), modes),
        headers.specialised(scope, derivative_ref),
    )
    if reason := _disagreement(primal, derivative, wanted, given, modes):
        shown = replace(
            wanted, parameters=wanted.parameters[primal.takes_this and not wanted.parameters[0].differentiability :]
        )
        message = (
            f"`{derivative.name}` cannot be the {_ROLE_NAMES[modes[0] if modes else SUBSTITUTE]} of `{primal.name}`"
        )
        raise Fault(
            message,
            span,
            reason,
            f"declare it as `{calls.spell(shown, derivative.name)}`",
            [names.declared_here(other.symbol)],
        )
    return primal, Custom(declarer, primal_ref.arguments, _adapted(scope, derivative_ref, wanted, given, span), span)


def _solve(
    declarer: Function, other: Found, named: Overloads, pattern: Signature, actual: Signature, span: Span
) -> Bindings:
    """The generic arguments of `other` that give it the `actual` signature, or failing that, those of `declarer`."""
    scope, function = declarer.scope, other.function
    known = names.explicit_bindings(scope, other, named.generic_arguments or [], span)
    solver = inference.Solver(scope, function, function.own_generics, known)
    for a, b in zip(
        (pattern.result, *pattern.parameters[::-1]), (actual.result, *actual.parameters[::-1]), strict=False
    ):
        solver.equate(a.type, b.type)
    if len(function.own_generics) == len(declarer.own_generics):
        for theirs, ours in zip(function.own_generics, declarer.own_generics, strict=True):
            solver.equate(theirs, ours)
    if unknown := solver.solve():
        raise Fault(f"nothing says what `{unknown}` of `{function.name}` is", span, fix=f"write `{function.name}<...>`")
    if reason := inference.unmet(scope, function, solver.bindings):
        raise Fault(f"`{function.name}` does not apply to all that `{declarer.name}` does", span, reason)
    return solver.bindings


def _disagreement(
    primal: Function, derivative: Function, wanted: Signature, given: Signature, modes: tuple[Mode, ...]
) -> str | None:
    want, have = wanted.parameters, given.parameters
    if derivative.takes_this and not primal.takes_this:
        return f"`{primal.name}` has no `this`, so `{derivative.name}` must be static too"
    if primal.takes_this:
        is_paired = bool(modes and want[0].differentiability)
        if is_paired and len(have) - derivative.takes_this < len(want):
            return (
                f"`this` is differentiable, so it comes first as a pair unless `{primal.name}` is marked [NoDiffThis]"
            )
        if derivative.takes_this and is_paired:
            have = have[1:]
        elif not derivative.takes_this and len(have) < len(want):
            want = want[1:]
    if len(want) != len(have):
        return f"it takes {len(have) - derivative.takes_this} parameter(s)"
    for a, b in zip(want, have, strict=True):
        is_harmless = (a.direction, b.direction) == ("in", "inout") or b.name == "this"
        if (a.type != b.type and not _are_integers(primal.scope, a, b)) or (
            a.direction != b.direction and not is_harmless
        ):
            return f"its parameter `{b.name}` is `{b.direction} {b.type}` rather than `{a.direction} {a.type}`"
    return f"it returns `{given.result.type}`" if wanted.result.type not in (given.result.type, VOID) else None


def _are_integers(scope: Scope, a: Formal, b: Formal) -> bool:
    """Whether they differ only as `int` does from `uint`, which no derivative can notice."""
    are_alike = a.direction == b.direction == "in" and numeric.sizes(a.type) == numeric.sizes(b.type)
    return are_alike and all(numeric.is_of(scope, formal.type, numeric.INTEGERS) for formal in (a, b))


def _adapted(scope: Scope, ref: FunctionRef, wanted: Signature, given: Signature, span: Span) -> FunctionRef:
    """`ref`, wrapped if need be so that it takes `this` as the derivative's signature has it."""
    shapes = [
        [(formal.type, formal.direction) for formal in (*each.parameters, each.result)] for each in (wanted, given)
    ]
    if shapes[0] == shapes[1]:
        return ref

    def build(parameters: list[tree.Expr]) -> tree.Expr:
        extra = len(given.parameters) - len(parameters)
        if extra > 0:
            parameters.insert(0, names.as_value(names.member(scope, parameters[0], "p", span, span), span))
        passed = zip(parameters[extra < 0 :], given.parameters, strict=True)
        call = tree.Call(
            span, given.result.type, ref, [conversions.cast(value, formal.type) for value, formal in passed]
        )
        return (
            call
            if call.type == wanted.result.type
            else tree.Sequence(span, VOID, [tree.Evaluate(span, call)], tree.Zero(span, VOID))
        )

    body = witnesses.one_expression(wanted, span, build)
    return witnesses.make_adapter(scope, ref.function.name, span, wanted, level(scope, ref), body)


def _require_exported(primal: Function, derivative: Function, span: Span) -> None:
    module, home = primal.scope.module, derivative.scope.module
    if module.is_legacy or home is module or home not in module.imports or lookup.visibility(primal) != "public":
        return
    exported = list(module.exports)
    for each in exported:  # which grows as we go
        exported += [other for other in each.exports if other not in exported]
    if home not in exported:
        cause = f"`{primal.name}` is public, and those who import it could not see its derivative"
        raise Fault(
            f"`{derivative.name}` comes from a module that is not re-exported",
            span,
            cause,
            "import it with `__exported import`",
        )

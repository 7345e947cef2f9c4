"""Calls: choosing among overloads, and passing the arguments.

The overload whose arguments convert most cheaply wins. Among equals it is the one declared nearest, so that a user's
function shadows an intrinsic, then the one that applies to fewer types, and then the one in the nearest namespace.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from slangdiff.diagnostics import Note, Span
from slangdiff.front.sema.checker import (
    access,
    conformance,
    conversions,
    derivatives,
    dynamic,
    generics,
    headers,
    inference,
    lambdas,
    lookup,
    names,
    numeric,
    packs,
)
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import LIST, Found, Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Extension, Formal, Function, FunctionRef, Signature, Symbol
from slangdiff.front.sema.model.types import (
    ERROR,
    NONE,
    InterfaceType,
    Parameter,
    StructType,
    Type,
    UnsupportedType,
    is_dynamic,
    subterms,
)
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast

_CANDIDATES_SHOWN = 6


@dataclass(eq=False, repr=False)
class Choice:
    """An overload that fits. It has an argument for each parameter, converted unless it is passed by reference."""

    found: Found
    ref: FunctionRef
    signature: Signature
    arguments: list[tree.Expr]
    cost: int
    defaults: int


class Misfit(Exception):
    """Why an overload does not fit."""

    def __init__(self, reason: str, span: Span | None = None, fault: Fault | None = None) -> None:
        self.reason = reason
        self.span = span
        self.fault = fault


def method(scope: Scope, receiver: tree.Expr | Type, name: str, arguments: list[tree.Expr], span: Span) -> tree.Expr:
    """`receiver.name(arguments)`, whether or not the member could be named from here."""
    type_, value = (receiver, None) if isinstance(receiver, Type) else (receiver.type, receiver)
    found = [each for each in lookup.members(scope, type_, name) if isinstance(each.symbol, Function)]
    if not found:
        raise access.no_member(scope, type_, name, span)
    return call(scope, Overloads(name, span, found, value), arguments, span)


def call(scope: Scope, overloads: Overloads, arguments: list[tree.Expr], span: Span) -> tree.Expr:
    choice = choose(scope, overloads, arguments, span)
    if opened := dynamic.opened_call(scope, choice, overloads, arguments, span):
        return opened
    return emit(scope, choice, overloads, span)


def emit(scope: Scope, choice: Choice, overloads: Overloads, span: Span) -> tree.Expr:
    """The call of a chosen overload."""
    function, result = choice.ref.function, names.usable(choice.signature.result.type, span)
    op = function.syntax.modifiers.get("__op", "__intrinsic") if function.is_prelude else None
    if op and not overloads.modes and not derivatives.may_be_customised(scope, function):
        made = primitive(op, choice.arguments, result, span)
        if isinstance(made, tree.BuiltinCall) and made.atomic:
            made.operands[0] = access.texel_in_place(scope, made.operands[0])
        return made
    before: access.Steps = []
    later: access.Steps = []
    if overloads.receiver and not function.takes_this and access.has_effects(overloads.receiver):
        before.append(tree.Evaluate(span, overloads.receiver))
    passed = [
        argument if formal.direction == "in" else _by_reference(scope, argument, formal, before, later)
        for formal, argument in zip(choice.signature.parameters, choice.arguments, strict=True)
    ]
    return access.followed_by(before, tree.Call(span, result, choice.ref, passed, overloads.modes), later)


def primitive(attribute: ast.Attribute, operands: list[tree.Expr], result: Type, span: Span) -> tree.Expr:
    """What a prelude function marked `[__op("name")]` or `[__intrinsic("name")]` does."""
    name = attribute.arguments[0]
    assert isinstance(name, ast.String)
    if name.text in ("cast", "assume"):
        return (tree.Convert if name.text == "cast" else tree.Assume)(span, result, operands[0])
    if name.text == "store_into":  # a method that changes its parameter in place, as an atomic does its first operand
        return tree.BuiltinCall(span, result, "atomic_store_into", [operands[1], operands[0], *operands[2:]])
    return (tree.Op if attribute.name == "__op" else tree.BuiltinCall)(span, result, name.text, operands)


def _by_reference(
    scope: Scope, argument: tree.Expr, formal: Formal, before: access.Steps, later: access.Steps
) -> tree.Expr:
    if isinstance(argument, derivatives.PairedReceiver):
        return access.temporary(argument.value, before)
    verb = "call a `[mutating]` method on" if formal.name == "this" else f"pass as `{formal.direction}`"
    found = access.target(scope, argument, verb, is_read=formal.direction == "inout", pins=argument.type != formal.type)
    before += found.before
    place = found.place
    if place.type != formal.type:
        is_read = formal.direction == "inout"
        place = access.temporary(
            conversions.coerce(scope, place, formal.type) if is_read else tree.Zero(place.span, formal.type), before
        )
        was_packed = is_read and is_dynamic(formal.type)
        back = dynamic.narrowed(place, argument.type) if was_packed else conversions.coerce(scope, place, argument.type)
        later.append(tree.Evaluate(place.span, tree.Assign(place.span, argument.type, found.place, back)))
    later += found.after
    return place


def choose(scope: Scope, overloads: Overloads, arguments: list[tree.Expr], span: Span) -> Choice:
    choices: list[Choice] = []
    misfits: list[tuple[Found, Misfit]] = []
    unjudged: Fault | Lacking | None = None
    for found in overloads.candidates:
        try:
            choices.append(_fit(scope, _unpacked(found, overloads, arguments), overloads, arguments))
            if found.symbol.is_prelude and found.symbol.owner is None and not choices[-1].cost:
                break  # only more of the prelude follows, and none of it can be better
        except Misfit as misfit:
            misfits.append((found, misfit))
        except (Fault, Lacking) as failure:
            unjudged = failure
    if not choices and overloads.receiver and access.is_texture(scope, overloads.receiver.type):
        longest = max(len(each.function.syntax.parameters) for each in overloads.candidates)
        if len(arguments) > longest and overloads.name.startswith(("Sample", "Gather", "Load")):
            raise Lacking(f"`{overloads.name}` with a status, a least level or an offset for each texel", span)
    if not choices and (channel := _channel_among(scope, arguments)):
        raise Lacking(f"using `{channel}` as anything but a `sampler2D`, without declaring it so,", span)
    if not choices:
        raise unjudged or _no_overload(scope, overloads, arguments, misfits, span)
    return choices[0] if len(choices) == 1 else _best(scope, overloads, choices, span)


def _channel_among(scope: Scope, arguments: list[tree.Expr]) -> str | None:
    used = (each.ref.variable for each in arguments if isinstance(each, tree.GlobalUse))
    return next((x.name for x in used if x.name in scope.module.dialect.channels and x.span.source.is_provided), None)


def inferable(function: Function) -> tuple[Parameter, ...]:
    """The generic parameters that a call works out: the function's own, or those of its subscript."""
    owner = function.owner
    return owner.own_generics if owner and owner is not function.holder else function.own_generics


def _unpacked(found: Found, overloads: Overloads, arguments: list[tree.Expr]) -> Found:
    return packs.fitted(found, overloads, arguments) if is_variadic(found.function) else found


def _fit(scope: Scope, found: Found, overloads: Overloads, arguments: list[tree.Expr]) -> Choice:
    function = found.function
    declared = headers.signature(function)
    pattern = derivatives.derive(function.scope, declared, overloads.modes)
    given = arguments
    if function.takes_this and overloads.receiver:
        given = [_receiver(scope, overloads, found), *arguments]
    elif function.takes_this and not overloads.modes:
        raise Misfit("it is not static, so it needs a value before the dot")
    missing = len(pattern.parameters) - len(given)
    _require_judgeable(function, declared, overloads.span, missing)
    is_tried = any(isinstance(x, tree.Local) and x.variable.name == ast.THROWN for x in arguments[:1])
    if not is_tried and any(formal.name == ast.THROWN for formal in pattern.parameters):
        raise Misfit("it may throw, so it needs `try` before it")
    defaults = function.syntax.parameters[::-1][:missing] if missing > 0 else []
    if missing < 0 or not all(parameter.value for parameter in defaults) or (missing and "bwd" in overloads.modes):
        wanted = len(arguments) + missing
        raise Misfit(f"it takes {wanted} argument{'s' * (wanted != 1)}, but is given {len(arguments)}")
    ref = _infer(scope, found, overloads, pattern, given)
    signature = derivatives.derive(scope, headers.specialised(scope, ref), overloads.modes)
    if len(signature.parameters) != len(pattern.parameters):
        raise Misfit("it is not differentiable for these types")
    for value in headers.default_values(function)[-missing:] if missing else []:
        assert value
        given = [*given, generics.specialise(scope, value, ref.bindings, {})]
    if scope.module.dialect.is_strict and not function.is_prelude:
        _require_widening(scope, given, signature)
    passed = [_pass(scope, argument, formal) for formal, argument in zip(signature.parameters, given, strict=True)]
    return Choice(found, ref, signature, [argument for _, argument in passed], sum(cost for cost, _ in passed), missing)


def _require_widening(scope: Scope, arguments: list[tree.Expr], signature: Signature) -> None:
    for argument, formal in zip(arguments, signature.parameters, strict=True):
        have, want = (argument.type, formal.type)[:: -1 if formal.direction == "out" else 1]
        if have != want and (numeric.join(scope, have, want) != want or numeric.sizes(have) != numeric.sizes(want)):
            raise Misfit(f"`{formal.name}` is `{formal.type}`, but is given `{argument.type}`", argument.span)


def _receiver(scope: Scope, overloads: Overloads, found: Found) -> tree.Expr:
    assert overloads.receiver
    this = headers.signature(found.function).parameters[0]
    receiver = overloads.receiver
    if isinstance(this.type, StructType):
        receiver = access.upcast(scope, receiver, this.type.decl)
    if overloads.modes and this.differentiability:
        return derivatives.paired_receiver(scope, receiver, overloads.modes)
    return receiver


def require_supported(overloads: Overloads, span: Span) -> None:
    """Stop if every overload has a parameter that we lack, before an argument for it can be taken for a mistake."""
    lacks = [
        next(
            (
                formal.type
                for formal in headers.signature(each.function).parameters
                if isinstance(formal.type, UnsupportedType) and not is_variadic(each.function)
            ),
            None,
        )
        for each in overloads.candidates
    ]
    if lacks[0] and all(lacks):
        raise Lacking(lacks[0].name, span)


def is_variadic(function: Function) -> bool:
    written = function.scope.world.written
    return any(each in written and written[each][0].is_pack for each in inferable(function))


def _require_judgeable(function: Function, declared: Signature, span: Span, missing: int) -> None:
    """A function whose parameters are faulty or unsupported can be neither chosen nor ruled out."""
    if is_variadic(function):
        raise Lacking("a variadic generic", span)
    for formal in declared.parameters if missing >= 0 else ():
        for term in subterms(formal.type):
            if term is ERROR or isinstance(term, UnsupportedType):
                assert isinstance(term, Type)
                names.usable(term, span)


def _infer(scope: Scope, found: Found, overloads: Overloads, pattern: Signature, given: list[tree.Expr]) -> FunctionRef:
    function, bindings = found.function, found.bindings
    if overloads.generic_arguments:
        try:
            bindings = names.explicit_bindings(scope, found, overloads.generic_arguments, overloads.span)
        except Fault as fault:
            raise Misfit(fault.diagnostic.message if fault.diagnostic else "", fault=fault) from None
    if inferable(function):
        solver = inference.Solver(scope, function, inferable(function), bindings)
        for formal, argument in zip(pattern.parameters, given, strict=False):
            if argument.type not in (LIST, NONE, lambdas.FUNCTION):
                by_value = formal.direction == "in" or isinstance(formal.type, InterfaceType)
                (solver.accept if by_value else solver.equate)(formal.type, argument.type)
        if unknown := solver.solve():
            raise Misfit(f"nothing in the call says what `{unknown}` is")
        bindings = solver.bindings
        generics.limit_size(tuple(bindings.values()), overloads.span)
    if reason := inference.unmet(scope, function, bindings):
        raise Misfit(reason)
    return FunctionRef(function, generics.arguments_for(function, bindings))


def _pass(scope: Scope, argument: tree.Expr, formal: Formal) -> tuple[int, tree.Expr]:
    source, wanted = argument.type, formal.type
    if formal.direction == "in":
        value = argument.value if isinstance(argument, derivatives.PairedReceiver) else argument
        if converted := conversions.implicit(scope, value, wanted):
            return converted
    elif source == wanted:
        return 0, argument
    elif isinstance(wanted, StructType) and (part := access.upcast(scope, argument, wanted.decl)).type == wanted:
        return numeric.TO_INTERFACE, part
    elif numeric.sizes(source) == numeric.sizes(wanted) and _converts_back(scope, source, formal):
        return numeric.NARROW, argument
    elif _passes_through_interface(scope, argument, formal):
        return numeric.TO_INTERFACE, argument
    exactly = "" if formal.direction == "in" else f"`{formal.direction}` and so must be exactly "
    raise Misfit(f"`{formal.name}` is {exactly}`{wanted}`, but is given `{source}`", argument.span)


def _converts_back(scope: Scope, source: Type, formal: Formal) -> bool:
    """Whether a place of numbers can be passed to a parameter with another kind of number."""
    is_widened = formal.direction == "out" and numeric.join(scope, source, formal.type) == source
    are_integers = all(numeric.is_of(scope, each, numeric.INTEGERS) for each in (source, formal.type))
    return are_integers or (is_widened and scope.module.dialect.is_strict)


def _passes_through_interface(scope: Scope, argument: tree.Expr, formal: Formal) -> bool:
    """Whether a temporary can go between a place and a parameter of which just one is dynamic."""
    is_out = formal.direction == "out"
    concrete, interface = (formal.type, argument.type) if is_out else (argument.type, formal.type)
    return (
        isinstance(interface, InterfaceType)
        and not is_dynamic(concrete)
        and conformance.conforms(scope, concrete, interface)
    )


def _best(scope: Scope, overloads: Overloads, choices: list[Choice], span: Span) -> Choice:
    def order(choice: Choice) -> tuple[int, ...]:
        return choice.cost, choice.found.rank, choice.defaults

    least = min(map(order, choices))
    tied = [choice for choice in choices if order(choice) == least]
    best = [a for a in tied if not any(_beats(b.ref.function, a.ref.function) for b in tied if b is not a)] or tied
    nearest = min(_distance(scope, each.ref.function.scope) for each in best)
    best = [each for each in best if _distance(scope, each.ref.function.scope) == nearest]
    # Requirements with one signature are met by one method. Of the prelude's equals, the first listed is meant.
    if len(best) == 1 or all(each.ref.function.is_requirement or each.ref.function.is_prelude for each in best):
        return best[0]
    notes = [Note("it could be this", choice.ref.function.span) for choice in best[:_CANDIDATES_SHOWN]]
    fix = "convert the arguments to the exact types of one of them"
    raise Fault(f"this call of `{overloads.name}` is ambiguous", span, fix=fix, notes=notes)


def _distance(a: Scope, b: Scope) -> int:
    """How many namespaces are left or entered on the way from one scope to the other."""
    around = [{level.namespace for level in scope.outwards() if level.namespace} for scope in (a, b)]
    return len(around[0] ^ around[1])


def _beats(a: Function, b: Function) -> bool:
    if a.has("override") != b.has("override"):
        return a.has("override")
    if _rank(a) != _rank(b):
        return _rank(a) > _rank(b)
    if _covers(b, a) != _covers(a, b):
        return _covers(b, a)
    if isinstance(a.holder, Extension) != isinstance(b.holder, Extension):
        return isinstance(b.holder, Extension)
    return len(a.generics) < len(b.generics)


def _rank(function: Symbol) -> int:
    attribute = function.syntax.modifiers.get("OverloadRank")
    return (
        int(rank.value)
        if attribute and attribute.arguments and isinstance(rank := attribute.arguments[0], ast.Number)
        else 0
    )


def _covers(general: Function, specific: Function) -> bool:
    """Whether `general` can take whatever `specific` can."""

    def types(function: Function) -> list[Type]:
        signature = headers.signature(function)
        return [formal.type for formal in (*signature.parameters, *[signature.result] * function.is_constructor)]

    return inference.match(specific.scope, general, types(general), types(specific)) is not None


def _no_overload(
    scope: Scope, overloads: Overloads, arguments: list[tree.Expr], misfits: list[tuple[Found, Misfit]], span: Span
) -> Fault:
    name = overloads.name
    for mode in overloads.modes:
        name = f"{derivatives.OPERATORS[mode]}({name})"
    if len(misfits) == 1:
        found, misfit = misfits[0]
        notes = [] if found.symbol.is_prelude else [names.declared_here(found.symbol)]
        return misfit.fault or Fault(
            f"cannot call `{name}`: {misfit.reason}", misfit.span or span, _expected(overloads, found), notes=notes
        )
    if len({misfit.reason for _, misfit in misfits}) == 1:
        return Fault(f"cannot call `{name}`: {misfits[0][1].reason}", misfits[0][1].span or span)
    given = ", ".join(str(argument.type) for argument in arguments)
    misfits.sort(key=lambda pair: (pair[0].symbol.is_prelude, pair[1].span is None))
    misfits = [pair for pair in misfits if scope.module.dialect.names is None or not pair[0].symbol.is_prelude]
    notes = [Note(f"not this one: {misfit.reason}", found.symbol.span) for found, misfit in misfits[:_CANDIDATES_SHOWN]]
    return Fault(f"no `{name}` takes `({given})`", span, notes=notes)


def _expected(overloads: Overloads, found: Found) -> str:
    """A derivative's signature is written nowhere, so an error shows it."""
    if not overloads.modes:
        return ""
    derived = derivatives.derive(found.symbol.scope, headers.signature(found.function), overloads.modes)
    skipped = int(found.function.takes_this and overloads.receiver is not None)
    shown = replace(derived, parameters=derived.parameters[skipped:])
    return f"the derivative has the form `{spell(shown, overloads.name)}`"


def spell(signature: Signature, name: str) -> str:
    """A signature as it would be declared."""
    formals = [
        f"{formal.direction + ' ' if formal.direction != 'in' else ''}{formal.type} {formal.name}"
        for formal in signature.parameters
    ]
    return f"{signature.result.type} {name}({', '.join(formals)})"

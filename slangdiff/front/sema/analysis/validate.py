"""Checking a whole program: asking every question about each of the user's declarations, used or not."""

from __future__ import annotations

from collections.abc import Iterable

from slangdiff.diagnostics import Diagnostic, Note
from slangdiff.front.sema.analysis import inferred_levels, instances, lost_derivatives, private_globals, varied
from slangdiff.front.sema.analysis.marks import Summary
from slangdiff.front.sema.checker import (
    access,
    calls,
    conformance,
    constants,
    derivatives,
    differentials,
    generics,
    headers,
    lookup,
    names,
    statements,
    witnesses,
)
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import (
    Alias,
    Associated,
    Case,
    Container,
    Enum,
    Extension,
    Field,
    Function,
    FunctionRef,
    Global,
    GlobalRef,
    Interface,
    Struct,
    Symbol,
)
from slangdiff.front.sema.model.types import ERROR, VOID, ValueParameter, unsupported_in
from slangdiff.front.sema.model.world import Fault, World
from slangdiff.front.syntax import ast, traits
from slangdiff.levels import MODES, Level


def check_program(world: World) -> dict[Function, Summary]:
    _link_declarations(world)
    functions: list[Function] = []
    start = 0
    while batch := world.symbols[start:]:  # bodies may declare types of their own
        start += len(batch)
        for symbol in batch:
            if isinstance(symbol, Function):
                derivatives.link(symbol)
        inferred_levels.presume(world, batch)
        for symbol in batch:
            with world.recovering():
                _check_symbol(symbol)
                if isinstance(symbol, Function) and symbol.syntax.body:
                    _check_body(symbol)
                    functions.append(symbol)
    for module in world.modules:
        for written, scope in [using for usings in module.usings.values() for using in usings]:
            names.used_namespace(scope, written)
    world.run_pending()
    summaries: dict[Function, Summary] = {}
    functions = instances.callees_first(world, functions)
    if not world.error_count:
        varied.settle_defaults(world, functions)
        functions = private_globals.make_parameters(world, functions)
    for function in functions:
        with world.recovering():
            _check_derivatives(function, summaries)
    return summaries


def _link_declarations(world: World) -> None:
    """Point each prototype and `extern` declaration at its definition."""
    tables = [(path, table) for module in world.modules for path, table in module.tables.items()]
    exported = {
        (path, name): group for path, table in tables for name, group in table.items() if group[0].has("export")
    }
    for path, table in tables:
        for name, group in table.items():
            if group[0].has("extern") and (path, name) in exported:
                table[name] = exported[path, name]
    members = [symbol.members for symbol in world.symbols if isinstance(symbol, Struct | Extension)]
    for group in [group for table in (*(table for _, table in tables), *members) for group in table.values()]:
        if len(group) > 1 and isinstance(group[0], Function):
            with world.recovering():
                _merge_prototypes(world, group)


def _merge_prototypes(world: World, group: list[Symbol]) -> None:
    kept: dict[object, Function] = {}
    for function in [each for each in group if isinstance(each, Function)]:
        other = kept.setdefault(key := _overload_key(function, group), function)
        if other is function:
            continue
        if function.syntax.body and other.syntax.body:
            world.record(
                Fault(
                    f"`{function.name}` is defined twice", function.span, notes=[Note("the first is here", other.span)]
                )
            )
        prototype, definition = (function, other) if other.syntax.body else (other, function)
        if not prototype.syntax.body:
            definition.syntax.modifiers.items += prototype.syntax.modifiers.items
            definition.position = other.position
            definition.traits = traits.Traits.of(definition.syntax.modifiers)
            for ours, theirs in zip(definition.syntax.parameters, prototype.syntax.parameters, strict=True):
                ours.value = ours.value or theirs.value
            world.symbols.remove(prototype)
        group.remove(prototype)
        kept[key] = definition


def _overload_key(function: Function, group: list[Symbol]) -> object:
    """What tells overloads apart, whatever their generic parameters are called."""
    scope, parameters = function.scope, headers.signature(function).parameters
    if (
        calls.is_variadic(function)
        or any(formal.type is ERROR or unsupported_in(formal.type) for formal in parameters)
        or function.has("__target_intrinsic", "__prefix", "__postfix", "require")
    ):
        return function
    kinds = [type(each) for each in function.own_generics]
    model = next(each for each in group if [type(p) for p in each.own_generics] == kinds)
    renaming = dict(zip(function.own_generics, model.own_generics, strict=True))
    types = [formal.type for formal in parameters] + [
        t for fact in headers.own_facts(function) for t in (fact.subject, fact.bound)
    ]
    return (
        function.takes_this,
        tuple(kinds),
        tuple(formal.direction == "in" for formal in parameters),
        tuple(generics.apply(scope, t, renaming) for t in types),
    )


def _check_symbol(symbol: Symbol) -> None:
    _check_attributes(symbol)
    headers.require_sound(symbol)
    for parameter in symbol.own_generics:
        headers.default_argument(symbol.scope, parameter)
        if isinstance(parameter, ValueParameter):
            headers.parameter_type(symbol.scope, parameter)
    match symbol:
        case Function():
            _check_function(symbol)
        case Field() if not isinstance(symbol.owner, Struct):
            fix = "declare a property instead, or make it `static`"
            raise Fault(f"`{symbol.name}` cannot be a field here: only a struct has fields", symbol.span, fix=fix)
        case Field() | Global():
            _check_variable(symbol)
        case Alias():
            headers.alias_type(symbol)
        case Associated() if not isinstance(symbol.owner, Interface):
            raise Fault("an `associatedtype` belongs inside an interface", symbol.span)
        case Case():
            constants.case_value(symbol)
        case Interface():
            conformance.inherited(symbol)
        case Struct() | Enum() | Extension():
            _check_type(symbol)


def _check_attributes(symbol: Symbol) -> None:
    for attribute in symbol.syntax.modifiers.items:
        with symbol.scope.world.recovering():
            _check_attribute(symbol, attribute)


def _check_attribute(symbol: Symbol, attribute: ast.Attribute) -> None:
    name, is_requirement = attribute.name, isinstance(symbol, Function) and symbol.is_requirement
    if fix := traits.correction(name):
        raise Fault(f"unknown attribute [{name}]", attribute.span, fix=fix)
    if name == traits.MEMBER and not isinstance(symbol, Field):
        raise Fault("[DerivativeMember] goes on a field of a struct", attribute.span)
    if name == traits.OPTIONAL and not is_requirement:
        raise Fault("[MaybeDifferentiable] goes on a requirement of an interface", attribute.span)
    if name == traits.TREATED and is_requirement and not lookup.has_default(symbol):
        fix = "mark the requirement [Differentiable], and put this on a method that meets it"
        raise Fault("[TreatAsDifferentiable] cannot go on a requirement", attribute.span, fix=fix)


def _check_variable(symbol: Field | Global) -> None:
    initial = headers.initializer(symbol)
    if initial:
        _check_nodes(tree.walk(initial[0]))
    if isinstance(symbol, Global) and symbol.storage == "const":
        if not initial and not symbol.has("extern") and not isinstance(symbol.owner, Interface):
            raise Fault(f"the constant `{symbol.name}` has no value", symbol.span)
        if initial and not symbol.generics:
            constants.evaluate(symbol.scope, tree.GlobalUse(symbol.span, initial[0].type, GlobalRef(symbol)))


def _check_type(source: Container) -> None:
    headers.self_type(source)
    headers.bases(source)
    headers.require_sound(source)
    if isinstance(source, Struct):
        headers.require_finite(source)
    if source.has("__conjunction"):
        return
    with source.scope.world.recovering():
        differentials.check_type(source)
    witnesses.check_conformances(source)


def _check_function(function: Function) -> None:
    world, signature = function.scope.world, headers.signature(function)
    with world.recovering():
        headers.default_values(function)
    if function.has("numthreads") and not function.generics:
        headers.group_size(function)
    if not function.traits.level:
        return
    written = [function.syntax] * function.takes_this + [*function.syntax.parameters]
    for formal, syntax in zip(signature.parameters, written, strict=True):
        if formal.differentiability == "value" and (word := syntax.modifiers.get("constref", "__constref", "__ref")):
            fix = (
                "pass it by value, or mark it `no_diff`" if formal.name != "this" else "remove it, or add [NoDiffThis]"
            )
            world.record(Fault(f"`{formal.name}` is differentiable, so it cannot be `{word.name}`", word.span, fix=fix))


def _check_body(function: Function) -> None:
    body = statements.body(function)
    is_whole = _check_nodes(statements.nodes(function))
    result = headers.signature(function).result.type
    if is_whole and result not in (VOID, ERROR) and tree.falls_through(body.block):
        function.scope.world.warn(
            f"`{function.name}` may end without returning a value", function.span, "it then gives zero"
        )


def _check_nodes(nodes: Iterable[tree.Node]) -> bool:
    """Refuse a read of a property with no getter, and say whether all of the tree was understood."""
    is_whole = True
    for node in nodes:
        if isinstance(node, access.WriteOnly):
            raise Fault(f"`{node.span.text}` has no getter", node.span)
        is_whole &= not isinstance(node, statements.Faulty | tree.Unsupported)
    return is_whole


def _check_derivatives(function: Function, summaries: dict[Function, Summary]) -> None:
    world, scope = function.scope.world, function.scope
    for node in statements.nodes(function):
        if isinstance(node, tree.Call):
            with world.recovering():
                _check_call(function, node)
    if function in world.inferred and function not in world.differentiable_witnesses:
        summaries[function] = inferred_levels.settle(function, summaries)
        return
    ref, marked = FunctionRef(function, function.generics), _level_of_body(function)
    customised = [mode for mode in derivatives.LEVELS if derivatives.custom(scope, ref, mode)]
    automatic = [mode for mode, level in derivatives.LEVELS.items() if level <= marked and mode not in customised]
    summary = lost_derivatives.summarise(
        function, derivatives.LEVELS[automatic[-1]] if automatic else Level.NONE, summaries
    )
    summaries[function] = summary
    if automatic and customised:
        # Its faults wait until that mode is asked for, since a custom derivative often exists to get round them.
        message = f"the {MODES[automatic[0]]} derivative of `{function.name}` comes from its body"
        cause = f"its {MODES[customised[0]]} derivative is custom, so the two may disagree"
        world.warn(message, function.span, cause, "give it a custom derivative for both modes")
        summary.leaks.clear()
    else:
        for diagnostic in summary.errors:
            world.report(diagnostic)
    if function in world.differentiable_witnesses:
        # A call through the interface cannot know of these, so nothing would check whether they matter.
        for loss in {loss for marks in summary.leaks.values() for _, loss in marks if isinstance(loss, Diagnostic)}:
            cause = f"`{function.name}` meets a requirement, so callers may use the value without its derivative"
            world.warn(loss.message, loss.span, cause, loss.fix)


def _level_of_body(function: Function) -> Level:
    """How far the body itself may be differentiated: not at all if something else stands in for it."""
    scope, marked = function.scope, derivatives.own_level(function)
    substitute = derivatives.custom(scope, FunctionRef(function, function.generics), derivatives.SUBSTITUTE)
    if substitute and derivatives.level(scope, substitute) < marked:
        span = scope.world.customs[function, derivatives.SUBSTITUTE][0].span
        message = f"`{substitute.function.name}` is less differentiable than `{function.name}`, which it stands in for"
        raise Fault(message, span, fix="mark it [Differentiable]")
    return Level.NONE if substitute or function.traits.is_flat else marked


def _check_call(caller: Function, call: tree.Call) -> None:
    scope, ref = caller.scope, call.callee
    for mode in call.modes:
        target = derivatives.custom(scope, ref, derivatives.SUBSTITUTE) or ref
        if custom := derivatives.custom(scope, target, mode) or derivatives.custom(scope, ref, mode):
            ref = custom
        elif derivatives.own_level(target.function) < derivatives.LEVELS[mode]:
            name, operator = ref.function.name, derivatives.OPERATORS[mode]
            lack = f"has no {MODES[mode]} derivative" if derivatives.level(scope, ref) else "is not differentiable"
            fix = f"mark `{name}` [Differentiable], or give it a [{traits.ROLES[mode]}]"
            raise Fault(
                f"`{name}` {lack}, so `{operator}` cannot be applied to it",
                call.span,
                fix=fix,
                notes=[names.declared_here(ref.function)],
            )
    if caller.traits.level and not call.no_diff and not call.callee.function.is_prelude:
        signature = headers.signature(call.callee.function)
        kinds = {
            formal.differentiability for formal in (*signature.parameters, signature.result) if formal.direction != "in"
        }
        if kinds >= {"value", "pointer"} and derivatives.level(scope, call.callee):
            message = (
                f"`{call.callee.function.name}` has both a differentiable value and a differentiable pointer as outputs"
            )
            raise Fault(message, call.span, fix="split it into two functions")

"""Values of interface type. Each use opens the value, works on the type inside, and hides that type again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import access, calls, conversions, derivatives, generics, headers, lookup, witnesses
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Overloads
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Function, FunctionRef, Interface, Property, Variable
from slangdiff.front.sema.model.types import BOOL, InterfaceType, StructType, Type, TypeParameter, is_dynamic
from slangdiff.front.sema.model.world import Lacking

if TYPE_CHECKING:
    from slangdiff.front.sema.checker.calls import Choice


def open_value(
    scope: Scope, value: tree.Expr, use: Callable[[tree.Expr], tree.Expr], changes: bool = False
) -> tree.Expr:
    """`use` applied to what `value` holds. If it `changes` that, `value` must be a place."""
    parameter = TypeParameter(str(value.type))
    scope.world.stands_for[parameter] = value.type
    variable = Variable("", parameter, value.span)
    body = use(tree.Local(value.span, parameter, variable))
    if not generics.is_erasable(body.type, parameter):
        raise Lacking(f"a result of type `{body.type}`, which depends on a dynamic type", body.span)
    body = conversions.erased(body, generics.apply(scope, body.type, {parameter: value.type}))
    found = access.target(scope, value, "change") if changes else access.StablePlace(value, [], [])
    return access.followed_by(
        found.before, tree.Open(body.span, body.type, found.place, parameter, variable, body, changes), found.after
    )


def opened_call(
    scope: Scope, choice: Choice, overloads: Overloads, arguments: list[tree.Expr], span: Span
) -> tree.Expr | None:
    """The call with one dynamic value opened, if the callee needs the type inside rather than the interface."""
    function, receiver = choice.ref.function, overloads.receiver
    if receiver and is_dynamic(receiver.type) and function.is_requirement and not function.takes_this:

        def call_on(inside: tree.Expr) -> tree.Expr:
            found = [each for each in lookup.members(scope, inside.type, function.name) if each.symbol is function]
            return calls.call(scope, replace(overloads, candidates=found, receiver=inside), arguments, span)

        return open_value(scope, receiver, call_on)
    skipped = int(function.takes_this and receiver is not None)
    for i, (formal, argument) in enumerate(
        zip(headers.signature(function).parameters[skipped:], arguments, strict=False)
    ):
        if is_dynamic(argument.type) and not overloads.generic_arguments and _wants_inside(function, formal.type):

            def call_with(inside: tree.Expr, i: int = i) -> tree.Expr:
                chosen = replace(overloads, candidates=[choice.found])
                return calls.call(scope, chosen, [*arguments[:i], inside, *arguments[i + 1 :]], span)

            return (
                None
                if overloads.modes and formal.differentiability
                else open_value(scope, argument, call_with, formal.direction != "in")
            )
    return None


def _wants_inside(function: Function, type_: Type) -> bool:
    """Whether `type_` is a generic parameter that one argument alone decides, and that the result can do without."""
    if function.is_prelude or not isinstance(type_, TypeParameter) or type_ not in calls.inferable(function):
        return False
    signature = headers.signature(function)
    uses = sum(generics.mentions(formal.type, type_) for formal in signature.parameters)
    is_constrained = any(fact.subject is type_ for fact in headers.own_facts(function))
    return uses == 1 and is_constrained and generics.is_erasable(signature.result.type, type_)


def type_test(scope: Scope, subject: tree.Expr | Type, target: Type, span: Span) -> tree.Expr:
    """`subject is target`."""
    if isinstance(subject, Type):
        return tree.TypeTest(span, BOOL, subject, target)
    if not _may_be_dynamic(subject.type):
        steps: access.Steps = [tree.Evaluate(span, subject)] if access.has_effects(subject) else []
        return access.after(steps, tree.TypeTest(span, BOOL, subject.type, target))
    return open_value(scope, subject, lambda inside: tree.TypeTest(span, BOOL, inside.type, target))


def _may_be_dynamic(type_: Type) -> bool:
    return is_dynamic(type_) or isinstance(type_, TypeParameter)


def downcast(scope: Scope, value: tree.Expr, target: Type, span: Span) -> tree.Expr:
    """`value as target`."""
    optional = StructType(scope.world.library.struct("Optional"), (target,))

    def convert(inside: tree.Expr) -> tree.Expr:
        converted = (tree.Pack if isinstance(target, InterfaceType) else tree.Assume)(span, target, inside)
        arm = tree.TypeTest(span, BOOL, inside.type, target), conversions.some(optional, converted)
        return tree.Conditional(span, optional, [arm], tree.Zero(span, optional))

    return open_value(scope, value, convert)


def narrowed(value: tree.Expr, target: Type) -> tree.Expr:
    """`value`, which is dynamic, as the type that it is known to hold."""
    parameter = TypeParameter(str(value.type))
    variable = Variable("", parameter, value.span)
    inside = tree.Assume(value.span, target, tree.Local(value.span, parameter, variable))
    return tree.Open(value.span, target, value, parameter, variable, inside)


def dispatcher(scope: Scope, ref: FunctionRef) -> FunctionRef:
    """A function with the signature of a requirement on a dynamic type, which calls it on the type inside."""
    world, requirement = scope.world, ref.function
    if ref not in world.memo:
        signature, span = headers.specialised(scope, ref), requirement.span
        try:
            body = witnesses.one_expression(signature, span, lambda parameters: _dispatch(scope, ref, parameters))
        except Lacking as lack:
            failure = tree.Unsupported(span, signature.result.type, lack.feature)
            body = witnesses.one_expression(signature, span, lambda _: failure)
        name = requirement.owner.name if isinstance(requirement.owner, Property) else requirement.name
        world.memo[ref] = witnesses.make_adapter(scope, name, span, signature, derivatives.own_level(requirement), body)
    result: FunctionRef = world.memo[ref]
    return result


def _dispatch(scope: Scope, ref: FunctionRef, parameters: list[tree.Expr]) -> tree.Expr:
    requirement, declared = ref.function, headers.signature(ref.function)
    assert isinstance(requirement.holder, Interface)
    this_type, span = requirement.holder.this_type, requirement.span
    chooser = next((i for i, formal in enumerate(declared.parameters) if formal.type is this_type), None)
    if chooser is None and requirement.is_prelude and requirement.name == "dzero":
        return tree.Zero(span, headers.specialised(scope, ref).result.type)
    if chooser is None:
        raise Lacking(f"calling `{requirement.name}` on an interface with no value to choose the type", span)

    def call_on(inside: tree.Expr) -> tree.Expr:
        callee = FunctionRef(requirement, generics.arguments_for(requirement, {**ref.bindings, this_type: inside.type}))
        signature, arguments = headers.specialised(scope, callee), []
        for i, (formal, parameter) in enumerate(zip(signature.parameters, parameters, strict=True)):
            if (
                i != chooser
                and formal.type != parameter.type
                and (formal.direction != "in" or formal.type is inside.type or not is_dynamic(parameter.type))
            ):
                raise Lacking(f"a parameter of type `{formal.type}`, which depends on a dynamic type,", span)
            arguments.append(
                inside
                if i == chooser
                else parameter
                if formal.type == parameter.type
                else narrowed(parameter, formal.type)
            )
        return tree.Call(span, signature.result.type, callee, arguments)

    return open_value(scope, parameters[chooser], call_on, declared.parameters[chooser].direction != "in")

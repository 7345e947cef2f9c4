"""Lambdas, and functions that are passed as values.

A lambda is a value of a struct of its own, which has a field for each variable that it captures and an `operator()`.
That has the highest level that its body allows, and derivatives pass through what it captures.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from slangdiff.diagnostics import Span
from slangdiff.front.prelude import variadic
from slangdiff.front.sema.checker import (
    calls,
    conversions,
    differentials,
    generics,
    headers,
    names,
    numeric,
    statements,
    type_constructors,
)
from slangdiff.front.sema.loading import declare
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Known, Overloads
from slangdiff.front.sema.model.scopes import Frame, Scope
from slangdiff.front.sema.model.symbols import Function, FunctionRef, Struct, Variable
from slangdiff.front.sema.model.types import VOID, InterfaceType, SpecialType, StructType, Type, as_type
from slangdiff.front.sema.model.world import Fault, Lacking, preset
from slangdiff.front.syntax import ast
from slangdiff.levels import Level

UNDECIDED = SpecialType("<result>")  # of a lambda, until its first `return`
FUNCTION = SpecialType("a function")


@dataclass(eq=False, repr=False)
class Overloaded(tree.Expr):
    """A function's name as an argument, until the parameter says which is meant. None is left in a checked body."""

    overloads: Overloads


def check(scope: Scope, node: ast.Lambda) -> tree.Expr:
    inner, parameters = scope.child(), []
    frame = inner.frame = Frame(None, UNDECIDED, scope.frame.this if scope.frame else None, is_lambda=True)
    for written in node.parameters:
        assert written.type
        if written.modifiers.has("out", "inout", "__ref") or written.value:
            raise Lacking("a lambda with an `out` or `inout` parameter, or with a default,", written.span)
        type_ = headers.storable(scope, written, names.resolve_type(scope, written.type))
        parameters.append(Variable(written.name, type_, written.span, no_diff=written.modifiers.has("no_diff")))
        statements.introduce(inner, parameters[-1])
    block = statements.check_block(inner, node.body)
    for failed in (each for each in tree.walk(block) if frame.result is UNDECIDED):
        if isinstance(failed, statements.Faulty | tree.Unsupported):  # so the result is not known
            raise Lacking(failed.feature, failed.span) if isinstance(failed, tree.Unsupported) else Fault()
    return _closure(scope, tree.Body(node.span, parameters, block), VOID if frame.result is UNDECIDED else frame.result)


def settle_result(scope: Scope, frame: Frame, value: tree.Expr | None) -> None:
    """The first `return` of a lambda gives its type. A later one may not be narrowed to that."""
    type_ = value.type if value else VOID
    if frame.result is UNDECIDED:
        frame.result = conversions.settled(value).type if value else VOID
    elif value and numeric.join(scope, frame.result, type_) not in (None, frame.result):
        message = f"this lambda returns `{frame.result}` first, and `{type_}` here"
        raise Fault(message, value.span, fix="convert them to one type")


def _closure(scope: Scope, body: tree.Body, result: Type) -> tree.Expr:
    world, span, nodes = scope.world, body.span, list(tree.walk(body))
    own = {*body.parameters, *(x.variable for x in nodes if isinstance(x, tree.Declare | tree.Open))}
    captured = list(dict.fromkeys(x.variable for x in nodes if isinstance(x, tree.Local) and x.variable not in own))

    def declared(variable: Variable, name: str) -> ast.Variable:
        words = ["public", *["no_diff"] * variable.no_diff]
        modifiers = ast.Modifiers([ast.Attribute(span, word) for word in words])
        return ast.Variable(variable.span, name, modifiers, Known(variable.span, variable.type))

    parameters = [declared(each, each.name) for each in body.parameters]
    marks = ast.Modifiers([ast.Attribute(span, "public"), ast.Attribute(span, "__lambda")])
    members: list[ast.Declaration] = [declared(each, each.name) for each in captured]
    bases = _interfaces(scope, [result, *(each.type for each in body.parameters)], span)
    syntax = ast.Aggregate(span, f"lambda_{span.line}_{span.column}", marks, "struct", bases, [])
    struct = declare.make(syntax, scope, scope.frame.function if scope.frame else None)
    assert isinstance(struct, Struct)
    declare.declare_members(struct)
    # No name leads to a field, so two may share one. The struct is not listed, so it is checked only as it is used.
    struct.declared += [declare.make(each, struct.inner, struct) for each in members]
    call = ast.Function(span, "operator()", marks, parameters, Known(span, result), ast.Block(span, []))
    function = declare.declare(call, struct.inner, struct)
    assert isinstance(function, Function)
    type_ = headers.self_type(struct)
    this = Variable("this", type_, span, mutable=False)
    body.block.statements[:0] = [
        tree.Declare(span, each, tree.Member(span, each.type, tree.Local(span, type_, this), field))
        for each, field in zip(captured, headers.fields(struct), strict=True)
    ]
    preset(statements.body, function, replace(body, parameters=[this, *body.parameters]))
    world.inferred[function] = Level.BACKWARD
    return tree.Construct(span, type_, [tree.Local(span, each.type, each) for each in captured])


def _interfaces(scope: Scope, types: list[Type], span: Span) -> list[ast.Expr]:
    """Those of a lambda whose result and parameters have these types."""
    is_differentiable = all(differentials.differentiability(scope, each) == "value" for each in types)
    callable_ = type_constructors.variadic_type(
        scope, "IDifferentiableFunc" if is_differentiable else "IFunc", types, span
    )
    return [Known(span, callable_), Known(span, InterfaceType(scope.world.library.interface("IDifferentiable")))]


def is_lambda(type_: Type) -> bool:
    return isinstance(type_, StructType) and type_.decl.has("__lambda")


def is_callable(type_: Type) -> bool:
    """Whether it is `IFunc` or one of its kin, which is also what a `functype` is."""
    return isinstance(type_, InterfaceType) and type_.decl.is_prelude and type_.decl.name in variadic.NAMES


def takes_functions(callee: Overloads) -> bool:
    for function in (each.function for each in callee.candidates if not each.symbol.is_prelude):
        types = [formal.type for formal in headers.signature(function).parameters]
        if any(map(is_callable, [*types, *(fact.bound for fact in headers.own_facts(function))])):
            return True
    return False


def as_value(scope: Scope, overloads: Overloads, span: Span) -> tree.Expr:
    """A function as an argument. If it has only one signature, generic arguments can be inferred from that."""
    found, *others = overloads.candidates
    bindings = (
        found.bindings if others else names.explicit_bindings(scope, found, overloads.generic_arguments or [], span)
    )
    if others or overloads.modes or not all(each in bindings for each in found.function.own_generics):
        return Overloaded(span, FUNCTION, overloads)
    ref = FunctionRef(found.function, generics.arguments_for(found.function, bindings))
    formals = headers.specialised(scope, ref).parameters[found.function.takes_this :]
    if any(formal.direction != "in" for formal in formals):
        raise Lacking("passing a function that has an `out` or `inout` parameter, or that throws,", span)
    return _calling(scope, overloads, [formal.type for formal in formals], span)


def chosen(scope: Scope, function: Overloaded, target: Type) -> tree.Expr | None:
    """The overload that takes the parameters of a callable `target`."""
    if not (isinstance(target, InterfaceType) and is_callable(target)):
        return None
    try:
        return _calling(scope, function.overloads, [as_type(each) for each in target.arguments[1:]], function.span)
    except Fault:
        return None


def _calling(scope: Scope, overloads: Overloads, types: list[Type], span: Span) -> tree.Expr:
    if overloads.receiver and not isinstance(overloads.receiver, tree.Local | tree.GlobalUse):
        raise Lacking("passing a method of anything but a variable", span)
    parameters = [Variable(f"argument{k}", each, span) for k, each in enumerate(types)]
    call = calls.call(scope, overloads, [tree.Local(span, each.type, each) for each in parameters], span)
    if any(isinstance(x, tree.Call) and x.callee.function.has("mutating") for x in tree.walk(call)):
        raise Lacking("passing a `[mutating]` method", span)
    return _closure(scope, statements.returning(parameters, call), call.type)

"""Checking the body of a function. A fault costs one statement, and the rest are still checked."""

from __future__ import annotations

from collections.abc import Callable

from slangdiff.diagnostics import Note, Span, near_miss
from slangdiff.front.sema.checker import (
    access,
    assembly,
    calls,
    constants,
    construction,
    conversions,
    expressions,
    headers,
    lambdas,
    names,
    numeric,
    packs,
    throwing,
)
from slangdiff.front.sema.loading import declare, library
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.scopes import Exit, Fact, Frame, Scope
from slangdiff.front.sema.model.symbols import Function, Variable
from slangdiff.front.sema.model.types import (
    BOOL,
    ERROR,
    INT,
    VOID,
    InterfaceType,
    StructType,
    Type,
    UnsupportedType,
    Value,
)
from slangdiff.front.sema.model.world import Fault, Lacking, query
from slangdiff.front.syntax import ast


@query
def body(function: Function) -> tree.Body:
    headers.require_sound(function)
    signature, syntax = headers.signature(function), function.syntax
    written = [None] * function.takes_this + list(syntax.parameters)
    parameters = [
        Variable(
            formal.name,
            formal.type,
            each.span if each else function.span,
            _is_mutable(each, formal.direction == "in"),
            is_copied_back=formal.direction != "in",
        )
        for formal, each in zip(signature.parameters, written, strict=True)
    ]
    if op := function.is_prelude and syntax.modifiers.get("__op", "__intrinsic"):
        operands: list[tree.Expr] = [tree.Local(each.span, each.type, each) for each in parameters]
        return returning(parameters, calls.primitive(op, operands, signature.result.type, function.span))
    if syntax.body is None:
        raise Lacking(f"calling `{function.name}`, which is declared but has no body,", function.span)
    scope = function.scope.child()
    frame = scope.frame = Frame(function, signature.result.type, parameters[0] if function.takes_this else None)
    for parameter in parameters[function.takes_this :]:
        introduce(scope, parameter)
    frame.thrown = next((each for each in parameters if each.name == ast.THROWN), None)
    start: list[tree.Stmt] = []
    if function.is_constructor:
        frame.this = Variable("this", frame.result, function.span)
        start = [_start_constructor(scope, function.span)]
    whole = check_block(scope, syntax.body)
    whole.statements[:0] = start
    if frame.this and function.is_constructor:
        whole.statements.append(tree.Return(function.span, tree.Local(function.span, frame.result, frame.this)))
    return tree.Body(function.span, parameters, whole)


@query
def nodes(function: Function) -> list[tree.Node]:
    """Every node of a body, for the checks that each look through it."""
    return list(tree.walk(body(function)))


def returning(parameters: list[Variable], value: tree.Expr) -> tree.Body:
    """A body that is one expression."""
    statement = tree.Evaluate(value.span, value) if value.type is VOID else tree.Return(value.span, value)
    return tree.Body(value.span, parameters, tree.Block(value.span, [statement]))


def _is_mutable(written: ast.Variable | None, is_input: bool) -> bool:
    return not is_input or (written is not None and not written.modifiers.has("const", "__constref", "let"))


def _frame(scope: Scope) -> Frame:
    assert scope.frame
    return scope.frame


def _start_constructor(scope: Scope, span: Span) -> tree.Stmt:
    this = _frame(scope).this
    assert this
    try:
        if isinstance(this.type, StructType):
            return tree.Declare(span, this, construction.from_fields(scope, this.type, {}, span))
    except (Fault, Lacking) as failure:
        return tree.Declare(span, this, _stand_in(scope, failure, span, this.type))
    return tree.Declare(span, this, tree.Zero(span, this.type))


def introduce(scope: Scope, variable: Variable) -> None:
    earlier = scope.locals.get(variable.name)
    if isinstance(earlier, Variable) and variable.name:
        notes = [Note("the first is here", earlier.span)]
        scope.world.record(Fault(f"`{variable.name}` is declared twice", variable.span, notes=notes))
    scope.locals[variable.name] = variable


def _stand_in(scope: Scope, failure: Fault | Lacking, span: Span, type_: Type) -> tree.Expr:
    scope.world.record(failure)
    return (
        tree.Unsupported(failure.span, type_, failure.feature) if isinstance(failure, Lacking) else Faulty(span, type_)
    )


class Faulty(tree.Expr):
    """Stands where an error was reported, so that later checks know to keep quiet."""


def _value(scope: Scope, node: ast.Expr, type_: Type, finish: Callable[[tree.Expr], tree.Expr]) -> tree.Expr:
    try:
        return finish(expressions.check(scope, node))
    except (Fault, Lacking) as failure:
        return _stand_in(scope, failure, node.span, type_)


def _condition(scope: Scope, node: ast.Expr) -> tree.Expr:
    return _value(scope, node, BOOL, lambda value: conversions.condition(scope, value))


def check_block(scope: Scope, node: ast.Block) -> tree.Block:
    return _statements(scope.child(), node.statements, node.span)


def _statements(scope: Scope, nodes: list[ast.Stmt], span: Span) -> tree.Block:
    frame, statements = _frame(scope), []
    waiting, outer_attempts, frame.attempts = len(frame.deferred), frame.attempts, {}
    for node in nodes:
        try:
            found = _statement(scope, node)
            statements += throwing.lifted(scope, frame, found) if frame.attempts else found
        except (Fault, Lacking) as failure:
            statements.append(tree.Evaluate(node.span, _stand_in(scope, failure, node.span, VOID)))
    statements += reversed(frame.deferred[waiting:])
    del frame.deferred[waiting:]
    frame.attempts = outer_attempts
    return tree.Block(span, statements)


def _statement(scope: Scope, node: ast.Stmt) -> list[tree.Stmt]:
    match node:
        case ast.Evaluate():
            values = packs.spread(scope, [node.value])
            return [tree.Evaluate(node.span, expressions.check_for_effect(scope, value)) for value in values]
        case ast.Variable() if not node.modifiers.has("static", "groupshared") or _is_local_constant(node):
            return [_variable(scope, node)]
        case ast.Function() | ast.Property():
            raise Fault(f"`{node.name}` cannot be declared inside a function", node.span, fix="move it outside")
        case ast.Declaration():
            declare.declare(node, scope, _frame(scope).function)
            return []
        case ast.Block():
            return [check_block(scope, node)]
        case ast.If():
            return [_if(scope, node)]
        case ast.Loop():
            return _loop(scope.child(), node)
        case ast.Switch():
            return [_switch(scope, node)]
        case ast.Labelled():
            return [_labelled(scope, node)]
        case ast.Defer():
            return _defer(scope, node)
        case ast.Assembly():
            return [assembly.returned(scope, node)]
        case ast.Catching():
            return [throwing.do(scope, _frame(scope), node)]
        case ast.Throw():
            error = conversions.settled(expressions.check(scope, node.value))
            return throwing.throw(scope, _frame(scope), error, node.span)
        case ast.Jump():
            return _jump(scope, node)
    assert isinstance(node, ast.Return)
    return _return(scope, node)


def _is_local_constant(node: ast.Variable) -> bool:
    """A `static const` scalar is as good as a local. A table is better shared, so it stays static."""
    return node.modifiers.has("const") and not isinstance(node.type, ast.Index) and node.value is not None


def _variable(scope: Scope, node: ast.Variable) -> tree.Stmt:
    type_ = None if node.type is None or headers.is_inferred(node) else headers.declared_type(scope, node.type)
    try:
        if type_ is None:
            value = headers.initialised(scope, node)
        elif node.value is None:
            value = construction.default(scope, names.usable(type_, node.span), node.span)
        else:
            value = conversions.coerce(scope, expressions.check(scope, node.value), type_)
    except (Fault, Lacking) as failure:
        unknown = UnsupportedType(failure.feature) if isinstance(failure, Lacking) else ERROR
        value = _stand_in(scope, failure, node.span, type_ or unknown)
    is_mutable = not node.modifiers.has("const", "let", "constexpr")
    type_ = value.type if type_ is None else headers.storable(scope, node, type_)
    variable = Variable(node.name, type_, node.span, is_mutable, node.modifiers.has("no_diff"))
    if not is_mutable:
        scope.world.constants[variable] = value
    introduce(scope, variable)
    return tree.Declare(node.span, variable, value)


def _if(scope: Scope, node: ast.If) -> tree.Stmt:
    arms = []
    for test, block in node.arms:
        if isinstance(test, ast.Variable):
            arms.append(_if_let(scope.child(), test, block))
        else:
            condition = _condition(scope, test)
            facts = _proved_by(condition)
            arms.append((condition, check_block(scope.assuming(facts) if facts else scope, block)))
    return tree.If(node.span, arms, check_block(scope, node.otherwise) if node.otherwise else None)


def _proved_by(condition: tree.Expr) -> list[Fact]:
    """Inside `if (T is IFoo)`, `T` conforms to `IFoo`."""
    if isinstance(condition, tree.TypeTest) and isinstance(condition.target, InterfaceType):
        return [Fact(condition.subject, condition.target)]
    return []


def _if_let(scope: Scope, binding: ast.Variable, block: ast.Block) -> tuple[tree.Expr, tree.Block]:
    assert binding.value
    span, steps = binding.span, list[tree.Declare | tree.Evaluate]()
    try:
        optional = expressions.check(scope, binding.value)
        if isinstance(optional.type, StructType) and library.is_named(optional.type.decl, "Conditional"):
            optional = calls.method(scope, optional, "get", [], span)
        if not (isinstance(optional.type, StructType) and library.is_named(optional.type.decl, "Optional")):
            raise Fault(f"`if let` takes an `Optional`, not `{optional.type}`", optional.span)
        held = access.temporary(optional, steps)
        test, value = (
            tree.Member(span, type_, held, field) for field, type_ in headers.field_types(scope, optional.type)
        )
        condition = access.after(steps, test)
        first: tree.Expr = value
    except (Fault, Lacking) as failure:
        unknown = UnsupportedType(failure.feature) if isinstance(failure, Lacking) else ERROR
        condition, first = _stand_in(scope, failure, span, BOOL), tree.Zero(span, unknown)
    variable = Variable(binding.name, first.type, span, mutable=False)
    introduce(scope, variable)
    return condition, tree.Block(block.span, [tree.Declare(span, variable, first), check_block(scope, block)])


def _loop(scope: Scope, node: ast.Loop) -> list[tree.Stmt]:
    frame, start = _frame(scope), _statements(scope, node.start, node.span).statements
    unroll = node.modifiers.has("ForceUnroll", "unroll") or node.span.source.is_prelude
    loop = tree.Loop(node.span, None, tree.Block(node.span, []), None, node.tests_first, None, unroll)
    if (bound := node.modifiers.get("MaxIters")) and bound.arguments:
        with scope.world.recovering():
            loop.max_iters = constants.require(scope, expressions.check(scope, bound.arguments[0]), INT)
    loop.condition = _condition(scope, node.condition) if node.condition else None
    if step := node.step:
        try:
            loop.step = expressions.check_for_effect(scope, step)
        except (Fault, Lacking) as failure:
            loop.step = _stand_in(scope, failure, step.span, VOID)
    frame.exits.append(Exit(loop, None, len(frame.deferred)))
    loop.body = check_block(scope, node.body)
    frame.exits.pop()
    return [tree.Block(node.span, [*start, loop])] if start else [loop]


def _switch(scope: Scope, node: ast.Switch) -> tree.Stmt:
    def integral(value: tree.Expr) -> tree.Expr:
        scalar = constants.scalar_of(value.type)
        if not (numeric.is_of(scope, scalar or value.type, numeric.BITS) and not numeric.is_shaped(value.type)):
            raise Fault(f"`switch` takes an integer or an enum, not `{value.type}`", value.span)
        return conversions.cast(value, INT if scalar is None or scalar is BOOL else scalar)

    frame, inner = _frame(scope), scope.child()
    switch = tree.Switch(node.span, _value(scope, node.selector, INT, integral), [])
    seen: dict[Value | None, Span] = {}
    frame.exits.append(Exit(switch, None, len(frame.deferred)))
    for case in node.cases:
        labels = _labels(scope, case, switch.selector.type, seen)
        switch.cases.append(
            tree.SwitchCase(case.span, labels, None in case.labels, _statements(inner, case.statements, case.span))
        )
    frame.exits.pop()
    return _with_shared_variables(switch)


def _labels(scope: Scope, case: ast.Case, type_: Type, seen: dict[Value | None, Span]) -> list[Value]:
    labels = []
    for written in case.labels:
        span = written.span if written else case.span
        with scope.world.recovering():
            label = constants.require(scope, expressions.check(scope, written), type_) if written else None
            if label in seen:
                raise Fault("this case appears twice", span, notes=[Note("the first is here", seen[label])])
            seen[label] = span
            labels += [] if label is None else [label]
    return labels


def _with_shared_variables(switch: tree.Switch) -> tree.Stmt:
    """A variable that one case declares and a later one uses is declared before the `switch` instead."""
    used_later: set[Variable] = set()
    shared: list[tree.Stmt] = []
    for case in reversed(switch.cases):
        for i, statement in enumerate(case.body.statements):
            if isinstance(statement, tree.Declare) and statement.variable in used_later:
                variable, span = statement.variable, statement.span
                shared.append(tree.Declare(span, variable, tree.Zero(span, variable.type)))
                store = tree.Assign(span, variable.type, tree.Local(span, variable.type, variable), statement.value)
                case.body.statements[i] = tree.Evaluate(span, store)
        used_later |= {node.variable for node in tree.walk(case) if isinstance(node, tree.Local)}
    return tree.Block(switch.span, [*shared, switch]) if shared else switch


def _labelled(scope: Scope, node: ast.Labelled) -> tree.Stmt:
    frame, block = _frame(scope), tree.Block(node.span, [], labelled=True)
    frame.exits.append(Exit(block, node.label, len(frame.deferred)))
    block.statements = check_block(scope, node.body).statements
    frame.exits.pop()
    return block


def _defer(scope: Scope, node: ast.Defer) -> list[tree.Stmt]:
    frame = _frame(scope)
    saved = frame.exits, frame.deferred, frame.handlers, frame.in_defer
    frame.exits, frame.deferred, frame.handlers, frame.in_defer = [], [], [], True
    block = check_block(scope, node.body)
    frame.exits, frame.deferred, frame.handlers, frame.in_defer = saved
    frame.deferred.append(block)
    return []


def _jump(scope: Scope, node: ast.Jump) -> list[tree.Stmt]:
    frame = _frame(scope)
    for exit_ in reversed(frame.exits):
        target, deferred = exit_.target, frame.deferred[exit_.deferred :][::-1]
        if node.keyword == "break" and exit_.label == node.label:
            return [*deferred, tree.Break(node.span, target)]
        if node.keyword == "continue" and isinstance(target, tree.Loop):
            return [*deferred, tree.Continue(node.span, target)]
    if node.label:
        fix = near_miss(node.label, [exit_.label for exit_ in frame.exits if exit_.label])
        raise Fault(f"no statement around this one is labelled `{node.label}`", node.span, fix=fix)
    raise Fault(f"`{node.keyword}` is not inside a loop{' or a `switch`' * (node.keyword == 'break')}", node.span)


def _return(scope: Scope, node: ast.Return) -> list[tree.Stmt]:
    frame, span = _frame(scope), node.span
    name = f"`{frame.function.name}`" if frame.function else "this lambda"
    if frame.in_defer:
        raise Fault("a deferred statement cannot `return`", span)
    deferred = frame.deferred[::-1]
    value = expressions.check(scope, node.value) if node.value else None
    if frame.is_lambda:
        lambdas.settle_result(scope, frame, value)
    if value is None:
        if frame.function and frame.function.is_constructor and frame.this:
            return [*deferred, tree.Return(span, tree.Local(span, frame.result, frame.this))]
        if names.usable(frame.result, span) is not VOID:
            raise Fault(f"{name} must return a `{frame.result}`", span)
        return [*deferred, tree.Return(span, None)]
    if frame.result is VOID:
        if value.type is not VOID:
            raise Fault(f"{name} returns `void`, so it cannot return a value", value.span)
        return [tree.Evaluate(span, value), *deferred, tree.Return(span, None)]
    steps: access.Steps = []
    value = conversions.coerce(scope, value, frame.result)
    if deferred:
        value = access.temporary(value, steps)
    return [*steps, *deferred, tree.Return(span, value)]

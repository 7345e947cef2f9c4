"""`throw`, `try` and `catch`, spelled out as jumps.

A function that throws has a first parameter `out Optional<E> throws`, which the parser adds. A `throw` sets that and
returns, or inside a `do`, sets the variable of a `catch` and jumps there. No expression can jump, so each `try` is
moved out to statements of its own, after whatever its expression evaluates first.
"""

from __future__ import annotations

import copy
from dataclasses import replace

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import (
    access,
    calls,
    conversions,
    derivatives,
    expressions,
    generics,
    headers,
    names,
    statements,
)
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Overloads
from slangdiff.front.sema.model.scopes import Frame, Handler, Scope
from slangdiff.front.sema.model.symbols import Variable
from slangdiff.front.sema.model.types import BOOL, VOID, StructType, as_type
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast


def do(scope: Scope, frame: Frame, node: ast.Catching) -> tree.Stmt:
    """Each `catch` follows a block that a `throw` leaves, and that holds the body and the earlier ones."""
    span, whole, handlers = node.span, tree.Block(node.span, [], labelled=True), []
    for written, _ in node.handlers:
        variable = None
        if written and written.type:
            variable = Variable(written.name, names.resolve_type(scope, written.type), written.span, mutable=False)
        handlers.append(Handler(variable, tree.Block(span, [], labelled=True), len(frame.deferred)))
    frame.handlers += reversed(handlers)
    so_far: list[tree.Stmt] = [statements.check_block(scope, node.body)]
    del frame.handlers[-len(handlers) :]
    for handler, (_, body) in zip(handlers, node.handlers, strict=True):
        falls = tree.falls_through(tree.Block(span, so_far))
        handler.target.statements = [*so_far, *[tree.Break(span, whole)] * falls]
        inner = scope.child()
        if handler.variable:
            statements.introduce(inner, handler.variable)
        so_far = [handler.target, statements.check_block(inner, body)]
    caught = [each.variable for each in handlers if each.variable]
    whole.statements = [*(tree.Declare(span, each, tree.Zero(span, each.type)) for each in caught), *so_far]
    return whole


def throw(scope: Scope, frame: Frame, error: tree.Expr, span: Span) -> list[tree.Stmt]:
    def leave(variable: Variable | None, value: tree.Expr, deferred: int, jump: tree.Stmt) -> list[tree.Stmt]:
        kept = tree.Assign(span, value.type, tree.Local(span, value.type, variable), value) if variable else value
        return [tree.Evaluate(span, kept), *frame.deferred[deferred:][::-1], jump]

    for handler in reversed(frame.handlers):
        if handler.variable is None or handler.variable.type == error.type:
            return leave(handler.variable, error, handler.deferred, tree.Break(span, handler.target))
    if frame.thrown is None or frame.in_defer:
        fix = "put it in `do { ... } catch`" + f", or declare the function `throws {error.type}`" * (not frame.in_defer)
        raise Fault(f"nothing catches this `{error.type}`", span, fix=fix)
    optional = frame.thrown.type
    assert isinstance(optional, StructType)
    value = conversions.some(optional, conversions.coerce(scope, error, as_type(optional.arguments[0])))
    return leave(
        frame.thrown, value, 0, tree.Return(span, None if frame.result is VOID else tree.Zero(span, frame.result))
    )


def attempt(scope: Scope, node: ast.Prefix) -> tree.Expr:
    """`try call`. The frame keeps what must follow it until `lifted` puts that in place."""
    frame, call, span = scope.frame, node.operand, node.span
    if frame is None or not (frame.function or frame.is_lambda):
        raise Fault("`try` can be used only inside a function", span)
    callee = names.resolve(scope, call.base) if isinstance(call, ast.Call) else None
    if isinstance(callee, tree.Expr):
        callee = names.member(scope, callee, "operator()", call.span, call.span)
    types = _thrown_by(scope, callee) if isinstance(callee, Overloads) else []
    if not (types and isinstance(call, ast.Call) and isinstance(callee, Overloads)):
        raise Fault("`try` goes before the call of a function that `throws`", span)
    arguments, faults = expressions.arguments(scope, callee, call.arguments), []
    for type_ in types:
        steps: access.Steps = []
        thrown = tree.Local(span, type_, Variable(ast.THROWN, type_, span))
        steps.append(tree.Declare(span, thrown.variable, tree.Zero(span, type_)))
        try:
            value = calls.call(scope, callee, [thrown, *arguments], call.span)
        except Fault as fault:
            faults.append(fault)
            continue
        has_value, error = (tree.Member(span, part, thrown, field) for field, part in headers.field_types(scope, type_))
        result = tree.Sequence(span, value.type, steps, value)
        frame.attempts[result] = tree.If(span, [(has_value, tree.Block(span, throw(scope, frame, error, span)))], None)
        return result
    raise faults[0]


def _thrown_by(scope: Scope, callee: Overloads) -> list[StructType]:
    """The `Optional` that each overload takes."""
    found: dict[StructType, None] = {}
    for each in callee.candidates:
        function = each.function
        for formal in (x for x in headers.signature(function).parameters if x.name == ast.THROWN):
            given = (callee.generic_arguments or [])[: len(function.own_generics)]
            bindings = names.explicit_bindings(scope, each, given, callee.span)
            is_open = any(generics.mentions(formal.type, x) for x in function.own_generics if x not in bindings)
            if is_open or "bwd" in callee.modes or (callee.modes and formal.differentiability):
                raise Lacking("`try` with an error whose type is inferred, or of this derivative,", callee.span)
            type_ = generics.apply(scope, formal.type, bindings)
            assert isinstance(names.usable(type_, callee.span), StructType) and isinstance(type_, StructType)
            found[type_] = None
    return list(found)


def lifted(scope: Scope, frame: Frame, given: list[tree.Stmt]) -> list[tree.Stmt]:
    """The same statements, with each `try` in their own expressions moved before them."""
    lifter = _Lifter(scope, frame)
    for statement in given:
        lifter.statement(statement)
    return lifter.statements


class _Lifter:
    def __init__(self, scope: Scope, frame: Frame) -> None:
        self.scope, self.frame = scope, frame
        self.statements: list[tree.Stmt] = []

    def tries(self, node: tree.Node | None) -> bool:
        return node is not None and any(each in self.frame.attempts for each in tree.walk(node))

    def block(self, *inner: tree.Stmt) -> tree.Block:
        return tree.Block(inner[0].span, lifted(self.scope, self.frame, list(inner)))

    def statement(self, node: tree.Stmt) -> None:
        match node:
            case tree.Declare() | tree.Evaluate() | tree.Return() if node.value:
                node.value = self.value(node.value)
            case tree.Switch():
                node.selector = self.value(node.selector)
            case tree.If():
                later = next((k for k, (test, _) in enumerate(node.arms) if k and self.tries(test)), None)
                if later:
                    rest = tree.If(node.span, node.arms[later:], node.otherwise)
                    node.arms, node.otherwise = node.arms[:later], self.block(rest)
                node.arms[0] = self.value(node.arms[0][0]), node.arms[0][1]
            case tree.Block():
                node.statements = (
                    lifted(self.scope, self.frame, node.statements) if self.tries(node) else node.statements
                )
            case tree.Loop() if self.tries(node):
                raise Lacking("`try` in the condition or the step of a loop", node.span)
        self.statements.append(node)

    def value(self, node: tree.Expr) -> tree.Expr:
        if not self.tries(node):
            return node
        match node:
            case tree.Sequence():
                for step in node.steps:
                    self.statement(step)
                result = self.value(node.result)
                if test := self.frame.attempts.pop(node, None):
                    result = self.kept(result)
                    self.statements.append(test)
                return result
            case tree.Logical():
                first, *rest = node.operands
                if not rest:
                    return self.value(first)
                others, decided = replace(node, operands=rest), tree.Literal(node.span, BOOL, not node.is_and)
                chosen, otherwise = (others, decided) if node.is_and else (decided, others)
                return self.value(tree.Conditional(node.span, BOOL, [(first, chosen)], otherwise))
            case tree.Conditional():
                return self.choice(node)
            case tree.Open() if self.tries(node.body):
                raise Lacking("`try` in an argument of a method of an interface value", node.span)
        return self.operands(node)

    def kept(self, value: tree.Expr) -> tree.Expr:
        """Evaluate it now."""
        steps: access.Steps = []
        if value.type is VOID:
            self.statements.append(tree.Evaluate(value.span, value))
            return tree.Zero(value.span, VOID)
        result = access.temporary(value, steps)
        self.statements += steps
        return result

    def choice(self, node: tree.Conditional) -> tree.Expr:
        result = self.kept(tree.Zero(node.span, node.type))

        def giving(value: tree.Expr) -> tree.Block:
            store = value if node.type is VOID else tree.Assign(value.span, node.type, result, value)
            return self.block(tree.Evaluate(value.span, store))

        self.statement(tree.If(node.span, [(test, giving(value)) for test, value in node.arms], giving(node.otherwise)))
        return result

    def operands(self, node: tree.Expr) -> tree.Expr:
        """Those before the last that has a `try` are evaluated first. A place stays one, and is found afterwards."""
        operands = [each for each in tree.children(node) if isinstance(each, tree.Expr)]
        last, places = max(k for k, each in enumerate(operands) if self.tries(each)), self.places(node)
        moved: list[tree.Expr] = []
        for k, operand in enumerate(operands):
            operand = self.value(operand)
            moved.append(self.kept(operand) if k < last and operands[k] not in places else operand)
        result, remaining = copy.copy(node), iter(moved)
        for name, held in vars(node).items():
            if isinstance(held, tree.Expr):
                setattr(result, name, next(remaining))
            elif isinstance(held, list):
                setattr(result, name, [next(remaining) for _ in held])
        return result

    def places(self, node: tree.Expr) -> list[tree.Expr]:
        match node:
            case tree.Assign():
                return [node.target]
            case tree.Index():
                return [node.base]
            case tree.BuiltinCall() if node.atomic:
                return node.operands[:1]
            case tree.Call():
                signature = derivatives.derive(self.scope, headers.specialised(self.scope, node.callee), node.modes)
                return [
                    x
                    for x, formal in zip(node.arguments, signature.parameters, strict=True)
                    if formal.direction != "in"
                ]
        return []

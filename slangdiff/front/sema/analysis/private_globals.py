"""Letting derivatives pass through the globals that belong to each invocation, in a dialect that infers them.

Such a global becomes a parameter. A function that reaches one gets a twin, which has its body and takes the globals
too, and every call goes to the twin. The function itself is then only the way in from outside: it declares the globals
as locals, gives them their first values, and calls its twin.
"""

from __future__ import annotations

from dataclasses import replace

from slangdiff.front.sema.analysis import reach
from slangdiff.front.sema.checker import construction, differentials, headers, statements, witnesses
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import (
    Direction,
    Extension,
    Formal,
    Function,
    FunctionRef,
    Global,
    Interface,
    Signature,
    Struct,
    Variable,
)
from slangdiff.front.sema.model.types import InterfaceType
from slangdiff.front.sema.model.world import World, preset
from slangdiff.levels import Level


def make_parameters(world: World, functions: list[Function]) -> list[Function]:
    """The functions, which are given callees first, with each twin before its original."""
    own = [x for x in world.symbols if isinstance(x, Global) and x.scope.module.dialect.infers and not x.generics]
    own = [variable for variable in own if variable.storage in ("static", "const")]
    if not own or not _has_only_plain_calls(world, functions):
        return functions
    reached = reach.Reach(functions)
    _settle_storage(own, reached)
    twins = _Twins([variable for variable in own if variable.storage == "static"], reached)
    made = [twins.split(function) for function in functions]
    entered = [function for function, twin in zip(functions, made, strict=True) if twin]
    for function in entered:
        twins.enter(function)
    return [twin or function for function, twin in zip(functions, made, strict=True)] + entered


def _has_only_plain_calls(world: World, functions: list[Function]) -> bool:
    """A call through an interface or a derivative has a fixed signature. Globals then stay, and hold no derivative."""
    bases = [base for each in world.symbols if isinstance(each, Struct) for base in headers.bases(each)]
    calls = [node for each in functions for node in statements.nodes(each) if isinstance(node, tree.Call)]
    return not (
        any(isinstance(each, Interface | Extension) or each.traits.links for each in world.symbols)
        or any(isinstance(base, InterfaceType) for base in bases)
        or any(call.modes for call in calls)
    )


def _settle_storage(variables: list[Global], reached: reach.Reach) -> None:
    """What nothing writes is a constant, or an input, unless its value comes from something that is no constant."""
    everything = [*reached.of_function.values(), *map(reached.of_initial_value, variables)]
    unwritten = set(variables) - {x for found in everything for x, is_written in found.items() if is_written}
    for variable in reached.in_order(variables):
        if variable not in unwritten:
            continue
        if variable.has("varying"):
            variable.storage = "uniform"
        elif reach.initial_value(variable):
            is_constant = all(each.storage == "const" for each in reached.of_initial_value(variable))
            variable.storage = "const" if is_constant else "static"


class _Twins:
    def __init__(self, variables: list[Global], reached: reach.Reach) -> None:
        self._reached = reached
        self._variables = variables
        self._locals: dict[Global, Variable] = {}
        self._twins: dict[Function, tuple[Function, list[Global], list[Global]]] = {}
        self._declarations: dict[Global, tree.Declare] = {}

    def _local(self, variable: Global) -> Variable:
        if variable not in self._locals:
            self._locals[variable] = Variable(variable.name, headers.variable_type(variable), variable.span)
        return self._locals[variable]

    def split(self, function: Function) -> Function | None:
        """Those that it writes come first, so that an `out` argument is copied back over them, and not before them.

        Those that it only reads come last, so that they are read after any argument has changed them.
        """
        found = self._reached.of_function[function]
        written, read = ([x for x in self._variables if found.get(x) is wanted] for wanted in (True, False))
        if not written and not read:
            return None
        scope, signature, body = function.scope, headers.signature(function), statements.body(function)

        def formal(direction: Direction, variable: Global) -> Formal:
            type_ = self._local(variable).type
            return Formal(variable.name, type_, direction, differentials.differentiability(scope, type_))

        formals = *(formal("inout", x) for x in written), *signature.parameters, *(formal("in", x) for x in read)
        wider = Signature(formals, signature.result)
        body.parameters = [*map(self._local, written), *body.parameters, *map(self._local, read)]
        twin = witnesses.make_adapter(scope, function.qualified_name, function.span, wider, Level.NONE, body).function
        twin.traits = function.traits
        if function in scope.world.inferred:
            scope.world.inferred[twin] = Level.BACKWARD
        self._twins[function] = twin, written, read
        reach.rewrite_body(twin, self._redirect)
        return twin

    def _redirect(self, node: tree.Expr) -> tree.Expr:
        def use(variable: Global) -> tree.Expr:
            return tree.Local(node.span, self._local(variable).type, self._local(variable))

        if isinstance(node, tree.GlobalUse) and node.ref.variable in self._variables:
            return use(node.ref.variable)
        if isinstance(node, tree.Call) and node.callee.function in self._twins:
            twin, written, read = self._twins[node.callee.function]
            arguments = [*map(use, written), *node.arguments, *map(use, read)]
            return replace(node, callee=FunctionRef(twin, node.callee.arguments), arguments=arguments)
        return node

    def enter(self, function: Function) -> None:
        """Make the body of `function` the way in to its twin."""
        signature, span = headers.signature(function), function.span

        def call(arguments: list[tree.Expr]) -> tree.Expr:
            ref = FunctionRef(function, function.generics)
            return self._redirect(tree.Call(span, signature.result.type, ref, arguments))

        body = witnesses.one_expression(signature, span, call)
        body.block.statements[:0] = map(self._declaration, self._needed(function))
        preset(statements.body, function, body)
        preset(statements.nodes, function, list(tree.walk(body)))

    def _needed(self, function: Function) -> list[Global]:
        """Those that it reaches, and any whose initial value may change one, in the order of the file."""
        wanted = set(self._reached.in_order(self._reached.of_function[function]))
        for variable in reversed(self._variables):
            if any(is_written and x in wanted for x, is_written in self._reached.of_initial_value(variable).items()):
                wanted.update(self._reached.in_order([variable]))
        ordered = self._reached.in_order(variable for variable in self._variables if variable in wanted)
        return [variable for variable in ordered if variable in self._variables]

    def _declaration(self, variable: Global) -> tree.Declare:
        if variable not in self._declarations:
            local, value = self._local(variable), reach.initial_value(variable)
            first = value or construction.default(variable.scope, local.type, variable.span)
            value = reach.rewrite(reach.copied(variable, first), self._redirect)
            self._declarations[variable] = tree.Declare(variable.span, local, value)
        return self._declarations[variable]

"""Finding derivatives that are lost on the way to a differentiable output.

A derivative is lost in a call to a function that cannot be differentiated, and in a store to a place that cannot hold
one. That is harmless if the value only decides a branch or an index. So the body is interpreted abstractly: each value
is a set of marks, which say that a part of it carries a derivative or should have, and a loss is an error only if its
mark arrives at an output.

A function that touches globals or buffers is first traced: interpreted at `Level.NONE`, with an `Origin` in place of
the losses that it may be given. Where those end up tells each caller where its own go.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from slangdiff.diagnostics import Diagnostic, Note, Span, error
from slangdiff.front.sema.analysis.control_flow import ControlFlow
from slangdiff.front.sema.analysis.losses import lost_in_call, lost_in_store
from slangdiff.front.sema.analysis.marks import (
    ACTIVE,
    CLEAN,
    RESULT,
    SINK,
    Loss,
    Marks,
    MemberChain,
    Origin,
    State,
    Summary,
    is_active,
    lose,
    losses,
    whole,
)
from slangdiff.front.sema.analysis.places import POINTED, Aliases, followed, root_of, written
from slangdiff.front.sema.checker import derivatives, differentials, headers, lambdas, numeric, statements
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Field, Formal, Function, Global, Signature, Variable
from slangdiff.front.sema.model.types import (
    VOID,
    ArrayType,
    BufferType,
    EnumType,
    PointerType,
    StructType,
    Type,
    without_arrays,
)
from slangdiff.ir.intrinsics import INTRINSICS
from slangdiff.levels import Level

_FLAT_OPS = frozenset(("detach", "floor", "ceil", "trunc", "round"))
_PARTED_DEPTH = 3  # structs within structs, past which an origin is not told apart by member


def summarise(function: Function, level: Level, known: dict[Function, Summary], all_tensors: bool = False) -> Summary:
    """Analyse a function whose body is differentiated at `level`, given the summaries of those that it calls."""
    summary, body = Summary(level=level, all_tensors=all_tensors), statements.body(function)
    aliases, touches_buffers = Aliases(function, lambda callee: known.get(callee, Summary()).reads), False
    for node in statements.nodes(function):
        touches_buffers |= isinstance(node, tree.Expr) and isinstance(node.type, BufferType)
        for place, _ in written(node):
            summary.writes |= {key for key in aliases.keys(place) if not isinstance(key, Variable)}
        summary.reads.update(*map(aliases.keys, followed(node)))
        if isinstance(node, tree.Index | tree.Local) and root_of(node) is POINTED:
            summary.reads |= aliases.keys(node)
            summary.writes |= aliases.keys(node) if isinstance(node, tree.Local) else set()
        elif isinstance(node, tree.GlobalUse) and node.ref.variable.storage != "const":
            summary.reads.add(node.ref.variable)
        elif isinstance(node, tree.Call):
            callee = known.get(node.callee.function, Summary())
            summary.reads |= callee.reads
            summary.writes.update(*(aliases.in_caller(key, node) for key in callee.writes))
            summary.originates |= not node.no_diff and _originates(function, node.callee.function, known)
            summary.tracks |= not node.no_diff and (callee.tracks or _tracks(node, all_tensors))
    summary.tracks &= not function.traits.is_flat
    summary.originates &= level > Level.NONE
    if summary.reads or summary.writes or touches_buffers:
        traced = replace(summary, leaks={})
        _Interpreter(function, Level.NONE, known, traced, aliases).run(body)
        summary.moves = traced.leaks
    if level > Level.NONE:
        _Interpreter(function, level, known, summary, aliases).run(body)
    return summary


def _originates(caller: Function, callee: Function, known: dict[Function, Summary]) -> bool:
    if callee.is_requirement:
        return not callee.is_prelude and derivatives.own_level(callee) > Level.NONE
    return derivatives.may_be_customised(caller.scope, callee) or (callee in known and known[callee].originates)


def _tracks(call: tree.Call, all_tensors: bool) -> bool:
    """Whether it is a tensor's own load or store, with a derivative."""
    if not (call.callee.function.is_prelude and call.callee.function.has("__tracks")):
        return False
    tensor = call.arguments[0]
    while not _is_graded(tensor.type) and isinstance(tensor, tree.Member) and tensor.field.is_prelude:
        tensor = tensor.base  # it was seen as its base struct
    return all_tensors or _is_graded(tensor.type)


def _is_graded(type_: Type) -> bool:
    return isinstance(type_, StructType) and type_.decl.has("__graded")


class _Interpreter(ControlFlow):
    def __init__(
        self, function: Function, level: Level, known: dict[Function, Summary], summary: Summary, aliases: Aliases
    ) -> None:
        super().__init__()
        self.function, self.scope, self.level = function, function.scope, level
        self.known, self.summary, self.aliases = known, summary, aliases
        self.is_tracing = level is Level.NONE
        self.signature = headers.signature(function)
        self.parameters: list[Variable] = []
        self.reported: set[Diagnostic] = set()

    def run(self, body: tree.Body) -> None:
        self.parameters = body.parameters
        for i, (variable, formal) in enumerate(zip(body.parameters, self.signature.parameters, strict=True)):
            if self.is_tracing and formal.direction != "out":
                self.state[variable] = self._origins(i, formal.type)
            elif formal.differentiability and formal.direction != "out":
                self.state[variable] = ACTIVE
        for key in self.summary.reads if self.is_tracing else ():
            self.state[key] = self._origins(key, headers.variable_type(key) if isinstance(key, Global) else VOID)
        for variable in (each for each in body.parameters if each.is_addressed):
            self._declare(variable, self.state.pop(variable, CLEAN))
        self.statement(body.block)
        if self.is_live:
            self._leave(CLEAN, body.span)

    def _origins(self, key: Hashable, type_: Type, path: MemberChain = ()) -> Marks:
        type_ = without_arrays(type_)
        if not isinstance(type_, StructType) or len(path) == _PARTED_DEPTH:
            return frozenset({(path, Origin(key, path))})
        parts = headers.field_types(self.scope, type_)
        return CLEAN.union(*(self._origins(key, part, (*path, member)) for member, part in parts))

    def statement(self, node: tree.Stmt) -> None:
        match node:
            case tree.Declare():
                self._declare(node.variable, self.value(node.value))
            case tree.Evaluate():
                self.value(node.value)
            case tree.Return():
                self._leave(self.value(node.value) if node.value else CLEAN, node.span)
                self.is_live = False
            case _:
                super().statement(node)

    def _declare(self, variable: Variable, value: Marks) -> None:
        value = CLEAN if variable.no_diff else value
        if variable.is_addressed:
            self._store(tree.Local(variable.span, variable.type, variable), value, variable.span)
        else:
            self._set(variable, value)

    def _leave(self, result: Marks, span: Span) -> None:
        self._output(RESULT, self.signature.result, result, span)
        for i, (variable, formal) in enumerate(zip(self.parameters, self.signature.parameters, strict=True)):
            if formal.direction != "in":
                self._output(i, formal, self.state.get(variable, CLEAN), variable.span)
        for key in self.summary.writes & self.state.keys():
            self._leak(key, self.state[key])

    def _leak(self, key: Hashable, value: Marks) -> None:
        self.summary.leaks[key] = self.summary.leaks.get(key, CLEAN) | value

    def _output(self, key: int, formal: Formal, value: Marks, span: Span) -> None:
        for path, loss in losses(value):
            if self.is_tracing:
                self._leak(key, frozenset({(path, loss)}))
            elif loss and formal.differentiability and self._is_differentiable(formal.type, path):
                self._report(loss, span)
            elif not formal.no_diff and not any(part.has("no_diff") for part in path if not formal.differentiability):
                self._leak(key, frozenset({(path, loss)}))

    def _is_differentiable(self, type_: Type, path: MemberChain) -> bool:
        for part in path:
            type_ = without_arrays(type_)
            if not isinstance(type_, StructType):
                return True
            if not differentials.carries_derivative(self.scope, type_, part):
                return False
            type_ = headers.field_types(self.scope, type_)[part.index][1]
        return True

    def _report(self, loss: Loss, span: Span) -> None:
        if isinstance(loss, Origin):
            self._leak(SINK, frozenset({((), loss)}))
        elif loss not in self.reported:
            self.reported.add(loss)
            is_far = (span.source, span.line) != (loss.span.source, loss.span.line)
            notes = [*loss.notes, *[Note(f"the value reaches an output of `{self.function.name}` here", span)] * is_far]
            self.summary.errors.append(error(loss.message, loss.span, loss.cause, loss.fix, notes))

    def value(self, expr: tree.Expr) -> Marks:
        marks = self._marks(expr)
        return marks if marks and self._may_hold_floats(expr.type) else CLEAN

    def _may_hold_floats(self, type_: Type) -> bool:
        if isinstance(type_, PointerType):
            return False
        if isinstance(type_, ArrayType):
            return self._may_hold_floats(type_.element)
        if isinstance(type_, StructType) and not differentials.differentiability(self.scope, type_):
            headers.require_finite(type_.decl)
            return any(self._may_hold_floats(part) for _, part in headers.field_types(self.scope, type_))
        kinds = numeric.kinds(self.scope, type_)
        return "float" in kinds if kinds else not isinstance(type_, EnumType)

    def _marks(self, expr: tree.Expr) -> Marks:
        match expr:
            case tree.Local() if expr.variable.is_addressed:
                return whole([self._contents(expr)])
            case tree.Index(base=tree.Expr(type=PointerType())):
                self.value(expr.base)
                self.value(expr.index)
                return whole([self._contents(expr)])
            case tree.Local() if isinstance(expr.type, BufferType):
                return self._contents(expr) | self.state.get(expr.variable, CLEAN)
            case tree.Local() | tree.GlobalUse():
                return self.state.get(root_of(expr), CLEAN)
            case tree.Member():
                return self._member(expr)
            case tree.Index():
                base = self.value(expr.base)
                self.value(expr.index)
                return self._contents(expr) if isinstance(expr.type, BufferType) else base
            case tree.Assign():
                self._store(expr.target, value := self.value(expr.value), expr.span)
                return value
            case tree.Call():
                return self._call(expr)
            case tree.BuiltinCall() if expr.atomic:
                held, *operands = map(self.value, expr.operands)
                self._store(expr.operands[0], held | whole(operands), expr.span)
                return held
            case tree.Construct() if isinstance(expr.type, StructType):
                return self._construct(expr, expr.type)
            case tree.Conditional():
                return self._branch([*expr.arms], expr.otherwise)
            case tree.Logical():
                return self._branch([(operand, None) for operand in expr.operands], None)
            case tree.Sequence():
                for step in expr.steps:
                    self.statement(step)
                return self.value(expr.result)
            case tree.Open():
                self._set(expr.variable, self.value(expr.value))
                result = self.value(expr.body)
                if expr.writes_back:
                    self._store(expr.value, self.state.get(expr.variable, CLEAN), expr.span)
                return result
            case tree.Pack():
                return self._pack(expr)
        values = [self.value(operand) for operand in tree.children(expr) if isinstance(operand, tree.Expr)]
        return self._combine(expr, values) if any(values) else CLEAN

    def _combine(self, expr: tree.Expr, values: list[Marks]) -> Marks:
        if isinstance(expr, tree.Op) and expr.name in _FLAT_OPS:
            return CLEAN
        if isinstance(expr, tree.BuiltinCall):
            fix = "pass `detach(...)` if no derivative is wanted"
            how = f"in `{expr.name}`" if expr.name in INTRINSICS else "when the bytes of a value are reused"
            return lose(whole(values), error(f"a derivative is lost {how}", expr.span, fix=fix))
        return CLEAN.union(*values)

    def _contents(self, buffer: tree.Expr) -> Marks:
        return CLEAN.union(*(self.state.get(key, CLEAN) for key in self.aliases.keys(buffer)))

    def _member(self, expr: tree.Member) -> Marks:
        base = self.value(expr.base)
        if isinstance(expr.type, BufferType):
            return self._contents(expr)
        passes = is_active(base) and self._holds_derivative(expr)
        return frozenset(
            (path[1:], mark) for path, mark in base if path[:1] in ((), (expr.field,)) and (mark or passes)
        )

    def _holds_derivative(self, member: tree.Member) -> bool:
        struct = member.base.type
        if isinstance(struct, StructType) and differentials.differentiability(self.scope, struct) == "pointer":
            return differentials.differentiability(self.scope, member.type) == "pointer"
        return isinstance(struct, StructType) and differentials.carries_derivative(self.scope, struct, member.field)

    def _construct(self, expr: tree.Construct, struct: StructType) -> Marks:
        result = CLEAN
        for part, member in zip(expr.parts, headers.fields(struct.decl), strict=False):
            value = self.value(part)
            if is_active(value) and not self._holds_derivative(tree.Member(part.span, part.type, expr, member)):
                value = lose(value, lost_in_store(f"{struct}.{member.name}", part.span, struct, member))
            result |= {((member, *path), mark) for path, mark in value}
        return result

    def _pack(self, expr: tree.Pack) -> Marks:
        value = whole([self.value(expr.value)])
        if not is_active(value) or differentials.differentiability(self.scope, expr.type):
            return value
        message = f"the derivative of `{expr.value.span.text}` is dropped, since `{expr.type}` is not differentiable"
        if lambdas.is_lambda(expr.value.type):
            lost = f"the derivative of what this lambda captures is lost, since `{expr.type}` is not differentiable"
            return lose(
                value, error(lost, expr.span, fix="make that a parameter of the lambda, or capture `detach(...)`")
            )
        self.scope.world.warn(
            message, expr.span, fix="make the interface inherit `IDifferentiable`, or write `detach(...)`"
        )
        return losses(value)

    def _set(self, key: Hashable, value: Marks) -> None:
        if value:
            self.state[key] = value
        else:
            self.state.pop(key, None)

    def _add(self, key: Hashable, value: Marks) -> None:
        self._set(key, self.state.get(key, CLEAN) | value)

    def _store(self, place: tree.Expr, value: Marks, span: Span) -> None:
        root, path, is_whole = root_of(place), list[Field](), True
        blocker: tree.Member | None = None
        step = place
        while isinstance(step, tree.Member | tree.Index | tree.Swizzle) and not isinstance(step.type, BufferType):
            if isinstance(step, tree.Member):
                path.insert(0, step.field)
                blocker = blocker or (step if is_active(value) and not self._holds_derivative(step) else None)
            elif isinstance(step, tree.Index):
                self.value(step.index)
            is_whole &= isinstance(step, tree.Member)
            step = step.base
        if isinstance(step, tree.Local) and step.variable.no_diff and not isinstance(step.type, BufferType):
            return
        is_plain = root in self.parameters and self.signature.parameters[self.parameters.index(root)].no_diff
        if blocker:
            value = lose(value, lost_in_store(place.span.text, span, blocker.base.type, blocker.field))
        elif value and (is_plain or not isinstance(root, Variable)):
            value = lose(value, lost_in_store(place.span.text, span, None, None))
        prefix, value = ((), whole([value])) if root is POINTED else (tuple(path), value)
        if is_whole and not isinstance(root, BufferType) and root is not POINTED:
            self._set(root, frozenset(x for x in self.state.get(root, CLEAN) if x[0][: len(prefix)] != prefix))
        for key in self.aliases.keys(place):
            self._add(key, frozenset((prefix + inner, mark) for inner, mark in value))

    def _call(self, call: tree.Call) -> Marks:
        callee, scope = call.callee.function, self.scope
        signature = derivatives.derive(scope, headers.specialised(scope, call.callee), call.modes)
        passed = list(zip(signature.parameters, call.arguments, strict=True))
        values = [CLEAN if formal.direction == "out" else self.value(argument) for formal, argument in passed]
        summary = self.known.get(callee, Summary())
        is_custom = derivatives.may_be_customised(scope, callee)
        if call.no_diff or (callee.traits.is_flat and not is_custom):
            kept, made, leaks = [CLEAN] * len(values), CLEAN, State()
        else:
            kept, made, leaks = self._through(call, signature, values, summary)
        # What it does with globals and buffers is followed. Any other argument may reach every output.
        is_traced = summary.moves is not None and not (is_custom or call.modes)
        is_followed = [is_traced and isinstance(formal.type, BufferType) for formal in signature.parameters]
        shared = made | whole(value for value, is_apart in zip(kept, is_followed, strict=True) if not is_apart)
        shared |= CLEAN if call.no_diff else whole(map(self._contents, followed(call)))
        given = State() if call.no_diff else self._effects(call, summary, kept, leaks)
        for buffer, _ in written(call) if callee.has("__stores") and shared else ():
            for key in self.aliases.keys(buffer):
                self._add(key, shared)
        if call.modes and not is_custom:
            shared |= whole(given.values())
        if is_traced and (self.is_tracing or self._level_of(call) >= self.level):
            for _, loss in summary.moved(SINK, given):
                assert loss
                self._report(loss, call.span)
        outputs = [(i, formal) for i, (formal, _) in enumerate(passed) if formal.direction != "in"]
        if not any(formal.differentiability for formal in (signature.result, *(formal for _, formal in outputs))):
            self._check_sink(call, signature, values)

        def output(key: int, formal: Formal) -> Marks:
            own = (shared | summary.moved(key, given)) if is_traced else shared
            own = CLEAN if formal.no_diff else own if formal.differentiability else losses(own)
            return own | leaks.get(key, CLEAN)

        for i, formal in outputs:
            self._store(call.arguments[i], output(i, formal), call.span)
        return output(RESULT, signature.result)

    def _effects(self, call: tree.Call, summary: Summary, arguments: list[Marks], leaks: State) -> State:
        """Mark the globals and buffers that a call writes. Returns what it is given, by the keys of origins."""
        given: State = {key: self.state[key] for key in summary.reads & self.state.keys()}
        if call.modes:  # a derivative's parameters are not those of its function
            given |= dict.fromkeys(range(len(headers.signature(call.callee.function).parameters)), whole(arguments))
        else:
            given.update(enumerate(arguments))
        for key in summary.writes:
            value = leaks.get(key, CLEAN) | summary.moved(key, given)
            for target in self.aliases.in_caller(key, call) if value else ():
                self._add(target, value)
        for i, argument in enumerate(call.arguments):  # a buffer that it both names and is passed
            for key in self.aliases.keys(argument) & summary.reads if isinstance(argument.type, BufferType) else ():
                given[i] = given[key] = self.state.get(key, CLEAN)
        return given

    def _through(
        self, call: tree.Call, signature: Signature, values: list[Marks], summary: Summary
    ) -> tuple[list[Marks], Marks, State]:
        """The marks of each argument once inside, those that the call gives every output, and those for some."""
        callee, level = call.callee.function, self._level_of(call)
        outputs = {
            formal.differentiability for formal in (*signature.parameters, signature.result) if formal.direction != "in"
        }
        if level and outputs - {None} == {"pointer"}:
            level = Level.BACKWARD  # a pointer's derivative travels forwards in both modes
        kept, made = [], CLEAN
        for formal, argument, value in zip(signature.parameters, call.arguments, values, strict=True):
            if is_active(value) and not formal.no_diff and (level < self.level or not formal.differentiability):
                value = lose(value, lost_in_call(self.function, call, argument, formal, level, self.level))
            kept.append(CLEAN if formal.no_diff else value)
        if level >= self.level:
            made = ACTIVE if not self.is_tracing and self._makes_derivative(call) else CLEAN
            return kept, made, summary.leaks if any(map(is_active, (made, *kept))) else {}
        if summary.tracks or (level and _originates(self.function, callee, self.known)):
            made = lose(ACTIVE, lost_in_call(self.function, call, None, None, level, self.level))
        return kept, made, dict.fromkeys(summary.writes, made)

    def _makes_derivative(self, call: tree.Call) -> bool:
        callee = call.callee.function
        tracks = _tracks(call, self.summary.all_tensors) or (callee in self.known and self.known[callee].tracks)
        return tracks or _originates(self.function, callee, self.known)

    def _level_of(self, call: tree.Call) -> Level:
        """That of the callee. For a derivative that is custom, that of the function that gives it."""
        ref = call.callee
        for mode in call.modes:
            ref = derivatives.custom(self.scope, ref, derivatives.SUBSTITUTE) or ref
            ref = derivatives.custom(self.scope, ref, mode) or ref
        return derivatives.level(self.scope, ref)

    def _check_sink(self, call: tree.Call, signature: Signature, values: list[Marks]) -> None:
        """A differentiable call with no differentiable result, such as a store to a tensor, is itself an output."""
        if call.no_diff or not self._makes_derivative(call):
            return
        for formal, value in zip(signature.parameters, values, strict=True):
            if formal.differentiability and self._level_of(call) < self.level and is_active(value):
                self._report(lost_in_call(self.function, call, None, None, self._level_of(call), self.level), call.span)
            for path, loss in value if formal.differentiability else ():
                if loss and self._is_differentiable(formal.type, path):
                    self._report(loss, call.span)

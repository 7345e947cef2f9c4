"""Finding derivatives that are lost on the way to a differentiable output.

A derivative is lost in a call to a function that cannot be differentiated, and in a store to a place that cannot hold
one. That is harmless if the value only decides a branch or an index. So the body is interpreted abstractly: each value
is a set of marks, which say that a part of it carries a derivative or should have, and a loss is an error only if its
mark arrives at an output.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from slangdiff.diagnostics import Diagnostic, Note, Span, error
from slangdiff.front.sema.analysis.losses import lost_in_call, lost_in_store
from slangdiff.front.sema.checker import derivatives, differentials, headers, numeric, statements
from slangdiff.front.sema.checker.effects import reads, root_of, written
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Field, Formal, Function, Signature, Variable
from slangdiff.front.sema.model.types import ArrayType, BufferType, EnumType, StructType, Type, without_arrays
from slangdiff.levels import Level

MemberChain: TypeAlias = tuple[Field, ...]
Marks: TypeAlias = frozenset[tuple[MemberChain, Diagnostic | None]]  # a loss, or None for a derivative that is carried
State: TypeAlias = dict[Hashable, Marks]  # by variable, global or buffer

CLEAN: Marks = frozenset()
ACTIVE: Marks = frozenset({((), None)})
RESULT = -1

_FLAT_OPS = frozenset(("detach", "floor", "ceil", "trunc", "round"))


@dataclass(eq=False, repr=False)
class Summary:
    """What a caller needs to know of a function."""

    originates: bool = False  # it may make a derivative from no input, as a load with a custom derivative does
    reads: set[Hashable] = field(default_factory=set)  # globals and buffers
    updates: set[Hashable] = field(default_factory=set)  # those that it reads only to write them again
    writes: set[Hashable] = field(default_factory=set)
    leaks: State = field(default_factory=dict)  # losses left in outputs that are not differentiable, and in globals
    errors: list[Diagnostic] = field(default_factory=list)
    level: Level = Level.NONE
    tracks: bool = False  # it reaches a tensor that carries a derivative
    all_tensors: bool = False  # whether that includes those for which Slang keeps none


def summarise(function: Function, level: Level, known: dict[Function, Summary], all_tensors: bool = False) -> Summary:
    """Analyse a function whose body is differentiated at `level`, given the summaries of those that it calls."""
    summary, body = Summary(level=level, all_tensors=all_tensors), statements.body(function)
    for variable, is_update in reads(function):
        (summary.updates if is_update else summary.reads).add(variable)
    for node in statements.nodes(function):
        summary.writes |= {root for place, _ in written(node) if not isinstance(root := root_of(place), Variable)}
        if isinstance(node, tree.Call):
            callee = known.get(node.callee.function, Summary())
            summary.reads |= callee.reads
            summary.updates |= callee.updates
            summary.writes |= callee.writes
            summary.originates |= not node.no_diff and _originates(function, node.callee.function, known)
            summary.tracks |= not node.no_diff and (callee.tracks or _tracks(node, all_tensors))
    summary.tracks &= not function.has("TreatAsDifferentiable")
    summary.originates &= level > Level.NONE
    if level > Level.NONE:
        _Interpreter(function, level, known, summary).run(body)
    return summary


def _originates(caller: Function, callee: Function, known: dict[Function, Summary]) -> bool:
    if callee.is_requirement:
        return not callee.is_prelude and derivatives.marked_level(callee) > Level.NONE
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


def _whole(values: Iterable[Marks]) -> Marks:
    """The marks of a value that every part of `values` has a hand in."""
    return frozenset(((), mark) for value in values for _, mark in value)


def _is_active(value: Marks) -> bool:
    return any(mark is None for _, mark in value)


def _losses(value: Marks) -> Marks:
    return frozenset(entry for entry in value if entry[1] is not None)


def _join(a: State | None, b: State | None) -> State | None:
    """The state where two paths meet. None is a path that is never taken."""
    if a is None or b is None:
        return b.copy() if b is not None else a.copy() if a is not None else None
    return a | {key: value | a.get(key, CLEAN) for key, value in b.items() - a.items()}


class _Interpreter:
    def __init__(self, function: Function, level: Level, known: dict[Function, Summary], summary: Summary) -> None:
        self.function, self.scope, self.level, self.known, self.summary = (
            function,
            function.scope,
            level,
            known,
            summary,
        )
        self.signature = headers.signature(function)
        self.parameters: list[Variable] = []
        self.state: State = {}
        self.is_live = True
        self.breaks: dict[tree.Stmt, State | None] = {}
        self.continues: dict[tree.Stmt, State | None] = {}
        self.heads: dict[tree.Loop, State | None] = {}
        self.reported: set[Diagnostic] = set()

    def run(self, body: tree.Body) -> None:
        self.parameters = body.parameters
        for variable, formal in zip(body.parameters, self.signature.parameters, strict=True):
            if formal.differentiability and formal.direction != "out":
                self.state[variable] = ACTIVE
        self.statement(body.block)
        if self.is_live:
            self._leave(CLEAN, body.span)

    def _here(self) -> State | None:
        return self.state if self.is_live else None

    def _resume(self, state: State | None) -> None:
        self.state, self.is_live = dict(state or {}), state is not None

    def statement(self, node: tree.Stmt) -> None:
        match node:
            case tree.Declare():
                value = self.value(node.value)
                self._set(node.variable, CLEAN if node.variable.no_diff else value)
            case tree.Evaluate():
                self.value(node.value)
            case tree.Block():
                for statement in node.statements:
                    if self.is_live:
                        self.statement(statement)
                if node.labelled:
                    self._resume(_join(self._here(), self.breaks.pop(node, None)))
            case tree.If():
                self._branch([*node.arms], node.otherwise)
            case tree.Loop():
                self._loop(node)
            case tree.Switch():
                self._switch(node)
            case tree.Break() | tree.Continue():
                waiting = self.breaks if isinstance(node, tree.Break) else self.continues
                waiting[node.target] = _join(waiting.get(node.target), self.state)
                self.is_live = False
            case tree.Return():
                self._leave(self.value(node.value) if node.value else CLEAN, node.span)
                self.is_live = False

    def _branch(self, arms: list[tuple[tree.Expr, tree.Node | None]], otherwise: tree.Node | None) -> Marks:
        merged, result = None, CLEAN
        for condition, arm in [*arms, (None, otherwise)]:
            if condition:
                self.value(condition)
            before = self.state.copy()
            if isinstance(arm, tree.Stmt):
                self.statement(arm)
            elif isinstance(arm, tree.Expr):
                result |= self.value(arm)
            merged = _join(merged, self._here())
            self.state, self.is_live = before, True
        self._resume(merged)
        return result

    def _loop(self, loop: tree.Loop) -> None:
        # The state at the head is kept from one visit to the next, or nested loops would take exponential time.
        head, leaving = _join(self.heads.get(loop), self.state), None
        while True:
            self.heads[loop] = head
            self._resume(head)
            if loop.condition and loop.tests_first:
                self.value(loop.condition)
                leaving = _join(leaving, self.state)
            self.statement(loop.body)
            self._resume(_join(self._here(), self.continues.pop(loop, None)))
            if self.is_live and (last := loop.step if loop.tests_first else loop.condition):
                self.value(last)
                leaving = leaving if loop.tests_first else _join(leaving, self.state)
            head = _join(head, self._here())
            if head == self.heads[loop]:
                break
        self._resume(_join(leaving, self.breaks.pop(loop, None)))

    def _switch(self, switch: tree.Switch) -> None:
        self.value(switch.selector)
        start, self.is_live = self.state.copy(), False
        for case in switch.cases:
            self._resume(_join(self._here(), start))
            self.statement(case.body)
        unmatched = None if any(case.is_default for case in switch.cases) else start
        self._resume(_join(_join(self._here(), unmatched), self.breaks.pop(switch, None)))

    def _leave(self, result: Marks, span: Span) -> None:
        self._output(RESULT, self.signature.result, result, span)
        for i, (variable, formal) in enumerate(zip(self.parameters, self.signature.parameters, strict=True)):
            if formal.direction != "in":
                self._output(i, formal, self.state.get(variable, CLEAN), variable.span)
        for key in self.summary.writes & self.state.keys():
            self.summary.leaks[key] = self.summary.leaks.get(key, CLEAN) | self.state[key]

    def _output(self, key: int, formal: Formal, value: Marks, span: Span) -> None:
        for path, loss in _losses(value):
            if loss and formal.differentiability and self._is_differentiable(formal.type, path):
                self._report(loss, span)
            elif not formal.no_diff and not any(part.has("no_diff") for part in path if not formal.differentiability):
                self.summary.leaks[key] = self.summary.leaks.get(key, CLEAN) | {(path, loss)}

    def _is_differentiable(self, type_: Type, path: MemberChain) -> bool:
        for part in path:
            type_ = without_arrays(type_)
            if not isinstance(type_, StructType):
                return True
            if not differentials.carries_derivative(self.scope, type_, part):
                return False
            type_ = headers.field_types(self.scope, type_)[part.index][1]
        return True

    def _report(self, loss: Diagnostic, span: Span) -> None:
        if loss not in self.reported:
            self.reported.add(loss)
            is_far = (span.source, span.line) != (loss.span.source, loss.span.line)
            notes = [*loss.notes, *[Note(f"the value reaches an output of `{self.function.name}` here", span)] * is_far]
            self.summary.errors.append(error(loss.message, loss.span, loss.cause, loss.fix, notes))

    def value(self, expr: tree.Expr) -> Marks:
        marks = self._marks(expr)
        return marks if marks and self._may_hold_floats(expr.type) else CLEAN

    def _may_hold_floats(self, type_: Type) -> bool:
        if isinstance(type_, ArrayType):
            return self._may_hold_floats(type_.element)
        if isinstance(type_, StructType) and not differentials.differentiability(self.scope, type_):
            headers.require_finite(type_.decl)
            return any(self._may_hold_floats(part) for _, part in headers.field_types(self.scope, type_))
        kinds = numeric.kinds(self.scope, type_)
        return "float" in kinds if kinds else not isinstance(type_, EnumType)

    def _marks(self, expr: tree.Expr) -> Marks:
        match expr:
            case tree.Local() | tree.GlobalUse():
                return self.state.get(root_of(expr), CLEAN)
            case tree.Member():
                return self._member(expr)
            case tree.Index():
                base = self.value(expr.base)
                self.value(expr.index)
                return base
            case tree.Assign():
                self._store(expr.target, value := self.value(expr.value), expr.span)
                return value
            case tree.Call():
                return self._call(expr)
            case tree.BuiltinCall() if expr.atomic:
                held, *operands = map(self.value, expr.operands)
                self._store(expr.operands[0], held | _whole(operands), expr.span)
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
            return self._lose(
                _whole(values), error("a derivative is lost when the bytes of a value are reused", expr.span, fix=fix)
            )
        return CLEAN.union(*values)

    def _lose(self, value: Marks, loss: Diagnostic) -> Marks:
        return frozenset((path, mark or loss) for path, mark in value)

    def _member(self, expr: tree.Member) -> Marks:
        base = self.value(expr.base)
        if isinstance(expr.type, BufferType):
            return self.state.get(expr.type, CLEAN)
        passes = _is_active(base) and self._holds_derivative(expr)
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
            if _is_active(value) and not self._holds_derivative(tree.Member(part.span, part.type, expr, member)):
                value = self._lose(value, lost_in_store(f"{struct}.{member.name}", part.span, struct, member))
            result |= {((member, *path), mark) for path, mark in value}
        return result

    def _pack(self, expr: tree.Pack) -> Marks:
        value = _whole([self.value(expr.value)])
        if not _is_active(value) or differentials.differentiability(self.scope, expr.type):
            return value
        message = f"the derivative of `{expr.value.span.text}` is dropped, since `{expr.type}` is not differentiable"
        self.scope.world.warn(
            message, expr.span, fix="make the interface inherit `IDifferentiable`, or write `detach(...)`"
        )
        return _losses(value)

    def _set(self, key: Hashable, value: Marks) -> None:
        if value:
            self.state[key] = value
        else:
            self.state.pop(key, None)

    def _store(self, place: tree.Expr, value: Marks, span: Span) -> None:
        root, path, is_whole = root_of(place), list[Field](), True
        blocker: tree.Member | None = None
        step = place
        while isinstance(step, tree.Member | tree.Index | tree.Swizzle) and not isinstance(step.type, BufferType):
            if isinstance(step, tree.Member):
                path.insert(0, step.field)
                blocker = blocker or (step if _is_active(value) and not self._holds_derivative(step) else None)
            elif isinstance(step, tree.Index):
                self.value(step.index)
            is_whole &= isinstance(step, tree.Member)
            step = step.base
        if isinstance(root, Variable) and root.no_diff:
            return
        is_plain = root in self.parameters and self.signature.parameters[self.parameters.index(root)].no_diff
        if blocker:
            value = self._lose(value, lost_in_store(place.span.text, span, blocker.base.type, blocker.field))
        elif value and (is_plain or not isinstance(root, Variable)):
            value = self._lose(value, lost_in_store(place.span.text, span, None, None))
        old, prefix = self.state.get(root, CLEAN), tuple(path)
        kept = {entry for entry in old if entry[0][: len(prefix)] != prefix} if is_whole else old
        self._set(root, frozenset(kept | {(prefix + inner, mark) for inner, mark in value}))

    def _call(self, call: tree.Call) -> Marks:
        callee, scope = call.callee.function, self.scope
        signature = derivatives.derive(scope, headers.specialised(scope, call.callee), call.modes)
        passed = list(zip(signature.parameters, call.arguments, strict=True))
        values = [CLEAN if formal.direction == "out" else self.value(argument) for formal, argument in passed]
        summary = self.known.get(callee, Summary())
        is_custom = derivatives.may_be_customised(scope, callee)
        if call.no_diff or (callee.has("TreatAsDifferentiable") and not is_custom):
            shared, leaks = CLEAN, State()
        else:
            shared, leaks = self._through(call, signature, values, summary)
        if not is_custom and not call.no_diff:
            shared |= _whole(self.state[key] for key in summary.reads & self.state.keys())
            for key in summary.writes:  # what was lost before the call may be moved by it
                own = self.state.get(key, CLEAN)
                self._set(key, (_whole([own]) if key in summary.updates else own) | _losses(shared))
        outputs = [(i, formal) for i, (formal, _) in enumerate(passed) if formal.direction != "in"]
        if not any(formal.differentiability for formal in (signature.result, *(formal for _, formal in outputs))):
            self._check_sink(call, signature, values)

        def output(key: int, formal: Formal) -> Marks:
            own = CLEAN if formal.no_diff else shared if formal.differentiability else _losses(shared)
            return own | leaks.get(key, CLEAN)

        for i, formal in outputs:
            self._store(call.arguments[i], output(i, formal), call.span)
        for key in summary.writes & leaks.keys():
            self._set(key, self.state.get(key, CLEAN) | leaks[key])
        return output(RESULT, signature.result)

    def _through(
        self, call: tree.Call, signature: Signature, values: list[Marks], summary: Summary
    ) -> tuple[Marks, State]:
        """The marks that every output of a call gets, and those that particular ones get as well."""
        callee, level = call.callee.function, self._level_of(call)
        outputs = {
            formal.differentiability for formal in (*signature.parameters, signature.result) if formal.direction != "in"
        }
        if level and outputs - {None} == {"pointer"}:
            level = Level.BACKWARD  # a pointer's derivative travels forwards in both modes
        shared = CLEAN
        for formal, argument, value in zip(signature.parameters, call.arguments, values, strict=True):
            if _is_active(value) and not formal.no_diff and (level < self.level or not formal.differentiability):
                value = self._lose(value, lost_in_call(self.function, call, argument, formal, level, self.level))
            shared |= CLEAN if formal.no_diff else _whole([value])
        if level >= self.level:
            shared |= ACTIVE if self._makes_derivative(call) else CLEAN
            return shared, summary.leaks if _is_active(shared) else {}
        if summary.tracks or (level and _originates(self.function, callee, self.known)):
            shared |= self._lose(ACTIVE, lost_in_call(self.function, call, None, None, level, self.level))
        return shared, dict.fromkeys(summary.writes, shared)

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
            if formal.differentiability and self._level_of(call) < self.level and _is_active(value):
                self._report(lost_in_call(self.function, call, None, None, self._level_of(call), self.level), call.span)
            for path, loss in value if formal.differentiability else ():
                if loss and self._is_differentiable(formal.type, path):
                    self._report(loss, call.span)

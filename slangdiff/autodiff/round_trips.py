"""Refuses a derivative that is lost in a store to a global, when the value is read back and reaches an output.

The checker finds those that it can see in the source. Only here is it known which buffer a struct, a tensor or a
`static` holds, and which method an interface calls. The code must be lowered so that nothing stops a derivative unless
the source says so. That takes time, so `may_lose` first says whether there could be anything to find.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from slangdiff.autodiff.globals import custom_derivatives
from slangdiff.diagnostics import Span, refusal
from slangdiff.errors import CompileError
from slangdiff.ir import effects
from slangdiff.ir.nodes import (
    Apply,
    Atomic,
    Block,
    Call,
    Derivative,
    Function,
    If,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Value,
    as_slot,
    reachable,
)
from slangdiff.ir.types import U32

_PLACES = {Space.BUFFER: "a buffer or a tensor", Space.STATIC: "a global", Space.GROUP: "shared memory"}


@dataclass(frozen=True)
class _Loss:
    space: Space
    span: Span | None

    def refusal(self) -> CompileError:
        cause = "that holds no derivative, and the value is read back and reaches an output"
        fix = "use the value itself, or store `detach(...)` if no derivative is wanted"
        return refusal(f"a derivative is lost in storing to {_PLACES[self.space]}", self.span, cause, fix)


_Mark = bool | _Loss  # whether a value carries a derivative, or where it lost one
_Marks = tuple[_Mark, ...]
_Memory = dict[Value, _Mark]  # of the slots


def may_lose(function: Function) -> bool:
    """Whether any derivative that it takes is of a function that reads a global, which it also writes."""
    for derivative in _derivatives(function):
        done = [effects.of_function(each.of) for each in (derivative, *_derivatives(derivative.of))]
        read, written = {x for each in done for x in each.reads}, {x for each in done for x in each.writes}
        for slot in read & written - {buffer for buffer, _ in derivative.buffers}:
            has_floats = slot.type.is_float or (slot.type is U32 and slot.space is Space.BUFFER)  # as bytes
            if has_floats and slot.space is not Space.LOCAL:
                return True
    return False


def check(function: Function) -> None:
    for derivative in _derivatives(function):
        source = derivative.of
        given = tuple(k in derivative.inputs for k in range(len(source.params)))
        results, memory = _Follower(derivative).run(source, given, {})
        written = effects.of_function(source).writes
        slots = [source.params[k] for k in derivative.inputs if source.params[k] in written]
        _deliver([*(results[k] for k in derivative.outputs), *(memory.get(x, False) for x in slots)])


def _derivatives(function: Function) -> Iterator[Derivative]:
    pending, seen = [function], set[Function]()
    while pending:
        for each in reachable(pending.pop(), skip=seen.__contains__):
            seen.add(each)
            pending += custom_derivatives(each)
            if each.derivative:
                pending.append(each.derivative.of)
                yield each.derivative


def _join(marks: Iterable[_Mark]) -> _Mark:
    """Of several losses, the first."""
    return max(marks, key=lambda mark: 2 if isinstance(mark, _Loss) else mark, default=False)


def _joined(first: _Memory, second: _Memory) -> _Memory:
    return first | {slot: _join((first.get(slot, False), mark)) for slot, mark in second.items()}


def _deliver(marks: Iterable[_Mark]) -> None:
    if isinstance(loss := _join(marks), _Loss):
        raise loss.refusal()


def _is_hidden(span: Span | None) -> bool:
    return not span or span.source.is_prelude


def _at(call: Call, mark: _Mark) -> _Mark:
    """A store inside the prelude is reported at the call."""
    return replace(mark, span=call.span) if isinstance(mark, _Loss) and _is_hidden(mark.span) else mark


class _Follower:
    """Runs a function on marks in place of values, in the order of its steps."""

    def __init__(self, derivative: Derivative) -> None:
        self.mode, self.tracked = derivative.mode, {buffer for buffer, _ in derivative.buffers}
        self.values: dict[Value, _Mark] = {}
        self.memory: _Memory = {}
        self.runs: dict[object, tuple[_Marks, _Memory]] = {}

    def run(self, function: Function, given: _Marks, memory: _Memory) -> tuple[_Marks, _Memory]:
        """Its results, and what it leaves in the globals and its parameters."""
        if function.derivative:
            count = len(function.derivative.of.params)
            results, left = self.run(function.derivative.of, given[:count], memory)
            mark = _join((*results, *given))
            return (mark,) * len(function.results), left | {x: mark for x in function.params if isinstance(x, Slot)}
        globals_ = {slot: mark for slot, mark in memory.items() if mark and _is_global(slot)}
        key = function, given, frozenset(globals_.items())
        if key not in self.runs:
            outer = self.values, self.memory
            self.values = dict(zip(function.params, given, strict=True))
            self.memory = globals_ | {x: mark for x, mark in self.values.items() if isinstance(x, Slot)}
            self.runs[key] = self.block(function.body), self.memory
            self.values, self.memory = outer
        return self.runs[key]

    def marks(self, values: Sequence[Value]) -> _Marks:
        return tuple(x in self.tracked or self.holder(x).get(x, False) for x in values)

    def holder(self, value: Value) -> dict[Value, _Mark]:
        return self.memory if isinstance(value, Slot) else self.values

    def block(self, block: Block) -> _Marks:
        for node in block.nodes:
            results = self.node(node)
            for result, mark in zip(node.results, results or (False,) * len(node.results), strict=True):
                self.holder(result)[result] = mark
        return self.marks(block.yields)

    def node(self, node: Node) -> _Marks:
        """Gives nothing if no result has a mark."""
        args = self.marks(node.args)
        match node:
            case Apply(op=op) if op.name == "bitcast":
                return args
            case Apply(op=op) if op.name == "detach" and _is_hidden(node.span):  # as in the load of a plain tensor
                return (isinstance(args[0], _Loss) and args[0],)
            case Apply(op=op) if node.results[0].type.is_float:
                return (_join(mark for partial, mark in zip(op.partials, args, strict=False) if partial),)
            case Load():
                return args[:1]
            case Store() | Atomic():
                replaces = isinstance(node, Store) and not (node.accumulates or node.slot.shape)
                self.store(node.slot, args[-1], node.span, replaces)
                return args[: len(node.results)]
            case If():
                return self.branch(node)
            case Loop():
                return self.loop(node, args[1:])
            case Call() if not node.no_diff:
                return self.call(node, tuple(k not in node.frozen and mark for k, mark in enumerate(args)))
        return ()

    def store(self, slot: Value, mark: _Mark, span: Span | None, replaces: bool = False) -> None:
        if slot in self.tracked:
            _deliver([mark])
            return
        if mark is True and _is_global(slot):
            mark = _Loss(as_slot(slot).space, span)
        self.memory[slot] = mark if replaces else _join((self.memory.get(slot, False), mark))

    def branch(self, node: If) -> _Marks:
        before = dict(self.memory)
        first = self.block(node.blocks[0])
        after, self.memory = self.memory, before
        second = self.block(node.blocks[1])
        self.memory = _joined(after, self.memory)
        return tuple(map(_join, zip(first, second, strict=True)))

    def loop(self, node: Loop, carried: _Marks) -> _Marks:
        while True:
            before = dict(self.memory)
            self.values.update(zip(node.body.params[1:], carried, strict=True))
            after = tuple(map(_join, zip(carried, self.block(node.body)[1:], strict=True)))
            self.memory = _joined(before, self.memory)
            if (after, self.memory) == (carried, before):
                return after
            carried = after

    def call(self, node: Call, given: _Marks) -> _Marks:
        callee, done = node.callee, effects.of(node)
        if (rules := callee.rules) and (rules.substitute or getattr(rules, self.mode)):
            # A custom derivative may make one from a buffer, or send one there.
            uses_buffers = any(slot.space is Space.BUFFER for slot in done.reads)
            mark = _join((*(given[k] for k in rules.inputs), uses_buffers))
            _deliver([mark] if any(slot.space is Space.BUFFER for slot in done.writes) else ())
            for slot in done.writes.intersection(node.args[k] for k in rules.inputs):
                self.store(slot, mark, node.span)
            return tuple(k in rules.outputs and mark for k in range(len(node.results)))
        results, left = self.run(callee, given, self.memory)
        self.memory |= {slot: _at(node, mark) for slot, mark in left.items() if _is_global(slot)}
        for param, arg in zip(callee.params, node.args, strict=True):
            if arg in done.writes or (callee.derivative and isinstance(arg, Slot) and not _is_global(arg)):
                self.store(arg, _at(node, left[param]), node.span)
        return tuple(_at(node, mark) for mark in results)


def _is_global(slot: Value) -> bool:
    return isinstance(slot, Slot) and slot.space is not Space.LOCAL

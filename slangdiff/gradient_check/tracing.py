"""Interpreters that watch a function run.

Where a shader stops a derivative on purpose, finite differences of it disagree with its true derivatives. So a
`Recorder` notes each value that is stopped, and a `Replayer` holds those values still while the inputs move. Its
differences must then match exactly, and no `detach` can excuse a wrong custom derivative.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from slangdiff.diagnostics import Span
from slangdiff.errors import CompileError
from slangdiff.ir import effects
from slangdiff.ir.interpreter import Interpreter, SlotContents
from slangdiff.ir.nodes import Access, Apply, Call, Function, Load, Node, Slot, Space, Store
from slangdiff.ir.transpiler import Transpiler
from slangdiff.ir.types import Number

Globals = Mapping[Slot, SlotContents]
Tape = dict[Node, list[Any]]


@dataclass(frozen=True)
class CustomCall:
    """A call to a function with a custom derivative, and the state in which it was made."""

    callee: Function
    args: list[Any]
    memory: Globals


def copied(value: Any) -> Any:
    return replace(value, cells=list(value.cells)) if isinstance(value, SlotContents) else value


def _serves(rule: Callable[[], Function] | None) -> bool:
    """A rule may be there only to refuse its mode."""
    try:
        return rule is not None and rule() is not None
    except CompileError:
        return False


class _Stopper(Transpiler):
    """Passes each value that loses its derivative through `stop`."""

    def __init__(self, memory: Globals, prepare: Callable[[Function], Function], tracked: Container[Slot]) -> None:
        super().__init__(memory, wide=True)
        self._prepare = prepare
        self._tracked = tracked  # the globals that keep the derivative of what is stored in them
        self._custom_depth = 0  # a custom derivative answers for the whole of its function, whatever that stops
        self._constant_depth = 0

    def stop(self, node: Node, value: Any) -> Any:
        raise NotImplementedError

    def substituted(self, node: Call) -> None:
        pass

    def call_custom(self, node: Call, args: list[Any]) -> Sequence[Any]:
        self._custom_depth += 1
        results = self.call(node.callee, args)
        self._custom_depth -= 1
        return results

    def apply(self, node: Apply, args: list[Any]) -> Number:
        result = super().apply(node, args)
        if node.op.name in ("detach", "bitcast") and node.args[0].type.is_float and self._is_stopping():
            result = self.stop(node, result)
        return result

    def node(self, node: Node, args: list[Any], frame: Any) -> Sequence[Any]:
        if isinstance(node, Call) and not self._constant_depth:
            return self._call_node(node, args)
        if isinstance(node, Store) and node.slot.space is not Space.LOCAL and not self._custom_depth:
            args[-1] = (
                self.stop(node, args[-1]) if node.slot.type.is_float and node.slot not in self._tracked else args[-1]
            )
        return super().node(node, args, frame)

    def _is_stopping(self) -> bool:
        return not (self._custom_depth or self._constant_depth)

    def _call_node(self, node: Call, args: list[Any]) -> Sequence[Any]:
        if self._is_stopping() and (node.no_diff or node.callee.opaque):
            return self._call_constant(node, args)
        for k in sorted(node.frozen) if self._is_stopping() else ():
            args[k] = replace(args[k], cells=self.stop(node, list(args[k].cells)))
        rules = node.callee.rules
        if rules and (_serves(rules.fwd) or _serves(rules.bwd)):
            return self.call_custom(node, args)
        if rules and rules.substitute and self._is_stopping():
            self.substituted(node)
            return self._call_node(replace(node, callee=self._prepare(rules.substitute()), frozen=frozenset()), args)
        return self.call(node.callee, args)

    def _call_constant(self, node: Call, args: list[Any]) -> Sequence[Any]:
        self._constant_depth += 1
        results = self.call(node.callee, args)
        self._constant_depth -= 1
        written = effects.of(node).writes
        for value, memory in zip(node.args, args, strict=True):
            if value in written and value.type.is_float:
                memory.cells[:] = self.stop(node, list(memory.cells))
        return [self.stop(node, x) if isinstance(x, float) else x for x in results]


class Recorder(_Stopper):
    def __init__(
        self, memory: Globals, prepare: Callable[[Function], Function], tracked: Container[Slot], steps: float
    ) -> None:
        super().__init__(memory, prepare, tracked)
        self.tape: Tape = defaultdict(list)
        self.custom_calls: dict[Function, list[CustomCall]] = defaultdict(list)  # the innermost first
        self.steps = steps

    def stop(self, node: Node, value: Any) -> Any:
        self.tape[node].append(value)
        return value

    def call_custom(self, node: Call, args: list[Any]) -> Sequence[Any]:
        read = effects.of(node).reads
        memory = {
            slot: copied(x) if slot in read and slot.space is Space.STATIC else x for slot, x in self.memory.items()
        }
        call = CustomCall(node.callee, list(map(copied, args)), memory)
        results = super().call_custom(node, args)
        self.custom_calls[node.callee].append(call)
        return results


class Replayer(_Stopper):
    def __init__(
        self, memory: Globals, prepare: Callable[[Function], Function], tracked: Container[Slot], tape: Tape
    ) -> None:
        super().__init__(memory, prepare, tracked)
        self._tape: dict[Node, Iterator[Any]] = {node: iter(values) for node, values in tape.items()}
        self.held: dict[Span | None, None] = {}  # where a value would have moved

    def stop(self, node: Node, value: Any) -> Any:
        recorded = next(self._tape.get(node, iter(())), value)  # a branch taken differently may have no record
        if type(recorded) is not type(value):
            return value
        if recorded != value:
            self.held[node.span] = None
        return recorded

    def substituted(self, node: Call) -> None:
        self.held[node.span] = None


class NonFinite(float):
    """An infinity or a NaN that knows where it arose."""

    origin: str


class Tracer(Interpreter):
    """Makes `NonFinite` numbers. The first to arise may be discarded harmlessly, so each is followed to the result."""

    def apply(self, node: Apply, args: list[Any]) -> Number:
        result = super().apply(node, args)
        if not isinstance(result, float) or math.isfinite(result):
            return result
        traced = NonFinite(result)
        sources = [x for x in args if isinstance(x, NonFinite)]
        if sources:
            traced.origin = max(sources, key=lambda x: math.isnan(x) == math.isnan(result)).origin
        else:
            place = f" at {node.span}: {node.span.line_text.strip()}" if node.span else ""
            traced.origin = f"{node.op.name}({', '.join(f'{x:g}' for x in args)}) gave {result}{place}"
        return traced

    def access(self, node: Access, args: list[Any]) -> Sequence[Any]:
        memory: SlotContents = args[0]
        position = memory.locate(args[1 : 1 + len(memory.shape)])
        old = None if position is None else memory.cells[position]
        results = super().access(node, args)
        if isinstance(node, Load):
            return [old] if isinstance(old, NonFinite) else results
        if isinstance(node, Store) and node.accumulates and position is not None:
            memory.cells[position] = next(
                (x for x in (old, args[-1]) if isinstance(x, NonFinite)), memory.cells[position]
            )
        return results

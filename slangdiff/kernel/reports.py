"""Traps that have values to show. The first thread to meet one leaves its values in a buffer, and it alone traps."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.abi.kernels import REPORT
from slangdiff.abi.signature import BufferType, Global
from slangdiff.diagnostics import Span
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import DYNAMIC, Atomic, Call, Function, Node, Slot, Space, Trap, Value, Var, all_nodes, const
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import F32, I32


def with_reports(function: Function) -> tuple[Function, tuple[Global, ...]]:
    """`function` with plain traps only, and the buffer that it needs for that, if any."""
    if not any(isinstance(node, Trap) and node.args[1:] for node in all_nodes(function)):
        return function, ()
    slot = Slot(I32, "report", (DYNAMIC,), Space.BUFFER)
    return _Reporter(slot, None, {}).function(function), (Global(REPORT, BufferType(I32, True), (slot,)),)


class _Reporter(Rewriter):
    """A trap in the standard library is reported at the `place` in the user's code that led there."""

    def __init__(self, slot: Slot, place: Span | None, made: dict[tuple[Function, Span | None], Function]) -> None:
        super().__init__(Builder())
        self.report, self.place, self.made = slot, place, made

    def node(self, node: Node) -> Values:
        place = self.place if node.span is None or node.span.source.is_prelude else node.span
        if isinstance(node, Call) and effects.of(node).traps:
            callee = node.callee
            key = callee, place if callee.span is None or callee.span.source.is_prelude else None
            if key not in self.made:
                self.made[key] = replace(_Reporter(self.report, key[1], self.made).function(callee), rules=None)
            node = replace(node, callee=self.made[key])
        if not (isinstance(node, Trap) and node.args[1:]):
            return super().node(node)
        b, (condition, *values) = self.b, self.values(node.args)

        def claim() -> Values:
            (before,) = b.emit(Atomic((self.report, const(I32, 0), const(I32, 1)), (Var(I32),), place, operation="or"))
            return (b.apply("eq", before, 0),)

        (is_first,) = b.when(condition, claim, (const(condition.type, False),))
        with b.only_if(is_first):
            for k, value in enumerate(values, 1):
                b.store(self.report, [const(I32, k)], self.bits(value))
        blanks = [f"{{{'floats' if x.type.is_float else 'ints'}[{k}]!s}}" for k, x in enumerate(values, 1)]
        return b.emit(Trap((is_first,), (), place, node.message.format(*blanks)))

    def bits(self, value: Value) -> Value:
        return self.b.apply("bitcast", self.b.cast(value, F32), type=I32) if value.type.is_float else value

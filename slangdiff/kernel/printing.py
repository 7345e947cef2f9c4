"""`printf` in a kernel: each call adds a line to a log, which the host prints when the launch has ended."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.abi.printing import MOST_LINES, Log, Message, words_of
from slangdiff.ir import effects
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import (
    Atomic,
    AtomicOperation,
    Block,
    Call,
    Function,
    Intrinsic,
    Node,
    Slot,
    Space,
    Value,
    Var,
    all_nodes,
    const,
)
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import F32, I32, Scalar


def log_prints(function: Function) -> tuple[Function, Slot, Log]:
    """The new function takes the number of its element after the other parameters, and writes to the new slot."""
    messages = dict.fromkeys(_message(x) for x in all_nodes(function) if isinstance(x, Intrinsic) and x.op.prints)
    logger = _Logger(Log(tuple(messages)))
    return logger.run(function), logger.words, logger.log


def _message(node: Intrinsic) -> Message:
    return Message(node.op.text, tuple(x.type for x in node.args))


class _Logger(DeepRewriter):
    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log
        self.words = Slot(I32, "printed", (log.size,), Space.BUFFER)

    def function(self, function: Function) -> Function:
        if not effects.of_function(function).prints:
            return function
        self.element = Var(I32, "element")
        with self.b.inside(Block((*self.renew(function.params), self.element))) as body:
            body.yields = self.splice(function.body)
        return replace(function, body=body, rules=None)

    def node(self, node: Node) -> Values:
        if isinstance(node, Call) and effects.of(node).prints:
            node = replace(node, args=(*node.args, self.element))
        if not (isinstance(node, Intrinsic) and node.op.prints):
            return super().node(node)
        b, line = self.b, self.count("add", 1)
        words = [self.element, const(I32, self.log.messages.index(_message(node)))]
        words += [word for x in self.values(node.args) for word in self.encoded(x)]
        with b.only_if(b.apply("lt", line, MOST_LINES)):
            for k, word in enumerate(words, 1):
                b.store(self.words, [b.apply("add", b.apply("mul", line, self.log.pitch), k)], word)
        with b.only_if(b.apply("gt", line, MOST_LINES)):  # so that the count never wraps
            self.count("min", MOST_LINES + 1)
        return ()

    def count(self, operation: AtomicOperation, operand: int) -> Value:
        args = (self.words, const(I32, 0), const(I32, operand))
        return self.b.emit(Atomic(args, (Var(I32, "line"),), self.b.span, operation=operation))[0]

    def encoded(self, value: Value) -> list[Value]:
        b = self.b
        if words_of(value.type) == 1:
            return [b.apply("bitcast", b.cast(value, F32), type=I32) if value.type.is_float else b.cast(value, I32)]
        bits = b.apply("bitcast", value, type=Scalar.U64)
        return [b.cast(bits, I32), b.cast(b.apply("shr", bits, 32), I32)]

"""Runs IR on Python numbers, one thread at a time. It defines what every target must compute."""

from __future__ import annotations

import math
from collections.abc import Mapping, MutableSequence, Sequence
from dataclasses import dataclass
from typing import Any

from slangdiff.errors import Error
from slangdiff.ir.intrinsics import split
from slangdiff.ir.nodes import (
    Access,
    Alloc,
    Apply,
    Atomic,
    Barrier,
    Block,
    Call,
    Const,
    Function,
    If,
    Intrinsic,
    Length,
    Load,
    Loop,
    Node,
    Slot,
    Store,
    Trap,
    Value,
    const,
)
from slangdiff.ir.ops import OPS
from slangdiff.ir.types import F32, F64, Number, Scalar, dense_strides


@dataclass
class SlotContents:
    """The elements of a slot: a strided view of some cells."""

    cells: MutableSequence[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, cells: MutableSequence[Any], shape: tuple[int, ...]) -> SlotContents:
        return cls(cells, shape, dense_strides(shape))

    def locate(self, indices: Sequence[int]) -> int | None:
        position = self.offset
        for index, length, stride in zip(indices, self.shape, self.strides, strict=True):
            if not 0 <= index < length:
                return None
            position += index * stride
        return position

    def position(self, indices: Sequence[int]) -> int:
        position = self.locate(indices)
        assert position is not None, "an unchecked access is out of range"
        return position


class TooLong(Exception):
    """A function ran for more steps than it was allowed."""


class _Frame(dict[Value, Any]):
    """The values of one call. Constants and globals are looked up on first use."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter

    def __missing__(self, value: Value) -> Any:
        assert isinstance(value, Const | Slot)
        self[value] = value.value if isinstance(value, Const) else self.interpreter.memory_of(value)
        return self[value]


class Interpreter:
    """One thread. With `wide`, every `float` and `half` is computed as a `double`."""

    group = lane = 0
    threads = 1  # in its group

    def __init__(
        self, memory: Mapping[Slot, SlotContents] | None = None, wide: bool = False, steps: float = math.inf
    ) -> None:
        self.memory = dict(memory or {})
        self.wide = wide
        self.steps = steps  # how many more nodes it may run
        self.traps: list[Trap] = []

    def memory_of(self, slot: Slot) -> SlotContents:
        if slot not in self.memory:
            self.memory[slot] = SlotContents.dense(list(slot.data) or [slot.type.convert(0)] * slot.size, slot.shape)
        return self.memory[slot]

    def call(self, function: Function, args: Sequence[Any]) -> list[Any]:
        assert function.derivative is None, "the derivative has not been filled in"
        return self.block(function.body, args, _Frame(self))

    def block(self, block: Block, args: Sequence[Any], frame: _Frame) -> list[Any]:
        self.steps -= len(block.nodes) + 1
        if self.steps < 0:
            raise TooLong
        frame.update(zip(block.params, args, strict=True))
        for node in block.nodes:
            operands = [frame[x] for x in node.args]
            if isinstance(node, Apply):
                frame[node.results[0]] = self.apply(node, operands)
            else:
                frame.update(zip(node.results, self.node(node, operands, frame), strict=True))
        return [frame[x] for x in block.yields]

    def widened(self, type: Scalar) -> Scalar:
        return F64 if self.wide and type is F32 else type

    def apply(self, node: Apply, args: list[Any]) -> Number:
        operand, result = node.args[-1].type, node.results[0].type
        if node.op.typed:  # these see bits, which only the true width has
            return node.op.evaluate(operand, result, [operand.convert(x) for x in args])
        if self.wide and node.op.name == "half":
            return float(args[0])
        return node.op.evaluate(operand, self.widened(result), args)

    def node(self, node: Node, args: list[Any], frame: _Frame) -> Sequence[Any]:
        match node:
            case Access():
                return self.access(node, args)
            case If():
                return self.block(node.blocks[not args[0]], (), frame)
            case Loop():
                count, *carried = args
                for i in reversed(range(count)) if node.reverse else range(count):
                    stay, *carried = self.block(node.body, [i, *carried], frame)
                    if not stay:
                        break
                return carried
            case Call():
                return self.call(node.callee, args)
            case Alloc(slot=slot):
                filler = slot.type.convert(0 if node.zeroed else math.nan)
                return [SlotContents.dense([filler] * slot.size, slot.shape)]
            case Length():
                return [args[0].shape[0]]
            case Barrier():
                self.barrier()
                return ()
            case Trap():
                self.traps += [node] * args[0]
                return ()
            case _:
                assert isinstance(node, Intrinsic)
                return self.intrinsic(node, args)

    def access(self, node: Access, args: list[Any]) -> Sequence[Any]:
        memory: SlotContents = args[0]
        type = self.widened(node.slot.type)
        position = memory.locate(args[1 : 1 + len(memory.shape)])
        assert position is not None or node.checked, "an unchecked access is out of range"
        if isinstance(node, Load):
            return [type.convert(0 if position is None else memory.cells[position])]
        if isinstance(node, Atomic) and node.is_on_pair and position is not None:
            pair = memory.cells[position] | memory.cells[position + 1] << 32
            if pair == args[-2]:
                memory.cells[position + 1], memory.cells[position] = divmod(args[-1], 1 << 32)
            return [pair]
        if isinstance(node, Atomic):
            old = type.convert(0 if position is None else memory.cells[position])
            if position is not None and (
                node.operation != "compare_exchange" or const(type, old) is const(type, args[-2])
            ):
                combine = OPS.get(node.operation)
                memory.cells[position] = combine.evaluate(type, type, [old, args[-1]]) if combine else args[-1]
            return [old]
        assert isinstance(node, Store)
        if position is not None:
            memory.cells[position] = type.convert(memory.cells[position] + args[-1]) if node.accumulates else args[-1]
        return ()

    def barrier(self) -> None:
        """A thread on its own has none to wait for."""

    def exchange(self, value: Any) -> list[Any]:
        """What each thread of the group gives here."""
        return [value]

    def ask_host(self, request: Any, numbers: Sequence[Any]) -> int:
        raise Error("this function has host code: mark it [TorchEntryPoint], and load it with `slangdiff.slangtorch`")

    def intrinsic(self, node: Intrinsic, args: list[Any]) -> Sequence[Any]:
        slots, _, values = split(node.args)
        start = len(args) - len(values)
        place = (args[: len(slots)], args[len(slots) : start]) if slots else ()
        typed = [node.results[0].type] if node.op.typed else []
        results = zip(node.results, node.op.meaning(self, *place, *typed, *args[start:]), strict=True)
        return [self.widened(result.type).convert(x) for result, x in results]

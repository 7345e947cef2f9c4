"""An interpreter that turns the functions it meets again into Python, which runs them some twenty times faster.

Only arithmetic, control flow, plain calls and accesses in range are written out. Whatever could stop or change a
derivative still goes to the interpreter's `apply` or `node`, so that a subclass can watch those.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from slangdiff.ir.interpreter import Interpreter, TooLong
from slangdiff.ir.nodes import (
    Access,
    Apply,
    Block,
    Call,
    Const,
    Function,
    If,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Value,
)
from slangdiff.ir.types import BOOL, F64, Scalar

_DEEPEST = 18  # Python refuses more than 20 nested loops
_SPELLINGS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "neg": "-{}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "ge": "{} >= {}",
    "select": "{1} if {0} else {2}",
}

_Runner = Callable[..., list[Any]]
_seen = WeakSet[Function]()
_runners = {wide: WeakKeyDictionary[Function, _Runner | None]() for wide in (False, True)}


class Transpiler(Interpreter):
    def call(self, function: Function, args: Sequence[Any]) -> list[Any]:
        runners = _runners[self.wide]
        if function not in runners:
            if function not in _seen:  # it may never be called again
                _seen.add(function)
                return super().call(function, args)
            runners[function] = _Writer(self.widened).define(function) if _fits(function.body, _DEEPEST) else None
        runner = runners[function]
        return runner(self, *args) if runner else super().call(function, args)


def _is_plain(call: Call) -> bool:
    return not (call.no_diff or call.frozen or call.callee.opaque or call.callee.rules)


def _fits(block: Block, depth: int) -> bool:
    return depth > 0 and all(_fits(inner, depth - 1) for node in block.nodes for inner in node.blocks)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f" {line}" for line in lines)


class _Writer:
    """All names are numbered, so no text from the shader reaches Python."""

    def __init__(self, widened: Callable[[Scalar], Scalar]) -> None:
        self._widened = widened
        self._names: dict[Value, str] = {}
        self._objects: dict[str, Any] = {}
        self._globals: list[str] = []

    def define(self, function: Function) -> _Runner:
        body = [*self._block(function.body), f"return [{self._list(function.results)}]"]
        lines = [f"def run(self, {self._list(function.params)}):", *_indented(itertools.chain(self._globals, body))]
        exec("\n".join(lines), self._objects)
        runner: _Runner = self._objects.pop("run")
        return runner

    def _object(self, value: object) -> str:
        name = f"k{len(self._objects)}"
        self._objects[name] = value
        return name

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = self._object(value.value) if isinstance(value, Const) else f"v{len(self._names)}"
            if isinstance(value, Slot) and value.space is not Space.LOCAL:
                self._globals.append(f"{self._names[value]} = self.memory_of({self._object(value)})")
        return self._names[value]

    def _list(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._name, values))

    def _assign(self, targets: Sequence[Value], values: Sequence[Value]) -> str:
        return f"{self._list(targets)} = {self._list(values)}" if targets else "pass"

    def _converted(self, text: str, type: Scalar) -> str:
        return f"{self._object(float if type is F64 else type.convert)}({text})"

    def _block(self, block: Block) -> Iterator[str]:
        yield f"self.steps -= {len(block.nodes) + 1}"
        yield f"if self.steps < 0: raise {self._object(TooLong)}"
        for node in block.nodes:
            match node:
                case Apply():
                    yield f"{self._list(node.results)} = {self._apply(node)}"
                case If():
                    for head, arm in zip((f"if {self._list(node.args)}:", "else:"), node.blocks, strict=True):
                        yield head
                        yield from _indented([*self._block(arm), self._assign(node.results, arm.yields)])
                case Call() if _is_plain(node):
                    callee = self._object(node.callee)
                    yield f"[{self._list(node.results)}] = self.call({callee}, [{self._list(node.args)}])"
                case Loop():
                    yield from self._loop(node)
                case Load() | Store() if node.indices and (isinstance(node, Load) or node.slot.space is Space.LOCAL):
                    yield from self._access(node)
                case _:
                    yield self._delegated(node)

    def _delegated(self, node: Node) -> str:
        return f"[{self._list(node.results)}] = self.node({self._object(node)}, [{self._list(node.args)}], None)"

    def _apply(self, node: Apply) -> str:
        op, type = node.op, self._widened(node.results[0].type)
        if op.typed or op.name in ("detach", "half"):
            return f"self.apply({self._object(node)}, [{self._list(node.args)}])"
        if op.name in _SPELLINGS:
            text = _SPELLINGS[op.name].format(*map(self._name, node.args))
        else:
            text = f"{self._object(op.fold)}({self._list(node.args)})"
        if type.is_integer and op.name in _SPELLINGS:
            return f"((({text}) - {type.lowest}) & {type.highest - type.lowest}) + {type.lowest}"
        return text if type in (F64, BOOL) and op.name not in ("cast", "fma") else self._converted(text, type)

    def _loop(self, node: Loop) -> Iterator[str]:
        (count, *first), (counter, *carried), (stay, *following) = node.args, node.body.params, node.body.yields
        yield self._assign(carried, first)
        yield f"for {self._name(counter)} in range({self._name(count)}){'[::-1]' * node.reverse}:"
        ending = [f"stay = {self._name(stay)}", self._assign(carried, following), "if not stay: break"]
        yield from _indented([*self._block(node.body), *ending])
        yield self._assign(node.results, carried)

    def _access(self, node: Access) -> Iterator[str]:
        memory, indices = self._name(node.slot), list(enumerate(map(self._name, node.indices)))
        cell = f"{memory}.cells[{memory}.offset{''.join(f' + {i} * {memory}.strides[{k}]' for k, i in indices)}]"
        type, value = self._widened(node.slot.type), self._name(node.args[-1])
        yield f"if {' and '.join(f'0 <= {i} < {memory}.shape[{k}]' for k, i in indices)}:"
        if isinstance(node, Store):
            yield f" {cell} = {self._converted(f'{cell} + {value}', type) if node.accumulates else value}"
        else:
            yield f" {self._list(node.results)} = {self._converted(cell, type)}"
        yield f"else: {self._delegated(node)}"

"""The region tree as text, for `--dump-ir` and for tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from slangdiff.ir.nodes import (
    DYNAMIC,
    UNBOUNDED,
    Access,
    Alloc,
    Apply,
    Atomic,
    Block,
    Call,
    Const,
    Function,
    If,
    Intrinsic,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Value,
    reachable,
)


def show(function: Function, callees: bool = True) -> str:
    functions = reachable(function) if callees else [function]
    return "\n".join("".join(f"{line}\n" for line in _Printer().function(each)) for each in functions)


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter()

    def value(self, value: Value) -> str:
        if isinstance(value, Const):
            return f"{value.value:.9g}" if value.type.is_float and value.type.bits == 32 else str(value.value).lower()
        if value not in self.names:
            sigil = "@" if isinstance(value, Slot) and value.space is not Space.LOCAL else "%"
            serial = self.taken[value.name]
            self.taken[value.name] += 1
            self.names[value] = sigil + (
                f"{value.name}.{serial}" if value.name and serial else value.name or str(serial)
            )
        return self.names[value]

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def declare(self, values: Iterable[Value]) -> str:
        def axes(value: Value) -> str:
            if not isinstance(value, Slot):
                return ""
            return "[" + ", ".join("?" if n == DYNAMIC else str(n) for n in value.shape) + "]"

        return ", ".join(f"{self.value(x)}: {x.type}{axes(x)}" for x in values)

    def function(self, function: Function) -> Iterator[str]:
        marks = "opaque " * function.opaque + "custom " * (function.rules is not None)
        header = f"{marks}function {function.name}({self.declare(function.params)})"
        if function.derivative:
            yield f"{header} = {function.derivative.mode} of {function.derivative.of.name}"
        else:
            yield f"{header}:"
            yield from self.block(function.body, "  ", "return")

    def block(self, block: Block, indent: str, leave: str = "yield") -> Iterator[str]:
        for node in block.nodes:
            target = f"{self.declare(node.results)} = " if node.results else ""
            yield f"{indent}{target}{self.head(node)}"
            for k, inner in enumerate(node.blocks):
                if k:
                    yield f"{indent}else:"
                yield from self.block(inner, indent + "  ")
        if block.yields:
            yield f"{indent}{leave} {self.values(block.yields)}"

    def head(self, node: Node) -> str:
        match node:
            case Apply(op=op):
                return f"{op.name} {self.values(node.args)}"
            case Alloc():
                return "alloc" if node.zeroed else "alloc uninitialised"
            case Store():
                verb = "accumulate" if node.accumulates else "store"
                return f"{verb} {self.element(node)}, {self.value(node.args[-1])}"
            case Atomic():
                return (
                    f"atomic {node.operation} {self.element(node)}, {self.values(node.args[len(node.indices) + 1 :])}"
                )
            case Access():
                return f"load {self.element(node)}"
            case Call(callee=callee):
                return f"{'no_diff ' * node.no_diff}call {callee.name}({self.values(node.args)})"
            case If():
                return f"if {self.value(node.args[0])}:"
            case Loop(body=body):
                bound = "" if node.args[0] is UNBOUNDED else f" < {self.value(node.args[0])}"
                pairs = zip(body.params[1:], node.args[1:], strict=True)
                carried = "".join(f", {self.value(x)} = {self.value(first)}" for x, first in pairs)
                return f"{'reverse ' * node.reverse}loop {self.value(body.params[0])}{bound}{carried}:"
            case Intrinsic():
                return f"{node.op.name} {self.values(node.args)}"
            case _:
                return f"{type(node).__name__.lower()} {self.values(node.args)}"

    def element(self, node: Access) -> str:
        return f"{self.value(node.slot)}[{self.values(node.indices)}]"

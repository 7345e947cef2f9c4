"""Copies IR through a builder. A pass overrides `node` for the nodes that it changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from slangdiff.ir.builder import Builder, Values, named
from slangdiff.ir.nodes import Apply, Block, Call, Function, Node, Slot, Value, as_slot, fresh, reachable


class Rewriter:
    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.env: dict[Value, Value] = {}  # old to new; constants and globals stand for themselves

    def __getitem__(self, value: Value) -> Value:
        return self.env.get(value, value)

    def values(self, values: Iterable[Value]) -> Values:
        return tuple(map(self.__getitem__, values))

    def slot(self, slot: Value) -> Slot:
        return as_slot(self[slot])

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.env[before] = named(after, before.name)

    def renew(self, old: Sequence[Value]) -> Values:
        """Bind each of `old` to a new variable or slot like it."""
        new = tuple(map(fresh, old))
        self.env.update(zip(old, new, strict=True))
        return new

    def function(self, function: Function) -> Function:
        return replace(function, body=self.block(function.body))

    def block(self, block: Block) -> Block:
        with self.b.inside(Block(self.renew(block.params))) as new:
            new.yields = self.splice(block)
        return new

    def splice(self, block: Block) -> Values:
        """Add the nodes of `block`, whose parameters are bound already, to the current block. Returns its yields."""
        for node in block.nodes:
            self.visit(node)
        return self.values(block.yields)

    def inline(self, callee: Function, args: Iterable[Value]) -> Values:
        self.env.update(zip(callee.params, args, strict=True))
        return self.splice(callee.body)

    def visit(self, node: Node) -> None:
        self.b.span = node.span
        self.bind(node.results, self.node(node))

    def node(self, node: Node) -> Values:
        """Add what stands for `node`, and return what stands for its results."""
        args = self.values(node.args)
        if isinstance(node, Apply):
            return (self.b.operate(node.op, args, node.results[0].type),)
        blocks = tuple([self.block(block) for block in node.blocks])
        results = tuple(map(fresh, node.results))
        return self.b.emit(replace(node, args=args, results=results, span=self.b.span, blocks=blocks))


class DeepRewriter(Rewriter):
    """Rewrites a function and all that it calls, callees first. External functions stay as they are."""

    def __init__(self) -> None:
        super().__init__(Builder())
        self.made: dict[Function, Function] = {}

    def run(self, function: Function) -> Function:
        for each in reachable(function, skip=lambda x: x.external):
            self.made[each] = self.function(each)
        return self.made[function]

    def node(self, node: Node) -> Values:
        if isinstance(node, Call) and not node.callee.external:
            node = replace(node, callee=self.made[node.callee])
        return super().node(node)

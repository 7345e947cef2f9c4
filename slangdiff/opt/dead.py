"""Removes what no result and no side effect needs, by marking from those and sweeping the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from slangdiff.ir import effects
from slangdiff.ir.builder import Values
from slangdiff.ir.dataflow import merges
from slangdiff.ir.nodes import (
    Alloc,
    Apply,
    Atomic,
    Block,
    Call,
    Function,
    If,
    Intrinsic,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Value,
)
from slangdiff.ir.rewriter import DeepRewriter


def remove_dead_code(function: Function, keep_rules: bool = False, optional: Collection[Node] = ()) -> Function:
    """`keep_rules` keeps the calls that a derivative would turn into a custom one, which may have side effects.

    The nodes in `optional` are kept only if something reads what they write, even to a global or a parameter.
    Nodes without blocks, and all values, are shared with `function`.
    """
    liveness = _Liveness(keep_rules, optional)
    liveness.index(function.body, None, ())
    liveness.mark([*liveness.roots, *function.results])
    return replace(function, body=Block(function.params, liveness.sweep(function.body), function.results))


def without_prints(function: Function) -> Function:
    return _Silencer().run(function) if effects.of_function(function).prints else function


class _Silencer(DeepRewriter):
    def node(self, node: Node) -> Values:
        return () if isinstance(node, Intrinsic) and node.op.prints else super().node(node)


class _Liveness:
    def __init__(self, keep_rules: bool, optional: Collection[Node]) -> None:
        self.keep_rules = keep_rules
        self.optional = optional
        self.needs: dict[Node | Value, list[Node | Value]] = defaultdict(list)
        self.roots: list[Node] = []
        self.live: set[Node | Value] = set()
        self.position: dict[Node, int] = {}  # for a loop, that of its end
        self.loops: dict[Node, tuple[Loop, ...]] = {}  # around each node with effects
        self.depth: dict[Slot, int] = {}  # how many loops are around each allocation
        self.writers: dict[Slot, list[Node]] = defaultdict(list)
        self.marked_writers: dict[Slot, int] = defaultdict(int)

    def index(self, block: Block, parent: Node | None, loops: tuple[Loop, ...]) -> None:
        for node in block.nodes:
            needs = self.needs[node]
            needs += node.args[:1] if node.blocks else node.args
            if parent:
                needs.append(parent)
            for result in node.results:
                self.needs[result].append(node)
            if node.blocks:
                for source, target in merges(node):
                    self.needs[target].append(source)
                needs += node.body.yields[:1] if isinstance(node, Loop) else ()
                for inner in node.blocks:
                    self.index(inner, node, (*loops, node) if isinstance(node, Loop) else loops)
            elif isinstance(node, Alloc):
                self.depth[node.slot] = len(loops)
            elif not isinstance(node, Apply):
                self.index_effects(node, loops)
            self.position[node] = len(self.position)

    def index_effects(self, node: Node, loops: tuple[Loop, ...]) -> None:
        done = effects.of(node)
        self.loops[node] = loops
        for slot in done.writes:
            self.writers[slot].append(node)
        escapes = done.traps or done.syncs or done.prints or any(slot not in self.depth for slot in done.writes)
        if (escapes and node not in self.optional) or (self.keep_rules and done.has_rules):
            self.roots.append(node)

    def reads(self, node: Node) -> Collection[Slot]:
        done = effects.of(node)
        if self.keep_rules and done.has_rules:  # a custom derivative may read an array that its function does not
            return done.reads | {x for x in node.args if isinstance(x, Slot)}
        if isinstance(node, Call) and self.optional and node not in self.optional:
            # A custom derivative that adds to a buffer of gradients is no reason to perform the primal's writes to it.
            return [slot for slot in done.reads if slot.space is not Space.BUFFER or slot not in done.writes]
        return done.reads

    def mark(self, pending: list[Node | Value]) -> None:
        while pending:
            item = pending.pop()
            if item not in self.live:
                self.live.add(item)
                pending += self.needs.get(item, ())
                if isinstance(item, Node) and item in self.loops:
                    for slot in self.reads(item):
                        pending += self.writers_seen_by(item, slot)

    def writers_seen_by(self, reader: Node, slot: Slot) -> list[Node]:
        """Those that come before `reader`, or in a loop with it that `slot` outlives, and are not marked yet."""
        loops = self.loops[reader][self.depth.get(slot, 0) :]
        horizon = self.position[loops[0] if loops else reader]
        writers, start = self.writers[slot], self.marked_writers[slot]
        end = start
        while end < len(writers) and self.position[writers[end]] < horizon:
            end += 1
        self.marked_writers[slot] = end
        return writers[start:end]

    def sweep(self, block: Block) -> list[Node]:
        return [self.trim(node) if node.blocks else self.weakened(node) for node in block.nodes if node in self.live]

    def weakened(self, node: Node) -> Node:
        """An atomic addition whose result is unused only accumulates."""
        if isinstance(node, Atomic) and node.operation == "add" and node.results[0] not in self.live:
            return Store(node.args, (), node.span, node.checked, accumulates=True)
        return node

    def trim(self, node: Node) -> Node:
        """A region without the values that it merges for nothing."""
        merged = node.results if isinstance(node, If) else node.blocks[0].params[1:]
        used = [k for k, value in enumerate(merged) if value in self.live]
        results = tuple(node.results[k] for k in used)
        if isinstance(node, If):
            arms = tuple(Block((), self.sweep(arm), tuple(arm.yields[k] for k in used)) for arm in node.blocks)
            return replace(node, results=results, blocks=arms)
        body, kept = node.blocks[0], [0, *(k + 1 for k in used)]
        body = Block(tuple(body.params[k] for k in kept), self.sweep(body), tuple(body.yields[k] for k in kept))
        return replace(node, args=tuple(node.args[k] for k in kept), results=results, blocks=(body,))

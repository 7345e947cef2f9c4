"""Finds the carried values that a loop never changes.

One pass in program order folds all there is to fold, except around loops. So this assumes that every carried value
keeps its first value, and propagates constants and copies by worklist until no assumption is refuted.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

from slangdiff.ir.builder import evaluated
from slangdiff.ir.nodes import TRUE, Apply, Block, Const, Function, If, Loop, Node, Value


def invariant_carried(function: Function) -> set[Value]:
    """The parameters of loop bodies that always equal their first value."""
    if not any(isinstance(node, Loop) and node.results for node in function.body.walk()):
        return set()
    return _Propagation(function).run()


class _Propagation:
    def __init__(self, function: Function) -> None:
        self.steps: list[tuple[Node, bool]] = []  # in program order; a loop has one step on entry, one on exit
        self.users: dict[Value, list[int]] = defaultdict(list)
        self.born: dict[Value, int] = {}
        self.starts: dict[Node, int] = {}
        self.invariant: set[Value] = set()
        self.known: dict[Value, Value] = {}
        self.number(function.body)

    def number(self, block: Block) -> None:
        for node in block.nodes:
            self.starts[node] = len(self.steps)
            if isinstance(node, Loop):
                self.invariant.update(node.body.params[1:])
                self.add_step(node, True, node.args, node.body.params)
            for inner in node.blocks:
                self.number(inner)
            self.add_step(node, False, (*node.args, *(x for inner in node.blocks for x in inner.yields)), node.results)

    def add_step(self, node: Node, entering: bool, uses: Iterable[Value], defines: Iterable[Value]) -> None:
        for value in uses:
            self.users[value].append(len(self.steps))
        self.born.update(dict.fromkeys(defines, len(self.steps)))
        self.steps.append((node, entering))

    def value(self, value: Value) -> Value:
        return self.known.get(value, value)

    def run(self) -> set[Value]:
        pending = list(range(len(self.steps)))
        queued = set(pending)
        while pending:
            step = heapq.heappop(pending)
            queued.remove(step)
            for value, meaning in list(self.evaluate(*self.steps[step])):
                if self.value(value) is not meaning:
                    self.known[value] = meaning
                    for user in set(self.users[value]) - queued:
                        queued.add(user)
                        heapq.heappush(pending, user)
        return self.invariant

    def evaluate(self, node: Node, entering: bool) -> Iterator[tuple[Value, Value]]:
        args = tuple(map(self.value, node.args))
        match node:
            case Apply(op=op, results=(result,)):
                if op.name == "select" and (isinstance(args[0], Const) or args[1] is args[2]):
                    yield result, args[1] if args[0] is TRUE else args[2]
                else:
                    yield result, (op.exact and evaluated(op, args, result.type)) or result
            case If():
                taken = [node.blocks[args[0] is not TRUE]] if isinstance(args[0], Const) else node.blocks
                for k, result in enumerate(node.results):
                    meaning, *others = {self.value(block.yields[k]) for block in taken}
                    from_outside = self.born.get(meaning, -1) < self.starts[node]
                    yield result, meaning if from_outside and not others else result
            case Loop(body=body):
                for param, first, after, result in zip(
                    body.params[1:], args[1:], body.yields[1:], node.results, strict=True
                ):
                    if not entering and self.value(after) is not first:
                        self.invariant.discard(param)
                    yield param, first if param in self.invariant else param
                    if not entering:
                        yield result, first if param in self.invariant else result

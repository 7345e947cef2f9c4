"""A function as a transcriber wants to see it. Each view computes what the function does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import Apply, Block, Call, Function, Loop, Node, Slot, Store, Value, as_slot
from slangdiff.ir.ops import TWINS
from slangdiff.ir.rewriter import Rewriter


class Retarget(Rewriter):
    """Sends each call to the function that `target` picks."""

    def __init__(self, target: Callable[[Call], Function]) -> None:
        super().__init__(Builder())
        self.target = target

    def node(self, node: Node) -> Values:
        if isinstance(node, Call):
            callee = self.target(node)
            node = replace(node, callee=callee, no_diff=node.no_diff or callee.opaque)
        return super().node(node)


class Quiet(Rewriter):
    """Drops the writes to some globals that nothing will read. A replay neither waits nor traps a second time."""

    def __init__(self, muted: frozenset[Slot], is_replay: bool = False) -> None:
        super().__init__(Builder())
        self.muted = muted
        self.is_replay = is_replay
        self.cache: dict[Function, Function] = {}

    def of(self, function: Function) -> Function:
        done = effects.of_function(function)
        if not (done.writes & self.muted or (self.is_replay and (done.syncs or done.prints))):
            return function
        if function not in self.cache:
            self.cache[function] = self.function(function)
        return self.cache[function]

    def node(self, node: Node) -> Values:
        if (self.is_replay and effects.is_event(node)) or (isinstance(node, Store) and node.slot in self.muted):
            return ()
        return super().node(replace(node, callee=self.of(node.callee)) if isinstance(node, Call) else node)


class Reversible(Rewriter):
    """Makes every loop count upwards, and inlines the differentiated calls that `cannot_rerun`.

    The backward derivative of a call runs the callee again, which must neither repeat a side effect nor see one.
    Each `sin` also gets its `cos` beside it, and the other way round, so that a tape can hold the two.
    """

    def __init__(self, builder: Builder, cannot_rerun: Callable[[Call], bool]) -> None:
        super().__init__(builder)
        self.cannot_rerun = cannot_rerun

    def node(self, node: Node) -> Values:
        match node:
            case Call(callee=callee) if not node.no_diff and callee.rules is None and self.cannot_rerun(node):
                args = [self.detached(x) if k in node.frozen else x for k, x in enumerate(self.values(node.args))]
                return self.inline(callee, args)
            case Loop(reverse=True):
                count, *initial = self.values(node.args)
                with self.b.inside(Block(self.renew(node.body.params))) as body:
                    last = self.b.apply("sub", count, 1)
                    self.env[node.body.params[0]] = self.b.apply("sub", last, body.params[0])
                    body.yields = self.splice(node.body)
                return self.b.loop(count, initial, body, max_iters=node.max_iters)
            case Apply(op=op) if op.name in TWINS:
                self.b.apply(TWINS[op.name], self[node.args[0]])
        return super().node(node)

    def detached(self, value: Value) -> Slot:
        slot = as_slot(value)
        copy = self.b.alloc(slot.type, slot.shape, slot.name, zeroed=False)
        self.b.each(slot.shape, lambda k: self.b.store(copy, k, self.b.apply("detach", self.b.load(slot, k))))
        return copy

"""Shows each decision of a function to a watcher, and may run it at two places at once, along one path.

The *leader* computes everything and chooses the path. The *follower* has its own copy of each value that moves, and
shares the rest, so it is the function's smooth continuation from the leader's place, whatever edge lies between them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from slangdiff.edges.motion import Motion, Positions, is_iteration, moving_arguments
from slangdiff.edges.watchers import Side, Watcher
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.nodes import Apply, Block, Call, Function, If, Loop, Node, Value, const, fresh
from slangdiff.ir.rewriter import Rewriter


def watched(function: Function, inputs: Positions, watcher: Watcher, motion: Motion) -> Function:
    """It also takes the follower's values for `inputs`, and then the watcher's state, which it returns last."""
    return _Lockstep(function, inputs, watcher, motion, {}).build(with_follower=False)


class _Lockstep(Rewriter):
    def __init__(
        self,
        source: Function,
        inputs: Positions,
        watcher: Watcher,
        motion: Motion,
        made: dict[tuple[Function, Positions], Function],
    ) -> None:
        super().__init__(Builder())
        self.source, self.inputs, self.watcher, self.motion, self.made = source, inputs, watcher, motion, made
        self.moving, self.decisions = motion.of(source, inputs), motion.decisions(source, inputs)
        self.doubled = self.moving if watcher.has_follower else set()
        self.follower: dict[Value, Value] = {}
        self.state: Values = ()

    def build(self, with_follower: bool) -> Function:
        """If `with_follower`, it returns that one's copies of the results too, before the state."""
        source = self.source
        params = (*self.renew(source.params), *self.new_extras(self.doubled_at(source.params, self.inputs)))
        with self.b.inside(Block(params)) as body:
            self.repeat()
            results = self.splice(source.body)
            body.yields = (*results, *self.extras([x for x in source.results if x in self.doubled and with_follower]))
        return Function(f"{source.name}_{self.watcher.name}", body, source.span)

    def repeat(self) -> None:
        self.state = tuple(x.value for x in self.watcher.repeating(self.formulas(self.state)))

    def doubled_at(self, values: Sequence[Value], positions: Iterable[int]) -> list[Value]:
        return [values[k] for k in positions if self.watcher.has_follower]

    def followed(self, values: Iterable[Value]) -> Values:
        return tuple(self.follower[x] if x in self.doubled else self[x] for x in values)

    def extras(self, values: Sequence[Value]) -> Values:
        """What goes with `values` wherever they are handed on: the follower's copies, and the state."""
        return (*self.followed(values), *self.state)

    def receive(self, values: Sequence[Value], extras: Values) -> None:
        self.follower.update(zip(values, extras, strict=False))
        self.state = extras[len(values) :]

    def new_extras(self, values: Sequence[Value]) -> Values:
        extras = (*map(fresh, values), *self.watcher.state())
        self.receive(values, extras)
        return extras

    def node(self, node: Node) -> Values:
        if isinstance(node, If | Loop):
            return self.region(node)
        if isinstance(node, Call) and not node.callee.rules and not self.moving.isdisjoint(node.args):
            return self.call(node)
        results = super().node(node)
        if not self.doubled.isdisjoint((*node.args, *node.results)):
            self.follower.update(zip(node.results, self.again(node), strict=True))
        return (self.decide(node, results[0]),) if isinstance(node, Apply) and node in self.decisions else results

    def again(self, node: Node) -> Values:
        args = self.followed(node.args)
        if isinstance(node, Apply):
            return (self.b.operate(node.op, args, node.results[0].type),)
        return self.b.emit(replace(node, args=args, results=tuple(map(fresh, node.results))))

    def decide(self, node: Apply, result: Value) -> Value:
        assert node.op.jumps
        runs = [(result, *self.values(node.args))]
        runs += [(self.follower[node.results[0]], *self.followed(node.args))] if self.watcher.has_follower else []
        sides = [Side(run[0], *node.op.jumps(*run)) for run in map(self.formulas, runs)]
        state, (leader, *others) = self.watcher.note(self.formulas(self.state), sides)
        self.state = tuple(named(new.value, old.name) for new, old in zip(state, self.state, strict=True))
        self.follower.update(zip(node.results, (x.value for x in others), strict=False))
        return leader.value

    def formulas(self, values: Iterable[Value]) -> list[Formula]:
        return [Formula(self.b, x) for x in values]

    def region(self, node: If | Loop) -> Values:
        lead = int(isinstance(node, Loop))  # the count, the counter and the stay flag come before the carried values
        merged = [k + lead for k, result in enumerate(node.results) if result in self.doubled]
        args, before, blocks = self.values(node.args), self.state, []
        args += self.extras([node.args[k] for k in merged]) if lead else ()
        iterates = is_iteration(node, self.moving)
        for block in node.blocks:
            self.state = before
            carried = self.new_extras([block.params[k] for k in merged]) if lead else ()
            if iterates:
                self.state = self.watcher.iterating(before, self.state)
            with self.b.inside(Block((*self.renew(block.params), *carried))) as new:
                if lead:
                    self.repeat()
                new.yields = (*self.splice(block), *self.extras([block.yields[k] for k in merged]))
                if iterates:
                    stay = self.watcher.goes_on(Formula(self.b, new.yields[0]), self.formulas(self.state))
                    new.yields = (stay.value, *new.yields[1:])
            blocks.append(new)
        results, extras = self.renew(node.results), self.new_extras([node.results[k - lead] for k in merged])
        self.b.emit(replace(node, args=args, results=results + extras, blocks=tuple(blocks)))
        return results

    def call(self, node: Call) -> Values:
        """The sums of the state go round the call, since it may be `no_diff`."""
        key = callee, inputs = node.callee, moving_arguments(node, self.moving)
        if key not in self.made:
            self.made[key] = _Lockstep(*key, self.watcher, self.motion, self.made).build(with_follower=True)
        before, count, doubled = self.state, len(node.results), self.doubled_at(node.args, inputs)
        self.state = tuple(const(x.type, 0) if x.type.is_float else x for x in before)
        frozen = node.frozen | {len(node.args) + n for n, k in enumerate(inputs[: len(doubled)]) if k in node.frozen}
        results = self.b.call(self.made[key], (*self.values(node.args), *self.extras(doubled)), node.no_diff, frozen)
        inner = self.motion.of(callee, inputs)
        returned = [k for k, x in enumerate(callee.results) if x in inner]
        self.receive(self.doubled_at(node.results, returned), results[count:])
        pairs = zip(before, self.state, strict=True)
        self.state = tuple(self.b.apply("add", old, new) if old.type.is_float else new for old, new in pairs)
        return results[:count]

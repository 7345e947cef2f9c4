"""Rebuilds a function through the folding builder, deciding branches, inlining calls and unrolling loops on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from slangdiff.diagnostics import Span
from slangdiff.ir import effects
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import (
    DYNAMIC,
    FALSE,
    TRUE,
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
    Trap,
    Value,
    Var,
    const,
    operands,
)
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import BOOL, I32
from slangdiff.opt.folding import FoldingBuilder
from slangdiff.opt.induction import counters
from slangdiff.opt.invariants import invariant_carried
from slangdiff.opt.memory import KnownLoads

# In nodes. Inlining stops at these, so code does not double with each level of a call tree.
_MAX_INLINED = 2000
_MAX_DUPLICATED = 150
_MAX_UNROLLED = 3000
_MAX_UNROLLED_NEST = 15_000  # with its inner loops unrolled too
_MAX_UNROLLED_READS = 24  # of buffers
_MAX_INLINED_DEPTH = 24  # in blocks: a chain of calls must not become nesting that a driver refuses


@dataclass(frozen=True)
class Stage:
    differentiable: bool  # the function may yet be differentiated: custom derivatives and `detach` must survive
    exact: bool  # it holds a derivative, whose replay must see the very bits that its forward sweep did


def simplify(function: Function, stage: Stage, callees: Callable[[Function], Function]) -> tuple[Function, bool]:
    """The new function, and whether its regions changed so that another round may find more."""
    simplifier = _Simplifier(FoldingBuilder(stage.exact), stage, function, callees)
    return simplifier.function(function), simplifier.reshaped


def _size(block: Block) -> int:
    return sum(1 for _ in block.walk())


def _depth(block: Block) -> int:
    return 1 + max((_depth(inner) for node in block.nodes for inner in node.blocks), default=0)


def _unrolled_size(block: Block, guess: int) -> int:
    """With the loops that wish it unrolled. `guess` is the count of one that only unrolling will make constant."""
    size = len(block.nodes)
    for node in block.nodes:
        copies = 1
        if isinstance(node, Loop) and node.unroll:
            copies = int(node.args[0].value) if isinstance(node.args[0], Const) else guess
        size += sum(copies * _unrolled_size(inner, guess) for inner in node.blocks)
    return size


def _passes(count: Value) -> int:
    return int(count.value) if isinstance(count, Const) else 1


def _buffer_reads(block: Block) -> int:
    """With the loops that wish it unrolled. The leaves of one element count once."""
    plain = [node for node in block.nodes if isinstance(node, Load | Call)]
    places = {
        x.args[1:] if isinstance(x, Load) else x for x in plain if any(DYNAMIC in y.shape for y in effects.of(x).reads)
    }
    loops: dict[Node, int] = {
        node: _passes(node.args[0]) for node in block.nodes if isinstance(node, Loop) and node.unroll
    }
    return len(places) + sum(loops.get(node, 1) * _buffer_reads(x) for node in block.nodes for x in node.blocks)


def _in_prelude(span: Span | None) -> bool:
    return span is not None and span.source.is_prelude


class _Simplifier(Rewriter):
    def __init__(
        self, builder: FoldingBuilder, stage: Stage, function: Function, callees: Callable[[Function], Function]
    ) -> None:
        super().__init__(builder)
        self.stage = stage
        self.callees = callees
        self.invariant = invariant_carried(function)
        self.sites = Counter(callees(node.callee) for node in function.body.walk() if isinstance(node, Call))
        self.facts: dict[Value, Value] = {}  # the conditions of the branches that we are in
        self.inlining: Call | None = None
        self.memory = KnownLoads(builder)
        self.reshaped = False

    def __getitem__(self, value: Value) -> Value:
        value = self.env.get(value, value)
        return self.facts.get(value, value)

    def visit(self, node: Node) -> None:
        if self.inlining and (node.span is None or _in_prelude(node.span)):
            # What the prelude does is reported at the user's call, and its names mean nothing there.
            self.b.span = self.inlining.span
            self.env.update(zip(node.results, self.node(node), strict=True))
        else:
            super().visit(node)

    def node(self, node: Node) -> Values:
        match node:
            case Apply(op=op) if not self.stage.differentiable and op.name in ("detach", "scale"):
                args = self.values(node.args)
                return args if op.name == "detach" else (self.b.apply("mul", *args[1:]),)
            case If():
                return self.branch(node)
            case Loop():
                return self.loop(node)
            case Call() if not self.inlining:  # the calls that an inlined body makes have been weighed already
                return self.call(node)
            case Access() if (results := self.constant_access(node)) is not None:
                return results
            case Load() | Store() if not self.slot(node.slot).space.is_communal:
                return self.memory.access(replace(node, args=self.values(node.args), span=self.b.span))
            case Trap() if self[node.args[0]] is FALSE:
                return ()
        return super().node(node)

    def constant_access(self, node: Access) -> Values | None:
        """An access that is out of range, or reads a table, at constant indices."""
        slot, position = self.slot(node.slot), 0
        for index, length in zip(self.values(node.indices), slot.shape, strict=True):
            if not isinstance(index, Const):
                return None
            if index.value < 0 or index.value >= length >= 0:
                return (const(slot.type, 0),) * len(node.results)
            position = position * length + int(index.value)
        return (const(slot.type, slot.data[position]),) if slot.space is Space.CONSTANT else None

    def branch(self, node: If) -> Values:
        condition, arms = self[node.args[0]], node.blocks
        if (opposite := operands(condition, "not")) and (not arms[0].nodes or opposite[0] in self.facts):
            condition, arms = self.facts.get(opposite[0], opposite[0]), arms[::-1]
        if isinstance(condition, Const):
            self.reshaped = True
            return self.splice(arms[condition is FALSE])
        then, otherwise = (self.arm(block, condition, fact) for block, fact in zip(arms, (TRUE, FALSE), strict=True))
        # A choice between values that exist already needs no branch.
        inner = {result for block in (then, otherwise) for made in block.nodes for result in made.results}
        pairs = list(zip(then.yields, otherwise.yields, strict=True))
        is_empty = not then.nodes and not otherwise.nodes
        plain = [is_empty or x is y or (x.type is BOOL and not {x, y} & inner) for x, y in pairs]
        merged = list(dict.fromkeys(pair for pair, skip in zip(pairs, plain, strict=True) if not skip))
        then.yields, otherwise.yields = tuple(x for x, _ in merged), tuple(y for _, y in merged)
        results = {} if is_empty else dict(zip(merged, self.b.branch(condition, then, otherwise), strict=True))
        return tuple(results.get(pair) or self.b.apply("select", condition, *pair) for pair in pairs)

    def arm(self, block: Block, condition: Value, fact: Value) -> Block:
        self.facts[condition] = fact
        new = self.block(block)
        del self.facts[condition]
        return new

    def loop(self, node: Loop) -> Values:
        count, *initial = self.values(node.args)
        if isinstance(count, Const) and self.should_unroll(node, int(count.value)):
            self.reshaped = True
            return self.unroll(node, int(count.value), tuple(initial))
        counter, *carried = node.body.params
        varies = [k for k, param in enumerate(carried) if param not in self.invariant]
        self.reshaped |= len(varies) < len(carried)
        self.env.update(zip(carried, initial, strict=True))
        with self.b.inside(Block(self.renew([counter, *(carried[k] for k in varies)]))) as body:
            for param, step in counters(node).items():
                moved = self.b.apply("mul", self.b.cast(self[counter], param.type), step)
                self.bind([param], [self.b.apply("add", initial[carried.index(param)], moved)])
                self.reshaped = True
            stay, *after = self.splice(node.body)
            body.yields = (stay, *(after[k] for k in varies))
        hints = {"reverse": node.reverse, "max_iters": node.max_iters, "unroll": self.wishes_unrolling(node)}
        if stay is FALSE and isinstance(count, Const):
            count, self.reshaped = const(I32, 1), True
        final = dict(zip(varies, self.b.loop(count, [initial[k] for k in varies], body, **hints), strict=True))
        return tuple(final.get(k, first) for k, first in enumerate(initial))

    def wishes_unrolling(self, node: Loop) -> bool:
        """Nothing comes of writing out many reads of a buffer but a long wait for the driver."""
        count = self[node.args[0]]
        if node.unroll and self.stage.differentiable:
            return _passes(count) * _buffer_reads(node.body) <= _MAX_UNROLLED_READS
        return node.unroll

    def should_unroll(self, node: Loop, count: int) -> bool:
        if count <= 1 or not self.wishes_unrolling(node):
            return count <= 1
        is_short = count * _size(node.body) <= _MAX_UNROLLED
        return is_short and count * _unrolled_size(node.body, count) <= _MAX_UNROLLED_NEST

    def unroll(self, node: Loop, count: int, carried: Values) -> Values:
        """Each pass that may not run gets a branch of its own, so that they do not nest."""
        state: Values = (TRUE, *carried)
        for i in reversed(range(count)) if node.reverse else range(count):
            if state[0] is FALSE:
                break
            self.env.update(zip(node.body.params, (const(I32, i), *state[1:]), strict=True))
            if state[0] is TRUE:
                state = self.splice(node.body)
            else:
                state = self.b.when(state[0], lambda: self.splice(node.body), (FALSE, *state[1:]))
        return state[1:]

    def call(self, node: Call) -> Values:
        callee, args = self.callees(node.callee), self.values(node.args)
        if not self.should_inline(node, callee):
            return super().node(replace(node, callee=callee))
        if node.no_diff and self.stage.differentiable:
            args = tuple(x if isinstance(x, Slot) else self.b.apply("detach", x) for x in args)
        self.reshaped |= any(inner.blocks for inner in callee.body.nodes)
        if not _in_prelude(callee.span):
            self.bind(callee.params, args)
        self.inlining = node
        results = self.inline(callee, args)
        self.inlining = None
        for result, inner, outer in zip(results, callee.results, node.results, strict=True):
            if outer.name and isinstance(result, Var) and result.name == inner.name and result not in args:
                result.name = outer.name  # the caller's word for it says more than "result"
        return results

    def should_inline(self, node: Call, callee: Function) -> bool:
        if callee.external or (self.stage.differentiable and self.matters_to_autodiff(node, callee)):
            return False
        size = _size(callee.body)
        is_small = size <= _MAX_INLINED and size * (self.sites[callee] - 1) <= _MAX_DUPLICATED
        is_small = is_small and _depth(callee.body) <= _MAX_INLINED_DEPTH
        return is_small or size <= 12 or (_in_prelude(callee.span) and size <= _MAX_DUPLICATED)

    def matters_to_autodiff(self, node: Call, callee: Function) -> bool:
        """Whether the call, as such, says something about derivatives that its body would not."""
        inner = effects.of_function(callee)
        if node.no_diff:
            # A backward derivative performs the side effects of such a call together or not at all.
            has_side_effects = (
                inner.syncs or inner.prints or any(slot.space is not Space.LOCAL for slot in inner.writes)
            )
            # Inlined, what it reads from arrays and buffers could carry a derivative.
            takes_floats = any(x.type.is_float and x.space in (Space.LOCAL, Space.BUFFER) for x in inner.slots)
            return has_side_effects or takes_floats or inner.has_rules or callee.prefer == "checkpoint"
        return callee.rules is not None or bool(node.frozen) or callee.prefer is not None

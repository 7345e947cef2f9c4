"""Makes every thread of a group reach every barrier, which the targets demand and CUDA does not.

A thread that has returned early, or left a loop, must still come along. So where control flow round a barrier may
differ between threads, all of them go through it, and the work between the barriers is done under a mask.
Wave operations are reached in the same way, with a neutral value from each thread that is masked off.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.intrinsics import ALL_LANES, neutral
from slangdiff.ir.nodes import (
    FALSE,
    TRUE,
    UNBOUNDED,
    Alloc,
    Barrier,
    Block,
    Call,
    Function,
    If,
    Intrinsic,
    Loop,
    Node,
    Slot,
    Space,
    Value,
    Var,
    all_nodes,
    const,
)
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import BOOL, I32, U32
from slangdiff.kernel.uniformity import controls, varying_values
from slangdiff.kernel.waves import expand_waves
from slangdiff.opt.dead import remove_dead_code
from slangdiff.opt.folding import FoldingBuilder


def cooperation(function: Function) -> Node | None:
    """The first node that waits at a barrier or uses shared memory, if any does."""
    for node in all_nodes(function):
        if isinstance(node, Barrier) or any(isinstance(x, Slot) and x.space is Space.GROUP for x in node.args):
            return node
    return None


def has_waves(function: Function) -> bool:
    return effects.WAVE in effects.of_function(function).slots


def converge(kernel: Function, threads: int, has_shuffles: bool) -> Function:
    inlined = _Inliner(Builder()).function(kernel)
    converged = _Converger(inlined).function(inlined)
    return remove_dead_code(expand_waves(converged, threads, has_shuffles) if has_waves(converged) else converged)


def _waits(node: Node) -> bool:
    return effects.of(node).syncs


class _Inliner(Rewriter):
    def node(self, node: Node) -> Values:
        if isinstance(node, Call) and _waits(node):
            return self.inline(node.callee, self.values(node.args))
        return super().node(node)


class _Converger(Rewriter):
    def __init__(self, kernel: Function) -> None:
        super().__init__(FoldingBuilder())
        self.varying = varying_values(kernel, ())
        self.mask: Value = TRUE
        self.vote = Slot(BOOL, "vote", (), Space.GROUP)

    @contextmanager
    def under(self, mask: Value) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def splice(self, block: Block) -> Values:
        if self.mask is TRUE:
            return super().splice(block)
        for waits, run in groupby(block.nodes, _waits):
            nodes = list(run)
            # An array must outlive the branch that it would otherwise be made in.
            for node in nodes if waits else [x for x in nodes if isinstance(x, Alloc)]:
                self.visit(node)
            if not waits:
                self.guard([x for x in nodes if not isinstance(x, Alloc)])
        return self.values(block.yields)

    def guard(self, nodes: Sequence[Node]) -> None:
        results, mask = tuple(x for node in nodes for x in node.results), self.mask
        with self.under(TRUE):
            zeros = [const(x.type, 0) for x in results]
            self.bind(results, self.b.when(mask, lambda: self.splice(Block((), list(nodes), results)), zeros))

    def node(self, node: Node) -> Values:
        if node.blocks and _waits(node) and (self.mask is not TRUE or not self.varying.isdisjoint(controls(node))):
            return self.loop(node) if isinstance(node, Loop) else self.branch(node)
        if isinstance(node, Intrinsic) and node.op.in_waves and _waits(node):
            *values, lanes = self.values(node.args)
            given = [self.b.apply("select", self.mask, x, neutral(node.op.name, x.type)) for x in values]
            return self.b.intrinsic(node.op.name, *given, lanes)
        return super().node(node)

    def branch(self, node: Node) -> Values:
        assert isinstance(node, If)
        b, condition, arms = self.b, self[node.args[0]], []
        for block, side in zip(node.blocks, (condition, b.apply("not", condition)), strict=True):
            with self.under(named(b.apply("and", self.mask, side), "active")):
                arms.append(self.splice(block))
        return tuple(b.apply("select", condition, x, y) for x, y in zip(*arms, strict=True))

    def loop(self, node: Loop) -> Values:
        b, (count, *initial) = self.b, self.values(node.args)
        counter, *carried = self.renew(node.body.params)
        going, passes, limit = Var(BOOL, "going"), Formula(b, counter), Formula(b, count)
        # The lanes of a wave must meet in the same passes as they did on the way forward.
        aligns = node.reverse and node.args[0] in self.varying and effects.WAVE in effects.of(node).writes
        if aligns:
            own = b.apply("select", self.mask, count, 0)
            limit = Formula(b, b.intrinsic("wave_max", own, const(U32, ALL_LANES))[0])
        with b.inside(Block((counter, going, *carried))) as body:
            runs: Value = going
            if node.reverse:
                self.env[node.body.params[0]] = index = (limit - 1 - passes).value
                runs = b.apply("and", going, b.apply("lt", index, count)) if aligns else going
            with self.under(runs):
                stay, *after = self.splice(node.body)
            after = [b.apply("select", runs, x, old) for x, old in zip(after, carried, strict=True)]
            stays = (Formula(b, going) & Formula(b, stay) & (passes + 1 < limit)).value
            body.yields = (self.any(stays), stays, *after)
        enters = b.apply("and", self.mask, b.apply("gt", count, const(I32, 0)))
        return b.loop(UNBOUNDED, (enters, *initial), body)[1:]

    def any(self, condition: Value) -> Value:
        """Whether it holds in any thread of the group."""
        b = self.b
        b.emit(Barrier((), (), b.span))
        b.store(self.vote, (), FALSE)
        b.emit(Barrier((), (), b.span))
        with b.only_if(condition):
            b.store(self.vote, (), TRUE)
        b.emit(Barrier((), (), b.span))
        return b.load(self.vote)

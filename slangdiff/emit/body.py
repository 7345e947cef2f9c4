"""Turns the blocks of one function into statements that a person can follow.

A value that has a name in the source, or several uses, gets a variable. The others are written where they are used.
A comment quotes the source wherever the line that the code comes from changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from slangdiff.diagnostics import Span
from slangdiff.emit import statements as s
from slangdiff.emit.comments import quote
from slangdiff.emit.expressions import (
    ZERO,
    Expr,
    Name,
    component,
    operate,
    spell,
    variable,
    whole,
)
from slangdiff.emit.names import Namer
from slangdiff.emit.storage import Root, SlotAddress
from slangdiff.emit.targets import SUM
from slangdiff.emit.vectors import JOIN, Swizzle, Vector, width
from slangdiff.ir import effects
from slangdiff.ir.nodes import (
    TRUE,
    UNBOUNDED,
    AdjointSpan,
    Alloc,
    Apply,
    Block,
    Const,
    Function,
    If,
    Loop,
    Node,
    Slot,
    Value,
    operands,
)
from slangdiff.ir.types import BOOL, I32
from slangdiff.kernel.ranges import Ranges
from slangdiff.kernel.uniformity import varying_values

if TYPE_CHECKING:
    from slangdiff.emit.module import ModuleEmitter

MEMORY = "[]"  # in `Expr.reads`: an element of a slot that may change

_LONGEST_INLINE = 44  # characters of an operand that is written in place, so that lines stay of ordinary width
_MOST_UNROLLED = 8  # passes of a loop over lanes
_SCALING = ("add", "sub", "mul", "div")  # these take a scalar beside a vector
_UPDATES = ("+", "-", "*")  # `x = x + y` is written `x += y`


class BodyEmitter:
    """Expressions and control flow. `FunctionEmitter` adds memory and calls."""

    def __init__(self, module: ModuleEmitter, function: Function, varying: Sequence[Value] = ()) -> None:
        self.module = module
        self.function = function
        self.target = module.target
        self.speller = module.speller
        self.namer = Namer(module.target, module.namer)
        self.ranges = Ranges(function.body)
        self.varying = varying_values(function, varying) if self.target.lanes > 1 else set()
        self.out: list[s.Statement] = []
        self.exprs: dict[Value, Expr] = {}
        self.waiting: dict[Value, None] = {}  # to be written at their one use, which has not come yet
        self.homes: dict[Value, Value] = {}  # the merged value whose variable each one ends up in
        self.storage: dict[Slot, SlotAddress] = {}
        self.roots: dict[Root, Expr] = {}
        self.quoted: tuple[object, ...] = ()
        self.is_quoting = True
        self.span: Span | None = None
        self.uses: Counter[Value] = Counter()  # still to come
        self.far: set[Value] = set()  # used outside the block that defines them, or in every pass of a loop
        self.count_uses(function.body)

    def count_uses(self, block: Block) -> None:
        own: set[Value] = set()
        for node in (*block.nodes, None):
            used = node.args if node else block.yields
            self.uses.update(used)
            self.far.update(x for x in used if x not in own)
            if node:
                self.far.update(node.args[:1] if isinstance(node, Loop) else ())
                for inner in node.blocks:
                    self.count_uses(inner)
                own.update(node.results)

    def type_of(self, value: Value) -> str:
        if isinstance(value, Vector):
            return self.speller.vector_type(value.type, value.width)
        return self.speller.type(value.type, value in self.varying)

    def use(self, value: Value, varies: bool = False) -> Expr:
        """`value` as an operand, in every lane if it `varies`."""
        self.uses[value] -= 1
        self.waiting.pop(value, None)
        expr = self.speller.constant(value) if isinstance(value, Const) else self.exprs[value]
        return self.speller.splat(expr, value.type) if varies and value not in self.varying else expr

    def add(self, statement: s.Statement) -> None:
        span = self.span
        self.is_quoting |= isinstance(span, AdjointSpan)
        is_quotable = span and self.is_quoting and not span.source.is_prelude
        if span and is_quotable and (place := (span.source, span.line, type(span))) != self.quoted:
            self.quoted = place
            self.out.append(s.Comment(quote(span)))
        self.out.append(statement)

    def declare(self, type: str, hint: str, expr: Expr | None = None, is_constant: bool = True) -> Expr:
        name = Name(self.namer.claim(hint))
        self.add(s.Declare(type, name, expr, is_constant and expr is not None))
        return name

    def simple(self, expr: Expr, type: str) -> Expr:
        """`expr` in a form that can be repeated at no cost."""
        return expr if expr.is_plain else self.declare(type, "", expr)

    def define(self, value: Value, expr: Expr, can_wait: bool = True) -> None:
        home = self.homes.get(value)
        if home and self.is_vacant(home) and (value in self.varying) == (home in self.varying):
            self.assign(self.exprs[home], expr)
            self.exprs[value] = self.exprs[home]
            return
        is_single = self.uses[value] == 1 and value not in self.far
        if can_wait and is_single and not value.name and len(expr) <= _LONGEST_INLINE:
            self.exprs[value] = expr
            self.waiting[value] = None
        else:
            self.exprs[value] = self.declare(self.type_of(value), value.name, expr)

    def is_vacant(self, home: Value) -> bool:
        """Whether nothing will read what the variable of a merged value holds now."""
        name = self.exprs[home]
        if not name.reads:  # the result of a branch, which has no value yet
            return True
        return self.uses[home] == 0 and not any(name in self.exprs[x].reads for x in self.waiting)

    def assign(self, target: Expr, expr: Expr) -> None:
        if expr == target:
            return
        if expr.symbol in _UPDATES and expr.operands[:-1] == (target,):
            self.add(s.Assign(target, expr.operands[1], f"{expr.symbol}="))
        else:
            self.add(s.Assign(target, expr))

    def assign_together(self, moves: Sequence[tuple[str, Expr, Expr]]) -> None:
        """Each (type, target, value), as if all values were read before any target is written."""
        moves = [move for move in moves if move[1] != move[2]]
        assigned: set[str] = set()
        values = []
        for type, target, expr in moves:
            values.append(self.declare(type, f"next_{target}", expr) if expr.reads & assigned else expr)
            assigned.add(target)
        for (_, target, _), expr in zip(moves, values, strict=True):
            self.assign(target, expr)

    @contextmanager
    def nested(self) -> Iterator[list[s.Statement]]:
        outer, self.out, span, quoted = self.out, [], self.span, self.quoted
        with self.namer.scope():
            yield self.out
        self.out, self.span, self.quoted = outer, span, quoted if self.quoted == quoted else ()

    def block(self, block: Block) -> None:
        # A read that still waits outside is of memory that this block leaves alone, and must stay in its own scope.
        outside = set(self.waiting)
        for node in block.nodes:
            if not isinstance(node, Apply) and (effects.of(node).writes or effects.of(node).syncs):
                self.read_memory_now(sparing=outside.union(node.args))
            # A tape belongs with the loop below it, not with the line whose value it holds.
            self.span = None if isinstance(node, Alloc) and not node.zeroed else node.span
            self.node(node)

    def read_memory_now(self, sparing: set[Value]) -> None:
        for value in [x for x in self.waiting if MEMORY in self.exprs[x].reads and x not in sparing]:
            del self.waiting[value]
            self.exprs[value] = self.declare(self.type_of(value), "", self.exprs[value])

    def node(self, node: Node) -> None:
        match node:
            case Apply() if any(isinstance(x, Vector) for x in (*node.args, *node.results)):
                self.define(node.results[0], self.apply_to_vectors(node))
            case Apply():
                self.define(node.results[0], self.apply(node))
            case If():
                self.branch(node)
            case _:
                assert isinstance(node, Loop)
                self.loop(node)

    def apply(self, node: Apply) -> Expr:
        (result,), operand, speller = node.results, node.args[-1].type, self.speller
        varies = result in self.varying
        args = [self.use(x, varies and k >= node.op.conditional) for k, x in enumerate(node.args)]
        if self.target.checks_constants and all(isinstance(x, Const) for x in node.args):
            args[0] = self.declare(self.type_of(node.args[0]), "", args[0])
        if node.op.conditional and node.args[0] in self.varying and operand.bits != 32:
            args[0] = speller.resized_mask(args[0], operand.bits)
        expr = speller.op(node.op.name, args, operand, result.type, varies, self.fits(node))
        return speller.resized_mask(expr, 32) if varies and node.op.compares and operand.bits != 32 else expr

    def apply_to_vectors(self, node: Apply) -> Expr:
        (result,), args, speller = node.results, [self.use(x) for x in node.args], self.speller
        if isinstance(node, Swizzle):
            return component(args[0], node.components, width(node.args[0]))
        if node.op is JOIN:
            return speller.join(self.type_of(result), args)
        name = "blend" if node.op.conditional and width(node.args[0]) > 1 else node.op.name
        for k, value in enumerate(node.args):
            if name not in _SCALING and k >= node.op.conditional and width(value) == 1:
                args[k] = speller.construct(speller.vector_type(value.type, width(result)), [args[k]])
        return spell(self.target.on_vectors[name], args)

    def fits(self, node: Apply) -> bool:
        if node.op.name == "rem" and node.args[0].type.is_integer:  # some languages leave it undefined if negative
            return node in self.ranges.fitting and self.ranges.of(node.args[0])[0] >= 0
        return node in self.ranges.fitting

    def aim(self, block: Block, yields: Sequence[Value], merged: Sequence[Value]) -> None:
        """Let the values that `block` computes for its yields be assigned straight to the merged variables."""
        own = {result for node in block.nodes for result in node.results}
        self.homes.update({x: home for x, home in zip(yields, merged, strict=True) if x in own})

    def moves(self, merged: Sequence[Value], values: Sequence[Value]) -> list[tuple[str, Expr, Expr]]:
        pairs = zip(merged, values, strict=True)
        return [(self.type_of(x), self.exprs[x], self.use(value, x in self.varying)) for x, value in pairs]

    def branch(self, node: If) -> None:
        condition = self.use(node.args[0])
        arms = list(node.blocks)
        if not arms[0].nodes:
            condition, arms = self.negated(node.args[0], condition), arms[::-1]
        # An arm that only yields becomes the initial values.
        defaults = arms.pop().yields if not arms[1].nodes else [None] * len(node.results)
        for result, default in zip(node.results, defaults, strict=True):
            first = self.use(default, result in self.varying) if default else None
            self.exprs[result] = self.declare(self.type_of(result), result.name, first, is_constant=False)
        statement = s.Branch(condition, [])
        self.add(statement)
        bodies = []
        for arm in arms:
            with self.nested() as body:
                self.aim(arm, arm.yields, node.results)
                self.block(arm)
                self.span = None
                self.assign_together(self.moves(node.results, arm.yields))
            bodies.append(body)
        statement.then, statement.otherwise = bodies[0], bodies[1] if len(bodies) > 1 else []

    def negated(self, value: Value, expr: Expr) -> Expr:
        if operands(value, "not") and (inner := expr.under("!")):
            return inner
        return self.speller.op("not", [expr], BOOL, BOOL)

    def loop(self, node: Loop) -> None:
        (counter, *carried), (stay, *after) = node.body.params, node.body.yields
        count = self.use(node.args[0])
        for param, first, result in zip(carried, node.args[1:], node.results, strict=True):
            value = self.use(first, param in self.varying)
            goes_on = self.homes.get(result) is first and value == self.exprs[first] and not value.reads & count.reads
            if goes_on and self.is_vacant(first):  # the variable of an outer loop serves this one too
                self.exprs[param] = self.exprs[result] = value
            else:
                name = self.declare(self.type_of(param), param.name, value, is_constant=False)
                self.exprs[param], self.exprs[result] = variable(name), name
        statement = s.Repeat("", None if node.args[0] is UNBOUNDED else count.within(SUM), None, [])
        is_short = isinstance(node.args[0], Const) and node.args[0].value <= _MOST_UNROLLED
        statement.is_rolled = self.target.lanes > 1 and not is_short
        if node.reverse:
            statement.last = self.last_index(node.args[0], count)
        self.add(statement)
        with self.nested() as statement.body:
            statement.counter = self.namer.claim(counter.name or "pass")
            self.exprs[counter] = Name(statement.counter)
            self.aim(node.body, after, carried)
            self.block(node.body)
            self.span = None
            leave = self.negated(stay, self.use(stay))
            moves = self.moves(carried, after)
            if any(target in leave.reads for _, target, expr in moves if target != expr):
                leave = self.declare(self.speller.type(BOOL), "done", leave)
            self.assign_together(moves)
            if stay is not TRUE:
                self.add(s.Leave(leave))

    def last_index(self, count: Value, expr: Expr) -> Expr:
        if isinstance(count, Const):
            return whole(int(count.value) - 1)
        if self.ranges.of(count)[0] == I32.lowest:
            expr = self.speller.op("max", [expr, ZERO], I32, I32)
        return operate("sub", expr, whole(1))

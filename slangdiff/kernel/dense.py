"""Dense layers and their derivatives, as the products of matrices that they are.

A layer is a nest of two loops with constant counts. As written, its inner loop waits for each addition in turn, and its
derivative reads and writes a vector for every weight. Three parts of such a nest are taken out of it:

- Sums that the inner loop carries are worked out beforehand, for several rows at once. Their bits stay the same.
- What a reverse sweep adds to a local array, for each column, is worked out afterwards, for several columns at once.
- What it adds to the weights' gradient is an outer product, which is summed over the lanes in registers.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from slangdiff.abi.kernels import Argument
from slangdiff.ir import effects
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import (
    TRUE,
    Apply,
    Block,
    Const,
    Function,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Value,
    Var,
    const,
    operands,
)
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import F32, I32
from slangdiff.kernel.addresses import address_of
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.ranges import Ranges
from slangdiff.kernel.uniformity import varying_anywhere
from slangdiff.opt.dead import remove_dead_code
from slangdiff.opt.folding import FoldingBuilder

_BLOCK = 8  # sums at a time, which keep two units busy for the four cycles of an addition
_COUNTS = range(2, 1025)
_FEWEST_TERMS = 64
_MOST_NODES = 24  # in the inner loop
_FEWEST_COLUMNS = 8  # of an outer product, whose rows are vectors

Known = dict[Value, Value]


def block_products(
    kernel: Function, arguments: Arguments, sums: Set[Argument], lengths: Mapping[Slot, int]
) -> Function:
    """`sums` are the arrays that may take an outer product."""
    return _Blocker(arguments, sums, lengths, varying_anywhere(kernel)).run(kernel)


def _count(node: Node) -> int:
    """That of a loop which always runs to its end, or 0."""
    is_plain = isinstance(node, Loop) and node.body.yields[0] is TRUE
    count = node.args[0] if is_plain else None
    return int(count.value) if isinstance(count, Const) and count.value in _COUNTS else 0


def _factors(term: Value) -> tuple[Value, Values]:
    """The condition on which a term counts, and its two factors if it is a product."""
    live, product = operands(term, "guard") or (TRUE, term)
    return live, operands(product, "mul")


@dataclass(eq=False)
class _Nest:
    outer: Loop
    inner: Loop

    def __post_init__(self) -> None:
        self.rows, self.columns = _count(self.outer), _count(self.inner)
        self.row, self.column = self.outer.body.params[0], self.inner.body.params[0]
        self.effects, nodes = effects.of(self.outer), list(self.outer.body.walk())
        self.inside = {*self.outer.body.params, *self.inner.body.params, *(x for node in nodes for x in node.results)}
        direct = (*self.outer.body.nodes, *self.inner.body.nodes)
        self.makers = {node.results[0]: node for node in direct if self.can_move(node)}
        self.inner_values = {*self.inner.body.params, *(x for node in self.inner.body.nodes for x in node.results)}
        self.overwritten = {
            slot
            for node in nodes
            if not node.blocks and not (isinstance(node, Store) and node.accumulates)
            for slot in effects.of(node).writes
        }

    def can_move(self, node: Node) -> bool:
        if isinstance(node, Load):
            return node.slot not in self.effects.writes and node.slot not in self.inside
        return isinstance(node, Apply)

    def sources(self, *values: Value) -> frozenset[Value]:
        """What they depend on within the nest that cannot be worked out anywhere else."""
        pending, seen = list(values), set[Value]()
        while pending:
            if (value := pending.pop()) in self.inside and value not in seen:
                seen.add(value)
                pending += self.makers[value].args if value in self.makers else ()
        return frozenset(seen - self.makers.keys())

    def is_of_row(self, *values: Value) -> bool:
        return self.sources(*values).isdisjoint(self.inner_values)

    def is_of_column(self, *values: Value) -> bool:
        return self.sources(*values) <= {self.column}


class _Blocker(DeepRewriter):
    def __init__(
        self, arguments: Arguments, sums: Set[Argument], lengths: Mapping[Slot, int], varying: Set[Value]
    ) -> None:
        super().__init__()
        self.arguments, self.sums, self.lengths, self.varying = arguments, sums, lengths, varying
        self.taken: set[Node] = set()  # out of an inner loop
        self.before: dict[Node, list[Callable[[], None]]] = {}  # work that comes just before an inner loop
        self.carried: dict[Node, Callable[[], Values]] = {}  # what stands for the results of one

    def function(self, function: Function) -> Function:
        self.b, self.ranges = FoldingBuilder(), Ranges(function.body)
        return remove_dead_code(super().function(function))

    def node(self, node: Node) -> Values:
        if node in self.taken:
            return ()
        for work in self.before.pop(node, ()):
            work()
        afterwards = []
        for inner in node.blocks[0].nodes if _count(node) else ():
            if isinstance(node, Loop) and isinstance(inner, Loop) and _is_layer(node, inner):
                afterwards += self.take_apart(_Nest(node, inner))
        results = super().node(node)
        for work in afterwards:
            work()
        return self.carried.pop(node)() if node in self.carried else results

    def take_apart(self, nest: _Nest) -> list[Callable[[], None]]:
        """Gives the work that comes after the nest."""
        self.row_sums(nest)
        found = []
        for node in nest.inner.body.nodes:
            if isinstance(node, Store) and node.accumulates and node.slot.type is F32:
                work = (
                    self.column_sums(nest, node) if node.slot.space is Space.LOCAL else self.outer_product(nest, node)
                )
                if work:
                    self.taken.add(node)
                    found.append(work)
        return found

    def again(self, nest: _Nest, value: Value, known: Known) -> Value:
        """`value`, worked out here, given its sources."""
        if value not in known and value in nest.makers:
            node = nest.makers[value]
            args = tuple(self.again(nest, x, known) for x in node.args)
            if isinstance(node, Load):
                known[value] = self.b.load(self.slot(node.slot), args[1:], node.checked)
            elif isinstance(node, Apply):
                known[value] = self.b.operate(node.op, args, value.type)
        return known.get(value) or self[value]

    def by_row(self, nest: _Nest, value: Value, make: Callable[[], Value] | None = None) -> Slot:
        """An array that the outer loop fills with `value`, or with what `make` gives in its place."""
        b, slot = self.b, self.b.alloc(value.type, (nest.rows,), f"{value.name or 'factor'}_by_row", zeroed=False)
        self.before.setdefault(nest.inner, []).append(
            lambda: b.store(slot, [self[nest.row]], make() if make else self[value], checked=False)
        )
        return slot

    def in_blocks(
        self,
        counts: tuple[int, int],
        first: Callable[[Value], Values],
        step: Callable[[Value, Value, Values], Values],
        last: Callable[[Value, Values], None],
        reverse: bool = False,
    ) -> None:
        """A nest of loops that carries values along its inner one, for several passes of the outer one at a time."""
        b, (outer, inner) = self.b, counts

        def block(start: Value, size: int) -> None:
            indices = [b.apply("add", start, k) if k else start for k in range(size)]
            initial = [x for index in indices for x in first(index)]
            width = len(initial) // size
            with b.inside(Block((Var(I32, "k"), *(Var(x.type, "sum") for x in initial)))) as body:
                k, *sums = body.params
                parts = [step(x, k, tuple(sums[n * width :][:width])) for n, x in enumerate(indices)]
                body.yields = (TRUE, *(x for part in parts for x in part))
            results = b.loop(const(I32, inner), initial, body, reverse=reverse)
            for n, index in enumerate(indices):
                last(index, results[n * width :][:width])

        if outer >= _BLOCK:
            b.each((outer // _BLOCK,), lambda at: block(b.apply("mul", at[0], _BLOCK), _BLOCK))
        if outer % _BLOCK:
            block(const(I32, outer - outer % _BLOCK), outer % _BLOCK)

    def row_sums(self, nest: _Nest) -> None:
        b, inner = self.b, nest.inner
        initial, params, updates = inner.args[1:], inner.body.params[1:], inner.body.yields[1:]
        is_free = nest.sources(*initial) <= {nest.row} and nest.sources(*updates) <= {nest.row, *inner.body.params}
        if len(params) != 1 or not is_free or not params[0].type.is_float:
            return
        slot = b.alloc(params[0].type, (nest.rows,), "sums", zeroed=False)
        self.in_blocks(
            (nest.rows, nest.columns),
            lambda i: (self.again(nest, initial[0], {nest.row: i}),),
            lambda i, j, sums: (self.again(nest, updates[0], {nest.row: i, nest.column: j, params[0]: sums[0]}),),
            lambda i, sums: b.store(slot, [i], sums[0], checked=False),
            inner.reverse,
        )
        self.carried[inner] = lambda: (b.load(slot, [self[nest.row]], checked=False),)

    def column_sums(self, nest: _Nest, node: Store) -> Callable[[], None] | None:
        b, term = self.b, node.args[-1]
        captured = nest.sources(term) - {nest.row, nest.column}
        is_only_added_to = node.slot not in {*nest.effects.reads, *nest.overwritten, *nest.inside}
        is_early = len(captured) <= 2 and nest.is_of_row(*captured)
        if not (nest.outer.reverse and is_only_added_to and nest.is_of_column(*node.indices) and is_early):
            return None
        kept = {x: self.by_row(nest, x) for x in captured}

        def step(j: Value, i: Value, sums: Values) -> Values:
            known = {nest.row: i, nest.column: j} | {x: b.load(slot, [i], checked=False) for x, slot in kept.items()}
            live, factors = _factors(term)
            if not factors:
                return (b.apply("add", sums[0], self.again(nest, term, known)),)
            total = b.apply("fma", *(self.again(nest, x, known) for x in factors), sums[0])
            return (b.apply("select", self.again(nest, live, known), total, sums[0]),)

        def last(j: Value, sums: Values) -> None:
            indices = [self.again(nest, x, {nest.column: j}) for x in node.indices]
            b.accumulate(self.slot(node.slot), indices, sums[0], node.checked)

        return lambda: self.in_blocks((nest.columns, nest.rows), lambda _: (const(F32, 0),), step, last)

    def outer_product(self, nest: _Nest, node: Store) -> Callable[[], None] | None:
        b, place, (live, factors) = self.b, self.arguments.placements.get(node.slot), _factors(node.args[-1])
        if place is None or place.argument not in self.sums or not factors:
            return None
        of_row, of_column = factors if nest.is_of_row(factors[0]) else factors[::-1]
        address = address_of(node, place, self.lengths, self.ranges)
        start = address.position.without(nest.row, nest.column)
        down, along = (address.position.terms.get(x, 0) for x in (nest.row, nest.column))
        is_even = address.is_sure and self.varying.isdisjoint(start.terms) and nest.inside.isdisjoint(start.terms)
        is_split = nest.is_of_row(of_row) and nest.is_of_column(of_column)
        width = nest.columns if along == 1 else nest.rows if down == 1 else 0
        if not (is_even and is_split and (nest.is_of_row(live) or nest.is_of_column(live))) or width < _FEWEST_COLUMNS:
            return None

        def factor(value: Value, has_guard: bool, known: Known) -> Value:
            counts = b.apply("and", b.intrinsic("is_active")[0], self.again(nest, live, known) if has_guard else TRUE)
            return b.apply("select", counts, self.again(nest, value, known), 0)

        rows = self.by_row(nest, of_row, lambda: factor(of_row, nest.is_of_row(live), {}))

        def add() -> None:
            columns = b.alloc(F32, (nest.columns,), f"{of_column.name or 'factor'}_by_column", zeroed=False)
            has_guard = not nest.is_of_row(live)
            b.each(
                columns.shape, lambda j: b.store(columns, j, factor(of_column, has_guard, {nest.column: j[0]}), False)
            )
            arrays, stride = ((rows, columns), down) if along == 1 else ((columns, rows), along)
            cells = self.arguments.alias(place.argument)
            b.intrinsic("outer_add", cells, *arrays, start.build(b, self.__getitem__), const(I32, stride))

        return add


def _is_layer(outer: Loop, inner: Loop) -> bool:
    is_flat = len(inner.body.nodes) <= _MOST_NODES and not any(node.blocks for node in inner.body.nodes)
    return is_flat and _count(outer) * _count(inner) >= _FEWEST_TERMS

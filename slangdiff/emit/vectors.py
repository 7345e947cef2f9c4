"""Regroups a function's scalars into vectors, for people to read. Nothing but the emitter takes the result.

Each component is computed as its scalar was, so a replay may be grouped differently from the forward sweep.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from slangdiff.emit.packs import COMPONENTS, Lanes, Pack, Packs, merged_vectors, name_of
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import Apply, Block, Const, Function, Loop, Node, Value, Var
from slangdiff.ir.ops import ANY, Op
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import F32, Scalar

JOIN, SWIZZLE, DOT = (Op(name, 0, ANY, NotImplemented) for name in ("join", "swizzle", "dot"))


@dataclass(eq=False)
class Vector(Var):
    width: int = 2


@dataclass(eq=False)
class Swizzle(Apply):
    components: str = ""


def width(value: Value) -> int:
    return value.width if isinstance(value, Vector) else 1


def regroup(function: Function, ops: Collection[str], is_export: bool) -> Function:
    """An export has whole vectors for parameters, and no reverse sweep replays it."""
    return _Regrouper(Packs(function, ops, is_export), function.params if is_export else ()).function(function)


def _new(type: Scalar, count: int, name: str = "") -> Var:
    return Vector(type, name, width=count) if count > 1 else Var(type, name)


def _distinct(lanes: Lanes) -> Lanes:
    """One of them, if they are all the same."""
    return lanes if len(set(lanes)) > 1 else lanes[:1]


class _Knot(Exception):
    """The pack that is its argument waits for itself."""


class _Regrouper(Rewriter):
    def __init__(self, packs: Packs, at_hand: Collection[Value]) -> None:
        super().__init__(Builder())
        self.packs = packs
        self.at_hand = set(at_hand)  # a vector of these needs no variable
        self.places: dict[Value, tuple[Value, int]] = {}  # of the scalars that are now components
        self.joined: ChainMap[Lanes, Value] = ChainMap()

    def __getitem__(self, value: Value) -> Value:
        return self.part([value]) if value in self.places else super().__getitem__(value)

    def add(self, op: Op, args: Values, result: Var) -> Value:
        return self.b.emit(Apply(args, (result,), self.b.span, op))[0]

    def part(self, lanes: Sequence[Value]) -> Value:
        """Of one vector."""
        whole, letters = self.places[lanes[0]][0], "".join(COMPONENTS[self.places[x][1]] for x in lanes)
        if letters == COMPONENTS[: width(whole)]:
            return whole
        return self.b.emit(Swizzle((whole,), (_new(whole.type, len(lanes)),), self.b.span, SWIZZLE, letters))[0]

    def vector(self, lanes: Lanes) -> Value:
        if lanes in self.joined or len(lanes) == 1:
            return self.joined.get(lanes) or self[lanes[0]]
        parts: list[Value] = []
        for _, run in groupby(_distinct(lanes), lambda x: self.places.get(x, [x])[0]):
            scalars = list(run)
            parts += [self.part(scalars)] if scalars[0] in self.places else self.values(scalars)
        if width(parts[0]) == len(lanes):
            return parts[0]
        made = self.add(JOIN, tuple(parts), _new(lanes[0].type, len(lanes)))
        if not all(isinstance(x, Const) or x in self.at_hand for x in lanes):
            self.joined[lanes] = made
        return made

    def hold(self, lanes: Lanes) -> Var:
        """A new variable, which stands for `lanes`."""
        if len(lanes) == 1:
            self.env[lanes[0]] = scalar = Var(lanes[0].type, lanes[0].name)
            return scalar
        made = _new(lanes[0].type, len(lanes), name_of(lanes))
        self.places.update({x: (made, k) for k, x in enumerate(lanes)})
        return made

    def splice(self, block: Block) -> Values:
        self.statements(block)
        return self.values(block.yields)

    def statements(self, block: Block) -> None:
        for nodes in self.scheduled(block):
            node = nodes[0]
            self.b.span = node.span
            if len(nodes) > 1:
                self.packed(nodes)
            elif pair := self.packs.dots.get(node):
                self.bind(node.results, [self.add(DOT, tuple(map(self.vector, pair)), Var(F32))])
            elif node.blocks:
                self.region(node)
            else:
                self.visit(node)

    def packed(self, pack: Pack) -> None:
        """An operand that is the same in every lane stays a scalar."""
        first = pack[0]
        assert isinstance(first, Apply)
        columns = zip(*(node.args for node in pack), strict=True)
        args = tuple(self.vector(_distinct(lanes)) for lanes in columns)
        self.add(first.op, args, self.hold(tuple(node.results[0] for node in pack)))

    def region(self, node: Node) -> None:
        count, vectors, own = len(node.results), merged_vectors(node), isinstance(node, Loop)
        alone = set(range(count)).difference(*vectors)
        groups = sorted([*vectors, *([k] for k in alone)])

        def grouped(row: Sequence[Value], skipped: int) -> list[Lanes]:
            return [(x,) for x in row[:skipped]] + [tuple(row[skipped + k] for k in x) for x in groups if row[skipped:]]

        args, blocks = tuple(map(self.vector, grouped(node.args, 1))), []
        for block in node.blocks:
            self.joined = self.joined.new_child()
            with self.b.inside(Block(tuple(map(self.hold, grouped(block.params, own))))) as new:
                self.statements(block)
                new.yields = tuple(map(self.vector, grouped(block.yields, own)))
            self.joined = self.joined.parents
            blocks.append(new)
        results = tuple(map(self.hold, grouped(node.results, 0)))
        self.b.emit(replace(node, args=args, results=results, blocks=tuple(blocks)))

    def scheduled(self, block: Block) -> list[Pack]:
        """A pack comes where its last op did, or sooner if it is needed. Whatever is no op keeps its order."""
        steps = [node for node in block.nodes if not isinstance(node, Apply)]
        needs = {node: list(self.makers(node, block)) for node in block.nodes if node not in self.packs.absorbed}
        for earlier, later in pairwise(steps):
            needs[later].insert(0, earlier)
        while True:
            try:
                return _ordered(needs, self.packs.of)
            except _Knot as knot:
                for node in knot.args[0]:
                    del self.packs.of[node]

    def makers(self, node: Node, block: Block) -> Iterator[Node]:
        """Those in `block` of the values that `node` uses."""
        inner = list(Block(nodes=[node]).walk())
        used = [x for each in inner for row in (each.args, *(b.yields for b in each.blocks)) for x in row]
        for value in [x for lanes in self.packs.dots.get(node, [used]) for x in lanes]:
            if (maker := self.packs.makers.get(value)) and self.packs.homes[maker] is block:
                yield maker


def _ordered(needs: dict[Node, list[Node]], packs: dict[Node, Pack]) -> list[Pack]:
    done: dict[Pack, None] = {}
    waiting: dict[Pack, None] = {}

    def visit(node: Node) -> None:
        pack = packs.get(node, (node,))
        if pack in waiting:
            raise _Knot(next(x for x in reversed(waiting) if len(x) > 1))
        if pack not in done:
            waiting[pack] = None
            for needed in (x for member in pack for x in needs[member]):
                visit(needed)
            done[waiting.popitem()[0]] = None

    seen: set[Node] = set()
    for node in needs:
        seen.add(node)
        if seen.issuperset(packs.get(node, ())):
            visit(node)
    return list(done)

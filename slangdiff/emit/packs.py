"""Finds the scalar ops that were one op on a vector in the source, or in its derivative.

A pack is two to four ops of one kind, from one place in the source and in one block. Names such as `p_x` and `p_y` give
the first packs. Those lead to the packs that make their operands, and then to those that use their results.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from slangdiff.ir.dataflow import use_counts
from slangdiff.ir.nodes import Apply, Block, Call, Const, Function, Loop, Node, Slot, Value
from slangdiff.ir.types import F32

Lanes = tuple[Value, ...]
Pack = tuple[Node, ...]

COMPONENTS = "xyzw"
_COMPONENT = re.compile(rf"(.+)_([{COMPONENTS}])")


def named_vectors(values: Iterable[Value]) -> list[Lanes]:
    """A name that comes again starts another vector."""
    found: list[dict[str, Value]] = []
    latest: dict[str, dict[str, Value]] = {}
    for value in values:
        if value.type is F32 and not isinstance(value, Slot) and (parts := _COMPONENT.fullmatch(value.name)):
            stem, letter = parts.groups()
            if stem not in latest or letter in latest[stem]:
                found.append({})
                latest[stem] = found[-1]
            latest[stem][letter] = value
    return [tuple(x[c] for c in COMPONENTS if c in x) for x in found if len(x) > 1]


def name_of(lanes: Lanes) -> str:
    """`p` for `p_x` and `p_y`, but `p_xz` for `p_x` and `p_z`."""
    parts = [found.groups() for x in lanes if (found := _COMPONENT.fullmatch(x.name))]
    if len(parts) < len(lanes) or len({stem for stem, _ in parts}) > 1:
        return ""
    letters = "".join(letter for _, letter in parts)
    return parts[0][0] if COMPONENTS.startswith(letters) else f"{parts[0][0]}_{letters}"


class Packs:
    def __init__(self, function: Function, ops: Collection[str], with_dots: bool) -> None:
        body = function.body
        self.ops = ops
        self.of: dict[Node, Pack] = {}
        self.dots: dict[Node, tuple[Lanes, Lanes]] = {}  # by the last addition of each
        self.absorbed: set[Node] = set()  # their other ops
        self.makers = {x: node for node in body.walk() for x in node.results}
        self.uses = use_counts(body)
        blocks = [body, *(block for node in body.walk() for block in node.blocks)]
        self.homes = {node: block for block in blocks for node in block.nodes}
        self.users: dict[Value, list[Node]] = defaultdict(list)
        for node in body.walk():
            for value in dict.fromkeys(node.args):
                self.users[value].append(node)

        # A driver sums a `dot` in an order of its own, which code that is replayed cannot allow.
        if with_dots and not any(node.blocks or isinstance(node, Call) for node in body.nodes):
            self.find_dots(body)
        self.vectors = [lanes for block in blocks for lanes in _seeds(block)]
        self.vectors += [lanes for pair in self.dots.values() for lanes in pair]
        for lanes in self.vectors[:]:
            self.grow(lanes)
        for lanes in self.vectors:  # which gets longer
            for users in self.alike_users(lanes):
                self.grow(users)

    def find_dots(self, block: Block) -> None:
        for root in reversed(block.nodes):
            sums: list[Node] = []
            products, rest = [], root
            while _is(rest, "add") and len(sums) < 3 and root not in self.absorbed:
                sums.append(rest)
                rest, last = map(self.sole_maker, rest.args)
                products.append(last)
            products = [rest, *reversed(products)]
            if sums and all(_is(x, "mul") and x.span == rest.span for x in products):
                self.dots[root] = tuple(x.args[0] for x in products), tuple(x.args[1] for x in products)
                self.absorbed.update(sums[1:], products)

    def sole_maker(self, value: Value) -> Node:
        """That of a value with one use. For any other, a node that is nothing."""
        return self.makers[value] if self.uses[value] == 1 and value in self.makers else Node((), (), None)

    def is_free(self, node: Node) -> bool:
        is_taken = node in self.of or node in self.dots or node in self.absorbed
        fits = isinstance(node, Apply) and node.op.name in self.ops and node.args[-1].type is F32
        return fits and not is_taken and not all(isinstance(x, Const) for x in node.args)

    def grow(self, lanes: Lanes) -> None:
        """Packs the ops that make `lanes`, if they are alike, and so on up."""
        pending = [lanes]
        while pending:
            lanes = pending.pop()
            pack = tuple(self.makers[x] for x in lanes if x in self.makers)
            is_whole = len({node.args for node in pack}) == len(lanes) and all(map(self.is_free, pack))
            if is_whole and len(set(map(self.kind, pack))) == 1:
                self.of.update(dict.fromkeys(pack, pack))
                self.vectors.append(lanes)
                pending += zip(*(node.args for node in pack), strict=True)

    def kind(self, node: Node) -> object:
        return isinstance(node, Apply) and node.op, node.span, self.homes[node]

    def alike_users(self, lanes: Lanes) -> Iterator[Lanes]:
        by_kind: dict[object, list[list[Value]]] = defaultdict(lambda: [[] for _ in lanes])
        for k, value in enumerate(lanes):
            for node in filter(self.is_free, () if isinstance(value, Const) else self.users[value]):
                if not _is(node, "neg"):  # a sign alone is better left to what uses it
                    by_kind[self.kind(node), node.args.index(value)][k].append(node.results[0])
        for columns in by_kind.values():
            yield from zip(*columns, strict=True) if len(set(map(len, columns))) == 1 else ()


def _is(node: Node, name: str) -> bool:
    return isinstance(node, Apply) and node.op.name == name and node.results[0].type is F32


def _seeds(block: Block) -> Iterator[Lanes]:
    yield from named_vectors([*block.params, *(x for node in block.nodes if not node.blocks for x in node.results)])
    for node in block.nodes:
        for positions in merged_vectors(node) if node.blocks else ():
            rows: list[Sequence[Value]] = [node.results, *(inner.yields for inner in node.blocks)]
            rows += [node.args] if isinstance(node, Loop) else []
            yield from (tuple(row[k - len(node.results)] for k in positions) for row in rows)


def merged_vectors(node: Node) -> list[list[int]]:
    """Which results of a branch or a loop belong together. Its last arguments, parameters and yields match those."""
    return [list(map(node.results.index, lanes)) for lanes in named_vectors(node.results)]

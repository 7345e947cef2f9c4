"""Lanes that each reach a different place read or write their neighbouring floats together.

The components of a texel, or the rows of a matrix, then cost each lane one short vector access and a share of a
transpose, rather than an access and a lane move for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from slangdiff.abi.kernels import Placement
from slangdiff.ir import effects
from slangdiff.ir.intrinsics import INTRINSICS, WORDS
from slangdiff.ir.nodes import Access, Block, Const, Intrinsic, Load, Node, Slot, Store, Value
from slangdiff.ir.types import F32

_QUAD = 4
_WIDEST = 16

_Run = dict[int, Access]  # by the part of the position that is known


def pack_accesses(
    block: Block, placements: Mapping[Slot, Placement], varying: set[Value], is_rare: bool = False
) -> Block:
    """A group of loads takes the place of its first, and a group of stores that of its last.

    What `is_rare` goes a float at a time, which is quicker to compile.
    """
    order = {node: k for k, node in enumerate(block.nodes)}
    packed: dict[Node, Node | None] = {}
    for run in _runs(block, placements, varying):
        for group in [[node] for node in run.values()] if is_rare else _neighbours(run):
            place = (min if isinstance(group[0], Load) else max)(group, key=order.__getitem__)
            packed |= dict.fromkeys(group) | {place: _joined(group)}
    nodes = [
        replace(node, blocks=tuple(pack_accesses(x, placements, varying, _has_rows(node)) for x in node.blocks))
        if node.blocks
        else packed.get(node, node)
        for node in block.nodes
    ]
    return Block(block.params, [node for node in nodes if node], block.yields)


def _has_rows(node: Node) -> bool:
    """Whether it reads or writes a full run of elements, or else the ragged end of the batch."""
    return any(isinstance(x, Intrinsic) and x.op.name in ("read_rows", "write_rows") for x in node.blocks[0].nodes)


def _runs(block: Block, placements: Mapping[Slot, Placement], varying: set[Value]) -> Iterator[_Run]:
    """Accesses of one kind that differ only by a constant, with nothing between them that could tell their order."""
    runs: dict[tuple[object, ...], _Run] = {}
    for node in block.nodes:
        key, offset = _locate(node, placements, varying)
        done = effects.of(node)
        touched = {placements[x].argument for x in done.reads | done.writes if x in placements}
        for other in [other for other in runs if other[0] in touched]:
            commutes = not done.writes if other[1] == "gather" else key[1:2] == other[1:2] == ("scatter_add",)
            if offset in runs[other] if other == key else not commutes:
                yield runs.pop(other)
        if key and isinstance(node, Access):
            runs.setdefault(key, {})[offset] = node
    yield from runs.values()


def _name(node: Access) -> str:
    return ("scatter_add" if node.accumulates else "scatter") if isinstance(node, Store) else "gather"


def _locate(node: Node, placements: Mapping[Slot, Placement], varying: set[Value]) -> tuple[tuple[object, ...], int]:
    """What accesses must share to be packed, or nothing if this one cannot be; and the constant in its position."""
    if not isinstance(node, Load | Store) or node.checked or varying.isdisjoint(node.indices):
        return (), 0
    place = placements.get(node.slot)
    if place is None or node.slot.type is not place.argument.scalar:
        return (), 0
    if node.slot.type is not F32 and (node.slot.type not in WORDS or place.argument.written):  # it is read as floats
        return (), 0
    if _name(node) == "scatter_add" and place.argument.atomic:
        return (), 0
    terms = list(zip(node.indices, place.strides, strict=True))
    offset = place.offset + sum(int(x.value) * stride for x, stride in terms if isinstance(x, Const))
    return (place.argument, _name(node), *(term for term in terms if not isinstance(term[0], Const))), offset


def _neighbours(run: _Run) -> list[list[Access]]:
    groups: list[list[Access]] = []
    for offset in sorted(run):
        if offset - 1 not in run or len(groups[-1]) == _QUAD:
            groups.append([])
        groups[-1].append(run[offset])
    if _name(groups[0][0]) != "scatter_add":
        return groups
    # Lanes that add to one place wait for each other. Several quads can do that side by side.
    offsets, joined = {node: offset for offset, node in run.items()}, groups[:1]
    for group in groups[1:]:
        follows = offsets[group[0]] == offsets[joined[-1][-1]] + 1
        if follows and len(group) == _QUAD and len(joined[-1]) < _WIDEST:
            joined[-1] += group
        else:
            joined.append(group)
    return joined


def _joined(group: list[Access]) -> Intrinsic:
    first = group[0]
    values = [node.args[-1] for node in group if isinstance(node, Store)]
    args = (*(node.slot for node in group), *first.indices, *values)
    return Intrinsic(args, tuple(x for node in group for x in node.results), first.span, INTRINSICS[_name(first)])

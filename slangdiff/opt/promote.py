"""Turns a small local slot that is only indexed by constants into one variable per element."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values, named
from slangdiff.ir.nodes import Access, Alloc, Block, Const, Function, If, Loop, Node, Slot, Store, Value, Var, const
from slangdiff.ir.rewriter import Rewriter

_MAX_ELEMENTS = 256

Element = tuple[Slot, tuple[int, ...]]


def promote_slots(function: Function) -> Function:
    """Returns `function` itself if there is nothing to promote."""
    slots: set[Slot] = set()
    for node in function.body.walk():
        if isinstance(node, Alloc) and node.slot.size <= _MAX_ELEMENTS:
            slots.add(node.slot)
        elif slots and not (isinstance(node, Access) and _element(node)):
            slots.difference_update(node.args)
    return _Promoter(slots).function(function) if slots else function


def _element(node: Access) -> Element | None:
    position = tuple(int(x.value) for x in node.indices if isinstance(x, Const))
    if len(position) == len(node.indices) and all(0 <= k < n for k, n in zip(position, node.slot.shape, strict=True)):
        return node.slot, position
    return None


def _name(element: Element) -> str:
    slot, position = element
    return slot.name and "_".join([slot.name, *map(str, position)])


class _Promoter(Rewriter):
    def __init__(self, slots: set[Slot]) -> None:
        super().__init__(Builder())
        self.slots = slots
        self.current: dict[Element, Value] = {}

    def node(self, node: Node) -> Values:
        match node:
            case Alloc(slot=slot) if slot in self.slots:
                self.current.update({(slot, k): const(slot.type, 0) for k in product(*map(range, slot.shape))})
                return (slot,)
            case Access(slot=slot) if slot in self.slots and (element := _element(node)):
                if not isinstance(node, Store):
                    return (self.current[element],)
                value = self[node.args[-1]]
                value = self.b.apply("add", self.current[element], value) if node.accumulates else value
                self.current[element] = named(value, _name(element))
                return ()
            case If() | Loop() if outer := effects.of(node).writes & self.slots:
                stores = (x for block in node.blocks for x in block.walk() if isinstance(x, Store) and x.slot in outer)
                return self.region(node, list(dict.fromkeys(filter(None, map(_element, stores)))))
        return super().node(node)

    def region(self, node: Node, written: list[Element]) -> Values:
        """Copy an `If` or a `Loop`, which now also merges the elements that it writes."""

        def variables() -> Values:
            return tuple(Var(element[0].type, _name(element)) for element in written)

        is_loop = isinstance(node, Loop)
        before = tuple(self.current[element] for element in written)
        blocks = []
        for block in node.blocks:
            carried = variables() if is_loop else ()
            self.current.update(zip(written, carried or before, strict=True))
            new: Block = self.block(block)
            new.params += carried
            new.yields += tuple(self.current[element] for element in written)
            blocks.append(new)
        args = self.values(node.args) + (before if is_loop else ())
        results, after = self.renew(node.results), variables()
        self.b.emit(replace(node, args=args, results=results + after, blocks=tuple(blocks)))
        self.current.update(zip(written, after, strict=True))
        return results

"""Building a routine: cells for its parameters, code that works on them, and ports for what is left in them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from slangdiff.diagnostics import Span
from slangdiff.ir import nodes as ir
from slangdiff.lower import derivatives, jumps, pairs, places, ports, statements
from slangdiff.lower.context import Context
from slangdiff.lower.frame import Cell
from slangdiff.lower.leaves import Kind, Leaves, Path, Shape, View, facts, kinds, shape_of, starts, views
from slangdiff.lower.ports import Port, Routine
from slangdiff.sema import tree
from slangdiff.sema.symbols import FunctionRef, Mode, Slot, Variable

_SIGNS = {"+": "plus", "-": "minus", "*": "times", "/": "over", "=": "equals", "<": "less", ">": "greater"}


def identifier(name: str) -> str:
    """Such as `Layer_4_eval` for `Layer<4>.eval`, and `operator_plus` for `operator+`."""
    if operator := re.search(r"\boperator(\W+)", name):
        name = name.replace(operator[0], "_".join(["operator", *(_SIGNS.get(sign, "") for sign in operator[1]), ""]))
    return re.sub(r"[\W_]+", "_", name).strip("_") or "function"


def _only_result(block: tree.Block) -> Variable | None:
    """The variable that every `return` gives, if there is one and the outermost block declares it."""
    values = [node.value for node in tree.walk(block) if isinstance(node, tree.Return)]
    given = {value.variable if isinstance(value, tree.Local) else None for value in values}
    return next((x.variable for x in block.statements if isinstance(x, tree.Declare) and given == {x.variable}), None)


class Draft:
    """A routine under construction. It has a slot, a shape on entry and a cell for each port."""

    def __init__(self, cx: Context, slots: Sequence[Slot], shapes: Sequence[Shape]) -> None:
        self.cx = cx
        self.slots = slots
        self.shapes = [
            shape or cx.layout.empty(slot.type, cx.span) if slot.direction == "out" else shape
            for slot, shape in zip(slots, shapes, strict=True)
        ]
        self.received = [
            ports.receive(Port(slot.name, slot.direction, shape, shape))
            for slot, shape in zip(slots, self.shapes, strict=True)
        ]
        self.cells = [self._cell(*row) for row in zip(slots, self.shapes, self.received, strict=True)]
        cx.result = self.cells[0]

    def _cell(self, slot: Slot, shape: Shape, received: Leaves) -> Cell:
        cx = self.cx
        if slot.direction == "in":
            cell = cx.cell(slot.name)
            cx.fixed.update(view.slot for view in views(received))
        else:
            cell = Cell(slot.name, None, 0)
            cell.slots = {path: x.slot for path, x in received.items() if isinstance(x, View)}
        if slot.direction == "out":
            cx.blank |= dict.fromkeys(cell.slots.values(), cx.builder.block)
        zeros = cx.zeros({path: kind for path, kind in shape.items() if path not in received})
        cx.set(cell, dict(sorted((zeros | received).items())))
        return cell

    def add_input(self, slot: Slot) -> Leaves:
        """One more parameter, after the others."""
        shape = self.cx.layout.empty(slot.type, self.cx.span)
        received = ports.receive(Port(slot.name, "in", shape, shape))
        self.slots = [*self.slots, slot]
        self.shapes.append(shape)
        self.received.append(received)
        self.cells.append(self._cell(slot, shape, received))
        return received

    def run(self, body: tree.Body) -> None:
        cx = self.cx
        cx.summary = cx.flow.summary(body.block)
        for variable, slot, cell in zip(body.parameters, self.slots[1:], self.cells[1:], strict=True):
            cx.cells[variable] = cell
            cell.no_diff = variable.no_diff
            if slot.direction == "in":
                self._copy_written(cell, cx.summary.writes.get(variable, ()))
        if cx.result.slots and not cx.flow.exits(body.block).falls:
            cx.returned = _only_result(body.block)
        unset = cx.get(cx.result)
        cx.set(cx.result, {})
        with jumps.landing(cx, None, "returned"):
            statements.run(cx, body.block.statements)
            falls = cx.live
        if falls or not cx.get(cx.result):
            cx.set(cx.result, unset | cx.get(cx.result))

    def _copy_written(self, cell: Cell, prefixes: Collection[Path]) -> None:
        """The caller's arrays are shared, so those that the body assigns get copies."""
        cx, value = self.cx, dict(self.cx.get(cell))
        for path, leaf in value.items():
            if isinstance(leaf, View) and any(starts(path, prefix) for prefix in prefixes):
                value[path] = copy = View(cx.slot(cell, path, Kind(leaf.type, leaf.axes)))
                cx.copy(copy, leaf)
        cx.set(cell, value)

    def forward_to(self, ref: FunctionRef, modes: tuple[Mode, ...], wrt: Collection[str] | None = None) -> None:
        """Make the body a call, with the same parameters."""
        cx = self.cx
        reusable = {slot for cell in self.cells for slot in cell.slots.values()}
        result, *arguments = map(cx.get, self.cells)
        outputs = derivatives.invoke(cx, ref, modes, arguments, reusable, wrt=wrt, into=result)
        self.give([pairs.without_shadows(output) for output in outputs])

    def give(self, outputs: Sequence[Leaves]) -> None:
        """Assign every port that is written."""
        for slot, cell, output in zip(self.slots, self.cells, outputs, strict=True):
            if slot.direction != "in":
                places.write(self.cx, places.whole(cell, slot.type), output)

    def finish(self, name: str, span: Span) -> Routine:
        cx = self.cx
        own, params = zip(*map(self._port, self.slots, self.shapes, self.received, self.cells), strict=True)
        body = cx.builder.finish(ports.results(own, [cx.get(cell) for cell in self.cells]))
        body.params = tuple(ports.flatten(own, params))
        return Routine(ir.Function(identifier(name), body, span), own, cx.uses)

    def _port(self, slot: Slot, entry: Shape, received: Leaves, cell: Cell) -> tuple[Port, Leaves]:
        """A written port has room for whatever the body put there."""
        shape = entry
        if slot.direction != "in":
            slots: Leaves = {path: View(x) for path, x in cell.slots.items()}
            shape = {**kinds(entry), **shape_of(slots), **shape_of(self.cx.get(cell))}
            received = received | slots
        port = Port(slot.name, slot.direction, shape, {**facts(entry)}, slot.differentiability is not None)
        return port, ports.receive(port) | received

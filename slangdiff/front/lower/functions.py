"""Building a routine: cells for its parameters, code that works on them, and ports for what is left in them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from slangdiff.abi.signature import within
from slangdiff.diagnostics import Span
from slangdiff.front.lower import derivatives, handles, jumps, pairs, places, pointers, ports, statements
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import Cell
from slangdiff.front.lower.leaves import LeafPath, LeafType, LeafTypes, Leaves, View, facts, kinds, shape_of, views
from slangdiff.front.lower.ports import Port, Routine
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Formal, FunctionRef, Variable
from slangdiff.ir import nodes as ir
from slangdiff.levels import Mode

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
    """A routine under construction. It has a formal, a shape on entry and a cell for each port."""

    def __init__(self, cx: Context, formals: Sequence[Formal], shapes: Sequence[LeafTypes]) -> None:
        self.cx = cx
        self.formals = formals
        self.shapes = [
            shape or cx.layout.empty(formal.type, cx.span) if formal.direction == "out" else shape
            for formal, shape in zip(formals, shapes, strict=True)
        ]
        self.received = [
            ports.receive(Port(formal.name, formal.direction, shape, shape))
            for formal, shape in zip(formals, self.shapes, strict=True)
        ]
        self.cells = [self._cell(*row) for row in zip(formals, self.shapes, self.received, strict=True)]
        cx.result = self.cells[0]

    def _cell(self, formal: Formal, shape: LeafTypes, received: Leaves) -> Cell:
        cx = self.cx
        if formal.direction == "in":
            cell = cx.cell(formal.name)
            cx.fixed.update(view.slot for view in views(received))
        else:
            cell = Cell(formal.name, None, 0)
            cell.slots = {path: x.slot for path, x in received.items() if isinstance(x, View)}
        if formal.direction == "out":
            cx.blank |= dict.fromkeys(cell.slots.values(), cx.builder.block)
        zeros = cx.zeros({path: kind for path, kind in shape.items() if path not in received})
        known: Leaves = {path: kind.known for path, kind in kinds(shape).items() if kind.known}
        cx.set(cell, dict(sorted((zeros | received | known).items())))
        return cell

    def add_input(self, formal: Formal) -> Leaves:
        """One more parameter, after the others."""
        shape = self.cx.layout.empty(formal.type, self.cx.span)
        received = ports.receive(Port(formal.name, "in", shape, shape))
        self.formals = [*self.formals, formal]
        self.shapes.append(shape)
        self.received.append(received)
        self.cells.append(self._cell(formal, shape, received))
        return received

    def run(self, body: tree.Body) -> None:
        cx = self.cx
        cx.summary = cx.flow.summary(body.block)
        for variable, formal, cell in zip(body.parameters, self.formals[1:], self.cells[1:], strict=True):
            cx.cells[variable] = cell
            cell.no_diff = variable.no_diff
            if variable.is_addressed:
                pointers.allocate(cx, variable, cx.get(cell))
            elif formal.direction == "in":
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

    def _copy_written(self, cell: Cell, prefixes: Collection[LeafPath]) -> None:
        """The caller's arrays are shared, so those that the body assigns get copies."""
        cx, value = self.cx, dict(self.cx.get(cell))
        for path, leaf in value.items():
            if isinstance(leaf, View) and any(within(path, prefix) for prefix in prefixes):
                value[path] = copy = View(cx.slot(cell, path, LeafType(leaf.type, leaf.axes)))
                cx.copy(copy, leaf)
        cx.set(cell, value)

    def forward_to(
        self, ref: FunctionRef, modes: tuple[Mode, ...], wrt: Collection[str] | None = None, for_host: bool = False
    ) -> None:
        """Make the body a call, with the same parameters. The host is not told which buffers they are left naming."""
        cx = self.cx
        reusable = {slot for cell in self.cells for slot in cell.slots.values()}
        result, *arguments = map(cx.get, self.cells)
        outputs = derivatives.invoke(cx, ref, modes, arguments, reusable, wrt=wrt, into=result)
        if for_host:
            for cell in self.cells:
                cx.set(cell, handles.without_ids(cx.get(cell)))
            outputs = [handles.without_ids(output) for output in outputs]
        self.give([pairs.without_shadows(output) for output in outputs])

    def give(self, outputs: Sequence[Leaves]) -> None:
        """Assign every port that is written."""
        for formal, cell, output in zip(self.formals, self.cells, outputs, strict=True):
            if formal.direction != "in":
                places.write(self.cx, places.whole(cell, formal.type), output)

    def finish(self, name: str, span: Span) -> Routine:
        cx = self.cx
        own, params = zip(*map(self._port, self.formals, self.shapes, self.received, self.cells), strict=True)
        body = cx.builder.finish(ports.results(own, [cx.get(cell) for cell in self.cells]))
        body.params = tuple(ports.flatten(own, params))
        return Routine(ir.Function(identifier(name), body, span), own, cx.uses)

    def _port(self, formal: Formal, entry: LeafTypes, received: Leaves, cell: Cell) -> tuple[Port, Leaves]:
        """A written port has room for whatever the body put there."""
        shape = entry
        if formal.direction != "in":
            slots: Leaves = {path: View(x) for path, x in cell.slots.items()}
            shape = {**kinds(entry), **shape_of(slots), **shape_of(self.cx.get(cell))}
            received = received | slots
        passes = formal.differentiability is not None or (self.cx.globals_vary and not formal.no_diff)
        port = Port(formal.name, formal.direction, shape, {**facts(entry)}, passes)
        return port, ports.receive(port) | received

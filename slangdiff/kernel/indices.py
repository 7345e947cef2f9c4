"""Arguments that no array holds: an element's own index in a grid, and where its slice of a tensor starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from slangdiff.abi.kernels import INDEX_ROWS, Argument, Request
from slangdiff.abi.signature import ArrayType, Export, FieldPath, fields, within
from slangdiff.ir.builder import Formula, Values
from slangdiff.ir.nodes import Access, Block, Function, Node, Slot, Space, Value, Var, const
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import I32
from slangdiff.kernel.batches import Batch
from slangdiff.kernel.tasks import ElementWork


class Index:
    """One argument of the role "index"."""

    def __init__(self, batch: Batch, path: FieldPath, rank: int) -> None:
        self.batch, self.path, self.rank = batch, path, rank
        (part,) = fields(ArrayType(I32, len(INDEX_ROWS) * rank), path)
        (self.table,) = batch.arguments.array(Argument("index", path, I32, part.shape, shared=True), part)

    def row(self, name: str) -> list[Formula]:
        b, start = self.batch.b, INDEX_ROWS.index(name) * self.rank
        return [Formula(b, b.load(self.table, [const(I32, start + k)], checked=False)) for k in range(self.rank)]

    def along_axes(self) -> list[Formula]:
        rest, found = Formula(self.batch.b, self.batch.position(("index", self.path))), list[Formula]()
        for size in self.row("sizes")[:0:-1]:
            outer = rest / size
            rest, found = outer, [rest - outer * size, *found]
        return [x + origin for x, origin in zip([rest, *found], self.row("origins"), strict=True)]

    def values(self, params: Sequence[Value]) -> Values:
        """For the parameters of one field. The x of a vector is the last axis, and an array has the axes in order."""
        b = self.batch.b
        found = [b.cast(x.value, params[0].type) for x in self.along_axes()]
        if not isinstance(params[0], Slot):
            return tuple(reversed(found))
        slot = b.alloc(params[0].type, params[0].shape, params[0].name, zeroed=False)
        for k, value in enumerate(found):
            b.store(slot, [const(I32, k)], value)
        return (slot,)

    def start(self) -> Value:
        """Of the slice, in elements."""
        first, *rest = (x * stride for x, stride in zip(self.along_axes(), self.row("strides"), strict=True))
        return sum(rest, first).value


def sliced(export: Export, request: Request) -> list[FieldPath]:
    return [tensor.path for tensor in export.tensors if tensor.path in dict(request.indices)]


def in_slices(function: Function, export: Export, request: Request, task: ElementWork) -> Function:
    """`function`, which takes last the start of its slice of each tensor that is `sliced`, and reaches only that."""
    starts = {path: Slot(I32, f"{path[-1]}_start", (), Space.STATIC) for path in sliced(export, request)}
    if not starts:
        return function
    variables = [x for x in (*export.globals, *task.buffers) if x.slots and x.slots[0].space is Space.BUFFER]
    shifter = _Shifter(
        {slot: y for x in variables for at, y in starts.items() if within(x.path, at) for slot in x.slots}
    )
    inner, b = shifter.run(function), shifter.b
    params, given = shifter.renew(function.params), [Var(I32, slot.name) for slot in starts.values()]
    with b.inside(Block((*params, *given))) as body:
        for slot, start in zip(starts.values(), given, strict=True):
            b.store(slot, (), start)
        body.yields = b.call(inner, params)
    return replace(function, body=body, rules=None)


class _Shifter(DeepRewriter):
    def __init__(self, starts: dict[Slot, Slot]) -> None:
        super().__init__()
        self.starts = starts

    def node(self, node: Node) -> Values:
        if isinstance(node, Access) and node.slot in self.starts:
            b, index = self.b, Formula(self.b, self[node.args[1]])
            moved = index + Formula(b, b.load(self.starts[node.slot]))
            at = b.apply("select", (index < 0).value, -1, moved.value)  # what is outside the slice stays outside
            node = replace(node, args=(node.slot, at, *node.args[2:]))
        return super().node(node)

"""The state of a function while it is built: variables in SSA form, and the arrays that they own.

Each variable is a cell. Its scalars are IR values that an assignment replaces. Its arrays are slots that an assignment
copies into, and that are allocated, in the block that declares it, when first needed. A region records which cells it
assigns, so that an `If` merges and a `Loop` carries nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from slangdiff.front.lower.leaves import (
    TAG,
    Data,
    LeafPath,
    LeafType,
    LeafTypes,
    Leaves,
    View,
    axes_of,
    either,
    name_at,
    scalar,
)
from slangdiff.ir.builder import Builder
from slangdiff.ir.nodes import FALSE, TRUE, Alloc, Block, Const, Slot, Space, Value, Var, const
from slangdiff.ir.types import Scalar

NESTING = 16  # the depth from which chains and runs of exits are laid out flat
_LOOK_BACK = 32  # nodes
_SHORT_TABLE = 16  # elements that are stored one by one rather than copied from a table

Action = Callable[[], object]
Arm = tuple[Callable[[], Value], Action]


@dataclass(eq=False)
class Cell:
    """A variable."""

    name: str
    home: Block | None  # where its slots are allocated; None if they are parameters
    depth: int  # how many regions are around its declaration
    no_diff: bool = False
    slots: dict[LeafPath, Slot] = field(default_factory=dict)


@dataclass
class Region:
    """A block under construction, and what it does to the cells outside it."""

    block: Block
    before: dict[Cell, Leaves] = field(default_factory=dict)
    after: dict[Cell, Leaves] = field(default_factory=dict)
    live: bool = True  # whether control can run off its end


class Frame:
    """A builder, and the value of every cell at the point that it has reached."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.globals_vary = False  # they may carry derivatives
        self.live = True  # False after a jump: whatever follows cannot run
        self.loose: dict[Slot, Block] = {}  # temporaries that a declaration in the same block may take over
        self.blank: dict[Slot, Block] = {}  # parameters that are zeros at the start of a block
        self._values: dict[Cell, Leaves] = {}
        self._regions: list[Region] = []

    @property
    def depth(self) -> int:
        return len(self._regions)

    def cell(self, name: str = "", no_diff: bool = False) -> Cell:
        return Cell(name, self.builder.block, self.depth, no_diff)

    def get(self, cell: Cell) -> Leaves:
        return self._values.get(cell, {})

    def set(self, cell: Cell, value: Leaves) -> None:
        if cell.depth < len(self._regions):
            self._regions[-1].before.setdefault(cell, self.get(cell))
        self._values[cell] = value

    def slot(self, cell: Cell, path: LeafPath, kind: LeafType) -> Slot:
        if path not in cell.slots:
            slot = cell.slots[path] = Slot(kind.type, name_at(cell.name, path), kind.axes)
            if cell.home is not None:
                # The regions that are still open have not been appended yet, so this lands before them.
                cell.home.nodes.append(Alloc((), (slot,), self.builder.span))
        return cell.slots[path]

    @contextmanager
    def region(self) -> Iterator[Region]:
        """Build a block. On leaving, every cell outside it has its old value again."""
        region, live = Region(Block()), self.live
        self._regions.append(region)
        with self.builder.inside(region.block):
            yield region
        self._regions.pop()
        region.after = {cell: self._values[cell] for cell in region.before}
        region.live, self.live = self.live, live
        self._values.update(region.before)

    def negate(self, condition: Value) -> Value:
        if isinstance(condition, Var) and condition.origin and condition.origin.op.name == "not":
            return condition.origin.args[0]
        return self.builder.apply("not", condition)

    def branch(self, condition: Value, then: Action, otherwise: Action = lambda: None) -> None:
        """An `If`. With a constant condition, the other arm is not even looked at."""
        if isinstance(condition, Const):
            (then if condition.value else otherwise)()
            return
        with self.region() as first:
            then()
        with self.region() as second:
            otherwise()
        self.live = first.live or second.live
        self._merge(condition, first, second)

    def _merge(self, condition: Value, first: Region, second: Region) -> None:
        merged: dict[Cell, Leaves] = {}
        chosen: list[tuple[Cell, LeafPath]] = []
        yields: list[tuple[Value, Value]] = []
        for cell, old in (first.before | second.before).items():
            left, right = first.after.get(cell, old), second.after.get(cell, old)
            merged[cell] = value = left | right
            for path, leaf in value.items():
                if not isinstance(leaf, Value):
                    value[path] = either(left.get(path), right.get(path))
                    continue
                x, y = scalar_or_zero(left, path, leaf.type), scalar_or_zero(right, path, leaf.type)
                if {x, y} == {TRUE, FALSE}:
                    value[path] = condition if x is TRUE else self.negate(condition)
                elif x is not y:
                    chosen.append((cell, path))
                    yields.append((x, y))
        if chosen or first.block.nodes or second.block.nodes:
            first.block.yields, second.block.yields = tuple(x for x, _ in yields), tuple(y for _, y in yields)
            names = [name_at(cell.name, path) for cell, path in chosen]
            results = self.builder.branch(condition, first.block, second.block, names)
            for (cell, path), result in zip(chosen, results, strict=True):
                merged[cell][path] = result
        for cell, value in merged.items():
            self.set(cell, value)

    def choose(self, arms: Sequence[Arm], otherwise: Action) -> None:
        """Run the first arm whose condition holds. A long chain becomes a row of short ones, linked by a flag."""
        room = max(NESTING - self.depth, 0) + 4
        if len(arms) <= room:
            self._nest(arms, otherwise)
            return
        searching = self.cell("searching")
        search_on: Action = partial(self.set, searching, {(): TRUE})

        def search(start: int) -> None:
            self.set(searching, {(): FALSE})
            self._nest(arms[start : start + room], search_on if start + room < len(arms) else otherwise)

        search_on()
        for start in range(0, len(arms), room):
            self.branch(scalar(self.get(searching)), partial(search, start))

    def _nest(self, arms: Sequence[Arm], otherwise: Action) -> None:
        if arms:
            condition, action = arms[0]
            self.branch(condition(), action, partial(self._nest, arms[1:], otherwise))
        else:
            otherwise()

    def temporary(self, kind: LeafType, name: str = "") -> View:
        """A new array of zeros."""
        slot = self.builder.alloc(kind.type, kind.axes, name)
        self.loose[slot] = self.builder.block
        return View(slot)

    def zeros(self, shape: LeafTypes) -> Leaves:
        value: Leaves = {}
        for path, kind in shape.items():
            if not isinstance(kind, LeafType):
                value[path] = kind
            else:
                value[path] = self.temporary(kind) if kind.axes else const(kind.type, -1 if path[-1:] == (TAG,) else 0)
        return value

    def fetch(self, view: View) -> Data:
        """The scalar, if every axis is indexed."""
        return view if view.axes else self.builder.load(view.slot, view.indices)

    def element(self, leaf: Data, indices: Sequence[Value]) -> Value:
        """One scalar. A leaf with fewer axes repeats along the last ones."""
        if isinstance(leaf, View):
            return self.builder.load(leaf.slot, (*leaf.indices, *indices[: len(leaf.axes)]))
        return leaf

    def fill(self, target: View, compute: Callable[..., Value], *operands: Data) -> None:
        """Set each element of `target` from the matching elements of the operands."""

        def visit(indices: tuple[Value, ...]) -> None:
            value = compute(*(self.element(operand, indices) for operand in operands))
            self.builder.store(target.slot, (*target.indices, *indices), value)

        self.builder.each(target.axes, visit)

    def elementwise(self, type_: Scalar, compute: Callable[..., Value], *operands: Data) -> Data:
        axes = max(map(axes_of, operands), key=len)
        if not axes:
            return compute(*operands)
        target = self.temporary(LeafType(type_, axes))
        self.fill(target, compute, *operands)
        return target

    def copy(self, target: View, source: Data) -> None:
        if isinstance(source, View) and _is_short_table(source):
            for k, number in enumerate(source.slot.data):
                self.copy(target.at([const(Scalar.I32, k)]), const(source.type, number))
        elif source != target:
            self.fill(target, lambda x: x, source)

    def clear(self, view: View) -> None:
        if not self.is_new(view.slot):
            self.copy(view, const(view.type, 0))

    def is_new(self, slot: Slot) -> bool:
        """Whether it is plain to see that nothing has touched a slot since it was made, all zeros."""
        block = self.builder.block
        for node in block.nodes[: -_LOOK_BACK - 1 : -1]:
            if slot in node.results:
                return True
            if slot in node.args or node.blocks:
                return False
        return len(block.nodes) <= _LOOK_BACK and self.blank.get(slot) is block

    def snapshot(self, view: View) -> View:
        target = self.temporary(LeafType(view.type, view.axes), view.slot.name)
        self.copy(target, view)
        return target

    def detached(self, value: Leaves) -> Leaves:
        """The same value with no derivative."""
        return {path: self.detach(x) if isinstance(x, Value | View) else x for path, x in value.items()}

    def detach(self, leaf: Data) -> Data:
        is_global = isinstance(leaf, View) and leaf.slot.space is not Space.LOCAL
        if not leaf.type.is_float or isinstance(leaf, Const) or (is_global and not self.globals_vary):
            return leaf
        return self.elementwise(leaf.type, partial(self.builder.apply, "detach"), leaf)


def scalar_or_zero(value: Leaves, path: LeafPath, type_: Scalar) -> Value:
    return scalar(value, *path) if path in value else const(type_, 0)


def _is_short_table(view: View) -> bool:
    return view.slot.space is Space.CONSTANT and len(view.slot.shape) == 1 and view.slot.size <= _SHORT_TABLE

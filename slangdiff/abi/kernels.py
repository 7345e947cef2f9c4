"""What a runtime asks for, and what it must know to launch the kernel that it gets.

A kernel covers `count` elements with groups of `group_size` threads, each group taking `rounds` runs of consecutive
elements: launch `ceil(count / (rounds * group_size))` groups. (With no `rounds` argument, it is 1.)

In the `items` schedule a group is a work-group. In the `lanes` schedule it is one work-item, whose threads are the
lanes of its vectors.

Where arrays are broadcast along only some axes of the batch, the kernel has a `Tiling`. Then `count` is the length of
one axis, and the groups above are its *row groups*. Another axis is cut into tiles of `tile` elements, for each index
of any further axes, and each *column group* takes `span` of those tiles. Launch a group for each pair of the two.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, Literal

from slangdiff.abi.printing import Log
from slangdiff.abi.signature import DataType, FieldPath
from slangdiff.ir import effects
from slangdiff.ir.nodes import Function, Slot, Trap
from slangdiff.ir.types import Number, Scalar
from slangdiff.levels import Level

Schedule = Literal["items", "lanes"]

Task = Literal["primal", "fwd", "bwd", "value_and_grad", "hvp", "dispatch"]  # the rows of `TASKS`

Role = Literal[
    # Arrays that are read. A global uniform is a shared input.
    "input",
    "tangent",
    "cotangent",
    "second_tangent",
    # It has the batch axes of a grid, or those by which a tensor is sliced, but holds only `INDEX_ROWS`.
    "index",
    # Arrays that are written.
    "output",
    "output_tangent",
    "gradient",
    # A structured buffer, as raw bytes, and its length in elements, as an int.
    "buffer",
    "length",
    # Ints. A dispatch of (x, y, z) threads has the count x * y * z, the width x and the height y.
    "count",
    "rounds",
    "width",
    "height",
    # Ints for a tiling. The path of a size is the number of its axis.
    "size",
    "tile",
    "span",
    # For a GPU. An array with `shape` for each group of one launch, which nothing else reads or writes.
    "scratch",
    # For a GPU. An int: how many groups earlier launches of this call had.
    "first_group",
    # An array of one int that starts as 0. If it ends as n, the kernel met `traps[n - 1]`.
    # With a path, it is the log of `printf`.
    "status",
    # A constant table that is too large for the code. The kernel has its contents.
    "table",
]

Key = tuple[Role, FieldPath]
INDEX_ROWS = ("sizes", "origins", "strides")  # each has an int for each axis; a stride counts a tensor's elements
REPORT = ("failure report",)  # a buffer of ints: a flag, and then the bits of the values in a trap's message
Axes = tuple[int, ...]


@dataclass(frozen=True)
class TaskKind:
    """What a kernel does with each element."""

    reads: tuple[Role, ...]
    writes: tuple[Role, ...]
    level: Level = Level.NONE  # the derivative that it takes of the function
    sums_output: bool = False  # over the batch
    is_dispatch: bool = False  # its inputs are shared, and the elements are its threads
    passes: tuple[Callable[[Function], Function], ...] = ()  # on the function as lowered; each keeps its signature

    @property
    def is_forward(self) -> bool:
        return self.level is Level.FORWARD

    @property
    def is_second_order(self) -> bool:
        return "tangent" in self.reads and "gradient" in self.writes

    @property
    def shows_outputs(self) -> bool:
        """Whether it writes those of each element."""
        return "output" in self.writes and not self.sums_output


TASKS: dict[Task, TaskKind] = {
    "primal": TaskKind(("input",), ("output",)),
    "fwd": TaskKind(("input", "tangent"), ("output", "output_tangent"), Level.FORWARD),
    "bwd": TaskKind(("input", "cotangent"), ("gradient",), Level.BACKWARD),
    # Of the one scalar output.
    "value_and_grad": TaskKind(("input",), ("output", "gradient"), Level.BACKWARD, sums_output=True),
    # The Hessian of the outputs, weighted by the cotangents, times the tangents. One scalar output needs no cotangent.
    "hvp": TaskKind(("input", "tangent", "cotangent"), ("gradient",), Level.BACKWARD),
    "dispatch": TaskKind(("input",), ("output",), is_dispatch=True),
}
Copies = Literal["one", "groups", "row_groups", "column_groups"]  # of an array of partial sums


class Reduction(Enum):
    """How the terms of a sum reach its partial sums. `kernel/sums.py` chooses."""

    PRIVATE = "private"  # each thread adds up its own, and from time to time the group adds those to its copy
    PER_GROUP = "per group"  # they go straight to the group's copy, which nothing else writes
    ATOMIC = "atomic"  # they go straight to a copy that other threads write too


@dataclass(frozen=True)
class Tiling:
    """A batch of several axes. Neighbouring axes that every array treats alike count as one."""

    rank: int
    across: int  # the axis that threads share out
    along: int  # the axis of each thread's inner loop
    masks: tuple[tuple[Key, Axes], ...]  # the axes of each array that is not shared


@dataclass(frozen=True)
class Request:
    task: Task
    tangents: frozenset[FieldPath] = frozenset()  # input fields that are given a tangent
    cotangents: frozenset[FieldPath] = frozenset()  # output fields that are given a cotangent
    wrt: frozenset[FieldPath] = frozenset()  # input fields whose gradient is wanted
    shared: frozenset[Key] = frozenset()  # the inputs, tangents and cotangents that have no batch axis
    schedule: Schedule = "items"
    group_size: int = 64  # a power of two; 4, 8 or 16 for lanes
    with_gradient: frozenset[FieldPath] = frozenset()  # tensors whose derivatives are kept
    layouts: frozenset[tuple[FieldPath, tuple[int, ...]]] = frozenset()  # of the tensors that will keep their shapes
    indices: frozenset[tuple[FieldPath, int]] = frozenset()  # the grids and the sliced tensors, each with its rank
    # If there are any, the output tangents of "fwd" give way to their own derivatives along these.
    second_tangents: frozenset[FieldPath] = frozenset()
    tiling: Tiling | None = None
    has_few_groups: bool = False  # so few that each can have its own copy of a large sum
    has_shuffles: bool = False  # the lanes of a wave can read each other's values with no shared memory
    in_launches: bool = False  # see `kernel/launches.py`
    traps_on_cap: bool = False  # see `kernel/loop_cap.py`
    group_shape: tuple[int, int, int] | None = None  # makes any task a dispatch, in groups of this size

    @property
    def kind(self) -> TaskKind:
        return TASKS[self.task]

    @property
    def is_dispatch(self) -> bool:
        return self.kind.is_dispatch or self.group_shape is not None


@dataclass(frozen=True, eq=False)
class Argument:
    """One argument of a kernel. Arrays are dense and row-major, and hold a bool as a 32-bit integer.

    An array has the shape `(count, *shape)`. One that is `shared` has just `shape`, after its `axes` of a tiling.

    An array that has `copies` holds partial sums, and starts as zeros. Each copy is `rows` rows of scalars, and a row
    is a term of the result followed by `padding`.
    """

    role: Role
    path: FieldPath
    scalar: Scalar
    shape: tuple[int, ...] = ()
    shared: bool = False
    atomic: bool = False
    element: DataType | None = None  # of a buffer
    written: bool = False
    axes: Axes = ()
    copies: Copies | None = None
    reduction: Reduction | None = None
    rows: int = 1
    padding: int = 0
    has_products: bool = False  # they go to the first of two rows, which is handed in as a private sum is

    @property
    def is_array(self) -> bool:
        return self.role not in ("length", "count", "rounds", "width", "height", "size", "tile", "span", "first_group")


@dataclass(frozen=True)
class Placement:
    """Where a global slot lies in an argument. Offsets and strides count scalars of the slot's type."""

    argument: Argument
    offset: int
    strides: tuple[int, ...]
    length: Argument | None = None  # of a dynamic first axis
    is_large: bool = False  # its last axes are those of a vector or a matrix, and not of an array


@dataclass(eq=False, kw_only=True)
class Outline:
    """What a launch must know of any kernel."""

    name: str
    arguments: list[Argument]
    schedule: Schedule
    group_size: int
    private_bytes: int = 0  # of arrays, for each thread
    group_bytes: int = 0  # of `groupshared` memory, for each group
    # Set if the threads of a group work together. The dispatch is then rounded up to whole groups of this shape.
    group_shape: tuple[int, int, int] | None = None
    tables: dict[Argument, tuple[Number, ...]] = field(default_factory=dict)
    log: Log | None = None
    tiling: Tiling | None = None
    longest_tile: int = 1
    work: int = 1  # a guess at the ops for each element
    passes: int | None = 0  # the most that an element makes through loops, if that is known


@dataclass(eq=False, kw_only=True)
class Kernel(Outline):
    function: Function  # it takes the arguments that are not arrays, in order
    placements: dict[Slot, Placement] = field(default_factory=dict)
    traps: list[Trap] = field(default_factory=list)
    status: Slot | None = None
    spills_registers: bool = False  # its inner loops hold more values than wide vectors leave registers for

    def compiled(self, source: str, bindings: object = None) -> CompiledKernel:
        slots = effects.of_function(self.function).writes & self.placements.keys()
        stored = {self.placements[slot].argument for slot in slots}
        return CompiledKernel(
            **{each.name: getattr(self, each.name) for each in fields(Outline)},
            source=source,
            written=frozenset(x for x in self.arguments if x.written and (x.role != "buffer" or x in stored)),
            failures=[f"{x.message}\n{x.span.excerpt()}" if x.span else x.message for x in self.traps],
            bindings=bindings,
        )


@dataclass(eq=False, kw_only=True)
class CompiledKernel(Outline):
    """Plain data, which the disk cache keeps."""

    source: str
    written: frozenset[Argument]  # a writable buffer is among them only if the kernel has a store to it
    failures: list[str]  # the message of each trap
    bindings: Any  # whatever else its back end needs for a launch

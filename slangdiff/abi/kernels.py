"""What a runtime asks for, and what it must know to launch the kernel that it gets.

A kernel covers `count` elements with groups of `group_size` threads, each group taking `rounds` runs of consecutive
elements: launch `ceil(count / (rounds * group_size))` groups. (With no `rounds` argument, it is 1.)

In the `items` schedule a group is a work-group. In the `lanes` schedule it is one work-item, whose threads are the
lanes of its vectors.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from slangdiff.abi.signature import DataType, FieldPath
from slangdiff.ir import effects
from slangdiff.ir.nodes import Function, Slot, Trap
from slangdiff.ir.types import Scalar

Schedule = Literal["items", "lanes"]

Task = Literal[
    "primal",  # inputs -> outputs
    "fwd",  # inputs, tangents -> outputs, output tangents
    "bwd",  # inputs, cotangents -> gradients
    "value_and_grad",  # inputs -> the one scalar output summed over the batch, and its gradients
    "hvp",  # inputs, tangents -> as gradients, the Hessian of the one scalar output times the tangents;
    # given cotangents too, that of the outputs weighted by them
    "dispatch",  # a compute entry point: its inputs are shared, and the elements are its threads
]

Role = Literal[
    # Arrays that are read. A global uniform is a shared input.
    "input",
    "tangent",
    "cotangent",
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
    # An array of one int that starts as 0. If it ends as n, the kernel met `traps[n - 1]`.
    "status",
]

Key = tuple[Role, FieldPath]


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
    # For some of those, how many scalars each group has room for, if it is to add up a gradient by itself.
    capacities: frozenset[tuple[FieldPath, int]] = frozenset()
    group_shape: tuple[int, int, int] | None = None  # makes any task a dispatch, in groups of this size

    @property
    def is_dispatch(self) -> bool:
        return self.task == "dispatch" or self.group_shape is not None


@dataclass(frozen=True, eq=False)
class Argument:
    """One argument of a kernel. Arrays are dense and row-major, and hold a bool as a 32-bit integer.

    An array has the shape `(count, *shape)`, or `shape` if it is shared. A shared array that is written (the gradient
    of a shared input, or a summed output) holds partial sums: it starts as zeros, has the shape `(groups, *shape)`, or
    `(1, *shape)` if it is `atomic`, and is to be summed over its first axis. So does a buffer that has a `shape`,
    with a row for each group whether or not it is `atomic`.
    """

    role: Role
    path: FieldPath
    scalar: Scalar
    shape: tuple[int, ...] = ()
    shared: bool = False
    atomic: bool = False
    element: DataType | None = None  # of a buffer
    written: bool = False

    @property
    def is_array(self) -> bool:
        return self.role not in ("length", "count", "rounds", "width", "height")

    @property
    def is_summed(self) -> bool:
        return self.shared and self.written and self.role not in ("buffer", "status")


@dataclass(frozen=True)
class Placement:
    """Where a global slot lies in an argument. Offsets and strides count scalars of the slot's type."""

    argument: Argument
    offset: int
    strides: tuple[int, ...]
    length: Argument | None = None  # of a dynamic first axis
    per_group: bool = False  # each group has its own copy of the argument's `shape`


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

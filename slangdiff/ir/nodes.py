"""One IR: scalar, structured and in SSA form.

A value is a constant, a variable that one node or block defines, or a slot. Vectors, matrices and structs have been
split into scalar leaves. Control flow is `If` and `Loop`, each with one entry and one exit; a block sees the values
of the blocks around it, and hands values out by yielding them.

A slot is an array of one scalar type with any number of axes. Indices are `int`. A read that is out of range on any
axis gives zero, and such a write is dropped. Slots are never yielded, returned or selected. A function reaches one by
allocating it, by taking it as a parameter (by reference), or by naming a global. Two slots that a function reaches
never share memory unless it writes neither.

Functions do not recurse. Nodes and functions do not change once built: passes make new ones.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, ClassVar, Literal
from weakref import WeakValueDictionary

from slangdiff.diagnostics import Span
from slangdiff.ir.ops import Op
from slangdiff.ir.types import BOOL, I32, Number, Scalar
from slangdiff.levels import Mode

if TYPE_CHECKING:
    from slangdiff.ir.effects import Effects
    from slangdiff.ir.intrinsics import IntrinsicOp


@dataclass(eq=False)
class Value:
    type: Scalar
    name: str = ""  # a hint from the source, such as "normal_x"; empty for a temporary


@dataclass(eq=False)
class Const(Value):
    """Make these with `const`, so that equal constants are one object."""

    value: Number = 0


@dataclass(eq=False)
class Var(Value):
    origin: Apply | None = field(default=None, repr=False)


class Space(Enum):
    LOCAL = "local"  # allocated by a function, or a parameter
    STATIC = "static"  # a mutable global of which each thread has its own; it starts as zeros
    CONSTANT = "constant"  # a global table: `data` holds it
    UNIFORM = "uniform"  # a global that the host sets and no thread writes
    GROUP = "shared"  # a global that the threads of a group share; it starts as anything
    BUFFER = "buffer"  # a global that all threads and the host share

    @property
    def is_communal(self) -> bool:
        """Whether other threads may write it."""
        return self in (Space.GROUP, Space.BUFFER)


DYNAMIC = -1  # the length of a buffer's first axis, which `Length` reads


@dataclass(eq=False)
class Slot(Value):
    shape: tuple[int, ...] = ()
    space: Space = Space.LOCAL
    data: tuple[Number, ...] = field(default=(), repr=False)  # row by row

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.type.size


_CONSTANTS: WeakValueDictionary[tuple[Scalar, object], Const] = WeakValueDictionary()


def const(type: Scalar, value: Number) -> Const:
    value = type.convert(value)
    key = (type, struct.pack("d", value) if type.is_float else value)  # the bits tell zeros apart, and NaNs
    return _CONSTANTS.get(key) or _CONSTANTS.setdefault(key, Const(type, value=value))


TRUE, FALSE = const(BOOL, True), const(BOOL, False)
UNBOUNDED = const(I32, I32.highest)  # the count of a loop that only its stay flag ends


class AdjointSpan(Span):
    """The place of a node in a reverse sweep: that of the primal node whose derivative it takes."""

    @classmethod
    def of(cls, span: Span | None) -> AdjointSpan | None:
        return cls(span.source, span.line, span.column, span.length) if span else None


@dataclass(eq=False)
class Block:
    params: tuple[Value, ...] = ()
    nodes: list[Node] = field(default_factory=list)
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Node]:
        """Every node at every depth, in program order."""
        pending = self.nodes[::-1]
        while pending:
            node = pending.pop()
            yield node
            for block in reversed(node.blocks):
                pending += reversed(block.nodes)


@dataclass(eq=False)
class Node:
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    span: Span | None
    blocks: tuple[Block, ...] = field(default=(), kw_only=True)
    effects: Effects | None = field(default=None, init=False, repr=False)  # a cache, for `effects.of`


@dataclass(eq=False)
class Apply(Node):
    op: Op


@dataclass(eq=False)
class Alloc(Node):
    """A new slot, which lives to the end of its block."""

    zeroed: bool = True  # if not, an element is written before it is read

    @property
    def slot(self) -> Slot:
        return as_slot(self.results[0])


@dataclass(eq=False)
class Access(Node):
    """A node whose arguments start with a slot and one index per axis."""

    checked: bool = True  # if not, the indices are known to be in range

    @property
    def slot(self) -> Slot:
        return as_slot(self.args[0])

    @property
    def indices(self) -> tuple[Value, ...]:
        return self.args[1 : 1 + len(self.slot.shape)]


@dataclass(eq=False)
class Load(Access):
    pass


@dataclass(eq=False)
class Store(Access):
    """Writes its last argument, or adds it. Additions to a buffer from different threads all count."""

    accumulates: bool = False
    once: bool = False  # nothing else writes the element, so its adjoint need not be cleared


AtomicOperation = Literal["add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange"]


@dataclass(eq=False)
class Atomic(Access):
    """Combines an element with its last argument in one step, and gives what the element held.

    The value that `compare_exchange` expects to find comes before the one that it writes. Those may be `uint64_t`
    where the buffer is of `uint`: they then stand for two words from an even index, both in range or neither.
    """

    operation: AtomicOperation = "add"

    @property
    def is_on_pair(self) -> bool:
        return self.args[-1].type is not self.slot.type


@dataclass(eq=False)
class Barrier(Node):
    """Waits for every thread of the group, and sees what they have written."""


@dataclass(eq=False)
class Length(Node):
    """The length of the first axis of a buffer."""


@dataclass(eq=False)
class Call(Node):
    callee: Function
    no_diff: bool = False  # the results, and the slots written, have a zero derivative, whatever the callee does
    frozen: frozenset[int] = frozenset()  # positions of read-only slots whose derivative the callee must not see


@dataclass(eq=False)
class If(Node):
    """Runs its first block if its one argument holds, and otherwise its second. The results are what that yields."""


@dataclass(eq=False)
class Loop(Node):
    """`for (i = 0; i < count; i++) { stay, *carried = body(i, *carried); if (!stay) break; }`

    The arguments are `count` and the first carried values, and the results are the last ones.
    """

    reverse: bool = False  # `i` runs from `count - 1` down to 0; such a loop always stays
    max_iters: int | None = None  # a hint at the trip count
    unroll: bool = False  # a wish

    @property
    def body(self) -> Block:
        return self.blocks[0]


@dataclass(eq=False)
class Trap(Node):
    """Reports a failure at run time if its first argument holds. The thread goes on.

    Any other arguments fill the blanks `{}` in the message.
    """

    MOST_VALUES: ClassVar = 16
    message: str


@dataclass(eq=False)
class Intrinsic(Node):
    """A step that the target provides: see `intrinsics`."""

    op: IntrinsicOp


BufferPairs = tuple[tuple[Slot, Slot], ...]  # buffers that carry a derivative, each with its tangent or its shadow


@dataclass(frozen=True)
class Derivative:
    """A derivative of a function with parameters P and results R. Positions are in rising order.

    fwd: takes P, then a tangent for each of `inputs`; returns R, then a tangent for each of `outputs`.
         The tangent of a slot is a slot, which is written wherever the slot is.
    bwd: takes P, then a shadow for each slot among `inputs`, then a cotangent for each of `outputs`; returns a
         gradient for each scalar among `inputs`. A shadow holds the adjoint of its slot's final contents on entry,
         and that of its first contents on exit; the shadow of a read-only slot is only ever accumulated into.
         The slots that the function writes are left holding anything.
    """

    of: Function
    mode: Mode
    inputs: tuple[int, ...]  # positions of float parameters: scalars, and slots whether read or written
    outputs: tuple[int, ...]  # positions of float results
    buffers: BufferPairs = ()
    with_results: bool = False  # a backward derivative returns R first
    steep: bool = False  # the tangents or cotangents that it is given may be infinite where the function is not


@dataclass(frozen=True)
class Rules:
    """How a function is differentiated in place of its body.

    `fwd` and `bwd` follow the conventions of `Derivative` for `inputs` and `outputs`; where one is None, the body
    serves. `substitute` has the function's own signature, and stands in for it in any derivative. Each is called only
    when needed, returns the same function every time, and may raise `CompileError` to refuse.
    """

    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()
    fwd: Callable[[], Function] | None = None
    bwd: Callable[[], Function] | None = None
    substitute: Callable[[], Function] | None = None
    writes: tuple[int, ...] = ()  # positions of slots whose derivative the rules may change, even if the body does not
    lacking: frozenset[Mode] = frozenset()  # the modes that refuse, which matters only if what they give is needed


@dataclass(eq=False)
class Function:
    """The body's parameters and yields are the function's parameters and results."""

    name: str
    body: Block = field(repr=False)
    span: Span | None = None
    rules: Rules | None = None
    opaque: bool = False  # not differentiable, or treated as constant: every call to it is `no_diff`
    prefer: Literal["checkpoint", "recompute"] | None = None
    external: bool = False  # finished, and emitted under a signature of its own: calls to it stay as they are
    derivative: Derivative | None = None  # if set, the body is only a signature until `autodiff` fills it in
    derive: Callable[[Derivative], Function] | None = None  # makes the derivatives that are declared of it
    effects: Effects | None = field(default=None, init=False, repr=False)  # a cache, for `effects.of_function`

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params

    @property
    def results(self) -> tuple[Value, ...]:
        return self.body.yields


def as_slot(value: Value) -> Slot:
    assert isinstance(value, Slot)
    return value


def operands(value: Value, name: str) -> tuple[Value, ...]:
    """The operands of `value` if the op `name` made it, or nothing."""
    origin = value.origin if isinstance(value, Var) else None
    return origin.args if origin and origin.op.name == name else ()


def fresh(value: Value, name: str | None = None) -> Value:
    """A new variable or local slot of the same type."""
    name = value.name if name is None else name
    return Slot(value.type, name, value.shape) if isinstance(value, Slot) else Var(value.type, name)


def derived_name(value: Value) -> str:
    """The name of a tangent or an adjoint."""
    return value.name and f"d_{value.name}"


def declare(derivative: Derivative) -> Function:
    """A function that can be called now, and that `autodiff` later replaces by `derivative`."""
    function = derivative.of
    inputs = [fresh(function.params[k], derived_name(function.params[k])) for k in derivative.inputs]
    outputs = [Var(function.results[k].type) for k in derivative.outputs]
    if derivative.mode == "fwd":
        extra, results = inputs, [*function.results, *outputs]
    else:
        extra = [*(x for x in inputs if isinstance(x, Slot)), *outputs]
        results = [*function.results] * derivative.with_results + [x for x in inputs if not isinstance(x, Slot)]
    body = Block((*map(fresh, function.params), *extra), [], tuple(const(x.type, 0) for x in results))
    return Function(f"{function.name}_{derivative.mode}", body, function.span, derivative=derivative)


def reachable(function: Function, skip: Callable[[Function], bool] = lambda _: False) -> list[Function]:
    """`function` and all that it calls, callees first, without going into those to `skip`."""
    order: list[Function] = []
    seen: set[Function] = set()
    pending = [(function, False)]
    while pending:
        current, finished = pending.pop()
        if finished:
            order.append(current)
        elif current not in seen and not skip(current):
            seen.add(current)
            pending.append((current, True))
            pending += [(node.callee, False) for node in current.body.walk() if isinstance(node, Call)]
    return order


def all_nodes(function: Function) -> Iterator[Node]:
    """Those of `function` and of all that it calls, at every depth."""
    return (node for each in reachable(function) for node in each.body.walk())

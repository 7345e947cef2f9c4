"""A shader takes no arguments: its arrays lie in storage blocks, and its ints are uniforms, all at file scope.

An array has a block to itself, and its own type, where it can. A driver need only allow eight blocks, so arrays are
packed together when they are too many. Memory that holds several types, narrow integers, or floats that change
atomically is declared as `uint` words, and is reached through accessor functions. Small arguments that all threads only
read go in a uniform block, which is faster.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from slangdiff.abi.kernels import Argument, Kernel, Placement
from slangdiff.abi.signature import fields
from slangdiff.backends.shaders.launch import COUNT, FIRST_GROUP, WORD, BindingTable, InBlock, InUniforms
from slangdiff.backends.shaders.rolled import keep_rolled
from slangdiff.backends.shaders.uniforms import MOST_BYTES, Uniform
from slangdiff.emit.bindings import Bindings, hint_of, stored
from slangdiff.emit.expressions import Expr, Name, index, invoke, linear, spell
from slangdiff.emit.names import Namer
from slangdiff.emit.storage import Root, SlotAddress, dense_index
from slangdiff.emit.targets import Spelling
from slangdiff.ir.nodes import Atomic, Call, Function, Slot, Store, as_slot, reachable
from slangdiff.ir.types import F32, I32, U32, Scalar, ceiling, round_up
from slangdiff.kernel.spill import spill_arrays

if TYPE_CHECKING:
    from slangdiff.emit.module import ModuleEmitter

ZERO = "sd_zero"  # a uniform that is never set, which the driver cannot know


@dataclass(frozen=True)
class Variable:
    type: str
    name: str
    length: int | str | None = ""  # empty if the host decides it; None if this is no array
    is_atomic: bool = False  # by its type, so that every access goes through an accessor


@dataclass(frozen=True)
class Accessor:
    """A function that does `operation` to the `scalar` at an index, counted from `start` in an array of `holds`."""

    name: str
    operation: str  # "load", "store", "add", or "atomic_" and one of the IR's atomic operations
    scalar: Scalar
    array: str
    holds: Scalar
    start: str = ""
    is_atomic: bool = False  # the array, by its type


@dataclass(eq=False)
class Block:
    name: str
    binding: int
    written: bool
    variable: Variable | None = None  # of a storage block


@dataclass(eq=False)
class Scope:
    """What the whole file declares, or one kernel."""

    namer: Namer
    first_binding: int = 0
    blocks: list[Block] = field(default_factory=list)
    accessors: dict[Hashable, Accessor] = field(default_factory=dict)

    def add_block(self, variable: Variable, written: bool) -> Block:
        name = self.namer.claim(f"{variable.name}_block")
        self.blocks.append(Block(name, self.first_binding + len(self.blocks), written, variable))
        return self.blocks[-1]


@dataclass(frozen=True, eq=False)
class Home:
    """Where an array lies: in `variable`, after `words_per_element * count` words or the uniform `start`."""

    scope: Scope
    variable: Variable
    holds: Scalar
    block: Block | None = None  # a plain uniform has none, nor has `groupshared` memory
    uniform: Uniform | None = None
    offset: int = 0  # of a uniform in its block, in bytes
    words_per_element: int = 0
    start: str | None = None


def _identity(argument: Argument) -> Hashable:
    """The kernels of a file share their ints, uniforms and buffers."""
    if argument.is_array and not argument.shared:
        return argument
    return argument.role, argument.path, argument.scalar, argument.shape, argument.element, argument.written


def _is_fixed(argument: Argument) -> bool:
    return argument.shared and not (argument.written or argument.axes) and argument.role != "buffer"


def _words(argument: Argument) -> int:
    return ceiling(math.prod(argument.shape) * argument.scalar.size, WORD)


def _atomic_uses(function: Function) -> set[tuple[Slot, str]]:
    """Each slot with each operation that is atomic on it, if it is communal."""
    found: dict[Function, set[tuple[Slot, str]]] = {}
    for each in reachable(function):
        uses = found[each] = set()
        for node in each.body.walk():
            if isinstance(node, Atomic):
                uses.add((node.slot, node.operation))
            elif isinstance(node, Store) and node.accumulates:
                uses.add((node.slot, "add"))
            elif isinstance(node, Call):
                actual = dict(zip(node.callee.params, node.args, strict=True))
                uses.update((as_slot(actual.get(slot, slot)), operation) for slot, operation in found[node.callee])
    return found[function]


def _widened(scalar: Scalar) -> Scalar:
    """The type in which a value is kept where the layout is ours to choose."""
    return stored(scalar) if scalar.size >= WORD else I32 if scalar.is_signed else U32


class Blocks(Bindings):
    group_in_dispatch: Spelling  # unlike "group", it counts from 0 in each
    types_atomics = False  # memory that changes atomically is declared so
    shares_names = False  # all kernels of a file are built together, so their arrays need different names

    def __init__(self, module: ModuleEmitter) -> None:
        super().__init__(module)
        self.target = module.target
        self.file = Scope(module.namer)
        self.scopes: dict[str, Scope] = {}  # by the name of the kernel
        self.homes: dict[Hashable, Home] = {}
        self.numbers: list[str] = []  # the uniform ints, in the order that they have in a block
        self.number_names: dict[Hashable, str] = {}
        self.uniforms: list[Variable] = []
        self.uniform_block: Block | None = None  # if they are in one
        self.uniform_bytes = 0
        self.groupshared: list[Variable] = []
        self.group_bytes = 0
        self.atomics: dict[Hashable, set[str]] = {}  # the operations on each array
        self.cap_block: Block | None = None  # where a kernel reports that the driver cut its loops short
        self.spill: Home | None = None
        self.spill_bytes = 0  # for each group

    @abstractmethod
    def describe_number(self, name: str) -> dict[str, Any]: ...

    def number_named(self, name: str) -> str:
        """How code reads one of `numbers`."""
        return name

    def uniform(self, argument: Argument, axes: tuple[int, ...]) -> Uniform:
        return Uniform.of(argument, axes, self.target)

    @property
    def has_plain_uniforms(self) -> bool:
        """If not, they are in a block."""
        return False

    @property
    def needs_zero(self) -> bool:
        return bool(self.target.driver.caps_loops or self.target.driver.most_unrolled)

    def plan(self, kernels: Sequence[Kernel]) -> None:
        has_kernels, driver = self.module.has_kernels, self.target.driver
        common = {_identity(x): x for kernel in kernels for x in kernel.arguments if x.shared or not x.is_array}
        for kernel in kernels:
            arrays: dict[Slot, Hashable] = {x: _identity(y.argument) for x, y in kernel.placements.items()}
            for slot, operation in _atomic_uses(kernel.function):
                if slot not in kernel.placements or kernel.placements[slot].argument.atomic:
                    self.atomics.setdefault(arrays.get(slot, slot), set()).add(operation)
        self.numbers += [FIRST_GROUP] * has_kernels + [ZERO] * self.needs_zero
        for identity, argument in common.items():
            if argument.role == "length" or (has_kernels and not argument.is_array):
                self.number_names[identity] = self.add_number(hint_of(argument), is_ours=not argument.path)

        self.add_uniforms([x for x in common.values() if _is_fixed(x)], kernels)
        if driver.caps_loops:
            self.cap_block = self.file.add_block(Variable(self.target.scalars[I32], "sd_capped", None), written=True)
        batches = {x: [y for y in x.arguments if y.is_array and not y.shared] for x in kernels if has_kernels}
        kept = min(max(map(len, batches.values()), default=0), 2) + bool(driver.most_local_scalars)
        unsized = [x for x in common.values() if x.is_array and _identity(x) not in self.homes]
        self.add_unsized(unsized, driver.most_blocks - len(self.file.blocks) - kept)
        if driver.most_local_scalars:
            self.spill = self.add_array(self.file, "spilled", U32, written=True)
        for kernel, arguments in batches.items():
            scope = self.scopes[kernel.name] = Scope(Namer(self.target, self.module.namer), len(self.file.blocks))
            if self.shares_names:
                scope.namer.shunned.update(self.module.namer.shunned)
            self.add_batch(scope, arguments, driver.most_blocks - len(self.file.blocks))
            self.module.namer.shunned.update(scope.namer.taken)

    def add_number(self, hint: str, is_ours: bool = False) -> str:
        self.numbers.append(f"sd_{hint}" if is_ours else self.module.namer.claim(hint))
        return self.numbers[-1]

    def holds(self, argument: Argument) -> Scalar:
        """The type that the argument's array is declared with."""
        parts = [x.scalar for x in fields(argument.element)] if argument.element else [argument.scalar]
        scalar, *others = dict.fromkeys(map(stored, parts))
        needs_words = others or scalar.size < WORD or not self.has_atomics(scalar, _identity(argument))
        return U32 if needs_words else scalar

    def has_atomics(self, scalar: Scalar, array: Hashable) -> bool:
        """Whether the driver has, for this type, every atomic operation that `array` needs."""
        offered = {"add", "exchange"} if scalar is F32 and self.target.driver.adds_floats else set()
        return scalar in (I32, U32) or self.atomics.get(array, set()) <= offered

    def is_atomic(self, arguments: Sequence[Argument]) -> bool:
        """Whether their block needs an atomic type. Threads write their parts of one word atomically too."""
        scalars = [y.scalar for x in arguments if x.written for y in (fields(x.element) if x.element else [x])]
        changes = any(_identity(x) in self.atomics for x in arguments) or any(x.size < WORD for x in scalars)
        return self.types_atomics and changes

    def add_array(self, scope: Scope, hint: str, holds: Scalar, written: bool, is_atomic: bool = False) -> Home:
        variable = Variable(self.target.scalars[holds], scope.namer.claim(hint), is_atomic=is_atomic)
        return Home(scope, variable, holds, scope.add_block(variable, written))

    def add_alone(self, scope: Scope, arguments: Sequence[Argument]) -> None:
        for x in arguments:
            self.homes[_identity(x)] = self.add_array(scope, hint_of(x), self.holds(x), x.written, self.is_atomic([x]))

    def add_uniforms(self, arguments: Sequence[Argument], kernels: Sequence[Kernel]) -> None:
        """As many as fit in a uniform block."""
        places = [(slot, place) for x in kernels for slot, place in x.placements.items()]
        axes = {_identity(x.argument): x.argument.shape if x.is_large else slot.shape for slot, x in places}
        is_plain = self.has_plain_uniforms
        block = None if is_plain else Block("sd_uniforms", self.target.driver.most_blocks, written=False)
        for argument in arguments:
            uniform = self.uniform(argument, axes[_identity(argument)])
            offset = round_up(self.uniform_bytes, uniform.alignment)
            if is_plain or offset + uniform.size <= MOST_BYTES:
                variable = Variable(uniform.type, self.module.namer.claim(hint_of(argument)), uniform.length)
                self.uniforms.append(variable)
                self.homes[_identity(argument)] = Home(self.file, variable, argument.scalar, block, uniform, offset)
                self.uniform_block, self.uniform_bytes = block, offset + uniform.size
        self.uniform_bytes = round_up(self.uniform_bytes, 16)

    def add_unsized(self, arguments: Sequence[Argument], room: int) -> None:
        alone = len(arguments) if len(arguments) <= room else room - 1
        self.add_alone(self.file, arguments[:alone])
        if packed := arguments[alone:]:
            pool = self.add_array(self.file, "buffers", U32, any(x.written for x in packed), self.is_atomic(packed))
            for x in packed:
                start = self.add_number(f"{hint_of(x)}_start")
                self.homes[_identity(x)] = Home(self.file, pool.variable, U32, pool.block, start=start)

    def add_batch(self, scope: Scope, arguments: Sequence[Argument], room: int) -> None:
        """Arrays with a row for each element. If they are too many, they follow one another in one block or two."""
        read, written = ([x for x in arguments if x.written is kind] for kind in (False, True))
        is_roomy = len(arguments) <= room
        for hint, group, is_alone in (
            ("inputs", read, is_roomy),
            ("outputs", written, is_roomy or len(written) < room),
        ):
            if is_alone or len(group) < 2:
                self.add_alone(scope, group)
                continue
            scalar, *others = dict.fromkeys(map(self.holds, group))
            holds = U32 if others or scalar.size > WORD else scalar
            pool = self.add_array(scope, hint, holds, group is written, self.is_atomic(group))
            words = 0
            for argument in group:
                self.homes[argument] = Home(scope, pool.variable, pool.holds, pool.block, words_per_element=words)
                words += _words(argument)

    def home(self, argument: Argument) -> Home:
        return self.homes[_identity(argument)]

    def root(self, argument: Argument) -> Root:
        name = self.home(argument).variable.name if argument.is_array else self.number_named(self.number(argument))
        return Root(name, None)

    def number(self, argument: Argument) -> str:
        return self.number_names[_identity(argument)]

    def placed(self, slot: Slot, place: Placement) -> SlotAddress:
        home, length = self.home(place.argument), self.root(place.length) if place.length else None
        if home.uniform:
            return SlotAddress(self.root(place.argument), partial(home.uniform.element, place))
        return self.storage(home, stored(slot.type), partial(self.index, place), length, place.argument.atomic)

    def shared(self, slot: Slot) -> SlotAddress:
        scalar = _widened(slot.type)
        holds = scalar if self.has_atomics(scalar, slot) else U32
        length = max(slot.size, 1) * scalar.size // holds.size
        name, is_atomic = self.module.namer.claim(slot.name), self.types_atomics and slot in self.atomics
        self.groupshared.append(Variable(self.target.scalars[holds], name, length, is_atomic))
        self.group_bytes += length * holds.size
        home = Home(self.file, self.groupshared[-1], holds)
        return self.storage(home, scalar, lambda indices, _=(): dense_index(slot, indices), atomic=True)

    def storage(
        self,
        home: Home,
        scalar: Scalar,
        position: Callable[..., Expr],
        length: Root | None = None,
        atomic: bool = False,
    ) -> SlotAddress:
        """`position` takes a slot's indices, and perhaps terms to add, and counts scalars of the slot's type."""
        start = [(Name(self.number_named(home.start or COUNT)), home.words_per_element or 1)]
        start *= bool(home.start or home.words_per_element)

        def element(name: Expr, indices: Sequence[Expr]) -> Expr:
            return index(name, position(indices, start))

        def access(operation: str, indices: Sequence[Expr], values: Sequence[Expr]) -> Expr | None:
            if home.holds is scalar and not home.variable.is_atomic and not operation.startswith("atomic"):
                return None
            key = (home, operation, scalar)
            if key not in home.scope.accessors:
                array, is_atomic = home.variable.name, home.variable.is_atomic
                name = self.module.namer.claim(f"{array}_{operation}_{scalar}")
                first = linear(start) if start else ""
                home.scope.accessors[key] = Accessor(name, operation, scalar, array, home.holds, first, is_atomic)
            return invoke(home.scope.accessors[key].name, [position(indices), *values])

        return SlotAddress(Root(home.variable.name, None), element, length, atomic, True, access)

    def prepared(self, kernel: Kernel) -> Function:
        home, driver, function = self.spill, self.target.driver, kernel.function
        if driver.most_unrolled:
            function = keep_rolled(function, driver.most_unrolled)
        if home is None or driver.most_local_scalars is None:
            return function
        function, slots = spill_arrays(function, driver.most_local_scalars)
        sizes = [slot.size * max(slot.type.size, WORD) * kernel.group_size for slot in slots]
        offsets = [sum(round_up(size, 8) for size in sizes[:k]) for k in range(len(sizes) + 1)]
        self.spill_bytes = offsets.pop()
        for slot, offset in zip(slots, offsets, strict=True):
            scalar = _widened(slot.type)
            position = partial(self.spilled_index, slot, offset, scalar.size, kernel.group_size)
            self.module.storage[slot] = self.storage(home, scalar, position)
        return function

    def spilled_index(
        self, slot: Slot, offset: int, unit: int, threads: int, indices: Sequence[Expr], _: object = ()
    ) -> Expr:
        """The threads of a group lie side by side. The groups of one dispatch each have their own part."""
        group, lane = spell(self.group_in_dispatch, []), self.module.speller.op("lane", [], I32, I32)
        terms = [(group, self.spill_bytes // unit), (dense_index(slot, indices), threads), (lane, 1)]
        return linear(terms, offset // unit)

    def own_names(self, kernel: Kernel) -> Sequence[str]:
        return list(self.scopes[kernel.name].namer.taken)

    def describe(self, argument: Argument) -> dict[str, Any]:
        if not argument.is_array:
            return self.describe_number(self.number(argument))
        home = self.home(argument)
        if home.block is None:
            return {"uniform": home.variable.name}
        facts: dict[str, Any] = {"binding": home.block.binding}
        if home.uniform:
            return facts | {"offset": home.offset, "strides": home.uniform.strides}
        if home.start:
            return facts | {"start": self.describe_number(home.start)}
        return facts | ({} if argument.shared else {"offset_per_element": home.words_per_element * WORD})

    def describe_kernel(self, kernel: Kernel) -> dict[str, Any]:
        blocks = [*self.file.blocks, *self.scopes[kernel.name].blocks]
        uniforms = self.uniform_block and {"binding": self.uniform_block.binding, "bytes": self.uniform_bytes}
        return {
            "first_group": self.describe_number(FIRST_GROUP),
            "storage_blocks": [{"binding": x.binding, "writable": x.written} for x in blocks],
            "uniform_block": uniforms,
        }

    def table(self, kernel: Kernel) -> BindingTable:
        homes, span = {x: self.home(x) for x in kernel.arguments if x.is_array}, kernel.function.span
        blocks = {
            x: (y.block.binding, y.words_per_element, y.start) for x, y in homes.items() if y.block and not y.uniform
        }
        return BindingTable(
            numbers={x: self.number(x) for x in kernel.arguments if not x.is_array},
            number_order=tuple(self.numbers),
            blocks={x.binding: x.written for x in (*self.file.blocks, *self.scopes[kernel.name].blocks)},
            arrays={x: InBlock(*place) for x, place in blocks.items()},
            uniforms={
                x: InUniforms(y.offset, y.uniform.unit, y.uniform.strides) for x, y in homes.items() if y.uniform
            },
            uniform_binding=self.uniform_block.binding if self.uniform_block else None,
            uniform_bytes=self.uniform_bytes,
            cap_binding=self.cap_block.binding if self.cap_block else None,
            spill_binding=self.spill.block.binding if self.spill and self.spill.block else None,
            spill_bytes=self.spill_bytes,
            group_bytes=self.group_bytes,
            has_atomics=any(x.operation.startswith("atomic") for x in self.file.accessors.values()),
            excerpt=f"\n{span.excerpt()}" if span else "",
        )

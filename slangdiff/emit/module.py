"""Gathers what one generated file holds: tables, structs, functions and kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from slangdiff.abi.kernels import Kernel
from slangdiff.emit.expressions import (
    Expr,
)
from slangdiff.emit.functions import FunctionEmitter
from slangdiff.emit.names import Namer
from slangdiff.emit.refusals import check_kernel
from slangdiff.emit.speller import Speller
from slangdiff.emit.statements import Declaration, DeclareArray, Definition
from slangdiff.emit.storage import Root, SlotAddress, dense
from slangdiff.emit.targets import Target
from slangdiff.emit.textures import Declared
from slangdiff.emit.vectors import regroup
from slangdiff.ir import effects
from slangdiff.ir.nodes import Function, Intrinsic, Slot, Space
from slangdiff.ir.ops import OPS
from slangdiff.ir.types import F32, U32, Scalar
from slangdiff.kernel.globals import BindGlobals
from slangdiff.kernel.lanes import mask_control_flow
from slangdiff.kernel.legalise import legalise


@dataclass(frozen=True)
class Table:
    type: str
    name: str
    values: list[Expr]


@dataclass(frozen=True)
class Struct:
    name: str
    members: list[Declaration]


class ModuleEmitter:
    def __init__(self, target: Target, has_kernels: bool = True, is_for_people: bool = False) -> None:
        self.language = target
        self.has_kernels = has_kernels
        self.is_for_people = is_for_people
        self.namer = Namer(target)
        self.stem = ""  # starts the names of what the file keeps to itself
        self.scalars: set[Scalar] = set()  # the types that it uses
        self.tables: list[Table] = []
        self.structs: list[Struct] = []
        self.textures: list[Declared] = []
        self.definitions: list[Definition] = []
        self.storage: dict[Slot, SlotAddress] = {}  # of the slots that are not local
        self.names: dict[tuple[Function, tuple[bool, ...], int], str] = {}
        self.specialised: dict[tuple[Function, tuple[Slot | int, ...]], Function] = {}
        self.use_lanes(1)
        self.bindings = target.bindings(self)

    def use_lanes(self, lanes: int) -> None:
        """For the functions emitted from now on."""
        self.target = self.language.with_lanes(lanes)
        self.speller = Speller(self.target, self.scalars)

    def internal(self, function: Function, pattern: tuple[bool, ...]) -> str:
        """The name of `function`, emitted for parameters that vary as `pattern` says."""
        key = (function, pattern, self.target.lanes)
        if key not in self.names:
            # The suffix keeps it clear of the variables that its callers have named already.
            self.names[key] = self.namer.claim(f"{self.stem}{function.name}_impl")
            varying = [x for x, varies in zip(function.params, pattern, strict=True) if varies]
            varies = any(pattern) or (self.target.lanes > 1 and effects.of_function(function).races)
            emitter = FunctionEmitter(self, self.readable(function), varying)
            self.definitions.append(emitter.internal(self.names[key], varies))
        return self.names[key]

    def readable(self, function: Function, is_export: bool = False) -> Function:
        """With vectors where the source had them, if people are to read it."""
        ops = self.target.on_vectors
        return regroup(function, ops, is_export) if ops and self.is_for_people else function

    def lowered(self, function: Function, kernel: Kernel | None = None) -> Function:
        """`function` in the form that the emitter takes."""
        return self.bindings.adapted(BindGlobals(self.specialised).function(legalise(function, kernel)))

    def add_kernel(
        self, kernel: Kernel, name: str, emitter: Callable[[ModuleEmitter, Function], FunctionEmitter] | None = None
    ) -> list[str]:
        """Returns the names of its arguments."""
        has_lanes = kernel.schedule == "lanes"
        self.use_lanes(kernel.group_size if has_lanes else 1)
        function = self.lowered(self.bindings.prepared(kernel), kernel)
        function = mask_control_flow(function, kernel.placements) if has_lanes else function
        body = (emitter or FunctionEmitter)(self, function)
        body.namer.shunned.update(self.bindings.own_names(kernel))
        roots = [self.bindings.root(argument) for argument in kernel.arguments]
        parameters = body.take_roots(roots)
        numbers = [root for root, argument in zip(roots, kernel.arguments, strict=True) if not argument.is_array]
        body.exprs.update({x: body.name_of(root) for x, root in zip(function.params, numbers, strict=True)})
        shared = [x for x in effects.ordered(effects.of_function(function).slots) if x.space is Space.GROUP]
        homes = [self.storage_of(slot).root for slot in shared]
        body.take_roots(homes)
        body.block(function.body)
        definition = Definition(name, "void", parameters, body.out, is_kernel=True)
        definition.shared = [
            DeclareArray(self.speller.type(slot.type), body.name_of(home), max(slot.size, 1), None)
            for slot, home in zip(shared, homes, strict=True)
        ]
        if not has_lanes:
            definition.group_size = kernel.group_size
            definition.needs_scratch = any(isinstance(x, Intrinsic) and x.op.reduces for x in function.body.walk())
        self.definitions.append(definition)
        self.use_lanes(1)
        return [body.name_of(root) for root in roots]

    def plan(self, kernels: Sequence[Kernel]) -> None:
        """Comes first, with every kernel of the file, even if only their functions are to be emitted."""
        for kernel in kernels:
            self.use_lanes(kernel.group_size if kernel.schedule == "lanes" else 1)
            check_kernel(kernel, self.target)
        self.use_lanes(1)
        self.bindings.plan(kernels)
        for kernel in kernels:
            needed = {
                slot: place for slot, place in kernel.placements.items() if self.has_kernels or place.argument.shared
            }
            self.storage.update({slot: self.bindings.placed(slot, place) for slot, place in needed.items()})

    def storage_of(self, slot: Slot) -> SlotAddress:
        if slot not in self.storage and slot.space is Space.GROUP:
            self.storage[slot] = self.bindings.shared(slot)
        elif slot not in self.storage:
            assert slot.space is Space.CONSTANT
            self.storage[slot] = self.add_table(slot)
        return self.storage[slot]

    def add_table(self, slot: Slot) -> SlotAddress:
        """Where NaN and infinity are no constants, a table that has one holds bits."""
        speller, data = self.speller, slot.data or (0,)
        address = dense(slot, Root(self.namer.claim(f"{self.stem}{slot.name}_table"), None))
        if self.target.has_constant_nan or all(map(math.isfinite, data)):
            values = [speller.literal(slot.type, x) for x in data]
            self.tables.append(Table(speller.type(slot.type), address.root.hint, values))
            return address
        word = U32 if slot.type is F32 else Scalar.U64
        values = [speller.literal(word, OPS["bitcast"].evaluate(slot.type, word, [x])) for x in data]
        self.tables.append(Table(speller.type(word), address.root.hint, values))
        return replace(address, element=lambda *at: speller.op("bitcast", [address.element(*at)], word, slot.type))

    def roots_of(self, function: Function) -> list[Root]:
        """What a function must be passed besides its parameters, to reach the globals that it uses."""
        slots = [
            self.storage_of(x)
            for x in effects.ordered(effects.of_function(function).slots)
            if x.space is not Space.LOCAL
        ]
        roots = {root for storage in slots for root in (storage.root, storage.length) if root and root.declare}
        return sorted(roots, key=lambda root: root.hint)

"""Gathers what one generated file holds: tables, structs, functions and kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slangdiff.codegen.abi import Argument, Kernel, Key, Placement
from slangdiff.codegen.expressions import Expr, Speller, linear
from slangdiff.codegen.functions import FunctionEmitter
from slangdiff.codegen.globals import BindGlobals
from slangdiff.codegen.lanes import mask_control_flow
from slangdiff.codegen.legalise import legalise
from slangdiff.codegen.names import Namer
from slangdiff.codegen.statements import Definition
from slangdiff.codegen.storage import Root, Storage, dense
from slangdiff.codegen.targets import Target, with_lanes
from slangdiff.ir import effects
from slangdiff.ir.nodes import Function, Intrinsic, Slot, Space
from slangdiff.ir.signature import RESULT
from slangdiff.ir.types import BOOL, I32, U32, Scalar

_ARGUMENT_NAMES = {
    "tangent": "d_{}",
    "cotangent": "d_{}_out",
    "output": "{}_out",
    "output_tangent": "d_{}_out",
    "gradient": "d_{}",
    "length": "{}_length",
}


@dataclass(frozen=True)
class Table:
    type: str
    name: str
    values: list[str]


@dataclass(frozen=True)
class Struct:
    name: str
    members: list[str]


class ModuleEmitter:
    def __init__(self, target: Target) -> None:
        self.language = target
        self.namer = Namer(target)
        self.tables: list[Table] = []
        self.structs: list[Struct] = []
        self.definitions: list[Definition] = []
        self.storage: dict[Slot, Storage] = {}  # of the slots that are not local
        self.arguments: dict[tuple[Key, Scalar, bool], Root] = {}
        self.names: dict[tuple[Function, tuple[bool, ...], int], str] = {}
        self.specialised: dict[tuple[Function, tuple[Slot | int, ...]], Function] = {}
        self.use_lanes(1)

    def use_lanes(self, lanes: int) -> None:
        """For the functions emitted from now on."""
        self.target = with_lanes(self.language, lanes) if lanes > 1 else self.language
        self.speller = Speller(self.target)

    def internal(self, function: Function, pattern: tuple[bool, ...]) -> str:
        """The name of `function`, emitted for parameters that vary as `pattern` says."""
        key = (function, pattern, self.target.lanes)
        if key not in self.names:
            # The suffix keeps it clear of the variables that its callers have named already.
            self.names[key] = self.namer.claim(f"{function.name}_impl")
            varying = [x for x, varies in zip(function.params, pattern, strict=True) if varies]
            self.definitions.append(FunctionEmitter(self, function, varying).internal(self.names[key], any(pattern)))
        return self.names[key]

    def lowered(self, function: Function, kernel: Kernel | None = None) -> Function:
        """`function` in the form that the emitter takes."""
        return BindGlobals(self.specialised).function(legalise(function, kernel))

    def add_kernel(
        self, kernel: Kernel, name: str, emitter: Callable[[ModuleEmitter, Function], FunctionEmitter] | None = None
    ) -> list[str]:
        """Returns the names of its arguments."""
        has_lanes = kernel.schedule == "lanes"
        self.use_lanes(kernel.group_size if has_lanes else 1)
        self.place(kernel)
        function = self.lowered(kernel.function, kernel)
        function = mask_control_flow(function) if has_lanes else function
        body = (emitter or FunctionEmitter)(self, function)
        roots = [self.root(argument) for argument in kernel.arguments]
        parameters = body.take_roots(roots)
        numbers = [root for root, argument in zip(roots, kernel.arguments, strict=True) if not argument.is_array]
        body.exprs.update({x: Expr(body.name_of(root)) for x, root in zip(function.params, numbers, strict=True)})
        body.block(function.body)
        definition = Definition(name, "void", parameters, body.out, is_kernel=True)
        if not has_lanes:
            definition.group_size = kernel.group_size
            definition.needs_scratch = any(isinstance(x, Intrinsic) and x.name == "sum" for x in function.body.walk())
        self.definitions.append(definition)
        self.use_lanes(1)
        return [body.name_of(root) for root in roots]

    def place(self, kernel: Kernel) -> None:
        self.storage.update({slot: self.placed(slot, place) for slot, place in kernel.placements.items()})

    def stored_type(self, scalar: Scalar) -> str:
        return self.target.scalars[U32 if scalar is BOOL else scalar]

    def pointer(self, argument: Argument, scalar: Scalar) -> str:
        return f"global {'' if argument.written else 'const '}{self.stored_type(scalar)}*"

    def root(self, argument: Argument) -> Root:
        key = ((argument.role, argument.path), argument.scalar, argument.written)
        if key not in self.arguments:
            stem = "_".join(argument.path) or argument.role
            hint = _ARGUMENT_NAMES.get(argument.role, "{}").format(stem).replace(f"{RESULT}_out", "result")
            type = self.pointer(argument, argument.scalar) if argument.is_array else self.target.scalars[I32]
            # Users may pass one array as two buffers.
            type += " restrict" if argument.is_array and argument.role != "buffer" else ""
            self.arguments[key] = Root(hint, lambda name: f"{type} {name}")
        return self.arguments[key]

    def placed(self, slot: Slot, place: Placement) -> Storage:
        argument = place.argument
        group = [(self.speller.op("group", [], I32, I32), math.prod(argument.shape))] * place.per_group

        def element(name: str, indices: Sequence[Expr]) -> str:
            if self.stored_type(slot.type) != self.stored_type(argument.scalar):
                name = f"(({self.pointer(argument, slot.type)}){name})"
            return f"{name}[{linear([*group, *zip(indices, place.strides, strict=True)], place.offset)}]"

        length = self.root(place.length) if place.length else None
        return Storage(self.root(argument), element, length, argument.atomic, True)

    def storage_of(self, slot: Slot) -> Storage:
        if slot not in self.storage:
            assert slot.space is Space.CONSTANT
            name = self.namer.claim(f"{slot.name}_table")
            values = [self.speller.literal(slot.type, x).text for x in slot.data or [0]]
            self.tables.append(Table(self.speller.type(slot.type), name, values))
            self.storage[slot] = dense(slot, Root(name, None))
        return self.storage[slot]

    def roots_of(self, function: Function) -> list[Root]:
        """What a function must be passed besides its parameters, to reach the globals that it uses."""
        slots = [self.storage_of(x) for x in effects.ordered(effects.of_function(function).slots) if x.space is not Space.LOCAL]
        roots = {root for storage in slots for root in (storage.root, storage.length) if root and root.declare}
        return sorted(roots, key=lambda root: root.hint)

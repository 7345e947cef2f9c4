"""How generated code reaches a kernel's arguments. Each target has a subclass of `Bindings`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from slangdiff.abi.kernels import Argument, Kernel, Key, Placement
from slangdiff.abi.signature import RESULT
from slangdiff.emit.expressions import (
    Expr,
    index,
    linear,
    spell,
)
from slangdiff.emit.storage import Root, SlotAddress, dense
from slangdiff.emit.targets import UNARY, Spelling
from slangdiff.ir.nodes import Function, Slot
from slangdiff.ir.types import BOOL, I32, U32, Scalar

if TYPE_CHECKING:
    from slangdiff.emit.module import ModuleEmitter

_POINTER_CAST = Spelling("({type}){0}", UNARY, (UNARY,))
_NAMES = {
    "tangent": "d_{}",
    "cotangent": "d_{}_out",
    "second_tangent": "dd_{}",
    "index": "{}_index",
    "output": "{}_out",
    "output_tangent": "d_{}_out",
    "gradient": "d_{}",
    "length": "{}_length",
    "size": "size_{}",
}


def hint_of(argument: Argument) -> str:
    stem = "_".join(argument.path) or argument.role
    return _NAMES.get(argument.role, "{}").format(stem).replace(f"{RESULT}_out", "result")


def stored(scalar: Scalar) -> Scalar:
    return U32 if scalar is BOOL else scalar


class Bindings(ABC):
    def __init__(self, module: ModuleEmitter) -> None:
        self.module = module

    @abstractmethod
    def root(self, argument: Argument) -> Root: ...

    @abstractmethod
    def placed(self, slot: Slot, place: Placement) -> SlotAddress: ...

    @abstractmethod
    def shared(self, slot: Slot) -> SlotAddress:
        """A slot of `groupshared` memory."""

    def plan(self, kernels: Sequence[Kernel]) -> None:  # noqa: B027
        """Sees every kernel of the file before any code is emitted."""

    def prepared(self, kernel: Kernel) -> Function:
        """The kernel's function, with its arrays where this target wants them."""
        return kernel.function

    def adapted(self, function: Function) -> Function:
        """Any function, after this target's own last passes."""
        return function

    def own_names(self, kernel: Kernel) -> Sequence[str]:
        """What is declared outside the kernel's body, for that kernel alone."""
        return ()

    def describe(self, argument: Argument) -> dict[str, Any]:
        """What a host must know of an argument, besides its position."""
        return {}

    def describe_kernel(self, kernel: Kernel) -> dict[str, Any]:
        return {}

    def index(self, place: Placement, indices: Sequence[Expr], start: Sequence[tuple[Expr, int]] = ()) -> Expr:
        return linear([*start, *zip(indices, place.strides, strict=True)], place.offset)


class Pointers(Bindings):
    """Each argument is a parameter of the kernel, and of the functions that use it."""

    global_space = ""  # what comes before the type of a pointer to an argument
    group_space = ""  # and of one to `groupshared` memory
    restrict = ""  # what comes after it, if nothing else points there

    def __init__(self, module: ModuleEmitter) -> None:
        super().__init__(module)
        self.roots: dict[tuple[Key, Scalar, bool], Root] = {}

    def pointer(self, argument: Argument, scalar: Scalar) -> str:
        return f"{self.global_space}{'' if argument.written else 'const '}{self.module.speller.type(stored(scalar))}*"

    def root(self, argument: Argument) -> Root:
        key = ((argument.role, argument.path), argument.scalar, argument.written)
        if key not in self.roots:
            type = self.pointer(argument, argument.scalar) if argument.is_array else self.module.speller.type(I32)
            # Users may pass one array as two buffers.
            type += self.restrict if argument.is_array and argument.role != "buffer" else ""
            self.roots[key] = Root(hint_of(argument), partial(self.module.speller.declaration, type))
        return self.roots[key]

    def shared(self, slot: Slot) -> SlotAddress:
        speller = self.module.speller
        declare = partial(speller.declaration, f"{self.group_space}{speller.type(slot.type)}*")
        return replace(dense(slot, Root(slot.name, declare)), is_atomic=True)

    def placed(self, slot: Slot, place: Placement) -> SlotAddress:
        argument = place.argument

        def element(name: Expr, indices: Sequence[Expr]) -> Expr:
            if stored(slot.type) is not stored(argument.scalar):
                name = spell(_POINTER_CAST, [name], type=self.pointer(argument, slot.type))
            return index(name, self.index(place, indices))

        length = self.root(place.length) if place.length else None
        return SlotAddress(self.root(argument), element, length, argument.atomic, True, strides=place.strides)

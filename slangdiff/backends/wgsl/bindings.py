"""What WGSL asks of a kernel's memory beyond other shaders: atomics by type, and uniforms as members of structs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from slangdiff.abi.kernels import Argument, Kernel, Placement
from slangdiff.backends.shaders.blocks import Blocks
from slangdiff.backends.shaders.launch import WORD
from slangdiff.backends.shaders.uniforms import Uniform
from slangdiff.backends.wgsl import NUMBER_BINDING
from slangdiff.backends.wgsl.rounding import pin_rounding
from slangdiff.diagnostics import refusal
from slangdiff.emit.bindings import stored
from slangdiff.emit.expressions import Expr, Name, invoke, member
from slangdiff.emit.storage import Root, SlotAddress
from slangdiff.emit.targets import Spelling
from slangdiff.ir import effects
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import Alloc, Block, Function, Load, Loop, Node, Slot, Space, reachable
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import round_up

_MOST_DEPTH = 60  # a browser allows 127, and counts both a statement and its braces


class WGSLBlocks(Blocks):
    group_in_dispatch = Spelling("sd_group_in_dispatch")
    types_atomics = shares_names = True
    number_binding = NUMBER_BINDING

    @property
    def needs_zero(self) -> bool:
        return self.module.has_kernels

    def plan(self, kernels: Sequence[Kernel]) -> None:
        super().plan(kernels)
        self.votes = {slot for kernel in kernels for slot in _votes(kernel.function)}

    def adapted(self, function: Function) -> Function:
        for each in reachable(function):
            _check_depth(each.body)
        function = _Hoister().run(function)
        return pin_rounding(function) if self.needs_zero else function

    def number_named(self, name: str) -> str:
        return f"sd_numbers.{name.removeprefix('sd_')}"

    def uniform(self, argument: Argument, axes: tuple[int, ...]) -> Uniform:
        """WGSL pads nothing for us, so the elements of an array and the rows of a matrix are declared four wide."""
        scalar = stored(argument.scalar)
        uniform = Uniform.of(replace(argument, scalar=scalar), axes, self.target)
        padded = self.target.shaped(scalar, (*uniform.components[:-1], 4))
        return replace(uniform, type=padded) if padded and (uniform.axes or uniform.components[1:]) else uniform

    def placed(self, slot: Slot, place: Placement) -> SlotAddress:
        address, home = super().placed(slot, place), self.home(place.argument)
        if not (uniform := home.uniform):
            return address

        def element(name: Expr, indices: Sequence[Expr]) -> Expr:
            value = address.element(member(name, home.variable.name), indices)
            return member(value, "x") if uniform.axes and not uniform.components else value

        return SlotAddress(Root("sd_uniforms", None), element, holds_words=True)

    def shared(self, slot: Slot) -> SlotAddress:
        address = super().shared(slot)
        if slot not in self.votes:
            return address

        def access(operation: str, indices: Sequence[Expr], _: Sequence[Expr]) -> Expr | None:
            place = self.module.speller.address(address.element(Name(address.root.hint), indices))
            return invoke("workgroupUniformLoad", [place]) if operation == "load" else None

        return replace(address, access=access)

    def describe_number(self, name: str) -> dict[str, Any]:
        return {"number_offset": self.numbers.index(name) * WORD}

    def describe_kernel(self, kernel: Kernel) -> dict[str, Any]:
        numbers = {"binding": NUMBER_BINDING, "bytes": round_up(len(self.numbers) * WORD, 16)}
        return super().describe_kernel(kernel) | {"number_block": numbers}


class _Hoister(DeepRewriter):
    """WGSL clears an array wherever it is declared, so a tape is declared outside all loops."""

    def node(self, node: Node) -> Values:
        if isinstance(node, Alloc) and node.slot in self.env:
            return (self[node.slot],)
        for inner in node.body.walk() if isinstance(node, Loop) else ():
            if isinstance(inner, Alloc) and not inner.zeroed:
                self.bind(inner.results, self.node(inner))
        return super().node(node)


def _votes(function: Function) -> Iterator[Slot]:
    """The shared flags that end loops with barriers. A browser must be shown that all threads read the same value."""
    for loop in function.body.walk():
        if isinstance(loop, Loop) and effects.of(loop).syncs:
            loads = (x for x in loop.body.nodes if isinstance(x, Load) and x.results == loop.body.yields[:1])
            yield from (x.slot for x in loads if x.slot.space is Space.GROUP)


def _check_depth(block: Block, depth: int = 0) -> None:
    for node in block.nodes:
        if node.blocks and depth == _MOST_DEPTH:
            cause = "each `else if` is a level"
            fix = "move the inner part to a [noinline] function, or choose another target"
            raise refusal(f"WGSL has no branches or loops over {_MOST_DEPTH} deep", node.span, cause, fix)
        for inner in node.blocks:
            _check_depth(inner, depth + 1)

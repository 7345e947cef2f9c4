"""Where slots live in generated code, and how an element of one is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slangdiff.emit.expressions import (
    Expr,
    index,
    linear,
)
from slangdiff.emit.statements import Declaration
from slangdiff.ir.nodes import Slot
from slangdiff.ir.types import dense_strides


@dataclass(frozen=True, eq=False)
class Root:
    """A variable that holds slots. A function that uses it takes it as a parameter, unless it is at module scope."""

    hint: str
    declare: Callable[[str], Declaration] | None  # as a parameter; None at module scope, where `hint` is final
    is_reference: bool = False  # as a parameter; the function that declares it holds the variable itself


@dataclass(frozen=True)
class SlotAddress:
    root: Root
    element: Callable[[Expr, Sequence[Expr]], Expr]  # given the root's name and the indices
    length: Root | None = None  # of a dynamic first axis
    is_atomic: bool = False  # other threads may add to it at the same time
    holds_words: bool = False  # a bool is stored as a `uint`
    # Given an operation, indices and operands: a call that does it, unless it is done to the `element` itself.
    access: Callable[[str, Sequence[Expr], Sequence[Expr]], Expr | None] = lambda *_: None
    strides: tuple[int, ...] = ()  # if `element` is linear in the indices


def dense_index(slot: Slot, indices: Sequence[Expr]) -> Expr:
    return linear(list(zip(indices, dense_strides(slot.shape), strict=True)))


def dense(slot: Slot, root: Root, array: Callable[[Expr], Expr] = lambda name: name) -> SlotAddress:
    """A slot that is the whole of a flat array, which `array` finds from the root's name."""
    return SlotAddress(
        root, lambda name, indices: index(array(name), dense_index(slot, indices)), strides=dense_strides(slot.shape)
    )

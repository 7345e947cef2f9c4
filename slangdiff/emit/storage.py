"""Where slots live in generated code, and how an element of one is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from slangdiff.emit.expressions import Expr, linear
from slangdiff.ir.nodes import Slot
from slangdiff.ir.types import dense_strides


@dataclass(frozen=True, eq=False)
class Root:
    """A variable that holds slots. A function that uses it takes it as a parameter, unless it is at module scope."""

    hint: str
    declare: Callable[[str], str] | None  # it as a parameter of this name; None at module scope, where `hint` is final
    is_reference: bool = False  # as a parameter; it is never one where it is declared


@dataclass(frozen=True)
class SlotAddress:
    root: Root
    element: Callable[[str, Sequence[Expr]], str]  # given the root's name and the indices
    length: Root | None = None  # of a dynamic first axis
    is_atomic: bool = False  # other threads may add to it at the same time
    holds_words: bool = False  # a bool is stored as a `uint`
    # Given an operation, indices and operands: a call that does it, unless it is done to the `element` itself.
    access: Callable[[str, Sequence[Expr], Sequence[Expr]], Expr | None] = lambda *_: None
    strides: tuple[int, ...] = ()  # if `element` is linear in the indices


def dense_index(slot: Slot, indices: Sequence[Expr]) -> Expr:
    return linear(list(zip(indices, dense_strides(slot.shape), strict=True)))


def dense(slot: Slot, root: Root) -> SlotAddress:
    """A slot that is the whole of a flat array."""
    return SlotAddress(
        root, lambda name, indices: f"{name}[{dense_index(slot, indices)}]", strides=dense_strides(slot.shape)
    )

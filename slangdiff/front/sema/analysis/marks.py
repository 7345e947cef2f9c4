"""What the search for lost derivatives knows of a value, and of a function as its callers see it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from slangdiff.diagnostics import Diagnostic
from slangdiff.front.sema.model.symbols import Field
from slangdiff.levels import Level

MemberChain: TypeAlias = tuple[Field, ...]


@dataclass(frozen=True)
class Origin:
    """Stands for whatever losses a part of a parameter or a global has when the function is called."""

    key: Hashable  # the position of the parameter, or the global
    path: MemberChain


Loss: TypeAlias = Diagnostic | Origin
Marks: TypeAlias = frozenset[tuple[MemberChain, Loss | None]]  # None is a derivative that is carried
State: TypeAlias = dict[Hashable, Marks]  # by variable, global or buffer

CLEAN: Marks = frozenset()
ACTIVE: Marks = frozenset({((), None)})
RESULT, SINK = -1, -2  # beside the positions of parameters: the result, and the stores that need a derivative


@dataclass(eq=False, repr=False)
class Summary:
    """What a caller needs to know of a function."""

    originates: bool = False  # it may make a derivative from no input, as a load with a custom derivative does
    reads: set[Hashable] = field(default_factory=set)  # the globals that it names
    writes: set[Hashable] = field(default_factory=set)  # globals and buffers
    leaks: State = field(default_factory=dict)  # losses left in outputs that are not differentiable, and in globals
    moves: State | None = None  # if it touches globals or buffers: the origins that reach its outputs and `writes`
    errors: list[Diagnostic] = field(default_factory=list)
    level: Level = Level.NONE
    tracks: bool = False  # it reaches a tensor that carries a derivative
    all_tensors: bool = False  # whether that includes those for which Slang keeps none

    def moved(self, key: Hashable, given: State) -> Marks:
        """Those of the losses `given` to a call that arrive at `key`."""
        return frozenset(
            (path, loss)
            for path, origin in (self.moves or {}).get(key, CLEAN)
            if isinstance(origin, Origin)
            for source, loss in losses(given.get(origin.key, CLEAN))
            if overlap(source, origin.path)
        )


def overlap(a: MemberChain, b: MemberChain) -> bool:
    """Whether one of two parts of a value lies within the other."""
    return a[: len(b)] == b[: len(a)]


def whole(values: Iterable[Marks]) -> Marks:
    """The marks of a value that every part of `values` has a hand in."""
    return frozenset(((), mark) for value in values for _, mark in value)


def is_active(value: Marks) -> bool:
    return any(mark is None for _, mark in value)


def losses(value: Marks) -> Marks:
    return frozenset(entry for entry in value if entry[1] is not None)


def lose(value: Marks, loss: Diagnostic) -> Marks:
    return frozenset((path, mark or loss) for path, mark in value)


def join(a: State | None, b: State | None) -> State | None:
    """The state where two paths meet. None is a path that is never taken."""
    if a is None or b is None:
        return b.copy() if b is not None else a.copy() if a is not None else None
    return a | {key: value | a.get(key, CLEAN) for key, value in b.items() - a.items()}

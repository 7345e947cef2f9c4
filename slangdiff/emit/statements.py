"""The statements of a generated function, as the templates receive them. `kind` is the name of the class."""

from __future__ import annotations

from dataclasses import dataclass, field

from slangdiff.emit.expressions import Expr


def axes(shape: tuple[int, ...]) -> str:
    """What follows the name of an array in C."""
    return "".join(f"[{length}]" for length in shape)


class Declaration(str):
    """A parameter, or a member of a struct. Like an `Expr`, it is also the string that it prints as."""

    type: str  # of an element, if it has a shape
    name: str
    shape: tuple[int, ...]
    direction: str
    is_reference: bool


class Statement:
    @property
    def kind(self) -> str:
        return type(self).__name__


@dataclass
class Comment(Statement):
    text: str


@dataclass
class Declare(Statement):
    type: str
    identifier: str
    value: Expr | None = None
    is_constant: bool = False  # nothing assigns it again
    shape: tuple[int, ...] = ()  # of an array that is to be passed to an export

    @property
    def name(self) -> str:
        return self.identifier + axes(self.shape)


@dataclass
class DeclareArray(Statement):
    type: str
    name: str
    length: int
    zero: Expr | None  # what to fill it with, if anything


@dataclass
class Assign(Statement):
    target: Expr
    value: Expr
    operator: str = "="


@dataclass
class Evaluate(Statement):
    value: Expr


@dataclass
class Branch(Statement):
    condition: Expr
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass
class Repeat(Statement):
    counter: str
    count: Expr | None  # None if only a `Leave` ends it
    last: Expr | None  # if the counter runs down, where it starts
    body: list[Statement]
    is_rolled: bool = False  # unrolling it would cost the driver time, and gain nothing


@dataclass
class Leave(Statement):
    condition: Expr


@dataclass
class Return(Statement):
    value: Expr


@dataclass
class Definition:
    name: str
    result: str
    parameters: list[Declaration]
    body: list[Statement]
    comment: str = ""
    is_internal: bool = False
    is_apart: bool = False  # never to be inlined
    is_kernel: bool = False
    group_size: int = 1  # of a kernel's work-groups
    needs_scratch: bool = False  # a kernel that sums over its work-group
    shared: list[DeclareArray] = field(default_factory=list)  # a kernel's `groupshared` memory

"""The statements of a generated function, as the templates receive them. `kind` is the name of the class."""

from __future__ import annotations

from dataclasses import dataclass, field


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
    name: str
    value: str | None = None


@dataclass
class DeclareArray(Statement):
    type: str
    name: str
    length: int
    zero: str | None  # what to fill it with, if anything


@dataclass
class Assign(Statement):
    target: str
    value: str
    operator: str = "="


@dataclass
class Evaluate(Statement):
    value: str


@dataclass
class Branch(Statement):
    condition: str
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass
class Repeat(Statement):
    counter: str
    count: str | None  # None if only a `Leave` ends it
    last: str | None  # if the counter runs down, where it starts
    body: list[Statement]


@dataclass
class Leave(Statement):
    condition: str


@dataclass
class Return(Statement):
    value: str


@dataclass
class Definition:
    name: str
    result: str
    parameters: list[str]
    body: list[Statement]
    comment: str = ""
    is_internal: bool = False
    is_kernel: bool = False
    group_size: int = 1  # of a kernel's work-groups
    needs_scratch: bool = False  # a kernel that sums over its work-group
    shared: list[DeclareArray] = field(default_factory=list)  # a kernel's `groupshared` memory

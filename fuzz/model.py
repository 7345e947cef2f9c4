"""What the generator knows of a program: its types, variables and functions."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Literal, NamedTuple

from fuzz.forms import NARROW_INTEGERS, ODD_NAMES, WIDE_INTEGERS
from slangdiff.abi.signature import RESULT

Kind = Literal["scalar", "vector", "matrix", "array", "struct", "interface", "grid"]
Direction = Literal["in", "out", "inout"]


class Leaf(NamedTuple):
    """A scalar inside a value."""

    text: str
    path: tuple[str, ...]  # the struct members on the way to it
    type: Type


@dataclass(frozen=True)
class Type:
    name: str
    kind: Kind = "scalar"
    element: Type | None = None  # what an index gives
    length: int = 0  # 0 in an array whose length is the generic argument `N`
    members: tuple[tuple[str, Type], ...] = ()
    accessors: tuple[str, ...] = ()  # properties and subscripts, each of which reads and writes a float

    def __str__(self) -> str:
        return self.name

    @property
    def base(self) -> Type:
        return self.element.base if self.element else self

    @property
    def differentiable(self) -> bool:
        return self.is_real or self.base.kind != "scalar"

    @property
    def is_real(self) -> bool:
        """Whether it is its own `Differential`."""
        return self.base in (FLOAT, DOUBLE)

    @property
    def differential(self) -> str:
        if self.is_real:
            return self.name
        return f"Array<{self.element.differential}, {self.length}>" if self.element else f"{self}.Differential"

    @property
    def size(self) -> int:
        if self.element:
            return self.element.size * (self.length or 4)
        return sum(member.size for _, member in self.members) or 1

    def declare(self, name: str) -> str:
        if self.kind == "array" and self.element:
            return self.element.declare(f"{name}[{self.length or 'N'}]")
        return f"{self} {name}"

    def contains(self, other: Type) -> bool:
        if self == other or (
            self.kind == other.kind == "vector" and self.element == other.element and other.length <= 4
        ):
            return True
        return any(part.contains(other) for part in ([self.element] if self.element else dict(self.members).values()))

    def leaves(self, text: str, path: tuple[str, ...]) -> Iterator[Leaf]:
        if self.element:
            for k in range(self.length):
                yield from self.element.leaves(f"{text}[{k}]", path)
        elif self.members:
            for name, member in self.members:
                yield from member.leaves(f"{text}.{name}", (*path, name))
        else:
            yield Leaf(text, path, self)


def vector(element: Type, length: int) -> Type:
    return Type(f"{element}{length}" if length <= 4 else f"vector<{element},{length}>", "vector", element, length)


def matrix(rows: int, columns: int) -> Type:
    name = f"float{rows}x{columns}" if max(rows, columns) <= 4 else f"matrix<float,{rows},{columns}>"
    return Type(name, "matrix", vector(FLOAT, columns), rows)


def array(element: Type, length: int) -> Type:
    name = f"Array<{element}, {length}>" if element.kind == "array" else f"{element}[{length or 'N'}]"
    return Type(name, "array", element, length)


FLOAT, DOUBLE, INT, UINT, BOOL = map(Type, ("float", "double", "int", "uint", "bool"))
VECTORS = [vector(FLOAT, n) for n in (2, 3, 4)]
MATRICES = [matrix(2, 2), matrix(2, 3), matrix(3, 2)]
LARGE = [vector(FLOAT, 9), matrix(9, 2), matrix(2, 9)]  # these are held as arrays
NARROW = [Type(name) for name in NARROW_INTEGERS]
WIDE = [Type(name) for name in WIDE_INTEGERS]
BUILT_IN = {x.name: x for x in (FLOAT, DOUBLE, INT, UINT, BOOL, vector(INT, 2), *VECTORS, *MATRICES, *LARGE)}


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type
    writable: bool = True
    direction: Direction = "in"  # of a parameter
    below: int | None = None  # set for a loop counter: it is in range(below), or anywhere if this is 0

    def declaration(self) -> str:
        return f"{self.direction} {self.type.declare(self.name)}".removeprefix("in ")


@dataclass
class Function:
    name: str
    parameters: list[Variable]
    result: Type | None
    owner: Type | None = None  # of a method
    mutating: bool = False
    generics: str = ""
    draws: bool = False  # it reads or writes a mutable global
    order: int = 0  # of the derivatives that it takes itself
    cost: float = 0  # roughly, operations per call

    @property
    def is_pure(self) -> bool:
        return not (self.draws or self.mutating) and all(x.direction == "in" for x in self.parameters)

    def call(self) -> str:
        """A statement that passes variables named as the parameters, and declares `value` for the result."""
        assert self.result is not None
        return f"{self.result.declare('value')} = {self.name}({', '.join(x.name for x in self.parameters)});"

    def leaves(self, skipped: Direction) -> Iterator[Leaf]:
        """Those that go into `call`, if "out" is skipped, or else those that come out of it."""
        assert self.result is not None
        yield from self.result.leaves("value", (RESULT,)) if skipped == "in" else ()
        for x in self.parameters:
            yield from x.type.leaves(x.name, (x.name,)) if x.direction != skipped else ()


@dataclass
class World:
    """The declarations so far. Every name at the top level starts with `prefix`, so that programs can share a file."""

    rng: Random
    prefix: str
    portable: bool  # it does nothing that Slang leaves undefined or cannot differentiate
    stops: bool = False  # it may stop derivatives on purpose
    has_generator: bool = False
    has_odd_names: bool = False
    has_loose_calls: bool = False  # it calls functions with side effects in the midst of expressions
    nesting: float = 1  # how much it likes to take derivatives itself
    state: list[Variable] = field(default_factory=list)  # mutable globals, which carry no derivative
    has_buffer: bool = False  # among `state`
    has_barriers: bool = False
    has_waves: bool = False
    writes_grid: bool = False
    types: list[Type] = field(default_factory=list)  # those that variables have
    structs: list[Type] = field(default_factory=list)
    interface: Type | None = None
    grid: Type | None = None  # an array that is only indexed and passed on, so that a tensor can stand in for it
    constants: list[Variable] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    serial: int = 0

    @property
    def needs_bounds(self) -> bool:
        """Whether every loop must have a `[MaxIters]` that holds, since it may write memory that cannot be saved."""
        return self.has_buffer or self.writes_grid or self.has_waves

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def name(self, stem: str) -> str:
        self.serial += 1
        return f"{stem}{self.serial}"

    def local_name(self, stem: str, taken: Collection[str]) -> str:
        """A name that a target or the generated code may want for itself, in a program that has such names."""
        name = self.rng.choice(ODD_NAMES).replace("@", self.rng.choice([*taken, "x"]))
        return name if self.has_odd_names and name not in taken and self.chance(0.7) else self.name(stem)

    def global_name(self, stem: str) -> str:
        return self.name(self.prefix + stem)

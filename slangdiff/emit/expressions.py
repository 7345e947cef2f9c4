"""Expressions as trees. The emitter decides by their structure, and never by their text.

Each node is also the string that it prints as, so a template may use it as one or look at its `kind` and `operands`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import TypeVar

from slangdiff.emit.targets import C_LIKE, CONDITIONAL, PRIMARY, PRODUCT, Spelling
from slangdiff.ir.types import Number

_E = TypeVar("_E", bound="Expr")


class Expr(str):
    precedence = PRIMARY
    operands: tuple[Expr, ...] = ()
    reads: frozenset[str] = frozenset()  # the variables in it that may be assigned again
    symbol = ""  # its operator, if it is nothing but that and its operands

    @property
    def kind(self) -> str:
        return type(self).__name__

    def of(self: _E, *operands: Expr) -> _E:
        """Completes a new node."""
        self.operands = operands
        for operand in operands:
            if operand.reads:
                self.reads |= operand.reads
        return self

    def reading(self: _E, name: str) -> _E:
        """A copy that is stale once `name` is assigned."""
        copy = type(self)(self)
        vars(copy).update(vars(self), reads=self.reads | {name})
        return copy

    def within(self, precedence: int) -> Expr:
        return self if self.precedence >= precedence else Brackets(f"({self})").of(self)

    def under(self, symbol: str) -> Expr | None:
        """Its operand, if it is that prefix operator applied to one."""
        return self.operands[0] if self.symbol == symbol and len(self.operands) == 1 else None

    @property
    def is_plain(self) -> bool:
        """Whether it can be repeated at no cost."""
        if isinstance(self, Member) or self.under("-"):
            return self.operands[0].within(PRIMARY).is_plain
        return isinstance(self, Name | Literal)


class Name(Expr):
    pass


class Literal(Expr):
    value: Number  # never negative


class Operation(Expr):
    """Whatever a `Spelling` makes."""


class Invocation(Expr):
    """Its operands are the name of a generated function, and the arguments."""


class Index(Expr):
    pass


class Member(Expr):
    pass


class Component(Member):
    """One or more of a vector's."""

    width: int  # of that vector, or 0 if it is not known


class Brackets(Expr):
    pass


def variable(name: Expr) -> Expr:
    """A variable that is assigned more than once."""
    return name.reading(name)


def literal(text: str, value: Number) -> Expr:
    node = Literal(text)
    node.value = value
    return node


def whole(value: int) -> Expr:
    """An `int`."""
    return literal(str(value), value) if value >= 0 else operate("neg", whole(-value))


ZERO = whole(0)


def invoke(name: str, args: Sequence[Expr]) -> Expr:
    return Invocation(f"{name}({', '.join(args)})").of(Name(name), *args)


def index(array: Expr, position: Expr) -> Expr:
    return Index(f"{array.within(PRIMARY)}[{position}]").of(array, position)


def member(owner: Expr, name: str) -> Expr:
    return Member(f"{owner.within(PRIMARY)}.{name}").of(owner, Name(name))


def component(vector: Expr, letters: str, width: int = 0) -> Expr:
    node = Component(f"{vector.within(PRIMARY)}.{letters}").of(vector, Name(letters))
    node.width = width
    return node


def swizzled(parts: Sequence[Expr]) -> list[Expr]:
    """With the neighbouring components of one vector as one part."""
    merged: list[Expr] = []
    for vector, run in groupby(parts, lambda x: isinstance(x, Component) and x.operands[0]):
        first, *_ = neighbours = list(run)
        if vector and isinstance(first, Component):
            letters = "".join(x.operands[1] for x in neighbours)
            whole = vector if letters == "xyzw"[: first.width] else component(vector, letters, first.width)
            neighbours = [reduce(Expr.reading, {name for x in neighbours for name in x.reads}, whole)]
        merged += neighbours
    return merged


def spell(spelling: Spelling, args: Sequence[Expr], **fields: object) -> Expr:
    bounds = spelling.operands or (CONDITIONAL,) * len(args)
    operands = [arg.within(bound) for arg, bound in zip(args, bounds, strict=True)]
    node = Operation(spelling.format.format(*operands, all=", ".join(operands), **fields))
    node.precedence, node.symbol = spelling.precedence, spelling.symbol
    return node.of(*args)


def operate(name: str, *args: Expr) -> Expr:
    """An op that every target spells alike, where it cannot overflow."""
    return spell(C_LIKE[name], args)


def linear(terms: Sequence[tuple[Expr, int]], offset: int = 0) -> Expr:
    """The sum of `offset` and of each term times its factor."""
    offset += sum(int(term.value) * factor for term, factor in terms if isinstance(term, Literal))
    terms = [(term, factor) for term, factor in terms if not isinstance(term, Literal)]
    if len(terms) == 1 and terms[0][1] == 1 and not offset:
        return terms[0][0]
    parts = [term.within(PRODUCT) if factor == 1 else operate("mul", whole(factor), term) for term, factor in terms]
    if offset or not parts:
        parts.append(whole(offset))
    return reduce(lambda x, y: operate("add", x, y), parts)

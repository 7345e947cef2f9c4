"""Source text for values: literals, types, and ops as a target spells them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from slangdiff.emit.targets import CONDITIONAL, PRIMARY, PRODUCT, SUFFIXES, SUM, UNARY, Spelling, Target
from slangdiff.ir.types import BOOL, F32, I32, Number, Scalar


@dataclass(frozen=True)
class Expr:
    text: str
    precedence: int = PRIMARY
    reads: frozenset[str] = frozenset()  # the variables in it that may be assigned again
    update: tuple[str, str, str] | None = None  # its operands and operator, if `x = x + y` can be written `x += y`

    def __str__(self) -> str:
        return self.text

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def variable(name: str) -> Expr:
    """A variable that is assigned more than once."""
    return Expr(name, reads=frozenset([name]))


def spell(spelling: Spelling, args: Sequence[Expr], **fields: object) -> Expr:
    bounds = spelling.operands or (CONDITIONAL,) * len(args)
    operands = [arg.within(bound) for arg, bound in zip(args, bounds, strict=True)]
    text = spelling.format.format(*operands, all=", ".join(operands), **fields)
    return Expr(text, spelling.precedence, frozenset().union(*(arg.reads for arg in args)))


def linear(terms: Sequence[tuple[Expr, int]], offset: int = 0) -> Expr:
    """The sum of `offset` and of each term times its factor."""
    offset += sum(int(term.text) * factor for term, factor in terms if term.text.isdecimal())
    terms = [(term, factor) for term, factor in terms if not term.text.isdecimal()]
    if len(terms) == 1 and terms[0][1] == 1 and not offset:
        return terms[0][0]
    parts = [term.within(PRODUCT) if factor == 1 else f"{factor} * {term.within(UNARY)}" for term, factor in terms]
    text = " + ".join(parts + [str(offset)] * (offset != 0 or not parts))
    return Expr(text, SUM, frozenset().union(*(term.reads for term, _ in terms)))


class Speller:
    def __init__(self, target: Target) -> None:
        self.target = target

    def type(self, scalar: Scalar, varies: bool = False) -> str:
        if not varies:
            return self.target.scalars[scalar]
        return f"{self.target.scalars[I32 if scalar is BOOL else scalar]}{self.target.lanes}"

    def suffix(self, scalar: Scalar, varies: bool) -> str:
        return f"{SUFFIXES[scalar]}{self.target.lanes if varies else ''}"

    def literal(self, type: Scalar, value: Number) -> Expr:
        target = self.target
        if type is BOOL:
            return Expr("true" if value else "false")
        if type not in target.literals:
            return self.op("cast", [self.literal(I32, value)], I32, type)
        if not math.isfinite(value):
            special = Expr(target.nan if math.isnan(value) else target.infinity)
            special = special if type is F32 else self.op("cast", [special], F32, type)
            return self.op("neg", [special], type, type) if value < 0 else special
        if type.is_signed and value == type.lowest:  # its magnitude is not a literal of the type
            return Expr(f"({value + 1}{target.literals[type]} - 1)")
        digits = "-" * (math.copysign(1, value) < 0) + _shortest(type, abs(value)) if type.is_float else str(value)
        return Expr(digits + target.literals[type], UNARY if digits[0] == "-" else PRIMARY)

    def op(
        self, name: str, args: Sequence[Expr], operand: Scalar, result: Scalar, varies: bool = False, fits: bool = False
    ) -> Expr:
        """If it `varies`, so must every operand but a select's condition."""
        if name == "cast" and operand.is_float and result.is_integer:
            name = "saturate"
        if name in ("shl", "shr"):  # plain if the count is a literal that needs no mask
            count = args[1].text.removesuffix("u")
            fits = count.isdecimal() and int(count) < operand.bits
        spelling = self.target.spelling(name, operand, result, fits)
        if varies and (lanes := self.target.in_lanes):
            kind = "narrow" if operand.is_integer and operand.bits < 32 else operand.spelling
            spelling = lanes.varying.get(f"{name}:{kind}") or lanes.varying.get(name) or spelling
        return self.spell(spelling, args, operand, result, varies)

    def spell(
        self, spelling: Spelling, args: Sequence[Expr], operand: Scalar, result: Scalar, varies: bool, **fields: object
    ) -> Expr:
        suffixes = {"s": self.suffix(operand, varies), "r": self.suffix(result, varies)}
        return spell(spelling, args, type=self.type(result, varies), n=self.target.lanes, **suffixes, **fields)

    def construct(self, type: str, values: Sequence[Expr]) -> Expr:
        return spell(Spelling(self.target.construct.format(type=type, values="{all}"), UNARY), values)

    def splat(self, scalar: Expr, type: Scalar) -> Expr:
        """A uniform value in every lane."""
        return self.construct(self.type(type, True), [self.as_mask(scalar) if type is BOOL else scalar])

    def lane(self, varying: Expr, lane: int) -> Expr:
        assert self.target.in_lanes
        return Expr(f"{varying}.{self.target.in_lanes.component.format(lane=lane)}")

    def as_mask(self, condition: Expr) -> Expr:
        if condition.text in ("true", "false"):
            return self.literal(I32, -(condition.text == "true"))
        return self.op("select", [condition, self.literal(I32, -1), Expr("0")], I32, I32)

    def resized_mask(self, mask: Expr, bits: int) -> Expr:
        """A vector comparison gives, and a vector choice takes, a mask as wide as its operands."""
        type = next(type for type in Scalar if type.is_signed and type.bits == bits)
        return self.op("cast", [mask], type, type, varies=True)


@functools.cache
def _shortest(type: Scalar, value: Number) -> str:
    """The fewest digits that read back as `value`."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next(x for x in candidates if type.convert(x) == value))

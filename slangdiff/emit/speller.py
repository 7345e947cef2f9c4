"""Literals, types, ops and references, as a target spells them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from slangdiff.emit.expressions import (
    ZERO,
    Expr,
    Literal,
    Name,
    literal,
    member,
    operate,
    spell,
    swizzled,
    whole,
)
from slangdiff.emit.statements import Declaration, axes
from slangdiff.emit.targets import PRIMARY, SUFFIXES, Spelling, Target
from slangdiff.ir.nodes import Const
from slangdiff.ir.types import BOOL, F32, I32, Number, Scalar

_LARGEST_FLOAT = (2 - 2**-23) * 2**127


class Speller:
    def __init__(self, target: Target, used: set[Scalar]) -> None:
        self.target = target
        self.used = used  # it records the types that it spells here
        self.spelling = functools.cache(target.spelling)
        self.literals: dict[Const, Expr] = {}

    def type(self, scalar: Scalar, varies: bool = False) -> str:
        self.used.add(scalar)
        if not varies:
            return self.target.scalars[scalar]
        return f"{self.target.scalars[I32 if scalar is BOOL else scalar]}{self.target.lanes}"

    def suffix(self, scalar: Scalar, varies: bool) -> str:
        return f"{SUFFIXES[scalar]}{self.target.lanes if varies else ''}"

    def constant(self, value: Const) -> Expr:
        if value not in self.literals:
            self.literals[value] = self.literal(value.type, value.value)
        return self.literals[value]

    def literal(self, type: Scalar, value: Number) -> Expr:
        target = self.target
        if type is BOOL:
            return literal("true" if value else "false", value)
        if type not in target.literals:
            return self.op("cast", [self.literal(I32, value)], I32, type)
        self.used.add(type)
        if type.is_signed and value == type.lowest:  # its magnitude is not a literal of the type
            return operate("sub", self.literal(type, value + 1), whole(1)).within(PRIMARY)
        if not math.isnan(value) and math.copysign(1, value) < 0:
            return operate("neg", self.literal(type, -value))
        if not math.isfinite(value):
            special = literal(target.nan if math.isnan(value) else target.infinity, value)
            return special if type is F32 else self.op("cast", [special], F32, type)
        return literal((_shortest(type, value) if type.is_float else str(value)) + target.literals[type], value)

    def op(
        self, name: str, args: Sequence[Expr], operand: Scalar, result: Scalar, varies: bool = False, fits: bool = False
    ) -> Expr:
        """If it `varies`, so must every operand but a select's condition."""
        if name == "cast" and operand.is_float and result.is_integer:
            name = "saturate"
        if name in ("shl", "shr"):  # plain if the count is a literal that needs no mask
            fits = isinstance(args[1], Literal) and args[1].value < operand.bits <= 32
        spelling = self.spelling(name, operand, result, fits)
        if varies and (lanes := self.target.in_lanes):
            kind = "narrow" if operand.is_integer and operand.bits < 32 else operand.spelling
            spelling = lanes.varying.get(f"{name}:{kind}") or lanes.varying.get(name) or spelling
        return self.spell(spelling, args, operand, result, varies)

    def spell(
        self, spelling: Spelling, args: Sequence[Expr], operand: Scalar, result: Scalar, varies: bool, **fields: object
    ) -> Expr:
        self.used.add(operand)
        suffixes = {"s": self.suffix(operand, varies), "r": self.suffix(result, varies)}
        return spell(spelling, args, type=self.type(result, varies), n=self.target.lanes, **suffixes, **fields)

    def construct(self, type: str, values: Sequence[Expr]) -> Expr:
        return spell(self.target.spellings["construct"], self.listed(values), type=type)

    def vector_type(self, scalar: Scalar, width: int) -> str:
        return self.target.vectors[scalar].format(width)

    def join(self, type: str, parts: Sequence[Expr]) -> Expr:
        """A vector of all these parts, or of one scalar in each component."""
        if not self.target.on_vectors:
            return self.construct(type, parts)
        merged = swizzled(parts)
        return merged[0] if len(merged) == 1 < len(parts) else self.construct(type, merged)

    def listed(self, args: Sequence[Expr]) -> list[Expr]:
        return [arg.within(self.target.loosest_argument) for arg in args]

    def address(self, place: Expr) -> Expr:
        """The argument for a parameter that is a reference."""
        spelling = self.target.spellings.get("address")
        return spell(spelling, [place]) if spelling else place

    def referent(self, reference: Expr) -> Expr:
        """What such a parameter refers to."""
        spelling = self.target.spellings.get("referent")
        return spell(spelling, [reference]) if spelling else reference

    def member(self, reference: Expr, name: str) -> Expr:
        """A member of that."""
        spelling = self.target.spellings.get("member")
        return spell(spelling, [reference, Name(name)]) if spelling else member(self.referent(reference), name)

    def declaration(
        self,
        type: str,
        name: str,
        shape: tuple[int, ...] = (),
        direction: str = "in",
        is_reference: bool = False,
        form: str = "{type} {name}{axes}",
    ) -> Declaration:
        form, qualifier = self.target.reference if is_reference else form, self.target.directions.get(direction, "")
        made = Declaration(form.format(direction=qualifier, type=type, name=name, axes=axes(shape)))
        made.type, made.name, made.shape, made.direction, made.is_reference = type, name, shape, direction, is_reference
        return made

    def splat(self, scalar: Expr, type: Scalar) -> Expr:
        """A uniform value in every lane."""
        return self.construct(self.type(type, True), [self.as_mask(scalar) if type is BOOL else scalar])

    def lane(self, varying: Expr, lane: int) -> Expr:
        assert self.target.in_lanes
        return member(varying, self.target.in_lanes.component.format(lane=lane))

    def as_mask(self, condition: Expr) -> Expr:
        if isinstance(condition, Literal):
            return self.literal(I32, -condition.value)
        return self.op("select", [condition, self.literal(I32, -1), ZERO], I32, I32)

    def resized_mask(self, mask: Expr, bits: int) -> Expr:
        """A vector comparison gives, and a vector choice takes, a mask as wide as its operands."""
        type = next(type for type in Scalar if type.is_signed and type.bits == bits)
        return self.op("cast", [mask], type, type, varies=True)


@functools.cache
def _shortest(type: Scalar, value: Number) -> str:
    """The fewest digits that read back as `value`. A compiler may refuse those that lie past the largest."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next(x for x in candidates if type.convert(x) == value and (x <= value or value != _LARGEST_FLOAT)))

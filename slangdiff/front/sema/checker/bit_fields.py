"""Bit fields. A run of them is one unsigned field of its struct, as wide as the widest of their types.

They fill it from the lowest bit. A run ends at a field of no bits, and before one that does not fit.
"""

from __future__ import annotations

from dataclasses import dataclass

from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import access, constants, conversions, headers
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Known, Projection
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.symbols import Field, Struct
from slangdiff.front.sema.model.types import INT, INT64, SCALARS, UINT, UINT64, ScalarType
from slangdiff.front.sema.model.world import Fault, query
from slangdiff.front.syntax import ast

_UNSIGNED = {scalar.bits: scalar for scalar in SCALARS if scalar.kind == "uint"}


@dataclass(frozen=True)
class Placement:
    word: Field  # that holds the run
    offset: int


def _scalar(field: Field) -> ScalarType:
    type_, bits = headers.variable_type(field), field.syntax.bits or 0
    scalar = constants.scalar_of(type_)
    if scalar is None or scalar.kind not in ("int", "uint"):
        raise Fault(f"a bit field is an integer or an enum, not `{type_}`", field.span)
    if field.syntax.value:
        raise Fault("a bit field cannot have an initial value", field.span, fix="assign it in a constructor")
    if bits > scalar.bits:
        raise Fault(f"`{field.name}` has {bits} bits, but `{type_}` has only {scalar.bits}", field.span)
    return scalar


@query
def placements(struct: Struct) -> dict[Field, Placement]:
    runs: list[list[Field]] = [[]]
    for field in (member for member in struct.declared if isinstance(member, Field)):
        longer = [*runs[-1], field]
        if field.syntax.bits and sum(x.syntax.bits or 0 for x in longer) <= max(_scalar(x).bits for x in longer):
            runs[-1] = longer
        else:
            runs.append([field] if field.syntax.bits else [])
    found = {}
    for run in filter(None, runs):
        span, name, offset = run[0].span, "_".join(field.name for field in run), 0
        type_ = Known(span, _UNSIGNED[max(_scalar(field).bits for field in run)])
        word = Field(name, ast.Variable(span, name, ast.Modifiers(), type_), struct.inner, struct)
        for field in run:
            found[field] = Placement(word, offset)
            offset += field.syntax.bits or 0
    return found


def stored(struct: Struct, declared: list[Field]) -> list[Field]:
    """The fields that really hold those."""
    found = placements(struct)
    return list(dict.fromkeys(found[x].word if x in found else x for x in declared if x.syntax.bits != 0))


def _op(name: str, x: tree.Expr, y: tree.Expr | int) -> tree.Expr:
    return tree.Op(x.span, x.type, name, [x, constants.literal(y, x.type, x.span) if isinstance(y, int) else y])


def member(scope: Scope, base: tree.Expr, field: Field, span: Span) -> tree.Expr:
    """`base.field`, where `base` is of the struct that declares it."""
    assert isinstance(field.owner, Struct)
    type_, bits = headers.variable_type(field), field.syntax.bits
    if not bits:
        return access.projected(scope, Projection(base, lambda _: tree.Zero(span, type_), lambda *_: []))
    placement = placements(field.owner)[field]
    word_type, mask = headers.variable_type(placement.word), ((1 << bits) - 1) << placement.offset
    unsigned, signed = (UINT64, INT64) if word_type is UINT64 else (UINT, INT)  # in which the bits are moved

    def word(whole: tree.Expr) -> tree.Expr:
        return tree.Member(span, word_type, whole, placement.word)

    def get(whole: tree.Expr) -> tree.Expr:
        top = _op("shl", conversions.cast(word(whole), unsigned), unsigned.bits - placement.offset - bits)
        top = conversions.cast(top, signed if _scalar(field).kind == "int" else unsigned)
        return conversions.cast(_op("shr", top, unsigned.bits - bits), type_)

    def put(whole: tree.Expr, value: tree.Expr) -> access.Steps:
        others = _op("and", conversions.cast(word(whole), unsigned), ~mask)
        own = _op("and", _op("shl", conversions.cast(value, unsigned), placement.offset), mask)
        joined = conversions.cast(_op("or", others, own), word_type)
        return [tree.Evaluate(span, tree.Assign(span, word_type, word(whole), joined))]

    return access.projected(scope, Projection(base, get, put))

"""Slang's attributes about derivatives. This file alone spells them: the rest of the front end asks for `Traits`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from slangdiff.diagnostics import near_miss
from slangdiff.front.syntax import ast
from slangdiff.levels import Level, Mode

Role = Mode | Literal["substitute"]  # what one function can be to another

MARKS = {Level.FORWARD: "ForwardDifferentiable", Level.BACKWARD: "Differentiable"}
TREATED = "TreatAsDifferentiable"
OPTIONAL = "MaybeDifferentiable"
MEMBER = "DerivativeMember"
ROLES: dict[Role, str] = {"fwd": "ForwardDerivative", "bwd": "BackwardDerivative", "substitute": "PrimalSubstitute"}
INVERSES: dict[Role, str] = {role: f"{name}Of" for role, name in ROLES.items()}

_BACKWARD = (MARKS[Level.BACKWARD], "BackwardDifferentiable", TREATED)
_NO_DIFF_THIS = "NoDiffThis"
_LINKS = {name: (role, table is ROLES) for table in (ROLES, INVERSES) for role, name in table.items()}
_STEMS = re.compile("dif|tiable|deriv|ward|primal|subst", re.IGNORECASE)  # spares other attributes a slow search

# A slip in one of these would silently change a derivative. Other attributes that we do not know are ignored.
ATTRIBUTES = (*_BACKWARD, MARKS[Level.FORWARD], OPTIONAL, *_LINKS, MEMBER, _NO_DIFF_THIS)


@dataclass(frozen=True)
class Link:
    """An attribute that pairs two functions. It is on the primal, or else on the one that has the role."""

    role: Role
    is_on_primal: bool
    attribute: ast.Attribute


@dataclass(frozen=True)
class Traits:
    """What a declaration says of its derivatives."""

    level: Level = Level.NONE
    is_flat: bool = False  # its derivative is zero, whatever its body does
    no_diff_this: bool = False
    prefer: Literal["checkpoint", "recompute"] | None = None
    links: tuple[Link, ...] = ()

    @staticmethod
    def of(modifiers: ast.Modifiers) -> Traits:
        if not modifiers.items:
            return _PLAIN
        has = modifiers.has
        return Traits(
            Level.BACKWARD if has(*_BACKWARD) else Level.FORWARD if has(MARKS[Level.FORWARD]) else Level.NONE,
            has(TREATED),
            has(_NO_DIFF_THIS),
            "checkpoint" if has("PreferCheckpoint") else "recompute" if has("PreferRecompute") else None,
            tuple(Link(*_LINKS[each.name], each) for each in modifiers.items if each.name in _LINKS),
        )


_PLAIN = Traits()


def correction(name: str) -> str:
    """The fix for an attribute that is nearly one of ours, or "" for any other."""
    is_suspect = name not in ATTRIBUTES and name != "no_diff" and _STEMS.search(name)
    return near_miss(name, ATTRIBUTES, likeness=0.8) if is_suspect else ""

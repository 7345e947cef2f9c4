"""Where the numbers of a constant stand in a file, and the file with other numbers there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import SupportsFloat

import numpy as np

from slangdiff.abi import signature as outside
from slangdiff.errors import Error
from slangdiff.fitting.pictures import Floats
from slangdiff.front.dialects import Dialect
from slangdiff.front.sema.loading.library import builtin_type
from slangdiff.front.sema.program import Program
from slangdiff.front.syntax import literals
from slangdiff.front.syntax.lexer import Token, tokenize
from slangdiff.front.syntax.source import Edit

DIGITS = 6  # that a fitted number is written with
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_TURNS = (math.pi / 2, math.pi, 2 * math.pi)


@dataclass(frozen=True)
class Written:
    """The tokens of a value in the main file."""

    tokens: list[Token]
    follows_sign: bool = False  # so that a negative number needs brackets


def written_values(program: Program) -> dict[str, Written]:
    """Those of the globals, the macros and the varied literals of the main file, by name."""
    file = program.sources[0]
    tokens = tokenize(file)
    positions = {(token.span.line, token.span.column): k for k, token in enumerate(tokens)}
    found = {name: Written(body) for name, body in program.macros.items() if body and body[0].span.source is file}
    for each in program.literals:
        k = positions[each.span.line, each.span.column]
        found[each.name] = Written([tokens[k]], tokens[k - 1].text in "+-")
    for variable in program.variables:
        span = variable.span
        if span.source is file and span.text == variable.name and variable.syntax.value:
            start = positions[span.line, span.column]
            if value := _initialiser(tokens[start:]):
                found.setdefault(variable.qualified_name, Written(value))
    return found


def _initialiser(tokens: list[Token]) -> list[Token]:
    """What comes after the `=` of a declaration that starts here, unless a directive is in the way."""
    taken, depth = list[Token](), 0
    for token in tokens:
        if not depth and token.text in (",", ";"):
            break
        depth += _NESTING.get(token.text, 0)
        taken.append(token)
    texts = [token.text for token in taken]
    return taken[texts.index("=") + 1 :] if "=" in texts and "#" not in texts else []


def usual_names(program: Program) -> list[str]:
    """The constants and macros that are floats written as plain numbers, other than those that look like pi."""
    written = written_values(program)
    constants = [x.qualified_name for x in program.variables if x.storage in ("const", "uniform")]
    names = [name for name in (*program.macros, *constants) if name in written]
    return [name for name in names if _is_plain(written[name].tokens, program.dialect) and _is_free(written[name])]


def _is_free(written: Written) -> bool:
    try:
        numbers = [literals.number(token.text)[0] for token in written.tokens if token.kind == "number"]
    except ValueError:
        return False
    is_turn = len(numbers) == 1 and any(math.isclose(numbers[0], turn, rel_tol=1e-3) for turn in _TURNS)
    return not is_turn and any(isinstance(x, float) or len(written.tokens) > 3 for x in numbers)


def _is_plain(tokens: list[Token], dialect: Dialect) -> bool:
    """Whether it is signed numbers, in brackets and constructors."""
    texts = ["(", *(token.text for token in tokens), ")"]
    for before, token, after in zip(texts, tokens, [*tokens[1:], None], strict=False):
        is_sign = token.text in ("-", "+") and before in ("(", "{", ",") and after and after.kind == "number"
        is_type = token.kind == "name" and any(map(builtin_type, dialect.meanings(token.text)))
        if not (is_sign or is_type or token.kind == "number" or token.text in (*_NESTING, ",")):
            return False
    return True


def _numbers(tokens: list[Token]) -> Iterator[list[Token]]:
    """Each with its sign. The size of an array is not one."""
    for before, token in pairwise([tokens[0], *tokens]):
        if token.kind == "number" and before.text != "[":
            yield [before, token] if before.text in ("-", "+") else [token]


def start_of(name: str, uniform: outside.Global) -> Floats:
    """The value that a varied constant has in the source."""
    (field, *others) = outside.fields(uniform.type, uniform.path)
    if others or field.path != uniform.path or not uniform.default:
        raise Error(f"`{name}` cannot be fitted: only floats, and vectors, matrices and arrays of them, can")
    if not field.scalar.is_float:
        raise Error(f"`{name}` is not a float, so it has no gradient: to fit a number such as 2, write it as 2.0")
    return np.array(uniform.default).T.reshape(field.shape)


def edits(written: Written, type_: outside.DataType, old: Floats, new: Floats, dialect: Dialect) -> list[Edit]:
    """Each number that has changed is replaced. A value that is not written number by number is replaced whole."""
    tokens, changed = written.tokens, np.ravel(old.astype(np.float32) != new.astype(np.float32))
    places = list(_numbers(tokens)) if _is_plain(tokens, dialect) else []
    if len(places) != new.size:
        return [Edit(tokens[0].span, tokens[-1].span, _spell(type_, new, dialect))] * bool(changed.any())
    found = []
    for place, value, is_changed in zip(places, new.ravel(), changed, strict=True):
        suffix = "".join(takewhile(str.isalpha, reversed(place[-1].text)))[::-1]
        text = number(value) + suffix * isinstance(literals.number(place[-1].text)[0], float)
        text = f"({text})" if written.follows_sign and text.startswith("-") else text
        found += [Edit(place[0].span, place[-1].span, text)] * bool(is_changed)
    return found


def number(value: SupportsFloat) -> str:
    return repr(float(f"{float(value):.{DIGITS}g}"))


def _spell(type_: outside.DataType, value: Floats, dialect: Dialect) -> str:
    if isinstance(type_, outside.ArrayType):
        parts = ", ".join(_spell(type_.element, each, dialect) for each in value)
        element, bracket, sizes = str(type_).partition("[")
        return f"{{{parts}}}" if dialect.names is None else f"{dialect.spellings[element]}{bracket}{sizes}({parts})"
    numbers = ", ".join(map(number, value.ravel()))
    return f"{dialect.spellings.get(str(type_), str(type_))}({numbers})" if value.ndim else numbers

"""Declarations for the macros and the literals that are to be varied."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from slangdiff.diagnostics import Source, Span, refusal
from slangdiff.front.syntax import ast, literals
from slangdiff.front.syntax.lexer import Token
from slangdiff.front.syntax.parser import Parser


def _constant(name: Token, value: ast.Expr) -> ast.Variable:
    return ast.Variable(name.span, name.text, ast.Modifiers([ast.Attribute(name.span, "const")]), None, value)


def macro_declaration(name: Token, body: list[Token], grammar: type[Parser]) -> ast.Variable:
    parser = grammar(body, name.span)
    value = parser.attempt(parser.unary)
    if value is None or parser.token.kind != "end":
        cause = "it is not one value, so what it means depends on the text round each use"
        raise refusal(f"macro `{name.text}` cannot be varied", name.span, cause, "put its value in parentheses")
    return _constant(name, value)


def name_literals(tokens: list[Token], file: Source) -> tuple[list[Token], list[ast.Variable]]:
    """The tokens with a name for each float that is written in `file`, and a declaration for each name."""
    places = {
        k: place for k, token in enumerate(tokens) if (place := _origin(token)).source is file and _is_float(token)
    }
    fixed = {places.get(k) for k in _structural(tokens)}
    named, declarations = tokens.copy(), dict[Span, ast.Variable]()
    for k, place in places.items():
        if place not in fixed:
            named[k] = replace(tokens[k], kind="name", text=f"literal_{place.line}_{place.column}")
            value = ast.Number(place, *literals.number(tokens[k].text))
            declarations[place] = _constant(replace(named[k], span=place), value)
    return named, [declarations[place] for place in sorted(declarations, key=lambda x: (x.line, x.column))]


def _origin(token: Token) -> Span:
    return token.span.macros[0].span if token.span.macros else token.span


def _is_float(token: Token) -> bool:
    with suppress(ValueError):
        return (
            token.kind == "number" and _origin(token).text == token.text and literals.number(token.text)[1] == "float"
        )
    return False


def _structural(tokens: list[Token]) -> Iterator[int]:
    """Where no change is small: in the header of a loop, and in a whole power of what may be negative."""
    openers: list[str] = []
    for k, token in enumerate(tokens[1:-1], 1):
        if token.text == "(":
            openers.append(tokens[k - 1].text)
        elif token.text == ")" and openers:
            openers.pop()
        elif _is_float(token):
            is_power = "pow" in openers[-2:] and tokens[k + 1].text == ")" and tokens[k - 1].text in (",", "(", "-")
            if "for" in openers or (is_power and literals.number(token.text)[0] % 1 == 0):
                yield k

"""Macro expansion, by the rules of C.

A token that comes out of a macro's body is placed at the macro's use, and remembers where in the body it was written.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from slangdiff.diagnostics import Note, Source, Span, refusal
from slangdiff.front.syntax import limits
from slangdiff.front.syntax.lexer import Token, tokenize

VARIADIC = "__VA_ARGS__"
_NOTES_KEPT = 4


@dataclass(eq=False, repr=False)
class Macro:
    """A `#define`. It has `parameters` only if it is used like a function."""

    parameters: list[str] | None
    body: list[Token]
    is_variadic: bool = False


class Macros:
    """The macros defined so far."""

    def __init__(self) -> None:
        self.table: dict[str, Macro] = {}
        self._budget = limits.TOKENS

    def spend(self, tokens: int, span: Span) -> None:
        """Count tokens that a macro or an include adds."""
        self._budget -= tokens
        if self._budget < 0:
            cause = f"macros and includes may add at most {limits.TOKENS:,} tokens to a file"
            raise refusal("the source expands too far", span, cause)

    def expand(self, tokens: list[Token], depth: int = 0, in_condition: bool = False) -> list[Token]:
        pending, result = tokens[::-1], list[Token]()
        while pending:
            token = pending.pop()
            macro = self.table.get(token.text)
            if macro is None or token.text in token.hidden or (in_condition and _ends_with_defined(result)):
                result.append(_predefined(token) if token.text in ("__LINE__", "__FILE__") else token)
            elif macro.parameters is not None and not (pending and pending[-1].text == "("):
                result.append(token)
            elif depth + len(token.hidden) > limits.NESTING:
                raise refusal("macros nest too deeply", token.span, f"the limit is {limits.NESTING}")
            else:
                arguments = {} if macro.parameters is None else _take_arguments(token, macro, pending)
                body = self._instantiate(token, macro, arguments, depth)
                self.spend(len(body) + 1, token.span)
                pending += reversed(body)
        return result

    def _instantiate(self, use: Token, macro: Macro, arguments: dict[str, list[Token]], depth: int) -> list[Token]:
        hidden, body = use.hidden | {use.text}, macro.body
        expanded: dict[str, list[Token]] = {}
        result: list[Token] = []
        can_paste = False
        for i, token in enumerate(body):
            before, after = body[i - 1].text if i else "", body[i + 1].text if i + 1 < len(body) else ""
            if token.text == "##" or (token.text == "#" and after in arguments):
                continue
            if token.text not in arguments:
                piece = [Token(token.kind, token.text, _at_use(token, use), False, token.spaced, hidden)]
            elif before == "#":
                piece = [Token("string", '"' + spell(arguments[token.text]).replace('"', '\\"') + '"', use.span)]
            else:
                is_pasted = "##" in (before, after)
                if not is_pasted and token.text not in expanded:
                    expanded[token.text] = self.expand(arguments[token.text], depth + 1)
                given = (arguments if is_pasted else expanded)[token.text]
                self.spend(len(given), use.span)
                piece = [Token(t.kind, t.text, t.span, False, t.spaced, t.hidden | hidden) for t in given]
            if before == "##" and can_paste and piece:
                self.spend(len(result[-1].text), use.span)
                piece[:1] = _paste(result.pop(), piece[0])
            can_paste = bool(piece) or (before == "##" and can_paste)
            result += piece
        return result


def _ends_with_defined(tokens: list[Token]) -> bool:
    last = [token.text for token in tokens[-2:]]
    return last[-1:] == ["defined"] or last == ["defined", "("]


def spell(tokens: list[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()


def _at_use(token: Token, use: Token) -> Span:
    notes = (Note(f"in the expansion of `{use.text}`", token.span), *use.span.macros[: _NOTES_KEPT - 1])
    return Span(use.span.source, use.span.line, use.span.column, use.span.length, notes)


def _predefined(token: Token) -> Token:
    if token.text == "__LINE__":
        return Token("number", str(token.span.place[1]), token.span)
    return Token("string", f'"{token.span.place[0]}"', token.span)


def _paste(left: Token, right: Token) -> list[Token]:
    joined = tokenize(Source("", [left.text + right.text]))
    return [replace(left, kind=token.kind, text=token.text) for token in joined]


def _take_arguments(use: Token, macro: Macro, pending: list[Token]) -> dict[str, list[Token]]:
    """Pop `( ... )` from the reversed list `pending`."""
    parameters = macro.parameters or []
    arguments: list[list[Token]] = [[]]
    depth = 0
    pending.pop()
    while pending and (pending[-1].text != ")" or depth):
        token = pending.pop()
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth and not (macro.is_variadic and len(arguments) == len(parameters)):
            arguments.append([])
        else:
            arguments[-1].append(token)
    if not pending:
        raise refusal(f"the arguments of macro `{use.text}` are never closed", use.span, fix="add `)`")
    pending.pop()
    if macro.is_variadic and len(arguments) == len(parameters) - 1:
        arguments.append([])
    if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
        message = f"macro `{use.text}` takes {len(parameters)} argument(s), but is given {len(arguments)}"
        raise refusal(message, use.span)
    return dict(zip(parameters, arguments, strict=False))

"""The directives of the preprocessor: a file's tokens in, the tokens to parse out."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slangdiff.diagnostics import Diagnostic, Note, Source, Span, error, near_miss, refusal, warning
from slangdiff.front.syntax import ast, limits, source
from slangdiff.front.syntax.expressions import ExpressionParser
from slangdiff.front.syntax.lexer import Token, tokenize
from slangdiff.front.syntax.macros import VARIADIC, Macro, Macros, spell

SLANG_MACROS = {"__SLANG__": "1", "__SLANG_COMPILER__": "1", "__SLANGDIFF__": "1"}
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "else", "endif")
_REQUIRE = re.compile(r"glslify : (\w+) = require\b.*")
_LINE = re.compile(r'(\d{1,10})(?: "(.*)")?[ \d]*')  # GLSL and `cpp` put more numbers at the end
_VERSIONS = {"legacy": 2018, "default": 2018, "2018": 2018, "2025": 2025, "202a": 2025}
_VERSIONS |= {"2026": 2026, "202b": 2026, "latest": 2026, "202c": 2027, "next": 2027}


@dataclass(eq=False, repr=False)
class _Condition:
    """An `#if` that is still open."""

    span: Span
    active: bool
    settled: bool  # no later branch can be taken
    has_else: bool = False


class Preprocessor:
    """Reads one file and all that it includes. Faults that it can carry on from are added to `diagnostics`."""

    def __init__(
        self,
        include_dirs: Sequence[Path],
        defines: Mapping[str, str],
        diagnostics: list[Diagnostic],
        predefined: Mapping[str, str] = SLANG_MACROS,
        varied: Collection[str] = (),
    ) -> None:
        """A macro that is `varied` stays a name in the output."""
        self.values: dict[str, tuple[Token, list[Token]]] = {}  # the name and the body of each macro with no parameters
        self._varied = varied
        self.included: list[Source] = []
        self.language_version = _VERSIONS["default"]
        self._include_dirs = include_dirs
        self._diagnostics = diagnostics
        self._macros = Macros()
        self._output: list[Token] = []
        self._read_once: set[Path] = set()
        self._files: dict[Path, tuple[Source, list[Token]]] = {}
        self._depth = 0
        for name, value in {**predefined, **defines}.items():
            self._predefine(name, value)

    def run(self, file: Source) -> list[Token]:
        self._process(tokenize(file))
        return self._output

    def expand(self, tokens: list[Token]) -> list[Token]:
        return self._macros.expand(tokens)

    def _predefine(self, name: str, value: str) -> None:
        self._define(tokenize(Source("<defines>", [f"define {name} {' '.join(value.splitlines())}"])))

    def _process(self, tokens: list[Token]) -> None:
        conditions: list[_Condition] = []
        done = 0
        for start in [i for i, token in enumerate(tokens) if token.starts_line and token.text == "#"]:
            active = not conditions or conditions[-1].active
            if active:
                self._output += self._macros.expand(tokens[done:start])
            done = start + 1
            while done < len(tokens) and not tokens[done].starts_line:
                done += 1
            line = tokens[start + 1 : done]
            if line and line[0].text in _CONDITIONALS:
                self._conditional(line, conditions)
            elif line and active:
                self._directive(line)
        if conditions:
            raise refusal("this `#if` is never closed", conditions[-1].span, fix="add `#endif`")
        self._output += self._macros.expand(tokens[done:])

    def _conditional(self, line: list[Token], conditions: list[_Condition]) -> None:
        word, span = line[0].text, line[0].span
        if word.startswith("if"):
            enabled = not conditions or conditions[-1].active
            taken = enabled and self._holds(line)
            conditions.append(_Condition(span, taken, taken or not enabled))
        elif not conditions or (word != "endif" and conditions[-1].has_else):
            raise refusal(f"this `#{word}` has no `#if`", span)
        elif word == "endif":
            conditions.pop()
        else:
            current = conditions[-1]
            current.active = not current.settled and (word == "else" or self._holds(line))
            current.settled |= current.active
            current.has_else = word == "else"

    def _holds(self, line: list[Token]) -> bool:
        if line[0].text in ("ifdef", "ifndef"):
            return (_macro_name(line) in self._macros.table) == (line[0].text == "ifdef")
        expanded = self._macros.expand(self._replace_defined(line[1:]), in_condition=True)
        expanded = self._replace_defined(expanded)
        if used := next((x for x in expanded if x.text in self._varied and x.text in self._macros.table), None):
            raise refusal(f"macro `{used.text}` cannot be varied", used.span, "it decides what is compiled")
        parser = ExpressionParser(expanded, line[-1].span)
        condition = parser.expression()
        parser.expect_end()
        return bool(_evaluate(condition))

    def _replace_defined(self, tokens: list[Token]) -> list[Token]:
        result, i = [], 0
        while i < len(tokens):
            token, width = tokens[i], 1
            if token.text == "defined":
                bracketed = [t.text for t in tokens[i + 1 : i + 4 : 2]] == ["(", ")"]
                name = _macro_name([token, *tokens[i + 1 + bracketed : i + 2 + bracketed]])
                token, width = Token("number", str(int(name in self._macros.table)), token.span), 2 + 2 * bracketed
            result.append(token)
            i += width
        return result

    def _directive(self, line: list[Token]) -> None:
        word, span = line[0].text, line[0].span
        match word:
            case "define":
                self._define(line)
            case "undef":
                self._macros.table.pop(_macro_name(line), None)
            case "include":
                self._include(line)
            case "error" | "warning":
                report = error if word == "error" else warning
                self._diagnostics.append(report(f"#{word} {spell(line[1:])}", span))
            case "pragma":
                self._pragma([token.text for token in line[1:]], span)
            case "line":
                self._renumber(self._macros.expand(line[1:]), line[-1].span)
            case _ if word.isdecimal():
                self._renumber(line, line[-1].span)
            case "language" | "lang":
                if line[-1].text not in _VERSIONS:
                    raise refusal(f"unknown language version `{line[-1].text}`", line[-1].span)
                self.language_version = _VERSIONS[line[-1].text]
            case "version" if "__VERSION__" in self._macros.table and len(line) > 1:
                self._predefine("__VERSION__", line[1].text)
                if line[-1].text in ("es", "100"):
                    self._predefine("GL_ES", "1")
            case "version" | "extension":
                pass
            case _:
                fix = near_miss(word, (*_CONDITIONALS, "define", "undef", "include", "error", "warning", "pragma"))
                self._diagnostics.append(error(f"unknown directive `#{word}`", span, fix=fix))

    def _pragma(self, words: list[str], span: Span) -> None:
        if words == ["once"]:
            self._read_once.add(Path(span.source.name).resolve())
        elif required := _REQUIRE.fullmatch(" ".join(words)):
            self._macros.table[required[1]] = Macro(None, [Token("name", "__required", span)])
        elif words[:3] == ["pack_matrix", "(", "column_major"]:
            message = "`#pragma pack_matrix(column_major)` is ignored, so matrices in buffers lie by row"
            self._diagnostics.append(warning(message, span, fix="write `column_major` before each of them"))

    def _renumber(self, tokens: list[Token], end: Span) -> None:
        """`#line`. With no number, lines go back to what they really are."""
        written, following = " ".join(token.text for token in tokens), end.line + 1
        if written in ("", "default"):
            end.source.renumbered += ((following, end.source.name, following),)
        elif found := _LINE.fullmatch(written):
            file = found[2].replace("\\\\", "\\") if found[2] else end.place[0]
            end.source.renumbered += ((following, file, int(found[1])),)
        else:
            self._diagnostics.append(warning("this `#line` is ignored", end, fix='write `#line 12 "file"`'))

    def _define(self, line: list[Token]) -> None:
        name, body = _macro_name(line), line[2:]
        if not body or body[0].text != "(" or body[0].spaced:
            self._macros.table[name] = Macro(None, self._value(line[1], body))
            return
        words = [token.text for token in body]
        if ")" not in words:
            raise refusal(f"the parameters of macro `{name}` are never closed", body[0].span)
        close = words.index(")")
        parameters = [word for word in words[1:close] if word not in (",", "...")]
        is_variadic = words[close - 1] == "..."
        if is_variadic and words[close - 2] in ("(", ","):
            parameters.append(VARIADIC)
        self._macros.table[name] = Macro(parameters, body[close + 1 :], is_variadic)

    def _value(self, name: Token, body: list[Token]) -> list[Token]:
        """What a macro with no parameters stands for."""
        if name.text not in self._varied:
            self.values[name.text] = name, body
            return body
        if earlier := self.values.get(name.text):
            notes = [Note("the first is here", earlier[0].span)]
            raise refusal(f"macro `{name.text}` is defined twice, so it cannot be varied", name.span, notes=notes)
        self.values[name.text] = name, self.expand(body)
        return [name]

    def _include(self, line: list[Token]) -> None:
        span = line[0].span.to(line[-1].span)
        written = spell(line[1:] if line[-1].text == ">" else self._macros.expand(line[1:]))
        if written[:1] + written[-1:] not in ('""', "<>"):
            raise refusal("expected a file name in quotes after `#include`", span)
        path = source.find([written[1:-1]], span.source, self._include_dirs)
        if path is None:
            raise refusal(f"cannot find {written}", span, fix="add its folder to the include directories")
        if (key := path.resolve()) in self._read_once:
            return
        if self._depth >= limits.INCLUDE_DEPTH:
            cause = f"the limit is {limits.INCLUDE_DEPTH}, and a file that includes itself never ends"
            raise refusal("includes nest too deeply", span, cause, "put `#pragma once` in the file")
        if key in self._files:
            self._macros.spend(len(self._files[key][1]) + limits.INCLUDE_DEPTH, span)
        else:
            file = source.read(path, span)
            self._files[key] = file, tokenize(file)
            self.included.append(file)
        self._depth += 1
        self._process(self._files[key][1])
        self._depth -= 1


def _macro_name(line: list[Token]) -> str:
    if len(line) < 2 or line[1].kind != "name":
        raise refusal(f"expected the name of a macro after `{line[0].text}`", line[0].span)
    return line[1].text


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_PREFIX: dict[str, Callable[[int], int]] = {"!": operator.not_, "-": operator.neg, "+": int, "~": lambda a: -a - 1}
_INFIX: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> (b & 63),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _evaluate(node: ast.Expr) -> int:
    """The value of a condition, in which any name that is left counts as zero."""
    match node:
        case ast.Number(value=int(value)):
            return value
        case ast.Name():
            return int(node.name == "true")
        case ast.Prefix() if node.operator in _PREFIX:
            return _PREFIX[node.operator](_evaluate(node.operand))
        case ast.Conditional():
            return _evaluate(next((value for test, value in node.arms if _evaluate(test)), node.otherwise))
        case ast.Chain() if node.links[0].operator in ("&&", "||"):
            operands = map(_evaluate, [node.first, *(link.operand for link in node.links)])
            return all(operands) if node.links[0].operator == "&&" else any(operands)
        case ast.Chain() if all(link.operator in _INFIX for link in node.links):
            result = _evaluate(node.first)
            for link in node.links:
                operand = _evaluate(link.operand)
                if link.operator in ("/", "%") and not operand:
                    raise refusal("division by zero in a condition", link.span)
                result = (_INFIX[link.operator](result, operand) + 2**63) % 2**64 - 2**63
            return result
    raise refusal("the condition of an `#if` must be an integer expression", node.span)

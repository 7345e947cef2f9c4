"""The grammar of expressions and types.

Two things cannot be parsed without knowing names: whether `<` opens generic arguments, and whether `(a) - b` is a cast.
The first is settled by trying, and looking at what follows. For the second the parser notes the names of types.
"""

from __future__ import annotations

import re
from itertools import count, takewhile

from slangdiff.diagnostics import Span, error
from slangdiff.front.syntax import ast, literals
from slangdiff.front.syntax.cursor import Cursor, ParseError
from slangdiff.front.syntax.lexer import Token

LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >= is as", "<< >>", "+ -", "* / %")
_ASSIGNMENTS = frozenset(f"{operator}=" for operator in ("", "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"))
_PREFIXES = frozenset(("-", "+", "!", "~", "++", "--", "*", "&", "no_diff"))
_UNSUPPORTED_PREFIXES = {
    "each": "a variadic generic",
    "expand": "a variadic generic",
    "new": "a class",
}
_PACK_WORDS: dict[str, type[ast.Each | ast.Expand]] = {"each": ast.Each, "expand": ast.Expand}
_AFTER_GENERIC = frozenset(("(", ")", "[", "]", "{", "}", ".", "::", ",", ";", ":", "?", "==", "!=", "&&", "||", ""))
_LAYOUT_WORDS = frozenset(("row_major", "column_major", "unorm", "snorm", "const", "no_diff", "dyn", "some"))
_PACK_QUERIES = ("__first", "__last", "__trimFirst", "__trimLast")
_BUILTIN_TYPE = re.compile(r"(bool|half|float|double|u?int)(\d+_t)?([1-4](x[1-4])?)?|(u?intptr|[us]?size)_t|dword")
_TYPE_INTRODUCERS = frozenset(("struct", "enum", "class", "interface", "typealias", "associatedtype"))


def precedences(*levels: str, without: tuple[str, ...] = ()) -> dict[str, int]:
    return {word: level for level, words in enumerate(levels) for word in words.split() if word not in without}


class ExpressionParser(Cursor):
    precedence = precedences(*LEVELS)

    def __init__(self, tokens: list[Token], end: Span) -> None:
        super().__init__(tokens, end)
        self.type_names = {self.tokens[i + 1].text for i, t in enumerate(self.tokens) if t.text in _TYPE_INTRODUCERS}
        self.variable_names: set[str] = set()  # of the function being parsed
        self._open_angles = 0
        self._generic_lists: dict[int, tuple[list[ast.Expr] | None, int]] = {}

    # expression = assignment ("," assignment)*
    def expression(self) -> ast.Expr:
        items = [self.assignment()]
        while self.accept(","):
            items.append(self.assignment())
        return items[0] if len(items) == 1 else ast.List(self.since(items[0].span), items, "")

    # assignment = conditional (("=" | "+=" | ...) assignment)?
    def assignment(self) -> ast.Expr:
        self.descend()
        result = self.conditional()
        operator, width = self.operator()
        if operator in _ASSIGNMENTS:
            self.position += width
            value = self.assignment()
            result = ast.Assign(self.since(result.span), result, operator[:-1], value)
        self.depth -= 1
        return result

    # conditional = (binary "?" expression ":")* binary
    def conditional(self, in_angles: bool = False) -> ast.Expr:
        arms, last = [], self.binary(0, in_angles)
        while self.accept("?"):
            arms.append((last, self.expression()))
            self.expect(":")
            last = self.binary(0, in_angles)
        return ast.Conditional(self.since(arms[0][0].span), arms, last) if arms else last

    # binary = unary (operator unary)*
    def binary(self, lowest: int, in_angles: bool) -> ast.Expr:
        start = self.token.span
        result = self.unary()
        while (level := self._precedence(in_angles)) >= lowest:
            links = []
            while self._precedence(in_angles) == level:
                span, (operator, width) = self.token.span, self.operator()
                self.position += width
                operand = self.type() if operator in ("is", "as") else self.binary(level + 1, in_angles)
                links.append(ast.Link(span, operator, operand))
            result = ast.Chain(self.since(start), result, links)
        return result

    def operator(self) -> tuple[str, int]:
        """The operator here, put back together if it starts with `>`, and the number of tokens in it."""
        text, width = self.token.text, 1
        while (
            text in (">", ">>") and not self.peek(width).spaced and text + self.peek(width).text in (">>", ">=", ">>=")
        ):
            text, width = text + self.peek(width).text, width + 1
        return text, width

    def _precedence(self, in_angles: bool) -> int:
        return -1 if in_angles and self.at(">") else self.precedence.get(self.operator()[0], -1)

    # unary = prefix unary | postfix
    def unary(self) -> ast.Expr:
        token = self.token
        feature = _UNSUPPORTED_PREFIXES.get(token.text)
        if feature and token.kind == "name" and not self._prefix_word_applies():
            feature = None
        if token.text not in _PREFIXES and not feature and not (token.text == "try" and self._prefix_word_applies()):
            return self.postfix(self.primary())
        self.advance()
        operand = self.assignment() if token.text == "expand" and not self._open_angles else self._nested_unary()
        span = self.since(token.span)
        if feature and token.text in _PACK_WORDS:
            return _PACK_WORDS[token.text](span, feature, operand)
        return ast.Unsupported(span, feature) if feature else ast.Prefix(span, token.text, operand)

    def _prefix_word_applies(self) -> bool:
        is_bracketed = self.peek().text == "(" and self.peek().spaced and self.token.text not in self.variable_names
        return self.at_name(1) or is_bracketed or (self.at("expand") and self._each_follows())

    def _each_follows(self) -> bool:
        """Whether the rest of the statement has an `each pack`."""
        offsets = takewhile(lambda k: self.peek(k).text not in (";", ""), count(1))
        return any(self.peek(k).text == "each" and self.at_name(k + 1) for k in offsets)

    def _nested_unary(self) -> ast.Expr:
        self.descend()
        operand = self.unary()
        self.depth -= 1
        return operand

    # postfix = primary ("(" list ")" | "[" list "]" | "<" list ">" | "." name | "++" | "--")*
    def postfix(self, result: ast.Expr) -> ast.Expr:
        depth, start = self.depth, result.span
        while True:
            if self.at("(", "["):
                result = self.application(result)
            elif self.accept(".", "::"):
                result = self._member(result)
            elif self.accept("->"):
                result = self._member(ast.Prefix(result.span, "*", result))
            elif self._at_last_stars():
                result = self.stars(result)
            elif step := self.accept("++", "--"):
                result = ast.Postfix(self.since(start), step.text, result)
            elif self.at("<") and (generic := self._generic_in_expression(result)):
                result = generic
            else:
                self.depth = depth
                return result
            self.descend()

    def application(self, base: ast.Expr) -> ast.Expr:
        kind = ast.Call if self.at("(") else ast.Index
        arguments = self.bracketed(self.token.text, self.assignment)
        return kind(self.since(base.span), base, arguments)

    def _at_last_stars(self) -> bool:
        """Whether what comes next can only end a pointer type, as in `(float*)` and `Optional<int**>`."""
        stars = sum(1 for _ in takewhile(lambda k: self.peek(k).text == "*", count())) if self.at("*") else 0
        return bool(stars) and self.peek(stars).text in (")", ">", ",")

    def stars(self, type_: ast.Expr) -> ast.Expr:
        depth = self.depth
        while self.accept("*"):
            self.descend()
            type_ = ast.Pointer(self.since(type_.span), type_)
        self.depth = depth
        return type_

    def _member(self, base: ast.Expr) -> ast.Expr:
        token = self.expect_name("the name of a member")
        name = token.text
        if name == "operator" and self.at("(") and self.peek().text == ")":
            self.position += 2
            name += "()"
        return ast.Member(self.since(base.span), base, name, token.span)

    def _generic_in_expression(self, base: ast.Expr) -> ast.Expr | None:
        is_variable = isinstance(base, ast.Name) and base.name in self.variable_names
        if is_variable or not isinstance(base, ast.Name | ast.Member):
            return None
        start = self.position
        if start not in self._generic_lists:  # remembered, or `a < b < c < ...` would take exponential time
            self._generic_lists[start] = self.attempt(self.generic_arguments), self.position
        arguments, self.position = self._generic_lists[start]
        ends_type = (self._open_angles and self.at(">")) or self._at_last_stars()
        if arguments is not None and (self.token.text in _AFTER_GENERIC or ends_type):
            may_be_operand = self.at("(", ">") and self.peek().text != ")"
            if not (may_be_operand and any(map(self._is_not_constant, arguments))):
                return ast.Generic(self.since(base.span), base, arguments)
        self.position = start
        return None

    def _is_not_constant(self, argument: ast.Expr) -> bool:
        """Whether `argument` is more likely the middle of something like `a.x < b && c > (d)`."""
        if isinstance(argument, ast.Chain):
            return argument.links[0].operator in ("&&", "||", "==", "!=")
        if isinstance(argument, ast.Member) and isinstance(argument.base, ast.Name):
            return argument.base.name in self.variable_names
        return isinstance(argument, ast.Conditional)

    # generic_arguments = "<" (type | conditional) ("," ...)* ">"
    def generic_arguments(self) -> list[ast.Expr]:
        self.expect("<")
        self.descend()
        arguments = self.separated(self.generic_argument, ">")
        self.expect(">")
        self.depth -= 1
        return arguments

    def generic_argument(self) -> ast.Expr:
        if self.at_name() and self.token.text in (*_LAYOUT_WORDS, "functype"):
            return self.type()
        self._open_angles += 1
        try:
            return self.conditional(in_angles=True)
        finally:
            self._open_angles -= 1

    # primary = name | number | string | "{" list "}" | "(" expression ")" | "(" type ")" unary | lambda
    def primary(self) -> ast.Expr:
        token = self.token
        if token.text == "spirv_asm":
            self.advance()
            self.skip()
            return ast.Unsupported(token.span, "inline assembly")
        if token.text == "__packBranch":
            return self._type_head()
        if self.at_name() or token.text == "::":
            return self._name()
        if token.kind == "number":
            try:
                return ast.Number(self.advance().span, *literals.number(token.text))
            except ValueError as reason:
                raise ParseError(
                    [error(f"`{token.text[:40]}` is not a valid number", token.span, str(reason))]
                ) from None
        if token.kind == "string":
            text = ""
            while self.token.kind == "string":
                text += self.advance().text[1:-1]
            return ast.String(self.since(token.span), text)
        if token.text == "{":
            items = self.bracketed("{", self.assignment)
            return ast.List(self.since(token.span), items, "{}")
        if token.text == "(":
            return self._parenthesised()
        raise self.unexpected("an expression")

    def _name(self) -> ast.Expr:
        start, is_global = self.token.span, bool(self.accept("::"))
        name = self.expect_name()
        return ast.Name(start.to(name.span), name.text, is_global)

    def _parenthesised(self) -> ast.Expr:
        start = self.token.span
        starts_parameters = self.peek().text == ")" or self.at_name(2) or self.peek(2).text in ("<", ":", ".", "*", "[")
        if self.peek().text != "(" and starts_parameters and self._at_lambda():
            return self.lambda_()
        opener = self.advance()
        inner = self.type() if self.at("const", "unsigned") else self.expression()
        self.close(opener)
        if self._is_cast(inner):
            value = self._nested_unary()
            return ast.Cast(self.since(start), inner, value)
        if isinstance(inner, ast.List) and not inner.brackets:
            inner.brackets = "()"
        return inner

    def _at_lambda(self) -> bool:
        """Whether `=>` follows these brackets, which hold no others."""
        inside = takewhile(lambda k: self.peek(k).text not in ("(", ")", ";", ""), count(1))
        end = 1 + sum(1 for _ in inside)
        return self.peek(end).text == ")" and self.peek(end + 1).text == "=>"

    def lambda_(self) -> ast.Expr:
        raise self.unexpected("an expression")  # it has statements, which a later grammar knows

    def _is_cast(self, inner: ast.Expr) -> bool:
        if self.at("+", "-", "++", "--", "*", "&"):
            return self.names_type(inner)
        if isinstance(inner, ast.Name) and inner.name in self.variable_names:
            return False
        starts_operand = self.token.kind in ("number", "string") or self.at("(", "{", "!", "~")
        could_be_type = isinstance(
            inner, ast.Name | ast.Member | ast.Generic | ast.Index | ast.Pointer | ast.Unsupported
        )
        return could_be_type and (starts_operand or (self.at_name() and not self.at("is", "as")))

    def names_type(self, node: ast.Expr) -> bool:
        if isinstance(node, ast.Name | ast.Member):
            is_type = node.name in self.type_names or bool(_BUILTIN_TYPE.fullmatch(node.name))
            return is_type and node.name not in self.variable_names
        return isinstance(node, ast.Generic | ast.Pointer)

    # type = name ("<" list ">" | "." name | "[" expression? "]" | "*")*
    def type(self) -> ast.Expr:
        layout = None
        while self.token.text in _LAYOUT_WORDS and self.at_name(1):
            word = self.advance().text
            layout = word if word.endswith("_major") else layout
        depth, result = self.depth, self._type_head()
        while True:
            if self.at("<"):
                arguments = self.generic_arguments()
                result = ast.Generic(self.since(result.span), result, arguments)
            elif self.accept(".", "::"):
                result = self._member(result)
            elif self.at("["):  # unlike after a name, the last size is the outermost
                size = self.bracketed("[", self.assignment)
                result = ast.Index(self.since(result.span), result, size)
            elif self.at("*"):
                result = self.stars(result)
            else:
                self.depth = depth
                return ast.LaidOut(result.span, result, layout) if layout else result
            self.descend()

    def _type_head(self) -> ast.Expr:
        start = self.token.span
        if self.at(*_PACK_WORDS) and self.at_name(1):
            node = _PACK_WORDS[self.advance().text]
            self.descend()
            operand = self.type()
            return node(self.since(start), "a variadic generic", operand)
        if self.accept("functype"):
            self.descend()
            parameters = self.bracketed("(", self.type)
            self.expect("->")
            result = self.type()
            return ast.Callable(self.since(start), parameters, result)
        if self.peek().text == "(" and self.at(*_PACK_QUERIES):
            self.descend()
            return self.application(self._name())
        if self.peek().text == "(" and self.accept("__packBranch"):
            self.skip()
            return ast.Unsupported(self.since(start), "a variadic generic")
        if self.accept("unsigned"):
            self.accept("int")
            return ast.Name(self.since(start), "uint")
        if not self.at_name() and not self.at("::"):
            raise self.unexpected("a type")
        return self._name()

    def array_suffixes(self, element: ast.Expr) -> ast.Expr:
        """`element` with any `[size]`s that follow. The first is the outermost, as in C."""
        depth, sizes = self.depth, []
        while self.at("["):
            self.descend()
            sizes.append(self.bracketed("[", self.assignment))
        self.depth = depth
        for size in reversed(sizes):
            element = ast.Index(self.since(element.span), element, size)
        return element

"""The grammar of statements, and recovery from an error in one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from slangdiff.diagnostics import Diagnostic, Span, error
from slangdiff.errors import CompileError
from slangdiff.front.syntax import ast, limits
from slangdiff.front.syntax.cursor import ParseError
from slangdiff.front.syntax.expressions import ExpressionParser
from slangdiff.front.syntax.lexer import Token

T = TypeVar("T")

_UNSUPPORTED = {"discard": "`discard`", "__intrinsic_asm": "inline assembly"}


class StatementParser(ExpressionParser, ABC):
    def __init__(self, tokens: list[Token], end: Span) -> None:
        super().__init__(tokens, end)
        self.errors: list[Diagnostic] = []

    @abstractmethod
    def attributes(self) -> list[ast.Attribute]: ...

    @abstractmethod
    def at_declaration(self) -> bool: ...

    @abstractmethod
    def declaration(self) -> list[ast.Declaration]: ...

    @abstractmethod
    def parameter(self) -> ast.Variable: ...

    def repeat(self, production: Callable[[], Sequence[T]], *closers: str) -> list[T]:
        """Parse items up to a closer. One that fails is reported and skipped."""
        items: list[T] = []
        while not self.at(*closers, ""):
            start, depth = self.position, self.depth
            try:
                items += production()
            except ParseError as failure:
                if not self.errors or self.errors[-1].line != failure.diagnostics[0].line:
                    self.errors += failure.diagnostics
                if len(self.errors) >= limits.ERRORS or self.at(""):
                    raise CompileError([]) from None
                self.depth = depth
                self._recover(start)
        return items

    def _recover(self, start: int) -> None:
        """Go past the end of the statement or declaration that begins at `start` and has failed here."""
        failed_at, self.position = self.position, start
        braces = brackets = 0
        in_header = self.at("for")
        while not self.at("") and not (self.at("}") and not braces and self.position > start):
            text = self.advance().text
            braces += (text == "{") - (text == "}")
            brackets += (text == "(") - (text == ")")
            in_header &= not (text == "{" or (text == ")" and not brackets))
            is_end = self.position > failed_at and braces <= 0 and text in (";", "}") and not in_header
            if is_end and not self.at("else", ",", ")"):
                return

    # block = "{" statement* "}"
    def block(self) -> ast.Block:
        opener, outer_names = self.expect("{"), set(self.variable_names)
        statements = self.repeat(self.statement, "}")
        self.close(opener)
        self.variable_names = outer_names
        return ast.Block(opener.span, statements)

    # lambda = "(" parameters ")" "=>" (block | assignment)
    def lambda_(self) -> ast.Expr:
        start, parameters = self.token.span, self.bracketed("(", self.parameter)
        self.expect("=>")
        outer = self.variable_names, self._open_angles
        self.variable_names, self._open_angles = self.variable_names | {each.name for each in parameters}, 0
        if self.at("{"):
            body = self.block()
        else:
            value = self.assignment()
            body = ast.Block(value.span, [ast.Return(value.span, value)])
        self.variable_names, self._open_angles = outer
        return ast.Lambda(self.since(start), parameters, body)

    def _body(self) -> ast.Block:
        start = self.token.span
        statements = self.statement()
        if len(statements) == 1 and isinstance(statements[0], ast.Block):
            return statements[0]
        return ast.Block(start, statements)

    def statement(self) -> list[ast.Stmt]:
        """One statement, which is a list because `int a, b;` declares two things and `;` none."""
        self.descend()
        statements: list[ast.Stmt]
        start = self.position
        modifiers = ast.Modifiers(self.attributes())
        if self.accept(";"):
            statements = []
        elif control := self._control(modifiers):
            statements = [control]
        elif self.at_declaration():
            self.position = start
            statements = [*self.declaration()]
            self.variable_names |= {item.name for item in statements if isinstance(item, ast.Variable)}
        else:
            value = self.expression()
            self.expect(";")
            statements = [ast.Evaluate(value.span, value)]
        self.depth -= 1
        return statements

    def _control(self, modifiers: ast.Modifiers) -> ast.Stmt | None:
        token = self.token
        match token.text:
            case "{":
                return self.block()
            case "if":
                return self._if()
            case "for":
                return self._for(modifiers)
            case "while":
                self.advance()
                return ast.Loop(token.span, modifiers, [], self._condition(), None, self._body())
            case "do":
                return self._do(modifiers)
            case "switch":
                self.advance()
                return ast.Switch(token.span, self._condition(), self._cases())
            case "__target_switch":
                return self._target_switch()
            case "__stage_switch" | "$for":
                self.advance()
                self.skip()
                if token.text == "$for":
                    self._body()
                return ast.Evaluate(token.span, ast.Unsupported(token.span, f"`{token.text}`"))
            case "break" | "continue" | "return" | "discard" | "throw" | "__intrinsic_asm":
                return self._exit()
            case "defer" if "defer" not in self.variable_names:
                return ast.Defer(self.advance().span, self._body())
            case _ if self.at_name() and self.peek().text == ":" and token.text != "default":
                self.position += 2
                return ast.Labelled(token.span, token.text, self._body())
        return None

    def _condition(self) -> ast.Expr:
        opener = self.expect("(")
        condition = self.expression()
        self.close(opener)
        return condition

    # if = "if" condition statement ("else" "if" condition statement)* ("else" statement)?
    def _if(self) -> ast.Stmt:
        start = self.token.span
        arms: list[tuple[ast.Expr | ast.Variable, ast.Block]] = []
        while True:
            self.expect("if")
            arms.append((self._binding() if self._at_binding() else self._condition(), self._body()))
            if not self.accept("else"):
                return ast.If(start, arms, None)
            before = self.position
            self.attributes()
            if not self.at("if"):
                self.position = before
                return ast.If(start, arms, self._body())

    def _at_binding(self) -> bool:
        return self.peek().text == "let"

    # binding = "(" "let" name "=" expression ")"
    def _binding(self) -> ast.Variable:
        opener = self.expect("(")
        self.expect("let")
        name = self.expect_name()
        self.expect("=")
        variable = ast.Variable(name.span, name.text, ast.Modifiers(), None, self.expression())
        self.close(opener)
        return variable

    # for = "for" "(" statement expression? ";" expression? ")" statement
    def _for(self, modifiers: ast.Modifiers) -> ast.Stmt:
        span, opener, outer_names = self.advance().span, self.expect("("), set(self.variable_names)
        start = self.statement()
        condition = None if self.at(";") else self.expression()
        self.expect(";")
        step = None if self.at(")") else self.expression()
        self.close(opener)
        loop = ast.Loop(span, modifiers, start, condition, step, self._body())
        self.variable_names = outer_names
        return loop

    # do = "do" statement ("while" condition ";" | ("catch" parameter? statement)+)
    def _do(self, modifiers: ast.Modifiers) -> ast.Stmt:
        span, body = self.advance().span, self._body()
        if self.at("catch"):
            handlers = []
            while self.accept("catch"):
                caught = None
                if opener := self.accept("("):
                    caught = self.parameter()
                    self.close(opener)
                handlers.append((caught, self._body()))
            return ast.Catching(span, body, handlers)
        self.expect("while")
        condition = self._condition()
        self.expect(";")
        return ast.Loop(span, modifiers, [], condition, None, body, tests_first=False)

    # cases = "{" (("case" conditional | "default") ":" statement*)* "}"
    def _cases(self) -> list[ast.Case]:
        opener = self.expect("{")
        cases: list[ast.Case] = []
        self.repeat(self.statement, "case", "default", "}")  # what comes before the first label never runs
        while keyword := self.accept("case", "default"):
            label = self.conditional() if keyword.text == "case" else None
            self.expect(":")
            if not cases or cases[-1].statements:
                cases.append(ast.Case(keyword.span, [], []))
            cases[-1].labels.append(label)
            cases[-1].statements += self.repeat(self.statement, "case", "default", "}")
        self.close(opener)
        return cases

    def _target_switch(self) -> ast.Stmt:
        """We are none of Slang's targets, so only the default case applies."""
        span = self.advance().span
        for case in self._cases():
            if None in case.labels:
                return ast.Switch(span, ast.Number(span, 0, "int"), [ast.Case(span, [None], case.statements)])
        return ast.Evaluate(span, ast.Unsupported(span, "a `__target_switch` with no default"))

    def _exit(self) -> ast.Stmt:
        keyword = self.advance()
        value = None if self.at(";", "}") else self.expression()
        self.expect(";")
        span = self.since(keyword.span)
        if keyword.text == "__intrinsic_asm" and isinstance(value, ast.String):
            return ast.Assembly(span, value.text)
        if keyword.text in _UNSUPPORTED:
            return ast.Evaluate(span, ast.Unsupported(span, _UNSUPPORTED[keyword.text]))
        if keyword.text == "throw":
            if value is None:
                raise ParseError([error("expected a value after `throw`", span)])
            return ast.Throw(span, value)
        if keyword.text == "return":
            return ast.Return(span, value)
        if value is not None and (keyword.text == "continue" or not isinstance(value, ast.Name)):
            self.errors.append(error(f"expected `;` after `{keyword.text}`", value.span))
        return ast.Jump(span, keyword.text, value.name if isinstance(value, ast.Name) else None)

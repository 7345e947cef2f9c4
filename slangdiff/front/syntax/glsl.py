"""Where the grammar of GLSL departs from Slang's. It gives the same tree, with Slang's words for kinds of storage.

GLSL has no casts, generics or lambdas, so the productions that guess at them are left out, and their words are free.
"""

from __future__ import annotations

from dataclasses import replace

from slangdiff.diagnostics import error
from slangdiff.front.syntax import ast
from slangdiff.front.syntax.cursor import ParseError
from slangdiff.front.syntax.expressions import LEVELS, precedences
from slangdiff.front.syntax.parser import Parser

_QUALIFIERS = {
    *("const", "in", "out", "inout", "uniform", "buffer", "shared", "varying", "attribute", "readonly"),
    # These mean nothing to us.
    *("lowp", "mediump", "highp", "precise", "invariant", "flat", "smooth", "noperspective", "centroid", "sample"),
    *("patch", "coherent", "volatile", "restrict", "writeonly"),
}
_CONTROL = ("{", "if", "for", "while", "do", "switch", "break", "continue", "return", "discard")
_PREFIXES = ("-", "+", "!", "~", "++", "--")
_WORD = 1 << 32


class GlslParser(Parser):
    precedence = precedences(LEVELS[0], "^^", *LEVELS[1:], without=("is", "as"))

    def operator(self) -> tuple[str, int]:
        is_doubled = self.at("^") and self.peek().text == "^" and not self.peek().spaced
        return ("^^", 2) if is_doubled else super().operator()

    def assignment(self) -> ast.Expr:
        """The last arm of `?:` may be an assignment."""
        result = super().assignment()
        if isinstance(result, ast.Assign) and isinstance(choice := result.target, ast.Conditional):
            return replace(choice, otherwise=replace(result, target=choice.otherwise))
        return result

    def unary(self) -> ast.Expr:
        if token := self.accept(*_PREFIXES):
            operand = self._nested_unary()
            return ast.Prefix(self.since(token.span), token.text, operand)
        return self.postfix(self.primary())

    def primary(self) -> ast.Expr:
        if opener := self.accept("("):
            inner = self.expression()
            self.close(opener)
            return inner
        text, result = self.token.text, super().primary()
        if isinstance(result, ast.Number) and text[-1] not in "uUlL" and "int" in result.type_name:
            if result.value >= _WORD:
                raise ParseError([error(f"`{text[:40]}` does not fit in 32 bits", result.span)])
            return ast.Number(result.span, (result.value + _WORD // 2) % _WORD - _WORD // 2, "int")
        return result

    def application(self, base: ast.Expr) -> ast.Expr:
        result = super().application(base)
        if not isinstance(result, ast.Call):
            return result
        if isinstance(base, ast.Member) and base.name == "length" and not result.arguments:
            return ast.Call(result.span, ast.Name(base.name_span, "__length_of"), [base.base])
        # Only the constructor of an array has brackets before its arguments. The first size is the outermost.
        sizes: list[list[ast.Expr]] = []
        while isinstance(result.base, ast.Index):
            sizes.append(result.base.arguments)
            result.base = result.base.base
        for size in sizes:
            is_implied = not size and size is sizes[-1]
            count: list[ast.Expr] = [ast.Number(base.span, len(result.arguments), "int")]
            result.base = ast.Index(base.span, result.base, count if is_implied else size)
        return result

    def _at_last_stars(self) -> bool:
        return False

    def _generic_in_expression(self, base: ast.Expr) -> None:
        return None

    # type = name ("[" size? "]")*
    def type(self) -> ast.Expr:
        name = self.expect_name("a type")
        return self.array_suffixes(ast.Name(name.span, name.text))

    def _control(self, modifiers: ast.Modifiers) -> ast.Stmt | None:
        return super()._control(modifiers) if self.at(*_CONTROL) else None

    def _at_binding(self) -> bool:
        return False

    def at_modifier(self) -> bool:
        """Few qualifiers have always been reserved, so `smooth` and `sample` may be variables."""
        return self.token.text in _QUALIFIERS and self.peek().kind == "name"

    def at_declaration(self) -> bool:
        if self.at("struct") or self.at_modifier():
            return True
        start = self.position
        found = self.attempt(self.type) is not None and self.at_name()
        self.position = start
        return found

    def named(self, header: ast.Declaration) -> ast.Declaration:
        name = self.expect_name()
        return ast.Declaration(name.span, name.text, header.modifiers)

    def declaration(self) -> list[ast.Declaration]:
        is_global = not self.depth
        declarations = super().declaration()
        for each in declarations:
            if is_global and isinstance(each, ast.Variable):
                each.modifiers = ast.Modifiers([ast.Attribute(each.span, word) for word in _storage(each.modifiers)])
        return declarations

    def _by_keyword(self, header: ast.Declaration) -> list[ast.Declaration] | None:
        if self.at("precision") and self.at_name(1):
            self.position += 2
            self.type()
        elif header.modifiers.items and self.peek().text == ";":  # `layout(...) in;` or `invariant name;`
            self.expect_name("a type")
        elif self.at("struct"):
            struct = self._type_declaration(ast.Declaration(header.span, "", ast.Modifiers()))
            if self.accept(";"):
                return [struct]
            if self.token.starts_line and self.at_name(1):
                self.expect(";")
            return [struct, *self._declarators(header, ast.Name(struct.span, struct.name))]
        elif header.modifiers.items and self.peek().text == "{":
            return self._interface_block(header)
        else:
            return None
        self.expect(";")
        return []

    # interface_block = qualifiers name "{" members "}" (name ("[" size "]")*)? ";"
    def _interface_block(self, header: ast.Declaration) -> list[ast.Declaration]:
        name, members = self.expect_name(), self._members()
        for member in members:
            if isinstance(member, ast.Variable) and header.modifiers.has("buffer"):
                member.type = _in_buffer(member, any(x.modifiers.has("readonly") for x in (header, member)))
        if self.accept(";"):
            return [replace(member, modifiers=header.modifiers) for member in members]
        struct = ast.Aggregate(name.span, name.text, ast.Modifiers(), "struct", [], members)
        return [struct, *self._declarators(header, ast.Name(name.span, name.text))]


def _storage(qualifiers: ast.Modifiers) -> tuple[str, ...]:
    """A global that says nothing belongs to each invocation. So does a `varying`, which is an input unless written."""
    if qualifiers.has("uniform", "buffer"):
        return ("uniform",)
    if qualifiers.has("shared"):
        return ("groupshared",)
    if qualifiers.has("in", "varying", "attribute"):
        return "static", "varying"
    return "static", *["const"] * qualifiers.has("const"), *["out"] * qualifiers.has("out")


def _in_buffer(member: ast.Variable, is_read_only: bool) -> ast.Expr | None:
    span, type_ = member.span, member.type
    if isinstance(type_, ast.Index) and not type_.arguments:
        return ast.Generic(span, ast.Name(span, "__readonly_buffer" if is_read_only else "__buffer"), [type_.base])
    return type_ if is_read_only else ast.Unsupported(span, "a writable buffer's member of a fixed size")

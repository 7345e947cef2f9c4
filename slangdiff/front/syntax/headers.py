"""The grammar of what any declaration may have: attributes, modifiers, a name, generic parameters and constraints."""

from __future__ import annotations

from slangdiff.front.syntax import ast
from slangdiff.front.syntax.statements import StatementParser

MODIFIERS = {
    *("in", "out", "inout", "__constref", "__ref", "no_diff", "const", "constexpr", "static", "uniform", "groupshared"),
    *("public", "private", "internal", "extern", "export", "__exported", "override", "__prefix", "__postfix"),
    # These mean nothing to us.
    *("inline", "dyn", "some", "shared", "precise", "volatile", "globallycoherent", "coherent", "dynamic_uniform"),
    *("row_major", "column_major", "unorm", "snorm", "nointerpolation", "noperspective", "linear", "centroid"),
    *("sample", "point", "line", "triangle", "lineadj", "triangleadj", "vertices", "indices", "primitives", "payload"),
    *("__global", "__extern_cpp"),
}
_BRACKETED_MODIFIERS = (
    "layout",
    "__implicit_conversion",
    "__target_intrinsic",
    "__glsl_extension",
    "__glsl_version",
    "__intrinsic_type",
    "__intrinsic_op",
)


class HeaderParser(StatementParser):
    # attributes = ("[" attribute ("," attribute)* "]" | "[[" ... "]]")*
    def attributes(self) -> list[ast.Attribute]:
        found = []
        while opener := self.accept("["):
            is_double = self.at("[")
            found += self.bracketed("[", self._attribute) if is_double else self.separated(self._attribute, "]")
            self.close(opener)
        return found

    def _attribute(self) -> ast.Attribute:
        first = self.expect_name("the name of an attribute")
        name = first.text
        while self.accept("::"):
            name += "::" + self.expect_name().text
        return ast.Attribute(first.span, name, self.bracketed("(", self.assignment) if self.at("(") else [])

    def at_modifier(self) -> bool:
        """Modifiers are not reserved: in `out[0] = 1` and `no_diff f(x);` there is none."""
        if self.token.text not in MODIFIERS:
            return False
        return (
            self.peek().kind == "name"
            or self.peek().text == "::"
            or (self.peek().text == "[" and self.token.text not in self.variable_names)
        )

    def modifiers(self) -> ast.Modifiers:
        items = self.attributes()
        while self.at_modifier() or (self.token.text in _BRACKETED_MODIFIERS and self.peek().text == "("):
            word = self.advance()
            if self.at("("):
                self.skip()
            items += [ast.Attribute(word.span, word.text), *self.attributes()]
        return ast.Modifiers(items)

    def named(self, header: ast.Declaration) -> ast.Declaration:
        """A copy of `header` with the name that comes next."""
        token = self.expect_name()
        name = token.text
        if name == "operator" and self.token.kind == "symbol":
            operator, width = ("()", 2) if self.at("(") else self.operator()
            name += operator
            self.position += width
        generics, constraints = header.generics[:], header.constraints[:]
        return ast.Declaration(
            self.since(token.span), name, header.modifiers, generics=generics, constraints=constraints
        )

    # generics = "<" generic_parameter ("," generic_parameter)* ">"
    def generics(self, header: ast.Declaration) -> None:
        if self.accept("<"):
            header.generics += self.separated(lambda: self._generic_parameter(header), ">")
            self.expect(">")

    # generic_parameter = ("let" name ":" type | type name | "typename"? name (":" bounds)?) ("=" argument)?
    def _generic_parameter(self, header: ast.Declaration) -> ast.GenericParameter:
        is_value, is_pack = bool(self.accept("let")), bool(self.accept("each"))
        self.accept("typename")
        type_ = None if self.peek().text in (":", ",", ">", "=") else self.type()
        name = self.expect_name("the name of a generic parameter")
        if is_value:
            type_ = self.type() if self.accept(":") else ast.Name(name.span, "int")
        elif type_ is None:
            self.type_names.add(name.text)
            if self.accept(":"):
                subject = ast.Name(name.span, name.text)
                header.constraints += [ast.Constraint(bound.span, subject, bound) for bound in self.bounds("&")]
        default = self.generic_argument() if self.accept("=") else None
        return ast.GenericParameter(name.span, name.text, type_, default, is_pack)

    def bounds(self, *separators: str) -> list[ast.Expr]:
        bounds = [self.type()]
        while self.accept(*separators):
            bounds.append(self.type())
        return bounds

    # where = ("where" "optional"? type (":" type ("," type)* | "==" type))*
    def where(self, header: ast.Declaration) -> None:
        while self.accept("where"):
            is_optional = self.at_name(1) and bool(self.accept("optional"))
            subject = self.type()
            if self.at("("):  # a constraint on a variadic pack, or `T(U)`, which we do not check
                self.skip()
                self.accept("implicit")
                if self.accept("=="):
                    self.unary()
                continue
            is_equality = bool(self.accept("=="))
            if not is_equality:
                self.expect(":")
            for bound in self.bounds(",", "&"):
                header.constraints.append(ast.Constraint(bound.span, subject, bound, is_equality, is_optional))

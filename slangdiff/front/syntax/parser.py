"""The grammar of declarations, and the way in to the parser."""

from __future__ import annotations

from slangdiff.diagnostics import Span, error
from slangdiff.errors import CompileError
from slangdiff.front.syntax import ast, traits
from slangdiff.front.syntax.cursor import ParseError
from slangdiff.front.syntax.headers import MODIFIERS, HeaderParser
from slangdiff.front.syntax.lexer import Token

_DERIVATIVE_OF = {"fwd_diff": traits.INVERSES["fwd"], "bwd_diff": traits.INVERSES["bwd"]}
_TYPE_KEYWORDS = ("struct", "class", "interface", "enum")
_LOCAL_KEYWORDS = (*_TYPE_KEYWORDS, "typedef", "typealias", "using", "var", "let", "__generic")


def parse(tokens: list[Token], end: Span, grammar: type[Parser] | None = None) -> list[ast.Declaration]:
    """The declarations of a file. Raises `CompileError` with every syntax error in it."""
    parser = (grammar or Parser)(tokens, end)
    try:
        declarations = parser.repeat(parser.declaration)
    except CompileError as fatal:
        raise CompileError(parser.errors + fatal.diagnostics) from None
    if parser.errors:
        raise CompileError(parser.errors)
    return declarations


class Parser(HeaderParser):
    def at_declaration(self) -> bool:
        start = self.position
        while self.token.text in MODIFIERS and (self.peek().kind == "name" or self.peek().text == "::"):
            self.advance()
        if self.at(*_LOCAL_KEYWORDS) and (self.peek().kind == "name" or self.peek().text in ("{", "<")):
            found = True
        elif (
            self.token.text in self.variable_names
            and not self.at_name(1)
            and not (self.peek().text == "." and self.at_name(3))
        ):
            found = False
        else:
            is_product = self.peek().text == "*" and not self.names_type(ast.Name(self.token.span, self.token.text))
            is_product &= self.peek(3).text not in ("=", ";") and self.peek(2).text != "*"
            found = not self.at("try", "expand") and not is_product and self.attempt(self.type) is not None
            found = found and self.at_name() and not self.at("is", "as")
        self.position = start
        return found

    # declaration = modifiers ("__generic" generics modifiers)? (keyword ... | type declarators)
    def declaration(self) -> list[ast.Declaration]:
        if self.accept(";"):
            return []
        self.descend()
        header = ast.Declaration(self.token.span, "", self.modifiers())
        if self.accept("__generic"):
            self.generics(header)
            header.modifiers.items += self.modifiers().items
        declarations = self._by_keyword(header)
        if declarations is None:
            declarations = self._declarators(header, self.type())
        self.depth -= 1
        return declarations

    def _by_keyword(self, header: ast.Declaration) -> list[ast.Declaration] | None:
        """The declaration that the keyword here starts. `header` holds what came before the keyword."""
        follows_name = self.at_name(1)
        match self.token.text:
            case "struct" | "class" | "interface" | "enum":
                return self._type_and_variables(header)
            case "extension" | "__extension":
                return [self._extension(header)]
            case "namespace":
                return [self._namespace(header)]
            case "typedef":
                return self._typedef(header)
            case "typealias" | "associatedtype":
                return self._alias(header)
            case "__func_extension":
                return [self._function_extension(header)]
            case "type_param" | "__generic_value_param" if follows_name:
                return [self._global_generic(header)]
            case "__constraint" | "buffer" if follows_name and (self.at("__constraint") or self.peek(2).text == "{"):
                raise ParseError([error(f"a `{self.token.text}` declaration is not supported", self.token.span)])
            case "var" | "let" if follows_name:
                return self._modern_variables(header)
            case "func" if follows_name:
                self.advance()
                return [self._function(self.named(header), None)]
            case "__init":
                return [self._function(self.named(header), None)]
            case "property" | "__subscript":
                return [self._property(header)]
            case "using" | "import" | "__import" | "__include" | "module" | "implementing":
                return [self._module_statement(header)]
            case "cbuffer" | "tbuffer" | "__transparent_block" | "__file_decl" | "__ignored_block":
                return self._group()
        return None

    def _members(self) -> list[ast.Declaration]:
        opener = self.expect("{")
        members = self.repeat(self.declaration, "}")
        self.close(opener)
        return members

    def _type_and_variables(self, header: ast.Declaration) -> list[ast.Declaration]:
        """A type, and the variables in `struct { ... } a, b;`."""
        declaration = self._type_declaration(header)
        if not (self.at_name() and not self.token.starts_line and self.peek().text in (";", "=", "[", ",")):
            return [declaration]
        if self.at_modifier():
            return [declaration]
        return [declaration, *self._declarators(header, ast.Name(declaration.span, declaration.name))]

    # type_declaration = keyword name? generics? (":" types)? where ("{" members "}" | "=" type ";" | ";")
    def _type_declaration(self, header: ast.Declaration) -> ast.Declaration:
        keyword = self.advance()
        if keyword.text == "enum":
            self.accept("class")
        header.modifiers.items += self.attributes()
        if self.at("{", ":"):
            modifiers = ast.Modifiers([*header.modifiers.items, ast.Attribute(keyword.span, "UnscopedEnum")])
            header = ast.Declaration(keyword.span, f"anonymous_{keyword.span.line}_{keyword.span.column}", modifiers)
        else:
            header = self.named(header)
        self.generics(header)
        bases = self.bounds(",", "&") if self.accept(":") else []
        self.where(header)
        span, name, modifiers = header.span, header.name, header.modifiers
        result: ast.Declaration
        if keyword.text == "enum":
            result = ast.Aggregate(span, name, modifiers, "enum", bases, self.bracketed("{", self._enum_case))
        elif self.accept("="):
            result = ast.Alias(span, name, modifiers, self.type())
        elif self.accept(";"):
            result = ast.Alias(span, name, modifiers, ast.Unsupported(span, "a type left to be defined at link time"))
        elif keyword.text == "class":
            self._members()
            result = ast.Alias(span, name, modifiers, ast.Unsupported(span, "a class"))
        elif keyword.text == "interface":
            result = ast.Aggregate(span, name, modifiers, "interface", bases, self._members())
        else:
            result = ast.Aggregate(span, name, modifiers, "struct", bases, self._members())
        return _with_generics(result, header)

    def _enum_case(self) -> ast.Declaration:
        modifiers, name = ast.Modifiers(self.attributes()), self.expect_name("the name of a case")
        return ast.Variable(name.span, name.text, modifiers, None, self.assignment() if self.accept("=") else None)

    # extension = "extension" generics? type (":" types)? where "{" members "}"
    def _extension(self, header: ast.Declaration) -> ast.Declaration:
        self.advance()
        self.generics(header)
        target = self.type()
        bases = self.bounds(",", "&") if self.accept(":") else []
        self.where(header)
        head = target.base if isinstance(target, ast.Application) else target
        name = head.name if isinstance(head, ast.Name | ast.Member) else "extension"
        result = ast.Aggregate(target.span, name, header.modifiers, "extension", bases, self._members(), target)
        return _with_generics(result, header)

    # namespace = "namespace" name ("." name)* "{" members "}"
    def _namespace(self, header: ast.Declaration) -> ast.Declaration:
        self.advance()
        depth, names = self.depth, [self.expect_name()]
        while self.accept(".", "::"):
            self.descend()
            names.append(self.expect_name())
        members = self._members()
        self.depth = depth
        for name in reversed(names):
            members = [ast.Aggregate(name.span, name.text, header.modifiers, "namespace", [], members)]
        return members[0]

    # typedef = "typedef" (type | type_declaration) name ("[" size "]")* ";"
    def _typedef(self, header: ast.Declaration) -> list[ast.Declaration]:
        self.advance()
        declared = [self._type_declaration(header)] if self.at(*_TYPE_KEYWORDS) else []
        type_ = ast.Name(declared[0].span, declared[0].name) if declared else self.type()
        name = self.expect_name()
        self.type_names.add(name.text)
        alias = ast.Alias(name.span, name.text, header.modifiers, self.array_suffixes(type_))
        self.accept(";")
        return declared if declared and declared[0].name == name.text else [*declared, _with_generics(alias, header)]

    # alias = "typealias" name generics? where "=" type ";" | "associatedtype" name (":" types)? where ";"
    def _alias(self, header: ast.Declaration) -> list[ast.Declaration]:
        is_associated = self.advance().text == "associatedtype"
        header = self.named(header)
        self.generics(header)
        if is_associated and self.accept(":"):
            subject = ast.Name(header.span, header.name)
            header.constraints += [ast.Constraint(bound.span, subject, bound) for bound in self.bounds(",", "&")]
        self.where(header)
        types = []
        if not is_associated:
            self.expect("=")
            types = self.bounds("&")
        self.expect(";")
        if len(types) > 1:
            return _conjunction(header, types)
        return [
            _with_generics(ast.Alias(header.span, header.name, header.modifiers, types[0] if types else None), header)
        ]

    # function_extension = "__func_extension" generics? ("fwd_diff" | "bwd_diff") "(" type ")" function
    def _function_extension(self, header: ast.Declaration) -> ast.Declaration:
        self.advance()
        self.generics(header)
        operator = self.expect_name()
        attribute = _DERIVATIVE_OF.get(operator.text.removeprefix("__"))
        if attribute is None:
            raise ParseError([error(f"a `__func_extension` of `{operator.text}` is not supported", operator.span)])
        primal = self.bracketed("(", self.type)
        header.modifiers.items += [
            ast.Attribute(operator.span, attribute, primal),
            ast.Attribute(operator.span, "static"),
        ]
        header.span = self.since(operator.span)
        header.name = header.span.text
        return self._function(header, None)

    def _global_generic(self, header: ast.Declaration) -> ast.Declaration:
        self.advance()
        name = self.expect_name()
        while not self.accept(";", ""):
            self.skip()
        return ast.Alias(
            name.span, name.text, header.modifiers, ast.Unsupported(name.span, "a global generic parameter")
        )

    # module_statement = ("import" | "module" | ...) (string | name ("." name)*) ";" | "using" "namespace"? type ";"
    def _module_statement(self, header: ast.Declaration) -> ast.Declaration:
        keyword = self.advance()
        result: ast.Declaration
        if keyword.text == "using":
            self.accept("namespace")
            result = ast.Using(keyword.span, "", header.modifiers, self.type())
        else:
            start = self.token.span
            path = (
                self.advance().text[1:-1] if self.token.kind == "string" else self.expect_name("a module's name").text
            )
            while self.accept("."):
                path += "/" + self.expect_name().text
            result = ast.Import(self.since(start), path, header.modifiers, keyword.text.replace("__import", "import"))
        self.expect(";")
        return result

    def _group(self) -> list[ast.Declaration]:
        """A block whose members belong to the scope around it."""
        keyword = self.advance().text
        if keyword == "__ignored_block":
            self.skip()
            return []
        if keyword in ("cbuffer", "tbuffer"):
            self.expect_name()
            self._semantic()
        return self._members()

    # declarators = name (function | variable ("," name variable)* ";")
    def _declarators(self, header: ast.Declaration, type_: ast.Expr) -> list[ast.Declaration]:
        named = header if self.at(":") and self.peek().kind == "number" else self.named(header)  # bits left unused
        if self.at("(", "<"):
            return [self._function(named, type_)]
        variables: list[ast.Declaration] = [self._variable(named, type_)]
        while isinstance(type_, ast.Pointer):  # as in C, a star belongs to one name
            type_ = type_.element
        while self.accept(","):
            own = self.stars(type_)
            variables.append(self._variable(self.named(header), own))
        self.expect(";")
        return variables

    # modern_variables = ("var" | "let") name (":" type)? variable ("," ...)* ";"
    def _modern_variables(self, header: ast.Declaration) -> list[ast.Declaration]:
        keyword = self.advance()
        header.modifiers.items.append(ast.Attribute(keyword.span, keyword.text))
        variables = self.separated(lambda: self._modern_variable(header), ";")
        self.expect(";")
        return [*variables]

    def _modern_variable(self, header: ast.Declaration) -> ast.Variable:
        named = self.named(header)
        return self._variable(named, self._annotated_type(named) if self.accept(":") else None)

    def _annotated_type(self, header: ast.Declaration) -> ast.Expr:
        """A type after `:` or `->`. The modifiers before it count as those of the declaration."""
        header.modifiers = ast.Modifiers(header.modifiers.items + self.modifiers().items)
        return self.type()

    # variable = ("[" size "]")* (":" number)? semantic ("=" assignment)?
    def _variable(self, header: ast.Declaration, type_: ast.Expr | None) -> ast.Variable:
        if type_ is not None:
            type_ = self.array_suffixes(type_)
        bits = None
        if self.at(":") and self.peek().kind == "number":
            self.advance()
            width = self.primary()
            if not (isinstance(width, ast.Number) and isinstance(width.value, int)):
                raise ParseError([error("the width of a bit field is a whole number", width.span)])
            bits = width.value
        semantic = self._semantic()
        value = self.assignment() if self.accept("=") else None
        return ast.Variable(header.span, header.name, header.modifiers, type_, value, semantic, bits)

    # semantic = (":" name ("(" ... ")")?)*
    def _semantic(self) -> str:
        semantic = ""
        while self.accept(":"):
            name = self.expect_name("a semantic").text
            if self.at("("):
                self.skip()
            else:
                semantic = name.upper()
        return semantic

    # parameter = modifiers (name ":" type | type name?) variable
    def parameter(self) -> ast.Variable:
        header = ast.Declaration(self.token.span, "", self.modifiers())
        if self.peek().text == ":":
            return self._modern_variable(header)
        type_ = self.type()
        return self._variable(self.named(header) if self.at_name() else header, type_)

    # function = generics? "(" parameters ")" ("->" type)? ("throws" type)? semantic where (block | ";")
    def _function(self, header: ast.Declaration, result: ast.Expr | None) -> ast.Function:
        self.generics(header)
        parameters = self.bracketed("(", self.parameter)
        if len(parameters) == 1 and not parameters[0].name and getattr(parameters[0].type, "name", "") == "void":
            parameters = []
        parameters[:0] = self._throws()
        if self.accept("->"):
            result = self._annotated_type(header)
        parameters[:0] = self._throws()
        self._semantic()
        self.where(header)
        function = ast.Function(header.span, header.name, header.modifiers, parameters, result, None)
        function.body = self._function_body(parameters)
        _with_generics(function, header)
        return function

    def _throws(self) -> list[ast.Variable]:
        if not (keyword := self.accept("throws")):
            return []
        type_, out = self.type(), ast.Modifiers([ast.Attribute(keyword.span, "out")])
        return [ast.Variable(keyword.span, ast.THROWN, out, ast.Thrown(type_.span, type_))]

    def _function_body(self, parameters: list[ast.Variable]) -> ast.Block | None:
        if self.accept(";"):
            return None
        outer_names, self.variable_names = self.variable_names, {parameter.name for parameter in parameters}
        body = self.block()
        self.variable_names = outer_names
        return body

    # property = ("property" (name ":" type | type name) | "__subscript" generics? "(" parameters ")" "->" type where)
    #            ("{" accessor* "}" | ";")
    def _property(self, header: ast.Declaration) -> ast.Declaration:
        parameters = []
        if self.at("__subscript"):
            header = self.named(header)
            self.generics(header)
            parameters = self.bracketed("(", self.parameter)
            self.expect("->")
            type_ = self._annotated_type(header)
            self.where(header)
        elif self.peek(2).text == ":":
            self.advance()
            header = self.named(header)
            self.advance()
            type_ = self._annotated_type(header)
        else:
            self.advance()
            type_ = self._annotated_type(header)
            header = self.named(header)
            type_ = self.array_suffixes(type_)
        accessors = []
        if not self.accept(";"):
            opener = self.expect("{")
            accessors = self.repeat(lambda: self._accessor(parameters), "}")
            self.close(opener)
        accessors = accessors or [ast.Function(header.span, "get", ast.Modifiers(), [], None, None)]
        result = ast.Property(header.span, header.name, header.modifiers, parameters, type_, accessors)
        return _with_generics(result, header)

    # accessor = modifiers ("get" | "set" | "ref") ("(" (parameter | name)? ")")? (block | ";")
    def _accessor(self, indices: list[ast.Variable]) -> list[ast.Function]:
        if self.accept(";"):
            return []
        modifiers = self.modifiers()
        if not self.at("get", "set", "ref"):
            raise self.unexpected("`get` or `set`")
        keyword = self.advance()
        parameters = self.bracketed("(", self.parameter) if self.at("(") else []
        for parameter in parameters:
            if not parameter.name and isinstance(parameter.type, ast.Name):
                parameter.name, parameter.type = parameter.type.name, None
        body = self._function_body(indices + parameters)
        return [ast.Function(keyword.span, keyword.text, modifiers, parameters, None, body)]


def _conjunction(header: ast.Declaration, bounds: list[ast.Expr]) -> list[ast.Declaration]:
    """`typealias I = A & B;` means an interface `I : A, B` that every type which conforms to both conforms to."""
    span, subject = header.span, ast.Name(header.span, "Conforming")
    if header.generics:
        return [ast.Alias(span, header.name, header.modifiers, ast.Unsupported(span, "a generic conjunction"))]
    marks = ast.Modifiers([ast.Attribute(span, "__conjunction")])
    extension = ast.Aggregate(span, subject.name, marks, "extension", [ast.Name(span, header.name)], [], subject)
    extension.generics = [ast.GenericParameter(span, subject.name, None, None, False)]
    extension.constraints = [ast.Constraint(bound.span, subject, bound) for bound in bounds]
    return [ast.Aggregate(span, header.name, header.modifiers, "interface", bounds, []), extension]


def _with_generics(declaration: ast.Declaration, header: ast.Declaration) -> ast.Declaration:
    declaration.generics, declaration.constraints = header.generics, header.constraints
    return declaration

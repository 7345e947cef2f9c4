"""The parser: precedence, the ambiguities of C's syntax, recovery, and limits."""

import random
from pathlib import Path

import pytest

from slangdiff.diagnostics import Span
from slangdiff.errors import CompileError
from slangdiff.front.sema.program import check_text
from slangdiff.front.syntax import ast, source
from slangdiff.front.syntax.lexer import tokenize
from slangdiff.front.syntax.parser import parse
from slangdiff.recursion import deep_recursion

SHADERS = Path(__file__).parents[3] / "shaders"


def declarations(text):
    file = source.from_text(text, "test.slang")
    with deep_recursion():
        return parse(tokenize(file), Span(file, 1, 1))


def statements(text):
    return declarations(f"struct S {{}} void f(int a, int b, int c) {{ {text} }}")[1].body.statements


def show(node):
    """The expression with every grouping made plain."""
    match node:
        case ast.Chain():
            return "(" + " ".join([show(node.first), *(f"{x.operator} {show(x.operand)}" for x in node.links)]) + ")"
        case ast.Application():
            return f"{type(node).__name__}({', '.join(map(show, [node.base, *node.arguments]))})"
        case ast.Cast():
            return f"Cast({show(node.type)}, {show(node.value)})"
        case ast.Prefix():
            return f"{node.operator}{show(node.operand)}"
        case ast.Assign():
            return f"({show(node.target)} {node.operator}= {show(node.value)})"
    return node.span.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b + c * 2", "(a - b + (c * 2))"),
        ("a | b & c == 1", "(a | (b & (c == 1)))"),
        ("a >>= b >> c >= 1", "(a >>= ((b >> c) >= 1))"),
        ("g<int, 2>(a)", "Call(Generic(g, int, 2), a)"),
        ("g<V<int>>(a)", "Call(Generic(g, Generic(V, int)), a)"),
        ("g(a < b, c > (1))", "Call(g, (a < b), (c > 1))"),
        ("p.x < b && c > (1)", "((p.x < b) && (c > 1))"),
        ("p.x < b >> 1", "(p.x < (b >> 1))"),
        ("g(p.x < 0, a.y > (1))", "Call(g, (p.x < 0), (a.y > 1))"),
        ("(float)-a * b", "(Cast(float, -a) * b)"),
        ("(size_t)-a", "Cast(size_t, -a)"),
        ("(S)+a", "Cast(S, +a)"),
        ("(a) - b", "(a - b)"),
        ("(unknown) - b", "(unknown - b)"),
    ],
)
def test_grouping(text, expected):
    (statement,) = statements(f"return {text};")

    assert show(statement.value) == expected


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("V<int> v;", ast.Variable),
        ("A::B.C[2] v;", ast.Variable),
        ("no_diff float v;", ast.Variable),
        ("no_diff g(a);", ast.Evaluate),
        ("a * b;", ast.Evaluate),
        ("out[0] = 1;", ast.Evaluate),
        ("V<int>.g();", ast.Evaluate),
        ("outer: for (;;) break outer;", ast.Labelled),
    ],
)
def test_declarations_are_told_from_expressions(text, kind):
    assert [type(statement) for statement in statements(text)] == [kind]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("16777217.0", 16777216), ("16777217.000000000000000001", 16777218), ("16777218.999999999999999999", 16777218)],
)
def test_a_float_is_rounded_once(interpret, text, expected):
    assert interpret(f"float f() {{ return {text}; }}").f() == expected


def test_chains_are_flat():
    sum_, branch = statements("a" + " + a" * 1999 + ";" + " else ".join(["if (a) b;"] * 500))

    assert (len(sum_.value.links), len(branch.arms)) == (1999, 500)


def test_each_syntax_error_is_reported_once():
    with pytest.raises(CompileError) as caught:
        declarations("""void f() {
            int a = 1 +;
            for (int i = 0; i < ; i++) { a++; }
            a = 2
        }
        struct S { int 3; int b; }
        void g() { @ }""")

    assert [diagnostic.line for diagnostic in caught.value.diagnostics] == [2, 3, 4, 6, 7]


@pytest.mark.parametrize(
    "text", ["(" * 5000 + "a", "{" * 5000, "- " * 5000 + "a", "a" + ".x" * 5000, "a = " * 5000, "if (a) " * 5000]
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(CompileError, match="nested too deeply"):
        statements(text)


@pytest.mark.parametrize("name", ["brdf", "mlp", "raymarch"])
def test_a_damaged_shader_never_raises_anything_but_a_compile_error(name):
    words = [token.text for token in tokenize(source.read(SHADERS / f"{name}.slang"))]
    rng, refused = random.Random(0), 0
    for _ in range(40):
        damaged, i = words.copy(), rng.randrange(len(words))
        damaged[i : i + rng.randrange(3)] = rng.choices(words, k=rng.randrange(3))
        try:
            check_text(" ".join(damaged))
        except CompileError as failure:
            refused += bool(failure.diagnostics)
    assert refused > 20

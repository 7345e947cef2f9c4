"""Sources as people save them, tokens, and the preprocessor."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import slangdiff as sd
from slangdiff.errors import CompileError
from slangdiff.front.syntax import literals, source
from slangdiff.front.syntax.preprocessor import Preprocessor


def tokens(text, **defines):
    return Preprocessor([], defines, []).run(source.from_text(text, "test.slang"))


def expand(text, **defines):
    return " ".join(token.text for token in tokens(text, **defines))


def expand_file(path, include_dirs=()):
    return " ".join(token.text for token in Preprocessor(include_dirs, {}, []).run(source.read(path)))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"])
def test_encoding_and_line_ends_do_not_matter(tmp_path, encoding, newline):
    path = tmp_path / "with space.slang"
    path.write_bytes(newline.join(["// caf\xe9", "#define A \\", "  1", "\tx = A;"]).encode(encoding))

    found = Preprocessor([], {}, []).run(source.read(path))

    assert [(token.text, token.span.line) for token in found] == [("x", 4), ("=", 4), ("1", 4), (";", 4)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.0h 1f 2.0lf 3ull 1e-3f", "1.0h 1f 2.0lf 3ull 1e-3f"),
        ("0.xxx 1.f.r", "0 . xxx 1.f . r"),
        ("[[vk::binding(0)]]", "[ [ vk :: binding ( 0 ) ] ]"),
        ('a /* // */ b // "\nc "/* d */"', 'a b c "/* d */"'),
        ("\u03b8 = \u03b81; // \u6f22\u5b57", "\u03b8 = \u03b81 ;"),
    ],
)
def test_tokens_that_c_lacks(text, expected):
    assert expand(text) == expected


@pytest.mark.parametrize(
    ("text", "value", "type_name"),
    [
        ("2147483647", 2**31 - 1, "int"),
        ("2147483648", 2**31, "int64_t"),
        ("0x80000000", 2**31, "uint"),
        ("0b101u", 5, "uint"),
        ("017", 15, "int"),
        ("1LLU", 1, "uint64_t"),
        ("'a'", 97, "int"),
        ("1f", 1.0, "float"),
        ("0x1.8p1", 3.0, "float"),
        (".5lf", 0.5, "double"),
        ("1.#INF", float("inf"), "float"),
    ],
)
def test_the_form_of_a_number_gives_its_type(text, value, type_name):
    assert literals.number(text) == (value, type_name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define SQ(x) x * x\nSQ(SQ(a))", "a * a * a * a"),
        ("#define F(a, b) b a\nF((1, 2), 3)", "3 ( 1 , 2 )"),
        ("#define A A + 1\nA", "A + 1"),
        ("#define A B\n#define B A\nA B", "A B"),
        ("#define F(x) x\nF + 1", "F + 1"),
        ("#define F (x)\nF", "( x )"),
        ("#define V(n) float##n\nV(3) V()", "float3 float"),
        ("#define N 3\n#define V(n) float##n\n#define W(n) V(n)\nV(N) W(N)", "floatN float3"),
        ("#define S(x) #x\nS(a +  b)", '"a + b"'),
        ("#define F(f, ...) f(__VA_ARGS__)\nF(g, 1, 2) F(h)", "g ( 1 , 2 ) h ( )"),
        ("#define A 1\n#undef A\nA", "A"),
        ("\n__LINE__", "2"),
        ("#if 0\na\n#elif 1\nb\n#elif 1\nc\n#else\nd\n#endif", "b"),
        ("#if 0\n#if 1\na\n#else\nb\n#endif\ndon't @\n#endif\nc", "c"),
        ("#define A\n#if defined(A) && !defined B && UNKNOWN == 0\na\n#endif", "a"),
        ("#if -7 / 2 == -3 && (1 << 4 >> 2) >= 4 ? 1 : 1 / 0\na\n#endif", "a"),
    ],
)
def test_macros_and_conditions_follow_c(text, expected):
    assert expand(text) == expected


def test_defines_come_from_outside():
    assert expand("#ifdef N\nN\n#endif", N="2 + 1") == "2 + 1"


def test_a_token_from_a_macro_is_placed_at_the_use_and_remembers_the_definitions():
    (token,) = tokens("#define INNER x\n#define OUTER INNER\n  OUTER")

    assert (token.span.line, token.span.column) == (3, 3)
    assert [note.span.line for note in token.span.macros] == [1, 2]


def test_includes_are_found_beside_the_file_and_then_in_the_include_directories(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "main.slang").write_text('#include "a.h"\n#include <b.h>\n#include "b.h"')
    (tmp_path / "a.h").write_text("near")
    (tmp_path / "lib" / "a.h").write_text("far")
    (tmp_path / "lib" / "b.h").write_text("#pragma once\nonce")

    assert expand_file(tmp_path / "main.slang", [tmp_path / "lib"]) == "near once"


def test_a_file_that_includes_itself_is_refused(tmp_path):
    (tmp_path / "a.slang").write_text('#include "a.slang"')

    with pytest.raises(CompileError, match="includes nest too deeply"):
        expand_file(tmp_path / "a.slang")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#if 1", "never closed"),
        ("#endif", "has no `#if`"),
        ("#if 1 / 0\n#endif", "division by zero"),
        ("#if 1.5\n#endif", "must be an integer"),
        ("#define F(x) x\nF(1, 2)", "takes 1 argument"),
        ("#define F(x) x\nF(1", "never closed"),
        ('#include "absent.h"', "cannot find"),
        ("#define C(a) a##a\n#define F(x) C(x)\n" + "F(" * 60 + "a" + ")" * 60, "expands too far"),
        ("#define F(x) " + "x " * 100 + "\nF(F(F(F(a))))", "expands too far"),
    ],
)
def test_faults_are_compile_errors(text, message):
    with pytest.raises(CompileError, match=message):
        expand(text)


@pytest.mark.parametrize(
    ("directives", "place"),
    [
        ('#line 70 "sky.slang"', '"sky.slang" 70'),
        ('#line 70 "sky.slang"\n\n#line 5\n', '"sky.slang" 6'),
        ('#line 70 "sky.slang"\n#line default', '"test.slang" 3'),
        ("#line 70\n#line", '"test.slang" 3'),
        ("#define START 70\n#line START 2", '"test.slang" 70'),
        ('# 70 "sky.slang" 1', '"sky.slang" 70'),
        ("#if 0\n#line 70\n#endif", '"test.slang" 4'),
        ("#line seventy", '"test.slang" 2'),
    ],
)
def test_line_directives_rename_the_lines_after_them(directives, place):
    assert expand(f"{directives}\n__FILE__ __LINE__") == place


def test_an_error_after_a_line_directive_has_its_place_and_the_real_text(tmp_path):
    (tmp_path / "near.h").write_text("#line 900\nstatic const int one = 1;")
    (tmp_path / "all.slang").write_text('#line 70 "far/sky.slang"\n#include "near.h"\nint f() { return one + two; }')

    with pytest.raises(CompileError) as caught:
        sd.load(tmp_path / "all.slang")

    assert "--> far/sky.slang:71:24\n71 | int f() { return one + two; }" in str(caught.value)


@pytest.mark.parametrize("value", [True, np.True_, np.array(True), np.uint8(1), np.array(1), np.str_("1")], ids=repr)
def test_a_define_that_is_true_takes_the_branch(value):
    module = sd.loads("#if ON\nint f() { return ON; }\n#endif", defines={"ON": value}, device="interpreter")

    assert module.f() == pickle.loads(pickle.dumps(module)).f() == 1


@pytest.mark.parametrize("value", [np.False_, np.float32(0.1), Fraction(1, 4), -np.inf, np.nan], ids=repr)
def test_a_define_that_is_a_number_has_its_value(value):
    module = sd.loads("float f() { return K; }", defines={"K": value}, device="interpreter")

    np.testing.assert_equal(module.f(), np.float32(value))


class Tint:
    def __str__(self):
        return "(1, 2, 3)"


@pytest.mark.parametrize(
    "value", [(1, 2, 3), (np.True_, np.float32(2), np.int64(3)), Tint()], ids=["tuple", "NumPy", "object"]
)
def test_any_other_define_is_its_text(value):
    module = sd.loads("float3 f() { return float3 TINT; }", defines={"TINT": value}, device="interpreter")

    assert module.f().tolist() == [1, 2, 3]


def test_a_define_that_is_a_list_keeps_its_brackets():
    module = sd.loads("int f(int a[3]) { return a AT; }", defines={"AT": [np.int32(2)]}, device="interpreter")

    assert module.f([4, 5, 6]) == 6

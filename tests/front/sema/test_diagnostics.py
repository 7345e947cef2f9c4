"""What the checker refuses, and how it says so."""

import textwrap

import pytest

from slangdiff.errors import CompileError
from slangdiff.front.sema.program import check_file, check_text


def refusal(text):
    with pytest.raises(CompileError) as caught:
        check_text(textwrap.dedent(text), "test.slang")
    return caught.value


def test_an_error_shows_the_place_the_cause_and_the_fix():
    failure = refusal("""\
        float gain(float x) { return 2 * x; }
        [Differentiable] float f(float x) { return gain(x); }""")

    assert str(failure) == textwrap.dedent("""\
        error: `gain` is not differentiable, but `f` needs its derivative
         --> test.slang:2:44
        2 | [Differentiable] float f(float x) { return gain(x); }
          |                                            ^^^^^^^
          = cause: `x` carries a derivative in, and the result reaches an output
          = fix: mark it [Differentiable], or write `no_diff` before the call
        note: `gain` is declared here
         --> test.slang:1:7
        1 | float gain(float x) { return 2 * x; }
          |       ^^^^""")


def test_independent_mistakes_are_all_reported_and_their_consequences_are_not():
    failure = refusal("""\
        struct S { flaot v; }
        typedef Missing Alias;
        float g(Alias a) { return a.anything; }
        float f(S s) {
            let a = unknown(1);
            float b = a + s.v + g(a);
            return lenght(b);
        }""")

    assert [each.line for each in failure.diagnostics] == [1, 2, 5, 7]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("float f(float3 v) { return lenght(v); }", "did you mean `length`?"),
        ("struct S { int count; } int f(S s) { return s.cuont; }", "did you mean `count`?"),
        ("[Diferentiable] void f() {}", "did you mean `Differentiable`?"),
        ("#define TWICE(x) (x + y)\nint f() { return TWICE(1); }", "in the expansion of `TWICE`"),
        ("float2 f(float3 v) { return v; }", "choose the components: `.xy`"),
        ("float f(float2 v) { return v.z; }", "`float2` has no component `z`"),
        ("float3 f(float3x3 m, float3 v) { return m * v; }", "write `mul(a, b)`"),
        ("float3 f() { return float3(1, 2); }", "has 3 components, but is given 2"),
        ("void f(float3 v) { if (v > 0) {} }", "`any` or `all`"),
        ("void f() { let a = 1; a = 2; }", "immutable"),
        ("float scale; void f() { scale = 2; }", "which is a uniform"),
        ("void f(float2 v) { v.xx = 1; }", "repeats a component"),
        ("StructuredBuffer<int> b; void f() { b[0] = 1; }", "read-only buffer"),
        ("struct S { int n; void f() { n++; } }", "mark the method `[mutating]`"),
        ("struct S { property int p { get { return 1; } } } void f(S s) { s.p = 1; }", "has no setter"),
        ("struct S { property int p { set {} } } int f(S s) { return s.p; }", "has no getter"),
        ("void g(out float x) { x = 1; } void f() { g(2.0); }", "not stored anywhere"),
        ("void g(int a, float b) {} void g(float a, int b) {} void f() { g(1, 1); }", "ambiguous"),
        ("void f() {} void f() {}", "defined twice"),
        ("void f() { int a; int a; }", "declared twice"),
        ("void f(int i) { switch (i) { case 1: case 2 - 1: break; } }", "appears twice"),
        ("void f() { break; }", "not inside a loop"),
        ("void f(int n) { int a[n]; }", "not a compile-time constant"),
        ("static const int n = 1 / (2 - 2);", "division by zero"),
        ("int f() { return 7 % 0; }", "division by zero"),
        ('void g<let N : int>() { static_assert(N > 1, "small"); } void f() { g<1>(); }', "in `g<1>`"),
        ("T f<T>(T a) { return a + a; }", "`where T : IArithmetic`"),
        ("interface I { int g(); } int f<T>(T a) { return a.g(); }", "`where T : I`"),
        ("interface I {} void g<T : I>(T a) {} void f() { g(1); }", "`int` does not conform to `I`"),
        ("interface I {} struct B<T : I> {} B<int> b;", "`int` does not conform to `I`"),
        ("interface I { int g(float x); } struct S : I {}", "add `int g(float x)`"),
        ("interface I { associatedtype A : IFloat; } struct S : I { typealias A = int; }", "conform to `IFloat`"),
        ("interface I { void g(); } struct S : I { [mutating] void g() {} }", "does not provide `g`"),
        ("struct S { private int a; } int f(S s) { return s.a; }", "private to `S`"),
        ("struct S { S inner[2]; }", "contains itself"),
        ("T f<T : IFlaot>(T a) { return a * T(2); }", "did you mean `IFloat`?"),
        ("struct S : Absent { float f() { return inherited(); } }", "`Absent` is not defined"),
        ("typedef A B; typedef B A;", "in terms of itself"),
        (
            "int f(int x) { return g(x); } int g(int x) { return h(x); } int h(int x) { return f(x); }",
            "f -> g -> h -> f",
        ),
        (
            "interface I { int g(); } int h<T : I>(T t) { return t.g(); } struct S : I { int g() { return h(this); } }",
            "S.g -> h<S> -> S.g",
        ),
        (
            "[BackwardDerivative(bwd)] float f(float x) { return x; } void bwd(float x, float d) {}",
            "declare it as `void bwd(inout DifferentialPair<float> x, float d_result)`",
        ),
        (
            """struct D : IDifferentiable { float a; }
            struct S : IDifferentiable { typealias Differential = D; float b; }""",
            "has no field `b`",
        ),
        (
            """struct S : IDifferentiable {
                float a;
                [BackwardDerivative(bwd)] float f(float x) { return a * x; }
                void bwd(inout DifferentialPair<float> x, float d) {}
            }""",
            "[NoDiffThis]",
        ),
    ],
)
def test_one_mistake_is_one_error_that_says_what_to_do(text, expected):
    (diagnostic,) = refusal(text).diagnostics

    assert expected in str(diagnostic)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            """interface I { static int g(); }
            struct W<let N : int> : I { static int g() { return h<W<N + 1>>(); } }
            int h<T : I>() { return T.g(); }
            int f() { return h<W<0>>(); }""",
            "instantiated without end",
        ),
        (
            "struct P<A, B> { A a; B b; } typedef int T0;"
            + "".join(f"typedef P<T{i}, T{i}> T{i + 1};" for i in range(60)),
            "too large",
        ),
        ("struct S0 { int a; }" + "".join(f"struct S{i + 1} {{ S{i} a, b; }}\n" for i in range(60)), "too many fields"),
        ("struct S<T> { S<S<T>> inner; }", "contains itself"),
    ],
)
def test_what_would_grow_without_end_is_refused(text, expected):
    (diagnostic,) = refusal(text).diagnostics

    assert expected in diagnostic.message


@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("return image.Load(0).x;", "this kind of texture or sampler"),
        ("RayQuery<0> query; return x;", "ray tracing"),
        ("SetMeshOutputCounts(3, 1); return x;", "a mesh stage"),
        ("return spirv_asm { result: $$float = OpFNegate $x };", "inline assembly"),
        ("return float(BFloat16(x) * BFloat16(x));", "arithmetic on a `BFloat16` that is not converted first"),
    ],
)
def test_a_feature_that_we_lack_is_an_error_only_where_it_is_reached(interpret, statement, feature):
    module = interpret(f"""
        Texture2DMS<float4> image;
        float exotic(float x) {{ {statement} }}
        float caller(float x) {{ return exotic(x); }}
        float ordinary(float x) {{ return x + 1; }}
    """)

    assert module.ordinary(1.0) == 2
    with pytest.raises(CompileError, match=f"{feature}`? is not supported"):
        module.caller(1.0)


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("hidden();", "`hidden` is internal to module `lib`"),
        ("S s; s.inside = 1;", "`inside` is internal to module `lib`"),
        ("imported();", "`imported` is not defined"),
        ("shown(); reexported(); part(); S s; s.outside = 1;", None),
    ],
)
def test_a_module_shows_only_what_is_public(tmp_path, use, expected):
    files = {
        "lib": """module lib; __include lib_part; import base; __exported import other;
            void hidden() {} public void shown() {} public struct S { int inside; public int outside; }""",
        "lib-part": "implementing lib; public void part() { hidden(); imported(); }",
        "base": "void imported() {}",
        "other": "void reexported() {}",
        "main": f"import lib; void f() {{ {use} }}",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.slang").write_text(text)

    if expected is None:
        assert len(check_file(tmp_path / "main.slang").sources) == len(files)
    else:
        with pytest.raises(CompileError, match=expected):
            check_file(tmp_path / "main.slang")


@pytest.mark.parametrize(
    ("expression", "warnings"),
    [
        ("v[2] + m[1][K - 1] + (n << 31) + (n >> n)", []),
        ("v[3]", ["`float3` has no element 3"]),
        ("v[1 + 2]", ["`float3` has no element 3"]),
        ("m[K][0]", ["`float2x3` has no element 3"]),
        ("m[0][-K]", ["`float3` has no element -3"]),
        ("n << 32", ["a shift by 32 is a shift by 0"]),
        ("n >> -K", ["a shift by -3 is a shift by 29"]),
        ("float(int64_t(n) << 40) + (uint8_t(n) << 9)", []),
    ],
)
def test_a_constant_index_or_shift_that_is_out_of_range_is_warned_of(expression, warnings):
    program = check_text(f"static const int K = 3; float f(float3 v, float2x3 m, int n) {{ return {expression}; }}")
    assert [x.message for x in program.warnings] == warnings

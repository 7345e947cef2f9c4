"""What programs mean. Each has a function `f` of no arguments, run on the interpreter."""

from pathlib import Path

import pytest
from pytest import approx

PROGRAMS = {
    "the cheapest conversion wins": (
        "int g(float x) { return 1; } int g(uint x) { return 2; } int g(double x) { return 3; }",
        "return g(1.0) * 100 + g(1) * 10 + g(1.0lf);",
        123,
    ),
    "a user's function shadows an intrinsic": (
        "float sin(float x) { return 7; }",
        "return sin(0.0) + sin(float2(0)).x;",
        7,
    ),
    "the most constrained generic wins": (
        """interface A {} interface B : A {} struct S : B {}
        int g<T>(T t) { return 1; } int g<T : A>(T t) { return 2; } int g<T : B>(T t) { return 3; }""",
        "return g(S()) * 10 + g(1);",
        31,
    ),
    "a static method may share an instance method's name and types": (
        "struct S { int v; static int g(S s) { return s.v + 1; } int g() { return 2 * g(this); } }",
        "return S(3).g();",
        8,
    ),
    "a prototype lends its defaults to the definition": (
        "int g(int a, int b = 5); int g(int a, int b) { return a * b; }",
        "return g(2);",
        10,
    ),
    "sizes are equal if their polynomials are": (
        """int g<let N : int>(int a[N]) { return N; }
        int h<let N : int, let M : int>() { int a[2 * (N + M)]; int b[M + N + N + M] = a; return g(b); }""",
        "return h<2, 3>();",
        10,
    ),
    "an unsized parameter takes any length": (
        "int g(int a[]) { return a.getCount(); }",
        "int a[] = {1, 2, 3}; int b[5]; return g(a) * 10 + g(b);",
        35,
    ),
    "constants fold at their width": (
        "static const int2 v = int2(3, 4) * 2; static const uint8_t wrapped = uint8_t(200) + uint8_t(100);",
        "int a[v.y + wrapped + max(1, 2)]; return a.getCount();",
        8 + 44 + 2,
    ),
    "a narrow shift can empty its type": ("", "uint8_t a = 1; return (a << 8) + (-2147483648 is int);", 1),
    "a compound assignment converts its right side first": ("", "int i = -6; i /= 2u; return i;", -3),
    "a compound assignment finds its place once": (
        "int bump(inout int i) { i++; return 10; }",
        "int a[3] = {}; int i = 0; a[i++] += 1; a[i] += bump(i); return a[0] * 100 + a[1] + i * 1000;",
        2110,
    ),
    "lists may be flat or partial": (
        "struct P { int2 v; int w = 9; }",
        "P p[3] = {1, 2, 3, {int2(4, 0)}}; return p[0].w * 1000 + p[1].v.x * 100 + p[1].v.y * 10 + p[2].w;",
        3409,
    ),
    "an initialiser sees earlier fields": (
        "struct S { int a = 2; int b = a * 3; }",
        "S s = {5}; return s.b + S().b;",
        21,
    ),
    "a struct inherits fields and methods": (
        "struct A { int a; int twice() { return 2 * a; } } struct B : A { int b; }",
        "B b = {3, 4}; A a = b; return b.twice() + b.b + a.a;",
        13,
    ),
    "a write through a property gets and then sets": (
        """struct S { float2 half_; property float2 v { get { return half_ * 2; } set { half_ = newValue / 2; } } }
        void add(inout float x) { x += 10; }""",
        "S s = {float2(1, 2)}; s.v.x += 4; add(s.v.y); s.v.x++; return s.half_.x * 100 + s.half_.y;",
        357,
    ),
    "a subscript may take several indices": (
        """struct G { int cells[4];
            __subscript(int r, int c) -> int {
                get { return cells[2 * r + c]; } set { cells[2 * r + c] = newValue; } } }""",
        "G g; g[1, 0] = 4; g[1, 0] *= 2; return g.cells[2];",
        8,
    ),
    "operators are overloaded outside or inside a type": (
        """struct V { int x; V operator-(V o) { return {x - o.x}; } int operator()(int k) { return k * x; } }
        V operator+(V a, V b) { return {a.x + b.x}; }""",
        "V v = V(5) + V(2) - V(1); v += v; return v(2);",
        24,
    ),
    "flags count in powers of two": ("[Flags] enum E { None = 0, A, B, C }", "return int(E.A | E.C);", 5),
    "a field, a static method or a conversion meets a requirement": (
        """interface I { property int p { get; set; } float g(int x); static const int N; }
        struct S : I { int p; static int g(float x, int k = 2) { return int(x) * k; } static const int N = 3; }
        float use<T : I>(T t) { int a[T.N]; t.p += 1; return t.g(t.p) + a.getCount(); }""",
        "return use(S(4));",
        13,
    ),
    "the most derived default applies": (
        """interface A { int g() { return 1; } } interface B : A { int g() { return 2; } }
        struct X : A { int g(int other) { return 9; } } struct Y : B {} struct Z : B { override int g() { return 3; } }
        int use<T : A>(T t) { return t.g(); }""",
        "return use(X()) * 100 + use(Y()) * 10 + use(Z());",
        123,
    ),
    "a type's own conformance beats a blanket one": (
        """interface A {} interface I { int g(); } extension<T : A> T : I { int g() { return 1; } }
        struct X : A {} struct Y : A, I { int g() { return 2; } } int use<T : I>(T t) { return t.g(); }""",
        "return use(X()) * 10 + use(Y());",
        12,
    ),
    "associated types carry their constraints": (
        """interface A { associatedtype V; V get(); }
        interface B { associatedtype Part : A where Part.V == int; Part part(); }
        struct X : A { typealias V = int; int get() { return 6; } }
        struct Y : B { typealias Part = X; X part() { return {}; } }
        int use<T : B>(T t) { return t.part().get() + 1; }""",
        "return use(Y());",
        7,
    ),
    "a conjunction asks for both": (
        """interface A { int a(); } interface B { int b(); } typealias Both = A & B;
        struct S : A, B { int a() { return 1; } int b() { return 2; } }
        int use<T : Both>(T t) { return t.a() + t.b(); }""",
        "return use(S());",
        3,
    ),
    "an optional constraint is tested": (
        """interface I { int g(); } struct S : I { int g() { return 5; } }
        int use<T>(T t) where optional T : I { if (T is I) return t.g(); return 1; }""",
        "return use(S()) * 10 + use(2.0);",
        51,
    ),
    "a dynamic value is changed, tested and cast": (
        """interface I { [mutating] void grow(); static int kind(); }
        struct A : I { int n; [mutating] void grow() { n += 1; } static int kind() { return 1; } }
        struct B : I { int n; [mutating] void grow() { n *= 2; } static int kind() { return 2; } }""",
        """I all[2] = {A(3), B(3)}; int sum = 0;
        for (int i = 0; i < 2; i++) { all[i].grow(); if (let b = all[i] as B) sum += b.n; sum += all[i].kind() * 10; }
        return sum + (all[0] is A ? 100 : 0);""",
        136,
    ),
    "optionals convert": (
        "Optional<int> g(int x) { return x > 0 ? x : none; }",
        "Optional<float> a = g(2), b = g(0); return a.value + (b == none ? 10 : 0);",
        12,
    ),
    "tuples swizzle, join and compare": (
        "",
        """let t = concat(makeTuple(1, 2.5), makeTuple(true));
        return countof(t) + t._1_0._0 + (t._0_1 < makeTuple(1, 3.0));""",
        6.5,
    ),
    "namespaces reopen and are used": (
        "namespace a.b { int g() { return 1; } } namespace a { using b; int h() { return g() + 1; } } using a;",
        "return h() * 10 + ::a::b::g();",
        21,
    ),
    "deferred statements run last, in reverse, on every exit": (
        """int g(inout int log) { defer log = log * 10 + 1;
            for (int i = 0; i < 3; i++) { defer log = log * 10 + 2; if (i == 1) return log; } return 0; }""",
        "int log = 0; int seen = g(log); return seen * 1000 + log;",
        2221,
    ),
    "a later case sees an earlier one's variable": (
        "int g(int k) { switch (k) { case 0: int v = 5; case 1: return v + 1; } return 0; }",
        "return g(0);",
        6,
    ),
    "a long sum": ("", "float x = 1; return x" + " + x" * 1999 + ";", 2000),
    "a long chain of conditions": (
        "",
        "int i = 400; return " + "".join(f"i == {k} ? {2 * k} : " for k in range(500)) + "0;",
        800,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_meaning(interpret, name):
    declarations, body, expected = PROGRAMS[name]

    assert interpret(f"{declarations} float f() {{ {body} }}").f() == expected


DERIVATIVES = {
    "through generic arithmetic": (
        "[Differentiable] T cube<T : IFloat>(T x) { return x * x * x; }",
        "return cube(x);",
        12,
    ),
    "through accessors": (
        """struct S : IDifferentiable { float v;
            property float p { [Differentiable] get { return v * v; } [Differentiable] set { v = 3 * newValue; } } }""",
        "S s = {x}; s.p += x; return s.v;",
        3 * (2 * 2 + 1),
    ),
    "through a requirement on `This`": (
        """interface I { [Differentiable] static This times(This a, This b); }
        extension float : I { [Differentiable] static float times(float a, float b) { return a * b; } }
        [Differentiable] T square<T>(T x) where T : I, IDifferentiable { return T.times(x, x); }""",
        "return square(x);",
        4,
    ),
    "through tuples and optionals": (
        "[Differentiable] Optional<Tuple<float, float>> g(float x) { return makeTuple(x, x * x); }",
        "if (let t = g(x)) return t._0 * t._1; return 0;",
        12,
    ),
    "through a conditional": ("", "Conditional<float, true> c = x * x; return c.get().value;", 4),
    "by a custom derivative of an intrinsic": (
        "[BackwardDerivativeOf(floor)] void same(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, d); }",
        "return 5 * floor(x);",
        5,
    ),
    "by the custom derivative of a generic": (
        """float g<let N : int>(float x) { return x; }
        [BackwardDerivativeOf(g)]
        void bwd<let N : int>(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, N * d); }""",
        "return g<3>(x) + g<4>(x);",
        7,
    ),
    "by a custom derivative with respect to `this`": (
        """struct S : IDifferentiable { float v; [BackwardDerivative(bwd)] float g() { return v; }
            static void bwd(inout DifferentialPair<S> s, float d) { s = diffPair(s.p, S(9 * d)); } }""",
        "return S(x).g();",
        9,
    ),
    "of a bound method": (
        "struct S : IDifferentiable { float k; [Differentiable] float g(float x) { return k * x * x; } }",
        "S s = {3}; return fwd_diff(s.g)(diffPair(x, 1.0)).d;",
        6,
    ),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivative_at_two(interpret, name):
    declarations, body, expected = DERIVATIVES[name]
    module = interpret(f"{declarations} [Differentiable] float f(float x) {{ {body} }}")

    assert module.f.vjp((2.0,), 1.0)["x"] == approx(expected)


def test_the_example_in_the_manual(interpret):
    page = (Path(__file__).parents[3] / "docs" / "language.md").read_text()
    module = interpret(next(x.split("```")[0] for x in page.split("```slang")[1:] if " slope(" in x))

    assert module.slope({"colour": [3, 4, 0], "range": 10}, 2.0) == approx(-2 * 5 / 2**3)

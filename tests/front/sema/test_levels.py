"""Levels of differentiability: in conformance, in calls, and in what happens to a derivative on its way out."""

import itertools

import pytest

from slangdiff.errors import CompileError
from slangdiff.front.sema.program import check_text

NONE, FORWARD, BACKWARD = range(3)
REQUIRED = {NONE: "", FORWARD: "[ForwardDifferentiable]", BACKWARD: "[Differentiable]"}
WAYS = {
    "": NONE,
    "[ForwardDifferentiable]": FORWARD,
    "[ForwardDerivative(fwd)]": FORWARD,
    "[BackwardDifferentiable]": BACKWARD,
    "[Differentiable]": BACKWARD,
    "[BackwardDerivative(bwd)]": BACKWARD,
    "[TreatAsDifferentiable]": BACKWARD,
    "[PrimalSubstitute(substitute)]": BACKWARD,
}
# Each has the requirement on its first line and the method on its second, then the type of the method's result.
KINDS = {
    "method": (
        "interface I { NEED float f(float x); }",
        "struct S : I { HAVE float f(float x) { return x; } }",
        "float",
    ),
    "static": (
        "interface I { NEED static float f(float x); }",
        "struct S : I { HAVE static float f(float x) { return x; } }",
        "float",
    ),
    "constructor": (
        "interface I { NEED __init(float x); }",
        "struct S : I, IDifferentiable { HAVE __init(float x) {} }",
        "S",
    ),
    "subscript": (
        "interface I { __subscript(float x) -> float { NEED get; } }",
        "struct S : I { __subscript(float x) -> float { HAVE get { return x; } } }",
        "float",
    ),
    "setter": (
        "interface I { property float p { NEED [nonmutating] set; } }",
        "struct S : I { property float p { HAVE [nonmutating] set {} } }",
        "void",
    ),
    "inherited": (
        "interface J { NEED float f(float x); } interface I : J {}",
        "struct S : I { HAVE float f(float x) { return x; } }",
        "float",
    ),
    "extension": (
        "interface I { NEED float f(float x); } struct S {}",
        "extension S : I { HAVE float f(float x) { return x; } }",
        "float",
    ),
    "generic": (
        "interface I { NEED float f<let N : int>(float x); }",
        "struct S : I { HAVE float f<let N : int>(float x) { return x; } }",
        "float",
    ),
    "override": (
        "interface I { NEED float f(float x) { return x; } }",
        "struct S : I { HAVE override float f(float x) { return x; } }",
        "float",
    ),
}


def derivatives_for(result):
    pair, cotangent = ("void", "") if result == "void" else (f"DifferentialPair<{result}>", f", {result} d")
    returns = "" if result == "void" else "return {};"
    return f"""
        {pair} fwd(DifferentialPair<float> x) {{ {returns} }}
        void bwd(inout DifferentialPair<float> x{cotangent}) {{}}
        [Differentiable] {result} substitute(float x) {{ {result.replace("void", "int")} r; {returns and "return r;"} }}
    """


def errors(text):
    try:
        check_text(text)
    except CompileError as failure:
        return [diagnostic for diagnostic in failure.diagnostics if diagnostic.severity == "error"]
    return []


@pytest.mark.parametrize("kind", KINDS)
def test_a_requirement_is_met_only_at_its_level_or_above(kind):
    requirement, method, result = KINDS[kind]
    for (needed, need), (have, level) in itertools.product(REQUIRED.items(), WAYS.items()):
        text = "\n".join([requirement.replace("NEED", need), method.replace("HAVE", have), derivatives_for(result)])

        found = [(each.line, [note.span.line for note in each.notes]) for each in errors(text)]

        assert found == ([] if level >= needed else [(2, [1])]), text


PREAMBLE = """
    float plain(float x) { return x; }
    void plainOut(float x, out float y) { y = x; }
    float plainWith(float x, no_diff float k) { return x * k; }
    [ForwardDifferentiable] float forward(float x) { return x; }
    [Differentiable] T identity<T>(T x) { return x; }
    struct Flat { float v; }
    struct Mixed : IDifferentiable { float v; no_diff float fixed; }
    [Differentiable] Flat flatten(float x) { Flat flat; flat.v = x; return flat; }
    struct Token { int id; }
    Token classify(float x) { return {int(x)}; }
    [Differentiable] float weigh(Token token, float x) { return token.id * x; }
    static float stash;
    void put(float x) { stash = x; }
    float get() { return stash; }
    RWStructuredBuffer<float> buffer;
    [BackwardDerivative(load_bwd)] float load(int i) { return buffer[i]; }
    void load_bwd(int i, float d) { buffer[i] += d; }
    [BackwardDerivative(store_bwd)] void store(float x) { buffer[0] = x; }
    void store_bwd(inout DifferentialPair<float> x) { x = diffPair(x.p, buffer[1]); }
"""


def lost_in(body, mark="[Differentiable]"):
    return [each.message for each in errors(f"{PREAMBLE} {mark} float f(float x, int n) {{ {body} }}")]


@pytest.mark.parametrize(
    "body",
    [
        "return plain(x);",
        "float y = plain(x * 2); return sin(y) + x;",
        "float y; plainOut(x, y); return y;",
        "return forward(x);",
        "return identity(x);",
        "return plain(load(n));",
        "store(plain(x)); return 0;",
        "float a = 0, b = 0; for (int i = 0; i < n; i++) { a = plain(b); b = x; } return a;",
        "float y = x; while (true) { y = plain(y); if (n > 0) break; y = x; } return y;",
        "float y = 0; switch (n) { case 0: y = plain(x); case 1: return y; } return 0;",
        "float a[2]; a[n] = plain(x); a[0] = x; return a[1];",
        "Flat flat; flat.v = x; return flat.v;",
        "Flat flat = {x}; return flat.v;",
        "return flatten(x).v;",
        "Mixed m; m.fixed = x; return m.fixed;",
        "stash = x; return get();",
        "put(x); return stash;",
        "buffer[0] = x; return buffer[n];",
        "return reinterpret<float2>(x).x;",
    ],
)
def test_a_lost_derivative_that_reaches_an_output_is_one_error(body):
    (message,) = lost_in(body)

    assert "derivative" in message


@pytest.mark.parametrize(
    "body",
    [
        "return no_diff plain(x);",
        "return plain(detach(x));",
        "return plain(n) * x;",
        "return weigh(classify(x), x);",
        "return plainWith(2, x);",
        "return plain(x) > 0 ? x : -x;",
        "float a[2] = {x, x}; return a[int(plain(x))];",
        "return floor(plain(x)) + step(0, plain(x));",
        "float y = plain(x); y = x; return y;",
        "float y = x; if (n > 0) { y = plain(x); return 0; } return y;",
        "float y; no_diff plainOut(x, y); return y;",
        "Mixed m; m.fixed = x; m.v = x; return m.v;",
        "Mixed m; m.v = plain(x); m.v = x; return m.v;",
        "Mixed m = {x, 1}; return plain(m.fixed);",
        "no_diff float y = x; return plain(y);",
        "buffer[0] = x; return x;",
    ],
)
def test_a_derivative_may_be_dropped_on_purpose_or_where_it_cannot_matter(body):
    assert lost_in(body) == []


def test_a_forward_function_may_call_a_forward_one():
    assert lost_in("return forward(x);", "[ForwardDifferentiable]") == []


def test_the_body_of_a_function_treated_as_differentiable_is_not_checked():
    assert lost_in("return plain(x);", "[TreatAsDifferentiable]") == []


@pytest.mark.parametrize("call", ["fwd_diff(plain)(p)", "bwd_diff(forward)(p, 1)", "fwd_diff(load)(0)"])
def test_a_derivative_that_a_function_lacks_cannot_be_taken(call):
    (error,) = errors(f"{PREAMBLE} void f() {{ var p = diffPair(1.0); {call}; }}")

    assert f"`{call[:8]}` cannot be applied" in error.message


def test_a_body_beside_a_custom_derivative_for_one_mode_gets_a_warning():
    program = check_text("""
        [Differentiable] [BackwardDerivative(bwd)] float f(float x) { return x; }
        void bwd(inout DifferentialPair<float> x, float d) {}
    """)

    assert [each.message for each in program.warnings] == ["the forward derivative of `f` comes from its body"]


def test_a_loss_that_would_hide_behind_an_interface_gets_a_warning():
    program = check_text("""
        struct Flat { float v; }
        interface I { [Differentiable] Flat wrap(float x); }
        struct S : I { [Differentiable] Flat wrap(float x) { Flat flat; flat.v = x; return flat; } }
    """)

    assert [each.message for each in program.warnings] == ["a derivative is lost in storing to `flat.v`"]

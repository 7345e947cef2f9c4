"""Past a limit there is a clear refusal, or slower code with the same answers."""

import pytest
from inspection import finished, nodes
from pytest import approx

import slangdiff as sd
from slangdiff.ir.nodes import Call


def function(body, before=""):
    return f"{before}\n[Differentiable] float f(float x, int n) {{ float y = 1;\n{body}\nreturn y; }}"


def loops(depth, count, attribute=""):
    return "".join(f"{attribute} for (int i{k} = 0; i{k} < {count}; i{k}++) " for k in range(depth)) + "y *= x;"


def chain(length, call):
    links = [f"[Differentiable] float g{k + 1}(float x) {{ {call.format(f'g{k}')} }}" for k in range(length)]
    return function(f"y = g{length}(x);", " ".join(["[Differentiable] float g0(float x) { return x * x; }", *links]))


JOURNAL = "[MaxIters(2000000000)] for (int i = 0; i < n; i++) { y *= x * b[0]; b[0] += 1; }"
REFUSED = {
    "nesting loops more than 32 deep": function(loops(33, "n")),
    "nesting derivatives more than 8 deep": chain(30, "return fwd_diff({})(diffPair(x, 1.0)).d;"),
    "`a` has 10,000,000,000": function("float a[100000][100000]; a[n][n] = x; y = a[n + 1][n];"),
    "`s` has 100,000,000": function("s[n] = 1; y = s[n + 1] * x;", "static float s[100000000];"),
    "lower `.MaxIters.`": function(JOURNAL, "RWStructuredBuffer<float> b;"),
    "nested too deeply": function("if (x < 1) {" * 300 + "}" * 300),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_limit(interpret, message):
    with pytest.raises(sd.CompileError, match=message):
        interpret(REFUSED[message]).f.vjp((1.0, 1), 1.0)


def test_loops_at_the_limit_differentiate(interpret):
    assert interpret(function(loops(32, "n"))).f.jvp((3.0, 1), (1.0,)) == (3, 1)


def test_a_nest_too_large_to_unroll_keeps_its_outer_loops():
    assert len(nodes(finished(function(loops(14, 4, "[ForceUnroll]"))))) < 15_000


def test_a_chain_of_calls_under_branches_does_not_become_deep_nesting(interpret):
    source = chain(30, "if (x < 99) return {}(x + 1); return 0;")
    assert nodes(finished(source), Call)
    assert interpret(source).f.vjp((2.0, 0), 1.0)["x"] == approx(2 * (2 + 30))

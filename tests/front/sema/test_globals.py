"""A derivative that is stored to a global is lost, which matters only if the value is read on to an output."""

import pytest

import slangdiff as sd

HELPERS = """
    struct Stats { float last, sum; }
    static float seen, other, history[2];
    static float3 colour;
    static Stats stats;
    [Differentiable] void put(out float place, float x) { place = x; }
    [Differentiable] void copy() { other = seen; }
    [Differentiable] void keep(float x) { other = x; }
    [Differentiable] void total() { stats.sum += stats.last; }
"""


def program(statements, term="0"):
    return f"""{HELPERS}
        [Differentiable] float part(float x) {{ {statements} return x * x; }}
        [Differentiable] float f(float x) {{ return part(x) + part(2 * x) + {term}; }}
    """


@pytest.mark.parametrize(
    "statements",
    [
        "seen = x;",
        "seen = other = x;",
        "seen += x;",
        "seen = max(seen, x);",
        "history[int(x) % 2] += x;",
        "colour.xy = x;",
        "stats.last = x; stats.sum += x;",
        "put(seen, x);",
    ],
)
def test_a_global_that_reaches_no_output_loses_nothing(interpret, statements):
    assert interpret(program(statements)).f.vjp((3.0,), 1.0)["x"] == 2 * 3 + 8 * 3


@pytest.mark.parametrize(
    ("statements", "term"),
    [
        ("seen = x;", "seen"),
        ("seen += x;", "seen"),
        ("float before = seen; seen = x; x += before;", "0"),
        ("x = (seen += x);", "0"),
        ("put(seen, x);", "seen"),
        ("seen = x; copy();", "other"),
        ("seen = x; keep(seen);", "other"),
        ("stats.last = x; total();", "stats.sum"),
    ],
)
def test_a_global_that_reaches_an_output_is_an_error(statements, term):
    with pytest.raises(sd.CompileError, match="a derivative is lost in storing to"):
        sd.loads(program(statements, term))

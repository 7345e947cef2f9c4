"""`throw`, `try` and `catch`."""

import pytest

import slangdiff as sd

CHECKS = """
    enum Odd { One = 1, Other }
    struct Large { int by; }
    static int trace = 0;
    int note(int digit) { trace = 10 * trace + digit; return digit; }
    int halved(int n, int scale = 1) throws Odd { note(1); if (n % 2 == 1) throw Odd.One; return scale * n / 2; }
    int small(int n) throws Large { defer note(2); if (n > 4) throw Large(n - 4); return n; }
"""


def test_an_error_goes_to_the_nearest_catch_of_its_type_past_what_is_deferred(anywhere):
    module = anywhere(f"""{CHECKS}
        int inner(int n) throws Large {{
            defer note(3);
            do {{
                defer note(4);
                return try small(try halved(n));
            }} catch (odd : Odd) {{ return -int(odd); }}
        }}
        int2 f(int n) {{
            int result;
            do result = try inner(n); catch (Large large) result = 100 + large.by;
            return int2(result, trace);
        }}
    """)
    assert module.f([6, 7, 20]).tolist() == [[3, 1243], [-1, 143], [106, 1243]]


def test_an_expression_stops_where_a_try_throws(interpret):
    module = interpret(f"""{CHECKS}
        int f(int n) {{
            for (int i = 0; i < 2; i++) do {{
                if (n < 0) note(9);
                else if (n > 1 && note(5) + try halved(n + i) + note(6) > 13) note(n > 6 ? try small(n) : 7);
            }} catch {{ note(8); }}
            return trace;
        }}
    """)
    assert module.f([-1, 0, 2, 6, 8]).tolist() == [99, 0, 516_518, 5167_518, 51628_518]


def test_the_host_gets_the_error_beside_the_result(interpret):
    result, thrown = interpret(CHECKS).small([3, 9])

    assert (result.tolist(), thrown["hasValue"].tolist(), thrown["value"]["by"].tolist()) == ([3, 0], [0, 1], [0, 5])


def test_the_derivative_is_that_of_the_path_taken_and_travels_with_the_error(interpret):
    source = """
        struct Excess : IDifferentiable { float by; }
        [Differentiable] float cube(float x) throws Excess { if (x > 2) throw Excess(x * x); return x * x * x; }
        [Differentiable] float f(float x) { do return 5 * try cube(x); catch (e : Excess) return 7 * e.by; }
    """
    assert interpret(source).f.vjp(([1.0, 3.0],), 1.0)["x"].tolist() == [15, 42]
    with pytest.raises(sd.CompileError, match="a derivative is lost"):
        interpret(source.replace(" : IDifferentiable", ""))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return halved(n);", "needs `try`"),
        ("return try halved(n);", "nothing catches this `Odd`"),
        ("do return try halved(n); catch (e : Large) return 0;", "nothing catches this `Odd`"),
        ("do { defer throw Odd.One; } catch {} return n;", "nothing catches this `Odd`"),
        ("do return try note(n); catch return 0;", "a function that `throws`"),
        ("do { while (try halved(n) > 0) n--; } catch {} return n;", "condition or the step of a loop"),
    ],
)
def test_an_error_that_would_go_unseen_is_refused(interpret, body, message):
    with pytest.raises(sd.CompileError, match=message):
        interpret(f"{CHECKS} int f(int n) {{ {body} }}").f(1)

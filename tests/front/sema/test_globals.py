"""A derivative that is stored to a global is lost, which matters only if the value is read on to an output."""

import numpy as np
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
    [Differentiable] void keep_both(float x, float y) { seen = x; other = y; }
    [Differentiable] void keep_sum(Stats given) { other = given.sum; }
    [Differentiable] void count() { seen = 2 * seen; other = 0 * other; }
    void plain(float x, float y) { seen = x; put(other, y); }

    RWStructuredBuffer<float> notes, weights;
    struct Holder { RWStructuredBuffer<float> held, spare; }
    RWStructuredBuffer<float> the_notes() { return notes; }
    [Differentiable] float store(RWStructuredBuffer<float> into, float x) { into[0] = x; return x; }
    [Differentiable] void relay(Holder holder, float x) { store(holder.held, x); }
    [Differentiable] void move(RWStructuredBuffer<float> from, RWStructuredBuffer<float> to) { to[0] = from[0]; }
    [Differentiable] float store_then_read(RWStructuredBuffer<float> into, float x) { into[0] = x; return notes[0]; }
    [Differentiable] void store_any<T : IDifferentiable>(RWStructuredBuffer<T> into, T x) { into[0] = x; }
    void plain_store(RWStructuredBuffer<float> into, float x) { into[0] = x; }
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
    "statements",
    [
        "seen = x; keep_both(seen, 1);",
        "seen = x; count();",
        "stats.last = x; keep_sum(stats);",
        "plain(x, 1);",
    ],
)
def test_a_loss_reaches_only_the_globals_that_a_callee_moves_it_to(interpret, statements):
    module = interpret(f"{HELPERS} [Differentiable] float f(float x) {{ {statements} return x * x + other; }}")

    assert module.f.vjp((3.0,), 1.0)["x"] == 2 * 3


@pytest.mark.parametrize(
    "statements",
    [
        "x = store(notes, x);",
        "plain_store(notes, x);",
        "relay({ notes, weights }, x);",
        "notes[0] = x; move(weights, notes);",
        "Holder h; h.held = notes; h.spare = weights; relay(h, x);",
        "var h = Holder(notes, weights); h.held[0] = x;",
    ],
)
def test_a_store_to_one_buffer_loses_nothing_in_another_of_its_type(interpret, statements):
    buffers = {"notes": np.zeros(1, np.float32), "weights": np.float32([5])}
    _, slope = interpret(program(statements, "x * weights[0]")).f.jvp({"x": 3.0, **buffers}, {"x": 1.0})

    assert slope == 2 * 3 + 8 * 3 + 5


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
        ("seen = x; keep_both(1, seen);", "other"),
        ("stats.sum = x; keep_sum(stats);", "other"),
        ("store(notes, x);", "notes[0]"),
        ("relay({ notes, weights }, x);", "notes[0]"),
        ("var alias = notes; alias[0] = x;", "notes[0]"),
        ("var alias = notes; notes[0] = x; x += alias[0];", "0"),
        ("Holder h; h.spare = notes; h.held = h.spare; relay(h, x);", "notes[0]"),
        ("store_any(notes, x);", "notes[0]"),
        ("store(the_notes(), x);", "notes[0]"),
        ("notes[0] = x; move(notes, weights);", "weights[0]"),
        ("x += store_then_read(notes, x);", "0"),
    ],
)
def test_a_global_that_reaches_an_output_is_an_error(statements, term):
    with pytest.raises(sd.CompileError, match="a derivative is lost in storing to"):
        sd.loads(program(statements, term))


@pytest.mark.parametrize(("statements", "term"), [("plain(1, x);", "other"), ("plain_store(notes, x);", "notes[0]")])
def test_a_function_that_is_not_differentiable_loses_what_it_stores(statements, term):
    with pytest.raises(sd.CompileError, match="is not differentiable"):
        sd.loads(f"{HELPERS} [Differentiable] float f(float x) {{ {statements} return {term}; }}")


def test_a_global_that_a_callee_stores_to_a_tensor_is_an_error():
    with pytest.raises(sd.CompileError, match="a derivative is lost in storing to"):
        sd.loads("""
            static float seen;
            [Differentiable] void flush(DiffTensorView<float> t) { t.store(0, seen); }
            [Differentiable] void f(DiffTensorView<float> t, float x) { seen = x; flush(t); }
        """)

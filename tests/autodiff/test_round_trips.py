"""A derivative that goes into a buffer or a global and comes back is refused, however the two places are named."""

import numpy as np
import pytest

import slangdiff as sd

HELPERS = """
    typealias Cells = RWStructuredBuffer<float>;
    interface IPeek { [Differentiable] float peek(); }
    struct Pair : IPeek {
        Cells a, b;
        [Differentiable] float peek() { return a[0]; }
        [Differentiable] void put(float y) { a[0] = y; }
    }
    struct OfNotes : IPeek { [Differentiable] float peek() { return notes[0]; } }
    struct OfSeen : IPeek { [Differentiable] float peek() { return seen; } }
    uniform Pair one, two;
    Cells notes, many[2];
    uniform TensorView<float> view;
    RWByteAddressBuffer bytes;
    static float seen;
    static Cells chosen;

    [Differentiable] float named() { return one.a[0]; }
    [Differentiable] float first(Cells cells[2]) { return cells[0][0]; }
    [Differentiable] float generic<T : IPeek>(T t) { return t.peek(); }
    [Differentiable] float dynamic(IPeek t) { return t.peek(); }
    [Differentiable] float across(Pair to, Pair from, float y) { to.put(y); return from.peek(); }
    [Differentiable] float scaled(float x) { return x * named(); }
    [Differentiable] void fill(out float cells[20]) { cells[3] = named(); }
    void plain(Pair to, float y) { to.a[0] = y; }
"""
LOST = "a derivative is lost in storing to"


def program(statements):
    return f"{HELPERS} [Differentiable] float f(float x) {{ float y = x * x, v = 1; {statements} return v * x; }}"


def arguments():
    def ones():
        return np.ones(1, np.float32)

    pairs = {name: {"a": ones(), "b": ones()} for name in ("one", "two")}
    return {"x": 2.0, **pairs, "notes": ones(), "many": [ones(), ones()], "view": ones(), "bytes": np.ones(1, "u4")}


@pytest.mark.parametrize(
    "statements",
    [
        "one.a[0] = y; v = named();",
        "one.put(y); v = one.peek();",
        "plain(one, y); v = named();",
        "v = across(one, one, y);",
        "many[0][0] = y; v = first(many);",
        "one.a[0] = y; v = generic(one);",
        "notes[0] = y; v = dynamic(OfNotes());",
        "seen = y; v = generic(OfSeen());",
        "view[0] = y; v = view[0];",
        "bytes.Store<float>(0, y); v = bytes.Load<float>(0);",
        "chosen = notes; chosen[0] = y; v = notes[0];",
        "one.a[0] = y; InterlockedAdd(one.a[0], 0, v);",
        "one.a[0] = y; two.put(named()); v = two.peek();",
        "one.a[0] = y; float cells[20]; fill(cells); v = cells[3];",
        "for (int i = 0; i < 2; i++) { v = named(); one.a[0] = y; }",
        "if (x > 0) one.a[0] = y; v = named();",
        "one.a[0] = y; v = fwd_diff(scaled)(diffPair(1.0, 1.0)).d;",
    ],
)
def test_it_runs_but_has_no_derivative(interpret, statements):
    f = interpret(program(statements)).f

    assert f(**arguments()) == 8
    with pytest.raises(sd.CompileError, match=LOST):
        f.jvp(arguments(), {"x": 1.0})
    with pytest.raises(sd.CompileError, match=LOST):
        f.vjp(arguments(), 1.0)


@pytest.mark.parametrize(
    ("statements", "slope"),
    [
        ("one.b[0] = y; v = named();", 1),
        ("v = across(one, two, y);", 1),
        ("v = named(); one.a[0] = y;", 1),
        ("if (x < 0) one.a[0] = y; else v = named();", 1),
        ("one.a[0] = y; v = named() > 3 ? 5 : 6;", 5),
        ("one.a[0] = y; v = floor(named());", 4),
        ("one.a[0] = detach(y); v = named();", 4),
        ("view[0] = y; v = detach(view[0]);", 4),
        ("view[0] = y; v = no_diff view.load(0);", 4),
        ("no_diff plain(one, y); v = named();", 4),
        ("one.a[0] = y; v = no_diff named();", 4),
        ("seen = y; seen = 3; v = generic(OfSeen());", 3),
        ("view[0] = view[0] + y; v = y;", 12),
    ],
)
def test_a_loss_that_reaches_no_output_or_is_meant_is_no_error(interpret, statements, slope):
    assert interpret(program(statements)).f.jvp(arguments(), {"x": 1.0})[1] == slope


def test_the_message_has_the_line_of_the_store_and_only_the_lost_input_is_refused(interpret):
    f = interpret("""[Differentiable] float f(TensorView<float> view, float x, float k) {
        view[0] = x * x;
        return view[0] * k;
    }""").f

    assert f.vjp((np.zeros(1, np.float32), 3.0, 1.0), 1.0, wrt="k") == {"k": 9}
    with pytest.raises(sd.CompileError, match=LOST) as caught:
        f.vjp((np.zeros(1, np.float32), 3.0, 1.0), 1.0, wrt="x")
    assert caught.value.diagnostics[0].line == 2


def test_a_derivative_in_the_shader_and_a_translated_one_are_refused(interpret):
    source = program("one.a[0] = y; v = named();")
    module = interpret(source + "float slope(float x) { return fwd_diff(f)(diffPair(x, 1.0)).d; }")

    with pytest.raises(sd.CompileError, match=LOST):
        module.slope(**arguments())
    for mode in ("fwd", "bwd", "grad"):
        with pytest.raises(sd.CompileError, match=LOST):
            sd.translate(module.f, mode=mode)


def test_a_store_to_a_differentiable_tensor_is_an_output(interpret):
    f = interpret("""[Differentiable] void f(TensorView<float> view, DiffTensorView<float> x, DiffTensorView<float> y) {
        view[0] = x[0];
        y[0] = view[0];
    }""").f
    view, x, y, d_y = np.ones((4, 1), np.float32)

    with pytest.raises(sd.CompileError, match=LOST):
        f.jvp((view, x, (y, d_y)), {"x": [1.0]})


def test_a_differentiable_tensor_carries_it_there_and_back(interpret):
    f = interpret("[Differentiable] float f(DiffTensorView<float> t, float x) { t[0] = x * x; return t[0] * x; }").f

    assert f.jvp((np.zeros(1, np.float32), 2.0), {"x": 1.0}) == (8, 12)
    assert f.vjp((np.zeros(1, np.float32), 2.0), 1.0, wrt="x") == {"x": 12}

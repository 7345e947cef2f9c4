"""A call that repeats an earlier one's shapes reuses its plan, and must still mean the same."""

import numpy as np
import pytest

import slangdiff as sd

SOURCE = "[Differentiable] float f(float x, float y) { return x * x * y; }"


def floats(*numbers):
    return np.array(numbers, np.float32)


def test_a_repeated_call_uses_its_own_arrays_and_returns_new_ones(anywhere):
    f = anywhere(SOURCE).f
    results = [f(floats(1, k), floats(2, 3)) for k in (1, 2, 3)]
    assert np.array_equal(results, [[2, 3], [2, 12], [2, 27]])
    assert f(y=floats(1, 2), x=floats(2, 3)).tolist() == [4, 18]
    assert f(floats(1, 9, 2, 9)[::2], floats(2, 3)).tolist() == [2, 12]


def test_a_shared_gradient_starts_from_zero_on_every_call(anywhere):
    f, y = anywhere(SOURCE).f, np.array(3, np.float32)
    for k in (1, 2, 3):
        out = {"x": floats(9, 9), "y": np.array(9, np.float32)}
        f.vjp((floats(1, k), y), floats(1, 1), out=out)
        assert out["x"].tolist() == [6, 6 * k] and out["y"] == 1 + k * k


@pytest.mark.parametrize("view", [lambda array: array, lambda array: array[:]], ids=["arrays", "views"])
def test_out_may_be_an_argument_in_a_later_call(interpret, view):
    f = interpret(SOURCE).f
    f.vjp((view(floats(1, 2)), floats(3, 4)), floats(1, 1), out={"x": view(floats(0, 0))})
    x = floats(1, 2)
    gradients = f.vjp((view(x), floats(3, 4)), floats(1, 1), out={"x": view(x)})
    assert x.tolist() == [6, 16] and gradients["y"].tolist() == [1, 4]


def test_a_later_call_is_still_refused_what_a_first_would_be(interpret):
    module = interpret(SOURCE + "float pick(bool on, float x) { return on ? x : 0.0; }")
    out = floats(0, 0)
    module.f.vjp((floats(1, 2), floats(3, 4)), floats(1, 1), out={"x": out})
    out.flags.writeable = False
    with pytest.raises(sd.ArgumentError, match="read-only"):
        module.f.vjp((floats(1, 2), floats(3, 4)), floats(1, 1), out={"x": out})
    module.pick(np.array([0, 1], np.uint32), floats(1, 2))
    with pytest.raises(sd.ArgumentError, match="from 0 to 1"):
        module.pick(np.array([0, 2], np.uint32), floats(1, 2))


def test_python_numbers_are_checked_in_every_call(interpret):
    f = interpret("float f(float x, float y, int n) { return x * y + n; }").f
    assert f(floats(1, 2), 0.5, 1).tolist() == [1.5, 2]
    with pytest.raises(sd.ArgumentError, match="`n`"):
        f(floats(1, 2), 0.5, 2**40)
    assert f(floats(1, 2), 3, -1).tolist() == [2, 5]

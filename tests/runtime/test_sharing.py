"""Arrays that are written and that share memory: the result is right, or the call is refused."""

import itertools

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from numpy.lib.stride_tricks import as_strided

import slangdiff as sd
from slangdiff.runtime.memory import overlaps_itself

SOURCE = """
    struct Two : IDifferentiable { float a; float b; }
    RWStructuredBuffer<float> cells;
    RWStructuredBuffer<Two> twos;
    [Differentiable] float product(float a, float b) { return a * b; }
    [Differentiable] float joined(Two v) { return v.a * v.b; }
    [Differentiable] float scaled(DiffTensorView t, float k) { return t[0] * k; }
    [Differentiable] void square(DiffTensorView x, DiffTensorView y, int i) { y[i] = x[i] * x[i]; }
    [Differentiable] void grow(DiffTensorView y, int i) { y[i] = y[i] * y[i]; }
    [numthreads(1, 1, 1)] void fill(uint i : SV_DispatchThreadID) { cells[i] = i; }
    [numthreads(1, 1, 1)] void fill_twos() { twos[0] = { 1, 2 }; }
"""
TWO = {"a": [1.0, 2.0], "b": [3.0, 4.0]}


def floats(*numbers):
    return np.array(numbers, np.float32)


def expanded(number, length=2):
    return as_strided(floats(number), (length,), (0,))


def refused():
    return pytest.raises(sd.ArgumentError, match="cannot share memory")


@pytest.fixture
def m(interpret):
    return interpret(SOURCE)


def test_cells_are_found_to_share_memory_exactly_when_two_have_one_address():
    for shape, steps in itertools.product([(2, 3, 2), (3, 1, 2)], itertools.product([-2, 0, 1, 3, 5], repeat=3)):
        places = [np.dot(index, steps) for index in np.ndindex(shape)]
        array = as_strided(np.zeros(100, np.uint8)[50:], shape, steps)
        assert overlaps_itself(array) == (len(set(places)) < len(places)), (shape, steps)


@pytest.mark.parametrize("is_repeat", [False, True])
@pytest.mark.parametrize(
    ("apart", "shared"),
    [
        (lambda g: (floats(0, 0), floats(0, 0)), lambda g: (floats(0, 0),) * 2),
        (lambda g: (g[:2], g[2:]), lambda g: (g[:2], g[1:3])),
        (lambda g: (g[::2], g[1::2]), lambda g: (g[::2], g[2::-2])),
        (lambda g: (g[::2], g[1::2]), lambda g: (g[::2], expanded(0))),
    ],
    ids=["same", "slices", "strided", "expanded"],
)
def test_out_may_not_share_memory_with_out(m, apart, shared, is_repeat):
    def vjp(out):
        return m.product.vjp(
            (floats(1, 2), floats(3, 4)), floats(1, 1), out=dict(zip("ab", out(floats(0, 0, 0, 0)), strict=True))
        )

    if is_repeat:
        assert {name: x.tolist() for name, x in vjp(apart).items()} == {"a": [3, 4], "b": [1, 2]}
    with refused():
        vjp(shared)


def test_out_may_be_the_arguments_or_the_cotangent(m):
    for _ in range(2):
        a, b, cotangent = floats(1, 2), floats(3, 4), floats(1, 10)
        m.product.vjp((a, b), cotangent, out={"a": cotangent[::-1], "b": b})
        assert (cotangent.tolist(), b.tolist()) == ([40, 3], [1, 20])


def test_out_for_members_and_tensors_may_not_share_memory(m):
    g = floats(0, 0)
    with refused():
        m.joined.vjp((TWO,), 1.0, out={"v": {"a": g, "b": g}})
    with refused():
        m.scaled.vjp((floats(1, 2), floats(3, 4)), 1.0, out={"t": g, "k": g})
    with refused():
        m.scaled.vjp(((floats(1, 2), g), floats(3, 4)), 1.0, out={"k": g})
    m.scaled.vjp(((floats(1, 2), g), floats(3, 4)), 1.0, out={"t": g})
    assert g.tolist() == [7, 0]


def test_a_structured_out_that_lacks_a_member_loses_no_gradient(m):
    out = np.zeros(2, [("a", "f4")])
    gradients = m.joined.vjp((TWO,), 1.0, out={"v": out})["v"]
    assert (out["a"].tolist(), gradients["a"].tolist(), gradients["b"].tolist()) == ([3, 4], [3, 4], [1, 2])
    assert m.joined.vjp((TWO,), 1.0, "v.b", {"v": out})["v"]["b"].tolist() == [1, 2]
    assert m.joined.vjp((TWO,), 1.0, "v.a", {"v": out})["v"] is out


def test_members_of_one_device_array_are_apart(m, new_queue):
    queue = new_queue()
    out = cl.array.to_device(queue, np.zeros(2, [("a", "f4"), ("b", "f4")]))
    m.joined.vjp((TWO,), 1.0, out={"v": out})
    assert out.get().tolist() == [(3, 1), (4, 2)]
    g = cl.array.to_device(queue, floats(0, 0, 0))
    with refused():
        m.joined.vjp((TWO,), 1.0, out={"v": {"a": g[:2], "b": g[1:]}})
    with refused():
        m.fill.dispatch(2, cells=cl.array.Array(queue, (2,), np.float32, strides=(0,), data=g.data))


def test_the_cells_of_what_is_written_in_place_may_not_share_memory(anywhere):
    m, x, g = anywhere(SOURCE), floats(1, 2), floats(0, 0)
    for call in (
        lambda: m.fill.dispatch(2, cells=expanded(0)),
        lambda: m.fill_twos.dispatch(1, twos={"a": g, "b": g}),
        lambda: m.square(x, expanded(0), [0, 1]),
        lambda: m.square.jvp((x, (g, expanded(0)), [0, 1]), {"x": 1.0}),
        lambda: m.square.vjp(((x, expanded(0)), (g, floats(1, 1)), [0, 1]), None),
        lambda: m.grow.vjp(((x, expanded(1)), [0, 1]), None),
    ):
        with refused():
            call()


def test_the_cotangent_of_a_sum_may_be_expanded(m):
    gradients = m.square.vjp((floats(1, 2), (floats(0, 0), expanded(10)), [0, 1]), None)
    assert gradients["x"].tolist() == [20, 40]

"""Structs from ordinary objects, and results that go into the caller's arrays."""

from collections import UserDict, namedtuple
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import slangdiff as sd

SOURCE = """
    struct Tint : IDifferentiable { float2 rgb; };
    struct Lamp : IDifferentiable { float power; Tint tint; float spare[2]; int count; };
    uniform Lamp sun;
    RWStructuredBuffer<float> log;

    [Differentiable] float glow(Lamp lamp) { return lamp.power * lamp.tint.rgb.y; }
    [Differentiable] float both(Lamp lamps[2]) { return glow(lamps[0]) + 10.0 * glow(lamps[1]); }
    float daylight() { return glow(sun); }
    Tint swapped(float2 rgb) { return { rgb.yx }; }
    bool is_large(float x) { return x > 1.0; }
    float advance(inout float x, float speed) { x += speed; return x * x; }
    void brighten(inout Tint tint) { tint.rgb *= 2.0; }
    float noted(float x) { log[0] = x; return x; }
"""
KINDS = {
    "dataclass": lambda **members: make_dataclass("Record", members)(**members),
    "named tuple": lambda **members: namedtuple("Record", members)(**members),
    "mapping": UserDict,
    "object": lambda **members: SimpleNamespace(**members, label="ignored"),
}


@pytest.fixture(scope="module")
def m():
    return sd.loads(SOURCE, device="interpreter")


@pytest.mark.parametrize("kind", KINDS)
def test_a_struct_may_be_any_object_with_the_members_that_are_read(m, kind):
    make = KINDS[kind]
    lamp = make(tint=make(rgb=[1.0, 3.0]), power=2.0)
    assert (m.glow(lamp), m.daylight(sun=lamp), m.both([lamp, lamp])) == (6, 6, 66)
    gradient = m.glow.vjp((lamp,), 1.0)["lamp"]
    assert (gradient["power"], gradient["tint"]["rgb"].tolist()) == (3, [0, 2])


def test_a_member_that_is_read_is_missed_even_without_optimising():
    glow = sd.loads(SOURCE, device="interpreter", optimize=False).glow
    assert glow({"power": 2.0, "tint": {"rgb": [1.0, 3.0]}}) == 6
    with pytest.raises(sd.ArgumentError, match=r"its member `tint` .* is missing"):
        glow(SimpleNamespace(power=2.0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_are_written_where_they_are_told_and_returned(m, dtype):
    x, squares = np.zeros(6, dtype)[::2], np.empty(3, dtype)
    results = m.advance(sd.inplace(x), [1, 2, 3], _result=squares)
    assert results[0] is squares and results[1] is x
    assert (x.tolist(), squares.tolist()) == ([1, 2, 3], [1, 4, 9])
    m.advance(x, 1.0)
    assert x.tolist() == [1, 2, 3]


def test_a_struct_or_a_bool_may_be_written_and_so_may_an_argument(m):
    rgb = np.float32([[1, 2], [3, 4]])
    m.swapped(rgb, _result={"rgb": rgb})
    m.brighten(sd.inplace(SimpleNamespace(rgb=rgb)))
    assert rgb.tolist() == [[4, 2], [8, 6]]
    assert m.is_large([0.0, 2.0], _result=np.empty(2, bool)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x: m.noted([1, 2], log=x, _result=np.empty(3)), r"`_result` wants the shape of the result, \(2,\)"),
        (lambda m, x: m.noted(1.0, log=x, _result=np.empty((), int)), "`_result` wants a dtype that can hold `float`"),
        (lambda m, x: m.noted(1.0, log=x, _result="numpy"), "`_result` wants a writable array"),
        (lambda m, x: m.noted([1, 2], log=x, _result=x), "`_result` and `log` are both written"),
        (lambda m, x: m.advance(sd.inplace(x), 1.0, _result=x), "are both written"),
        (lambda m, x: m.advance(sd.inplace(x), np.ones((3, 2))), "`x` wants the shape of the result"),
        (lambda m, x: m.advance(sd.inplace([0.0]), 1.0), "`x` wants a writable array"),
        (lambda m, x: m.advance(x, sd.inplace(x)), "`speed` is not an `inout` parameter"),
        (lambda m, x: m.brighten({"rgb": x}, _result=x), "returns nothing"),
    ],
)
def test_a_wrong_destination_is_refused_before_anything_is_written(m, call, message):
    x = np.zeros(2, np.float32)
    with pytest.raises(sd.ArgumentError, match=message):
        call(m, x)
    assert not x.any()

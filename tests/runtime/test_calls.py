"""Calling a function: broadcasting, the forms that arguments may take, and the form of results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

SOURCE = """
    struct Ray { float3 origin; float length; int bounces; }
    struct Scene { Ray rays[2]; float gain; }
    uniform float exposure;
    uniform float2 unused;
    StructuredBuffer<float> table;

    float3 scale(float3 v, float k) { return v * k; }
    float2 apply(float2x3 m, float3 v) { return mul(m, v); }
    float corner(float2 points[3]) { return points[2].x; }
    double halve(double x) { return x / 2; }
    uint next(uint n) { return n + 1; }
    bool flip(bool b) { return !b; }
    int divide(int a, int b, out int remainder, inout float calls) { remainder = a % b; calls += 1; return a / b; }
    void negate(inout float x[2]) { x[0] = -x[0]; x[1] = -x[1]; }
    void nothing(float x) {}
    Ray extend(Ray ray) { ray.length *= 2; ray.bounces++; return ray; }
    float reach(Scene scene) { return scene.gain * (scene.rays[0].length + scene.rays[1].origin.z); }
    float exposed(int i) { return exposure * table[i]; }
"""
RAY = np.dtype([("bounces", "i8"), ("origin", "f8", 3), ("length", "f4")])


@pytest.fixture(scope="module")
def m(interpret):
    return interpret(SOURCE)


def test_arguments_go_by_position_or_by_name(m):
    assert_array_equal(m.scale([1, 2, 3], k=2), [2, 4, 6])
    assert_array_equal(m.scale(k=2, v=(1, 2, 3)), [2, 4, 6])


def test_leading_axes_broadcast(anywhere):
    v, k = np.arange(15.0).reshape(5, 1, 3), np.arange(7.0).reshape(1, 7)
    assert_array_equal(anywhere(SOURCE).scale(v, k), v * k[..., None])


def test_trailing_axes_are_those_of_the_type(m):
    matrices, points = np.arange(24.0).reshape(4, 2, 3), np.arange(24.0).reshape(4, 3, 2)
    assert_array_equal(m.apply(matrices, [1, 2, 3]), matrices @ [1, 2, 3])
    assert_array_equal(m.corner(points), points[:, 2, 0])


def test_results_take_the_dtype_of_the_shader(m):
    results = m.scale(np.ones(3), 1), m.halve(np.float32(1)), m.next([2**32 - 1]), m.flip([True, False])
    assert [result.dtype for result in results] == [np.float32, np.float64, np.uint32, bool]
    assert [result.tolist() for result in results] == [[1, 1, 1], 0.5, [0], [False, True]]


def test_strided_read_only_unaligned_and_foreign_arrays_work(anywhere):
    scale, values = anywhere(SOURCE).scale, np.arange(60, dtype=np.float32).reshape(20, 3)
    frozen = values.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + values.tobytes(), np.float32, offset=1).reshape(20, 3)
    for v in (values[::-2], np.asfortranarray(values), values[1:], frozen, unaligned, values.astype(">f4")):
        assert_array_equal(scale(v, 2), 2 * v)


def test_an_empty_batch_gives_an_empty_result(m):
    assert m.scale(np.zeros((4, 0, 3)), 2).shape == (4, 0, 3)
    assert m.scale([], []).shape == (0, 3)


def test_the_return_value_comes_first_then_out_and_inout_parameters(m):
    quotient, remainder, calls = m.divide([7, 9], 4, 0.5)
    assert (quotient.tolist(), remainder.tolist(), calls.tolist()) == ([1, 2], [3, 1], [1.5, 1.5])
    assert m.nothing(1.0) is None


def test_an_inout_argument_is_not_mutated(m):
    x = np.array([1, 2], np.float32)
    assert_array_equal(m.negate(x), [-1, -2])
    assert_array_equal(x, [1, 2])


@pytest.mark.parametrize(
    "rays",
    [
        {"origin": [0, 0, 1], "length": [1, 2], "bounces": 3},
        [{"origin": [0, 0, 1], "length": length, "bounces": 3} for length in (1, 2)],
        np.array([(3, (0, 0, 1), 1), (3, (0, 0, 1), 2)], RAY),
    ],
    ids=["dict", "list of dicts", "structured"],
)
def test_a_struct_goes_in_by_member_and_comes_out_as_a_dict(m, rays):
    result = {name: value.tolist() for name, value in m.extend(rays).items()}
    assert result == {"origin": [[0, 0, 1]] * 2, "length": [2, 4], "bounces": [4, 4]}


def test_structs_and_arrays_nest(m):
    rays = np.array([(0, (0, 0, 0), 2), (0, (0, 0, 5), 0)], RAY)
    assert_array_equal(m.reach({"rays": rays, "gain": [1, 10]}), [7, 70])


def test_globals_go_by_name_and_those_not_used_are_ignored(m):
    assert_allclose(m.exposed([2, 0, 9], exposure=2, table=[1, 2, 3], unused=[0, 0]), [6, 2, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.scale([1, 2], 1), r"`v` has type float3, so it wants shape \(\.\.\., 3\), but got \(2,\)"),
        (lambda m: m.scale(1, 1), r"`v` .* wants shape \(\.\.\., 3\), but got \(\)"),
        (lambda m: m.scale(np.ones((4, 3)), np.ones(5)), r"`k` .* \(5,\), which does not broadcast .* \(4,\) of `v`"),
        (lambda m: m.scale([1, 2, 3], np.ones((1,) * 40)), "`k` has 40 batch axes: reshape it to at most 32"),
        (lambda m: m.scale([1, 2, 3], 1j), "`k` has type float, so it wants real numbers, but got .*complex"),
        (lambda m: m.scale([1, 2, 3], None), "`k` .* but got None"),
        (lambda m: m.scale([1, 2, 3], "1"), "`k` .* but got .*str"),
        (lambda m: m.scale([[1, 2, 3], [1]], 1), "`v` .* is not an array"),
        (lambda m: m.next(np.ones(2)), "`n` has type uint, so it wants integers, but got an array of float64"),
        (lambda m: m.next(-1), "`n` .* wants values from 0 to 4294967295, but got -1"),
        (lambda m: m.scale([1, 2, 3]), r"missing its argument `k` \(float\)"),
        (lambda m: m.scale([1, 2, 3], 1, 2), "takes 2 arguments .* but got 3"),
        (lambda m: m.scale([1, 2, 3], 1, k=2), "got `k` twice"),
        (lambda m: m.corner(point=0), "no parameter or global `point`: did you mean `points`"),
        (lambda m: m.divide(1, 1, 0.0, remainder=0), "`remainder` is an `out` parameter"),
        (lambda m: m.extend([1, 2, 3]), "`ray` has type Ray, so it wants a dict or a structured array"),
        (lambda m: m.extend({"origin": [0, 0, 0], "length": 1}), r"member `bounces` \(int\) is missing"),
        (lambda m: m.extend({"orign": 0}), "no member `orign`: did you mean `origin`"),
        (lambda m: m.extend({"origin": 0, "length": 1, "bounces": 1}), r"`ray\.origin` has type float3"),
        (lambda m: m.exposed(0, table=[1]), "uses the uniform `exposure`, which is missing"),
        (lambda m: m.exposed(0, exposure=1), "uses the buffer `table`, which is missing"),
        (lambda m: m.exposed(0, exposure=[1, 2], table=[1]), r"`exposure` is uniform, so it wants shape \(\)"),
    ],
)
def test_a_wrong_argument_is_named_with_what_it_wants_and_got(m, call, message):
    with pytest.raises(sd.ArgumentError, match=message):
        call(m)


def test_an_interface_value_is_a_variant_by_name_or_several_with_ids(interpret):
    source = """
        interface IShape { [Differentiable] float area(float scale); }
        struct Square : IShape { float side; [Differentiable] float area(float k) { return k * side * side; } }
        struct Box : IShape { float2 sides; [Differentiable] float area(float k) { return k * sides.x * sides.y; } }
        [Differentiable] float area(IShape shape, float k) { return shape.area(k); }
        float first(IShape shapes[2]) { return shapes[0].area(1); }
    """
    module = interpret(source, conformances=[("IShape", "Square", 10), ("IShape", "Box", 20)])
    square, box = {"Square": {"side": 3}}, {"Box": {"sides": [2, 5]}}
    assert module.area(box, 1) == 10
    assert module.area({"type": [20, 10], **square, **box}, 1).tolist() == [10, 9]
    assert module.first({"Square": {"side": [3, 4]}}) == 9
    assert sd.gradcheck(module.area, samples=2).as_dict()["functions"][0]["parameters"]["k"]["verdict"] == "ok"
    with pytest.raises(sd.ArgumentError, match=r"`shape.type` wants the id of a member that is given .* but got 10"):
        module.area({"type": [20, 10], **box}, 1)
    with pytest.raises(sd.ArgumentError, match="wants one of `Square`, `Box`, or several and `type`"):
        module.area(square | box, 1)


def test_a_global_hidden_by_a_parameter_is_refused(interpret):
    module = interpret("uniform float k; float g() { return k; } float f(float k) { return k + g(); }")
    with pytest.raises(sd.Error, match="parameter `k` and also uses a global of that name"):
        module.f(1.0)


def test_a_constant_default_argument_may_be_left_out(interpret):
    m = interpret("""
        uniform float gain;
        struct Lens { float f; float2 bend(float2 by = float2(1, 2) * 2, int n[2] = { 5, 6 }) { return by * n[1]; } }
        [Differentiable] float scale<let N : int>(float x, float k = N, bool on = true) { return on ? x * k : 0; }
        float amplify(float x = gain) { return x; }
    """)
    assert m.Lens.bend({"f": 1}).tolist() == [12, 24]
    assert (m["scale<3>"](2), m["scale<3>"](2, 4), m["scale<3>"](2, on=False)) == (6, 8, 0)
    assert m["scale<3>"].vjp((2,), 1) == {"x": 3, "k": 2}
    with pytest.raises(sd.ArgumentError, match="missing its argument `x`"):
        m.amplify(gain=1)


def test_an_integer_too_large_for_numpy_is_still_a_real_number(interpret):
    assert interpret("double halve(double x) { return x / 2; }").halve([1, 10**30]).tolist() == [0.5, 5e29]


@pytest.mark.parametrize("seeds", [[2**63 + 1, 7], (np.uint64(2**63 + 1), 7), np.array([2**63 + 1, 7], object)])
def test_64_bit_integers_of_any_size_are_exact(interpret, seeds):
    module = interpret("""
        struct Key { uint64_t seeds[2]; float gain; }
        uniform Key key;
        uint64_t same(uint64_t seed) { return seed; }
        uint64_t stored(int i) { return key.seeds[i]; }
    """)
    assert module.same(seeds).tolist() == module.stored([0, 1], key=[*seeds, 0.5]).tolist() == [2**63 + 1, 7]
    for wrong in (-1, 2**64):
        with pytest.raises(sd.ArgumentError, match=f"from 0 to {2**64 - 1}, but got {wrong}"):
            module.same([*seeds, wrong])
    with pytest.raises(sd.ArgumentError, match="wants integers"):
        module.same([*seeds, 0.5])

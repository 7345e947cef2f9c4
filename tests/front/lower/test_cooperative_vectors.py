"""`CoopVec` and its products, against NumPy."""

import numpy as np
import pytest
from inspection import finished, nodes
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd
from slangdiff.ir.nodes import Call, Loop

RNG = np.random.default_rng(0)
W, B, X, DY = (RNG.normal(size=shape).astype(np.float32) for shape in ((10, 12), 10, (5, 12), (5, 10)))

LAYER = """
    static const CoopVecComponentType type = CoopVecComponentType.Float32;
    [Differentiable]
    CoopVec<float, 10> f(StructuredBuffer<float> w, StructuredBuffer<float> b, CoopVec<float, 12> x) {{
        let y = coopVecMatMulAdd<float, 10>(x, type, w, 8, type, b, 0, type, CoopVecMatrixLayout.{}, {}, {});
        return max(y, y * 0.5);
    }}
"""


def after_two(matrix):
    return np.r_[np.zeros(2, np.float32), matrix.ravel()]


def test_a_layer_differentiates_in_its_input_and_its_weights(interpret):
    f, y = interpret(LAYER.format("RowMajor", "false", 48)).f, X @ W.T + B
    d_y = DY * np.where(y > 0, 1, 0.5)

    gradients = f.vjp((after_two(W), B, X), DY, wrt=["w", "b", "x"])

    for name, expected in {"w": after_two(d_y.T @ X), "b": d_y.sum(0), "x": d_y @ W}.items():
        assert_allclose(gradients[name], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "stored"),
    [
        (("RowMajor", "false", 64), np.pad(W, ((0, 0), (0, 4)))),
        (("ColumnMajor", "false", 40), W.T),
        (("InferencingOptimal", "false", 0), W),
        (("TrainingOptimal", "true", 0), W.T),
    ],
)
def test_each_layout_of_a_matrix(interpret, layout, stored):
    y = X @ W.T + B

    assert_allclose(interpret(LAYER.format(*layout)).f(after_two(stored), B, X), np.maximum(y, y / 2), atol=1e-5)


def test_a_product_is_one_nest_of_loops():
    function = finished(LAYER.format("RowMajor", "false", 48))
    nests = [x for x in nodes(function, Loop) if any(isinstance(inner, Loop) for inner in x.body.nodes)]

    assert [[loop.args[0].value for loop in (x, *x.body.walk()) if isinstance(loop, Loop)] for x in nests] == [[10, 12]]
    assert not nodes(function, Call)


def test_packed_bytes_are_multiplied_as_signed_numbers(interpret):
    f = interpret("""
        CoopVec<int, 3> f(ByteAddressBuffer x, ByteAddressBuffer w) {
            return coopVecMatMulPacked<int, 3>(
                coopVecLoad<2, int8_t4_packed>(x), CoopVecComponentType.SignedInt8Packed, 8,
                w, 0, CoopVecComponentType.SignedInt8, CoopVecMatrixLayout.RowMajor, false, 8);
        }
    """).f
    x, w = RNG.integers(-128, 128, 8, np.int8), RNG.integers(-128, 128, (3, 8), np.int8)

    assert_array_equal(f(x.view(np.uint32), w.ravel().view(np.uint32)), w.astype(int) @ x)


@pytest.mark.parametrize(("buffer", "dtype"), [("RWStructuredBuffer<float>", "f4"), ("RWByteAddressBuffer", "u4")])
@pytest.mark.slow
def test_every_element_adds_its_outer_product(anywhere, buffer, dtype):
    f = anywhere(f"""
        void f(CoopVec<float, 10> dy, CoopVec<float, 12> x, {buffer} sums) {{
            coopVecOuterProductAccumulate(
                dy, x, sums, 40, 0, CoopVecMatrixLayout.TrainingOptimal, CoopVecComponentType.Float32);
            coopVecReduceSumAccumulate(dy, sums, 0);
        }}
    """).f
    sums = np.zeros(130, dtype)

    f(DY, X, sums)

    assert_allclose(sums.view("f4"), np.r_[DY.sum(0), (DY.T @ X).ravel()], atol=1e-5)


def test_threads_store_to_their_own_parts_of_shared_memory(interpret):
    kernel = interpret("""
        groupshared float2 tile[18];
        [numthreads(3, 1, 1)]
        void run(uint i : SV_DispatchThreadID, uniform StructuredBuffer<float> x, uniform RWStructuredBuffer<float> y) {
            coopVecLoad<12>(x, 48 * i).storeAny(tile, 48 * i);
            GroupMemoryBarrierWithGroupSync();
            CoopVec<float, 12>.loadAny(tile, 48 * (2 - i)).store(y, 48 * i);
        }
    """).run
    y = np.zeros(36, np.float32)

    kernel.dispatch(3, x=X.ravel(), y=y)

    assert_array_equal(y, X[2::-1].ravel())


def test_vectors_are_made_converted_and_ordered(interpret):
    f = interpret("""
        [Differentiable] CoopVec<float, 3> f(float x) {
            var v = CoopVec<float, 3>(x, 2, 3.0l * x);
            let whole = CoopVec<int, 3>(v);
            v[1] *= float(whole < CoopVec<int, 3>(1, 3, 0)) + whole[2];
            return -v / 2.0;
        }
    """).f

    assert f(1.5).tolist() == [-0.75, -5, -2.25]
    assert sd.gradcheck(f, (1.5,))


@pytest.mark.parametrize(
    "body", ["v.store(kept); return kept[0];", "v.store(tile); return tile[0];", "keep(v); return read()[0];"]
)
def test_a_derivative_that_passes_through_memory_is_refused(interpret, body):
    with pytest.raises(sd.CompileError, match="derivative"):
        interpret(f"""
            RWStructuredBuffer<float> kept;
            groupshared float tile[4];
            [Differentiable] void keep(CoopVec<float, 4> v) {{ v.store(kept); }}
            CoopVec<float, 4> read() {{ return coopVecLoad<4>(kept); }}
            [Differentiable] float f(CoopVec<float, 4> v) {{ {body} }}
        """)


@pytest.mark.parametrize("buffer", ["RWStructuredBuffer<half>", "RWByteAddressBuffer"])
def test_halves_are_multiplied_and_added_up_where_they_lie(interpret, buffer):
    f = interpret(f"""
        void f(CoopVec<half, 3> x, {buffer} memory) {{
            let type = CoopVecComponentType.Float16;
            let y = coopVecMatMul<half, 2>(x, type, memory, 0, type, CoopVecMatrixLayout.RowMajor, false, 6);
            coopVecReduceSumAccumulate(y, memory, 12);
        }}
    """).f
    memory = np.arange(8, dtype=np.float16)

    f([[1, 2, 3], [0, 0, 1]], memory.view(np.uint32) if "Byte" in buffer else memory)

    assert memory[6:].tolist() == [6 + 8 + 2, 7 + 26 + 5]


def test_one_made_from_its_components_keeps_their_derivatives(interpret):
    f = interpret("[Differentiable] float f(float x) { return CoopVec<float, 2>(x, x * x)[1]; }").f

    assert f.vjp((3.0,), 1.0)["x"] == 6


OWN_SUM = """
    struct Wrapped : IDifferentiable {{
        CoopVec<float, 2> data;
        typealias Differential = Wrapped;
        static Wrapped dadd(Wrapped a, Wrapped b) {{ return {{ {} }}; }}
        static Wrapped dzero() {{ return {{}}; }}
    }}
    CoopVec<float, 2> plain(CoopVec<float, 2> v) {{ return v; }}
    [Differentiable] T.Differential twice<T : IDifferentiable>(T.Differential x) {{ return T.dadd(x, x); }}
    [Differentiable] float f(Wrapped w) {{ return twice<Wrapped>(w).data[1]; }}
"""


def test_a_wrapper_s_own_dadd_is_differentiable_with_no_mark(interpret):
    f = interpret(OWN_SUM.format("a.data + b.data")).f

    assert f.vjp(({"data": [1.0, 2.0]},), 1.0)["w"]["data"].tolist() == [0, 2]
    with pytest.raises(sd.CompileError, match="`plain` is not differentiable"):
        interpret(OWN_SUM.format("plain(a.data + b.data)"))

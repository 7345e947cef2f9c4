"""Vectors and matrices with a long axis are held as arrays, and behave as the small ones do."""

import numpy as np
import pytest
from inspection import export_of, finished, nodes
from numpy.testing import assert_allclose

import slangdiff as sd
from slangdiff.abi.kernels import Request
from slangdiff.cli import main
from slangdiff.kernel.builder import build_kernel
from slangdiff.pipeline import Pipeline

LAYER = """
    [Differentiable] vector<float, {0}> f(matrix<float, {0}, {1}> m, vector<float, {1}> v) {{ return mul(m, v); }}
"""


def random(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def test_the_backward_code_of_a_product_does_not_grow_with_the_matrix():
    small, large = (len(nodes(finished(LAYER.format(n, n), wrt=["m", "v"]))) for n in (16, 64))

    assert small == large < 40


@pytest.mark.slow
def test_a_layer_and_its_gradients(anywhere):
    module = anywhere("""
        [Differentiable]
        float3 f(matrix<float, 12, 3> a, matrix<float, 12, 10> b, matrix<float, 3, 10> c, float3 x) {
            return mul(c, tanh(mul(max(mul(a, x) + 0.5, 0.0), b)));
        }
    """)
    a, b, c, x, dy = random(12, 3), random(12, 10) / 4, random(3, 10), random(5, 3), random(5, 3)[::-1]
    first = np.maximum(x @ a.T + 0.5, 0)
    second = np.tanh(first @ b)
    d_second = dy @ c * (1 - second**2)
    d_first = d_second @ b.T * (first > 0)

    assert_allclose(module.f(a, b, c, x), second @ c.T, atol=1e-5)
    gradients = module.f.vjp((a, b, c, x), dy)
    for name, expected in {"a": d_first.T @ x, "b": first.T @ d_second, "c": dy.T @ second, "x": d_first @ a}.items():
        assert_allclose(gradients[name], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(9, 2, 9), (2, 9, 3), (9, 10, 11), (3, 2, 9)])
def test_products_and_transposes_of_every_mix_of_sizes(interpret, shape):
    r, n, c = shape
    f = interpret(f"""
        [Differentiable] matrix<float, {c}, {r}> f(matrix<float, {r}, {n}> a, matrix<float, {n}, {c}> b) {{
            return transpose(mul(a, b));
        }}
    """).f
    a, b, dy = random(r, n), random(n, c), random(c, r)

    assert_allclose(f(a, b), (a @ b).T, atol=1e-5)
    assert_allclose(f.vjp((a, b), dy)["a"], dy.T @ b.T, atol=1e-5)
    assert_allclose(f.vjp((a, b), dy)["b"], a.T @ dy.T, atol=1e-5)


V, M = np.arange(10.0) - 3, np.arange(20.0).reshape(10, 2)


@pytest.mark.parametrize(
    ("result", "body", "expected"),
    [
        ("float3", "return v.zyx + m._m01;", [0, -1, -2]),
        ("V", "v.yx = m[2]; v[i] = 7; v[i + 100] = 8; return v;", [5, 4, -1, 7, *V[4:]]),
        ("M", "m[i][i - 2] = -1; m._m00_m10 = v.xy; return m;", [[-3, 1], [-2, 3], [4, 5], [6, -1], *M[4:]]),
        ("V", "return V(m[0], v.xyzw, 1, 2, m[i]);", [0, 1, -3, -2, -1, 0, 1, 2, 6, 7]),
        ("V", "V w = {1, 2}; return w * i;", [3, 6, *[0] * 8]),
        ("matrix<float, 2, 10>", "return {v, -v};", [V, -V]),
        ("matrix<float, 9, 1>", "return matrix<float, 9, 1>(m);", M[:9, :1]),
        ("vector<int, 10>", "return vector<int, 10>(v / 2);", np.trunc(V / 2)),
        ("V", "return i > 2 ? select(v > 0, v, 9.0) : v;", np.where(V > 0, V, 9)),
        ("V", "return v + (v = 1.0);", V + 1),
        ("bool2", "return {any(m > 18), all(v > -3)};", [True, False]),
        ("M", "return reinterpret<M>(matrix<float, 2, 10>(v, v));", np.tile(V, 2).reshape(10, 2)),
        ("V", "return asfloat(asuint(normalize(v)));", V / np.linalg.norm(V)),
        ("float", "static const V table = V(1, 2, 3, 4, 5, 6, 7, 8, 9, 10) * 2; return table[i];", 8),
    ],
)
def test_large_values_are_built_read_and_written_as_small_ones_are(interpret, result, body, expected):
    f = interpret(f"""
        typealias V = vector<float, 10>;
        typealias M = matrix<float, 10, 2>;
        {result} f(V v, M m, int i) {{ {body} }}
    """).f

    assert_allclose(f(V, M, 3), expected, rtol=1e-6)


@pytest.mark.parametrize("layout", ["row_major", "column_major"])
def test_a_large_matrix_in_a_buffer_has_the_shape_of_its_type(interpret, layout):
    f = interpret(f"""
        struct Item {{ int first; {layout} matrix<float, 10, 2> tall; {layout} matrix<float, 2, 10> wide; }}
        float2 f(StructuredBuffer<Item> items, int i) {{ return items[0].tall[i] + items[0].wide[1][i]; }}
    """).f

    assert_allclose(f({"first": [0], "tall": [M], "wide": [M.T * 10]}, 3), M[3] + 70)


def test_gradcheck_passes_on_a_struct_of_large_matrices(interpret):
    f = interpret("""
        struct Layer : IDifferentiable { matrix<float, 9, 2> weights; vector<float, 9> bias; }
        [Differentiable] float f(Layer layer, float2 x) { return length(sin(mul(layer.weights, x) + layer.bias)); }
    """).f

    assert sd.gradcheck(f)


def test_a_tall_uniform_matrix_is_an_array_of_scalars_in_glsl(tmp_path, capsys):
    (tmp_path / "tall.slang").write_text("uniform matrix<float, 20, 3> m; float f(int i) { return m[i].y; }")

    assert main(["translate", str(tmp_path / "tall.slang"), "-f", "f", "-t", "glsl"]) == 0
    assert "float m[60];" in capsys.readouterr().out


def test_a_large_constant_table_is_passed_in_a_buffer(anywhere):
    table = np.arange(1000) * 7 % 1000
    f = anywhere(f"""
        static const int TABLE[10][100] = {{ {", ".join(map(str, table))} }};
        static const bool FLAGS[300] = {{ false, true }};
        int f(int i) {{ return TABLE[i / 100][i % 100] + FLAGS[i]; }}
    """).f

    assert f([1, 2, 999, 1000]).tolist() == [table[1] + 1, table[2], table[-1], 0]


def test_a_large_constant_table_is_not_in_the_code_of_a_call():
    export = export_of(f"static const int T[300] = {{ {'1, ' * 300} }}; int f(int i) {{ return T[i]; }}")

    assert list(build_kernel(Pipeline(), export, Request("primal")).tables.values()) == [(1,) * 300]

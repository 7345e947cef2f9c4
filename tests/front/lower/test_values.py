"""Vectors, matrices, structs, arrays, globals and buffers keep their meaning once they are split into scalars."""

import numpy as np
import pytest

import slangdiff as sd
from slangdiff.front.lower import Lowering
from slangdiff.front.sema.program import check_text
from slangdiff.ir import nodes as ir
from slangdiff.pipeline import Pipeline


def test_components_indexed_out_of_range_read_zero_and_write_nothing(interpret):
    module = interpret("""
        float read(int i, int j) { return float2x3(1, 2, 3, 4, 5, 6)[i][j]; }
        float3 write(int i) { float3 v = float3(1, 2, 3); v[i] = 9; return v; }
        float2x2 row(int i) { float2x2 m[2]; m[1][i].yx = float2(1, 2); return m[1]; }
        float wide(int64_t i) { float a[2] = {1, 2}; return a[i]; }
    """)

    assert module.read([0, 1, 1, 0, 2], [1, 2, -1, 3, 0]).tolist() == [2, 6, 0, 0, 0]
    assert module.write([1, 3]).tolist() == [[1, 9, 3], [1, 2, 3]]
    assert module.row([1, 2]).tolist() == [[[0, 0], [2, 1]], [[0, 0], [0, 0]]]
    assert module.wide([1, 2**32 + 1, -(2**32)]).tolist() == [2, 0, 0]


def test_arrays_are_values(interpret):
    module = interpret("""
        struct Two { int a[2]; int b[2]; }
        int spoil(int a[2]) { a[0] = 9; return a[0]; }
        void reverse(int from[2], out int to[2]) { to[0] = from[1]; to[1] = from[0]; }
        int first(int a[2], int later) { return a[0]; }

        int2 copied() { int a[2] = {1, 2}; let b = a; a[0] = 5; return int2(a[0], b[0]); }
        int2 passed() { int a[2] = {1, 2}; return int2(spoil(a), a[0]); }
        int2 aliased() { int a[2] = {1, 2}; reverse(a, a); return int2(a[0], a[1]); }
        int2 swapped(int k) { Two t = {{k, 2}, {3, 4}}; t = {t.b, t.a}; return int2(t.a[0], t.b[0]); }
        int ordered() { int a[2] = {1, 2}; return first(a, a[0] = 7); }
    """)

    assert module.copied().tolist() == [5, 1]
    assert module.passed().tolist() == [9, 1]
    assert module.aliased().tolist() == [2, 1]
    assert module.swapped(1).tolist() == [3, 1]
    assert module.ordered() == 1


def test_variables_start_at_zero_on_every_trip(interpret):
    module = interpret("""
        void partly(out int a[2]) { a[0] = 1; }
        int f() {
            int sum = 0;
            for (int i = 0; i < 3; i++) { int a[2]; int n; a[i & 1] += 1; n += 1; sum += a[0] + a[1] + n; }
            int b[2] = {5, 5};
            partly(b);
            return 10 * sum + b[1];
        }
    """)

    assert module.f() == 60


def test_an_array_that_is_only_read_is_never_copied():
    program = check_text("""
        struct Layer { float weights[32]; float bias; }
        float eval(Layer layer, int k) { layer.bias += 1.0; return layer.weights[k] + layer.bias; }
        float f(Layer layers[4], int k) { let layer = layers[k]; return eval(layer, k) + eval(layers[0], k); }
    """)

    functions = ir.reachable(Lowering(program).export(program.find("f")).function)
    assert not any(isinstance(node, ir.Alloc) for function in functions for node in function.body.walk())


def test_an_array_that_is_returned_is_built_in_place(interpret):
    source = """
        [Differentiable] float[3] powers(float x, int n) {
            float y[3];
            for (int i = 0; i < 3; i++) { if (i == n) return y; y[i] = i > 0 ? x * y[i - 1] : x; }
            return y;
        }
        [Differentiable] float f(float x, int n) { let y = powers(x, n); return y[0] + y[1] + y[2]; }
    """
    program = check_text(source)

    function = Pipeline().prepare(Lowering(program).export(program.find("powers")).function)
    assert not any(isinstance(node, ir.Alloc) for each in ir.reachable(function) for node in each.body.walk())
    assert interpret(source).f.vjp(([2.0] * 3, [1, 2, 3]), np.ones(3))["x"].tolist() == [1, 5, 17]


def test_gradients_reach_rows_and_skip_no_diff_arrays(interpret):
    module = interpret("""
        [Differentiable] float inner(float a[2], no_diff float b[2]) { return a[0] * b[0] + a[1] * b[1]; }
        [Differentiable] float f(float m[2][2], int k) { return inner(m[k], m[1 - k]); }
    """)

    assert module.f.vjp(([[1, 2], [3, 4]], 0), 1.0)["m"].tolist() == [[3, 4], [0, 0]]


def test_what_a_no_diff_parameter_writes_back_is_constant(interpret):
    module = interpret("""
        [Differentiable] void twice(no_diff inout float a[2], no_diff inout float s) { a[0] *= 2.0; s *= 2.0; }
        [Differentiable] float f(float x) {
            float a[2] = {x, x}, s = x;
            twice(a, s);
            return x * (a[0] + a[1] + s);
        }
    """)

    assert module.f.vjp((3.0,), 1.0)["x"] == 15.0


def test_statics_are_initialised_in_order_for_each_call(interpret):
    module = interpret("""
        uniform int seed;
        static int counter = seed;
        int next() { return counter++; }
        static int first = next();
        static int second[2] = { next(), next() };
        static const int derived = seed * 2;
        int4 f(int k) { return int4(second[k], first, next(), derived); }
    """)

    assert module.f([0, 1], seed=10).tolist() == [[11, 10, 13, 20], [12, 10, 13, 20]]


def test_constants_are_worked_out_at_compile_time():
    program = check_text("""
        int[4] squares() { int a[4]; for (int i = 0; i < 4; i++) a[i] = i * i; return a; }
        static const int table[4] = squares();
        int f(int k) { return table[k]; }
    """)

    functions = ir.reachable(Lowering(program).export(program.find("f")).function)
    (load,) = (node for function in functions for node in function.body.walk() if isinstance(node, ir.Access))
    assert (load.slot.space, load.slot.data) == (ir.Space.CONSTANT, (0, 1, 4, 9))


def test_buffers_pass_through_structs_calls_and_results(interpret):
    module = interpret("""
        struct Window { RWStructuredBuffer<int> cells; int offset; }
        RWStructuredBuffer<int> a, b;
        Window open(RWStructuredBuffer<int> cells, int offset) { return { cells, offset }; }
        void bump(Window window) { window.cells[window.offset] += 1; }
        [numthreads(1, 1, 1)] void main(uniform Window given) { bump(open(a, 0)); bump(open(b, 1)); bump(given); }
    """)
    a, b, c = np.zeros((3, 3), np.int32)

    module.main.dispatch((1, 1, 1), a=a, b=b, given={"cells": c, "offset": 2})
    assert [a.tolist(), b.tolist(), c.tolist()] == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_size_has_no_padding_at_its_end_but_a_stride_has(interpret):
    module = interpret("""
        struct Odd { double wide; int narrow; }
        struct Outer { Odd odd; int last; }
        int4 sizes() { return int4(sizeof(Odd), alignof(Odd), sizeof(Odd[3]), sizeof(Outer)); }
        uint stride(StructuredBuffer<Odd> odds) { uint n, bytes; odds.GetDimensions(n, bytes); return bytes; }
    """)
    odds = np.zeros(2, np.dtype([("wide", np.float64), ("narrow", np.int32)], align=True))

    assert module.sizes().tolist() == [12, 8, 2 * 16 + 12, 16]
    assert module.stride(odds) == odds.itemsize


def test_bytes_are_reinterpreted_in_slang_layout(interpret):
    module = interpret("""
        struct Mixed { uint8_t a; uint16_t b; float c; }
        uint2 pack(Mixed m) { return reinterpret<uint2>(m); }
        uint64_t widen(uint2 v) { return reinterpret<uint64_t>(v); }
    """)

    assert module.pack({"a": 1, "b": 0x0302, "c": 1.0}).tolist() == [0x03020001, 0x3F800000]
    assert module.widen([1, 2]) == 0x200000001


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("StructuredBuffer<int> many[9][9]; int f(int k) { return many[k][0][0]; }", "more than 64 buffers"),
        ("int f(int k) { StructuredBuffer<int> c; return c[k]; }", "not bound"),
        ("struct S { Buffer<int> h; int i; } int f(int k) { S s; return s.h[0]; }", "kind of buffer"),
    ],
)
def test_what_we_lack_is_refused_only_where_it_is_reached(interpret, source, message):
    module = interpret(f"{source} int fine(int k) {{ return k; }}")

    assert module.fine(3) == 3
    with pytest.raises(sd.CompileError, match=message):
        module.f(1)


def test_a_constant_that_takes_too_long_is_left_to_run_time():
    program = check_text("""
        uint spin() { uint x = 1; while (x != 0) x = 2 * x + 1; return x; }
        static const uint never = spin();
        uint f() { return never; }
    """)

    function = Lowering(program).export(program.find("f")).function
    assert [node.slot.space for node in function.body.walk() if isinstance(node, ir.Store)] == [ir.Space.STATIC]


def test_a_struct_that_doubles_again_and_again_is_refused(interpret):
    structs = "struct S0 { float4x4 m; }" + "".join(f"struct S{k + 1} {{ S{k} a, b; }}" for k in range(14))

    with pytest.raises(sd.CompileError, match="too large"):
        interpret(structs + "uniform S14 s; int f() { let t = s; return 1; }").f()

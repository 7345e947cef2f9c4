"""A pointer is a buffer and an index. Expected bytes come from NumPy's views of the same memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd

NETWORK = """
    struct Layer {
        float gain;
        float* weights;
        Atomic<float>* gradients;

        [BackwardDerivative(eval_bwd)] float eval(float x) { return gain * (weights[0] * x + weights[1]); }
        void eval_bwd(inout DifferentialPair<float> x, float d) {
            gradients[0].add(gain * x.p * d);
            (gradients + 1)->add(gain * d);
            x = diffPair(x.p, gain * *weights * d);
        }
    }
    struct Network { Layer layers[2]; }
    [Differentiable] float run(Network* network, float x) {
        for (int i = 0; i < 2; i++) x = network.layers[i].eval(x);
        return x;
    }
    [numthreads(2, 1, 1)] void learn(uint i : SV_DispatchThreadID, uniform Network* network, uniform float* inputs) {
        var x = diffPair(inputs[i]);
        bwd_diff(run)(network, x, 1.0);
    }
"""


def floats(*numbers):
    return np.array(numbers, np.float32)


def test_a_network_of_pointers_into_one_array_learns_through_its_custom_derivative(anywhere):
    memory = floats(2, 3, 5, 7, 0, 0, 0, 0)
    layers = [{"gain": 1 + k, "weights": memory[2 * k :][:2], "gradients": memory[4 + 2 * k :][:2]} for k in range(2)]

    anywhere(NETWORK).learn.dispatch(2, network={"layers": layers}, inputs=floats(1, 10))

    # The result is 2 (5 (2 x + 3) + 7), summed over both inputs.
    assert memory[4:].tolist() == [10 * 11, 10 * 2, 2 * (5 + 23), 2 * 2]


def test_a_pointer_moves_and_compares(anywhere):
    module = anywhere("""
        int f(int* a, int* b, int n) {
            int *end = a + n, *best = nullptr, total = 0;
            for (int* p = end - 1; p >= a; p--) total = 10 * total + *p;
            for (var p = a; p != end; ++p) if (!best || *p > *best) best = p;
            int* other = n > 2 ? &b[1] : best;
            return 1000 * total + 100 * (best - a) + other[-1];
        }
    """)
    assert module.f(np.int32([1, 3, 2]), np.int32([8, 9]), [2, 3]).tolist() == [31_101, 231_108]


def test_a_null_pointer_reads_zero_and_an_empty_array_is_one(interpret):
    module = interpret("""
        float either(float* p, bool c) { float* q = c ? p : nullptr; *q += 1; return *q; }
        float optional(float* p) { return p != nullptr ? *p : -1.0; }
    """)
    assert module.either(floats(5), [False, True]).tolist() == [0, 6]
    assert [module.optional(floats(5)), module.optional(floats())] == [5, -1]


def test_a_pointer_reaches_a_local_from_another_function(anywhere):
    module = anywhere("""
        struct Counter { int* count; void bump(int by) { *count += by; } }
        struct Pair { float weight; int parts[2]; }
        void aim(int** pointer, int* target) { *pointer = target; }
        int3 f(int n) {
            Pair pair = { 0.5, { 1, 2 } };
            int* slot = nullptr;
            aim(&slot, &pair.parts[n % 2]);
            Counter first = { &n }, second = { slot };
            for (int i = 0; i < 3; i++) { first.bump(i); second.bump(n); }
            return int3(n, pair.parts[0], pair.parts[1]);
        }
    """)
    assert module.f([4, 5]).tolist() == [[7, 1 + 4 + 5 + 7, 2], [8, 1, 2 + 5 + 6 + 8]]


def test_a_cast_pointer_sees_the_bytes_that_are_there(anywhere):
    module = anywhere("""
        struct Record { uint key; float2 at; int marks[2]; }
        uint word(Record* records, int k) { return ((uint*)records)[k]; }
        float3 run(float* numbers, int k) { return *(float3*)(numbers + k); }
        void mark(void* memory, int k) { ((Record*)memory)[1].at[k] = 2.5; }
    """)
    words = np.arange(1, 11, dtype=np.uint32) << 23

    assert module.word(words.view(np.uint8), np.arange(-1, 11)).tolist() == [0, *words.tolist(), 0]
    assert module.run(floats(1, 2, 3, 4), [0, 1, 2]).tolist() == [[1, 2, 3], [2, 3, 4], [3, 4, 0]]
    module.mark(words.view(np.float32), 1)
    assert words.view(np.float32)[7] == 2.5 and words[6] == 7 << 23


def test_a_cast_between_widths_splits_and_joins_numbers(interpret):
    module = interpret("""
        void poke(uint* words, int k) { ((uint8_t*)words)[k] = uint8_t(k); }
        uint64_t join(uint16_t* parts) { return *(uint64_t*)parts; }
        void spread(uint16_t* parts) { *(float*)(parts + 2) = 1.0; }
    """)
    words, parts = np.full(2, 0xFFFFFFFF, np.uint32), np.uint16([1, 2, 3, 4])

    module.poke(words, [1, 6])
    assert words.view(np.uint8).tolist() == [255, 1, 255, 255, 255, 255, 6, 255]
    assert module.join(parts) == parts.view(np.uint64)[0]
    module.spread(parts)
    assert parts.view(np.float32)[1] == 1


def test_a_half_has_two_bytes_through_any_pointer(interpret):
    module = interpret("""
        uint bits(half* numbers) { return *(uint*)(numbers + 2); }
        half2 pair(half* numbers) { return *(half2*)(numbers + 2); }
        void add(void* memory, int k) { InterlockedAdd(((half*)memory)[k], 0.5h); }
    """)
    numbers = np.float16([1, 2, 3, 4])

    assert module.bits(numbers) == numbers.view(np.uint32)[1] and module.pair(numbers).tolist() == [3, 4]
    module.add(numbers, [1, 2, 2])
    assert numbers.tolist() == [1, 2.5, 4, 4]


def test_an_atomic_through_a_cast_pointer_counts_every_thread(anywhere):
    module = anywhere("void f(void* sums, int k) { ((Atomic<float>*)sums)[k % 2].add(k); }")
    sums = floats(0, 0)

    module.f(sums, np.arange(100))

    assert sums.tolist() == [sum(range(0, 100, 2)), sum(range(1, 100, 2))]


def test_a_cooperative_product_takes_pointers(interpret):
    module = interpret("""
        float2 f(void* weights, void* sums, float3 x) {
            let type = CoopVecComponentType.Float32, rows = CoopVecMatrixLayout.RowMajor;
            let input = CoopVec<float, 3>(x.x, x.y, x.z);
            let y = coopVecMatMulAdd<float, 2>(input, type, weights, type, (float*)weights + 6, type, rows, false, 12);
            coopVecOuterProductAccumulate(y, input, sums, 12, rows, type);
            return float2(y[0], y[1]);
        }
    """)
    weights, sums, x = np.arange(8, dtype=np.float32), np.zeros((2, 3), np.float32), floats(1, 10, 100)
    y = weights[:6].reshape(2, 3) @ x + weights[6:]

    assert_array_equal(module.f(weights, sums, x), y)
    assert_array_equal(sums, np.outer(y, x))


def test_what_a_pointer_only_reads_has_a_gradient_when_it_is_asked_for(interpret):
    f = interpret("[Differentiable] float f(float* w, float x) { return dot(*(float2*)(w + 1), float2(x, *w)); }").f

    gradients = f.vjp((floats(2, 3, 5), 7.0), 1.0, wrt=["w", "x"])

    assert_allclose([*gradients["w"], gradients["x"]], [5, 7, 2, 3])
    assert sd.gradcheck(f)


def test_a_reverse_sweep_sees_what_a_local_held_at_the_time(interpret):
    f = interpret("""
        float next(float* state) { return *state += 1.0; }
        [Differentiable] float f(float x, int n) {
            float state = 1.0;
            for (int i = 0; i < n; i++) x *= no_diff next(&state);
            return x * state;
        }
    """).f
    assert f.vjp((1.0, 3), 1.0)["x"] == 2 * 3 * 4 * 4


@pytest.mark.parametrize(
    "body",
    [
        "float y = x; float* p = &y; return *p;",
        "float* p = &x; return x;",
        "float y = 0; put(&y, x); return y;",
        "data[0] = x; return take(&data[0]);",
        "*given = x; Box box = { given }; return box.get();",
        "float* p = &state.y; *p = x; return state.y;",
        "storeAligned<4>(given, x); return *given;",
        "*given = x; return loadAligned<4>(given);",
        "*(float2*)given = x; return given[1];",
    ],
)
def test_a_derivative_that_goes_through_a_pointer_is_not_lost_silently(interpret, body):
    with pytest.raises(sd.CompileError, match="derivative"):
        interpret(f"""
            RWStructuredBuffer<float> data;
            static float2 state;
            struct Box {{ float* p; [Differentiable] float get() {{ return *p; }} }}
            [Differentiable] void put(float* p, float x) {{ *p = x; }}
            [Differentiable] float take(float* p) {{ return *p; }}
            [Differentiable] float f(float* given, float x) {{ {body} }}
        """)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int f(int k) { return *(int*)uint64_t(k); }", "came from a number"),
        ("StructuredBuffer<int*> b; int f(int k) { return *b[k]; }", "out of a buffer"),
        ("struct Node { int v; Node* next; } uniform Node* n; int f(int k) { return n->next->v; }", "be followed"),
        ("StructuredBuffer<int> b; void f(int k) { *(int*)&b[k] = 1; }", "read-only"),
        ("uniform Ptr<int, Access.Read> p; void f(int k) { *p = k; }", "read-only"),
        ("uniform void* p; int f(int k) { return p[k]; }", "points to no type"),
        ("uniform int* p; int* f(int k) { return p + k; }", "giving the host a pointer"),
        ("void f(inout int k) { *&k = 1; }", "`inout` parameter"),
        ("int f(int k) { return *&(k + 1); }", "has an address"),
        ("uniform int* p; float f(int k) { float* q = p; return *q; }", r"expected `float\*`, found `int\*`"),
        (
            "uniform int *a, *b; static int* p = a; int f(int k) { k = *p; p = b; return k; }",
            "after that has been read",
        ),
    ],
)
def test_what_a_pointer_cannot_do_is_refused(interpret, source, message):
    with pytest.raises(sd.CompileError, match=message):
        interpret(source).f(1)


def test_a_byte_address_buffer_holds_narrow_values_at_any_offset(interpret):
    module = interpret("""
        RWByteAddressBuffer bytes;
        void put(int at) { bytes.Store(at, vector<uint8_t, 3>(1, 2, 3)); bytes.Store(at + 5, int16_t3(-2, 5, 6)); }
        int16_t3 get(int at) { return bytes.Load<int16_t3>(at); }
    """)
    memory = np.full(16, 9, np.uint8)

    module.put(1, bytes=memory)

    assert memory[:6].tolist() == [9, 1, 2, 3, 9, 9] and set(memory[12:]) == {9}
    assert memory[6:12].view(np.int16).tolist() == module.get(6, bytes=memory).tolist() == [-2, 5, 6]


@pytest.mark.parametrize(
    "anywhere", ["interpreter", "items", "lanes", pytest.param("cuda", marks=pytest.mark.slow)], indirect=True
)
def test_a_byte_address_buffer_has_atomics_of_64_bits(anywhere):
    module = anywhere("""
        RWByteAddressBuffer bytes;
        int64_t f(int64_t k) {
            int64_t old;
            bytes.InterlockedAddI64(0, 0x80000001, old);
            bytes.InterlockedMin64(8, -k << 32);
            bytes.InterlockedAddF64(16, 0.5);
            bytes.InterlockedExchangeU64(24, 1);
            return old;
        }
    """)
    memory = np.zeros(7, np.uint32)

    old = module.f(np.arange(100), bytes=memory)

    assert_array_equal(np.sort(old), np.arange(100) * 0x80000001)
    assert memory[:4].view(np.int64).tolist() == [100 * 0x80000001, -99 << 32]
    assert memory[4:6].view(np.float64) == 50 and memory[6] == 0

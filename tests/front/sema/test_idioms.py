"""Slang as people write it: what large programs do in passing, beside the functions that are wanted of them."""

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd
from slangdiff.cli import main

SQUARE = "[Differentiable] float square(float x) { return x * x; }\n"
TEXTURED = """
Texture2DMS<float> image;
[Differentiable] float lit_texel(float x) { return x * no_diff image.Load(int2(0), 0); }
"""
STORED_IN_ASSEMBLY = """
void store(float d) { spirv_asm { OpNop }; }
void weigh_bwd(inout DifferentialPair<float> x, float d) { store(d); }
[BackwardDerivative(weigh_bwd)] float weigh(float x) { return x; }
"""

BYSTANDERS = {
    "a cast to a pointer to a generic type": "void f(float* p) { let q = (vector<float, 3>*)p; }",
    "a field named default": "struct Slider { float default; } float f(Slider s) { return s.default; }",
    "overloads that differ in types that we lack": """
        int f(Texture2DMS<float> t) { return 1; } int f(Texture2DMSArray<float> t) { return 2; }""",
    "a custom derivative on types that we lack": """
        CoopVec<float, 4> f(CoopVec<float, 4> x) { return x; }
        [BackwardDerivativeOf(f)] void g(inout DifferentialPair<CoopVec<float, 4>> x, CoopVec<float, 4> d) {}""",
    "a custom derivative of an intrinsic on a type that we lack": """
        [BackwardDerivativeOf(exp)] void g(inout DifferentialPair<CoopVec<float, 4>> x, CoopVec<float, 4> d) {}""",
    "an operator on a type that we lack": "CoopVec<float, 4> operator*(CoopVec<float, 4> a, float b) { return a; }",
    "a constraint that we lack": "T f<T : IOpaqueDescriptor>(DescriptorHandle<T> t) { return t; }",
    "a size left to link time": "extern static const uint N; [numthreads(N, 1, 1)] void f() { float a[N]; }",
    "a generic that would call itself, but has no instance": "void f<T>(T x) { f(x); }",
    "an instance that rests on a constraint that we lack": """
        extension<T : __BuiltinFloatingPointType, A : IDiffTensorWrapper> DiffTensorView<T, A> { void f() {} }""",
    "slangpy's own atomics": "void f(RWByteAddressBuffer b) { float3::atomicAdd(b, 0, float3(1)); }",
    "another stage": """
        [shader("closesthit")] void hit(inout float3 p, BuiltInTriangleIntersectionAttributes a)
        { p = WorldRayOrigin() + RayTCurrent() * WorldRayDirection() + PrimitiveIndex(); }""",
}


@pytest.mark.parametrize("source", BYSTANDERS.values(), ids=BYSTANDERS)
def test_the_rest_of_a_file_is_usable_beside(interpret, source):
    assert interpret(SQUARE + source).square.vjp((3.0,), 1.0)["x"] == 6


def test_sizes_after_a_type_nest_outwards_and_those_after_a_name_inwards(interpret):
    module = interpret("""
        float last(float[2][3] rows) { float same[3][2] = rows; return same[2][1] + rows.getCount(); }
        float last(int x) { return 0; }
    """)
    assert module["last(float[2][3])"](np.arange(6).reshape(3, 2)) == 5 + 3


VALUES = {
    "a scalar beside a pair fills half a vector": (
        "return dot(float4(float2(1, 2), 3), float4(1, 10, 100, 1000));",
        3321,
    ),
    "a scalar fills a row": ("let m = float2x3(float3(1, 2, 3), 4); return m[0].z * 10 + m[1].z;", 34),
    "zero casts to an array": ("float a[2] = (float[2])0; return a[1] + a.getCount();", 2),
    "a vector knows its elements": ("int3.Element x = 7; return x / 2 + int3.elementCount;", 6),
    "a macro may hold `defined`": (
        "\n#define ON\n#define BOTH defined(ON) && !defined OFF\n#if BOTH\nreturn 1;\n#endif\n",
        1,
    ),
    "packing rounds and saturates": (
        "return packUnorm4x8(float4(0.5, 2, -1, 0)) + (packSnorm2x16(float2(0, -3)) >> 16);",
        0xFF80 + 0x8001,
    ),
    "unpacking extends the sign": ("let v = unpackSnorm4x8ToFloat(0x7f80); return v.x * 10 + v.y;", -9),
    "halves pack in pairs": (
        "let v = unpackHalf2x16ToFloat(packHalf2x16(float2(-1.5, 3))); return v.x * 10 + v.y;",
        -12,
    ),
}


@pytest.mark.parametrize(("body", "expected"), VALUES.values(), ids=VALUES)
def test_values(interpret, body, expected):
    assert interpret(f"float f() {{ {body} }}").f() == expected


def test_half_precision_bits_are_those_of_numpy(interpret):
    module = interpret("float widen(uint h) { return f16tof32(h); } uint narrow(float x) { return f32tof16(x); }")
    bits = np.array([*range(0, 0x7C00, 509), 1, 0x3FF, 0x400, 0x7BFF, 0x7C00, 0x8000, 0xC001, 0xFC00], np.uint16)
    exact = bits.view(np.float16).astype(np.float32)
    assert module.widen(bits).tobytes() == exact.tobytes() and np.isnan(module.widen(module.narrow(np.nan)))

    ties = (exact[:-4] + (bits[:-4] + 1).view(np.float16)) / 2
    values = np.concatenate([exact, ties, ties * np.float32(1.0001), np.float32([65519, 65520, 1e30, -1e-30])])
    with np.errstate(over="ignore"):
        assert module.narrow(values).tolist() == values.astype(np.float16).view(np.uint16).tolist()


def test_assembly_may_call_the_maths_library(interpret):
    module = interpret("""
        float log1p(float x) { __intrinsic_asm "log1p(($0))"; }
        [Differentiable] float expm1(float x) { __intrinsic_asm "expm1f($0)"; }
        float clock(float x) { __intrinsic_asm "clock($0)"; }
    """)
    x = np.float32([1e-20, -1e-6, 0.4, -0.9, 50])
    assert module.log1p(x) == approx(np.log1p(x), rel=1e-6, abs=0)
    assert module.expm1(x) == approx(np.expm1(x), rel=1e-6, abs=0)
    assert module.expm1.vjp((x,), 1.0)["x"] == approx(np.exp(x), rel=1e-6)
    with pytest.raises(sd.CompileError, match="inline assembly is not supported"):
        module.clock(1.0)


def test_a_custom_derivative_may_take_another_kind_of_integer(interpret):
    module = interpret("""
        void scale_bwd(inout DifferentialPair<float> x, int n, float d) { x = diffPair(x.p, n * d); }
        [BackwardDerivative(scale_bwd)] float scale(float x, uint n) { return n * x; }
    """)
    assert module.scale.vjp((2.0, 5), 1.0)["x"] == 5


def test_a_byte_address_buffer_holds_values_at_byte_offsets(interpret):
    module = interpret("""
        struct Pair { float a; int2 b; }
        ByteAddressBuffer source;
        RWByteAddressBuffer target;
        [numthreads(1, 1, 1)] void copy()
        {
            uint size, old;
            source.GetDimensions(size);
            target.Store(0, size + source.Load(8u) + target.Load(4));
            let pair = source.Load<Pair>(4);
            target.Store(4, pair.a * 2);
            target.Store2(8, source.Load2(8).yx);
            target.InterlockedMax(16, pair.b.y, old);
            target.InterlockedAdd(20, old);
        }
    """)
    source, target = np.uint32([0, np.float32(1.5).view(np.uint32), 7, 9]), np.uint32([0, 100, 0, 0, 5, 1])
    module.copy.dispatch(1, source=source, target=target)
    assert target.tolist() == [16 + 7 + 100, np.float32(3).view(np.uint32), 9, 7, 9, 6]


def test_a_custom_derivative_may_add_floats_to_a_byte_address_buffer(anywhere):
    module = anywhere("""
        RWByteAddressBuffer gradients;
        [BackwardDerivative(weight_bwd)] float weight(uint i) { return 3; }
        void weight_bwd(uint i, float d) { gradients.InterlockedAddF32(4 * i, d); }
        [Differentiable] float loss(uint i) { return i * weight(i % 3); }
        [numthreads(8, 1, 1)] void train(uint i : SV_DispatchThreadID) { bwd_diff(loss)(i, 1); }
    """)
    gradients = np.zeros(2, np.float32)  # what is added past the end is dropped
    module.train.dispatch(100, gradients=gradients.view(np.uint32))
    assert gradients.tolist() == [sum(range(0, 100, 3)), sum(range(1, 100, 3))]


def test_differentiable_arithmetic_is_met_by_floats_and_by_what_implies_it(interpret):
    module = interpret("""
        StructuredBuffer<float, ScalarDataLayout> offsets;
        [Differentiable] T cube<T : IDifferentiableArithmetic>(T x) { return -x * x * x; }
        [Differentiable] T through<T : IFloat>(T x) { return cube(x); }
        [Differentiable] float f(float x) { return cube(float2(x)).y + through(x + offsets[0]); }
    """)
    assert module.f.vjp({"x": 2.0, "offsets": [1.0]}, 1.0)["x"] == -3 * 2**2 - 3 * 3**2


def test_printf_evaluates_its_arguments(interpret):
    module = interpret('[Differentiable] float f(float x) { printf("%f\\n", x *= x); return x; }')
    assert module.f.vjp((3.0,), 1.0)["x"] == 6


@pytest.mark.parametrize("options", [[], ["--mode", "bwd"]])
def test_translate_leaves_out_what_it_was_not_asked_for_and_cannot_do(tmp_path, capsys, options):
    (file := tmp_path / "mixed.slang").write_text(TEXTURED + STORED_IN_ASSEMBLY + SQUARE)
    assert main(["translate", str(file), *options]) == 0
    code, messages = capsys.readouterr()
    assert "square_bwd" in code and "lit_texel" not in code and "weigh" not in code
    assert "warning: `lit_texel` is left out: this kind of texture or sampler is not supported" in messages
    assert "warning: `weigh` is left out: inline assembly is not supported" in messages


@pytest.mark.parametrize("command", [["translate"], ["gradcheck", "--device", "interpreter"]])
@pytest.mark.parametrize(
    ("source", "options"), [(TEXTURED, []), (TEXTURED + SQUARE, ["-f", "square", "-f", "lit_texel"])]
)
def test_what_we_lack_is_an_error_if_it_is_named_or_all_there_is(tmp_path, capsys, command, source, options):
    (file := tmp_path / "textured.slang").write_text(source)
    assert main([*command, str(file), *options]) == 1
    assert "error: this kind of texture or sampler is not supported" in capsys.readouterr().err


def test_gradcheck_of_a_module_reports_what_it_could_not_check(interpret):
    report = sd.gradcheck(interpret(TEXTURED + STORED_IN_ASSEMBLY + SQUARE))
    kinds = {each["function"]: [x["kind"] for x in each["findings"]] for each in report.as_dict()["functions"]}
    assert report and kinds == {"lit_texel": ["skipped"], "weigh": ["skipped"], "square": []}


def test_a_file_of_generics_says_how_to_name_one(interpret):
    module = interpret("struct Layer<let N : int> { [Differentiable] static float scale(float x) { return N * x; } }")
    with pytest.raises(sd.Error, match=r"is generic: name one with its arguments, such as `Layer<N>\.scale`"):
        sd.gradcheck(module)


def test_a_uniform_that_is_left_out_takes_its_initialiser(interpret):
    module = interpret("""
        struct Lens { float2 shift[3]; int count; }
        uniform Lens lens = {{float2(1, 2), float2(3, 4), float2(5, 6)}, 7};
        uniform float gain = sqrt(4.0);
        float f(int i) { return gain * lens.shift[i].x + lens.count; }
    """)
    assert module.f(1) == 2 * 3 + 7
    assert module.f(2, gain=10, lens={"count": 1}) == 10 * 5 + 1


def test_the_fields_of_an_entry_points_parameter_may_be_system_values(interpret):
    module = interpret("""
        struct Where { uint3 group : SV_GroupID; uint index : SV_GroupIndex; }
        struct Thread { Where where; uint2 id : SV_DispatchThreadID; }
        RWStructuredBuffer<int> cells;
        [numthreads(2, 1, 1)] void fill(Thread t, uniform int base : BASE)
        { cells[t.id.x] = base + 10 * t.where.group.x + t.where.index; }
    """)
    module.fill.dispatch(4, cells=(cells := np.zeros(4, np.int32)), base=100)
    assert cells.tolist() == [100, 101, 110, 111]


def test_a_uniform_struct_may_be_a_flat_run_of_its_scalars(interpret):
    module = interpret("""
        struct Term { int power; float2 weights; }
        struct Scale { float factor; }
        uniform Term terms[2];
        RWStructuredBuffer<float> cells;
        [numthreads(1, 1, 1)] void fill(uint id : SV_DispatchThreadID, uniform Scale scale)
        { cells[id] = scale.factor * terms[id].weights.y + terms[id].power; }
    """)
    module.fill.dispatch(2, cells=(cells := np.zeros(2, np.float32)), terms=np.arange(6.0), scale=0.5)
    assert cells == approx([0.5 * 2 + 0, 0.5 * 5 + 3])
    with pytest.raises(sd.ArgumentError, match="wants a dict"):
        module.fill.dispatch(2, cells=cells, terms=np.arange(7.0), scale=0.5)
    with pytest.raises(sd.ArgumentError, match="wants integers"):
        module.fill.dispatch(2, cells=cells, terms=np.arange(6.0) + 0.5, scale=0.5)


# Each defines `f`, which gives 6 for 3.
DOUBLERS = {
    "an extension of matrices of any layout": """
        extension<T : __BuiltinFloatingPointType, int N, int L> matrix<T, N, N, L> {
            T corners() { return this[0][0] + this[N - 1][N - 1]; } }
        float f(float x) { column_major float3x3 m = x; return m.corners(); }""",
    "a function of matrices of any layout": """
        matrix<T, R, C, L> twice<T : __BuiltinArithmeticType, int R, int C, int L>(matrix<T, R, C, L> m) {
            return m + m; }
        float f(float x) { matrix<float, 1, 2, kRowMajorMatrixLayout> m = x; return twice(m)[0][1]; }""",
    "an index marked as not uniform": """
        float f(float x) { return float2(1, 2)[NonUniformResourceIndex(uint(x > 0))] * x; }""",
    "structs cleared with any zero": """
        struct S { float c[2]; int n; } typedef S Pair[2];
        float f(float x) { return 2 * x + ((S)0.0f).c[1] + ((S)0u).n + ((S)(0)).n + ((Pair)0.0)[1].n; }""",
    "a zero that a constructor takes": """
        struct S { float k; __init(float x) { k = x + 2; } } float f(float x) { return ((S)0.0f).k * x; }""",
    "the nearest of two namespaces in use": """
        namespace maths { float k() { return 2; } namespace detail { float k() { return 5; } } }
        float f(float x) { using namespace maths::detail; using namespace maths; return k() * x; }""",
    "a list that skips a less visible field": """
        public struct Gain { internal float scale = 2; public float value; }
        float f(float x) { Gain a = {x}; return a.scale * Gain(x).value * a.value / x; }""",
    "a list that gives every field": """
        public struct Gain { internal float scale = 5; public float value; }
        float f(float x) { Gain a = {2, x}; return a.scale * a.value; }""",
    "a cast of a type that a constraint fixes": """
        float2 spread<T>(T n) where T == int { return float2(float(n), n); }
        float f(float x) { return dot(spread(int(x)), float2(1)); }""",
    "a generic enum as a boolean": """
        enum Level { Off, Low, High } bool on<E : __EnumType>(E e) { return e; }
        float f(float x) { return on(Level.High) && !on(Level.Off) ? 2 * x : 0; }""",
    "a prototype with only a derivative": """
        DifferentialPair<float> slope(DifferentialPair<float> x) { return diffPair(x.p * x.p, 2 * x.p * x.d); }
        [ForwardDerivative(slope)] float sq(float);
        float f(float x) { return fwd_diff(sq)(diffPair(x, 1.0)).d; }""",
}


@pytest.mark.parametrize("source", DOUBLERS.values(), ids=DOUBLERS)
def test_an_idiom_has_its_meaning(interpret, source):
    assert interpret(source).f(3.0) == 6


PROTOTYPE = """
    DifferentialPair<float> slope(DifferentialPair<float> x) { return x; }
    [Differentiable] [ForwardDerivative(slope)] float g(float);
"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PROTOTYPE + "float f(float x) { return g(x); }", "has no body"),
        (PROTOTYPE + "float f(float x) { var p = diffPair(x); bwd_diff(g)(p, 1.0); return p.d; }", "has no body"),
        ("T g<T>(T x) { return g(x); } float f(float x) { return g(x); }", "is recursive"),
        ("struct S { float a, b; } float f(float x) { return ((S)1.0f).b; }", "has 2 field"),
        (
            "namespace a { int k() { return 1; } } namespace b { int k() { return 2; } }"
            "float f(float x) { using namespace a; using namespace b; return k(); }",
            "ambiguous",
        ),
        ("float f(float x) { vector<float, 1000000> v = x; return v[0]; }", "too large"),
        ("float f(float x) { matrix<float, 1000, 1000> m = x; return m[0][0]; }", "too large"),
        (
            "float g<int N>(float x) { return matrix<float, N, N>(x)[0][0]; } float f(float x) { return g<9999>(x); }",
            "too large",
        ),
        (
            "struct W<int N> { vector<float, N * N> v; } float f(float x) { W<9999> w; w.v = x; return w.v[0]; }",
            "too large",
        ),
    ],
)
def test_what_lies_just_past_an_idiom_is_refused(interpret, source, message):
    with pytest.raises(sd.CompileError, match=message):
        interpret(source).f(3.0)

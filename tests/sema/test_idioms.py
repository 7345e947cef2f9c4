"""Slang as people write it: what large programs do in passing, beside the functions that are wanted of them."""

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd
from slangdiff.cli import main

SQUARE = "[Differentiable] float square(float x) { return x * x; }\n"
TEXTURED = """
Texture2D<float> image;
[Differentiable] float lit_texel(float x) { return x * no_diff image.Load(int3(0)); }
"""
STORED_THROUGH_A_POINTER = """
uniform float* gradients;
void store(float d) { gradients[0] += d; }
void weigh_bwd(inout DifferentialPair<float> x, float d) { store(d); }
[BackwardDerivative(weigh_bwd)] float weigh(float x) { return x; }
"""

BYSTANDERS = {
    "a cast to a pointer to a generic type": "void f(float* p) { let q = (vector<float, 3>*)p; }",
    "a field named default": "struct Slider { float default; } float f(Slider s) { return s.default; }",
    "overloads that differ in types that we lack": """
        int f(Texture2D<float> t) { return 1; } int f(Texture3D<float> t) { return 2; }""",
    "a custom derivative on types that we lack": """
        CoopVec<float, 4> f(CoopVec<float, 4> x) { return x; }
        [BackwardDerivativeOf(f)] void g(inout DifferentialPair<CoopVec<float, 4>> x, CoopVec<float, 4> d) {}""",
    "a custom derivative of an intrinsic on a type that we lack": """
        [BackwardDerivativeOf(exp)] void g(inout DifferentialPair<CoopVec<float, 4>> x, CoopVec<float, 4> d) {}""",
    "a constraint that we lack": "T f<T : ITexelElement>(Texture2D<T> t) { return t[uint2(0)]; }",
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


def test_printf_warns_and_still_evaluates_its_arguments(interpret):
    with pytest.warns(UserWarning, match="`printf` is not supported"):
        module = interpret('[Differentiable] float f(float x) { printf("%f\\n", x *= x); return x; }')
    assert module.f.vjp((3.0,), 1.0)["x"] == 6


@pytest.mark.parametrize("options", [[], ["--mode", "bwd"]])
def test_translate_leaves_out_what_it_was_not_asked_for_and_cannot_do(tmp_path, capsys, options):
    (file := tmp_path / "mixed.slang").write_text(TEXTURED + STORED_THROUGH_A_POINTER + SQUARE)
    assert main(["translate", str(file), *options]) == 0
    code, messages = capsys.readouterr()
    assert "square_bwd" in code and "lit_texel" not in code and "weigh" not in code
    assert "warning: `lit_texel` is left out: a texture is not supported" in messages
    assert "warning: `weigh` is left out: a pointer is not supported" in messages


@pytest.mark.parametrize("command", [["translate"], ["gradcheck", "--device", "interpreter"]])
@pytest.mark.parametrize(
    ("source", "options"), [(TEXTURED, []), (TEXTURED + SQUARE, ["-f", "square", "-f", "lit_texel"])]
)
def test_what_we_lack_is_an_error_if_it_is_named_or_all_there_is(tmp_path, capsys, command, source, options):
    (file := tmp_path / "textured.slang").write_text(source)
    assert main([*command, str(file), *options]) == 1
    assert "error: a texture is not supported" in capsys.readouterr().err


def test_gradcheck_of_a_module_reports_what_it_could_not_check(interpret):
    report = sd.gradcheck(interpret(TEXTURED + STORED_THROUGH_A_POINTER + SQUARE))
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

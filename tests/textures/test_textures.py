"""Textures take arrays, and differentiate in their texels, their coordinates and their level."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import slangdiff as sd
from slangdiff.cli import main

LOOK = """[Differentiable]
float look(Texture2D<float> t, SamplerState s, float2 uv, float lod) { return t.SampleLevel(s, uv, lod); }"""
SQUARE = np.array([[1, 2], [4, 8]], np.float32)
CHAIN = [SQUARE, np.array([[20]], np.float32)]
CLAMP = sd.Sampler(address="clamp")
BETWEEN = [0.375, 0.5]  # a quarter of the way from the first column to the second, and half way down


@pytest.fixture(scope="module")
def look(interpret):
    return interpret(LOOK).look


@pytest.mark.slow
def test_a_lookup_differentiates_in_the_texels_the_coordinates_and_the_level(anywhere):
    value, gradients = anywhere(LOOK).look.value_and_grad((CHAIN, CLAMP, BETWEEN, 0.25))

    above, below = 0.75 * 1 + 0.25 * 2, 0.75 * 4 + 0.25 * 8
    assert value == approx(0.75 * (above + below) / 2 + 0.25 * 20)
    assert gradients["lod"] == approx(20 - (above + below) / 2)
    assert_allclose(gradients["uv"], [0.75 * 2 * (1 + 4) / 2, 0.75 * 2 * (below - above)])
    assert_allclose(gradients["t"][0], 0.75 * np.array([[0.375, 0.125], [0.375, 0.125]]))
    assert_allclose(gradients["t"][1], [[0.25]])


def test_a_gradient_has_the_form_of_its_argument(look):
    def gradient(texture):
        return look.vjp((texture, CLAMP, [0.25, 0.75], 0), 1.0)["t"]

    assert_array_equal(gradient(SQUARE), [[0, 0], [1, 0]])
    assert [level.tolist() for level in gradient([SQUARE])] == [[[0, 0], [1, 0]]]
    assert gradient(SQUARE.tolist()).shape == (2, 2)


def test_tangents_outs_and_pullbacks_of_a_chain_are_lists(look):
    args, out = (CHAIN, CLAMP, [0.25, 0.25], 0.25), [np.zeros((2, 2), np.float32), np.zeros((1, 1))]

    assert look.jvp(args, {"t": [SQUARE * 3, np.ones((1, 1))]})[1] == approx(0.75 * 3 + 0.25)
    assert look.hvp(args, {"lod": 1.0})["t"][1].tolist() == [[1]]
    assert look.pullback(args)[1](2.0)["t"][1].tolist() == [[0.5]]
    assert look.vjp(args, 1.0, wrt="t", out={"t": out})["t"][1] is out[1]
    assert [level.tolist() for level in out] == [[[0.75, 0], [0, 0]], [[0.25]]]


def test_bytes_are_read_from_0_to_1_unless_the_texels_are_integers(interpret, look):
    image = np.array([[0, 51], [255, 102]], np.uint8)
    count = interpret("uint f(Sampler2D<uint> t, float2 uv) { return t.Sample(uv); }").f

    assert look(image, CLAMP, [[0.75, 0.25], [0.25, 0.75]], 0).tolist() == [np.float32(0.2), 1]
    assert look([image, np.array([[51]], np.uint8)], CLAMP, BETWEEN, 1) == np.float32(0.2)
    assert count(image, [0.6, 0.6]) == 102  # and integers are not blended


def test_textures_and_samplers_may_be_globals_members_and_elements(interpret):
    module = interpret("""
        struct Material { Texture2D<float> roughness; Texture3D unused; SamplerState own; float gain; }
        ParameterBlock<Material> material;
        Sampler2D<float> decals[2];
        [Differentiable] float f(float2 uv, int k) {
            return material.gain * material.roughness.Sample(material.own, uv) + decals[k].Sample(uv);
        }""")
    decals = [CHAIN, (10 * SQUARE, sd.Sampler("nearest", "border"))]
    args = {"uv": [1.25, 0.25], "k": [0, 1], "material": {"roughness": SQUARE, "gain": 100}, "decals": decals}

    assert module.f(**args).tolist() == [101, 100]  # a sampler that is left out wraps
    gradients = module.f.vjp(args, 1.0)
    assert_array_equal(gradients["material"]["roughness"], [[200, 0], [0, 0]])
    assert_array_equal(gradients["decals"][0][0], [[1, 0], [0, 0]])
    assert not gradients["decals"][1].any()


def test_a_load_outside_the_texture_or_its_levels_is_zero(interpret):
    load = interpret("[Differentiable] float f(Texture2D<float> t, int3 at) { return t.Load(at); }").f
    outside = [[2, 0, 0], [0, 2, 0], [0, 3, 0], [-1, 0, 0], [1, 0, 1], [0, 0, 2], [0, 0, -1], [0, 0, 33]]

    assert load(CHAIN, [[1, 0, 0], [0, 0, 1]]).tolist() == [2, 20]
    assert not load(CHAIN, outside).any()
    assert not any(level.any() for level in load.vjp((CHAIN, outside), 1.0)["t"])


def test_coordinates_and_levels_that_are_not_finite_give_finite_gradients(look):
    value, gradients = look.value_and_grad((CHAIN, CLAMP, [[np.inf, -np.inf], [1e30, 1e30]], [-np.inf, np.inf]))

    assert value == 2 + 20
    assert not gradients["uv"].any() and not gradients["lod"].any()


def test_the_longer_gradient_chooses_the_level(interpret):
    module = interpret("""
        float flat(Sampler2D<float> t, float2 dx, float2 dy) { return t.SampleGrad(0.5, dx, dy); }
        float cube(SamplerCube<float> t, float3 d, float3 dx) { return t.SampleGrad(d, dx, 0); }""")
    levels = [np.full((4 >> k or 1, 16 >> k), k, np.float32) for k in range(5)]
    faces = [np.full((6, 16 >> k, 16 >> k), k, np.float32) for k in range(5)]

    assert module.flat(levels, [[3 / 16, 1], [0, 0]], [[0, 0.1], [0, 0]]) == approx([np.log2(5), 0])
    # On the face at x = 1, which is 2 wide, the first step moves by 1/2, and the second only along the ray.
    assert module.cube(faces, [2, 1, 0], [[0, 0, 1], [2, 1, 0]]) == approx([np.log2(16 / 4), 0])


def test_dimensions(interpret):
    module = interpret("""
        uint3 line(Texture1D<float> t) { uint3 n; t.GetDimensions(n.x); t.GetDimensions(1, n.y, n.z); return n; }
        float4 layers(Texture2DArray t) { float4 n; t.GetDimensions(1, n.x, n.y, n.z, n.w); return n; }
        int3 cubes(TextureCubeArray<float> t) { int3 n; t.GetDimensions(n.x, n.y, n.z); return n; }
        uint2 image(RWTexture2D<float> t) { uint2 n; t.GetDimensions(n.x, n.y); return n; }""")

    assert module.line([np.zeros(7), np.zeros(3)]).tolist() == [7, 3, 2]
    assert module.layers([np.zeros((3, 5, 8, 4)), np.zeros((3, 2, 4, 4))]).tolist() == [4, 2, 3, 2]
    assert module.cubes(np.zeros((3, 6, 2, 2))).tolist() == [2, 2, 3]
    assert module.image(np.zeros((3, 5))).tolist() == [5, 3]


def test_a_kernel_writes_a_texture_in_place(anywhere):
    module = anywhere("""
        Texture2D<float> source;
        RWTexture2D<float2> target;
        RWTexture1D<uint> counts;
        [numthreads(2, 2, 1)] void copy(uint2 id : SV_DispatchThreadID) {
            target[id] = source[id.yx];
            target[id].y += 1;
            InterlockedAdd(counts[id.x], 1);
        }""")
    target, counts = np.zeros((1, 2, 2), np.float32), np.zeros(2, np.uint32)

    module.copy.dispatch((3, 2), source=SQUARE, target=target, counts=counts)

    assert target.tolist() == [[[1, 2], [4, 5]]]
    assert counts.tolist() == [2, 2]


def test_a_function_may_be_generic_in_its_texels(interpret):
    module = interpret("""
        T first<T : ITexelElement>(RWTexture1D<T, 0, 0> t) { return T.elementCount > 1 ? t[0] : T(T.Element(7)); }
        float3 f(RWTexture1D<float2> a, RWTexture1D<int> b) { return float3(first(a), first(b)); }""")

    assert module.f([[1, 2]], [3]).tolist() == [1, 2, 7]


def test_a_store_takes_its_cotangent_from_the_pair(interpret):
    store = interpret("[Differentiable] void f(RWTexture2D<float> t, int2 at, float x) { t[at] = x * x; }").f

    assert store.vjp(((np.zeros((2, 2), np.float32), SQUARE.copy()), [0, 1], 3.0), None)["x"] == 4 * 2 * 3


@pytest.mark.parametrize("kind", ["1D", "2DArray", "3D", "Cube"])
def test_gradcheck_samples_a_texture_and_finds_its_derivatives_right(interpret, kind):
    place = "float" if kind == "1D" else "float3"
    source = f"""[Differentiable]
        float2 f(Texture{kind}<float2> t, SamplerState s, {place} p) {{ return t.Sample(s, p); }}"""

    assert sd.gradcheck(interpret(source).f, samples=4)


def test_gradcheck_takes_a_chain_and_its_sampler(interpret):
    source = "[Differentiable] float f(Sampler2D<float> t, float2 uv, float2 d) { return t.SampleGrad(uv, d, 0); }"

    assert sd.gradcheck(interpret(source).f, ((CHAIN, CLAMP), BETWEEN, [0.6, 0.3]))


def test_a_texture_whose_derivative_is_lost_has_no_gradient_and_says_where(interpret):
    shade = interpret("""
        float gamma(float x) { return x * x; }
        [Differentiable] float f(Texture2D<float> t, float k) { return k * gamma(t[uint2(1, 0)]); }""").f

    assert shade.vjp((SQUARE, 1.0), 1.0) == {"k": 4}
    with pytest.raises(sd.CompileError, match="`gamma` is not differentiable"):
        shade.vjp((SQUARE, 1.0), 1.0, wrt="t")


@pytest.mark.parametrize(
    ("type", "value", "message"),
    [
        ("Texture2D", np.zeros((4, 5, 3)), r"`t` has type Texture2D<float4>, .* \(H, W, 4\), but got \(4, 5, 3\)"),
        ("Texture2D<float>", np.zeros((4, 5, 1)), r"the shape \(H, W\), but got \(4, 5, 1\)"),
        ("Texture1D<float>", 1.0, r"the shape \(W,\), but got \(\)"),
        ("Texture2DArray<float2>", np.zeros((4, 5, 2)), r"\(layers, H, W, 2\)"),
        ("TextureCube<float>", np.zeros((6, 4, 5)), r"\(6, N, N\)"),
        ("TextureCube<float>", [np.zeros((4, 4))] * 6, r"\(6, N, N\) at level 0"),
        ("Texture2D<float>", np.zeros((0, 3)), "at least one texel"),
        ("Texture2D<float>", [np.zeros((5, 8)), np.zeros((3, 4))], r"\(2, 4\) at level 1 of its mip chain"),
        ("Texture2D<float>", [*CHAIN, CHAIN[1]], "at most 2 levels"),
        ("Texture2D<int>", SQUARE, "wants integers"),
        ("Texture2D<float>", (SQUARE, CLAMP), "pass that for a `SamplerState`"),
        ("Sampler2D<float>", (SQUARE, "clamp"), "a pair of either and a `slangdiff.Sampler`"),
        ("RWTexture2D<float>", CHAIN, r"one array of shape \(H, W\), but got a list"),
        ("SamplerState", "clamp", "`t` wants a `slangdiff.Sampler`, but got a value of type str"),
    ],
)
def test_a_wrong_value_is_refused_with_what_is_wanted(interpret, type, value, message):
    with pytest.raises(sd.ArgumentError, match=message):
        interpret(f"int f({type} t) {{ return 0; }}").f(value)


def test_a_texture_that_is_read_is_missed_and_one_that_is_written_cannot_be_bytes(interpret, look):
    with pytest.raises(sd.ArgumentError, match="`t`, which is missing"):
        look(None, CLAMP, BETWEEN, 0)
    with pytest.raises(sd.ArgumentError, match="can hold what is written"):
        interpret("void f(RWTexture1D<float> t) { t[0] = 1; }").f(np.zeros(4, np.uint8))


@pytest.mark.parametrize("options", [{"filter": "cubic"}, {"address": "repeat"}, {"address": ["wrap"] * 4}])
def test_a_sampler_names_its_choices(options):
    with pytest.raises(sd.ArgumentError, match="must be one of"):
        sd.Sampler(**options)


def test_a_sampler_is_a_value():
    sampler = sd.Sampler(address=["wrap", "clamp"])

    assert {pickle.loads(pickle.dumps(sampler))} == {sd.Sampler("linear", ("wrap", "clamp"))}


@pytest.mark.parametrize(
    "call", ["t.SampleCmp(c, uv, 0.5)", "t.mips[1][uint2(0)]", "t.Sample(s, uv, int2(0), 0.0, status)"]
)
def test_what_textures_lack_is_an_error_only_where_it_is_reached(interpret, call):
    module = interpret(f"""
        Texture2D<float> t; SamplerState s; SamplerComparisonState c;
        float f(float2 uv) {{ uint status; return {call}; }}
        int other() {{ return 1; }}""")

    assert module.other() == 1
    with pytest.raises(sd.CompileError, match="not supported"):
        module.f([0, 0], t=SQUARE)


def test_the_command_line_takes_a_sampler_as_a_struct(tmp_path, capsys):
    (tmp_path / "look.slang").write_text(LOOK)
    values = ["[[1,2],[4,8]]", "{filter:nearest,address:[mirror,clamp]}", "[1.25,9]", "0"]

    assert main(["run", str(tmp_path / "look.slang"), "--device", "interpreter", *values]) == 0
    assert capsys.readouterr().out == "result = 8.0\n"

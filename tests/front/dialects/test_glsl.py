"""GLSL means what its specification says, wherever the same text is another thing in Slang or no Slang at all."""

import math
import pickle
import textwrap

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd
from slangdiff.front import prelude
from slangdiff.front.dialects import GLSL
from slangdiff.front.sema.checker import builtin_calls, type_constructors
from slangdiff.front.sema.loading import library


@pytest.fixture(scope="module")
def glsl(interpret):
    return lambda text, **options: interpret(textwrap.dedent(text), language="glsl", **options)


def test_every_name_stands_for_something():
    known = {*prelude.index().names, *builtin_calls.NAMES, *type_constructors.NAMES, "true", "false"}
    meant = {each for meanings in GLSL.names.values() for each in meanings}

    assert {name for name in meant - known if not library.builtin_type(name)} == set()


@pytest.mark.parametrize(
    ("type_", "expression", "expected"),
    [
        ("vec2", "mat2(1, 2, 3, 4) * vec2(5, 6)", [23, 34]),
        ("vec2", "vec2(5, 6) * mat2(1, 2, 3, 4)", [17, 39]),
        ("mat2", "mat2(1, 2, 3, 4) * mat2(5, 6, 7, 8)", [[23, 34], [31, 46]]),
        ("vec3", "mat2x3(1, 2, 3, 4, 5, 6) * vec2(1, -1)", [-3, -3, -3]),
        ("mat2", "matrixCompMult(mat2(1, 2, 3, 4), mat2(2.)) * 2. + 1.", [[5, 1], [1, 17]]),
        ("mat2x3", "outerProduct(vec3(1, 2, 3), vec2(1, 10))", [[1, 2, 3], [10, 20, 30]]),
        ("mat3", "mat3(mat2(1, 2, 3, 4))", [[1, 2, 0], [3, 4, 0], [0, 0, 1]]),
        ("mat2", "mat2(mat3(1, 2, 3, 4, 5, 6, 7, 8, 9))", [[1, 2], [4, 5]]),
        ("mat2", "mat2(vec4(1, 2, 3, 4))", [[1, 2], [3, 4]]),
        ("vec4", "vec4(float(vec2(7, 8)), vec4(1, 2, 3, 4)).qpts", [3, 2, 1, 7]),
        ("vec2", "mod(vec2(-1, 7), 3.)", [2, 1]),
        ("float", "sign(3.) / 2", 0.5),
        ("float", "dot(ivec2(1, 2), ivec2(1, 1)) / 2", 1.5),
        ("vec2", "vec2(0xFFFFFFFF, 0xFFFFFFFFu >> 31)", [-1, 1]),
        ("vec2", "vec2(atan(1., -1.), atan(1.))", [0.75 * math.pi, 0.25 * math.pi]),
        ("float", "mix(1e20, 3., 1.)", 3),
        ("vec2", "mix(vec2(1, 2), vec2(sqrt(-1.), 4), bvec2(false, true))", [1, 4]),
        ("bvec3", "bvec3(vec2(1, 2) == vec2(1, 3), vec2(1, 2) != vec2(1, 3), mat2(1) == mat2(1, 0, 0, 1))", [0, 1, 1]),
        ("bvec2", "bvec2(float[](1., 2.) == float[2](1., 2.), true ^^ true && false)", [1, 1]),
        ("bvec2", "not(lessThan(vec2(1, 2), vec2(2)))", [0, 1]),
        ("ivec3", "ivec3(int[](4, 5, 6).length(), vec2(0).length(), mat4x2(1).length())", [3, 2, 4]),
        ("float", "float[2][3](float[](1., 2., 3.), float[](4., 5., 6.))[1][2]", 6),
        ("ivec4", "ivec4(bitCount(7), findMSB(8), findLSB(12), findMSB(0))", [3, 3, 2, -1]),
        ("float", "uintBitsToFloat(floatBitsToUint(inversesqrt(4.)) + 0x800000u)", 1),
        ("vec2", "unpackHalf2x16(packHalf2x16(vec2(0.5, -3)))", [0.5, -3]),
    ],
)
def test_value(glsl, type_, expression, expected):
    assert glsl(f"{type_} f() {{ return {expression}; }}").f() == approx(np.array(expected))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_inverse(glsl, size):
    matrix = np.random.default_rng(size).normal(size=(size, size))

    assert glsl(f"dmat{size} f(dmat{size} m) {{ return inverse(m); }}").f(matrix) == approx(np.linalg.inv(matrix))


def test_a_swizzle_is_turned_in_place(glsl):
    f = glsl("vec3 f(vec3 p, float a) { p.xz *= mat2(cos(a), -sin(a), sin(a), cos(a)); return p; }").f

    assert f([1, 5, 0], math.pi / 2) == approx([0, 5, 1], abs=1e-6)
    assert f.vjp(([1, 5, 0], 0.0), [0, 0, 1])["a"] == approx(1)


def test_the_slope_of_mod_in_its_divisor_is_minus_the_quotient(glsl):
    assert glsl("float f(float x, float y) { return mod(x, y); }").f.vjp((-4.0, 3.0), 1.0) == {"x": 1, "y": 2}


def test_qualifiers_directives_and_the_words_of_slang_are_no_obstacle(glsl):
    module = glsl("""
        #version 300 es
        #extension GL_OES_standard_derivatives : enable
        #pragma glslify: export(f)
        #if defined(GL_ES) && __VERSION__ == 300
        precision highp float;
        #else
        #error not ES
        #endif
        layout(location = 0) out mediump vec4 colour;
        layout(std140) uniform Light { float power; };
        uniform Lens { float zoom; } lens;
        flat in vec2 uv;
        invariant gl_Position;
        struct Pair { highp float each, operator; } pair;
        float f(const in lowp float let) {
            precision lowp int;
            float is = 1., smooth = 2., float2 = 3., defer = 0.;
            if (let > 0.) smooth = (is) - float2;
            is < smooth ? defer = 1. : defer = 5.;
            pair.operator = defer;
            return pair.operator + smooth + power * lens.zoom + uv.y;
        }
    """)

    assert module.f(1.0, power=2.0, lens={"zoom": 10.0}, uv=[0, 100]) == 5 - 2 + 20 + 100


def test_a_declaration_counts_from_where_it_stands(glsl):
    module = glsl("""
        float pick(float x) { return 1.; }
        float late(float x);
        vec4 early() { return vec4(pick(1), round(0.5), length(vec2(3, 4)), late(1)); }
        float pick(int x) { return 2.; }
        float round(float x) { return floor(x + 0.5); }
        float length = length(vec2(6, 8));
        float late(float x) { return 7.; }
        vec3 after() { return vec3(pick(1), round(0.5), length); }
    """)

    assert (list(module.early()), list(module.after())) == ([1, 0, 5, 7], [2, 1, 10])


def test_an_argument_is_widened_but_never_broadcast(glsl):
    module = glsl("""
        float g(float a, float b) { return 1.; }
        float g(vec2 a, int b) { return 2.; }
        vec2 max(vec2 a, vec2 b) { return vec2(-1); }
        float max3(float a, float b, float c) { return 9.; }
        vec3 f() { return vec3(g(1., 1), max(vec2(3), 0.).x, max3(1, 2, 3)); }
    """)

    assert list(module.f()) == [1, 3, 9]
    assert module["g(vec2,int)"]([0, 0], 0) == 2
    with pytest.raises(sd.ArgumentError, match=r'"g\(vec2, int\)"'):
        module["g"]


def test_uniforms_are_zero_until_set_and_shadertoys_need_no_declaration(glsl):
    module = glsl("""
        uniform float iTime, gain = 2.;
        void mainImage(out vec4 colour, in vec2 p) { colour = vec4(p / (iResolution.xy + 1.), iTime * gain, iFrame); }
    """)

    assert list(module.mainImage([4, 6])) == [4, 6, 0, 0]
    assert list(module.mainImage([4, 6], iResolution=[1, 2, 1], iTime=3, iFrame=7)) == [2, 2, 6, 7]


TEXELS = np.array([[1, 2], [4, 8]], np.float32)[..., None] * [1, 10, 0, 0]


@pytest.mark.parametrize(
    ("lookup", "expected"),
    [
        ("texture(image, vec2(0.5, 0.25)).xy", [1.5, 15]),
        ("texture2D(image, vec2(0.75), 0.).xy", [8, 80]),
        ("textureLod(image, vec2(0.25), 0.5).xy", [50.5, 55]),
        ("textureGrad(image, vec2(0.25), vec2(1, 0), vec2(0)).xy", [100, 100]),
        ("textureOffset(image, vec2(0.25), ivec2(0, 1)).xy", [4, 40]),
        ("textureProj(image, vec3(1.5, 0.5, 2)).xy", [2, 20]),
        ("textureGather(image, vec2(0.5), 1).xw", [40, 10]),
        ("vec2(texelFetch(image, ivec2(1, 0), 0).x, texelFetch(image, ivec2(0), 1).x)", [2, 100]),
        ("vec2(textureSize(image, 1).x, textureQueryLevels(image))", [1, 2]),
    ],
)
def test_lookup(glsl, lookup, expected):
    f = glsl(f"uniform highp sampler2D image; vec2 f() {{ return {lookup}; }}").f

    assert f(image=[TEXELS, np.full((1, 1, 4), 100.0)]) == approx(expected)


def test_a_channel_is_black_until_given_and_has_derivatives(glsl):
    module = glsl("""
        float red(sampler2D image, vec2 uv) { return texture(image, uv).r; }
        void mainImage(out vec4 colour, vec2 p) { colour = vec4(red(iChannel1, p)); }
        vec4 sky(vec3 direction) { return texture(iChannel0, direction); }
    """)
    gradients = module.mainImage.vjp({"p": [0.5, 0.5], "iChannel1": TEXELS}, [1, 0, 0, 0])

    assert list(module.mainImage([0.5, 0.5])) == [0, 0, 0, 0]
    assert list(gradients["p"]) == [5, 9] and (gradients["iChannel1"] == [0.25, 0, 0, 0]).all()
    with pytest.raises(sd.CompileError, match="`iChannel0` as anything but a `sampler2D`"):
        module.sky([0, 0, 1])


def test_a_buffer_block_is_a_buffer(glsl):
    module = glsl("""
        layout(local_size_x = 64) in;
        layout(std430, binding = 0) readonly buffer Weights { float weights[]; };
        float f(float x) { return x * weights[weights.length() - 1]; }
    """)

    assert module.f.vjp({"x": 2.0, "weights": np.array([1, 5], np.float32)}, 1.0) == {"x": 5}


@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("gl_FragColor = vec4(x);", "built-in variable"),
        ("x = dFdx(x);", "neighbouring pixels"),
        ("if (x < 0.) discard;", "`discard`"),
        ("x = noise(x);", "glslify"),
    ],
)
def test_what_we_lack_is_an_error_only_where_it_is_reached(glsl, statement, feature):
    module = glsl(f"""
        #pragma glslify: noise = require('glsl-noise/simplex/2d')
        float f(float x) {{ return 2. * x; }}
        float g(float x) {{ {statement} return x; }}
    """)

    assert module.f(1.0) == 2
    with pytest.raises(sd.CompileError, match=rf"(?s){feature}.*<string>:4:.*valid GLSL"):
        module.g(1.0)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("vec3 w = v;", "expected `vec3`, found `vec2`"),
        ("mat3(1) * v;", "cannot be applied to `mat3` and `vec2`"),
        ("vec4(v, 1.);", "`vec4` has 4 components, but is given 3"),
        ("vec2(v, 1.);", "`vec2` has 2 components, but is given 3"),
        ("mix(v, vec3(1), 0.5);", r"`mix`(.|\n)*vec3"),
        ("float3 w;", "in GLSL, write `vec3`"),
        ("smoothstap(0., 1., v);", "did you mean `smoothstep`"),
        ("f(1.);", "`v` is `vec2`, but is given `float`"),
        ("v == 1.;", "`vec2` cannot be compared with `float`"),
        ("int n = 0x1FFFFFFFF;", "does not fit in 32 bits"),
    ],
)
def test_errors_are_in_the_words_of_glsl(glsl, statement, message):
    with pytest.raises(sd.CompileError, match=message) as caught:
        glsl(f"void f(vec2 v) {{}}\nvoid g(vec2 v) {{ {statement} }}")

    assert caught.value.diagnostics[0].line == 2
    assert "prelude" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "language", "text"),
    [
        ("a.frag", None, "float f(float x) { return vec2(x * x).t; }"),
        ("a.GLSL", None, "float f(float x) { return vec2(x * x).t; }"),
        ("a.txt", "glsl", "float f(float x) { return vec2(x * x).t; }"),
        ("a.hlsl", None, "float f(float x) { return float2(x * x).y; }"),
        ("a.glsl", None, "[Differentiable] float f(float x) { return float2(x * x).y; }"),
    ],
)
def test_the_language_is_the_one_asked_for_or_marked_or_named(tmp_path, name, language, text):
    (tmp_path / name).write_text(text)
    f = sd.load(tmp_path / name, language=language, device="interpreter").f

    assert f.vjp(3.0, 1.0) == pickle.loads(pickle.dumps(f)).vjp(3.0, 1.0) == {"x": 6}


def test_an_unknown_language_is_refused(interpret):
    with pytest.raises(sd.ArgumentError, match="one of slang, hlsl, glsl"):
        interpret("", language="wgsl")

"""Output for people to paste: plain gradients, several files in one shader, old versions of GLSL, and vectors."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from validators import accepts

import slangdiff as sd
from slangdiff.cli import main

RIPPLE = """
    uniform float gain;
    static const float steps[3] = { 1.0, 2.0, 4.0 };
    [noinline] [Differentiable] float lift(float x) { return pow(x, 1.5); }
    [Differentiable] float NAME(float3 p, float k, int n) {
        float3 q = sin(p * k) + p.zxy;
        return gain * lift(dot(q, q)) * steps[countbits(n)] + fma(k, k, OFFSET);
    }
"""


@pytest.fixture
def translate(tmp_path, capsys):
    def translate(source, *flags):
        (tmp_path / "f.slang").write_text(source)
        status, printed = main(["translate", str(tmp_path / "f.slang"), *flags]), capsys.readouterr()
        return printed.err if status else printed.out

    return translate


@pytest.fixture
def two_files(translate):
    sources = {x: RIPPLE.replace("NAME", x).replace("OFFSET", offset) for x, offset in (("a", "0.0"), ("b", "1.0"))}
    flags = ["--functions-only", "--mode", "bwd,grad", "-O0"]
    return lambda *more: "".join(translate(text, "-f", name, *flags, *more) for name, text in sources.items())


def read_back(code):
    """Plain GLSL, on the interpreter."""
    return sd.loads(code, language="glsl", device="interpreter")


def test_two_files_run_in_one_shader_of_version_330(two_files, opengl):
    import moderngl

    main = "vec3 d_p; float d_k; colour.w = a_grad(p, 0.5, 1, d_p, d_k) + b_grad(p, 0.5, 3, colour.xyz, d_k);"
    fragment = f"#version 330\n{two_files('-t', 'glsl')}\nuniform vec3 p; out vec4 colour; void main() {{ {main} }}"
    vertex = (
        "#version 330\nvoid main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }"
    )
    context = moderngl.create_context(330, standalone=True, backend="egl")
    program, picture = context.program(vertex, fragment), context.simple_framebuffer((1, 1), dtype="f4")
    program["p"], program["gain"] = (p := np.array([0.3, -0.7, 1.1])).tolist(), 3
    picture.use()
    context.vertex_array(program, []).render(vertices=3)
    colour = np.frombuffer(picture.read(components=4, dtype="f4"), "f4")
    context.release()

    q = np.sin(0.5 * p) + np.roll(p, 1)
    d_q = 3 * 4 * 3 * np.linalg.norm(q) * q
    d_p = 0.5 * np.cos(0.5 * p) * d_q + np.roll(d_q, -1)
    assert_allclose(colour, [*d_p, 3 * (2 + 4) * np.linalg.norm(q) ** 3 + 2 * 0.25 + 1], 1e-5)


@pytest.mark.parametrize("profile", ["opengl", "es300"])
def test_two_files_are_valid_in_330_and_in_webgl_2(two_files, profile):
    code = two_files("-t", "glsl", "--profile", profile)
    for version in ("330", "300 es", "430"):
        accepts("glslangValidator", "--stdin", "-S", "frag", text=f"#version {version}\n{code}\nvoid main() {{}}\n")


def test_two_files_are_valid_opencl(two_files):
    accepts("clang", "-x", "cl", "-cl-std=CL1.2", "-w", "-fsyntax-only", "-", text=two_files())


STRUCTURED = """
    struct Ball : IDifferentiable { float2 centre; int id; float radii[2]; };
    [Differentiable] float f(Ball ball, no_diff float2 p, inout float t, out float2 away, float d_t) {
        away = p - ball.centre;
        t *= 2;
        return dot(away, away) * t - ball.radii[ball.id] * d_t;
    }
"""


def test_a_gradient_has_the_type_of_its_parameter(translate):
    code = translate(STRUCTURED, "-t", "glsl", "--mode", "grad", "--functions-only")
    ball = {"centre": [1, 2], "id": 1, "radii": [5, 6]}

    value, t, away, d_ball, d_t, d_d_t = read_back(code).f_grad(ball, [4, 6], 3, 10)

    assert "DiffPair" not in code
    assert (value, t, away.tolist(), d_t, d_d_t) == (25 * 6 - 60, 6, [3, 4], 2 * 25, -6)
    assert {name: x.tolist() for name, x in d_ball.items()} == {"centre": [-36, -48], "id": 0, "radii": [0, -10]}


def test_wrt_chooses_the_gradients(translate):
    source = "[Differentiable] float f(float3 v, float k) { return k * length(v); }"
    assert "float f_grad(vec3 v, float k, out vec3 d_v)" in translate(source, "-tglsl", "--mode=grad", "--wrt=v")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("[Differentiable] float2 f(float2 v) { return v; }", "it returns `float2`"),
        ("[Differentiable] float f(int n) { return n; }", "no differentiable parameter"),
        ("[Differentiable] float f(inout float a[2]) { a[0] *= 2; return a[1]; }", "writes an array in `a`"),
        ("[ForwardDifferentiable] float f(float x) { return x; }", "only forward-differentiable"),
    ],
)
def test_a_function_that_has_no_plain_gradient_is_refused(translate, source, cause):
    assert cause in translate(source, "-ff", "--mode", "grad")


def test_unless_it_is_named_such_a_function_is_left_out(translate):
    source = (
        "[Differentiable] float2 g(float2 v) { return v * v; } [Differentiable] float f(float2 v) { return g(v).x; }"
    )
    assert re.findall(r"\w+_grad(?=\()", translate(source, "--mode", "grad", "--functions-only")) == ["f_grad"]


SWIRL = """
    [Differentiable] float3 f(float3 p, float3 wind, int n) {
        float3 q = max(p.zxy - wind, 0.0);
        for (int i = 0; i < n; i++) q = q * 0.5 + floor(wind);
        if (n > 1) q = q.yzx;
        return q;
    }
"""


@pytest.mark.parametrize(
    ("target", "lines"),
    [
        ("glsl", ["vec3 q = max(p.zxy - wind, vec3(0.0));", "q_2 = q_2 * 0.5 + floor(wind);", "q_2.yzx"]),
        ("wgsl", ["let q = max(p.zxy - wind, vec3f(0.0));", "q_2 = q_2 * 0.5 + floor(wind);", "q_2.yzx"]),
    ],
)
def test_vectors_stay_whole_through_loops_and_branches(translate, target, lines):
    code = translate(SWIRL, "-t", target, "--mode", "primal", "--functions-only")
    assert [line for line in lines if line not in code] == []


def test_components_that_depend_on_each_other_stay_apart(translate):
    source = """
        float3 f(float3 v, float k) {
            [ForceUnroll] for (int i = 0; i < 3; i++) v[i] = v[(i + 2) % 3] * k + v[i];
            return v;
        }
    """
    assert read_back(translate(source, "-ff", "-tglsl", "--functions-only")).f([1, 2, 3], 10).tolist() == [
        31,
        312,
        3123,
    ]


def test_code_that_is_replayed_has_no_dot_whose_order_the_driver_would_choose(translate):
    source = "[Differentiable] float f(float3 v, int n) { LOOP v = v * dot(v, v); return v.x; }"
    bodies = (translate(source.replace("LOOP", x), "-tglsl", "--mode=bwd") for x in ("", "while (n-- > 0)"))
    assert ["dot(" in re.sub("//.*", "", code) for code in bodies] == [True, False]

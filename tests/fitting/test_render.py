"""`slangdiff render` draws any usual form of shader at pixel centres, with `y` upward."""

import numpy as np
import pytest
from PIL import Image

from slangdiff.cli import main

# In a picture of 4 by 2, red is x / 4 and green is y / 2.
RAMPS = np.rint(255 * np.array([[[x / 4, y / 2, 1] for x in (0.5, 1.5, 2.5, 3.5)] for y in (1.5, 0.5)]))


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, text, *flags):
        (tmp_path / name).write_text(text)
        status = main(["render", name, "--size", "4x2", "-o", "out.png", "--device", "interpreter", *flags])
        return None if status else np.asarray(Image.open("out.png"))

    return run


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.glsl", "void mainImage(out vec4 c, in vec2 p) { c = vec4(p / iResolution.xy, iResolution.z, 0); }"),
        ("a.glsl", "void mainImage(out vec4 c, vec2 p) { c = gl_FragCoord / vec4(4, 2, 0.1, 1); } void main() {}"),
        (
            "a.frag",
            "uniform vec2 u_resolution; void main() { gl_FragColor = vec4(gl_FragCoord.xy / u_resolution, 1, 1); }",
        ),
        ("a.frag", "#version 330\nin vec2 uv; out vec4 colour; void main() { colour = vec4(uv, 1, 1); }"),
        ("a.glsl", "float other(float x) { return x; } vec3 shade(vec2 p) { return vec3(p / vec2(4, 2), 1); }"),
        (
            "a.hlsl",
            "float3 main(float4 p : SV_Position, float2 t : TEXCOORD0) : SV_Target { return float3(p.x / 4, t.y, 1); }",
        ),
        ("a.slang", "uniform float2 iResolution; float3 shade(float2 p) { return float3(p / iResolution, 1); }"),
    ],
)
def test_each_form_of_shader_draws_the_same_ramps(render, name, text):
    assert (render(name, text) == RAMPS).all()


def test_uniforms_and_constants_can_be_set(render, capsys):
    text = """
        #define BLUE 0.
        uniform float red, unset;
        void mainImage(out vec4 c, vec2 p) { c = vec4(red + unset, iTime, BLUE, 1); }
    """

    picture = render("a.glsl", text, "--set", "red=0.2", "--set", "iTime=0.4", "--set", "BLUE=0.6")

    assert (picture == [51, 102, 153]).all()
    assert capsys.readouterr().err == "note: `unset` is zero, unless you add --set unset=VALUE\n"


def test_a_picture_in_a_channel_is_drawn_the_right_way_up(render):
    Image.fromarray(RAMPS.astype(np.uint8)).save("in.png")
    text = "void mainImage(out vec4 c, vec2 p) { c = texture(iChannel2, p / iChannelResolution[2].xy); }"

    assert (render("a.glsl", text, "--set", "iChannel2=in.png") == RAMPS).all()
    assert render("a.glsl", text, "--set", "iChannel2=in.png", "-o", "in.png") is None


def test_one_float_is_a_grey_and_a_nan_is_black(render):
    picture = render("a.glsl", "float a(vec2 p) { return 0.; } float b(vec2 p) { return sqrt(p.y - 1.46); }", "-f", "b")

    assert (picture[0] == 51).all() and (picture[1] == 0).all()


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("float f(float x) { return x; }", [], "a.glsl has no `mainImage`"),
        ("float f(float x) { return x; }", ["-f", "f"], "`f` is not `mainImage`"),
        ("float a(vec2 p) { return 0.; } float b(vec2 p) { return 0.; }", [], "name the function that draws"),
        ("void main() { discard; }", [], "`discard` is not supported"),
        ("uniform float time; void main() {}", ["--set", "tiem=1"], "did you mean `time`"),
        ("void main() {}", ["--set", "1"], "--set takes NAME=VALUE"),
        ("void main() {}", ["--size", "0x4"], "expected WIDTHxHEIGHT"),
        ("void main() {}", ["--size", "99999x99999"], "which is the limit"),
        ("void main() {}", ["-o", "a.glsl"], "name a .png file"),
    ],
)
def test_a_mistake_is_named(render, capsys, text, flags, message):
    assert render("a.glsl", text, *flags) is None
    assert message in capsys.readouterr().err

"""`slangdiff fit` finds the constants that made a picture, and changes nothing else in the source."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from slangdiff.cli import main
from slangdiff.fitting import pictures
from slangdiff.fitting.matching import Match

ROOT = Path(__file__).parents[2]
NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]\d+)?")
FLAT = "const vec3 TINT = vec3(0.5, 0.5, 0.5);\nvoid mainImage(out vec4 c, vec2 p) { c = vec4(TINT, 1); }\n"


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """Fits a shader to a picture, which by default is 2 by 2 pixels of the colour (0.2, 0.4, 0.6)."""
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (2, 2), (51, 102, 153)).save("target.png")

    def run(text, *flags, name="a.glsl", status=0):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        flags = ["-o", "fitted", "--device", "interpreter", *flags]
        assert main(["fit", name, "target.png", *flags]) == status
        return Path("fitted").read_bytes() if Path("fitted").exists() else None

    return run


def numbers(data):
    return [float(x) for x in NUMBER.findall(data.decode())]


def rounded(data):
    return NUMBER.sub(lambda x: f"{float(x[0]):.2f}" if len(x[0]) > 2 else x[0], data.decode())


@pytest.mark.parametrize("angle", [0.5, 0.0])
def test_a_flat_box_with_hard_edges_is_recovered(fit, opencl, angle):
    y, x = np.mgrid[95.5:0:-1, 0.5:128] / 96 - np.array([0.45, 0.7])[:, None, None]
    along, across = np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x
    Image.fromarray(255 * ((abs(along) < 0.3) & (abs(across) < 0.15)).astype(np.uint8)).save("target.png")
    text = """
        const vec2 CENTRE = vec2(0.55, 0.55), SIZE = vec2(0.2, 0.18);
        const float ANGLE = 0.2;
        void mainImage(out vec4 c, vec2 p) {
            vec2 q = abs((p / iResolution.y - CENTRE) * mat2(cos(ANGLE), sin(ANGLE), -sin(ANGLE), cos(ANGLE)));
            c = vec4(q.x < SIZE.x && q.y < SIZE.y ? 1.0 : 0.0);
        }"""

    assert numbers(fit(text, "--device", "0"))[:5] == approx([0.7, 0.45, 0.3, 0.15, angle], abs=0.02)
    assert numbers(fit(text, "--device", "0", "--no-edges", "--steps", "1"))[:5] == [0.55, 0.55, 0.2, 0.18, 0.2]


def test_a_shape_that_shrinks_to_nothing_on_its_way_grows_again(fit, opencl):
    shader = ROOT / "examples" / "sunset.glsl"
    wanted = ["--set", "SUN=0.3,0.56", "--set", "RADIUS=0.11"]
    assert main(["render", str(shader), "--size", "320x180", *wanted, "-o", "target.png", "--device", "0"]) == 0

    fitted = fit(shader.read_bytes(), "--vary", "SUN,RADIUS", "--device", "0")

    lines = [line for line in fitted.splitlines() if line.startswith((b"const vec2 SUN", b"#define RADIUS"))]
    assert numbers(b" ".join(lines)) == approx([0.3, 0.56, 0.11], abs=0.005)


def test_six_constants_of_very_different_scales_are_recovered(fit, opencl):
    y, x = np.mgrid[63.5:0:-1, 0.5:96]
    glow = 0.8 * np.exp(-0.002 * ((x - 60) ** 2 + (y - 24) ** 2))
    picture = np.dstack([glow, 0.5 + 0.35 * np.sin(9 * x / 96 + 0.7), y / 64])
    Image.fromarray(np.rint(255 * picture).astype(np.uint8)).save("target.png")
    text = """
        #define FALL 0.0008
        const float CENTRE = 45., PEAK = 0.4;
        const float SWING = 0.1, PHASE = 0.;
        float waves = 7.;
        const float PI = 3.14159;
        void mainImage(out vec4 c, vec2 p) {
            vec2 d = p - vec2(CENTRE, 24), uv = p / iResolution.xy;
            c = vec4(PEAK * exp(-FALL * dot(d, d)), 0.5 + SWING * cos(waves * uv.x + PHASE - PI / 2.), uv.y, 1);
        }
    """

    found = numbers(fit(text, "--device", "0", "--schedule", "items", "--picture", "drawn.png"))

    assert found[:6] == approx([0.002, 60, 0.8, 0.35, 0.7, 9], abs=0.02) and found[0] == approx(0.002, rel=0.01)
    assert found[6:] == numbers(text.encode())[6:]
    assert pictures.read("drawn.png")[..., :3] == approx(picture, abs=1 / 255)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("const vec3 C = vec3(1, -0.5f,\n /* blue */ .9);", "const vec3 C = vec3(0.20, 0.40f,\n /* blue */ 0.60);"),
        ("const vec3 C = vec3(0.5);", "const vec3 C = vec3(0.20, 0.40, 0.60);"),
        ("#define C (vec3(1) / 2.) // grey", "#define C vec3(0.20, 0.40, 0.60) // grey"),
        ("uniform vec3 C = vec3(7., 0, -3.), D;", "uniform vec3 C = vec3(0.20, 0.40, 0.60), D;"),
    ],
)
def test_only_the_numbers_are_rewritten(fit, before, after):
    rest = "\nvec3 shade(vec2 p) { return C; }\n"

    assert rounded(fit(before + rest, "--vary", "C")) == after + rest


def test_an_array_of_slang_is_fitted(fit):
    text = (
        "static const float C[3] = {0.5, 0.5, 0.5}; [Differentiable] float3 f(float2 p) { return {C[0], C[1], C[2]}; }"
    )

    assert numbers(fit(text, name="a.slang"))[1:4] == approx([0.2, 0.4, 0.6], abs=1e-3)


def test_literals_are_fitted_but_for_powers_and_loops(fit):
    text = "vec3 f(vec2 p) {{ float g; for (float i = 0.; i < 2.; i++) g += {}; return vec3(-{}, g, pow({}, 2.)); }}"

    assert rounded(fit(text.format(0.9, 0.1, 0.5), "--vary-literals")) == text.format("0.20", "(-0.20)", 0.77)


def test_the_numbers_of_a_hash_are_left_alone(fit):
    text = "float f(vec2 p) { return 0.7 + 0.2 * fract(sin(p.x * 12.9898) * 43758.5453); }"

    fitted = fit(text, "--vary-literals", "--steps", "4")

    assert b"12.9898) * 43758.5453" in fitted and numbers(fitted)[0] < 0.5


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "latin-1"])
def test_the_encoding_and_the_line_endings_are_kept(fit, codec):
    def saved(value):
        return f"/* é */ const float G = {value};\r\n// é\r\nfloat f(vec2 p) {{ return G; }}\r\n".encode(codec)

    assert fit(saved("1.0"), "--set", "G=0.25", "--steps", "0") == saved("0.25")


def test_with_no_output_file_the_source_is_printed_and_the_progress_is_beside_it(fit, capsysbinary):
    fit(FLAT, "-o", "-")
    printed = capsysbinary.readouterr()

    assert rounded(printed.out) == FLAT.replace("0.5, 0.5, 0.5", "0.20, 0.40, 0.60")
    assert b"loss 0.0367" in printed.err and b"TINT  0.5, 0.5, 0.5  ->  " in printed.err


def test_an_interrupted_fit_keeps_its_best(fit, monkeypatch):
    calls, linearised = iter(range(2)), Match.linearised

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return linearised(*arguments)

    monkeypatch.setattr(Match, "linearised", interrupted)

    assert 0.2 < numbers(fit(FLAT, status=130))[0] < 0.3


def test_a_transparent_pixel_does_not_count(fit):
    Image.fromarray(np.array([[[51, 102, 153, 255], [255, 0, 0, 0]]], np.uint8)).save("target.png")

    assert numbers(fit(FLAT))[:3] == approx([0.2, 0.4, 0.6], abs=1e-3)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.png"), ("P", "a.png"), ("LA", "a.png"), ("RGB", "a.jpg"), ("CMYK", "a.jpg"), ("I;16", "a.png")],
)
def test_pictures_are_read_as_people_save_them(tmp_path, mode, name):
    deep = Image.fromarray(np.full((2, 3), 0.4 * 65535, np.uint16))
    (deep if mode == "I;16" else Image.new("RGB", (3, 2), (102,) * 3).convert(mode)).save(tmp_path / name)

    assert pictures.read(str(tmp_path / name)) == approx(np.broadcast_to([0.4, 0.4, 0.4, 1], (2, 3, 4)), abs=0.005)


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.new("RGB", (3, 2)).save(tmp_path / "a.jpg", exif=exif)

    assert pictures.read(str(tmp_path / "a.jpg")).shape == (3, 2, 4)


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        ("", ["--vary", "TINTS"], "no global constant or numeric macro: did you mean `TINT`"),
        ("const float SPARE = 1.;", ["--vary", "SPARE"], "the picture does not depend on `SPARE`"),
        ("const int N = 2; float f(vec2 p) { return N; }", ["--vary", "N", "-f", "f"], "write it as 2.0"),
        ("float f(vec2 p) { return K; }", ["-D", "K=1.", "--vary", "K", "-f", "f"], "is not written in a.glsl"),
        ("float f(vec2 p) { return 1.; }", ["-f", "f"], "try --vary-literals"),
        ("", ["--set", "TINT=1,2"], "--set TINT wants 3 number(s)"),
        ("", ["-o", "a.glsl"], "a.glsl is one of the inputs"),
        ("", ["--picture", "target.png"], "target.png is one of the inputs"),
    ],
)
def test_a_mistake_is_named_before_any_work(fit, capsys, more, flags, message):
    target = Path("target.png").read_bytes()

    assert fit(FLAT + more, *flags, status=1) is None
    assert message in (printed := capsys.readouterr().err) and "fitting" not in printed
    assert (Path("a.glsl").read_text(), Path("target.png").read_bytes()) == (FLAT + more, target)


@pytest.mark.parametrize("kept", [0, 45])
def test_a_file_that_is_no_picture_is_named(fit, capsys, kept):
    Path("target.png").write_bytes(Path("target.png").read_bytes()[:kept])
    fit(FLAT, status=1)

    assert "target.png is not a picture" in capsys.readouterr().err


@pytest.mark.slow
def test_the_fit_in_the_readme_matches_its_picture(opencl, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    command = re.search(r"^slangdiff (fit .*)", (ROOT / "README.md").read_text(), re.M)

    assert main(shlex.split(command[1])) == 0
    assert abs(pictures.read("fitted.png") - pictures.read("examples/sunset.png")).max() < 3 / 255

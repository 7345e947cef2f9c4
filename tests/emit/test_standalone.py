"""Translated files stand alone: validators accept them, and their reflection is enough to run them on each target."""

import functools
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pendulum import slopes
from PIL import Image
from validators import accepts

from fuzz.hosts import OpenCLHost, OpenGLHost, VulkanHost, WebGPUHost
from slangdiff.cli import main
from slangdiff.cli.files import read_shader

ROOT = Path(__file__).parents[2]
SHADERS = sorted((ROOT / "shaders").glob("*.slang"))
SIGNATURES = Path(__file__).with_name("signatures.slang")
PLAIN = ["stretch", "squares", "apply", "lum(float)", "lum(float3)", "filter", "filter_bwd"]
NARROW = tuple(f"-f{name}" for name in [*PLAIN, "choose", "shade"])  # these have no 64-bit types
EVERYTHING = (*NARROW, "-fwidths", "-eupdate")
COUNT = 70  # more than one group


@pytest.fixture(scope="module")
def translate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translated")
    compilations = {}  # differentiating is most of the work, and is the same for every target

    def read_once(path, options):
        return compilations.get(path) or compilations.setdefault(path, read_shader(path, options))

    @functools.cache
    def translate(shader, *flags):
        code, reflection = folder / "code", folder / "reflection.json"
        with mock.patch("slangdiff.cli.translate.read_shader", read_once):
            assert main(["translate", str(shader), *flags, "-o", str(code), "--reflect", str(reflection)]) == 0
        return code.read_text(), json.loads(reflection.read_text())

    return translate


def flags_for(shader):
    return EVERYTHING if shader == SIGNATURES else ()


each_shader = pytest.mark.parametrize("shader", [*SHADERS, SIGNATURES], ids=lambda path: path.stem)


@each_shader
def test_clang_accepts_the_opencl_without_warnings(translate, shader):
    source, _ = translate(shader, "-t", "opencl", *flags_for(shader))
    accepts("clang", "-x", "cl", "-cl-std=CL1.2", "-Wall", "-Wno-unused-function", "-fsyntax-only", "-", text=source)


@each_shader
def test_glslang_accepts_each_opengl_kernel(translate, shader, tmp_path):
    source, reflection = translate(shader, "-t", "glsl", *flags_for(shader))
    (tmp_path / "default.comp").write_text(source)
    for define in (kernel["define"] for kernel in reflection["kernels"][:-1]):
        (tmp_path / f"{define}.comp").write_text(source.replace("\n", f"\n#define {define}\n", 1))
    accepts("glslangValidator", *tmp_path.iterdir())
    assert all(len(kernel["storage_blocks"]) <= 8 for kernel in reflection["kernels"])


@each_shader
def test_the_vulkan_profile_compiles_to_valid_spirv(translate, shader, tmp_path):
    source, reflection = translate(shader, "-t", "glsl", "--profile", "vulkan", *flags_for(shader))
    binary = tmp_path / "kernel.spv"
    for kernel in reflection["kernels"][-2:]:
        accepts("glslangValidator", "-V", "--stdin", "-S", "comp", f"-D{kernel['define']}", "-o", binary, text=source)
        accepts("spirv-val", "--target-env", "vulkan1.0", binary)
        offsets = [
            x["push_constant_offset"] for x in [*kernel["arguments"], kernel["first_group"]] if "binding" not in x
        ]
        assert len(set(offsets)) == len(offsets) and max(offsets) < kernel["push_constant_bytes"]


@each_shader
@pytest.mark.parametrize(("profile", "version"), [("opengl", "430"), ("vulkan", "450"), ("es300", "300 es")])
def test_functions_alone_go_into_a_fragment_shader(translate, shader, profile, version, tmp_path, capsys):
    flags = ["-t", "glsl", "--profile", profile, "--functions-only"]
    flags += [f"-f{name}" for name in PLAIN + ["shade"] * (profile != "es300") if shader == SIGNATURES]
    if profile == "es300" and "Tensor" in shader.read_text():
        assert main(["translate", str(shader), *flags]) == 1
        assert "GLSL ES 3.00 has no buffers" in capsys.readouterr().err
        return
    source, reflection = translate(shader, *flags)
    fragment = f"#version {version}\n{source}\nvoid main() {{}}\n"
    for_vulkan = ["-V", "-o", tmp_path / "fragment.spv"] * (profile == "vulkan")
    accepts("glslangValidator", *for_vulkan, "--stdin", "-S", "frag", text=fragment)
    assert reflection["functions"] and not reflection["kernels"]


@pytest.mark.parametrize(
    ("source", "lack"),
    [
        ("float f(float x) {\n return float(exp(double(x))); }", "`double`"),
        ("int f(int x) {\n return int(int64_t(x) * x >> 32); }", "`int64_t`"),
        ("StructuredBuffer<float> b; float f(int i) {\n return b[i]; }", "buffers"),
        ("\nfloat f(float a[2][2]) { return a[1][0]; }", "arrays of arrays"),
    ],
)
def test_what_es_lacks_is_refused_at_its_place(source, lack, tmp_path, capsys):
    (tmp_path / "f.slang").write_text(source)
    assert main(["translate", str(tmp_path / "f.slang"), "-f", "f", "-t", "glsl", "--profile", "es300"]) == 1
    message = capsys.readouterr().err
    assert f"GLSL ES 3.00 has no {lack}" in message and "f.slang:2:" in message


def test_every_support_function_of_es_is_valid_there(translate, tmp_path):
    calls = "pow(x, y) + asin(x) + acos(x) + atan(x) + atan2(x, y) + sinh(x) + cosh(x) + tanh(x) + asinh(x) + acosh(x)"
    (tmp_path / "f.slang").write_text(f"""
        float f(float x, float y, int i, uint u, int8_t c, uint16_t s) {{
            i = (i / int(x) % i << i >> i) + abs(i) + firstbithigh(i) + countbits(i) + (c / c % c << c) + abs(c);
            u = (u / uint(x) % u << u >> u) + firstbithigh(u) + uint16_t(y) * (s / s % s >> s) + int8_t(x);
            return {calls} + atanh(x) + x % y + fma(x, y, x) + i + u;
        }}
    """)
    source, _ = translate(tmp_path / "f.slang", "-ff", "-t", "glsl", "--profile", "es300")
    accepts("glslangValidator", "--stdin", "-S", "frag", text=f"#version 300 es\n{source}\nvoid main() {{}}\n")


@pytest.mark.parametrize("flags", ["--profile vulkan", "-t glsl --schedule lanes", "-t glsl --profile es300 -e update"])
def test_options_that_contradict_each_other_are_a_wrong_command_line(flags):
    assert main(["translate", str(SIGNATURES), *flags.split()]) == 2


@pytest.fixture(scope="module", params=["opencl", "opengl", "webgpu", "vulkan"])
def host(request):
    if request.param == "vulkan":
        accepts("glslangValidator", "--version")
    device = request.getfixturevalue(request.param.replace("vulkan", "webgpu"))
    hosts = {"opengl": OpenGLHost, "webgpu": WebGPUHost, "vulkan": VulkanHost}
    return OpenCLHost(device) if request.param == "opencl" else hosts[request.param]()


each_wide_host = pytest.mark.parametrize("host", ["opencl", "opengl"], indirect=True)  # wgpu cannot split a `double`


@pytest.fixture(scope="module")
def translated(host, translate):
    return translate(SIGNATURES, *host.flags, *(NARROW if isinstance(host, WebGPUHost) else EVERYTHING))


@pytest.fixture(scope="module")
def reflection(translated):
    return translated[1]


@pytest.fixture(scope="module")
def run(host, translated):
    """Runs a function, found by its name in the source, its mode and its place among overloads, or an entry point."""
    source, reflection = translated

    def run(name, mode, given, overload=0):
        found = [x["kernel"] for x in reflection["functions"] if (x["source_name"], x["mode"]) == (name, mode)]
        kernel = next(x for x in reflection["kernels"] if x["name"] == (found[overload] if found else name))
        return host.launch(source, kernel, COUNT, given)

    return run


def each(row):
    return np.broadcast_to(row, (COUNT, *np.shape(row)))


K = np.arange(COUNT) / 8


def test_structs(run):
    ray = {"ray.origin": [1, 2, 3], "ray.length": 4, "ray.input": [5, 6]}
    result = run("stretch", "primal", ray | {"k": K})
    assert_array_equal(result["result.origin"], np.outer(K, [1, 2, 3]))
    assert_array_equal(result["result.input"], each([6, 5]))

    pair = {path.replace("ray", "ray.p"): value for path, value in ray.items()}
    gradients = run("stretch", "bwd", pair | {"k.p": K, "d_result.origin": [1, 0, 1], "d_result.length": 2})
    assert_array_equal(gradients["k.d"], 1 + 3 + 2 * 2 * K)
    assert_array_equal(gradients["ray.d.origin"], np.outer(K, [1, 0, 1]))


def test_more_arrays_than_there_are_storage_blocks(run):
    ray = {"ray.p.origin": [1, 2, 3], "ray.p.length": 4, "ray.p.input": [5, 6], "ray.d.origin": 1, "ray.d.length": 3}
    result = run("stretch", "fwd", ray | {"k.p": K, "k.d": 1})
    assert_array_equal(result["result.d.origin"], K[:, None] + [1, 2, 3])
    assert_array_equal(result["result.d.length"], 3 + 2 * K)
    assert_array_equal(result["result.p.input"], each([6, 5]))


def test_arrays(run):
    points = [[1, 2], [3, 4], [5, 6]]
    assert_array_equal(run("squares", "primal", {"points": points, "skip": 1})["result"], each([5, 0, 61]))
    gradients = run("squares", "bwd", {"points.p": points, "skip": 0, "d_result": [1, 1, 10]})
    assert_array_equal(gradients["points.d"], each([[0, 0], [6, 8], [100, 120]]))


def test_matrices_go_by_row_through_out_and_inout(run):
    m = [[1, 2, 3], [4, 5, 6]]
    result = run("apply", "primal", {"m": m, "v": [1, 10, 100], "history": [[1, 2], [3, 4]]})
    assert_array_equal(result["result"], each([321, 654]))
    assert_array_equal(result["history"], each([[1, 3], [3, 4]]))
    assert_array_equal(result["row"], each([4, 5, 6]))

    given = {
        "m.p": m,
        "v.p": [1, 10, 100],
        "history.p": 0,
        "history.d": [[0, 7], [0, 0]],
        "d_row": 2,
        "d_result": [1, 0],
    }
    gradients = run("apply", "bwd", given)
    assert_array_equal(gradients["m.d"], each([[1, 10, 100], [2, 2, 2]]))
    assert_array_equal(gradients["v.d"], each([8, 2, 3]))


def test_bool_vectors_integer_matrices_and_arrays_of_arrays(run):
    result = run("choose", "primal", {"which": [0, 1], "m": [[2, -1], [3, 4]], "grid": [[1, 2, 3], [4, 5, 6]]})
    assert_array_equal(result["result"], each([[2, 3], [-1, 4]]))
    assert_array_equal(result["signs"], each([1, 1, 1]))
    assert_array_equal(result["grid"], each([[1, 2, 3], [4, 5, 7]]))


def test_overloads(run):
    assert_array_equal(run("lum", "primal", {"grey": K})["result"], 3 * K)
    assert_array_equal(run("lum", "bwd", {"colour.p": [2, 3, 4], "d_result": 1}, 1)["colour.d"], each([3, 2, 0]))


def test_uniforms_buffers_tables_and_statics(run):
    given = {"tint": [0, 0, 3], "basis": [[0, 0, 0], [0, 0, 100]], "gains": [0, 5, 0], "bias": -9, "flip": 1}
    given |= {"table": np.array([[0, 0], [0, 1000]], np.float32), "i": 1, "x": K}
    assert_array_equal(run("shade", "primal", given)["result"], -((2 + K) * 5 * 3 + 100 + 1000 - 9 - 2))
    assert_array_equal(run("shade", "primal", given | {"i": 2})["result"], each(-np.inf))


def test_reserved_names_change_and_the_reflection_has_both(run, reflection):
    given = {"kernel.p": K, "output.p": 2, "gl_Position.p": 3, "vec3.p": 4, "local.p": 5, "d_result": 1}
    assert_array_equal(run("filter", "bwd", given)["kernel.d"], each(2 * 5 + 12 * 2))
    assert_array_equal(run("filter_bwd", "primal", {"x": K})["result"], 5 * K)

    functions = {(x["source_name"], x["mode"]): x for x in reflection["functions"]}
    assert functions["filter", "bwd"]["name"] == "filter_bwd" != functions["filter_bwd", "primal"]["name"]
    changed = {x["source_name"] for x in functions["filter", "primal"]["parameters"] if x["name"] != x["source_name"]}
    (ray,) = (x for x in reflection["structs"] if x["source_name"] == "Ray")
    changed |= {x["source_name"] for x in ray["members"] if x["name"] != x["source_name"]}
    reserved = {"opencl": {"kernel", "local"}, "glsl": {"output", "gl_Position", "vec3", "input", "length"}}
    reserved["wgsl"] = {"vec3"}
    assert changed == reserved[reflection["target"]]


@each_wide_host
def test_scalars_of_every_width(run):
    a = np.arange(COUNT) + 30
    result = run("widths", "primal", {"a": a, "b": 10000, "c": 1e-12, "d": -(3 << 40)})
    assert_array_equal(result["result"], each(70000 - 65536))
    assert_array_equal(result["e"], each(1e-12 - 3))
    assert_array_equal(result["f"], (2 * a).astype(np.int8))


@each_wide_host
def test_an_entry_point_updates_a_buffer_in_the_layout_that_is_described(run, reflection):
    (buffer,) = (x for x in reflection["kernels"][-1]["arguments"] if x["role"] == "buffer")
    layout = {"names": [x["path"] for x in buffer["fields"]], "offsets": [x["offset"] for x in buffer["fields"]]}
    cells = np.zeros(COUNT, {**layout, "formats": ["u1", "i2", "f4", "f8", "i8"], "itemsize": buffer["stride"]})
    cells[...] = (100, 5, 1.5, 1.0, -3)
    run("update", None, {"cells": cells, "amount": 4})
    assert cells.tolist() == [(44, -295, 6.0, 1 + 1e-10, -3 << 33)] * COUNT


@pytest.mark.slow
def test_a_gradient_through_checkpoints(host, translate):
    source, reflection = translate(ROOT / "shaders" / "pendulum.slang", *host.flags, "--mode", "bwd")
    given = {"start.p": [1, 0], "stiffness.p": [2, 4, 6, 8], "damping.p": 0.1, "steps": 600, "d_result": [1, 0]}
    assert_allclose(host.launch(source, *reflection["kernels"], 4, given)["stiffness.d"], slopes(600), atol=1e-4)


def test_the_kernel_of_a_plain_gradient(host, translate):
    source, reflection = translate(SIGNATURES, *host.flags, "-flum(float3)", "--mode", "grad")
    outputs = host.launch(source, *reflection["kernels"], COUNT, {"colour": [2, 3, 4]})
    assert_array_equal(outputs["result"], each(6))
    assert_array_equal(outputs["d_colour"], each([3, 2, 0]))


def test_nan_infinity_and_atomic_additions(host, translate, tmp_path):
    (tmp_path / "f.slang").write_text("""
        RWStructuredBuffer<int> total;
        float2 f(float x) { InterlockedAdd(total[0], int(x)); return float2(pow(x, 0.5), x > 0 ? x : -1.0 / 0.0); }
    """)
    source, reflection = translate(tmp_path / "f.slang", *host.flags, "-ff")
    given = {"x": [-1, 4], "total": np.zeros(1, np.int32)}
    assert_allclose(host.launch(source, *reflection["kernels"], 2, given)["result"], [[np.nan, -np.inf], [2, 4]], 1e-6)
    assert given["total"] == 3


def run_example(name, *arguments, setup=""):
    """In a process that cannot import slangdiff."""
    script = f"import runpy, sys; sys.modules['slangdiff'] = None; runpy.run_path({name!r}, run_name='__main__')"
    command = [sys.executable, "-c", setup + script, *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT / "examples", text=True)


def test_the_pyopencl_example_prints_the_slopes_of_the_pendulum(opencl, tmp_path):
    files = [str(tmp_path / "pendulum.cl"), str(tmp_path / "pendulum.json")]
    main(
        ["translate", str(ROOT / "shaders" / "pendulum.slang"), "--mode", "bwd", "-o", files[0], "--reflect", files[1]]
    )
    setup = "import slangdiff.runtime.selection as s; s.select(0); "  # the wheel alone may not know this processor
    printed = run_example("plain_opencl.py", *files, setup=setup)
    found = [float(line.split("=")[1]) for line in printed.splitlines()]
    assert_allclose(found, slopes(100), atol=2e-5)


def test_the_fragment_shader_example_lights_the_shape_by_its_normals(opengl, tmp_path):
    code, reflection, picture = (str(tmp_path / f"ring.{kind}") for kind in ("glsl", "json", "png"))
    shader = str(ROOT / "examples" / "ring.slang")
    main(["translate", shader, "-t", "glsl", "--profile", "es300", "-o", code, "--reflect", reflection])
    run_example("draw_ring.py", code, reflection, picture)
    red = np.asarray(Image.open(picture))[..., 0] / 255

    # The ray through the middle of the ball meets it head on, so the normal there points back along the ray.
    ray, light = np.array([0.55, 0.1, 3.45]), np.array([-0.5, 0.7, -0.6])
    x, y = 3 * ray[:2] / ray[2]
    facing = -ray @ light / np.linalg.norm(ray) / np.linalg.norm(light)
    assert red[int(192 * (1 - y)), int(192 * (1 + x))] == pytest.approx(np.sqrt(0.9 * (0.06 + facing)), abs=0.05)
    assert red[0, 0] == pytest.approx(0.1, abs=0.01)

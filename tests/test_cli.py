"""The commands: what they print, where, and with which exit status."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from slangdiff.cli import main

SHADERS = {
    "good.slang": """
        #ifndef GAIN
        #define GAIN 1
        #endif
        RWStructuredBuffer<float> cells;
        struct Line : IDifferentiable { float slope; float offset; }
        [Differentiable] float2 scale(float2 v, float k) { return GAIN * v * k; }
        [ForwardDifferentiable] float height(Line line, float x) { return line.slope * x + line.offset; }
        float plain(float x) { return x; }
        [numthreads(2, 1, 1)] void bump(uint3 id : SV_DispatchThreadID) { cells[id.x] += 1; }
    """,
    "bad.slang": "float f() { return missing; }",
    "wrong.slang": """
        void slope(inout DifferentialPair<float> x, float d) { x = diffPair(x.p, 3 * d); }
        [BackwardDerivative(slope)] float twice(float x) { return 2 * x; }
    """,
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def slangdiff(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLANGDIFF_DEVICE", "interpreter")
    for name, text in SHADERS.items():
        Path(name).write_text(text)
    return lambda line: Outcome(main(line.split()), *capsys.readouterr())


def defined(source):
    names = [f"{name}{suffix}" for name in ("scale", "height", "plain", "twice") for suffix in ("", "_fwd", "_bwd")]
    return [name for name in names if re.search(rf"^\w+ {name}\(", source, re.M)]


def test_translate_emits_every_differentiable_function_in_every_mode_it_has(slangdiff):
    status, out, err = slangdiff("translate good.slang")
    assert (status, err) == (0, "")
    assert defined(out) == ["scale", "scale_fwd", "scale_bwd", "height", "height_fwd"]


def test_translate_emits_what_is_named(slangdiff):
    assert defined(slangdiff("translate good.slang -f scale --mode bwd --wrt k").out) == ["scale_bwd"]
    assert defined(slangdiff("translate good.slang -f plain").out) == ["plain"]
    assert "kernel void bump" in slangdiff("translate good.slang -e bump").out


def test_a_mode_that_a_custom_derivative_lacks_is_left_out_unless_asked_for(slangdiff):
    status, out, err = slangdiff("translate wrong.slang")
    assert (status, defined(out)) == (0, ["twice", "twice_bwd"])
    assert "warning: the mode `fwd` of `twice` is left out" in err
    assert slangdiff("translate wrong.slang --mode fwd").status == 1


def test_translate_writes_code_and_reflection_to_files(slangdiff):
    assert slangdiff("translate good.slang -o out.cl --reflect out.json") == (0, "", "")
    assert Path("out.cl").read_text() == slangdiff("translate good.slang").out
    assert "scale_bwd" in json.dumps(json.loads(Path("out.json").read_text()))


@pytest.mark.parametrize("rest", ["bad.slang", "good.slang -f absent", "good.slang --reflect absent/out.json"])
def test_a_failed_translate_leaves_the_output_untouched(slangdiff, rest):
    Path("out.cl").write_text("before")
    assert slangdiff(f"translate -o out.cl {rest}").status == 1
    assert Path("out.cl").read_text() == "before"
    assert {path.name for path in Path().iterdir()} == {*SHADERS, "out.cl"}


def test_dump_ir_prints_the_stages_asked_for(slangdiff):
    def headings(stage):
        out = slangdiff(f"translate good.slang -f scale --mode bwd --dump-ir {stage}").out
        return [line.rpartition(" ")[2] for line in out.splitlines() if line.startswith("// scale, bwd:")]

    assert headings("final") == ["final"]
    assert headings("all") == ["lowered", "optimised", "differentiated", "final"]


@pytest.mark.parametrize("command", ["check", "translate"])
def test_compiling_imports_neither_numpy_nor_pyopencl(slangdiff, command):
    script = (
        "import sys; from slangdiff.cli import main; sys.exit(main() or {'numpy', 'pyopencl'} & set(sys.modules) or 0)"
    )
    finished = subprocess.run([sys.executable, "-c", script, command, "good.slang"], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_check_is_silent_on_success_and_goes_on_after_a_failure(slangdiff):
    assert slangdiff("check good.slang") == (0, "", "")
    status, out, err = slangdiff("check bad.slang good.slang absent.slang")
    assert (status, out) == (1, "")
    assert "bad.slang:1:20" in err and "absent.slang" in err


@pytest.mark.parametrize(
    ("rest", "out"),
    [
        ("-f scale [1,2] 3", "result = [3.0, 6.0]\n"),
        ("scale 1,2 -0.5 -D GAIN=2", "result = [-1.0, -2.0]\n"),
        ("-f scale k=3 v=[1,2] --tangent k=1", "result = [3.0, 6.0]\nd_result = [1.0, 2.0]\n"),
        ("-f scale [1,2] 3 --cotangent [1,0]", "result = [3.0, 6.0]\nd_v = [3.0, 0.0]\nd_k = 1.0\n"),
        ("-f scale [1,2] 3 --wrt k", "result = [3.0, 6.0]\nd_k = 3.0\n"),
        ("-f height {slope:2,offset:1} 3", "result = 7.0\n"),
        ("-f height line.slope=2 line.offset=1 x=3", "result = 7.0\n"),
        ("-e bump cells=[5,5,5]", "cells = [6.0, 6.0, 5.0]\n"),
        ("--threads 3 cells=[5,5,5]", "cells = [6.0, 6.0, 6.0]\n"),
    ],
)
def test_run_takes_literals(slangdiff, rest, out):
    assert slangdiff(f"run good.slang {rest}") == (0, out, "")


def test_run_reads_and_writes_numpy_files(slangdiff):
    np.save("v.npy", [[1, 2], [3, 4]])
    assert slangdiff("run good.slang -f scale v.npy 2 -o y.npy") == (0, "", "")
    assert np.load("y.npy").tolist() == [[2, 4], [6, 8]]
    slangdiff("run good.slang -f scale v=v.npy k=2 --mode bwd -o all.npz")
    assert np.load("all.npz")["d_k"] == 10


def test_gradcheck_exits_with_1_if_a_derivative_is_wrong(slangdiff):
    status, out, _ = slangdiff("gradcheck good.slang --samples 2 --range k=1:2")
    assert status == 0 and "scale: passed" in out and "height: passed" in out
    status, out, _ = slangdiff("gradcheck wrong.slang -f twice 0.5 --json")
    assert (status, json.loads(out)["passed"]) == (1, False)


def test_devices_lists_them_by_index(slangdiff, opencl):
    status, out, _ = slangdiff("devices")
    assert status == 0 and out.startswith("0: ") and opencl.name.strip() in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("translate absent.slang", "absent.slang"),
        ("translate good.slang -f scael", "did you mean `scale`"),
        ("translate good.slang -f height --mode bwd", "only forward-differentiable"),
        ("translate good.slang -e plain", "not a compute entry point"),
        ("translate good.slang --wrt lines", "did you mean `line`"),
        ("translate good.slang -o good.slang", "one of the inputs"),
        ("translate good.slang --templates absent", "not a folder"),
        ("run good.slang -f scale [1,2,3] 1", "`v` has type float2"),
        ("run good.slang -f plain [1,", "cannot read the value `[1,`"),
        ("run good.slang -f plain absent.npy", "absent.npy: No such file"),
        ("run good.slang -f scale [1,2] 1 --mode bwd -o y.npy", "name a .npz file"),
        ("gradcheck good.slang -f plain", "not differentiable"),
    ],
)
def test_a_fault_in_the_input_is_a_message_and_the_status_1(slangdiff, line, message):
    status, out, err = slangdiff(line)
    assert (status, out) == (1, "")
    assert err.startswith("error: ") and message in err


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "translate",
        "translate good.slang -t fortran",
        "translate good.slang --mode sideways",
        "translate good.slang --dump-ir nowhere",
        "translate good.slang -D =1",
        "run good.slang -f scale --tangent k=1 --cotangent 1",
        "gradcheck good.slang --range k=2:1",
    ],
)
def test_a_wrong_command_line_gives_the_usage_and_the_status_2(slangdiff, line):
    status, out, err = slangdiff(line)
    assert (status, out) == (2, "")
    assert err.startswith("usage: slangdiff")


def test_a_dash_is_standard_output_and_two_outputs_may_not_share_a_place(slangdiff):
    assert slangdiff("translate good.slang -o -") == slangdiff("translate good.slang")
    assert json.loads(slangdiff("translate good.slang -o out.cl --reflect -").out)["target"] == "opencl"
    assert slangdiff("translate good.slang --reflect -").status == 2
    assert slangdiff("translate good.slang -o both --reflect ./both").status == 2
    assert not Path("-").exists() and not Path("both").exists()


def test_a_value_may_start_with_a_minus(slangdiff):
    assert slangdiff("run good.slang -f scale -1,2 -2e0").out == "result = [2.0, -4.0]\n"
    assert "d_k = 3.0" in slangdiff("run good.slang -f scale 1,2 1 --cotangent -1,2").out


def test_a_bare_name_emits_every_overload_and_the_exported_name_wins_a_collision(slangdiff):
    Path("names.slang").write_text("""
        [Differentiable] float lum(float c) { return c; }
        [Differentiable] float lum(float3 c) { return c.y; }
        float lum_float_bwd(float x) { return x; }
    """)
    out = slangdiff("translate names.slang -f lum_float_bwd -f lum -o names.cl --reflect -").out
    names = {x["name"]: (x["source_name"], x["mode"]) for x in json.loads(out)["functions"]}
    assert names["lum_float_bwd"] == names["lum_float3_bwd"] == ("lum", "bwd")
    assert names["lum_float_bwd_2"] == ("lum_float_bwd", "primal")


@pytest.mark.parametrize(("name", "is_used"), [("opencl/module.cl.j2", True), ("module.cl.j2", True), ("x.j2", False)])
def test_a_template_is_overridden_or_the_folder_gets_a_warning(slangdiff, name, is_used):
    Path("mine/opencl").mkdir(parents=True)
    Path("mine", name).write_text("// mine\n")
    status, out, err = slangdiff("translate good.slang --templates mine")
    assert (status, out == "// mine\n", "overrides nothing" in err) == (0, is_used, not is_used)


def run_source(slangdiff, source, rest):
    Path("s.slang").write_text(source, "utf-8")
    status, out, err = slangdiff(f"run s.slang {rest}")
    assert (status, err) == (0, "")
    return dict(line.split(" = ") for line in out.splitlines())


@pytest.mark.parametrize("rest", ["θ=2 Ω.ϕ=3 Ω.lambda=4", "2 {ϕ:3,lambda:4}", "2 {'ϕ':3,\"lambda\":4}"])
def test_run_takes_any_name_that_slang_does(slangdiff, rest):
    source = "struct S { float ϕ, lambda; } [Differentiable] float f(float θ, S Ω) { return θ * Ω.ϕ + Ω.lambda; }"
    assert run_source(slangdiff, source, f"{rest} --wrt θ") == {"result": "10.0", "d_θ": "3.0"}


@pytest.mark.parametrize("command", ["run s.slang 3 --mode bwd", "gradcheck s.slang --samples 1"])
def test_output_is_utf_8_whatever_the_locale(slangdiff, monkeypatch, command):
    Path("s.slang").write_text("[Differentiable] float f(float θ) { return θ * θ; }", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert slangdiff(command).status == 0
    assert "θ".encode() in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(
    "command", ["translate good.slang -o", "translate good.slang -o out.cl --reflect", "run good.slang plain 1 -o"]
)
def test_a_replaced_file_keeps_its_mode_and_the_links_to_it(slangdiff, command):
    Path("file").touch()
    Path("file").chmod(0o640)
    Path("link").symlink_to("file")
    assert slangdiff(f"{command} link").status == 0
    assert Path("link").is_symlink() and Path("file").read_bytes()
    assert Path("file").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run good.slang plain x.npy -o x.npy", "one of the inputs"),
        ("run good.slang plain x=x.npy -o ./x.npy", "one of the inputs"),
        ("run good.slang scale 1,2 1 --tangent v=x.npy -o link.npz", "one of the inputs"),
        ("run good.slang scale 1,2 1 --cotangent x.npy -o link.npz", "one of the inputs"),
        ("run outer.slang plain 1 -o good.slang", "one of the inputs"),
        ("translate outer.slang -o out.cl --reflect good.slang", "one of the inputs"),
        ("translate good.slang --templates . -o module.cl.j2", "one of the inputs"),
        ("translate good.slang -o new/", "names a folder"),
        ("run good.slang plain 1 -o new/.", "names a folder"),
    ],
)
def test_neither_an_input_nor_a_folder_is_written_over(slangdiff, line, message):
    np.save("x.npy", [1.0, 2.0])
    Path("link.npz").symlink_to("x.npy")
    Path("outer.slang").write_text('#include "good.slang"')
    Path("module.cl.j2").write_text("{{ heading }}")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = slangdiff(line)
    assert status == 1 and message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_damaged_array_gets_a_message(slangdiff, name):
    (np.save if name == "x.npy" else np.savez_compressed)(name, np.arange(3000.0))
    data = Path(name).read_bytes()
    for damaged in (b"", data[:200], data[:60] + b"(" * 40 + data[100:]):
        Path(name).write_bytes(damaged)
        assert slangdiff(f"run good.slang plain {name}")[::2] == (
            1,
            f"error: {name} is damaged, or is not a NumPy file of numbers\n",
        )


def test_run_saves_a_result_of_any_name(slangdiff):
    run_source(slangdiff, "void f(out float file, out int allow_pickle) { file = 1; allow_pickle = 2; }", "-o out.npz")
    assert dict(np.load("out.npz")) == {"file": 1, "allow_pickle": 2}


CLASHES = (
    "[Differentiable] float f(float x, out float result, out float d_x) { result = 2 * x; d_x = 4 * x; return 3 * x; }"
)


@pytest.mark.parametrize(
    ("rest", "derivatives"),
    [("", {}), ("--mode bwd", {"d_x_": 9}), ("--tangent x=1", {"d_result_": 3, "d_result": 2, "d_d_x": 4})],
)
def test_our_names_give_way_to_those_of_the_shader(slangdiff, rest, derivatives):
    shown = {name: float(text) for name, text in run_source(slangdiff, CLASHES, f"10 {rest}").items()}
    assert shown == {"result_": 30, "result": 20, "d_x": 40} | derivatives


SQUARE = "[Differentiable] void f(DiffTensorView x, DiffTensorView y) { y[0] = x[0] * x[0]; }"
GRADE = """
    [Differentiable] float square(DiffTensorView t) { return t[0] * t[0]; }
    void f(DiffTensorView t) { bwd_diff(square)(t, 1.0); }
"""
COUNT = """
    [BackwardDerivative(f_bwd)] float f(TensorView<float> seen, float x) { return x; }
    void f_bwd(TensorView<float> seen, inout DifferentialPair<float> x, float d) { seen[0] = d; x = diffPair(x.p, d); }
"""


@pytest.mark.parametrize(
    ("source", "rest", "shown"),
    [
        (
            "RWStructuredBuffer<int> result; int f() { result[0] = 1; return 2; }",
            "result=[0]",
            {"result_": 2, "result": [1]},
        ),
        ("void f(TensorView<int> t, TensorView<int> u) { t[1] = u[0]; }", "[0,0] [5]", {"t": [0, 5]}),
        ("struct S { TensorView<float> t; } void f(S s) { s.t[0] = 0.5; }", "s.t=[0,1]", {"s.t": [0.5, 1]}),
        (
            "struct P { int a, b; } TensorView<P> t; void f() { t[0] = {1, 2}; }",
            "t={a:[0],b:[0]}",
            {"t.a": [1], "t.b": [2]},
        ),
        ("[numthreads(1, 1, 1)] void f(uniform TensorView<int> t) { t[0] = 0; }", "t=[0]", {"t": [0]}),
        (SQUARE, "[3] [0,7] --tangent x=1 --tangent y=[1,2]", {"d_y": [6, 2], "y": [9, 7]}),
        (SQUARE, "[3] [0] --wrt x", {"d_x": [6], "y": [9]}),
        (SQUARE, "[3] [0] --wrt x --cotangent [2]", {"d_x": [12], "y": [9]}),
        (GRADE, "f [3,4]", {"d_t": [6, 0]}),
        ("float f(DiffTensorView t) { return t.dims(); }", "3", {"result": 0}),
        (COUNT, "-f f [0] 1 --cotangent 5", {"result": 1, "d_x": 5, "seen": [5]}),
    ],
)
def test_run_shows_all_that_is_written(slangdiff, source, rest, shown):
    assert {name: json.loads(text) for name, text in run_source(slangdiff, source, rest).items()} == shown


def test_run_prints_a_long_result_whole_into_a_pipe(slangdiff):
    np.save("x.npy", np.arange(1001))
    assert json.loads(slangdiff("run good.slang plain x.npy").out.removeprefix("result = ")) == list(range(1001))


def test_a_support_function_that_an_override_lacks_is_ours(slangdiff):
    Path("half.slang").write_text("int part(int a, int b) { return a / b; }")
    Path("support.cl.j2").write_text("")
    ours = slangdiff("translate half.slang -f part")
    assert "sd_div_" in ours.out and slangdiff("translate half.slang -f part --templates .") == ours

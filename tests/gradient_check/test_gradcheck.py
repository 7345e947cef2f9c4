"""`gradcheck` fails a wrong derivative and names its cause, and passes all else with the right remark."""

import json
from pathlib import Path

import numpy as np
import pytest

import slangdiff as sd
from slangdiff.backends.interpreter.device import InterpreterDevice

SHADERS = Path(__file__).parents[2] / "shaders"

SQUARE = """
    typedef DifferentialPair<float> Pair;
    Pair square_fwd(Pair x) { return diffPair(x.p * x.p, FORWARD * x.p * x.d); }
    void square_bwd(inout Pair x, float d) { x = diffPair(x.p, BACKWARD * x.p * d); }
    [ForwardDerivative(square_fwd)] [BackwardDerivative(square_bwd)] float square(float x) { return x * x; }

    [Differentiable] float inner(float x) { return sin(square(x)); }
    [Differentiable] float middle(float x) { return inner(x + 1) * x; }
    [Differentiable] float outer(float x, float y) { return middle(x) + y; }
    [Differentiable] float partly(float x) { return square(x) * detach(x); }
"""


def findings(report):
    (function,) = report.as_dict()["functions"]
    return {(finding["kind"], finding["parameter"]): finding for finding in function["findings"]}


def test_right_custom_derivatives_pass_and_the_report_is_a_table(interpret):
    report = sd.gradcheck(interpret(SQUARE, defines={"FORWARD": 2, "BACKWARD": 2}).outer)
    title, heading, *rows = str(report).splitlines()
    assert report and not findings(report)
    assert title == "outer: passed on 16 sampled inputs (seed 0)"
    assert heading.split()[:3] == ["parameter", "jvp", "float64"]
    assert [(row.split()[0], row.split()[-1]) for row in rows[:2]] == [("x", "ok"), ("y", "ok")]


@pytest.mark.parametrize(("mode", "line"), [("forward", 3), ("backward", 4)])
def test_a_wrong_custom_derivative_is_named_however_deep(interpret, mode, line):
    module = interpret(SQUARE, defines={"FORWARD": 2, "BACKWARD": 2, mode.upper(): 2.01})
    report = sd.gradcheck(module.outer, (0.5, 1.0))
    assert not report and list(findings(report)) == [("wrong", "x")]
    cause = findings(report)["wrong", "x"]["cause"]
    assert cause.startswith(f"the custom {mode} derivative of `square` (<string>:{line}:") and cause.endswith("x = 1.5")


@pytest.mark.parametrize(("factor", "passes"), [(2, True), (3, False)])
def test_a_detach_does_not_hide_a_wrong_custom_derivative(interpret, factor, passes):
    report = sd.gradcheck(interpret(SQUARE, defines={"FORWARD": 2, "BACKWARD": factor}).partly)
    assert bool(report) == passes and ("intended", "x") in findings(report)


@pytest.mark.parametrize(
    "stopped", ["detach(x)", "no_diff plain(x)", "treated(x)", "no_diff_parameter(x)", "stood_in(x)"]
)
def test_a_derivative_stopped_on_purpose_is_a_remark(interpret, stopped):
    module = interpret(f"""
        float plain(float x) {{ return x * x; }}
        [TreatAsDifferentiable] float treated(float x) {{ return x * x; }}
        [Differentiable] float no_diff_parameter(no_diff float x) {{ return x * x; }}
        [Differentiable] float smooth(float x) {{ return 3 * x; }}
        [PrimalSubstitute(smooth)] float stood_in(float x) {{ return x * x; }}
        [ForwardDifferentiable] float f(float x, float y) {{ return y * x + {stopped}; }}
    """)
    report = sd.gradcheck(module.f)
    assert report and list(findings(report)) == [("intended", "x")]
    assert "<string>:7:" in findings(report)["intended", "x"]["cause"]


@pytest.mark.parametrize(
    ("body", "x", "kinds"),
    [
        ("abs(x)", 0, ["kink"]),
        ("max(x, 1.0)", 1, ["kink"]),
        ("x > 1 ? 2 * x : x + 1", 1, ["kink"]),
        ("x + floor(x)", 2, ["jump"]),
        ("abs(x - 1)", 1.00001, []),
        ("log(x)", 1e-7, []),
        ("sin(1e5 * x)", 0.3, []),
        ("1e6 + x", 0.3, []),
        ("floor(x)", 0.5, ["vacuous"]),
    ],
)
def test_kinks_jumps_and_hard_inputs_are_told_from_faults(interpret, body, x, kinds):
    report = sd.gradcheck(interpret(f"[Differentiable] float f(float x) {{ return {body}; }}").f, (x,))
    assert report and [kind for kind, _ in findings(report)] == kinds


def test_a_jump_points_to_the_mean(interpret):
    report = sd.gradcheck(interpret("[Differentiable] float f(float x) { return x + floor(x); }").f, (2,))
    assert "averaged" in str(report)


def test_a_nan_is_traced_to_its_line_past_one_that_is_discarded(interpret):
    module = interpret("""[Differentiable] float f(float x) {
        float harmless = max(0.0, log(x));
        return harmless + sqrt(x - 1);
    }""")
    report = sd.gradcheck(module.f, (-3.0,))
    assert not report and findings(report)["not finite", None]["cause"].startswith("sqrt(-4) gave nan at <string>:3:")


def test_a_nan_that_only_optimised_code_makes_is_traced_too(interpret):
    module = interpret("""[Differentiable] float level(float x) { return log(x); }
        [Differentiable] float f(float x) { return x + exp(level(1.0 - cos(x - 1.0))); }""")
    report = sd.gradcheck(module.f, (1.0,))
    assert not report and findings(report)["not finite", "x"]["cause"].startswith("div(1, 0) gave inf at <string>:1:")


def test_a_nan_in_a_summed_gradient_is_warned_of_and_its_one_element_is_found(interpret):
    f = interpret("[Differentiable] float f(float x, float y, float k) { return exp(log(x * y + k)); }").f
    args = (np.arange(1.0, 21.0)[:, None], np.ones((20, 30)), 0.0)
    args[1][11, 17] = 0.0
    with pytest.warns(RuntimeWarning, match=r"gradient of `k`.*gradcheck"):
        assert np.isnan(f.vjp(args, 1.0, wrt="k")["k"])
    finding = findings(sd.gradcheck(f, args, samples=2))["not finite", "k"]
    assert finding["input"] == {"x": 12.0, "y": 0.0, "k": 0.0} and "<string>:1:" in finding["cause"]


def test_an_infinite_derivative_of_a_finite_result_fails(interpret):
    report = sd.gradcheck(interpret("[Differentiable] float f(float x) { return acos(x); }").f, (1.0,))
    assert not report and "gave inf at <string>:1:" in findings(report)["not finite", "x"]["cause"]


def test_sampling_passes_over_inputs_outside_the_domain_and_follows_ranges(interpret):
    f = interpret("[Differentiable] float f(float x) { return log(x - 1); }").f
    report = sd.gradcheck(f)
    assert report and set(findings(report)) == {("skipped", None)}
    assert not findings(sd.gradcheck(f, ranges={"x": (11, 12)}))
    with pytest.raises(sd.ArgumentError, match="range for no parameter or global `z`"):
        sd.gradcheck(f, ranges={"z": (0, 1)})


def test_structs_arrays_globals_and_several_results_are_checked(interpret):
    module = interpret("""
        struct Lamp : IDifferentiable { float2x3 frame; int kind; float power[2]; }
        uniform float3 tint;
        [Differentiable] float2 shine(Lamp lamp, inout float2 state[3], out double total, bool on,
                                      StructuredBuffer<float2> table) {
            state[1] *= state[2].yx * table[lamp.kind];
            total = lamp.power[0] * lamp.power[1] * state[1].x;
            return mul(lamp.frame, tint) * (on ? state[0].x : state[0].y);
        }
    """)
    report = sd.gradcheck(module, samples=4)
    (function,) = json.loads(json.dumps(report.as_dict()))["functions"]
    assert {name: row["verdict"] for name, row in function["parameters"].items()} == dict.fromkeys(
        ["lamp.frame", "lamp.power", "state"], "ok"
    )


@pytest.mark.parametrize(("factor", "verdict"), [(2, "ok"), (3, "wrong")])
@pytest.mark.parametrize("args", [None, {"t": np.arange(1.0, 11.0).reshape(5, 2)}], ids=["sampled", "given"])
def test_the_gradient_of_a_tensor_is_checked(interpret, args, factor, verdict):
    source = f"""import slangpy;
        {SQUARE}
        [Differentiable] float f(DiffTensor<float2, 1> t, float x) {{ return x * t[1].x * square(t[2].y); }}
    """
    report = sd.gradcheck(interpret(source, defines={"FORWARD": 2, "BACKWARD": factor}).f, args, samples=2)
    (function,) = report.as_dict()["functions"]
    assert {name: row["verdict"] for name, row in function["parameters"].items()} == {"x": "ok", "t": verdict}


def test_a_device_that_computes_wrongly_fails(interpret, monkeypatch):
    honest = InterpreterDevice.launcher

    def faulty(device, kernel):
        def launch(values, *rest):
            honest(device, kernel)(values, *rest)
            for argument, array in zip(kernel.arguments, values, strict=True):
                if argument.role == "gradient":
                    np.multiply(array, 1.01, out=array)

        return launch

    monkeypatch.setattr(InterpreterDevice, "launcher", faulty)
    report = sd.gradcheck(interpret("[Differentiable] float f(float x) { return exp(x); }").f)
    assert not report and list(findings(report)) == [("device differs", "x")]


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem == "neural_material"))
        for path in sorted(SHADERS.glob("*.slang"))
    ],
)
def test_the_sample_shaders_pass(path):
    report = sd.gradcheck(sd.load(path, device="interpreter"), samples=1)
    assert report, report


def test_a_real_device_is_checked_too(opencl):
    report = sd.gradcheck(sd.load(SHADERS / "brdf.slang", device=opencl))
    assert report and opencl.name.strip() in str(report)


def test_a_function_that_is_finite_on_no_sample_fails_with_its_line(interpret):
    f = interpret("[Differentiable] float f(float x) {\n return sqrt(x - 5);\n}").f
    report = sd.gradcheck(f)
    assert not report and "gave nan at <string>:2" in findings(report)["not finite", None]["cause"]
    assert sd.gradcheck(f, ranges={"x": (6, 7)})

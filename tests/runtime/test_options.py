"""`precision`, `check`, `translate`, and what Python's own tools say of a function."""

import inspect
import json
import math
import pickle
import pydoc

import numpy as np
import pytest

import slangdiff as sd
from slangdiff.cli import main

SOURCE = """import slangpy;
    uniform float gain = 2.0;
    StructuredBuffer<float> table;
    static const float THIRD = 1.0 / 3.0;

    /// Bends a ray.
    ///   {Gently}.
    [Differentiable]
    float bend(float x, out float2 rest, int steps = 3) { rest = x; return sin(x) * gain * -0.1 + THIRD; }
    uint bits(float x) { return asuint(x) ^ bit_cast<uint>(asfloat(asuint(x) + 1)); }
    [Differentiable] float root(float x, float y) { return x > 5.0 ? 0.0 : sqrt(x - y); }
    float3 unit(float3 v) { return normalize(v); }
    float local(int i) { float a[3] = { 1.0, 2.0, 3.0 }; return a[i]; }
    float component(float2 v, int i) { return v[i]; }
    float loaded(int i) { return table.Load(i); }
    [Differentiable] float cell(DiffTensor<float, 2> t, int i) { return t[1, i]; }
    float texel(Texture1D<float> t, SamplerState s, float u) { return t.Sample(s, u); }
    float keyword(float lambda, float b) { return lambda; } // of `keyword`
    /* Two
     * lines. */
    float block() { return 1.0; }
"""


@pytest.fixture(scope="module")
def m():
    return sd.loads(SOURCE, device="interpreter")


def test_double_precision_reaches_literals_constants_and_gradients():
    double = pickle.loads(pickle.dumps(sd.loads(SOURCE, device="interpreter", precision="double")))
    value, rest = double.bend(0.7)
    assert rest.dtype == np.float64 and value == pytest.approx(1 / 3 - 0.2 * math.sin(0.7), rel=1e-15)
    assert double.bend.vjp((0.7,), (1.0, None))["x"] == pytest.approx(-0.2 * math.cos(0.7), rel=1e-15)
    assert double.loaded(0, table=[0.1]) == 0.1
    assert double.bits(1.0) == 1  # the bits are still those of a float
    with pytest.raises(sd.ArgumentError, match="`precision` must be single or double"):
        sd.loads(SOURCE, precision="half")


FAULTS = [
    (lambda m: m.root([3.0, 1.0], 1.5), r"sqrt\(-0.5\) gives NaN", 11),
    (lambda m: m.root.vjp((1.0, 1.5), 1.0), r"sqrt\(-0.5\) gives NaN", 11),
    (lambda m: m.unit([0.0, 0.0, 0.0]), r"normalize\(0.0, 0.0, 0.0\) gives NaN", 12),
    (lambda m: m.local([0, 3]), r"the index \[3\] is out of range for the length 3", 13),
    (lambda m: m.component([1.0, 2.0], -1), r"the index \[-1\] is out of range for the length 2", 14),
    (lambda m: m.loaded(4, table=np.ones(4)), r"the index \[4\] is out of range for the length 4", 15),
    (lambda m: m.cell.vjp((np.ones((2, 3)), 7), 1.0), r"\[1, 7\] is out of range for the shape \(2, 3\)", 16),
]


@pytest.mark.parametrize("optimize", [True, False])
def test_check_names_the_line_and_the_values(optimize):
    checked = sd.loads(SOURCE, device="interpreter", check=True, optimize=optimize)
    for call, message, line in FAULTS:
        with pytest.raises(sd.Error, match=rf"(?s){message}.*:{line}:"):
            call(checked)


def test_check_passes_what_is_not_run_or_not_new(opencl):
    checked = sd.loads(SOURCE, device=opencl, check=True)
    assert checked.root([6.0, 5.0, math.nan], [9.0, 1.0, 0.0])[:2].tolist() == [0, 2]
    with pytest.raises(sd.Error, match=r"sqrt\(-1.0\) gives NaN"):
        checked.root(np.where(np.arange(999) == 700, 0.0, 2.0), 1.0)
    checked = sd.loads(SOURCE, device="interpreter", check=True)
    assert checked.texel(np.ones(4), sd.Sampler(address="border"), 3.0) == 0
    assert checked.root.vjp((5.0, 1.0), 1.0) == {"x": 0.25, "y": -0.25}


def test_the_signature_and_the_help_are_the_shaders(m):
    assert str(inspect.signature(m.bend)) == "(x: float, steps: int = 3, *, gain: float = 2.0) -> tuple[float, float2]"
    assert str(inspect.signature(m.keyword)) == "(lambda: float, /, b: float) -> float"
    assert m.bend.__doc__ == "float bend(float x, out float2 rest, int steps = 3)\n\nBends a ray.\n  {Gently}."
    assert "Bends a ray." in pydoc.render_doc(m.bend)
    assert (m.block.__doc__, m.bits.__doc__) == ("float block()\n\nTwo\nlines.", "uint bits(float x)")


def test_translate_gives_what_the_command_writes(tmp_path, capsys):
    path, reflection = tmp_path / "bend.slang", tmp_path / "bend.json"
    path.write_text(SOURCE)
    assert (
        main(["translate", str(path), "-t", "glsl", "-f", "bend", "--mode", "bwd", "--reflect", str(reflection)]) == 0
    )
    expected = capsys.readouterr().out, json.loads(reflection.read_text())
    for made in (
        sd.translate(sd.load(path).bend, target="glsl", mode="bwd"),
        sd.translate(sd.load(path, "glsl"), function="bend", mode=["bwd"]),
        sd.translate(path, "glsl", function=["bend"], mode="bwd", defines={"UNUSED": 1}),
    ):
        assert (made.code, made.reflection) == expected


@pytest.mark.parametrize(
    "options", [{"mode": "back"}, {"profile": "vulkan"}, {"target": "metal"}, {"defines": {}}, {"templates": "nowhere"}]
)
def test_translate_names_a_wrong_option(m, options):
    with pytest.raises(sd.ArgumentError, match=f"`{next(iter(options))}`"):
        sd.translate(m.bend, **options)

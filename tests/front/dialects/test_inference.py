"""In GLSL and HLSL, derivatives pass through structs, `out` parameters and globals with no word said."""

import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import slangdiff as sd
from slangdiff.cli import main
from slangdiff.front import dialects
from slangdiff.front.syntax import traits


def test_one_file_spells_the_derivative_attributes():
    spelled = re.compile('"(' + "|".join(traits.ATTRIBUTES) + r')"(?! in name)')
    files = [path.name for path in Path(sd.__file__).parent.rglob("*.py") if spelled.search(path.read_text())]

    assert files == ["traits.py"]


def test_a_new_dialect_is_one_row(interpret, monkeypatch):
    names = {"real": ("float",), "vec3": ("float3",), "norm": ("length",)}
    monkeypatch.setitem(dialects.DIALECTS, "toy", dialects.Dialect("Toy", names=names, infers=True))

    f = interpret("real f(vec3 v) { return norm(v); }", language="toy").f

    assert f.vjp(([3, 0, 4],), 1.0)["v"] == approx([0.6, 0, 0.8])


@pytest.mark.parametrize("language", ["glsl", "hlsl"])
def test_structs_and_out_parameters_carry_derivatives(interpret, language):
    source = """
        struct Tag { int id; };
        struct Hit { float t; bool found; Tag tag; };
        struct Path { Hit hits[2]; };
        bool trace(float x, out Hit hit) { hit.t = x * x; hit.found = true; hit.tag.id = 3; return x > 0.; }
        float f(float x, Hit given) {
            Path path;
            return trace(x, path.hits[1]) ? path.hits[1].t * float(path.hits[1].tag.id) * given.t : 0.;
        }
    """
    given = {"t": 5.0, "found": False, "tag": {"id": 0}}

    assert interpret(source, language=language).f.vjp((2.0, given), 1.0) == {"x": 60, "given": {"t": 12}}


GLOW = """
    uniform float gain;
    {0} float glow = gain * 2., unused, steps[3];
    {0} int count;
    float map(float x) {{ glow += x * x; steps[count++] = glow; unused = x; return x - 1.; }}
    float f(float x) {{
        for (float i = 0.; i < 3.; i++) x = map(x);
        return glow + steps[0];
    }}
"""


@pytest.mark.parametrize(("language", "storage"), [("glsl", ""), ("hlsl", "static")])
@pytest.mark.parametrize("optimize", [True, False])
def test_mutable_globals_carry_derivatives(interpret, language, storage, optimize):
    f = interpret(GLOW.format(storage), language=language, optimize=optimize).f
    arguments = {"x": 4.0, "gain": 0.5}

    # f(x) = 4 gain + 2 x² + (x - 1)² + (x - 2)², at every call.
    assert f(**arguments) == f(**arguments) == 2 + 32 + 9 + 4
    assert f.vjp(arguments, 1.0)["x"] == f.jvp(arguments, {"x": 1.0})[1] == 16 + 6 + 4
    assert f.hvp(arguments, {"x": 1.0})["x"] == 8
    assert f.vjp(arguments, 1.0, wrt="gain") == {"gain": 4}


def test_globals_carry_derivatives_on_every_device(anywhere):
    f = anywhere(GLOW.format(""), language="glsl").f

    assert list(f.vjp((np.array([4.0, 0.0]),), 1.0)["x"]) == [26, -6]


def test_globals_keep_their_order_of_evaluation(interpret):
    module = interpret(
        """
        float seed = 1.;
        float next() { return seed *= 2.; }
        float skipped = next();
        float plus(float x) { return x + seed; }
        void set(out float x) { x = 5.; seed = 100.; }
        vec3 f() {
            float sum = plus(next());
            vec2 turned = mat2(next()) * vec2(seed, 0);
            set(seed);
            return vec3(sum, turned.x, seed);
        }
        """,
        language="glsl",
    )

    assert list(module.f()) == [4 + 4, 8 * 8, 5]


def test_a_global_that_starts_from_itself_is_refused(interpret):
    with pytest.raises(sd.CompileError, match="the initial value of `a` depends on itself"):
        interpret("float g(); float a = g(); float g() { return a; }", language="glsl")


LOSSY = """
buffer Scratch { float scratch[]; };
float stash(float x) { scratch[0] = x; return scratch[0]; }
float f(float x) { return stash(x) * x; }
float g(float x) { return stash(x) > 0. ? x * x : 0.; }
"""


def test_what_cannot_be_differentiated_runs_and_names_its_line(interpret):
    module, scratch = interpret(LOSSY, language="glsl"), np.zeros(1, np.float32)

    assert module.f(3.0, scratch=scratch) == 9
    assert module.g.vjp({"x": 3.0, "scratch": scratch}, 1.0) == {"x": 6}
    with pytest.raises(sd.CompileError, match=r"(?s)lost in storing to `scratch\[0\]`.*<string>:3:24"):
        module.f.vjp({"x": 3.0, "scratch": scratch}, 1.0)


def test_a_global_behind_an_interface_holds_no_derivative_and_says_so(interpret):
    source = """
        static float total = 1;
        interface IAdd { void add(float x); }
        struct Twice : IAdd { void add(float x) { total += 2 * x; } }
        void apply<T : IAdd>(T adder) { adder.add(1); }
        float f(float x) { total += x; Twice twice; apply(twice); return total; }
    """
    f = interpret(source, language="hlsl").f

    assert f(3.0) == 6
    with pytest.raises(sd.CompileError, match="lost in storing to `total`"):
        f.vjp(3.0, 1.0)


def test_hlsl_cuts_a_vector_to_fit(interpret):
    source = "float f(float4 v) { float3 u = v * float3(1, 2, 3); float x = u.zy + v; return x; }"

    assert list(interpret(source, language="hlsl").f.vjp(([1, 1, 1, 1],), 1.0)["v"]) == [1, 0, 3, 0]


def test_slang_infers_nothing(interpret):
    with pytest.raises(sd.Error, match=r"mark it \[Differentiable\]"):
        interpret("float f(float x) { return x; }").f.vjp(1.0, 1.0)


def test_hlsl_with_an_entry_point_translates_as_slang_does(tmp_path, capsys):
    (tmp_path / "k.hlsl").write_text("""
        RWStructuredBuffer<float> data;
        float twice(float x) { return 2 * x; }
        [numthreads(4, 1, 1)] void run(uint3 id : SV_DispatchThreadID) { data[id.x] = twice(data[id.x]); }
    """)
    printed = []
    for flags in ([], ["-x", "slang"]):
        assert main(["translate", str(tmp_path / "k.hlsl"), *flags]) == 0
        printed.append(capsys.readouterr().out)

    assert printed[0] == printed[1]

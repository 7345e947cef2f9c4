"""Loading a shader, and finding its functions."""

import subprocess
import sys

import pytest

import slangdiff as sd

SOURCE = """
    struct Sphere { float radius; float distance(float d) { return d - radius; } }
    float sum<let N : int>(float x[N]) { float s = 0; for (int i = 0; i < N; i++) s += x[i]; return s; }
    float lum(float grey) { return grey; }
    float lum(float3 c) { return c.y; }
    float load(float x) { return x + 1; }
    float _hidden(float self) { return self + 2; }
"""


@pytest.fixture(scope="module")
def m(interpret):
    return interpret(SOURCE)


def test_methods_generics_and_overloads_are_found_by_name(m):
    assert m["Sphere.distance"]({"radius": 1}, 3) == m.Sphere.distance(this={"radius": 1}, d=3) == 2
    assert m["sum<3>"]([1, 2, 3]) == 6
    assert m["lum(float3)"]([1, 2, 3]) == 2


def test_the_attributes_of_a_module_are_the_names_of_the_shader_and_nothing_else(m):
    assert dir(m) == ["Sphere", "_hidden", "load", "lum", "sum"]
    assert (m.load(1), m._hidden(self=1)) == (2, 3)
    assert m.load is m["load"]
    assert not any(hasattr(m, name) for name in ("name", "functions", "device", "program", "sin"))


def test_an_unknown_name_is_our_error_and_also_the_one_python_expects(m):
    with pytest.raises(AttributeError, match="did you mean `load`") as by_attribute:
        _ = m.lod
    with pytest.raises(KeyError, match="did you mean `load`") as by_key:
        m["lod"]
    assert isinstance(by_attribute.value, sd.Error) and isinstance(by_key.value, sd.Error)


def test_an_overloaded_name_lists_the_choices(m):
    with pytest.raises(sd.ArgumentError, match=r"lum\(float3\)"):
        m["lum"]


def test_include_folders_and_defines_reach_the_preprocessor(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "gain.h").write_text("static const float GAIN = 2 * BASE;")
    (tmp_path / "main.slang").write_text('#include "gain.h"\nfloat f() { return GAIN; }')
    module = sd.load(
        tmp_path / "main.slang", device="interpreter", include_dirs=[tmp_path / "lib"], defines={"BASE": 3}
    )
    assert module.f() == 6


def test_load_checks_every_function():
    with pytest.raises(sd.CompileError) as refusal:
        sd.loads("float good() { return 1; }\nfloat bad() { return missing; }")
    (diagnostic,) = refusal.value.diagnostics
    assert (diagnostic.severity, diagnostic.line, diagnostic.column) == ("error", 2, 22)


def test_a_warning_points_at_the_shader():
    with pytest.warns(UserWarning, match="careful") as caught:
        sd.loads("\n#warning careful\n")
    assert (caught[0].filename, caught[0].lineno) == ("<string>", 2)


def test_load_needs_no_device():
    script = "import sys, slangdiff; slangdiff.loads('void f() {}').f; sys.exit('pyopencl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    "option", [{"target": "dxil"}, {"schedule": "fast"}, {"device": 1.5}, {"defines": ["A"]}, {"include_dirs": [1]}]
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(sd.ArgumentError, match=f"`{next(iter(option))}` must be"):
        sd.loads("", **option)

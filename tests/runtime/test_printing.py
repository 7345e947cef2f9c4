"""`printf` prints when a call ends, in the order of the elements."""

import numpy as np
import pytest

from slangdiff.cli import main

POWER = r"""
    [BackwardDerivative(same_bwd)] [ForwardDerivative(same_fwd)] float same(float x) { return x; }
    DifferentialPair<float> same_fwd(DifferentialPair<float> x) { return x; }
    void same_bwd(inout DifferentialPair<float> x, float d) { printf("d=%g ", d); x = diffPair(x.p, d); }
    [Differentiable] float times(float y, float x) { printf("%g ", y); return y * x; }
    [Differentiable] float f(float x, int n) {
        float y = 1;
        for (int i = 0; i < n; i++) y = times(y, x);
        return same(y);
    }
"""


def test_elements_print_in_order_and_each_in_the_order_of_its_calls(anywhere, capsys):
    x, n = np.arange(70) + 2.0, np.arange(70) % 4

    assert anywhere(POWER).f(x, n).tolist() == (x**n).tolist()
    assert capsys.readouterr().out == "".join(f"{base**k:g} " for base, m in zip(x, n, strict=True) for k in range(m))


@pytest.mark.slow
def test_a_broadcast_prints_row_by_row(anywhere, capsys):
    anywhere('int f(int i, int j) { printf("%d ", 100 * i + j); return i; }').f(np.arange(19)[:, None], np.arange(3))

    assert capsys.readouterr().out == "".join(f"{100 * i + j} " for i in range(19) for j in range(3))


def test_a_replay_prints_nothing(interpret, capsys):
    f = interpret(POWER).f

    for call, expected in (
        (lambda: f.jvp((2.0, 3), {"x": 1.0}), "1 2 4 "),
        (lambda: f.vjp((2.0, 3), 5.0), "d=5 "),
        (lambda: f.value_and_grad((2.0, 3)), "1 2 4 d=1 "),
    ):
        call()
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (r'"%d|%5u|%x|%c|%%\t\"\n"' + ", -3, 4000000000u, -1, 65", '-3|4000000000|ffffffff|A|%\t"\n'),
        (
            '"%.3f %e %lld %.17g", 0.5, 1e10, int64_t(-1) << 40, 0.1l',
            "0.500 1.000000e+10 -1099511627776 0.10000000000000001",
        ),
        ('"%s: %v3g, %d %d", "50%d", float3(1, 2, 3), bool2(true, false)', "50%d: 1, 2, 3, 1 0"),
        ('"%d %f %d", 2.5, 3', "2 3.000000 %d"),
    ],
)
def test_conversions_are_those_of_c(interpret, capsys, arguments, expected):
    interpret(f"void f() {{ printf({arguments}); }}").f()

    assert capsys.readouterr().out == expected


def test_past_the_limit_a_last_line_says_so(on_opencl, capsys):
    on_opencl(r'void f(int i) { printf("%d\n", i); }').f(np.arange(50_000))
    *lines, last = capsys.readouterr().out.splitlines()

    assert len(set(lines)) == 10_000 and lines == sorted(lines, key=int)
    assert last == "[only 10,000 calls of printf are shown]"


def test_translated_code_does_not_print(tmp_path, capsys):
    (tmp_path / "power.slang").write_text(POWER)

    assert main(["translate", str(tmp_path / "power.slang"), "-f", "f", "-t", "glsl"]) == 0
    assert "printed" not in capsys.readouterr().out

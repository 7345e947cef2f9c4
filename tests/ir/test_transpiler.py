"""A function that has been turned into Python gives the very values that the interpreter does."""

import math

import pytest
from inspection import finished

from slangdiff.ir.interpreter import Interpreter, TooLong
from slangdiff.ir.transpiler import Transpiler

MIXED = """
    static const float table[3] = { 0.1, 0.2, 0.3 };
    static float total;
    [Differentiable] float f(float x, int n) {
        float grid[3][4], y = x, z = 1;
        uint hash = uint(n);
        for (int i = -1; i < n; i++) {
            hash = (hash * 2654435761u) ^ (hash >> 7);
            grid[i % 4][hash % 5] += fma(y, table[i], detach(x)) / z;
            float swapped = y; y = z + sqrt(abs(y)); z = swapped;
            total += i;
            if (y > 3 || int(hash) * 7 > 2000000000) break;
        }
        return grid[n % 3][n % 4] + grid[0][2] + total * min(y, z) + float(asint(x) & 3);
    }
"""


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("wrt", [None, ["x"]])
def test_values_are_those_of_the_interpreter(wrt, optimize, wide):
    function = finished(MIXED, wrt=wrt, optimize=optimize)
    for x in (0.25, 0.0, -1.5, math.inf, math.nan):
        for n in range(7):
            args = [x, n, 1.0][: len(function.params)]
            assert str(Transpiler(wide=wide).call(function, args)) == str(Interpreter(wide=wide).call(function, args))


def test_loops_nested_deeper_than_python_allows_still_run():
    loops = "".join(f"for (int i{k} = 0; i{k} < n; i{k}++) " for k in range(25))
    function = finished(f"float f(float x, int n) {{ {loops} x *= x; return x; }}")
    assert [Transpiler().call(function, [3.0, 1]) for _ in range(3)] == [[9.0]] * 3


def test_an_endless_loop_runs_out_of_steps():
    function = finished("float f(float x) { while (x > 0) x = sqrt(x); return x; }")
    for _ in range(3):
        transpiler = Transpiler()
        transpiler.steps = 1000
        with pytest.raises(TooLong):
            transpiler.call(function, [2.0])

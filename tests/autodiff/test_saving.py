"""A derivative computes and saves only what the gradients asked for need."""

from inspection import arrays, finished, nodes, ops

from slangdiff.ir.nodes import Loop

TWO_CHAINS = """
    [Differentiable]
    float f(float x, float y) {
        float a = x, b = y;
        for (int i = 0; i < 10; i++) {
            a = a * a + 0.1;
            b = log(b * b + 2.0);
        }
        return a + b;
    }
"""


def test_nothing_is_computed_or_saved_for_an_input_not_asked_for():
    by_x, by_y = finished(TWO_CHAINS, wrt=["x"]), finished(TWO_CHAINS, wrt=["y"])
    assert arrays(by_x) == {"a_tape": (10,)}
    assert arrays(by_y) == {"b_tape": (10,)}
    assert "log" in ops(by_y)
    assert not {"log", "div"} & set(ops(by_x))
    assert len(by_x.results) == len(by_y.results) == 1


def test_counters_and_plain_sums_need_no_tape():
    derivative = finished(
        """
        [Differentiable]
        float f(float x, int n) {
            float sum = 0.0;
            int k = 3;
            while (k < n) { sum += sin(x * k); k += 2; }
            return sum;
        }
        """,
        wrt=["x"],
    )
    assert arrays(derivative) == {}


def test_tapes_add_over_nesting_instead_of_multiplying():
    derivative = finished(
        """
        [Differentiable]
        float f(float x) {
            for (int i = 0; i < 100; i++)
                for (int j = 0; j < 50; j++)
                    x = x * x * 0.5 + 0.1;
            return x;
        }
        """,
        wrt=["x"],
    )
    assert sum(node.slot.size for node in nodes(derivative) if hasattr(node, "zeroed")) == 150


def test_an_array_written_in_a_loop_is_saved_by_the_element():
    derivative = finished(
        """
        [Differentiable]
        float f(float x) {
            float a[500];
            for (int i = 0; i < 20; i++) a[i * 7] = a[i * 3] * x + x;
            return a[21];
        }
        """,
        wrt=["x"],
    )
    assert [shape for name, shape in arrays(derivative).items() if "tape" in name] == [(20,)]


def test_a_costly_result_is_saved_unless_the_function_prefers_to_recompute():
    source = """
        [Differentiable] {} float g(float x) {{ return exp(-x * x); }}
        [Differentiable] float f(float x) {{ for (int i = 0; i < 8; i++) x = g(x); return x; }}
    """
    assert ops(finished(source.format(""), wrt=["x"])).count("exp") == 1
    assert ops(finished(source.format("[PreferRecompute]"), wrt=["x"])).count("exp") == 2


def test_a_result_that_prefers_a_checkpoint_is_not_computed_again():
    source = """
        {} float g(int i) {{ return float(i * i % 5); }}
        [Differentiable] float f(float x) {{ for (int i = 0; i < 8; i++) x = x * x * no_diff g(i); return x; }}
    """
    assert ops(finished(source.format(""), wrt=["x"])).count("rem") == 2
    assert ops(finished(source.format("[PreferCheckpoint]"), wrt=["x"])).count("rem") == 1


def test_a_forward_sweep_that_nothing_reads_is_not_run():
    derivative = finished(
        "[Differentiable] float f(float x) { float s = 0; for (int i = 0; i < 9; i++) s += x * i; return s; }",
        wrt=["x"],
    )
    assert [loop.reverse for loop in nodes(derivative, Loop)] == [True]


def test_an_array_that_only_feeds_sums_is_not_saved():
    derivative = finished(
        """
        [Differentiable]
        float f(float x[20], int steps) {
            float v[20];
            for (int t = 0; t < steps; t++) {
                for (int i = 0; i < 20; i++) v[i] -= x[i] * x[i];
                for (int i = 0; i < 20; i++) x[i] += 0.1 * v[i];
            }
            return x[3];
        }
        """,
        wrt=["x"],
    )
    assert [name for name in arrays(derivative) if name.endswith(("tape", "saved"))] == ["x_tape"]

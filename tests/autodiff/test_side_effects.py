"""A backward derivative performs a side effect only if the gradient needs it, and then once."""

import numpy as np
import pytest
from inspection import export_of
from pytest import approx

import slangdiff as sd
from slangdiff.backends.opencl.target import OPENCL
from slangdiff.emit.standalone import Unit, translate
from slangdiff.front.lower import Lowering
from slangdiff.front.sema.program import check_text
from slangdiff.pipeline import Pipeline

STATE = """
    RWStructuredBuffer<float> state;
    float take() { state[0] += 1.0; return state[0]; }
"""


def gradient(module, n, state):
    return module.f.vjp({"x": 2.0, "n": n, "state": state}, 1.0)["x"]


def test_a_side_effect_that_the_gradient_does_not_need_is_not_performed(interpret):
    module = interpret(
        STATE
        + """
        [Differentiable] float g(float x) { state[1] += 1.0; return x * x; }
        [Differentiable] float f(float x, int n) { for (int i = 0; i < n; i++) x = g(x); return x; }
        """
    )
    state = np.zeros(2, np.float32)
    assert gradient(module, 2, state) == 4 * 2.0**3
    assert state.tolist() == [0, 0]


def test_one_that_it_needs_is_performed_once_and_its_results_are_remembered(anywhere):
    module = anywhere(
        STATE
        + """
        [Differentiable]
        float f(float x, int n) {
            float y = 1.0;
            [MaxIters(4)]
            for (int i = 0; i < n; i++)
                if (i != 1) y *= x * no_diff take();
            return y;
        }
        """
    )
    state = np.zeros(1, np.float32)
    assert gradient(module, 4, state) == 6 * 3 * 2.0**2  # of (1x)(2x)(3x)
    assert state.tolist() == [3]


UNREPLAYABLE = """
    [Differentiable]
    float f(float x, int n) {
        float y = 1.0;
        %s
        for (int i = 0; i < n; i++) y *= x * no_diff take();
        return y;
    }
"""


def test_a_loop_that_cannot_be_replayed_needs_a_bound(interpret):
    with pytest.raises(sd.CompileError, match=r"(?s)needs a bound.*for \(int i.*`state`.*MaxIters"):
        gradient(interpret(STATE + UNREPLAYABLE % ""), 3, np.zeros(1, np.float32))


def test_passing_that_bound_raises(anywhere):
    with pytest.raises(sd.Error, match=r"ran past its \[MaxIters\(2\)\]"):
        gradient(anywhere(STATE + UNREPLAYABLE % "[MaxIters(2)]"), 3, np.zeros(1, np.float32))


def test_standalone_code_has_no_one_to_tell_and_gives_nan(new_queue):
    import pyopencl as cl
    import pyopencl.array

    source = STATE + UNREPLAYABLE % "[MaxIters(2)]"
    program = check_text(source)
    unit = Unit(export_of(source), {"bwd": Lowering(program).export(program.find("f"), "bwd")})
    caller = """
        kernel void run(global float* state, global float* out) {
            for (int n = 2; n <= 3; n++) {
                DiffPair_float x = { 2.0f, 0.0f };
                f_bwd(&x, n, 1.0f, state, 1);
                out[n - 2] = x.d;
            }
        }
    """
    queue = new_queue()
    state, out = (cl.array.to_device(queue, np.zeros(2, np.float32)) for _ in range(2))
    built = cl.Program(queue.context, translate(Pipeline(), [unit], OPENCL).source + caller).build()
    built.run(queue, (1,), (1,), state.data, out.data)
    assert out.get() == approx([2 * 2 * 2.0, np.nan], nan_ok=True)


def test_a_write_after_a_loop_does_not_stop_its_replay(interpret):
    module = interpret(
        STATE
        + """
        [Differentiable]
        float f(float x, int n) {
            float y = 1.0;
            for (int i = 0; i < n; i++) y *= x * state[i];
            state[0] = detach(y);
            return y;
        }
        """
    )
    assert gradient(module, 2, np.array([3, 5], np.float32)) == 15 * 2 * 2.0


def test_a_static_is_wound_back_for_each_replay_and_ends_as_after_one_run(anywhere):
    module = anywhere("""
        static int drawn;
        float draw() { return float(++drawn); }

        [Differentiable]
        float product(float x, int n) {
            float y = 1.0;
            [MaxIters(2)]
            for (int i = 0; i < n; i++) y *= x * no_diff draw();
            return y;
        }
        float2 f(float x, int n) { var p = diffPair(x); bwd_diff(product)(p, n, 1.0); return float2(p.d, drawn); }
    """)
    assert module.f(2.0, [1, 5]).tolist() == [[1, 1], [120 * 5 * 2.0**4, 5]]


def test_a_custom_backward_function_runs_once_per_primal_call_despite_replays(interpret):
    module = interpret(
        STATE
        + """
        [BackwardDerivative(twice_bwd)] float twice(float x) { return 2.0 * x; }
        void twice_bwd(inout DifferentialPair<float> x, float d) { state[0] += 1.0; x = diffPair(x.p, 2.0 * d); }

        [Differentiable]
        float f(float x, int n) {
            float y = 1.0;
            [MaxIters(2)]
            for (int i = 0; i < n; i++)
                for (int j = 0; j < 2; j++) y *= twice(x) * 0.25;
            twice(x);
            return y;
        }
        """
    )
    state = np.zeros(1, np.float32)
    assert gradient(module, 7, state) == 14 * 0.5  # of (x / 2)^14
    assert state.tolist() == [15]


UNSUPPORTED = {"forward": ("jvp", {"t": np.ones(2, np.float32)}), "backward": ("vjp", 1.0)}


@pytest.mark.parametrize("mode", UNSUPPORTED)
def test_a_custom_derivative_that_only_has_side_effects_is_never_dropped(interpret, mode):
    module = interpret("""
        RWStructuredBuffer<float> tally;
        void count(float x) { tally[0] = ddx(x); }
        [ForwardDerivative(ahead)] [BackwardDerivative(back)] void note(int i) {}
        void ahead(int i) { count(i); }
        void back(int i) { count(i); }
        [Differentiable] float f(DiffTensorView t) { note(1); return t[1]; }
    """)
    method, seed = UNSUPPORTED[mode]
    with pytest.raises(sd.CompileError, match="ddx"):
        getattr(module.f, method)({"t": np.ones(2, np.float32), "tally": np.zeros(1, np.float32)}, seed)


def test_a_store_with_no_forward_derivative_does_not_leave_a_stale_tangent(interpret):
    module = interpret("""
        [BackwardDerivative(back)] void put(DiffTensorView t, float x) { t.primal[0] = x; }
        void back(DiffTensorView t, inout DifferentialPair<float> x) { x = diffPair(x.p, t.diff.diff[0]); }
        [Differentiable] void f(DiffTensorView t, float x) { put(t, x); }
    """)
    with pytest.raises(sd.CompileError, match="`put` has no forward derivative"):
        module.f.jvp(((np.ones(1, np.float32), np.zeros(1, np.float32)), 1.0), {"x": 1.0})

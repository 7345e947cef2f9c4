"""An array of tensors or of buffers is a list, and which one is meant may be decided at run time."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slangdiff as sd
from slangdiff.cli import main

PYRAMID = """
    [Differentiable]
    float pyramid(DiffTensorView<float> levels[3], int at, int depth) {
        float product = 1.0;
        for (int k = 0; k < depth; k++) product *= levels[k][at >> k];
        return product;
    }
"""
NETWORK = """
    import slangpy;
    struct Layer { float gain; StructuredBuffer<float> shifts; Tensor<float, 1> weights; }
    struct Network { Layer layers[2]; StructuredBuffer<float> spare; }
    ParameterBlock<Network> network;
    float gain(int i) { return network.layers[i].gain; }
    float either(bool c) { let chosen = c ? network.spare : network.layers[1].shifts; return chosen[0]; }
    [Differentiable] float run(Layer layers[2], float x) {
        for (int i = 0; i < 2; i++) x = layers[i].gain * layers[i].weights[i] * x + layers[i].shifts[0];
        return x;
    }
"""


def floats(*numbers):
    return np.array(numbers, np.float32)


def levels():
    return [floats(1, 2, 3, 4), floats(5, 6), floats(7)]


def lists(arrays):
    return [array.tolist() for array in arrays]


def test_each_tensor_of_a_list_gets_its_own_gradient(anywhere):
    gradients = anywhere(PYRAMID).pyramid.vjp((levels(), [3, 0], [3, 2]), 1.0)

    # The two elements are 4 * 6 * 7 and 1 * 5.
    assert lists(gradients["levels"]) == [[5, 0, 0, 42], [1, 28], [24]]


def test_a_list_takes_tangents_and_second_derivatives_item_by_item(interpret):
    pyramid, along = interpret(PYRAMID).pyramid, {"levels": [None, floats(0, 1), None]}

    assert pyramid.jvp((levels(), 3, 3), along) == (168, 28)
    assert lists(pyramid.hvp((levels(), 3, 3), along)["levels"]) == [[0, 0, 0, 7], [0, 0], [4]]
    assert pyramid.vjp((levels(), 3, 3), 1.0, wrt="levels.1")["levels"][1].tolist() == [0, 28]
    assert sd.gradcheck(pyramid)


def test_beyond_a_list_a_read_gives_zero_and_a_write_is_dropped(anywhere):
    module = anywhere("""
        RWStructuredBuffer<int> counts[2][2];
        int bump(int k) { InterlockedAdd(counts[k / 2][k % 2][0], k); return counts[k / 2][k % 2].getCount(); }
    """)
    counts = [[np.zeros(n, np.int32) for n in row] for row in ([1, 2], [3, 4])]

    assert module.bump([1, 2, 3, 3, 4], counts=counts).tolist() == [2, 3, 4, 4, 0]
    assert [[x[0] for x in row] for row in counts] == [[0, 1], [2, 6]]


def test_an_array_of_structs_is_a_list_of_dicts_or_a_dict_of_lists(interpret):
    run = interpret(NETWORK).run
    layers = [{"gain": 2, "shifts": [1], "weights": floats(3)}, {"gain": 5, "shifts": [0], "weights": floats(0, 7)}]
    by_member = {name: [layer[name] for layer in layers] for name in layers[0]}

    assert run(layers, 1.0) == run(by_member, 1.0) == 5 * 7 * (2 * 3 + 1)
    assert lists(run.vjp((layers, 1.0), 1.0)["layers"]["weights"]) == [[70], [0, 35]]


def test_a_list_of_plain_buffers_has_a_gradient_when_it_is_asked_for(interpret):
    layers = [{"gain": 2, "shifts": [1.0], "weights": floats(3)}, {"gain": 5, "shifts": [0.0], "weights": floats(0, 7)}]

    gradients = interpret(NETWORK).run.vjp((layers, 1.0), 1.0, wrt="layers.shifts")

    assert lists(gradients["layers"]["shifts"]) == [[35], [1]]


def test_only_the_buffers_that_are_used_need_be_given(interpret):
    module = interpret(NETWORK)

    assert module.gain(1, network={"layers": {"gain": [2, 3]}}) == 3
    assert module.either([True, False], network={"spare": [4], "layers": {"shifts": [None, [9]]}}).tolist() == [4, 9]
    with pytest.raises(sd.ArgumentError, match=r"`network.layers.shifts\[1\]`, which is missing"):
        module.either(True, network={"spare": [4]})


def test_tensors_that_swap_in_a_loop_keep_their_derivatives(interpret):
    module = interpret("""
        [Differentiable] float weave(DiffTensorView a, DiffTensorView b, int n) {
            DiffTensorView pair[2] = { a, b };
            float total = 0.0;
            for (int i = 0; i < n; i++) {
                total += (i + 1) * pair[0][0] * pair[0][0];
                let first = pair[0];
                pair[0] = pair[1];
                pair[1] = first;
            }
            return total;
        }
    """)
    gradients = module.weave.vjp((floats(3), floats(5), 3), 1.0)

    assert_allclose([gradients["a"], gradients["b"]], [[(1 + 3) * 2 * 3], [2 * 2 * 5]])


def test_a_derivative_that_goes_through_an_array_of_buffers_is_not_lost_silently(interpret):
    with pytest.raises(sd.CompileError, match="a derivative is lost"):
        interpret("""
            RWStructuredBuffer<float> a, b;
            [Differentiable] float f(float x, int k) {
                RWStructuredBuffer<float> both[2];
                both[0] = a;
                both[1] = b;
                both[k][0] = x;
                return a[0];
            }
        """)


def test_a_choice_among_tensors_with_crossed_derivatives_is_refused(interpret):
    module = interpret("""
        [Differentiable] float f(DiffTensorView a, DiffTensorView b, bool c) {
            let t = c ? DiffTensorView(a.primal, b.diff) : DiffTensorView(b.primal, a.diff);
            return t[0];
        }
    """)
    with pytest.raises(sd.CompileError, match="that the shader put together"):
        module.f.vjp((floats(1), floats(2), True), 1.0)


@pytest.mark.parametrize("given", [np.ones((3, 4), np.float32), [floats(1)] * 4, 1.0])
def test_anything_but_a_list_that_fits_is_refused(interpret, given):
    with pytest.raises(sd.ArgumentError, match="`levels` wants a list of 3, but got"):
        interpret(PYRAMID).pyramid(given, 0, 1)


def test_the_commands_name_an_item_by_its_index(tmp_path, capsys):
    (shader := tmp_path / "pyramid.slang").write_text(PYRAMID)
    items = ["levels.0=[1,2]", "levels.1=[5]", "levels.2=[7]", "at=1", "depth=3"]

    assert main(["run", str(shader), "pyramid", *items, "--device", "interpreter"]) == 0
    assert "70" in capsys.readouterr().out
    assert main(["translate", str(shader), "-o", str(tmp_path / "out.cl"), "--reflect", str(tmp_path / "r.json")]) == 0
    assert "levels.2" in {x["path"] for x in json.loads((tmp_path / "r.json").read_text())["globals"]}

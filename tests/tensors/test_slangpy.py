"""The tensors of `import slangpy`."""

import numpy as np
import pytest

import slangdiff as sd

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def load(interpret):
    return lambda source: interpret(f"import slangpy;\n{source}")


@pytest.mark.parametrize("kind", ["Tensor", "DiffTensor", "IDiffTensor", "ITensor", "GradOutTensor", "GradInOutTensor"])
def test_arrays_index_by_axis_and_vectors_from_the_last_axis(load, kind):
    module = load(f"""
        [Differentiable] float f({kind}<float, 2> t, int y, int x) {{
            int at[2] = {{ y, x }};
            return t[y, x] + t[at] + t.load(y, x) + t.load(at) + t.get({{ y, x }})
                + t[int2(x, y)] + t.load(uint2(x, y)) + t.getv(int2(x, y)) + t.getv(uint2(x, y));
        }}
    """)

    value, gradients = module.f.value_and_grad((GRID, 0, 2))

    assert (value, gradients["t"].tolist()) == (18, [[0, 0, 9], [0, 0, 0]])


def test_every_way_to_write(load):
    module = load("""
        void f(RWTensor<int, 2> t, AtomicTensor<float, 1> sums) {
            t[0, 0] = t.shape[1];
            t.store(0, 1, 4);
            t.set({ 0, 2 }, 5);
            t.setv(int2(0, 1), 6);
            t[int2(1, 1)] += 7;
            t.store({ 1, 2 }, 8);
            sums.add(0, 1.0);
            sums.set({ 1 }, 2.0);
        }
    """)
    t, sums = np.zeros((2, 3), np.int32), np.ones(2, np.float32)

    module.f(t, sums)

    assert (t.tolist(), sums.tolist()) == ([[3, 4, 5], [6, 7, 8]], [2, 3])


def test_the_axes_of_an_element_come_last(load):
    module = load("[Differentiable] float3 f(DiffTensor<float3, 1> t, int i) { return t[i] * t[i].zyx; }")

    assert module.f.vjp((GRID, 1), [1, 0, 0])["t"].tolist() == [[0, 0, 0], [5, 0, 3]]
    with pytest.raises(sd.Error, match=r"DiffTensor<float3, 1>.*1 axis besides"):
        module.f(GRID[0], 0)


def test_sample_blends_four_texels(load):
    module = load("[Differentiable] float f(DiffTensor<float, 2> t, float2 uv) { return t.sample(uv); }")

    value, gradients = module.f.value_and_grad((GRID, [0.5, 0.125]))  # half way across, a quarter of the way down

    assert (value, gradients["uv"].tolist()) == (2.25, [3, 6])
    assert gradients["t"].tolist() == [[0, 0.375, 0.375], [0, 0.125, 0.125]]


def test_elements_may_be_structs(load):
    module = load("""
        struct Blob : IDifferentiable { float2 centre; int count; float weights[2]; }
        [Differentiable] float f(DiffTensor<Blob, 1> blobs, int i) {
            let blob = blobs[i];
            return blob.count * blob.centre.y * blob.weights[i];
        }
    """)
    blobs = {"centre": [[1, 2], [3, 4]], "count": [5, 6], "weights": [[7, 8], [9, 10]]}

    gradient = module.f.vjp((blobs, [1, 1]), 1.0)["blobs"]

    assert {name: x.tolist() for name, x in gradient.items()} == {
        "centre": [[0, 0], [0, 120]],
        "weights": [[0, 0], [0, 48]],
    }


def test_a_tensor_passes_as_its_interface(load):
    module = load("""
        [Differentiable] float first<let D : int>(ITensor<float, D> t) { int zeros[D]; return t[zeros]; }
        [Differentiable] float last<T : IDiffTensor<float, 1>>(T t) { return t[t.shape[0] - 1]; }
        [Differentiable] float f(DiffTensor<float, 1> t) { return first(t) * last(t); }
    """)

    assert module.f.vjp(([2.0, 3.0, 5.0],), 1.0)["t"].tolist() == [5, 0, 2]


def test_a_custom_derivative_reaches_the_gradient_by_either_name(load):
    module = load("""
        [BackwardDerivative(f_bwd)] float f(GradOutTensor<float, 1> t) { return t.primal.get({ 0 }) + t._primal[1]; }
        void f_bwd(GradOutTensor<float, 1> t, float d) { t.d_out.set({ 0 }, d); t._grad_out.add(1, d); }
    """)

    assert module.f.vjp(([2.0, 3.0],), 7.0)["t"].tolist() == [7, 7]


def test_a_plain_tensor_may_lose_its_derivative_and_then_offers_none(load):
    module = load("""
        float plain(Tensor<float, 1> t) { return t[0]; }
        [Differentiable] float f(Tensor<float, 1> t, float x) { return plain(t) * t[0] * x; }
    """)

    assert module.f.vjp(([3.0], 2.0), 1.0) == {"x": 9}
    with pytest.raises(sd.CompileError, match="`plain` is not differentiable"):
        module.f.vjp(([3.0], 2.0), 1.0, wrt="t")


def test_a_plain_tensor_whose_gradient_goes_to_another_offers_none_itself(load):
    module = load("""
        [BackwardDerivative(get_bwd)] float get(RWTensor<float, 1> w, AtomicTensor<float, 1> sums) { return w[0]; }
        void get_bwd(RWTensor<float, 1> w, AtomicTensor<float, 1> sums, float d) { sums.add(0, d); }
        [Differentiable]
        float f(RWTensor<float, 1> w, AtomicTensor<float, 1> sums, float x) { return x * get(w, sums); }
    """)
    sums = np.zeros(1, np.float32)

    gradients = module.f.vjp(([3.0], sums, [2.0, 5.0]), 1.0)

    assert "w" not in gradients
    assert (gradients["x"].tolist(), sums[0]) == ([3, 3], 7)


def test_a_plain_tensor_may_be_written_without_a_derivative(load):
    module = load("""
        void note(RWTensor<float, 1> log, float x) { log[0] = x; }
        [Differentiable] float f(RWTensor<float, 1> log, float x) { note(log, x); return x * x; }
    """)

    assert module.f.vjp((np.zeros(1, np.float32), 3.0), 1.0) == {"x": 6}


def test_numbers_and_arrays_of_them_can_be_added_atomically(load):
    module = load("""
        T first<T : IDifferentiable>(DiffTensor<T, 1> t) where T.Differential : IAtomicAddable { return t[0]; }
        float f(DiffTensor<float3[2], 1> t) { return first(t)[1].y; }
    """)

    assert module.f(GRID[None]) == 4


def test_a_tensor_takes_one_index_for_each_axis(load):
    with pytest.raises(sd.CompileError, match="one index for each") as caught:
        load("float f(Tensor<float, 2> t) { return t[0]; }").f(GRID)

    assert caught.value.diagnostics[0].line == 2

"""Scripts that were written for slangtorch. NumPy arrays stand in for tensors, except where PyTorch is the subject."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd
from slangdiff import slangtorch

KERNEL = "[AutoPyBindCUDA] [CUDAKernel]"
INDEX = "uint3 id = cudaBlockIdx() * cudaBlockDim() + cudaThreadIdx();"
SQUARE = f"""
    {KERNEL} [Differentiable] void square(DiffTensorView x, DiffTensorView y) {{
        {INDEX}
        if (id.x < x.size(0)) y.STORE(id.x, x[id.x] * x.loadOnce(id.x));
    }}
"""
ONE_ROW = {"blockSize": (4, 1, 1), "gridSize": (1, 1, 1)}


def floats(*values):
    return np.array(values, np.float32)


@pytest.fixture
def load(tmp_path):
    def load(source, device="interpreter", **options):
        (tmp_path / "kernel.slang").write_text(source)
        return slangtorch.loadModule(str(tmp_path / "kernel.slang"), verbose=True, device=device, **options)

    return load


def test_a_script_with_its_own_autograd_function_runs_as_it_is(load):
    torch = pytest.importorskip("torch")
    module = load(SQUARE, defines={"STORE": "store"}, cudaFastMath=False)

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = torch.zeros_like(x)
            module.square(x=x, y=y).launchRaw(**ONE_ROW)
            ctx.save_for_backward(x, y)
            return y

        @staticmethod
        def backward(ctx, grad_y):
            x, y = ctx.saved_tensors
            grad_x = torch.zeros_like(x)
            module.square.bwd(x=(x, grad_x), y=(y, grad_y.contiguous())).launchRaw(**ONE_ROW)
            return grad_x

    x = torch.tensor([1.0, 0.0, 2.0, 0.0, 3.0], requires_grad=True)
    loss = Square.apply(x[::2]).sum()
    loss.backward()

    assert (loss.item(), x.grad.tolist()) == (14, [2, 0, 4, 0, 6])


def test_fwd_writes_values_and_tangents(load):
    module, y, dy = load(SQUARE, extraSlangFlags=["-DSTORE=store"]), floats(0, 0), floats(9, 9)

    module.square.fwd(x=module.DiffTensorView(floats(2, 3), floats(1, 10)), y=(y, dy)).launchRaw(**ONE_ROW)

    assert (y.tolist(), dy.tolist()) == ([4, 9], [4, 60])


@pytest.mark.parametrize(("store", "left"), [("store", [0, 0]), ("storeOnce", [1, 10])])
def test_bwd_adds_to_gradients_and_only_store_consumes_its_cotangent(load, store, left):
    module, dx, dy = load(SQUARE, defines={"STORE": store}), floats(100, 100), floats(1, 10)

    module.square.bwd(x=(floats(2, 3), dx), y=(floats(4, 9), dy)).launchRaw(**ONE_ROW)

    assert (dx.tolist(), dy.tolist()) == ([104, 160], left)


@pytest.mark.parametrize("schedule", ["items", "lanes"])
def test_an_element_that_many_threads_store_counts_once(load, opencl, schedule):
    module, dx = load(SQUARE, opencl, defines={"STORE": "store"}, schedule=schedule), floats(0, 0)

    launch = module.square.bwd(x=(floats(2, 3), dx), y=(floats(4, 9), floats(1, 1)))
    launch.launchRaw(blockSize=(2, 32, 1), gridSize=(1, 3, 1))

    assert dx.tolist() == [4, 6]


def test_each_thread_knows_its_place(load):
    module = load(f"""
        [CudaKernel] void where(TensorView<uint3> threads, TensorView<uint3> blocks) {{
            {INDEX}
            threads[id] = cudaThreadIdx();
            blocks[id.x, id.y, id.z] = cudaBlockIdx();
        }}
    """)
    threads, blocks = np.zeros((2, 4, 3, 4, 3), np.uint32)
    ids = np.moveaxis(np.indices((4, 3, 4)), 0, -1)

    module.where(threads=threads, blocks=blocks).launchRaw(blockSize=(2, 3, 1), gridSize=(2, 1, 4))

    assert_array_equal(threads, ids % (2, 3, 1))
    assert_array_equal(blocks, ids // (2, 3, 1))


def test_a_struct_is_a_named_tuple_a_tuple_or_a_dict(load):
    module = load(f"""
        struct Lens {{ float2 shift; float2x2 turn; }}
        struct Scene {{ Lens lens; TensorView<float> points; }}
        {KERNEL} void view(Scene scene, TensorView<float> result) {{
            result[0] = mul(scene.lens.turn, scene.lens.shift).x * scene.points[1];
        }}
    """)
    lens, points = module.Lens(shift=(1.0, 2.0), turn=((3.0, 4.0), (0.0, 0.0))), floats(0, 2)

    for scene in (module.Scene(lens, points), (tuple(lens), points), {"lens": lens._asdict(), "points": points}):
        result = floats(0)
        module.view(scene=scene, result=result).launchRaw(**ONE_ROW)
        assert result[0] == 22


def test_a_sum_kept_in_the_output_with_powers_of_zero_and_minus_one(load):
    module = load(f"""
        {KERNEL} [Differentiable] void series(DiffTensorView t, DiffTensorView c, DiffTensorView y) {{
            uint i = cudaThreadIdx().x;
            for (int n = 0; n < c.size(0); n++)
                y[i, 0] = y[i, 0] + pow(-1, n) * pow(t[i], n) * c[n];
        }}
    """)
    t, c, dt, dc = floats(0, 2), floats(1, 3, 5), floats(0, 0), floats(0, 0, 0)

    module.series.bwd(t=(t, dt), c=(c, dc), y=(floats([0], [0]), floats([1], [1]))).launchRaw(**ONE_ROW)

    assert_allclose(dt, -3 + 10 * t)
    assert_allclose(dc, [2, -2, 4])


def test_large_matrices_truncation_reinterpret_and_a_shadowed_intrinsic(load):
    module = load(f"""
        float clip(float x, float low, float high) {{ return max(low, min(high, x)); }}
        {KERNEL} [Differentiable] void run(DiffTensorView x, DiffTensorView y, TensorView<int64_t> key, int row) {{
            matrix<float, 6, 5> wide;
            for (int i = 0; i < 6; i++)
                for (int j = 0; j < 5; j++)
                    wide[i][j] = x[i, j];
            float4x4 square = float4x4(wide[row][4]);
            y.storeOnce(0, ((float3x3)square)[2][2] * wide[row][row - 1]);
            key[0] = int64_t(row) << 32 | reinterpret<int>(clip(x.primal[5, 4], 0, 1));
        }}
    """)
    x, y, key = np.arange(30, dtype=np.float32).reshape(6, 5), floats(0), np.zeros(1, np.int64)
    dx, single = np.zeros_like(x), {"blockSize": (1, 1, 1), "gridSize": (1, 1, 1)}

    module.run(x=x, y=y, key=key, row=3).launchRaw(**single)
    module.run.bwd(x=(x, dx), y=(y, floats(1)), key=key, row=3).launchRaw(**single)

    assert (y[0], key[0]) == (19 * 17, 3 << 32 | 0x3F800000)
    assert (dx[3].tolist(), dx.sum()) == ([0, 0, 19, 0, 17], 36)


def test_a_tiled_kernel_whose_custom_derivative_uses_barriers_and_bwd_diff(load, opencl):
    source = f"""
        groupshared float tile[4];
        [Differentiable] float fetch(DiffTensorView w, uint k) {{ return w[k] * w[k]; }}

        [BackwardDerivative(blend_bwd)]
        float blend(DiffTensorView w, float x) {{
            float total = 0;
            for (uint start = 0; start < w.size(0); start += 4) {{
                AllMemoryBarrierWithGroupSync();
                tile[cudaThreadIdx().x] = fetch(w, start + cudaThreadIdx().x);
                AllMemoryBarrierWithGroupSync();
                for (int k = 0; k < 4; k++) total += tile[k] * x;
            }}
            return total;
        }}
        void blend_bwd(DiffTensorView w, inout DifferentialPair<float> x, float d) {{
            for (uint k = 0; k < w.size(0); k++) bwd_diff(fetch)(w, k, d * x.p);
            x = diffPair(x.p, d * blend(w, 1.0));
        }}
        {KERNEL} [Differentiable] void run(DiffTensorView w, DiffTensorView x, DiffTensorView y) {{
            {INDEX}
            y[id.x] = blend(w, x[id.x]);
        }}
    """
    w, x = np.arange(6, dtype=np.float32), np.arange(7, dtype=np.float32)
    for device in ("interpreter", opencl):
        module, y, dw, dx = load(source, device), np.zeros_like(x), np.zeros_like(w), np.zeros_like(x)

        module.run(w=w, x=x, y=y).launchRaw(blockSize=(4, 1, 1), gridSize=(2, 1, 1))
        module.run.bwd(w=(w, dw), x=(x, dx), y=(y, np.ones_like(y))).launchRaw(blockSize=(4, 1, 1), gridSize=(2, 1, 1))

        assert (y.tolist(), dw.tolist(), dx.tolist()) == ((55 * x).tolist(), (2 * 21 * w).tolist(), [55] * 7)


def test_values_that_cross_a_barrier_in_a_tensor_differentiate_forwards_only(load):
    module = load(f"""
        {KERNEL} [Differentiable] void swap(DiffTensorView x, DiffTensorView y) {{
            uint i = cudaThreadIdx().x;
            x[i] *= 2;
            AllMemoryBarrierWithGroupSync();
            y[i] = x[3 - i];
        }}
    """)
    x, y = (floats(1, 2, 3, 4), floats(5, 6, 7, 8)), (floats(0, 0, 0, 0), floats(0, 0, 0, 0))

    module.swap.fwd(x=x, y=y).launchRaw(**ONE_ROW)

    assert y[1].tolist() == [16, 14, 12, 10]
    with pytest.raises(sd.CompileError, match="barrier cannot be differentiated in reverse"):
        module.swap.bwd(x=x, y=y).launchRaw(**ONE_ROW)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda m: m.sqare, "did you mean `square`"),
        (lambda m: m.helper, "not a kernel"),
        (lambda m: m.host(1.0), "`x` wants a tensor"),
        (lambda m: m.host(), "missing its argument `x`"),
        (lambda m: m.plain.bwd(), "not differentiable"),
        (lambda m: m.square(x=floats(1)), "missing its argument `y`"),
        (lambda m: m.plain().launchRaw(blockSize=(4, 1), gridSize=(1, 1, 1)), "`blockSize` wants three"),
    ],
)
def test_a_mistake_is_named(load, use, message):
    others = f"""
        void helper() {{}}
        {KERNEL} void plain() {{}}
        [TorchEntryPoint] TorchTensor<float> host(TorchTensor<float> x) {{ return TorchTensor<float>.zerosLike(x); }}
    """

    with pytest.raises(sd.Error, match=message):
        use(load(SQUARE + others, defines={"STORE": "store"}))

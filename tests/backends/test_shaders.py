"""The targets `glsl` and `wgsl` give the same results within the limits of their drivers, or say which one they met."""

import dataclasses
import functools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slangdiff as sd
from slangdiff.backends.glsl.device import available
from slangdiff.ir.types import F64

SCALE = "[Differentiable] float2 scale(float2 v, float k) { return k * v; }"


only_glsl = pytest.mark.parametrize("device", ["opengl"], indirect=True)


@pytest.fixture(params=["opengl", "webgpu"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def load(device):
    return functools.partial(sd.loads, target=device.target.name, device=0)


def widest(device):
    return ("double", "f8") if F64 in device.target.scalars else ("float", "f4")


@pytest.fixture
def least_driver(device, monkeypatch):
    """Has no more than OpenGL guarantees."""
    driver = dataclasses.replace(device.target.driver, most_blocks=8, adds_floats=False)
    monkeypatch.setattr(device, "target", dataclasses.replace(device.target, driver=driver))


@pytest.fixture
def llvmpipe(device):
    if not device.is_llvmpipe:
        pytest.skip("only llvmpipe caps loops")


@pytest.mark.slow
def test_a_batch_of_more_groups_than_one_dispatch_allows(load):
    cells = np.zeros(65536 * 64 + 5, np.uint32)
    module = load("""
        RWStructuredBuffer<uint> cells;
        [numthreads(64, 1, 1)] void number(uint3 id : SV_DispatchThreadID) { cells[id.x] = id.x; }
    """)
    module.number.dispatch(len(cells), cells=cells)
    assert_array_equal(cells, np.arange(len(cells)))


def test_a_batch_that_outgrows_a_storage_block_goes_in_slices(load, device, monkeypatch):
    monkeypatch.setattr(device, "block_bytes", 4096)
    v = np.arange(6002, dtype=np.float32).reshape(-1, 2) % 7
    gradients = load(SCALE).scale.vjp((v, 3.0), np.ones_like(v))
    assert_array_equal(gradients["v"], np.full_like(v, 3))
    assert gradients["k"] == v.sum()


def test_a_buffer_that_outgrows_one_is_refused_by_name(load, device, monkeypatch):
    monkeypatch.setattr(device, "block_bytes", 4096)
    module = load("StructuredBuffer<float> table; float at(int i) { return table[i]; }")
    with pytest.raises(sd.DeviceError, match="4,096 bytes in a storage block, too few for `table`"):
        module.at(np.arange(9), table=np.zeros(2000, np.float32))


def test_more_buffers_and_arrays_than_storage_blocks(load, device, least_driver):
    wide, wide_dtype = widest(device)
    types = ["float", wide, "int16_t", "uint8_t"] * 3
    buffers = "".join(f"RWStructuredBuffer<{type}> b{k};" for k, type in enumerate(types))
    parameters = ", ".join(f"inout {type} x{k}" for k, type in enumerate(types))
    body = "".join(f"x{k} += b{k}[i]; b{k}[i] = x{k};" for k in range(len(types)))
    dtypes, i = ["f4", wide_dtype, "i2", "u1"] * 3, np.arange(7)
    given = {f"b{k}": (i * k).astype(dtype) for k, dtype in enumerate(dtypes)}

    results = load(f"{buffers} void f(int i, {parameters}) {{ {body} }}").f(i, *[i + 1] * len(types), **given)

    assert_array_equal(results, [i * k + i + 1 for k in range(len(types))])
    assert_array_equal(list(given.values()), results)


def test_a_shared_array_too_large_for_a_uniform_block(load):
    module = load("float f(float a[5000], int16_t b[3], int i) { return a[i] + b[i % 3]; }")
    assert_array_equal(module.f(np.arange(5000), [-1, -2, -3], [0, 4999]), [-1, 4997])


@pytest.mark.parametrize(
    ("device", "type"), [("opengl", "float"), ("opengl", "double"), ("webgpu", "float")], indirect=["device"]
)
def test_large_shared_gradients_are_summed_with_no_atomic_floats(load, least_driver, type):
    module = load(f"[Differentiable] {type} f({type} a[600], int i) {{ return 2 * a[i]; }}")
    i = np.random.default_rng(0).integers(0, 600, 20000) // 7 * 7
    assert_array_equal(module.f.vjp((np.zeros(600), i), 1)["a"], 2 * np.bincount(i, minlength=600))


def test_local_arrays_too_large_to_build_quickly(load, device):
    source = """
        float f(int i, float x) {
            float a[9000];
            double b[2000];
            bool seen[2000];
            a[i] = x;
            b[i % 2000] = 2 * x;
            seen[i % 1999] = true;
            return a[i / 2 * 2] + float(b[i % 2000]) + (seen[0] ? 100 : 0);
        }
    """
    module = load(source.replace("double", widest(device)[0]))
    i = np.arange(0, 9000, 7)
    assert_array_equal(module.f(i, i + 1), (i + 1) * (3 - i % 2) + 100 * (i % 1999 == 0))


def test_a_constant_index_out_of_range_reads_zero_and_writes_nothing(load):
    source = "float f(float a[3], int i) { int past = 3, before = -1; a[past] = 9; return a[before] + a[past] + a[i]; }"
    assert_array_equal(load(source, optimize=False).f([1, 2, 3], [0, 2]), [1, 3])


SPIN = """
    RWStructuredBuffer<int> calls;
    [Differentiable] float spin(float x, float k, int n) {
        for (int i = 0; i < n; i++) x = x * 0.5 + k;
        return x;
    }
    float counted(float x, int n) { calls[0] += 1; return spin(x, 1, n); }
"""


def test_the_cap_on_loops_is_raised_and_changes_no_buffer(load, llvmpipe):
    counted, calls = load(SPIN).counted, np.zeros(1, np.int32)
    assert counted(0, 60000, calls=calls) == 2
    with pytest.raises(sd.DeviceError, match=r"(?s)65,535 passes.*float counted"):
        counted(0, 70000, calls=calls)
    assert calls[0] == 1


@only_glsl
def test_a_kernel_can_notice_the_cap_by_itself_as_it_must_under_rusticl(load, device, llvmpipe, monkeypatch):
    unguarded = dataclasses.replace(device.target, driver=dataclasses.replace(device.target.driver, caps_loops=False))
    monkeypatch.setattr(device, "target", unguarded)
    monkeypatch.setattr(device, "traps_on_cap", True)
    spin = load(SPIN).spin
    assert spin(0, 1, 60000) == 2
    with pytest.raises(sd.DeviceError, match="the driver cut a loop short"):
        spin(0, 1, 70000)


def test_loops_too_deep_to_build_are_refused(load, llvmpipe):
    loops = "".join(f"for (int i{k} = 0; i{k} < n; i{k}++) " for k in range(12))
    f = load(f"[Differentiable] float f(float x, int n) {{ {loops} x = sin(x); return x; }}").f
    with pytest.raises(sd.DeviceError, match=r"loops \d+ deep"):
        f.vjp((1, 1), 1)


def nested(depth, inner=""):
    """Adds `k` to `y` for each whole number from 1 to `depth` that `x` reaches."""
    return "".join(f"if (x >= {i + 1}) {{ y += k;" for i in range(depth)) + inner + "}" * depth


@pytest.mark.parametrize(("device", "depth"), [("opengl", 64), ("webgpu", 58)], indirect=["device"])
def test_deep_branches_are_right(load, depth):
    f = load(f"float f(float x, float k) {{ float y = 0; {nested(depth)} return y; }}").f
    assert_array_equal(f(np.arange(100), 1), np.minimum(np.arange(100), depth))


@only_glsl
@pytest.mark.parametrize(
    "body",
    [
        nested(90),
        nested(45, "y += g(x - 45, k);"),
        nested(60, "for (int i = 0; i < 30; i++) { y += k; if (y > x) break; }"),
        nested(60, "float a[30]; for (int i = 0; i < 30; i++) a[i] = k * i; for (int i = 0; i < x; i++) y += a[i];"),
    ],
    ids=["alone", "through a call", "around a loop with an exit", "around a loop over an array"],
)
def test_branches_deeper_than_the_driver_follows_are_refused(load, llvmpipe, body):
    module = load(f"""
        [noinline] float g(float x, float k) {{ float y = 0; {nested(45)} return y; }}
        float f(float x, float k) {{ float y = 0; {body} return y; }}
    """)
    with pytest.raises(sd.DeviceError, match=r"branches \d+ deep"):
        module.f(100, 1)


def test_elements_that_together_would_reach_the_cap_get_a_thread_each(load, llvmpipe, device, monkeypatch):
    monkeypatch.setattr(device, "groups", 1)
    gradients = load(SPIN).spin.vjp((np.zeros(512), 1.0, 20000), 1, wrt="k")
    assert_allclose(gradients["k"], 2 * 512)


def test_the_driver_neither_reassociates_nor_forgets_nan(load):
    module = load("""
        float4 f(float x, float big, float nan) {
            float lost = (x + big) - big == 0.0 ? 1.0 : 2.0, branch = 0.0;
            if (!(nan < x)) branch = 3.0;
            return float4(lost, branch, nan < x ? x : nan, (x + big) - big);
        }
    """)
    assert_array_equal(module.f(1, 1e8, np.nan), [1, 3, np.nan, 0])


def test_threads_of_a_group_share_memory_and_count_atomically(load, least_driver):
    module = load("""
        RWStructuredBuffer<float> sums;
        RWStructuredBuffer<int> most;
        groupshared float cells[32];
        groupshared int highest;
        [numthreads(32, 1, 1)] void f(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex) {
            cells[lane] = id.x;
            if (lane == 0) highest = -1;
            GroupMemoryBarrierWithGroupSync();
            InterlockedAdd(sums[lane], cells[31 - lane]);
            InterlockedMax(highest, int(id.x));
            GroupMemoryBarrierWithGroupSync();
            InterlockedAdd(most[id.x / 32], highest);
        }
    """)
    sums, most = np.zeros(32, np.float32), np.zeros(3, np.int32)
    module.f.dispatch(96, sums=sums, most=most)
    assert_array_equal(sums, np.arange(96).reshape(3, 32).sum(0)[::-1])
    assert_array_equal(most, 32 * np.array([31, 63, 95]))


def test_too_much_shared_memory_is_refused(load):
    module = load("""
        RWStructuredBuffer<float> cells;
        groupshared float room[100000];
        [numthreads(2, 1, 1)] void f(uint i : SV_GroupIndex) {
            room[i] = 1;
            GroupMemoryBarrierWithGroupSync();
            cells[i] = room[1 - i];
        }
    """)
    with pytest.raises(sd.DeviceError, match="400,000 bytes of `groupshared` memory"):
        module.f.dispatch(2, cells=np.zeros(2, np.float32))


@only_glsl
def test_any_thread_may_call_and_its_own_context_stays_current(load):
    import moderngl

    scale = load(SCALE).scale

    def work(k):
        context = moderngl.create_context(standalone=True, backend="egl")
        mine = context.buffer(b"mine")
        result = scale([1, 2], k).tolist(), mine.read()
        context.release()
        return result

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3))) == [([k, 2 * k], b"mine") for k in range(3)]


def test_gradcheck_runs_there(load):
    assert sd.gradcheck(load(SCALE).scale)


def test_on_macos_the_message_points_to_targets_that_work(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(sd.DeviceError, match="use the target `wgsl` or `opencl`"):
        available.__wrapped__()


@pytest.mark.parametrize("options", [{"schedule": "lanes"}, {"device": object()}])
def test_what_only_opencl_has_is_refused_on_loading(options):
    with pytest.raises(sd.ArgumentError, match="`glsl`"):
        sd.loads(SCALE, "glsl", **options)

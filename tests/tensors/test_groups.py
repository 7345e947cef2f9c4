"""Barriers, `groupshared` memory and atomic operations."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import slangdiff as sd


def test_threads_pass_values_through_shared_memory_in_whole_groups(anywhere):
    module = anywhere("""
        RWStructuredBuffer<int> result;
        groupshared int tile[2][2];
        [numthreads(2, 2, 1)]
        void flip(uint2 id : SV_DispatchThreadID, uint2 local : SV_GroupThreadID) {
            tile[local.y][local.x] = id.y * 4 + id.x;
            GroupMemoryBarrierWithGroupSync();
            result[id.y * 4 + id.x] = tile[local.x][local.y];
        }
    """)
    result = np.zeros(16, np.int32)

    module.flip.dispatch((3, 4), result=result)

    assert_array_equal(result, np.arange(16).reshape(2, 2, 2, 2).transpose(0, 3, 2, 1).ravel())


def test_a_thread_that_has_left_holds_up_no_other(anywhere):
    module = anywhere("""
        RWStructuredBuffer<int> result;
        groupshared int tile[4];
        void wait() { GroupMemoryBarrierWithGroupSync(); }
        [numthreads(4, 1, 1)]
        void run(uint i : SV_GroupIndex) {
            tile[i] = 0;
            if (i == 0) return;
            int total = 0;
            for (int pass = 0; pass < i; pass++) {
                tile[i] += i;
                wait();
                total += tile[1] + tile[2] + tile[3];
                wait();
            }
            result[i] = total;
        }
    """)
    result = np.full(4, -1, np.int32)

    module.run.dispatch(4, result=result)

    # The passes leave (1, 2, 3), (1, 4, 6) and (1, 4, 9).
    assert result.tolist() == [-1, 6, 6 + 11, 6 + 11 + 14]


def test_atomic_operations_on_buffers_count_every_thread(anywhere):
    module = anywhere("""
        RWStructuredBuffer<int> cells;
        RWStructuredBuffer<float2> sums;
        RWStructuredBuffer<Atomic<uint>> counter;
        RWStructuredBuffer<uint> tickets;
        [numthreads(8, 1, 1)]
        void run(int i : SV_DispatchThreadID) {
            InterlockedAdd(cells[0], i);
            InterlockedMin(cells[1], 5 - i);
            InterlockedMax(cells[2], i);
            InterlockedOr(cells[3], 1 << (i % 5));
            InterlockedAnd(cells[4], ~(1 << (i % 3)));
            InterlockedXor(cells[5], i);
            int seen;
            InterlockedCompareExchange(cells[6], 15, 7, seen);
            if (seen == 15) InterlockedAdd(cells[7], 1);
            InterlockedAdd(cells[100], 1);
            InterlockedAdd(sums[0][i & 1], 0.5);
            if (i % 2 == 0) tickets[counter[0].increment()] = i;
        }
    """)
    cells, sums = np.full(8, 15, np.int32), np.zeros(2, np.float32)
    counter, tickets = np.zeros(1, np.uint32), np.zeros(50, np.uint32)

    module.run.dispatch(99, cells=cells, sums=sums, counter=counter, tickets=tickets)

    assert cells.tolist() == [15 + 4851, -93, 98, 31, 8, 15 ^ 99, 7, 16]
    assert (sums.tolist(), counter[0], sorted(tickets)) == ([25, 24.5], 50, list(range(0, 99, 2)))


def test_a_custom_backward_function_may_sum_over_its_group(anywhere):
    module = anywhere("""
        StructuredBuffer<float> weight;
        RWStructuredBuffer<float> gradient;
        groupshared float total;

        [BackwardDerivative(get_bwd)] float get(uint lane) { return weight[0]; }
        void get_bwd(uint lane, float d) {
            if (lane == 0) total = 0;
            GroupMemoryBarrierWithGroupSync();
            InterlockedAdd(total, d);
            GroupMemoryBarrierWithGroupSync();
            if (lane == 0) InterlockedAdd(gradient[0], total);
            GroupMemoryBarrierWithGroupSync();
        }
        [Differentiable] float loss(uint lane, no_diff float x) {
            float y = x;
            for (int k = 0; k < 2; k++) y *= get(lane);
            return y;
        }
        [numthreads(4, 1, 1)]
        void train(uint i : SV_DispatchThreadID, uint lane : SV_GroupIndex) { bwd_diff(loss)(lane, i, 1.0); }
    """)
    gradient = np.zeros(1, np.float32)

    module.train.dispatch(8, weight=[3.0], gradient=gradient)

    assert gradient[0] == 2 * 3 * sum(range(8))


def test_operators_on_an_atomic_and_a_tree_of_sums(anywhere):
    module = anywhere("""
        RWStructuredBuffer<int> result;
        groupshared Atomic<int> count;
        groupshared int terms[8];
        [numthreads(8, 1, 1)]
        void run(int i : SV_GroupIndex) {
            if (i == 0) count = 10;
            GroupMemoryBarrierWithGroupSync();
            terms[i] = count++;
            for (int half_way = 4; half_way > 0; half_way >>= 1) {
                GroupMemoryBarrierWithGroupSync();
                if (i < half_way) terms[i] += terms[i + half_way];
            }
            if (i == 0) {
                result[0] = terms[0];
                result[1] = (count -= 3);
            }
        }
    """)
    result = np.zeros(2, np.int32)

    module.run.dispatch(8, result=result)

    assert result.tolist() == [sum(range(10, 18)), 15]


def test_a_barrier_has_no_meaning_in_a_batch(interpret):
    module = interpret("float f(float x) {\n GroupMemoryBarrierWithGroupSync();\n return x; }")

    with pytest.raises(sd.CompileError, match="cannot be called on a batch") as caught:
        module.f(1.0)

    assert caught.value.diagnostics[0].line == 2


@pytest.mark.parametrize(
    ("threads", "cells", "lack"), [(2, 16_000_000, "bytes of `groupshared`"), (1 << 20, 2, "threads")]
)
def test_a_group_too_large_for_the_device_is_an_error(on_opencl, threads, cells, lack):
    module = on_opencl(f"""
        RWStructuredBuffer<int> result;
        groupshared int tile[{cells}];
        [numthreads({threads}, 1, 1)]
        void run(uint i : SV_GroupIndex) {{ tile[i] = i; GroupMemoryBarrierWithGroupSync(); result[i] = tile[i ^ 1]; }}
    """)

    with pytest.raises(sd.DeviceError, match=lack):
        module.run.dispatch(2, result=np.zeros(2, np.int32))


def test_an_atomic_operation_on_a_copy_is_refused(interpret):
    module = interpret("""
        RWStructuredBuffer<int> cells;
        void bump(inout int cell) { InterlockedAdd(cell, 1); }
        void f() { bump(cells[0]); }
    """)

    with pytest.raises(sd.CompileError, match="no place for an atomic"):
        module.f(cells=np.zeros(1, np.int32))


def test_a_component_of_a_shared_vector_can_be_chosen_at_run_time(anywhere):
    kernel = anywhere("""
        groupshared float3 tile[5];
        [numthreads(1, 1, 1)]
        void run(uniform RWStructuredBuffer<float> y) {
            for (int k = 0; k < 15; k++) tile[k / 3][k % 3] = y[k];
            for (int k = 0; k < 5; k++) y[k] = dot(tile[k], float3(1, 10, 100));
        }
    """).run
    y = np.arange(15, dtype=np.float32)

    kernel.dispatch(1, y=y)

    assert y[:5].tolist() == (np.arange(15).reshape(5, 3) @ [1, 10, 100]).tolist()

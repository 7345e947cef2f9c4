"""Compute entry points, and the buffers that they change in place."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import slangdiff as sd

SOURCE = """
    struct Particle { float3 position; double mass; bool alive; }
    StructuredBuffer<float> source;
    RWStructuredBuffer<float> target, spare;
    RWStructuredBuffer<uint3> places;
    RWStructuredBuffer<Particle> particles;

    [numthreads(4, 1, 1)]
    void multiply(uint3 id : SV_DispatchThreadID, uniform float scale) { target[id.x] = scale * source[id.x]; }

    [numthreads(1, 1, 1)]
    void mirror() { for (int i = 0; i < 3; i++) target[i] = source[2 - i]; }

    [numthreads(1, 1, 1)]
    void both() { target[0] = 1; spare[0] = 2; }

    [numthreads(2, 2, 1)]
    void locate(uint3 id : SV_DispatchThreadID) { places[(id.z * 3 + id.y) * 5 + id.x] = id; }

    [numthreads(1, 1, 1)]
    void fall(uint3 id : SV_DispatchThreadID) { if (particles[id.x].alive) particles[id.x].position.z -= 1; }

    float helper() { return 1; }
"""
PARTICLE = [("position", "f4", 3), ("mass", "f8"), ("alive", "u4")]


@pytest.fixture(scope="module")
def m(interpret):
    return interpret(SOURCE)


def test_exactly_the_threads_asked_for_run(anywhere):
    target = np.zeros(100, np.float32)
    anywhere(SOURCE).multiply.dispatch((70, 1, 1), target=target, source=np.arange(100), scale=2)
    assert_array_equal(target, np.r_[2 * np.arange(70), np.zeros(30)])


def test_threads_span_three_axes_and_a_vector_is_not_padded(anywhere):
    places = np.zeros((2, 3, 5, 3), np.uint32)
    anywhere(SOURCE).locate.dispatch((5, 3, 2), places=places)
    assert_array_equal(places, np.stack(np.indices((2, 3, 5))[::-1], axis=-1))


def test_an_empty_buffer_reads_as_zero(anywhere):
    target = np.ones(3, np.float32)
    anywhere(SOURCE).mirror.dispatch(1, target=target, source=[])
    assert_array_equal(target, [0, 0, 0])


def test_a_uint8_array_is_raw_bytes_at_any_address(m):
    raw = np.zeros(13, np.uint8)[1:]
    m.mirror.dispatch(1, target=raw, source=np.array([1, 2, 3], np.float32).view(np.uint8))
    assert raw.tobytes() == np.array([3, 2, 1], np.float32).tobytes()


def test_a_strided_or_float64_buffer_is_updated_and_its_other_elements_keep_every_digit(m):
    strided, wide = np.zeros(6, np.float32), np.full(4, 0.1)
    for target in (strided[::2], wide):
        m.mirror.dispatch(1, target=target, source=[1, 2, 3])
    assert strided.tolist() == [3, 0, 2, 0, 1, 0]
    assert wide.tolist() == [3, 2, 1, 0.1]


@pytest.mark.parametrize("dtype", [np.dtype(PARTICLE, align=True), np.dtype(PARTICLE[::-1])], ids=["C", "other"])
def test_a_buffer_of_structs_is_a_structured_array_or_a_dict(m, dtype):
    particles = np.zeros(2, dtype)
    particles["alive"] = [0, 1]
    m.fall.dispatch(2, particles=particles)
    m.fall.dispatch(2, particles={name: particles[name] for name in dtype.names})
    assert particles["position"].tolist() == [[0, 0, 0], [0, 0, -2]]


def test_a_buffer_that_is_read_is_seen_as_it_was_even_if_it_is_also_the_target(m):
    cells = np.array([1, 2, 3], np.float32)
    m.mirror.dispatch(1, target=cells, source=cells)
    assert cells.tolist() == [3, 2, 1]


CELLS = np.zeros(3, np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.both.dispatch(1, target=CELLS, spare=CELLS), "both written, so they cannot share memory"),
        (
            lambda m: m.mirror.dispatch(1, target=[0.0], source=CELLS),
            "`target` .* wants a writable array, but got .*list",
        ),
        (lambda m: m.mirror.dispatch(1, target=np.broadcast_to(CELLS, 3), source=[]), "got a read-only array"),
        (lambda m: m.mirror.dispatch(1, target=np.zeros(3, int), source=[]), "wants dtype float32, but got int64"),
        (
            lambda m: m.locate.dispatch(1, places=np.zeros((3, 4), np.uint32)),
            r"wants shape \(\.\.\., 3\), but got \(3, 4\)",
        ),
        (lambda m: m.mirror.dispatch(1, targte=CELLS), "did you mean `target`"),
        (lambda m: m.mirror.dispatch((1, 1, 1, 1)), "one to three counts"),
        (lambda m: m.mirror.dispatch(-1), "none negative"),
        (lambda m: m.helper.dispatch(1), "not a compute entry point"),
    ],
)
def test_a_wrong_dispatch_says_what_is_wrong(m, call, message):
    with pytest.raises(sd.Error, match=message):
        call(m)


@pytest.mark.parametrize("source", [np.zeros(3, np.uint8), bytes(5), np.zeros((2, 3), np.uint8)])
def test_raw_bytes_must_be_whole_elements(interpret, source):
    with pytest.raises(sd.ArgumentError, match="raw bytes, 4 to an element"):
        interpret(SOURCE).mirror.dispatch(1, source=source, target=np.zeros(3, np.float32))


@pytest.mark.parametrize(
    ("element", "dtype", "shape"),
    [
        ("uint8_t3", "u1", (2**30, 3)),
        ("uint8_t", "u1", (2**31,)),
        ("float2", "f4", (2**30, 2)),
        ("float", "f8", (2**31,)),
    ],
)
def test_a_buffer_that_an_int_cannot_index_is_refused(interpret, element, dtype, shape):
    first = interpret(f"StructuredBuffer<{element}> cells; {element} first() {{ return cells[0]; }}").first
    with pytest.raises(sd.ArgumentError, match="split it"):
        first(cells=np.broadcast_to(np.zeros((), dtype), shape))


def test_a_function_that_takes_and_gives_nothing_is_an_entry_point_unmarked(interpret):
    count = np.zeros(1, np.int32)

    interpret("RWStructuredBuffer<int> count; void main() { InterlockedAdd(count[0], 2); }").main.dispatch(
        3, count=count
    )

    assert count[0] == 6

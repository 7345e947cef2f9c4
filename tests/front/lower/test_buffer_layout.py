"""Where the bytes of a buffer's elements lie."""

import numpy as np
import pytest
from pyopencl.array import to_device

import slangdiff as sd
from slangdiff.cli import main

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
BY_ROW, BY_COLUMN = MATRIX.ravel(), MATRIX.T.ravel()
TYPES = """
    typedef column_major float2x3 Columns;
    typealias Laid<let L : int> = matrix<float, 2, 3, L>;
    struct Inner { column_major float2x3 m; }
    struct Derived : Inner {}
    struct Sized<T, let R : int> { column_major matrix<T, R, 3> m; }
"""
FIELDS = {
    "float2x3 m": ("m", BY_ROW),
    "row_major float2x3 m": ("m", BY_ROW),
    "column_major float2x3 m": ("m", BY_COLUMN),
    "var m : column_major float2x3": ("m", BY_COLUMN),
    "column_major float2x3 m[1]": ("m[0]", BY_COLUMN),
    "Columns m": ("m", BY_COLUMN),
    "row_major Columns m": ("m", BY_ROW),
    "matrix<float, 2, 3, kColumnMajorMatrixLayout> m": ("m", BY_COLUMN),
    "Laid<kColumnMajorMatrixLayout> m": ("m", BY_COLUMN),
    "Laid<kRowMajorMatrixLayout> m": ("m", BY_ROW),
    "Inner inner[1]": ("inner[0].m", BY_COLUMN),
    "Derived inner": ("inner.m", BY_COLUMN),
    "Sized<float, 2> inner": ("inner.m", BY_COLUMN),
}


@pytest.mark.parametrize("field", FIELDS)
def test_raw_bytes_follow_the_layout_of_a_field(interpret, field):
    path, numbers = FIELDS[field]
    module = interpret(f"""{TYPES}
        struct Item {{ float first; {field}; }}
        float2x3 structured(StructuredBuffer<Item> items) {{ return items[1].{path}; }}
        float2x3 addressed(ByteAddressBuffer items) {{ return items.Load<Item>(28).{path}; }}
    """)
    raw = np.float32([*[9] * 8, *numbers])

    assert module.structured(raw.view(np.uint8)).tolist() == MATRIX.tolist()
    assert module.addressed(raw.view(np.uint32)).tolist() == MATRIX.tolist()


def test_an_array_with_the_axes_of_a_matrix_has_its_rows_first_and_a_flat_one_is_as_stored(anywhere):
    module = anywhere(f"""{TYPES}
        RWStructuredBuffer<Inner> inner;
        RWStructuredBuffer<Columns> bare;
        [numthreads(1, 1, 1)] void k() {{ inner[0].m[0][1] += 10; bare[0][0][1] += 10; }}
    """)
    wanted = MATRIX + np.float32([[0, 10, 0], [0, 0, 0]])
    named = np.array([(MATRIX,)], [("m", np.float32, (2, 3))])
    shaped, flat = ([x.copy(), x.copy(), x.astype(np.float64)] for x in (MATRIX[None], BY_COLUMN))

    for inner, bare in [(shaped[0], shaped[1]), (named, shaped[2]), (flat[0], flat[1]), (BY_COLUMN.copy(), flat[2])]:
        module.k.dispatch((1, 1, 1), inner=inner, bare=bare)

    assert [x.tolist() for x in (*shaped, named["m"])] == [[wanted.tolist()]] * 4
    assert [x.tolist() for x in flat] == [wanted.T.ravel().tolist()] * 3


def test_a_structured_array_on_a_device_has_its_rows_first_too(new_queue):
    source = f"""{TYPES}
        struct Item {{ int count; Inner inner[2]; }}
        float bump(RWStructuredBuffer<Item> items) {{ return items[1].inner[1].m[0][2] += items[1].count; }}
    """
    items = np.zeros(2, [("count", np.int32), ("inner", [("m", np.float32, (2, 3))], 2)])
    items["count"], items["inner"]["m"] = 10, MATRIX
    resident = to_device(new_queue(), items)
    items["inner"]["m"][1, 1, 0, 2] += 10

    assert sd.loads(source).bump(resident).get() == 12
    assert resident.get().tobytes() == items.tobytes()


def test_parameters_that_differ_only_in_layout_are_told_apart(interpret):
    module = interpret("""
        float2x3 rows(StructuredBuffer<float2x3> b) { return b[0]; }
        float2x3 columns(StructuredBuffer<column_major float2x3> b) { return b[0]; }
    """)

    assert module.rows(BY_ROW).tolist() == module.columns(BY_COLUMN).tolist() == MATRIX.tolist()


def test_the_command_saves_a_column_major_matrix_with_its_rows_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.slang").write_text(f"{TYPES} float f(RWStructuredBuffer<Columns> b) {{ return b[0][0][1] = 7; }}")
    np.save("b.npy", MATRIX[None])

    assert main(["run", "s.slang", "f", "b=b.npy", "-o", "out.npz", "--device", "interpreter"]) == 0
    assert np.load("out.npz")["b"].tolist() == [[[0, 7, 2], [3, 4, 5]]]


@pytest.mark.parametrize(
    "source",
    [
        "#pragma pack_matrix( column_major )",
        "struct Box<T> { T held; } StructuredBuffer<Box<column_major float2x3>> boxes;",
        f"{TYPES} float2x3 f(ByteAddressBuffer b) {{ return b.Load<Columns>(0); }}",
    ],
)
def test_a_layout_that_is_not_followed_is_warned_of(source):
    with pytest.warns(UserWarning, match="column_major.* is ignored"):
        sd.loads(source)


def test_the_stride_is_the_distance_between_elements(interpret):
    module = interpret("""
        struct Odd { double wide; int narrow; }
        struct Outer { Odd odd; int last; }
        uint2 measure(StructuredBuffer<Outer> b) { uint n, bytes; b.GetDimensions(n, bytes); return uint2(n, bytes); }
    """)
    odd = np.dtype([("wide", np.float64), ("narrow", np.int32)], align=True)
    outers = np.zeros(3, np.dtype([("odd", odd), ("last", np.int32)], align=True))

    assert module.measure(outers).tolist() == [3, outers.itemsize]

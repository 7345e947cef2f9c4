"""Bit fields. They fill a word from its lowest bit, as in C on a little-endian machine."""

import numpy as np
import pytest

import slangdiff as sd


def test_bit_fields_wrap_keep_their_sign_and_leave_their_neighbours(anywhere):
    module = anywhere("""
        enum Kind : uint { A, B, C }
        struct Packed { int low : 4; uint : 4; Kind kind : 2; uint high : 22; }
        RWStructuredBuffer<Packed> cells;
        int3 f(int k) {
            cells[k].low += 3;
            cells[k].kind = Kind.C;
            cells[k].high--;
            return int3(cells[k].low, cells[k].high, sizeof(Packed));
        }
    """)
    cells = np.uint32([0x0000_00F6, 0x0000_0C01])

    assert module.f([0, 1], cells=cells).tolist() == [[-7, 2**22 - 1, 4], [4, 2, 4]]
    assert cells.tolist() == [0xFFFF_FEF9, 0x0000_0A04]


def test_a_run_ends_where_the_next_field_does_not_fit(interpret):
    module = interpret("""
        struct Wide { uint8_t a : 3; int64_t b : 61; uint c : 1; uint : 0; uint d : 1; }
        int64_t4 f(Wide w) { return int64_t4(w.a, w.b, w.c, w.d); }
    """)
    assert module.f({"a_b": 2**64 - 11, "c": 1, "d": 2}).tolist() == [5, -2, 1, 0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("struct S { float x : 3; }", "an integer or an enum"),
        ("struct S { uint8_t x : 9; }", "has only 8"),
        ("struct S { int x : 3 = 1; }", "initial value"),
        ("static int x : 3;", "only a field"),
        ("void f() { int x : 3; }", "only a field"),
        ("struct S { int x : 3; } void f(S s) { let p = &s.x; }", "has an address"),
    ],
)
def test_a_bit_field_that_makes_no_sense_is_refused(interpret, source, message):
    with pytest.raises(sd.CompileError, match=message):
        interpret(source)

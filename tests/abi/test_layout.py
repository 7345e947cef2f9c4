"""The rules of layout, against NumPy's C structs and offsets worked out by hand from each specification."""

import numpy as np
import pytest

from slangdiff.abi.layout import SLANG, STD140, C, Rule
from slangdiff.abi.signature import ArrayType, MatrixType, StructType, VectorType, fields, layout
from slangdiff.ir.types import F32, F64, I32, Scalar
from slangdiff.runtime.buffers import c_dtype

WGSL = Rule(pads_ends=True, aligns_vectors=True)
ODD = StructType("Odd", (("wide", F64), ("narrow", I32)))
MIXED = StructType(
    "Mixed", (("a", F32), ("b", VectorType(F32, 3)), ("c", F32), ("d", ArrayType(F32, 2)), ("m", MatrixType(F32, 3, 2)))
)


@pytest.mark.parametrize(
    ("rule", "offsets", "size"),
    [(C, (0, 4, 16, 20, 28), 52), (STD140, (0, 16, 28, 32, 64), 112), (WGSL, (0, 16, 28, 32, 40), 64)],
)
def test_a_rule_places_vectors_arrays_and_matrices(rule, offsets, size):
    assert tuple(part.offset for part in fields(MIXED, rule=rule)) == offsets
    assert layout(MIXED, rule).size == size


@pytest.mark.parametrize(("rule", "offset", "size"), [(SLANG, 28, 32), (C, 32, 40)])
def test_only_slang_layout_fills_the_gap_at_the_end_of_a_struct(rule, offset, size):
    laid = layout(StructType("Outer", (("odds", ArrayType(ODD, 2)), ("last", I32))), rule)

    assert (laid.offsets[1], laid.size) == (offset, size)


def test_a_matrix_is_an_array_of_its_rows_or_of_its_columns():
    assert layout(MatrixType(F32, 2, 3), STD140).strides == (16, 4)
    assert layout(MatrixType(F32, 2, 3, by_column=True), C).strides == (4, 8)


def test_c_layout_is_that_of_an_aligned_dtype():
    odd = np.dtype([("wide", "f8"), ("narrow", "i4")], align=True)
    outer = StructType("Outer", (("tiny", Scalar.I8), ("odds", ArrayType(ODD, 2)), ("v", VectorType(Scalar.I16, 3))))

    assert c_dtype(outer) == np.dtype([("tiny", "i1"), ("odds", odd, 2), ("v", "i2", 3)], align=True)

"""The real spherical harmonics up to degree 3, in any array type that has arithmetic operators."""

from typing import Any


def basis(x: Any, y: Any, z: Any) -> list[Any]:
    """The sixteen functions at a unit direction, in the order and with the signs of `gaussian.slang`."""
    xx, yy, zz = x * x, y * y, z * z
    return [
        0.28209479,
        -0.48860251 * y,
        0.48860251 * z,
        -0.48860251 * x,
        1.09254843 * x * y,
        -1.09254843 * y * z,
        0.31539157 * (2 * zz - xx - yy),
        -1.09254843 * x * z,
        0.54627422 * (xx - yy),
        -0.59004359 * y * (3 * xx - yy),
        2.89061144 * x * y * z,
        -0.45704580 * y * (4 * zz - xx - yy),
        0.37317633 * z * (2 * zz - 3 * xx - 3 * yy),
        -0.45704580 * x * (4 * zz - xx - yy),
        1.44530572 * z * (xx - yy),
        -0.59004359 * x * (xx - 3 * yy),
    ]

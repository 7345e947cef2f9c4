"""Families of the prelude's functions that differ in a word or two, written out from tables."""

from __future__ import annotations

# The end of a function's name, the intrinsic that it uses, and the types that it takes.
_WAVE_FOLDS = {
    "Sum": ("add", "__Numbers"),
    "Product": ("mul", "__Numbers"),
    "Min": ("min", "__Numbers"),
    "Max": ("max", "__Numbers"),
    "BitAnd": ("and", "__Bits"),
    "BitOr": ("or", "__Bits"),
    "BitXor": ("xor", "__Bits"),
}
# The start of its name, its parameters, and the lanes whose values it combines.
_WAVE_RANGES = {
    "WaveActive": ("T x", "__ALL_LANES"),
    "WavePrefix": ("T x", "__lanes_before()"),
    "WaveMask": ("WaveMask mask, T x", "mask"),
    "WaveMaskPrefix": ("WaveMask mask, T x", "mask & __lanes_before()"),
    "WaveMulti": ("T x, uint4 mask", "mask.x"),
    "WaveMultiPrefix": ("T x, uint4 mask", "mask.x & __lanes_before()"),
    "WaveMultiPrefixExclusive": ("T x, uint4 mask", "mask.x & __lanes_before()"),
    "WaveMultiPrefixInclusive": ("T x, uint4 mask", "mask.x & __lanes_up_to()"),
}


def text() -> str:
    return "\n".join(
        f"[__opaque] T {start}{end}<T : {bound}>({parameters}) {{ return __wave_{op}(x, {lanes}); }}"
        for start, (parameters, lanes) in _WAVE_RANGES.items()
        for end, (op, bound) in _WAVE_FOLDS.items()
    )

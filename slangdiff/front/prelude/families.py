"""Families of the prelude's functions that differ in a word or two, written out from tables."""

from __future__ import annotations

from collections.abc import Iterator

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

# Functions of the components of cooperative vectors, by the number of their operands and the types that they take.
_COOPERATIVE = {
    (1, "FloatingPoint"): "atan cos exp exp2 log log2 rsqrt sin sqrt tanh",
    (1, "Arithmetic"): "abs",
    (2, "FloatingPoint"): "pow step",
    (3, "FloatingPoint"): "fma",
    (2, "Arithmetic"): "min max",
    (3, "Arithmetic"): "clamp",
}


def text() -> str:
    return "\n".join([*_wave_folds(), *_cooperative()])


def _cooperative() -> Iterator[str]:
    for (count, kind), names in _COOPERATIVE.items():
        parameters, operands = (", ".join(map(form.format, "xyz"[:count])) for form in ("CoopVec<T, N> {}", "{}.__all"))
        for name in names.split():
            head = f"CoopVec<T, N> {name}<T : __Builtin{kind}Type, let N : int>({parameters})"
            yield f"{head} {{ return __cooperative({name}({operands})); }}"


def _wave_folds() -> Iterator[str]:
    return (
        f"[__opaque] T {start}{end}<T : {bound}>({parameters}) {{ return __wave_{op}(x, {lanes}); }}"
        for start, (parameters, lanes) in _WAVE_RANGES.items()
        for end, (op, bound) in _WAVE_FOLDS.items()
    )

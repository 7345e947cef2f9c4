"""Shaders have no 8- or 16-bit integers. One lives in 32 bits, extended by its sign or by zeros."""

from __future__ import annotations

from slangdiff.emit.targets import C_LIKE, PRIMARY, Spelling, support
from slangdiff.ir.types import I32, U32, Scalar

_NARROW = [type for type in Scalar if type.is_integer and type.bits < 32]
HELD_AS = {type: type for type in Scalar} | {type: I32 if type.is_signed else U32 for type in _NARROW}


def narrow_spellings() -> dict[str, Spelling]:
    """A result is wrapped to its width."""
    spellings = {f"{name}:narrow": support(name) for name in ("div", "shl")}
    for name in ("add", "sub", "mul", "neg", "not"):
        spellings[f"{name}:narrow"] = Spelling(f"sd_wrap_{{s}}({C_LIKE[name].format})", PRIMARY, C_LIKE[name].operands)
    for source in (type for type in Scalar if type.is_integer):
        for key in (f"{name}:{source}:{narrow}" for name in ("cast", "bitcast") for narrow in _NARROW):
            spellings[key] = Spelling("sd_wrap_{r}({type}({0}))")
    return spellings

"""All that a launch needs to know of a shader's bindings, as plain data that can be cached."""

from __future__ import annotations

from dataclasses import dataclass

from slangdiff.abi.kernels import Argument

WORD = 4
COUNT, FIRST_GROUP = "sd_count", "sd_first_group"


@dataclass(frozen=True)
class InBlock:
    """An array in a storage block, after `words_per_element * count` words or the uniform `start`."""

    binding: int
    words_per_element: int
    start: str | None


@dataclass(frozen=True)
class InUniforms:
    """An array in the uniform block. All three are in bytes."""

    offset: int
    unit: int
    strides: tuple[int, ...]


@dataclass(frozen=True)
class BindingTable:
    numbers: dict[Argument, str]  # the name of each int's uniform
    number_order: tuple[str, ...]  # of all the ints, where they lie in a block
    blocks: dict[int, bool]  # the binding of each storage block, and whether it is writable
    arrays: dict[Argument, InBlock]
    uniforms: dict[Argument, InUniforms]
    uniform_binding: int | None
    uniform_bytes: int
    cap_binding: int | None  # where the kernel reports that the driver cut its loops short
    spill_binding: int | None
    spill_bytes: int  # for each group
    group_bytes: int
    has_atomics: bool
    excerpt: str  # of the function's source, for messages

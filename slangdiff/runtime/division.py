"""How a batch is shared out among groups: enough to keep the device busy, and no more partial sums than pay."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from slangdiff.abi.kernels import Argument, Axes, CompiledKernel, Copies, Key, Reduction, Tiling
from slangdiff.errors import DeviceError
from slangdiff.ir.types import ceiling
from slangdiff.runtime.device import Device
from slangdiff.runtime.memory import Shape

_TERMS = 256  # that a thread should add up in single precision
_MOST_TERMS = 2048  # in any one sum, which is then still good to 1e-4
_PARTIAL_BYTES = 16 << 20
_OPS_PER_BYTE = 4  # what clearing and summing a copy costs, beside the work of an element
_SMALL_SHARE = 20  # copies for more groups than there are cores may add one part in this many
_HEAVY = 4  # a GPU holds this many times fewer groups of a kernel whose threads keep sums
_SHORTEST_ROW = 32  # of a last axis that is worth giving to the threads, for their neighbouring reads and writes


@dataclass(frozen=True)
class Division:
    rounds: int
    row_groups: int
    column_groups: int = 1
    tile: int = 1
    span: int = 1
    terms: int = 0  # in the longest of the sums that nothing carries

    @property
    def groups(self) -> int:
        return self.row_groups * self.column_groups

    @property
    def elements(self) -> int:
        """The most that one thread takes."""
        return self.rounds * self.tile * self.span

    def copies(self, kind: Copies) -> int:
        return 1 if kind == "one" else int(getattr(self, kind))

    @property
    def pieces(self) -> int:
        """How many launches it takes for the sums to hold."""
        return max(ceiling(self.terms, _MOST_TERMS), 1)


def tile(batch: Shape, batch_shapes: Mapping[Key, Shape], has_outputs: bool) -> tuple[Tiling | None, Shape]:
    """The tiling that the batch needs for these arrays, if any, and the lengths of its axes."""
    padded = {key: (1,) * (len(batch) - len(shape)) + shape for key, shape in batch_shapes.items()}
    users: list[frozenset[Key]] = []
    sizes: list[int] = []
    for axis, length in enumerate(batch):
        having = frozenset(key for key, shape in padded.items() if shape[axis] != 1)
        if length != 1 and users and users[-1] == having:
            sizes[-1] *= length
        elif length != 1:
            users.append(having)
            sizes.append(length)
    if len(sizes) < 2 or 0 in sizes:
        return None, (math.prod(batch),)
    axes = range(len(sizes))
    masks: dict[Key, Axes] = {key: tuple(axis for axis in axes if key in users[axis]) for key in sorted(padded)}
    has_full_array = has_outputs or any(len(mask) == len(sizes) for mask in masks.values())
    across = axes[-1] if has_full_array and sizes[-1] >= _SHORTEST_ROW else max(axes, key=sizes.__getitem__)
    along = max((axis for axis in axes if axis != across), key=sizes.__getitem__)
    return Tiling(len(sizes), across, along, tuple(item for item in masks.items() if item[1])), tuple(sizes)


def divide(kernel: CompiledKernel, device: Device, sizes: Shape, copy_bytes: Mapping[Argument, int]) -> Division:
    """`sizes` are those of the kernel's axes, and `copy_bytes` has one copy of each array of partial sums."""
    count = math.prod(sizes)
    if kernel.group_shape or not count:
        return Division(1, ceiling(count, kernel.group_size))
    most = _most_groups(kernel, device, count, {x: size for x, size in copy_bytes.items() if x.copies == "groups"})
    in_stints = any(x.reduction is Reduction.PRIVATE or x.has_products for x in copy_bytes if not x.axes)
    stint = _TERMS if kernel.schedule == "lanes" else 1  # lanes hand their sums in as they go
    if kernel.tiling:
        in_tiles = partial(_in_tiles, kernel, kernel.tiling, device, sizes, copy_bytes, stint * in_stints)
        division = in_tiles(min(device.groups, most))
        while 0 < device.most_elements(kernel) < division.elements:  # a thread would outlast a launch
            finer = in_tiles(min(2 * division.groups, most))
            size = sum(finer.copies(x.copies or "one") * each for x, each in copy_bytes.items())
            if finer.groups <= division.groups or size > device.scratch_bytes:
                break
            division = finer
        return division
    runs = ceiling(count, kernel.group_size)
    busy = device.groups // _HEAVY if device.is_gpu and in_stints else device.groups
    rounds = min(ceiling(runs, busy), _TERMS * stint if in_stints else runs, device.most_elements(kernel) or runs)
    rounds = max(rounds, ceiling(runs, most))
    return Division(rounds, ceiling(runs, rounds), terms=rounds // stint * in_stints)


def groups_in_launch(kernel: CompiledKernel, device: Device, division: Division) -> int:
    """On a GPU, as many as end in good time, and have room for their arrays."""
    most = device.timely_groups(kernel, division.elements)
    if size := sum(math.prod(x.shape) * x.scalar.size for x in kernel.arguments if x.role == "scratch"):
        if size > device.scratch_bytes:
            raise DeviceError(
                f"`{kernel.name}` needs {size:,} bytes of arrays for a group of {kernel.group_size} threads, but "
                f"{device.name} has room for {device.scratch_bytes:,}: make them smaller, or keep them in a buffer"
            )
        most = min(most, device.scratch_bytes // size)
    return max(min(most, division.groups), 1)


def _most_groups(kernel: CompiledKernel, device: Device, count: int, copy_bytes: Mapping[Argument, int]) -> int:
    most = max(_PARTIAL_BYTES // max(sum(copy_bytes.values()), 1), 1) if copy_bytes else count
    cost = _OPS_PER_BYTE * sum(size for x, size in copy_bytes.items() if x.reduction is not Reduction.PRIVATE)
    if not cost:
        return most
    work = count * kernel.work
    cheap = min(most, work // (_SMALL_SHARE * cost)) // device.cores * device.cores
    return max(cheap, min(math.isqrt(2 * work // cost) + 1, device.cores))


def _in_tiles(
    kernel: CompiledKernel,
    tiling: Tiling,
    device: Device,
    sizes: Shape,
    copy_bytes: Mapping[Argument, int],
    stint: int,
    wanted: int,
) -> Division:
    """Each row group has a copy of the sums across the threads, and each column group one of the other sums."""
    runs, length = ceiling(sizes[tiling.across], kernel.group_size), sizes[tiling.along]
    elements = 0  # the most for one thread, if the device limits them
    if device.most_passes:
        elements = 1 if kernel.passes is None else max(device.most_passes // (4 * kernel.passes + 16), 1)
    width = min(kernel.longest_tile, elements or length, length)
    tiles = math.prod(sizes) // sizes[tiling.across] // length * ceiling(length, width)
    across, along = (
        sum(size for x, size in copy_bytes.items() if x.copies == kind) for kind in ("row_groups", "column_groups")
    )
    row_groups = min(max(math.isqrt(wanted * (along + 1) // (across + 1)), ceiling(wanted, tiles)), wanted, runs)
    rounds = 1 if elements else min(ceiling(runs, row_groups), 4 * _TERMS if across else runs)
    row_groups = ceiling(runs, rounds)
    span = min(ceiling(tiles, ceiling(wanted, row_groups)), 4 * _TERMS, ceiling(elements, width) if elements else tiles)
    terms = max(rounds * width // stint * span if stint > 1 else rounds * width, span) * bool(stint)
    return Division(rounds, row_groups, ceiling(tiles, span), width, span, terms)

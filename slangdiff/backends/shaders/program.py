"""Launches one kernel. Arrays are copied to the device and back.

A batch goes in slices that fit the driver's storage blocks, and a slice in dispatches that fit its limit on groups,
and that on a GPU end before a display's watchdog would stop them.
Mesa's CPU drivers silently end a thread's loops after 65,535 passes in all. Kernels report that, and since the user's
buffers change only after a success, the call is tried again with fewer elements for each thread before it fails.
"""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from slangdiff.abi.kernels import Argument, CompiledKernel
from slangdiff.backends.shaders.context import Part
from slangdiff.backends.shaders.launch import COUNT, FIRST_GROUP, WORD, BindingTable
from slangdiff.errors import DeviceError
from slangdiff.ir.types import ceiling, round_up
from slangdiff.runtime.memory import Array

if TYPE_CHECKING:
    from slangdiff.backends.shaders.device import ShaderDevice

_ROUNDS = "sd_rounds"
_MOST_CAPPED_ROUNDS = 32


def _bytes(array: Array) -> Array:
    return np.asarray(array).reshape(-1).view(np.uint8)


@dataclass
class _Call:
    numbers: dict[str, int]  # by the name of the uniform
    uniforms: Array  # the bytes of the uniform block
    rounds: int
    most_groups: int  # in one dispatch
    groups: int  # in all, or 0 if they follow from the count


class Program:
    def __init__(self, device: ShaderDevice, kernel: CompiledKernel) -> None:
        self.device, self.context, self.kernel = device, device.context, kernel
        self.table: BindingTable = kernel.bindings
        self.arrays, self.written = self.table.arrays, kernel.written
        self.shader = self.context.call(lambda: self.context.build(kernel))
        weakref.finalize(self, self.context.release_later, self.shader).atexit = False
        # Taking several elements in a thread only saves on the sums at its end.
        # The groups of a tiled kernel are as the runtime planned them, and so are its sums.
        self.sums = [x for x in self.arrays if x.copies and not kernel.tiling]
        has_sums = any(x.copies == "groups" for x in self.sums)
        self.most_rounds = 1 if not has_sums else _MOST_CAPPED_ROUNDS if device.is_llvmpipe else sys.maxsize

    def launch(self, values: Sequence[Any], groups: int, _: object) -> None:
        given = dict(zip(self.kernel.arguments, values, strict=True))
        numbers = {name: int(given[x]) for x, name in self.table.numbers.items()}
        is_tiled, rounds = bool(self.kernel.tiling), numbers.get(_ROUNDS, 1)
        rounds = rounds if is_tiled else min(rounds, self.most_rounds)
        most_groups = self.device.most_groups
        if self.device.is_gpu:
            elements = rounds * math.prod(int(given[x]) for x in self.table.numbers if x.role in ("tile", "span"))
            most_groups = min(most_groups, self.device.timely_groups(self.kernel, elements))
        call = _Call(numbers, self.uniforms(given), rounds, most_groups, groups * is_tiled)
        while not self.attempt({x: given[x] for x in self.arrays}, call):
            if call.rounds > 1 and not is_tiled:
                self.most_rounds = call.rounds = max(call.rounds // 4, 1)
            elif call.most_groups > 1 and self.table.has_atomics:  # they loop while other groups get in their way
                call.most_groups = 1
            else:
                raise self.capped()

    def uniforms(self, given: dict[Argument, Array]) -> Array:
        """The bytes of the uniform block."""
        block = np.zeros(self.table.uniform_bytes, np.uint8)
        for x, home in self.table.uniforms.items():
            if given[x].size:
                dtype = np.dtype(f"{given[x].dtype.kind}{home.unit}")
                np.ndarray(x.shape, dtype, block, home.offset, home.strides)[...] = given[x].reshape(x.shape)
        return block

    def capped(self) -> DeviceError:
        return DeviceError(
            f"{self.device.name} cut a loop short: it allows a thread 65,535 passes through all of its loops together. "
            f"Make the loops shorter, or use a GPU or the target `opencl`{self.table.excerpt}"
        )

    def attempt(self, given: dict[Argument, Array], call: _Call) -> bool:
        """Whether every loop ran to its end. If not, the shared arrays are as they were."""
        count, per_group = call.numbers[COUNT], call.rounds * self.kernel.group_size
        totals = {x: np.zeros(given[x].shape[1:]) for x in self.sums}
        current = {x: array.copy() if x.shared and x in self.written else array for x, array in given.items()}
        step = self.slice_length(given, count, per_group)
        for first in range(0, count, step):
            length = min(step, count - first)
            arrays = self.slice(current, first, length, count, per_group)
            if not self.context.call(functools.partial(self.run, arrays, length, call)):
                return False
            with np.errstate(all="ignore"):  # an infinite gradient is a result like any other
                for x, total in totals.items():
                    total += arrays[x].sum(0, np.float64)
        for x in self.written:
            if x in totals:
                with np.errstate(all="ignore"):
                    given[x][0] = totals[x].reshape(given[x].shape[1:])
            elif x.shared:
                given[x][...] = current[x]
        return True

    def slice(
        self, whole: dict[Argument, Array], first: int, length: int, count: int, per_group: int
    ) -> dict[Argument, Array]:
        def part(x: Argument, array: Array) -> Array:
            if x in self.sums:
                copies = 1 if x.copies == "one" else ceiling(length, per_group)
                return np.zeros((copies * x.rows, *array.shape[1:]), array.dtype)
            return array if x.shared else _bytes(array).reshape(count, array.nbytes // count)[first : first + length]

        return {x: part(x, array) for x, array in whole.items()}

    def slice_length(self, whole: dict[Argument, Array], count: int, per_group: int) -> int:
        length, limit = count, self.device.block_bytes
        can_slice = not any(
            x.role in ("width", "tile", "index") for x in self.kernel.arguments
        )  # those number their threads
        while True:
            sizes, _ = self.arrange(self.slice(whole, 0, length, count, per_group), length)
            if max([self.table.spill_bytes, *sizes.values()]) <= limit:
                return length
            if length == 1 or not can_slice:
                break
            length = ceiling(length, 2)
        largest = max(self.arrays, key=lambda x: whole[x].nbytes if x.shared else whole[x].nbytes // count)
        name = "its local arrays" if self.table.spill_bytes > limit else f"`{'.'.join(largest.path)}`"
        raise DeviceError(
            f"{self.device.name} allows {limit:,} bytes in a storage block, too few for {name}: "
            "use less data in one call, or the target `opencl`"
        )

    def arrange(self, arrays: dict[Argument, Array], count: int) -> tuple[dict[int, int], dict[Argument, Part]]:
        """The size of the buffer at each binding, and where in its buffer each array goes."""
        sizes: dict[int, int] = {}
        parts = {}
        for x, array in arrays.items():
            home = self.arrays[x]
            end = sizes.get(home.binding, 0)
            offset = round_up(end, WORD) if home.start else home.words_per_element * WORD * count
            parts[x] = offset, _bytes(array)
            sizes[home.binding] = max(end, offset + array.nbytes)
        return sizes, parts

    def run(self, arrays: dict[Argument, Array], count: int, call: _Call) -> bool:
        """One slice, on the context's thread."""
        context, table, capped = self.context, self.table, np.zeros(1, np.int32)
        sizes, parts = self.arrange(arrays, count)
        numbers = call.numbers | {COUNT: count, _ROUNDS: call.rounds}
        numbers |= {start: parts[x][0] // WORD for x in arrays if (start := self.arrays[x].start)}
        groups, step = call.groups or ceiling(count, call.rounds * self.kernel.group_size), call.most_groups
        for binding, size in sizes.items():
            read = [x for x in arrays if self.arrays[x].binding == binding and (x.shared or not x.written)]
            context.bind(binding, size, [parts[x] for x in read])
        if table.uniform_binding is not None:
            context.bind(table.uniform_binding, table.uniform_bytes, [(0, call.uniforms)], is_uniform=True)
        if table.cap_binding is not None:
            context.bind(table.cap_binding, capped.nbytes, [(0, capped)])
        if table.spill_binding is not None:
            room = min(self.device.scratch_bytes, self.device.block_bytes)
            step = max(min(step, groups, room // max(table.spill_bytes, 1)), 1)
            context.bind(table.spill_binding, step * table.spill_bytes, [])
        for first in range(0, groups, step):
            context.dispatch(self.shader, min(step, groups - first), numbers | {FIRST_GROUP: first})
        if table.cap_binding is not None:
            context.read(table.cap_binding, 0, capped)
        for x in self.written if not capped[0] else ():
            context.read(self.arrays[x].binding, *parts[x])
        if error := context.finish():
            raise DeviceError(f"{self.device.name} failed to run `{self.kernel.name}`: {error}")
        return not capped[0]

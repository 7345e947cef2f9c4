"""Textures and samplers as users give them. Once it is packed into one array, a texture is a tensor like any other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from slangdiff.abi.signature import Export, FieldPath, Tensor
from slangdiff.abi.textures import (
    ADDRESSES,
    FACES,
    FILTERS,
    LEVELS,
    SAMPLER_WORDS,
    TEXTURE_LAYOUT,
    TextureType,
    level_start,
)
from slangdiff.errors import ArgumentError
from slangdiff.runtime.memory import HOST, Array, Description, Memory, Shape, adopter, on_host, viewed
from slangdiff.runtime.structs import elements, unpair
from slangdiff.runtime.tensors import TensorBinder
from slangdiff.runtime.values import STORED, as_array, check_out, describe, rounded, title

if TYPE_CHECKING:
    from slangdiff.runtime.binding import Arguments

Region = tuple[slice, ...]
Join = Callable[[Shape, Sequence[tuple[Region, Array]]], Array]  # zeros of that shape, with each array in its region


@dataclass(frozen=True)
class Sampler:
    """How a texture is read between its texels, and beyond its edges.

    `filter` is "linear" or "nearest". `address` is "wrap", "clamp", "mirror" or "border", which reads zero, or else one
    of those for each of u, v and w.
    """

    filter: str = "linear"
    address: str | tuple[str, ...] = "wrap"

    def __post_init__(self) -> None:
        if isinstance(self.address, list):
            object.__setattr__(self, "address", tuple(self.address))
        if not isinstance(self.filter, str) or self.filter not in FILTERS:
            raise ArgumentError(f"a sampler's `filter` must be one of {', '.join(FILTERS)}, but got {self.filter!r}")
        modes = self.address if isinstance(self.address, tuple) else (self.address,)
        if not 1 <= len(modes) <= 3 or not all(isinstance(mode, str) and mode in ADDRESSES for mode in modes):
            raise ArgumentError(
                f"a sampler's `address` must be one of {', '.join(ADDRESSES)}, or one for each of up to three axes, "
                f"but got {self.address!r}"
            )


def numbered(sampler: Sampler) -> tuple[int, ...]:
    """Its words. The last address mode serves the axes that have none."""
    modes = (sampler.address,) if isinstance(sampler.address, str) else sampler.address
    return FILTERS.index(sampler.filter), *[ADDRESSES.index(mode) for mode in (*modes, modes[-1], modes[-1])[:3]]


def sampler_words(given: Any, path: FieldPath) -> Array:
    """A dict holds the arguments of a `Sampler`."""
    if isinstance(given, Mapping) and given.keys() <= {"filter", "address"}:
        given = Sampler(**given)
    if isinstance(given, Sampler):
        return np.array(numbered(given), np.uint32)
    if getattr(given, "dtype", None) == np.uint32 and given.shape == (SAMPLER_WORDS.length,):
        return given
    raise ArgumentError(f"{title(path)} wants a `slangdiff.Sampler`, but got {describe(given)}")


@dataclass(frozen=True)
class Form:
    """All that the array of a texture does not say: the end of its layout."""

    levels: int  # 0 if it is no chain
    rows: int
    sampler: tuple[int, ...]

    @classmethod
    def of(cls, layout: Array) -> Form:
        """From a layout, or its end alone. Any form will do for a call that is only described."""
        known = np.zeros(layout.shape, int) if isinstance(layout, Description) else np.asarray(layout)
        levels, rows, *sampler = known[LEVELS - TEXTURE_LAYOUT.length :].tolist()
        return cls(levels, rows, tuple(sampler))

    @property
    def words(self) -> Array:
        return np.array([self.levels, self.rows, *self.sampler], np.uint32)


@dataclass(frozen=True)
class Packed:
    texels: Array
    form: Form


def joined(shape: Shape, parts: Sequence[tuple[Region, Array]]) -> Array:
    """Where the parts are, if all are on one device."""
    arrays = [array for _, array in parts]
    kind, *others = {adopter(array) for array in arrays}
    memory = kind(arrays) if kind and not others else HOST
    whole = memory.zeros(shape, np.result_type(*(array.dtype for array in arrays)))
    for region, array in parts:
        memory.assign(whole[region], on_host(array) if memory is HOST else array)
    return whole


class TextureBinder(TensorBinder):
    """One texture of one function."""

    def __init__(self, export: Export, tensor: Tensor) -> None:
        super().__init__(export, tensor)
        assert isinstance(tensor.type, TextureType)
        self.kind = tensor.type
        (self.texel,) = self.parts
        self._stacked = len(self.kind.axes) - self.kind.filtered  # the axis along which levels follow one another

    def bind(self, bound: Arguments, given: Any) -> None:
        values, derivatives = (given, None) if self.kind.has_levels else unpair(given)
        packed = values if isinstance(values, Packed) else self.packed(*self.parted(values))
        bound.arrays["input", self.path] = rounded(self.numbers(packed.texels), self.texel)
        is_as_given = self.is_written and not isinstance(values, Packed)
        self.complete(bound, values if is_as_given else packed.texels, derivatives)
        path = self.tensor.layout.path
        bound.arrays["input", path] = np.append(bound.arrays["input", path], packed.form.words)

    def black(self) -> Array:
        sizes = [int(axis) if axis.isdecimal() else 1 for axis in self.kind.axes]
        return np.zeros((*sizes, *self.texel.shape), np.float32)

    def parted(self, given: Any) -> tuple[Any, tuple[int, ...]]:
        """The texels, and the words of the sampler that came with them, if one did."""
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Sampler):
            if not self.kind.has_sampler:
                raise self._error("its texels alone, but got a sampler too: pass that for a `SamplerState`")
            return given[0], numbered(given[1])
        if isinstance(given, tuple) and given and hasattr(given[0], "shape"):
            own = ", or a pair of either and a `slangdiff.Sampler`" * self.kind.has_sampler
            raise self._error(f"an array, or a list of them for a mip chain{own}, but got a tuple")
        return given, ()

    def packed(self, given: Any, sampler: tuple[int, ...], join: Join = joined) -> Packed:
        """It looks only at the shapes and the types of arrays, which may so be a framework's."""
        if isinstance(given, Mapping) and given and elements(given):  # as the command line gives a list
            given = [given.get(str(k)) for k in range(len(given))]
        is_chain = has_levels(given)
        if is_chain and not self.kind.has_levels:
            raise self._error(f"one array of shape {self._wanted}, but got a list of them")
        levels = [self._level(level) for level in (given if is_chain else [given])]
        first = self._first_shape(levels[0], " at level 0" * is_chain)
        form = Form(len(levels) * is_chain, first[self._stacked], sampler or numbered(Sampler()))
        if len(levels) == 1:
            return Packed(levels[0], form)
        if len(levels) > (most := max(first[self._stacked : len(self.kind.axes)]).bit_length()):
            raise self._error(f"at most {most} levels after a first of shape {first}, but got {len(levels)}")
        return Packed(self._join(first, form, levels, "input", join), form)

    def numbers(self, value: Any, role: str = "input") -> Array:
        return as_array(value, self.texel.scalar, self.path, self.type, role)

    def tangent(self, bound: Arguments, given: Any) -> Any:
        """As one array, if the texture is a chain."""
        form = self._form(bound)
        if isinstance(given, tuple) and len(given) == 2 and self.kind.has_sampler:  # a sampler has no tangent
            given = given[0]
        if not (form and form.levels) or given is None or np.isscalar(given):
            return given
        levels = [self.numbers(level, "tangent") for level in self._one_each(given, form, "tangent")]
        return self._join(bound.arrays["input", self.path].shape, form, levels, "tangent", joined)

    def take_out(self, bound: Arguments, given: Any) -> Any:
        """Notes where the gradient of each level of a chain goes. Any other `out` is given back."""
        form = self._form(bound)
        if not (form and form.levels) or given is None:
            return given
        regions = self._regions(bound.arrays["input", self.path].shape, form)
        for k, array in enumerate(self._one_each(given, form, "out")):
            check_out(array := viewed(array), _shape_of(regions[k]), (*self.path, str(k)))
            bound.out["gradient", (*self.path, str(k))] = array
        return None

    def gradient(self, bound: Arguments, whole: Array, memory: Memory) -> Any:
        """In the form of the argument."""
        form = self._form(bound)
        if not (form and form.levels):
            return memory.result(whole)
        levels = []
        for k, region in enumerate(self._regions(whole.shape, form)):
            given = bound.out.get(("gradient", (*self.path, str(k))))
            levels.append(memory.empty(_shape_of(region), whole.dtype) if given is None else given)
            memory.assign(levels[-1], whole[region])
        return list(map(memory.result, levels))

    @property
    def _wanted(self) -> str:
        axes = (*self.kind.axes, *map(str, self.texel.shape))
        return f"({', '.join(axes)}{',' * (len(axes) == 1)})"

    def _error(self, wanted: str) -> ArgumentError:
        return ArgumentError(f"{title(self.path)} has type {self.type}, so it wants {wanted}")

    def _form(self, bound: Arguments) -> Form | None:
        layout = bound.arrays.get(("input", self.tensor.layout.path))
        return None if layout is None else Form.of(layout)

    def _level(self, given: Any) -> Array:
        given = viewed(given)
        array = given if hasattr(given, "shape") and hasattr(given, "dtype") else self.numbers(given)
        if not (str(array.dtype).endswith("uint8") and self.texel.scalar.is_float):
            return array
        dtype = STORED[self.texel.scalar]
        if isinstance(array, Description):
            return Description(array.shape, dtype)
        return np.divide(array, 255, dtype=dtype) if isinstance(array, np.ndarray) else array / 255.0

    def _first_shape(self, array: Array, where: str) -> Shape:
        shape, rank = tuple(array.shape), len(self.kind.axes)
        fits = len(shape) >= rank and shape[rank:] == self.texel.shape
        if not fits or (self.kind.is_cube and shape[rank - 3 : rank] != (FACES, shape[rank - 1], shape[rank - 1])):
            raise self._error(f"the shape {self._wanted}{where}, but got {shape}")
        if 0 in shape:
            raise self._error(f"at least one texel, but got the shape {shape}")
        return shape

    def _one_each(self, given: Any, form: Form, role: str) -> list[Any]:
        if not isinstance(given, list) or len(given) != form.levels:
            got = f"one of {len(given)}" if isinstance(given, list) else describe(given)
            raise ArgumentError(f"{title(self.path, role)} wants a list of {form.levels} levels, but got {got}")
        return given

    def _regions(self, shape: Shape, form: Form) -> list[Region]:
        """Of each level. `shape` is that of the first, or of the array that holds them all."""
        axis, rank = self._stacked, len(self.kind.axes)

        def region(level: int) -> Region:
            start = level_start(form.rows, level)
            rest = (slice(0, max(size >> level, 1)) for size in shape[axis + 1 : rank])
            own = slice(start, start + max(form.rows >> level, 1))
            return *(slice(0, size) for size in shape[:axis]), own, *rest, *(slice(0, size) for size in shape[rank:])

        return [region(level) for level in range(form.levels)]

    def _join(self, shape: Shape, form: Form, levels: list[Array], role: str, join: Join) -> Array:
        regions, axis = self._regions(shape, form), self._stacked
        for k, (region, level) in enumerate(zip(regions, levels, strict=True)):
            if tuple(level.shape) != _shape_of(region):
                raise ArgumentError(
                    f"{title(self.path, role)} wants the shape {_shape_of(region)} at level {k} of its mip chain, "
                    f"but got {tuple(level.shape)}"
                )
        return join((*shape[:axis], regions[-1][axis].stop, *shape[axis + 1 :]), [*zip(regions, levels, strict=True)])


def has_levels(given: Any) -> bool:
    """Whether it is a mip chain. Lists of numbers are one array."""
    return isinstance(given, list) and any(len(getattr(level, "shape", ())) for level in given)


def _shape_of(region: Region) -> Shape:
    return tuple(part.stop - part.start for part in region)

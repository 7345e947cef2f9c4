"""Samplers, and the textures that pasted code reads through the target's own type. Any other texture is a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from slangdiff.abi.signature import FieldPath, Global, fields
from slangdiff.abi.textures import SAMPLER_WORDS, TEXEL_AXES, TEXTURE_LAYOUT, NativeTexture, TextureType
from slangdiff.front.lower import handles, places, tensors
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.layout import TypeLeaves, components
from slangdiff.front.lower.leaves import Buffer, Leaves, View, name_at, scalars, under, views
from slangdiff.front.sema.model.types import StructType, Type
from slangdiff.ir.nodes import FALSE, TRUE, Slot, Space, const
from slangdiff.ir.types import I32, U32


def sampler(path: FieldPath, name: str, ids: Iterator[int]) -> tuple[Leaves, Global]:
    """The handle of its words, and the uniform that the host binds."""
    words = Slot(U32, name, (SAMPLER_WORDS.length,), Space.UNIFORM)
    handle = handles.naming(Buffer(next(ids), {(): View(words)}))
    return handle, Global(path, SAMPLER_WORDS, (words,), ((0,) * words.size,))


def native(
    layout: TypeLeaves, type_: StructType, kind: TextureType, path: FieldPath, name: str, ids: Iterator[int]
) -> tuple[Leaves, NativeTexture, list[Global]]:
    """Its value, how it looks from outside, and its own sampler if it has one. It has no derivatives."""
    (data, buffer), _, (described, _), *own = tensors.inner_buffers(layout, type_)
    (texel,) = fields(kind.element)
    channels = {
        at: Slot(texel.scalar, name_at(name, at), TEXEL_AXES, Space.UNIFORM) for at in components(buffer.element)
    }
    sizes = Slot(U32, name, (TEXTURE_LAYOUT.length,), Space.UNIFORM)
    leaves = under(handles.naming(Buffer(next(ids), {at: View(slot) for at, slot in channels.items()})), *data)
    leaves |= under(handles.naming(Buffer(next(ids), {(): View(sizes)})), *described)
    samplers = []
    for at, _ in own:
        handle, words = sampler((*path, "sampler"), f"{name}_sampler", ids)
        leaves |= under(handle, *at)
        samplers.append(words)
    return leaves, NativeTexture(path, kind, (*channels.values(),), sizes), samplers


def _words(cx: Context, operands: list[Leaves], types: list[Type]) -> Leaves:
    def read(buffer: Buffer) -> Leaves:
        slot, paths = views(buffer.leaves)[0].slot, components(types[-1])
        return {at: cx.builder.load(slot, [const(I32, k)]) for k, at in enumerate(paths, slot.size - len(paths))}

    return places.through(cx, operands[0], read, types[-1])


def _is_native(cx: Context, operands: list[Leaves], types: list[Type]) -> Leaves:
    found = [view.slot for buffer in places.candidates(cx, operands[0]) for view in views(buffer.leaves)]
    return {(): TRUE if any(slot.shape == TEXEL_AXES for slot in found) else FALSE}


def _texel(cx: Context, operands: list[Leaves], types: list[Type]) -> Leaves:
    at = [*scalars(operands[1]), *scalars(operands[2])]

    def read(buffer: Buffer) -> Leaves:
        slots = zip(buffer.leaves, views(buffer.leaves), strict=True)
        return {path: cx.builder.load(view.slot, at, checked=False) for path, view in slots}

    return places.through(cx, operands[0], read, types[-1])


# Each takes the operands, and the types of the operands and then of the result.
INTRINSICS: dict[str, Callable[[Context, list[Leaves], list[Type]], Leaves]] = {
    "sampler_words": _words,
    "texture_is_native": _is_native,
    "texture_texel": _texel,
}

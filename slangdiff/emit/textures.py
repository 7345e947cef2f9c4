"""How code for pasting reads a texture of the target's own type. It only fetches texels, and filters them itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

from slangdiff.abi.textures import LEVELS, ROWS, NativeTexture
from slangdiff.emit.expressions import ZERO, Expr, Literal, member, spell, whole
from slangdiff.emit.storage import Root, SlotAddress
from slangdiff.emit.targets import Spelling
from slangdiff.ir.types import BOOL, I32, U32

if TYPE_CHECKING:
    from slangdiff.emit.module import ModuleEmitter


@dataclass(frozen=True)
class Declared:
    texture: NativeTexture
    type: str
    root: Root
    binding: int  # textures have a set or a group to themselves, where a target has those


def declare(module: ModuleEmitter, texture: NativeTexture) -> None:
    speller, table, kind = module.speller, module.target.textures, texture.type
    assert table
    row, word = table.kinds[kind.kind], table.elements[texture.texels[0].type]
    type, hint = row.type.format(element=word), "_".join(texture.path)
    root = Root(hint, partial(speller.declaration, type)) if table.are_passed else Root(module.namer.claim(hint), None)
    module.textures.append(Declared(texture, type, root, len(module.textures)))

    def channel(component: str, name: Expr, indices: Sequence[Expr]) -> Expr:
        return member(spell(Spelling(row.fetch), [name, *indices], element=word), component)

    def entry(name: Expr, indices: Sequence[Expr]) -> Expr:
        """Of the layout that a tensor would have."""
        sizes = [spell(Spelling(size), [name]) for size in row.sizes]
        known = dict(enumerate(reversed(sizes))) | {ROWS: sizes[kind.filtered - 1]}
        longest = reduce(lambda x, y: speller.op("max", [x, y], I32, I32), sizes[: kind.filtered])
        known[LEVELS] = spell(Spelling(table.levels), [name, longest])
        (position,), value = indices, ZERO
        if isinstance(position, Literal):
            return speller.op("cast", [known[int(position.value)]], I32, U32)
        for k, each in known.items():
            value = speller.op("select", [speller.op("eq", [position, whole(k)], I32, BOOL), each, value], I32, I32)
        return speller.op("cast", [value], I32, U32)

    module.storage[texture.layout] = SlotAddress(root, entry)
    for slot, component in zip(texture.texels, "xyzw", strict=False):
        module.storage[slot] = SlotAddress(root, partial(channel, component))

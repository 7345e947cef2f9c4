"""A value during lowering: a flat map from paths to leaves.

A path goes through fields, components and variants. An array adds no step: it turns each leaf of its element into a
view of a slot. Sorted paths are in the order of declaration.

Some leaves are *facts*, known at compile time alone: which buffers a value may name, and which variants a dynamic value
may hold. That is a tag and a payload for each of those. Wherever two values meet, a leaf that one lacks is zero.
A *shape* is a value without its contents, and functions are specialised on the shapes of their arguments.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from slangdiff.front.sema.model.symbols import Field, Variant
from slangdiff.front.sema.model.types import VOID, Type
from slangdiff.ir.nodes import Const, Slot, Value
from slangdiff.ir.types import Number, Scalar

Step: TypeAlias = tuple[int, str]  # a rank among its siblings, and a name
LeafPath: TypeAlias = tuple[Step, ...]

AMONG: Step = (-4, "")  # under it, the fact for each buffer
WHICH: Step = (-3, "which")  # the id of the one that is meant
INDEX: Step = (-2, "index")  # of a pointer, in elements
START: Step = (-2, "start")  # of a pointer, in bytes
HELD: Step = (-2, "")  # under it, the fact for each variant
TAG: Step = (-1, "type")
SHADOW: Step = (1 << 32, "d")  # the other half of a pointer's pair, which follows the pointer through a derivative

NOTHING = Variant(-1, VOID)


@dataclass(frozen=True)
class View:
    """What is left of a slot once its leading axes are indexed."""

    slot: Slot
    indices: tuple[Value, ...] = ()

    @property
    def type(self) -> Scalar:
        return self.slot.type

    @property
    def axes(self) -> tuple[int, ...]:
        return self.slot.shape[len(self.indices) :]

    def at(self, indices: Iterable[Value]) -> View:
        return View(self.slot, (*self.indices, *indices))


@dataclass(frozen=True)
class LeafType:
    """The shape of a scalar or a view: the axes of the whole slot, and how many of them are indexed."""

    type: Scalar
    axes: tuple[int, ...] = ()
    indexed: int = 0
    known: Const | None = None  # the value of a `constexpr` argument, on which the callee is specialised too


@dataclass(eq=False)
class Buffer:
    """A structured buffer or what a pointer points into, with a view for each leaf of its element."""

    id: int
    leaves: Leaves = field(default_factory=dict)
    element: Type | None = None
    is_array: bool = True  # if not, it is one variable, and the views have no axis for the element
    diff: Buffer | None = None  # for the elements of a tensor, the buffer of their derivatives


ABSENT = Buffer(0)  # what a null pointer names, and what lies beyond an array of buffers

Fact: TypeAlias = Buffer | Variant
Data: TypeAlias = Value | View
Leaves: TypeAlias = dict[LeafPath, Data | Fact]
LeafTypes: TypeAlias = dict[LeafPath, LeafType | Fact]

T = TypeVar("T")


def field_step(field: Field) -> Step:
    return field.index, field.name


def variant_step(variant: Variant) -> Step:
    return variant.id, str(variant.type).split("<")[0].split(".")[-1].replace("[", "").replace("]", "")


def name_at(name: str, path: LeafPath) -> str:
    """Such as `ray_origin_x`. A temporary's leaves have no names."""
    return name and "_".join([name, *(word for _, word in path if word)])


def part(value: Mapping[LeafPath, T], *prefix: Step) -> dict[LeafPath, T]:
    size = len(prefix)
    return {path[size:]: leaf for path, leaf in value.items() if path[:size] == prefix}


def under(value: Mapping[LeafPath, T], *prefix: Step) -> dict[LeafPath, T]:
    """The inverse of `part`."""
    return {prefix + path: leaf for path, leaf in value.items()}


def held(value: Mapping[LeafPath, object]) -> list[Variant]:
    """The variants that a dynamic value may hold."""
    return sorted((x for x in part(value, HELD).values() if isinstance(x, Variant)), key=lambda x: x.id)


def holding(variant: Variant) -> dict[LeafPath, Variant]:
    return {(HELD, variant_step(variant)): variant}


def facts(value: Mapping[LeafPath, object]) -> dict[LeafPath, Fact]:
    return {path: leaf for path, leaf in value.items() if isinstance(leaf, Buffer | Variant)}


def kinds(shape: LeafTypes) -> dict[LeafPath, LeafType]:
    return {path: kind for path, kind in shape.items() if isinstance(kind, LeafType)}


def views(value: Leaves) -> list[View]:
    return [leaf for leaf in value.values() if isinstance(leaf, View)]


def data(value: Leaves) -> dict[LeafPath, Data]:
    return {path: leaf for path, leaf in value.items() if isinstance(leaf, Value | View)}


def scalars(value: Leaves) -> list[Value]:
    """The components of a scalar, a vector or a matrix."""
    return [leaf for leaf in value.values() if isinstance(leaf, Value)]


def scalar(value: Leaves, *path: Step) -> Value:
    leaf = value[path]
    assert isinstance(leaf, Value)
    return leaf


def axes_of(leaf: Data) -> tuple[int, ...]:
    return leaf.axes if isinstance(leaf, View) else ()


def shape_of(value: Leaves) -> LeafTypes:
    """Its shape, once every view is a whole slot."""
    return {path: LeafType(x.type, axes_of(x)) if isinstance(x, Value | View) else x for path, x in value.items()}


def either(first: Data | Fact | None, second: Data | Fact | None) -> Data | Fact:
    """What is known of a view or a fact that is one of two."""
    found = second if first is None else first
    assert found is not None and second in (None, found)
    return found


def numbers(leaf: Data) -> tuple[Number, ...]:
    """What a constant or a whole table holds."""
    if isinstance(leaf, View):
        return leaf.slot.data
    assert isinstance(leaf, Const)
    return (leaf.value,)

"""Making values out of others: vectors, matrices, structs, arrays and dynamic values."""

from __future__ import annotations

import math
from collections.abc import Sequence

from slangdiff.front.lower.context import Context
from slangdiff.front.lower.layout import components, grid, size, with_axes
from slangdiff.front.lower.leaves import (
    NOTHING,
    TAG,
    Data,
    LeafType,
    Leaves,
    View,
    data,
    either,
    facts,
    field_step,
    held,
    holding,
    kinds,
    part,
    scalars,
    shape_of,
    under,
    variant_step,
)
from slangdiff.front.sema.model.symbols import Variant
from slangdiff.front.sema.model.types import ArrayType, MatrixType, StructType, Type, is_dynamic
from slangdiff.ir.nodes import Const, Slot, Space, Value, const
from slangdiff.ir.types import I32, Number

LONGEST_TABLE = 1 << 20


def convert(cx: Context, value: Leaves, source: Type, target: Type) -> Leaves:
    if source == target:
        return value
    element, paths, found = cx.layout.scalar(target, cx.span), components(target), scalars(value)
    if len(found) == 1:
        return dict.fromkeys(paths, cx.builder.cast(found[0], element))
    if isinstance(source, MatrixType) and isinstance(target, MatrixType):
        (rows, columns), (_, stride) = grid(target), grid(source)
        found = [found[row * stride + column] for row in range(rows) for column in range(columns)]
    return {path: cx.builder.cast(x, element) for path, x in zip(paths, found[: len(paths)], strict=True)}


def construct(cx: Context, type_: Type, parts: Sequence[Leaves]) -> Leaves:
    """Parts that are missing at the end are zero."""
    if isinstance(type_, ArrayType):
        return array(cx, type_, parts)
    if not isinstance(type_, StructType):
        return cx.zero(type_) | dict(zip(components(type_), (x for each in parts for x in scalars(each)), strict=False))
    value: Leaves = {}
    for field, _ in cx.program.fields(type_):
        step = field_step(field)
        if field.index >= len(parts):
            value |= under(cx.zeros(part(cx.layout.empty(type_, cx.span), step)), step)
        elif cx.differentiable and field.has("no_diff"):
            value |= under(cx.detached(parts[field.index]), step)
        else:
            value |= under(parts[field.index], step)
    return value


def array(cx: Context, type_: ArrayType, elements: Sequence[Leaves]) -> Leaves:
    count = size(type_.count)
    shape = dict(cx.layout.empty(type_.element, cx.span)) if len(elements) < count or not elements else {}
    value: Leaves = {**facts(shape)}
    for element in elements:
        shape |= shape_of(element)
        value |= {path: either(value.get(path), fact) for path, fact in facts(element).items()}
    rows = [data(element) for element in elements]
    for path, kind in kinds(with_axes(shape, (count,))).items():
        value[path] = _column(cx, kind, [row.get(path) for row in rows])
    return value


def _column(cx: Context, kind: LeafType, items: list[Data | None]) -> View:
    """One leaf of an array. If every element is a constant, it is a table."""
    zero = const(kind.type, 0)
    if math.prod(kind.axes) <= LONGEST_TABLE and any(item is not zero for item in items):
        rows = [_numbers(item) for item in items]
        if all(rows):
            numbers = [number for row in rows for number in row]
            numbers += [zero.value] * (math.prod(kind.axes) - len(numbers))
            return View(Slot(kind.type, "", kind.axes, Space.CONSTANT, tuple(numbers)))
    view = cx.temporary(kind)
    for k, item in enumerate(items):
        if item is not None and item is not zero:
            cx.copy(view.at([const(I32, k)]), item)
    return view


def _numbers(item: Data | None) -> tuple[Number, ...]:
    if isinstance(item, Const):
        return (item.value,)
    return item.slot.data if isinstance(item, View) and not item.indices else ()


def repeat(cx: Context, type_: Type, element: Leaves) -> Leaves:
    assert isinstance(type_, ArrayType)
    count = size(type_.count)
    value = cx.zeros(with_axes(shape_of(element), (count,)))
    pairs = [(value[path], leaf) for path, leaf in data(element).items() if leaf is not const(leaf.type, 0)]

    def visit(indices: tuple[Value, ...]) -> None:
        for target, leaf in pairs:
            assert isinstance(target, View)
            cx.copy(target.at(indices), leaf)

    if pairs:
        cx.builder.each((count,), visit)
    return value


def variant_of(cx: Context, dynamic: Type, type_: Type) -> Variant:
    variant = next((variant for variant in cx.program.variants(dynamic) if variant.type == type_), None)
    if variant is None:
        raise cx.unsupported(f"holding a `{type_}` as a `{dynamic}`")
    return variant


def pack(cx: Context, value: Leaves, source: Type, target: Type) -> Leaves:
    """A value as the dynamic type `target`."""
    if source == target:
        return value
    if cx.differentiable and cx.program.differentiability(target) is None and not cx.globals_vary:
        value = cx.detached(value)
    if not is_dynamic(source):
        variant = variant_of(cx, target, source)
        return {(TAG,): const(I32, variant.id), **holding(variant), **under(value, variant_step(variant))}
    renamed = {old: old if old is NOTHING else variant_of(cx, target, old.type) for old in held(value)}
    packed: Leaves = {(TAG,): retag(cx, data(value)[TAG,], renamed)}
    for old, new in renamed.items():
        packed |= {**holding(new), **under(part(value, variant_step(old)), variant_step(new))}
    return packed


def retag(cx: Context, tag: Data, renamed: dict[Variant, Variant]) -> Data:
    """The tag of the variant that stands for the one held, in another dynamic type."""

    def compute(old_tag: Value) -> Value:
        new_tag: Value = const(I32, NOTHING.id)
        for old, new in renamed.items():
            new_tag = cx.builder.apply("select", cx.builder.apply("eq", old_tag, old.id), new.id, new_tag)
        return new_tag

    return cx.elementwise(I32, compute, tag)

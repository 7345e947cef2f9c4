"""Making values out of others: vectors, matrices, structs, arrays and dynamic values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from slangdiff.front.lower import minifloats
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.layout import as_array, components, grid, is_half, is_large, size, with_axes
from slangdiff.front.lower.leaves import (
    NOTHING,
    TAG,
    Data,
    LeafPath,
    LeafType,
    Leaves,
    View,
    axes_of,
    data,
    either,
    facts,
    field_step,
    held,
    holding,
    kinds,
    part,
    shape_of,
    under,
    variant_step,
)
from slangdiff.front.sema.model.symbols import Variant
from slangdiff.front.sema.model.types import ArrayType, MatrixType, StructType, Type, is_dynamic
from slangdiff.ir.nodes import Const, Slot, Space, Value, const
from slangdiff.ir.types import I32, Number

LONGEST_TABLE = 1 << 20


def spread(value: Leaves, type_: Type) -> dict[LeafPath, Data]:
    """A leaf for each component of a vector or a matrix, large or not. Nothing is loaded."""
    leaves = data(value)
    if not is_large(type_):
        return leaves
    ordered = [leaves[path] for path in sorted(leaves)]
    places = ([const(I32, k) for k in at] for at in product(*map(range, axes_of(ordered[0]))))
    found = [leaf.at(at) for at in places for leaf in ordered if isinstance(leaf, View)]
    return dict(zip(components(type_), found, strict=True))


def unpack(cx: Context, value: Leaves, type_: Type) -> list[Value]:
    """The components of a scalar, a vector or a matrix, by row."""
    return [cx.element(leaf, ()) for leaf in spread(value, type_).values()]


def assemble(cx: Context, type_: Type, values: Sequence[Value]) -> Leaves:
    """The inverse of `unpack`. Components that are missing at the end are zero."""
    shape = kinds(cx.layout.empty(type_, cx.span))
    if not is_large(type_):
        return cx.zeros({**shape}) | dict(zip(shape, values, strict=False))
    return {path: _filled(cx, kind, values[k :: len(shape)]) for k, (path, kind) in enumerate(shape.items())}


def _filled(cx: Context, kind: LeafType, values: Sequence[Value]) -> View:
    if table := _table(kind, values):
        return table
    view = cx.temporary(kind)
    for at, value in zip(product(*map(range, kind.axes)), values, strict=False):
        if value is not const(kind.type, 0):
            cx.builder.store(view.slot, [const(I32, k) for k in at], value)
    return view


def componentwise(cx: Context, type_: Type, compute: Callable[..., Value], operands: Sequence[Leaves]) -> Leaves:
    """Each component from those of the operands, in a loop if it is large. A scalar serves for every component."""
    result: Leaves = {}
    sources = [data(operand) for operand in operands]
    for path, kind in kinds(cx.layout.empty(type_, cx.span)).items():
        leaves = [source[path if path in source else ()] for source in sources]
        if kind.axes:
            result[path] = target = cx.temporary(kind)
            cx.fill(target, compute, *leaves)
        else:
            result[path] = compute(*leaves)
    return result


def convert(cx: Context, value: Leaves, source: Type, target: Type) -> Leaves:
    if source == target:
        return value
    is_kept = is_half(source) and is_half(target)
    cast = (lambda x: x) if is_kept else partial(minifloats.cast, cx, source=source, target=target)
    if grid(source) == (1, 1):
        return componentwise(cx, target, lambda x: x, [{(): cast(*unpack(cx, value, source))}])
    if type(source) is type(target) and grid(source) == grid(target):
        return componentwise(cx, target, cast, [value])
    found = list(spread(value, source).values())
    if isinstance(source, MatrixType) and isinstance(target, MatrixType):
        (rows, columns), (_, stride) = grid(target), grid(source)
        found = [found[row * stride + column] for row in range(rows) for column in range(columns)]
    return assemble(cx, target, [cast(cx.element(x, ())) for x in found[: math.prod(grid(target))]])


def construct(cx: Context, type_: Type, parts: Sequence[Leaves], types: Sequence[Type]) -> Leaves:
    """Parts that are missing at the end are zero."""
    rows = as_array(type_)
    if isinstance(rows, ArrayType) and (rows is type_ or set(types) == {rows.element}):
        return array(cx, rows, parts)
    if not isinstance(type_, StructType):
        return assemble(cx, type_, [x for each in zip(parts, types, strict=True) for x in unpack(cx, *each)])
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
    if table := _table(kind, items):
        return table
    view = cx.temporary(kind)
    for k, item in enumerate(items):
        if item is not None and item is not const(kind.type, 0):
            cx.copy(view.at([const(I32, k)]), item)
    return view


def _table(kind: LeafType, items: Sequence[Data | None]) -> View | None:
    zero, rows = const(kind.type, 0), [_numbers(item) for item in items]
    if math.prod(kind.axes) > LONGEST_TABLE or all(item is zero for item in items) or not all(rows):
        return None
    numbers = [number for row in rows for number in row]
    numbers += [zero.value] * (math.prod(kind.axes) - len(numbers))
    return View(Slot(kind.type, "", kind.axes, Space.CONSTANT, tuple(numbers)))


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

"""Between a value's `Differential`, which users see, and its *rates*, which autodiff sees.

The rates of a value are a tangent or an adjoint for each of its active leaves, under the same paths. A pointer has no
rates: inside a derivative, the other half of its pair goes wherever it goes, as extra leaves under `SHADOW`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from slangdiff.front.lower import aggregates, halves
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.layout import components, innermost, is_half, size, with_axes
from slangdiff.front.lower.leaves import (
    NOTHING,
    SHADOW,
    TAG,
    LeafPath,
    Leaves,
    Step,
    data,
    held,
    holding,
    kinds,
    part,
    under,
    variant_step,
)
from slangdiff.front.sema.model.symbols import Differentiability, Variant
from slangdiff.front.sema.model.types import ArrayType, StructType, Type, is_dynamic, without_arrays
from slangdiff.ir.nodes import Value

_P: Step = (0, "p")
_D: Step = (1, "d")


def join(primal: Leaves, differential: Leaves) -> Leaves:
    return under(primal, _P) | under(differential, _D)


def split(pair: Leaves) -> tuple[Leaves, Leaves]:
    return part(pair, _P), part(pair, _D)


def _differential_type(cx: Context, type_: Type) -> Type:
    found = cx.program.differential(type_)
    assert found is not None
    return found


def _fields(cx: Context, struct: StructType, kind: Differentiability) -> Iterator[tuple[Step, Step, Type]]:
    """The fields that have a derivative of this kind: the step to each, the step to its derivative, and its type."""
    differential = _differential_type(cx, struct)
    if not isinstance(differential, StructType):
        raise cx.unsupported(f"`{differential}` as the `Differential` of a struct")
    targets = cx.layout.members(differential)
    for (step, type_), k in zip(cx.layout.members(struct), cx.program.derivative_fields(struct), strict=True):
        if k is not None and cx.program.differentiability(type_) == kind:
            yield step, targets[k][0], type_


def _variants(cx: Context, type_: Type, value: Mapping[LeafPath, object]) -> dict[Variant, Variant]:
    """For each variant that `value` may hold, the one that its derivative holds."""
    differential = _differential_type(cx, type_)
    variants = [variant for variant in held(value) if variant is not NOTHING]
    return {x: aggregates.variant_of(cx, differential, _differential_type(cx, x.type)) for x in variants}


def active(cx: Context, type_: Type, value: Mapping[LeafPath, object]) -> dict[LeafPath, LeafPath]:
    """The leaves of a value or a shape that carry a derivative, and where that is in the `Differential`."""
    type_ = innermost(type_)
    if cx.program.differentiability(type_) != "value":
        return {}
    if isinstance(type_, StructType):
        parts = list(_fields(cx, type_, "value"))
    elif is_dynamic(type_):
        parts = [(variant_step(x), variant_step(y), x.type) for x, y in _variants(cx, type_, value).items()]
    else:
        paths = [path for path in components(type_) if path in value]
        return {path: path for path in paths if cx.layout.scalar(type_, cx.span).is_float}
    return {
        (step, *path): (target, *found)
        for step, target, inner in parts
        for path, found in active(cx, inner, part(value, step)).items()
    }


def rates_of(cx: Context, type_: Type, primal: Mapping[LeafPath, object], differential: Leaves) -> Leaves:
    return {path: differential[x] for path, x in active(cx, type_, primal).items() if x in differential}


def differential_of(cx: Context, type_: Type, primal: Leaves, rates: Leaves, axes: tuple[int, ...] = ()) -> Leaves:
    """The `Differential` that has these rates, and is zero elsewhere. `axes` are those of the arrays around it."""
    if isinstance(type_, ArrayType):
        return differential_of(cx, type_.element, primal, rates, (*axes, size(type_.count)))
    if is_dynamic(type_):
        return _dynamic_differential(cx, type_, primal, rates, axes)
    found = dict(rates)
    if is_half(type_):
        rounded = partial(halves.rounded, cx, type_=type_)
        found = {path: cx.elementwise(x.type, rounded, x) for path, x in data(rates).items()}
    if isinstance(type_, StructType):
        found = {}
        for step, target, inner in _fields(cx, type_, "value"):
            found |= under(differential_of(cx, inner, part(primal, step), part(rates, step), axes), target)
        for step, target, _ in _fields(cx, type_, None):  # the derivative of an `Optional` is there if its value is
            found |= under(part(primal, step), target)
    blank = kinds(with_axes(cx.layout.empty(_differential_type(cx, type_), cx.span), axes))
    found |= cx.zeros({path: kind for path, kind in blank.items() if path not in found})
    return dict(sorted(found.items()))


def _dynamic_differential(cx: Context, type_: Type, primal: Leaves, rates: Leaves, axes: tuple[int, ...]) -> Leaves:
    variants, tag = _variants(cx, type_, primal), data(primal)[TAG,]
    found: Leaves = {(TAG,): aggregates.retag(cx, tag, variants)}
    if NOTHING in held(primal):
        found.update(holding(NOTHING))

    def if_holds(variant: Variant, tag: Value, x: Value, otherwise: Value) -> Value:
        return cx.builder.apply("select", cx.builder.apply("eq", tag, variant.id), x, otherwise)

    for variant, target in variants.items():
        step, earlier = variant_step(variant), data(found)
        payload = differential_of(cx, variant.type, part(primal, step), part(rates, step), axes)
        found |= {**holding(target), **under(payload, variant_step(target))}
        for path, leaf in data(under(payload, variant_step(target))).items():
            if path in earlier:  # two types share a `Differential`
                found[path] = cx.elementwise(leaf.type, partial(if_holds, variant), tag, leaf, earlier[path])
    return found


def without_shadows(value: Leaves) -> Leaves:
    return {path: leaf for path, leaf in value.items() if SHADOW not in path}


def with_shadow(cx: Context, type_: Type, primal: Leaves, differential: Leaves) -> Leaves:
    """A pointer that takes the other half of its pair with it. So does each pointer among its fields."""
    type_ = without_arrays(type_)
    if not isinstance(type_, StructType):
        raise cx.unsupported(f"differentiating through `{type_}` as an IDifferentiablePtrType")
    if any(SHADOW in path for path in primal):
        raise cx.unsupported("a nested derivative through an IDifferentiablePtrType")
    value = primal | under(differential, SHADOW)
    for step, target, inner in _fields(cx, type_, "pointer"):
        value |= under(with_shadow(cx, inner, part(primal, step), part(differential, target)), step)
    return value


def shadow_of(cx: Context, type_: Type, value: Leaves) -> Leaves:
    """The other half of a pointer's pair: zero, if it has none."""
    blank = kinds(cx.layout.empty(_differential_type(cx, type_), cx.span))
    found = _shadows(cx, type_, value)
    return dict(sorted((cx.zeros({path: kind for path, kind in blank.items() if path not in found}) | found).items()))


def _shadows(cx: Context, type_: Type, value: Leaves) -> Leaves:
    type_ = without_arrays(type_)
    found = part(value, SHADOW)
    if isinstance(type_, StructType):
        for step, target, inner in _fields(cx, type_, "pointer"):
            found |= under(_shadows(cx, inner, part(value, step)), target)
    return found

"""Expressions: one small function for each kind of node, from the typed tree to leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from slangdiff.front.lower import (
    aggregates,
    builtin_calls,
    checks,
    derivatives,
    halves,
    handles,
    minifloats,
    places,
    pointers,
)
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import Action, Arm, Cell
from slangdiff.front.lower.layout import as_array, components, grid, is_half, is_large, is_tensor, size
from slangdiff.front.lower.leaves import (
    NOTHING,
    TAG,
    Leaves,
    View,
    field_step,
    held,
    part,
    scalar,
    scalars,
    variant_step,
    views,
)
from slangdiff.front.lower.places import Place
from slangdiff.front.sema.model import tree, types
from slangdiff.front.sema.model.symbols import Variable, Variant
from slangdiff.front.sema.model.types import BufferType
from slangdiff.ir.nodes import FALSE, TRUE, Const, Space, Value, const
from slangdiff.ir.ops import OPS
from slangdiff.ir.types import Scalar, to_half

_CHEAP_NODES = 16  # in an operand that is evaluated even where it is not needed
_PLACES = (tree.Local, tree.GlobalUse, tree.Member, tree.Index, tree.Swizzle)
_CHEAP = (*_PLACES, tree.Literal, tree.GenericValue, tree.Convert, tree.Construct, tree.Logical, tree.Zero, tree.Op)
NUMERIC = (types.ScalarType, types.EnumType, types.VectorType, types.MatrixType)


def evaluate(cx: Context, node: tree.Expr) -> Leaves:
    builder = cx.builder
    outer, builder.span = builder.span, node.span
    value = _RULES[tree.Call if isinstance(node, tree.Call) else type(node)](cx, node)
    builder.span = outer
    return value


def test(cx: Context, node: tree.Expr) -> Value:
    return scalar(evaluate(cx, node))


def locate(cx: Context, node: tree.Expr) -> Place:
    """The place that `node` names. Any other expression is evaluated, and is a place to read from."""
    type_ = cx.type(node.type)
    match node:
        case tree.Local() if node.variable.is_addressed:
            return pointers.place_of(cx, node.variable)
        case tree.Local():
            return places.whole(cx.cells[node.variable], type_)
        case tree.GlobalUse():
            return Place(cx.lowering.globals.use(cx, cx.program.variable(node.ref, cx.bindings)), type_)
        case tree.Member():
            cx.layout.empty(type_, node.span)  # a field of a type that we lack is refused here
            return locate(cx, node.base).member(field_step(node.field), type_, node.field.has("no_diff"))
        case tree.Index():
            base, position = locate(cx, node.base), test(cx, node.index)
            if cx.lowering.checks:
                _check_index(cx, node, base, position)
            return places.index(cx, base, position, type_)
        case tree.Swizzle():
            return locate(cx, node.base).swizzle(node.components, type_)
        case _:
            return Place(evaluate(cx, node), type_)


def _check_index(cx: Context, node: tree.Index, base: Place, position: Value) -> None:
    """The standard library may go past the end of its own arrays on purpose."""
    cx.builder.span, at = node.span, [places.as_index(cx, position)]
    if isinstance(base.type, BufferType):
        handle = places.bound(cx, places.read(cx, base))
        checks.index(cx, at, [scalar(places.through(cx, handle, partial(builtin_calls.length, cx), types.UINT))])
    elif not node.span.source.is_prelude:
        array, (rows, columns) = as_array(base.type), grid(base.type)
        length = rows if isinstance(base.type, types.MatrixType) else columns
        checks.index(cx, at, [size(array.count) if isinstance(array, types.ArrayType) else length])


def step(cx: Context, node: tree.Declare | tree.Evaluate, cell: Cell | None = None) -> None:
    """A statement that cannot jump. A declaration may be given the cell that it fills."""
    value = evaluate(cx, node.value)
    if isinstance(node, tree.Declare):
        _declare(cx, node.variable, value, cell)


def _declare(cx: Context, variable: Variable, value: Leaves, cell: Cell | None = None) -> None:
    if variable.is_addressed:
        pointers.allocate(cx, variable, value)
        return
    if variable is cx.returned:
        cell = Cell(variable.name, None, 0, variable.no_diff, cx.result.slots)
        blank = [path for path, x in value.items() if isinstance(x, View) and not x.indices and cx.is_new(x.slot)]
        value = value | {path: View(cell.slots[path]) for path in blank if path in cell.slots}  # zero already
    cx.cells[variable] = cell = cell or cx.cell(variable.name, variable.no_diff)
    is_constant = cx.summary is not None and variable not in cx.summary.writes
    places.initialise(cx, cell, cx.type(variable.type), value, is_constant)


def _operand(cx: Context, nodes: Sequence[tree.Expr], k: int) -> Leaves:
    """The value of one operand, with a copy of each array that those after it could change."""
    value = evaluate(cx, nodes[k])
    if k + 1 == len(nodes) or all(cx.is_fixed(view) or view.slot in cx.loose for view in views(value)):
        return value
    mentions = cx.flow.summary(nodes[k]).mentions
    is_changed = any(variable in mentions for later in nodes[k + 1 :] for variable in cx.flow.summary(later).writes)
    return {
        path: cx.snapshot(x)
        if isinstance(x, View) and not cx.is_fixed(x) and (is_changed or x.slot.space is not Space.LOCAL)
        else x
        for path, x in value.items()
    }


def operands_of(cx: Context, nodes: Sequence[tree.Expr]) -> list[Leaves]:
    return [_operand(cx, nodes, k) for k in range(len(nodes))]


def _number(cx: Context, node: tree.Expr, number: bool | int | float) -> Leaves:
    type_ = cx.type(node.type)
    return {(): const(cx.layout.scalar(type_, node.span), to_half(number) if is_half(type_) else number)}


def _literal(cx: Context, node: tree.Literal) -> Leaves:
    return _number(cx, node, node.unrounded if cx.layout.is_double and node.unrounded else node.value)


def _generic_value(cx: Context, node: tree.GenericValue) -> Leaves:
    return _number(cx, node, cx.program.value(node.value, cx.bindings))


def _type_test(cx: Context, node: tree.TypeTest) -> Leaves:
    return _number(cx, node, cx.program.holds(node, cx.bindings))


def _local(cx: Context, node: tree.Local) -> Leaves:
    return places.read(cx, locate(cx, node)) if node.variable.is_addressed else cx.get(cx.cells[node.variable])


def _op(cx: Context, node: tree.Op) -> Leaves:
    type_ = cx.type(node.type)
    if is_large(type_):
        return _in_one_loop(cx, node)
    operands = operands_of(cx, node.operands)
    if node.name == "detach":
        return cx.detached(operands[0])
    result = cx.layout.scalar(type_, node.span)
    columns = zip(components(type_), *map(scalars, operands), strict=True)
    return {path: _operate(cx, node, tuple(args), result) for path, *args in columns}


def _in_one_loop(cx: Context, root: tree.Op) -> Leaves:
    """A nest of ops on a large vector or matrix, with no array for what comes between them."""
    type_, inputs = cx.type(root.type), list[tree.Expr]()

    def formula(node: tree.Expr) -> Callable[[Sequence[Value]], Value]:
        result = cx.layout.scalar(cx.type(node.type), node.span)
        if isinstance(node, tree.Op) and grid(cx.type(node.type)) == grid(type_):
            parts = [formula(operand) for operand in node.operands]
            return lambda values: _operate(cx, node, tuple(each(values) for each in parts), result)
        is_repeated = isinstance(node, tree.Convert) and isinstance(cx.type(node.value.type), types.ScalarType)
        position = len(inputs)
        inputs.append(node.value if isinstance(node, tree.Convert) and is_repeated else node)
        if is_repeated:
            source = cx.type(inputs[-1].type)
            return lambda values: minifloats.cast(cx, values[position], source, cx.type(node.type))
        return lambda values: values[position]

    compute = formula(root)
    return aggregates.componentwise(cx, type_, lambda *values: compute(values), operands_of(cx, inputs))


def _operate(cx: Context, node: tree.Op, args: tuple[Value, ...], result: Scalar) -> Value:
    cx.builder.span = node.span
    if node.name == "detach" or (node.name == "bitcast" and args[0].type is result):
        return cx.element(cx.detach(args[0]), ())
    if node.name != "select" and (stored := minifloats.element_of(cx.type(node.operands[0].type))):
        raise cx.unsupported(f"arithmetic on a `{stored}` that is not converted first")
    b = cx.builder
    if node.name == "bitcast" and args[0].type.bits != result.bits:  # a `float` that is computed as a `double`
        bits = b.cast(args[0], Scalar.F32) if args[0].type.is_float else args[0]
        return b.cast(b.apply("bitcast", bits, type=Scalar.F32 if result.is_float else result), result)
    value = b.operate(OPS[node.name], args, result)
    if cx.lowering.checks:
        checks.numbers(cx, node.name, args, [value])
    return value if node.name in halves.EXACT else halves.rounded(cx, value, cx.type(node.type))


def _convert(cx: Context, node: tree.Convert) -> Leaves:
    return aggregates.convert(cx, evaluate(cx, node.value), cx.type(node.value.type), cx.type(node.type))


def _construct(cx: Context, node: tree.Construct) -> Leaves:
    parts = [cx.type(x.type) for x in node.parts]
    return aggregates.construct(cx, cx.type(node.type), operands_of(cx, node.parts), parts)


def _call(cx: Context, node: tree.Call) -> Leaves:
    ref = cx.program.callee(node.callee, cx.bindings)
    slots = cx.program.signature(ref, node.modes).parameters
    arguments: list[Leaves] = []
    targets: dict[int, Place] = {}
    for k, slot in enumerate(slots):
        if slot.direction != "in":
            targets[k] = locate(cx, node.arguments[k])
        arguments.append({} if k in targets else _operand(cx, node.arguments, k))
    for k, place in targets.items():
        arguments[k] = places.read(cx, place) if slots[k].direction == "inout" else places.peek(cx, place)
    reusable = {view.slot for k, place in targets.items() if not place.no_diff for view in views(arguments[k])}
    result, *outputs = derivatives.invoke(cx, ref, node.modes, arguments, reusable, no_diff=node.no_diff)
    if cx.lowering.checks and ref.function.is_prelude and not targets:
        cx.builder.span = node.span
        checks.call(cx, ref.function.name, arguments, result)
    for k, place in targets.items():
        places.write(cx, place, outputs[k])
    return result


def _assign(cx: Context, node: tree.Assign) -> Leaves:
    place = locate(cx, node.target)
    value = evaluate(cx, node.value)
    if isinstance(node.target, tree.Member) and is_tensor(cx.type(node.target.base.type)):
        value = handles.assembled(value)
    places.write(cx, place, value)
    return places.read(cx, place) if views(value) else value


def _sequence(cx: Context, node: tree.Sequence) -> Leaves:
    for inner in node.steps:
        step(cx, inner)
    return evaluate(cx, node.result)


def is_cheap(node: tree.Expr) -> bool:
    """Whether evaluating it costs less than a branch round it, and changes nothing."""
    for count, inner in enumerate(tree.walk(node)):
        if count == _CHEAP_NODES or not isinstance(inner, _CHEAP):
            return False
        if isinstance(inner, tree.Op) and (OPS[inner.name].costly or inner.name in ("div", "rem")):
            return False
        if isinstance(inner, tree.Index) and isinstance(inner.base.type, types.BufferType):
            return False
    return True


def _logical(cx: Context, node: tree.Logical) -> Leaves:
    name, neutral, decisive = ("and", TRUE, FALSE) if node.is_and else ("or", FALSE, TRUE)
    cell = cx.cell()
    cx.set(cell, {(): neutral})

    def consult(operand: tree.Expr) -> None:
        cx.set(cell, evaluate(cx, operand))

    for operand in node.operands:
        so_far = scalar(cx.get(cell))
        if so_far is decisive:
            break
        if so_far is neutral:
            consult(operand)
        elif is_cheap(operand):
            cx.set(cell, {(): cx.builder.apply(name, so_far, test(cx, operand))})
        else:
            arms: list[Action] = [partial(consult, operand), partial(cx.set, cell, {(): decisive})]
            cx.branch(so_far, *(arms if node.is_and else reversed(arms)))
    return cx.get(cell)


def _conditional(cx: Context, node: tree.Conditional) -> Leaves:
    type_ = cx.type(node.type)
    (first, then), *others = node.arms
    condition = test(cx, first)
    is_simple = not others and isinstance(type_, NUMERIC) and not isinstance(condition, Const)
    if is_simple and not is_large(type_) and is_cheap(then) and is_cheap(node.otherwise):
        pairs = zip(components(type_), *(scalars(evaluate(cx, x)) for x in (then, node.otherwise)), strict=True)
        return {path: cx.builder.apply("select", condition, x, y) for path, x, y in pairs}
    place = places.whole(cx.cell(), type_)

    def give(value: tree.Expr) -> None:
        places.write(cx, place, evaluate(cx, value))

    arms: list[Arm] = [(lambda: condition, partial(give, then))]
    arms += [(partial(test, cx, later), partial(give, value)) for later, value in others]
    cx.choose(arms, partial(give, node.otherwise))
    return places.read(cx, place)


def _open(cx: Context, node: tree.Open) -> Leaves:
    source = locate(cx, node.value)
    value = places.read(cx, source)
    result = places.whole(cx.cell(), cx.type(node.type))
    is_dynamic = types.is_dynamic(source.type)
    is_shared = not cx.flow.summary(node.body).writes and all(x.slot.space is Space.LOCAL for x in views(value))

    def run(variant: Variant) -> None:
        if variant is NOTHING:
            places.write(cx, result, cx.zero(result.type))
            return
        payload = part(value, variant_step(variant)) if is_dynamic else value
        with cx.binding(node.parameter, variant.type):
            if is_shared:
                cx.cells[node.variable] = cx.cell()
                cx.set(cx.cells[node.variable], payload)
            else:
                _declare(cx, node.variable, payload)
            places.write(cx, result, evaluate(cx, node.body))
        if node.writes_back:
            places.write(cx, source, aggregates.pack(cx, cx.get(cx.cells[node.variable]), variant.type, source.type))

    def holds(variant: Variant) -> Value:
        return cx.builder.apply("eq", scalar(value, TAG), variant.id)

    variants = (held(value) or [NOTHING]) if is_dynamic else [Variant(0, source.type)]
    *tested, last = sorted(variants, key=lambda variant: variant is NOTHING)
    cx.choose([(partial(holds, variant), partial(run, variant)) for variant in tested], partial(run, last))
    return places.read(cx, result)


def _assume(cx: Context, node: tree.Assume) -> Leaves:
    value, type_ = evaluate(cx, node.value), cx.type(node.type)
    return value if cx.type(node.value.type) == type_ else cx.zero(type_)


def _unsupported(cx: Context, node: tree.Unsupported) -> Leaves:
    raise cx.unsupported(node.feature)


_RULES: dict[type[tree.Expr], Callable[[Context, Any], Leaves]] = {
    **dict.fromkeys(_PLACES, lambda cx, node: places.read(cx, locate(cx, node))),
    tree.Local: _local,
    tree.Literal: _literal,
    tree.GenericValue: _generic_value,
    tree.TypeTest: _type_test,
    tree.Zero: lambda cx, node: cx.zero(cx.type(node.type)),
    tree.Construct: _construct,
    tree.Repeat: lambda cx, node: aggregates.repeat(cx, cx.type(node.type), evaluate(cx, node.element)),
    tree.Pack: lambda cx, node: aggregates.pack(
        cx, evaluate(cx, node.value), cx.type(node.value.type), cx.type(node.type)
    ),
    tree.AddressOf: lambda cx, node: pointers.address(cx, node.place, partial(evaluate, cx)),
    tree.Convert: _convert,
    tree.Op: _op,
    tree.BuiltinCall: lambda cx, node: builtin_calls.lower(cx, node),
    tree.Call: _call,
    tree.Assign: _assign,
    tree.Logical: _logical,
    tree.Conditional: _conditional,
    tree.Sequence: _sequence,
    tree.Open: _open,
    tree.Assume: _assume,
    tree.Unsupported: _unsupported,
}

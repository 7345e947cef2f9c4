"""Loops: every one gets a count, a body with a single exit, and the values that it carries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from slangdiff.abi.signature import LONGEST_SPLIT, within
from slangdiff.front.lower import expressions, jumps
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.counting import TripPlan, plan_of
from slangdiff.front.lower.frame import Cell, Region, scalar_or_zero
from slangdiff.front.lower.layout import is_large
from slangdiff.front.lower.leaves import LeafPath, Leaves, either, name_at, scalar
from slangdiff.front.sema.model import tree
from slangdiff.ir import limits
from slangdiff.ir.nodes import FALSE, UNBOUNDED, Const, Value, Var, const
from slangdiff.ir.types import I32

Run = Callable[[list[tree.Stmt]], None]

_WIDENINGS = 32  # each lets a dynamic value hold more variants; one that wraps itself would go on for ever
_UNROLLED_TRIPS = 64


@dataclass
class _Body:
    region: Region
    counter: Var
    stay: Value
    params: dict[tuple[Cell, LeafPath], Value]


def lower(cx: Context, loop: tree.Loop, run: Run) -> None:
    if cx.open_loops == limits.LOOP_NESTING:
        what = f"nesting loops more than {limits.LOOP_NESTING} deep"
        raise limits.exceeded(what, loop.span, "move the inner loops to a function")
    cx.open_loops += 1
    plan = plan_of(cx, loop)
    if plan.tests and plan.tests_first and not plan.counter and all(map(expressions.is_cheap, plan.tests)):
        # Testing once before the loop and then at the end of each trip leaves the body with no branch round it.
        cx.branch(_holds(cx, plan), partial(_repeat, cx, loop, replace(plan, tests_first=False), run))
    elif not _unroll(cx, loop, plan, run):
        _repeat(cx, loop, plan, run)
    cx.open_loops -= 1


def _repeat(cx: Context, loop: tree.Loop, plan: TripPlan, run: Run) -> None:
    summary = cx.flow.summary(loop)
    assigned = {cx.cells[x]: paths for x, paths in summary.writes.items() if x not in summary.declares}
    if plan.counter and not plan.steps:
        del assigned[plan.counter.cell]
    for _ in range(_WIDENINGS):
        body = _build(cx, loop, plan, assigned, run)
        if not _widen(cx, body.region, assigned):
            _emit(cx, loop, plan, body)
            return
    raise cx.unsupported("a loop that nests an interface value inside itself")


def _unroll(cx: Context, loop: tree.Loop, plan: TripPlan, run: Run) -> bool:
    """The prelude's loops go over components. Here, each index can be a constant rather than a chain of selects."""
    counter = plan.counter
    if not (loop.span.source.is_prelude and counter and isinstance(counter.count, Const)) or _stays(cx, loop, plan):
        return False
    jumping = any(cx.flow.exits(statement).jumps for statement in plan.statements)
    if jumping or plan.tests or plan.steps or counter.count.value > _UNROLLED_TRIPS:
        return False
    for k in range(int(counter.count.value)):
        counter.assign(cx, const(I32, k))
        run(plan.statements)
    return True


def _stays(cx: Context, loop: tree.Loop, plan: TripPlan) -> bool:
    """Whether it is a loop of the prelude along a large vector or matrix, which it indexes as it would an array."""
    count = plan.counter.count if plan.counter and loop.span.source.is_prelude else None
    is_long = isinstance(count, Const) and count.value > LONGEST_SPLIT
    return is_long and any(isinstance(x, tree.Expr) and is_large(cx.type(x.type)) for x in tree.walk(loop))


def _build(cx: Context, loop: tree.Loop, plan: TripPlan, assigned: dict[Cell, set[LeafPath]], run: Run) -> _Body:
    counter = Var(I32, plan.counter.index_name if plan.counter else "")
    params: dict[tuple[Cell, LeafPath], Value] = {}
    with cx.region() as region, jumps.landing(cx, loop, "done"):
        for cell, prefixes in assigned.items():
            value = dict(cx.get(cell))
            for path, leaf in value.items():
                if isinstance(leaf, Value) and any(within(path, prefix) for prefix in prefixes):
                    value[path] = params[cell, path] = Var(leaf.type, name_at(cell.name, path))
            cx.set(cell, value)
        if plan.counter:
            plan.counter.assign(cx, counter)
        iterate = partial(_iterate, cx, loop, plan, run)
        if plan.tests and plan.tests_first:
            cx.branch(_holds(cx, plan), iterate, partial(jumps.jump, cx, loop))
        else:
            iterate()
        stay = jumps.running(cx)
    if plan.counter and not plan.steps:
        del region.after[plan.counter.cell]
    return _Body(region, counter, stay, params)


def _holds(cx: Context, plan: TripPlan) -> Value:
    first = plan.tests[0]
    return expressions.test(cx, tree.Logical(first.span, first.type, True, plan.tests))


def _iterate(cx: Context, loop: tree.Loop, plan: TripPlan, run: Run) -> None:
    def advance() -> None:
        for step in plan.steps:
            expressions.evaluate(cx, step)
        if plan.tests and not plan.tests_first:
            cx.branch(_holds(cx, plan), lambda: None, partial(jumps.jump, cx, loop))

    with jumps.landing(cx, loop.body, "skipped"):
        run(plan.statements)
    cx.builder.span = loop.span
    if plan.steps or not plan.tests_first:
        jumps.if_running(cx, advance)


def _covering(before: Leaves, after: Leaves) -> Leaves:
    """`before`, with room for whatever `after` holds."""
    value = dict(before)
    for path, leaf in after.items():
        value[path] = (
            scalar_or_zero(before, path, leaf.type) if isinstance(leaf, Value) else either(before.get(path), leaf)
        )
    return value


def _widen(cx: Context, region: Region, assigned: dict[Cell, set[LeafPath]]) -> bool:
    """If the body leaves a variable holding what it was not built to expect, it must be built again."""
    grown = False
    for cell in assigned:
        value = _covering(cx.get(cell), region.after[cell])
        if value != cx.get(cell):
            cx.set(cell, value)
            grown = True
    return grown


def _emit(cx: Context, loop: tree.Loop, plan: TripPlan, body: _Body) -> None:
    values: dict[Cell, Leaves] = {}
    for cell, after in body.region.after.items():
        values[cell] = _covering(cx.get(cell), after)
        for path, leaf in after.items():
            # Flags and the result are only set on the way out, so the body never reads their parameters.
            if isinstance(leaf, Value) and leaf is not values[cell][path] and (cell, path) not in body.params:
                body.params[cell, path] = Var(leaf.type, name_at(cell.name, path))
    block, carried = body.region.block, body.params
    block.params = (body.counter, *carried.values())
    block.yields = (
        body.stay,
        *(scalar_or_zero(body.region.after[c], path, x.type) for (c, path), x in carried.items()),
    )
    initial = [scalar(values[cell], *path) for cell, path in carried]
    count = plan.counter.count if plan.counter else UNBOUNDED
    max_iters = None if loop.max_iters is None else max(cx.program.value(loop.max_iters, cx.bindings), 1)
    if max_iters is not None and plan.tests and plan.tests_first and not plan.counter:
        max_iters += 1  # the test that fails takes a trip of its own
    cx.builder.span = loop.span
    if body.stay is FALSE and count is UNBOUNDED:
        count = const(I32, 1)
    results = cx.builder.loop(
        count, initial, block, max_iters=max_iters, unroll=loop.unroll and not _stays(cx, loop, plan)
    )
    for (cell, path), result in zip(carried, results, strict=True):
        values[cell][path] = result
    for cell, value in values.items():
        cx.set(cell, value)
    cx.live = cx.flow.exits(loop).falls

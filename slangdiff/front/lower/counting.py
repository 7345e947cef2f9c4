"""Finding how many times a loop runs.

A loop is counted if an integer that only its step assigns moves by a constant towards a bound that the loop does not
change. That integer is then a function of the IR's counter, and the reverse sweep has no need to save it.
"""

from __future__ import annotations

from dataclasses import dataclass

from slangdiff.front.lower import expressions
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import Cell
from slangdiff.front.lower.layout import UNSIGNED
from slangdiff.front.lower.leaves import View, scalar
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Variable
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, named
from slangdiff.ir.nodes import Const, Space, Value, Var, const
from slangdiff.ir.types import I32, Scalar

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "ne": "ne"}
_SMALL_STRIDE = 1 << 16


@dataclass(frozen=True)
class Counter:
    """The variable of a counted loop."""

    cell: Cell
    start: Value
    stride: int
    count: Value

    @property
    def index_name(self) -> str:
        """The name of the IR's counter, which is the variable itself in the usual loop."""
        return self.cell.name if self.start is const(I32, 0) and self.stride == 1 else f"{self.cell.name}_step"

    def assign(self, cx: Context, index: Value) -> None:
        builder = cx.builder
        value = builder.cast(index, self.start.type)
        if abs(self.stride) != 1:
            value = builder.apply("mul", value, abs(self.stride))
        if self.stride < 0 or self.start is not const(value.type, 0):
            value = builder.apply("add" if self.stride > 0 else "sub", self.start, value)
        cx.set(self.cell, {(): named(value, self.cell.name)})


@dataclass(frozen=True)
class TripPlan:
    """What each trip has to do, once a counter has taken over what it can."""

    tests: list[tree.Expr]  # all must hold
    statements: list[tree.Stmt]
    steps: list[tree.Expr]
    counter: Counter | None = None
    tests_first: bool = True


def plan_of(cx: Context, loop: tree.Loop) -> TripPlan:
    condition, statements = loop.condition, loop.body.statements
    tests = condition.operands if isinstance(condition, tree.Logical) and condition.is_and else [condition]
    plain = TripPlan(
        [test for test in tests if test], statements, [loop.step] if loop.step else [], None, loop.tests_first
    )
    step, last = loop.step, statements[-1] if statements else None
    continues = any(loop.body in cx.flow.exits(statement).jumps for statement in statements)
    if step is None and isinstance(last, tree.Evaluate) and not continues:
        step, statements = last.value, statements[:-1]
    if step is None or not plain.tests or not loop.tests_first:
        return plain
    for variable, name, moving, bound in _comparisons(cx, plain.tests[0]):
        if any(variable in cx.flow.summary(node).writes for node in (*statements, *plain.tests)):
            continue
        stride, only_counts = _stride(cx, loop, cx.cells[variable], step)
        counter = _counter(cx, loop, variable, stride, name, moving, bound) if stride else None
        if counter:
            needs_step = not only_counts or _is_read_outside(cx, loop, variable)
            return TripPlan(plain.tests[1:], statements, [step] * needs_step, counter)
    return plain


def _comparisons(cx: Context, test: tree.Expr) -> list[tuple[Variable, str, tree.Expr, tree.Expr]]:
    """Each way to read `test` as an integer variable, an op, the variable as it is compared, and a bound."""
    if not isinstance(test, tree.Op) or test.name not in _MIRRORED:
        return []
    found = []
    left, right = test.operands
    for name, moving, bound in ((test.name, left, right), (_MIRRORED[test.name], right, left)):
        local = moving.value if isinstance(moving, tree.Convert) else moving
        if isinstance(local, tree.Local):
            own, compared = (cx.layout.scalar(cx.type(x.type), x.span) for x in (local, moving))
            is_scalar = () in cx.get(cx.cells[local.variable])
            if is_scalar and own.is_integer and compared.is_integer and own.bits == compared.bits:
                found.append((local.variable, name, moving, bound))
    return found


def _stride(cx: Context, loop: tree.Loop, cell: Cell, step: tree.Expr) -> tuple[int, bool]:
    """The constant that `step` adds to the cell, or 0; and whether that is all it does."""
    probe = Var(scalar(cx.get(cell)).type)
    summary = cx.flow.summary(step)
    outside, whole = summary.mentions.keys() - summary.declares, cx.flow.summary(loop)
    if not outside.isdisjoint(whole.declares):
        return 0, False
    with cx.region() as trial:
        # What the step reads may differ on every trip, so none of it may pass for a constant.
        for other in [cx.cells[x] for x in outside if x in whole.writes]:
            cx.set(other, {path: Var(x.type) if isinstance(x, Value) else x for path, x in cx.get(other).items()})
        cx.set(cell, {(): probe})
        expressions.evaluate(cx, step)
    result = scalar(trial.after[cell])
    origin = result.origin if isinstance(result, Var) else None
    if origin is None or origin.op.name not in ("add", "sub"):
        return 0, False
    moved, amount = origin.args if origin.op.name == "sub" or origin.args[0] is probe else origin.args[::-1]
    if moved is not probe or not isinstance(amount, Const):
        return 0, False
    half = 1 << (probe.type.bits - 1)
    stride = (int(amount.value) * (1 if origin.op.name == "add" else -1) + half) % (2 * half) - half
    return stride, len(trial.block.nodes) == 1 and len(summary.writes.keys() - summary.declares) == 1


def _is_read_outside(cx: Context, loop: tree.Loop, variable: Variable) -> bool:
    cell = cx.cells[variable]
    if cx.summary is None or cell.home is None or cell.depth != cx.depth:
        return True
    return cx.summary.mentions[variable] != cx.flow.summary(loop).mentions[variable]


def _counter(
    cx: Context, loop: tree.Loop, variable: Variable, stride: int, name: str, moving: tree.Expr, bound: tree.Expr
) -> Counter | None:
    is_towards = abs(stride) == 1 if name == "ne" else (name in ("lt", "le")) == (stride > 0)
    if not is_towards or not _is_invariant(cx, loop, bound):
        return None
    first, last = expressions.test(cx, moving), expressions.test(cx, bound)
    inclusive = name in ("le", "ge")
    if name == "ne":
        count = _limited(cx.builder, _distance(cx.builder, *((first, last) if stride > 0 else (last, first))), 0)
    elif _could_wrap(first, last, stride, inclusive):
        return None
    else:
        count = _trips(cx.builder, *((first, last) if stride > 0 else (last, first)), abs(stride), inclusive)
    cell = cx.cells[variable]
    return Counter(cell, scalar(cx.get(cell)), stride, count)


def _is_invariant(cx: Context, loop: tree.Loop, bound: tree.Expr) -> bool:
    if isinstance(bound, tree.Literal | tree.GenericValue):
        return True
    summary, writes = cx.flow.summary(bound), cx.flow.summary(loop).writes
    if any(variable in writes for variable in summary.mentions.keys() - summary.declares):
        return False
    if any(isinstance(node, tree.Call) and node.modes for node in tree.walk(bound)):
        return False
    with cx.region() as trial:
        expressions.evaluate(cx, bound)
    found = effects.of_nodes(trial.block.nodes)
    is_steady = all(slot.space is Space.LOCAL or cx.is_fixed(View(slot)) for slot in found.reads)
    return is_steady and not (found.writes or found.has_rules or found.prints or found.syncs)


def _could_wrap(first: Value, last: Value, stride: int, inclusive: bool) -> bool:
    """Whether the step might take the variable round the end of its range instead of past the bound."""
    type_ = first.type
    overshoot = abs(stride) - (not inclusive)
    if not overshoot:
        return False
    if not isinstance(last, Const):
        # Only a bound at the very end of a wide range would do it, but for an unsigned variable that end is zero.
        return type_.bits < 32 or overshoot > _SMALL_STRIDE or (stride < 0 and not type_.is_signed)
    if isinstance(first, Const):
        overshoot -= (abs(int(last.value - first.value)) - (not inclusive)) % abs(stride)
    return not type_.lowest <= last.value + (overshoot if stride > 0 else -overshoot) <= type_.highest


def _trips(builder: Builder, low: Value, high: Value, stride: int, inclusive: bool) -> Value:
    """How many steps fit from `low` to `high`. The count may be negative, and stops at the largest `int`."""
    if stride == 1 and isinstance(low, Const) and low.type is I32 and low.value - inclusive > I32.lowest:
        offset = int(low.value) - inclusive
        if offset == 0:
            return high
        kept = builder.apply("max", high, offset) if offset > 0 else builder.apply("min", high, I32.highest + offset)
        return builder.apply("sub", kept, offset)
    if stride == 1 and low is const(Scalar.U32, 0) and not inclusive:
        return _limited(builder, high, 0)
    further = _distance(builder, low, high)
    if not inclusive:
        further = builder.apply("sub", further, 1)
    if stride > 1:
        further = builder.apply("div", further, stride)
    entered = builder.apply("le" if inclusive else "lt", low, high)
    return builder.apply("select", entered, _limited(builder, further, 1), 0)


def _distance(builder: Builder, low: Value, high: Value) -> Value:
    unsigned = UNSIGNED[low.type.bits]
    distance = builder.apply("sub", builder.cast(high, unsigned), builder.cast(low, unsigned))
    return builder.cast(distance, UNSIGNED[max(unsigned.bits, 32)])


def _limited(builder: Builder, number: Value, extra: int) -> Value:
    """`number + extra` as an `int`, or the largest one."""
    count = builder.cast(builder.apply("min", number, I32.highest - extra), I32)
    return builder.apply("add", count, extra) if extra else count

"""Statements, with early exits removed.

Where only one arm of an `If` can run on, the statements after it move into that arm, so `if (c) return a; rest` is one
`If`. Otherwise they run under a test of the flags. Past a certain depth those tests stand in a row instead of nesting.
"""

from __future__ import annotations

from functools import partial

from slangdiff.front.lower import expressions, jumps, loops, places
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import NESTING, Arm, Cell
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.types import VOID

Pending = list[tree.Stmt]  # the statements left to run, the next one last


def run(cx: Context, statements: list[tree.Stmt]) -> None:
    _run(cx, statements[::-1])


def _run(cx: Context, pending: Pending, outer: dict[tree.Stmt, Cell] | None = None) -> None:
    """`outer` has cells for those declarations that outlive the region."""
    jumps.resume(cx)
    while cx.live and (statement := _next(cx, pending)):
        cx.builder.span = statement.span
        if isinstance(statement, tree.Declare | tree.Evaluate):
            expressions.step(cx, statement, outer.get(statement) if outer else None)
            continue
        _control(cx, statement, pending)
        if pending and any(cx.get(flag) for flag in cx.flags.values()):
            _run_guarded(cx, pending)


def _next(cx: Context, pending: Pending) -> tree.Stmt | None:
    """Take the next statement, opening the blocks that nothing jumps to."""
    while pending:
        statement = pending.pop()
        if isinstance(statement, tree.Switch) and statement not in cx.flow.exits(cx.flow.chain(statement)).jumps:
            statement = cx.flow.chain(statement)
        if not isinstance(statement, tree.Block) or statement.labelled:
            return statement
        pending += reversed(statement.statements)
    return None


def _run_guarded(cx: Context, pending: Pending) -> None:
    if cx.depth < NESTING:
        jumps.if_running(cx, partial(_run, cx, pending))
    while pending and cx.live and cx.depth >= NESTING:
        stretch: Pending = []
        while statement := _next(cx, pending):
            stretch.append(statement)
            if cx.flow.exits(statement).jumps:
                break
        declarations = [x for x in stretch if isinstance(x, tree.Declare)]
        outer: dict[tree.Stmt, Cell] = {x: cx.cell(x.variable.name, x.variable.no_diff) for x in declarations}
        jumps.if_running(cx, partial(_run, cx, stretch[::-1], outer))
    pending.clear()


def _control(cx: Context, statement: tree.Stmt, pending: Pending) -> None:
    match statement:
        case tree.If():
            _if(cx, statement, pending)
        case tree.Loop():
            loops.lower(cx, statement, partial(run, cx))
        case tree.Block() | tree.Switch():
            body = statement if isinstance(statement, tree.Block) else cx.flow.chain(statement)
            with jumps.landing(cx, statement, "left"):
                run(cx, body.statements)
        case tree.Return():
            if statement.value:
                value = expressions.evaluate(cx, statement.value)
                places.write(cx, places.whole(cx.result, VOID), value)
            jumps.jump(cx, None)
        case tree.Break():
            jumps.jump(cx, statement.target)
        case tree.Continue():
            jumps.jump(cx, statement.target.body)


def _if(cx: Context, statement: tree.If, pending: Pending) -> None:
    blocks = [*(body for _, body in statement.arms), statement.otherwise or tree.Block(statement.span, [])]
    bodies: list[Pending] = [[block] for block in blocks]
    falling = [k for k, block in enumerate(blocks) if cx.flow.exits(block).falls]
    if len(falling) == 1 and max(cx.depth, cx.open_ifs) + len(statement.arms) <= NESTING:
        bodies[falling[0]][:0] = pending
        pending.clear()
    actions = [partial(_run, cx, body) for body in bodies]
    conditions = [partial(expressions.test, cx, condition) for condition, _ in statement.arms]
    arms: list[Arm] = list(zip(conditions, actions, strict=False))
    cx.open_ifs += 1
    cx.choose(arms, actions[-1])
    cx.open_ifs -= 1

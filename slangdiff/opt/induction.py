"""Finds the carried integers that only count. Written in terms of the loop's own counter, they need no tape."""

from __future__ import annotations

from slangdiff.ir.nodes import FALSE, TRUE, Block, Const, If, Loop, Value, const, operands


def counters(loop: Loop) -> dict[Value, Value]:
    """The carried integers that grow by a constant in every pass but the last, and those constants."""
    steps: dict[Value, Value] = {}
    for param, after in zip(loop.body.params[1:], loop.body.yields[1:], strict=True):
        after = (
            _when_staying(loop.body, loop.body.yields[0], after)
            if param.type.is_integer and not loop.reverse
            else param
        )
        for name, sign in (("add", 1), ("sub", -1)):
            match operands(after, name):
                case (x, Const(value=step)) if x is param:
                    steps[param] = const(param.type, sign * step)
    return steps


def _when_staying(block: Block, stay: Value, value: Value) -> Value:
    """What `value` is if `stay` holds, looking into the branches that leave the loop."""
    for node in reversed(block.nodes):
        if isinstance(node, If) and value in node.results:
            stays = [arm.yields[node.results.index(stay)] for arm in node.blocks] if stay in node.results else []
            if stay is node.args[0] or FALSE in stays:
                arm = node.blocks[bool(stays) and stays[0] is FALSE]
                inner = arm.yields[node.results.index(stay)] if stays else TRUE
                return _when_staying(arm, inner, arm.yields[node.results.index(value)])
    return value

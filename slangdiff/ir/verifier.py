"""Checks that a function keeps the contract in `nodes`. A failure is a fault in the compiler."""

from __future__ import annotations

from collections.abc import Sequence

from slangdiff.ir.nodes import (
    TRUE,
    Access,
    Apply,
    Atomic,
    Block,
    Call,
    Const,
    Function,
    If,
    Intrinsic,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Trap,
    Value,
    reachable,
)
from slangdiff.ir.printer import show
from slangdiff.ir.types import BOOL, I32, Scalar


class InvalidIR(AssertionError):
    pass


def verify(function: Function) -> Function:
    """Check `function` and all that it calls."""
    for each in reachable(function):
        try:
            _block(each.body, set(), set())
        except InvalidIR as fault:
            raise InvalidIR(f"{fault}, in:\n{show(each, callees=False)}") from None
    return function


def _require(condition: bool, what: str, node: Node | None = None) -> None:
    if not condition:
        raise InvalidIR(f"{what} ({type(node).__name__} at {node.span})" if node else what)


def _types(values: Sequence[Value]) -> list[object]:
    return [(x.type, x.shape) if isinstance(x, Slot) else x.type for x in values]


def _block(block: Block, visible: set[Value], defined: set[Value]) -> None:
    own: list[Value] = []

    def define(values: Sequence[Value]) -> None:
        for value in values:
            _require(value not in defined and not isinstance(value, Const), f"`{value.name}` is defined twice")
            defined.add(value)
        own.extend(values)
        visible.update(values)

    def use(values: Sequence[Value], node: Node | None) -> None:
        for x in values:
            is_global = isinstance(x, Const) or (isinstance(x, Slot) and x.space is not Space.LOCAL)
            _require(is_global or x in visible, f"`{x.name}` is used where it is not defined", node)

    define(block.params)
    for node in block.nodes:
        use(node.args, node)
        _require(_is_well_typed(node), "types do not fit", node)
        for inner in node.blocks:
            _block(inner, visible, defined)
        define(node.results)
    use(block.yields, None)
    _require(not any(isinstance(x, Slot) for x in block.yields), "a slot is yielded")
    visible.difference_update(own)


def _is_well_typed(node: Node) -> bool:
    args, results = _types(node.args), _types(node.results)
    match node:
        case Apply(op=op):
            shared = node.args[-1].type
            operands = [BOOL] * op.conditional + [shared] * (op.arity - op.conditional)
            result = BOOL if op.compares else shared
            return args == operands and shared in op.accepts and (op.converts or results == [result])
        case Access():
            slot, indices = node.slot, [I32] * len(node.slot.shape)
            if isinstance(node, Load):
                return args[1:] == indices and results == [slot.type]
            writable = slot.space not in (Space.CONSTANT, Space.UNIFORM)
            if isinstance(node, Atomic):
                is_pair = (node.operation, slot.type, results) == ("compare_exchange", Scalar.U32, [Scalar.U64])
                operands = [Scalar.U64 if is_pair else slot.type] * (2 if node.operation == "compare_exchange" else 1)
                return slot.space.is_communal and args[1:] == [*indices, *operands] and results == operands[:1]
            return writable and args[1:] == [*indices, slot.type]
        case Call(callee=callee):
            return args == _types(callee.params) and results == _types(callee.results)
        case If():
            return args == [BOOL] and all(not b.params and _types(b.yields) == results for b in node.blocks)
        case Loop(body=body):
            stays = not node.reverse or body.yields[0] is TRUE
            return stays and args == _types(body.params) == [I32, *results] and _types(body.yields) == [BOOL, *results]
        case Intrinsic():
            return node.op.results(node.args) == results
        case Trap():
            return args[:1] == [BOOL]
        case _:
            return True

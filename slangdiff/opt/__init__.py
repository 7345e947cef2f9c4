"""Passes that keep a function's meaning and make it cheaper."""

from __future__ import annotations

from collections.abc import Callable

from slangdiff.ir.nodes import Function
from slangdiff.opt.dead import remove_dead_code
from slangdiff.opt.promote import promote_slots
from slangdiff.opt.simplify import Stage, simplify


def optimise(function: Function, stage: Stage, callees: Callable[[Function], Function]) -> Function:
    """Run the passes to a fixed point. `callees` gives the optimised form of each function that is called."""
    while True:
        function, reshaped = simplify(function, stage, callees)
        function = remove_dead_code(function, keep_rules=stage.differentiable)
        promoted = promote_slots(function)
        if promoted is function and not reshaped:
            return function
        function, callees = promoted, lambda callee: callee

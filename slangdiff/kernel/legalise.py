"""Rewrites what no target spells directly into what every target does."""

from __future__ import annotations

import math
from dataclasses import replace

from slangdiff.abi.kernels import Kernel
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import DYNAMIC, Access, Apply, Const, Function, Node, Trap, Value, const
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import BOOL, I32
from slangdiff.kernel.ranges import Ranges


def legalise(function: Function, kernel: Kernel | None = None) -> Function:
    """Traps are reported through the status of `kernel`, if it has one."""
    return _Legaliser(kernel).run(function)


def _is_outside(node: Access, indices: Values) -> bool:
    """A driver may refuse a constant index that is out of range, even where it is never reached.

    An alias of a buffer is never checked, and may reach back from its offset with a negative index.
    """
    axes = [(x.value, length) for x, length in zip(indices, node.slot.shape, strict=True) if isinstance(x, Const)]
    return any(node.checked and at < 0 if length == DYNAMIC else not 0 <= at < length for at, length in axes)


class _Legaliser(DeepRewriter):
    def __init__(self, kernel: Kernel | None) -> None:
        super().__init__()
        self.kernel = kernel

    def function(self, function: Function) -> Function:
        self.ranges = Ranges(function.body)
        return super().function(function)

    def node(self, node: Node) -> Values:
        b, kernel = self.b, self.kernel
        match node:
            case Apply() if value := self.expanded(node, self.values(node.args)):
                return (value,)
            case Access() if _is_outside(node, self.values(node.indices)):
                return tuple(const(x.type, 0) for x in node.results)
            case Access():
                node = replace(node, checked=self.ranges.needs_check(node))
            case Trap():
                if kernel and (status := kernel.status):
                    code = const(I32, [(x.message, x.span) for x in kernel.traps].index((node.message, node.span)) + 1)
                    with b.only_if(self[node.args[0]]):
                        b.store(status, (), code)
                return ()
        return super().node(node)

    def expanded(self, node: Apply, args: Values) -> Value | None:
        b, type = self.b, node.results[0].type
        match node.op.name:
            case "detach":
                return args[0]
            case "scale":
                return b.apply("mul", *args[1:])
            case "div" if type.is_float and isinstance(args[1], Const) and not args[1].value:
                return b.apply("mul", args[0], math.copysign(math.inf, args[1].value))  # llvmpipe would give anything
            case "guard":
                return b.apply("select", *args, 0.0)
            case "clamp":
                return b.apply("min", b.apply("max", *args[:2]), args[2])
            case "cast" | "bitcast" if args[0].type is type:
                return args[0]
            case "cast" if type is BOOL:
                return b.apply("ne", args[0], 0)
            case "cast" if args[0].type is BOOL:
                return b.apply("select", args[0], const(type, 1), 0)
            case "lt" | "le" | "gt" | "ge" if args[0].type is BOOL:
                return b.apply(node.op.name, *(b.apply("select", x, const(I32, 1), 0) for x in args))
        return None

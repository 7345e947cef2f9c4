"""A builder that folds constants, applies exact identities, and reuses what it has already computed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from slangdiff.ir.builder import Builder, Values, evaluated
from slangdiff.ir.nodes import FALSE, TRUE, Block, Const, Value, Var, const, operands
from slangdiff.ir.ops import Op
from slangdiff.ir.types import BOOL, Number, Scalar

_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_MAX_POWER = 8  # a product of this many factors is still as accurate as `pow`


def _is(value: Value, number: Number) -> bool:
    return isinstance(value, Const) and value is const(value.type, number)


class FoldingBuilder(Builder):
    """With `exact`, it leaves alone the ops on which a device may differ from the folder in the last bits."""

    def __init__(self, exact: bool = True) -> None:
        super().__init__()
        self.exact = exact
        self.computed: dict[tuple[Op, Values, Scalar], Value] = {}

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        known = len(self.computed)
        with super().inside(block):
            yield block
        while len(self.computed) > known:
            self.computed.popitem()

    def operate(self, op: Op, args: Values, type: Scalar) -> Value:
        if (op.exact or not self.exact) and (value := evaluated(op, args, type)):
            return value
        found = self.computed.get((op, args, type)) or (op.commutes and self.computed.get((op, args[::-1], type)))
        if not found:
            found = self.cheaper(op.name, args, type) or self.emit_apply(op, args, type)
            self.computed[op, args, type] = found
        return found

    def remember(self, op: Op, args: Values, result: Value) -> None:
        super().remember(op, args, result)
        self.computed.setdefault((op, args, result.type), result)

    def cheaper(self, name: str, args: Values, type: Scalar) -> Value | None:
        match name, args:
            case (("add" | "sub" | "mul" | "div" | "neg"), _):
                return self.arithmetic(name, args[0], args[-1])
            case (("and" | "or" | "not"), _) if type is BOOL:
                return self.logic(name, args[0], args[-1])
            case (("eq" | "ne"), (x, Const() as y)):
                return self.equality(name, x, y)
            case "select", (condition, x, y):
                return self.choice(condition, x, y)
            case (("cast" | "bitcast"), (x,)) if x.type is type:
                return x
            case "detach", (x,) if not type.is_float or operands(x, "detach"):
                return x
            case (("min" | "max"), (x, y)) if x is y:
                return x
            case "guard", (live, x) if isinstance(live, Const) or _is(x, 0):
                return x if live is TRUE else const(type, 0)
            case "scale", (live, x, y) if live is TRUE or isinstance(y, Const):
                return self.apply("mul", x, y)
            case "scale", (live, x, y) if negated := operands(y, "neg"):
                return self.apply("neg", self.apply("scale", live, x, *negated))
            case "pow", (x, Const(value=n)) if not self.exact and n in range(_MAX_POWER + 1):
                return self.power(x, int(n))
        return None

    def arithmetic(self, name: str, x: Value, y: Value) -> Value | None:
        """Signs move outwards, where an addition can absorb them. A float `x + 0.0` stays: it turns -0.0 into 0.0."""
        minus_x, minus_y = operands(x, "neg"), operands(y, "neg")
        match name:
            case "neg" if minus_x:
                return minus_x[0]
            case "add" if _is(x, -0.0) or _is(y, -0.0):
                return y if _is(x, -0.0) else x
            case "add" if x is y and x.type.is_float:
                return self.apply("mul", 2.0, x)
            case "add" if minus_x or minus_y:
                return self.apply("sub", x, *minus_y) if minus_y else self.apply("sub", y, *minus_x)
            case "sub" if _is(y, 0):
                return x
            case "sub" if minus_y:
                return self.apply("add", x, *minus_y)
            case "mul" | "div" if _is(y, 1):
                return x
            case "mul" if _is(x, 1):
                return y
            case "mul" if x.type.is_integer and (_is(x, 0) or _is(y, 0)):  # inf * 0.0 is NaN
                return const(x.type, 0)
            case "mul" if (minus_x and not x.name) or (minus_y and not y.name):
                product = self.apply("mul", *minus_x, y) if minus_x else self.apply("mul", x, *minus_y)
                return self.apply("neg", product)
        return None

    def logic(self, name: str, x: Value, y: Value) -> Value | None:
        if name == "not":
            origin = x.origin if isinstance(x, Var) else None
            if origin and origin.op.name == "not":
                return origin.args[0]
            # A NaN is neither less nor greater, so of the float comparisons only equality has an opposite.
            if origin and origin.op.compares and (origin.op.commutes or not origin.args[0].type.is_float):
                return self.apply(_OPPOSITE[origin.op.name], *origin.args)
            return None
        decisive = FALSE if name == "and" else TRUE
        if decisive in (x, y) or x in operands(y, "not") or y in operands(x, "not"):
            return decisive
        if x is y or isinstance(y, Const):
            return x
        return y if isinstance(x, Const) else None

    def equality(self, name: str, x: Value, y: Const) -> Value | None:
        """Tags and exit indices are choices between constants, which a comparison sees through."""
        choice = operands(x, "select")
        if not x.type.is_float and choice and all(isinstance(arm, Const) for arm in choice[1:]):
            return self.apply("select", choice[0], *(self.apply(name, arm, y) for arm in choice[1:]))
        if x.type is BOOL:
            return x if (y is TRUE) == (name == "eq") else self.apply("not", x)
        return None

    def choice(self, condition: Value, x: Value, y: Value) -> Value | None:
        if isinstance(condition, Const) or x is y:
            return y if condition is FALSE else x
        if opposite := operands(condition, "not"):
            return self.apply("select", *opposite, y, x)
        if x is TRUE or y is FALSE:
            return self.apply("or", condition, y) if x is TRUE else self.apply("and", condition, x)
        if x is FALSE or y is TRUE:
            unless = self.apply("not", condition)
            return self.apply("and", unless, y) if x is FALSE else self.apply("or", unless, x)
        return None

    def power(self, x: Value, n: int) -> Value:
        if n < 2:
            return x if n else const(x.type, 1)
        half = self.power(x, n // 2)
        square = self.apply("mul", half, half)
        return self.apply("mul", square, x) if n % 2 else square

"""Appends nodes to blocks. `Formula` lets a rule write them with ordinary operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from slangdiff.diagnostics import Span
from slangdiff.ir.intrinsics import INTRINSICS
from slangdiff.ir.nodes import (
    TRUE,
    Alloc,
    Apply,
    Block,
    Call,
    Const,
    Function,
    If,
    Intrinsic,
    Length,
    Load,
    Loop,
    Node,
    Slot,
    Store,
    Value,
    Var,
    const,
    fresh,
    operands,
)
from slangdiff.ir.ops import OPS, Op
from slangdiff.ir.types import BOOL, I32, Number, Scalar

Values = tuple[Value, ...]


class Builder:
    """Builds nodes as asked. It only works out integer and bool constants, so that counts and indices are plain."""

    def __init__(self, params: Sequence[Value] = ()) -> None:
        self.block = Block(tuple(params))
        self.span: Span | None = None  # given to each new node

    def finish(self, results: Sequence[Value]) -> Block:
        self.block.yields = tuple(results)
        return self.block

    def emit(self, node: Node) -> Values:
        self.block.nodes.append(node)
        return node.results

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Append to `block` for a while. The caller sets its yields, and makes it part of an `If` or a `Loop`."""
        outer, span = self.block, self.span
        self.block = block
        try:
            yield block
        finally:
            self.block, self.span = outer, span

    def apply(self, name: str, *args: Value | Number, type: Scalar | None = None) -> Value:
        """Apply an op. A Python number takes the type of the other operands; `type` is the result of a conversion."""
        op = OPS[name]
        shared = next(x.type for x in args[op.conditional :] if isinstance(x, Value))
        values = tuple(x if isinstance(x, Value) else const(shared, x) for x in args)
        return self.operate(op, values, type or (BOOL if op.compares else shared))

    def operate(self, op: Op, args: Values, type: Scalar) -> Value:
        if not args[-1].type.is_float and (value := evaluated(op, args, type)):
            return value
        return self.emit_apply(op, args, type)

    def remember(self, op: Op, args: Values, result: Value) -> None:
        """Note that `result`, which was read back from memory, is what `op` gives for `args`."""
        if isinstance(result, Var):
            result.origin = Apply(args, (result,), self.span, op)

    def emit_apply(self, op: Op, args: Values, type: Scalar) -> Var:
        result = Var(type)
        result.origin = Apply(args, (result,), self.span, op)
        self.block.nodes.append(result.origin)
        return result

    def cast(self, value: Value, type: Scalar) -> Value:
        return value if value.type is type else self.apply("cast", value, type=type)

    def alloc(self, type: Scalar, shape: Sequence[int], name: str = "", zeroed: bool = True) -> Slot:
        slot = Slot(type, name, tuple(shape))
        self.emit(Alloc((), (slot,), self.span, zeroed))
        return slot

    def load(self, slot: Slot, indices: Sequence[Value] = (), checked: bool = True) -> Value:
        return self.emit(Load((slot, *indices), (Var(slot.type),), self.span, checked))[0]

    def store(self, slot: Slot, indices: Sequence[Value], value: Value, checked: bool = True) -> None:
        self.emit(Store((slot, *indices, value), (), self.span, checked))

    def accumulate(self, slot: Slot, indices: Sequence[Value], value: Value, checked: bool = True) -> None:
        self.emit(Store((slot, *indices, value), (), self.span, checked, accumulates=True))

    def intrinsic(self, name: str, *args: Value) -> Values:
        op = INTRINSICS[name]
        return self.emit(Intrinsic(args, tuple(map(Var, op.results(args) or ())), self.span, op))

    def length(self, buffer: Slot) -> Value:
        return self.emit(Length((buffer,), (Var(I32),), self.span))[0]

    def call(
        self, callee: Function, args: Sequence[Value], no_diff: bool = False, frozen: frozenset[int] = frozenset()
    ) -> Values:
        results = tuple(Var(x.type) for x in callee.results)
        return self.emit(Call(tuple(args), results, self.span, callee, no_diff or callee.opaque, frozen))

    def branch(self, condition: Value, then: Block, otherwise: Block, names: Sequence[str] = ()) -> Values:
        results = tuple(Var(x.type, names[k] if names else "") for k, x in enumerate(then.yields))
        return self.emit(If((condition,), results, self.span, blocks=(then, otherwise)))

    def loop(self, count: Value, initial: Sequence[Value], body: Block, **hints: Any) -> Values:
        """`body` takes the counter and the carried values, and yields the stay flag and their next values."""
        results = tuple(Var(x.type, x.name) for x in body.params[1:])
        return self.emit(Loop((count, *initial), results, self.span, blocks=(body,), **hints))

    def when(self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Sequence[Value] = ()) -> Values:
        """What `then` builds and returns where `condition` holds, and `otherwise` elsewhere."""
        with self.inside(Block()) as block:
            block.yields = tuple(then())
        return self.branch(condition, block, Block(yields=tuple(otherwise)), [x.name for x in otherwise])

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """What is built inside runs where `condition` holds."""
        with self.inside(Block()) as block:
            yield
        self.branch(condition, block, Block())

    def each(self, shape: Sequence[int], visit: Callable[[Values], object], outer: Values = ()) -> None:
        """Loop over every index of an array."""
        if not shape:
            visit(outer)
            return
        index = Var(I32, "k")
        with self.inside(Block((index,), yields=(TRUE,))) as body:
            self.each(shape[1:], visit, (*outer, index))
        self.loop(const(I32, shape[0]), (), body, unroll=math.prod(shape) <= 4 and not outer)

    def copy(self, target: Slot, source: Slot, at: Sequence[Value] = (), of: Sequence[Value] = ()) -> None:
        """`target[at] = source[of]`, where both give leading indices and the remaining axes agree."""
        self.each(source.shape[len(of) :], lambda k: self.store(target, (*at, *k), self.load(source, (*of, *k))))

    def clear(self, slot: Slot) -> None:
        self.each(slot.shape, lambda k: self.store(slot, k, const(slot.type, 0)))


def forwarding(function: Function) -> Function:
    """A function that only calls `function`. Rules and opaqueness are about calls, so its derivative obeys them."""
    builder = Builder([fresh(x) for x in function.params])
    builder.span = function.span
    body = builder.finish(builder.call(function, builder.block.params))
    return Function(function.name, body, function.span, prefer=function.prefer)


def evaluated(op: Op, args: Values, type: Scalar) -> Const | None:
    """The constant that `op` gives, if all its operands are constants."""
    numbers = [x.value for x in args if isinstance(x, Const)]
    if len(numbers) < len(args):
        return None
    value = op.evaluate(args[-1].type, type, numbers)
    return None if op.name == "bitcast" and value != value else const(type, value)  # no literal has a NaN's bits


def named(value: Value, name: str) -> Value:
    """Give a temporary a name."""
    if isinstance(value, Var) and not value.name:
        value.name = name
    return value


def _infix(name: str, reflected: bool = False) -> Callable[[Formula, Formula | Number], Formula]:
    return lambda x, y: x.apply(name, y, x) if reflected else x.apply(name, x, y)


class Formula:
    """A value and a builder. Any op is a method: `x.cos()`, `c.select(x, 1.0)`."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value

    def apply(self, name: str, *args: Formula | Number) -> Formula:
        values = (x.value if isinstance(x, Formula) else x for x in args)
        return Formula(self.builder, self.builder.apply(name, *values))

    def like(self, number: Number) -> Formula:
        return Formula(self.builder, const(self.value.type, number))

    def to(self, type: Scalar) -> Formula:
        return Formula(self.builder, self.builder.cast(self.value, type))

    def to_bits(self, type: Scalar) -> Formula:
        return Formula(self.builder, self.builder.apply("bitcast", self.value, type=type))

    def depends_on(self, names: Collection[str]) -> bool:
        """Whether one of these ops made the value, or a term or a factor a few steps back."""
        values: Sequence[Value] = [self.value]
        for _ in range(4):
            values = [(operands(x, "half") or (x,))[0] for x in values]
            origins = [x.origin for x in values if isinstance(x, Var) and x.origin]
            if any(origin.op.name in names for origin in origins):
                return True
            values = [x for origin in origins if origin.op.name in ("add", "sub", "mul") for x in origin.args]
        return False

    def __getattr__(self, name: str) -> Callable[..., Formula]:
        return lambda *args: self.apply(name, self, *args)

    def __neg__(self) -> Formula:
        return self.apply("neg", self)

    def __invert__(self) -> Formula:
        return self.apply("not", self)

    __add__, __radd__ = _infix("add"), _infix("add", True)
    __sub__, __rsub__ = _infix("sub"), _infix("sub", True)
    __mul__, __rmul__ = _infix("mul"), _infix("mul", True)
    __truediv__, __rtruediv__ = _infix("div"), _infix("div", True)
    __and__, __or__ = _infix("and"), _infix("or")
    __lt__, __le__, __gt__, __ge__ = _infix("lt"), _infix("le"), _infix("gt"), _infix("ge")

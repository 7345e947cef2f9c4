"""Wave operations on any target: from its shuffles if it has them, and otherwise through shared memory.

Every thread of the group must reach each one, as `barriers` sees to. Those that take no part give a neutral value.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from slangdiff.ir.builder import Formula, Values
from slangdiff.ir.intrinsics import ALL_LANES, WAVE_SIZE, neutral
from slangdiff.ir.nodes import TRUE, Barrier, Block, Function, Intrinsic, Node, Slot, Space, Value, Var, const
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import I32, U32, Scalar, ceiling
from slangdiff.opt.folding import FoldingBuilder

Reader = Callable[[Value], Values]  # the values of a lane that exists


def expand_waves(kernel: Function, threads: int, has_shuffles: bool) -> Function:
    return (_Shuffler if has_shuffles else _Emulator)(threads).run(kernel)


class _Expander(DeepRewriter, ABC):
    def __init__(self, threads: int) -> None:
        super().__init__()
        self.b = FoldingBuilder(exact=True)
        self.threads = threads

    @abstractmethod
    def offer(self, values: Values) -> Reader:
        """Let the other lanes read `values`, until `withdraw`."""

    @abstractmethod
    def withdraw(self) -> None: ...

    @abstractmethod
    def fold_all(self, name: str, values: Values) -> Values:
        """Combine the values of every lane."""

    def node(self, node: Node) -> Values:
        if not (isinstance(node, Intrinsic) and node.op.in_waves):
            return super().node(node)
        b, name, args = self.b, node.op.name, self.values(node.args)
        (self.thread,) = b.intrinsic("lane")
        self.first = b.apply("and", self.thread, -WAVE_SIZE) if self.threads > WAVE_SIZE else const(I32, 0)
        self.width: Value = const(I32, WAVE_SIZE)
        if self.threads % WAVE_SIZE:
            self.width = b.apply("min", b.apply("sub", self.threads, self.first), self.width)
        if not args:
            return (b.cast(self.thread, U32) if name == "group_lane" else const(U32, self.threads),)
        values, lanes = args[:-1], args[-1]
        if name != "wave_read" and lanes is const(U32, ALL_LANES):
            return self.fold_all(name, values)
        read = self.offer(values)
        if name == "wave_read":
            exists = b.apply("lt", lanes, b.cast(self.width, U32))
            found = read(b.apply("select", exists, b.cast(lanes, I32), 0))
            results = tuple(b.apply("select", exists, x, 0) for x in found)
        else:
            results = self.fold(name, values, read, lanes)
        self.withdraw()
        return results

    def fold(self, name: str, values: Values, read: Reader, lanes: Value | None = None) -> Values:
        b, lane, totals = self.b, Var(I32, "k"), [Var(x.type) for x in values]
        with b.inside(Block((lane, *totals))) as body:
            counts = ((Formula(b, lanes).shr(Formula(b, b.cast(lane, U32))) & 1) > 0).value if lanes else TRUE
            combined = self.combine(name, totals, read(lane))
            body.yields = (TRUE, *(b.apply("select", counts, *pair) for pair in zip(combined, totals, strict=True)))
        return b.loop(self.width, [neutral(name, x.type) for x in values], body)

    def combine(self, name: str, first: Sequence[Value], second: Sequence[Value]) -> Values:
        return tuple(self.b.apply(name.removeprefix("wave_"), *pair) for pair in zip(first, second, strict=True))


class _Shuffler(_Expander):
    def offer(self, values: Values) -> Reader:
        return lambda lane: tuple(self.b.intrinsic("shuffle", x, self.b.cast(lane, U32))[0] for x in values)

    def withdraw(self) -> None:
        pass

    def fold_all(self, name: str, values: Values) -> Values:
        if self.threads % WAVE_SIZE:
            return self.fold(name, values, self.offer(values))
        lane = self.b.apply("and", self.thread, WAVE_SIZE - 1)
        for bit in range(WAVE_SIZE.bit_length() - 1):
            values = self.combine(name, values, self.offer(values)(self.b.apply("xor", lane, 1 << bit)))
        return values


class _Emulator(_Expander):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.boards: dict[tuple[str, Scalar, int], Slot] = {}

    def board(self, name: str, values: Values, length: int) -> list[Slot]:
        """A shared array for each of `values`. The next operation uses the same ones."""
        return [
            self.boards.setdefault((name, x.type, k), Slot(x.type, f"{name}_{x.type}{k}", (length,), Space.GROUP))
            for k, x in enumerate(values)
        ]

    def offer(self, values: Values) -> Reader:
        b, posts = self.b, self.board("wave_posts", values, self.threads)
        for board, value in zip(posts, values, strict=True):
            b.store(board, [self.thread], value)
        b.emit(Barrier((), (), b.span))
        return lambda lane: tuple(b.load(board, [b.apply("add", self.first, lane)]) for board in posts)

    def withdraw(self) -> None:
        self.b.emit(Barrier((), (), self.b.span))

    def fold_all(self, name: str, values: Values) -> Values:
        """One thread does it for its wave. All have read the totals before the next operation passes a barrier."""
        b, read = self.b, self.offer(values)
        totals = self.board("wave_totals", values, ceiling(self.threads, WAVE_SIZE))
        wave = b.apply("div", self.first, WAVE_SIZE)
        with b.only_if(b.apply("eq", self.thread, self.first)):
            for board, total in zip(totals, self.fold(name, values, read), strict=True):
                b.store(board, [wave], total)
        self.withdraw()
        return tuple(b.load(board, [wave]) for board in totals)

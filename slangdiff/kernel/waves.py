"""Wave operations on any target: the threads of a group post their values in shared memory, and wait at barriers.

Every thread of the group must reach each one, as `barriers` sees to. Those that take no part post a neutral value.
"""

from __future__ import annotations

from slangdiff.ir.builder import Formula, Values
from slangdiff.ir.intrinsics import ALL_LANES, WAVE_SIZE, neutral
from slangdiff.ir.nodes import TRUE, Barrier, Block, Function, Intrinsic, Node, Slot, Space, Value, Var, const
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import I32, U32, Scalar, ceiling
from slangdiff.opt.folding import FoldingBuilder


def emulate_waves(kernel: Function, threads: int) -> Function:
    return _Emulator(threads).run(kernel)


class _Emulator(DeepRewriter):
    def __init__(self, threads: int) -> None:
        super().__init__()
        self.b = FoldingBuilder(exact=True)
        self.threads = threads
        self.boards: dict[tuple[str, Scalar, int], Slot] = {}

    def node(self, node: Node) -> Values:
        if not (isinstance(node, Intrinsic) and node.op.in_waves):
            return super().node(node)
        b = self.b
        if node.op.name == "group_threads":
            return (const(U32, self.threads),)
        (thread,) = b.intrinsic("lane")
        if node.op.name == "group_lane":
            return (b.cast(thread, U32),)
        *values, lanes = self.values(node.args)
        posts = self.board("wave_posts", values, self.threads)
        for board, value in zip(posts, values, strict=True):
            b.store(board, [thread], value)
        self.wait()
        first = b.apply("and", thread, -WAVE_SIZE) if self.threads > WAVE_SIZE else const(I32, 0)
        if node.op.name == "wave_read":
            source = b.apply(
                "select", b.apply("lt", lanes, WAVE_SIZE), b.apply("add", first, b.cast(lanes, I32)), const(I32, -1)
            )
            results = tuple(b.load(board, [source]) for board in posts)
        elif lanes is const(U32, ALL_LANES):
            return self.fold_once(node.op.name, posts, thread, first)
        else:
            results = self.fold(node.op.name, posts, first, lanes)
        self.wait()
        return results

    def board(self, name: str, values: list[Value] | list[Slot], length: int) -> list[Slot]:
        """A shared array for each of `values`. The next operation uses the same ones."""
        return [
            self.boards.setdefault((name, x.type, k), Slot(x.type, f"{name}_{x.type}{k}", (length,), Space.GROUP))
            for k, x in enumerate(values)
        ]

    def wait(self) -> None:
        self.b.emit(Barrier((), (), self.b.span))

    def fold(self, name: str, posts: list[Slot], first: Value, lanes: Value | None) -> Values:
        """Combine the posts of `lanes`, or of all, in the wave that starts at the thread `first`."""
        b, lane, totals = self.b, Var(I32, "k"), [Var(x.type) for x in posts]
        with b.inside(Block((lane, *totals))) as body:
            counts = ((Formula(b, lanes).shr(Formula(b, b.cast(lane, U32))) & 1) > 0).value if lanes else TRUE
            terms = [b.load(board, [b.apply("add", first, lane)]) for board in posts]
            combined = [b.apply(name.removeprefix("wave_"), *pair) for pair in zip(totals, terms, strict=True)]
            body.yields = (TRUE, *(b.apply("select", counts, *pair) for pair in zip(combined, totals, strict=True)))
        count: Value = const(I32, WAVE_SIZE)
        if self.threads % WAVE_SIZE:
            count = b.apply("min", b.apply("sub", self.threads, first), count)
        return b.loop(count, [neutral(name, x.type) for x in posts], body)

    def fold_once(self, name: str, posts: list[Slot], thread: Value, first: Value) -> Values:
        """One thread does it for its wave. All have read the totals before the next operation passes a barrier."""
        b, totals = self.b, self.board("wave_totals", posts, ceiling(self.threads, WAVE_SIZE))
        wave = b.apply("div", first, WAVE_SIZE)
        with b.only_if(b.apply("eq", thread, first)):
            for board, total in zip(totals, self.fold(name, posts, first, None), strict=True):
                b.store(board, [wave], total)
        self.wait()
        return tuple(b.load(board, [wave]) for board in totals)

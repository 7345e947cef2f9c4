"""Makes control flow uniform, so that the threads of a group can run as the lanes of one vector.

A branch on a varying condition runs both arms, each under a mask, and skips an arm that no lane takes. A loop runs
while any lane is in it, with one counter for all lanes: a reverse loop counts down from its longest lane.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from slangdiff.abi.kernels import Placement
from slangdiff.ir import effects
from slangdiff.ir.builder import Values, named
from slangdiff.ir.dataflow import use_counts
from slangdiff.ir.nodes import (
    TRUE,
    Access,
    Alloc,
    Apply,
    Atomic,
    Block,
    Call,
    Function,
    If,
    Intrinsic,
    Load,
    Loop,
    Node,
    Slot,
    Space,
    Store,
    Value,
    Var,
    const,
)
from slangdiff.ir.ops import TWINS
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import BOOL, F32, I32
from slangdiff.kernel.packing import pack_accesses
from slangdiff.kernel.uniformity import controls, varying_values
from slangdiff.opt.dead import remove_dead_code
from slangdiff.opt.folding import FoldingBuilder

_CHEAP_ARM = 12  # ops that cost less to run than to skip
# These take a slow path for an unusual operand, such as a lane that is switched off may hold.
_FUSSY = frozenset(["log", "log2", "pow", "sin", "cos", "tan"])

_Key = tuple[Function, tuple[bool, ...], bool]


def mask_control_flow(kernel: Function, placements: Mapping[Slot, Placement]) -> Function:
    return _Masker({}, placements, kernel, ()).run(is_masked=False)


class _Masker(Rewriter):
    def __init__(
        self,
        cache: dict[_Key, Function],
        placements: Mapping[Slot, Placement],
        function: Function,
        pattern: tuple[bool, ...],
    ) -> None:
        super().__init__(FoldingBuilder())
        self.cache = cache
        self.placements = placements
        self.source = function
        self.varying = varying_values(
            function, [x for x, varies in zip(function.params, pattern, strict=False) if varies]
        )
        nodes = list(function.body.walk())
        self.used = use_counts(function.body)
        waves = [{x.args[0] for x in nodes if isinstance(x, Apply) and x.op.name == name} for name in TWINS]
        self.angles = {x for x in waves[0] & waves[1] if x.type is F32}
        self.known: dict[object, Values] = {}  # the sine and cosine of each angle, and the length of each buffer
        self.mask: Value = TRUE
        self.masks: dict[Value, Value] = {}  # under which each slot was allocated
        self.sole_writes = set(_sole_writes(function.body))

    def run(self, is_masked: bool) -> Function:
        masks = (Var(BOOL, "mask"),) * is_masked
        self.mask = masks[0] if masks else TRUE
        body = self.block(self.source.body)
        body.params += masks
        function = remove_dead_code(replace(self.source, body=body))
        varying = varying_values(function, [*(self[x] for x in self.source.params if x in self.varying), *masks])
        return replace(function, body=pack_accesses(function.body, self.placements, varying))

    @contextmanager
    def scope(self, block: Block, mask: Value) -> Iterator[Block]:
        before = self.mask, self.known
        self.mask, self.known = mask, dict(self.known)
        with self.b.inside(block):
            yield block
        self.mask, self.known = before

    def block(self, block: Block) -> Block:
        with self.scope(Block(self.renew(block.params)), self.mask) as new:
            new.yields = self.splice(block)
        return new

    def any(self, mask: Value) -> Value:
        return self.b.intrinsic("any", mask)[0]

    def masked(self, value: Value, otherwise: Value | int) -> Value:
        return self.b.apply("select", self.mask, value, otherwise)

    def node(self, node: Node) -> Values:
        match node:
            case If() if node.args[0] in self.varying:
                return self.branch(node)
            case Loop() if not self.varying.isdisjoint(controls(node)):
                return self.loop(node)
            case Apply() if node.op.name in _FUSSY:
                return self.fussy(node)
            case Load() if not self.varying.isdisjoint(node.indices):
                return self.gather(node)
            case Store():
                return self.store(node)
            case Atomic():
                return self.scatter(node, self.mask is not TRUE)
            case Call():
                return self.call(node)
            case Intrinsic() if node.op.name == "is_active":
                return (self.mask,)
            case Alloc():
                self.masks[node.slot] = self.mask
        return super().node(node)

    def fussy(self, node: Apply) -> Values:
        args = [self.masked(self[x], 1) if x in self.varying else self[x] for x in node.args]
        if node.op.name not in TWINS or node.args[0] not in self.angles:
            return (self.b.apply(node.op.name, *args),)
        if args[0] not in self.known:
            self.known[args[0]] = self.b.intrinsic("sincos", *args)
        return (self.known[args[0]][node.op.name == "cos"],)

    def length(self, slot: Slot) -> Value:
        """One value for all the leaves of a buffer, so that they share their range check."""
        argument = self.placements[slot].length
        if argument not in self.known:
            self.known[argument] = (self.b.length(slot),)
        return self.known[argument][0]

    def redirected(self, node: Access, valid: Value) -> tuple[Value, list[Value]]:
        """Which of the `valid` lanes are in range, and indices that send the others to the first element."""
        b, slot, indices = self.b, self.slot(node.slot), self.values(node.indices)
        for index, length in zip(indices, slot.shape, strict=True) if node.checked else ():
            limit = self.length(slot) if length < 0 else const(I32, length)
            valid = b.apply("and", valid, b.apply("and", b.apply("ge", index, 0), b.apply("lt", index, limit)))
        moves = [node.checked or x in self.varying for x in node.indices]
        return valid, [b.apply("select", valid, x, 0) if move else x for x, move in zip(indices, moves, strict=True)]

    def gather(self, node: Load) -> Values:
        valid, indices = self.redirected(node, self.mask)
        value = self.b.load(self.slot(node.slot), indices, checked=False)
        return (self.b.apply("select", valid, value, 0) if node.checked else value,)

    def store(self, node: Store) -> Values:
        b, slot, indices, value = self.b, self.slot(node.slot), self.values(node.indices), self[node.args[-1]]
        is_local = slot.space is Space.LOCAL
        needs_mask = self.mask is not self.masks.get(node.slot, TRUE) and (node.slot in self.varying or not is_local)
        needs_mask &= node not in self.sole_writes or not self.varying.isdisjoint(node.indices)
        if not self.varying.isdisjoint(node.indices) or (
            not is_local and not node.accumulates and node.args[-1] in self.varying
        ):
            self.scatter(node, needs_mask)
        elif node.accumulates:
            value = self.masked(value, 0) if needs_mask else value
            b.accumulate(slot, indices, value if is_local else b.intrinsic("sum", value)[0], node.checked)
        else:
            old = b.load(slot, indices, node.checked) if needs_mask and is_local else value
            b.store(slot, indices, self.masked(value, old), node.checked)
        return ()

    def scatter(self, node: Store | Atomic, needs_mask: bool) -> Values:
        """The lanes write one by one. Those that should not add zero, or else get an index that is out of range."""
        if isinstance(node, Store) and node.accumulates:
            valid, indices = self.redirected(node, self.mask if needs_mask else TRUE)
            value = self.b.apply("select", valid, self[node.args[-1]], 0)
            self.b.accumulate(self.slot(node.slot), indices, value, checked=False)
            return ()
        slot, first, *rest = self.values(node.args)
        args = (slot, self.masked(first, -1) if needs_mask else first, *rest)
        return self.b.emit(
            replace(node, args=args, results=self.renew(node.results), checked=node.checked or needs_mask)
        )

    def call(self, node: Call) -> Values:
        is_masked = self.mask is not TRUE
        pattern = tuple(x in self.varying for x in node.args)
        # With uniform arguments the callee has no use for a mask, unless it writes to a buffer.
        is_masked &= any(pattern) or any(x.space is not Space.LOCAL for x in effects.of(node).writes)
        key = (node.callee, pattern, is_masked)
        if key not in self.cache:
            self.cache[key] = _Masker(self.cache, self.placements, node.callee, pattern).run(is_masked)
        return self.b.call(self.cache[key], (*self.values(node.args), *[self.mask] * is_masked))

    def branch(self, node: If) -> Values:
        b, condition = self.b, self[node.args[0]]
        sides = [(node.blocks[1], b.apply("not", condition)), (node.blocks[0], condition)]
        if not _is_cheap(sides[0][0]) and _is_cheap(sides[1][0]):
            sides.reverse()
        results = None
        for arm, side in sides:
            results = self.arm(arm, side, results)
        assert results is not None
        return results

    def arm(self, block: Block, side: Value, others: Values | None) -> Values:
        """The yields of `block` in the lanes of `side`, and in the rest `others`, or anything if that is None."""
        b = self.b

        def blended() -> Values:
            values = self.splice(block)
            return tuple(b.apply("select", side, x, y) for x, y in zip(values, others or values, strict=True))

        if _is_cheap(block):
            return blended()
        mask = named(b.apply("and", self.mask, side), "mask")
        with self.scope(Block(), mask) as taken:
            taken.yields = blended()
        skipped = Block(yields=others or tuple(const(x.type, 0) for x in block.yields))
        return b.branch(self.any(mask), taken, skipped)

    def loop(self, node: Loop) -> Values:
        b, (count, *initial) = self.b, self.values(node.args)
        counter, *carried = self.renew(node.body.params)
        is_ragged, can_leave = node.args[0] in self.varying, node.body.yields[0] is not TRUE
        longest = b.intrinsic("most", self.masked(count, 0))[0] if is_ragged else count
        going = (Var(BOOL, "going"),) * can_leave
        with self.scope(Block((counter, *going, *carried)), going[0] if going else self.mask) as body:
            if is_ragged:
                self.mask = named(b.apply("and", self.mask, b.apply("lt", counter, count)), "mask")
            stay, *after = self.splice(node.body)
            # A lane that is not in the loop keeps its values, if anything will read them.
            keeps = [node.reverse or result in self.used for result in node.results]
            after = [self.masked(x, old) if keep else x for x, old, keep in zip(after, carried, keeps, strict=True)]
            if can_leave:
                stays = b.apply("and", self.mask, stay)
                if is_ragged:  # so that a pass never starts with no lane in it
                    stays = b.apply("and", stays, b.apply("lt", b.apply("add", counter, 1), count))
                body.yields = (self.any(stays), stays, *after)
            else:
                body.yields = (TRUE, *after)
        return b.loop(longest, (*[self.mask] * can_leave, *initial), body, reverse=node.reverse)[can_leave:]


def _sole_writes(body: Block) -> Iterator[Node]:
    """The stores that are the only ones to reach their element of an uninitialised slot, as on a tape.

    A lane that skips such a store never reads the element, so it does no harm to write it.
    """
    writers = effects.write_counts(body)
    depths: dict[Value, int] = {}

    def visit(block: Block, counters: Values) -> Iterator[Node]:
        for node in block.nodes:
            if isinstance(node, Alloc) and not node.zeroed and writers[node.slot] == 1:
                depths[node.slot] = len(counters)
            elif (
                isinstance(node, Store)
                and node.slot in depths
                and set(counters[depths[node.slot] :]) <= set(node.indices)
            ):
                yield node
            for inner in node.blocks:
                yield from visit(inner, counters + inner.params[:1])

    return visit(body, ())


def _is_cheap(block: Block) -> bool:
    return len(block.nodes) <= _CHEAP_ARM and all(isinstance(x, Apply) and not x.op.costly for x in block.nodes)

"""Says what a finished derivative saves and what it recomputes, by loop and by source line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from slangdiff.diagnostics import Span
from slangdiff.emit.comments import quote
from slangdiff.ir.nodes import (
    AdjointSpan,
    Alloc,
    Apply,
    Block,
    Call,
    Function,
    Load,
    Loop,
    Node,
    all_nodes,
    reachable,
)


def explain(name: str, function: Function) -> str:
    lines = [line for each in reachable(function) for line in _report(each)]
    total = sum(x.slot.bytes for x in all_nodes(function) if isinstance(x, Alloc))
    return "\n".join([f"{name}: {total:,} bytes of arrays per thread", *lines]) + "\n"


def _own_nodes(block: Block) -> Iterator[Node]:
    """Those of `block` and of its branches, but not of its inner loops."""
    for node in block.nodes:
        yield node
        for inner in node.blocks if not isinstance(node, Loop) else ():
            yield from _own_nodes(inner)


def _report(function: Function) -> Iterator[str]:
    tapes = {x.slot: x for x in function.body.walk() if isinstance(x, Alloc) and not x.zeroed}
    loops: dict[Span, list[Node]] = defaultdict(list)  # one that runs in segments is two, nested
    for node in function.body.walk():
        if isinstance(node, Loop) and node.reverse and node.span:
            loops[node.span] += _own_nodes(node.body)
    for span, nodes in loops.items():
        yield f"  {quote(span)}"
        inner = (x for node in nodes if isinstance(node, Loop) and not node.reverse for x in node.body.walk())
        loads = [x for x in nodes if isinstance(x, Load)] + [
            x for x in inner if isinstance(x, Load) and "checkpoints" in x.slot.name
        ]
        for slot in dict.fromkeys(x.slot for x in loads if x.slot in tapes):
            line = (tapes[slot].span or span).place[1]
            yield f"    saved       line {line}: {slot.name}{list(slot.shape)}, {slot.bytes:,} bytes"
        work: dict[int, Counter[str]] = defaultdict(Counter)
        for node in nodes:
            if node.span and not isinstance(node.span, AdjointSpan) and isinstance(node, Apply | Call | Loop):
                work[node.span.place[1]][_kind(node)] += 1
        for line, counts in sorted(work.items()):
            yield f"    recomputed  line {line}: {', '.join(f'{kind} x{n}' for kind, n in counts.items())}"


def _kind(node: Node) -> str:
    if isinstance(node, Apply):
        return node.op.name if node.op.costly else "arithmetic"
    return f"call to {node.callee.name}" if isinstance(node, Call) else "loop"

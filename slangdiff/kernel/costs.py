"""Estimates of what a kernel needs, from which the runtime chooses its groups."""

from __future__ import annotations

from slangdiff.ir.nodes import DYNAMIC, UNBOUNDED, Access, Alloc, Apply, Block, Call, Const, Function, Loop, reachable

_CROWDED = 600  # ops; measured on the benchmark's workloads
_GUESSED_PASSES = 32
_HEAVY = 16  # what an access to a buffer, or a function such as `exp`, costs in ops


def per_element(function: Function) -> tuple[int, int | None]:
    """A guess at its ops, and the most passes that it makes through loops, or None if that is not known."""
    found: dict[Function, tuple[float, float]] = {}

    def visit(block: Block) -> tuple[float, float]:
        work, passes = 0.0, 0.0
        for node in block.nodes:
            parts = [found[node.callee]] if isinstance(node, Call) else list(map(visit, node.blocks))
            inner_work, inner_passes = (sum(part[k] for part in parts) for k in (0, 1))
            if isinstance(node, Loop):
                count = node.args[0]
                known = count.value if isinstance(count, Const) and count is not UNBOUNDED else None
                inner_work *= known or node.max_iters or _GUESSED_PASSES
                inner_passes = (inner_passes + 1) * (known or float("inf"))
            is_heavy = (
                node.op.costly if isinstance(node, Apply) else isinstance(node, Access) and DYNAMIC in node.slot.shape
            )
            work, passes = work + inner_work + (_HEAVY if is_heavy else 1), passes + inner_passes
        return work, passes

    for each in reachable(function):
        found[each] = visit(each.body)
    work, passes = found[function]
    return int(min(work, 1e9)) + 1, int(passes) if passes < 1e9 else None


def spills_registers(function: Function) -> bool:
    return _longest_inner_loop(function) > _CROWDED


def _longest_inner_loop(function: Function) -> int:
    """The most ops in a loop or a function within which no other loop carries values."""
    functions = reachable(function)
    loops = [node.body for each in functions for node in each.body.walk() if isinstance(node, Loop)]
    bodies = [list(body.walk()) for body in (*loops, *(each.body for each in functions))]
    inner = [nodes for nodes in bodies if not any(isinstance(node, Loop) and node.results for node in nodes)]
    return max((sum(isinstance(node, Apply) for node in nodes) for nodes in inner), default=0)


def private_bytes(function: Function) -> int:
    """The most that arrays can take: a function's own, and those of its hungriest callee."""
    needs: dict[Function, int] = {}
    for each in reachable(function):
        nodes = list(each.body.walk())
        own = sum(node.slot.bytes for node in nodes if isinstance(node, Alloc))
        needs[each] = own + max((needs[node.callee] for node in nodes if isinstance(node, Call)), default=0)
    return needs[function]

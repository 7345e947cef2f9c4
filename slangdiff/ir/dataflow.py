"""Where values go: their uses, and how a property such as carrying a derivative spreads to all that depend on them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from slangdiff.ir.nodes import Block, Call, Function, If, Loop, Node, Value, reachable


def merges(node: Node) -> list[tuple[Value, Value]]:
    """The pairs (source, target) by which values pass into, around and out of an `If` or a `Loop`."""
    if isinstance(node, If):
        return [pair for block in node.blocks for pair in zip(block.yields, node.results, strict=True)]
    if isinstance(node, Loop):
        carried = node.body.params[1:]
        return [
            *zip(node.args[1:], carried, strict=True),
            *zip(node.body.yields[1:], carried, strict=True),
            *zip(carried, node.results, strict=True),
        ]
    return []


def use_counts(block: Block) -> Counter[Value]:
    """How often each value is an argument or is yielded, at any depth."""
    found = Counter(block.yields)
    for node in block.walk():
        found.update(node.args)
        for inner in node.blocks:
            found.update(inner.yields)
    return found


def unread_parameters(function: Function) -> frozenset[int]:
    """The positions of those that it only hands on to callees with no use for them. A custom derivative may use any."""
    unread: dict[Function, frozenset[int]] = {}
    for each in reachable(function):
        uses = use_counts(each.body)
        for call in (node for node in each.body.walk() if isinstance(node, Call)):
            uses.subtract(call.args[k] for k in unread[call.callee])
        unread[each] = frozenset(k for k, x in enumerate(each.params) if not uses[x] and not each.rules)
    return unread[function]


def spread(body: Block, seeds: Iterable[Value], infects: Callable[[Node, set[Value]], Iterable[Value]]) -> set[Value]:
    """The least set that holds `seeds`, follows `merges`, and holds what `infects` says of each node.

    `infects` is asked about a node at the start, and again when one of its arguments or yields joins the set.
    A slot that joins does so for the whole of its life.
    """
    users: dict[Value, list[Node]] = defaultdict(list)
    targets: dict[Value, list[Value]] = defaultdict(list)
    nodes = list(body.walk())
    for node in nodes:
        for value in (*node.args, *node.body.yields[:1]) if isinstance(node, Loop) else node.args:
            users[value].append(node)
        for source, target in merges(node):
            targets[source].append(target)

    found: set[Value] = set()
    pending = dict.fromkeys(reversed(nodes))

    def add(values: Iterable[Value]) -> None:
        stack = list(values)
        while stack:
            value = stack.pop()
            if value not in found:
                found.add(value)
                stack += targets.get(value, ())
                pending.update(dict.fromkeys(users.get(value, ())))

    add(seeds)
    while pending:
        add(infects(pending.popitem()[0], found))
    return found

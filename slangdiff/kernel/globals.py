"""Two passes that leave every slot with one known home, since no target can point to memory of any kind."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import Block, Call, Function, Node, Slot, Space, Value, fresh
from slangdiff.ir.rewriter import DeepRewriter, Rewriter


def _statics(function: Function) -> list[Slot]:
    return effects.ordered([slot for slot in effects.of_function(function).slots if slot.space is Space.STATIC])


def localise_statics(function: Function) -> Function:
    """`function` allocates the static globals, and passes them to the functions that use them."""
    return _Localiser(function).run(function) if _statics(function) else function


class _Localiser(DeepRewriter):
    def __init__(self, root: Function) -> None:
        super().__init__()
        self.root = root

    def function(self, function: Function) -> Function:
        statics, is_root = _statics(function), function is self.root
        with self.b.inside(Block(self.renew([*function.params, *(() if is_root else statics)]))) as body:
            if is_root:
                self.bind(statics, [self.b.alloc(x.type, x.shape, x.name) for x in statics])
            body.yields = self.splice(function.body)
        return replace(function, body=body, rules=None)

    def node(self, node: Node) -> Values:
        if isinstance(node, Call):
            node = replace(node, args=(*node.args, *_statics(node.callee)))
        return super().node(node)


class BindGlobals(Rewriter):
    """Specialises each callee on the global slots that it is passed, and on those that it is passed twice."""

    def __init__(self, cache: dict[tuple[Function, tuple[Slot | int, ...]], Function]) -> None:
        super().__init__(Builder())
        self.cache = cache

    def node(self, node: Node) -> Values:
        if not isinstance(node, Call) or node.callee.external:
            return super().node(node)
        args = self.values(node.args)
        pattern = tuple(_origin(args, k) for k in range(len(args)))
        key = (node.callee, pattern)
        if key not in self.cache:
            self.cache[key] = BindGlobals(self.cache).specialise(node.callee, pattern)
        passed = tuple(x for k, x in enumerate(args) if pattern[k] == k)
        return self.b.emit(Call(passed, tuple(map(fresh, node.results)), node.span, self.cache[key]))

    def specialise(self, function: Function, pattern: tuple[Slot | int, ...]) -> Function:
        params = self.renew([x for k, x in enumerate(function.params) if pattern[k] == k])
        for param, origin in zip(function.params, pattern, strict=True):
            self.env[param] = origin if isinstance(origin, Slot) else self[function.params[origin]]
        with self.b.inside(Block(params)) as body:
            body.yields = self.splice(function.body)
        return replace(function, body=body)


def _origin(args: tuple[Value, ...], position: int) -> Slot | int:
    """The global that an argument is, or else the first position that holds it."""
    arg = args[position]
    if not isinstance(arg, Slot):
        return position
    return args.index(arg) if arg.space is Space.LOCAL else arg

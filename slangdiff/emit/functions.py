"""Emits a function: its parameters, its memory accesses, its calls and its results."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from slangdiff.emit import statements as s
from slangdiff.emit.body import MEMORY, BodyEmitter
from slangdiff.emit.expressions import (
    ZERO,
    Expr,
    Name,
    invoke,
    linear,
    whole,
)
from slangdiff.emit.storage import Root, SlotAddress, dense
from slangdiff.emit.targets import PRIMARY
from slangdiff.ir import effects
from slangdiff.ir.intrinsics import split
from slangdiff.ir.nodes import (
    Access,
    Alloc,
    Atomic,
    Barrier,
    Call,
    Function,
    Intrinsic,
    Length,
    Load,
    Node,
    Slot,
    Space,
    Store,
    Value,
    as_slot,
    const,
)
from slangdiff.ir.types import BOOL, I32, U32

if TYPE_CHECKING:
    from slangdiff.emit.module import ModuleEmitter


class FunctionEmitter(BodyEmitter):
    def __init__(self, module: ModuleEmitter, function: Function, varying: Sequence[Value] = ()) -> None:
        super().__init__(module, function, varying)
        self.written = effects.write_counts(function.body)
        if self.target.precise:
            self.far |= self.target.precise(function)

    def internal(self, name: str, varies: bool) -> s.Definition:
        """With a parameter per leaf. One result is returned, and several are written through references."""
        function, speller = self.function, self.speller
        parameters = [self.parameter(x) for x in function.params] + self.take_roots(self.module.roots_of(function))
        types = [speller.type(x.type, varies) for x in function.results]
        names = [self.namer.claim(f"out_{x.name or k}") for k, x in enumerate(function.results) if len(types) > 1]
        self.block(function.body)
        self.span = None
        values = [self.use(x, varies) for x in function.results]
        if len(values) == 1:
            self.add(s.Return(values[0]))
        for type, each, value in zip(types, names, values, strict=False):
            parameters.append(speller.declaration(type, each, direction="out", is_reference=True))
            self.add(s.Assign(speller.referent(Name(each)), value))
        return s.Definition(name, types[0] if len(types) == 1 else "void", parameters, self.out, is_internal=True)

    def parameter(self, value: Value) -> s.Declaration:
        name, type = self.namer.claim(value.name or "arg"), self.type_of(value)
        if not isinstance(value, Slot):
            self.exprs[value] = Name(name)
            return self.speller.declaration(type, name)
        is_reference = not self.target.arrays_decay
        self.hold(value, name, is_reference)
        direction, shape = "inout" if value in self.written else "in", (max(value.size, 1),)
        return self.speller.declaration(type, name, shape, direction, is_reference, self.target.array_parameter)

    def hold(self, slot: Slot, name: str, is_reference: bool = False) -> None:
        root = Root(name, None, is_reference)
        self.storage[slot] = dense(slot, root, self.speller.referent) if is_reference else dense(slot, root)

    def take_roots(self, roots: Sequence[Root]) -> list[s.Declaration]:
        """Declare `roots` as parameters."""
        self.roots.update({root: Name(self.namer.claim(root.hint)) for root in roots if root.declare})
        return [root.declare(self.roots[root]) for root in roots if root.declare]

    def name_of(self, root: Root) -> Expr:
        return self.roots[root] if root.declare else Name(root.hint)

    def storage_of(self, slot: Slot) -> SlotAddress:
        return self.storage.get(slot) or self.module.storage_of(slot)

    def length(self, slot: Slot, axis: int = 0) -> Expr:
        root = self.storage_of(slot).length if axis == 0 else None
        return self.name_of(root) if root else whole(slot.shape[axis])

    def node(self, node: Node) -> None:
        match node:
            case Alloc(slot=slot):
                if slot not in self.storage:
                    zero = self.speller.literal(I32 if slot.type is BOOL and slot in self.varying else slot.type, 0)
                    name = self.namer.claim(slot.name or "array")
                    self.add(s.DeclareArray(self.type_of(slot), name, max(slot.size, 1), zero if node.zeroed else None))
                    self.hold(slot, name)
            case Load():
                self.load(node)
            case Store():
                self.store(node)
            case Atomic():
                self.atomic(node)
            case Barrier():
                self.add(s.Evaluate(self.speller.op("barrier", [], I32, I32)))
            case Length():
                self.exprs[node.results[0]] = self.length(as_slot(node.args[0]))
            case Call():
                self.call(node)
            case Intrinsic():
                self.intrinsic(node)
            case _:
                super().node(node)

    def operands(self, values: Sequence[Value], repeated: bool) -> list[Expr]:
        return [self.simple(self.use(x), self.type_of(x)) if repeated else self.use(x) for x in values]

    def in_lane(self, values: Sequence[Value], exprs: Sequence[Expr], lane: int | None) -> list[Expr]:
        pairs = zip(values, exprs, strict=True)
        return [self.speller.lane(expr, lane) if lane is not None and x in self.varying else expr for x, expr in pairs]

    def indices_by_lane(self, node: Access) -> list[list[Expr]]:
        """Where several indices vary, all lanes work out their position at once, and use it as the last of them."""
        indices, strides = self.operands(node.indices, repeated=True), self.storage_of(node.slot).strides
        varying = axes = [k for k, x in enumerate(node.indices) if x in self.varying]
        if len(axes) > 1 and strides and not node.checked and all(strides[k] % strides[axes[-1]] == 0 for k in axes):
            position = linear([(indices[k], strides[k] // strides[axes[-1]]) for k in axes])
            indices = [ZERO if k in axes else x for k, x in enumerate(indices)]
            indices[axes[-1]], varying = self.simple(position, self.speller.type(I32, True)), axes[-1:]
        lanes = range(self.target.lanes)
        return [[self.speller.lane(x, lane) if k in varying else x for k, x in enumerate(indices)] for lane in lanes]

    def element(self, node: Access, indices: Sequence[Expr], lane: int | None) -> Expr:
        storage = self.storage_of(node.slot)
        place = storage.element(self.name_of(storage.root), indices)
        return self.in_lane([node.slot], [place], lane)[0]

    def in_range(self, node: Access, indices: Sequence[Expr]) -> Expr | None:
        speller, tests = self.speller, []
        for axis, (at, expr) in enumerate(zip(node.indices, indices, strict=True)):
            if node.checked and not self.ranges.covers(at, node.slot.shape[axis]):
                length = self.length(node.slot, axis)
                if self.ranges.of(at)[0] < 0:
                    tests.append(speller.op("ge", [expr, ZERO], I32, BOOL))
                tests.append(speller.op("lt", [expr, length], I32, BOOL))
        return reduce(lambda x, y: speller.op("and", [x, y], BOOL, BOOL), tests) if tests else None

    def load(self, node: Load) -> None:
        (result,), slot, speller = node.results, node.slot, self.speller
        if not self.varying.isdisjoint(node.indices):
            lanes = [self.element(node, indices, k) for k, indices in enumerate(self.indices_by_lane(node))]
            value = speller.construct(
                self.type_of(result), [speller.as_mask(x) if slot.type is BOOL else x for x in lanes]
            )
        else:
            indices = self.operands(node.indices, repeated=node.checked)
            value = self.storage_of(slot).access("load", indices, ()) or self.element(node, indices, None)
            if slot.type is BOOL and self.storage_of(slot).holds_words:
                value = speller.op("ne", [value, speller.literal(U32, 0)], U32, BOOL)
            if test := self.in_range(node, indices):
                zero = speller.literal(slot.type, 0)
                zero = speller.splat(zero, slot.type) if slot in self.varying else zero
                value = speller.op("select", [test, value, zero], slot.type, slot.type, slot in self.varying)
        if slot in self.written or slot.space.is_communal:
            value = value.reading(MEMORY)
        if value.precedence == PRIMARY and not value.reads and len(value) < 32 and not result.name:
            self.exprs[result] = value  # as plain as a variable
        else:
            self.define(result, value)

    def store(self, node: Store) -> None:
        slot, value = node.slot, node.args[-1]
        scatters = not self.varying.isdisjoint(node.indices) or (value in self.varying and slot not in self.varying)
        if not scatters:
            self.write(
                node, self.operands(node.indices, repeated=node.checked), self.use(value, slot in self.varying), None
            )
            return
        stored = self.operands([value], repeated=True)
        lanes = list(enumerate(self.indices_by_lane(node)))
        for lane, indices in lanes if node.checked or node.accumulates else reversed(lanes):  # see `Lanes.write`
            self.write(node, indices, self.in_lane([value], stored, lane)[0], lane)

    def write(self, node: Store, indices: Sequence[Expr], value: Expr, lane: int | None) -> None:
        slot, speller, storage = node.slot, self.speller, self.storage_of(node.slot)
        place = self.element(node, indices, lane)
        if slot.type is BOOL and storage.holds_words:
            value = speller.op("select", [value, speller.literal(U32, 1), speller.literal(U32, 0)], U32, U32)
        elif slot.type is BOOL and lane is not None:
            value = speller.as_mask(value)
        statement: s.Statement = s.Assign(place, value, "+=" if node.accumulates else "=")
        if node.accumulates and (negated := value.under("-")):
            statement = s.Assign(place, negated.within(PRIMARY), "-=")
        operation = "store" if not node.accumulates else "atomic_add" if storage.is_atomic else "add"
        if access := storage.access(operation, indices, [value]):
            statement = s.Evaluate(access)
        elif operation == "atomic_add":
            name = "shared_add" if slot.space is Space.GROUP else "atomic_add"
            statement = s.Evaluate(speller.op(name, [place, value], slot.type, slot.type))
        test = self.in_range(node, indices)
        self.add(s.Branch(test, [statement]) if test else statement)

    def atomic(self, node: Atomic) -> None:
        """Lanes take their turns in order."""
        (result,), slot, speller = node.results, node.slot, self.speller
        values, rank = node.args[1:], len(node.indices)
        exprs, held = self.operands(values, repeated=True), []
        for lane in range(self.target.lanes) if self.target.lanes > 1 else [None]:
            scalars = self.in_lane(values, exprs, lane)
            indices, operands = scalars[:rank], scalars[rank:]
            old = self.storage_of(slot).access(f"atomic_{node.operation}", indices, operands) or speller.op(
                f"{'pair' if node.is_on_pair else slot.space.value}_{node.operation}",
                [self.element(node, indices, None), *operands],
                result.type,
                result.type,
            )
            type, zero, test = speller.type(result.type), speller.literal(result.type, 0), self.in_range(node, indices)
            if test and not self.target.selects_lazily:
                held.append(self.declare(type, result.name, zero, is_constant=False))
                self.add(s.Branch(test, [s.Assign(held[-1], old)]))
            else:
                old = speller.op("select", [test, old, zero], result.type, result.type) if test else old
                held.append(self.declare(type, result.name, old))
        self.define(result, speller.construct(self.type_of(result), held) if len(held) > 1 else held[0])

    def call(self, node: Call) -> None:
        pattern = tuple(x in self.varying for x in node.args)
        name = self.module.internal(node.callee, pattern)
        args = self.speller.listed([self.pass_array(x) if isinstance(x, Slot) else self.use(x) for x in node.args])
        args += map(self.pass_root, self.module.roots_of(node.callee))
        if len(node.results) == 1:
            self.define(node.results[0], invoke(name, args), can_wait=False)
        else:
            self.add(s.Evaluate(invoke(name, args + self.receivers(node.results))))

    def pass_array(self, slot: Slot) -> Expr:
        root = self.storage_of(slot).root
        name = Name(root.hint)
        return name if self.target.arrays_decay or root.is_reference else self.speller.address(name)

    def pass_root(self, root: Root) -> Expr:
        return self.name_of(root)

    def receivers(self, results: Sequence[Value]) -> list[Expr]:
        """Declare variables for a callee to write, and return the arguments that let it."""
        self.exprs.update({x: self.declare(self.type_of(x), x.name) for x in results})
        return [self.speller.address(self.exprs[x]) for x in results]

    def intrinsic(self, node: Intrinsic) -> None:
        """Its spelling is given the place of its slots, its values, and references to the results but a sole one."""
        op, (slots, indices, values) = node.op, split(node.args)
        varies = self.target.lanes > 1 and (op.varies is not None or not self.varying.isdisjoint(node.args))
        type = node.args[0].type if node.args else I32
        result = node.results[0].type if node.results else type
        spelling = self.target.spelling(op.name, type, result)
        returns = len(node.results) == 1 or spelling.returns_first
        args = self.place(slots[0], indices, op.scattered) if slots else []
        if op.takes_arrays:  # each with its length
            for array in slots[1:]:
                args += [*self.place(array, [const(I32, 0)], False), self.use(const(I32, array.size))]
            slots = slots[:1]
        args += [self.use(x, varies and not op.takes_arrays) for x in values]
        args += self.receivers(node.results[returns:])
        expr = self.speller.spell(spelling, args, type, result, varies, count=len(slots) if len(slots) > 1 else "")
        if returns:
            is_pure = effects.of(node) == effects.NONE and not op.reduces and len(node.results) == 1
            self.define(node.results[0], expr, can_wait=is_pure)
        else:
            self.add(s.Evaluate(expr))

    def place(self, slot: Slot, indices: Sequence[Value], is_scattered: bool) -> list[Expr]:
        """The address of an element. If lanes are scattered, how far each is from there comes next."""
        storage = self.storage_of(slot)
        terms = [(self.use(x), stride, x in self.varying) for x, stride in zip(indices, storage.strides, strict=True)]
        start = storage.element(self.name_of(storage.root), [ZERO if varies else x for x, _, varies in terms])
        position = linear([(x, stride) for x, stride, varies in terms if varies])
        return [self.speller.address(start), *[position] * is_scattered]

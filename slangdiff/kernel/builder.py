"""Wraps a task in a kernel, which reads each element, calls the function, and writes or sums the results."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from slangdiff.abi.identifiers import identifier
from slangdiff.abi.kernels import Argument, Kernel, Key, Request, Role
from slangdiff.abi.signature import Export, FieldPath, Global, Port
from slangdiff.diagnostics import error
from slangdiff.errors import UnsupportedError
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.intrinsics import WAVE_SIZE
from slangdiff.ir.nodes import (
    Alloc,
    Apply,
    Block,
    Call,
    Function,
    Loop,
    Slot,
    Space,
    Trap,
    Value,
    all_nodes,
    as_slot,
    const,
    reachable,
)
from slangdiff.ir.types import I32
from slangdiff.kernel import tensors
from slangdiff.kernel.arguments import Arguments, PartialSums
from slangdiff.kernel.barriers import converge, cooperation, has_waves
from slangdiff.kernel.globals import localise_statics
from slangdiff.kernel.schedules import Groups, Items, Lanes
from slangdiff.kernel.tasks import ElementWork, Feed, plan_task
from slangdiff.pipeline import Pipeline

_SCHEDULES = {"items": Items, "lanes": Lanes}
_CROWDED = 600  # ops; measured on the benchmark's workloads


def build_kernel(pipeline: Pipeline, export: Export, request: Request) -> Kernel:
    task = plan_task(export, request)
    function = localise_statics(pipeline.prepare(task.function))
    if request.task == "hvp":
        tensors.check_second_order(export, function)
    builder = KernelBuilder(export, request, replace(task, function=function))
    builder.has_rules = effects.of_function(pipeline.prepare(export.function)).has_rules
    return builder.build(pipeline, identifier(f"{request.task}_{export.name}_kernel"), in_rounds=True)


class KernelBuilder:
    def __init__(self, export: Export, request: Request, task: ElementWork, omitted: Collection[Key] = ()) -> None:
        self.export = export
        self.group_shape = _group_shape(export, request, task.function)
        if self.group_shape:
            request = replace(request, schedule="items", group_size=math.prod(self.group_shape))
        elif has_waves(task.function):  # each is a run of elements
            request = replace(request, schedule="items", group_size=WAVE_SIZE)
        self.request = request
        self.task = task
        self.omitted = omitted  # inputs that are taken as zero, and outputs that are not written
        self.has_rules = False
        self.arguments = Arguments()
        self.b = Builder()
        schedule = Groups if self.group_shape else _SCHEDULES[request.schedule]
        self.schedule = schedule(self.b, request.group_size, self.arguments.count)
        self.room = self.schedule.most_private_sums
        self.sums: dict[tuple[Role, Port], list[Slot]] = {}  # where each element adds its part
        self.unreduced: list[tuple[Slot, Slot]] = []  # private sums, and the partial sums that they go to

    def build(self, pipeline: Pipeline, name: str, in_rounds: bool) -> Kernel:
        arguments = self.arguments
        rounds = arguments.number(Argument("rounds", (), I32)) if in_rounds and not self.group_shape else None
        if self.request.is_dispatch:
            self.extent = [arguments.number(Argument(role, (), I32)) for role in ("width", "height")]
        for port, role in (*((feed.port, feed.kept) for feed in self.task.feeds), *self.task.yields):
            if role and self.is_summed(port, role):
                self.open_sum(port, role)
        self.schedule.for_each_element(rounds, self.element)
        for private, partial in self.unreduced:
            self.reduce(private, partial)

        function = pipeline.finish(Function(name, self.b.finish(()), self.export.function.span))
        function = converge(function, self.request.group_size) if self.group_shape or has_waves(function) else function
        body, variables = function.body, (*self.export.globals, *self.task.buffers)
        used = effects.of_function(function).slots
        arguments.add_globals(variables, used, self.partial_sums(function, variables))
        traps = [node for node in all_nodes(function) if isinstance(node, Trap)]
        status = arguments.add_status() if traps and in_rounds else None
        function = Function(name, Block(tuple(arguments.numbers.values()), body.nodes), function.span)
        request = self.request
        return Kernel(
            name=name,
            function=function,
            arguments=arguments.all,
            schedule=request.schedule,
            group_size=request.group_size,
            placements=arguments.placements,
            traps=traps,
            status=status,
            private_bytes=_private_bytes(function),
            spills_registers=_longest_inner_loop(function) > _CROWDED,
            group_bytes=sum(x.bytes for x in used if x.space is Space.GROUP),
            group_shape=self.group_shape,
        )

    def partial_sums(self, function: Function, variables: Sequence[Global]) -> dict[FieldPath, PartialSums]:
        """The gradients of tensors that each group adds up in a copy of its own."""
        if self.group_shape or not self.request.capacities:  # real groups are too many
            return {}
        capacities = dict(self.request.capacities)
        diffs = {x.diff.path: capacities[x.path] for x in self.export.tensors if x.diff and x.path in capacities}
        diffs |= {tensors.tangent_path(path): capacity for path, capacity in diffs.items()}
        others = effects.of_function(function).slots - tensors.only_added_to(function)
        atomic = self.request.schedule == "items" and self.request.group_size > 1
        return {
            x.path: PartialSums(diffs[x.path], atomic)
            for x in variables
            if x.path in diffs and others.isdisjoint(x.slots)
        }

    def is_shared(self, port: Port, role: Role) -> bool:
        return self.request.is_dispatch or (role, port.field.path) in self.request.shared

    def is_summed(self, port: Port, role: Role) -> bool:
        if role == "gradient":
            return self.is_shared(port, "input")
        return self.request.task == "value_and_grad"

    def open_sum(self, port: Port, role: Role) -> None:
        field, size = port.field, math.prod(port.field.shape)
        is_private = size <= self.room
        atomic = not is_private and self.schedule.sums_atomically
        partials = self.sums[role, port] = self.arguments.array(role, field, True, written=True, atomic=atomic)
        if is_private:
            self.room -= size
            names = [f"{x.name}_sum" for x in self.leaves(port)]
            self.sums[role, port] = [self.b.alloc(field.scalar, field.axes, name) for name in names]
            self.unreduced += zip(self.sums[role, port], partials, strict=True)

    def reduce(self, private: Slot, partial: Slot) -> None:
        b = self.b

        def reduce_one(at: Values) -> None:
            (total,) = b.intrinsic("sum", b.load(private, at))
            with b.only_if(self.schedule.is_leader()):
                b.store(partial, at, total)

        b.each(private.shape, reduce_one)

    def leaves(self, port: Port) -> list[Value]:
        function = self.export.function
        return [function.params[k] for k in port.params] or [function.results[k] for k in port.results]

    def element(self) -> None:
        function, b = self.task.function, self.b
        done = effects.of_function(function)
        args: list[Value] = []
        kept: list[tuple[Port, Role, Values]] = []
        for feed in self.task.feeds:
            params = function.params[len(args) : len(args) + len(feed.port.field.leaves)]
            if feed.kept and (feed.kept, feed.port) in self.sums and not feed.port.is_output:
                args += self.sums[feed.kept, feed.port]  # the shadow of a read-only array is only added to
                continue
            values = self.feed(feed, params, is_written=bool(feed.kept) or not done.writes.isdisjoint(params))
            args += values
            kept += [(feed.port, feed.kept, values)] if feed.kept else []
        if self.has_rules or any(slot.space is Space.BUFFER for slot in done.writes):
            results = self.schedule.where_exists(lambda: b.call(function, args), [x.type for x in function.results])
        else:
            results = b.call(function, args)
        for port, role in self.task.yields:
            values, results = results[: len(port.field.leaves)], results[len(port.field.leaves) :]
            kept += [(port, role, values)] if role else []
        for port, role, values in kept:
            self.keep(port, role, values)

    def feed(self, feed: Feed, params: Sequence[Value], is_written: bool) -> Values:
        port, field, b, schedule = feed.port, feed.port.field, self.b, self.schedule
        if port.parameter.semantics and self.request.is_dispatch:
            return self.system_value(port)
        if feed.source in ("zero", "one") or (feed.source, field.path) in self.omitted:
            if field.axes:
                return tuple(b.alloc(field.scalar, field.axes, x.name) for x in params)
            seed = const(field.scalar, feed.source == "one")
            return (schedule.if_exists(seed),) * len(params)
        is_shared = self.is_shared(port, feed.source)
        slots = self.arguments.array(feed.source, field, is_shared)

        def read(at: Values) -> Values:
            values = tuple(b.load(slot, at) for slot in slots) if is_shared else schedule.read(slots, at)
            # A zero cotangent keeps the lanes past the end out of the sums.
            return tuple(map(schedule.if_exists, values)) if feed.source == "cotangent" and self.sums else values

        if not field.axes:
            names = ["" if self.task.function.external else x.name for x in params]  # its arguments have names
            return tuple(map(named, read(()), names))
        if is_shared and not is_written and not self.task.function.external:
            return tuple(slots)
        copies = tuple(b.alloc(field.scalar, field.axes, x.name, zeroed=False) for x in params)

        def fill(at: Values) -> None:
            for copy, value in zip(copies, read(at), strict=True):
                b.store(copy, at, value)

        schedule.each_index(field, fill)
        return copies

    def keep(self, port: Port, role: Role, values: Values) -> None:
        b, schedule, sums = self.b, self.schedule, self.sums.get((role, port))
        if (role, port.field.path) in self.omitted:
            return
        slots = sums or self.arguments.array(role, port.field, shared=False, written=True)

        def write(at: Values) -> None:
            scalars = [b.load(as_slot(x), at) for x in values] if port.field.axes else values
            if sums is None:
                schedule.write(slots, scalars, at)
            for slot, scalar in zip(slots, scalars, strict=True) if sums else ():
                b.accumulate(slot, at, schedule.if_exists(scalar))

        schedule.each_index(port.field, write)

    def system_value(self, port: Port) -> Values:
        """The threads of a dispatch are the elements, with x running fastest: in each group, if they are real."""
        b, sizes = self.b, self.request.group_shape or self.export.group_size or (1, 1, 1)
        width, height = (Formula(b, x) for x in self.extent)
        if self.group_shape:
            within = _unravel(Formula(b, self.schedule.lane), sizes[0], sizes[1])
            group = _unravel(Formula(b, self.schedule.group), width / sizes[0], height / sizes[1])
            thread = [position * size + rest for position, size, rest in zip(group, sizes, within, strict=True)]
        else:
            thread = _unravel(Formula(b, self.schedule.element), width, height)
            within = [position.rem(size) for position, size in zip(thread, sizes, strict=True)]
            group = [position / size for position, size in zip(thread, sizes, strict=True)]
        x, y, z = within
        index = Formula(b, self.schedule.lane) if self.group_shape else x + (y + z * sizes[1]) * sizes[0]
        components = {
            "sv_dispatchthreadid": thread,
            "sv_groupthreadid": within,
            "sv_groupid": group,
            "sv_groupsize": [x.like(size) for size in sizes],
            "sv_groupindex": [index],
        }[port.semantic]
        return tuple(b.cast(x.value, port.field.scalar) for x in components[: len(port.field.leaves)])


def _unravel(index: Formula, width: Formula | int, height: Formula | int) -> list[Formula]:
    return [index.rem(width), (index / width).rem(height), index / width / height]


def _group_shape(export: Export, request: Request, function: Function) -> tuple[int, int, int] | None:
    """The shape of a group, if its threads work together."""
    node = cooperation(function)
    if node is None and not (request.is_dispatch and has_waves(function)):
        return None
    if node and not request.is_dispatch:
        span = node.span or export.function.span
        assert span is not None
        message = f"`{export.name}` uses a barrier or `groupshared` memory, so it cannot be called on a batch"
        cause = "the elements of a batch are independent, and form no groups"
        raise UnsupportedError([error(message, span, cause, "call it from a kernel, and dispatch or launch that")])
    return request.group_shape or export.group_size or (1, 1, 1)


def _longest_inner_loop(function: Function) -> int:
    """The most ops in a loop or a function within which no other loop carries values."""
    functions = reachable(function)
    loops = [node.body for each in functions for node in each.body.walk() if isinstance(node, Loop)]
    bodies = [list(body.walk()) for body in (*loops, *(each.body for each in functions))]
    inner = [nodes for nodes in bodies if not any(isinstance(node, Loop) and node.results for node in nodes)]
    return max((sum(isinstance(node, Apply) for node in nodes) for nodes in inner), default=0)


def _private_bytes(function: Function) -> int:
    """The most that arrays can take: a function's own, and those of its hungriest callee."""
    needs: dict[Function, int] = {}
    for each in reachable(function):
        nodes = list(each.body.walk())
        own = sum(node.slot.bytes for node in nodes if isinstance(node, Alloc))
        needs[each] = own + max((needs[node.callee] for node in nodes if isinstance(node, Call)), default=0)
    return needs[function]

"""Wraps a task in a kernel, which reads each element, calls the function, and writes or sums the results."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from slangdiff.abi.identifiers import identifier
from slangdiff.abi.kernels import Argument, Kernel, Key, Request, Role
from slangdiff.abi.printing import Log
from slangdiff.abi.signature import Export, Port
from slangdiff.diagnostics import error, refusal
from slangdiff.errors import UnsupportedError
from slangdiff.ir import effects
from slangdiff.ir.builder import Builder, Formula, Values, named
from slangdiff.ir.intrinsics import WAVE_SIZE
from slangdiff.ir.nodes import (
    Block,
    Function,
    Intrinsic,
    Slot,
    Space,
    Trap,
    Value,
    all_nodes,
    as_slot,
    const,
)
from slangdiff.ir.types import I32
from slangdiff.kernel import costs, indices, shapes, tensors
from slangdiff.kernel.arguments import Arguments
from slangdiff.kernel.barriers import converge, cooperation, has_waves
from slangdiff.kernel.batches import Batch, Tiles
from slangdiff.kernel.dense import block_products
from slangdiff.kernel.globals import BindGlobals, localise_statics
from slangdiff.kernel.launches import in_launches
from slangdiff.kernel.loop_cap import with_cap_trap
from slangdiff.kernel.printing import log_prints
from slangdiff.kernel.reports import with_reports
from slangdiff.kernel.schedules import Groups, Items, Lanes
from slangdiff.kernel.sums import FLUSH, Sum, route_sums
from slangdiff.kernel.tasks import ElementWork, Feed, plan_task
from slangdiff.pipeline import Pipeline

_MOST_WEIGHTS = 1 << 20  # in an array that takes outer products, since every flush goes through all of it
_SCHEDULES = {"items": Items, "lanes": Lanes}


def build_kernel(pipeline: Pipeline, export: Export, request: Request) -> Kernel:
    for rewrite in request.kind.passes:
        export = replace(export, function=rewrite(export.function))
    task = plan_task(export, request)
    function, report = with_reports(pipeline.prepare(task.function))
    function = localise_statics(indices.in_slices(function, export, request, task))
    if request.kind.is_second_order:
        tensors.check_second_order(export, function)
    builder = KernelBuilder(export, request, replace(task, function=function, buffers=task.buffers + report))
    builder.has_rules = effects.of_function(pipeline.prepare(export.function)).has_rules
    return builder.build(pipeline, identifier(f"{request.task}_{export.name}_kernel"), in_rounds=True)


class KernelBuilder:
    def __init__(self, export: Export, request: Request, task: ElementWork, omitted: Collection[Key] = ()) -> None:
        self.export = export
        self.group_shape = _group_shape(export, request, task.function)
        if self.group_shape:  # real groups are many
            request = replace(request, schedule="items", group_size=math.prod(self.group_shape), has_few_groups=False)
        elif has_waves(task.function):  # each is a run of elements
            request = replace(request, schedule="items", group_size=WAVE_SIZE)
            if request.tiling and has_waves(export.function):  # a custom derivative may meet any lanes
                message = f"`{export.name}` uses waves, so its arguments cannot lack only some axes of the batch"
                cause = "such a batch does not run in the order of its elements"
                raise refusal(message, export.function.span, cause, "expand them with `numpy.broadcast_to`")
        self.request = request
        self.log: tuple[Slot, Log] | None = None
        if effects.of_function(task.function).prints:
            function, words, log = log_prints(task.function)
            task, self.log = replace(task, function=function), (words, log)
        self.task = task
        self.omitted = omitted  # inputs that are taken as zero, and outputs that are not written
        self.has_rules = False
        self.arguments = arguments = Arguments()
        self.b = Builder()
        kind = Groups if self.group_shape else _SCHEDULES[request.schedule]
        self.schedule = schedule = kind(self.b, request.group_size, arguments.count)
        tiling = request.tiling
        self.batch = Tiles(request, schedule, arguments, tiling) if tiling else Batch(request, schedule, arguments)
        self.sums: dict[tuple[Role, Port], list[Slot]] = {}  # the arrays that the whole batch adds to
        self.summed_tensors = tensors.summed(export, request, task)
        self.indices = {path: indices.Index(self.batch, path, rank) for path, rank in sorted(request.indices)}
        self.steady: dict[int, Values] = {}  # the feeds that were read before the inner loop

    def build(self, pipeline: Pipeline, name: str, in_rounds: bool) -> Kernel:
        arguments, request = self.arguments, self.request
        rounds = arguments.number(Argument("rounds", (), I32)) if in_rounds and not self.group_shape else None
        if request.is_dispatch:
            self.extent = [arguments.number(Argument(role, (), I32)) for role in ("width", "height")]
        for port, role in (*((feed.port, feed.kept) for feed in self.task.feeds), *self.task.yields):
            if role:
                self.open_result(port, role)
        self.batch.walk(
            rounds, self.read_steady, self.element, self.flush if self.sums or self.summed_tensors else None
        )

        function = Function(name, self.b.finish(()), self.export.function.span)
        function = pipeline.finish(function, partial(shapes.with_layouts, self.export, request))
        if self.group_shape or has_waves(function):
            function = converge(function, request.group_size, request.has_shuffles)
        work, passes = costs.per_element(pipeline.prepare(self.task.function))
        function = self.with_sums(function)
        function = in_launches(function, arguments, request.group_size) if request.in_launches else function
        function = with_cap_trap(function, arguments.count) if request.traps_on_cap else function
        traps = [node for node in all_nodes(function) if isinstance(node, Trap)]
        status = arguments.add_status(Slot(I32, "", (), Space.BUFFER)) if traps and in_rounds else None
        tables = arguments.add_tables(effects.of_function(function).slots) if in_rounds else {}
        if self.log:
            arguments.add_status(self.log[0])
        return Kernel(
            name=name,
            function=Function(name, Block(tuple(arguments.numbers.values()), function.body.nodes), function.span),
            arguments=arguments.all,
            schedule=request.schedule,
            group_size=request.group_size,
            placements=arguments.placements,
            traps=traps,
            status=status,
            private_bytes=costs.private_bytes(function),
            spills_registers=costs.spills_registers(function),
            group_bytes=sum(x.bytes for x in effects.of_function(function).slots if x.space is Space.GROUP),
            group_shape=self.group_shape,
            tables=tables,
            log=self.log[1] if self.log else None,
            tiling=request.tiling,
            longest_tile=self.batch.longest_tile,
            work=work,
            passes=passes,
        )

    def with_sums(self, function: Function) -> Function:
        """Gives the globals their arguments, and the sums their reductions."""
        arguments, request, used = self.arguments, self.request, effects.of_function(function).slots
        lengths = shapes.known_lengths(self.export, request)
        summed = {slot: tensor for slot, tensor in self.summed_tensors.items() if slot in used}
        layouts = {tensor.layout.slots[0] for slot, tensor in summed.items() if slot not in lengths}
        arguments.add_globals((*self.export.globals, *self.task.buffers), used | layouts, summed.keys())
        places = arguments.placements
        sums = [Sum(x, math.prod(x.shape)) for slots in self.sums.values() for x in [places[slots[0]].argument]]
        for argument, slot in {places[slot].argument: slot for slot in summed}.items():
            size = lengths[slot] * places[slot].strides[0] if slot in lengths else None
            sums.append(Sum(argument, size, None if size else summed[slot].layout.slots[0]))
        if self.sums or self.summed_tensors or request.schedule == "lanes":
            function = BindGlobals({}).function(function)
        if request.schedule == "lanes":
            function = shapes.with_plain_loads(function, arguments, lengths) if lengths else function
            weights = {x.argument for x in sums if x.size and x.size <= _MOST_WEIGHTS}
            function = block_products(function, arguments, weights, lengths)
        if self.sums or self.summed_tensors:
            function = route_sums(function, sums, arguments, request, type(self.schedule), lengths)
        return function

    def open_result(self, port: Port, role: Role) -> None:
        field, is_gradient = port.field, role == "gradient"
        if self.batch.is_shared(("input", field.path)) if is_gradient else self.request.kind.sums_output:
            argument = Argument(role, field.path, field.scalar, field.shape, shared=True, written=True)
            self.sums[role, port] = self.arguments.array(argument, field)
        else:
            self.batch.expect(role, field)

    def flush(self) -> None:
        self.b.emit(Intrinsic((), (), None, FLUSH))

    def feeds(self) -> Iterator[tuple[Feed, Sequence[Value], bool]]:
        """Each with its parameters, and whether the function writes to those."""
        params, writes = self.task.function.params, effects.of_function(self.task.function).writes
        for feed in self.task.feeds:
            own, params = params[: len(feed.port.field.leaves)], params[len(feed.port.field.leaves) :]
            yield feed, own, bool(feed.kept) or not writes.isdisjoint(own)

    def read_steady(self) -> None:
        for k, (feed, params, is_written) in enumerate(self.feeds()):
            key = (feed.source, feed.port.field.path)
            is_read = key[0] != "input" or key[1] not in self.indices
            if not is_written and is_read and key[0] not in ("zero", "one") and self.batch.is_steady(cast(Key, key)):
                self.steady[k] = self.feed(feed, params, is_written)

    def element(self) -> None:
        function, b = self.task.function, self.b
        args: list[Value] = []
        kept: list[tuple[Port, Role, Values]] = []
        for k, (feed, params, is_written) in enumerate(self.feeds()):
            if feed.kept and (feed.kept, feed.port) in self.sums and not feed.port.is_output:
                args += self.sums[feed.kept, feed.port]  # the shadow of a read-only array is only added to
                continue
            values = self.steady.get(k) or self.feed(feed, params, is_written)
            args += values
            kept += [(feed.port, feed.kept, values)] if feed.kept else []
        args += [self.indices[path].start() for path in indices.sliced(self.export, self.request)]
        args += [self.batch.element()] if self.log else []
        writes = effects.of_function(function).writes - self.summed_tensors.keys()
        if self.has_rules or any(slot.space is Space.BUFFER for slot in writes):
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
        if feed.source == "input" and field.path in self.indices:
            return self.indices[field.path].values(params)
        if feed.source in ("zero", "one") or (feed.source, field.path) in self.omitted:
            if field.axes:
                return tuple(b.alloc(field.scalar, field.axes, x.name) for x in params)
            seed = const(field.scalar, feed.source == "one")
            return (schedule.if_exists(seed),) * len(params)
        is_shared = self.batch.is_shared((feed.source, field.path))
        argument = Argument(feed.source, field.path, field.scalar, field.shape, shared=True)
        slots = self.arguments.array(argument, field) if is_shared else []
        reader = None if is_shared else self.batch.reader(feed.source, field)

        def read(at: Values) -> Values:
            values = reader(at) if reader else tuple(b.load(slot, at) for slot in slots)
            # A zero cotangent keeps the lanes past the end out of the sums.
            is_seed = feed.source == "cotangent" and (self.sums or self.summed_tensors)
            return tuple(map(schedule.if_exists, values)) if is_seed else values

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
        b, sums = self.b, self.sums.get((role, port))
        if (role, port.field.path) in self.omitted:
            return

        def add(scalars: Values, at: Values) -> None:
            for slot, scalar in zip(sums or (), scalars, strict=True):
                b.accumulate(slot, at, self.schedule.if_exists(scalar))

        def element(at: Values) -> Values:
            return tuple(b.load(as_slot(x), at) for x in values) if port.field.axes else values

        write = add if sums else self.batch.writer(role, port.field)
        self.schedule.each_index(port.field, lambda at: write(element(at), at))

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

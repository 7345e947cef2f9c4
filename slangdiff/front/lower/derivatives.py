"""Calls, with or without `fwd_diff` and `bwd_diff`.

A derivative is only declared here, and autodiff fills it in. Around the call, pairs are taken apart into values and
rates, and put together again. In a nest of derivatives, the inner ones are functions that do just this.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from slangdiff.front.lower import pairs, ports, tensors
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.leaves import LeafPath, LeafType, Leaves
from slangdiff.front.lower.ports import Port, Routine
from slangdiff.front.sema.model.symbols import Direction, Formal, FunctionRef, Signature
from slangdiff.ir import nodes as ir
from slangdiff.levels import Mode


def formals_of(signature: Signature) -> list[Formal]:
    """One for each port."""
    return [replace(signature.result, name="result", direction="out"), *signature.parameters]


def backward_order(formals: Sequence[Formal]) -> list[int]:
    """The ports that the parameters of a backward derivative stand for."""
    kept = [k for k, formal in enumerate(formals) if formal.direction != "out" or formal.differentiability == "value"]
    return sorted(kept, key=lambda k: k == 0)


@dataclass(frozen=True)
class Activity:
    """The leaves of a routine that a derivative is about, port by port."""

    ports: tuple[Port, ...]
    paths: list[list[LeafPath]]
    asked: list[bool]  # whether the value that comes in is differentiated

    @staticmethod
    def of(cx: Context, routine: Routine, formals: Sequence[Formal], wrt: Collection[str] | None = None) -> Activity:
        asked = [formal.direction != "out" and (wrt is None or formal.name in wrt) for formal in formals]
        paths = [
            sorted(pairs.active(cx, formal.type, {**port.entry, **port.shape}))
            if formal.differentiability == "value" and (is_asked or formal.direction != "in")
            else []
            for formal, port, is_asked in zip(formals, routine.ports, asked, strict=True)
        ]
        return Activity(routine.ports, paths, asked)

    @property
    def inputs(self) -> tuple[int, ...]:
        taken = [(k, path, kind) for k, port in enumerate(self.ports) for path, kind in port.taken]
        return tuple(
            n for n, (k, path, kind) in enumerate(taken) if path in self.paths[k] and (kind.axes or self.asked[k])
        )

    @property
    def outputs(self) -> tuple[int, ...]:
        returned = [(k, path) for k, port in enumerate(self.ports) for path, _ in port.returned]
        return tuple(n for n, (k, path) in enumerate(returned) if path in self.paths[k])

    def forward_ports(self) -> tuple[Port, ...]:
        """The routine's own, then as many for tangents."""
        rows = zip(self.ports, self.paths, self.asked, strict=True)
        return (*self.ports, *(port.only(paths, port.direction if asked else "out") for port, paths, asked in rows))

    def backward_ports(self) -> tuple[Port, ...]:
        """The routine's own, then as many for shadows, for cotangents, and for gradients."""
        shadows, cotangents, gradients = [], [], []
        for port, paths, asked in zip(self.ports, self.paths, self.asked, strict=True):
            scalars = [path for path, kind in port.kinds if path in paths and not kind.axes]
            is_written = port.direction != "in"
            direction: Direction = "inout" if is_written else "out"
            shadows.append(port.only([path for path in paths if path not in scalars], direction))
            cotangents.append(port.only(scalars * is_written, "in"))
            gradients.append(port.only(scalars * asked, "out"))
        return (*(replace(port, scratch=True) for port in self.ports), *shadows, *cotangents, *gradients)


def invoke(
    cx: Context,
    ref: FunctionRef,
    modes: tuple[Mode, ...],
    arguments: Sequence[Leaves],
    reusable: Collection[ir.Slot],
    no_diff: bool = False,
    wrt: Collection[str] | None = None,
    into: Leaves | None = None,
) -> list[Leaves]:
    """Call a function or a derivative of it. This gives the result, then what each parameter is left holding.

    The result may be put in the arrays of `into`, as an `out` parameter may in those of its argument.
    """
    if cx.lowering.has_only_derivatives(ref) and not (modes and cx.program.custom_derivative(ref, modes[0])):
        raise cx.unsupported(f"calling `{ref.function.name}`, which is declared but has no body,")
    given = [into or {}, *arguments]
    if modes:
        formals = formals_of(cx.program.signature(ref, modes[:-1]))
        call = _Call(cx, ref, modes, formals, reusable, no_diff, wrt)
        return call.forward(given) if modes[-1] == "fwd" else call.backward(arguments)
    formals = formals_of(cx.program.signature(ref))
    values = [
        x if formal.differentiability else pairs.without_shadows(x) for formal, x in zip(formals, given, strict=True)
    ]
    by_row = not cx.lowering.has_rules(ref)
    shapes = [ports.argument_shape(x, formal.direction, by_row) for formal, x in zip(formals, values, strict=True)]
    for written, x, shape in zip(ref.function.syntax.parameters[::-1], values[::-1], shapes[::-1], strict=False):
        if by_row and written.modifiers.has("constexpr") and isinstance(known := x.get(()), ir.Const):
            shape[()] = LeafType(known.type, known=None if known.type.is_float else known)
    return ports.call(cx, cx.lowering.routine(ref, (), shapes, cx.span), values, reusable, no_diff)


@dataclass
class _Call:
    """One call of a derivative. `formals` describe what the last of its modes is applied to."""

    cx: Context
    ref: FunctionRef
    modes: tuple[Mode, ...]
    formals: list[Formal]
    reusable: Collection[ir.Slot]
    no_diff: bool
    wrt: Collection[str] | None

    def halves(self, formal: Formal, argument: Leaves) -> tuple[Leaves, Leaves]:
        if not formal.differentiability:
            return pairs.without_shadows(argument), {}
        primal, differential = pairs.split(argument)
        if formal.differentiability == "value":
            return primal, differential
        return ({} if formal.direction == "out" else pairs.with_shadow(self.cx, formal.type, primal, differential)), {}

    def declare(self, values: Sequence[Leaves]) -> tuple[Routine, Activity]:
        cx, mode = self.cx, self.modes[-1]
        shapes = [
            ports.argument_shape(x, formal.direction, False) for formal, x in zip(self.formals, values, strict=True)
        ]
        routine = cx.lowering.routine(self.ref, self.modes[:-1], shapes, cx.span)
        activity = Activity.of(cx, routine, self.formals, self.wrt)
        tracked = tensors.tracked(cx, routine)
        function = cx.lowering.derivative(routine.function, mode, activity.inputs, activity.outputs, tracked)
        cx.uses.differentiates = True
        derived = activity.forward_ports() if mode == "fwd" else activity.backward_ports()
        return Routine(function, derived, routine.uses), activity

    def rates(self, activity: Activity, differentials: Sequence[Leaves]) -> list[Leaves]:
        rows = zip(self.formals, activity.ports, differentials, strict=True)
        return [pairs.rates_of(self.cx, formal.type, {**port.entry, **port.shape}, x) for formal, port, x in rows]

    def forward(self, arguments: Sequence[Leaves]) -> list[Leaves]:
        values, differentials = zip(*map(self.halves, self.formals, arguments), strict=True)
        routine, activity = self.declare(values)
        outputs = ports.call(
            self.cx, routine, [*values, *self.rates(activity, differentials)], self.reusable, self.no_diff
        )
        tangents = outputs[len(values) :]
        return [
            {} if formal.direction == "in" else paired(self.cx, formal, value, rates)
            for formal, value, rates in zip(self.formals, outputs, tangents, strict=False)
        ]

    def backward(self, arguments: Sequence[Leaves]) -> list[Leaves]:
        order, count = backward_order(self.formals), len(self.formals)
        given = dict(zip(order, arguments, strict=True))
        values, differentials = zip(
            *(
                ({}, given.get(k, {})) if x.direction == "out" else self.halves(x, given[k])
                for k, x in enumerate(self.formals)
            ),
            strict=True,
        )
        routine, activity = self.declare(values)
        rates = self.rates(activity, differentials)
        shadows = [
            {path: x[path] for path in x.keys() & port.shape}
            for port, x in zip(routine.ports[count:], rates, strict=False)
        ]
        cotangents = [{path: x[path] for path in x.keys() - shadow} for x, shadow in zip(rates, shadows, strict=True)]
        outputs = ports.call(
            self.cx, routine, [*values, *shadows, *cotangents, *[{}] * count], self.reusable, self.no_diff
        )
        gradients = [outputs[count + k] | outputs[3 * count + k] if activity.asked[k] else {} for k in range(count)]
        updated = [
            paired(self.cx, self.formals[k], values[k], gradients[k])
            if self.formals[k].direction != "out" and self.formals[k].differentiability == "value"
            else given[k]
            for k in order
        ]
        return [{}, *updated]


def paired(cx: Context, formal: Formal, value: Leaves, rates: Leaves) -> Leaves:
    """What stands for a parameter or a result in the signature of a derivative."""
    match formal.differentiability:
        case "value":
            return pairs.join(value, pairs.differential_of(cx, formal.type, value, rates))
        case "pointer":
            return pairs.join(pairs.without_shadows(value), pairs.shadow_of(cx, formal.type, value))
        case _:
            return value

"""What a kernel computes for one element: a function or one of its derivatives, and what feeds each parameter."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from slangdiff.abi.kernels import Request, Role
from slangdiff.abi.signature import Export, Global, Port
from slangdiff.ir.nodes import Derivative, Function, declare
from slangdiff.kernel import tensors


@dataclass(frozen=True)
class Feed:
    """The next parameters: one per leaf of `port`. Slots that are `kept` are then written to an array of that role."""

    port: Port
    source: Role | Literal["zero", "one"]
    kept: Role | None = None


@dataclass(frozen=True)
class ElementWork:
    function: Function
    feeds: list[Feed]
    yields: list[tuple[Port, Role | None]]  # where the results go, one per leaf
    buffers: tuple[Global, ...] = ()  # that it needs besides the export's


def plan_task(export: Export, request: Request) -> ElementWork:
    ports, kind = export.ports, request.kind
    feeds = [
        Feed(
            port,
            "input" if port.is_input else "zero",
            "output" if port.is_output and kind.shows_outputs and port.field.axes else None,
        )
        for port in ports
        if port.params
    ]
    primal = ElementWork(export.function, feeds, [(port, "output") for port in ports if port.results])
    if not kind.level:
        return primal
    if kind.is_forward:
        forward = _forward(export, request, primal)
        return _twice_forward(export, request, forward) if request.second_tangents else forward
    gradient = _backward(export, request, primal)
    return _along_tangents(export, request, gradient) if kind.is_second_order else gradient


def _positions(ports: list[Port], which: Literal["params", "results"]) -> tuple[int, ...]:
    return tuple(k for port in ports for k in getattr(port, which))


def _forward(export: Export, request: Request, primal: ElementWork) -> ElementWork:
    ports = [port for port in export.ports if port.differentiable]
    given = [port for port in ports if port.is_input and port.field.path in request.tangents]
    inputs = [port for port in ports if port in given or (port.is_output and port.field.axes)]
    outputs = [port for port in ports if port.results]
    feeds = [
        Feed(
            port,
            "tangent" if port in given else "zero",
            "output_tangent" if port.is_output and port.field.axes else None,
        )
        for port in inputs
    ]
    positions = _positions(inputs, "params"), _positions(outputs, "results")
    derivative = Derivative(export.function, "fwd", *positions, tensors.tracked(export, request))
    return ElementWork(
        declare(derivative), primal.feeds + feeds, primal.yields + [(x, "output_tangent") for x in outputs]
    )


def _twice_forward(export: Export, request: Request, forward: ElementWork) -> ElementWork:
    """Forward mode over `forward`. Only the tangents of its tangents are kept."""
    inputs: list[int] = []
    tangents: list[Feed] = []
    position = 0
    for feed in forward.feeds:
        leaves = len(feed.port.field.leaves)
        is_given = feed.source == "input" and feed.port.field.path in request.second_tangents
        if is_given or (feed.kept and feed.port.differentiable):
            inputs += range(position, position + leaves)
            kept = feed.kept if feed.kept == "output_tangent" else None
            tangents.append(Feed(feed.port, "second_tangent" if is_given else "zero", kept))
        position += leaves
    function, (pairs, buffers) = forward.function, tensors.along_second_tangents(export, request)
    outputs = range(len(export.function.results), len(function.results))
    derivative = Derivative(function, "fwd", tuple(inputs), tuple(outputs), pairs)
    feeds = [Feed(feed.port, feed.source) for feed in forward.feeds]
    dropped: list[tuple[Port, Role | None]] = [(port, None) for port, _ in forward.yields]
    yields = [(port, role) for port, role in forward.yields if role == "output_tangent"]
    return ElementWork(declare(derivative), feeds + tangents, dropped + yields, tuple(buffers))


def _backward(export: Export, request: Request, primal: ElementWork) -> ElementWork:
    ports = [port for port in export.ports if port.differentiable]
    # If so, the one scalar output has the cotangent 1.
    is_seeded = (request.kind.sums_output or request.kind.is_second_order) and not request.cotangents
    seeded = [port for port in ports if port.is_output and (is_seeded or port.field.path in request.cotangents)]
    wanted = [port for port in ports if port.is_input and port.field.path in request.wrt]
    inputs = [port for port in ports if port in wanted or (port in seeded and port.field.axes)]
    outputs = [port for port in seeded if port.results]
    feeds = [
        Feed(port, "cotangent" if port in seeded else "zero", "gradient" if port in wanted else None)
        for port in inputs
        if port.field.axes
    ]
    feeds += [Feed(port, "one" if is_seeded else "cotangent") for port in outputs]
    with_results = request.kind.sums_output
    positions = _positions(inputs, "params"), _positions(outputs, "results")
    derivative = Derivative(export.function, "bwd", *positions, tensors.tracked(export, request), with_results)
    gradients: list[tuple[Port, Role | None]] = [(port, "gradient") for port in inputs if not port.field.axes]
    return ElementWork(declare(derivative), primal.feeds + feeds, primal.yields * with_results + gradients)


def _along_tangents(export: Export, request: Request, gradient: ElementWork) -> ElementWork:
    """Forward mode over `gradient`. The tangents of the gradients take their place."""
    inputs: list[int] = []
    tangents: list[Feed] = []
    position = 0
    for feed in gradient.feeds:
        leaves = len(feed.port.field.leaves)
        is_given = feed.source == "input" and feed.port.field.path in request.tangents
        if is_given or feed.kept:
            inputs += range(position, position + leaves)
            tangents.append(Feed(feed.port, "tangent" if is_given else "zero", feed.kept))
        position += leaves
    function = gradient.function
    pairs, buffers = tensors.second_order(export, request)
    derivative = Derivative(function, "fwd", tuple(inputs), tuple(range(len(function.results))), pairs)
    feeds = [Feed(feed.port, feed.source) for feed in gradient.feeds]
    dropped: list[tuple[Port, Role | None]] = [(port, None) for port, _ in gradient.yields]
    return ElementWork(declare(derivative), feeds + tangents, dropped + gradient.yields, tuple(buffers))

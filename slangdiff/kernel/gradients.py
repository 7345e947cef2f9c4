"""A function that gives a scalar result and its gradient together, in plain types: `float f(vec3 v, out vec3 d_v)`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from slangdiff.abi.kernels import Request
from slangdiff.abi.signature import Export, Parameter, Port, widened
from slangdiff.diagnostics import error
from slangdiff.errors import UnsupportedError
from slangdiff.ir.builder import Builder, Values
from slangdiff.ir.nodes import Function, Value, const, derived_name, fresh
from slangdiff.ir.types import Scalar
from slangdiff.kernel.tasks import plan_task


def with_gradient(export: Export, wrt: Collection[str] | None) -> Export:
    """Its parameters are those of `export`, and then a gradient for each differentiable input among `wrt`."""
    inputs = [x for x in export.parameters if x.differentiable and x.direction != "out" and x.name in (wrt or [x.name])]
    _check(export, inputs)
    ports, primal, taken = export.ports, export.function, {x.name for x in export.parameters}
    sources = [port for port in ports if port.parameter in inputs]
    request = Request(
        "value_and_grad",
        cotangents=frozenset([ports[0].field.path]),
        wrt=frozenset(port.field.path for port in sources if port.differentiable),
    )
    task = plan_task(export, request)

    def shadows(port: Port) -> Values:
        return tuple(fresh(primal.params[k], derived_name(primal.params[k])) for k in port.params)

    params = tuple(map(fresh, primal.params))
    gradients: dict[Port, Values] = {port: shadows(port) for port in sources if port.field.axes}
    b = Builder([*params, *(x for slots in gradients.values() for x in slots)])
    b.span = primal.span
    arrays = [x for feed in task.feeds if feed.kept for x in gradients[feed.port]]
    results = b.call(task.function, [*params, *arrays, const(ports[0].field.scalar, 1)])
    values, rest = results[: len(primal.results)], iter(results[len(primal.results) :])

    def leaves(port: Port) -> list[Value]:
        return [next(rest) if port.differentiable else const(port.field.scalar, 0) for _ in port.params]

    body = b.finish([*values, *(x for port in sources if not port.field.axes for x in leaves(port))])
    outputs = [Parameter(_free(f"d_{x.name}", taken), widened(x.type), "out") for x in inputs]
    function = Function(f"{primal.name}_grad", body, primal.span)
    return replace(export, function=function, parameters=(*export.parameters, *outputs))


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_out"
    taken.add(name)
    return name


def _check(export: Export, inputs: list[Parameter]) -> None:
    result, span = widened(export.result.type), export.function.span
    if not (isinstance(result, Scalar) and export.result.differentiable):
        cause = f"it returns `{export.result.type}`, not one differentiable number"
    elif not inputs:
        cause = "it has no differentiable parameter"
    elif written := [port.parameter.name for port in export.ports if port.is_output and port.field.axes]:
        cause = f"it writes an array in `{written[0]}`"
    else:
        return
    assert span is not None
    raise UnsupportedError([error(f"`{export.name}` has no mode `grad`", span, cause, "use the mode `bwd`")])

"""The derivative of each operation, as other operations.

With inputs x, tangents t and u, and cotangents c, there are five:

    primal(x) = f(x)      fwd(x, t) = J t      bwd(x, c) = c J      hvp(x, c, t) = c H t      curvature(x, t, u) = H t u

Each is linear in all but x, and H is symmetric, so their derivatives are among them, short of the third order.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import FieldPath, within
from slangdiff.errors import CompileError, Error
from slangdiff.frameworks.operations import Operation, Task
from slangdiff.levels import Level
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.values import title

Arrays = Mapping[Key, Any]  # a framework's own
Apply = Callable[[Operation, list[Any]], list[Any]]  # runs an operation in a way that the framework can differentiate
Rules = Mapping[tuple[Task, Role], tuple[Task, Role]]

# For a change in the operands of one role: the task that gives the change in the results, and its role there.
_FORWARD: Rules = {
    ("primal", "input"): ("fwd", "tangent"),
    ("fwd", "input"): ("curvature", "second_tangent"),
    ("fwd", "tangent"): ("fwd", "tangent"),
    ("bwd", "input"): ("hvp", "tangent"),
    ("bwd", "cotangent"): ("bwd", "cotangent"),
    ("hvp", "tangent"): ("hvp", "tangent"),
    ("hvp", "cotangent"): ("hvp", "cotangent"),
}
# For the adjoints of the operands of one role: the task that gives them, and the role there of the results' adjoints.
_REVERSE: Rules = {
    ("primal", "input"): ("bwd", "cotangent"),
    ("fwd", "input"): ("hvp", "cotangent"),
    ("fwd", "tangent"): ("bwd", "cotangent"),
    ("bwd", "input"): ("hvp", "tangent"),
    ("bwd", "cotangent"): ("fwd", "tangent"),
    ("hvp", "tangent"): ("hvp", "tangent"),
    ("curvature", "second_tangent"): ("hvp", "cotangent"),
}
_TAKES: dict[Task, tuple[Role, ...]] = {
    "fwd": ("input", "tangent"),
    "bwd": ("input", "cotangent"),
    "hvp": ("input", "tangent", "cotangent"),
    "curvature": ("input", "tangent", "second_tangent"),
}
_SAID: dict[Any, Any] = {}  # where `warnings` notes what it has shown


def differentiable_results(operation: Operation) -> list[FieldPath]:
    """A function with no derivative claims one for its floats, so that asking for it is an error and not a zero."""
    runner = operation.site.runner
    if operation.task != "primal":
        return list(operation.results)
    is_plain = runner.export.level == Level.NONE
    return [x.field.path for x in runner.binder.outputs if x.differentiable or (is_plain and x.field.scalar.is_float)]


def has_reverse(operation: Operation, role: Role) -> bool:
    return (operation.task, role) in _REVERSE


def warn_of_zeros(operation: Operation, asking: Collection[Key]) -> None:
    """Says which of the operands that ask for a derivative will get none, if no error is going to."""
    runner = operation.site.runner
    if operation.task != "primal" or runner.export.level == Level.NONE:
        return
    binder = runner.binder
    for _, path in asking:
        if path not in binder.differentiable and path not in binder.uniforms and path in binder.fields:
            _warn(operation, f"gives {title(path)} no derivative, though one is asked for", _fix(binder, path))
    floats = [port.field.path for port in binder.outputs if port.field.scalar.is_float]
    if asking and floats and not any(port.differentiable for port in binder.outputs):
        _warn(operation, f"gives no derivative of {title(floats[0])}, though one is asked for", _fix(binder, floats[0]))


def _fix(binder: Binder, path: FieldPath) -> str:
    if not binder.fields[path].scalar.is_float:
        return "make it a float"
    change = "remove its `no_diff`" + ", or make its struct conform to `IDifferentiable`" * (len(path) > 1)
    return f"{change}; if no derivative is wanted, detach the value or stop its gradient before the call"


def _warn(operation: Operation, problem: str, fix: str) -> None:
    """Python points at the shader's own line, and says it once."""
    export = operation.site.runner.export
    assert export.function.span
    warnings.warn_explicit(
        f"`{export.name}` {problem}: {fix}", UserWarning, *export.function.span.place, registry=_SAID
    )


def push_forward(operation: Operation, operands: Arrays, changes: Arrays, apply: Apply) -> dict[FieldPath, Any]:
    """The changes in the results. Those that are left out, there or in `changes`, are zero."""
    results, total = differentiable_results(operation), dict[FieldPath, Any]()
    for role, paths in _by_role(operation, changes if results else ()).items():
        change = {path: changes[role, path] for path in paths}
        for path, term in _follow(_FORWARD, operation, role, operands, change, results, apply).items():
            total[path] = total[path] + term if path in total else term
    return total


def pull_back(
    operation: Operation, operands: Arrays, adjoints: Mapping[FieldPath, Any], wanted: Collection[Key], apply: Apply
) -> dict[Key, Any]:
    """The adjoints of the `wanted` operands, from those of the results. Under `vmap` they are not yet summed."""
    given = {path: adjoints[path] for path in differentiable_results(operation) if path in adjoints}
    return {
        (role, path): adjoint
        for role, paths in _by_role(operation, wanted if given else ()).items()
        for path, adjoint in _follow(_REVERSE, operation, role, operands, given, paths, apply).items()
    }


def _follow(
    rules: Rules,
    operation: Operation,
    role: Role,
    operands: Arrays,
    seeds: Mapping[FieldPath, Any],
    results: list[FieldPath],
    apply: Apply,
) -> dict[FieldPath, Any]:
    if (operation.task, role) not in rules:
        raise operation.too_deep()
    task, seeded = rules[operation.task, role]
    _require(operation.site.runner, Level.FORWARD if task == "fwd" else Level.BACKWARD)
    arrays = {key: array for key, array in operands.items() if key[0] in _TAKES[task] and key[0] != seeded}
    arrays |= {(seeded, path): seed for path, seed in seeds.items()}
    derivative = operation.site.operation(task, tuple(arrays), tuple(results), operation.depth, operation.grids)
    return dict(zip(results, apply(derivative, list(arrays.values())), strict=True))


def _by_role(operation: Operation, keys: Collection[Key]) -> dict[Role, list[FieldPath]]:
    groups: dict[Role, list[FieldPath]] = {}
    for role, path in keys:
        if role != "input" or _carries_derivative(operation.site.runner, path):
            groups.setdefault(role, []).append(path)
    return groups


def _carries_derivative(runner: Runner, path: FieldPath) -> bool:
    """A parameter with none has had its warning."""
    _require(runner, Level.FORWARD)
    binder = runner.binder
    if path in binder.differentiable:
        return True
    if not any(within(path, variable.path) for variable in runner.export.globals):
        return False
    if path in runner.opened(binder.globals_among([".".join(path)])).binder.differentiable:
        return True
    raise Error(
        f"`{runner.export.name}` has no derivative with respect to {title(path)}: make it a differentiable tensor, "
        "give a struct by member, or stop its gradient before the call"
    )


def _require(runner: Runner, level: Level) -> None:
    export = runner.export
    if export.level < level:
        if export.losses:
            raise CompileError(export.losses)
        raise Error(
            f"`{export.name}` ({export.function.span}) is {export.level.shortfall}: "
            "mark it [Differentiable], or stop the gradients of its arguments before the call"
        )

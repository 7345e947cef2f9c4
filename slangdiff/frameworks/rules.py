"""The derivative of each operation, as other operations.

With inputs x, tangents t and cotangents c, there are four:

    primal(x) = f(x)      fwd(x, t) = J t      bwd(x, c) = c J      hvp(x, c, t) = c H t

Each is linear in t and in c, and H is symmetric, so all of their derivatives are among them but for two: the result of
`H t t`, and anything of the third order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import FieldPath, within
from slangdiff.errors import CompileError, Error
from slangdiff.frameworks.operations import Operation, Task
from slangdiff.levels import Level
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.values import title

Arrays = Mapping[Key, Any]  # a framework's own
Apply = Callable[[Operation, list[Any]], list[Any]]  # runs an operation in a way that the framework can differentiate
Rules = Mapping[tuple[Task, Role], tuple[Task, Role]]

# For a change in the operands of one role: the task that gives the change in the results, and its role there.
_FORWARD: Rules = {
    ("primal", "input"): ("fwd", "tangent"),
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
}
_TAKES: dict[Task, tuple[Role, ...]] = {
    "fwd": ("input", "tangent"),
    "bwd": ("input", "cotangent"),
    "hvp": ("input", "tangent", "cotangent"),
}


def differentiable_results(operation: Operation) -> list[FieldPath]:
    """A function with no derivative claims one for its floats, so that asking for it is an error and not a zero."""
    runner = operation.site.runner
    if operation.task != "primal":
        return list(operation.results)
    is_plain = runner.export.level == Level.NONE
    return [x.field.path for x in runner.binder.outputs if x.differentiable or (is_plain and x.field.scalar.is_float)]


def has_reverse(operation: Operation, role: Role) -> bool:
    return (operation.task, role) in _REVERSE


def too_deep(operation: Operation) -> Error:
    return Error(
        f"`{operation.site.runner.export.name}` has first derivatives, and second ones of which at least one is in "
        "reverse mode: for more, nest `fwd_diff` and `bwd_diff` in the shader"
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
        raise too_deep(operation)
    task, seeded = rules[operation.task, role]
    _require(operation.site.runner, Level.FORWARD if task == "fwd" else Level.BACKWARD)
    arrays = {key: array for key, array in operands.items() if key[0] in _TAKES[task] and key[0] != seeded}
    arrays |= {(seeded, path): seed for path, seed in seeds.items()}
    derivative = Operation(operation.site, task, tuple(arrays), tuple(results), operation.depth)
    return dict(zip(results, apply(derivative, list(arrays.values())), strict=True))


def _by_role(operation: Operation, keys: Collection[Key]) -> dict[Role, list[FieldPath]]:
    groups: dict[Role, list[FieldPath]] = {}
    for role, path in keys:
        if role != "input" or _carries_derivative(operation.site.runner, path):
            groups.setdefault(role, []).append(path)
    return groups


def _carries_derivative(runner: Runner, path: FieldPath) -> bool:
    """`no_diff` says that a zero is meant. Nothing says so of a global or a buffer."""
    _require(runner, Level.FORWARD)
    if path in runner.binder.differentiable:
        return True
    if any(within(path, variable.path) for variable in runner.export.globals):
        raise Error(
            f"`{runner.export.name}` has no derivative with respect to {title(path)}, which is a global, a buffer or "
            "a plain tensor: make it a parameter or a differentiable tensor, or stop its gradient before the call"
        )
    return False


def _require(runner: Runner, level: Level) -> None:
    export = runner.export
    if export.level < level:
        if export.losses:
            raise CompileError(export.losses)
        raise Error(
            f"`{export.name}` ({export.function.span}) is {export.level.shortfall}: "
            "mark it [Differentiable], or stop the gradients of its arguments before the call"
        )

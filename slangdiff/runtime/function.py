"""A shader's function as Python sees it: a gufunc with derivatives."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from slangdiff.abi.boxes import USUAL_SAMPLES, Box
from slangdiff.abi.kernels import Task
from slangdiff.abi.signature import RESULT, VOID, Export, FieldPath
from slangdiff.compilation import Compilation
from slangdiff.errors import ArgumentError, Error
from slangdiff.frameworks import PLAIN, has_torch_tensors, is_compiling, uncompiled
from slangdiff.frameworks.operations import Site, leaves
from slangdiff.ir.types import BOOL
from slangdiff.levels import Level
from slangdiff.runtime import destinations, introspection
from slangdiff.runtime.binding import Arguments
from slangdiff.runtime.jacobians import jacobian_blocks
from slangdiff.runtime.memory import viewed
from slangdiff.runtime.runner import Results, Runner
from slangdiff.runtime.selection import Settings
from slangdiff.runtime.structs import nest
from slangdiff.runtime.values import describe, look_up, shown

if TYPE_CHECKING:
    from slangdiff.front.sema.model.symbols import FunctionRef

Names = str | Iterable[str] | None
Gradients = dict[str, Any]


class Function:
    """Call it with arguments by position or by name. Their trailing axes are their types, and the rest is the batch.

    In the methods, `args` and `tangents` are tuples, or dicts by name, and `wrt` names the gradients that are wanted.
    """

    def __init__(self, compilation: Compilation, ref: FunctionRef, settings: Settings) -> None:
        self.__name__ = str(ref)
        self.__doc__ = introspection.documentation(ref.function.span)
        self._compilation = compilation
        self._ref = ref
        self._settings = settings

    def __repr__(self) -> str:
        return f"<slangdiff function {self.__name__} at {self._ref.function.span}>"

    @property
    def __signature__(self) -> inspect.Signature:
        return introspection.signature(self._export, self._runner.binder)

    def __reduce__(self) -> tuple[Any, ...]:
        from slangdiff.runtime.pickling import Recipe, restore_function

        compilation = self._compilation
        return restore_function, (Recipe.of(compilation, self._settings), compilation.selectors[self._ref])

    def __deepcopy__(self, _: object) -> Function:
        return self

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if is_compiling():
            from slangdiff.frameworks.pytorch import dynamo

            return dynamo.call(self, args, named)
        runner = self._runner
        binder = runner.binder
        if destinations.KEYWORD not in named and PLAIN.issuperset(map(type, (*args, *named.values()))):
            return self._outputs(runner.run("primal", binder.bind(binder.by_name(args, named))))
        values, wholes = destinations.taken(binder, args, named)
        targets = destinations.by_field(binder, wholes) if wholes else {}
        if has_torch_tensors(binder, values, targets):
            from slangdiff.frameworks.pytorch import calls

            results = calls.call(self._site, leaves(binder, values), targets)
            return binder.pack(dict(zip(binder.output_paths, results, strict=True)), wholes)
        targets = {path: viewed(array) for path, array in targets.items()}
        bound = binder.bind(values, targets)
        bound.out = {("output", path): array for path, array in targets.items()}
        for path, array in targets.items():
            part = binder.fields[path]
            destinations.check_array(
                array, path, runner.plan("primal", bound, frozenset()).batch + part.shape, part.scalar
            )
        return self._outputs(runner.run("primal", bound), wholes)

    @uncompiled
    def jvp(self, args: Any, tangents: Any) -> tuple[Any, Any]:
        """The results, and their derivatives along `tangents`. A tangent that is left out is zero."""
        runner, bound, _ = self._bind("jvp", Level.FORWARD, args, (), tangents)
        runner.binder.add_tangents(bound, tangents)
        results = runner.run("fwd", bound)
        return self._outputs(results), self._output_tangents(results)

    @uncompiled
    def vjp(self, args: Any, cotangent: Any, wrt: Names = None, out: Mapping[str, Any] | None = None) -> Gradients:
        """The gradients, by name, of the results weighted by `cotangent`. Those named in `out` are written there."""
        if out is not None and out.__class__ is not dict and not isinstance(out, Mapping):
            raise ArgumentError(f"`out` must be a dict of arrays by name, but got {describe(out)}")
        runner, bound, chosen = self._bind("vjp", Level.BACKWARD, args, wrt)
        binder = runner.binder
        binder.add_cotangents(bound, cotangent)
        binder.add_out(bound, out or {}, chosen)
        results = runner.run("bwd", bound, chosen)
        if out and len(out) == len(chosen) and bound.out.keys() == {("gradient", (name,)) for name in out}:
            return {path[0]: out[path[0]] for path in binder.differentiable if path in chosen}
        whole = {name: array for name, array in (out or {}).items() if hasattr(array, "dtype")}
        partial = {path[0] for path in chosen if path[0] in whole and look_up(whole, path) is None}
        return _gradients(runner, bound, results, chosen) | {
            name: x for name, x in whole.items() if name not in partial
        }

    @uncompiled
    def pullback(self, args: Any, wrt: Names = None) -> tuple[Any, Callable[[Any], Gradients]]:
        """The results, and a function from a cotangent to gradients, which keeps its own copy of the arguments."""
        runner, bound, chosen = self._bind("pullback", Level.BACKWARD, args, wrt)
        saved = runner.snapshot(bound)

        @uncompiled
        def back(cotangent: Any) -> Gradients:
            again = saved.fork()
            runner.binder.add_cotangents(again, cotangent)
            return _gradients(runner, again, runner.run("bwd", again, chosen), chosen)

        return self._outputs(runner.run("primal", Arguments(saved.arrays, bound.buffers))), back

    @uncompiled
    def value_and_grad(self, args: Any, wrt: Names = None) -> tuple[Any, Gradients]:
        """The sum of a scalar result over the batch, and its gradients, in one pass."""
        results, gradients = self._of_scalar("value_and_grad", args, wrt)
        return self._outputs(results, is_sum=True), gradients

    @uncompiled
    def hvp(self, args: Any, tangents: Any, wrt: Names = None) -> Gradients:
        """The Hessian of a scalar result, summed over the batch, times `tangents`."""
        return self._of_scalar("hvp", args, wrt, tangents)[1]

    @uncompiled
    def jacobian(self, args: Any, wrt: Names = None) -> Gradients:
        """By name, the derivatives of each element's result, with the shape batch + result + parameter."""
        runner, bound, chosen = self._bind("jacobian", Level.FORWARD, args, wrt)
        _, memory = runner.place(bound)
        blocks = jacobian_blocks(runner, bound, chosen, memory)
        binder, outputs = runner.binder, self._tangent_paths
        return nest(
            (source, binder.pack({output: memory.result(blocks[source, output]) for output in outputs}))
            for source in binder.differentiable
            if source in chosen
        )

    @uncompiled
    def averaged(self, place: str, size: Any, samples: int = USUAL_SAMPLES) -> Function:
        """Its mean over a box around the parameter `place`, whose first derivatives include the movement of jumps."""
        from slangdiff.runtime.averaged import Averaged

        return Averaged(self, Box.around(self._export, place, size, samples))

    @uncompiled
    def dispatch(self, threads: int | Iterable[int], /, **named: Any) -> None:
        """Runs a compute entry point on `threads` threads in all, along up to three axes. Buffers change in place."""
        runner = self._dispatcher
        values = runner.binder.by_name((), named)
        if has_torch_tensors(runner.binder, values):
            from slangdiff.frameworks.pytorch import calls

            calls.outside_autograd(runner.binder, values, lambda arrays: self.dispatch(threads, **arrays))
        else:
            runner.run("dispatch", runner.binder.bind(values), grid=_grid(threads))

    @property
    def _export(self) -> Export:
        return self._compilation.export(self._ref)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._compilation, self._export, self._settings)

    @cached_property
    def _site(self) -> Site:
        return Site(self._runner)

    @cached_property
    def _dispatcher(self) -> Runner:
        is_bare = not self._export.parameters and self._export.result.type == VOID  # to Slang, groups of one thread
        if self._export.group_size is None and not is_bare:
            raise Error(f"`{self.__name__}` is not a compute entry point: call it, or mark it [numthreads(x, y, z)]")
        return Runner(self._compilation, self._export, self._settings, dispatched=True)

    @cached_property
    def _tangent_paths(self) -> list[FieldPath]:
        """A struct's derivative has only its differentiable members. Any other result has one, if only zeros."""
        return [x.field.path for x in self._runner.binder.outputs if x.differentiable or len(x.field.path) == 1]

    def _bind(
        self, method: str, level: Level, args: Any, wrt: Names, tangents: Any = None
    ) -> tuple[Runner, Arguments, frozenset[FieldPath]]:
        """The runner that has the derivatives which are asked for, its arguments, and the fields that `wrt` names."""
        runner = self._runner.requiring(level, method)
        if runner.binder.has_globals:
            wrt = [wrt] if isinstance(wrt, str) else list(wrt) if isinstance(wrt, Iterable) else wrt
            names = [*(wrt if isinstance(wrt, list) else ()), *runner.binder.given_tangents(tangents)]
            runner = runner.opened(runner.binder.globals_among(names))
        binder = runner.binder
        bound = binder.bind(binder.unpack(args))
        return runner, bound, binder.select(wrt, bound)

    def _of_scalar(self, task: Task, args: Any, wrt: Names, tangents: Any = None) -> tuple[Results, Gradients]:
        runner, bound, chosen = self._bind(task, Level.BACKWARD, args, wrt, tangents)
        binder = runner.binder
        parts = [port.field for port in binder.outputs]
        if len(parts) != 1 or parts[0].shape or not parts[0].scalar.is_float or len(parts[0].path) > 1:
            given = [f"{x.type}" if x.name == RESULT else f"{x.direction} {x.type} {x.name}" for x in binder.results]
            raise ArgumentError(
                f"`{task}` wants a function whose one result is a scalar float, "
                f"but `{self.__name__}` gives {', '.join(given) or 'nothing'}: use `vjp` or `jacobian`"
            )
        binder.add_tangents(bound, tangents)
        results = runner.run(task, bound, chosen)
        return results, _gradients(runner, bound, results, chosen)

    def _outputs(self, results: Results, targets: Mapping[str, Any] | None = None, is_sum: bool = False) -> Any:
        binder, memory = self._runner.binder, results.memory
        values = {}
        for port in binder.outputs:
            array = results.arrays["output", port.field.path]
            if port.field.scalar is BOOL or (port.field.is_half and not is_sum):
                array = memory.copy(array, array.shape, shown(port.field))
            values[port.field.path] = memory.result(array)
        return binder.pack(values, targets)

    def _output_tangents(self, results: Results) -> Any:
        binder, memory = self._runner.binder, results.memory
        values = {}
        for path in self._tangent_paths:
            array = results.arrays.get(("output_tangent", path))
            if array is None:
                primal = results.arrays["output", path]
                array = memory.zeros(primal.shape, primal.dtype)
            values[path] = memory.result(array)
        return binder.pack(values)


def _gradients(runner: Runner, bound: Arguments, results: Results, wrt: frozenset[FieldPath]) -> Gradients:
    paths = [path for path in runner.binder.differentiable if ("gradient", path) in results.arrays]
    found, textures, memory = {}, runner.binder.textures, results.memory
    for path in (path for path in paths if path in wrt):
        array = results.arrays["gradient", path]
        found[path] = textures[path].gradient(bound, array, memory) if path in textures else memory.result(array)
    return nest(found.items())


def _grid(threads: Any) -> tuple[int, ...]:
    """The threads along z, y and x."""
    sizes = list(threads) if isinstance(threads, tuple | list) or np.ndim(threads) else [threads]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise ArgumentError(f"`dispatch` wants one to three counts of threads, none negative, but got {threads!r}")
    return tuple(int(size) for size in reversed([*sizes, 1, 1][:3]))

"""slangtorch's interface, on any device: `import slangdiff.slangtorch as slangtorch`.

Kernels take PyTorch tensors, on the CPU or CUDA, or NumPy arrays, and write to them in place.
The names are slangtorch's, which is why they are not in Python's style.
"""

from __future__ import annotations

import os
from collections import namedtuple
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from numbers import Integral
from typing import Any, NamedTuple

from slangdiff.abi.kernels import Task
from slangdiff.abi.signature import ArrayType, DataType, FieldPath, StructType, TensorType
from slangdiff.diagnostics import near_miss
from slangdiff.errors import ArgumentError, Error
from slangdiff.frameworks import has_torch_tensors, host_code, uncompiled
from slangdiff.levels import Level
from slangdiff.runtime.module import Library, UnknownName, load
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.values import innermost, listing, title

__all__ = ["loadModule"]

_KERNEL_ATTRIBUTES = ("AutoPyBindCUDA", "CudaKernel", "CUDAKernel")
_HOST_ATTRIBUTE = "TorchEntryPoint"
_LEVELS: dict[Task, Level] = {"dispatch": Level.NONE, "fwd": Level.FORWARD, "bwd": Level.BACKWARD}
_CUDA_OPTIONS = ("skipNinjaCheck", "slangGenLineInfo", "cudaFastMath", "cudaGenLineInfo", "extraCudaFlags")


class DiffTensorView(NamedTuple):
    value: Any
    grad: Any = None


def loadModule(
    fileName: str | os.PathLike[str],
    skipSlang: object = None,
    verbose: bool = False,
    defines: Mapping[str, object] | None = None,
    includePaths: Iterable[str | os.PathLike[str]] = (),
    *,
    extraSlangFlags: Iterable[str] = (),
    **options: Any,
) -> Module:
    """Checks a Slang file, and returns its kernels and structs.

    Options for the CUDA build are ignored, and the others, such as `device`, are those of `slangdiff.load`.
    """
    macros, folders = dict(defines or {}), list(includePaths or ())
    flags = iter(extraSlangFlags or ())
    for flag in flags:
        if flag[:2] == "-D":
            name, _, value = (flag[2:] or next(flags, "")).partition("=")
            macros[name] = value
        elif flag[:2] == "-I":
            folders.append(flag[2:] or next(flags, ""))
    ours = {name: value for name, value in options.items() if name not in _CUDA_OPTIONS}
    return Module(load(fileName, include_dirs=folders, defines=macros, **ours).__library__)


class Module:
    DiffTensorView = DiffTensorView

    def __init__(self, library: Library) -> None:
        self.__library__ = library

    def __dir__(self) -> list[str]:
        return self.__library__.compilation.marked(*_KERNEL_ATTRIBUTES, _HOST_ATTRIBUTE)

    @uncompiled
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        library = self.__library__
        if name not in library.names:
            self.__dict__[name] = self.__struct(name)
        else:
            kind = EntryPoint if library.compilation.has_attribute(name, _HOST_ATTRIBUTE) else Kernel
            self.__dict__[name] = kind(library, name)
        return self.__dict__[name]

    def __struct(self, name: str) -> type:
        members = self.__library__.compilation.members(name)
        if members is None:
            hint = near_miss(name, dir(self)) or f"its kernels are {listing(dir(self))}"
            raise UnknownName(f"{self.__library__.file} has no kernel or struct `{name}`: {hint}")
        return namedtuple(name, members, rename=True)


class Kernel:
    """Calling it, or one of its derivatives, binds the arguments. Nothing runs until `launchRaw`."""

    def __init__(self, library: Library, name: str) -> None:
        compilation = library.compilation
        if not compilation.has_attribute(name, *_KERNEL_ATTRIBUTES):
            raise UnknownName(
                f"`{name}` ({compilation.place(name)}) is not a kernel: mark it [AutoPyBindCUDA] [CUDAKernel]"
            )
        self._library, self._name = library, name

    def __call__(self, /, *positional: Any, **named: Any) -> Launch:
        return self._bind("dispatch", positional, named)

    def fwd(self, /, *positional: Any, **named: Any) -> Launch:
        """A `DiffTensorView` that is given as `(value, tangent)` has its tangent read or written."""
        return self._bind("fwd", positional, named)

    def bwd(self, /, *positional: Any, **named: Any) -> Launch:
        """A `DiffTensorView` that is given as `(value, grad)` has its gradient added to, or consumed."""
        return self._bind("bwd", positional, named)

    @cached_property
    def _runner(self) -> Runner:
        return self._library.dispatcher(self._name)

    @uncompiled
    def _bind(self, task: Task, positional: tuple[Any, ...], named: dict[str, Any]) -> Launch:
        return Launch(self._runner, task, positional, named)


class EntryPoint:
    """Calling it runs its code on the host, and the kernels that it launches on the device."""

    def __init__(self, library: Library, name: str) -> None:
        self._dispatcher = cache(library.dispatcher)
        self._runner = runner = library.dispatcher(name)
        if runner.export.globals:
            raise Error(
                f"`{name}` ({library.compilation.place(name)}) is host code, so it cannot take or read "
                f"{title(runner.export.globals[0].path)}: pass a `TorchTensor` or a number"
            )
        with library.compilation.working():
            self._function = library.compilation.pipeline.finish(runner.export.function)

    @uncompiled
    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        export, values = self._runner.export, self._runner.binder.by_name(positional, named)
        if missing := [x.name for x in export.parameters if x.name not in values]:
            raise ArgumentError(f"`{export.name}` is missing its argument `{missing[0]}`")
        return host_code.run(export, self._function, values, self._launch)

    def _launch(self, kernel: Any, task: Task, arguments: list[Any], block: list[int], grid: list[int]) -> None:
        Launch(self._dispatcher(kernel), task, arguments, {}).launchRaw(block, grid)


class Launch:
    def __init__(self, runner: Runner, task: Task, positional: Collection[Any], named: Mapping[str, Any]) -> None:
        self._runner = runner.requiring(_LEVELS[task], task)
        self._task = task
        known = {variable.path[0]: variable.type for variable in runner.export.globals if len(variable.path) == 1}
        known |= {name: parameter.type for name, parameter in runner.binder.parameters.items()}
        values = runner.binder.by_name(positional, named)
        values = {name: _by_member(x, known.get(name), (name,)) for name, x in values.items()}
        if has_torch_tensors(runner.binder, values):
            from slangdiff.frameworks.pytorch.arrays import shared_arrays

            values = shared_arrays(runner.binder, values)
        self._bound = runner.binder.bind(values)

    @uncompiled
    def launchRaw(self, blockSize: Iterable[int], gridSize: Iterable[int]) -> None:
        """Runs `gridSize` groups of `blockSize` threads, and returns when they have finished, unless on CUDA."""
        block, grid = _extent(blockSize, "blockSize", 1), _extent(gridSize, "gridSize", 0)
        self._bound.group_shape = block
        threads = tuple(size * count for size, count in zip(block, grid, strict=True))
        self._runner.run(self._task, self._bound, grid=threads[::-1])


def _extent(given: Any, name: str, least: int) -> tuple[int, int, int]:
    sizes = list(given) if isinstance(given, tuple | list) else []
    if len(sizes) != 3 or not all(isinstance(size, Integral) and int(size) >= least for size in sizes):
        raise ArgumentError(f"`{name}` wants three integers of at least {least}, but got {given!r}")
    x, y, z = map(int, sizes)
    return x, y, z


def _by_member(value: Any, type: DataType | None, path: FieldPath) -> Any:
    """`value` with a dict for each struct that slangtorch lets be a tuple of its members."""
    if isinstance(type, StructType) and isinstance(value, tuple | list):
        if len(value) != len(type.members):
            names = listing(name for name, _ in type.members)
            raise ArgumentError(f"{title(path)} has type {type}, so it wants {names}, but got {len(value)} values")
        value = {name: member for (name, _), member in zip(type.members, value, strict=True)}
    if isinstance(value, Mapping):
        struct = innermost(type.element if isinstance(type, TensorType) else type) if type else None
        members = dict(struct.members) if isinstance(struct, StructType) else {}
        return {name: _by_member(member, members.get(name), (*path, name)) for name, member in value.items()}
    if isinstance(value, tuple | list):
        items = [_by_member(item, type.element if isinstance(type, ArrayType) else None, path) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value

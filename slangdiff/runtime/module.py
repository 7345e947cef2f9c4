"""Loading a shader. A module has no attributes of its own, so that none can hide one of the shader's names."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slangdiff.backends import DEFAULT
from slangdiff.compilation import Arithmetic, Compilation
from slangdiff.diagnostics import Diagnostic, near_miss
from slangdiff.errors import ArgumentError
from slangdiff.frameworks import is_compiling
from slangdiff.front.sema.program import Reading, check_file, check_text
from slangdiff.runtime.device import Preference
from slangdiff.runtime.function import Function
from slangdiff.runtime.runner import Runner
from slangdiff.runtime.selection import Settings
from slangdiff.runtime.values import describe, listing

if TYPE_CHECKING:
    from slangdiff.front.sema.model.symbols import FunctionRef

FilePath = str | os.PathLike[str]


class UnknownName(ArgumentError, AttributeError, KeyError):
    """Python's protocols want an AttributeError from `module.name`, and a KeyError from `module["name"]`."""

    def __str__(self) -> str:
        return str(self.args[0])


class _Found:
    """Holds what has been looked up, in attributes: `torch.compile` would not see a dict grow while it traces."""


class Library:
    """The functions of one source, each made once."""

    def __init__(self, compilation: Compilation, settings: Settings) -> None:
        self.compilation = compilation
        self.file = compilation.program.sources[0].name
        self.settings = settings
        self._by_ref: dict[FunctionRef, Function] = {}
        self._found = _Found()

    @cached_property
    def names(self) -> frozenset[str]:
        with self.compilation.working():
            return frozenset(self.compilation.program.names())

    def function(self, ref: FunctionRef) -> Function:
        return self._by_ref.setdefault(ref, Function(self.compilation, ref, self.settings))

    def dispatcher(self, function: str | FunctionRef) -> Runner:
        """Runs a function on the threads of a grid, whether or not it is marked as an entry point."""
        compilation = self.compilation
        ref = compilation.find(function) if isinstance(function, str) else function
        return Runner(compilation, compilation.export(ref), self.settings, dispatched=True)

    def differentiable(self) -> list[Function]:
        refs = self.compilation.differentiable()
        if not refs:
            raise self.compilation.nothing_differentiable()
        return list(map(self.function, refs))

    def find(self, name: str) -> Function:
        function: Function = self._kept("function", name)
        return function

    def member(self, prefix: str, name: str) -> Function | Module:
        """A function, or the module of a type or a namespace."""
        member: Function | Module = self._kept("member", prefix, name)
        return member

    def _kept(self, kind: str, *names: str) -> Any:
        if is_compiling():
            from slangdiff.frameworks.pytorch import dynamo

            if not dynamo.beforehand(self, "_kept", kind, *names):
                return dynamo.outside(self._kept, kind, *names)
        key = f"{kind} {''.join(names)}"
        if not hasattr(self._found, key):
            setattr(self._found, key, getattr(self, f"_{kind}")(*names))
        return getattr(self._found, key)

    def _member(self, prefix: str, name: str) -> Function | Module:
        if prefix + name in self.names:
            return self.find(prefix + name)
        known = dir(Module(self, prefix))
        if name in known:
            return Module(self, f"{prefix}{name}.")
        hint = near_miss(name, known) or f"it has {listing(known)}"
        raise UnknownName(f"{self.file} has no function `{prefix}{name}`: {hint}")

    def _function(self, name: str) -> Function:
        try:
            return self.function(self.compilation.find(name))
        except ArgumentError as error:
            if name in self.names:  # it is there, but overloaded or generic
                raise
            raise UnknownName(str(error)) from None


class Module:
    """The functions of a shader: `module.brdf`, `module.Sphere.distance`, `module["sum<8>"]`."""

    __slots__ = ("__library__", "__prefix__", "__weakref__")

    def __init__(self, library: Library, prefix: str = "") -> None:
        self.__library__ = library
        self.__prefix__ = prefix  # that of a type or a namespace, with its dot

    def __repr__(self) -> str:
        return f"<slangdiff module {self.__library__.file}{self.__prefix__ and ': '}{self.__prefix__[:-1]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from slangdiff.runtime.pickling import Recipe, restore_module

        library = self.__library__
        return restore_module, (Recipe.of(library.compilation, library.settings), self.__prefix__)

    def __deepcopy__(self, _: object) -> Module:
        return self

    def __getitem__(self, name: str) -> Function:
        if not isinstance(name, str):
            raise ArgumentError(f"a module is indexed by the name of a function, but got {describe(name)}")
        return self.__library__.find(self.__prefix__ + name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        return self.__library__.member(self.__prefix__, name)

    def __dir__(self) -> list[str]:
        return sorted({name.partition(".")[0] for name in self})

    def __iter__(self) -> Iterator[str]:
        names = sorted(self.__library__.names)
        return (name.removeprefix(self.__prefix__) for name in names if name.startswith(self.__prefix__))


def load(
    path: FilePath,
    target: str = DEFAULT,
    *,
    device: Any = None,
    include_dirs: Iterable[FilePath] = (),
    defines: Mapping[str, object] | None = None,
    conformances: Iterable[tuple[str, str, int]] = (),
    optimize: bool = True,
    schedule: Preference = "auto",
    language: str | None = None,
    vary: Iterable[str] = (),
    precision: str = "single",
    check: bool = False,
) -> Module:
    """Checks a shader, and returns its functions. Each is compiled, and the device chosen, on first use."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"`load` wants the path of a file, but got {describe(path)}")
    settings = Settings(device, schedule, target).checked()
    program = check_file(
        path,
        include_dirs=_folders(include_dirs),
        defines=_macros(defines),
        conformances=conformances or (),
        reading=Reading(language, _names(vary)),
    )
    return Module(Library(Compilation(program, optimize, warn, _arithmetic(precision, check)), settings))


def loads(
    text: str,
    target: str = DEFAULT,
    *,
    device: Any = None,
    include_dirs: Iterable[FilePath] = (),
    defines: Mapping[str, object] | None = None,
    conformances: Iterable[tuple[str, str, int]] = (),
    optimize: bool = True,
    schedule: Preference = "auto",
    language: str | None = None,
    vary: Iterable[str] = (),
    precision: str = "single",
    check: bool = False,
) -> Module:
    """Like `load`, for source text."""
    if not isinstance(text, str):
        raise ArgumentError(f"`loads` wants source text, but got {describe(text)}")
    settings = Settings(device, schedule, target).checked()
    program = check_text(
        text,
        include_dirs=_folders(include_dirs),
        defines=_macros(defines),
        conformances=conformances or (),
        reading=Reading(language, _names(vary)),
    )
    return Module(Library(Compilation(program, optimize, warn, _arithmetic(precision, check)), settings))


def _arithmetic(precision: object, check: object) -> Arithmetic:
    if not isinstance(precision, str) or precision not in ("single", "double"):
        raise ArgumentError(f"`precision` must be single or double, but got {precision!r}")
    return Arithmetic(precision, bool(check))


def _folders(folders: Any) -> list[FilePath]:
    if folders is None:
        return []
    found = list(folders) if isinstance(folders, Iterable) and not isinstance(folders, str) else [folders]
    for folder in found:
        if not isinstance(folder, str | os.PathLike):
            raise ArgumentError(f"`include_dirs` must be paths, but got {describe(folder)}")
    return found


def _names(vary: Any) -> tuple[str, ...]:
    names = list(vary) if isinstance(vary, Iterable) and not isinstance(vary, str) else [vary] * (vary is not None)
    for name in names:
        if not isinstance(name, str):
            raise ArgumentError(f"`vary` must be names of constants, but got {describe(name)}")
    return tuple(dict.fromkeys(names))


def _macros(defines: Mapping[str, object] | None) -> Mapping[str, object] | None:
    if defines is not None and not isinstance(defines, Mapping):
        raise ArgumentError(f"`defines` must be a dict of values by name, but got {describe(defines)}")
    return defines


def warn(diagnostic: Diagnostic) -> None:
    """Python points at the shader's own line."""
    text = "; ".join(filter(None, (diagnostic.message, diagnostic.cause, diagnostic.fix)))
    warnings.warn_explicit(text, UserWarning, diagnostic.file, diagnostic.line)

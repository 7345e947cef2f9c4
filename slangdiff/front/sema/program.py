"""A checked program, and the questions that later stages ask of it. Every type that goes in or out is concrete."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Rational, Real
from os import PathLike
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from slangdiff.diagnostics import Diagnostic, Source, Span, error
from slangdiff.errors import ArgumentError, CompileError, UnsupportedError
from slangdiff.front.dialects import SLANG
from slangdiff.front.sema import selectors
from slangdiff.front.sema.analysis import instances, lost_derivatives, validate, varied
from slangdiff.front.sema.analysis.marks import Summary
from slangdiff.front.sema.checker import (
    conformance,
    construction,
    derivatives,
    differentials,
    generics,
    headers,
    statements,
    witnesses,
)
from slangdiff.front.sema.loading.library import Builtins, is_named
from slangdiff.front.sema.loading.modules import Loader
from slangdiff.front.sema.loading.modules import Reading as Reading
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import (
    Differentiability,
    Field,
    Function,
    FunctionRef,
    Global,
    GlobalRef,
    Interface,
    Signature,
    Variant,
)
from slangdiff.front.sema.model.types import SPELLINGS, Bindings, InterfaceType, StructType, Type, Value
from slangdiff.front.sema.model.world import Fault, Lacking, World
from slangdiff.front.syntax import ast, source
from slangdiff.levels import Level, Mode
from slangdiff.recursion import deep_recursion

P = ParamSpec("P")
R = TypeVar("R")
StrPath: TypeAlias = str | PathLike[str]
Conformances: TypeAlias = Iterable[tuple[str, str, int]]

_MACRO_NAME = re.compile(r"[^\W\d]\w*(\(.*\))?")
_BRACKETS: dict[type, str] = {tuple: "({})", list: "[{}]", set: "{{{}}}"}


def check_file(
    path: StrPath,
    *,
    include_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | None = None,
    conformances: Conformances = (),
    reading: Reading | None = None,
) -> Program:
    return Program(source.read(Path(path)), include_dirs, defines or {}, conformances, reading or Reading())


def check_text(
    text: str,
    name: str = "<string>",
    *,
    include_dirs: Iterable[StrPath] = (),
    defines: Mapping[str, object] | None = None,
    conformances: Conformances = (),
    reading: Reading | None = None,
) -> Program:
    return Program(source.from_text(text, name), include_dirs, defines or {}, conformances, reading or Reading())


def _checking(method: Callable[Concatenate[Program, P], R]) -> Callable[Concatenate[Program, P], R]:
    """For a method that may check more of the program: any fault is a `CompileError`."""

    @functools.wraps(method)
    def guarded(self: Program, /, *args: P.args, **kwargs: P.kwargs) -> R:
        spellings = SPELLINGS.set(self.dialect.spellings)
        with deep_recursion():
            try:
                result = method(self, *args, **kwargs)
                self._world.raise_errors()
            except Lacking as lack:
                raise self.unsupported(lack.feature, lack.span) from None
            except (Fault, RecursionError) as failure:
                self._world.record(
                    failure if isinstance(failure, Fault) else Fault("this file is nested too deeply", self._start)
                )
                raise self._take_errors() from None
            except CompileError:
                if not self._world.error_count:
                    raise
                raise self._take_errors() from None
            finally:
                SPELLINGS.reset(spellings)
            return result

    return guarded


class Program:
    """A source file with all that it imports, free of errors."""

    def __init__(
        self,
        main: Source,
        include_dirs: Iterable[StrPath],
        defines: Mapping[str, object],
        conformances: Conformances,
        reading: Reading,
    ) -> None:
        self._start = Span(main, 1, 1)
        self._world = World()
        self._world.library = Builtins(self._world)
        folders = [include_dirs] if isinstance(include_dirs, str | PathLike) else include_dirs
        self.include_dirs = [Path(folder) for folder in folders]
        self.defines = _macro_texts(defines)
        self.conformances = list(conformances)
        self.reading = reading
        self.dialect = SLANG  # of the main file, once it is read
        self._load(main, Loader(self._world, self.include_dirs, self.defines, reading))
        self._check()

    @_checking
    def _load(self, main: Source, loader: Loader) -> None:
        loader.load(main)
        self._scope = self._world.modules[0].scope
        self.dialect = self._scope.module.dialect
        self.sources, self.macros, self.literals = loader.sources, loader.macros, loader.literals

    @_checking
    def _check(self) -> None:
        world, macros = self._world, [name for name in self.macros if name not in self.dialect.macros]
        varied.mark(world, [*self.reading.vary, *(each.name for each in self.literals)], macros)
        self._summaries = validate.check_program(world)
        world.raise_errors()
        defined = [each for each in world.symbols if isinstance(each, Function) and each.syntax.body]
        self.functions = [each for each in selectors.callable_functions(world) if each.scope.module is world.modules[0]]
        self.entry_points = [each for each in self.functions if _is_kernel(each)]
        self.variables = [each for each in world.symbols if isinstance(each, Global) and not each.generics]
        self.globals = [each for each in self.variables if _is_state(each)]
        self._instances = instances.Instances(world, [self._conformance(each) for each in self.conformances])
        for function in defined:
            if not function.generics:
                self._instances.visit(FunctionRef(function))

    def _conformance(self, stated: tuple[str, str, int]) -> tuple[InterfaceType, Type, int]:
        if not isinstance(stated, tuple | list) or list(map(type, stated)) != [str, str, int] or stated[2] < 0:
            raise ArgumentError(f'a conformance is like ("IShape", "Sphere", 0), not {stated!r}')
        interface, type_ = (selectors.find_type(self._scope, name) for name in stated[:2])
        if not isinstance(interface, InterfaceType) or not conformance.conforms(self._scope, type_, interface):
            raise ArgumentError(f"`{type_}` does not conform to an interface `{interface}`")
        return interface, type_, stated[2]

    def _take_errors(self) -> CompileError:
        """The errors so far. They are forgotten, since one that a single instance causes leaves the rest usable."""
        world = self._world
        failure = CompileError(world.sorted_diagnostics())
        world.diagnostics = {key: each for key, each in world.diagnostics.items() if each.severity != "error"}
        world.error_count = 0
        return failure

    @property
    def warnings(self) -> list[Diagnostic]:
        return self._world.sorted_diagnostics()

    def names(self) -> list[str]:
        """The qualified names of the functions that `find` knows."""
        return list(dict.fromkeys(each.qualified_name for each in selectors.callable_functions(self._world)))

    @_checking
    def find(self, name: str) -> FunctionRef:
        """The function that a user means by "brdf", "Sphere.distance", "sum<8>" or "lum(float3)"."""
        ref = witnesses.resolve(self._scope, selectors.find_function(self._scope, name), self._start)
        self._instances.visit(ref)
        return ref

    @_checking
    def built_in(self, name: str) -> FunctionRef:
        """The first of the prelude's functions of this name."""
        function = self._world.library.find(name)[0]
        assert isinstance(function, Function)
        return FunctionRef(function)

    def group_size(self, entry_point: Function) -> tuple[int, int, int]:
        return headers.group_size(entry_point)

    @_checking
    def find_type(self, name: str) -> Type:
        return selectors.find_type(self._scope, name)

    def type(self, type_: Type, bindings: Bindings) -> Type:
        return self._apply(type_, bindings) if bindings and (type_.parts or type_ in bindings) else type_

    @_checking
    def _apply(self, type_: Type, bindings: Bindings) -> Type:
        return generics.apply(self._scope, type_, bindings)

    @_checking
    def value(self, value: Value, bindings: Bindings) -> int:
        result = generics.apply_value(self._scope, value, bindings)
        if not isinstance(result, int):
            raise Fault(f"`{result}` is not a compile-time constant", self._start)
        return result

    @_checking
    def holds(self, test: tree.TypeTest, bindings: Bindings) -> bool:
        return self._instances.holds(test, bindings)

    @_checking
    def callee(self, ref: FunctionRef, bindings: Bindings) -> FunctionRef:
        """The function that a call runs. For a requirement it is the witness, with exactly the same signature."""
        concrete = FunctionRef(ref.function, generics.apply_all(self._scope, ref.arguments, bindings))
        resolved = witnesses.resolve(self._scope, concrete, ref.function.span)
        self._instances.check_assertions(resolved)
        return resolved

    @_checking
    def variable(self, ref: GlobalRef, bindings: Bindings) -> GlobalRef:
        concrete = GlobalRef(ref.variable, generics.apply_all(self._scope, ref.arguments, bindings))
        return witnesses.resolve_global(self._scope, concrete)

    @_checking
    def body(self, function: Function) -> tree.Body:
        """The code of a function, in terms of its generic parameters."""
        return statements.body(function)

    @_checking
    def signature(self, ref: FunctionRef, modes: tuple[Mode, ...] = ()) -> Signature:
        """That of a function, or of its derivative. Directions are right even if `ref` is still generic."""
        key = ("signature", ref, modes)
        if key not in self._world.memo:
            self._world.memo[key] = derivatives.derive(self._scope, headers.specialised(self._scope, ref), modes)
        signature: Signature = self._world.memo[key]
        return signature

    @_checking
    def level(self, ref: FunctionRef) -> Level:
        return derivatives.level(self._scope, ref)

    def differentiates_body(self, ref: FunctionRef, mode: Mode) -> bool:
        """Whether the body gives the derivative in a mode with no custom one. If not, `refusal` may say why."""
        return derivatives.own_level(ref.function) >= derivatives.LEVELS[mode] and not self.refusal(ref)

    def is_inferred(self, function: Function) -> bool:
        """Whether its body decides its level."""
        return function in self._world.inferred

    def shortfall(self, function: Function) -> list[Diagnostic]:
        """Why an inferred level is no higher."""
        return self._world.losses.get(function, [])

    def refusal(self, ref: FunctionRef) -> list[Diagnostic]:
        """The derivatives that a body loses. Only a function with a custom derivative gets through loading with any."""
        summary = self._summaries.get(ref.function)
        return summary.errors if summary else []

    @_checking
    def tensor_losses(self, function: Function) -> list[Diagnostic]:
        """The derivatives that a body would lose if every tensor had one, and not only those that Slang says."""
        if "tensor losses" not in self._world.memo:
            known: dict[Function, Summary] = {}
            for each, summary in self._summaries.items():
                known[each] = lost_derivatives.summarise(each, summary.level, known, all_tensors=True)
            self._world.memo["tensor losses"] = known
        found: Summary = self._world.memo["tensor losses"].get(function, Summary())
        return found.errors

    @_checking
    def custom_derivative(self, ref: FunctionRef, mode: Mode) -> FunctionRef | None:
        return derivatives.custom(self._scope, ref, mode)

    @_checking
    def primal_substitute(self, ref: FunctionRef) -> FunctionRef | None:
        return derivatives.custom(self._scope, ref, derivatives.SUBSTITUTE)

    @_checking
    def default_values(self, function: Function) -> list[tree.Expr | None]:
        """For each parameter, `this` included, the value that it takes if none is passed."""
        return [*[None] * function.takes_this, *headers.default_values(function)]

    @_checking
    def global_type(self, ref: GlobalRef) -> Type:
        return generics.apply(self._scope, headers.variable_type(ref.variable), ref.bindings)

    def variable_type(self, variable: Global) -> Type:
        return self.global_type(GlobalRef(variable))

    @_checking
    def spell(self, type_: Type) -> str:
        """In the words of the main file."""
        return str(type_)

    @_checking
    def initializer(self, variable: Global) -> tree.Expr | None:
        """The first value of a global, in terms of its generic parameters. A uniform's is its default, if any."""
        if initial := headers.initializer(variable):
            return initial[0]
        if variable.storage == "const":
            raise Lacking(f"`{variable.name}`, whose value is left to link time,", variable.span)
        if variable.storage == "static" or (variable.scope.module.dialect.zeroes_uniforms and variable.has("uniform")):
            return construction.default(variable.scope, headers.variable_type(variable), variable.span)
        return None

    @_checking
    def fields(self, struct: StructType) -> list[tuple[Field, Type]]:
        key = ("fields", struct)
        if key not in self._world.memo:
            self._world.memo[key] = headers.field_types(self._scope, struct)
        fields: list[tuple[Field, Type]] = self._world.memo[key]
        return fields

    @_checking
    def differentiability(self, type_: Type) -> Differentiability:
        return differentials.differentiability(self._scope, type_)

    @_checking
    def differential(self, type_: Type) -> Type | None:
        kind = differentials.differentiability(self._scope, type_)
        return differentials.differential(self._scope, type_, kind) if kind else None

    @_checking
    def derivative_fields(self, struct: StructType) -> list[int | None]:
        """For each field, the index of the field of the `Differential` that holds its derivative.

        `Optional.hasValue` has an index too: a derivative is present exactly when its value is.
        """
        mapping, fields = differentials.derivative_fields(self._scope, struct), self.fields(struct)
        derivative = self.differential(struct)
        offered = dict(self.fields(derivative)) if isinstance(derivative, StructType) else {}
        for field, type_ in fields:
            if field in mapping and (wanted := self.differential(type_)) != offered[mapping[field]]:
                raise Fault(f"in `{struct}`, the derivative of `{field.name}` must be of type `{wanted}`", field.span)
        if mapping and is_named(struct.decl, "Optional"):
            return [field.index for field, _ in fields]
        return [mapping[field].index if field in mapping else None for field, _ in fields]

    @_checking
    def pair(self, type_: Type) -> StructType:
        return differentials.pair(self._scope, type_, differentials.differentiability(self._scope, type_))

    @_checking
    def variants(self, dynamic: Type) -> list[Variant]:
        """Every type that a dynamic value can hold. The list may grow as `find` makes instances, but ids stay."""
        return self._instances.variants(dynamic)

    @_checking
    def payload_size(self, dynamic: Type) -> int | None:
        """The bytes that `[anyValueSize]` sets aside for what a dynamic value holds."""
        return headers.payload_size(dynamic.decl) if isinstance(dynamic, InterfaceType) else None

    def unsupported(self, feature: str, span: Span) -> CompileError:
        cause = f"it is valid {self.dialect.name} that slangdiff does not implement"
        return UnsupportedError(
            [error(f"{feature} is not supported", span, cause, "keep it out of the functions that you use")]
        )

    def recursion(self, cycle: list[tuple[FunctionRef, Span]]) -> CompileError:
        found = instances.recursion([(str(ref), span) for ref, span in cycle]).diagnostic
        return CompileError([found] if found else [])


def _macro_texts(defines: Mapping[str, object]) -> dict[str, str]:
    for name in defines:
        if not isinstance(name, str) or not _MACRO_NAME.fullmatch(name):
            raise ArgumentError(f"{name!r} cannot be the name of a macro")
    return {name: _macro_text(value) for name, value in defines.items()}


def _macro_text(value: Any) -> str:
    if getattr(value, "shape", None) == () and hasattr(value, "item") and not isinstance(value, Real):
        value = value.item()  # a NumPy boolean, or an array with no axes
    match value:
        case None:
            return ""
        case Integral():
            return str(int(value))
        case Rational():
            return str(float(value))
        case Real() if not math.isfinite(value):
            return f"({0.0 if math.isnan(value) else math.copysign(1.0, value)} / 0.0)"
        case _ if brackets := _BRACKETS.get(type(value)):  # `str` would show an item as `np.float32(1.0)`
            return brackets.format(", ".join(repr(x) if type(x) is str else _macro_text(x) for x in value))
    return str(value)


def _is_kernel(function: Function) -> bool:
    stage = function.syntax.modifiers.get("shader")
    is_compute = stage and any(isinstance(each, ast.String) and each.text == "compute" for each in stage.arguments)
    has_thread_id = any(each.semantic.startswith(("SV_DISPATCH", "SV_GROUP")) for each in function.syntax.parameters)
    return not function.generics and bool(is_compute if stage else function.has("numthreads") or has_thread_id)


def _is_state(variable: Global) -> bool:
    return variable.storage != "const" and not isinstance(variable.owner, Interface)

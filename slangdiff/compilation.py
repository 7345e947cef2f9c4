"""One checked source and the compiler's state for it, behind a lock. Modules and commands both start here."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from slangdiff.diagnostics import Diagnostic, Span
from slangdiff.errors import ArgumentError, Error
from slangdiff.recursion import deep_recursion

if TYPE_CHECKING:
    from slangdiff.abi.boxes import Box
    from slangdiff.abi.kernels import Kernel, Request
    from slangdiff.abi.signature import Export
    from slangdiff.abi.textures import TextureType
    from slangdiff.front.lower import Lowering
    from slangdiff.front.sema.model.symbols import FunctionRef
    from slangdiff.front.sema.program import Program
    from slangdiff.levels import Mode
    from slangdiff.pipeline import Pipeline

    # A function, the globals that are opened, and the box over which it is averaged.
    _Origin = tuple[FunctionRef, frozenset[str], Box | None]


class Arithmetic(NamedTuple):
    """The options of `load` that change how numbers are computed."""

    precision: str = "single"
    check: bool = False


_USUAL = Arithmetic()


class Compilation:
    """Each stage is imported when first needed, so that checking a file does not pay for the back end."""

    def __init__(
        self, program: Program, optimize: bool, warn: Callable[[Diagnostic], None], options: Arithmetic = _USUAL
    ) -> None:
        self.program = program
        self.options = options
        self.global_names = [x.qualified_name for x in program.globals if x.storage == "uniform"]
        self.optimize = optimize
        self.directory = os.getcwd()  # where the program's relative paths start
        self.selectors: dict[FunctionRef, str] = {}  # a name that finds each function that was asked for
        self.warn = warn
        self._warned: set[Diagnostic] = set()
        self._lock = threading.RLock()
        self._holder = os.getpid()  # the process that last took the lock
        self._exports: dict[_Origin, Export] = {}
        self._unread: dict[Export, frozenset[int]] = {}
        self._kernels: dict[tuple[Export, Request], Kernel] = {}
        self._report_warnings()
        self._early_warnings = len(self._warned)

    @property
    def has_late_warnings(self) -> bool:
        """Whether compiling has found any that loading did not."""
        return len(self.program.warnings) > self._early_warnings

    @cached_property
    def digest(self) -> str:
        """Of the text of every file that was read."""
        import hashlib

        return hashlib.sha256(ascii([source.lines for source in self.program.sources]).encode()).hexdigest()

    @cached_property
    def lowering(self) -> Lowering:
        from slangdiff.front.lower import Lowering

        return Lowering(self.program, *self.options)

    @cached_property
    def _open_lowering(self) -> Lowering:
        from slangdiff.front.lower import Lowering

        return Lowering(self.program, *self.options, globals_vary=True)

    def pasted_lowering(self, is_native: Callable[[TextureType], bool]) -> Lowering:
        """One in which those textures have the target's own type."""
        from slangdiff.front.lower import Lowering

        return Lowering(self.program, *self.options, is_native=is_native)

    @cached_property
    def pipeline(self) -> Pipeline:
        from slangdiff.pipeline import Pipeline

        return Pipeline(optimize=self.optimize)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Whoever uses `program`, `lowering` or `pipeline` does so inside this."""
        while not self._lock.acquire(timeout=0.5):
            if self._holder != os.getpid():
                raise Error(
                    "this process was forked while another thread was compiling this module, so it cannot use it: "
                    "start workers with the `spawn` method of multiprocessing"
                )
        self._holder = os.getpid()
        with ExitStack() as stack, deep_recursion():
            stack.callback(self._lock.release)
            stack.callback(self._report_warnings)
            yield

    def find(self, name: str) -> FunctionRef:
        with self.working():
            ref = self.program.find(name)
            self.selectors.setdefault(ref, name)
            return ref

    def differentiable(self) -> list[FunctionRef]:
        """The functions of the main file that have a derivative, and need no generic arguments."""
        from slangdiff.front.sema.model.symbols import FunctionRef

        with self.working():
            refs = [FunctionRef(function) for function in self.program.functions if not function.generics]
            return [ref for ref in refs if self.program.level(ref) and self._is_meant(ref)]

    def _is_meant(self, ref: FunctionRef) -> bool:
        """Of functions with no mark, those from floats to floats, unless the file is there for its entry points."""
        if not self.program.is_inferred(ref.function):
            return True
        signature = self.program.signature(ref)
        directions = {x.direction for x in (*signature.parameters, signature.result) if x.differentiability}
        return not self.program.entry_points and ("inout" in directions or directions == {"in", "out"})

    def nothing_differentiable(self) -> Error:
        """Why `differentiable` is empty."""
        from slangdiff.front.sema.model.symbols import FunctionRef

        program, file = self.program, self.program.sources[0].name
        with self.working():
            generic = [each for each in program.functions if program.level(FunctionRef(each, each.generics))]
        if program.dialect.infers and not any(each.generics for each in generic):
            return Error(f"{file} has no function from floats to floats that is differentiable: name one")
        if not generic:
            return Error(f"{file} has no differentiable function: mark one [Differentiable], or name one")
        return Error(
            f"every differentiable function in {file} is generic: "
            f"name one with its arguments, such as `{FunctionRef(generic[0], generic[0].generics)}`"
        )

    def marked(self, *attributes: str) -> list[str]:
        """The functions of the main file that have one of these attributes."""
        with self.working():
            return [function.name for function in self.program.functions if function.has(*attributes)]

    def has_attribute(self, name: str, *attributes: str) -> bool:
        return self.find(name).function.has(*attributes)

    def place(self, name: str) -> Span:
        return self.find(name).function.span

    def members(self, name: str) -> list[str] | None:
        """Those of a struct, if `name` is one."""
        from slangdiff.front.sema.model.types import StructType

        with self.working(), suppress(ArgumentError):
            if isinstance(struct := self.program.find_type(name), StructType):
                return [field.name for field, _ in self.program.fields(struct)]
        return None

    def export(self, ref: FunctionRef, box: Box | None = None) -> Export:
        """The function, or its mean over `box`."""
        return self._export(ref, frozenset(), box)

    def opened(self, export: Export, names: frozenset[str]) -> Export:
        """The same function, with derivatives for the uniforms and buffers, or members of them, that `names` has."""
        with self.working():
            ref, _, box = self._origin(export)
            return self._export(ref, names, box)

    def _export(self, ref: FunctionRef, names: frozenset[str], box: Box | None) -> Export:
        with self.working():
            if (ref, names, box) not in self._exports:
                self._exports[ref, names, box] = self._new_export(ref, names, box)
            return self._exports[ref, names, box]

    def _new_export(self, ref: FunctionRef, names: frozenset[str], box: Box | None) -> Export:
        from slangdiff.front.lower.opened import opened

        if box:
            from slangdiff.edges.mean import averaged

            return averaged(self._export(ref, names, None), box, self.pipeline.prepare)
        if not names:
            return self.lowering.export(ref)
        roots = [x for x in self.global_names if any(f"{name}.".startswith(f"{x}.") for name in names)]
        return opened(self._open_lowering.export(ref, including=roots), names, self.pipeline.lift)

    def unread(self, export: Export) -> frozenset[int]:
        """The positions of the parameters that its function has no use for, whether or not it is to be optimised."""
        from slangdiff.ir.dataflow import unread_parameters
        from slangdiff.pipeline import Pipeline

        with self.working():
            if export not in self._unread:
                pipeline = self.pipeline if self.optimize else Pipeline()
                self._unread[export] = unread_parameters(pipeline.prepare(export.function))
            return self._unread[export]

    def selector(self, export: Export) -> tuple[str, Box | None]:
        """The name that finds it, and its box if it is a mean."""
        ref, _, box = self._origin(export)
        return self.selectors[ref], box

    def _origin(self, export: Export) -> _Origin:
        return next(key for key, made in self._exports.items() if made is export)

    def identify(self, export: Export) -> str | None:
        """All that the kernels of `export` depend on, in words that mean the same in any process."""
        program = self.program
        if export not in self._exports.values():
            return None
        ref, opened, box = self._origin(export)
        # Instances of generics add to the types that an interface value can hold.
        instances = [name for found, name in self.selectors.items() if found.arguments]
        files = [self.digest, [source.name for source in program.sources]]
        options = [
            program.defines,
            program.conformances,
            program.reading,
            self.optimize,
            self.options,
            instances,
            sorted(opened),
            box,
        ]
        return ascii([files, options, self.selectors.get(ref), export.name, str(ref.function.span), export.parameters])

    def kernel(self, export: Export, request: Request) -> Kernel:
        from slangdiff.kernel.builder import build_kernel

        key = (export, request)
        with self.working():
            if key not in self._kernels:
                self._refuse_losses_in(export, request)
                self._kernels[key] = build_kernel(self.pipeline, export, request)
            return self._kernels[key]

    def refuse_losses(self, ref: FunctionRef, mode: Mode | None, wrt: frozenset[str] | None) -> None:
        """Those that the checker cannot see, in the function or its derivative."""
        usual = self.lowering.export(ref, mode, wrt).function
        self.pipeline.refuse_losses(usual, lambda: self._open_lowering.export(ref, mode, wrt).function)

    def _refuse_losses_in(self, export: Export, request: Request) -> None:
        from slangdiff.kernel.tasks import plan_task

        ref, names, _ = self._origin(export)
        plain = self._export(ref, names, None)
        self.pipeline.refuse_losses(
            plan_task(plain, request).function,
            lambda: plan_task(plain if names else self._open_lowering.export(ref), request).function,
        )

    def _report_warnings(self) -> None:
        fresh = [diagnostic for diagnostic in self.program.warnings if diagnostic not in self._warned]
        self._warned.update(fresh)
        for diagnostic in fresh:
            self.warn(diagnostic)

"""One checked source and the compiler's state for it, behind a lock. Modules and commands both start here."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from slangdiff.diagnostics import Diagnostic
from slangdiff.errors import ArgumentError
from slangdiff.syntax.limits import deep_recursion

if TYPE_CHECKING:
    from slangdiff.codegen.abi import Kernel, Request
    from slangdiff.ir.signature import Export
    from slangdiff.lower import Lowering
    from slangdiff.pipeline import Pipeline
    from slangdiff.sema.program import Program
    from slangdiff.sema.symbols import FunctionRef

TARGETS = ("opencl", "glsl")


def require_target(target: str) -> None:
    if target not in TARGETS:
        raise ArgumentError(f"`target` must be one of {', '.join(TARGETS)}, but got {target!r}")
    if target == "glsl":
        raise ArgumentError("the target `glsl` is not supported yet: use `opencl`")


class Compilation:
    """Each stage is imported when first needed, so that checking a file does not pay for the back end."""

    def __init__(self, program: Program, optimize: bool, warn: Callable[[Diagnostic], None]) -> None:
        self.program = program
        self.global_names = [x.qualified_name for x in program.globals if x.storage == "uniform"]
        self._optimize = optimize
        self._warn = warn
        self._warned = 0
        self._lock = threading.RLock()
        self._exports: dict[FunctionRef, Export] = {}
        self._kernels: dict[tuple[Export, Request], Kernel] = {}
        self._report_warnings()

    @cached_property
    def lowering(self) -> Lowering:
        from slangdiff.lower import Lowering

        return Lowering(self.program)

    @cached_property
    def pipeline(self) -> Pipeline:
        from slangdiff.pipeline import Pipeline

        return Pipeline(optimize=self._optimize)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Whoever uses `program`, `lowering` or `pipeline` does so inside this."""
        with self._lock, deep_recursion():
            try:
                yield
            finally:
                self._report_warnings()

    def find(self, name: str) -> FunctionRef:
        with self.working():
            return self.program.find(name)

    def differentiable(self) -> list[FunctionRef]:
        """The functions of the main file that have a derivative, and need no generic arguments."""
        from slangdiff.sema.symbols import FunctionRef

        with self.working():
            refs = [FunctionRef(function) for function in self.program.functions if not function.generics]
            return [ref for ref in refs if self.program.level(ref)]

    def export(self, ref: FunctionRef) -> Export:
        with self.working():
            if ref not in self._exports:
                self._exports[ref] = self.lowering.export(ref)
            return self._exports[ref]

    def kernel(self, export: Export, request: Request) -> Kernel:
        from slangdiff.codegen.kernels import build_kernel

        key = (export, request)
        with self.working():
            if key not in self._kernels:
                self._kernels[key] = build_kernel(self.pipeline, export, request)
            return self._kernels[key]

    def _report_warnings(self) -> None:
        fresh = self.program.warnings[self._warned :]
        self._warned += len(fresh)
        for diagnostic in fresh:
            self._warn(diagnostic)

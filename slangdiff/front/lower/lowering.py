"""The lowering of one program, and its cache of specialised functions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from slangdiff.abi.signature import Export
from slangdiff.abi.textures import TextureType
from slangdiff.diagnostics import Span, refusal
from slangdiff.errors import CompileError
from slangdiff.front.lower import exports, pointer_pairs
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.derivatives import formals_of
from slangdiff.front.lower.flow import Flow
from slangdiff.front.lower.functions import Draft
from slangdiff.front.lower.globals import Globals
from slangdiff.front.lower.layout import TypeLeaves
from slangdiff.front.lower.leaves import LeafTypes
from slangdiff.front.lower.ports import Routine
from slangdiff.front.lower.rules import Adapters
from slangdiff.front.sema.model.symbols import FunctionRef
from slangdiff.front.syntax.limits import INSTANTIATION_DEPTH, INSTANTIATIONS
from slangdiff.ir import effects
from slangdiff.ir import nodes as ir
from slangdiff.ir.builder import forwarding
from slangdiff.ir.nodes import BufferPairs
from slangdiff.levels import MODES, Level, Mode
from slangdiff.recursion import deep_recursion

if TYPE_CHECKING:
    from slangdiff.front.sema.program import Program

_CALL_DEPTH = 500


class Lowering:
    """Functions are lowered on demand, once for each set of generic arguments and shapes of arguments."""

    def __init__(
        self,
        program: Program,
        precision: str = "single",
        checks: bool = False,
        globals_vary: bool = False,
        is_native: Callable[[TextureType], bool] = lambda _: False,
    ) -> None:
        """If `globals_vary`, derivatives may start at them, and so pass through all that does not say it stops them.

        `is_native` chooses the textures that have the target's own type.
        """
        self.is_native = is_native
        self.program = program
        self.checks = checks
        self.globals_vary = globals_vary
        self.layout = TypeLeaves(program, precision == "double")
        self.flow = Flow(program)
        self.globals = Globals(self)
        self.has_rules = cache(self._has_rules)
        self._exports: dict[Hashable, Export] = {}
        self._routines: dict[Hashable, Routine] = {}
        self._derivatives: dict[ir.Derivative, ir.Function] = {}
        self._unfinished: dict[Hashable, tuple[FunctionRef, Span]] = {}

    def export(
        self,
        ref: FunctionRef,
        mode: Mode | None = None,
        wrt: Collection[str] | None = None,
        including: Collection[str] = (),
    ) -> Export:
        """A concrete function or, with `mode`, its derivative as Slang would call it.

        `wrt` names the parameters to differentiate. It leaves the signature as it is: other tangents are ignored, and
        other gradients are zero. It has the globals that `including` names, even if it never reads them.
        """
        key = ref, mode, None if wrt is None else frozenset(wrt), frozenset(including)
        with deep_recursion():
            if key not in self._exports:
                modes = (mode,) if mode else ()
                if modes and self.program.level(ref) is Level.NONE:
                    if lost := self.program.shortfall(ref.function):
                        raise CompileError(lost)
                    name = ref.function.name
                    fix = f"mark `{name}` [Differentiable]"
                    raise refusal(f"`{name}` is not differentiable", ref.function.span, fix=fix)
                self._exports[key] = exports.export(self, ref, modes, wrt, including)
            return self._exports[key]

    def routine(self, ref: FunctionRef, modes: tuple[Mode, ...], shapes: Sequence[LeafTypes], span: Span) -> Routine:
        """A function for a call at `span`, given a shape for each port."""
        key = ref, modes, tuple(frozenset(shape.items()) for shape in shapes)
        if key not in self._routines:
            self._refuse_endless(key, ref, span)
            self._unfinished[key] = ref, span
            try:
                routine = self._derived(ref, modes, shapes) if modes else self._plain(ref, shapes)
                self._routines[key] = routine  # its custom derivative may call it
                self._routines[key] = routine if modes else pointer_pairs.with_shadows(self, ref, shapes, routine)
            except CompileError as failure:
                self._routines.pop(key, None)
                raise _outside_prelude(failure, span) from None
            finally:
                del self._unfinished[key]
        return self._routines[key]

    def _refuse_endless(self, key: Hashable, ref: FunctionRef, span: Span) -> None:
        calls = list(self._unfinished.values())
        earlier = [k for k, (caller, _) in enumerate(calls) if caller.function is ref.function]
        if key in self._unfinished or len(earlier) >= INSTANTIATION_DEPTH:
            start = list(self._unfinished).index(key) if key in self._unfinished else earlier[-1]
            raise self.program.recursion([*calls[start:], (ref, span)])
        if len(calls) >= _CALL_DEPTH:
            raise self.program.unsupported(f"nesting calls more than {_CALL_DEPTH} deep", span)
        if len(self._routines) >= INSTANTIATIONS:
            raise self.program.unsupported(f"specialising more than {INSTANTIATIONS} functions", span)

    def _derived(self, ref: FunctionRef, modes: tuple[Mode, ...], shapes: Sequence[LeafTypes]) -> Routine:
        draft = Draft(Context(self, ref.function.span), formals_of(self.program.signature(ref, modes)), shapes)
        draft.forward_to(ref, modes)
        return draft.finish("_".join([ref.function.qualified_name, *modes]), ref.function.span)

    def _plain(self, ref: FunctionRef, shapes: Sequence[LeafTypes]) -> Routine:
        source = ref.function
        cx = Context(self, source.span, ref.bindings)
        cx.uses.source = source
        is_marked = any(self.uses_body(ref, x) for x in MODES)
        cx.differentiable = not source.traits.is_flat and (is_marked or (self.globals_vary and not self.has_rules(ref)))
        draft = Draft(cx, formals_of(self.program.signature(ref)), shapes)
        if not self.has_only_derivatives(ref):
            draft.run(self.program.body(source))
        routine = draft.finish(source.qualified_name, source.span)
        function = routine.function
        function.opaque = not cx.differentiable
        if self.globals_vary and source.is_prelude and not is_marked:  # a tensor's ways around its derivatives
            function.opaque |= not effects.of_function(function).slots.isdisjoint(self.globals.paired)
        function.prefer = source.traits.prefer
        if self.has_rules(ref):
            routine = routine.having(forwarding(function)) if function.opaque else routine
            routine.function.rules = Adapters(self, ref, routine).rules()
        return routine

    def has_only_derivatives(self, ref: FunctionRef) -> bool:
        """Whether it is a prototype with a custom derivative. Its routine is then empty, and only carries the rules."""
        is_prototype = not (ref.function.syntax.body or ref.function.is_prelude)
        return is_prototype and any(self.program.custom_derivative(ref, mode) for mode in MODES)

    def uses_body(self, ref: FunctionRef, mode: Mode) -> bool:
        """Whether the body says what the derivative is, even if that is zero."""
        return ref.function.traits.is_flat or self.program.differentiates_body(ref, mode)

    def _has_rules(self, ref: FunctionRef) -> bool:
        program = self.program
        if program.level(ref) is Level.NONE:
            return False
        is_special = any(program.custom_derivative(ref, mode) or not self.uses_body(ref, mode) for mode in MODES)
        return is_special or program.primal_substitute(ref) is not None

    def derivative(
        self,
        function: ir.Function,
        mode: Mode,
        inputs: tuple[int, ...],
        outputs: tuple[int, ...],
        buffers: BufferPairs,
    ) -> ir.Function:
        key = ir.Derivative(function, mode, inputs, outputs, buffers)
        if key not in self._derivatives:
            of = forwarding(function) if function.opaque else function
            self._derivatives[key] = ir.declare(replace(key, of=of))
        return self._derivatives[key]


def _outside_prelude(failure: CompileError, span: Span) -> CompileError:
    """A fault inside the prelude is reported at the call."""
    return type(failure)(replace(x, span=span) if x.span.source.is_prelude else x for x in failure.diagnostics)

"""What lowering knows inside one function: its generic arguments, its variables, and the exits under way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from slangdiff.diagnostics import Span
from slangdiff.errors import CompileError
from slangdiff.front.lower.frame import Cell, Frame
from slangdiff.front.lower.leaves import Leaves, View
from slangdiff.front.sema.model.types import Bindings, Type, TypeParameter
from slangdiff.ir.nodes import Slot, Space

if TYPE_CHECKING:
    from slangdiff.front.lower.flow import JumpLabel, Summary
    from slangdiff.front.lower.globals import LoweredGlobal
    from slangdiff.front.lower.lowering import Lowering
    from slangdiff.front.sema.model.symbols import Function, Variable
    from slangdiff.front.sema.program import Program


@dataclass(eq=False)
class Uses:
    """What a function depends on, so that an export can list its globals and initialise its statics."""

    storage: dict[LoweredGlobal, None] = field(default_factory=dict)
    callees: dict[Uses, None] = field(default_factory=dict)
    rules: list[Callable[[], object]] = field(default_factory=list)  # once run, their uses are among `derivatives`
    derivatives: list[Uses] = field(default_factory=list)
    differentiates: bool = False  # it calls a derivative, whose effects are not known yet
    substitute: Callable[[], object] | None = None  # the one of `rules` that builds its primal substitute
    tracked: dict[tuple[Slot, Slot], None] = field(default_factory=dict)  # tensors, each with its derivatives
    source: Function | None = None


class Context(Frame):
    """A frame for the code of one specialised function."""

    def __init__(self, lowering: Lowering, span: Span, bindings: Bindings | None = None) -> None:
        super().__init__()
        self.lowering = lowering
        self.globals_vary = lowering.globals_vary
        self.program: Program = lowering.program
        self.layout = lowering.layout
        self.flow = lowering.flow
        self.builder.span = span
        self.bindings: Bindings = bindings or {}
        self.differentiable = True  # if not, nothing needs detaching
        self.uses = Uses()
        self.summary: Summary | None = None  # of the whole body
        self.cells: dict[Variable, Cell] = {}
        self.result = Cell("result", None, 0)
        self.returned: Variable | None = None  # a variable that is built in the result's own slots
        self.flags: dict[JumpLabel, Cell] = {}  # for each enclosing target, whether control is on its way there
        self.open_ifs = 0  # those with constant conditions too, which make no region
        self.open_loops = 0
        self.fixed: set[Slot] = set()  # local slots that never change again
        self._types: dict[Type, Type] = {}

    @property
    def span(self) -> Span:
        assert self.builder.span
        return self.builder.span

    def type(self, type_: Type) -> Type:
        """The concrete type."""
        if not self.bindings:
            return type_
        if type_ not in self._types:
            self._types[type_] = self.program.type(type_, self.bindings)
            self.layout.require_small(self._types[type_], self.span)
        return self._types[type_]

    @contextmanager
    def binding(self, parameter: TypeParameter, type_: Type) -> Iterator[None]:
        outer = self.bindings, self._types
        self.bindings, self._types = {**self.bindings, parameter: type_}, {}
        yield
        self.bindings, self._types = outer

    def zero(self, type_: Type) -> Leaves:
        return self.zeros(self.layout.empty(type_, self.span))

    def is_fixed(self, view: View) -> bool:
        """Whether it may be shared rather than copied."""
        slot = view.slot
        return (
            slot.space in (Space.CONSTANT, Space.UNIFORM) or slot in self.fixed or slot in self.lowering.globals.inputs
        )

    def unsupported(self, feature: str) -> CompileError:
        return self.program.unsupported(feature, self.span)

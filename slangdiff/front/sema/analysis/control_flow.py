"""Carries a state of marks along every path through a body, and joins the states where paths meet."""

from __future__ import annotations

from abc import ABC, abstractmethod

from slangdiff.front.sema.analysis.marks import CLEAN, Marks, State, join
from slangdiff.front.sema.model import tree


class ControlFlow(ABC):
    def __init__(self) -> None:
        self.state: State = {}
        self.is_live = True
        self.breaks: dict[tree.Stmt, State | None] = {}
        self.continues: dict[tree.Stmt, State | None] = {}
        self.heads: dict[tree.Loop, State | None] = {}

    @abstractmethod
    def value(self, expr: tree.Expr) -> Marks: ...

    def _here(self) -> State | None:
        return self.state if self.is_live else None

    def _resume(self, state: State | None) -> None:
        self.state, self.is_live = dict(state or {}), state is not None

    def statement(self, node: tree.Stmt) -> None:
        match node:
            case tree.Block():
                for statement in node.statements:
                    if self.is_live:
                        self.statement(statement)
                if node.labelled:
                    self._resume(join(self._here(), self.breaks.pop(node, None)))
            case tree.If():
                self._branch([*node.arms], node.otherwise)
            case tree.Loop():
                self._loop(node)
            case tree.Switch():
                self._switch(node)
            case tree.Break() | tree.Continue():
                waiting = self.breaks if isinstance(node, tree.Break) else self.continues
                waiting[node.target] = join(waiting.get(node.target), self.state)
                self.is_live = False

    def _branch(self, arms: list[tuple[tree.Expr, tree.Node | None]], otherwise: tree.Node | None) -> Marks:
        merged, result = None, CLEAN
        for condition, arm in [*arms, (None, otherwise)]:
            if condition:
                self.value(condition)
            before = self.state.copy()
            if isinstance(arm, tree.Stmt):
                self.statement(arm)
            elif isinstance(arm, tree.Expr):
                result |= self.value(arm)
            merged = join(merged, self._here())
            self.state, self.is_live = before, True
        self._resume(merged)
        return result

    def _loop(self, loop: tree.Loop) -> None:
        # The state at the head is kept from one visit to the next, or nested loops would take exponential time.
        head, leaving = join(self.heads.get(loop), self.state), None
        while True:
            self.heads[loop] = head
            self._resume(head)
            if loop.condition and loop.tests_first:
                self.value(loop.condition)
                leaving = join(leaving, self.state)
            self.statement(loop.body)
            self._resume(join(self._here(), self.continues.pop(loop, None)))
            if self.is_live and (last := loop.step if loop.tests_first else loop.condition):
                self.value(last)
                leaving = leaving if loop.tests_first else join(leaving, self.state)
            head = join(head, self._here())
            if head == self.heads[loop]:
                break
        self._resume(join(leaving, self.breaks.pop(loop, None)))

    def _switch(self, switch: tree.Switch) -> None:
        self.value(switch.selector)
        start, self.is_live = self.state.copy(), False
        for case in switch.cases:
            self._resume(join(self._here(), start))
            self.statement(case.body)
        unmatched = None if any(case.is_default for case in switch.cases) else start
        self._resume(join(join(self._here(), unmatched), self.breaks.pop(switch, None)))

"""Questions about the typed tree that must be answered before code is built: what it assigns, and where it jumps."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from slangdiff.front.lower.leaves import LeafPath, field_step
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Variable
from slangdiff.front.sema.model.types import BOOL, BufferType

if TYPE_CHECKING:
    from slangdiff.front.sema.program import Program

# What a jump goes to: the end of a statement, the end of a loop's body, or (None) the end of the function.
JumpLabel: TypeAlias = tree.Stmt | None


@dataclass
class Summary:
    """What a node does with variables."""

    writes: dict[Variable, set[LeafPath]] = field(default_factory=dict)  # the fields that it may assign
    mentions: Counter[Variable] = field(default_factory=Counter)
    declares: set[Variable] = field(default_factory=set)

    def record_write(self, place: tree.Expr) -> None:
        path: LeafPath = ()
        while isinstance(place, tree.Member | tree.Index | tree.Swizzle):
            if isinstance(place.base.type, BufferType):
                return
            if isinstance(place, tree.Member):
                path = (field_step(place.field), *path)
            place = place.base
        if isinstance(place, tree.Local) and not place.variable.is_addressed:
            self.writes.setdefault(place.variable, set()).add(path)


@dataclass(frozen=True)
class Exits:
    """How control can leave a statement."""

    jumps: frozenset[JumpLabel] = frozenset()
    falls: bool = True  # off its end


_PLAIN = Exits()


class Flow:
    """The answers hold for all generic arguments, so each is worked out once."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._summaries: dict[tree.Node, Summary] = {}
        self._exits: dict[tree.Stmt, Exits] = {}
        self._chains: dict[tree.Switch, tree.Block] = {}

    def summary(self, node: tree.Node) -> Summary:
        if node not in self._summaries:
            summary = Summary()
            for inner in tree.walk(node):
                self._record(inner, summary)
            self._summaries[node] = summary
        return self._summaries[node]

    def _record(self, node: tree.Node, summary: Summary) -> None:
        match node:
            case tree.Local():
                summary.mentions[node.variable] += 1
            case tree.Declare():
                summary.declares.add(node.variable)
            case tree.Assign():
                summary.record_write(node.target)
            case tree.BuiltinCall() if node.atomic:
                summary.record_write(node.operands[-1])  # it may be the one that gets the old value
            case tree.Open():
                summary.declares.add(node.variable)
                if node.writes_back:
                    summary.record_write(node.value)
            case tree.Call():
                slots = self._program.signature(node.callee, node.modes).parameters
                for slot, argument in zip(slots, node.arguments, strict=True):
                    if slot.direction != "in":
                        summary.record_write(argument)

    def exits(self, statement: tree.Stmt) -> Exits:
        if isinstance(statement, tree.Declare | tree.Evaluate):
            return _PLAIN
        if statement not in self._exits:
            self._exits[statement] = self._find_exits(statement)
        return self._exits[statement]

    def _find_exits(self, statement: tree.Stmt) -> Exits:
        match statement:
            case tree.Block():
                parts = [self.exits(inner) for inner in statement.statements]
                return _landing(statement, parts, all(part.falls for part in parts))
            case tree.If():
                parts = [self.exits(body) for _, body in statement.arms]
                parts.append(self.exits(statement.otherwise) if statement.otherwise else _PLAIN)
                return _landing(statement, parts, any(part.falls for part in parts))
            case tree.Loop():
                return _landing(statement, [self.exits(statement.body)], statement.condition is not None)
            case tree.Switch():
                chain = self.exits(self.chain(statement))
                return _landing(statement, [chain], chain.falls)
            case _:
                return Exits(frozenset([target_of(statement)]), falls=False)

    def chain(self, switch: tree.Switch) -> tree.Block:
        """The same choice as an `If`, with an arm for each run of cases that fall into one another."""
        if switch not in self._chains:
            runs: list[list[tree.SwitchCase]] = [[]]
            for case in switch.cases:
                runs[-1].append(case)
                if not self.exits(case.body).falls:
                    runs.append([])
            self._chains[switch] = _Chain(switch).build([run for run in runs if run])
        return self._chains[switch]


def target_of(jump: tree.Stmt) -> JumpLabel:
    if isinstance(jump, tree.Break):
        return jump.target
    return jump.target.body if isinstance(jump, tree.Continue) else None


def _landing(statement: tree.Stmt, parts: list[Exits], falls: bool) -> Exits:
    jumps = frozenset[JumpLabel]().union(*(part.jumps for part in parts))
    return Exits(jumps - {statement}, falls or statement in jumps)


class _Chain:
    def __init__(self, switch: tree.Switch) -> None:
        self.switch = switch
        self.selector = Variable("", switch.selector.type, switch.span)

    def build(self, runs: list[list[tree.SwitchCase]]) -> tree.Block:
        span = self.switch.span
        arms = [(self.matches(run), self.arm(run)) for run in runs if not any(case.is_default for case in run)]
        default = next((self.arm(run) for run in runs if any(case.is_default for case in run)), None)
        return tree.Block(span, [tree.Declare(span, self.selector, self.switch.selector), tree.If(span, arms, default)])

    def matches(self, cases: list[tree.SwitchCase]) -> tree.Expr:
        """Whether the selector is one of their labels."""
        span, type_ = cases[0].span, self.selector.type
        selector = tree.Local(span, type_, self.selector)
        labels = [tree.GenericValue(span, type_, label) for case in cases for label in case.labels]
        tests: list[tree.Expr] = [tree.Op(span, BOOL, "eq", [selector, label]) for label in labels]
        return tree.Logical(span, BOOL, False, tests or [tree.Literal(span, BOOL, False)])

    def arm(self, run: list[tree.SwitchCase]) -> tree.Block:
        """Each case but the last runs once control has entered at it or before it."""
        statements: list[tree.Stmt] = []
        earlier: list[tree.Expr] = []
        for case in run[:-1]:
            span, ways = case.span, [*earlier, self.matches([case])]
            if case.is_default:
                ways.append(tree.Op(span, BOOL, "not", [self.matches(self.switch.cases)]))
            entered = Variable("entered", BOOL, span)
            earlier = [tree.Local(span, BOOL, entered)]
            statements.append(tree.Declare(span, entered, tree.Logical(span, BOOL, False, ways)))
            statements.append(tree.If(span, [(earlier[0], case.body)], None))
        return tree.Block(run[0].span, [*statements, self.without_break(run[-1].body)])

    def without_break(self, block: tree.Block) -> tree.Block:
        """The end of an arm is the end of the switch already."""
        last = block.statements[-1] if block.statements and not block.labelled else None
        if isinstance(last, tree.Break) and last.target is self.switch:
            return tree.Block(block.span, block.statements[:-1])
        if isinstance(last, tree.Block):
            return tree.Block(block.span, [*block.statements[:-1], self.without_break(last)])
        return block

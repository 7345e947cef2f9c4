"""A new task is one row, and a pass if it needs one."""

from dataclasses import replace

import pytest

from slangdiff.abi.kernels import TASKS, TaskKind
from slangdiff.abi.signature import RESULT
from slangdiff.ir.builder import Builder, Formula
from slangdiff.ir.nodes import Call, If
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import F32


class Decisions(Rewriter):
    """In place of the result, a decimal digit for each branch that runs: 1 if it is taken, and otherwise 2."""

    def function(self, function):
        body = self.block(replace(function.body, nodes=[]))
        with self.b.inside(body):
            self.digits = self.b.alloc(F32, ())
            self.splice(function.body)
            body.yields = (self.b.load(self.digits),)
        return replace(function, body=body)

    def node(self, node):
        if isinstance(node, Call):
            return self.inline(node.callee, self.values(node.args))
        if isinstance(node, If):
            digits, taken = Formula(self.b, self.b.load(self.digits)), Formula(self.b, self[node.args[0]])
            self.b.store(self.digits, (), (10.0 * digits + taken.select(digits.like(1.0), 2.0)).value)
        return super().node(node)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_task_that_gives_each_decision(interpret, monkeypatch, optimize):
    row = TaskKind(("input",), ("output",), passes=(lambda function: Decisions(Builder()).function(function),))
    monkeypatch.setitem(TASKS, "decisions", row)
    source = "float f(float x) { float y = 0; if (x > 1) y = x; if (x > 2) { if (x > 3) y = 5; } return y; }"
    runner = interpret(source, optimize=optimize).f._runner

    results = runner.run("decisions", runner.binder.bind({"x": [0.5, 1.5, 2.5, 3.5]}))

    assert results.arrays["output", (RESULT,)].tolist() == [22, 12, 112, 111]

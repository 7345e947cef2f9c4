"""A kernel whose group is one work-item only calls a function that does the work, and that is never inlined.

A CPU driver copies a kernel into each of its own launchers, and compiles every copy: three, in PoCL. It leaves alone a
function that does not ask which work-item it is in, so that one is given the number of its group.
"""

from __future__ import annotations

from dataclasses import replace

from slangdiff.abi.kernels import Argument, Kernel
from slangdiff.backends.opencl.target import OPENCL
from slangdiff.emit.expressions import Name, invoke
from slangdiff.emit.module import ModuleEmitter
from slangdiff.emit.render import emit_kernel
from slangdiff.emit.statements import Evaluate
from slangdiff.ir.builder import Values
from slangdiff.ir.nodes import Block, Call, Function, Intrinsic, Node, Var
from slangdiff.ir.rewriter import DeepRewriter
from slangdiff.ir.types import I32


def emit_wrapped(kernel: Kernel) -> ModuleEmitter:
    function, arguments = _GivenGroup().run(kernel.function), [*kernel.arguments, Argument("first_group", (), I32)]
    module = emit_kernel(replace(kernel, function=function, arguments=arguments), OPENCL)
    whole = module.definitions.pop()
    work = replace(whole, name=module.namer.claim("run_group"), is_kernel=False, is_internal=True, is_apart=True)
    parameters = whole.parameters[:-1]
    args = [*(Name(x.name) for x in parameters), module.speller.op("group", [], I32, I32)]
    module.definitions += [work, replace(whole, parameters=parameters, body=[Evaluate(invoke(work.name, args))])]
    return module


class _GivenGroup(DeepRewriter):
    """Makes the number of the group the last parameter of each function."""

    def function(self, function: Function) -> Function:
        self.group = Var(I32, "group")
        body = self.block(function.body)
        return replace(function, body=Block((*body.params, self.group), body.nodes, body.yields))

    def node(self, node: Node) -> Values:
        if isinstance(node, Intrinsic) and node.op.name == "group":
            return (self.group,)
        if isinstance(node, Call) and not node.callee.external:
            node = replace(node, args=(*node.args, self.group))
        return super().node(node)

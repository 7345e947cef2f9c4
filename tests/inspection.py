"""The IR of a shader or of its derivative, for tests of what is computed and saved."""

from slangdiff.abi.kernels import Request
from slangdiff.front.lower import Lowering
from slangdiff.front.sema.program import check_text
from slangdiff.ir.interpreter import Interpreter, SlotContents
from slangdiff.ir.nodes import Alloc, Apply, Slot, all_nodes
from slangdiff.ir.verifier import verify
from slangdiff.kernel.tasks import plan_task
from slangdiff.pipeline import Pipeline


def export_of(source, name="f"):
    program = check_text(source)
    return Lowering(program).export(program.find(name))


def finished(source, name="f", wrt=None, optimize=True):
    """The function itself, or with `wrt` its backward derivative by those parameters."""
    export = export_of(source, name)
    request = Request("primal")
    if wrt is not None:
        outputs = frozenset(port.field.path for port in export.ports if port.is_output)
        request = Request("bwd", cotangents=outputs, wrt=frozenset((x,) for x in wrt))
    return verify(Pipeline(optimize).finish(plan_task(export, request).function))


def nodes(function, kind=object):
    return [node for node in all_nodes(function) if isinstance(node, kind)]


def ops(function):
    return [node.op.name for node in nodes(function, Apply)]


def arrays(function):
    return {node.slot.name: node.slot.shape for node in nodes(function, Alloc)}


def evaluate(function, args, wide=False):
    """The results of an IR function. The argument for a slot is a flat list, which is written in place."""
    interpreter = Interpreter(wide=wide)
    values = [
        SlotContents.dense(x, param.shape) if isinstance(param, Slot) else interpreter.widened(param.type).convert(x)
        for param, x in zip(function.params, args, strict=True)
    ]
    return interpreter.call(function, values)

"""A tensor has one buffer for its derivatives, so in a nest of derivatives only the outermost can use it."""

from __future__ import annotations

from dataclasses import replace

from slangdiff.autodiff.views import Retarget
from slangdiff.diagnostics import refusal
from slangdiff.ir import effects
from slangdiff.ir.nodes import Atomic, Call, Const, Derivative, Function, Slot, all_nodes, declare, reachable


def with_inner_tensors_constant(derivative: Derivative) -> Function:
    """Its function, in whose own derivatives the tensors that `derivative` is about are constants."""
    taken = {shadow for _, shadow in derivative.buffers}
    return _without(derivative.of, taken, {}) if taken else derivative.of


def _without(function: Function, taken: set[Slot], made: dict[Function, Function]) -> Function:
    for each in reachable(function):
        if each in made:
            continue
        made[each] = each
        if inner := each.derivative:
            written = effects.of_function(inner.of).writes
            kept = tuple((x, shadow) for x, shadow in inner.buffers if shadow not in taken or x in written)
            changed = replace(inner, of=_without(inner.of, taken, made), buffers=kept)
            made[each] = each if changed == inner else declare(changed)
        elif any(made[node.callee] is not node.callee for node in each.body.walk() if isinstance(node, Call)):
            made[each] = Retarget(lambda call: made[call.callee]).function(each)
    return made[function]


def check_buffers(derivative: Derivative) -> None:
    """Refuse what would mix up a tensor's derivatives, or lose them. The function has been prepared."""
    function, shadows = derivative.of, dict(derivative.buffers)
    owners = {shadow: buffer for buffer, shadow in derivative.buffers}
    for buffer, shadow in derivative.buffers:
        if shadows[buffer] is not shadow or owners[shadow] is not buffer:
            message = f"`{function.name}` reaches `{buffer.name}` through views that pair it with other gradients"
            raise refusal(message, function.span, fix="give each tensor one `diff`, and one of its own")
    for node in all_nodes(function) if shadows else ():
        slot = node.args[0] if node.args else None
        if slot in owners and node.span and not isinstance(node, Call):
            message = f"this uses the gradient of `{owners[slot].name}` while a derivative is working it out"
            fix = "use it only in a custom derivative, and take second derivatives with `hvp`"
            raise refusal(message, node.span, "a tensor has room for one derivative", fix)
        if slot in shadows and node.span and isinstance(node, Atomic) and not _has_tangent(node, derivative):
            message = f"an atomic operation on `{slot.name}`, which carries a derivative, cannot be differentiated"
            raise refusal(message, node.span, fix="only add to it, and leave the old value unused")


def _has_tangent(node: Atomic, derivative: Derivative) -> bool:
    """True of the exchange with which a reverse sweep takes an adjoint. Any other could race with its tangent."""
    return derivative.mode == "fwd" and node.operation == "exchange" and isinstance(node.args[-1], Const)

"""Host code: what a `[TorchEntryPoint]` does with tensors and kernels becomes requests to whoever interprets it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from slangdiff.abi.host import HostRequest, Operand
from slangdiff.abi.kernels import Task
from slangdiff.front.lower import aggregates, handles, places
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import scalar_or_zero
from slangdiff.front.lower.layout import as_array, grid, is_tensor, size
from slangdiff.front.lower.leaves import WHICH, Leaves, part, scalar, under
from slangdiff.front.lower.tensors import inner_buffers
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.types import ArrayType, MatrixType, StructType, Type, VectorType
from slangdiff.ir.intrinsics import IntrinsicOp
from slangdiff.ir.nodes import Intrinsic, Value, Var, const
from slangdiff.ir.types import I32, Scalar


def intrinsic(cx: Context, action: str, operands: Sequence[Leaves], types: Sequence[Type]) -> Leaves:
    """`types` are those of the operands, and then of the result."""
    if action == "view":
        handle = handles.hosted(scalar(operands[0]))
        return {at: x for path, _ in inner_buffers(cx.layout, types[-1]) for at, x in under(handle, *path).items()}
    request = _Request(cx)
    new = cx.layout.scalar(types[0], cx.span) if action.startswith("allocate") else None
    return {(): request.make(action, list(map(request.describe, operands, types)), new)}


def launch(cx: Context, call: tree.Call, operands: Sequence[Leaves], types: Sequence[Type]) -> None:
    """`operands` are the numbers of groups and of threads in each, and then the arguments of `call`."""
    ref = cx.program.callee(call.callee, cx.bindings)
    if len(call.modes) > 1 or cx.program.signature(ref, call.modes) != cx.program.signature(ref):
        raise cx.unsupported("launching a nested derivative, or that of a kernel with differentiable parameters,")
    request = _Request(cx)
    task: Task = call.modes[0] if call.modes else "dispatch"
    request.make("launch", list(map(request.describe, operands, types)), kernel=(ref, task))


class _Request:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.values: list[Value] = []

    def operand(self, value: Value, is_tensor: bool = False) -> Operand:
        self.values.append(value)
        return Operand(len(self.values) - 1, is_tensor)

    def describe(self, value: Leaves, type_: Type) -> Any:
        """The value as Python would pass it to a kernel."""
        cx, array = self.cx, as_array(type_)
        if is_tensor(type_):
            paths = [path for path, _ in inner_buffers(cx.layout, type_) if path[-1][1] == "__data"]
            return tuple(self.operand(scalar_or_zero(value, (*path, WHICH), I32), is_tensor=True) for path in paths)
        if isinstance(array, ArrayType):
            whole = places.Place(value, array)
            items = (places.index(cx, whole, const(I32, k), array.element) for k in range(size(array.count)))
            return [self.describe(places.read(cx, item), array.element) for item in items]
        if isinstance(type_, StructType):
            return {step[1]: self.describe(part(value, step), member) for step, member in cx.layout.members(type_)}
        cx.layout.scalar(type_, cx.span)  # which refuses a buffer or an interface value
        components, (_, columns) = list(map(self.operand, aggregates.unpack(cx, value, type_))), grid(type_)
        if isinstance(type_, MatrixType):
            return [components[k : k + columns] for k in range(0, len(components), columns)]
        return components if isinstance(type_, VectorType) else components[0]

    def make(
        self, action: str, operands: Any, new: Scalar | None = None, kernel: tuple[Any, Task] | None = None
    ) -> Value:
        request = HostRequest(action, operands, new, kernel)
        op = IntrinsicOp(
            "__dispatch_kernel" if kernel else "TorchTensor",
            lambda slots, values: [I32],
            lambda thread, *numbers: [thread.ask_host(request, numbers)],
            syncs=True,  # so that it is neither dropped nor moved
        )
        return self.cx.builder.emit(Intrinsic(tuple(self.values), (Var(I32),), self.cx.span, op))[0]

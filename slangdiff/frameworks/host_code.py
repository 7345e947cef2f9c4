"""Interprets a `[TorchEntryPoint]` on the caller's tensors, and launches the kernels that it asks for."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from slangdiff.abi.host import TENSOR_MEMBER, HostRequest, Operand
from slangdiff.abi.kernels import Task
from slangdiff.abi.signature import RESULT, ArrayType, DataType, Export, FieldPath, MatrixType, StructType, VectorType
from slangdiff.errors import ArgumentError
from slangdiff.ir.interpreter import Interpreter, SlotContents
from slangdiff.ir.nodes import Function
from slangdiff.ir.types import Number, Scalar
from slangdiff.runtime.values import listing, title

Launcher = Callable[
    [Any, Task, list[Any], list[int], list[int]], None
]  # given the arguments, a group's size, the groups


def run(export: Export, function: Function, arguments: Mapping[str, Any], launcher: Launcher) -> Any:
    """The result: a tuple for a struct, an array or a vector, and None for `void`."""
    host, given = _Host(launcher), defaultdict[FieldPath, list[Number]](list)
    for parameter in export.parameters:
        for path, number in host.flattened(arguments[parameter.name], parameter.type, (parameter.name,)):
            given[path].append(number)
    args: list[Any] = []
    for port in (x for x in export.ports if x.params):
        field, count = port.field, len(port.field.leaves)
        numbers = [field.scalar.convert(x) for x in given.get(field.path) or [0] * int(np.prod(field.shape))]
        args += [SlotContents.dense(numbers[k::count], field.axes) for k in range(count)] if field.axes else numbers
    results = host.call(function, args)
    found = {}
    for port in (x for x in export.ports if x.parameter is export.result):
        columns = [args[k].cells for k in port.params] or [[results[k]] for k in port.results]
        found[port.field.path] = (number for row in zip(*columns, strict=True) for number in row)
    return host.rebuilt(found, export.result.type, (RESULT,)) if found else None


def _is_tensor(type: DataType) -> bool:
    return isinstance(type, StructType) and [name for name, _ in type.members] == [TENSOR_MEMBER]


def _parts(type: DataType, path: FieldPath) -> list[tuple[DataType, FieldPath]]:
    match type:
        case StructType():
            return [(member, (*path, name)) for name, member in type.members]
        case MatrixType():
            return [(VectorType(type.element, type.columns), path)] * type.rows
        case ArrayType() | VectorType():
            return [(type.element, path)] * type.length
    raise ArgumentError(f"{title(path)} has type {type}, which only a kernel can take: make it a `TorchTensor`")


class _Host(Interpreter):
    """Tensors are PyTorch's or NumPy's. A new one is of the same kind as the first, and on its device."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__()
        self.launcher = launcher
        self.tensors: list[Any] = [None]

    def flattened(self, value: Any, type: DataType, path: FieldPath) -> Iterator[tuple[FieldPath, Number]]:
        if _is_tensor(type):
            if not isinstance(value, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray))):
                raise ArgumentError(f"{title(path)} wants a tensor, but got a `{value.__class__.__name__}`")
            yield (*path, TENSOR_MEMBER), self.numbered(value)
        elif isinstance(type, Scalar):
            if not isinstance(value, Real | np.bool_):
                raise ArgumentError(f"{title(path)} wants a number, but got a `{value.__class__.__name__}`")
            yield path, np.asarray(value).item()
        else:
            parts = _parts(type, path)
            if isinstance(value, Mapping) and set(value) == {at[-1] for _, at in parts}:
                value = [value[at[-1]] for _, at in parts]
            if not isinstance(value, Sequence | np.ndarray) or len(value) != len(parts):
                wanted = listing(at[-1] for _, at in parts) if isinstance(type, StructType) else f"{len(parts)} items"
                raise ArgumentError(f"{title(path)} has type {type}, so it wants {wanted}")
            for item, part in zip(value, parts, strict=True):
                yield from self.flattened(item, *part)

    def rebuilt(self, numbers: Mapping[FieldPath, Iterator[Any]], type: DataType, path: FieldPath) -> Any:
        if _is_tensor(type):
            return self.tensors[next(numbers[*path, TENSOR_MEMBER])]
        if isinstance(type, Scalar):
            return next(numbers[path])
        return tuple(self.rebuilt(numbers, *part) for part in _parts(type, path))

    def numbered(self, tensor: Any) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def tensor(self, number: int) -> Any:
        if self.tensors[number] is None:
            raise ArgumentError("a `TorchTensor` is used before it is given a value")
        return self.tensors[number]

    def ask_host(self, request: HostRequest, numbers: Sequence[Any]) -> int:
        def value(form: Any) -> Any:
            match form:
                case Operand():
                    return self.tensors[numbers[form.position]] if form.is_tensor else numbers[form.position]
                case dict():
                    return {name: value(member) for name, member in form.items()}
                case tuple():  # a tensor, and its derivatives if it has any
                    pair = tuple(map(value, form))
                    return pair[0] if pair[-1] is None or len(pair) == 1 else pair
            return [value(item) for item in form]

        return int(getattr(self, request.action)(request, *value(request.operands)) or 0)

    def allocate(self, request: HostRequest, zero: Any, sizes: Any) -> int:
        return self.zeros(request, (*np.atleast_1d(sizes).tolist(), *np.shape(zero)))

    def allocate_like(self, request: HostRequest, _: Any, other: int) -> int:
        return self.zeros(request, tuple(self.tensor(other).shape))

    def zeros(self, request: HostRequest, shape: tuple[int, ...]) -> int:
        assert request.scalar
        dtype = np.dtype(request.scalar.code if request.scalar is not Scalar.BOOL else bool)
        torch, first = sys.modules.get("torch"), next(iter(self.tensors[1:]), None)
        if torch is None or isinstance(first, np.ndarray):
            return self.numbered(np.zeros(shape, dtype))
        return self.numbered(
            torch.zeros(shape, dtype=getattr(torch, dtype.name), device=getattr(first, "device", None))
        )

    def fill(self, _: HostRequest, number: int, value: Any) -> None:
        tensor = self.tensor(number)
        if isinstance(tensor, np.ndarray):
            tensor[...] = value
        else:
            tensor.detach().copy_(tensor.new_tensor(value))

    def rank(self, _: HostRequest, number: int) -> int:
        return len(self.tensor(number).shape)

    def size(self, _: HostRequest, number: int, axis: int) -> int:
        return _along(self.tensor(number).shape, axis)

    def stride(self, _: HostRequest, number: int, axis: int) -> int:
        tensor = self.tensor(number)
        return _along(
            [n // tensor.itemsize for n in tensor.strides] if isinstance(tensor, np.ndarray) else tensor.stride(), axis
        )

    def launch(self, request: HostRequest, groups: list[int], threads: list[int], *arguments: Any) -> None:
        assert request.kernel
        self.launcher(*request.kernel, list(arguments), threads, groups)


def _along(numbers: Sequence[int], axis: int) -> int:
    if axis >= len(numbers):
        raise ArgumentError(f"the shader asks for axis {axis} of a tensor that has {len(numbers)}")
    return numbers[axis]

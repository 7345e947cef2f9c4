"""What `--reflect` writes: all that a host needs to call the functions of a translated file, and to run its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from slangdiff.abi.kernels import Argument, Kernel, Key, Schedule
from slangdiff.abi.signature import DataType, StructType, fields, size_of, spoken
from slangdiff.emit.module import ModuleEmitter
from slangdiff.emit.signatures import Signature, Types
from slangdiff.emit.textures import Declared

Facts = dict[str, Any]


class Reflection:
    def __init__(self, module: ModuleEmitter) -> None:
        self.module = module
        self.functions: list[Facts] = []
        self.kernels: list[Facts] = []
        self.globals: dict[Key, Facts] = {}

    def finish(self, types: Types, schedule: Schedule) -> Facts:
        target = self.module.target
        return {
            "target": target.name,
            **({"profile": target.profile} if target.profile else {}),
            "schedule": schedule,
            "structs": [_struct(types, type, name) for type, name in types.names.items()],
            "globals": list(self.globals.values()),
            **({"textures": list(map(_texture, self.module.textures))} if self.module.textures else {}),
            "functions": self.functions,
            "kernels": self.kernels,
        }

    def add_function(self, signature: Signature, kernel: Kernel, **facts: object) -> None:
        parameters = [
            {"name": name, "source_name": spoken(x.name), "type": str(x.type), "direction": x.direction}
            for x, name in signature.names.items()
        ]
        self.functions.append(
            {
                "name": signature.name,
                **facts,
                "result": str(signature.returned.type) if signature.returned else "void",
                "parameters": parameters,
                "globals": [root.hint for root in signature.roots],
                "kernel": kernel.name if self.module.has_kernels else None,
            }
        )
        for x in kernel.arguments:
            if x.shared or x.role == "length":
                self.globals[x.role, x.path] = self.argument(x, self.module.bindings.root(x).hint)

    def add_kernel(self, kernel: Kernel, names: Sequence[str], **facts: object) -> None:
        self.kernels.append(
            {
                "name": kernel.name,
                **facts,
                "local_size": kernel.group_size if kernel.schedule == "items" else 1,
                "elements_per_group": kernel.group_size,
                "whole_groups": kernel.group_shape is not None,
                "private_bytes": kernel.private_bytes,
                **self.module.bindings.describe_kernel(kernel),
                "arguments": [self.argument(x, name) for x, name in zip(kernel.arguments, names, strict=True)],
            }
        )

    def argument(self, argument: Argument, name: str) -> Facts:
        path = ".".join(map(spoken, argument.path))
        facts: Facts = {"name": name, "role": argument.role, "path": path, "type": argument.scalar.spelling}
        if element := argument.element:
            facts |= {"type": str(element), "stride": size_of(element), "fields": _layout(element)}
            facts |= {"writable": argument.written}
        elif argument.is_array:
            facts |= {"shape": argument.shape, "per_element": not argument.shared}
        return facts | self.module.bindings.describe(argument)


def _texture(declared: Declared) -> Facts:
    texture = declared.texture
    facts: Facts = {"name": declared.root.hint, "path": ".".join(texture.path), "type": str(texture.type)}
    return facts | {"target_type": declared.type, "binding": declared.binding}


def _layout(element: DataType) -> list[Facts]:
    return [
        {
            "path": ".".join(x.path),
            "type": x.scalar.spelling,
            "shape": x.shape,
            "offset": x.offset,
            "strides": x.strides[: x.arrays],
        }
        | ({"column_major": True} if x.by_column else {})
        | ({"half": True} if x.is_half else {})
        for x in fields(element)
    ]


def _struct(types: Types, type: DataType, name: str) -> Facts:
    members = types.of(type)
    written = [x for x, member in type.members if fields(member)] if isinstance(type, StructType) else [None]
    return {
        "name": name,
        "source_name": str(type),
        "members": [
            {"name": name, "source_name": source, "type": str(member)}
            for (name, member), source in zip(members, written, strict=True)
        ],
    }

"""A kernel whose arguments are past a device's limit on their bytes takes all its arrays in one buffer.

That comes before the ints, and starts with a `long` for each array: its offset in bytes.
"""

from __future__ import annotations

from slangdiff.abi.kernels import Kernel
from slangdiff.emit.expressions import Expr
from slangdiff.emit.module import ModuleEmitter
from slangdiff.emit.statements import Declare


def pack_arguments(module: ModuleEmitter, kernel: Kernel) -> None:
    definition = module.definitions[-1]
    pairs = list(zip(definition.parameters, kernel.arguments, strict=True))
    arrays = [parameter for parameter, argument in pairs if argument.is_array]
    types = [parameter.type.removesuffix(" restrict") for parameter in arrays]
    definition.parameters = [module.speller.declaration("global long*", "sd_arrays")]
    definition.parameters += [parameter for parameter, argument in pairs if not argument.is_array]
    definition.body[:0] = [
        Declare(type, parameter.name, Expr(f"({type})((global char*)sd_arrays + sd_arrays[{k}])"))
        for k, (type, parameter) in enumerate(zip(types, arrays, strict=True))
    ]

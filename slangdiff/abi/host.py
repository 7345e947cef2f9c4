"""What the IR of a `[TorchEntryPoint]` asks of the host that interprets it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from slangdiff.abi.kernels import Task
from slangdiff.ir.types import Scalar

TENSOR_MEMBER = "__hosted"  # the one member of a `TorchTensor`: its number, counted from 1


@dataclass(frozen=True)
class Operand:
    """One of the numbers that come with a request."""

    position: int
    is_tensor: bool = False


@dataclass(frozen=True)
class HostRequest:
    action: str  # a method of the host
    operands: Any  # its arguments: each an `Operand`, or a list, a tuple or a dict of such
    scalar: Scalar | None = None  # of a new tensor
    kernel: tuple[Any, Task] | None = None  # the function to launch, and whether as a derivative

"""The exceptions that users can catch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slangdiff.diagnostics import Diagnostic


class Error(Exception):
    """The base of every exception that slangdiff raises."""


class CompileError(Error):
    """The source is at fault. `diagnostics` says where and why."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class UnsupportedError(CompileError):
    """The source is valid, but what was asked for reaches a feature that we lack."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument has the wrong name, shape, type or value."""


class DeviceError(Error, RuntimeError):
    """No device can run the kernel, or running it failed."""

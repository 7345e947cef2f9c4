"""What `gradcheck` found, as a table for people and as plain data for programs."""

from __future__ import annotations

import math
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

# From the gravest down. A parameter's verdict is the gravest kind of finding that it has.
FAILURES = ("wrong", "not finite", "device differs")
KINDS = (*FAILURES, "intended", "jump", "kink", "vacuous", "skipped")
COLUMNS = ("jvp float64", "vjp float64", "jvp device", "vjp device")


@dataclass(frozen=True)
class Finding:
    kind: str
    parameter: str | None  # None if it concerns the whole function
    message: str
    cause: str = ""
    input: dict[str, Any] | None = None  # arguments that show it


@dataclass
class FunctionReport:
    function: str
    inputs: str  # how many, and where they came from
    device: str = ""
    errors: dict[str, dict[str, float]] = field(default_factory=dict)  # the largest, by parameter and column
    findings: list[Finding] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(finding.kind in FAILURES for finding in self.findings)

    def add(self, finding: Finding) -> None:
        """One finding of each kind is enough for a parameter."""
        if not self.has(finding.kind, finding.parameter):
            self.findings.append(finding)

    def has(self, kind: str, parameter: str | None) -> bool:
        return parameter is not None and any((x.kind, x.parameter) == (kind, parameter) for x in self.findings)

    def measure(self, parameter: str, column: str, error: float) -> None:
        worst = self.errors[parameter].get(column, 0.0)
        self.errors[parameter][column] = error if math.isnan(error) else max(worst, error)

    def verdict(self, parameter: str) -> str:
        return next((kind for kind in KINDS if self.has(kind, parameter)), "ok")

    def __str__(self) -> str:
        lines = [f"{self.function}: {'passed' if self.passed else 'FAILED'} on {self.inputs}"]
        rows: list[tuple[str, ...]] = [("parameter", *COLUMNS, "verdict")]
        for name, errors in self.errors.items():
            rows.append((name, *(f"{errors[x]:.0e}" if x in errors else "-" for x in COLUMNS), self.verdict(name)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows if self.errors]
        lines += [f"  largest relative errors; the device is {self.device}"] if self.device else []
        for finding in sorted(self.findings, key=lambda finding: KINDS.index(finding.kind)):
            lines.append(f"  {finding.kind}: {finding.message}")
            lines += [f"    cause: {finding.cause}"] if finding.cause else []
            lines += [f"    input: {_shown(finding.input)}"] if finding.input else []
        return "\n".join(lines)

    def as_dict(self) -> dict[str, Any]:
        parameters = {name: {"verdict": self.verdict(name), "errors": errors} for name, errors in self.errors.items()}
        summary = {"function": self.function, "passed": self.passed, "inputs": self.inputs, "device": self.device}
        return summary | {"parameters": parameters, "findings": list(map(asdict, self.findings))}


class Report:
    """True if every derivative passed. It prints as a table."""

    def __init__(self, functions: list[FunctionReport]) -> None:
        self._functions = functions

    def __bool__(self) -> bool:
        return all(function.passed for function in self._functions)

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._functions))

    def as_dict(self) -> dict[str, Any]:
        """Data that `json` can write. An infinity or a NaN is a string."""
        return {"passed": bool(self), "functions": _finite([function.as_dict() for function in self._functions])}


def _shown(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {textwrap.shorten(str(x), 100, placeholder=' ...')}" for name, x in arguments.items())


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

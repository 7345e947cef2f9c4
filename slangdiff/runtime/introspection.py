"""What `inspect.signature` and `help` say of a function."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Iterator

from slangdiff.abi.signature import DataType, Export
from slangdiff.diagnostics import Span
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.structs import nest
from slangdiff.runtime.values import default_arrays

_DECORATION = re.compile(r"^\s*(?://+!?|/\*+!?|\*+(?!/))? ?|\s*\*+/\s*$")


class _Spelled(str):
    """A type as the shader has it, shown without quotes."""

    def __repr__(self) -> str:
        return str(self)


def signature(export: Export, binder: Binder) -> inspect.Signature:
    """The parameters, and then by name alone the globals that the function may read."""
    kinds = inspect.Parameter
    parameters = list(binder.parameters.values())
    last_unnamed = max((k for k, x in enumerate(parameters) if not _is_name(x.name)), default=-1)
    last_needed = max((k for k, x in enumerate(parameters) if not x.default), default=-1)
    found = {
        x.name: kinds(
            x.name if x.name.isidentifier() else f"_{k}",
            kinds.POSITIONAL_ONLY if k <= last_unnamed else kinds.POSITIONAL_OR_KEYWORD,
            default=_default(x.type, x.default if k > last_needed else ()),
            annotation=_Spelled(x.type),
        )
        for k, x in enumerate(parameters)
    }
    for variable in export.globals:
        name = variable.path[0]
        if name not in found and _is_name(name):
            annotation = kinds.empty if variable.path[1:] else _Spelled(variable.type)
            default = _default(variable.type, variable.default)
            found[name] = kinds(name, kinds.KEYWORD_ONLY, default=default, annotation=annotation)
    types = [str(result.type) for result in binder.results]
    returned = f"tuple[{', '.join(types)}]" if types[1:] else types[0] if types else "None"
    return inspect.Signature(list(found.values()), return_annotation=_Spelled(returned))


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _default(type: DataType, numbers: tuple[tuple[float, ...], ...]) -> object:
    if not numbers:
        return inspect.Parameter.empty
    return nest((path, array.tolist()) for path, array in default_arrays(type, ("",), numbers))[""]


def documentation(span: Span) -> str:
    """The declaration of the function whose name is at `span`, and the comment just above it."""
    lines = span.source.lines
    declaration = re.split(r"[{;]", " ".join(lines[span.line - 1 : span.line + 20]), maxsplit=1)[0]
    comment = [_DECORATION.sub("", line) for line in _comment_above(lines[: span.line - 1])][::-1]
    return "\n\n".join(filter(None, [" ".join(declaration.split()), "\n".join(comment).strip()]))


def _comment_above(lines: list[str]) -> Iterator[str]:
    """Upwards. Attributes and the like may lie between it and the name, but no other declaration or blank line."""
    is_inside = has_begun = False
    for line in map(str.strip, reversed(lines)):
        is_inside |= line.endswith("*/") and ("/*" not in line or line.startswith("/*"))
        if is_inside or line.startswith("//"):
            has_begun, is_inside = True, is_inside and "/*" not in line
            yield line
        elif has_begun or not line or line.startswith("#") or re.search(r"[{};]", line):
            return

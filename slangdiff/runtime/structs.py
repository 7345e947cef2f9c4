"""The many things that may stand for a struct or a list, and the one walk through them.

`torch.compile` traces this module, so it keeps to plain Python.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from types import BuiltinMethodType, MethodType
from typing import Any, TypeAlias

from slangdiff.abi.signature import FieldPath
from slangdiff.runtime.memory import Description, adopter

Form: TypeAlias = dict[str, "Form"]  # the members of a struct, each with its own
Convert = Callable[[FieldPath, Any, bool], Any]  # the flag says that the value holds a tensor's derivatives

_WHOLE = (str, bytes, bytearray, memoryview, range, Real, Description)


def is_sequence(value: Any) -> bool:
    """Whether it is a list or is like one, as `torch.nn.ParameterList` is, and is not an array."""
    if isinstance(value, list | tuple):
        return True
    return not _is_whole(value) and hasattr(value, "__len__") and hasattr(value, "__iter__") and not _has_keys(value)


def _is_whole(value: Any) -> bool:
    return value is None or isinstance(value, _WHOLE) or (hasattr(value, "dtype") and hasattr(value, "shape"))


def _has_keys(value: Any) -> bool:
    return hasattr(value, "keys") and hasattr(value, "__getitem__")


def members(value: Any, names: Collection[str] = ()) -> Mapping[str, Any] | None:
    """Those of a mapping, a structured array, an object with some of `names`, or a list of these; otherwise None."""
    if isinstance(value, Mapping):
        return value
    if _is_whole(value):
        return _columns(value)
    if _has_keys(value):
        return {name: value[name] for name in value.keys()}  # noqa: SIM118 - it need not be iterable
    if not isinstance(value, list | tuple) or _is_record(value, names):
        found = {name: getattr(value, name, None) for name in names}
        found = {name: x for name, x in found.items() if not isinstance(x, MethodType | BuiltinMethodType | None)}
        if found:
            return found
    return _rows(value, names) if is_sequence(value) else None


def _is_record(value: Any, names: Collection[str]) -> bool:
    """Whether it is a named tuple of these members, and not a run of numbers or a list of structs."""
    fields = getattr(value, "_fields", ())
    return bool(fields) and (all(name in fields for name in names) or all(name in names for name in fields))


def _columns(array: Any) -> Mapping[str, Any] | None:
    names = getattr(getattr(array, "dtype", None), "names", None)
    if names is None:
        return None
    kind = adopter(array)
    return {name: kind.member(array, name) if kind else array[name] for name in names}


def _rows(values: Iterable[Any], names: Collection[str]) -> Mapping[str, Any] | None:
    rows: list[Mapping[str, Any]] = []
    for value in values:
        row = members(value, names)
        if row is None or (rows and set(row) != set(rows[0])):
            return None
        rows.append(row)
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else None


def elements(value: Any) -> Mapping[str, Any] | None:
    """The items of a list of buffers, by their indices in a path. None for anything else, an array included."""
    if isinstance(value, Mapping):
        indexed = {name: item for name, item in value.items() if str(name).isdigit()}
        return indexed if indexed or not value else None
    return {str(k): item for k, item in enumerate(value)} if is_sequence(value) else None


def unpair(given: Any) -> tuple[Any, Any]:
    """A tensor's values, and its derivatives or None. A tuple that starts with a number is plain data."""
    if isinstance(given, tuple) and 1 <= len(given) <= 2 and (_has_axes(given[0]) or members(given[0])):
        return given[0], given[1] if len(given) == 2 else None
    return given, None


def _has_axes(value: Any) -> bool:
    return len(getattr(value, "shape", ())) > 0


def form_of(paths: Iterable[FieldPath]) -> Form:
    root: Form = {}
    for path in paths:
        level = root
        for name in path:
            level = level.setdefault(name, {})
    return root


def walk(
    value: Any, form: Form, tensors: Collection[FieldPath], convert: Convert, path: FieldPath = (), second: bool = False
) -> Any:
    """`value` with a dict for each struct, and with what `convert` makes of all else. `tensors` may be pairs."""
    if isinstance(value, tuple) and path in tensors and not _is_record(value, form or ("",)):
        first, derivatives = unpair(value)
        if first is not value:
            return walk(first, form, (), convert, path), walk(derivatives, form, (), convert, path, True)
    given = _parts(value, form)
    if given is None:
        return None if value is None else convert(path, value, second)
    return {
        name: walk(x, form.get(name, {}), tensors, convert, (*path, str(name)), second) for name, x in given.items()
    }


def _parts(value: Any, form: Form) -> Mapping[str, Any] | None:
    """Of an array of structs, the buffers go by index and then by name, and the other members by name alone."""
    if "0" not in form:
        return members(value, form) if form or isinstance(value, Mapping) else None
    items, names = elements(value), [name for name in form if not name.isdigit()]
    if items is None or not names:
        return items
    columns = members(value, names) or {}
    buffers = {index: _within(item, form["0"]) for index, item in items.items()}
    return {**{name: _within(columns[name], form[name]) for name in names if name in columns}, **buffers}


def _within(value: Any, form: Form) -> Any:
    """`value` with only the members that `form` has."""
    given = members(value, form) if form and "0" not in form else None
    return value if given is None else {name: _within(given[name], form[name]) for name in form if name in given}


def nest(flat: Iterable[tuple[FieldPath, Any]]) -> dict[str, Any]:
    """Values by path as dicts within dicts, and as lists where the paths have indices. A gap in one is None."""
    root: dict[str, Any] = {}
    groups: dict[str, list[tuple[FieldPath, Any]]] = {}
    for path, value in flat:
        root[path[0]] = value
        if len(path) > 1:
            groups.setdefault(path[0], []).append((path[1:], value))
    for name, group in groups.items():
        root[name] = inner = nest(group)
        if all(str(index).isdigit() for index in inner):
            root[name] = [inner.get(str(k)) for k in range(max(map(int, inner)) + 1)]
    return root

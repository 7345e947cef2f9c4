"""`slangdiff run`: one call, derivative or dispatch, whose results are printed or saved."""

from __future__ import annotations

import io
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from slangdiff.cli.files import write_all
from slangdiff.cli.values import open_library, read_value, read_values
from slangdiff.errors import Error
from slangdiff.ir.signature import spoken
from slangdiff.runtime.binding import Binder, look_up
from slangdiff.runtime.buffers import natural_dtype, stage
from slangdiff.runtime.function import Function
from slangdiff.runtime.memory import HOST
from slangdiff.runtime.module import Library
from slangdiff.runtime.values import listing, members
from slangdiff.sema.symbols import FunctionRef


def main(options: Namespace) -> int:
    library = open_library(options)
    ref = _choose(library, options)
    function, export = library.function(ref), library.compilation.export(ref)
    dispatched = bool(options.entry or options.threads or (export.group_size and options.mode == "primal"))
    binder = Binder(export, library.compilation.global_names, dispatched)
    values = binder.by_name(*read_values(options.values))
    buffers = _writable_buffers(binder, values)
    if dispatched:
        function.dispatch(options.threads or export.group_size or 1, **values)
        results = {}
    else:
        results = _call(function, binder, values, options)

    arrays = dict(_flatten(results | buffers))
    if options.output:
        write_all({options.output: _saved(arrays, options.output)}, library.compilation)
    else:
        for name, array in arrays.items():
            print(f"{name} = {_shown(array, ' ' * len(f'{name} = '))}")
    return 0


def _choose(library: Library, options: Namespace) -> FunctionRef:
    compilation = library.compilation
    if options.function or options.entry:
        return compilation.find(options.function or options.entry)
    if options.values and options.values[0] in library.names:
        return compilation.find(options.values.pop(0))
    program = compilation.program
    everything = [FunctionRef(function) for function in program.functions if not function.generics]
    entries = [FunctionRef(entry) for entry in program.entry_points if options.mode == "primal"]
    candidates = entries or compilation.differentiable() or everything
    if len(candidates) != 1:
        raise Error(f"name the function to run with -f: {options.file} has {listing(map(str, everything))}")
    return candidates[0]


def _writable_buffers(binder: Binder, values: dict[str, Any]) -> dict[str, Any]:
    """Puts an array of the element's own type in place of each one's value, and returns those arrays by name."""
    arrays = {}
    for path, type in binder.buffers.items():
        given = look_up(values, path)
        if type.writable and given is not None:
            buffer = stage(given, type, path, False, HOST)
            array = np.frombuffer(buffer.data.copy(), natural_dtype(type.element), buffer.length)
            owner = look_up(values, path[:-1]) if path[1:] else values
            owner[path[-1]] = arrays[".".join(path)] = array
    return arrays


def _call(function: Function, binder: Binder, values: dict[str, Any], options: Namespace) -> dict[str, Any]:
    names = [spoken(result.name) for result in binder.results]

    def by_name(results: Any, prefix: str = "") -> dict[str, Any]:
        return {prefix + name: x for name, x in zip(names, results if names[1:] else [results], strict=False)}

    if options.mode == "primal":
        return by_name(function(**values))
    if options.mode == "fwd":
        results, tangents = function.jvp(values, binder.by_name(*read_values(options.tangent), "tangent"))
        return by_name(results) | by_name(tangents, "d_")
    given = [read_value(text) for text in options.cotangent]
    ones = binder.pack({port.field.path: 1.0 for port in binder.outputs})
    results, back = function.pullback(values, options.wrt)
    gradients = back(ones if not given else tuple(given) if given[1:] or names[1:] else given[0])
    return by_name(results) | {f"d_{name}": gradient for name, gradient in gradients.items()}


def _flatten(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        inner = members(value)
        yield from [(prefix + name, np.asarray(value))] if inner is None else _flatten(inner, f"{prefix}{name}.")


def _shown(array: Any, indent: str) -> str:
    """Each number has the fewest digits that identify it."""
    return np.array2string(array, 120, separator=", ", prefix=indent, formatter={"all": lambda x: str(x).lower()})


def _saved(arrays: dict[str, Any], path: str) -> bytes:
    file = io.BytesIO()
    if not path.endswith(".npy"):
        np.savez(file, **arrays)
    elif len(arrays) == 1:
        np.save(file, *arrays.values())
    else:
        raise Error(f"a .npy file holds one array, but the results are {listing(arrays)}: name a .npz file")
    return file.getvalue()

"""`slangdiff run`: one call, derivative or dispatch, whose results are printed or saved."""

from __future__ import annotations

import functools
import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np

from slangdiff.abi.signature import RESULT, FieldPath, spoken
from slangdiff.cli.files import write_all
from slangdiff.cli.values import files_read, open_library, read_value, read_values
from slangdiff.cli.written import OwnTensor, own_tensors, put, writable_buffers
from slangdiff.errors import Error
from slangdiff.front.sema.model.symbols import FunctionRef
from slangdiff.runtime.binding import Binder
from slangdiff.runtime.function import Function
from slangdiff.runtime.module import Library
from slangdiff.runtime.structs import members
from slangdiff.runtime.values import listing, look_up

ByPath = dict[FieldPath, Any]


def main(options: Namespace) -> int:
    library = open_library(options)
    ref = _choose(library, options)
    function, export = library.function(ref), library.compilation.export(ref)
    dispatched = bool(options.entry or options.threads or (export.group_size and options.mode == "primal"))
    binder = Binder(export, library.compilation.global_names, dispatched)
    values = binder.by_name(*read_values(options.values))
    written = writable_buffers(binder, values)
    tensors = own_tensors(binder, values)
    if options.mode == "primal":
        for tensor in (x for x in tensors if x.can_pair):  # for a `bwd_diff` in the shader
            tensor.pair(None, "tangent")
        if dispatched:
            function.dispatch(options.threads or export.group_size or 1, **values)
        results = {} if dispatched else _by_path(binder, function(**values))
        derivatives = {path: x for tensor in tensors for path, x in tensor.derivatives().items() if x.any()}
    else:
        stored = [x for x in tensors if x.can_pair and x.binder.is_written and x.binder.differentiable]
        differentiate = _forward if options.mode == "fwd" else _backward
        results, derivatives = differentiate(function, binder, values, stored, options)
    written |= {path: array for tensor in tensors for path, array in tensor.changes()}

    arrays = _named(results, derivatives, written)
    if options.output in (None, "", "-"):
        for name, array in arrays.items():
            print(f"{name} = {_shown(array, ' ' * len(f'{name} = '))}")
    else:
        inputs = files_read([*options.values, *options.tangent, *options.cotangent])
        write_all({options.output: _saved(arrays, options.output)}, library.compilation, inputs)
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


def _forward(
    function: Function, binder: Binder, values: dict[str, Any], stored: list[OwnTensor], options: Namespace
) -> tuple[ByPath, ByPath]:
    given = binder.by_name(*read_values(options.tangent), "tangent")
    for tensor in stored:
        tangent = look_up(given, tensor.binder.path)
        tensor.pair(tangent, "tangent")
        if tangent is not None:
            put(given, tensor.binder.path, None)
    results, tangents = function.jvp(values, given)
    in_place = {path: array for tensor in stored for path, array in tensor.derivatives().items()}
    return _by_path(binder, results), _by_path(binder, tangents) | in_place


def _backward(
    function: Function, binder: Binder, values: dict[str, Any], stored: list[OwnTensor], options: Namespace
) -> tuple[ByPath, ByPath]:
    given = [read_value(text) for text in options.cotangent]
    if stored and not binder.results:  # what it stores is then its result
        if given and len(given) != len(stored):
            names = listing(".".join(tensor.binder.path) for tensor in stored)
            raise Error(f"give one --cotangent for each tensor that is written ({names}), or none")
        for tensor in stored:
            tensor.pair(given.pop(0) if given else 1.0, "cotangent")
    ones = binder.pack({port.field.path: 1.0 for port in binder.outputs})
    results, back = function.pullback(values, options.wrt)
    gradients = back(ones if not given else tuple(given) if given[1:] or binder.results[1:] else given[0])
    return _by_path(binder, results), {(name,): gradient for name, gradient in gradients.items()}


def _by_path(binder: Binder, results: Any) -> ByPath:
    paths = [(result.name,) for result in binder.results]
    return dict(zip(paths, results if paths[1:] else [results], strict=False))


def _named(results: ByPath, derivatives: ByPath, written: ByPath) -> dict[str, Any]:
    """The shader's names stay as they are. One of ours that would hide another ends with underscores."""
    taken = {path[0] for path in results | written}

    @functools.cache
    def label(prefix: str, name: str) -> str:
        if not prefix and name != RESULT:
            return name
        text = prefix + (label("", name) if prefix else spoken(name))
        while text in taken:
            text += "_"
        taken.add(text)
        return text

    groups = (("", results), ("d_", derivatives), ("", written))
    tensor_fields = {
        ".".join((label(prefix, name), *rest)): x for prefix, group in groups for (name, *rest), x in group.items()
    }
    return dict(_flatten(tensor_fields))


def _flatten(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        inner = members(value)
        yield from [(prefix + name, np.asarray(value))] if inner is None else _flatten(inner, f"{prefix}{name}.")


def _shown(array: Any, indent: str) -> str:
    """Each number has the fewest digits that identify it. Only a terminal is spared the middle of a long array."""
    with np.printoptions(threshold=1000 if sys.stdout.isatty() else sys.maxsize):
        return np.array2string(array, 120, separator=", ", prefix=indent, formatter={"all": lambda x: str(x).lower()})


def _saved(arrays: dict[str, Any], path: str) -> bytes:
    file = io.BytesIO()
    if not path.endswith(".npy"):
        with ZipFile(file, "w") as archive:  # `np.savez` would take a result called `file` for its own parameter
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    elif len(arrays) == 1:
        np.save(file, *arrays.values())
    else:
        raise Error(f"a .npy file holds one array, but the results are {listing(arrays)}: name a .npz file")
    return file.getvalue()

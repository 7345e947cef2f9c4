"""A call as `torch.compile` traces it. It follows the walk through the arguments, and is kept out of the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from slangdiff.abi.signature import FieldPath
from slangdiff.errors import Error
from slangdiff.frameworks import holds
from slangdiff.frameworks.operations import Site, leaves
from slangdiff.frameworks.pytorch import calls, keys
from slangdiff.frameworks.pytorch.arrays import each_tensor
from slangdiff.markers import Grid
from slangdiff.runtime import destinations

if TYPE_CHECKING:
    from slangdiff.runtime.function import Function

ByPath = list[tuple[FieldPath, Any]]  # a graph can hold nothing but tensors, numbers, text and lists of these


def call(function: Function, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """One that has no tensors, or writes to a buffer, runs outside the graph."""
    if torch.compiler.is_dynamo_compiling() and (name := _site_name(function)):
        binder = function._site.runner.binder
        values, wholes = destinations.taken(binder, args, named)
        found, targets = leaves(binder, values), destinations.by_field(binder, wholes)
        has_tensors = any(holds(leaf, torch.Tensor) for leaf in found.values())
        if has_tensors and not any(binder.is_writable(path) for path in found):
            grids = [(path, leaf.shape) for path, leaf in found.items() if isinstance(leaf, Grid)]
            plain = [(path, each_tensor(x, lambda x: x)) for path, x in found.items() if not isinstance(x, Grid)]
            results = _in_graph(name, plain, grids, list(targets.items()))
            return binder.pack(dict(zip(binder.output_paths, results, strict=True)), wholes)
    return outside(function, *args, **named)


def _outside(work: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    return work(*args, **named)


def beforehand(owner: object, method: str, *args: Any) -> bool:
    """Runs a method while tracing, so that the trace finds what it keeps. A fault is left for the real call."""
    return torch.compiler.is_dynamo_compiling() and _at_once(owner, method, *args)


def _succeeds(owner: object, method: str, *args: Any) -> bool:
    try:
        getattr(owner, method)(*args)
    except Error:
        return False
    return True


def _name(function: Function) -> str:
    try:
        site: Site = function._site
    except Error:
        return ""
    return keys.name_of(site)


def _call(name: str, values: ByPath, grids: ByPath, targets: ByPath) -> list[torch.Tensor]:
    marked = {path: Grid(shape and tuple(map(int, shape))) for path, shape in grids}
    return calls.call(keys.site_named(name), dict(values) | marked, dict(targets))


_COMPILER: Any = torch.compiler
outside: Callable[..., Any] = _COMPILER.disable(_outside)
_at_once: Callable[..., bool] = _COMPILER.assume_constant_result(_succeeds)
_site_name: Callable[[Function], str] = _COMPILER.assume_constant_result(_name)
_in_graph: Callable[..., list[torch.Tensor]] = _COMPILER.allow_in_graph(_call)

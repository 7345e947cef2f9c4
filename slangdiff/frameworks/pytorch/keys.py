"""An operator takes only tensors and plain values, so it is told its operation in words: a key.

A key means the same in any process that has loaded the same shader, since PyTorch keeps compiled graphs on disk.
That of an exported program has the shader in it.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import threading
from dataclasses import astuple
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from slangdiff.errors import Error
from slangdiff.frameworks.operations import Operation, Site
from slangdiff.runtime.pickling import Recipe, restore_function

_SITES: WeakValueDictionary[str, Site] = WeakValueDictionary()
_OPERATIONS: WeakValueDictionary[str, Operation] = WeakValueDictionary()
_KEYS: WeakKeyDictionary[Operation, str] = WeakKeyDictionary()
_PORTABLE: dict[str, Site] = {}  # an exported program may outlive the module that it came from
_SERIALS = itertools.count()
_LOCK = threading.Lock()


def name_of(site: Site) -> str:
    """The same shader may be loaded twice, for two devices, so each name ends with a number."""
    if not site.name:
        digest = "" if site.constants else hashlib.sha256(_source(site).encode()).hexdigest()[:16]
        with _LOCK:
            numbers = _SERIALS if site.constants else itertools.count()
            names = (f"{site.runner.export.name}:{digest}:{number}" for number in numbers)
            site.name = site.name or next(name for name in names if name not in _SITES)
            _SITES[site.name] = site
    return site.name


def portable(site: Site) -> Site:
    """One whose name is all that is needed to load its function again."""
    name = _source(site)
    return _PORTABLE.setdefault(name, Site(site.runner, name=name))


def site_named(name: str) -> Site:
    site = _SITES.get(name) or _PORTABLE.get(name)
    if site is None and not name.startswith("["):
        raise Error(
            f"a graph calls `{name.rsplit(':', 2)[0]}`, but the module or the buffers that it was traced with are "
            "gone: keep the module, or use `torch.export`, and return values where the shader writes them"
        )
    if site is None:
        recipe, *selector = _frozen(json.loads(name))
        site = _PORTABLE.setdefault(name, Site(restore_function(Recipe(*recipe), *selector)._runner, name=name))
    return site


def key_of(operation: Operation) -> str:
    key = _KEYS.get(operation)
    if key is None:
        parts = operation.task, operation.operands, operation.results, operation.depth, operation.grids
        key = _KEYS[operation] = json.dumps([name_of(operation.site), *parts])
        _OPERATIONS[key] = operation
    return key


def operation_of(key: str) -> Operation:
    operation = _OPERATIONS.get(key)
    if operation is None:
        name, *parts = _frozen(json.loads(key))
        operation = _OPERATIONS[key] = site_named(name).operation(*parts)
    return operation


def _source(site: Site) -> str:
    runner = site.runner
    recipe = Recipe.of(runner.compilation, runner.settings)
    name, box = runner.compilation.selector(runner.export)
    return json.dumps([astuple(recipe), name, box and astuple(box)], default=int)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value

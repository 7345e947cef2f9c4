"""Compiled kernels on disk, so that a second process neither differentiates nor generates code.

Drivers keep what they build from that code in caches of their own. An entry is a file that appears in one rename, and
starts with a checksum, so there are no locks: whatever cannot be read is made again, and what cannot be written is not.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from slangdiff.abi.kernels import CompiledKernel, Request
from slangdiff.abi.signature import Export
from slangdiff.compilation import Compilation
from slangdiff.runtime.device import Device, GroupShape

_MOST_BYTES = 32 << 20
_BLOCK_BYTES = 4096  # the least that a file takes
_SUFFIX = ".slangdiff-kernel"  # no other file is ever removed, whatever folder the user names
_PACKAGE = Path(__file__).parents[1]
_IMPORTED_AT = time.time()


def cached(
    compilation: Compilation,
    export: Export,
    request: Request,
    device: Device,
    shapes: list[GroupShape],
    make: Callable[[], CompiledKernel],
) -> CompiledKernel:
    """What `make` gives, which depends on nothing but the other arguments."""
    folder, identity = _folder() if device.is_cached else None, compilation.identify(export)
    if folder is None or identity is None or _compiler() is None:
        return make()
    options = [sorted(map(repr, x)) if isinstance(x, frozenset) else x for x in vars(request).values()]
    setting = device.name, device.stack_bytes, shapes
    key = hashlib.sha256(ascii([_compiler(), identity, options, setting]).encode()).hexdigest()
    path = folder / (key + _SUFFIX)
    kernel = _read(path)
    if kernel is None:
        device.expect_build()
        kernel = make()
        if not compilation.has_late_warnings:  # a later process would not repeat them
            _write(path, kernel)
    return kernel


def _folder() -> Path | None:
    chosen = os.environ.get("SLANGDIFF_CACHE")
    if chosen in ("off", "0"):
        return None
    try:
        return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "slangdiff")).expanduser()
    except RuntimeError:  # a user with no home
        return None


@functools.cache
def _compiler() -> str | None:
    """A digest of our code, prelude and templates. There is none if the files are not those that are running."""
    in_checkout = [] if (_PACKAGE / "templates").is_dir() else (_PACKAGE.parent / "templates").rglob("*")
    paths = sorted(path for path in (*_PACKAGE.rglob("*"), *in_checkout) if path.suffix in (".py", ".slang", ".j2"))
    digest = hashlib.sha256()
    try:
        for path in paths:
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
            if _IMPORTED_AT < path.stat().st_mtime <= time.time():
                return None
    except OSError:
        return None
    return digest.hexdigest() if Path(__file__) in paths else None


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).hexdigest().encode()


def _read(path: Path) -> CompiledKernel | None:
    try:
        checksum, _, payload = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(path, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # it is now the last to be evicted
    kernel: CompiledKernel = pickle.loads(zlib.decompress(payload))
    return kernel


def _write(path: Path, kernel: CompiledKernel) -> None:
    payload = zlib.compress(pickle.dumps(kernel))
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        _evict(path.parent, _MOST_BYTES - max(len(payload), _BLOCK_BYTES))
        handle, temporary = tempfile.mkstemp(_SUFFIX, dir=path.parent)  # if we are killed, it is evicted in its turn
        with open(handle, "wb") as file:
            file.write(_checksum(path, payload) + b"\n" + payload)
        os.replace(temporary, path)


def _evict(folder: Path, room: int) -> None:
    """Keeps the most recently used entries that fit in `room` bytes."""
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):  # another process may be evicting too
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= max(status.st_size, _BLOCK_BYTES)
        if room < 0:
            path.unlink(missing_ok=True)

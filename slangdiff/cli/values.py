"""Arguments on a command line: literals, and NumPy's files."""

from __future__ import annotations

import ast
import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np

from slangdiff.abi.textures import ADDRESSES, FILTERS
from slangdiff.cli.files import read_shader
from slangdiff.errors import ArgumentError
from slangdiff.runtime.module import Library
from slangdiff.runtime.selection import Settings

_WORDS = {"true": True, "false": False, "inf": float("inf"), "nan": float("nan")}
_NAME = r"(?!\d)[\w$]+"
_NAMED = re.compile(rf"({_NAME}(?:\.[\w$]+)*)=(.*)", re.DOTALL)
_KEY = re.compile(rf"({_NAME})(?=\s*:)")
_SUFFIXES = (".npy", ".npz")


def open_library(options: Namespace) -> Library:
    return Library(read_shader(options.file, options), Settings(options.device, options.schedule, options.target))


def read_values(texts: Iterable[str]) -> tuple[list[Any], dict[str, Any]]:
    """Those by position, and those by name. `ray.origin=...` sets a member, and `grids.0=...` an item of a list."""
    positional, named = [], dict[str, Any]()
    for text in texts:
        match = _NAMED.fullmatch(text)
        if not match:
            positional.append(read_value(text))
            continue
        *outer, last = match[1].split(".")
        level = named
        for name in outer:
            level = level.setdefault(name, {}) if isinstance(level, dict) else level
        if not isinstance(level, dict) or last in level:
            raise ArgumentError(f"`{match[1]}` is given twice")
        level[last] = read_value(match[2])
    return positional, named


def files_read(texts: Iterable[str]) -> list[str]:
    values = (match[2] if (match := _NAMED.fullmatch(text)) else text for text in texts)
    return [value for value in values if value.endswith(_SUFFIXES)]


def read_value(text: str) -> Any:
    if text.endswith(_SUFFIXES):
        return _load(text)
    quoted = _KEY.sub(r"'\1'", text.strip())  # as a name, Python would refuse `lambda`, and read `ϕ` as `φ`
    try:
        return _literal(ast.parse(quoted, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ArgumentError(
            f"cannot read the value `{text}`: write a number, a list such as [1,2,3], "
            "a struct such as {origin:[0,0,1]}, or the name of a .npy file"
        ) from None


def _load(path: str) -> Any:
    with open(path, "rb") as file:
        try:
            loaded = np.load(file)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except MemoryError:
            raise
        except Exception:  # NumPy passes on whatever its parsers and decompressors raise
            raise ArgumentError(f"{path} is damaged, or is not a NumPy file of numbers") from None


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(bool() | int() | float() as number):
            return number
        case ast.Name(word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.Name(word) | ast.Constant(str() as word) if word in FILTERS + ADDRESSES:
            return word
        case ast.UnaryOp(ast.USub(), operand):
            return -_literal(operand)
        case ast.UnaryOp(ast.UAdd(), operand):
            return +_literal(operand)
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, values):
            return {_key(key): _literal(value) for key, value in zip(keys, values, strict=True)}
    raise ValueError(node)


def _key(node: ast.expr | None) -> str:
    match node:
        case ast.Constant(str() as name):
            return name
    raise ValueError(node)

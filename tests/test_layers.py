"""Imports point one way, down the pipeline."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "slangdiff"

# What each part may import, besides itself and these. Nothing after `lower` knows the source tree.
COMMON = ("errors", "diagnostics", "levels", "recursion")
MAY_IMPORT = {
    "front/syntax": (),
    "front/prelude": ("front.syntax",),
    "ir": (),
    "abi": ("ir",),
    "opt": ("ir",),
    "autodiff": ("ir", "opt"),
    "pipeline": ("ir", "opt", "autodiff"),
    "kernel": ("ir", "abi", "opt", "pipeline"),
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_from_those_before_it(part):
    paths = [*(PACKAGE / part).glob("**/*.py"), *PACKAGE.glob(f"{part}.py")]
    allowed = tuple(f"slangdiff.{name}." for name in (part.replace("/", "."), *COMMON, *MAY_IMPORT[part]))
    strays = [
        (path.name, name)
        for path in paths
        for name in imported(path)
        if name.startswith(("slangdiff.", "numpy", "pyopencl")) and not f"{name}.".startswith(allowed)
    ]
    assert paths
    assert not strays

"""Imports point one way, down the pipeline, and only a back end knows its target."""

import ast
import re
from pathlib import Path

import pytest

from slangdiff.backends import BACKENDS

PACKAGE = Path(__file__).parent.parent / "slangdiff"

# What each part may import, besides itself and these. Nothing after `lower` knows the source tree.
COMMON = ("errors", "diagnostics", "levels", "markers", "recursion")
TABLE = "backends.[A-Za-z_]+$"  # its names and the guards beside it, but no package
DRIVERS = ("pyopencl", "moderngl", "wgpu")
FUNCTION_REFS = "front.sema.model.symbols.FunctionRef"  # a handle, which is passed on and not read
MAY_IMPORT = {
    **dict.fromkeys(COMMON, ()),
    "ir": (),
    "abi": ("ir",),
    "front/syntax": (),
    "front/prelude": ("front.syntax",),
    "front/dialects": ("front.syntax", "front.prelude"),
    "front/sema": (
        *("front.syntax", "front.prelude", "front.dialects"),
        *("ir.types", "ir.ops", "ir.intrinsics", "abi.layout"),
    ),
    "front/lower": ("front.sema", "front.syntax.limits", "front.syntax.traits", "ir", "abi"),
    "opt": ("ir",),
    "autodiff": ("ir", "opt"),
    "pipeline": ("ir", "opt", "autodiff"),
    "edges": ("ir", "abi", "autodiff"),
    "kernel": ("ir", "abi", "opt", "pipeline"),
    "emit": ("ir", "abi", "pipeline", "kernel"),
    "compilation": ("front", "ir.dataflow", "abi", "pipeline", "edges", "kernel"),
    "translation": ("kernel.gradients", "abi", "edges", "emit", "compilation", FUNCTION_REFS, TABLE),
    "runtime": (
        *("ir", "abi", "kernel.tensors", "compilation", "translation", "frameworks", "numpy"),
        *("front.sema.program", FUNCTION_REFS, TABLE, "backends.interpreter"),
    ),
    "backends": ("ir", "abi", "kernel", "emit", "runtime.device", "runtime.memory", "numpy", *DRIVERS),
    "frameworks": (TABLE, "ir", "abi", "runtime", "numpy"),
    "gradient_check": ("ir", "abi", "pipeline", "runtime", "numpy"),
    "fitting": ("front", "abi", "edges", "compilation", "runtime", "numpy"),
    "jax": ("abi", "runtime", "frameworks"),
    "torch": ("frameworks",),
    "slangtorch": ("abi", "runtime", "frameworks"),
    "cli": (
        "front.sema",
        "front.syntax.source",
        "fitting",
        "ir",
        "abi",
        "emit",
        "compilation",
        "translation",
        "runtime",
        "gradient_check",
        TABLE,
        "numpy",
    ),
    "__init__": ("runtime", "gradient_check"),
    "__main__": ("cli",),
}
WATCHED = ("slangdiff.", "numpy", *DRIVERS)


def files(part):
    return [*(PACKAGE / part).glob("**/*.py"), *PACKAGE.glob(f"{part}.py")]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_part_has_a_row():
    covered = {path for part in MAY_IMPORT for path in files(part)}
    assert set(PACKAGE.rglob("*.py")) - covered == {PACKAGE / "front" / "__init__.py"}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_from_those_before_it(part):
    allowed = re.compile(rf"(slangdiff\.)?({'|'.join([part.replace('/', '.'), *COMMON, *MAY_IMPORT[part]])})\b")
    names = [(path.name, name) for path in files(part) for name in imported(path) if name.startswith(WATCHED)]
    assert files(part)
    assert not [(file, name) for file, name in names if not allowed.match(name)]


@pytest.mark.parametrize("part", ["ir", "abi", "opt", "autodiff", "kernel", "emit", "compilation", "runtime"])
def test_shared_code_names_no_target(part):
    targets = re.compile("|".join(f'"{name}"' for name in BACKENDS))
    assert not [path.name for path in files(part) if targets.search(path.read_text())]

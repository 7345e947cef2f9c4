"""A program as a slangtorch kernel, with a thread for each element, against the oracle.

The kernel reads the arguments from a row of one tensor, and writes the results to a row of another. So the function is
differentiated through loads and stores, under threads that wait at barriers while others have left.
"""

from __future__ import annotations

import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fuzz.batches import Array, Batch
from fuzz.devices import default_device
from fuzz.hosts import UNWRITTEN
from fuzz.interpreted import lowered_limits
from fuzz.model import FLOAT, UINT, Leaf
from fuzz.oracle import Fault, Oracle
from fuzz.programs import BUFFER_LENGTH, GRID, Program
from slangdiff import slangtorch
from slangdiff.abi.kernels import Key, Role
from slangdiff.ir.types import ceiling

_MOST_THREADS = 8  # in a group

_KERNEL = """import slangpy;
uint thread() {{ return cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x; }}
[AutoPyBindCUDA] [CUDAKernel] [Differentiable]
void run(DiffTensorView inputs_, DiffTensorView outputs_, {tensor} grids_, TensorView<int> ints_) {{
uint row_ = thread();
if (row_ >= inputs_.size(0)) return;
{body}
}}
"""

_ROW = """struct {name} {{
{tensor} cells;
uint row;
__subscript(int k) -> {element} {{
[Differentiable] get {{ return cells[row, uint(k)]; }}
[Differentiable] set {{ cells[row, uint(k)] = newValue; }}
}}
}};"""

_GRID_ALIAS = re.compile(r"typealias (\w+) = \w+\[\d+\];")
_BUFFER = re.compile(r"RWStructuredBuffer<(\w+)> (\w+);")


def check(target: str, programs: Sequence[Program]) -> int:
    default_device(target)
    (program,) = programs
    oracle = Oracle(program)
    batch, rng = Batch(oracle, sharing=0), oracle.rng
    schedule = rng.choice(["items", "lanes"]) if target == "opencl" else "auto"
    kernel = _Kernel(program, in_shared_memory=rng.random() < 0.5)
    with (
        lowered_limits(program.seed),
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
    ):
        path = Path(folder, "random.slang")
        path.write_text(program.spelled(kernel.source()))
        run = slangtorch.loadModule(path, target=target, schedule=schedule, optimize=rng.random() < 0.9).run
        launcher = _Launcher(kernel, batch, threads=rng.choice([1, 3, _MOST_THREADS]))
        if rng.random() < 0.2:
            batch.judge("kernel primal", launcher.forward(run, ["output"]))
        if rng.random() < 0.5:
            batch.judge("kernel fwd", launcher.forward(run.fwd, ["output", "output_tangent"]))
        batch.judge("kernel bwd", launcher.backward(run.bwd))
    return 1


def _reals_and_integers(leaves: Iterable[Leaf]) -> tuple[list[Leaf], list[Leaf]]:
    passed = [x for x in leaves if x.path != (GRID,)]
    return [x for x in passed if x.type.is_real], [x for x in passed if not x.type.is_real]


class _Kernel:
    """A grid becomes the thread's row of a tensor, and a buffer its row of a larger buffer or of shared memory."""

    def __init__(self, program: Program, in_shared_memory: bool) -> None:
        self.program = program
        self.in_shared_memory = in_shared_memory
        self.grid = next((x for x in program.entry.parameters if x.name == GRID), None)
        self.buffer = _BUFFER.search(program.source)
        self.inputs, self.integers_in = _reals_and_integers(program.entry.leaves("out"))
        self.outputs, self.integers_out = _reals_and_integers(program.entry.leaves("in"))

    def source(self) -> str:
        entry = self.program.entry
        lines = [f"{x.type.declare(x.name)};" for x in entry.parameters if x is not self.grid]
        lines += [f"{self.grid.type} {GRID} = {{ grids_, row_ }};"] if self.grid else []
        lines += [f"{x.text} = inputs_[row_, {k}];" for k, x in enumerate(self.inputs)]
        lines += [f"{x.text} = {x.type}(ints_[row_, {k}]);" for k, x in enumerate(self.integers_in)]
        lines += [f"{self.buffer[2]}[{k}] = {k};" for k in range(BUFFER_LENGTH)] if self.buffer else []
        lines += [entry.call()]
        lines += [f"outputs_[row_, {k}] = float({x.text});" for k, x in enumerate(self.outputs)]
        lines += [f"ints_[row_, {k}] = int({x.text});" for k, x in enumerate(self.integers_out, len(self.integers_in))]
        if self.buffer and self.in_shared_memory:
            lines += [f"rows_[row_][{k}] = {self.buffer[2]}[{k}];" for k in range(BUFFER_LENGTH)]
        element = self.grid.type.element if self.grid else FLOAT
        tensor = "DiffTensorView" if element == FLOAT else f"RWDiffTensor<{element}, 2>"
        text = _GRID_ALIAS.sub(lambda x: _ROW.format(name=x[1], tensor=tensor, element=element), self.program.source)
        return _BUFFER.sub(self.row_of_memory, text) + _KERNEL.format(tensor=tensor, body="\n".join(lines))

    def row_of_memory(self, declaration: re.Match[str]) -> str:
        row = f"{declaration[1]}[{BUFFER_LENGTH}]"
        place = "tile_[cudaThreadIdx().x]" if self.in_shared_memory else "rows_[thread()]"
        return (
            f"RWStructuredBuffer<{row}> rows_;\ngroupshared {row} tile_[{_MOST_THREADS}];\n"
            f"#define {declaration[2]} {place}"
        )


class _Launcher:
    def __init__(self, kernel: _Kernel, batch: Batch, threads: int) -> None:
        self.kernel = kernel
        self.given = batch.given()
        self.count = len(batch.elements)
        self.threads = threads

    def forward(self, bind: Any, roles: Sequence[Role]) -> dict[Key, Array]:
        inputs = self.table("input", self.kernel.inputs), self.table("tangent", self.kernel.inputs)
        outputs = np.full((2, self.count, len(self.kernel.outputs)), UNWRITTEN, np.float32)
        grids = self.grids("input"), self.grids("tangent")
        found = self.launch(bind, inputs, (outputs[0], outputs[1]), grids)
        for role, table, grid in zip(roles, outputs, grids, strict=False):
            found |= _by_path(role, self.kernel.outputs, table) | {(role, (GRID,)): grid}
        return found

    def backward(self, bind: Any) -> dict[Key, Array]:
        values, cotangents = self.table("input", self.kernel.inputs), self.table("cotangent", self.kernel.outputs)
        gradients, grids = np.zeros_like(values), (self.grids("input"), self.grids("cotangent"))
        self.launch(bind, (values, gradients), (np.zeros_like(cotangents), cotangents), grids)
        if not np.array_equal(grids[0], self.grids("input")):
            raise Fault("kernel bwd changes the values of a tensor")
        return _by_path("gradient", self.kernel.inputs, gradients) | {("gradient", (GRID,)): grids[1]}

    def launch(self, bind: Any, *tensors: tuple[Array, Array]) -> dict[Key, Array]:
        """Returns the integer outputs, and what the buffer then holds."""
        kernel, buffer = self.kernel, self.kernel.buffer
        integers = np.pad(self.table("input", kernel.integers_in, np.int32), ((0, 0), (0, len(kernel.integers_out))))
        rows = np.zeros((self.count, BUFFER_LENGTH), "f4" if buffer and buffer[1] == "float" else "i4")
        launch = bind(*tensors, integers, **({"rows_": rows} if buffer else {}))
        launch.launchRaw((self.threads, 1, 1), (ceiling(self.count, self.threads), 1, 1))
        found = _by_path("output", kernel.integers_out, integers[:, len(kernel.integers_in) :])
        return found | ({("buffer", (buffer[2],)): rows} if buffer else {})

    def table(self, role: Role, leaves: Sequence[Leaf], dtype: Any = np.float32) -> Array:
        """A row for each element and a column for each leaf, with zeros where nothing is given."""
        table, seen = np.zeros((self.count, len(leaves)), dtype), Counter[tuple[str, ...]]()
        for k, leaf in enumerate(leaves):
            if (role, leaf.path) in self.given:
                table[:, k] = self.given[role, leaf.path].reshape(self.count, -1)[:, seen[leaf.path]]
            seen[leaf.path] += 1
        return table

    def grids(self, role: Role) -> Array:
        values = self.given.get(("input", (GRID,)), np.zeros(1, np.float32))
        return self.given.get((role, (GRID,)), np.zeros_like(values)).copy()


def _by_path(role: Role, leaves: Sequence[Leaf], table: Array) -> dict[Key, Array]:
    columns = {x: table[:, [y.path == x.path for y in leaves]] for x in {x.path: x for x in leaves}.values()}
    return {(role, x.path): values.view(np.uint32) if x.type == UINT else values for x, values in columns.items()}

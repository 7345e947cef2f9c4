"""Every row of the table of intrinsics means one thing wherever it is spelled, and a new one needs only its row."""

import numpy as np
import pytest
from inspection import evaluate

import slangdiff as sd
from slangdiff.abi.kernels import Argument, Kernel, Placement
from slangdiff.diagnostics import Source, Span
from slangdiff.ir.builder import Builder
from slangdiff.ir.intrinsics import INTRINSICS, IntrinsicOp
from slangdiff.ir.nodes import Derivative, Function, Slot, Space, Var, const, declare
from slangdiff.ir.types import F32, I32, U32
from slangdiff.ir.verifier import InvalidIR, verify
from slangdiff.pipeline import Pipeline
from slangdiff.runtime import selection
from slangdiff.runtime.memory import HOST

SPAN = Span(Source("test.slang", ["f"]), 1, 1, 1)
X = np.arange(16, dtype=np.float32).reshape(8, 2) / 4
ZERO = const(I32, 0)
OUTER = np.r_[[[1 + X[:, 0] @ X[:, 1]]], np.ones((7, 1))]
SOME = const(U32, 1 << 3 | 1 << 5)

# The arguments of each, and the first columns of `y` afterwards. They start as ones, and get the results.
SAMPLES = {
    "group": (lambda t: [const(I32, 8)], 0),
    "lane": (lambda t: [], np.arange(8)[:, None]),
    "sum": (lambda t: t.row[:1], X[:, 0].sum()),
    "any": (lambda t: [t.b.apply("eq", t.lane, 5)], 1),
    "most": (lambda t: [t.lane], 7),
    "shuffle": (lambda t: [t.row[0], t.b.cast(t.mirrored, U32)], X[::-1, :1]),
    "fence": (lambda t: t.b.store(t.y[0], [t.lane], t.row[0], checked=False) or [], X[:, :1]),
    "pooled": (lambda t: [t.row[0], t.lane], X[:, :1]),
    "hidden": (lambda t: [const(I32, 3)], 3),
    "sincos": (lambda t: t.row[:1], np.c_[np.sin(X[:, 0]), np.cos(X[:, 0])]),
    "gather": (lambda t: [*t.x, t.mirrored], X[::-1]),
    "scatter": (lambda t: [*t.y, t.mirrored, *t.row], X[::-1]),
    "scatter_add": (lambda t: [*t.y, t.mirrored, *t.row], X[::-1] + 1),
    "read_rows": (lambda t: [*t.x, ZERO], X),
    "write_rows": (lambda t: [*t.y, ZERO, *t.row], X),
    "outer_add": (lambda t: [t.y[0], *map(t.array, t.row), ZERO, const(I32, 2)], OUTER),
    "is_active": (lambda t: [], 1),
    "group_lane": (lambda t: [], np.arange(8)[:, None]),
    "group_threads": (lambda t: [], 8),
    "wave_read": (lambda t: [*t.row, t.b.cast(t.mirrored, U32)], X[::-1]),
    "wave_add": (lambda t: [*t.row, SOME], X[3] + X[5]),
    "wave_mul": (lambda t: [*t.row, SOME], X[3] * X[5]),
    "wave_min": (lambda t: [*t.row, SOME], X[3]),
    "wave_max": (lambda t: [*t.row, SOME], X[5]),
    "wave_and": (lambda t: [t.lane, SOME], 3 & 5),
    "wave_or": (lambda t: [t.lane, SOME], 3 | 5),
    "wave_xor": (lambda t: [t.lane, SOME], 3 ^ 5),
}
SPELLED = {
    "interpreter": set(INTRINSICS),
    "items": {"group", "lane", "sum", "fence"},
    "lanes": {name for name, op in INTRINSICS.items() if not op.in_waves} - {"hidden", "shuffle", "pooled"},
    "glsl": {"group", "lane", "sum", "fence", "hidden"},
    "cuda": {"group", "lane", "sum", "fence", "shuffle", "pooled"},
    "wgsl": {"group", "lane", "sum", "hidden"},
}


class Trial:
    """A kernel for one group of eight threads, which tries each of `names` and has an output for each."""

    def __init__(self, names, schedule):
        self.b = b = Builder([Var(I32)])
        b.span, self.placements, self.arguments = SPAN, {}, [Argument("count", (), I32)]
        self.x, (self.lane,) = self.columns("input", "x"), b.intrinsic("lane")
        self.mirrored = b.apply("sub", 7, self.lane)
        self.row = [b.load(column, [self.lane], checked=False) for column in self.x]
        for name in names:
            self.y = self.columns("output", name)
            for column, result in zip(self.y, b.intrinsic(name, *SAMPLES[name][0](self)), strict=False):
                b.store(column, [self.lane], b.cast(result, F32), checked=False)
        function = verify(Function("trial", b.finish([])))
        self.kernel = Kernel(name="trial", function=function, arguments=self.arguments, schedule=schedule, group_size=8)
        self.kernel.placements, self.kernel.group_shape = self.placements, (8, 1, 1)

    def array(self, value):
        slot = self.b.alloc(F32, (1,))
        self.b.store(slot, [ZERO], value, checked=False)
        return slot

    def columns(self, role, name):
        self.arguments.append(Argument(role, (name,), F32, (2,), written=role == "output"))
        slots = [Slot(F32, f"{name}{k}", (8,), Space.BUFFER) for k in range(2)]
        self.placements |= {slot: Placement(self.arguments[-1], k, (2,)) for k, slot in enumerate(slots)}
        return slots


@pytest.mark.parametrize("where", SPELLED)
def test_each_intrinsic_has_its_meaning_or_is_refused(request, where):
    if where in ("glsl", "wgsl"):
        device = request.getfixturevalue({"glsl": "opengl", "wgsl": "webgpu"}[where])
    elif where == "cuda":
        device = selection.select(request.getfixturevalue("cuda"), "cuda")
    else:
        device = selection.select(where if where == "interpreter" else request.getfixturevalue("opencl"))
    schedule, names = "lanes" if where == "lanes" else "items", sorted(SPELLED[where])
    outputs = [np.ones_like(X) for _ in names]

    device.launcher(device.compile(Trial(names, schedule).kernel))([8, X, *outputs], 1, HOST)

    for name, y in zip(names, outputs, strict=True):
        want = np.atleast_2d(SAMPLES[name][1])
        got = y[: 1 if INTRINSICS[name].reduces else 8, : want.shape[1]]
        np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), atol=1e-6, err_msg=name)
    for name in INTRINSICS.keys() - names:
        with pytest.raises(sd.CompileError, match=f"has no `{name}`"):
            device.compile(Trial([name], schedule).kernel)


@pytest.mark.parametrize("name", INTRINSICS)
def test_the_verifier_refuses_an_argument_too_many(name):
    function = Trial([name], "items").kernel.function
    *_, node = (node for node in function.body.nodes if getattr(node, "op", None) is INTRINSICS[name])
    node.args += (ZERO,)
    with pytest.raises(InvalidIR, match="types do not fit"):
        verify(function)


def backward(function, with_results=False):
    return Pipeline().finish(declare(Derivative(function, "bwd", (0,), (0,), with_results=with_results)))


def test_an_output_is_neither_dropped_nor_replayed(monkeypatch):
    printed = []
    row = IntrinsicOp("print", lambda slots, values: [], lambda thread, x: printed.append(x) or [], prints=True)
    monkeypatch.setitem(INTRINSICS, "print", row)
    b = Builder([Var(F32)])
    b.intrinsic("print", *b.block.params)
    square = Function("square", b.finish([b.apply("mul", *b.block.params * 2)]))
    b = Builder([Var(F32)])
    fourth = Function("fourth", b.finish(b.call(square, b.call(square, b.block.params))))

    assert evaluate(backward(fourth), [3.0, 1.0]) == [4 * 3.0**3]
    assert printed == []
    assert evaluate(backward(fourth, with_results=True), [3.0, 1.0]) == [3.0**4, 4 * 3.0**3]
    assert printed == [3.0, 9.0]


def test_a_derivative_that_reaches_an_intrinsic_is_refused():
    b = Builder([Var(F32)])
    b.span = SPAN
    with pytest.raises(sd.CompileError, match="`sum` has no derivative"):
        backward(Function("total", b.finish(b.intrinsic("sum", *b.block.params))))

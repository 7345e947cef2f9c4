"""Custom derivatives that work through side effects, and may reach something unsupported. They work or are refused."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from random import Random

import numpy as np

import slangdiff as sd
from fuzz.code import fixed, optional, statement
from fuzz.model import Function
from fuzz.oracle import Fault
from fuzz.programs import Program

_MARK = "/* unsupported */"
# Each leaves `d` as it is, so that the answer is the same on the day that it is supported.
_IDENTITIES = [
    "d = WaveReadLaneAt(d, WaveGetLaneIndex());",
    "d += float(BFloat16(0.0) * BFloat16(0.0));",
    "d += 0.0 * image.Load(int2(0), 0).x;",
    "d += 0.0 * ddx(d);",
    "float* p = &d; d = *p;",
    "let same = (float x) => x; d = same(d);",
]
_CONTEXTS = [
    "@",
    "if (x != 0.125) { @ }",
    "for (int k = 0; k < 2; k++) { @ }",
    "for (int k = 0; k < int(x) + 3; k++) { @ }",
    "switch (int(x)) { case 9: break; default: { @ } }",
]
_USES = ["y += x * fetch(t, #);", "y *= cos(fetch(t, #));", "y = max(y, fetch(t, #));", "y += fetch(t, #);"]

_PLAIN = "[Differentiable] float fetch(DiffTensorView t, int i) { return t[i]; }\n"
_CUSTOM = """[ForwardDerivative(ahead)] [BackwardDerivative(back)]
float fetch(DiffTensorView t, int i) { return t.primal[i]; }
DifferentialPair<float> ahead(DiffTensorView t, int i) { return diffPair(t.primal[i], @(t.diff.diff[i])); }
void back(DiffTensorView t, int i, float d) { t.diff.diff.InterlockedAdd(i, @(d)); }
"""


def generate(seed: int) -> Program:
    rng = Random(seed)
    odd = rng.choice(_IDENTITIES) + _MARK if rng.random() < 0.5 else ""
    parts = [
        statement("Texture2DMS<float4> image;"),
        fixed("float pass0(float d) {\n", optional(odd), "\nreturn d;\n}\n"),
    ]
    depth = rng.randint(0, 3)
    parts += [statement(f"float pass{k + 1}(float d) {{ return pass{k}(d); }}") for k in range(depth)]
    parts.append(fixed(_CUSTOM.replace("@", f"pass{depth}")))
    callee = "0.0"
    for name in ["inner", "f"][rng.randint(0, 1) :]:
        uses = [rng.choice(_USES).replace("#", str(rng.randrange(3))) for _ in range(rng.randint(1, 3))]
        body = [statement(rng.choice(_CONTEXTS).replace("@", use)) for use in uses]
        header = (
            f"[Differentiable] {rng.choice(['', '[PreferRecompute]'])} float {name}(DiffTensorView t, float x) {{\n"
        )
        parts.append(fixed(header, f"float y = x + {callee};\n", *body, "return y;\n}\n"))
        callee = f"{name}(t, x)"
    return Program(seed, fixed(*parts), Function("f", [], None), stops=False)


def check(programs: Sequence[Program]) -> int:
    """Against the same program with the tensor's own loads."""
    (program,) = programs
    source, rng = str(program.code), np.random.default_rng(program.seed)
    plain = source[: source.index("[ForwardDerivative")] + _PLAIN + source[source.index("[Differentiable]") :]
    args, tangent = (rng.random(3, np.float32), rng.random(4, np.float32)), rng.random(3, np.float32)
    derivatives = {"jvp": lambda f: f.jvp(args, {"t": tangent})[1], "vjp": lambda f: f.vjp(args, 1.0, wrt="t")["t"]}
    with warnings.catch_warnings(action="ignore"):
        custom, twin = (sd.loads(text, device="interpreter").f for text in (source, plain))
    for name, derivative in derivatives.items():
        try:
            found = derivative(custom)
        except sd.CompileError:
            if _MARK not in source:
                raise
            continue
        if not np.allclose(found, expected := derivative(twin), rtol=1e-5):
            raise Fault(f"a custom derivative is lost in {name}", f"it gives {found}, not {expected}")
    return 1

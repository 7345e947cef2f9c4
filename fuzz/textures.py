"""Random lookups in a texture of a random kind, shape and sampler, which `gradcheck` must find right on the device."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

import numpy as np

import slangdiff as sd
from fuzz.code import fixed, statement
from fuzz.devices import default_device
from fuzz.model import Function
from fuzz.oracle import Fault
from fuzz.programs import Program
from slangdiff.abi.textures import ADDRESSES, FACES, FILTERS

# The components of a place, and of a step from one.
_KINDS = {
    "1D": ("x", "y"),
    "1DArray": ("xw", "y"),
    "2D": ("xy", "zx"),
    "2DArray": ("xyw", "zx"),
    "3D": ("xyz", "yzx"),
    "Cube": ("xyz", "yzx"),
    "CubeArray": ("xyzw", "yzx"),
}
_LOOKUPS = [
    "t.Sample(p.{place})",
    "t.SampleLevel(p.{place}, y + 1.0)",
    "t.SampleLevel(sin(y * p).{place}, p.z)",
    "t.SampleGrad(p.{place}, 0.4 * p.{step}, 0.3 * y)",
]
_CONTEXTS = ["y += @;", "y *= @;", "if (p.x > y) y -= @;", "for (int k = 0; k < 2; k++) y = 0.5 * y + @;"]


def _kind(seed: int) -> tuple[str, int]:
    rng = Random(seed)
    return rng.choice(list(_KINDS)), rng.randint(1, 4)


def generate(seed: int) -> Program:
    rng, (kind, channels) = Random(-seed), _kind(seed)
    place, step = _KINDS[kind]
    lookups = [rng.choice(_LOOKUPS).format(place=place, step=step) for _ in range(rng.randint(1, 2))]
    body = [statement(rng.choice(_CONTEXTS).replace("@", f"{x}[{rng.randrange(channels)}]")) for x in lookups]
    header = f"[Differentiable] float f(Sampler{kind}<float{channels}> t, float4 p) {{\nfloat y = p.w;\n"
    return Program(seed, fixed(header, *body, "return y;\n}\n"), Function("f", [], None), stops=False)


def _chain(seed: int) -> list[np.ndarray]:
    rng, (kind, channels) = np.random.default_rng(seed), _kind(seed)
    sides = rng.integers(1, 7, 1).repeat(2) if "Cube" in kind else rng.integers(1, 7, int(kind[0]))
    leading = [rng.integers(1, 4)] * ("Array" in kind) + [FACES] * ("Cube" in kind)
    levels = range(rng.integers(1, int(sides.max()).bit_length(), endpoint=True))
    return [rng.random((*leading, *np.maximum(sides >> k, 1), channels), np.float32) for k in levels]


def check(programs: Sequence[Program]) -> int:
    (program,) = programs
    rng = Random(program.seed + 1)
    default_device("opencl")
    sampler = sd.Sampler(rng.choice([*FILTERS, "linear"]), tuple(rng.choices(ADDRESSES, k=3)))
    function = sd.loads(program.source, schedule=rng.choice(["items", "lanes"])).f
    report = sd.gradcheck(function, {"t": (_chain(program.seed), sampler)}, samples=4, seed=program.seed)
    if not report:
        raise Fault("a lookup fails gradcheck", f"with {sampler}\n{report}")
    return 1

"""Runs several pieces as one function, on a batch that their arguments fill in part, and compares with PyTorch.

Inputs are small whole numbers, so both sides take the same branches, and only long sums are rounded.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np

import slangdiff as sd
from fuzz.batches import Array
from fuzz.campaign import Mode
from fuzz.code import fixed
from fuzz.devices import default_device
from fuzz.model import Function
from fuzz.oracle import Fault, Unavailable
from fuzz.programs import Program

Shape = tuple[int, ...]
Arrays = dict[str, Array]

_TOLERANCE = 1e-5  # of an array's largest entry
_SIDES = (1, 2, 3, 5, 17, 33, 70)
_SMALL, _LARGE = range(20, 400), range(4096, 9000)  # a kernel for a large batch knows the shapes of its tensors
_TASKS = [("vjp", "items"), *((task, schedule) for task in ("jvp", "hvp") for schedule in ("items", "lanes"))]


@dataclass(frozen=True)
class Parameter:
    name: str
    declaration: str  # with `@` for the name
    shape: Shape = ()
    values: Sequence[float] = (-2, -1, 0, 1, 2)
    sharing: float = 0.05  # the chance that it has no batch axis
    has_infinities: bool = False  # in the elements that are discarded

    @property
    def is_tensor(self) -> bool:
        return "Tensor" in self.declaration

    @property
    def is_differentiable(self) -> bool:
        return not self.declaration.startswith(("int", "no_diff"))


@dataclass(frozen=True)
class Piece:
    """A function that gives a float. `value` takes each argument with one batch axis, or a tensor with none."""

    parameters: Sequence[Parameter]
    body: str
    value: Callable[[Any], Any]
    helpers: str = ""  # `$` stands for a prefix of its own


Author = Callable[[Random], Piece]


def mode(author: Author, bundle: int, ranks: Sequence[int], large_share: float) -> Mode:
    return Mode(partial(_check, author, ranks, large_share), partial(_generate, author), bundle)


def _generate(author: Author, seed: int) -> Program:
    piece = author(Random(seed))
    parameters = ", ".join(x.declaration.replace("@", x.name) for x in piece.parameters)
    text = f"{piece.helpers}[Differentiable] float $f({parameters}) {{\n{piece.body}\n}}\n"
    return Program(seed, fixed(text.replace("$", f"p{seed}_")), Function(f"p{seed}_f", [], None), stops=False)


def _batch(rng: Random, rank: int, counts: range) -> Shape:
    while True:
        sides = [*rng.choices(_SIDES, k=rank - 1)]
        sides.insert(rng.randrange(rank), max(rng.choice(counts) // math.prod(sides), 1))
        if math.prod(sides) in counts:
            return tuple(sides)


class _Bundle:
    """The sum of the pieces, which is discarded where `live` is false."""

    def __init__(self, author: Author, programs: Sequence[Program], batch: Shape) -> None:
        self.batch, self.rng = batch, np.random.default_rng(programs[0].seed)
        self.pieces = {f"p{x.seed}_": author(Random(x.seed)) for x in programs}
        self.parameters = {prefix + x.name: x for prefix, piece in self.pieces.items() for x in piece.parameters}
        declared = ", ".join(x.declaration.replace("@", name) for name, x in self.parameters.items())
        calls = " + ".join(f"{k}f({', '.join(k + x.name for x in p.parameters)})" for k, p in self.pieces.items())
        entry = f"[Differentiable] float f(bool live, {declared}) {{ float y = {calls}; return live ? y : 0.0; }}"
        self.source = "".join(["import slangpy;\n", *(x.source for x in programs), entry])
        self.args = {name: self.draw(x) for name, x in self.parameters.items()}
        self.tangents = {k: self.signs(self.args[k].shape) for k, x in self.parameters.items() if x.is_differentiable}
        self.live = self.rng.random(batch) < 0.9
        self.cotangent = self.signs(self.axes(sharing=0.1))

    def signs(self, shape: Shape) -> Array:
        return self.rng.integers(-1, 2, shape).astype(np.float32)

    def axes(self, sharing: float) -> Shape:
        if self.rng.random() < sharing:
            return ()
        sides = [side if len(self.batch) == 1 or self.rng.random() < 0.6 else 1 for side in self.batch]
        return tuple(sides[sides[0] == 1 and self.rng.random() < 0.5 :])

    def draw(self, x: Parameter) -> Array:
        shape = x.shape if x.is_tensor else self.axes(x.sharing) + x.shape
        return np.asarray(self.rng.choice(x.values, shape), np.int32 if x.declaration.startswith("int") else np.float32)

    def given(self, is_discarded: Array) -> Arrays:
        args = self.args | {"live": self.live}
        for name, x in self.parameters.items():
            if x.has_infinities and args[name].shape == self.batch + x.shape:
                where = is_discarded.reshape(self.batch + (1,) * len(x.shape)) & (self.signs(args[name].shape) > 0)
                args[name] = np.where(where, np.float32(np.inf), args[name])
        return args

    def found(self, task: str, schedule: Any) -> Arrays:
        with warnings.catch_warnings(action="ignore"):
            f = sd.loads(self.source, schedule=schedule).f
            if task == "vjp":
                return dict(f.vjp(self.given(~self.live | (self.cotangent == 0)), self.cotangent, list(self.tangents)))
            if task == "hvp":
                return dict(f.hvp(self.given(~self.live), self.tangents, list(self.tangents)))
            return dict(zip(("value", "tangent"), f.jvp(self.given(~self.live), self.tangents), strict=True))

    def expected(self, task: str) -> Arrays:
        try:
            import torch
        except ImportError:
            raise Unavailable("it needs PyTorch") from None

        def total(*wanted: Any) -> Any:
            args = {k: torch.tensor(x) for k, x in self.args.items()} | dict(zip(self.tangents, wanted, strict=True))
            for name, x in self.parameters.items():
                if not x.is_tensor:
                    args[name] = args[name].expand(self.batch + x.shape).reshape(-1, *x.shape)
            values = (
                piece.value(SimpleNamespace(**{x.name: args[prefix + x.name] for x in piece.parameters}))
                for prefix, piece in self.pieces.items()
            )
            return torch.stack(list(values)).sum(0).reshape(self.batch) * torch.tensor(self.live)

        def doubles(arrays: Mapping[str, Array]) -> tuple[Any, ...]:
            return tuple(torch.tensor(arrays[name]).double() for name in self.tangents)

        at, tangents, autograd = doubles(self.args), doubles(self.tangents), torch.autograd.functional
        if task == "jvp":
            names, results = ["value", "tangent"], autograd.jvp(total, at, tangents)
        elif task == "vjp":
            cotangent = torch.tensor(self.cotangent).double().expand(self.batch)
            names, results = list(self.tangents), autograd.vjp(total, at, cotangent)[1]
        else:
            names, results = list(self.tangents), autograd.vhp(lambda *x: total(*x).sum(), at, tangents)[1]
        return {name: x.numpy() for name, x in zip(names, results, strict=True)}

    def check(self, task: str, schedule: str) -> None:
        expected, found = self.expected(task), self.found(task, schedule)
        for name, want in expected.items():
            got, bound = found[name], _TOLERANCE * np.abs(want).max()
            if got.shape != want.shape or not (np.abs(got - want) <= bound).all():
                shapes = {key: x.shape for key, x in self.args.items()}
                detail = f"{name}, in a batch of {self.batch} with {shapes}, is\n{got}\nand not\n{want}"
                raise Fault(f"{task} on {schedule} differs from PyTorch", detail)


def _check(author: Author, ranks: Sequence[int], large_share: float, programs: Sequence[Program]) -> int:
    default_device("opencl")
    rng = Random(f"batch {programs[0].seed}")
    bundle = _Bundle(author, programs, _batch(rng, rng.choice(ranks), _LARGE if rng.random() < large_share else _SMALL))
    for task, schedule in (("vjp", "lanes"), rng.choice(_TASKS)):
        bundle.check(task, schedule)
    return len(programs)

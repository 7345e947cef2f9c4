"""The tools that are timed. To add one, write a module with a function `prepare(name, inputs) -> Job` and list it.

Neither `prepare` nor the first run is timed, so a tool may compile there and put the inputs in its favourite layout.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


class Unavailable(Exception):
    """The tool cannot run this workload here, for the reason given."""


@dataclass(frozen=True)
class Job:
    vjp: Callable[[], object]  # returns once the work is done
    gradients: Callable[[], Mapping[str, np.ndarray]]  # of the latest `vjp`, shaped like the arguments
    other_modes: Mapping[str, Callable[[], object]] = field(default_factory=dict)


@dataclass(frozen=True)
class Peer:
    title: str
    module: str
    needs: str | None = None  # a package without which the peer is skipped
    function: str = "prepare"


OURS = "slangdiff"
PEERS = {
    OURS: Peer("slangdiff", "ours"),
    "slang": Peer("Slang C++", "slang_cpp"),
    "jax": Peer("JAX", "jax_jit", needs="jax"),
    "drjit": Peer("Dr.Jit symbolic", "drjit_llvm", needs="drjit"),
    "drjit-unrolled": Peer("Dr.Jit unrolled", "drjit_llvm", needs="drjit", function="prepare_unrolled"),
}


def shader(name: str) -> Path:
    return ROOT / "shaders" / f"{name}.slang"

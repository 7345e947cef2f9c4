"""The tools that are timed. To add one, write a module with a function `prepare(name, inputs) -> Job` and list it.

Neither `prepare` nor the first run is timed, so a tool may compile there and put the inputs in its favourite layout.
"""

import os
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
    is_slow: bool = False  # it gets fewer runs, and a wrong gradient of its own is reported without failing the run


OURS = "slangdiff"
PEERS = {
    OURS: Peer("slangdiff", "ours"),
    "slang": Peer("Slang C++", "slang_cpp"),
    "jax": Peer("JAX", "jax_jit", needs="jax"),
    "drjit": Peer("Dr.Jit symbolic", "drjit_llvm", needs="drjit"),
    "drjit-unrolled": Peer("Dr.Jit unrolled", "drjit_llvm", needs="drjit", function="prepare_unrolled"),
    "torch": Peer("PyTorch", "torch_compiled", needs="torch", is_slow=True),
    "warp": Peer("Warp", "warp_cpu", needs="warp", is_slow=True),
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shader(name: str) -> Path:
    return ROOT / "shaders" / f"{name}.slang"

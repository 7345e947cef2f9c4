"""A warm call on a tiny batch, beside PyOpenCL launching and awaiting a kernel that takes the same arrays."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pyopencl as cl

import slangdiff as sd
from benchmarks.findings import Findings, number, ratios, table
from benchmarks.inputs import inputs
from benchmarks.peers import shader
from benchmarks.scaling import tiled
from benchmarks.timing import Settings
from slangdiff.backends.opencl.device import available

NAME = "brdf"
ELEMENTS = 16
TURNS = 20
CALLS = 100  # in each turn

Work = Callable[[], object]


def bare_launches(queue: cl.CommandQueue, arrays: Sequence[np.ndarray]) -> dict[str, Work]:
    """An empty kernel, given NumPy's arrays as a call is, or given buffers that were made beforehand."""
    parameters = ", ".join(f"global float* a{k}" for k in range(len(arrays)))
    kernel = cl.Kernel(cl.Program(queue.context, f"kernel void bare({parameters}) {{}}").build(), "bare")
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR

    def wrap() -> list[cl.Buffer]:
        return [cl.Buffer(queue.context, flags, hostbuf=array) for array in arrays]

    ready = wrap()
    return {
        "arrays": lambda: kernel(queue, (1,), (1,), *wrap()).wait(),
        "buffers": lambda: kernel(queue, (1,), (1,), *ready).wait(),
    }


def median_microseconds(works: Mapping[str, Work]) -> dict[str, float]:
    """They take turns, as the time to wake the driver's thread drifts. For that reason too the best is no guide."""
    samples: dict[str, list[float]] = {key: [] for key in works}
    for _ in range(TURNS):
        for key, work in works.items():
            for _ in range(CALLS):
                start = time.perf_counter()
                work()
                samples[key].append(time.perf_counter() - start)
    return {key: 1e6 * statistics.median(seconds) for key, seconds in samples.items()}


def tiny_call(_: Settings) -> Findings:
    queue = cl.CommandQueue(cl.Context(available()[:1]))
    function = sd.load(shader(NAME), device=queue)[NAME]
    given = tiled(inputs(NAME, shrink=256), ELEMENTS)
    args = {key: array.copy() for key, array in given.args.items()}
    out = {key: np.zeros_like(args[key]) for key in given.wrt}
    calls = {
        "call": (partial(function, **args), []),
        "vjp": (partial(function.vjp, args, given.cotangent, given.wrt, out), list(out.values())),
    }
    rows, worst = [], {}
    for title, (call, gradients) in calls.items():
        took = median_microseconds({title: call, **bare_launches(queue, [*args.values(), given.cotangent, *gradients])})
        over = ratios(dict.fromkeys(took, took[title]), took)
        cells = (took[title], took["arrays"], over["arrays"], took["buffers"], over["buffers"])
        rows.append([title, *map(number, cells)])
        worst[title] = over["arrays"]
    header = [
        f"{NAME}, {ELEMENTS} elements",
        "slangdiff, µs",
        "Bare, µs",
        "Ratio",
        "Bare with ready buffers, µs",
        "Ratio",
    ]
    findings = Findings()
    findings.add("overhead", table(header, rows))
    findings.at_most("A tiny call costs at most 3 bare launches with the same arrays", worst, 3)
    return findings

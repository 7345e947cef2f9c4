"""Gradients that ten million elements share: their error against float64, and whether their bits repeat."""

import numpy as np

import slangdiff as sd
from benchmarks.findings import Findings, table
from benchmarks.timing import Settings

COUNT = 10_000_000
BINS = 16
RUNS = 3
TOLERANCE = 1e-5

# One parameter for each way in which a sum is kept. Every term is positive, so rounding errors cannot hide in the sum.
SOURCE = f"""
[Differentiable]
float model(no_diff float x, int bin, float scalar, float array[{BINS}], DiffTensorView<float> tensor)
{{
    return (scalar + array[bin] + tensor[bin]) * x * x;
}}
"""


def relative_error(got: np.ndarray, exact: np.ndarray) -> float:
    return float(np.max(np.abs(got / exact - 1)))


def shared_gradients(settings: Settings) -> Findings:
    rng, count = np.random.default_rng(0), COUNT // settings.shrink
    x, bins = rng.random(count, np.float32), rng.integers(BINS, size=count, dtype=np.int32)
    ones = np.ones(BINS, np.float32)
    args = {"x": x, "bin": bins, "scalar": 1.0, "array": ones, "tensor": ones}
    by_bin = np.bincount(bins, np.square(x, dtype=np.float64))
    exact = {"scalar": by_bin.sum(), "array": by_bin, "tensor": by_bin}

    findings, rows, errors, repeats = Findings(), [], {}, {}
    for schedule in ("lanes", "items"):
        model = sd.loads(SOURCE, schedule=schedule).model
        runs = [model.vjp(args, 1.0) for _ in range(RUNS)]
        for key in exact:
            label = f"{key}, {schedule}"
            errors[label] = relative_error(runs[0][key], exact[key])
            repeats[label] = len({run[key].tobytes() for run in runs}) == 1
            rows.append([label, f"{errors[label]:.1e}", "yes" if repeats[label] else "no"])
    running = relative_error(np.cumsum(np.square(x))[-1], exact["scalar"])
    rows.append(["scalar, as one running sum in `float`", f"{running:.1e}", "-"])
    findings.add("sums", table([f"Sum over {count:,}", "Relative error", f"Same bits in {RUNS} runs"], rows))

    worst, varying = max(errors, key=errors.__getitem__), [label for label, same in repeats.items() if not same]
    accurate = errors[worst] <= TOLERANCE
    findings.goals.append((f"A shared gradient is within {TOLERANCE:g}", f"{errors[worst]:.1e} ({worst})", accurate))
    findings.goals.append(("Its bits are the same in every run", "; ".join(varying) or "-", not varying))
    return findings

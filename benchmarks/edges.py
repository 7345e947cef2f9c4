"""What a gradient across edges costs, as a multiple of the ordinary gradient, and how far each is from the truth."""

from functools import partial
from pathlib import Path

import numpy as np

import slangdiff as sd
from benchmarks.findings import Findings, number, table
from benchmarks.timing import Settings
from slangdiff.runtime.function import Function

SIDE = 512
STEP, FINE = 0.01, 4  # of the central difference that stands for the truth, which has FINE x FINE points a pixel
TOLERANCE = 0.03

# The function of `edges.slang`, its parameters, and the most that it should cost.
SCENES = {
    "triangles": ("triangles", [-0.71, -0.52, 0.43, -0.66, -0.12, 0.61, -0.23, -0.31, 0.78, -0.09, 0.27, 0.74], 4),
    "marched-ball": ("marchedBall", [0.13, -0.09, 0.2, 0.71], 10),
}


def centres(count: int) -> np.ndarray:
    side = (np.arange(count, dtype=np.float32) + 0.5) * 2 / count - 1
    return np.stack(np.meshgrid(side, side), axis=-1)


def weights(points: np.ndarray) -> np.ndarray:
    return 1 + np.sin(3 * points[..., 0] + 2 * points[..., 1])


def true_gradient(shade: Function, t: np.ndarray) -> np.ndarray:
    """Of the mean of the picture times `weights`."""
    points = centres(SIDE * FINE)
    points += np.random.default_rng(0).uniform(-1, 1, points.shape).astype(np.float32) / len(points)
    weight = weights(points)
    changes = (shade(points, t + step) - shade(points, t - step) for step in STEP * np.eye(len(t), dtype=np.float32))
    return np.array([np.mean(change * weight, dtype=np.float64) / (2 * STEP) for change in changes])


def against_ordinary(settings: Settings) -> Findings:
    module, points = sd.load(Path(__file__).with_suffix(".slang")), centres(SIDE)
    cotangent, findings, rows = weights(points) / SIDE**2, Findings(), []
    for scene, (name, values, most) in SCENES.items():
        shade, t = module[name], np.array(values, np.float32)
        functions = shade, *(shade.averaged("p", size=2 / SIDE, samples=n) for n in (1, 2))
        truth, jobs = true_gradient(shade, t), [partial(f.vjp, (points, t), cotangent, wrt="t") for f in functions]
        errors = [float(np.linalg.norm(job()["t"] - truth) / np.linalg.norm(truth)) for job in jobs]
        times = settings.in_turns(jobs)
        for kind, time, error in zip(("ordinary", "one sample", "two samples"), times, errors, strict=True):
            rows.append([f"`{scene}`, {kind}", number(time), number(time / times[0]), f"{error:.1%}"])
        goal = f"Across edges, `{scene}` costs at most {most} times its ordinary gradient"
        findings.at_most(goal, {"one sample": times[1] / times[0]}, most)
        if not max(errors[1:]) <= TOLERANCE:
            findings.failures.append(f"The gradient of `{scene}` across its edges is off by {max(errors[1:]):.1%}")
    findings.add("edges", table([f"Gradient at {SIDE} by {SIDE}", "ms", "Times ordinary", "Error"], rows))
    return findings

"""Measure slangdiff: its speed beside other tools, after checking that the gradients agree, and what else it costs."""

import argparse
import importlib
import subprocess
import sys
import time

from benchmarks.findings import Findings, goal_table
from benchmarks.inputs import ALL_NAMES
from benchmarks.large.inputs import LARGE_NAMES
from benchmarks.peers import OURS, PEERS, Unavailable
from benchmarks.timing import Settings

# Each is a function from Settings to Findings. They are imported late, as every timed process imports this file.
SECTIONS = {
    "vjp": ("comparison", "against_peers"),
    "large": ("large.race", "against_peers"),
    "modes": ("comparison", "against_primal"),
    "divergence": ("divergence", "against_items"),
    "translate": ("translation", "against_slangc"),
    "scaling": ("scaling", "tenfold"),
    "overhead": ("overhead", "tiny_call"),
    "sums": ("sums", "shared_gradients"),
    "textures": ("textures", "against_grid_sample"),
    "edges": ("edges", "against_ordinary"),
    "glsl": ("glsl", "against_slangc"),
}


def parse_arguments() -> argparse.Namespace:
    names = ALL_NAMES + LARGE_NAMES
    peers = [key for key in PEERS if key != OURS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="default: all")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers, help="default: all")
    parser.add_argument("--shrink", type=int, choices=(1, 4, 16, 64, 256), default=1, help="divide each batch by this")
    parser.add_argument("--time-limit", type=float, default=150, help="seconds for a tool on a workload (default 150)")
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, as on a busy machine")
    parser.add_argument("--report", action="store_true", help="write the results into docs/performance.md")
    return parser.parse_args()


def run_section(key: str, settings: Settings) -> Findings:
    module, function = SECTIONS[key]
    start = time.perf_counter()
    try:
        findings: Findings = getattr(importlib.import_module(f"benchmarks.{module}"), function)(settings)
    except (Unavailable, subprocess.CalledProcessError) as reason:
        findings = Findings(failures=[f"The section {key} could not run: {reason}"])
    print(f"The section {key} took {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    return findings


def main() -> int:
    from benchmarks import report

    options = parse_arguments()
    small, large = (tuple(name for name in names if name in options.workloads) for names in (ALL_NAMES, LARGE_NAMES))
    settings = Settings(small, large, tuple(options.peers), options.shrink, options.time_limit, options.cpu_time)
    goals, failures = [], []
    for key in options.sections:
        findings = run_section(key, settings)
        goals += findings.goals
        failures += findings.failures
        for paragraphs in findings.blocks.values():
            print("", *paragraphs, sep="\n\n", end="\n\n", flush=True)
        if options.report:
            report.write(findings, settings)
    summary = [report.machine(), report.caveat(settings), goal_table(goals) if goals else "", *failures]
    print("", *filter(None, summary), sep="\n\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

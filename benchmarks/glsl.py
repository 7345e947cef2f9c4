"""Time our GLSL beside slangc's on one OpenGL driver, after checking both against our OpenCL, and count their lines."""

import argparse
import subprocess
import sys

from benchmarks.inputs import NAMES, inputs
from benchmarks.measure import REPEATS, Outcome, measure
from benchmarks.peers import OURS, PEERS, Peer, Unavailable, shader, slang_glsl
from benchmarks.run import print_table, ratios, times

TOOLS = (Peer("slangdiff", "ours", function="prepare_glsl"), Peer("slangc", "slang_glsl"))


def count_lines(code: str) -> int:
    """Those that hold more than a comment or a brace."""
    return sum(line.partition("//")[0].strip() not in ("", "{", "}", "};") for line in code.splitlines())


def line_counts(name: str) -> tuple[int, int]:
    """Of a compute shader for the backward derivative: ours and slangc's."""
    given = inputs(name, shrink=256)
    command = [sys.executable, "-m", "slangdiff", "translate", str(shader(name)), "-t", "glsl", "-f", name]
    ours = subprocess.check_output([*command, "--mode", "bwd", "--wrt", ",".join(given.wrt)], text=True)
    return count_lines(ours), count_lines(slang_glsl.translate(name, given))


def main() -> int:
    """Fails if any gradient differs from OpenCL's, or if ours could not be checked."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.glsl", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--shrink", type=int, choices=(1, 4, 16, 64, 256), default=1, help="divide each batch by this")
    parser.add_argument("--time-limit", type=float, default=200, help="seconds for a tool on a workload (default 200)")
    options = parser.parse_args()

    outcomes: dict[Peer, dict[str, Outcome]] = {tool: {} for tool in TOOLS}
    for name in options.workloads:
        reference = measure(PEERS[OURS], name, options.shrink, None, options.time_limit)
        if reference.problem:
            print(f"There are no gradients from OpenCL to check {name} against: {reference.problem}")
            return 1
        for tool, row in outcomes.items():
            row[name] = measure(tool, name, options.shrink, reference.gradients, options.time_limit)
            summary = row[name].problem or f"{row[name].milliseconds['vjp']:.1f} ms"
            print(f"{name}, {tool.title}'s GLSL: {summary}", file=sys.stderr, flush=True)

    ours, theirs = (times(row, "vjp") for row in outcomes.values())
    rows = {"slangdiff, ms": ours, "slangc, ms": theirs, "slangc / slangdiff": ratios(theirs, ours)}
    print_table(f"GLSL vjp, best of {REPEATS}", options.workloads, rows)
    try:
        counts = {name: line_counts(name) for name in options.workloads}
    except Unavailable as reason:
        print(f"Could not count lines: {reason}")
        return 1
    ours, theirs = ({name: pair[k] for name, pair in counts.items()} for k in (0, 1))
    rows = {"slangdiff": ours, "slangc": theirs, "slangc / slangdiff": ratios(theirs, ours)}
    print_table("GLSL, lines of code", options.workloads, rows)
    disagrees = any(outcome.disagrees for row in outcomes.values() for outcome in row.values())
    return int(disagrees or any(outcome.problem for outcome in outcomes[TOOLS[0]].values()))


if __name__ == "__main__":
    sys.exit(main())

"""Time reverse mode on the sample shaders beside other tools, after checking that the gradients agree."""

import argparse
import importlib.util
import math
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import slangc
from benchmarks.inputs import NAMES, inputs
from benchmarks.measure import REPEATS, Outcome, best_milliseconds, measure
from benchmarks.peers import OURS, PEERS, Unavailable, shader, slang_cpp

Row = Mapping[str, float]  # by workload; one with no result is absent
Outcomes = Mapping[str, Mapping[str, Outcome]]  # by peer, then workload


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--peers", nargs="+", choices=[key for key in PEERS if key != OURS], help="default: all")
    parser.add_argument("--shrink", type=int, choices=(1, 4, 16, 64, 256), default=1, help="divide each batch by this")
    parser.add_argument("--time-limit", type=float, default=100, help="seconds for a peer on a workload (default 100)")
    parser.add_argument("--translate", action="store_true", help="also time `slangdiff translate` against slangc")
    return parser.parse_args()


def installed(keys: Sequence[str]) -> list[str]:
    missing = [key for key in keys if (package := PEERS[key].needs) and not importlib.util.find_spec(package)]
    for key in missing:
        print(f"Skipping {PEERS[key].title}: not installed (pip install {PEERS[key].needs})")
    return [key for key in keys if key not in missing]


def measure_all(keys: Sequence[str], options: argparse.Namespace) -> Outcomes:
    """The first tool to finish a workload, normally ours, gives the gradients that the others must match."""
    outcomes: dict[str, dict[str, Outcome]] = {key: {} for key in keys}
    for name in options.workloads:
        reference = None
        for key in keys:
            outcome = outcomes[key][name] = measure(PEERS[key], name, options.shrink, reference, options.time_limit)
            reference = reference or outcome.gradients
            summary = outcome.problem or f"{outcome.milliseconds['vjp']:.1f} ms"
            print(f"{name}, {PEERS[key].title}: {summary}", file=sys.stderr, flush=True)
    return outcomes


def times(outcomes: Mapping[str, Outcome], mode: str) -> Row:
    return {name: outcome.milliseconds[mode] for name, outcome in outcomes.items() if mode in outcome.milliseconds}


def ratios(top: Row, bottom: Row) -> Row:
    return {name: top[name] / bottom[name] for name in top if name in bottom}


def print_table(title: str, names: Sequence[str], rows: Mapping[str, Row]) -> None:
    """A Markdown table. A row with a gap has no mean, which would not be comparable with the others."""
    lines = [[title, *names, "geo. mean"]]
    for label, row in rows.items():
        values = [row.get(name) for name in names]
        values.append(statistics.geometric_mean(row.values()) if None not in values else None)
        lines.append([label, *("-" if v is None else f"{v:.{max(0, 2 - math.floor(math.log10(v)))}f}" for v in values)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    print()
    for label, *cells in lines:
        print("|", " | ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")


def report(outcomes: Outcomes, names: Sequence[str]) -> None:
    vjp = {key: times(row, "vjp") for key, row in outcomes.items()}
    rows = {f"{PEERS[key].title}, ms": row for key, row in vjp.items()}
    rows |= {f"{PEERS[key].title} / slangdiff": ratios(row, vjp[OURS]) for key, row in vjp.items() if key != OURS}
    print_table(f"vjp, best of {REPEATS}", names, rows)

    modes = {mode: times(outcomes[OURS], mode) for mode in ("primal", "jvp", "vjp")}
    rows = {f"{mode}, ms": row for mode, row in modes.items()}
    rows |= {f"{mode} / primal": ratios(modes[mode], modes["primal"]) for mode in ("jvp", "vjp")}
    print_table("slangdiff by mode", names, rows)


def time_translation(name: str, scratch: Path) -> tuple[float, float]:
    """Milliseconds for a whole process of ours, and of slangc, to write the backward derivative to a file."""
    program = Path(sysconfig.get_path("scripts"), "slangdiff")
    command = [str(program), "translate", str(shader(name)), "-f", name, "--mode", "bwd", "-o", str(scratch / "out.cl")]
    source = slang_cpp.write_source(name, inputs(name, shrink=256))
    return (
        best_milliseconds(lambda: subprocess.run(command, check=True)),
        best_milliseconds(lambda: slangc.to_cpp(source, scratch / "out.cpp")),
    )


def report_translation(names: Sequence[str]) -> None:
    ours, theirs = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            ours[name], theirs[name] = time_translation(name, Path(scratch))
    rows = {"slangdiff, ms": ours, "slangc, ms": theirs, "slangc / slangdiff": ratios(theirs, ours)}
    print_table("translate, whole process", names, rows)


def main() -> int:
    """Fails if a peer disagreed, or if on some workload our gradients were checked against nobody's."""
    options = parse_arguments()
    keys = installed([key for key in PEERS if key == OURS or key in (options.peers or PEERS)])
    outcomes = measure_all(keys, options)
    report(outcomes, options.workloads)
    print()
    for key, row in outcomes.items():
        for name, outcome in row.items():
            if outcome.problem:
                print(f"{PEERS[key].title} on {name}: {outcome.problem}")
    finished = {name: {key for key in keys if not outcomes[key][name].problem} for name in options.workloads}
    unchecked = [name for name, tools in finished.items() if not tools > {OURS}]
    if unchecked:
        print(f"No peer confirmed slangdiff's gradients on {', '.join(unchecked)}")
    if options.translate:
        try:
            report_translation(options.workloads)
        except (Unavailable, OSError, subprocess.CalledProcessError) as reason:
            print(f"Could not time translation: {reason}")
            return 1
    return int(bool(unchecked) or any(outcome.disagrees for row in outcomes.values() for outcome in row.values()))


if __name__ == "__main__":
    sys.exit(main())

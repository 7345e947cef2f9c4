"""Runs the device tests and the benchmark on this machine's GPU, and prints a report to paste."""

import argparse
import subprocess
import sys
from importlib.util import find_spec

import slangdiff as sd
from benchmarks import report
from benchmarks.findings import bullets, ratios, workload_table
from benchmarks.inputs import ALL_NAMES
from benchmarks.measure import Outcome, measure, times
from benchmarks.peers import ROOT, Peer
from benchmarks.timing import Settings
from slangdiff.backends import BACKENDS
from slangdiff.runtime.selection import select

# By target. On the first two, as for the peers, the arrays stay on the card.
OURS = {
    "cuda": Peer("slangdiff, CUDA", "ours_resident", function="prepare_cuda"),
    "opencl": Peer("slangdiff, OpenCL", "ours_resident", function="prepare_opencl"),
    "wgsl": Peer("slangdiff, WebGPU, with copies", "ours", function="prepare_wgsl"),
}
RIVALS = (Peer("Slang CUDA", "slang_cuda"), Peer("PyTorch CUDA", "torch_compiled", "torch", "prepare_cuda", True))
TESTS = ("tests/backends", "tests/ir", "tests/runtime", "tests/tensors", "tests/test_cases.py")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=ALL_NAMES, default=ALL_NAMES, help="default: all")
    parser.add_argument("--tests", nargs="*", default=TESTS, help="paths for pytest; none skips the tests")
    parser.add_argument("--shrink", type=int, choices=(1, 4, 16, 64, 256), default=1, help="divide each batch by this")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds for a tool on a workload (default 300)")
    return parser.parse_args()


def find_devices() -> tuple[list[str], list[str]]:
    """The targets that have a device, and a line about each target."""
    present, lines = [], []
    for target in BACKENDS:
        try:
            lines.append(f"`{target}`: {select(None, target).name}")
            present.append(target)
        except sd.DeviceError as error:
            lines.append(f"`{target}`: {str(error).splitlines()[0]}")
    return present, lines


def run_tests(paths: list[str]) -> tuple[list[str], bool]:
    """Each failure, and then the count. They use the best device of each target."""
    command = [sys.executable, "-m", "pytest", "-q", "-rfE", "--tb=line", *paths]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as tests:
        lines = [print(line, end="", file=sys.stderr) or line.strip() for line in tests.stdout or ()]
    return [line for line in lines if line.startswith(("FAILED", "ERROR"))] + lines[-1:], tests.returncode == 0


def race(ours: list[Peer], rivals: list[Peer], settings: Settings) -> tuple[list[str], bool]:
    """The first of ours that runs gives the gradients that all the others must match."""
    outcomes: dict[Peer, dict[str, Outcome]] = {peer: {} for peer in (*ours, *rivals)}
    for name in settings.workloads:
        reference = None
        for peer, row in outcomes.items():
            row[name] = measure(peer, name, settings, reference)
            reference = reference or row[name].gradients
    vjp = {peer: times(row, "vjp") for peer, row in outcomes.items()}
    rows = {f"{peer.title}, ms": row for peer, row in vjp.items() if row}
    rows |= {f"{peer.title} / {ours[0].title}": ratios(vjp[peer], vjp[ours[0]]) for peer in rivals if vjp[peer]}
    problems = [(peer, name, x) for peer, row in outcomes.items() for name, x in row.items() if x.problem]
    notes = bullets([f"{peer.title} on `{name}`: {x.problem}" for peer, name, x in problems])
    return [workload_table("vjp", settings.workloads, rows), notes], not any(peer in ours for peer, _, _ in problems)


def main() -> int:
    options = parse_arguments()
    settings = Settings(tuple(options.workloads), (), (), options.shrink, options.time_limit, cpu_time=False)
    present, devices = find_devices()
    summary, have_passed = run_tests(options.tests) if options.tests else (["Not run"], True)
    ours = [peer for target, peer in OURS.items() if target in present]
    rivals = [peer for peer in RIVALS if "cuda" in present and (not peer.needs or find_spec(peer.needs))]
    results, agree = race(ours, rivals, settings) if ours else ([], False)
    machine = bullets([f"Machine: {report.processor()}", f"Software: {report.versions()}", *devices])
    parts = ["## slangdiff on this machine", machine, "### Tests", bullets(summary), "### Gradients", *results]
    print("", *filter(None, [*parts, report.caveat(settings)]), sep="\n\n")
    return int(not (have_passed and agree))


if __name__ == "__main__":
    sys.exit(main())

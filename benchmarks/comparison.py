"""The workloads: reverse mode beside other tools, and each mode beside the primal."""

import importlib.util
import statistics
from collections.abc import Mapping, Sequence

from benchmarks.findings import Findings, Row, bullets, number, ratios, workload_table
from benchmarks.inputs import FURTHER_NAMES, NAMES
from benchmarks.measure import Outcome, measure, ours, times
from benchmarks.peers import OURS, PEERS
from benchmarks.timing import Settings

Outcomes = Mapping[str, Mapping[str, Outcome]]  # by peer, then workload


def groups(settings: Settings) -> dict[str, list[str]]:
    """The chosen workloads, in the groups that share a table and a mean."""
    both = {"six": NAMES, "further": FURTHER_NAMES}
    return {key: chosen for key, names in both.items() if (chosen := [x for x in names if x in settings.workloads])}


def is_installed(key: str) -> bool:
    needs = PEERS[key].needs
    return needs is None or importlib.util.find_spec(needs) is not None


def measure_all(keys: Sequence[str], settings: Settings) -> Outcomes:
    outcomes: dict[str, dict[str, Outcome]] = {key: {} for key in (OURS, *keys)}
    for name in settings.workloads:
        reference = outcomes[OURS][name] = ours(name, settings)
        for key in keys if reference.gradients else ():
            outcomes[key][name] = measure(PEERS[key], name, settings, reference.gradients)
    return outcomes


def against_peers(settings: Settings) -> Findings:
    findings = Findings()
    outcomes = measure_all([key for key in settings.peers if is_installed(key)], settings)
    vjp = {key: times(row, "vjp") for key, row in outcomes.items()}
    speedups = {key: ratios(row, vjp[OURS]) for key, row in vjp.items() if key != OURS}
    rows = {f"{PEERS[key].title}, ms": row for key, row in vjp.items()}
    rows |= {f"{PEERS[key].title} / slangdiff": row for key, row in speedups.items()}
    absent = [f"{PEERS[key].title} is not installed" for key in settings.peers if key not in outcomes]
    for group, names in groups(settings).items():
        findings.add(group, workload_table("vjp", names, rows), bullets([*absent, *problems(outcomes, names)]))
    findings.add("losses", losses(speedups))
    findings.charted = {PEERS[key].title: row for key, row in vjp.items()}
    findings.failures = failures(outcomes)
    set_goals(findings, {key: {x: row[x] for x in NAMES if x in row} for key, row in speedups.items()})
    return findings


def problems(outcomes: Outcomes, names: Sequence[str]) -> list[str]:
    return [
        f"{PEERS[key].title} on `{name}`: {outcome.problem}"
        for key, row in outcomes.items()
        for name, outcome in row.items()
        if outcome.problem and name in names
    ]


def losses(speedups: Mapping[str, Row]) -> str:
    lost = [
        f"On `{name}`, {PEERS[key].title} is {number(1 / ratio)} times as fast as slangdiff."
        for key, row in speedups.items()
        for name, ratio in row.items()
        if ratio < 1
    ]
    return bullets(sorted(lost)) or "In this run no other tool was faster on any workload."


def failures(outcomes: Outcomes) -> list[str]:
    found = []
    for name, own in outcomes[OURS].items():
        others = {key: row[name] for key, row in outcomes.items() if key != OURS and name in row}
        if own.problem:
            found.append(f"slangdiff gave no result on {name}")
        elif others and all(outcome.problem for outcome in others.values()):
            found.append(f"No peer confirmed slangdiff's gradients on {name}")
        disagreeing = [key for key, outcome in others.items() if outcome.disagrees and not PEERS[key].is_slow]
        found += [f"{PEERS[key].title} disagrees with slangdiff on {name}" for key in disagreeing]
    return found


def set_goals(findings: Findings, speedups: Mapping[str, Row]) -> None:
    """`speedups` are those on the six workloads."""
    slang = speedups.get("slang", {})
    if len(slang) == len(NAMES):
        mean = statistics.geometric_mean(slang.values())
        findings.at_least("Slang C++ / slangdiff is at least 12 in the mean", {"the six": mean}, 12)
    findings.at_least("Slang C++ / slangdiff is at least 4 on each of the six", slang, 4)
    for key in ("jax", "drjit", "drjit-unrolled"):
        findings.at_least(f"{PEERS[key].title} / slangdiff is above 1 on each of the six", speedups.get(key, {}), 1)


def against_primal(settings: Settings) -> Findings:
    outcomes = {name: ours(name, settings) for name in settings.workloads}
    findings = Findings(failures=failures({OURS: outcomes}))
    modes = {mode: times(outcomes, mode) for mode in ("primal", "jvp", "vjp")}
    rows = {f"{mode}, ms": row for mode, row in modes.items()}
    rows |= {f"{mode} / primal": ratios(modes[mode], modes["primal"]) for mode in ("jvp", "vjp")}
    findings.add("modes", *(workload_table("slangdiff", names, rows) for names in groups(settings).values()))
    findings.at_most("vjp / primal is at most 4", rows["vjp / primal"], 4)
    return findings

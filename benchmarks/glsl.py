"""Time our GLSL beside slangc's on one OpenGL driver, after checking both against our OpenCL, and count their lines."""

import statistics
import subprocess
import sys

from benchmarks.findings import Findings, bullets, ratios, workload_table
from benchmarks.inputs import NAMES, inputs
from benchmarks.measure import Outcome, measure, ours, times
from benchmarks.peers import Peer, Unavailable, shader, slang_glsl
from benchmarks.timing import Settings

TOOLS = (Peer("slangdiff GLSL", "ours", function="prepare_glsl"), Peer("slangc GLSL", "slang_glsl"))


def count_lines(code: str) -> int:
    """Those that hold more than a comment or a brace."""
    return sum(line.partition("//")[0].strip() not in ("", "{", "}", "};") for line in code.splitlines())


def line_counts(name: str) -> tuple[int, int]:
    """Of a compute shader for the backward derivative: ours and slangc's."""
    given = inputs(name, shrink=256)
    command = [sys.executable, "-m", "slangdiff", "translate", str(shader(name)), "-t", "glsl", "-f", name]
    own = subprocess.check_output([*command, "--mode", "bwd", "--wrt", ",".join(given.wrt)], text=True)
    return count_lines(own), count_lines(slang_glsl.translate(name, given))


def against_slangc(settings: Settings) -> Findings:
    """Fails if any gradient differs from OpenCL's, or if ours could not be checked."""
    names = [name for name in NAMES if name in settings.workloads]
    if not names:
        return Findings()
    outcomes: dict[Peer, dict[str, Outcome]] = {tool: {} for tool in TOOLS}
    for name in names:
        reference = ours(name, settings)
        if reference.problem:
            raise Unavailable(f"there are no gradients from OpenCL to check {name} against: {reference.problem}")
        for tool, row in outcomes.items():
            row[name] = measure(tool, name, settings, reference.gradients)

    findings, problems = Findings(), []
    for tool, row in outcomes.items():
        for name, outcome in row.items():
            if outcome.problem:
                problems.append(f"{tool.title} on `{name}`: {outcome.problem}")
                if outcome.disagrees or tool is TOOLS[0]:
                    findings.failures.append(problems[-1])
    own, theirs = (times(row, "vjp") for row in outcomes.values())
    both = ratios(theirs, own)
    rows = {"slangdiff, ms": own, "slangc, ms": theirs, "slangc / slangdiff": both}
    if 0 < len(both) < len(names):
        mean = statistics.geometric_mean(both.values())
        problems.append(f"Over the {len(both)} that both finished, the geometric mean of the ratios is {mean:.2f}")
    findings.add("glsl", workload_table("GLSL vjp", names, rows), bullets(problems))
    counts = {name: line_counts(name) for name in names}
    own, theirs = ({name: pair[k] for name, pair in counts.items()} for k in (0, 1))
    rows = {"slangdiff": own, "slangc": theirs, "slangc / slangdiff": ratios(theirs, own)}
    findings.add("glsl", workload_table("GLSL, lines of code", names, rows))
    return findings

"""A whole `slangdiff translate` process beside a whole slangc process, each writing one backward derivative."""

import compileall
import os
import subprocess
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import slangdiff
from benchmarks import slangc
from benchmarks.comparison import groups
from benchmarks.findings import Findings, ratios, workload_table
from benchmarks.inputs import inputs
from benchmarks.peers import shader, slang_cpp
from benchmarks.timing import Settings


def time_both(name: str, scratch: Path, settings: Settings) -> list[float]:
    program = Path(sysconfig.get_path("scripts"), "slangdiff")
    command = [program, "translate", shader(name), "-f", name, "--mode", "bwd", "-o", scratch / "out.cl"]
    ours = partial(subprocess.run, command, env=os.environ | {"SLANGDIFF_CACHE": "off"}, check=True)
    theirs = partial(slangc.to_cpp, slang_cpp.write_source(name, inputs(name, shrink=256)), scratch / "out.cpp")
    return settings.in_turns([ours, theirs])


def against_slangc(settings: Settings) -> Findings:
    # pip does this for an ordinary install. An editable one has no bytecode if PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(Path(slangdiff.__file__).parent, quiet=1)
    ours, theirs = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in settings.workloads:
            ours[name], theirs[name] = time_both(name, Path(scratch), settings)
    findings = Findings()
    rows = {"slangdiff, ms": ours, "slangc, ms": theirs, "slangc / slangdiff": ratios(theirs, ours)}
    findings.add("translate", *(workload_table("translate", names, rows) for names in groups(settings).values()))
    findings.at_least("slangc / slangdiff is at least 1 for a whole process", ratios(theirs, ours), 1)
    return findings

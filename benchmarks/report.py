"""Puts findings into docs/performance.md, between marks such as `<!-- measured: modes -->` and `<!-- end -->`."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from benchmarks.chart import bar_chart
from benchmarks.findings import Findings, bullets
from benchmarks.peers import ROOT, cores, slang_cpp
from benchmarks.timing import Settings
from slangdiff.backends.opencl import device as opencl

PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
PACKAGES = ("slangdiff", "numpy", "pyopencl", "cuda-bindings", "wgpu", "jax", "drjit", "torch", "warp-lang")


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", listing.read_text() if listing.exists() else "", re.MULTILINE))
    widest = [flag.upper() for flag in ("avx512f", "avx2") if flag in facts.get("flags", "").split()][:1]
    return ", ".join([facts.get("model name", platform.machine()), f"{cores()} cores", *widest])


def versions() -> str:
    installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
    found = [f"Python {platform.python_version()}", *(f"{x} {installed[x]}" for x in PACKAGES if x in installed)]
    if clang := shutil.which(slang_cpp.CLANG[0]):
        found.append(f"clang {subprocess.check_output([clang, '-dumpversion'], text=True).strip()}")
    return ", ".join(found)


def machine() -> str:
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return bullets(
        [
            f"Machine: {processor()}, {gibibytes:.0f} GiB, {platform.system()} {platform.machine()}",
            f"OpenCL device: {opencl.describe(opencl.available()[0])}",
            f"Software: {versions()}",
        ]
    )


def caveat(settings: Settings) -> str:
    """What sets a quick run apart from a true one, so that its figures cannot pass for those."""
    ways = [f"batches divided by {settings.shrink}"] * (settings.shrink > 1) + ["CPU time"] * settings.cpu_time
    return f"*Provisional: {', '.join(ways)}.*" if ways else ""


def fill(place: str, *paragraphs: str) -> None:
    opening = f"<!-- measured: {place} -->\n"
    before, found, rest = PAGE.read_text().partition(opening)
    if not found:
        raise LookupError(f"{PAGE} has no line {opening}")
    body = "".join(f"{paragraph}\n\n" for paragraph in paragraphs if paragraph)
    PAGE.write_text(f"{before}{opening}\n{body}{rest[rest.index('<!-- end -->') :]}")


def write(findings: Findings, settings: Settings) -> None:
    """The places of other sections are left as they are."""
    for place, paragraphs in findings.blocks.items():
        fill(place, caveat(settings), *paragraphs)
    if any(findings.charted.values()):
        title = f"Reverse mode, in milliseconds on a log scale: shorter is faster. {caveat(settings).strip('*')}"
        CHART.write_text(bar_chart(title.strip(), findings.charted))
    fill("machine", machine())

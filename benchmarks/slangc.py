"""The reference compiler: the one that $SLANGC names, or else the one in the slangtorch wheel, fetched into build/."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.peers import ROOT, Unavailable

BUILD = ROOT / "build" / "benchmarks"
TENSORS = ROOT / "benchmarks" / "peers" / "slangpy.slang"
VERSION = "1.3.22"  # of the wheel; it holds Slang 2026.14.1


def locate() -> Path:
    if named := os.environ.get("SLANGC"):
        if found := shutil.which(named):
            return Path(found).resolve()
        raise Unavailable(f"SLANGC is {named}, which is not a program")
    folder = BUILD / f"slangtorch-{VERSION}"
    if not folder.exists():
        download(folder)
    return folder / "slangc"


def download(folder: Path) -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", scratch]
        if subprocess.run([*pip, f"slangtorch=={VERSION}"], capture_output=True).returncode:
            raise Unavailable(f"pip could not download slangtorch {VERSION}; set SLANGC to a slangc of your own")
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(scratch)
        programs = Path(scratch, "slangtorch", "bin")
        (programs / "slangc").chmod(0o755)
        programs.rename(folder)


def run(*arguments: str | Path) -> None:
    program = locate()
    libraries = os.pathsep.join(filter(None, [str(program.parent), os.environ.get("LD_LIBRARY_PATH")]))
    environment = os.environ | {"LD_LIBRARY_PATH": libraries}
    subprocess.run([program, *arguments], env=environment, check=True)


def to_cpp(source: Path, output: Path) -> None:
    run(source, "-target", "cpp", "-matrix-layout-row-major", "-I", TENSORS.parent, "-o", output)

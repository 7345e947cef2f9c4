"""What is installed holds all that the compiler reads."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_templates_and_the_prelude_and_works_alone(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        packed = set(archive.namelist())
    templates = {f"slangdiff/{path.relative_to(ROOT).as_posix()}" for path in ROOT.glob("templates/**/*.j2")}
    prelude = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("slangdiff/front/prelude/**/*.slang")}
    assert templates and prelude and templates | prelude <= packed

    (tmp_path / "wave.slang").write_text("[Differentiable] float wave(float3 p) { return sin(length(p)); }")
    command = [sys.executable, "-m", "slangdiff", "translate", "wave.slang"]
    finished = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True
    )
    assert finished.returncode == 0 and b"wave_bwd" in finished.stdout

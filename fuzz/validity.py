"""The output of `translate`, before the reference front ends of the targets.

They are stricter than a driver, know the profiles that cannot be run here, and take a fraction of the time of a build.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from random import Random

from fuzz.interpreted import lowered_limits
from fuzz.oracle import Fault, Unavailable
from fuzz.programs import Program
from fuzz.standalone import translate

_CLANG = "clang -x cl -cl-std=CL1.2 -w -fsyntax-only -"
_GLSLANG = "glslangValidator --stdin -S"

# By the flags of `translate`.
_VALIDATORS = {
    "--schedule items": _CLANG,
    "--schedule lanes": _CLANG,
    "-t glsl": f"{_GLSLANG} comp",
    "-t glsl --profile vulkan": f"{_GLSLANG} comp -V -o {os.devnull}",
    "-t glsl --profile es300": f"{_GLSLANG} frag",
}


def check(programs: Sequence[Program]) -> int:
    (program,) = programs
    rng = Random(program.seed)
    flags, validator = rng.choice(list(_VALIDATORS.items()))
    if not shutil.which(name := validator.split()[0]):
        raise Unavailable(f"{name} is not installed")
    source = program.with_tensors() if rng.random() < 0.5 else program.source
    try:
        with lowered_limits(program.seed):
            code, _ = translate(source, ["-f", program.entry.name, *flags.split(), *["-O0"] * (rng.random() < 0.2)])
    except Fault as refusal:
        if "GLSL ES 3.00 has no" in str(refusal):
            return 0
        raise
    code = f"#version 300 es\n{code}void main() {{}}\n" if "es300" in flags else code
    done = subprocess.run(validator.split(), input=code, capture_output=True, text=True)
    if done.returncode:
        raise Fault(f"the output of `translate {flags}` is not valid", (done.stdout + done.stderr)[:1500])
    return 1

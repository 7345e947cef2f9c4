"""The ways to test, by the names that the command takes."""

from __future__ import annotations

from functools import partial

from fuzz import devices, interpreted, mutation, programs, reference, standalone
from fuzz.campaign import Mode

MODES = {
    "interpreter": Mode(interpreted.check, partial(programs.generate, alone=True)),
    "opencl": Mode(devices.check_opencl, programs.generate, bundle=3),
    "glsl": Mode(devices.check_glsl, programs.generate, bundle=3),
    "standalone": Mode(standalone.check, programs.generate, bundle=3),
    "reference": Mode(reference.check, partial(programs.generate, portable=True), bundle=20),
    "mutation": Mode(mutation.check, mutation.generate),
}

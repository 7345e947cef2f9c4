"""The ways to test, by the names that the command takes."""

from __future__ import annotations

from functools import partial

from fuzz import (
    devices,
    effects,
    interpreted,
    kernels,
    mutation,
    programs,
    reference,
    round_trip,
    standalone,
    textures,
    validity,
)
from fuzz.campaign import Mode
from fuzz.large import broadcasts, dense, pieces, scatters

MODES = {
    "interpreter": Mode(interpreted.check, partial(programs.generate, setting="alone")),
    "opencl": Mode(devices.check_opencl, programs.generate, bundle=3),
    "glsl": Mode(partial(devices.check_on, "glsl"), programs.generate, bundle=3),
    "wgsl": Mode(partial(devices.check_on, "wgsl"), programs.narrowed(programs.generate), bundle=3),
    "cuda": Mode(partial(devices.check_on, "cuda"), programs.generate, bundle=3),
    "opencl-kernels": Mode(partial(kernels.check, "opencl"), partial(programs.generate, setting="kernel")),
    "glsl-kernels": Mode(partial(kernels.check, "glsl"), partial(programs.generate, setting="kernel")),
    "cuda-kernels": Mode(partial(kernels.check, "cuda"), partial(programs.generate, setting="kernel")),
    "wgsl-kernels": Mode(
        partial(kernels.check, "wgsl"), programs.narrowed(partial(programs.generate, setting="kernel"))
    ),
    "opencl-standalone": Mode(
        partial(standalone.check, "opencl"), partial(programs.generate, setting="bare"), bundle=3
    ),
    "glsl-standalone": Mode(partial(standalone.check, "glsl"), partial(programs.generate, setting="bare"), bundle=3),
    "wgsl-standalone": Mode(
        partial(standalone.check, "wgsl"), programs.narrowed(partial(programs.generate, setting="bare")), bundle=3
    ),
    "validity": Mode(validity.check, partial(programs.generate, setting="alone")),
    "reference": Mode(reference.check, partial(programs.generate, setting="portable"), bundle=20),
    "effects": Mode(effects.check, effects.generate),
    "textures": Mode(textures.check, textures.generate),
    "broadcasts": pieces.mode(broadcasts.write, bundle=6, ranks=(2, 3, 4), large_share=0.3),
    "scatters": pieces.mode(scatters.write, bundle=6, ranks=(1, 1, 1, 2), large_share=0.8),
    "dense": pieces.mode(dense.write, bundle=3, ranks=(1, 1, 1, 2), large_share=0.5),
    "mutation": Mode(mutation.check, mutation.generate),
    "glsl-mutation": Mode(partial(mutation.check, language="glsl"), partial(mutation.generate, language="glsl")),
    "round-trip": Mode(round_trip.check, partial(programs.generate, setting="bare")),
}

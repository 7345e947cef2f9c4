"""slangdiff on its default device and schedule, from NumPy arrays to NumPy arrays."""

from functools import partial

import numpy as np

import slangdiff as sd
from benchmarks.inputs import Inputs
from benchmarks.peers import Job, shader


def prepare(name: str, inputs: Inputs) -> Job:
    function = sd.load(shader(name))[name]
    out = {key: np.zeros_like(inputs.args[key]) for key in inputs.wrt}
    tangents = {key: np.ones_like(inputs.args[key]) for key in inputs.wrt}
    cotangent = inputs.as_result(inputs.cotangent)
    return Job(
        vjp=lambda: function.vjp(inputs.args, cotangent, wrt=inputs.wrt, out=out),
        gradients=lambda: out,
        other_modes={"primal": lambda: function(**inputs.args), "jvp": lambda: function.jvp(inputs.args, tangents)},
    )


def prepare_copying(target: str, name: str, inputs: Inputs) -> Job:
    function, cotangent = sd.load(shader(name), target)[name], inputs.as_result(inputs.cotangent)
    out = {key: np.zeros_like(inputs.args[key]) for key in inputs.wrt}
    return Job(lambda: function.vjp(inputs.args, cotangent, wrt=inputs.wrt, out=out), gradients=lambda: out)


prepare_glsl, prepare_wgsl = partial(prepare_copying, "glsl"), partial(prepare_copying, "wgsl")
